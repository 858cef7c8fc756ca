"""The checks that precede the learned detectors: rejected cells, sentinels and rules."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing import messages
from steadynet.auditing.detectors.encoded_table import Constraint, EncodedTable, encode_table
from steadynet.auditing.detectors.other_units import separate_other_units
from steadynet.auditing.detectors.pipeline import run_detectors
from steadynet.auditing.findings import FindingGroup
from steadynet.preprocessing.sentinels import detect_sentinel_values
from steadynet.tables.format import Reading
from steadynet.tables.schema.aligned_table import RejectedCell
from steadynet.tables.schema.schema import MISSING, FeatureArrays, Schema

_REJECTION_ISSUES = {
    "unreadable": "Unreadable values",
    "infinite": "Infinite values",
    "range": "Values out of range",
    "unknown level": "Unknown categories",
}


class RuleCheckResult(NamedTuple):
    """The features with their errors corrected or missing, and what the checks found."""

    features: FeatureArrays
    groups: list[FindingGroup]
    constraints: pd.DataFrame
    key: tuple[Hashable, ...]


def apply_rule_checks(
    frame: pd.DataFrame, schema: Schema, reading: Reading | None
) -> RuleCheckResult:
    """Extract the features of `frame` and check them. `reading` is its source, if it has one."""
    features = schema.extract(frame)
    rejected_cells = list(features.rejected)
    if reading is not None:
        rejected_cells += _locate_unreadable_cells(reading.unreadable, frame, schema)
    groups, rejected_cells = separate_other_units(rejected_cells, schema)
    groups += _generate_rejected_groups(rejected_cells, schema)

    numeric_features = features.numeric_features
    non_date_indices = [
        index for index, feature in enumerate(schema.numeric_features) if feature.date_part is None
    ]
    sentinel_values = detect_sentinel_values(
        numeric_features[:, non_date_indices], features.categorical_features
    )
    for feature_index, column_sentinels in zip(non_date_indices, sentinel_values, strict=True):
        column = schema.numeric_features[feature_index].column
        for sentinel_value in column_sentinels:
            rows = np.flatnonzero(numeric_features[:, feature_index] == sentinel_value)
            reason = messages.describe_sentinel(sentinel_value, len(rows))
            issue = messages.name_sentinel_issue(sentinel_value, column)
            groups.append(
                FindingGroup(
                    column=column,
                    kind="code",
                    rows=rows,
                    detector="sentinel",
                    issue=issue,
                    reason=reason,
                )
            )
            numeric_features[rows, feature_index] = np.nan

    table = encode_table(frame, schema, features, groups, reading)
    key_column = run_detectors(table)
    _copy_corrections(table, schema, features)
    return RuleCheckResult(
        features=features,
        groups=table.groups,
        constraints=pd.DataFrame(table.constraints, columns=list(Constraint._fields)),
        key=() if key_column is None else (key_column.name,),
    )


def _copy_corrections(table: EncodedTable, schema: Schema, features: FeatureArrays) -> None:
    """Overwrite the cells of `features` that the detectors corrected or hid."""
    columns = {column.name: column for column in table.columns}
    n_numeric = len(schema.numeric_features)
    for index, name in enumerate(schema.source_columns):
        if name not in columns:
            continue
        column = columns[name]
        rows = np.flatnonzero(column.codes != column.original_codes)
        if index < n_numeric:
            is_calendar_part = schema.numeric_features[index].date_part not in (None, "days")
            values = np.nan if is_calendar_part else column.get_numbers(rows)
            features.numeric_features[rows, index] = values
        elif len(rows):
            codes = features.categorical_features[:, index - n_numeric]
            source_rows = column.find_source_rows(column.values[column.codes[rows]])
            is_known = (source_rows >= 0) & (column.codes[rows] >= 0)
            codes[rows] = np.where(is_known, codes[source_rows], MISSING)


def _locate_unreadable_cells(
    unreadable_cells: pd.DataFrame, frame: pd.DataFrame, schema: Schema
) -> list[RejectedCell]:
    """Convert the row labels of `unreadable_cells` to indices, and omit ignored columns."""
    row_indices = pd.DataFrame({"row": frame.index, "row_index": range(len(frame))})
    cells = row_indices.merge(unreadable_cells)[["row_index", "column", "text"]]
    return [
        (row_index, column, text, "unreadable")
        for row_index, column, text in cells.itertuples(index=False)
        if schema.roles[column].kind != "ignored"
    ]


def _generate_rejected_groups(
    rejected_cells: list[RejectedCell], schema: Schema
) -> Iterator[FindingGroup]:
    """Yield the cells that are unreadable, infinite, in `missing_codes` or out of range."""
    value_counts = Counter((column, str(value)) for _, column, value, _ in rejected_cells)
    cells_by_group = defaultdict(list)
    for row_index, column, value, cause in rejected_cells:
        count = value_counts[column, str(value)]
        if cause == "unreadable" and _is_missing_token(str(value), count):
            kind = "code"
            reason = messages.describe_sentinel(value, count)
        else:
            kind = "code" if cause == "code" else "error"
            reason = messages.describe_rejected_cell(
                value,
                cause,
                is_date=column in schema.date_formats,
                valid_range=schema.valid_ranges.get(column),
            )
        if kind == "code":
            issue = messages.name_sentinel_issue(value, column)
        else:
            issue = f"{_REJECTION_ISSUES[cause]} in {messages.format_column(column)}"
        cells_by_group[column, kind, issue].append((row_index, reason, value))
    for (column, kind, issue), cells in cells_by_group.items():
        rows, reasons, values = zip(*cells, strict=True)
        yield FindingGroup(
            column=column,
            kind=kind,
            rows=np.array(rows),
            detector="rejected",
            issue=issue,
            reason=reasons,
            value=values,
        )


def _is_missing_token(text: str, count: int) -> bool:
    """Return whether `text` has no digits and is either repeated or a symbol such as "?"."""
    if any(map(str.isdigit, text)):
        return False
    return count > 1 or not any(map(str.isalpha, text))
