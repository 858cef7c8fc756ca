"""Tests of `bias_variance` on problems whose terms are known in closed form."""

import numpy as np
import pytest
from model_selection.sample_data import make_linear_data
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from steadynet import InputError, bias_variance


def compute_true_function(X):
    return X[:, 1:].sum(axis=1) + 2 * np.cos(np.pi * X[:, 0])


@pytest.mark.parametrize(
    ("options", "expected_source"),
    [({"truth": compute_true_function}, "truth"), ({"noise": 1}, "given"), ({}, "estimated")],
)
def test_least_squares_terms_match_closed_form(options, expected_source):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 4))
    y = compute_true_function(X) + rng.normal(size=4000)
    result = bias_variance(LinearRegression(), X, y, **options)
    # The bias is the cosine term, of mean square 2. Each coefficient adds the residual variance
    # divided by n; that of the first column is weighted by 3x², which gives 3 + 3 / π².
    variance = (5 * 3 + 3 / np.pi**2) / result.n_train
    assert result.n_train == 1600 and result.noise_source == expected_source
    assert [result.bias2, result.variance, result.noise] == pytest.approx([2, variance, 1], rel=0.1)
    assert result.error == pytest.approx(result.bias2 + result.variance + result.noise, rel=0.03)


@pytest.mark.parametrize("k", [1, 5])
def test_knn_variance_is_noise_over_k_with_zero_bias(k):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = rng.normal(size=3000)
    result = bias_variance(KNeighborsRegressor(k), X, y, truth=np.zeros(3000))
    assert result.variance == pytest.approx(1 / k, rel=0.1)
    assert result.bias2 < 0.1 / k


@pytest.mark.parametrize("both_columns", [False, True])
def test_brier_score_terms_match_closed_form(both_columns):
    rng = np.random.default_rng(0)
    probabilities = rng.random(3000)
    y = np.where(rng.random(3000) < probabilities, "yes", "no")
    truth = np.column_stack([1 - probabilities, probabilities]) if both_columns else probabilities
    # The classifier predicts 0 or 1 at random, and uniform probabilities have variance 1/12.
    result = bias_variance(
        DummyClassifier(strategy="stratified"), probabilities[:, None], y, truth=truth
    )
    terms = [result.bias2, result.variance, result.noise]
    assert terms == pytest.approx([1 / 12, 1 / 4, 1 / 6], rel=0.1)


def test_ridge_penalty_increases_bias_and_decreases_variance():
    X, y = make_linear_data(200, noise=6)
    result = bias_variance(
        Ridge(), X.assign(y=y), "y", truth=lambda X: X @ [3, -2, 0],
        parameter="alpha", values=[1, 100, 1000], n_rounds=20,
    )  # fmt: skip
    assert result.terms["bias2"].is_monotonic_increasing
    assert result.terms["variance"].is_monotonic_decreasing
    assert "at alpha = 1." in repr(result)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"noise": -1}, "variance"),
        ({"truth": [1, 2]}, "a number for each row"),
        ({"parameter": "beta", "values": [1]}, "alpha"),
        ({"parameter": "alpha"}, "list of values"),
        ({"n_rounds": 0}, "n_rounds"),
    ],
)
def test_invalid_options_raise(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        bias_variance(Ridge(), *make_linear_data(50), **options)
