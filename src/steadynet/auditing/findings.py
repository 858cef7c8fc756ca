"""Conversion of the detectors' predictions to groups of findings."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from steadynet.auditing.detectors.censoring import detect_censoring
from steadynet.auditing.messages import (
    CategoricalMessageFormatter,
    NumericMessageFormatter,
    describe_censoring,
    format_column,
    format_value,
)
from steadynet.auditing.thresholds import (
    ERROR_PROBABILITY,
    CellFlags,
    ColumnPredictions,
    classify_categorical_cells,
    classify_numeric_cells,
)
from steadynet.detection.errors.mechanisms import MECHANISM_NAMES, MECHANISMS, SWAP_INDEX
from steadynet.tables.schema.schema import Schema

# A correction is sure only if rounding can have changed it by at most this fraction.
_MAX_SURE_RELATIVE_ERROR = 0.005

_MessageFormatter = CategoricalMessageFormatter | NumericMessageFormatter


@dataclass(frozen=True, kw_only=True)
class FindingGroup:
    """Findings of one kind in one column.

    `issue`, `reason`, `probability`, `expected`, `is_sure` and `value` are each a scalar or have
    one entry for each index in `rows`. So is `score`, which is None if `probability` implies it.
    `expected` is None until `collect_findings` fills it in. `value` is None if it is to be read
    from the table. `other_columns` names the cells that are as likely to be the wrong one.
    """

    column: Hashable
    kind: str
    rows: np.ndarray
    detector: str
    issue: Any
    reason: Any
    probability: Any = 1.0
    score: Any = None
    expected: Any = None
    is_sure: Any = False
    value: Any = None
    other_columns: tuple[Hashable, ...] = ()

    @property
    def is_conclusive(self) -> bool:
        """Whether these very cells are wrong, and not just unusual or among several candidates."""
        return self.kind in ("code", "error") and not self.other_columns

    def select_findings(self, mask: np.ndarray) -> "FindingGroup":
        """Return the findings in `mask`, which has one entry for each index in `rows`."""
        names = ("rows", "issue", "reason", "probability", "score", "expected", "is_sure", "value")
        entries: dict[str, Any] = {}
        for name in names:
            entry = getattr(self, name)
            if isinstance(entry, np.ndarray):
                entries[name] = entry[mask]
            elif isinstance(entry, list | tuple):
                entries[name] = list(compress(entry, mask))
        return replace(self, **entries)

    def compute_scores(self) -> np.ndarray:
        """Return the negative log probability that each cell is correct; inf if it is certain."""
        with np.errstate(divide="ignore"):
            scores = -np.log1p(-np.asarray(self.probability)) if self.score is None else self.score
        return np.broadcast_to(scores, self.rows.shape)


def collect_findings(
    rule_groups: list[FindingGroup],
    predictions_by_column: Mapping[Hashable, ColumnPredictions],
    schema: Schema,
) -> list[FindingGroup]:
    """Return `rule_groups` and the detectors' findings, all with `expected` filled in."""
    categories = {feature.column: feature.categories for feature in schema.categorical_features}
    pending_groups = defaultdict(list)
    for group in rule_groups:
        pending_groups[group.column].append(group)

    groups = []
    for column, predictions in predictions_by_column.items():
        formatter: _MessageFormatter
        column_groups = pending_groups.pop(column, [])
        if column in categories:
            formatter = CategoricalMessageFormatter(categories[column])
            flags = classify_categorical_cells(predictions)
            column_groups.extend(_generate_flagged_groups(column, flags, predictions, formatter))
        else:
            is_date = column in schema.date_formats
            formatter = NumericMessageFormatter(predictions.values, is_date=is_date)
            column_groups.extend(_generate_numeric_groups(column, predictions, formatter))
        for group in column_groups:
            if group.expected is None:
                expected = formatter.convert_estimates(predictions.expected[group.rows])
                groups.append(replace(group, expected=expected))
            else:
                groups.append(group)
    # The remaining columns have no predictions.
    for column_groups in pending_groups.values():
        groups.extend(
            replace(group, expected=np.nan) if group.expected is None else group
            for group in column_groups
        )
    return groups


def _generate_numeric_groups(
    column: Hashable, predictions: ColumnPredictions, formatter: NumericMessageFormatter
) -> Iterator[FindingGroup]:
    """Yield one finding for each censoring limit, then the other errors and rare values."""
    flags = classify_numeric_cells(predictions)
    limits = [] if formatter.is_date else detect_censoring(predictions.values, flags.is_error)
    for limit in limits:
        is_censored = predictions.values == limit.value
        flags = CellFlags(flags.is_error & ~is_censored, flags.is_rare & ~is_censored)
        yield FindingGroup(
            column=column,
            kind="capped",
            rows=np.array([is_censored.argmax()]),
            detector="censoring",
            issue=f"Cap of {format_value(limit.value)} in {format_column(column)}",
            reason=describe_censoring(limit),
            probability=np.nan,
            expected=np.nan,
        )
    is_corrected = flags.is_error & ~np.isnan(predictions.corrected)
    for mechanism in np.unique(predictions.mechanism[is_corrected]).tolist():
        rows = np.flatnonzero(is_corrected & (predictions.mechanism == mechanism))
        yield _make_corrected_group(column, rows, mechanism, predictions, formatter)
    flags = CellFlags(flags.is_error & ~is_corrected, flags.is_rare)
    yield from _generate_flagged_groups(column, flags, predictions, formatter)


def _make_corrected_group(
    column: Hashable,
    rows: np.ndarray,
    mechanism: int,
    predictions: ColumnPredictions,
    formatter: NumericMessageFormatter,
) -> FindingGroup:
    """Return the errors in `rows`, which ``MECHANISM_NAMES[mechanism]`` explains."""
    values = predictions.values[rows]
    corrected = formatter.round_values(predictions.corrected[rows])
    cells = values.tolist(), predictions.expected[rows].tolist(), corrected.tolist()
    # A division that was rounded lost digits, which no correction restores.
    has_lost_digits = mechanism != SWAP_INDEX and abs(MECHANISMS[mechanism].factor) < 1
    is_precise = np.abs(values) * _MAX_SURE_RELATIVE_ERROR >= formatter.precision / 2
    return FindingGroup(
        column=column,
        kind="error",
        rows=rows,
        detector="learned",
        issue=f"Values {MECHANISM_NAMES[mechanism]} in {format_column(column)}",
        reason=list(map(partial(formatter.describe_correction, mechanism), *cells)),
        probability=predictions.error_probability[rows],
        score=predictions.scores[rows],
        expected=corrected,
        is_sure=is_precise | (not has_lost_digits),
    )


def _generate_flagged_groups(
    column: Hashable, flags: CellFlags, predictions: ColumnPredictions, formatter: _MessageFormatter
) -> Iterator[FindingGroup]:
    """Yield the "error" group and the "rare" group of a column."""
    arrays = predictions.values, predictions.expected, predictions.lower, predictions.upper
    for kind, mask, describe_cell in (
        ("error", flags.is_error, formatter.describe_error),
        ("rare", flags.is_rare, formatter.describe_rare_value),
    ):
        rows = np.flatnonzero(mask)
        reasons = list(map(describe_cell, *(array[rows].tolist() for array in arrays)))
        probability = predictions.error_probability[rows]
        if kind == "error":
            issue = f"Outliers in {format_column(column)}"
            probability = np.maximum(probability, ERROR_PROBABILITY)
        else:
            issue = f"Rare values in {format_column(column)}"
            # The evidence for a real value that made the cell "rare" is not in its probability.
            probability = np.minimum(probability, 0.5)
        yield FindingGroup(
            column=column,
            kind=kind,
            rows=rows,
            detector="learned",
            issue=issue,
            reason=reasons,
            probability=probability,
            score=predictions.scores[rows],
        )
