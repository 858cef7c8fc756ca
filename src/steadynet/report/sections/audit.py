"""The report section for an `Audit`: its findings, and plots of the columns that mark them."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing.repairs import get_location_columns
from steadynet.auditing.result import Audit
from steadynet.auditing.review.findings_file import convert_to_source_text
from steadynet.outliers.univariate import Limits
from steadynet.report.components import (
    MAX_PLOTTED_COLUMNS,
    MAX_TABLE_ROWS,
    Chart,
    ResultSection,
    RowGroup,
    Subsection,
    SummaryMetric,
    Table,
    format_truncation_note,
)
from steadynet.report.distributions import (
    HighlightedValues,
    build_distribution_chart,
    compute_percentiles,
)
from steadynet.report.figures import add_legend, create_axes, create_category_axes
from steadynet.report.plotting import (
    POINTS_NOTE,
    compute_axis_limits,
    plot_points,
    sample_indices,
    set_axis_limits,
)
from steadynet.report.style import AMBER, BLUE, GREEN, PURPLE, RED
from steadynet.tables.parsing.values import convert_to_numbers

# In descending order of severity, which is also the sort order of the columns.
_KIND_COLORS = {"error": RED, "code": PURPLE, "duplicate": BLUE, "capped": GREEN, "rare": AMBER}
_KINDS_NOTE = (
    "An error is probably wrong, a code stands for a missing value, a duplicate repeats an earlier "
    "row, a capped value is cut off at a limit, and a rare one is extreme but plausible."
)
_DISTRIBUTIONS_NOTE = (
    "Histograms with density curves, over box plots with dashed fences 1.5 IQR beyond the box. "
    "Codes are not counted. A value outside the fences need not be wrong."
)
_RULES_NOTE = "Learnt from the table. The support is the number of rows that satisfy a rule."
_MAX_SCATTER_PLOTS = 6
_MAX_COUNT_BARS = 12
_MAX_CORRELATION_ROWS = 2000


class _PlottedColumn(NamedTuple):
    """A numeric column's raw values, its axis limits, and the row indices of its findings."""

    name: Hashable
    values: np.ndarray
    limits: Limits
    row_indices_by_kind: dict[str, np.ndarray]

    def mask_findings(self, kinds: Iterable[str]) -> np.ndarray:
        """Return a copy of `values` with NaN at the findings of `kinds`."""
        values = self.values.copy()
        for kind in self.row_indices_by_kind.keys() & kinds:
            values[self.row_indices_by_kind[kind]] = np.nan
        return values


def build_audit_section(audit: Audit) -> ResultSection:
    """Return the findings, scatter plots, distributions and percentiles of `audit`."""
    table = audit.table
    cleaned_table = audit.cleaned()
    kinds = list(_KIND_COLORS)
    # One row per finding, with integer row and column indices into `table`.
    cells = pd.DataFrame(audit.cells, columns=["row", "column"])
    cells["kind"] = pd.Categorical(audit.findings["kind"], kinds)
    counts = audit.columns.set_index("column")[kinds].sort_values(kinds, ascending=False)

    numeric_names = audit.columns.loc[audit.columns["role"] == "number", "column"].tolist()
    ranked_names = counts.index[counts.index.isin(numeric_names)].tolist()
    ranked_names.sort(key=lambda name: name != audit.target)
    plotted_columns = [
        _extract_column(table, cleaned_table, cells, name)
        for name in ranked_names[:MAX_PLOTTED_COLUMNS]
    ]
    truncation_note = format_truncation_note(
        len(plotted_columns), len(numeric_names), "numeric columns, those with most findings"
    )

    finding_blocks = [
        _build_findings_table(audit),
        _build_count_chart(counts),
        Table("Cells of each kind", audit.columns, is_full_width=False),
    ]
    percentile_table = Table(
        "Numeric columns",
        compute_percentiles(table, numeric_names),
        note="Of the values as given, bad or not.",
    )
    subsections = [
        Subsection("Findings", _KINDS_NOTE, finding_blocks),
        Subsection("Rules", _RULES_NOTE, [_build_constraints_table(audit)]),
        Subsection(
            "Scatter plots",
            f"Each column against the one most related to it. {POINTS_NOTE}",
            _build_scatter_charts(table, cleaned_table, plotted_columns, numeric_names),
        ),
        Subsection(
            "Distributions",
            _DISTRIBUTIONS_NOTE + truncation_note,
            [_build_column_distribution(column) for column in plotted_columns],
        ),
        Subsection("Percentiles", "", [percentile_table]),
    ]
    totals = counts.sum()
    summary_metrics = [
        SummaryMetric("rows", f"{len(table):,}", f"in {table.shape[1]:,} columns"),
        SummaryMetric(
            "probable errors", f"{totals['error']:,}", f"and {totals['rare']:,} rare values"
        ),
        SummaryMetric("missing-value codes", f"{totals['code']:,}"),
        SummaryMetric("sure corrections", f"{audit.issues['corrections'].sum():,}"),
    ]
    return ResultSection("Values that look wrong", subsections, summary_metrics)


def _extract_column(
    table: pd.DataFrame, cleaned_table: pd.DataFrame, cells: pd.DataFrame, name: Hashable
) -> _PlottedColumn:
    column_cells = cells[cells["column"] == table.columns.get_loc(name)]
    rows_by_kind = column_cells[column_cells["kind"] != "duplicate"].groupby("kind", observed=True)[
        "row"
    ]
    return _PlottedColumn(
        name=name,
        values=convert_to_numbers(table[name]),
        limits=compute_axis_limits(convert_to_numbers(cleaned_table[name])),
        row_indices_by_kind={kind: rows.to_numpy() for kind, rows in rows_by_kind},
    )


def _build_findings_table(audit: Audit) -> Table:
    issue_indices = audit.issue_groups.issue_indices
    # Select round-robin over the issues. Otherwise one of them could fill all MAX_TABLE_ROWS rows.
    selected = np.lexsort((issue_indices, audit.issue_groups.rank_within_issues()))[:MAX_TABLE_ROWS]
    selected = selected[np.argsort(issue_indices[selected], kind="stable")]
    findings = audit.findings.iloc[selected]
    findings = convert_to_source_text(audit.source, findings, audit.cells[selected, 0])
    location_columns = [
        name for name in get_location_columns(findings) if name != "key" or audit.key
    ]
    if "line" in location_columns:
        location_columns.remove("row")
    groups = []
    for issue, row_count in zip(
        audit.issues.to_dict("records"), np.bincount(issue_indices[selected]), strict=False
    ):
        counts = [f"{issue['count']:,} found"]
        if issue["corrections"]:
            counts.append(f"{issue['corrections']:,} with a sure correction")
        groups.append(RowGroup(issue["issue"], issue["kind"], ", ".join(counts), int(row_count)))
    note = format_truncation_note(
        len(findings), len(audit.findings), "findings, the strongest of each issue"
    )
    if note:
        note += " The audit's findings, or the file from --findings, list them all."
    return Table(
        "Findings by issue, worst first",
        findings[[*location_columns, "value", "expected", "probability", "reason"]],
        note,
        exact_columns=["row", "line"],
        filter_columns=["column"],
        groups=groups,
    )


def _build_constraints_table(audit: Audit) -> Table:
    constraints = audit.constraints.sort_values("violations", ascending=False, kind="stable")
    return Table("Constraints", constraints[["kind", "rule", "support", "violations"]])


def _build_count_chart(counts: pd.DataFrame) -> Chart | None:
    """Return stacked bars of `counts`, which has a row per table column and a column per kind."""
    totals = counts.sum(axis=1).sort_values(ascending=False, kind="stable")
    totals = totals[totals > 0]
    top_counts = counts.loc[totals.index[:_MAX_COUNT_BARS]]
    if top_counts.empty:
        return None
    axes = create_category_axes(list(top_counts.index), "cells")
    offsets = top_counts.cumsum(axis=1) - top_counts
    for kind in top_counts.columns[top_counts.any()]:
        axes.barh(
            range(len(top_counts)),
            top_counts[kind],
            height=0.6,
            left=offsets[kind],
            color=_KIND_COLORS[kind],
            label=kind,
        )
    add_legend(axes)
    note = format_truncation_note(len(top_counts), len(totals), "columns with findings")
    return Chart("findings", "Findings by column", note, axes)


def _build_column_distribution(column: _PlottedColumn) -> Chart | None:
    highlights = [
        HighlightedValues(kind, _KIND_COLORS[kind], column.values[row_indices])
        for kind, row_indices in column.row_indices_by_kind.items()
    ]
    values = column.mask_findings(["code"])
    return build_distribution_chart(column.name, values, column.limits, highlights)


def _build_scatter_charts(
    table: pd.DataFrame,
    cleaned_table: pd.DataFrame,
    plotted_columns: list[_PlottedColumn],
    numeric_names: list[Hashable],
) -> list[Chart]:
    """Plot the first `plotted_columns`, each against its most rank-correlated column."""
    sample = cleaned_table.iloc[sample_indices(np.arange(len(table)), _MAX_CORRELATION_ROWS)]
    sample_values = pd.DataFrame(
        {index: convert_to_numbers(sample[name]) for index, name in enumerate(numeric_names)}
    )
    centered_ranks = (sample_values.rank(pct=True) - 0.5).fillna(0).to_numpy()
    charts = []
    for column in plotted_columns[:_MAX_SCATTER_PLOTS]:
        if len(numeric_names) > 1:
            column_index = numeric_names.index(column.name)
            covariances = np.abs(centered_ranks[:, column_index] @ centered_ranks)
            covariances[column_index] = -1
            x_name = numeric_names[covariances.argmax()]
            raw_x = convert_to_numbers(table[x_name])
            cleaned_x = convert_to_numbers(cleaned_table[x_name])
        else:
            x_name = "position of the row"
            raw_x = np.arange(len(table), dtype=float)
            cleaned_x = raw_x
        charts.append(_build_scatter_chart(column, x_name, raw_x, cleaned_x))
    return charts


def _build_scatter_chart(
    column: _PlottedColumn, x_name: Hashable, raw_x: np.ndarray, cleaned_x: np.ndarray
) -> Chart:
    axes = create_axes(x_name, column.name)
    set_axis_limits(axes, compute_axis_limits(cleaned_x), column.limits)
    # Unflagged rows use `cleaned_x`: an error in x would look like an undetected error in y.
    plot_points(axes, cleaned_x, column.mask_findings(_KIND_COLORS))
    n_missing_x = 0
    for kind, row_indices in column.row_indices_by_kind.items():
        plot_points(axes, raw_x[row_indices], column.values[row_indices], _KIND_COLORS[kind], kind)
        n_missing_x += np.isnan(raw_x[row_indices]).sum()
    add_legend(axes)
    note = f"Flagged, but blank in the other column: {n_missing_x:,}." if n_missing_x else ""
    return Chart(f"scatter: {column.name}", f"{column.name} against {x_name}", note, axes)
