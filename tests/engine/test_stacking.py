import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from steadynet.engine.stacking import (
    aggregate_predictions,
    fit_bootstrap_stacking_weights,
    fit_stacking_weights,
)

SEEDS = st.integers(0, 2**32 - 1)


def make_member_predictions(seed, n_members, shape=(40,)):
    """Return member predictions with correlated errors of different sizes, and the targets."""
    rng = np.random.default_rng(seed)
    targets, common_error = rng.normal(size=(2, *shape))
    errors = [rng.lognormal() * (common_error + rng.normal(size=shape)) for _ in range(n_members)]
    return targets + errors, targets


@given(SEEDS, st.integers(1, 8), st.sampled_from([(3,), (40,), (40, 3)]))
def test_stacking_weights_satisfy_first_order_optimality(seed, n_members, shape):
    predictions, targets = make_member_predictions(seed, n_members, shape)
    weights = fit_stacking_weights(predictions, targets)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    errors = (predictions - targets).reshape(n_members, -1)
    ensemble_errors = weights @ errors
    # The loss is convex, so this condition implies optimality. The tolerance covers the ridge term.
    assert (errors @ ensemble_errors).min() >= ensemble_errors @ ensemble_errors - 1e-4 * (
        errors**2
    ).sum(axis=1).min()


def test_uncorrelated_errors_get_inverse_variance_weights():
    assert_allclose(
        fit_stacking_weights(np.diag([1, 2, 2]), np.zeros(3)), [4 / 6, 1 / 6, 1 / 6], 1e-4
    )


@given(SEEDS, st.sampled_from([(40,), (40, 3)]))
def test_integer_sample_weights_equal_repeated_rows(seed, shape):
    predictions, targets = make_member_predictions(seed, 4, shape)
    counts = np.random.default_rng(seed).integers(0, 4, 40)
    repeated = fit_stacking_weights(
        predictions.repeat(counts, axis=1), targets.repeat(counts, axis=0)
    )
    assert_allclose(fit_stacking_weights(predictions, targets, counts), repeated, atol=1e-8)


@pytest.mark.parametrize("scale", [1e-100, 1e-6, 1e6, 1e100])
def test_stacking_weights_are_scale_invariant(scale):
    predictions, targets = make_member_predictions(0, 4)
    expected = fit_stacking_weights(predictions, targets)
    assert_allclose(fit_stacking_weights(predictions * scale, targets * scale), expected, atol=1e-8)


def test_identical_members_get_equal_weights():
    predictions, targets = make_member_predictions(0, 1)
    for prediction in predictions[0], targets:
        assert_allclose(fit_stacking_weights([prediction] * 4, targets), 0.25, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_zero_error_member_gets_weight_one(scale):
    predictions, targets = make_member_predictions(0, 3)
    weights = fit_stacking_weights(np.vstack([predictions, targets]) * scale, targets * scale)
    assert_allclose(weights, [0, 0, 0, 1], atol=1e-4)


def test_member_with_huge_errors_gets_weight_zero():
    predictions, targets = make_member_predictions(0, 2)
    outlying = 1e12 * (predictions[0] - targets)
    weights = fit_stacking_weights([*predictions, outlying, outlying], targets)
    assert_allclose(weights, [*fit_stacking_weights(predictions, targets), 0, 0], atol=1e-5)


@given(SEEDS, st.integers(1, 8), st.sampled_from([(40,), (40, 3)]))
def test_average_matches_numpy_and_is_independent_across_rows(seed, n_members, shape):
    predictions, _ = make_member_predictions(seed, n_members, shape)
    weights = np.random.default_rng(seed).dirichlet(np.ones(n_members))
    averaged = aggregate_predictions(predictions, weights)
    assert_allclose(averaged, np.average(predictions, axis=0, weights=weights), atol=1e-12)
    assert_array_equal(aggregate_predictions(predictions[:, 7:8], weights), averaged[7:8])
    assert_allclose(aggregate_predictions(predictions), predictions.mean(axis=0), atol=1e-12)


def test_median_ignores_an_outlying_member():
    assert aggregate_predictions([[1, 5], [2, -1e9], [1e9, 6]], method="median").tolist() == [2, 5]


@pytest.mark.parametrize(("n_rows", "expected_is_kept"), [(4, True), (2000, False)])
def test_bootstrap_weights_eliminate_a_worse_member_only_with_enough_rows(n_rows, expected_is_kept):
    # The second member's error is the first one's plus noise, so its optimal weight is 0.
    errors = np.tile([1.0, -1.0, 1.0, -1.0], n_rows // 4)
    noise = np.tile([1.0, 1.0, -1.0, -1.0], n_rows // 4)
    weights = fit_bootstrap_stacking_weights([errors, errors + noise], np.zeros(n_rows), seed=0)
    assert_allclose(weights.sum(), 1)
    assert (weights[1] > 0.05) == expected_is_kept


def test_bootstrap_weights_converge_to_the_inverse_variances_and_ignore_unweighted_rows():
    errors = np.random.default_rng(0).normal(size=(2, 5000, 3)) * np.array([1, 2])[:, None, None]
    errors[0, :10] = 1e6
    sample_weight = np.arange(5000) >= 10
    weights = fit_bootstrap_stacking_weights(
        errors, np.zeros((5000, 3)), 1.0 * sample_weight, seed=0
    )
    assert_allclose(weights, [0.8, 0.2], atol=0.02)
