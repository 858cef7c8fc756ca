"""Weighted quantiles, centers and scales that ignore non-finite values, and soft clipping."""

from typing import Any, NamedTuple

import numpy as np

from steadynet.utils.validation import check_choice

SCALINGS = ("standard", "minmax", "robust", None)

# Partitioning is faster than one full sort only for few quantiles of many values.
_MAX_PARTITION_QUANTILES = 3
_MIN_PARTITION_VALUES = 5000


class WeightedValues(NamedTuple):
    """The values of one column and their sample weights, or None for equal weights."""

    values: np.ndarray
    weights: np.ndarray | None


class CenterAndScale(NamedTuple):
    """The parameters of ``(values - center) / scale``: two scalars, or two arrays by column."""

    center: Any
    scale: Any


def soft_clip(values: Any, limit: Any = 3.0) -> np.ndarray:
    """Return ``values / sqrt(1 + (values / limit)**2)``: linear near 0 and bounded by `limit`.

    Examples
    --------
    >>> soft_clip(np.array([0.0, 4.0, np.inf])).tolist()
    [0.0, 2.4, 3.0]
    """
    # Beyond this ratio the result equals `limit` in float64, and the square could overflow.
    values = np.clip(values, -1e9 * limit, 1e9 * limit)
    return values / np.sqrt(1 + (values / limit) ** 2)


def select_finite_values(values: np.ndarray, weights: np.ndarray | None = None) -> WeightedValues:
    """Return copies of the finite `values` that have a positive weight, and of their weights."""
    is_selected = np.isfinite(values)
    if weights is not None:
        is_selected &= weights > 0
        weights = weights[is_selected]
    selected_values = values.copy() if is_selected.all() else values[is_selected]
    return WeightedValues(selected_values, weights)


def compute_quantiles_inplace(values: np.ndarray, quantiles: Any) -> np.ndarray:
    """Return ``np.quantile(values, quantiles)`` for finite `values`, which are reordered.

    NumPy vectorizes a sort and a partition at one rank, but not the partition at several ranks
    that `np.quantile` uses.
    """
    ranks = np.asarray(quantiles, dtype=np.float64) * (len(values) - 1)
    lower_ranks = ranks.astype(np.intp)
    upper_ranks = np.minimum(lower_ranks + 1, len(values) - 1)
    if ranks.size > _MAX_PARTITION_QUANTILES or len(values) < _MIN_PARTITION_VALUES:
        values.sort()
    else:
        start = 0
        for rank in np.unique([lower_ranks, upper_ranks]).tolist():
            if rank > start:
                values[start:].partition(rank - start)
            else:
                minimum_index = start + int(values[start:].argmin())
                values[[start, minimum_index]] = values[[minimum_index, start]]
            start = rank + 1
    lower_values = values[lower_ranks]
    return lower_values + (ranks - lower_ranks) * (values[upper_ranks] - lower_values)


def compute_weighted_quantiles(values: Any, quantiles: Any, weights: Any = None) -> np.ndarray:
    """Return the quantiles of the finite `values` of one column, or NaN if there are none.

    Without `weights` the result equals `np.quantile`. Integer weights are equivalent to repeated
    rows. Weights with a mean below 1 are first rescaled to a mean of 1.

    Examples
    --------
    >>> compute_weighted_quantiles([1.0, 2.0, 9.0], [0.5], weights=[1, 1, 3]).tolist()
    [9.0]
    """
    if weights is not None:
        weights = np.asarray(weights, dtype=np.float64)
    values, weights = select_finite_values(np.asarray(values, dtype=np.float64), weights)
    if not len(values):
        return np.full(np.shape(quantiles), np.nan)
    if weights is None:
        return compute_quantiles_inplace(values, quantiles)
    order = np.argsort(values)
    values = values[order]
    weights = weights[order] / min(weights.mean(), 1)
    # Each value occupies an interval whose length is its weight. A quantile is the mean value
    # over a window of length 1.
    interval_ends = np.cumsum(weights)
    results = []
    for window_start in np.ravel(quantiles) * (interval_ends[-1] - 1):
        first, last = np.searchsorted(interval_ends, [window_start, window_start + 1], "right")
        window = slice(first, last + 1)
        overlaps = np.diff(np.minimum(interval_ends[window] - window_start, 1), prepend=0)
        results.append(values[first] + overlaps @ (values[window] - values[first]))
    return np.reshape(results, np.shape(quantiles))


def compute_center_and_scale(
    values: np.ndarray, scaling: str | None = "robust", weights: np.ndarray | None = None
) -> CenterAndScale:
    """Return the center and scale of each column of `values`, ignoring non-finite values.

    Parameters
    ----------
    values : array of shape (n_rows, n_columns) or (n_rows,)
        A 1-D array gives two scalars.
    scaling : {"standard", "minmax", "robust", None}, default "robust"
        The mean and standard deviation, the minimum and range, the median and interquartile
        range, or 0 and 1. The scale is never zero: it is 1 for a constant column, and a zero
        interquartile range is replaced by the median of the nonzero absolute deviations.
    weights : array of shape (n_rows,), optional

    Examples
    --------
    >>> compute_center_and_scale(np.array([[1.0], [3.0], [np.nan]]), "standard")
    CenterAndScale(center=array([2.]), scale=array([1.]))
    """
    check_choice("scaling", scaling, SCALINGS)
    values = np.asarray(values, np.float64)
    columns = values.T if values.ndim == 2 else [values]
    centers = np.empty(len(columns))
    scales = np.empty(len(columns))
    for index, column in enumerate(columns):
        centers[index], scales[index] = _compute_column_scaling(column, scaling, weights)
    if values.ndim == 2:
        return CenterAndScale(centers, scales)
    return CenterAndScale(centers[0], scales[0])


def _compute_column_scaling(
    column: np.ndarray, scaling: str | None, weights: np.ndarray | None
) -> CenterAndScale:
    values, weights = select_finite_values(column, weights)
    if scaling is None or not len(values):
        return CenterAndScale(0.0, 1.0)
    minimum = float(values.min())
    maximum = float(values.max())
    magnitude = max(abs(minimum), abs(maximum))
    if maximum - minimum <= 1e-15 * magnitude:  # Constant up to rounding error.
        return CenterAndScale(minimum, 1.0)
    if scaling == "minmax":
        return CenterAndScale(minimum, maximum - minimum)
    if scaling == "standard":
        # Division by a power of two is exact, and prevents the squares from overflowing.
        unit = 2.0 ** (np.frexp(magnitude)[1] - 1)
        values /= unit
        mean = np.average(values, weights=weights)
        values -= mean
        variance = np.average(np.square(values, out=values), weights=weights)
        return CenterAndScale(mean * unit, variance**0.5 * unit)
    lower, median, upper = compute_weighted_quantiles(values, [0.25, 0.5, 0.75], weights)
    if upper > lower:
        return CenterAndScale(median, upper - lower)
    deviations = np.where(values == median, np.nan, np.abs(values - median))
    return CenterAndScale(median, float(compute_weighted_quantiles(deviations, 0.5, weights)))
