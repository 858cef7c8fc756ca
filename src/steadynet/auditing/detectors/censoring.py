"""Detection of censoring: a point mass at the limit to which a column's values were clipped."""

from typing import NamedTuple

import numpy as np

_MIN_CENSORED_CELLS = 5
# The number of adjacent unique values with whose counts a candidate's count is compared.
_N_NEIGHBORS = 8


class CensoringLimit(NamedTuple):
    """A value to which a column was clipped, and the number of cells that equal it."""

    value: float
    n_cells: int
    is_upper: bool


def detect_censoring(values: np.ndarray, is_error: np.ndarray) -> list[CensoringLimit]:
    """Return the censoring limits of a column. Cells in the mask `is_error` may exceed a limit.

    Examples
    --------
    >>> ages = np.minimum(np.arange(18, 100), 90.0)
    >>> detect_censoring(ages, np.zeros(len(ages), dtype=bool))
    [CensoringLimit(value=90.0, n_cells=10, is_upper=True)]
    """
    is_observed = ~np.isnan(values)
    uniques, counts = np.unique(values[is_observed], return_counts=True)
    if len(uniques) <= 1.5 * _N_NEIGHBORS:
        return []
    error_indices = np.searchsorted(uniques, values[is_observed & is_error])
    inlier_counts = counts - np.bincount(error_indices, minlength=len(uniques))

    limits = []
    reversed_index = _find_boundary_mass(-uniques[::-1], counts[::-1], inlier_counts[::-1])
    if reversed_index is not None:
        index = -1 - reversed_index
        limits.append(CensoringLimit(float(uniques[index]), int(counts[index]), is_upper=True))
    lower_index = _find_boundary_mass(uniques, counts, inlier_counts)
    # 1 is a natural lower bound of counts and ratios, and 0 is a natural bound of amounts.
    if lower_index is not None and uniques[lower_index] != 1:
        value = float(uniques[lower_index])
        limits.append(CensoringLimit(value, int(counts[lower_index]), is_upper=False))
    return [limit for limit in limits if limit.value != 0]


def _find_boundary_mass(
    uniques: np.ndarray, counts: np.ndarray, inlier_counts: np.ndarray
) -> int | None:
    """Return the index of a point mass at the lower end of the ascending `uniques`, or None."""
    n_inliers_below = np.cumsum(inlier_counts) - inlier_counts
    n_errors_below = np.cumsum(counts) - counts - n_inliers_below
    # Allow for as many undetected errors below a candidate as there are detected ones.
    max_inliers_below = np.minimum(counts / 5, n_errors_below)
    index = int(np.argmax(np.where(n_inliers_below <= max_inliers_below, counts, 0)))
    count = counts[index]
    neighbor_counts = counts[index + 1 : index + 1 + _N_NEIGHBORS]
    if len(neighbor_counts) < _N_NEIGHBORS or not _MIN_CENSORED_CELLS <= count <= counts.sum() / 2:
        return None
    # Uncensored values extend up to the limit, so there is no wide gap next to it.
    max_inlier = uniques[np.flatnonzero(inlier_counts).max(initial=index)]
    is_contiguous = uniques[index + 1] - uniques[index] <= 0.15 * (max_inlier - uniques[index])
    is_spike = count >= 4 * neighbor_counts.mean() and count >= 1.5 * neighbor_counts.max()
    return index if is_contiguous and is_spike else None
