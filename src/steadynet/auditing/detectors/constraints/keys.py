"""Unique keys, and the rows that conflict on one."""

from functools import partial

import numpy as np

from steadynet.auditing.detectors.duplicates import find_first_occurrences
from steadynet.auditing.detectors.encoded_table import Constraint, EncodedColumn, EncodedTable
from steadynet.auditing.detectors.grouping import compute_collision_rate, sample_rows
from steadynet.auditing.findings import FindingGroup

_MIN_ROWS = 20
_MIN_OBSERVED_SHARE = 0.5
# Valid repeats of an identifier give far more values that occur twice, for each that occurs once.
_MAX_DOUBLETON_RATIO = 0.08
_MIN_SINGLETON_SHARE = 0.5
_MIN_TABLE_KEY_SHARE = 0.9
# All but one of this many cells with one key are wrong, so each of them probably is.
_MIN_OVERUSED_COUNT = 10
_MAX_CONFLICT_RATE = 0.08


def detect_key_violations(table: EncodedTable, is_duplicate: np.ndarray) -> EncodedColumn | None:
    """Learn the unique columns, report their repeated values, and return the table's key."""
    keys = []
    for column in table.columns:
        if column.role == "number" and (column.values[:_MIN_ROWS] % 1).any():
            continue
        codes = np.where(is_duplicate, -1, column.codes)
        counts = np.bincount(codes + 1, minlength=len(column.values) + 1)[1:]
        n_singletons = np.sum(counts == 1)
        is_unique = np.sum(counts == 2) <= _MAX_DOUBLETON_RATIO * n_singletons
        is_unique &= n_singletons >= _MIN_SINGLETON_SHARE * counts.sum()
        is_observed = counts.sum() >= _MIN_OBSERVED_SHARE * (~is_duplicate).sum()
        if not (is_unique and is_observed and _is_identifier(column, counts)):
            continue
        if table.n_rows >= _MIN_ROWS:
            _check_key(table, column, codes, counts)
        # Decisions refer to the key as the file has it.
        n_distinct = np.count_nonzero(np.bincount(column.original_codes + 1)[1:])
        if n_distinct >= _MIN_TABLE_KEY_SHARE * (~is_duplicate).sum():
            keys.append(column)
    # A row counter is the last choice, because it may be renumbered when the rows are sorted.
    return min(keys, key=lambda key: (key.role != "id", _is_row_counter(key)), default=None)


def _is_row_counter(column: EncodedColumn) -> bool:
    if column.kind != "number":
        return False
    numbers = column.get_numbers()
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _is_identifier(column: EncodedColumn, counts: np.ndarray) -> bool:
    """Return whether the values are distinct by design, and not by being measured finely."""
    values = column.values[counts > 0]
    if column.role == "id":
        return True
    if column.kind == "text":
        sample = values[sample_rows(len(values), 200)]
        return bool(
            np.mean([sum(map(str.isdigit, text)) > len(text) / 3 for text in sample]) >= 0.9
        )
    if len(values) < _MIN_ROWS or (column.kind == "number" and column.decimals != 0):
        return False
    # Random values that fill this much of their range would repeat.
    steps = np.diff(np.sort(values))
    return bool(np.mean(steps < 1.01 * np.quantile(steps, 0.02)) >= 0.5)


def _check_key(
    table: EncodedTable, key: EncodedColumn, codes: np.ndarray, counts: np.ndarray
) -> None:
    first_rows = find_first_occurrences(codes)
    rows = np.flatnonzero(first_rows != np.arange(table.n_rows))
    rule = f"{key.label} is unique"
    others = [
        column for column in table.columns if column is not key and not _is_row_counter(column)
    ]
    if not others:
        return
    is_different = np.array(
        [
            (column.codes[rows] != column.codes[first_rows[rows]])
            & (np.minimum(column.codes[rows], column.codes[first_rows[rows]]) >= 0)
            for column in others
        ]
    )
    is_equal = np.array([column.codes[rows] == column.codes[first_rows[rows]] for column in others])
    null_rates = np.array([compute_collision_rate(np.bincount(c.codes + 1)) for c in others])
    # The rows of one entity agree on more columns than unrelated rows do.
    excess_agreement = (is_equal.sum(axis=0) - null_rates.sum()) / max((1 - null_rates).sum(), 1)
    is_unrelated = excess_agreement < 0.5
    has_one_difference = ~is_unrelated & (is_different.sum(axis=0) == 1)
    is_overused = counts[codes[rows]] >= _MIN_OVERUSED_COUNT
    is_conflict_rare = np.sum(counts[codes[rows]] <= 3) <= _MAX_CONFLICT_RATE * table.n_rows
    # Otherwise the table records several events for an entity, such as the resales of a house.
    is_enforced = np.sum(is_unrelated | has_one_difference) >= 0.7 * len(rows) and is_conflict_rare
    if key.role != "id" and not is_enforced:
        return
    table.constraints.append(
        Constraint("key", (key.name,), rule, int(np.sum(counts == 1)), len(rows))
    )

    key_texts = np.array(key.format_cells(rows), dtype=object)
    labels = key.cells.index[first_rows[rows]]
    reasons = np.array(
        [
            f"The row breaks the rule {rule}: row {label} has {text} too, with other values."
            for label, text in zip(labels, key_texts, strict=True)
        ],
        dtype=object,
    )
    is_error = np.zeros(len(rows), dtype=bool)
    if is_enforced:
        overused_codes = np.unique(codes[rows[is_overused]])
        overused_rows = np.flatnonzero(np.isin(codes, overused_codes))
        overuse_counts = counts[codes[overused_rows]]
        overuse_reasons = [
            f"The row breaks the rule {rule}: {count:,} different rows have {text}."
            for count, text in zip(overuse_counts, key.format_cells(overused_rows), strict=True)
        ]
        report_cells = partial(table.report_cells, detector="key", issue=rule)
        report_cells(
            key, overused_rows, reasons=overuse_reasons, probability=1 - 1 / overuse_counts
        )
        if key.role != "id":
            return  # Other identifiers, such as coordinates and dates, may coincide in a few rows.
        is_error = is_overused | is_unrelated | has_one_difference
        mask = is_unrelated & ~is_overused
        report_cells(key, rows[mask], reasons=reasons[mask], probability=0.92)
        for column, differs in zip(others, is_different, strict=True):
            mask = has_one_difference & differs & ~is_overused
            report_cells(
                column,
                rows[mask],
                reasons=reasons[mask],
                probability=0.92,
                other_columns=(key.name,),
            )
    if key.role == "id" and not is_error.all():
        group = FindingGroup(
            column=key.name,
            kind="duplicate",
            rows=rows[~is_error],
            detector="key",
            issue=rule,
            reason=reasons[~is_error],
            probability=np.nan,
            expected=np.nan,
        )
        table.groups.append(group)
