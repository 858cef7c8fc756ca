"""Tests of `sensitivity` on models whose feature effects and importances are known."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_selection.sample_data import make_linear_data
from numpy.testing import assert_allclose
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from steadynet import ColumnCoder, InputError, SteadyRegressor, sensitivity
from steadynet.tables.generated import houses


@given(st.lists(st.floats(-100, 100), min_size=3, max_size=3), st.booleans())
def test_slopes_equal_linear_coefficients(slopes, has_column_names):
    X = make_linear_data(60)[0] * [1, 1000, 0.01]
    X = X if has_column_names else X.to_numpy()
    model = LinearRegression().fit(X, X @ slopes)
    inputs = sensitivity(model, X, n_jobs=1).inputs.sort_values("column")
    assert_allclose(inputs["slope"], model.coef_, atol=1e-6)


def test_full_span_varies_from_minimum_to_maximum():
    X = make_linear_data(200)[0].abs()
    model = make_pipeline(PolynomialFeatures(), LinearRegression()).fit(X, X["a"] * X["b"])
    effect = sensitivity(model, X, span="full").inputs.set_index("column").loc["a"]
    assert (effect["low"], effect["high"]) == (X["a"].min(), X["a"].max())
    assert effect["change"] == pytest.approx(np.ptp(X["a"]) * X["b"].mean())


def test_robust_span_excludes_outliers_and_sentinel_values():
    X, y = make_linear_data(400)
    model = LinearRegression().fit(X, y)
    X.loc[:25, "a"] = np.linspace(1e3, 1e6, 26)
    X.loc[:280, "b"] = -200
    result = sensitivity(model, X)
    assert result.inputs[["low", "high"]].abs().max(axis=None) < 4
    assert max(map(abs, result.reference.values())) < 0.3


def test_permutation_importance_matches_sklearn():
    X, y = make_linear_data(1000)
    model = LinearRegression().fit(X, y)
    expected = permutation_importance(
        model, X, y, scoring="neg_mean_absolute_error", random_state=0
    )
    inputs = sensitivity(model, X, y).inputs.set_index("column").loc[list("abc")]
    # The tolerance allows for the two implementations drawing different permutations.
    assert_allclose(inputs["importance"], expected.importances_mean, rtol=0.05, atol=0.005)
    assert (inputs["importance_low"] > 0).tolist() == [True, True, False]


def test_category_is_shown_in_its_most_frequent_spelling():
    X = pd.DataFrame({"town": ["HULL", *["Hull", "York"] * 30]})
    model = make_pipeline(ColumnCoder(), LinearRegression()).fit(X, X["town"] == "York")
    assert sensitivity(model, X).inputs["low"].tolist() == ["Hull"]


def test_categorical_and_date_columns_have_one_effect_each():
    rng = np.random.default_rng(0)
    town = rng.choice(["Ayr", "Hull", "York"], 300)
    day = rng.integers(700, size=300)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, unit="D")
    X = pd.DataFrame({"town": town, "sold": dates.strftime("%Y-%m-%d"), "id": range(300)})
    y = 0.5 * day + X["town"].map({"Ayr": 0, "Hull": 30, "York": -10})
    model = make_pipeline(ColumnCoder(), LinearRegression()).fit(X, y)
    inputs = sensitivity(model, X[["sold", "town"]].assign(extra=1)).inputs.set_index("column")
    assert inputs.index.tolist() == ["sold", "town"]
    assert inputs["slope"]["sold"] == pytest.approx(0.5)
    assert inputs.loc["town", ["low", "high", "change"]].tolist() == [
        "York",
        "Hull",
        pytest.approx(40),
    ]


def test_multiclass_model_has_one_curve_per_class():
    X, y = make_linear_data(300)
    labels = pd.qcut(y, 3, labels=["low", "mid", "top"]).astype(str)
    result = sensitivity(LogisticRegression().fit(X, labels), X, labels)
    curves = result.curves.query("column == 'a'").pivot(
        index="value", columns="output", values="prediction"
    )
    assert_allclose(curves.sum(axis=1), 1)
    assert curves["top"].is_monotonic_increasing and curves["low"].is_monotonic_decreasing


def test_steady_model_target_is_resolved_from_table():
    table = houses(600)
    model = SteadyRegressor(effort="fast").fit(table.drop(columns="price"), table["price"])
    result = sensitivity(model, table)
    assert result.target == "price" and "error" in result.importance_metric
    assert "area_m2" in result.inputs["column"].head(3).tolist()
    assert "sale_id" not in result.reference
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["curves"]


def test_invalid_input_raises():
    X, y = make_linear_data(50)
    model = LinearRegression().fit(X, y)
    with pytest.raises(InputError, match="no column 'b'"):
        sensitivity(model, X.drop(columns="b"))
    with pytest.raises(InputError, match="span must be"):
        sensitivity(model, X, span="wide")
