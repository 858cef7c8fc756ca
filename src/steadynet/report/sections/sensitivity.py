"""The report section for a `Sensitivity`: effects, permutation importances and response curves."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from steadynet.inspection.results import Sensitivity
from steadynet.report.components import (
    MAX_PLOTTED_COLUMNS,
    Block,
    Chart,
    ResultSection,
    Subsection,
    Table,
    format_truncation_note,
    merge_interval_columns,
)
from steadynet.report.figures import add_legend, create_axes, create_category_axes
from steadynet.report.plotting import MAX_BARS, plot_intervals
from steadynet.report.style import AMBER, BLUE, COLOR_CYCLE, GRAY


def build_sensitivity_section(result: Sensitivity) -> ResultSection:
    """Return the effect and the response curve of each feature in `result`."""
    output_name = result.target if result.task == "regression" else "probability"
    subsections = [
        _build_influence_subsection(result, output_name),
        _build_response_subsection(result, output_name),
    ]
    return ResultSection(f"What moves {result.target}", subsections)


def _build_influence_subsection(result: Sensitivity, output_name: str) -> Subsection:
    features = result.inputs.head(MAX_BARS)
    truncation_note = format_truncation_note(
        len(features), len(result.inputs), "inputs, the strongest"
    )

    effect_axes = create_category_axes(list(features["column"]), f"change in {output_name}")
    colors = np.where(features["change"] < 0, AMBER, BLUE)
    effect_axes.barh(range(len(features)), features["change"], height=0.5, color=colors)
    effect_axes.axvline(0, color=GRAY, linewidth=0.8)
    effect_note = "Each input moves from its low to its high value while the others are held."
    if result.task == "classification":
        effect_note += " The table names the class."
    effect_note += truncation_note

    importance_axes = plot_intervals(
        features["column"],
        features["importance"],
        features["importance_low"],
        features["importance_high"],
        x_label=result.importance_metric,
        is_highlighted=features["importance_low"] > 0,
    )
    importance_axes.axvline(0, color=GRAY, linewidth=0.8)
    importance_note = "The effect of shuffling one input. A grey interval is not clearly above 0."
    importance_note += truncation_note

    frame = merge_interval_columns(result.inputs, "importance", "importance_low", "importance_high")
    frame.insert(2, "held at", [result.reference.get(name) for name in frame["column"]])
    if result.task == "regression":
        frame = frame.drop(columns="output")
    blocks: list[Block] = [
        Chart("sensitivity", "Sensitivity", effect_note, effect_axes),
        Chart("importance", "Permutation importance", importance_note, importance_axes),
        Table("Inputs", frame),
    ]
    return Subsection("Influence", "", blocks)


def _build_response_subsection(result: Sensitivity, output_name: str) -> Subsection:
    curves = result.curves
    minimum, maximum = curves["prediction"].agg(["min", "max"])
    features = result.inputs[["column", "kind"]].head(MAX_PLOTTED_COLUMNS)
    charts = []
    for name, kind in features.itertuples(index=False):
        axes = _plot_response_curves(name, kind, curves[curves["column"] == name], output_name)
        # All charts share the range of the prediction axis, so that effect sizes are comparable.
        is_categorical = kind == "category"
        axes.update_datalim(
            [(minimum, minimum), (maximum, maximum)],
            updatex=is_categorical,
            updatey=not is_categorical,
        )
        axes.autoscale_view()
        charts.append(Chart(f"response: {name}", str(name), "", axes))
    note = "The prediction as one input moves, all on one scale. This is not cause and effect."
    note += format_truncation_note(len(charts), len(result.inputs), "inputs")
    note += format_truncation_note(len(COLOR_CYCLE), curves["output"].nunique(), "classes")
    return Subsection("Response curves", note, charts)


def _plot_response_curves(
    feature_name: Hashable, kind: str, curves: pd.DataFrame, output_name: str
) -> Axes:
    """Plot one series per model output. For `kind` "category", predictions are on the x axis."""
    categories = list(curves["value"].unique()[:MAX_BARS])
    if kind == "category":
        axes = create_category_axes(categories, output_name)
    else:
        axes = create_axes(feature_name, output_name, height=1.7)
    outputs = []
    curves_by_output = curves.groupby("output", sort=False)
    for (output, curve), color in zip(curves_by_output, COLOR_CYCLE, strict=False):
        outputs.append(output)
        if kind == "category":
            points = curve[curve["value"].isin(categories)]
            axes.plot(points["prediction"], points["value"].map(categories.index), "o", color=color)
        else:
            axes.plot(curve["value"].infer_objects(), curve["prediction"], color=color, linewidth=2)
    if kind == "date":
        locator = AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    if outputs != [output_name]:
        add_legend(axes, outputs)
    return axes
