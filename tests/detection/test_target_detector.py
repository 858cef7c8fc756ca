import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from steadynet.detection.distributions import FeatureDistributions
from steadynet.detection.targets.fitting import fit_target_detector
from steadynet.detection.targets.isolation import find_plausible_range
from steadynet.detection.targets.labels import fit_label_detector
from steadynet.detection.targets.network import DetectionProblem
from steadynet.engine.embedding import EmbeddingLayout
from steadynet.preprocessing.piecewise_linear import PiecewiseLinearEncoder

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N_ROWS = 1200
X = np.random.default_rng(0).normal(size=(N_ROWS, 3))
PRICES = np.exp(7 + 0.5 * X[:, 0] + np.random.default_rng(1).normal(0, 0.1, N_ROWS)).round()
DRAWS = np.random.default_rng(2).random(N_ROWS)


def make_problem(sample_weight=None):
    encoder = PiecewiseLinearEncoder.fit(X, [], 24)
    return DetectionProblem(
        layout=EmbeddingLayout(encoder.scaled_knots, []),
        coordinates=encoder.transform(X, np.empty((N_ROWS, 0), np.int32)),
        seed=0,
        n_jobs=1,
        sample_weight=sample_weight,
    )


def estimate_label_noise(labels):
    distributions = FeatureDistributions([], [np.bincount(labels) / len(labels)])
    return fit_label_detector(make_problem(), distributions, labels).label_noise


@pytest.mark.parametrize(
    ("factor", "fraction"), [(10, 0.2), (100, 0.3), (0.001, 0.1), (2.2046226, 0.2), (-1, 0.05)]
)
def test_one_repeated_error_is_undone(factor, fraction):
    is_error = fraction > DRAWS
    fit = fit_target_detector(make_problem(), np.where(is_error, PRICES * factor, PRICES))
    assert np.mean(fit.is_error == is_error) > 0.995
    assert_allclose(fit.corrected[is_error & fit.is_error], PRICES[is_error & fit.is_error])


@pytest.mark.parametrize("factor", [4.5, 7, 25])
def test_a_real_second_mode_is_kept(factor):
    y = np.where(DRAWS < 0.05, PRICES * factor * np.exp(0.05 * X[:, 2] ** 2), PRICES).round()
    fit = fit_target_detector(make_problem(), y)
    assert not fit.is_error.any()
    assert np.average(y, weights=1 - fit.discard_probabilities) == pytest.approx(y.mean(), rel=0.01)


def test_unexplained_outliers_are_errors_only_beside_several_explained_kinds():
    is_spike = DRAWS < 0.03
    y = PRICES + is_spike * np.random.default_rng(3).integers(2000, 5000, N_ROWS)
    assert fit_target_detector(make_problem(), y).is_error.mean() < 0.003
    y[DRAWS > 0.97] *= 100
    assert fit_target_detector(make_problem(), y).is_error[is_spike].mean() < 0.1
    fit = fit_target_detector(make_problem(), y, sentinel_fraction=0.03)
    assert fit.is_error[is_spike].mean() > 0.8


def test_sample_weights_count_in_the_error_rate():
    is_error = DRAWS < 0.2
    sample_weight = np.where(is_error, 0.25, 1.0)
    y = np.where(is_error, PRICES * 100, PRICES)
    component = fit_target_detector(make_problem(sample_weight), y).detector.components[0]
    expected_odds = sample_weight[is_error].sum() / sample_weight[~is_error].sum()
    assert (component.factor, component.prior_odds) == pytest.approx((100, expected_odds), rel=0.05)


def test_an_isolated_value_is_an_error():
    y = PRICES.copy()
    y[5] = 98_765_432_101
    assert np.flatnonzero(fit_target_detector(make_problem(), y).is_error).tolist() == [5]


def test_a_pareto_tail_is_rarely_isolated():
    samples = np.random.default_rng(0).pareto(1.5, (200, 1000))
    n_isolated = sum(values.max() > find_plausible_range(values)[1] for values in samples)
    assert n_isolated <= 2


def test_uniform_label_noise_is_estimated():
    labels = np.digitize(X[:, 0], [-0.5, 0.5])
    random_labels = np.random.default_rng(4).integers(3, size=N_ROWS)
    noisy_labels = np.where(DRAWS < 0.2, random_labels, labels)
    assert estimate_label_noise(noisy_labels) == pytest.approx(0.2, abs=0.05)


def test_unpredictable_or_overlapping_classes_are_no_label_noise():
    assert estimate_label_noise(np.where(DRAWS < 0.03, 2, X[:, 0] > 0)) == 0
    assert estimate_label_noise((expit(1.5 * X[:, 0] - 2.7) > DRAWS).astype(int)) == 0
