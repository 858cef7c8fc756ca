"""Summaries of an audit's findings: counts by column, and conclusions."""

from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from steadynet.auditing.messages import format_count, format_value
from steadynet.auditing.ranking import RankedFindings
from steadynet.auditing.result import BAD_KINDS, KINDS
from steadynet.tables.schema.schema import Schema

_MAX_LIST_ITEMS = 3


def summarize_columns(table: pd.DataFrame, schema: Schema, ranked: RankedFindings) -> pd.DataFrame:
    """Return each column's role, and its counts of missing cells and of each kind of finding."""
    rows, columns = ranked.cell_indices.T
    kinds = ranked.findings["kind"].to_numpy(object)
    summaries = []
    for column_index, (column, values) in enumerate(table.items()):
        column_rows = rows[columns == column_index]
        column_kinds = kinds[columns == column_index]
        counts = {kind: int((column_kinds == kind).sum()) for kind in KINDS}
        # One finding represents all the cells at a censoring limit.
        limits = values.iloc[column_rows[column_kinds == "capped"]]
        counts["capped"] = int(values.isin(limits).sum()) if len(limits) else 0
        # An unreadable cell is missing in `table`, but was not missing in the file.
        n_unreadable = values.iloc[column_rows[np.isin(column_kinds, BAD_KINDS)]].isna().sum()
        n_missing = int(values.isna().sum() - n_unreadable)
        role = schema.roles[column].kind
        summaries.append({"column": column, "role": role, "blank": n_missing, **counts})
    return pd.DataFrame(summaries)


def build_conclusions(
    column_summary: pd.DataFrame, findings: pd.DataFrame, n_rows: int, target: Hashable | None
) -> list[str]:
    """Return the sentences of `Audit.conclusions`, from the result of `summarize_columns`."""
    totals = column_summary[list(KINDS)].sum()
    is_checked = ~column_summary["role"].isin(["ignored", "empty"])
    n_invalid = totals["code"] + totals["error"]
    size_text = f"{format_count(n_rows, 'row')} and {format_count(int(is_checked.sum()), 'column')}"
    if not is_checked.any():
        sentences = ["Every column is empty or ignored, so nothing could be checked."]
    elif n_invalid:
        sentences = [f"Found {format_count(n_invalid, 'bad cell')} in {size_text}."]
    elif len(findings):
        sentences = [f"No bad cells found in {size_text}."]
    else:
        sentences = [f"Nothing found in {size_text}."]

    def format_column_counts(kind: str) -> str:
        affected = column_summary[column_summary[kind] > 0]
        affected = affected.sort_values(kind, ascending=False, kind="stable")
        return _format_list(
            f"{format_value(str(column))} ({count:,})"
            for column, count in affected[["column", kind]].to_numpy()
        )

    if totals["code"]:
        sentinel_values = Counter(findings["value"][findings["kind"] == "code"].tolist())
        values_text = _format_list(
            format_value(value) for value, _ in sentinel_values.most_common()
        )
        sentences.append(
            f"Codes for missing values ({values_text}): {format_column_counts('code')}."
        )
    if totals["error"]:
        sentences.append(f"Probable errors: {format_column_counts('error')}.")
    if target is not None:
        is_target = np.array([column == target for column in column_summary["column"]])
        n_invalid_targets = int(column_summary.loc[is_target, list(BAD_KINDS)].to_numpy().sum())
        if n_invalid_targets:
            rows_text = format_count(n_invalid_targets, "row")
            sentences.append(f"The target {format_value(str(target))} looks wrong in {rows_text}.")
    if totals["duplicate"]:
        rows_text = format_count(totals["duplicate"], "row")
        sentences.append(f"Duplicates of an earlier row or of its key, and kept: {rows_text}.")
    if totals["capped"]:
        sentences.append(f"Cut off at a cap, and kept: {format_column_counts('capped')}.")
    if totals["rare"]:
        sentences.append(f"Rare but plausible, and kept: {format_column_counts('rare')}.")
    if is_checked.any() and not is_checked.all():
        skipped = column_summary.loc[~is_checked, ["column", "role"]].to_numpy()
        skipped_texts = (f"{format_value(str(column))} ({role})" for column, role in skipped)
        sentences.append(f"Not checked: {_format_list(skipped_texts)}.")
    return sentences


def _format_list(items: Iterable[str]) -> str:
    """Join `items` as "a, b and c", truncating a long list to "a, b, c and 5 more"."""
    texts = list(items)
    if len(texts) > _MAX_LIST_ITEMS + 1:
        texts[_MAX_LIST_ITEMS:] = [f"{len(texts) - _MAX_LIST_ITEMS:,} more"]
    if len(texts) == 1:
        return texts[0]
    return f"{', '.join(texts[:-1])} and {texts[-1]}"
