"""Orderings between two numeric or two date columns, such as ordered <= shipped."""

from collections.abc import Iterator

import numpy as np

from steadynet.auditing.detectors.constraints.violations import (
    ConstraintCheck,
    score_numeric_corrections,
)
from steadynet.auditing.detectors.encoded_table import EncodedColumn, EncodedTable
from steadynet.auditing.detectors.grouping import is_predicted_by_another_column, sample_rows

_MAX_SAMPLED_ROWS = 400
_MAX_CANDIDATES = 40
_MIN_ROWS = 50
_MIN_DISTINCT_VALUES = 15
_MAX_VIOLATION_RATES = {"date": 0.06, "number": 0.03}
# An ordering is informative if the values of different rows break it at least this often.
_MIN_SHUFFLED_VIOLATION_RATE = 0.1
_MIN_BOUNDARY_ROWS = 30


def check_orderings(
    table: EncodedTable, checks: list[ConstraintCheck]
) -> Iterator[ConstraintCheck]:
    """Learn the orderings of columns that none of `checks` relates, and verify them on all rows."""
    rows = sample_rows(table.n_rows, _MAX_SAMPLED_ROWS)
    for kind, max_rate in _MAX_VIOLATION_RATES.items():
        columns = [
            column
            for column in table.columns
            if column.role == kind and len(column.values) >= _MIN_DISTINCT_VALUES
        ]
        if len(columns) < 2 or table.n_rows < _MIN_ROWS:
            continue
        sample = np.array([column.get_numbers(rows) for column in columns])
        shuffled = np.roll(sample, 1, axis=1)
        candidates = []
        for index, lower in enumerate(sample):
            n_violations = (lower > sample).sum(axis=1)
            n_strict = (lower < sample).sum(axis=1)
            n_shuffled_violations = (lower > shuffled).sum(axis=1)
            is_candidate = n_violations <= 2 * max_rate * np.minimum(
                n_strict, 2 * n_shuffled_violations
            )
            is_candidate &= (n_shuffled_violations >= _MIN_SHUFFLED_VIOLATION_RATE * n_strict) & (
                n_strict >= _MIN_ROWS / 2
            )
            candidates += [
                (-n_shuffled_violations[upper], index, upper)
                for upper in np.flatnonzero(is_candidate)
            ]
        for _, lower_index, upper_index in sorted(candidates)[:_MAX_CANDIDATES]:
            pair = [columns[lower_index], columns[upper_index]]
            if any(
                set(pair) <= set(check.columns) for check in checks if check.kind != "dependency"
            ):
                continue
            if check := _check_ordering(table, *pair, n_columns=len(columns)):
                yield check


def _check_ordering(
    table: EncodedTable, lower: EncodedColumn, upper: EncodedColumn, *, n_columns: int
) -> ConstraintCheck | None:
    lower_values = lower.get_numbers()
    upper_values = upper.get_numbers()
    margins = upper_values - lower_values
    if lower.kind == "date" and 0 in (lower.decimals, upper.decimals):
        margins = np.floor(upper_values) - np.floor(lower_values)  # A date has no time of day.
    is_violated = margins < 0
    rows = np.flatnonzero(is_violated)
    # A pair of zeros, or of other minimum values, does not test the ordering.
    is_satisfied = (margins >= 0) & (lower_values > np.nanmin(upper_values))
    if (
        len(rows) > _MAX_VIOLATION_RATES[lower.kind] * np.sum(margins > 0)
        or is_satisfied.sum() < _MIN_ROWS / 2
    ):
        return None
    probability = _estimate_error_probability(
        margins[is_satisfied], -margins[rows], lower.kind == "date"
    )
    if lower.kind == "number":
        # Among many columns, some pairs are nearly ordered without any rule.
        probability -= 0.05 * np.log2(max(n_columns / 8, 1))
        # Many small excesses show two measurements of nearly the same quantity.
        if len(rows) >= 10 and np.median(-margins[rows]) < 0.3 * np.median(margins[margins > 0]):
            probability -= 0.15
    if probability < 0.6 or is_predicted_by_another_column(table, is_violated, [lower, upper]):
        return None
    median_margin = np.median(margins[is_satisfied])
    log_odds = [
        score_numeric_corrections(lower, lower_values[rows], upper_values[rows] - median_margin),
        score_numeric_corrections(upper, upper_values[rows], lower_values[rows] + median_margin),
    ]
    comparison = "later than" if lower.kind == "date" else "greater than"
    texts = zip(lower.format_cells(rows), upper.format_cells(rows), strict=True)
    return ConstraintCheck(
        kind="ordering",
        detector="ordering",
        rule=f"{lower.label} <= {upper.label}",
        columns=[lower, upper],
        is_satisfied=margins >= 0,
        rows=rows,
        details=[f"{lower_text} is {comparison} {upper_text}" for lower_text, upper_text in texts],
        probability=probability,
        log_odds=np.array(log_odds),
        corrections={},
    )


def _estimate_error_probability(margins: np.ndarray, excesses: np.ndarray, is_date: bool) -> float:
    """Estimate the share of the violations that are not the tail of the margins' distribution.

    A constraint cuts the density of the margins off at 0. A tail decays towards 0, and goes on.
    """
    n_rows = max(_MIN_BOUNDARY_ROWS, 3 * len(excesses), len(margins) // 10)
    if len(margins) <= 2 * n_rows:
        return 0.0
    # Two adjacent intervals of one width, which hold whole steps if the margins are discrete.
    distinct_margins = np.unique(margins)
    step = np.diff(distinct_margins[:10]).min(initial=distinct_margins[-1])
    start = distinct_margins[0] - step / 2
    width = np.partition(margins, n_rows)[n_rows] + step / 2 - start
    n_first = np.sum(margins < start + width)
    n_second = np.sum(margins < start + 2 * width) - n_first
    if n_second <= 1.5 * n_first:
        return 0.97
    if not is_date:
        return 0.0  # Events have a natural order more often than two quantities do.
    n_marginal = np.sum(excesses < width - start)
    n_tail_rows = n_first * (n_first / n_second) ** 2
    return float(0.97 - min(n_marginal / n_tail_rows, 1) * n_marginal / max(len(excesses), 1))
