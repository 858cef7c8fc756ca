"""Grouped and stratified splits of rows into folds or a holdout set, and row sampling."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.exceptions import InputError
from steadynet.utils.dataframes import as_frame, factorize_values

# Up to this many groups, folds are balanced greedily in a Python loop. With more, round-robin
# assignment is balanced enough.
_MAX_GREEDY_GROUPS = 1000


class _Groups(NamedTuple):
    """The groups of rows that a split must not divide."""

    row_groups: np.ndarray  # (n_rows,): the group index of each row
    sizes: np.ndarray  # (n_groups,): row counts
    strata: np.ndarray  # (n_groups,): the stratum index of one row of each group


def find_duplicate_groups(table: Any) -> np.ndarray:
    """Return a group index per row, shared by identical rows. Missing values compare equal.

    Examples
    --------
    >>> find_duplicate_groups([[1, "a"], [2, "a"], [1, "a"]]).tolist()
    [0, 1, 0]
    """
    is_vector = np.ndim(getattr(table, "table", table)) == 1
    frame = as_frame(pd.Series(table) if is_vector else table)
    groups = np.zeros(len(frame), dtype=np.intp)
    for _, values in frame.items():
        codes, uniques = factorize_values(values)
        # Each (group, code) pair maps to one integer. The offsets make room for the code -1.
        groups, unique_pairs = pd.factorize(groups * (len(uniques) + 1) + codes + 1)
        if len(unique_pairs) == len(frame):
            break
    return groups


def assign_folds(
    n_rows: int, n_folds: int, seed: Any, *, strata: Any = None, groups: Any = None
) -> np.ndarray:
    """Return each row's fold index. No fold is empty; a stratum may have fewer rows than folds.

    Examples
    --------
    >>> np.bincount(assign_folds(10, 3, seed=0)).tolist()
    [4, 3, 3]
    """
    if n_folds < 2:
        raise InputError(f"The number of folds must be at least 2; got {n_folds}.")
    row_groups, sizes, group_strata = _make_groups(n_rows, n_folds, strata, groups)
    n_groups = len(sizes)
    order = np.random.default_rng(seed).permutation(n_groups)
    order = order[np.lexsort((-sizes[order], group_strata[order]))]
    group_folds = np.empty(n_groups, dtype=np.intp)
    group_folds[order] = np.arange(n_groups) % n_folds
    if n_groups <= _MAX_GREEDY_GROUPS and sizes.max() > 1:
        stratum_fold_sizes = np.zeros((group_strata.max() + 1, n_folds), dtype=np.intp)
        fold_sizes = np.zeros(n_folds, dtype=np.intp)
        for group in order:
            stratum = group_strata[group]
            smallest_fold = np.lexsort((fold_sizes, stratum_fold_sizes[stratum]))[0]
            group_folds[group] = smallest_fold
            stratum_fold_sizes[stratum, smallest_fold] += sizes[group]
            fold_sizes[smallest_fold] += sizes[group]
    return group_folds[row_groups]


def make_holdout_mask(
    n_rows: int, test_fraction: float, seed: Any, *, strata: Any = None, groups: Any = None
) -> np.ndarray:
    """Return a boolean mask that selects about `test_fraction` of the rows.

    Neither side of the split is empty, and every stratum keeps a training row where possible.

    Examples
    --------
    >>> int(make_holdout_mask(10, 0.2, seed=0).sum())
    2
    """
    _check_test_fraction(test_fraction)
    row_groups, sizes, group_strata = _make_groups(n_rows, 2, strata, groups)
    order = np.random.default_rng(seed).permutation(len(sizes))
    shuffled_sizes = sizes[order]
    shuffled_strata = group_strata[order]
    cumulative_sizes = pd.Series(shuffled_sizes).groupby(shuffled_strata).cumsum().to_numpy()
    stratum_sizes = np.bincount(shuffled_strata, weights=shuffled_sizes)[shuffled_strata]
    # Selecting groups by their quantile within their stratum samples all strata at the same rate.
    # The last group of each stratum is reserved for training.
    quantiles = (cumulative_sizes - shuffled_sizes / 2) / stratum_sizes
    is_reserved = cumulative_sizes == stratum_sizes
    quantiles[is_reserved] = np.inf
    order = order[np.argsort(quantiles, kind="stable")]

    midpoints = np.cumsum(sizes[order]) - sizes[order] / 2
    n_test_groups = int(np.searchsorted(midpoints, test_fraction * n_rows, "right"))
    n_test_groups = max(1, min(n_test_groups, int(np.count_nonzero(~is_reserved))))
    is_test_group = np.zeros(len(sizes), dtype=bool)
    is_test_group[order[:n_test_groups]] = True
    return is_test_group[row_groups]


def make_temporal_holdout_mask(times: Any, test_fraction: float) -> np.ndarray:
    """Return a boolean mask that selects about the latest `test_fraction` of the rows.

    Rows with equal `times` stay on the same side. Rows with a missing time are never selected.

    Examples
    --------
    >>> make_temporal_holdout_mask([3, 1, 4, 2], 0.5).tolist()
    [True, False, True, False]
    """
    _check_test_fraction(test_fraction)
    ranks, unique_times = pd.factorize(pd.Series(times), sort=True)
    if len(unique_times) < 2:
        raise InputError(
            f"A split by time needs at least two different times; got {len(unique_times)}. Use "
            "another time column."
        )
    # tail_counts[rank] is the number of rows with that rank or a later one.
    tail_counts = np.cumsum(np.bincount(ranks[ranks >= 0])[::-1])[::-1]
    last_training_rank = np.abs(tail_counts[1:] - test_fraction * tail_counts[0]).argmin()
    return ranks > last_training_rank


def sample_rows(n_rows: int, max_rows: int) -> slice | np.ndarray:
    """Return a deterministic index of at most `max_rows` rows from the whole table.

    One row is drawn from each block of consecutive rows. A fixed stride would alias periodic
    data: every second row of an hourly table omits half of the hours.

    Examples
    --------
    >>> len(np.arange(1000)[sample_rows(1000, 300)])
    250
    """
    block_size = n_rows // max_rows + 1
    if block_size == 1:
        return slice(None)
    block_starts = np.arange(0, n_rows, block_size)
    offsets = np.random.default_rng(0).integers(np.minimum(block_size, n_rows - block_starts))
    return block_starts + offsets


def _check_test_fraction(test_fraction: float) -> None:
    if not 0 < test_fraction < 1:
        raise InputError(
            f"The fraction of rows to hold out must be between 0 and 1; got {test_fraction}."
        )


def _make_groups(n_rows: int, n_parts: int, strata: Any, groups: Any) -> _Groups:
    """Factorize `groups` and `strata`. If `groups` is None, each row is its own group."""
    if groups is None:
        row_groups = np.arange(n_rows)
    else:
        row_groups = _factorize_labels("groups", groups, n_rows)
    sizes = np.bincount(row_groups)
    if len(sizes) < n_parts:
        noun = "row(s)" if groups is None else "distinct row(s) or group(s)"
        raise InputError(
            f"Cannot split {len(sizes)} {noun} into {n_parts} parts (n_samples={n_rows}). "
            "Pass more rows, or request fewer parts."
        )
    group_strata = np.zeros(len(sizes), dtype=np.intp)
    if strata is not None:
        group_strata[row_groups] = _factorize_labels("strata", strata, n_rows)
    return _Groups(row_groups, sizes, group_strata)


def _factorize_labels(parameter_name: str, labels: Any, n_rows: int) -> np.ndarray:
    if len(labels) != n_rows:
        raise InputError(
            f"{parameter_name} has {len(labels)} values for {n_rows} rows. Pass one value per row."
        )
    codes, _ = pd.factorize(pd.Series(labels), use_na_sentinel=False)
    return codes
