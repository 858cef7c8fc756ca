"""The result of an audit."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from steadynet.auditing.issues import IssueGroups, group_by_issue
from steadynet.auditing.repairs import get_location_columns, list_replacements, log_changes
from steadynet.auditing.review.findings_file import (
    build_findings_table,
    check_no_decisions_lost,
    convert_to_source_text,
    write_for_spreadsheet,
)
from steadynet.auditing.review.outcome import ReviewedCells, ReviewOutcome
from steadynet.auditing.review.selection import order_for_review
from steadynet.exceptions import InputError
from steadynet.tables.copying import replace_cells, restore_unreadable_cells, write_copy
from steadynet.tables.format import Reading
from steadynet.utils.files import FilePath, check_output_paths
from steadynet.utils.formatting import render_notebook_html, sanitize_text, to_json_compatible

# The kinds of finding, in ranking order.
KINDS = ("code", "error", "duplicate", "capped", "rare")
# The kinds whose cells `Audit.cleaned` sets to missing.
BAD_KINDS = ("code", "error")
_MAX_REPR_ISSUES = 10
_MAX_REPR_EXAMPLES = 2
_MAX_KEY_LENGTH = 40


@dataclass(repr=False, eq=False)
class Audit:
    """The findings and outlier scores of a table, as returned by `audit`.

    Attributes
    ----------
    table : DataFrame
        A copy of the input table.
    target : column name or None
    findings : DataFrame
        `row` (the index label), `line` (only for a `Reading`), `column`, `value`, `expected`,
        `kind`, `reason` and `score`, ranked by kind and then by score. The kinds are "code" (a
        sentinel value), "error" (probably wrong), "capped" (once for each censoring limit, at the
        first row with that value) and "rare" (extreme but plausible).
    cells : int array of shape (n_findings, 2)
        The row and column index in `table` of each finding.
    cell_scores : DataFrame
        For each numeric cell, the negative log probability that it is correct; NaN if missing.
        Sentinel values and unreadable cells have the maximum score.
    row_scores : Series
        The outlier score of each row; higher is more anomalous. Computed on first access.
    columns : DataFrame
        For each `column`: its `role`, and its counts of `blank` cells and of each kind.
    conclusions : list of str
    constraints : DataFrame
        The learnt rules: `kind`, `columns`, `rule`, `support` and `violations`.
    key : tuple
        The columns that identify a row, if any do.
    source : Reading or DataFrame
        `table`, with the original text of its cells if it was read from a file.

    Examples
    --------
    >>> from steadynet import audit
    >>> result = audit({"age": [31, -999, 38, 40, -999, 35]})
    >>> result.findings["kind"].tolist()
    ['code', 'code']
    >>> result.cleaned()["age"].tolist()
    [31.0, nan, 38.0, 40.0, nan, 35.0]
    """

    table: pd.DataFrame
    target: Hashable | None
    findings: pd.DataFrame
    cells: np.ndarray
    cell_scores: pd.DataFrame
    columns: pd.DataFrame
    conclusions: list[str]
    constraints: pd.DataFrame
    key: tuple[Hashable, ...]
    source: Reading | pd.DataFrame
    _score_rows: Callable[[], np.ndarray]
    _review: ReviewOutcome

    @cached_property
    def row_scores(self) -> pd.Series:
        """The outlier score of each row; higher is more anomalous."""
        return pd.Series(self._score_rows(), index=self.table.index, name="score")

    @cached_property
    def issue_groups(self) -> IssueGroups:
        """The `issues`, and the index into them of each finding."""
        return group_by_issue(self.findings, self.cells, self._is_bad, self.table)

    @property
    def issues(self) -> pd.DataFrame:
        """Each `issue` and `kind`, worst first: `count`, mean `probability`, sure `corrections`."""
        return self.issue_groups.summary

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row for each cell that `repaired` changes, with its `old_value` and `new_value`."""
        return log_changes(self.findings, self._list_replacements())

    @property
    def decisions(self) -> pd.DataFrame:
        """The findings that were decided in the review, each with its `decision`."""
        reviewed = self._review.findings
        decided = reviewed.loc[reviewed["decision"].notna(), [*self.findings, "decision"]]
        return decided.reset_index(drop=True)

    @property
    def withdrawn(self) -> pd.DataFrame:
        """The findings that the review removed: the rejected ones, and those like them."""
        reviewed = self._review.findings
        removed = reviewed.loc[reviewed["is_removed"], [*self.findings, "decision"]]
        return removed.reset_index(drop=True)

    @property
    def _is_bad(self) -> np.ndarray:
        return self.findings["kind"].isin(BAD_KINDS).to_numpy()

    def cleaned(self) -> pd.DataFrame:
        """Return a copy of the table, with the "code" and "error" cells set to missing."""
        return self._replace_values(self._list_replacements().assign(value=None))

    def repaired(self) -> pd.DataFrame:
        """Return a copy of the table with sure corrections applied and other bad cells blanked.

        As in `cleaned`, an unreadable cell of a file that is no error keeps its text, and its
        column has the dtype object.
        """
        return self._replace_values(self._list_replacements())

    def highlights(self) -> pd.DataFrame:
        """Return the findings, with only the first of each sentinel value in each column."""
        sentinel_findings = self.findings[self.findings["kind"] == "code"]
        is_duplicate = sentinel_findings.duplicated(["column", "reason"])
        return self.findings.drop(index=sentinel_findings.index[is_duplicate])

    def to_review(self, limit: int | None = None) -> pd.DataFrame:
        """Return the content of the findings file: mark its `decision`, and pass it to `audit`.

        Parameters
        ----------
        limit : int, optional
            Keep only this many undecided findings, in the order of their `priority`. Earlier
            decisions are always carried over, after them.
        """
        if limit is not None and not (isinstance(limit, int | np.integer) and limit > 0):
            raise InputError(f"limit must be a positive integer or None; got {limit!r}.")
        reviewed = self._review.findings
        is_kept = ~reviewed["is_removed"].to_numpy()
        decisions = np.full(len(self.findings), None)
        decisions[self._review.kept_indices[is_kept]] = reviewed["decision"][is_kept]
        undecided = np.flatnonzero(pd.isna(decisions))
        order = undecided[order_for_review(self.findings.iloc[undecided], self._is_bad[undecided])]
        findings = self.findings.assign(
            decision=decisions,
            priority=pd.Series(range(1, len(order) + 1), order, dtype="Int64"),
            position=self.cells[:, 0],
        )
        if limit is not None:
            findings = findings.iloc[np.r_[order[:limit], np.flatnonzero(pd.notna(decisions))]]
        rejected = reviewed[~is_kept & reviewed["decision"].notna()].drop(columns="is_removed")
        if len(rejected):
            findings = pd.concat([findings.astype(object), rejected.astype(object)]).infer_objects()
        positions = findings.pop("position").to_numpy(np.intp)
        findings = findings.reset_index(drop=True).astype({"decision": object, "priority": "Int64"})
        return build_findings_table(self.source, findings, positions, self.key)

    def get_reviewed_cells(self) -> ReviewedCells:
        """Return the cells that the decisions settled, for `fit(..., decisions=)`."""
        is_bad = self._review.findings["kind"].isin(BAD_KINDS).to_numpy()
        bad_columns = set(self.findings["column"][self._is_bad])
        return self._review.list_reviewed_cells(self.table.index, is_bad, bad_columns)

    def write_findings(self, path: FilePath, limit: int | None = None) -> None:
        """Write `to_review(limit)` as CSV or Parquet, unless that would erase decisions."""
        self._check_output_path(path)
        check_no_decisions_lost(path, len(self.decisions))
        write_for_spreadsheet(self.to_review(limit), path)

    def write_cleaned(self, path: FilePath) -> None:
        """Write the table with the bad cells blanked, and every other cell as it was read."""
        write_copy(self.source, path, self._list_replacements().assign(value=None))

    def write_repaired(self, path: FilePath) -> None:
        """Write the table with the `changes` applied, and every other cell as it was read."""
        write_copy(self.source, path, self._list_replacements())

    def write_changes(self, path: FilePath) -> None:
        """Write `changes`, with the values in the text that the two versions of the table hold."""
        self._check_output_path(path)
        replacements = self._list_replacements()
        findings = self.findings[self._is_bad].assign(expected=replacements["value"])
        findings = convert_to_source_text(self.source, findings, self.cells[self._is_bad, 0])
        write_for_spreadsheet(
            log_changes(findings, replacements.assign(value=findings["expected"])), path
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the row count, the conclusions and every table of the result as strict JSON."""
        names = ["key", "conclusions", "columns", "issues", "findings", "constraints", "changes"]
        fields = {name: getattr(self, name) for name in [*names, "decisions", "withdrawn"]}
        return to_json_compatible({"target": self.target, "n_rows": len(self.table), **fields})

    def describe_issues(self, max_issues: int, max_examples: int) -> list[str]:
        """Return lines of text: each issue with its count, and its first findings indented."""
        groups = self.issue_groups
        indices = groups.select_examples(max_examples)
        lines = []
        for index, issue in enumerate(self.issues.head(max_issues).to_dict("records")):
            lines.append(f"{issue['kind']:<9} {issue['issue']} ({issue['count']:,})")
            examples = self.findings.iloc[indices[groups.issue_indices[indices] == index]]
            # The findings of a sentinel value differ only in their location.
            for reason, findings in examples.groupby("reason", sort=False):
                locations = "; ".join(map(self._describe_location, findings.to_dict("records")))
                lines.append(f"{'':<11} {locations}, {findings['column'].iloc[0]}: {reason}")
        if len(self.issues) > max_issues:
            lines.append(f"... and {len(self.issues) - max_issues:,} more issues")
        return lines

    def _describe_location(self, finding: dict[Any, Any]) -> str:
        location = f"line {finding['line']}" if "line" in finding else f"row {finding['row']}"
        if pd.isna(finding["key"]):
            return location
        key_name = ", ".join(map(str, self.key))
        return f"{location} ({key_name} {sanitize_text(finding['key'], _MAX_KEY_LENGTH)})"

    def _list_replacements(self) -> pd.DataFrame:
        return list_replacements(self.findings[self._is_bad], self.cells[self._is_bad, 0])

    def _replace_values(self, replacements: pd.DataFrame) -> pd.DataFrame:
        """Apply `replacements` to `table`. A NumPy integer column stays a NumPy column if exact."""
        copy = replace_cells(self.table, replacements)
        for column in replacements["column"].unique():
            dtype = self.table[column].dtype
            values = copy[column]
            if isinstance(dtype, np.dtype) and dtype.kind in "iu" and values.dtype.kind in "iu":
                if not values.hasnans:
                    copy[column] = values.to_numpy(values.dtype.type)
                elif not (values.abs() > 2**53).any():
                    copy[column] = values.to_numpy(np.float64, na_value=np.nan)
        if isinstance(self.source, Reading):
            restore_unreadable_cells(copy, self.source.unreadable, replacements)
        return copy

    def _check_output_path(self, path: FilePath) -> None:
        if isinstance(self.source, Reading) and self.source.origin and str(path) != "-":
            check_output_paths([path], [self.source.origin.path])

    def __repr__(self) -> str:
        lines = [f"  {line}" for line in self.describe_issues(_MAX_REPR_ISSUES, _MAX_REPR_EXAMPLES)]
        if lines:
            lines.append(f"  All {len(self.findings):,} are in .findings.")
        return "\n".join(map(sanitize_text, [*self.conclusions, *lines]))

    def _repr_html_(self) -> str:
        examples = self.findings.iloc[self.issue_groups.select_examples(1)].reset_index(drop=True)
        examples = examples[[*get_location_columns(examples), "reason"]].dropna(axis=1, how="all")
        issues = self.issues[["kind", "issue", "count", "corrections"]]
        table = issues.join(examples.rename(columns={"reason": "first finding"}))
        return render_notebook_html(self.conclusions, table)
