"""The report section for a `Comparison`: errors, paired differences and the stress test."""

from itertools import product

import pandas as pd
from matplotlib.ticker import FuncFormatter

from steadynet.model_selection.results import METRIC_NAMES, Comparison
from steadynet.report.components import (
    Chart,
    ResultSection,
    Subsection,
    Table,
    format_truncation_note,
    merge_interval_columns,
)
from steadynet.report.figures import add_legend, create_axes
from steadynet.report.plotting import MAX_BARS, plot_intervals
from steadynet.report.style import COLOR_CYCLE, GRAY

_LINE_STYLES = ("-", "--", ":")


def build_comparison_section(result: Comparison) -> ResultSection:
    """Return the charts of the best `MAX_BARS` candidates, and tables of all candidates."""
    metric_name = METRIC_NAMES[result.metric]
    scored_candidates = result.arms.dropna(subset="error")
    candidates = scored_candidates.head(MAX_BARS)
    truncation_note = format_truncation_note(
        len(candidates), len(scored_candidates), "arms, the best"
    )
    is_best_or_tied = candidates["standing"] != "worse"
    error_axes = plot_intervals(
        candidates["arm"],
        candidates["error"],
        candidates["low"],
        candidates["high"],
        x_label=metric_name,
        is_highlighted=is_best_or_tied,
    )
    difference_axes = plot_intervals(
        candidates["arm"],
        candidates["difference"],
        candidates["difference_low"],
        candidates["difference_high"],
        x_label=f"{metric_name} minus the best arm's",
        is_highlighted=is_best_or_tied,
    )
    difference_axes.axvline(0, color=GRAY, linewidth=0.8)
    difference_note = "Paired on the same rows. An arm in blue is not clearly worse than the best."
    difference_note += truncation_note

    blocks = [
        Chart("errors", "Error of each arm", f"Lower is better.{truncation_note}", error_axes),
        Chart("differences", "Difference from the best", difference_note, difference_axes),
        _build_stress_chart(result, list(candidates["arm"]), truncation_note),
        _build_candidate_table(result.arms, metric_name),
        Table(
            "Arms that failed", pd.DataFrame(result.failures.items(), columns=["arm", "message"])
        ),
    ]
    note = f"All arms share their splits ({result.split}) and test rows. Intervals are 95%."
    subsection = Subsection("Comparison", note, blocks)
    return ResultSection(f"Ways to predict {result.target}", [subsection])


def _build_candidate_table(candidates: pd.DataFrame, metric_name: str) -> Table:
    frame = merge_interval_columns(candidates, "error", "low", "high")
    frame = merge_interval_columns(frame, "difference", "difference_low", "difference_high")
    columns = ["arm", "error", "difference", "standing", "beats_constant", "total_bias"]
    frame = frame.filter([*columns, "fit_seconds"])
    return Table("Arms", frame.rename(columns={"error": metric_name}))


def _build_stress_chart(
    result: Comparison, candidate_names: list[str], truncation_note: str
) -> Chart | None:
    """Return each candidate's error by fault fraction, or None if no stress test was run."""
    if result.stress is None:
        return None
    corrupted_part = "cells and targets" if result.faults == "both" else result.faults
    axes = create_axes(
        f"fraction of training {corrupted_part} corrupted", METRIC_NAMES[result.metric], height=2.4
    )
    styles = product(_LINE_STYLES, COLOR_CYCLE)
    for name, (line_style, color) in zip(candidate_names, styles, strict=False):
        curve = result.stress[result.stress["arm"] == name]
        axes.plot(curve["share"], curve["error"], line_style, marker="o", markersize=4, color=color)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda fraction, _: f"{100 * fraction:g}%"))
    add_legend(axes, candidate_names)
    note = f"An arm with a flat line is unaffected.{truncation_note}"
    return Chart("stress", "Error as faults are planted", note, axes)
