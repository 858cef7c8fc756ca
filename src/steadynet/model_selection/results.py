"""The result classes of `evaluate` and `compare`, which hold all the data that a report shows."""

from dataclasses import dataclass, field, fields
from html import escape
from typing import Any

import pandas as pd

from steadynet.utils.formatting import (
    format_number,
    render_notebook_html,
    sanitize_text,
    to_json_compatible,
)

METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "poisson_deviance": "Poisson deviance",
    "tweedie_deviance": "Tweedie deviance",
    "gini": "Gini",
    "accuracy": "accuracy",
    "error_rate": "error rate",
    "log_loss": "log loss",
    "brier": "Brier score",
    "auc": "AUC",
    "average_precision": "average precision",
}
GREATER_IS_BETTER_METRICS = ("r2", "gini", "accuracy", "auc", "average_precision")
# Values of the column `test` of `Evaluation.scores`.
ALL_ROWS = "all test rows"
UNFLAGGED_ROWS = "without flagged targets"
LAST_ROWS = "last rows"


@dataclass(repr=False, eq=False, kw_only=True)
class StudyResult:
    """Base class of the study results. `task` is "regression" or "classification"."""

    task: str
    target: str
    conclusions: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return every field as strict JSON types; NaN becomes None."""
        return {name: to_json_compatible(getattr(self, name)) for name in self._get_json_fields()}

    def table(self) -> pd.DataFrame:
        """Return the main figures as a DataFrame for display."""
        raise NotImplementedError

    def __repr__(self) -> str:
        table_text = self.table().to_string(index=False, float_format=format_number, na_rep="")
        lines = [*self._get_messages(), "", *table_text.splitlines()]
        return "\n".join(map(sanitize_text, lines))

    def _repr_html_(self) -> str:
        return render_notebook_html(self._get_messages(), self.table())

    def _get_json_fields(self) -> list[str]:
        return [result_field.name for result_field in fields(self)]

    def _get_messages(self) -> list[str]:
        return [*self.conclusions, *getattr(self, "warnings", ())]


@dataclass(repr=False, eq=False, kw_only=True)
class Evaluation(StudyResult):
    """The held-out performance of one model, as returned by `evaluate`.

    Attributes
    ----------
    model : str
        The model's name in the column `model` of `scores`.
    split : str
        A description of the splitting strategy.
    headline, metric : str
        The `test` and `metric` in `scores` on which the conclusions rank the model and baselines.
    scores : DataFrame
        `test`, `model`, `metric`, `value`, `low`, `high` (a 95% interval), `n_rows`. The tests
        are "all test rows" and, where they apply, "without flagged targets", "last rows" and
        "without <column>". The baselines are the models "constant", "linear" and "boosting".
    ledger : dict of str to int
        Row counts: `read`, `without_target`, `used`, `duplicates`, `trained` (the mean per fit),
        `tested` (at least once) and `flagged` (among the tested); `zero_weight` if there are any.
    discarded_fraction : float
        The fraction of the tested rows that `headline` omits as proven errors.
    distrusted_fraction : float or None
        The fraction of its training targets that a Steady model took for errors.
    total_bias, coverage : float or None
        On the rows of `headline`: ``sum(predicted - actual) / sum(abs(actual))`` of a regressor,
        and the fraction of the targets within a Steady regressor's 90% intervals.
    columns : DataFrame
        `column`, `role` and `reason` of each input.
    predictions : DataFrame
        One row for each tested row: `row` (its index label), `actual`, `predicted`, `flagged`, then
        `confidence` (the highest probability minus the second highest), or a Steady model's 90%
        interval as `lower` and `upper`; `probability` of the positive class, `weight` and
        `exposure` where they apply. `to_dict` omits it.
    classes, confusion, calibration : DataFrame or None
        `label`, `n_rows`, `precision`, `recall`, `f1`; `actual`, `predicted`, `n_rows`; and
        `stated`, `observed`, `n_rows` by probability bins of width 0.1. None for regression.
    positive_class, threshold : optional
        For two classes. `threshold` is the median over the fits, if the model selects one.
    thresholds, precision_recall : DataFrame or None
        For two classes: `threshold`, `selected_fraction`, `precision`, `recall`, `f1`, `lift`,
        `false_positives` and `false_negatives`, at round thresholds and along the whole curve.
    deciles : DataFrame or None
        For counts and amounts: `decile` of the predicted rate, `n_rows`, `exposure`, the totals
        `actual` and `expected`, and their `ratio`.
    leaks : list
        Columns that probably leak the target.
    loss_curves, layers : list of lists, and DataFrame or None
        Those of the model fitted on the first split, if it is a neural network.
    conclusions, warnings : list of str
    """

    model: str
    split: str
    headline: str = ALL_ROWS
    metric: str
    scores: pd.DataFrame
    ledger: dict[str, int]
    columns: pd.DataFrame
    predictions: pd.DataFrame
    classes: pd.DataFrame | None = None
    confusion: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    discarded_fraction: float = 0.0
    distrusted_fraction: float | None = None
    total_bias: float | None = None
    coverage: float | None = None
    positive_class: Any = None
    threshold: float | None = None
    thresholds: pd.DataFrame | None = None
    precision_recall: pd.DataFrame | None = None
    deciles: pd.DataFrame | None = None
    leaks: list[Any] = field(default_factory=list)
    loss_curves: list[list[float]] = field(default_factory=list)
    layers: pd.DataFrame | None = None
    warnings: list[str] = field(default_factory=list)

    def score(self, metric: str, test: str = ALL_ROWS, model: str | None = None) -> float:
        """Return one value of `scores`; by default, the evaluated model's on all test rows."""
        values = self.scores.set_index(["test", "model", "metric"])["value"].to_dict()
        return values[test, model or self.model, metric]

    def table(self) -> pd.DataFrame:
        wide_scores = self.scores.pivot_table(
            "value", ["test", "model", "n_rows"], "metric", sort=False
        )
        return wide_scores.rename(columns=METRIC_NAMES).rename_axis(columns=None).reset_index()

    def format_score_tables(self) -> dict[str, pd.DataFrame]:
        """Return, by title, a table of models by metrics for each test set, `headline` first."""
        estimates = self.scores[["value", "low", "high"]].to_numpy()
        scores = self.scores.assign(text=[format_estimate(*estimate) for estimate in estimates])
        scores = scores.sort_values("test", key=lambda tests: tests != self.headline, kind="stable")
        tables = {}
        for (test, n_rows), test_scores in scores.groupby(["test", "n_rows"], sort=False):
            table = test_scores.pivot_table("text", "model", "metric", aggfunc="first", sort=False)
            table = table.rename(columns=METRIC_NAMES).rename_axis(columns=None).reset_index()
            tables[f"Scores with 95% intervals: {test} ({n_rows:,})"] = table
        return tables

    def get_detail_tables(self) -> dict[str, pd.DataFrame]:
        """Return, by title, those of `classes`, `thresholds` and `deciles` that apply."""
        tables = {
            "Classes": self.classes,
            f"Thresholds for the probability of {self.positive_class!r}": self.thresholds,
            "Actual against expected, by decile of the predicted rate": self.deciles,
        }
        return {title: table for title, table in tables.items() if table is not None}

    def _repr_html_(self) -> str:
        messages = [*self.conclusions, *(f"Warning: {warning}" for warning in self.warnings)]
        return _render_tables(messages, self.format_score_tables() | self.get_detail_tables())

    def _get_json_fields(self) -> list[str]:
        return [name for name in super()._get_json_fields() if name != "predictions"]


@dataclass(repr=False, eq=False, kw_only=True)
class Comparison(StudyResult):
    """The errors of several candidates (arms) on the same test rows, as returned by `compare`.

    Attributes
    ----------
    metric : str
        The metric in `error`: a value of the parameter of `compare`. Lower is better.
    split : str
        A description of the splitting strategy.
    arms : DataFrame
        Best first: `arm`, `error`, `low`, `high` (a 95% interval), `difference` from the best arm
        with `difference_low`, `difference_high` (paired, widened for the number of arms),
        `standing` ("best", "tied", "worse" or "failed"), `beats_constant`, `fit_seconds`,
        `total_bias` (for regression), and its grid coordinates: `model`, `rule`, `treatment`.
    runs : DataFrame
        `arm`, `share`, `split`, `error`, `fit_seconds`: one row for each fit.
    stress : DataFrame or None
        `arm`, `share`, `error`, `low`, `high`, for each corruption rate (`share`), including 0.
    faults : str or None
        The training values that the stress test corrupted: "cells", "targets" or "both".
    discarded_fraction : float
        The fraction of the test rows that are omitted for every arm as proven errors.
    failures : dict of arm to message
    winner : str or None
        The arm that is significantly better than every other, including the constant, if any.
    verdict : str
        The first of the `conclusions`.
    """

    metric: str
    split: str
    arms: pd.DataFrame
    runs: pd.DataFrame
    winner: str | None
    verdict: str
    stress: pd.DataFrame | None = None
    faults: str | None = None
    discarded_fraction: float = 0.0
    failures: dict[str, str] = field(default_factory=dict)

    def table(self) -> pd.DataFrame:
        columns = ["arm", "error", "difference", "difference_low", "difference_high", "standing"]
        return self.arms[columns].rename(columns={"error": METRIC_NAMES[self.metric]})

    def get_detail_tables(self) -> dict[str, pd.DataFrame]:
        """Return, by title, the errors of the stress test if there was one."""
        if self.stress is None:
            return {}
        errors = self.stress.pivot_table("error", "arm", "share", sort=False)
        errors = errors.rename(columns=lambda fraction: f"{100 * fraction:g}%")
        return {"Error by share of planted faults": errors.rename_axis(columns=None).reset_index()}

    def _repr_html_(self) -> str:
        ranking = pd.DataFrame({"arm": self.arms["arm"]})
        for title, columns in {
            METRIC_NAMES[self.metric]: ["error", "low", "high"],
            "difference from the best": ["difference", "difference_low", "difference_high"],
        }.items():
            ranking[title] = [format_estimate(*bounds) for bounds in self.arms[columns].to_numpy()]
        ranking["standing"] = self.arms["standing"]
        tables = {"Arms with 95% intervals": ranking} | self.get_detail_tables()
        return _render_tables(self.conclusions, tables)


def format_estimate(value: float, low: float, high: float) -> str:
    """Return "value (low to high)", without the parts that are NaN."""
    if pd.isna(value):
        return ""
    if pd.isna(low):
        return format_number(value)
    return f"{format_number(value)} ({format_number(low)} to {format_number(high)})"


def _render_tables(messages: list[str], tables: dict[str, pd.DataFrame]) -> str:
    """Return notebook HTML: `messages` as a list, and then each table below its title."""
    parts = [render_notebook_html(messages, pd.DataFrame())]
    for title, table in tables.items():
        parts += [f"<h4>{escape(title)}</h4>", render_notebook_html([], table)]
    # The CSS classes prevent MathJax from typesetting a class label in a title.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
