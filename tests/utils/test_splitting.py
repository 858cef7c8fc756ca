import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadynet import InputError
from steadynet.utils.splitting import (
    assign_folds,
    find_duplicate_groups,
    make_holdout_mask,
    make_temporal_holdout_mask,
)

SEEDS = st.integers(0, 10_000)


def test_duplicate_rows_with_missing_values_have_one_group():
    table = pd.DataFrame({"a": [np.nan, 0.0, np.nan, -0.0, 0.0], "b": ["x", None, "x", None, "x"]})
    assert find_duplicate_groups(table).tolist() == [0, 1, 0, 1, 2]


@given(SEEDS, st.integers(2, 7))
def test_folds_are_balanced_overall_and_within_strata(seed, n_folds):
    strata = np.r_[np.random.default_rng(seed).integers(4, size=60), 9]
    counts = pd.crosstab(strata, assign_folds(61, n_folds, seed, strata=strata)).to_numpy()
    assert counts.shape[1] == n_folds
    assert np.ptp(counts, axis=1).max() <= 1
    assert np.ptp(counts.sum(axis=0)) <= 1


@given(SEEDS)
def test_groups_are_never_divided_and_no_part_is_empty(seed):
    rng = np.random.default_rng(seed)
    groups = np.r_[0:5, rng.geometric(0.3, 80)]
    strata = rng.integers(3, size=85)
    folds = assign_folds(85, 5, seed, groups=groups, strata=strata)
    is_test = make_holdout_mask(85, 0.25, seed, groups=groups, strata=strata)
    splits = pd.DataFrame({"fold": folds, "is_test": is_test})
    assert splits.groupby(groups).nunique().eq(1).all(axis=None)
    assert len(set(folds)) == 5
    assert 0 < is_test.sum() < 85


def test_holdout_is_stratified_seeded_and_excludes_singleton_strata():
    strata = np.repeat(["a", "b", "c"], [80, 20, 1])
    is_test = make_holdout_mask(101, 0.2, 0, strata=strata)
    assert pd.Series(is_test).groupby(strata).sum().tolist() == [16, 4, 0]
    assert (is_test == make_holdout_mask(101, 0.2, 0, strata=strata)).all()
    assert (is_test != make_holdout_mask(101, 0.2, 1, strata=strata)).any()


def test_temporal_holdout_keeps_ties_together_and_excludes_missing_times():
    days = pd.to_datetime(["2020-03-01", None, "2020-01-01", "2020-03-01", "2020-02-01"])
    assert make_temporal_holdout_mask(days, 0.2).tolist() == [True, False, False, True, False]


def test_invalid_splits_raise_input_error():
    with pytest.raises(InputError, match="Cannot split 3 row"):
        assign_folds(3, 5, 0)
    with pytest.raises(InputError, match="between 0 and 1"):
        make_holdout_mask(10, 20, 0)
    with pytest.raises(InputError, match="two different times"):
        make_temporal_holdout_mask([1, 1], 0.5)
