"""Parsing of units, times, centuries, zones and spellings, which frames and files share."""

import warnings
from itertools import product
from math import nan
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from steadynet import InputError
from steadynet.exceptions import DataLossWarning
from steadynet.tables.format import ColumnFormat
from steadynet.tables.parsing.categories import merge_spellings
from steadynet.tables.parsing.column_chunk import ColumnChunk
from steadynet.tables.parsing.values import convert_to_days, convert_to_numbers
from steadynet.tables.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::steadynet.exceptions.DataLossWarning")


def extract_numbers(training, new=None):
    schema = Schema.learn({"x": training})
    return schema.extract({"x": training if new is None else new}).numeric_features[:, 0]


def count_days(dates):
    return (pd.to_datetime(dates) - pd.Timestamp(0)) / pd.Timedelta(days=1)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,137.50", "($20)", "-"], [1137.5, -20, nan]),
        (["12.5%", "3 %"], [12.5, 3]),
        (["1 kg", "2.5kg", "500 g"], [1, 2.5, 0.5]),
        (["12 oz", "16 ounce", "8.5 oz.", "9 oz", "1 lb"], [12, 16, 8.5, 9, 16]),
        (["950", "1.2K", "3M", "4k"], [950, 1200, 3e6, 4000]),
        (["$1.5M", "$2M", "$500K"], [1.5, 2, 0.5]),
        (["300 K", "290 K", "295"], [300, 290, 295]),
        (["1,200 kms", "30 km"], [1200, 30]),
        (["90 mg/dL", "110 mg/dL", "95"], [90, 110, 95]),
        (["5 MW", "7 MW", "2000000000 mW"], [5, 7, 2]),
        (["5 kmpl", "7 kmpl", "9 km/kg"], [5, 7, nan]),
        (["9am", "5 PM", "12 a.m.", "9:30am"], [32400, 61200, 0, 34200]),
        (["5 Lakh", "1.2 Crore", "7 Lakh"], [5e5, 1.2e7, 7e5]),
        (["13:45", "1:30 PM", "12:00:05 am"], [49500, 48600, 5]),
        (
            ["1 days 02:00:00", "-1 days +23:00:00", "1h 30m", "PT2M", "3 min"],
            [93600, -3600, 5400, 120, 180],
        ),
        (["P1W", "P1DT2H", "PT1.5S", "2d 1h", "1 hour 5 mins"], [604800, 93600, 1.5, 176400, 3900]),
    ],
)
def test_frame_and_file_give_the_same_numbers(read_content, cells, expected):
    assert_allclose(extract_numbers(cells), expected)
    content = "row,x\n" + "".join(f'r{index},"{cell}"\n' for index, cell in enumerate(cells))
    assert_allclose(read_content(content).table["x"], expected)


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["1,5", "2,25"], ["1.234"], [1234]),
        (["1,5", "2,25"], [1.234, "1,5"], [1.234, 1.5]),
        (["1 kg", "2 kg"], ["500 g"], [0.5]),
        ([0.1, 0.25], ["12%"], [0.12]),
        ([10.0, 25.0], ["12%"], [12]),
        ([10.0, 25.0], ["$1,137.50"], [1137.5]),
        (["1.5 h", "2 h"], pd.to_timedelta(["30min"]), [0.5]),
        (pd.to_timedelta(["1h", "2h"]), ["0:30"], [1800]),
        (["31.01.2024", "01.02.2024"], ["03/04/2024"], count_days(["2024-04-03"])),
        (["2024-01-31", "2024-02-01"], [20220131], count_days(["2022-01-31"])),
    ],
)
def test_training_format_applies_to_new_rows(training, new, expected):
    assert_allclose(extract_numbers(training, new), expected)


@pytest.mark.parametrize(
    ("training", "new"),
    [
        (pd.date_range("2024", periods=3), [1_700_000_000, 1_700_000_001]),
        ([1.5, 2.5], pd.date_range("2024", periods=3)),
    ],
)
def test_changed_column_type_raises(training, new):
    message = r"Column 'x' holds (numbers .* in training|dates, but must hold numbers)"
    with pytest.raises(InputError, match=message):
        extract_numbers(training, new)


def test_ambiguous_date_order_without_training_evidence_warns():
    with pytest.warns(DataLossWarning, match="month first in column 'x'"):
        extract_numbers(pd.date_range("2024", periods=3), ["03/04/2024"])


@pytest.mark.parametrize(
    ("first", "last"), [(1945, 2004), (1922, 1990), (1995, 2031), (2020, 2050)]
)
def test_century_follows_the_column(first, last):
    dates = pd.to_datetime([f"{year}-01-31" for year in range(first, last + 1)])
    cells = dates.strftime("%d/%m/%y")
    assert_array_equal(extract_numbers(cells), count_days(dates))
    assert_array_equal(extract_numbers(cells, cells[:1]), count_days(dates[:1]))


@pytest.mark.parametrize("time_zone", ["America/New_York", "Australia/Sydney", "Asia/Kolkata"])
def test_utc_offsets_give_the_wall_clock_time_of_their_zone(time_zone):
    times = pd.date_range("2023-01-01", periods=300, freq="37h", tz=time_zone)
    expected = count_days(times.tz_localize(None))
    assert_array_equal(extract_numbers(times.astype(str), times.tz_convert("UTC")), expected)
    assert_array_equal(extract_numbers(times, times.tz_convert("UTC").astype(str)), expected)


@pytest.mark.parametrize(
    ("counts", "n_categories"),
    [
        ({"AA": 810, "Aa": 180, "aa": 10}, 3),
        ({"3.1": 50, "3.10": 40, "01": 30, "001": 20}, 4),
        ({"mW": 50, "MW": 9, "Mbps": 80, "MBps": 9}, 4),
        ({"Polish": 50, "polish": 50}, 2),
        ({"NY": 200, "ny": 2}, 1),
        ({"London": 50, "LONDON": 40, "Paris": 30, "paris": 30}, 2),
    ],
)
def test_spellings_merge_only_on_evidence(counts, n_categories):
    assert len(set(merge_spellings(counts).values())) == n_categories


def test_exact_spelling_takes_precedence_over_its_key():
    schema = Schema.learn({"x": np.repeat(["AA", "Aa", "aa", "café"], [40, 30, 20, 10])})
    new_rows = {"x": ["aa", " Aa", "AA", "aA", "cafe\u0301", "n/a"]}
    assert schema.extract(new_rows).categorical_features[:, 0].tolist() == [2, 1, 0, 0, 3, -1]


@given(st.lists(st.text("0129.,:-/ ($%kgé€TZ+", min_size=1, max_size=12), min_size=1, max_size=20))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_python_and_arrow_regular_expressions_agree(cells):
    cells = pa.array([*cells, "31 Jan 24 1:05 pm +01:00", "-$1,234.5", "3 µg", "1h 5m"])
    formats = [ColumnFormat("x", "number", unit="kg"), ColumnFormat("x", "date", time_zone="UTC")]

    def parse_cells():
        chunk = ColumnChunk(cells)
        return chunk.type_counts, [chunk.convert_values(item).values for item in formats]

    with mock.patch("steadynet.tables.parsing.arrow_strings._SHORT_ARRAY_SIZE", -1):
        expected = parse_cells()
    assert parse_cells() == expected


def convert_with_warnings(convert, values, training):
    with warnings.catch_warnings(record=True, action="always") as caught:
        return str(convert(values, training).tolist()), [str(item.message) for item in caught]


@pytest.mark.parametrize(
    ("convert", "cells", "formats"),
    [
        (
            convert_to_numbers,
            ["$1,200.5", "1,200", "1.200", "€007", "0.5", "12%", "$5%", "$1,200.5 €3", "12% 0.5"],
            [
                ColumnFormat("x", "number", decimal=decimal, unit=unit, is_fraction=is_fraction)
                for decimal in (None, ".", ",")
                for unit, is_fraction in [(None, False), (None, True), ("$", False), ("%", False)]
            ],
        ),
        (
            convert_to_days,
            ["24/03/2022", "3-24-2022", "1.2.2022", "31/02/2022", "24/03/2022 01/02/2022"],
            [ColumnFormat("x", "date", date_order=order) for order in (None, "dmy", "mdy", "ymd")],
        ),
    ],
)
def test_scalar_path_equals_vectorized_path(convert, cells, formats):
    for text, training in product(cells, formats):
        values = np.array(text.split(), dtype=object)
        expected = convert_with_warnings(convert, pd.Series(values), training)
        assert convert_with_warnings(convert, values, training) == expected, (text, training)


def test_sentinel_dates_do_not_overflow_a_time_zone():
    cells = ["2024-01-01 10:00+01:00", "2024-07-01 10:00+02:00", "9999-12-31 23:59", "0001-01-01"]
    assert_allclose(extract_numbers(cells), [19_723, 19_905, 2_932_896, -719_162], atol=3)
