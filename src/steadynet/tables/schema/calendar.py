"""Calendar features of a date column: month, day of the month, month end, weekday and hour."""

import numpy as np
import pandas as pd

from steadynet.tables.parsing.times import SECONDS_PER_DAY

# A part is a useful feature only if the dates span more than one of its periods.
_MIN_SPAN_DAYS = {"month": 400, "weekday": 13, "hour": 1.5, "day": 90, "days to month end": 90}


def compute_calendar_part(days: np.ndarray, part: str) -> np.ndarray:
    """Return one calendar `part` of `days` since 1970.

    "month" and "day" start at 1, "weekday" at 0 for Monday; "days to month end" ends at 0.
    Uses only float64 arithmetic, so that the ONNX export can trace it.
    """
    seconds = np.rint(days * SECONDS_PER_DAY)
    day = np.floor(seconds / SECONDS_PER_DAY)
    if part == "hour":
        return np.floor((seconds - day * SECONDS_PER_DAY) / 3600)
    if part == "weekday":
        return day + 3 - 7 * np.floor((day + 3) / 7)
    if part == "days to month end":
        # Day 32 of any month lies in the next one.
        to_day_32 = 32 - compute_calendar_part(day, "day")
        return to_day_32 - compute_calendar_part(day + to_day_32, "day")
    # With the epoch at 1 March of year 0, a leap day is the last day of its year. The calendar is
    # then periodic in centuries of 36524.25 days and years of 365.25 days.
    day = day + 719_468
    for period in (36_524.25, 365.25):
        day = day - np.floor(period * np.floor((day + 0.75) / period))
    months_since_march = np.floor((5 * day + 2) / 153)
    if part == "day":
        return day + 1 - np.floor((153 * months_since_march + 2) / 5)
    return months_since_march + 3 - 12 * np.floor((months_since_march + 2) / 12)


def select_calendar_parts(days: np.ndarray) -> list[str]:
    """Return the calendar parts that vary in `days` and whose period repeats within their span."""
    days = pd.unique(days[np.isfinite(days)])
    span = np.ptp(days) if len(days) else 0
    parts = [
        part
        for part, min_span in _MIN_SPAN_DAYS.items()
        if span >= min_span and np.ptp(compute_calendar_part(days, part)) > 0
    ]
    # In monthly data, one of these is constant and the other only restates the month.
    month_parts = {"day", "days to month end"}
    return parts if month_parts <= set(parts) else [p for p in parts if p not in month_parts]
