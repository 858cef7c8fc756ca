"""The report section for an `Evaluation`: scores, predictions, row counts and loss curves."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from steadynet.model_selection.results import (
    ALL_ROWS,
    GREATER_IS_BETTER_METRICS,
    METRIC_NAMES,
    UNFLAGGED_ROWS,
    Evaluation,
)
from steadynet.outliers.univariate import Limits
from steadynet.report.components import (
    Block,
    Chart,
    Interval,
    ResultSection,
    Subsection,
    SummaryMetric,
    Table,
    format_truncation_note,
)
from steadynet.report.distributions import plot_histogram
from steadynet.report.figures import add_legend, create_axes
from steadynet.report.plotting import (
    POINTS_NOTE,
    compute_axis_limits,
    plot_intervals,
    plot_points,
    set_axis_limits,
)
from steadynet.report.sections.ranking import build_ranking_subsections
from steadynet.report.style import BLACK, BLUE, GRAY, RED
from steadynet.tables.parsing.values import convert_to_numbers
from steadynet.utils.formatting import format_number, sanitize_text

_LEDGER_LABELS = {
    "read": "read",
    "without_target": "left out: no target",
    "zero_weight": "left out: zero weight or exposure",
    "used": "used",
    "duplicates": "duplicates, kept on one side of a split",
    "trained": "trained on, in each fit",
    "tested": "tested",
    "flagged": "tested, with a flagged target",
}
_HEADLINE_LABELS = {ALL_ROWS: ALL_ROWS, UNFLAGGED_ROWS: "without proven errors"}
_MAX_PLOTTED_METRICS = 3
_MAX_CONFUSION_CLASSES = 10
_MAX_LOSS_CURVES = 24


def build_evaluation_section(result: Evaluation) -> ResultSection:
    """Return the scores, prediction plots and training details of `result`."""
    metrics = list(dict.fromkeys([result.metric, *result.scores["metric"]]))[:_MAX_PLOTTED_METRICS]
    score_charts = [_build_score_chart(result, metric) for metric in metrics]
    scores = Subsection(
        "Scores",
        f"On rows that the model had not seen ({result.split}), with 95% intervals.",
        [*score_charts, _build_score_table(result.scores)],
    )
    if result.task == "regression":
        predictions = _build_regression_subsection(result)
    else:
        predictions = _build_classification_subsection(result)
    return ResultSection(
        f"Predicting {result.target}",
        [
            scores,
            predictions,
            *build_ranking_subsections(result),
            _build_training_subsection(result),
        ],
        _build_summary_metrics(result, metrics),
    )


def _build_summary_metrics(result: Evaluation, metrics: list[str]) -> list[SummaryMetric]:
    model_scores = result.scores[result.scores["model"] == result.model].dropna(subset="value")
    summary_metrics = []
    for metric in metrics:
        metric_scores = model_scores[model_scores["metric"] == metric]
        value_by_test = dict(zip(metric_scores["test"], metric_scores["value"], strict=True))
        if result.headline not in value_by_test:
            continue
        note = ""
        if result.headline != ALL_ROWS and ALL_ROWS in value_by_test:
            note = f"{format_number(value_by_test[ALL_ROWS])} on {ALL_ROWS}"
        label = f"{METRIC_NAMES[metric]}, {_HEADLINE_LABELS[result.headline]}"
        value = format_number(value_by_test[result.headline])
        summary_metrics.append(SummaryMetric(label, value, note))
    if result.total_bias is not None and np.isfinite(result.total_bias):
        note = f"{result.discarded_fraction:.1%} of test rows discarded"
        summary_metrics.append(
            SummaryMetric("Bias of the total", f"{result.total_bias:+.1%}", note)
        )
    return summary_metrics


def _build_score_table(scores: pd.DataFrame) -> Table:
    """Pivot `scores` to one row per test set and model, and one column per metric."""
    rows: dict[tuple, dict] = {}
    for score in scores.itertuples():
        key = (score.test, score.model)
        if key not in rows:
            rows[key] = {"test": score.test, "model": score.model, "n_rows": score.n_rows}
        rows[key][METRIC_NAMES[score.metric]] = Interval(score.value, score.low, score.high)
    return Table("Scores and baselines", pd.DataFrame(rows.values()))


def _build_score_chart(result: Evaluation, metric: str) -> Chart | None:
    """Return each model's interval for `metric`, or None if there is no baseline to compare."""
    scores = result.scores[result.scores["metric"] == metric].dropna(subset="value")
    overall_scores = scores[scores["test"] == result.headline]
    if len(overall_scores) < 2:
        return None
    metric_name = METRIC_NAMES[metric]
    models = overall_scores["model"].tolist()
    axes = plot_intervals(
        models,
        overall_scores["value"],
        overall_scores["low"],
        overall_scores["high"],
        x_label=metric_name,
        is_highlighted=overall_scores["model"] == result.model,
    )
    direction = "higher" if metric in GREATER_IS_BETTER_METRICS else "lower"
    title = f"{metric_name[0].upper()}{metric_name[1:]}: {direction} is better"
    note = (
        "" if result.headline == ALL_ROWS else "Without proven errors; the table has all rows too."
    )
    return Chart(f"scores: {metric}", title, note, axes)


def _build_regression_subsection(result: Evaluation) -> Subsection:
    y_true = convert_to_numbers(result.predictions["actual"])
    y_pred = convert_to_numbers(result.predictions["predicted"])
    is_flagged = result.predictions["flagged"].to_numpy(bool)
    residuals = y_true - y_pred
    target_limits = compute_axis_limits(np.concatenate([y_true[~is_flagged], y_pred]))
    residual_limits = compute_axis_limits(residuals[~is_flagged])
    if result.deciles is not None:
        # Among mostly zero targets, every event would count as an outlier and be clipped.
        max_event = compute_axis_limits(y_true[~is_flagged & (y_true > 0)]).upper
        target_limits = Limits(target_limits.lower, max(target_limits.upper, max_event))
        residual_limits = Limits(residual_limits.lower, max(residual_limits.upper, max_event))

    prediction_axes = create_axes(f"actual {result.target}", "predicted")
    set_axis_limits(prediction_axes, target_limits, target_limits)
    prediction_axes.plot(target_limits, target_limits, color=BLACK, linewidth=0.8, zorder=3)
    _plot_test_rows(prediction_axes, y_true, y_pred, is_flagged)

    residual_axes = create_axes(f"predicted {result.target}", "actual minus predicted")
    set_axis_limits(residual_axes, compute_axis_limits(y_pred), residual_limits)
    residual_axes.axhline(0, color=BLACK, linewidth=0.8, zorder=3)
    _plot_test_rows(residual_axes, y_pred, residuals, is_flagged)

    histogram_axes = create_axes("actual minus predicted", "rows")
    max_height = plot_histogram(histogram_axes, residuals, residual_limits)
    histogram_axes.set_ylim(0, 1.05 * max_height)
    histogram_axes.axvline(0, color=BLACK, linewidth=0.8)

    charts = [
        Chart(
            "predicted",
            "Predicted against actual",
            "A perfect model is on the line.",
            prediction_axes,
        ),
        Chart("residuals", "Residuals", "A slope or a bend is a pattern it missed.", residual_axes),
        Chart(
            "residual histogram",
            "Size of the residuals",
            "Unbiased ones centre on 0.",
            histogram_axes,
        ),
    ]
    return Subsection("Predictions", f"Each test row was predicted unseen. {POINTS_NOTE}", charts)


def _plot_test_rows(axes: Axes, x: np.ndarray, y: np.ndarray, is_flagged: np.ndarray) -> None:
    plot_points(axes, x[~is_flagged], y[~is_flagged])
    plot_points(axes, x[is_flagged], y[is_flagged], RED, "flagged target")
    add_legend(axes)


def _build_classification_subsection(result: Evaluation) -> Subsection:
    blocks: list[Block] = []
    if result.confusion is not None:
        blocks.append(_build_confusion_chart(result.confusion))
    if result.calibration is not None:
        blocks.append(_build_calibration_chart(result.calibration))
    if result.classes is not None:
        blocks.append(
            Table("Results per class", result.classes, is_full_width=False, exact_columns=["label"])
        )
    return Subsection("Predictions", "Each test row was predicted unseen.", blocks)


def _build_confusion_chart(confusion: pd.DataFrame) -> Chart:
    class_sizes = confusion.groupby("actual", sort=False)["n_rows"].sum()
    largest_classes = class_sizes.nlargest(_MAX_CONFUSION_CLASSES).index
    plotted_sizes = class_sizes[class_sizes.index.isin(largest_classes)]
    labels = plotted_sizes.index
    matrix = confusion.pivot(index="actual", columns="predicted", values="n_rows")
    counts = matrix.reindex(index=labels, columns=labels).fillna(0).to_numpy(int)
    fractions = counts / plotted_sizes.clip(lower=1).to_numpy()[:, None]

    axes = create_axes("predicted", "actual")
    ticks = np.arange(len(labels))
    tick_labels = [sanitize_text(label, 14) for label in labels]
    axes.grid(False)
    axes.pcolormesh(ticks, ticks, fractions, cmap="Blues", vmin=-0.04, vmax=1.15, edgecolor="white")
    axes.set_xticks(ticks, tick_labels)
    axes.set_yticks(ticks, tick_labels)
    axes.invert_yaxis()
    # Reduce the font size until the longest count fits in its cell.
    font_size = min(9.5, 270 / len(labels) / len(f"{counts.max():,}"))
    for (row, column), count in np.ndenumerate(counts):
        color = BLACK if count else GRAY
        if fractions[row, column] > 0.6:
            color = "white"
        axes.text(
            column,
            row,
            f"{count:,}",
            ha="center",
            va="center",
            color=color,
            size=font_size,
            in_layout=False,
        )
    note = "Rows counted; the shade is their fraction of the actual class."
    note += format_truncation_note(len(labels), len(class_sizes), "classes, the largest")
    return Chart("confusion", "Confusion matrix", note, axes)


def _build_calibration_chart(bins: pd.DataFrame) -> Chart:
    axes = create_axes("predicted probability", "observed frequency")
    set_axis_limits(axes, Limits(0, 1), Limits(0, 1))
    axes.plot([0, 1], [0, 1], color=BLACK, linewidth=0.8)
    axes.plot(bins["stated"], bins["observed"], color=BLUE, alpha=0.5)
    marker_areas = 10 + 130 * bins["n_rows"] / bins["n_rows"].max()
    axes.scatter(bins["stated"], bins["observed"], s=marker_areas, c=BLUE, zorder=3)
    note = "Calibrated probabilities lie on the line. Larger dots stand for more rows."
    return Chart("calibration", "Calibration", note, axes)


def _build_training_subsection(result: Evaluation) -> Subsection:
    ledger = pd.DataFrame(
        [(_LEDGER_LABELS.get(key, key), count) for key, count in result.ledger.items()],
        columns=["rows", "count"],
    )
    blocks: list[Block] = [
        Table("Row ledger", ledger, is_full_width=False),
        Table("Inputs", result.columns, is_full_width=False),
        _build_loss_chart(result.loss_curves),
    ]
    if result.layers is not None:
        blocks.append(Table("Layers", result.layers, is_full_width=False))
    return Subsection("Training", "", blocks)


def _build_loss_chart(loss_curves: list[list[float]]) -> Chart | None:
    if all(len(curve) == 0 for curve in loss_curves):
        return None
    axes = create_axes("epoch", "training loss")
    alpha = 1 if len(loss_curves) == 1 else 0.55
    for curve in loss_curves[:_MAX_LOSS_CURVES]:
        epochs = np.arange(1, len(curve) + 1)
        marker = "o" if len(curve) == 1 else ""
        axes.plot(epochs, curve, marker=marker, color=BLUE, alpha=alpha, linewidth=1)
    note = "One line for each network."
    note += format_truncation_note(_MAX_LOSS_CURVES, len(loss_curves), "networks")
    return Chart("loss", "Loss curves", note, axes)
