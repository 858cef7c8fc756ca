"""The screen discards on evidence of an error, and otherwise keeps the value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadynet.detection.errors.mechanisms import MECHANISM_NAMES
from steadynet.detection.errors.policies import AUDIT_POLICY, MODEL_POLICY
from steadynet.detection.screening import ScreeningTable, fit_cell_screen

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N_ROWS = 1500
CHANGED_ROWS = np.arange(60)


def make_measurements(seed=0, n_columns=4):
    """Return rounded multiples of one latent size, each with 5% of noise."""
    rng = np.random.default_rng(seed)
    noise = rng.lognormal(0, 0.05, (N_ROWS, n_columns))
    units = 40 * 3.0 ** (np.arange(n_columns) % 4)
    return (rng.lognormal(0, 0.3, (N_ROWS, 1)) * noise * units).round(1)


def make_no_categories(numeric):
    return np.zeros((len(numeric), 0), np.int32)


def fit_screen(numeric, policy=MODEL_POLICY, seed=0, **evidence):
    table = ScreeningTable(
        numeric_features=numeric,
        categorical_features=make_no_categories(numeric),
        category_counts=[],
        **evidence,
    )
    return fit_cell_screen(table, policy, seed=seed, n_jobs=1, epoch_factor=0.5)


def add_real_tail(numeric):
    factors = np.random.default_rng(1).uniform(3, 30, len(CHANGED_ROWS))
    numeric[CHANGED_ROWS, 0] = (numeric[CHANGED_ROWS, 0] * factors).round(1)
    return numeric


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("multiplied by 10", 10),
        ("multiplied by 1,000", 1000),
        ("divided by 100", 0.01),
        ("of the wrong sign", -1),
        ("in pounds instead of kilograms", 2.2046226),
    ],
)
def test_repeated_mechanism_is_named_and_undone(name, factor):
    clean = make_measurements()
    numeric = clean.copy()
    numeric[CHANGED_ROWS, 1] *= factor
    assessment = fit_screen(numeric).assessment
    is_error = assessment.error_log_odds > 0
    is_named = assessment.mechanism[:, 1] == MECHANISM_NAMES.index(name)
    assert (is_error[:, 1] & is_named)[CHANGED_ROWS].mean() > 0.9
    assert is_error[numeric == clean].sum() <= 3
    rows = CHANGED_ROWS[is_named[CHANGED_ROWS]]
    assert_allclose(assessment.corrected[rows, 1], clean[rows, 1])


def test_swapped_cells_are_exchanged():
    clean = make_measurements(n_columns=8)
    numeric = clean.copy()
    numeric[CHANGED_ROWS, :2] = clean[CHANGED_ROWS, 1::-1]
    corrected = fit_screen(numeric).assessment.corrected
    assert (corrected[CHANGED_ROWS, :2] == clean[CHANGED_ROWS, :2]).mean() > 0.85


@pytest.mark.parametrize("policy", [MODEL_POLICY, AUDIT_POLICY], ids=["model", "audit"])
def test_real_tail_is_an_outlier_but_no_error(policy):
    assessment = fit_screen(add_real_tail(make_measurements()), policy).assessment
    assert (assessment.outlier_log_odds[CHANGED_ROWS, 0] > 0).mean() > 0.9
    # One value in ten ends in 0, and a few of those fit their rows at a tenth.
    assert (assessment.error_log_odds > 0).sum() <= (0 if policy is MODEL_POLICY else 3)


def test_unexplained_outliers_are_errors_beside_sentinel_values_unless_they_are_signal():
    numeric = add_real_tail(make_measurements())
    sentinel_rates = np.full(4, 0.02)
    is_changed = np.isin(np.arange(N_ROWS), CHANGED_ROWS)[:, None]
    log_odds = fit_screen(numeric, sentinel_rates=sentinel_rates).assessment.error_log_odds
    assert (log_odds[CHANGED_ROWS, 0] > 0).mean() > 0.9
    fit = fit_screen(numeric, sentinel_rates=sentinel_rates, targets=is_changed.astype(float))
    assert not (fit.assessment.error_log_odds[CHANGED_ROWS, 0] > 0).any()


def test_outliers_that_the_target_ignores_are_errors():
    clean = make_measurements()
    fit = fit_screen(add_real_tail(clean.copy()), targets=np.log(clean[:, :1]))
    assert (fit.assessment.error_log_odds[CHANGED_ROWS, 0] > 0).mean() > 0.9


def test_errors_in_rows_of_negligible_weight_are_no_evidence():
    numeric = make_measurements()
    numeric[CHANGED_ROWS, 1] *= 10
    sample_weight = np.where(np.arange(N_ROWS) < len(CHANGED_ROWS), 1e-6, 1)
    screen = fit_screen(numeric, sample_weight=sample_weight).screen
    assert not screen.error_model.has_errors.any()


def test_trusted_feature_has_no_errors():
    numeric = make_measurements()
    numeric[CHANGED_ROWS, 0] *= 10
    numeric[CHANGED_ROWS + 100, 1] *= 10
    numeric[200, 0] = 99_999_999_999
    assessment = fit_screen(numeric, is_trusted=np.arange(4) == 0).assessment
    assert not (assessment.error_log_odds[:, 0] > 0).any()
    assert (assessment.error_log_odds[CHANGED_ROWS + 100, 1] > 0).all()


def test_screen_of_a_clean_table_scores_only_unsupported_values():
    screen = fit_screen(make_measurements()).screen
    clean = make_measurements()[:5]
    numeric = clean.copy()
    numeric[0, 0] = np.median(make_measurements()[:, 0]) * 2
    numeric[1, 1] *= 10
    numeric[2, 2] = -999
    numeric[3] *= 4
    categorical = make_no_categories(numeric)
    is_unsupported = screen.error_model.flag_unsupported(numeric).any(axis=1)
    is_candidate = screen.flag_candidate_rows(numeric, categorical, is_unsupported)
    assert_array_equal(is_candidate, [0, 1, 1, 1, 0])
    assessment = screen.assess_rows(numeric, categorical)
    assert np.argwhere(assessment.error_log_odds > 0).tolist() == [[1, 1], [2, 2]]
    assert assessment.corrected[1, 1] == pytest.approx(clean[1, 1])


def test_gate_passes_the_rows_with_errors_and_few_others():
    numeric = make_measurements(n_columns=16)
    numeric[CHANGED_ROWS, 1] *= 10
    screen = fit_screen(numeric).screen
    numeric = make_measurements(seed=1, n_columns=16)
    numeric[CHANGED_ROWS, 1] *= 10
    is_forced = np.zeros(len(numeric), bool)
    is_candidate = screen.flag_candidate_rows(numeric, make_no_categories(numeric), is_forced)
    assert is_candidate[CHANGED_ROWS].all()
    assert is_candidate.mean() < 0.1


def test_seeds_agree_on_the_errors():
    numeric = add_real_tail(make_measurements())
    numeric[CHANGED_ROWS + 100, 2] *= 100
    masks = [
        fit_screen(numeric, AUDIT_POLICY, seed).assessment.error_log_odds > 2.2 for seed in range(3)
    ]
    assert np.all(masks, axis=0).sum() >= max(0.9 * np.any(masks, axis=0).sum(), 55)
