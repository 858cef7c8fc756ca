"""Parse times of day and durations as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.tables.parsing.arrow_strings import (
    cast_digits,
    extract_groups,
    match_regex,
    replace_regex,
)

SECONDS_PER_DAY = 86_400
_CLOCK_PATTERN = (
    r"(?i)^(?P<sign>-?)(?:(?P<days>\d+) days?,? \+?)?(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-6]\d))?(?P<fraction>\.\d+)? ?(?:(?P<half>[ap])\.?m\.?)?$"
)
_WHOLE_HOUR_PATTERN = r"^(1[0-2]|0?[1-9])( ?[aApP]\.?[mM]\.?)$"
_COMPONENT_SECONDS = {"w": 7 * SECONDS_PER_DAY, "d": SECONDS_PER_DAY, "h": 3600, "m": 60, "s": 1}
# ISO 8601 without years and months, whose lengths vary, and "1h 30m". Each pattern has a prefilter
# that requires a component. A single one, such as "90 min", is a number with a unit.
_COMPOUND_PATTERNS = {
    r"^PT?\d.*[WDHMS]$": r"^P(?:(?P<w>#)W)?(?:(?P<d>#)D)?"
    r"(?:T(?:(?P<h>#)H)?(?:(?P<m>#)M)?(?:(?P<s>#)S)?)?$",
    r"^\d+ ?[dhm][a-z]* ?\d.*[a-z]$": r"^(?:(?P<d>#) ?d(?:ays?)? ?)?"
    r"(?:(?P<h>#) ?h(?:ours?|rs?)? ?)?"
    r"(?:(?P<m>#) ?m(?:ins?|inutes?)? ?)?(?:(?P<s>#) ?s(?:ecs?|econds?)?)?$",
}


def parse_seconds(text: pa.Array) -> np.ndarray:
    """Return the seconds of each duration or time of day in `text`, and NaN for other cells.

    Examples
    --------
    >>> parse_seconds(pa.array(["1:30 PM", "1h 30m", "3:05.5", "soon"])).tolist()
    [48600.0, 5400.0, 185.5, nan]
    """
    total = np.full(len(text), np.nan)
    if (is_clock := match_regex(text, rf"\d:\d|{_WHOLE_HOUR_PATTERN}")).any():
        cells = replace_regex(text.filter(is_clock), _WHOLE_HOUR_PATTERN, r"\1:00\2")
        parts = extract_groups(cells, _CLOCK_PATTERN)
        hours = cast_digits(parts["hours"])
        is_afternoon = match_regex(parts["half"], "[pP]")
        has_half = match_regex(parts["half"], ".")
        hours[has_half & (hours > np.where(is_afternoon, 23, 12))] = np.nan
        hours = np.where(has_half, hours % 12 + 12 * is_afternoon, hours)
        minutes = 60 * hours + cast_digits(parts["minutes"])
        fraction = cast_digits(pc.binary_join_element_wise("0", parts["fraction"], ""))
        # Two fields with a fraction, as in a lap time, are minutes and seconds.
        is_lap_time = match_regex(parts["fraction"], ".") & match_regex(parts["seconds"], "^$")
        clock = np.where(is_lap_time, 1, 60) * minutes + cast_digits(parts["seconds"], 0) + fraction
        days = cast_digits(parts["days"], 0)
        sign = np.where(match_regex(parts["sign"], "-"), -1, 1)
        # In "-1 days +23:00:00", the sign applies to the days alone.
        total[is_clock] = np.where(days > 0, sign * days * SECONDS_PER_DAY + clock, sign * clock)
    for prefilter, pattern in _COMPOUND_PATTERNS.items():
        if (is_compound := match_regex(text, prefilter)).any():
            parts = extract_groups(text.filter(is_compound), pattern.replace("#", r"\d+(?:\.\d+)?"))
            seconds = sum(_COMPONENT_SECONDS[key] * cast_digits(parts[key], 0) for key in parts)
            total[is_compound] = np.where(match_regex(parts["s"], "^"), seconds, np.nan)
    return total
