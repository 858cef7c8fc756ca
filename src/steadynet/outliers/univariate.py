"""Univariate outlier rules, each of which computes a lower and an upper limit for one column.

Every `compute_<method>_limits` function takes finite `values`, which it may reorder or overwrite,
a `threshold`, and a `fallback_scale` that replaces its own scale estimate if that is zero.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from steadynet.utils.statistics import compute_quantiles_inplace


class Limits(NamedTuple):
    """The closed interval of inlying values. An infinite limit leaves that side unbounded."""

    lower: float
    upper: float


LimitFunction = Callable[[np.ndarray, float, float], tuple[float, float]]

UNBOUNDED = Limits(-math.inf, math.inf)
# The median absolute deviation of the standard normal distribution.
_NORMAL_MAD = 0.6744897501960817
# The medcouple has quadratic cost, so longer columns are reduced to this many order statistics.
_MAX_MEDCOUPLE_VALUES = 2001
# Candidates for the dominant value come from a sample of this size, then are counted exactly.
_DOMINANT_VALUE_SAMPLE_SIZE = 512


def compute_iqr_limits(values: np.ndarray, threshold: float, fallback_scale: float) -> Limits:
    """Return Tukey's fences, `threshold` interquartile ranges beyond the quartiles."""
    lower, upper = compute_quantiles_inplace(values, [0.25, 0.75])
    margin = threshold * (upper - lower or fallback_scale)
    return Limits(lower - margin, upper + margin)


def compute_zscore_limits(values: np.ndarray, threshold: float, fallback_scale: float) -> Limits:
    """Return the limits `threshold` standard deviations from the mean."""
    mean = values.mean()
    # In-place arithmetic saves two passes over `values`.
    values -= mean
    minimum = values.min()
    maximum = values.max()
    scale = fallback_scale
    if maximum > minimum:
        # Dividing by the largest deviation prevents overflow in the sum of squares.
        max_deviation = max(-minimum, maximum)
        values /= max_deviation
        scale = max_deviation * math.sqrt(np.einsum("i,i", values, values) / len(values))
    half_width = threshold * scale
    return Limits(mean - half_width, mean + half_width)


def compute_mad_limits(values: np.ndarray, threshold: float, fallback_scale: float) -> Limits:
    """Return the limits `threshold` normalized median absolute deviations from the median."""
    median = float(compute_quantiles_inplace(values, 0.5))
    values -= median
    median_deviation = float(compute_quantiles_inplace(np.abs(values, out=values), 0.5))
    half_width = threshold * (median_deviation / _NORMAL_MAD or fallback_scale)
    return Limits(median - half_width, median + half_width)


def compute_percentile_limits(
    values: np.ndarray, threshold: float, fallback_scale: float
) -> Limits:
    """Return the percentiles `threshold` and `100 - threshold`."""
    lower, upper = compute_quantiles_inplace(values, [threshold / 100, 1 - threshold / 100])
    return Limits(lower, upper)


def compute_gap_limits(values: np.ndarray, threshold: float, fallback_scale: float) -> Limits:
    """Return the 1st and 99th percentiles, each only if a gap separates it from the extreme value.

    The gap must exceed `threshold` times the distance between the two percentiles. Otherwise that
    side is unbounded.
    """
    lower, upper = compute_percentile_limits(values, 1, fallback_scale)
    min_gap = threshold * (upper - lower or fallback_scale)
    return Limits(
        lower if lower - values.min() > min_gap else -math.inf,
        upper if values.max() - upper > min_gap else math.inf,
    )


def compute_adjusted_limits(values: np.ndarray, threshold: float, fallback_scale: float) -> Limits:
    """Return the fences of the skewness-adjusted box plot (Hubert and Vandervieren, 2008)."""
    values.sort()
    lower, upper = compute_quantiles_inplace(values, [0.25, 0.75])
    margin = threshold * (upper - lower or fallback_scale)
    ranks = np.linspace(0, len(values) - 1, min(len(values), _MAX_MEDCOUPLE_VALUES))
    medcouple = _compute_medcouple(values[np.rint(ranks).astype(np.intp)])
    lower_coefficient, upper_coefficient = (-4, 3) if medcouple >= 0 else (-3, 4)
    return Limits(
        lower - margin * math.exp(lower_coefficient * medcouple),
        upper + margin * math.exp(upper_coefficient * medcouple),
    )


def _compute_medcouple(sorted_values: np.ndarray) -> float:
    """Return the medcouple, a robust measure of skewness in [-1, 1]."""
    centered = sorted_values - np.median(sorted_values)
    upper_half = centered[centered >= 0, None]
    lower_half = centered[centered <= 0]
    with np.errstate(invalid="ignore"):
        kernel = (upper_half + lower_half) / (upper_half - lower_half)
    # The kernel is 0/0 for two values equal to the median. By definition those entries are -1
    # above the antidiagonal of their block, 0 on it and 1 below it.
    n_ties = np.count_nonzero(centered == 0)
    if n_ties:
        tie_indices = np.arange(n_ties)
        kernel[:n_ties, -n_ties:] = np.sign(tie_indices[:, None] + tie_indices - (n_ties - 1))
    return float(compute_quantiles_inplace(kernel.ravel(), 0.5))


def compute_esd_limits(
    values: np.ndarray, threshold: float, fallback_scale: float, max_outliers: int | None = None
) -> Limits:
    """Return limits that exclude the values rejected by the generalized ESD test (Rosner, 1983).

    `threshold` is the significance level.
    """
    n_values = len(values)
    if max_outliers is None:
        max_outliers = min(max(10, n_values // 50), max(1, n_values // 4))
    n_steps = min(max_outliers, (n_values - 1) // 2)
    if n_steps < 1:
        return UNBOUNDED
    values.sort()
    steps = _compute_esd_steps(values, threshold, n_steps)
    significant_steps = np.flatnonzero(steps.statistics > steps.critical_values)
    n_outliers = int(significant_steps.max(initial=-1)) + 1
    start = steps.lower_removal_counts[n_outliers]
    stop = start + n_values - n_outliers
    lower, upper = compute_zscore_limits(
        values[start:stop].copy(), steps.critical_values[n_outliers - 1], fallback_scale
    )
    # Adjust the limits so that exactly values[start:stop] lies within them.
    if start > 0:
        lower = max(lower, (values[start - 1] + values[start]) / 2)
    if stop < n_values:
        upper = min(upper, (values[stop - 1] + values[stop]) / 2)
    return Limits(min(lower, values[start]), max(upper, values[stop - 1]))


class _ESDSteps(NamedTuple):
    """The steps of the ESD test. Each step removes the value that is farthest from the mean."""

    statistics: np.ndarray  # (n_steps,)
    critical_values: np.ndarray  # (n_steps,)
    lower_removal_counts: list[int]  # Removals from the lower tail after 0 to n_steps steps.


class _TrimmedSums:
    """Sums of `terms` without up to `n_steps` terms at each end, in constant time per query.

    Partial sums accumulate from the center outwards. Subtracting an extreme term from a total
    instead would cause catastrophic cancellation.
    """

    def __init__(self, terms: np.ndarray, n_steps: int) -> None:
        self._lower_sums = np.append(np.cumsum(terms[:n_steps][::-1])[::-1], 0).tolist()
        self._upper_sums = np.append(np.cumsum(terms[-n_steps:])[::-1], 0).tolist()
        self._central_sum = float(terms[n_steps:-n_steps].sum())

    def compute_sum(self, n_lower_removed: int, n_upper_removed: int) -> float:
        tail_sum = self._lower_sums[n_lower_removed] + self._upper_sums[n_upper_removed]
        return tail_sum + self._central_sum


def _compute_esd_steps(sorted_values: np.ndarray, alpha: float, n_steps: int) -> _ESDSteps:
    n_values = len(sorted_values)
    centered = sorted_values - sorted_values[n_values // 2]
    centered /= np.abs(centered).max() or 1
    smallest_values = centered[: n_steps + 1].tolist()
    largest_values = centered[::-1][: n_steps + 1].tolist()
    sums = _TrimmedSums(centered, n_steps)
    square_sums = _TrimmedSums(centered**2, n_steps)

    statistics = []
    lower_removal_counts = [0]
    for step in range(n_steps):
        n_lower = lower_removal_counts[-1]
        n_upper = step - n_lower
        sample_size = n_values - step
        mean = sums.compute_sum(n_lower, n_upper) / sample_size
        sum_of_squares = square_sums.compute_sum(n_lower, n_upper) - sample_size * mean**2
        lower_deviation = mean - smallest_values[n_lower]
        upper_deviation = largest_values[n_upper] - mean
        statistic = 0.0
        if sum_of_squares > 0:
            standard_deviation = math.sqrt(sum_of_squares / (sample_size - 1))
            statistic = max(lower_deviation, upper_deviation) / standard_deviation
        statistics.append(statistic)
        lower_removal_counts.append(n_lower + 1 if lower_deviation > upper_deviation else n_lower)

    sizes = n_values - np.arange(n_steps)
    t_quantiles = -stdtrit(sizes - 2, alpha / (2 * sizes))
    critical_values = (sizes - 1) * t_quantiles / np.sqrt((sizes - 2 + t_quantiles**2) * sizes)
    return _ESDSteps(np.array(statistics), critical_values, lower_removal_counts)


def find_dominant_value(values: np.ndarray) -> float | None:
    """Return the repeated value that makes up at least half of `values`, or None."""
    sample = values
    if len(values) > _DOMINANT_VALUE_SAMPLE_SIZE:
        rng = np.random.default_rng(0)
        sample = values[rng.integers(len(values), size=_DOMINANT_VALUE_SAMPLE_SIZE)]
    unique_values, counts = np.unique(sample, return_counts=True)
    for candidate in unique_values[counts >= len(sample) / 4]:
        if np.count_nonzero(values == candidate) >= max(2, len(values) / 2):
            return float(candidate)
    return None


def compute_column_limits(values: np.ndarray, rule: LimitFunction, threshold: float) -> Limits:
    """Apply `rule` to the finite `values` of one column, which may be reordered or overwritten.

    If one value makes up at least half of the column, as 0 does in a zero-inflated one, `rule`
    receives only the other values and the limits are extended to include the dominant value.
    A constant column is `UNBOUNDED`.
    """
    if len(values) < 2:
        return UNBOUNDED
    dominant_value = find_dominant_value(values)
    if dominant_value is None:
        return Limits(*rule(values, threshold, math.inf))
    other_values = values[values != dominant_value]
    if not len(other_values):
        return UNBOUNDED
    fallback_scale = float(compute_quantiles_inplace(np.abs(other_values - dominant_value), 0.5))
    lower, upper = rule(other_values, threshold, fallback_scale)
    return Limits(min(lower, dominant_value), max(upper, dominant_value))
