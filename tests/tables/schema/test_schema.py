import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from steadynet import InputError
from steadynet.exceptions import DataLossWarning
from steadynet.tables.generated import houses
from steadynet.tables.schema.calendar import compute_calendar_part
from steadynet.tables.schema.schema import MISSING, UNKNOWN, Schema

HOUSES = houses(100)


def assert_features_equal(actual, expected):
    assert_array_equal(actual.numeric_features, expected.numeric_features)
    assert_array_equal(actual.categorical_features, expected.categorical_features)


@pytest.mark.parametrize("n_rows", [1, 100])
@pytest.mark.parametrize(
    "transform",
    [
        lambda table: table.iloc[:, ::-1].assign(extra="x"),
        lambda table: table.drop(columns="sale_id"),
        lambda table: table.rename(columns=lambda name: f" {name.upper()} "),
        lambda table: table.rename(columns=lambda name: name.replace("_", " ").title()),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype("string"),
        lambda table: table.astype("category"),
        lambda table: table.to_numpy(),
        lambda table: table.to_numpy().tolist(),
        lambda table: table.to_dict("records"),
        pl.from_pandas,
    ],
)
def test_equivalent_containers_give_equal_features(transform, n_rows):
    schema = Schema.learn(HOUSES)
    table = HOUSES[:n_rows]
    features = schema.extract(transform(table))
    assert_features_equal(features, schema.extract(table))
    assert not features.rejected


def test_missing_column_or_wrong_feature_count_raises():
    schema = Schema.learn(HOUSES)
    with pytest.raises(InputError, match="no column 'area_m2'"):
        schema.extract(HOUSES.drop(columns="area_m2"))
    with pytest.raises(InputError, match="has 3 features"):
        schema.extract(np.ones((1, 3)))


def test_columns_that_differ_only_in_case_are_not_interchangeable():
    with pytest.raises(InputError, match="no column 'A'"):
        Schema.learn({"a": [1.5], "A": [2.5]}).extract({"a": [1]})


def test_duplicate_and_non_string_column_names_are_matched():
    table = pd.DataFrame([[1, 2, 3, 4, 5]], columns=["a", "a", "a.1", 7, ("x", 1)])
    schema = Schema.learn(table)
    assert schema.extract(table).numeric_features.tolist() == [[1, 2, 3, 4, 5]]


def test_valid_range_applies_to_date_column():
    options = {"missing_codes": [-1, "n.a."], "valid_ranges": {"sold": ("2022-01-01", None)}}
    schema = Schema.learn(HOUSES, roles={"bedrooms": "category"}, **options)
    assert len(schema.extract(HOUSES).rejected) == (HOUSES["sold"] < "2022").sum()


def test_categories_match_across_case_whitespace_and_dtype():
    table = {"n": [1, 1, 20], "b": [True, True, False], "t": ["Hull", " hull", "Ayr"]}
    schema = Schema.learn(table, roles={"n": "category"})
    assert schema.categorical_features[2] == ("t", ["Hull", "Ayr"], [2, 1])
    new_table = {"n": [1.0, "20.0", 2], "b": ["TRUE", "false ", None], "t": ["HULL", "?", "York"]}
    expected = [[0, 0, 0], [1, 1, MISSING], [UNKNOWN, MISSING, UNKNOWN]]
    assert schema.extract(new_table).categorical_features.tolist() == expected


@pytest.mark.parametrize("n_extra_rows", [0, 50])
def test_invalid_cells_become_missing_and_are_reported(n_extra_rows):
    schema = Schema.learn(
        {"a": [1.5, 2], "t": ["x", "y"]}, missing_codes=[-200], valid_ranges={"a": (0, 10)}
    )
    numbers = ["?", np.inf, -200, 11, None, " ", 3] + [3] * n_extra_rows
    features = schema.extract({"a": numbers, "t": ["z", "-200"] + ["x"] * (5 + n_extra_rows)})
    assert_array_equal(features.numeric_features[:7, 0], [np.nan] * 6 + [3])
    assert set(features.rejected) == {
        (0, "a", "?", "unreadable"),
        (1, "a", np.inf, "infinite"),
        (2, "a", -200, "code"),
        (3, "a", 11, "range"),
        (0, "t", "z", "unknown level"),
        (1, "t", "-200", "code"),
    }


def test_extract_does_not_modify_its_input():
    X = np.array([[1.0], [np.inf]])
    assert np.isnan(Schema.learn(X).extract(X).numeric_features[1, 0])
    assert np.isinf(X[1, 0])


def test_calendar_parts_match_pandas():
    timestamps = pd.date_range("1890-01-01", "2110-01-01", freq="7h", unit="s")
    days = timestamps.astype("int64").to_numpy() / 86_400
    assert_array_equal(compute_calendar_part(days, "month"), timestamps.month)
    assert_array_equal(compute_calendar_part(days, "weekday"), timestamps.day_of_week)
    assert_array_equal(compute_calendar_part(days, "hour"), timestamps.hour)
    assert_array_equal(compute_calendar_part(days, "day"), timestamps.day)
    remaining_days = timestamps.days_in_month - timestamps.day
    assert_array_equal(compute_calendar_part(days, "days to month end"), remaining_days)


@pytest.mark.parametrize(
    ("step", "parts"),
    [
        ("min", []),
        ("h", ["hour"]),
        ("D", ["weekday", "day", "days to month end"]),
        ("ME", ["month", "weekday"]),
    ],
)
def test_only_calendar_parts_with_repeating_periods_are_selected(step, parts):
    schema = Schema.learn({"when": pd.date_range("2020-01-01", periods=100, freq=step)})
    assert [feature.date_part for feature in schema.numeric_features] == ["days", *parts]


def test_dates_use_the_training_pattern_and_time_zone():
    schema = Schema.learn({"day": ["25/01/1970", "01/01/1970"]})
    assert schema.extract({"day": ["01/02/1970"]}).numeric_features[0, 0] == 31
    local = pd.DataFrame({"day": pd.date_range("2020", periods=40, freq="h", tz="Asia/Seoul")})
    schema = Schema.learn(local)
    utc = local.assign(day=local["day"].dt.tz_convert("UTC"))
    assert schema.extract(utc[:1]).numeric_features[0, 1] == 0
    assert_features_equal(schema.extract(utc), schema.extract(local))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"roles": {"price": "money"}}, "'number', 'category'"),
        ({"roles": {"prise": "ignored"}}, "Did you mean 'price'"),
        ({"roles": ["price"]}, "must be a dict"),
        ({"valid_ranges": {"price": 5}}, "'price'"),
        ({"valid_ranges": {"district": (0, 1)}}, "is a category"),
    ],
)
def test_invalid_option_error_names_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        Schema.learn(HOUSES, **options)


def test_each_kind_of_loss_is_reported_once():
    table = HOUSES.assign(area_m2=["ask", "n/a", *HOUSES["area_m2"][2:]], town="Hull")
    table.loc[0, "town"] = "HULL"
    schema = Schema.learn(table, roles={"bedrooms": "ignored"})
    with pytest.warns(DataLossWarning) as records:
        schema.warn_about_losses(schema.extract(table).rejected)
    merged, unused, unreadable = (str(record.message) for record in records)
    assert "'HULL' as 'Hull'" in merged
    assert "'sale_id'" in unused and "bedrooms" not in unused
    assert "1 in 'area_m2' (such as 'ask')" in unreadable


def test_codes_are_available_as_categories_beside_their_number():
    table = pd.DataFrame({"zip": ["90210", "10001", "60601"] * 8, "x": np.arange(24) / 7})
    schema = Schema.learn(table)
    features = schema.add_categories(table, ["zip"]).extract({"zip": [60601], "x": [0]})
    assert features.numeric_features.tolist() == [[60601, 0]]
    assert features.categorical_features.tolist() == [[1]]


def test_text_is_extracted_but_not_stored():
    names = pd.Series([*(f"Ann {row} Lee" for row in range(48)), None, "a\ud800 "], dtype=object)
    table = pd.DataFrame({"name": names, "x": 0.5})
    schema = Schema.learn(table)
    assert b"Ann" not in pickle.dumps(schema)
    assert schema.list_free_text_columns() == ["name"]
    schema = replace(schema.add_categories(table, ["name"]), text_columns=["name"])
    assert schema.extract(table).texts[-3:, 0].tolist() == ["Ann 47 Lee", "", "a?"]
