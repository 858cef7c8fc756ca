"""The report section for an `Explanation`: contributions by column, and single rows."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from steadynet.inspection.reasons import describe_cells, describe_output
from steadynet.inspection.results import BASE_VALUE, Explanation
from steadynet.report.components import (
    Block,
    Chart,
    ResultSection,
    Subsection,
    Table,
    format_truncation_note,
)
from steadynet.report.figures import create_category_axes
from steadynet.report.plotting import MAX_BARS, sample_indices
from steadynet.report.style import AMBER, BLUE, GRAY
from steadynet.utils.formatting import format_number

MAX_PLOTTED_ROWS = 6
MAX_BARS_PER_ROW = 8
MAX_POINTS_PER_COLUMN = 300


def build_explanation_section(result: Explanation) -> ResultSection:
    """Return a summary of the contributions in `result`, and a waterfall chart of some rows."""
    outputs = result.contributions.sum(axis=1).to_numpy()
    row_indices = np.arange(len(outputs))
    note = "From the base value, each column adds its contribution."
    if len(outputs) > MAX_PLOTTED_ROWS:
        ranks = np.linspace(len(outputs) - 1, 0, MAX_PLOTTED_ROWS).round().astype(np.intp)
        row_indices = outputs.argsort(kind="stable")[ranks]
        note += " The rows drawn range from the highest result to the lowest."
    label_name = str(result.contributions.index.name or "row")
    labels = result.contributions.index.to_flat_index()
    row_blocks: list[Block] = [
        Chart(
            f"reasons: {labels[index]}",
            f"{label_name} {labels[index]}: {format_number(outputs[index])}",
            "",
            _plot_waterfall(result, index),
        )
        for index in row_indices.tolist()
    ]
    reasons = result.reasons.reset_index(drop=True)
    reasons.insert(0, "result", outputs)
    reasons.insert(0, label_name, labels, allow_duplicates=True)
    row_blocks.append(Table("Reasons", reasons, exact_columns=[label_name]))
    subsections = [_build_summary_subsection(result), Subsection("Single rows", note, row_blocks)]
    return ResultSection(f"Reasons for the predictions of {result.target}", subsections)


def _build_summary_subsection(result: Explanation) -> Subsection:
    columns = result.columns.head(MAX_BARS)
    names = list(columns["column"])
    x_label = f"contribution to {describe_output(result)}"
    truncation_note = format_truncation_note(len(columns), len(result.columns), "columns")

    mean_axes = create_category_axes(names, "mean absolute contribution")
    mean_axes.barh(range(len(names)), columns["mean_absolute"], height=0.5, color=BLUE)

    point_axes = create_category_axes(names, x_label)
    point_axes.axvline(0, color=GRAY, linewidth=0.8)
    rows = sample_indices(np.arange(len(result.contributions)), MAX_POINTS_PER_COLUMN)
    offsets = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
    for index, name in enumerate(names):
        values = result.contributions[name].iloc[rows]
        colors = _select_point_colors(result, name)[rows].tolist()
        point_axes.scatter(values, index + offsets, 9, colors, alpha=0.6, lw=0, rasterized=True)
    point_note = "One point per row."
    if not result.inputs.empty:
        point_note += " A number above its column's median is blue, and any other is amber."
    blocks = [
        Chart("contributions", "Mean contribution", truncation_note, mean_axes),
        Chart("contributions by row", "Contributions", point_note + truncation_note, point_axes),
    ]
    return Subsection("Contributions", "These describe the model, not cause and effect.", blocks)


def _select_point_colors(result: Explanation, column: object) -> np.ndarray:
    colors = np.full(len(result.contributions), GRAY)
    if column in result.inputs and pd.api.types.is_numeric_dtype(result.inputs[column]):
        values = result.inputs[column].astype(float).mask(result.is_replaced[column].to_numpy())
        colors[values > values.median()] = BLUE
        colors[values <= values.median()] = AMBER
    return colors


def _plot_waterfall(result: Explanation, row_index: int) -> Axes:
    row = result.contributions.iloc[row_index]
    values = row.iloc[:-1]
    values = values[values != 0].sort_values(key=np.abs, ascending=False, kind="stable")
    labels = [describe_cells(result, name, [row_index])[0] for name in values.index]
    widths = values.tolist()
    if len(values) > MAX_BARS_PER_ROW:
        n_shown = MAX_BARS_PER_ROW - 1
        labels[n_shown:] = [f"{len(values) - n_shown:,} other columns"]
        widths[n_shown:] = [sum(widths[n_shown:])]
    positions = row[BASE_VALUE] + np.cumsum([0, *widths])
    axes = create_category_axes(labels or [""], describe_output(result, row_index))
    axes.use_sticky_edges = False
    colors = [BLUE if width > 0 else AMBER for width in widths]
    axes.barh(range(len(widths)), widths, height=0.5, left=positions[:-1], color=colors)
    axes.axvline(positions[0], color=GRAY, linewidth=0.8, linestyle="--")
    axes.axvline(positions[-1], color=GRAY, linewidth=0.8)
    return axes
