"""Infer the century of two-digit years, and the time zone behind a column's UTC offsets."""

import datetime
from collections.abc import Sequence

import numpy as np
import pandas as pd

# One zone for each common rule of daylight saving time.
_TIME_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Halifax"),
    *("America/St_Johns", "America/Mexico_City", "America/Santiago", "America/Sao_Paulo"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem"),
    *("Asia/Tehran", "Africa/Cairo", "Europe/Moscow", "Europe/Istanbul"),
)
# Tables describe the past: a year in the future counts as much as six years in the past.
_FUTURE_COST = 3.0
_PAST_COST = 0.5


def infer_max_year(short_years: Sequence[int]) -> int:
    """Return the end of the century in which `short_years` are most compact and recent.

    Examples
    --------
    >>> 2004 <= infer_max_year([*range(45, 100), *range(5)]) < 2045
    True
    """
    current_year = datetime.date.today().year
    candidates = np.arange(current_year - 30, current_year + 70)[:, None]
    years = candidates - (candidates - np.array(short_years)) % 100
    ages = current_year - years
    costs = np.ptp(years, axis=1) + np.maximum(_PAST_COST * ages, -_FUTURE_COST * ages).mean(axis=1)
    # Of equivalent centuries, the middle one leaves a margin for new rows on both sides.
    return int(np.median(candidates[costs == costs.min()]))


def infer_time_zone(samples: Sequence[tuple[int, ...]]) -> str:
    """Return a zone that has each (UTC offset in minutes, seconds since 1970), or else "UTC"."""
    offsets, seconds = np.array(samples).T
    if offsets[0] and not np.ptp(offsets):
        hours, minutes = divmod(abs(offsets[0]), 60)
        return f"{'-' if offsets[0] < 0 else '+'}{hours:02}:{minutes:02}"
    instants = pd.DatetimeIndex(seconds.astype("M8[s]"), tz="UTC")

    def compute_match_rate(time_zone: str) -> float:
        local_seconds = instants.tz_convert(time_zone).tz_localize(None).to_numpy().astype(int)
        return float(np.mean(local_seconds - seconds == 60 * offsets))

    time_zone = max(("UTC", *_TIME_ZONES), key=compute_match_rate)
    return time_zone if compute_match_rate(time_zone) > 0.9 else "UTC"
