from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadynet.detection.cell_detector import MAX_PASSES, fit_cell_detector
from steadynet.detection.distributions import KNOTS, FeatureDistributions
from steadynet.detection.screening import ScreeningTable
from steadynet.detection.table_scoring import FeaturePredictions, score_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class CorruptedData(NamedTuple):
    clean: np.ndarray
    numeric: np.ndarray
    categorical: np.ndarray


def make_correlated_data(n_rows, n_columns=5, seed=0):
    """Return noisy copies of one latent variable, and its sign as a categorical feature."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(n_rows, 1))
    numeric = 10 + latent + 0.1 * rng.normal(size=(n_rows, n_columns))
    return numeric, (latent > 0).astype(np.int32)


def inject_conditional_outliers(numeric, rows, columns):
    """Set cells to values that are typical of their column but inconsistent with their row."""
    numeric[rows, columns] = 10 - np.sign(numeric[rows, columns] - 10) * 1.5


def score_features(numeric, categorical, category_counts, **options):
    """Return the `FeaturePredictions` of all features, stacked to shape (n_rows, n_features)."""
    table = ScreeningTable(
        numeric_features=numeric, categorical_features=categorical, category_counts=category_counts
    )
    predictions = score_table(table, **options)
    features = map(predictions.expand_feature, range(numeric.shape[1] + categorical.shape[1]))
    return FeaturePredictions(*map(np.column_stack, zip(*features, strict=True)))


def compute_log_odds(detector, numeric, categorical):
    return detector.score_cells(detector.distributions.digitize(numeric, categorical)).log_odds


@pytest.fixture(scope="module")
def corrupted_data():
    clean, categorical = make_correlated_data(1000)
    numeric = clean.copy()
    rows = np.arange(40)
    inject_conditional_outliers(numeric, rows, rows % 4)
    numeric[40, 4] = 1000
    numeric[41, 0] = np.nan
    return CorruptedData(clean, numeric, categorical)


@pytest.fixture(scope="module")
def predictions(corrupted_data):
    return score_features(corrupted_data.numeric, corrupted_data.categorical, [2], n_jobs=1)


@pytest.fixture(scope="module")
def detector(corrupted_data):
    _, numeric, categorical = corrupted_data
    distributions = FeatureDistributions.fit(numeric, categorical, [2])
    bin_indices = distributions.digitize(numeric, categorical)
    return fit_cell_detector(distributions, bin_indices, seed=0, n_jobs=1).detector


def test_outliers_are_flagged_with_few_false_positives(corrupted_data, predictions):
    is_outlier = abs(corrupted_data.clean - corrupted_data.numeric) > 0
    is_flagged = predictions.outlier_log_odds[:, :5] > 0
    assert is_flagged[40, 4]
    assert is_flagged[is_outlier].mean() >= 0.9
    assert is_flagged[~is_outlier].sum() <= 3


def test_expected_value_is_near_true_value(corrupted_data, predictions):
    clean, numeric, categorical = corrupted_data
    errors = abs(predictions.expected[:, :5] - clean)[clean != numeric]
    assert np.nanmedian(errors) < 0.15
    assert (predictions.expected[:, 5] == categorical[:, 0]).mean() > 0.95


def test_prediction_interval_is_narrow_and_covers_inliers(corrupted_data, predictions):
    clean = corrupted_data.clean[42:]
    lower = predictions.lower[42:, :5]
    upper = predictions.upper[42:, :5]
    assert ((lower <= clean) & (clean <= upper)).mean() > 0.97
    assert np.median(upper - lower) < 1.2


def test_only_missing_cells_have_non_finite_scores(predictions):
    assert np.argwhere(~np.isfinite(predictions.outlier_log_odds)).tolist() == [[41, 0]]


def test_scores_are_independent_of_n_jobs(corrupted_data, predictions):
    parallel = score_features(corrupted_data.numeric, corrupted_data.categorical, [2], n_jobs=3)
    assert_array_equal(parallel.outlier_log_odds, predictions.outlier_log_odds)


def test_scores_of_new_rows_are_independent_of_their_batch(detector):
    numeric, categorical = make_correlated_data(200, seed=1)
    inject_conditional_outliers(numeric, np.arange(100), 2)
    log_odds = compute_log_odds(detector, numeric, categorical)
    assert (log_odds[:100, 2] > 0).mean() > 0.9
    assert (log_odds[100:] > 0).sum() <= 1
    for row in 0, 150:
        row_log_odds = compute_log_odds(detector, numeric[[row]], categorical[[row]])
        assert_allclose(row_log_odds[0], log_odds[row], atol=1e-5)


def test_two_outliers_in_a_row_do_not_cause_a_false_positive(detector):
    numeric, categorical = make_correlated_data(200, seed=2)
    numeric[:, 1] *= 10
    inject_conditional_outliers(numeric, np.arange(200), 3)
    is_flagged = compute_log_odds(detector, numeric, categorical) > 0
    assert is_flagged[:, 1].all()
    assert is_flagged[:, 3].mean() > 0.85
    assert is_flagged[:, [0, 2, 4]].mean() < 0.02


def test_outlier_target_does_not_flag_inputs():
    numeric, categorical = make_correlated_data(600)
    inject_conditional_outliers(numeric, np.arange(20), 4)
    is_flagged = score_features(numeric, categorical, [2], target_index=4).outlier_log_odds > 0
    assert is_flagged[:20, 4].sum() >= 18
    assert is_flagged[20:, 4].sum() <= 2
    assert not is_flagged[:20, :4].any()


def test_features_masked_in_the_same_pass_are_scored_separately():
    numeric, categorical = make_correlated_data(500, MAX_PASSES + 4)
    inject_conditional_outliers(numeric, np.arange(20), 1)
    is_flagged = score_features(numeric, categorical, [2]).outlier_log_odds > 0
    assert is_flagged[:20, 1].sum() >= 18
    assert not is_flagged[:20, 1 + MAX_PASSES].any()


def test_independent_features_have_no_outliers():
    rng = np.random.default_rng(0)
    n_rows = 1000
    numeric = np.column_stack(
        [
            (rng.random(n_rows) < 0.06) * rng.exponential(3, n_rows),
            rng.normal(size=n_rows),
            rng.lognormal(size=n_rows),
            rng.poisson(2, n_rows),
            rng.random(n_rows) < 0.02,
        ]
    )
    categorical = rng.choice(3, (n_rows, 1), p=[0.8, 0.17, 0.03])
    assert not (score_features(numeric, categorical, [3]).outlier_log_odds > 0).any()


@pytest.mark.parametrize("n_rows", [1, 2, 10])
def test_small_table_with_constant_and_missing_columns_has_no_outliers(n_rows):
    numeric, categorical = make_correlated_data(n_rows)
    numeric[:, 0] = 7
    numeric[:, 1] = np.nan
    log_odds = score_features(numeric, categorical, [2], target_index=4).outlier_log_odds
    assert np.isnan(log_odds[:, 1]).all()
    assert (np.delete(log_odds, 1, axis=1) < 0).all()


@pytest.mark.parametrize("changes", [{"max_passes": 2}, {"rescore_log_odds": np.inf}])
def test_scores_depend_on_stored_detector_constants(corrupted_data, detector, changes):
    _, numeric, categorical = corrupted_data
    default_log_odds = compute_log_odds(detector, numeric, categorical)
    log_odds = compute_log_odds(replace(detector, **changes), numeric, categorical)
    assert not np.allclose(log_odds, default_log_odds, equal_nan=True)


@pytest.mark.parametrize(
    "changes", [{"knots": 2 * np.array(KNOTS)}, {"min_scale": 0.5}, {"tail_thinning": 2.0}]
)
def test_scores_depend_on_stored_distribution_constants(corrupted_data, detector, changes):
    _, numeric, categorical = corrupted_data
    default_log_odds = compute_log_odds(detector, numeric, categorical)
    modified = replace(detector, distributions=replace(detector.distributions, **changes))
    log_odds = compute_log_odds(modified, numeric, categorical)
    assert not np.allclose(log_odds, default_log_odds, equal_nan=True)
