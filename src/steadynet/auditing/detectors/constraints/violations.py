"""Attribution of the violations of multi-column constraints to single cells."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadynet.auditing.detectors.encoded_table import Constraint, EncodedColumn, EncodedTable

# The log odds that a cell is the wrong one change by this for each other constraint on it that is
# violated or satisfied. A cell is singled out by a lead of `_MIN_LEAD`, which is odds of 10 to 1.
_CONSTRAINT_LOG_ODDS = 2.5
_MIN_LEAD = np.log(10)


@dataclass(frozen=True, kw_only=True)
class ConstraintCheck:
    """The result of checking one constraint on all rows.

    Attributes
    ----------
    columns : list of EncodedColumn
        The last one is the dependent column, which is reported if the evidence is equal.
    is_satisfied : bool array of shape (n_rows,)
        The rows that were checked and support the constraint.
    rows : int array of shape (n_violations,)
    details : list of str
        For each violation, the values that conflict.
    probability : float or array of shape (n_violations,)
        That one of the cells is wrong.
    log_odds : array of shape (n_columns, n_violations)
        The evidence from this constraint alone that each cell is the wrong one.
    corrections : dict of column to array of shape (n_violations,)
        The value that would satisfy the constraint, for the columns that it determines.
    """

    kind: str
    detector: str
    rule: str
    columns: list[EncodedColumn]
    is_satisfied: np.ndarray
    rows: np.ndarray
    details: list[str]
    probability: float | np.ndarray
    log_odds: np.ndarray
    corrections: dict[EncodedColumn, np.ndarray]


def report_violations(table: EncodedTable, checks: list[ConstraintCheck]) -> None:
    """Add the constraints to `table`, and report the likeliest cell of each violation.

    A wrong cell violates all the constraints on it, and a right one satisfies its other ones.
    """
    checks_by_column = defaultdict(list)
    for check in checks:
        names = tuple(column.name for column in check.columns)
        support = int(check.is_satisfied.sum())
        table.constraints.append(
            Constraint(check.kind, names, check.rule, support, len(check.rows))
        )
        for column in check.columns:
            checks_by_column[column].append(check)

    reported_rows: dict[EncodedColumn, np.ndarray] = defaultdict(lambda: np.empty(0, np.intp))
    # The most probable violations come first, because a cell is reported once.
    violated_checks = [check for check in checks if len(check.rows)]
    for check in sorted(violated_checks, key=lambda check: -np.mean(check.probability)):
        log_odds = check.log_odds + [
            _score_other_checks(check, checks_by_column[column]) for column in check.columns
        ]
        # The reversal makes the last column win a tie.
        likeliest = len(check.columns) - 1 - log_odds[::-1].argmax(axis=0)
        is_candidate = log_odds > log_odds.max(axis=0) - _MIN_LEAD
        is_explained = np.any(
            [np.isin(check.rows, reported_rows[column]) for column in check.columns], axis=0
        )
        indices_by_candidates = defaultdict(list)
        for index in np.flatnonzero(~is_explained).tolist():
            indices_by_candidates[likeliest[index], *np.flatnonzero(is_candidate[:, index])].append(
                index
            )
        for (column_index, *candidates), indices in indices_by_candidates.items():
            column = check.columns[column_index]
            others = [check.columns[index] for index in candidates if index != column_index]
            corrections = (
                None if others else _get_agreed_corrections(check, column, checks_by_column[column])
            )
            _report_cells(table, check, np.array(indices), [column, *others], corrections)
            reported_rows[column] = np.append(reported_rows[column], check.rows[indices])


def _score_other_checks(check: ConstraintCheck, column_checks: list[ConstraintCheck]) -> np.ndarray:
    """Return the log odds, from a column's other constraints, that its cells are the wrong ones."""
    n_violated = np.zeros(len(check.rows))
    n_satisfied = np.zeros(len(check.rows))
    # Constraints on the same columns, such as a dependency and its inverse, count once.
    seen_columns = {frozenset(check.columns)}
    for other in column_checks:
        if frozenset(other.columns) not in seen_columns:
            seen_columns.add(frozenset(other.columns))
            n_violated += np.isin(check.rows, other.rows)
            # A wrong value often satisfies an inequality, or keeps the value of a dependent column.
            is_determined = other.kind != "ordering"
            n_satisfied += other.is_satisfied[check.rows] * (1 if is_determined else 0.1)
    return _CONSTRAINT_LOG_ODDS * (np.sqrt(n_violated) - np.sqrt(n_satisfied))


def _get_agreed_corrections(
    check: ConstraintCheck, column: EncodedColumn, column_checks: list[ConstraintCheck]
) -> np.ndarray | None:
    """Return the value on which the constraints that determine `column` agree, or else NaN."""
    proposals = [
        pd.Series(other.corrections[column], other.rows, column.values.dtype).reindex(check.rows)
        for other in column_checks
        if column in other.corrections
    ]
    if not proposals:
        return None
    values = np.array(proposals)
    is_proposed = pd.notna(values)
    corrections = values[is_proposed.argmax(axis=0), np.arange(len(check.rows))]
    return np.where((is_proposed & (values != corrections)).any(axis=0), np.nan, corrections)


def _report_cells(
    table: EncodedTable,
    check: ConstraintCheck,
    indices: np.ndarray,
    candidates: list[EncodedColumn],
    corrections: np.ndarray | None,
) -> None:
    """Report the violations at `indices` in the first of `candidates`, and name the others."""
    column, *other_columns = candidates
    suffix = ""
    if other_columns:
        labels = " or ".join(other.label for other in other_columns)
        suffix = f" The wrong cell may instead be {labels}."
    probability = np.broadcast_to(check.probability, check.rows.shape)[indices]
    table.report_cells(
        column,
        check.rows[indices],
        detector=check.detector,
        issue=check.rule,
        reasons=[
            f"The row breaks the rule {check.rule}: {check.details[index]}.{suffix}"
            for index in indices
        ],
        probability=probability,
        expected=None if corrections is None else corrections[indices],
        is_sure=corrections is not None and pd.notna(corrections[indices]),
        other_columns=tuple(other.name for other in other_columns),
    )


def score_numeric_corrections(
    column: EncodedColumn, values: np.ndarray, corrections: np.ndarray
) -> np.ndarray:
    """Return the log ratio of the column's density at `corrections` to that at `values`."""
    sample = column.get_numbers(slice(None, None, len(column.codes) // 2000 + 1))
    low, median, high = np.nanquantile(sample, [0.02, 0.5, 0.98])

    def compute_log_density(numbers: np.ndarray) -> np.ndarray:
        # Flat within the bulk of the column, with a power-law tail on each side.
        width = np.where(numbers > median, high - median, median - low) + 1e-3 * (high - low)
        excess = np.maximum(np.abs(numbers - median) / np.maximum(width, 1e-300) - 1, 0)
        return -4 * np.log1p(np.minimum(excess, 1e6))

    return np.nan_to_num(compute_log_density(corrections) - compute_log_density(values), nan=-10)
