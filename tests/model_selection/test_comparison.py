"""Tests of `compare`: train/test isolation, the verdict, failed fits and checkpoints."""

import json

import numpy as np
import pandas as pd
import pytest
from model_selection.sample_data import FitLoggingRegressor, count_fits, make_linear_data
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

from steadynet import InputError, SteadyRegressor, Trimmed, compare
from steadynet.model_selection import fitting
from steadynet.model_selection.baselines import MODEL_NAMES
from steadynet.tables.generated import houses


def test_fitted_models_do_not_depend_on_test_rows(monkeypatch):
    """Corrupting the test rows must not change any fitted model's predictions on fixed inputs."""
    table = houses(200)
    X_fixed = houses(30, seed=1).drop(columns="price")
    get_predictions = fitting.get_predictions
    calls = []

    def record_predictions(model, X, classes):
        calls.append((X.index, model.predict(X_fixed)))
        return get_predictions(model, X, classes)

    def run_comparison(table):
        calls.clear()
        models = [SteadyRegressor(effort="fast"), "network", "linear"]
        options = {"treatments": ["none", "clip", "median", "drop"], "stress": [0.1]}
        result = compare(table, "price", models=models, test_share=0.3, n_jobs=1, **options)
        assert not result.failures
        return list(calls)

    monkeypatch.setattr(fitting, "get_predictions", record_predictions)
    before = run_comparison(table)
    test_index = before[0][0]
    table.loc[test_index, ["area_m2", "heating_kwh", "price"]] *= 37
    table.loc[test_index, "district"] = "Elsewhere"
    after = run_comparison(table)
    assert len(before) == len(after) == 26
    for (index_before, expected), (index_after, actual) in zip(before, after, strict=True):
        assert index_before.equals(test_index) and index_after.equals(test_index)
        np.testing.assert_array_equal(expected, actual)


class SingleFeatureRegressor(RegressorMixin, BaseEstimator):
    """Univariate least squares: a fast candidate whose errors are independent of the others'."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.coefficients_ = np.polyfit(X[:, self.column], y, 1)
        return self

    def predict(self, X):
        return np.polyval(self.coefficients_, X[:, self.column])


@pytest.mark.parametrize("n_candidates", [1, 8])
def test_false_positive_rate_on_pure_noise_is_low(n_candidates):
    models = [SingleFeatureRegressor(column_index) for column_index in range(n_candidates)]
    n_false_positives = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, n_candidates))
        y = rng.normal(size=60)
        result = compare(X, y, models=models, folds=2, repeats=1, n_jobs=1)
        n_false_positives += result.arms["beats_constant"].any()
        assert result.arms["beats_constant"].any() or result.winner is None
    assert n_false_positives <= 10


def test_winner_requires_significant_difference():
    table = make_linear_data(300)
    result = compare(*table, models=["linear", DecisionTreeRegressor()])
    assert result.winner == "linear"
    assert result.arms["standing"].tolist() == ["best", "worse", "worse"]
    assert result.arms["beats_constant"].tolist() == [True, True, False]
    identical_result = compare(*table, models=[DecisionTreeRegressor(), DecisionTreeRegressor()])
    assert identical_result.winner is None and "no clear winner" in identical_result.verdict
    assert identical_result.arms["difference"][1] == 0, "the candidates use the same seeds"


@pytest.mark.parametrize("outliers", [[1e4], [1e4, 3e3, 500, 100]])
def test_candidate_with_extreme_errors_is_not_tied(outliers):
    X, y = make_linear_data(600)
    X.loc[: len(outliers) - 1, "a"] = outliers
    extrapolating_model = make_pipeline(
        FunctionTransformer(lambda X: X[["a"]]), Trimmed(LinearRegression())
    )
    assert compare(X, y, models=["boosting", extrapolating_model]).winner == "boosting"


def test_beneficial_treatment_is_reported():
    X, y = make_linear_data(600)
    X.loc[::25, "a"] = np.linspace(80, 120, 24)
    result = compare(X, y, models=["linear"], treatments=["none", "median"])
    assert result.winner == "linear + median (iqr)"
    assert "clearly lowers the RMSE of linear + median (iqr)" in result.conclusions[1]


def test_mae_verdict_is_added_when_outliers_dominate_rmse():
    X, y = make_linear_data(400)
    y[[5, 50, 150]] = [700, -900, 1300]
    result = compare(X, y, models=["linear"], treatments=["none", "drop"], trusted_columns="y")
    assert "linear + drop (iqr) has the lowest MAE" in repr(result)


def test_grid_is_cartesian_product_of_options():
    grid = {"rules": ["iqr", "mad"], "treatments": ["none", "blank"], "activations": ["tanh"]}
    grid |= {"depths": [1, (4, 4)], "losses": "huber"}
    result = compare(*make_linear_data(80), models=[LinearRegression()], test_share=0.3, **grid)
    assert len(result.arms) == 3 * 3 + 1 and not result.failures
    assert "network tanh depth (4, 4) huber + blank (mad)" in set(result.arms["arm"])
    assert result.arms["error"].nunique() > 4


@pytest.mark.parametrize("target", ["price", "district"])
def test_every_named_model_accepts_raw_table(target):
    result = compare(houses(250), target, models=MODEL_NAMES, test_share=0.3)
    assert not result.failures
    assert result.arms["arm"].iloc[-1] == "constant"
    assert len(json.loads(json.dumps(result.to_dict(), allow_nan=False))["arms"]) == len(
        MODEL_NAMES
    )


def test_default_grid_has_14_candidates():
    arms = compare(*make_linear_data(60), test_share=0.3).arms
    assert len(arms) == 14 and set(arms["treatment"]) == {"none", "clip", "drop"}
    assert {"steady", "constant", "network huber"} < set(arms["arm"])


@pytest.mark.parametrize("faults", ["cells", "targets"])
def test_stress_test_corrupts_only_training_rows(faults):
    options = {"treatments": ["none", "drop"], "stress": [0.05, 0.15], "faults": faults}
    result = compare(*make_linear_data(500), models=["linear"], **options)
    errors = result.stress.pivot(index="share", columns="arm", values="error")
    assert errors.index.tolist() == [0, 0.05, 0.15]
    assert errors["linear"][0.15] > 3 * errors["linear"][0]
    assert errors["linear + drop (iqr)"][0.05] < 0.7


def test_missing_codes_are_masked_before_treatment():
    X, y = make_linear_data(200)
    options = {"models": ["linear"], "treatments": ["clip"], "repeats": 1}
    is_corrupted = X.index.to_series() % 10 == 0
    with_sentinels = compare(X.mask(is_corrupted, -99, axis=0), y, missing_codes=[-99], **options)
    with_missing = compare(X.mask(is_corrupted, axis=0), y, **options)
    pd.testing.assert_series_equal(with_sentinels.arms["error"], with_missing.arms["error"])


def test_failed_candidate_is_reported_and_others_complete():
    models = {"broken": KNeighborsRegressor(1000), "ridge": Ridge()}
    result = compare(*make_linear_data(100), models=models)
    assert result.winner == "ridge"
    assert "n_neighbors" in result.failures["broken"]
    assert result.arms.iloc[-1][["arm", "standing"]].tolist() == ["broken", "failed"]
    with pytest.raises(InputError, match="Every arm failed"):
        compare(*make_linear_data(100), models=[models["broken"]])


def test_checkpoint_resumes_and_ignores_stale_or_corrupt_files(tmp_path):
    X, y = make_linear_data(400)
    options = {
        "models": [FitLoggingRegressor(tmp_path), FitLoggingRegressor(tmp_path, 50)],
        "n_jobs": 1,
    }
    checkpoint_directory = tmp_path / "checkpoints"
    (tmp_path / "stop").touch()
    with pytest.raises(KeyboardInterrupt):
        compare(X, y, checkpoint=checkpoint_directory, **options)
    (tmp_path / "stop").unlink()
    next(checkpoint_directory.iterdir()).write_bytes(b"truncated")
    resumed = compare(X, y, checkpoint=checkpoint_directory, **options)
    assert count_fits(tmp_path) == 10 + 1
    compare(X, y + (y.index == 7), checkpoint=checkpoint_directory, **options)
    assert count_fits(tmp_path) == 21
    uninterrupted = compare(X, y, **options)
    assert_frame_equal(
        resumed.arms.drop(columns="fit_seconds"), uninterrupted.arms.drop(columns="fit_seconds")
    )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"models": ["lineal"]}, "cannot be 'lineal'"),
        ({"treatments": ["burn"]}, "cannot be 'burn'"),
        ({"rules": ["iqq"]}, "cannot be 'iqq'"),
        ({"activations": ["rule"]}, "'rule'"),
        ({"depths": [-1]}, "depth must be an integer .* got -1"),
        ({"depths": [1.5]}, "depth must be an integer .* got 1.5"),
        ({"metric": "brier"}, "metric for regression"),
        ({"stress": [5]}, r"fractions in \[0, 1\]"),
        ({"models": [Ridge(), LogisticRegression()]}, "not for regression"),
        ({"models": []}, "nothing to compare"),
    ],
)
def test_invalid_options_raise_before_fitting(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        compare(*make_linear_data(50), **options)
