import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from steadynet.utils.grouping import find_row_groups, merge_groups

SUBJECTS = np.random.default_rng(0).permutation(np.repeat(np.arange(300), 5))


def find_groups(features, y):
    return find_row_groups(features, np.empty((len(y), 0), np.int32), y)


def test_copies_need_the_same_target_and_groups_do_not():
    features = np.random.default_rng(0).normal(size=(100, 3))
    features[[1, 2]] = features[0]
    y = np.arange(100.0)
    y[1] = y[0]
    result = find_groups(features, y)
    assert result.copies[:4].tolist() == [0, 0, 1, 2]
    assert result.groups[:4].tolist() == [0, 0, 0, 1]
    assert not result.has_repeated_visits


def test_random_duplicates_of_coarse_features_stay_apart():
    rng = np.random.default_rng(0)
    result = find_groups(rng.integers(0, 5, (3000, 4)).astype(float), rng.integers(0, 2, 3000))
    assert len(set(result.groups)) == len(set(result.copies)) == 3000


@pytest.mark.parametrize("n_columns", [2, 3, 8, 30])
def test_independent_rows_stay_apart(n_columns):
    rng = np.random.default_rng(n_columns)
    result = find_groups(rng.lognormal(size=(1000, n_columns)), rng.normal(size=1000))
    assert len(set(result.groups)) == 1000


def test_a_restated_column_identifies_no_subject():
    rng = np.random.default_rng(0)
    amounts = rng.integers(0, 400, 2000).astype(float)
    features = np.column_stack([amounts, 1.2 * amounts, rng.normal(size=2000)])
    assert not find_groups(features, rng.normal(size=2000)).has_repeated_visits


def test_visits_with_measurement_noise_are_grouped():
    rng = np.random.default_rng(1)
    features = rng.normal(size=(300, 6))[SUBJECTS] + rng.normal(0, 0.05, (1500, 6))
    result = find_groups(features, rng.normal(size=1500))
    assert adjusted_rand_score(SUBJECTS, result.groups) > 0.98


def test_visits_with_constant_and_varying_columns_are_grouped():
    rng = np.random.default_rng(2)
    constant_columns = rng.normal([50, 170, 75], 10, (300, 3)).round()[SUBJECTS]
    features = np.column_stack([rng.normal(size=(1500, 2)), constant_columns])
    subject_effects = rng.normal(size=300)[SUBJECTS]
    result = find_groups(features, subject_effects + 0.5 * features[:, 0])
    assert adjusted_rand_score(SUBJECTS, result.groups) > 0.9
    # As in a designed experiment, the varying columns determine this target.
    assert not find_groups(features, subject_effects + 2 * features[:, 0]).has_repeated_visits


def test_merged_groups_are_transitive():
    merged = merge_groups(np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 2, 3]))
    assert merged.tolist() == [0, 0, 0, 0, 1]
