"""The report subsections on how well an evaluated model ranks rows: thresholds and deciles."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from steadynet.model_selection.results import Evaluation
from steadynet.outliers.univariate import Limits
from steadynet.report.components import Block, Chart, Subsection, Table
from steadynet.report.figures import add_legend, create_axes
from steadynet.report.plotting import set_axis_limits
from steadynet.report.style import BLACK, BLUE, GRAY, RED
from steadynet.utils.formatting import format_number


def build_ranking_subsections(result: Evaluation) -> list[Subsection]:
    """Return the subsection for two classes, or for counts and amounts, or none."""
    if result.thresholds is not None and result.precision_recall is not None:
        return [_build_threshold_subsection(result, result.thresholds, result.precision_recall)]
    if result.deciles is not None:
        return [_build_decile_subsection(result.deciles, result.target)]
    return []


def _build_threshold_subsection(
    result: Evaluation, thresholds: pd.DataFrame, curve: pd.DataFrame
) -> Subsection:
    threshold = 0.5 if result.threshold is None else result.threshold
    operating_point = thresholds[thresholds["threshold"] == threshold].dropna(subset="precision")
    positive_rate = curve["precision"].iloc[-1]

    precision_axes = create_axes("recall", "precision")
    set_axis_limits(precision_axes, Limits(0, 1), Limits(0, 1))
    _plot_curve(precision_axes, curve[["recall", "precision"]], positive_rate, operating_point)

    lift_axes = create_axes("fraction of rows selected, most probable first", "lift")
    set_axis_limits(lift_axes, Limits(0, 1), Limits(0, curve["lift"].max()))
    _plot_curve(lift_axes, curve[["selected_fraction", "lift"]], 1, operating_point)
    lift_axes.xaxis.set_major_formatter(PercentFormatter(1))

    blocks: list[Block] = [
        Chart(
            "precision-recall",
            "Precision against recall",
            "A lower threshold finds more of the positive rows, with more false positives.",
            precision_axes,
        ),
        Chart(
            "lift",
            "Lift",
            "The rate of the positive class in the selected rows, relative to all rows.",
            lift_axes,
        ),
        Table("Thresholds", thresholds),
    ]
    note = (
        f"The positive class is {result.positive_class!r}, in {positive_rate:.1%} of the test "
        "rows. A row is selected if its probability of that class reaches the threshold."
    )
    return Subsection("Decisions", note, blocks)


def _plot_curve(
    axes: Axes, curve: pd.DataFrame, random_level: float, operating_point: pd.DataFrame
) -> None:
    """Plot the second column of `curve` against the first, and mark the model's threshold."""
    x_column, y_column = curve.columns
    axes.plot(curve[x_column], curve[y_column], color=BLUE, marker="o" if len(curve) < 10 else "")
    axes.axhline(random_level, color=GRAY, linestyle="--", linewidth=1, label="random selection")
    for point in operating_point.to_dict("records"):
        label = f"threshold {format_number(point['threshold'])}"
        axes.plot(point[x_column], point[y_column], "o", color=RED, label=label)
    add_legend(axes)


def _build_decile_subsection(deciles: pd.DataFrame, target: str) -> Subsection:
    axes = create_axes("decile of the predicted rate", f"rate of {target}")
    rates = deciles[["actual", "expected"]].div(deciles["exposure"], axis=0)
    axes.bar(deciles["decile"], rates["actual"], color=BLUE, alpha=0.55, label="actual")
    axes.plot(deciles["decile"], rates["expected"], "o-", color=BLACK, label="expected")
    axes.set_xticks(deciles["decile"])
    add_legend(axes)
    note = "A steeper line separates the risks better; bars that follow it are calibrated."
    blocks: list[Block] = [
        Chart("deciles", "Actual against expected", note, axes),
        Table("Totals by decile", deciles, is_full_width=False),
    ]
    return Subsection(
        "Actual against expected",
        "Test rows in ten groups of equal exposure, which is 1 per row if none was given.",
        blocks,
    )
