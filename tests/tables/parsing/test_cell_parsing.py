"""Parsing of formatted numbers, dates and missing-value tokens in files."""

from math import inf, nan
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from steadynet import InputError

pytestmark = pytest.mark.filterwarnings("ignore::steadynet.exceptions.DataLossWarning")


def make_csv(cells):
    """Return CSV text with `cells` in column x."""
    return "row,x\n" + "".join(f'r{index},"{cell}"\n' for index, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2,25", "1.234,5"], [1.5, 2.25, 1234.5]),
        (["1,234.5", "12,345,678", "1,23,456"], [1234.5, 12345678, 123456]),
        (["1,234", "56"], [1234, 56]),
        (["1.234", "56"], [1.234, 56]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1 234,5", "1\u202f000", "2'500"], [1234.5, 1000, 2500]),
        (["$54,500.00 ", "-$3", "($1,200)", "7"], [54500, -3, -1200, 7]),
        (["12,50 €", "1.000 €"], [12.5, 1000]),
        (["12%", "-0.5 %"], [12, -0.5]),
        (["3 kg", "4.5kg"], [3, 4.5]),
        (["\u22125", "5-", "(5)", "+5", "\uff15"], [-5, -5, -5, 5, 5]),
        (["-.30", "3504.", "1E+03", "-inf"], [-0.3, 3504, 1000, -inf]),
        (["+5", "6"], [5, 6]),
        (["01", "12"], [1, 12]),
        (["1", "NA", "n/a", "?", "***", "-", "NULL", "", "nan", "-200"], [1, *[nan] * 8, -200]),
    ],
)
def test_formatted_numbers_are_parsed(read_content, cells, expected):
    result = read_content(make_csv(cells))
    np.testing.assert_array_equal(result.table["x"], expected)
    assert result.unreadable.empty


@pytest.mark.parametrize(
    "invalid_cell", ["ask", "#DIV/0!", "<5", "about 7", "3 kg", "1.2.3", "0x1F", "5²"]
)
def test_invalid_cell_is_reported_and_column_stays_numeric(read_content, invalid_cell):
    result = read_content(make_csv(["1", "2", invalid_cell, "4"]))
    np.testing.assert_array_equal(result.table["x"], [1, 2, nan, 4])
    assert result.unreadable.to_numpy().tolist() == [[2, "x", invalid_cell]]


@pytest.mark.parametrize(
    "cells",
    [
        ["00123", "04567"],
        ["12345678901234567891", "12345678901234567892"],
        ["1", "2", "3+", "more", "3+"],
        ["None", "Small", "unknown"],
        ["None", "unknown"],
        ["12345678901234567891", "12345678901234567892", "1", "2", "3"],
        ["NA", "DE", "FR"],
        ["1.2.10", "1.3.11"],
        ["3.1", "3.10", "3.9"],
        ["12A", "14C", "9F"],
        ["1st", "2nd", "3rd"],
    ],
)
def test_identifiers_and_categories_stay_text(read_content, cells):
    assert read_content(make_csv(cells)).table["x"].tolist() == cells


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((cell, "2024-01-31") for cell in ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24"]),
        *((cell, "2024-01-31") for cell in ["31.01.2024", "31-Jan-24", "January 31st, 2024"]),
        ("1. März 2024", "2024-03-01"),
        ("2024-03", "2024-03-01"),
        ("2024 March", "2024-03-01"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05"),
        ("2024-01-31T10:00:00.5+02:00", "2024-01-31 08:00:00.5Z"),
    ],
)
def test_formatted_dates_are_parsed(read_content, cell, expected):
    assert read_content(make_csv([cell] * 2)).table["x"][0] == pd.Timestamp(expected)


def test_invalid_date_is_unreadable(read_content):
    result = read_content(make_csv(["2024-01-31", "2024-02-30", "2024-03-01"]))
    assert result.unreadable["text"].tolist() == ["2024-02-30"]


@pytest.mark.parametrize(
    ("cells", "option", "value", "expected"),
    [
        (["1,234", "2,500"], "decimal", ",", 1.234),
        (["01/02/2024", "03/04/2024"], "date_order", "dmy", pd.Timestamp("2024-02-01")),
        (["00123", "04567"], "kinds", {"x": "number"}, 123),
        (["5%", "6%"], "kinds", {"x": "text"}, "5%"),
        (["NA", "big", "small"], "missing", [], "NA"),
    ],
)
def test_inference_note_names_the_overriding_option(read_content, cells, option, value, expected):
    inferred = read_content(make_csv(cells))
    assert f"`{option}`" in inferred.notes[0] and "'x'" in inferred.notes[0]
    assert inferred.table["x"][0] != expected
    assert read_content(make_csv(cells), **{option: value}).table["x"][0] == expected


@pytest.mark.parametrize(
    ("training", "new_cell", "expected"),
    [
        (["31/01/2024", "01/02/2024"], "03/04/2024", pd.Timestamp("2024-04-03")),
        (["01/31/2024", "01/02/2024"], "03/04/2024", pd.Timestamp("2024-03-04")),
        (["01/31/2024", "01/02/2024"], "13/04/2024", pd.Timestamp("2024-04-13")),
        (["2024-01-31", "2024-02-01"], "45292", pd.Timestamp("2024-01-01")),
        (["1.234,5", "7"], "1.234", 1234),
        (["1.5", "7"], "1.234", 1.234),
        (["1,5", "7"], "1,234", 1.234),
        (["1,5", "7"], "1.25", 1.25),
        (["A1", "B2"], "12", "12"),
        (["00123", "04567"], "12345", "12345"),
    ],
)
def test_like_applies_the_training_format(read_content, training, new_cell, expected):
    model = SimpleNamespace(format_=read_content(make_csv(training)).format)
    assert read_content(make_csv([new_cell]), like=model).table["x"].tolist() == [expected]


def test_like_keeps_empty_or_text_column_numeric(read_content):
    result = read_content("B,a\nask,\n,\n?,\n", like=read_content("a,b\n1,2\n"))
    assert result.table.dtypes.to_dict() == {"b": float, "a": float}
    assert result.unreadable["text"].tolist() == ["ask"]


def test_like_inherits_missing_tokens_unless_overridden(read_content):
    training = read_content("x,town\n1,Ayr\n-999,none\n", missing=[-999, "none"])
    new_content = "x,town\n-999,NA\n2,none\n"
    assert read_content(new_content, like=training).table.isna().values.tolist() == [[1, 0], [0, 1]]
    overridden = read_content(new_content, like=training, missing=["2"])
    assert overridden.table.isna().values.tolist() == [[0, 0], [1, 0]]


def test_like_matches_normalized_column_names(read_content):
    result = read_content("Sold On\n03/04/2024\n", like=read_content("sold_on\n31/01/2024\n"))
    assert result.table["sold_on"].tolist() == [pd.Timestamp("2024-04-03")]


def test_like_supplies_names_for_headerless_file(read_content):
    model = SimpleNamespace(format_=read_content("y,a,b\n1,2,3\n").format, target_name_="y")
    assert read_content("1,2,3\n", like=model).table.columns.tolist() == ["y", "a", "b"]
    assert read_content("2,3\n", like=model).table.columns.tolist() == ["a", "b"]
    with pytest.raises(InputError, match="4 columns, but the format passed as `like` has 3"):
        read_content("1,2,3,4\n", like=model)


@pytest.mark.parametrize("n_copies", [1, 40])  # Python parses short arrays, and Arrow long ones.
@pytest.mark.parametrize(
    "code", ["P9861", "P12.5", "PT100", "P3M", "P5H", "P12S", "PDT", "P1D2D", "5m 10m", "14:30 am"]
)
def test_code_that_resembles_a_duration_is_not_a_number(read_content, code, n_copies):
    durations = [f"PT{minutes}M" for minutes in range(1, 5 * n_copies + 1)]
    reading = read_content(make_csv([*durations, code]))
    assert reading.unreadable["text"].tolist() == [code]
    assert reading.table["x"].iloc[-2] == 300 * n_copies


def test_column_of_part_numbers_stays_text(read_content):
    codes = [f"P{number}" for number in range(9800, 9900)]
    assert read_content(make_csv(codes)).table["x"].tolist() == codes


def test_labels_that_differ_in_a_leading_zero_stay_distinct_but_months_are_numbers(read_content):
    labels = ["1", "01", "2"] * 10
    assert read_content(make_csv(labels)).table["x"].tolist() == labels
    versions = ["3.1", "3.10", "3.2", "n/a"]
    assert read_content(make_csv(versions)).table["x"].dropna().tolist() == versions[:3]
    months = [f"{month:0{width}}" for month in range(1, 13) for width in (1, 2)] * 10
    assert read_content(make_csv(months)).table["x"].tolist() == list(map(int, months))
