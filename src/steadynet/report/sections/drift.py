"""The report section for a `Drift`: each column's score, and the checks behind it."""

import numpy as np

from steadynet.inspection.results import Drift
from steadynet.report.components import (
    Block,
    Chart,
    ResultSection,
    Subsection,
    SummaryMetric,
    Table,
    format_truncation_note,
)
from steadynet.report.figures import create_category_axes
from steadynet.report.plotting import MAX_BARS
from steadynet.report.style import GRAY, LIGHT_BLUE, RED


def build_drift_section(result: Drift) -> ResultSection:
    """Return the drift scores of the columns, and the checks of the model's results."""
    columns = result.columns.head(MAX_BARS)
    axes = create_category_axes(list(columns["column"]), "drift score")
    colors = np.where(columns["drifted"], RED, LIGHT_BLUE)
    axes.barh(range(len(columns)), columns["score"], height=0.5, color=colors)
    axes.axvline(1, color=GRAY, linewidth=0.8)
    note = "From a score of 1, a difference is both large and statistically significant."
    note += format_truncation_note(len(columns), len(result.columns), "columns")

    checks = result.checks.sort_values("score", ascending=False, kind="stable")
    has_column = checks["column"].notna()
    column_blocks: list[Block] = [
        Chart("drift", "Drift by column", note, axes),
        Table("Checks of the columns", checks[has_column], filter_columns=["check"]),
    ]
    model_table = Table("Checks of the whole table", checks[~has_column].drop(columns="column"))
    subsections = [Subsection("Columns", "", column_blocks), Subsection("Model", "", [model_table])]
    n_drifted = result.columns["drifted"].sum()
    metrics = [
        SummaryMetric("New rows", f"{result.n_rows:,}"),
        SummaryMetric("Drifted columns", f"{n_drifted:,}", f"of {len(result.columns):,}"),
    ]
    return ResultSection(f"Drift in the model of {result.target}", subsections, metrics)
