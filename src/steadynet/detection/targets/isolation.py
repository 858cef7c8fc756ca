"""The range beyond which a value is isolated from any tail that the other values support."""

import numpy as np

# The tail index is estimated from this many of the next largest values (Hill, 1975).
_MAX_TAIL_VALUES = 30
_MIN_TAIL_VALUES = 5
# The probability that a real Pareto tail leaves a gap that counts as isolating.
_SIGNIFICANCE_LEVEL = 1e-3
# No real tail leaves a larger gap, however uncertain its index is in a short column.
_MAX_GAP_RATIO = 100
# Several values support each other, so the gap below them must be larger: a ratio of distances
# from the median for up to two values, for up to 2% of the values, and for up to 20%.
_MIN_GAP_RATIOS = (5.0, 30.0, 1000.0)
_MAX_LONE_VALUES = 2
_MAX_ISOLATED_FRACTIONS = (0.02, 0.2)


def find_plausible_range(values: np.ndarray) -> np.ndarray:
    """Return the lower and upper limit of the values that are not isolated.

    Examples
    --------
    >>> salaries = np.random.default_rng(0).lognormal(10, 0.5, 500)
    >>> _, upper = find_plausible_range(np.r_[salaries, 99_999_999_999])
    >>> bool(salaries.max() < upper < 1e8)
    True
    """
    median = np.median(values) if len(values) else 0.0
    distances = np.sort(np.abs(values[values != median] - median))[::-1]
    n_values = len(distances)
    if n_values <= _MIN_TAIL_VALUES:
        return np.array([-np.inf, np.inf])
    max_counts = [_MAX_LONE_VALUES, *(fraction * n_values for fraction in _MAX_ISOLATED_FRACTIONS)]
    counts = np.arange(1, min(int(max(max_counts)), n_values - _MIN_TAIL_VALUES - 1) + 1)
    min_ratios = np.select([counts <= count for count in max_counts], _MIN_GAP_RATIOS)
    gap_ratios = distances[counts - 1] / distances[counts]
    n_isolated = 0
    for count in counts[gap_ratios > min_ratios]:
        if gap_ratios[count - 1] > _compute_max_gap_ratio(distances[count:]):
            n_isolated = count
    tail = distances[n_isolated:]
    max_distance = tail[0] * max(_compute_max_gap_ratio(tail), _MIN_GAP_RATIOS[0])
    # Rounding down keeps the limits from revealing the largest value.
    max_distance = np.exp2(np.floor(4 * np.log2(max_distance)) / 4)
    center = np.round(16 * median / max_distance) * max_distance / 16
    return center + max_distance * np.array([-1, 1])


def _compute_max_gap_ratio(descending_distances: np.ndarray) -> float:
    """Return the largest plausible ratio of a new maximum to the first of the distances."""
    n_tail_values = min(_MAX_TAIL_VALUES, max(len(descending_distances) // 4, _MIN_TAIL_VALUES))
    log_distances = np.log(descending_distances[: n_tail_values + 1])
    tail_index = np.mean(log_distances[:-1] - log_distances[-1])
    # The next log spacing is exponential, and the estimate of its mean has a gamma distribution.
    quantile = n_tail_values * (_SIGNIFICANCE_LEVEL ** (-1 / n_tail_values) - 1)
    return float(np.exp(min(quantile * tail_index, np.log(_MAX_GAP_RATIO))))
