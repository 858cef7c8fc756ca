"""Detection of values that break the order of the rows: a fixed step, or a sorted column."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing.detectors.encoded_table import Constraint, EncodedColumn, EncodedTable

_MIN_ROWS = 50
_MAX_SCREENED_PAIRS = 5000
# With 45% of the cells wrong, this share of adjacent rows still differs by the step.
_MIN_STEP_SHARE = 0.3
_MIN_INLIER_SHARE = 0.5
_MIN_ENCLOSED_SHARE = 0.4
# Rows with one offset from the progression form a segment if there are this many of them.
_MIN_SEGMENT_ROWS = 5
_MAX_GAP_ROWS = 100
# A value that is more frequent than this, such as a default, cannot define the sequence.
_MAX_RELATIVE_FREQUENCY = 3
_MIN_SORTED_VALUES = 10
# A value this many distinct values from its neighbors may be a late entry or a revision.
_MAX_JITTER = 2
_MIN_APPENDED_RUN = 5


class _Neighbors(NamedTuple):
    """The nearest inlier row before and after each row, or -1."""

    before: np.ndarray
    after: np.ndarray


class _SortedColumn(NamedTuple):
    """A column's dense ranks (-1 if missing) in its sort direction, and the rows in order."""

    column: EncodedColumn
    ranks: np.ndarray
    is_inlier: np.ndarray
    is_ascending: bool


def detect_sequence_violations(table: EncodedTable) -> None:
    """Learn which columns follow the row order, and report the cells that do not."""
    if table.n_rows < _MIN_ROWS:
        return
    stepped_columns = [
        column for column in table.columns if column.kind != "text" and _check_step(table, column)
    ]
    sorted_columns = [result for result in map(_fit_sort_order, table.columns) if result]
    n_in_order = sum(result.is_inlier.astype(np.int16) for result in sorted_columns)
    for result in sorted_columns:
        if result.column.kind != "text" and result.column not in stepped_columns:
            # Another sorted column must show that the cell, and not its row, is out of order.
            _check_sort_order(table, result, np.asarray(n_in_order) > result.is_inlier)


def _find_neighbors(is_inlier: np.ndarray) -> _Neighbors:
    inlier_rows = np.flatnonzero(is_inlier)
    n_before = np.cumsum(is_inlier) - is_inlier
    padded_rows = np.append(inlier_rows, -1)
    return _Neighbors(padded_rows[n_before - 1], padded_rows[n_before + is_inlier])


def _compute_relative_frequencies(column: EncodedColumn) -> np.ndarray:
    """Return the count of each cell's value, divided by the median count, or 0 if it is missing."""
    counts = column.count_values()
    cell_counts = np.append(counts, 0)[column.codes]
    return cell_counts / max(np.median(cell_counts[column.codes >= 0]), 1)


def _check_step(table: EncodedTable, column: EncodedColumn) -> bool:
    """Report the cells that interrupt an arithmetic progression. Return whether there is one."""
    start_rows = np.arange(0, table.n_rows - 1, table.n_rows // _MAX_SCREENED_PAIRS + 1)
    differences = np.abs(column.get_numbers(start_rows + 1) - column.get_numbers(start_rows))
    difference_counts = pd.Series(differences.round(8)).value_counts()
    if difference_counts.empty or len(column.values) < _MIN_ROWS / 2:
        return False
    rounded_step = difference_counts.index[0]
    if not 0 < rounded_step < np.inf or difference_counts.iloc[0] < _MIN_STEP_SHARE * len(
        start_rows
    ):
        return False
    step = float(np.mean(differences[differences.round(8) == rounded_step]))
    numbers = column.get_numbers()
    row_indices = np.arange(table.n_rows)
    positions = np.round(
        (numbers - numbers[start_rows[differences.round(8) == rounded_step][0]]) / step, 3
    )

    frequencies = _compute_relative_frequencies(column)
    is_overused = frequencies > _MAX_RELATIVE_FREQUENCY

    # Rows in one ascending or descending segment have the same offset from their row index.
    segment_sizes = np.zeros(table.n_rows)
    directions = np.zeros(table.n_rows)
    for direction in (1, -1):
        offsets = pd.Series(positions - direction * row_indices).mask(is_overused)
        sizes = offsets.map(offsets.value_counts()).fillna(0).to_numpy()
        directions[sizes > segment_sizes] = direction
        segment_sizes = np.maximum(segment_sizes, sizes)
    offsets = np.where(is_overused, np.nan, positions - directions * row_indices)
    # A wrong value may have the offset of a distant segment, so an inlier needs a near equal.
    gaps = pd.Series(row_indices).groupby([offsets, directions])
    distances = np.fmin(gaps.diff(), -gaps.diff(-1)).to_numpy()
    is_inlier = (segment_sizes >= _MIN_SEGMENT_ROWS) & (distances <= _MAX_GAP_ROWS / 4)
    before, after = _find_neighbors(is_inlier)
    is_enclosed = (before >= 0) & (after >= 0)
    # A long gap may hold valid rows from elsewhere, but those have values of their own.
    is_enclosed &= (after - before <= _MAX_GAP_ROWS) | (frequencies != 1)
    is_enclosed &= (offsets[before] == offsets[after]) & (directions[before] == directions[after])
    # In a random walk with steps of one unit, segments are short and seldom enclose a row.
    if (is_inlier & is_enclosed & (offsets == offsets[before])).mean() < _MIN_ENCLOSED_SHARE:
        return False

    fractions = (row_indices - before) / np.maximum(after - before, 1)
    expected = numbers[before] + fractions * (numbers[after] - numbers[before])
    if column.kind == "number" and (decimals := column.decimals) is not None:
        expected = expected.round(decimals)
    is_enclosed &= ~is_inlier
    rows = np.flatnonzero(is_enclosed & (np.abs(numbers - expected) > step / 2))
    expected_positions = offsets[before[rows]] + directions[before[rows]] * rows
    # Rows that only changed positions hold each other's expected values.
    is_moved = np.isin(positions[rows], expected_positions)
    is_moved &= np.isin(expected_positions, positions[rows])
    is_moved &= frequencies[rows] <= 1
    rows = rows[~is_moved]
    rule = f"{column.label} changes by a fixed step from row to row"
    _report_sequence(table, column, rule, rows, is_inlier, expected, is_enclosed)
    return True


def _fit_sort_order(column: EncodedColumn) -> _SortedColumn | None:
    """Return the longest sorted subsequence of a column, if it has most of the rows."""
    n_rows = len(column.codes)
    if len(column.values) < _MIN_SORTED_VALUES:
        return None
    sampled_codes = column.codes[:: n_rows // 200 + 1]
    sample = column.values[sampled_codes[sampled_codes >= 0]]
    sample_ranks = np.unique(sample, return_inverse=True)[1]
    directions = [
        direction
        for direction in (1, -1)
        if _flag_longest_sorted(direction * sample_ranks).sum() > _MIN_INLIER_SHARE * len(sample)
    ]
    if len(directions) != 1:
        return None
    is_overused = _compute_relative_frequencies(column) > _MAX_RELATIVE_FREQUENCY
    rows = np.flatnonzero((column.codes >= 0) & ~is_overused)
    value_ranks = np.argsort(np.argsort(column.values)[:: directions[0]])
    ranks = np.append(value_ranks, -1)[column.codes]
    is_inlier = np.zeros(n_rows, dtype=bool)
    is_inlier[rows] = _flag_longest_sorted(ranks[rows])
    before, after = _find_neighbors(is_inlier)
    is_between = ((before < 0) | (ranks[before] <= ranks)) & ((after < 0) | (ranks <= ranks[after]))
    is_inlier |= is_overused & is_between
    inlier_counts = np.bincount(ranks[is_inlier])
    if np.count_nonzero(inlier_counts) < _MIN_SORTED_VALUES or inlier_counts.max() > n_rows / 4:
        return None
    return _SortedColumn(column, ranks, is_inlier, directions[0] > 0)


def _flag_longest_sorted(ranks: np.ndarray) -> np.ndarray:
    """Flag a longest non-decreasing subsequence, in O(n log n) time.

    Examples
    --------
    >>> _flag_longest_sorted(np.array([1, 2, 9, 2, 3])).tolist()
    [True, True, False, True, True]
    """
    is_member = np.ones(len(ranks), dtype=bool)
    if (np.diff(ranks) >= 0).all():
        return is_member
    tails: list[int] = []
    lengths = []
    for rank in ranks.tolist():
        length = bisect_right(tails, rank)
        tails[length : length + 1] = [rank]
        lengths.append(length)
    remaining_length = len(tails) - 1
    for index in range(len(ranks) - 1, -1, -1):
        if lengths[index] == remaining_length:
            remaining_length -= 1
        else:
            is_member[index] = False
    return is_member


def _check_sort_order(
    table: EncodedTable, result: _SortedColumn, is_row_in_order: np.ndarray
) -> None:
    column, ranks, is_inlier, is_ascending = result
    if is_row_in_order.mean() < _MIN_INLIER_SHARE:
        return
    before, after = _find_neighbors(is_inlier)
    is_outlier = (ranks >= 0) & ~is_inlier
    inlier_ranks = np.unique(ranks[is_inlier])
    positions = np.searchsorted(inlier_ranks, ranks)
    displacements = np.maximum(
        np.where(before >= 0, positions[before] - positions, 0),
        np.where(after >= 0, positions - positions[after], 0),
    )
    is_displaced = is_outlier & (displacements > _MAX_JITTER)
    # If most outliers are near their position, the column only has a trend.
    is_far = displacements > max(3 * _MAX_JITTER, min(len(inlier_ranks) / 50, 20))
    if (is_outlier & is_far).sum() < is_outlier.sum() / 2:
        return
    # Consecutive outliers that are sorted themselves are a batch that was added later.
    continues_run = np.append(False, is_outlier[1:] & is_outlier[:-1] & (np.diff(ranks) >= 0))
    runs = np.cumsum(~continues_run)
    is_displaced &= np.bincount(runs)[runs] < _MIN_APPENDED_RUN

    numbers = column.get_numbers()
    is_enclosed = (before >= 0) & (after >= 0) & (ranks[before] == ranks[after])
    expected = np.where(before >= 0, numbers[before], numbers[after])
    rule = f"{column.label} {'increases' if is_ascending else 'decreases'} from row to row"
    rows = np.flatnonzero(is_displaced & is_row_in_order)
    if len(rows) >= is_outlier.sum() / 2:
        _report_sequence(table, column, rule, rows, is_inlier, expected, is_enclosed)


def _report_sequence(
    table: EncodedTable,
    column: EncodedColumn,
    rule: str,
    rows: np.ndarray,
    is_inlier: np.ndarray,
    expected: np.ndarray,
    is_sure: np.ndarray,
) -> None:
    """Report `rows`, and correct earlier errors. The last three arrays cover all rows."""
    constraint = Constraint("sequence", (column.name,), rule, int(is_inlier.sum()), len(rows))
    table.constraints.append(constraint)
    correctable_rows = np.flatnonzero(column.is_uncorrected & is_sure)
    table.correct_cells(column, correctable_rows, expected[correctable_rows], rule)
    texts = zip(column.format_cells(rows), column.format_values(expected[rows]), strict=True)
    table.report_cells(
        column,
        rows,
        detector="sequence",
        issue=rule,
        reasons=[
            f"{text} breaks the rule {rule}: the adjacent rows suggest {expected_text}."
            for text, expected_text in texts
        ],
        probability=np.where(is_sure[rows], 0.98, 0.93),
        expected=expected[rows],
        is_sure=is_sure[rows],
    )
