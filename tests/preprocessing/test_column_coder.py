import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadynet import ColumnCoder, InputError
from steadynet.tables.generated import houses

SCALERS = {"standard": StandardScaler, "minmax": MinMaxScaler, "robust": RobustScaler}


@parametrize_with_checks([ColumnCoder(), ColumnCoder("robust", "clamp")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scaling", SCALERS)
def test_weighted_scaling_matches_scikit_learn_on_repeated_rows(scaling):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(50, 3))
    weights = rng.integers(0, 4, 50)
    expected = SCALERS[scaling]().fit(X.repeat(weights, axis=0)).transform(X)
    encoded = ColumnCoder(scaling).fit(X, sample_weight=weights).transform(X)
    assert_allclose(encoded, expected, atol=1e-12)


@pytest.mark.parametrize("scaling", [*SCALERS, None])
def test_missing_values_are_imputed_and_low_variance_columns_stay_bounded(scaling):
    table = {
        "a": [1, 2, 3, None, 2],
        "constant": [0.1, None, 0.1, 0.1, 0.1],
        "rain": [0, 0, 0, 0, 2],
    }
    encoded = ColumnCoder(scaling).fit_transform(table)
    assert encoded[3, 0] == encoded[1, 0]
    assert np.ptp(encoded[:, 1]) == 0
    assert abs(encoded).max() <= 3


@pytest.mark.parametrize("unit", [1e-200, 1e-6, 1e200])
def test_target_scaling_is_invertible_and_invariant_to_magnitude(unit):
    y = pd.Series([1.0, 2, 6]) * unit
    coder = ColumnCoder().fit(y)
    assert_allclose(coder.transform(y)[:, 0], np.array([-2, -1, 3]) / np.sqrt(14 / 3))
    assert_allclose(coder.inverse_transform(coder.transform(y))[:, 0], y)


def test_beyond_passes_clamps_or_rejects_out_of_range_values():
    X_train = {"a": [0, 10]}
    X_test = pd.DataFrame({"a": [5, 30]}, index=["p", "q"])
    assert ColumnCoder("minmax").fit(X_train).transform(X_test).tolist() == [[0.5], [3]]
    assert ColumnCoder("minmax", "clamp").fit(X_train).transform(X_test).tolist() == [[0.5], [1]]
    with pytest.raises(InputError, match=r"'a' holds 30\.0 at row q"):
        ColumnCoder("minmax", "reject").fit(X_train).transform(X_test)


def test_rare_unknown_and_missing_categories_encode_as_zeros():
    coder = ColumnCoder(max_levels=2).fit({"town": list("aaabbc")})
    assert coder.get_feature_names_out().tolist() == ["town=a", "town=b"]
    encoded = coder.transform({"town": ["B", "c", "new", None]})
    assert encoded.tolist() == [[0, 1], [0, 0], [0, 0], [0, 0]]


def test_inverse_transform_restores_a_mixed_table():
    table = houses(100).dropna().reset_index(drop=True)
    coder = ColumnCoder().fit(table)
    decoded = coder.inverse_transform(coder.transform(table))
    pd.testing.assert_frame_equal(
        decoded, table.drop(columns="sale_id"), check_dtype=False, check_exact=False
    )


def test_colliding_output_names_are_made_unique():
    coder = ColumnCoder().fit({"plan": ["pro", "free"], "plan=pro": [0.5, 1.5]})
    assert coder.get_feature_names_out().tolist() == ["plan=pro", "plan=free", "plan=pro.1"]
