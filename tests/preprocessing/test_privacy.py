import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from steadynet.preprocessing.privacy import pool_rare_categories, round_range, round_rare_values
from steadynet.tables.schema import Schema

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COLUMNS = st.lists(st.integers(-(10**9), 10**9) | st.integers(0, 6), min_size=1, max_size=80).map(
    lambda values: np.array(values, float)
)


@given(COLUMNS)
def test_only_values_of_five_rows_survive_rounding(column):
    values, counts = np.unique(column, return_counts=True)
    rounded = round_rare_values(values, column)
    assert (rounded[counts >= 5] == values[counts >= 5]).all()
    assert not np.isin(rounded, values[counts < 5]).any()


@given(COLUMNS)
def test_rounded_range_encloses_the_column_without_revealing_a_rare_limit(column):
    values, counts = np.unique(column, return_counts=True)
    limits = round_range(values[[0, -1]], column)
    assert limits[0] <= values[0] <= values[-1] <= limits[1]
    assert not np.isin(limits, values[counts < 5]).any()


def test_rounding_maps_neighboring_rows_to_one_value_and_keeps_ranks():
    column = np.sort(np.random.default_rng(0).lognormal(0, 2, 2000))
    rounded = round_rare_values(column, column)
    assert len(np.unique(rounded)) < 0.6 * len(column)
    assert_allclose(np.searchsorted(column, rounded), np.arange(2000), atol=12)


def test_rare_categories_are_extracted_as_unknown():
    schema = pool_rare_categories(Schema.learn({"shop": ["Ayr"] * 5 + ["Hull"] * 4}))
    assert "Hull" not in repr(schema)
    assert schema.extract({"shop": ["Ayr", "Hull"]}).categorical_features.tolist() == [[0], [-2]]
