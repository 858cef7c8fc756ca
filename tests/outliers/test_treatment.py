import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from steadynet import InputError, OutlierRule, OutlierTreatment

SIZES = [-100, 1, 2, 3, 4, 5, 6, 14, 100, np.nan]


@pytest.fixture
def table():
    return pd.DataFrame({"town": list("abcdeabcde"), "size": SIZES}, index=range(10, 20))


@pytest.mark.parametrize(
    ("action", "low", "high"),
    [
        ("clip", -10, 18),
        ("mean", 5, 5),
        ("median", 4, 4),
        ("percentile", *np.nanpercentile(SIZES, [5, 95])),
        ("constant", -1, -1),
        ("blank", np.nan, np.nan),
    ],
)
def test_action_changes_only_flagged_cells(table, action, low, high):
    original = table.copy()
    treated = OutlierTreatment("iqr", action, threshold=3, fill_value=-1).fit_transform(table)
    assert_frame_equal(treated, table.assign(size=[low, *SIZES[1:8], high, np.nan]))
    assert_frame_equal(table, original)


def test_squash_is_smooth_bounded_and_monotonic():
    treatment = OutlierTreatment(action="squash").fit(np.arange(101.0)[:, None])
    X_new = np.array([-np.inf, -500, -60, 0, 150, 150.001, 200, 1e4, np.inf])
    soft_clipped = treatment.transform(X_new[:, None])[:, 0]
    assert (np.diff(soft_clipped) > 0).all()
    assert_allclose(soft_clipped[3:6], X_new[3:6])
    assert_allclose(soft_clipped[[0, -1]], [-100, 200])


def test_transform_uses_training_limits_columns_and_names(table):
    treatment = OutlierTreatment(OutlierRule("iqr", 3, tail="upper")).fit(table)
    X_new = pd.DataFrame({"extra": 0, "size": pd.array([-50, 50, None], "Int64"), "town": "z"})
    assert_frame_equal(
        treatment.transform(X_new), pd.DataFrame({"town": "z", "size": [-50, 18, np.nan]})
    )
    assert treatment.get_feature_names_out().tolist() == ["town", "size"]
    with pytest.raises(InputError, match="no column 'size'"):
        treatment.transform(X_new.drop(columns="size"))


def test_polars_and_array_container_types_are_preserved():
    values = [1.0, 2, 3, 4, 50]
    treated = OutlierTreatment().fit_transform(pl.DataFrame({"a": values, "b": list("vwxyz")}))
    assert treated.equals(pl.DataFrame({"a": [1.0, 2, 3, 4, 7], "b": list("vwxyz")}))
    array = np.array(values)[:, None]
    assert_array_equal(OutlierTreatment().fit_transform(array)[:, 0], [1, 2, 3, 4, 7])
    assert array[-1] == 50


def test_multivariate_method_blanks_whole_rows_and_rejects_clip():
    X = np.random.default_rng(0).normal(size=(60, 2))
    X[0, 0] = 30
    assert np.isnan(OutlierTreatment("mahalanobis", "blank").fit_transform(X)[0]).all()
    with pytest.raises(InputError, match="is multivariate"):
        OutlierTreatment("mahalanobis", "clip").fit(X)
