"""Intervals and quantiles hold their coverage, and widen with what is unknown."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from steadynet import InputError, SteadyRegressor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

STORE_EFFECTS = np.linspace(-8, 8, 12)


def make_sales(n_rows, seed):
    """The target has unit noise. "length_copy" is nearly redundant with "length"."""
    rng = np.random.default_rng(seed)
    stores = rng.integers(0, 12, n_rows)
    table = pd.DataFrame(
        {
            "quantity": rng.uniform(0, 100, n_rows),
            "length": rng.normal(size=n_rows),
            "noise": rng.normal(size=n_rows),
            "store": [f"store {store}" for store in stores],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 730, n_rows), "D"),
        }
    )
    table["length_copy"] = table["length"] + rng.normal(0, 0.2, n_rows)
    mean = 0.2 * table["quantity"] + 2 * (table["length"] + table["length_copy"])
    return table, (mean + STORE_EFFECTS[stores] + rng.normal(size=n_rows)).to_numpy()


X_TEST, Y_TEST = make_sales(3000, 1)


def fit_model(X, y):
    return SteadyRegressor(effort="fast", n_jobs=1).fit(X, y)


def compute_coverage(bounds, y):
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


@pytest.fixture(scope="module")
def model():
    return fit_model(*make_sales(2000, 0))


@pytest.mark.parametrize(
    "changes",
    [
        {"quantity": np.nan},
        {"store": "new store"},
        {"store": None},
        {"length": np.nan},
        {"length": np.nan, "length_copy": np.nan},
        {"quantity": np.nan, "store": None, "length": np.nan, "length_copy": np.nan},
    ],
    ids=lambda changes: "+".join(changes),
)
def test_interval_covers_rows_with_unknown_inputs(model, changes):
    assert 0.85 < compute_coverage(model.predict_interval(X_TEST.assign(**changes)), Y_TEST) < 0.995


def test_missing_irrelevant_input_does_not_widen_the_interval(model):
    widths = [
        np.ptp(model.predict_interval(X), axis=1) for X in (X_TEST, X_TEST.assign(noise=None))
    ]
    assert widths[1].mean() == pytest.approx(widths[0].mean(), rel=0.1)


def test_interval_widens_beyond_the_training_range_and_the_prediction_has_no_cliff(model):
    quantities = np.array([100.0, 130, 160, 200, 300, 500])
    rows = X_TEST.iloc[[0] * 6].assign(quantity=quantities)
    answers = model.answer(rows)
    expected = answers["prediction"].iloc[0] + 0.2 * (quantities - 100)
    assert (np.diff(answers["prediction"]) > -0.5).all()
    assert (np.diff(answers["upper"] - answers["lower"]) > 0).all()
    assert compute_coverage(answers[["lower", "upper"]].to_numpy(), expected) == 1


def test_interval_widens_with_later_dates(model):
    rows = X_TEST[:200]
    # Whole weeks of nearly two years keep the weekday and the season.
    widths = [
        np.ptp(
            model.predict_interval(rows.assign(day=rows["day"] + pd.Timedelta(days=days))), axis=1
        )
        for days in (0, 728, 1456)
    ]
    assert widths[0].mean() < 0.8 * widths[1].mean() < 0.64 * widths[2].mean()


@pytest.mark.parametrize("kind", ["right tail", "mostly zero"])
def test_intervals_cover_a_real_tail(kind):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(14_000, 3))
    if kind == "right tail":
        y = 20 + 3 * X[:, 0] + rng.normal(size=14_000)
        y += (rng.random(14_000) < 0.07) * rng.exponential(30, 14_000)
    else:
        y = (rng.random(14_000) < 0.01) * rng.lognormal(5, 1, 14_000)
    model = fit_model(X[:4000], y[:4000])
    for coverage, minimum in (0.9, 0.88), (0.99, 0.98):
        assert compute_coverage(model.predict_interval(X[4000:], coverage), y[4000:]) > minimum


@pytest.mark.parametrize("zero_fraction", [0.3, 0.6, 0.99])
def test_quantiles_are_calibrated_at_a_point_mass_of_zeros(zero_fraction):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7000, 4))
    y = (rng.random(7000) > zero_fraction) * rng.lognormal(X[:, 0] / 2, 0.5)
    levels = np.array([0.1, 0.5, 0.9])
    quantiles = fit_model(X[:3000], y[:3000]).predict_quantiles(X[3000:], levels)
    assert ((y[3000:, None] < quantiles).mean(axis=0) < levels + 0.03).all()
    assert ((y[3000:, None] <= quantiles).mean(axis=0) > levels - 0.03).all()


def test_interval_is_not_too_wide_at_a_point_mass_of_zeros():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7000, 4))
    y = np.maximum(X[:, 0] - 0.5 + 0.3 * rng.normal(size=7000), 0)
    bounds = fit_model(X[:3000], y[:3000]).predict_interval(X[3000:])
    assert compute_coverage(bounds, y[3000:]) == pytest.approx(0.9, abs=0.025)


def test_quantiles_match_those_of_heteroscedastic_normal_noise():
    rng = np.random.default_rng(3)
    X = rng.uniform(0, 1, (9000, 2))
    scales = 0.3 + X[:, 1]
    y = 4 * X[:, 0] - 10 + scales * rng.normal(size=9000)
    levels = np.array([0.1, 0.5, 0.9])
    quantiles = fit_model(X[:4000], y[:4000]).predict_quantiles(X[4000:], levels)
    expected = norm.ppf(levels, 4 * X[4000:, :1] - 10, scales[4000:, None])
    assert np.abs(quantiles - expected).mean(axis=0).max() < 0.15
    assert_allclose((y[4000:, None] <= quantiles).mean(axis=0), levels, atol=0.03)


def test_quantiles_never_cross_and_follow_the_requested_order(model):
    levels = np.r_[1e-6, np.linspace(0.001, 0.999, 201), 1 - 1e-6]
    rows = pd.concat([X_TEST[:100], X_TEST[:100].assign(quantity=np.nan)])
    quantiles = model.predict_quantiles(rows, levels)
    assert (np.diff(quantiles, axis=1) >= 0).all()
    assert_allclose(model.predict_quantiles(rows, levels[::-1]), quantiles[:, ::-1])
    assert model.predict_quantiles(rows, 0.5).shape == (200, 1)


@pytest.mark.parametrize("level", [0, 1, 1.5, -0.1, np.nan, "median"])
def test_invalid_quantile_is_named_in_the_error(model, level):
    with pytest.raises(InputError, match=rf"in \(0, 1\); got '?{level}"):
        model.predict_quantiles(X_TEST[:2], [0.5, level])
