"""The range that a column's values support, and the limits beyond which a value is isolated."""

from typing import NamedTuple

import numpy as np

from steadynet.preprocessing.privacy import round_range

# A gap in the top 1% of a column ends its tail if it exceeds this fraction of its distance from
# the 1st percentile. Both are on a log scale, on which a long tail has no such gap.
_SUPPORTED_GAP = 0.25
_ISOLATED_GAP = 0.5
# New rows exceed the training range by up to this fraction of its distance from the median.
_SUPPORTED_MARGIN = 0.2
_MIN_VALUES = 5
# A tail ratio is the central 90% range over the interquartile range: 2.4 for a normal distribution,
# and 6.3 for a Cauchy distribution, such as a quotient whose denominator can be near 0.
_HEAVY_TAIL_RATIO = 6.0
# If a quarter of many columns exceed this ratio, the rows differ widely in scale in all columns.
_HEAVY_TABLE_RATIO = 4.5
_MIN_HEAVY_TABLE_COLUMNS = 10
_MIN_CONTINUOUS_VALUES = 100


class ValueLimits(NamedTuple):
    """Lower and upper limits, each of shape (2,) for one column."""

    supported: np.ndarray
    isolated: np.ndarray


def compute_value_limits(column: np.ndarray, isolation_factor: float) -> ValueLimits:
    """Return the limits of `column`, which are infinite if it is constant or very short.

    An isolated value is beyond a wide gap, and at least `isolation_factor` times as far from the
    median as the end of the tail.
    """
    values = np.sort(column[np.isfinite(column)])
    if len(values) < _MIN_VALUES or values[0] == values[-1]:
        return ValueLimits(np.array([-np.inf, np.inf]), np.array([-np.inf, np.inf]))
    lower_supported, lower_isolated = _compute_upper_limits(-values[::-1], isolation_factor)
    upper_supported, upper_isolated = _compute_upper_limits(values, isolation_factor)
    return ValueLimits(
        supported=round_range([-lower_supported, upper_supported], values),
        isolated=round_range([-lower_isolated, upper_isolated], values),
    )


def flag_heavy_tails(numeric_features: np.ndarray) -> np.ndarray:
    """Return a mask of the features in which real values lie far beyond wide gaps."""
    ratios = np.array([_compute_tail_ratio(column) for column in numeric_features.T])
    is_continuous = ratios > 0
    is_heavy_table = (
        is_continuous.sum() >= _MIN_HEAVY_TABLE_COLUMNS
        and np.quantile(ratios[is_continuous], 0.75) > _HEAVY_TABLE_RATIO
    )
    return is_continuous if is_heavy_table else ratios > _HEAVY_TAIL_RATIO


def _compute_tail_ratio(column: np.ndarray) -> float:
    """Return the tail ratio of the nonzero values, or 0 if they are not continuous."""
    values = column[np.isfinite(column) & (column != 0)]
    if len(np.unique(values)) < _MIN_CONTINUOUS_VALUES:
        return 0.0
    lowest, lower, upper, highest = np.quantile(values, [0.05, 0.25, 0.75, 0.95])
    return float((highest - lowest) / (upper - lower)) if upper > lower else 0.0


def _compute_upper_limits(values: np.ndarray, isolation_factor: float) -> tuple[float, float]:
    """Return the upper supported and isolation limits of the sorted, non-constant `values`."""
    median = values[len(values) // 2]
    origin = values[len(values) // 100]
    if median == origin:
        # Most cells hold the lowest value, such as 0, so the other values give the scale.
        values = values[values > origin]
        if len(values) < _MIN_VALUES:
            return (values[-1] if len(values) else origin), np.inf
        median = values[len(values) // 2]
    unit = median - origin
    tail = values[-(len(values) // 100) - 2 :]
    log_distances = np.log1p((tail - origin) / unit)
    sampling_margin = 10 / len(values)

    def find_tail_end(relative_gap: float) -> int:
        is_gap = np.diff(log_distances) > (relative_gap + sampling_margin) * log_distances[:-1]
        return int(is_gap.argmax()) if is_gap.any() else -1

    supported_end = tail[find_tail_end(_SUPPORTED_GAP)]
    supported = supported_end + _SUPPORTED_MARGIN * max(supported_end - median, unit / 2)
    if supported_end < 0:
        # This is the lower end of a positive column, whose margin is relative as it nears 0.
        supported = min(supported, supported_end / 2)
    end_index = find_tail_end(_ISOLATED_GAP)
    log_limit = (1 + _ISOLATED_GAP + sampling_margin) * log_distances[end_index]
    gap_limit = origin + unit * np.expm1(min(log_limit, 300))
    factor_limit = median + isolation_factor * max(tail[end_index] - median, unit / 2)
    return supported, max(gap_limit, factor_limit)
