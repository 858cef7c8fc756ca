from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning

from steadynet import InputError
from steadynet.exceptions import IndexMismatchWarning
from steadynet.preprocessing.target import (
    as_target_array,
    as_target_frame,
    convert_target,
    drop_trailing_target,
    encode_target,
    get_schema_options,
    split_features_and_target,
)
from steadynet.tables.schema import Schema

TABLE = pd.DataFrame({"area": [50, 80, 65], "price": [1.0, 2.0, 1.5]}, index=[7, 8, 9])


def test_named_target_is_dropped_from_the_features():
    split = split_features_and_target(TABLE, "Price")
    assert list(split.features) == ["area"]
    assert split.target.equals(TABLE["price"])
    assert split.dropped_columns == ["price"]


def test_column_that_equals_the_target_is_dropped():
    y = TABLE["price"]
    assert list(split_features_and_target(TABLE, y).features) == ["area"]
    assert list(split_features_and_target(TABLE, y.astype(float)).features) == ["area"]
    assert split_features_and_target(TABLE, y * 2).dropped_columns == []


@pytest.mark.parametrize(
    ("y", "message"),
    [(None, "requires y"), ([1, 2], "1d array of 3 values"), ("prise", "Did you mean 'price'")],
)
def test_invalid_target_raises_input_error(y, message):
    with pytest.raises(InputError, match=message):
        split_features_and_target(TABLE, y)


def test_trailing_target_is_dropped_from_numbered_columns():
    X = pd.DataFrame(np.zeros((2, 3)))
    assert list(drop_trailing_target(X, [0, 1], 2)) == [0, 1]
    assert drop_trailing_target(X, [0, 1], None) is X


def test_target_frame_names_unnamed_columns():
    assert list(as_target_frame([1, 2], 2, "Trimmed")) == ["target"]
    assert list(as_target_frame(np.eye(2), 2, "Trimmed")) == ["target 0", "target 1"]


def test_column_vector_is_flattened_with_a_warning_at_the_caller():
    with pytest.warns(DataConversionWarning) as records:
        assert as_target_array([[1], [2]], 2, "MLPRegressor", stacklevel=1).tolist() == [1, 2]
    assert records[0].filename == __file__


def test_labels_that_differ_in_case_stay_distinct():
    encoded = encode_target(
        pd.Series(["dog", "cat", None, "DOG", "dog "], name="animal"),
        is_classification=True,
        schema_options=get_schema_options(None),
        numeric_features=None,
    )
    assert encoded.classes == ["DOG", "cat", "dog"]
    assert_array_equal(encoded.values, [2, 1, np.nan, 0, 2])


def test_tuple_names_a_column():
    table = TABLE.set_axis(pd.MultiIndex.from_product([["house"], TABLE.columns]), axis=1)
    for y in (("house", "price"), table["house", "price"]):
        assert list(split_features_and_target(table, y).features) == [("house", "area")]


def test_permuted_target_index_warns():
    with pytest.warns(IndexMismatchWarning, match="permutation of the index of X"):
        split_features_and_target(TABLE[["area"]], TABLE["price"][::-1])


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (pd.to_timedelta([1, 2], unit="h"), pd.to_timedelta([1, None], unit="m"), [60, np.nan]),
        (["1 kg", "2 kg"], ["500 g", "?"], [0.5, np.nan]),
        ([1.5, 2.5], [-999, 3], [np.nan, 3]),
    ],
)
def test_new_targets_are_converted_as_in_training(training, new, expected):
    X = pd.DataFrame({"x": [0.5, 1.5]})
    schema = Schema.learn(X, target=pd.Series(training, name="y"))
    model = SimpleNamespace(schema_=schema, target_name_="y", missing_codes={"y": [-999]})
    assert_array_equal(convert_target(model, X, pd.Series(new)), expected)


@pytest.mark.parametrize(
    ("classes", "labels", "expected"),
    [
        (["AA", "Aa"], ["Aa ", "aa", "?"], [1, -1, np.nan]),
        ([1, 2], ["2.0", 1.0, None], [1, 0, np.nan]),
    ],
)
def test_new_labels_match_classes_exactly_except_for_dtype(classes, labels, expected):
    model = SimpleNamespace(classes_=classes)
    assert_array_equal(convert_target(model, np.zeros((3, 1)), labels), expected)


def test_target_beyond_the_magnitude_limit_raises():
    with pytest.raises(InputError, match=r"1e\+200 at row 1, beyond the limit of 1e\+150"):
        convert_target(SimpleNamespace(), np.zeros((2, 1)), [1, 1e200])
