import numpy as np
import pandas as pd
import pytest
from feature_engine.outliers import Winsorizer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor

from steadynet import InputError, OutlierRule

UNIVARIATE_METHODS = ["iqr", "zscore", "mad", "percentile", "gap", "esd", "adjusted"]


def fit_limits(values, *args, **params):
    return OutlierRule(*args, **params).fit(np.reshape(values, (-1, 1))).limits_.to_numpy()[0]


def make_correlated_data(n_rows, seed=0):
    return np.random.default_rng(seed).multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], n_rows)


@pytest.mark.parametrize("n_rows", [101, 6000])
@pytest.mark.parametrize(
    ("method", "capping_method", "fold"),
    [
        ("iqr", "iqr", 1.5),
        ("zscore", "gaussian", 3),
        ("mad", "mad", 3.29),
        ("percentile", "quantiles", 0.01),
    ],
)
def test_limits_agree_with_feature_engine(method, capping_method, fold, n_rows):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(n_rows, 2)), columns=["a", "b"])
    table.iloc[::17, 0] = np.nan
    winsorizer = Winsorizer(capping_method, tail="both", fold=fold, missing_values="ignore").fit(
        table
    )
    expected = pd.DataFrame([winsorizer.left_tail_caps_, winsorizer.right_tail_caps_]).T
    # feature-engine rounds the MAD of the normal distribution to five digits.
    assert_allclose(OutlierRule(method).fit(table).limits_, expected, rtol=1e-5)


def test_flags_agree_with_scipy():
    X = np.random.default_rng(1).standard_t(2, (500, 3))
    assert_array_equal(OutlierRule("zscore").fit(X).flags(X), abs(stats.zscore(X)) > 3)
    robust_scores = abs(X - np.median(X, axis=0)) / stats.median_abs_deviation(X, scale="normal")
    assert_array_equal(OutlierRule("mad", 2.5).fit(X).flags(X), robust_scores > 2.5)


def find_esd_outliers_reference(values, max_outliers):
    remaining = list(values)
    removed = []
    n_outliers = 0
    for step in range(1, max_outliers + 1):
        distance = abs(stats.zscore(remaining, ddof=1))
        n_values = len(remaining)
        t_quantile = stats.t.ppf(1 - 0.05 / (2 * n_values), n_values - 2)
        if distance.max() > (n_values - 1) * t_quantile / np.sqrt(
            (n_values - 2 + t_quantile**2) * n_values
        ):
            n_outliers = step
        removed.append(remaining.pop(distance.argmax()))
    return sorted(removed[:n_outliers])


@given(st.integers(0, 10_000), st.sampled_from([1, 30, 1e12]))
def test_esd_matches_reference_implementation(seed, outlier_factor):
    values = np.random.default_rng(seed).standard_t(2, 60)
    values[0] *= outlier_factor
    is_flagged = OutlierRule("esd", max_outliers=8).fit(values[:, None]).flags(values[:, None])
    assert sorted(values[is_flagged[:, 0]]) == find_esd_outliers_reference(values, 8)


@pytest.mark.parametrize("sign", [1, -1])
def test_adjusted_limits_match_medcouple_formula(sign):
    values = np.random.default_rng(2).lognormal(size=200)
    median = np.median(values)
    lower, upper = np.quantile(values, [0.25, 0.75])
    pairs = [(a, b) for a in values for b in values if a < median < b]
    medcouple = np.median([(a + b - 2 * median) / (b - a) for a, b in pairs])
    margins = 1.5 * (upper - lower) * np.exp([-4 * medcouple, 3 * medcouple])
    expected = np.array([lower - margins[0], upper + margins[1]])
    assert_allclose(fit_limits(sign * values, "adjusted"), np.sort(sign * expected))


def test_adjusted_limits_equal_iqr_limits_for_symmetric_ties():
    values = np.repeat([1, 2, 3, 4, 5], [2, 4, 7, 4, 2])
    assert_allclose(fit_limits(values, "adjusted"), fit_limits(values, "iqr"))


def test_gap_limits_only_the_side_with_an_extreme_value():
    values = np.random.default_rng(3).normal(size=1000)
    assert_array_equal(fit_limits(values, "gap"), [-np.inf, np.inf])
    values[0] = 50
    assert_allclose(fit_limits(values, "gap"), [-np.inf, np.percentile(values, 99)])


@pytest.mark.parametrize("method", UNIVARIATE_METHODS)
def test_zero_inflated_column_flags_only_nonzero_values(method):
    rng = np.random.default_rng(4)
    values = np.where(rng.random(3000) < 0.08, rng.uniform(1, 5, 3000), 0)[:, None]
    values[0] = 400
    is_flagged = OutlierRule(method).fit(values).flags(values)
    assert is_flagged[0] and not is_flagged[values == 0].any() and is_flagged.sum() <= 3


@pytest.mark.parametrize("method", UNIVARIATE_METHODS)
def test_constant_missing_and_binary_columns_are_not_flagged(method):
    rows = np.arange(1000)
    table = pd.DataFrame(
        {"rare": 1 * (rows < 3), "even": rows % 2, "constant": 0.1, "missing": np.nan, "text": "a"}
    )
    assert not OutlierRule(method).fit(table).flags(table).any(axis=None)
    assert OutlierRule(method).fit(table[:1]).predict(table[:1]).tolist() == [1]


def test_flags_match_columns_by_name_and_keep_the_index():
    rule = OutlierRule().fit(pd.DataFrame({"a": [1, 2, 3, 4], "b": ["10", "20", "?", "30"]}))
    X_new = pd.DataFrame({"B": [900, None], "note": "x", "a": [2, np.inf]}, index=["p", "q"])
    expected = pd.DataFrame({"B": [True, False], "note": False, "a": [False, True]}, X_new.index)
    pd.testing.assert_frame_equal(rule.flags(X_new), expected)


def test_fixed_limits_override_fitted_limits_and_tail_unbounds_one_side():
    table = pd.DataFrame({"a": [1, 2, 3, 4, 5], "b": [1, 2, 3, 4, 5]})
    rule = OutlierRule(limits={"a": (0, None)}, tail="upper").fit(table)
    assert_array_equal(rule.limits_, [[0, np.inf], [-np.inf, 7]])
    assert OutlierRule("limits", limits=(2, 4)).fit_predict(table).tolist() == [-1, 1, 1, 1, -1]


def test_mahalanobis_flags_cluster_within_marginal_ranges():
    X = make_correlated_data(200)
    X[:30] = [1.2, -1.2] + 0.05 * X[:30]
    is_flagged = OutlierRule("mahalanobis").fit_predict(X) == -1
    assert is_flagged[:30].all() and is_flagged[30:].sum() <= 1


def test_mahalanobis_false_positive_rate_is_low_on_small_tables():
    tables = np.random.default_rng(0).normal(size=(20, 50, 5))
    assert np.mean([OutlierRule("mahalanobis").fit_predict(X) == -1 for X in tables]) < 0.01


def test_mahalanobis_handles_missing_values_collinear_and_binary_columns():
    X = make_correlated_data(300)
    X = np.column_stack([X, X.sum(axis=1), np.arange(300) % 9 == 0, np.ones(300)])
    rule = OutlierRule("mahalanobis").fit(X)
    assert (rule.predict(X) == -1).sum() <= 2
    X_new = [[2, np.nan, np.nan, 1, 1], [np.nan] * 5, [2, -2, 0, 0, 1], [np.inf, 0, 0, 0, 1]]
    assert rule.predict(X_new).tolist() == [1, 1, -1, -1]


@pytest.mark.parametrize("method", ["iqr", "mahalanobis", LocalOutlierFactor()])
def test_row_score_is_independent_of_other_rows_in_batch(method):
    rule = OutlierRule(method).fit(make_correlated_data(100))
    X_new = 3 * make_correlated_data(20, seed=1)
    assert_allclose(rule.score_samples(X_new)[:1], rule.score_samples(X_new[:1]))
    assert_array_equal(rule.decision_function(X_new) < 0, rule.predict(X_new) == -1)


def test_scikit_learn_detector_predictions_are_preserved():
    X = make_correlated_data(100)
    forest = IsolationForest(n_estimators=20, random_state=0)
    assert_array_equal(OutlierRule(forest).fit_predict(X), forest.fit_predict(X))


def test_pyod_detector_predictions_are_preserved():
    X = make_correlated_data(100)
    detector = pytest.importorskip("pyod.models.knn").KNN()
    assert_array_equal(OutlierRule(detector).fit_predict(X) == -1, detector.fit(X).predict(X) == 1)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"method": "box"}, "'iqr', 'zscore'"),
        ({"method": "percentile", "threshold": 99}, r"threshold .* in \(0, 50\); got 99"),
        ({"method": "limits"}, "requires limits"),
        ({"limits": {"size": (5, 1)}}, "'size'"),
        ({"columns": ["sise"]}, "Did you mean 'size'"),
        ({"columns": ["town"]}, "'town' contains no numbers"),
        ({"method": "mahalanobis"}, "twice as many rows"),
    ],
)
def test_invalid_parameters_raise_descriptive_errors(params, message):
    with pytest.raises(InputError, match=message):
        OutlierRule(**params).fit(pd.DataFrame({"size": [1, 2], "town": ["a", "b"]}))


def test_table_without_numeric_columns_raises():
    with pytest.raises(InputError, match="no numeric column"):
        OutlierRule().fit(pd.DataFrame({"town": ["a", "b"]}))
