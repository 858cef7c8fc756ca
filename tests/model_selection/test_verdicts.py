"""Tests that verdicts use every real test row, and that per-row options reach the fits."""

import joblib
import numpy as np
import pandas as pd
import pytest
from model_selection.sample_data import make_linear_data
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from steadynet import InputError, Trimmed, compare, evaluate
from steadynet.model_selection.fit_parameters import find_fit_keyword

MODEL_ONLY = {"baselines": False, "checks": False, "n_jobs": 1}


class FixedIntervalRegressor(LinearRegression):
    """Has the interface of a Steady model, with intervals of ±`half_width` and no flags."""

    def __init__(self, half_width=1.0):
        super().__init__()
        self.half_width = half_width

    def flag_targets(self, X, y):
        return np.zeros(len(X), dtype=bool)

    def predict_interval(self, X, coverage):
        return self.predict(X)[:, None] + [-self.half_width, self.half_width]


class RowCheckingRegressor(RegressorMixin, BaseEstimator):
    """Fails unless the per-row arrays are aligned with the column `site`."""

    def fit(self, X, y, sample_weight, groups, time):
        assert_allclose(sample_weight / sample_weight.sum(), X["site"] / X["site"].sum())
        assert (pd.factorize(groups)[0] == pd.factorize(X["site"])[0]).all()
        assert_allclose(time, X["site"])
        return self

    def predict(self, X):
        return 3 * X["a"] - 2 * X["b"]


def test_every_model_is_scored_without_the_same_proven_errors():
    X, y = make_linear_data(400)
    y[[7, 99]] = 98765.4, -54321.9
    for model in (Trimmed(LinearRegression()), DummyRegressor(strategy="median")):
        result = evaluate(model, X, y, folds=2, **MODEL_ONLY)
        assert result.predictions.query("flagged")["row"].tolist() == [7, 99]
        assert result.headline == "without flagged targets"
        assert result.discarded_fraction == 2 / 400
        assert "on 398 rows" in result.conclusions[0]
    comparison = compare(X, y, models=[Trimmed(LinearRegression())], folds=2, n_jobs=1)
    assert comparison.discarded_fraction == pytest.approx(2 / 400)
    assert comparison.arms["error"][0] == pytest.approx(0.5, abs=0.1)
    trusted = compare(X, y, models=["linear"], trusted_columns="y", folds=2, n_jobs=1)
    assert trusted.discarded_fraction == 0


def test_repeated_unit_error_is_omitted_and_a_real_tail_is_scored():
    X, y = make_linear_data(1000)
    rng = np.random.default_rng(1)
    price = (100 + 5 * y).round(2)
    is_rare = rng.random(1000) < 0.05
    options = {"test_share": 0.5, **MODEL_ONLY}
    in_cents = evaluate(DummyRegressor(), X, price.mask(is_rare, 100 * price), **options)
    predictions = in_cents.predictions
    assert predictions["flagged"].tolist() == is_rare[predictions["row"]].tolist()
    losses = price.mask(is_rare, rng.lognormal(7, 0.8, 1000).round(2))
    # The tail is 5% of the rows. One of them may be ten times its expected value by chance.
    assert evaluate(DummyRegressor(), X, losses, **options).discarded_fraction < 0.005


def test_low_predicted_total_is_a_warning():
    X, _ = make_linear_data(1000)
    y = pd.Series(np.random.default_rng(1).exponential(100, 1000), name="cost")
    result = evaluate(DummyRegressor(strategy="median"), X, y, **MODEL_ONLY)
    predictions = result.predictions
    assert result.discarded_fraction == 0
    assert result.total_bias == pytest.approx(predictions["predicted"].sum() / y.sum() - 1)
    assert any("too low" in warning for warning in result.warnings)


@pytest.mark.parametrize(("half_width", "is_poor"), [(0.4, True), (0.85, False)])
def test_poor_coverage_is_a_warning(half_width, is_poor):
    model = FixedIntervalRegressor(half_width)
    result = evaluate(model, *make_linear_data(1000), time=True, **MODEL_ONLY)
    residuals = result.predictions.eval("abs(actual - predicted)")
    assert result.coverage == pytest.approx(np.mean(residuals <= half_width))
    assert any("too narrow" in warning for warning in result.warnings) == is_poor


def test_compare_excludes_a_target_passed_as_a_series():
    X, y = make_linear_data(200)
    table = X.assign(y=y)
    options = {"models": ["linear"], "folds": 2, "repeats": 1, "n_jobs": 1}
    by_series = compare(table, table["y"], **options)
    assert by_series.conclusions == compare(table, "y", **options).conclusions
    assert by_series.arms["error"][0] > 0.4


def test_decision_functions_are_calibrated_before_a_brier_score():
    X, y = make_linear_data(400, noise=4)
    labels = np.where(y > 0, "high", "low").astype(object)
    labels[0] = "singleton"
    models = ["svm", LinearSVC(), "linear"]
    errors = compare(X, labels, models=models, folds=2, n_jobs=1).arms.set_index("arm")["error"]
    # One-hot outputs would score twice the error rate, about 1.5 times the calibrated score.
    assert errors[["svm", "LinearSVC"]].max() < 1.15 * errors["linear"]


def test_weights_groups_and_time_reach_the_fit():
    X, y = make_linear_data(200)
    site = np.random.default_rng(0).integers(1, 30, 200)
    options = {"sample_weight": site, "groups": site, "time": site}
    result = evaluate(RowCheckingRegressor(), X.assign(site=site), y, **options, **MODEL_ONLY)
    assert result.score("r2") > 0.9


@pytest.mark.parametrize(
    ("estimator", "name", "expected"),
    [
        (make_pipeline(StandardScaler(), Ridge()), "sample_weight", "ridge__sample_weight"),
        (make_pipeline(StandardScaler(), Ridge()), "groups", None),
        (GridSearchCV(Ridge(), {}), "sample_weight", "sample_weight"),
        (GridSearchCV(Ridge(), {}), "groups", None),
        (GridSearchCV(Ridge(), {}, cv=GroupKFold()), "groups", "groups"),
        (KNeighborsRegressor(), "sample_weight", None),
    ],
)
def test_fit_keyword_is_found_through_meta_estimators(estimator, name, expected):
    assert find_fit_keyword(estimator, name) == expected


def test_weighted_regression_matches_sklearn():
    X, y = make_linear_data(300)
    weights = pd.Series(np.random.default_rng(1).integers(0, 5, 300))
    table = X.assign(weight=weights)
    model = LinearRegression()
    result = evaluate(model, table, y, sample_weight="weight", test_share=0.3, **MODEL_ONLY)
    test = X.index.isin(result.predictions["row"])
    y_pred = model.fit(X[~test], y[~test], weights[~test]).predict(X[test])
    for name, metric in {"rmse": metrics.root_mean_squared_error, "r2": metrics.r2_score}.items():
        expected = metric(y[test], y_pred, sample_weight=weights[test])
        assert result.score(name) == pytest.approx(expected)
    assert result.ledger["zero_weight"] == (weights == 0).sum()
    assert result.columns["column"].tolist() == list(X)

    options = {"sample_weight": "weight", "test_share": 0.3, "n_jobs": 1}
    comparison = compare(table, y, models=[model, "neighbours"], **options)
    assert comparison.arms["error"][0] == pytest.approx(result.score("rmse"))
    assert "Fitted unweighted, for lack of support: neighbours." in comparison.conclusions


def test_repeated_visits_share_a_fold():
    rng = np.random.default_rng(0)
    subjects = rng.permutation(np.repeat(np.arange(100), 5))
    X = rng.normal(size=(100, 5))[subjects] + rng.normal(0, 0.02, (500, 5))
    y = rng.normal(size=100)[subjects] + rng.normal(0, 0.05, 500)
    result = evaluate(KNeighborsRegressor(1), X, y, **MODEL_ONLY)
    assert result.score("r2") < 0
    assert "100 apparent subjects" in result.split
    assert evaluate(KNeighborsRegressor(1), X, y, time=True, **MODEL_ONLY).score("r2") > 0.9


def test_counter_like_column_that_predicts_the_target_is_used():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"cycles": rng.permutation(400), "noise": rng.normal(size=400)})
    result = evaluate(
        LinearRegression(), X, X["cycles"].to_numpy() + rng.normal(0, 20, 400), **MODEL_ONLY
    )
    assert result.score("r2") > 0.9


@pytest.mark.parametrize("fee", [0, 999])
def test_sentinel_like_target_that_a_column_predicts_is_scored(fee):
    X, y = make_linear_data(600)
    X["plan"] = np.random.default_rng(1).choice(
        ["flat", "metered", "mixed"], 600, p=[0.1, 0.5, 0.4]
    )
    y = (y + 80).mask(X["plan"] == "flat", fee)
    result = evaluate(LinearRegression(), X, y, **MODEL_ONLY)
    assert result.ledger["tested"] == 600
    assert not result.predictions.query("actual == @fee")["flagged"].any()


def test_study_runs_under_the_multiprocessing_backend():
    X, y = make_linear_data(100)
    options = MODEL_ONLY | {"n_jobs": 2, "repeats": 1}
    expected = evaluate(LogisticRegression(), X, y > 0, **options)
    with joblib.parallel_config(backend="multiprocessing"):
        result = evaluate(LogisticRegression(), X, y > 0, **options)
    pd.testing.assert_frame_equal(result.scores, expected.scores)


@pytest.mark.parametrize("name", ["sample_weight", "exposure"])
@pytest.mark.parametrize(("value", "text"), [(-2.5, "-2.5"), (np.inf, "inf"), (np.nan, "nan")])
def test_invalid_weight_or_exposure_names_value_and_row(name, value, text):
    X, y = make_linear_data(50)
    X["factor"] = np.where(X.index == 17, value, 1.0)
    with pytest.raises(InputError, match=f"{name} is {text}.* at row 17"):
        evaluate(LinearRegression(), X, y, **{name: "factor"})
