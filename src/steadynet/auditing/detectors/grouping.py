"""Statistics of rows that are grouped by integer codes, where -1 denotes a missing value."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing.detectors.encoded_table import EncodedColumn, EncodedTable

_N_QUANTILE_BINS = 10
_MIN_CLUSTER_ROWS = 5
_MAX_ASSOCIATION_ROWS = 4000
# The share of a mask's variance that one column must explain, beyond chance.
_MIN_EXPLAINED_VARIANCE = 0.1


class GroupModes(NamedTuple):
    """The most frequent value of each group, and the counts of (group, value) pairs.

    `modes` (-1 for an empty group), `mode_counts` and `sizes` have one entry for each group and a
    last one for the group -1. `row_counts` has the count of each row's pair, or 0 if it is missing.
    """

    modes: np.ndarray
    mode_counts: np.ndarray
    sizes: np.ndarray
    row_counts: np.ndarray


def sample_rows(n_rows: int, max_rows: int) -> np.ndarray:
    """Return up to `max_rows` shuffled row indices. The seed is fixed, to keep findings stable."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, max_rows), replace=False)


def combine_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a dense code for each pair of codes, or -1 where either is missing."""
    is_observed = (first >= 0) & (second >= 0)
    pairs = first[is_observed].astype(np.int64) << 32 | second[is_observed]
    codes = np.full(len(first), -1, dtype=np.int32)
    codes[is_observed] = pd.factorize(pairs)[0]
    return codes


def find_group_modes(groups: np.ndarray, values: np.ndarray) -> GroupModes:
    """Find the mode of the codes `values` within each of the codes `groups`.

    Examples
    --------
    >>> find_group_modes(np.array([0, 0, 0, 1]), np.array([5, 7, 7, -1])).modes.tolist()
    [7, -1, -1]
    """
    n_groups = groups.max(initial=-1) + 2
    pair_codes = combine_codes(groups, values)
    rows = np.flatnonzero(pair_codes >= 0)
    row_counts = np.zeros(len(groups), dtype=np.int64)
    row_counts[rows] = np.bincount(pair_codes[rows])[pair_codes[rows]]
    mode_counts = np.zeros(n_groups, dtype=np.int64)
    np.maximum.at(mode_counts, groups[rows], row_counts[rows])
    mode_rows = rows[row_counts[rows] == mode_counts[groups[rows]]]
    modes = np.full(n_groups, -1)
    modes[groups[mode_rows]] = values[mode_rows]
    sizes = np.bincount(groups[rows], minlength=n_groups)
    return GroupModes(modes, mode_counts, sizes, row_counts)


def compute_collision_rate(counts: np.ndarray) -> float:
    """Return the probability that two different cells are equal, given each value's count."""
    total = float(counts.sum())
    return float(counts @ (counts - 1.0)) / max(total * (total - 1), 1)


def is_predicted_by_another_column(
    table: EncodedTable, mask: np.ndarray, excluded: Collection[EncodedColumn]
) -> bool:
    """Return whether a column other than `excluded` predicts which rows are in `mask`.

    Errors are spread over the rows at random. Exceptions that a column predicts are real.
    """
    masked_rows = np.flatnonzero(mask)
    masked_rows = masked_rows[sample_rows(len(masked_rows), _MAX_ASSOCIATION_ROWS // 4)]
    other_rows = np.flatnonzero(~mask)
    n_other_rows = min(20 * len(masked_rows) + 100, _MAX_ASSOCIATION_ROWS)
    rows = np.concatenate([masked_rows, other_rows[sample_rows(len(other_rows), n_other_rows)]])
    if len(masked_rows) < 3:
        return False
    for column in table.columns:
        if column in excluded:
            continue
        # A cell that is known to be wrong is no evidence that its row is valid.
        valid_rows = rows[~column.is_uncorrected[rows]]
        if _is_associated(_bin_column(column, valid_rows), mask[valid_rows]):
            return True
    return False


def flag_clustered_rows(
    table: EncodedTable, mask: np.ndarray, excluded: Collection[EncodedColumn]
) -> np.ndarray:
    """Flag the rows of `mask` in a category of another column whose rows are mostly in `mask`.

    Such a category follows a rule of its own.
    """
    rows = np.flatnonzero(mask)
    is_clustered = np.zeros(len(mask), dtype=bool)
    if len(rows) < _MIN_CLUSTER_ROWS or mask.mean() > 0.2:
        return is_clustered
    for column in table.columns:
        if column.kind == "text" and column not in excluded:
            codes, indices, counts = np.unique(
                column.codes[rows], return_inverse=True, return_counts=True
            )
            is_cluster = (codes >= 0) & (counts >= _MIN_CLUSTER_ROWS)
            if is_cluster.any():
                is_cluster &= counts >= 0.7 * column.count_values()[codes]
                is_clustered[rows[is_cluster[indices]]] = True
    return is_clustered


def _bin_column(column: EncodedColumn, rows: np.ndarray) -> np.ndarray:
    """Return dense codes of the column's text values or quantile bins. Missing has its own code."""
    codes = column.codes[rows]
    if column.kind != "text" and len(pd.unique(codes)) > _N_QUANTILE_BINS:
        ranks = pd.Series(column.get_numbers(rows)).rank(pct=True).fillna(-1).to_numpy()
        codes = np.ceil(ranks * _N_QUANTILE_BINS)
    return pd.factorize(codes)[0]


def _is_associated(bins: np.ndarray, mask: np.ndarray) -> bool:
    """Apply a chi-squared test of independence, and require a minimum effect size."""
    if not 0 < mask.sum() < len(mask):
        return False
    rate = mask.mean()
    sizes = np.bincount(bins)
    deviations = np.bincount(bins, mask) - rate * sizes
    excess = np.sum(deviations**2 / sizes) / (rate * (1 - rate)) - (len(sizes) - 1)
    # The margin allows for the skewed null distribution of small counts, and for many columns.
    return bool(excess > max(_MIN_EXPLAINED_VARIANCE * len(mask), 25 + 6 * np.sqrt(2 * len(sizes))))
