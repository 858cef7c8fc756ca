import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar

from steadynet.detection.errors.mechanisms import MECHANISMS, estimate_precision
from steadynet.detection.errors.mixture import fit_mixture_weights
from steadynet.detection.errors.ranges import compute_value_limits


def test_mixture_weight_maximizes_the_likelihood():
    rng = np.random.default_rng(0)
    likelihoods = rng.lognormal(0, 2, (200, 2))
    weights = rng.uniform(0.5, 2, 200)

    def compute_loss(weight):
        return -weights @ np.log(likelihoods @ [1 - weight, weight]) - 300 * np.log(1 - weight)

    expected = minimize_scalar(compute_loss, bounds=(0, 1))
    fit = fit_mixture_weights(likelihoods, weights, n_inliers=300)
    assert fit.weights[1] == pytest.approx(expected.x, abs=0.005)
    assert fit.log_likelihood == pytest.approx(-expected.fun, abs=0.05)


@given(st.integers(-2, 3), st.sampled_from([np.float32, np.float64]), st.integers(0, 100))
def test_precision_is_the_rounding_step(decimals, dtype, seed):
    steps = np.random.default_rng(seed).integers(1, 5000, 200)
    values = (steps / 10.0**decimals).astype(dtype).astype(np.float64)
    assert estimate_precision(values) == pytest.approx(10.0**-decimals)


def test_unrounded_values_have_no_precision():
    assert estimate_precision(np.random.default_rng(0).normal(size=200)) == 0


def test_unit_conversions_are_undone():
    mechanisms = {mechanism.name: mechanism for mechanism in MECHANISMS}
    assert_allclose(mechanisms["in Fahrenheit instead of Celsius"].undo(212), 100)
    assert_allclose(mechanisms["in Celsius instead of Fahrenheit"].undo(100), 212)


@pytest.mark.parametrize("distribution", ["standard_normal", "lognormal", "standard_cauchy"])
def test_only_a_value_far_beyond_the_tail_is_isolated(distribution):
    values = getattr(np.random.default_rng(0), distribution)(size=2000)
    values[0] = 99_999_999_999
    lower, upper = compute_value_limits(values, isolation_factor=30).isolated
    assert_array_equal(np.flatnonzero((values < lower) | (values > upper)), [0])
