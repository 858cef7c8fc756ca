"""The text of the conclusions and warnings of an evaluation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.model_selection.evaluation.headline import Headline
from steadynet.model_selection.fitting import INTERVAL_COVERAGE
from steadynet.model_selection.results import (
    ALL_ROWS,
    GREATER_IS_BETTER_METRICS,
    LAST_ROWS,
    METRIC_NAMES,
    UNFLAGGED_ROWS,
    Evaluation,
    format_estimate,
)
from steadynet.utils.formatting import format_number, join_words

# Row counts below which the dataset, or one class, gets a warning about imprecise scores.
SMALL_SAMPLE_THRESHOLD = 100
RARE_CLASS_THRESHOLD = 10
# A significant deviation beyond these limits is a warning. Below MIN_COVERAGE, it is a warning
# even if the test rows are too few or too dependent to make it significant.
MAX_TOTAL_BIAS = 0.04
LOW_COVERAGE = 0.87
MIN_COVERAGE = 0.8
# The second metric that the conclusions quote beside each primary one.
COMPANION_METRICS = {
    "rmse": "r2",
    "poisson_deviance": "gini",
    "tweedie_deviance": "gini",
    "accuracy": "auc",
    "average_precision": "auc",
}


class Summary(NamedTuple):
    """Sentences for the fields of `Evaluation` with the same names."""

    conclusions: Sequence[str] = ()
    warnings: Sequence[str] = ()


class _ScoreLookup:
    """Access to the rows of `Evaluation.scores` for the metrics that the summary quotes."""

    def __init__(self, result: Evaluation) -> None:
        self.primary_metric = result.metric
        self.quoted_metrics = [result.metric, COMPANION_METRICS[result.metric]]
        self._model_name = result.model
        self._rows = {
            (row.test, row.model, row.metric): row for row in result.scores.itertuples(index=False)
        }

    def has_test(self, test: str) -> bool:
        return (test, self._model_name, self.primary_metric) in self._rows

    def get_model_score(self, test: str) -> Any:
        """Return the row of the evaluated model for the primary metric."""
        return self._rows[test, self._model_name, self.primary_metric]

    def get_baseline_scores(self, test: str) -> list[Any]:
        """Return the rows of the baselines for the primary metric."""
        return [
            row
            for row in self._rows.values()
            if row.test == test
            and row.metric == self.primary_metric
            and row.model != self._model_name
        ]

    def convert_to_error(self, value: float) -> float:
        """Orient a value of the primary metric so that lower is better."""
        return -value if self.primary_metric in GREATER_IS_BETTER_METRICS else value

    def get_error_bounds(self, test: str) -> list[float]:
        """Return the evaluated model's interval as the lower and upper bound of an error."""
        score = self.get_model_score(test)
        return sorted([self.convert_to_error(score.low), self.convert_to_error(score.high)])

    def format_scores(self, test: str, *, with_intervals: bool = False) -> str:
        """Return the evaluated model's finite scores as a phrase, such as "RMSE 2 and R² 0.9"."""
        phrases = []
        for metric in self.quoted_metrics:
            score = self._rows.get((test, self._model_name, metric))
            if score is None or not np.isfinite(score.value):
                continue
            low = score.low if with_intervals else np.nan
            phrases.append(
                f"{METRIC_NAMES[metric]} {format_estimate(score.value, low, score.high)}"
            )
        return join_words(phrases) if phrases else "an undefined value"


def summarize_evaluation(
    result: Evaluation, headline: Headline, drift_description: str | None, leakage_tests: list[str]
) -> Summary:
    """Return the conclusions and warnings for `result`.

    `drift_description` names the time axis if drift was detected. `leakage_tests` are the values
    of `test` in `result.scores` in which leaking columns were ablated.
    """
    scores = _ScoreLookup(result)
    sections = [
        _summarize_scores(result, scores),
        _summarize_total(result, headline),
        _summarize_threshold(result),
        _summarize_leakage(scores, leakage_tests),
        _summarize_drift(scores, drift_description),
        _summarize_baselines(scores, result.headline),
        _summarize_coverage(headline),
        _summarize_rows(result),
        _summarize_classes(result.classes),
    ]
    return Summary(
        conclusions=[message for section in sections for message in section.conclusions],
        warnings=[message for section in sections for message in section.warnings],
    )


def _summarize_scores(result: Evaluation, scores: _ScoreLookup) -> Summary:
    n_flagged = result.ledger["flagged"]
    conclusions = [
        f"{result.model} scores {scores.format_scores(result.headline, with_intervals=True)} on "
        f"{scores.get_model_score(result.headline).n_rows:,} rows that it had not seen, by "
        f"{result.split}. Ranges are 95% intervals."
    ]
    if result.headline == UNFLAGGED_ROWS:
        conclusions.append(
            f"That discards {n_flagged:,} test row(s) ({result.discarded_fraction:.1%}) whose "
            f"target is a proven error, for the baselines too. On all {result.ledger['tested']:,} "
            f"test rows it scores {scores.format_scores(ALL_ROWS)}."
        )
    elif n_flagged:
        conclusions.append(
            f"No test row was discarded, although the model doubts {n_flagged:,} of their targets."
        )
    else:
        conclusions.append("No test row was discarded.")
    if result.distrusted_fraction:
        conclusions.append(
            f"It discarded or corrected {result.distrusted_fraction:.1%} of its training targets."
        )
    return Summary(conclusions=conclusions)


def _summarize_total(result: Evaluation, headline: Headline) -> Summary:
    """State the bias of the predicted total, as a warning if it is large and significant."""
    bias = headline.total_bias
    if bias is None or not np.isfinite(bias.value):
        return Summary()
    message = f"The bias of the predicted total is {bias.value:+.1%}"
    if np.isfinite(bias.low):
        message += f" ({bias.low:+.1%} to {bias.high:+.1%})"
    if (result.predictions["actual"] < 0).any():
        message += " of the total of the absolute targets"
    if abs(bias.value) > MAX_TOTAL_BIAS and (bias.low > 0 or bias.high < 0):
        direction = "high" if bias.value > 0 else "low"
        return Summary(warnings=[f"{message}: sums of predictions will be too {direction}."])
    return Summary(conclusions=[f"{message}."])


def _summarize_threshold(result: Evaluation) -> Summary:
    """State the held-out precision and recall of the thresholds that the fits selected."""
    if result.threshold is None or result.classes is None:
        return Summary()
    row = result.classes[result.classes["label"] == result.positive_class].iloc[0]
    rates = [
        f"{name} {format_number(row[name])}" if pd.notna(row[name]) else f"an undefined {name}"
        for name in ("recall", "precision")
    ]
    message = (
        f"Predicting {result.positive_class!r} from a probability of about "
        f"{format_number(result.threshold)}, it has {join_words(rates)} on the test rows."
    )
    return Summary(conclusions=[message])


def _summarize_coverage(headline: Headline) -> Summary:
    """State the coverage of the prediction intervals, as a warning if it is poor."""
    coverage = headline.coverage
    if coverage is None:
        return Summary()
    subject = f"Its {INTERVAL_COVERAGE:.0%} intervals hold"
    is_significantly_low = coverage.value < LOW_COVERAGE and coverage.high < INTERVAL_COVERAGE
    if is_significantly_low or coverage.value < MIN_COVERAGE:
        warning = (
            f"{subject} only {coverage.value:.1%} of the test targets, so they are too narrow. Do "
            "not rely on them for rows like these."
        )
        return Summary(warnings=[warning])
    return Summary(conclusions=[f"{subject} {coverage.value:.1%} of the test targets."])


def _summarize_leakage(scores: _ScoreLookup, leakage_tests: list[str]) -> Summary:
    warnings = []
    for test in leakage_tests:
        noun = "columns" if " and " in test else "column"
        warnings.append(
            f"The {noun} {test.removeprefix('without ')} may give the target away: {test}, the "
            f"model scores {scores.format_scores(test)}. Leave out any column that will not be "
            "known at the time of a prediction."
        )
    return Summary(warnings=warnings)


def _summarize_drift(scores: _ScoreLookup, drift_description: str | None) -> Summary:
    """Report the temporal hold-out, as a warning if it is significantly worse than ALL_ROWS."""
    if drift_description is None:
        return Summary()
    temporal_score = scores.get_model_score(LAST_ROWS)
    message = (
        f"The table changes {drift_description}. Trained on the earlier rows and tested on the "
        f"last {temporal_score.n_rows:,}, the model scores {scores.format_scores(LAST_ROWS)}."
    )
    _, upper_error = scores.get_error_bounds(ALL_ROWS)
    if scores.convert_to_error(temporal_score.value) > upper_error:
        advice = "If that order is time, expect this score on new rows, and split by time."
        return Summary(warnings=[f"{message} {advice}"])
    return Summary(conclusions=[message])


def _summarize_baselines(scores: _ScoreLookup, test: str) -> Summary:
    """List the baselines' scores, and compare the best with the evaluated model's interval."""
    baselines = [row for row in scores.get_baseline_scores(test) if np.isfinite(row.value)]
    if not baselines:
        return Summary()

    def format_values(rows: list[Any]) -> str:
        return join_words([f"{row.model} {format_number(row.value)}" for row in rows])

    message = f"The baselines' {METRIC_NAMES[scores.primary_metric]}: {format_values(baselines)}"
    if test != ALL_ROWS:
        message += f" (on {ALL_ROWS}: {format_values(scores.get_baseline_scores(ALL_ROWS))})"
    message += "."
    best = min(baselines, key=lambda row: scores.convert_to_error(row.value))
    best_error = scores.convert_to_error(best.value)
    lower_error, upper_error = scores.get_error_bounds(test)
    if best_error < lower_error:
        warning = f"The {best.model} baseline does better than the model on this table."
        return Summary(conclusions=[message], warnings=[warning])
    if best_error <= upper_error:
        message += (
            f" There is no clear winner: the {best.model} baseline lies within the model's "
            "interval."
        )
    return Summary(conclusions=[message])


def _summarize_rows(result: Evaluation) -> Summary:
    """Report duplicate rows and a small sample size."""
    conclusions = []
    if n_duplicates := result.ledger["duplicates"]:
        conclusions.append(
            f"{n_duplicates:,} row(s) duplicate another, and stayed with it in every split."
        )
    warnings = []
    n_rows = result.ledger["used"]
    if n_rows < SMALL_SAMPLE_THRESHOLD:
        warnings.append(f"With {n_rows} rows every score is rough. Go by the intervals.")
    return Summary(conclusions=conclusions, warnings=warnings)


def _summarize_classes(classes: pd.DataFrame | None) -> Summary:
    """Warn about the classes with zero recall or few test rows."""
    if classes is None:
        return Summary()
    masks_by_message = {
        "Never predicted rightly": classes["recall"] == 0,
        "Too few test rows to judge": classes["n_rows"] < RARE_CLASS_THRESHOLD,
    }
    warnings = []
    for message, mask in masks_by_message.items():
        if labels := classes["label"][mask].tolist():
            warnings.append(f"{message}: class {join_words([repr(label) for label in labels])}.")
    return Summary(warnings=warnings)
