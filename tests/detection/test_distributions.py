import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from steadynet.detection.binning import FeatureBins
from steadynet.detection.contamination import estimate_contamination
from steadynet.detection.distributions import TAIL_THINNING
from steadynet.detection.likelihood import student_t_cdf

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("distribution", [stats.norm(), stats.lognorm(1), stats.uniform(1e6, 1)])
def test_bins_map_quantiles_to_normal_scores(distribution):
    quantiles = np.linspace(0.03, 0.97, 30)
    normal_scores = stats.norm.ppf(quantiles)
    bins = FeatureBins.fit(distribution.rvs(5000, random_state=0), 96)
    bin_indices = bins.digitize(distribution.ppf(quantiles))
    assert_allclose(bins.compute_center_scores()[bin_indices], normal_scores, atol=0.15)
    assert_allclose(distribution.cdf(bins.inverse_transform(normal_scores)), quantiles, atol=0.03)
    assert np.exp(bins.compute_log_probabilities()).sum() == pytest.approx(1)


def test_student_t_cdf_matches_scipy_in_center_and_has_thinner_tails():
    center = np.linspace(-2, 2, 41)
    assert_allclose(student_t_cdf(center, TAIL_THINNING), stats.t(4).cdf(center), atol=0.006)
    tail = np.array([-10.0, -30.0, -100.0])
    tail_probabilities = student_t_cdf(tail, TAIL_THINNING)
    assert (tail_probabilities > 0).all()
    assert (tail_probabilities < stats.t(4).cdf(tail) / 5).all()


def test_contamination_is_recovered_from_gaussian_mixture():
    rng = np.random.default_rng(0)
    contamination = np.array([0, 0.02, 0.1])
    values = rng.normal(size=(20_000, 3)) * np.where(rng.random((20_000, 3)) < contamination, 10, 1)
    log_ratios = stats.norm(0, 10).logpdf(values) - stats.norm().logpdf(values)
    log_ratios[::4] = np.nan
    assert_allclose(estimate_contamination(log_ratios), contamination, atol=0.007)
