import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from steadynet.tables.faults import plant_cells, plant_targets
from steadynet.tables.generated import houses


@given(st.integers(0, 10_000))
def test_only_masked_cells_change_and_precision_is_preserved(seed):
    original = houses(200, seed)
    corrupted, mask = plant_cells(original, 0.1, seed)
    assert_frame_equal(original, houses(200, seed))
    assert_frame_equal(mask, (corrupted != original) & original.notna())
    assert not mask[["sale_id", "sold", "district"]].any(axis=None)
    assert mask["area_m2"].sum() == 20
    assert (corrupted["area_m2"] == corrupted["area_m2"].round(1)).all()
    assert (corrupted.dtypes == original.dtypes).all()


def test_every_fault_kind_occurs():
    y = np.random.default_rng(0).uniform(100, 200, 1000)
    corrupted, mask = plant_targets(y, 0.3, 0)
    ratio = (corrupted / y)[mask].round(6)
    corrupted = corrupted[mask]
    kind_masks = [np.isin(ratio, factors) for factors in ([10, 100], [0.1, 0.01], [-1])]
    kind_masks += [
        abs(corrupted) == 9999,
        np.isin(corrupted, y),
        (corrupted > 200) & (corrupted < 700),
    ]
    assert (np.sum(kind_masks, axis=0) == 1).all() and np.sum(kind_masks, axis=1).min() > 25


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_corrupted_label_is_a_different_class(dtype):
    y = pd.Series(["a", "b", "c", None] * 20, index=range(5, 85), dtype=dtype, name="kind")
    corrupted, mask = plant_targets(y, 0.25, 0, labels=True)
    assert ((corrupted != y) & y.notna()).tolist() == mask.tolist() and mask.sum() == 15
    assert corrupted.dtype == y.dtype and corrupted.isna().equals(y.isna())


def test_house_price_is_skewed_and_correlated_with_area():
    table = houses(2000)
    assert table["price"].skew() > 0.8 and table["price"].corr(table["area_m2"]) > 0.5
    assert (table["basement_m2"] == 0).mean() > 0.7 and 0 < table.isna().mean().max() < 0.05
