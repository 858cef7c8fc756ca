"""Detection of rows that repeat an earlier row."""

import numpy as np
import pandas as pd

from steadynet.auditing.detectors.encoded_table import EncodedColumn, EncodedTable
from steadynet.auditing.detectors.grouping import combine_codes, compute_collision_rate
from steadynet.auditing.findings import FindingGroup

# Duplicates are reported only if chance explains less than this share of them.
_MAX_COLLISION_SHARE = 0.1


def find_first_occurrences(codes: np.ndarray) -> np.ndarray:
    """Return, for each row, the first row with the same code. A missing code matches no other."""
    rows = np.arange(len(codes))
    first_rows = np.empty(codes.max(initial=0) + 2, dtype=np.intp)
    first_rows[codes[::-1]] = rows[::-1]
    return np.where(codes >= 0, first_rows[codes], rows)


def find_duplicate_rows(table: EncodedTable) -> np.ndarray:
    """Return the first occurrence of each row of the input table, which is the row if it is new.

    Every row counts as new if the columns have so few values that rows repeat by chance.
    """
    all_rows = np.arange(table.n_rows)
    if len(table.columns) < 2:
        return all_rows
    rows = all_rows
    codes = np.zeros(table.n_rows, dtype=np.int32)
    # The columns with the most values come first, so that few rows remain to be compared.
    for column in sorted(table.columns, key=lambda column: -len(column.values)):
        codes = combine_codes(codes, column.original_codes[rows] + 1)
        is_repeated = pd.Series(codes).duplicated(keep=False).to_numpy()
        rows = rows[is_repeated]
        codes = codes[is_repeated]
        if not len(rows):
            return all_rows
    first_rows = all_rows.copy()
    first_rows[rows] = rows[find_first_occurrences(codes)]
    return all_rows if _is_random_repetition(table, first_rows == all_rows) else first_rows


def _is_random_repetition(table: EncodedTable, is_first: np.ndarray) -> bool:
    """Return whether independent rows would repeat as often as the rows outside `is_first` do."""
    collision_rates = [
        compute_collision_rate(np.bincount(column.original_codes[is_first] + 1))
        for column in table.columns
    ]
    n_colliding_pairs = np.prod(collision_rates) * table.n_rows**2 / 2
    if n_colliding_pairs > _MAX_COLLISION_SHARE * np.sum(~is_first):
        return True
    # Columns that depend on each other repeat more than that, unless several are measurements.
    n_measurements = sum(
        column.kind != "text" and len(column.values) > is_first.sum() / 2
        for column in table.columns
    )
    return bool(is_first.mean() < 0.5 and n_measurements < 2)


def report_duplicate_rows(
    table: EncodedTable, first_rows: np.ndarray, key: EncodedColumn | None
) -> None:
    """Report each row that differs from its entry in `first_rows`, in the column `key` if any."""
    rows = np.flatnonzero(first_rows != np.arange(table.n_rows))
    if not len(rows):
        return
    column = key or table.columns[0]
    group = FindingGroup(
        column=column.name,
        kind="duplicate",
        rows=rows,
        detector="duplicate",
        issue="Duplicate rows",
        reason=[f"The row repeats row {label}." for label in column.cells.index[first_rows[rows]]],
        probability=np.nan,
        expected=np.nan,
    )
    table.groups.append(group)
