"""The findings of an audit grouped by issue, worst first."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.tables.parsing.values import convert_to_numbers

# A bad value of this many times the 99th percentile of its column dominates sums and fits.
_GROSS_ERROR_RATIO = 10


class IssueGroups(NamedTuple):
    """One row of `summary` for each issue and kind, and each finding's row index into it."""

    summary: pd.DataFrame
    issue_indices: np.ndarray

    def select_examples(self, max_per_issue: int) -> np.ndarray:
        """Return the indices of the first findings of each issue, in the order of `summary`."""
        order = np.argsort(self.issue_indices, kind="stable")
        return order[self.rank_within_issues()[order] < max_per_issue]

    def rank_within_issues(self) -> np.ndarray:
        """Return the number of earlier findings of the same issue, for each finding."""
        return pd.Series(self.issue_indices).groupby(self.issue_indices).cumcount().to_numpy()


def group_by_issue(
    findings: pd.DataFrame, cell_indices: np.ndarray, is_bad: np.ndarray, table: pd.DataFrame
) -> IssueGroups:
    """Group the ranked `findings`. Gross errors come first, then the other bad cells by count."""
    ratios = _compute_magnitude_ratios(table, cell_indices, is_bad)
    groups = findings.assign(
        is_bad=is_bad,
        gross_ratio=np.where(ratios >= _GROSS_ERROR_RATIO, ratios, 0),
        kind_rank=np.where(is_bad, 0, pd.factorize(findings["kind"])[0]),
    ).groupby(["issue", "kind"], sort=False)
    summary = groups.agg(
        count=("issue", "size"),
        probability=("probability", "mean"),
        corrections=("sure", "sum"),
        is_bad=("is_bad", "first"),
        gross_ratio=("gross_ratio", "max"),
        kind_rank=("kind_rank", "first"),
    ).reset_index()
    summary["corrections"] *= summary["is_bad"]
    sort_keys = ["is_bad", "kind_rank", "gross_ratio", "count"]
    summary = summary.sort_values(sort_keys, ascending=[False, True, False, False], kind="stable")
    issue_indices = np.argsort(summary.index)[groups.ngroup().to_numpy()]
    return IssueGroups(summary.drop(columns=sort_keys[:3]).reset_index(drop=True), issue_indices)


def _compute_magnitude_ratios(
    table: pd.DataFrame, cell_indices: np.ndarray, is_bad: np.ndarray
) -> np.ndarray:
    """Divide each bad number by the 99th percentile of the other magnitudes in its column."""
    ratios = np.zeros(len(cell_indices))
    rows, columns = cell_indices.T
    for column_index in np.unique(columns[is_bad]):
        if table.dtypes.iloc[column_index].kind not in "iuf":
            continue
        is_selected = is_bad & (columns == column_index)
        magnitudes = np.abs(convert_to_numbers(table.iloc[:, column_index]))
        others = np.delete(magnitudes, rows[is_selected])
        others = others[np.isfinite(others) & (others > 0)]
        if len(others):
            with np.errstate(over="ignore"):
                ratios[is_selected] = magnitudes[rows[is_selected]] / np.quantile(others, 0.99)
    return ratios
