"""Thresholds, rules and ratios are learned, and extrapolation does not compound."""

import numpy as np
import pandas as pd
import pytest

from steadynet import SteadyClassifier, SteadyRegressor, explain_predictions
from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.stages.tail_limiting import TailLimiter
from steadynet.preprocessing.feature_search import search_features

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OPTIONS = {"effort": "fast", "n_jobs": 1}


def search(X, y):
    no_categories = np.empty((len(X), 0), np.int32)
    return search_features(X, no_categories, y[:, None], np.ones(X.shape[1], bool), seed=0)


def test_search_finds_a_jump_and_no_threshold_in_a_trend_or_in_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (2000, 4))
    noise = rng.normal(size=2000)
    thresholds = search(X, X[:, 0] + 4 * (X[:, 2] > 7.3) + noise).thresholds
    assert thresholds
    for threshold in thresholds:
        assert threshold == (2, pytest.approx(7.3, abs=0.05))
        assert threshold.value not in X
    assert search(X, X[:, 0] + noise) == search(X, noise) == ([], [])


def test_rule_over_three_columns_is_classified_almost_exactly():
    rng = np.random.default_rng(1)
    X = rng.lognormal(size=(5000, 10)).round(2)
    y = (X[:, 0] > 1.5) & (X[:, 1] < 2) & (X[:, 2] > 0.6)
    model = SteadyClassifier(**OPTIONS).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.99


def test_ratio_of_correlated_columns_is_learned_and_explained_by_both():
    rng = np.random.default_rng(2)
    assets = rng.lognormal(10, 2, 3000)
    leverage = rng.lognormal(0, 0.05, 3000)
    X = pd.DataFrame({"assets": assets, "debt": assets * leverage, "noise": rng.normal(size=3000)})
    y = 100 * leverage + rng.normal(size=3000)
    model = SteadyRegressor(**OPTIONS).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.93
    contributions = explain_predictions(model, X[:50])
    np.testing.assert_allclose(contributions.sum(axis=1), model.predict(X[:50]), rtol=1e-5)
    sizes = contributions.abs().mean()
    assert min(sizes["assets"], sizes["debt"]) > 5 * sizes["noise"]


def test_informative_missing_values_are_learned():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(2000, 3))
    is_missing = rng.random(2000) < 0.15
    y = X[:, 0] + 5 * is_missing + rng.normal(0, 0.3, 2000)
    X[is_missing, 1] = np.nan
    assert SteadyRegressor(**OPTIONS).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.95


def test_row_that_is_large_in_several_correlated_columns_does_not_run_away():
    rng = np.random.default_rng(4)
    sizes = rng.lognormal(0, 0.3, (1500, 1)) * rng.lognormal(0, 0.2, (1500, 5))
    y = 1000 * np.exp(sizes.mean(axis=1)) * rng.lognormal(0, 0.1, 1500)
    model = SteadyRegressor(**OPTIONS).fit(sizes, y)
    (prediction,) = model.predict([1.8 * sizes.max(axis=0) * [1, 0.9, 0.8, 0.8, 0.8]])
    assert np.quantile(y, 0.99) < prediction < 2 * y.max()


def test_tail_limiter_keeps_training_rows_and_a_single_extreme_feature():
    X = np.random.default_rng(5).lognormal(size=(1000, 4))
    limiter = TailLimiter.fit(X, np.ones(4, bool))
    rows = np.vstack([X, [[500, 1, 1, 1], [500, 200, 200, np.nan]]])
    batch = FeatureBatch.from_arrays(rows, np.empty((len(rows), 0), np.int32))
    limited = limiter.transform(batch).numeric_features
    assert (limited[:-1] == rows[:-1]).all()
    assert limited[-1, 0] == pytest.approx(500)
    assert (limited[-1, 1:3] < 40).all() and np.isnan(limited[-1, 3])
