"""Concatenation of finding groups into one sorted data frame."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing.findings import FindingGroup
from steadynet.auditing.result import KINDS


class RankedFindings(NamedTuple):
    """The findings, and their row and column indices in the table, of shape (n_findings, 2)."""

    findings: pd.DataFrame
    cell_indices: np.ndarray


def merge_findings(groups: list[FindingGroup]) -> list[FindingGroup]:
    """Keep one finding for each cell: an error, else an ambiguous violation, else a rare value.

    A violated constraint is dropped if another detector found the error in one of its cells.
    """
    reported_rows: dict[Hashable, np.ndarray] = defaultdict(lambda: np.empty(0, np.intp))
    merged_groups = []
    for group in sorted(groups, key=lambda group: (not group.is_conclusive, group.kind == "rare")):
        if group.kind in ("duplicate", "capped"):
            merged_groups.append(group)
            continue
        known_rows = [reported_rows[column] for column in (group.column, *group.other_columns)]
        is_new = ~np.isin(group.rows, np.concatenate(known_rows))
        merged_groups.append(group if is_new.all() else group.select_findings(is_new))
        reported_rows[group.column] = np.append(reported_rows[group.column], group.rows[is_new])
    return merged_groups


def rank_findings(
    groups: list[FindingGroup], table: pd.DataFrame, max_score: float, key: tuple[Hashable, ...]
) -> RankedFindings:
    """Sort findings by kind, descending score, row and column. Scores are clipped to max_score."""
    column_indices = {column: index for index, column in enumerate(table.columns)}
    groups = [group for group in groups if len(group.rows)]
    group_sizes = [len(group.rows) for group in groups]

    def concatenate_entries(entries: Iterable[Any], dtype: Any = object) -> np.ndarray:
        """Concatenate one entry for each group, broadcasting scalars to the group's size."""
        result = np.empty(sum(group_sizes), dtype)
        offset = 0
        for entry, size in zip(entries, group_sizes, strict=True):
            result[offset : offset + size] = entry
            offset += size
        return result

    def get_values(group: FindingGroup) -> np.ndarray:
        if group.value is None:
            return table.iloc[group.rows, column_indices[group.column]].to_numpy(object)
        return pd.Series(group.value, dtype=object).to_numpy()

    rows = concatenate_entries((group.rows for group in groups), np.intp)
    columns = concatenate_entries((column_indices[group.column] for group in groups), np.intp)
    kinds = concatenate_entries((KINDS.index(group.kind) for group in groups), np.intp)
    scores = concatenate_entries((group.compute_scores() for group in groups), np.float64)
    scores = np.minimum(scores, max_score)
    values = concatenate_entries(map(get_values, groups))
    expected = concatenate_entries(group.expected for group in groups)
    reasons = concatenate_entries(group.reason for group in groups)
    order = np.lexsort((columns, rows, -scores, kinds))
    issues = concatenate_entries(group.issue for group in groups)
    detectors = concatenate_entries(group.detector for group in groups)
    probabilities = concatenate_entries((group.probability for group in groups), np.float64)
    is_sure = concatenate_entries((group.is_sure for group in groups), bool)
    other_columns = pd.Series([group.other_columns for group in groups], dtype=object)
    findings = pd.DataFrame(
        {
            "row": table.index[rows[order]].to_flat_index(),
            "key": _format_keys(table, key, rows[order]),
            "column": table.columns[columns[order]].to_flat_index(),
            "value": pd.Series(values[order], dtype=object).infer_objects(),
            "expected": pd.Series(expected[order], dtype=object).infer_objects(),
            "kind": pd.array(KINDS, dtype="str")[kinds[order]],
            "reason": pd.array(reasons[order], dtype="str"),
            "score": scores[order],
            "issue": pd.array(issues[order], dtype="str"),
            "detector": pd.array(detectors[order], dtype="str"),
            "probability": probabilities[order],
            "sure": is_sure[order],
            "other_columns": np.repeat(other_columns.to_numpy(), group_sizes)[order],
        }
    )
    return RankedFindings(findings, np.column_stack([rows, columns])[order])


def _format_keys(table: pd.DataFrame, key: tuple[Hashable, ...], rows: np.ndarray) -> np.ndarray:
    """Return the key of each of `rows` as text, or None where it is missing or `key` is empty."""
    if not key:
        return np.full(len(rows), None)
    values = table[key[0]].iloc[rows].convert_dtypes()  # Formats the float 17.0 as "17".
    return values.astype("string").to_numpy(object, na_value=None)
