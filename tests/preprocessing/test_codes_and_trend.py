"""The tests for codes and for the trend of a date."""

import numpy as np
import pandas as pd
import pytest

from steadynet import SteadyRegressor
from steadynet.preprocessing.codes import measure_code_effect
from steadynet.preprocessing.trend import fit_date_trend

DAYS = np.arange(3 * 365.0)
KNOTS = np.r_[-1000, np.linspace(0, DAYS[-1], 37), 2000]
MONTHS = pd.to_datetime(DAYS, unit="D").month.to_numpy()


def test_only_unordered_effects_make_a_code():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 200, 5000)
    noise = rng.normal(size=5000)

    def measure(effects):
        return measure_code_effect(values.astype(float), (effects + noise)[:, None])

    assert measure(rng.normal(size=200)[values]) == pytest.approx(0.5, abs=0.1)
    assert measure(0) == measure(np.sin(values / 20)) == measure(5.0 * (values > 70)) == 0


def test_season_is_separated_from_the_trend():
    rng = np.random.default_rng(1)
    effects = rng.normal(0, 20, 12)
    y = 0.3 * DAYS + rng.normal(0, 5, len(DAYS))
    assert fit_date_trend(DAYS, y, KNOTS).month_effects is None
    trend = fit_date_trend(DAYS, y + effects[MONTHS - 1], KNOTS)
    assert len(trend.knot_indices) == 6
    assert np.corrcoef(trend.month_effects, effects)[0, 1] > 0.99


def test_dense_knots_stay_for_noise_and_for_a_random_walk():
    steps = np.random.default_rng(2).normal(size=len(DAYS))
    assert fit_date_trend(DAYS, steps, KNOTS) is None
    assert fit_date_trend(DAYS, steps.cumsum(), KNOTS) is None


def test_trend_continues_into_the_next_year():
    days = np.arange(820)
    X = pd.DataFrame({"date": pd.Timestamp("2019-01-01") + pd.to_timedelta(days, "D")})
    expected = 500 - 0.4 * days
    y = expected + np.random.default_rng(3).normal(0, 5, len(days))
    model = SteadyRegressor(screen=False, n_jobs=1).fit(X[:730], y[:730])
    flat_bias = expected[729] - expected[730:].mean()
    assert abs(np.mean(model.predict(X[730:]) - expected[730:])) < 0.5 * flat_bias
