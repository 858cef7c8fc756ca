"""Reading workbooks and Parquet files."""

import datetime
import decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from steadynet import InputError, read
from steadynet.tables.reading import limits


@pytest.fixture
def workbook_path(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    sheet = workbook.create_sheet("Sales")
    sheet.append(["House sales"])
    sheet.append([])
    sheet.append([None, "sold", "ratio", "typed", 2024])
    for day, text_cell in enumerate(["1,5", "2,5", "ask", 4], 1):
        sheet.append([None, datetime.date(2024, 2, day), 1.234, text_cell, day])
    sheet.append([None, "Total", None, None, 10])
    workbook.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_workbook_line_numbers_are_sheet_rows(workbook_path):
    result = read(workbook_path)
    first_row = {"sold": pd.Timestamp("2024-02-01"), "ratio": 1.234, "typed": 1.5, "2024": 1}
    assert result.table.iloc[0].to_dict() == first_row
    assert result.line_numbers.tolist() == [4, 5, 6, 7]
    assert result.unreadable.to_numpy().tolist() == [[2, "typed", "ask"]]
    assert "'Sales'" in result.notes[0] and "`sheet`" in result.notes[0]


def test_sheet_is_selected_by_name_or_index(workbook_path):
    assert len(read(workbook_path, sheet="Sales")) == len(read(workbook_path, sheet=1)) == 4
    with pytest.raises(InputError, match="'Sheet', 'Sales'"):
        read(workbook_path, sheet="Costs")


def test_oversized_workbook_raises(workbook_path, monkeypatch):
    workbook = openpyxl.load_workbook(workbook_path)
    workbook["Sales"]["XFD1048576"] = 1
    workbook.save(workbook_path)
    with pytest.raises(InputError, match="1,048,576 rows and 16,384 columns"):
        read(workbook_path)
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="uncompressed size exceeds"):
        read(workbook_path)


def test_all_parquet_types_are_read(tmp_path):
    noon = datetime.datetime(2024, 1, 31, 12, tzinfo=datetime.UTC)
    columns = {
        "small": (pa.array([7], pa.uint8()), 7),
        "long": (pa.array([2**60 + 1]), 2**60 + 1),
        "single": (pa.array([1.5], pa.float32()), 1.5),
        "money": (pa.array([decimal.Decimal("1.234")]), 1.234),
        "typed": (pa.array(["1,5"]), 1.5),
        "level": (pa.array(["a"]).dictionary_encode(), "a"),
        "flag": (pa.array([True]), "true"),
        "day": (pa.array([noon.date()]), pd.Timestamp("2024-01-31")),
        "zoned": (pa.array([noon]), pd.Timestamp(noon)),
        "wait": (pa.array([datetime.timedelta(minutes=1)]), 60),
        "bytes": (pa.array(["é".encode()]), "é"),
        "binary": (pa.array([b"\xff\xfe"]), "fffe"),
        "month": (pa.array(pd.array(["2024-03"], "period[M]")), pd.Timestamp("2024-03-01")),
        "list": (pa.array([[1, 2]]), "[1, 2]"),
    }
    pq.write_table(pa.table({name: pair[0] for name, pair in columns.items()}), tmp_path / "t")
    expected = {name: [pair[1]] for name, pair in columns.items()}
    assert read(tmp_path / "t").table.to_dict("list") == expected


def test_parquet_int96_repeated_names_and_date_index(tmp_path):
    path = tmp_path / "t.parquet"
    end = datetime.datetime(9999, 12, 31)
    table = pa.table([[1], [end], [3]], names=["a", "until", "a"])
    pq.write_table(table, path, use_deprecated_int96_timestamps=True)
    assert read(path).table.iloc[0].to_dict() == {"a": 1, "until": end, "a_2": 3}
    days = pd.to_datetime(["2024-01-01", "2024-01-05"])
    pd.DataFrame({"a": [1, 2]}, index=days).to_parquet(path)
    assert read(path).table.to_dict("list") == {"a": [1, 2], "index": list(days)}


def test_parquet_directory_has_partition_keys_and_all_columns(tmp_path):
    for key, columns in {"01": {"a": [1]}, "x": {"a": [2.5], "b": [7]}}.items():
        (tmp_path / f"shop={key}").mkdir()
        pq.write_table(pa.table(columns), tmp_path / f"shop={key}" / "part-0.parquet")
    (tmp_path / "_SUCCESS").touch()
    expected = {"a": [1, 2.5], "b": [0, 7], "shop": ["01", "x"]}
    assert read(tmp_path).table.fillna({"b": 0}).to_dict("list") == expected


def test_workbook_merged_error_formula_and_percent_cells(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["Sales by region"])
    sheet.append(["region", "rate", "ratio", "double"])
    sheet.append(["North", 0.125, 1.5, "=C3*2"])
    sheet.append([None, 0.07, "#DIV/0!", "=C4*2"])
    sheet.append(["South", 0.01234, "#N/A", "=C5*2"])
    sheet.merge_cells("A1:D1")
    sheet.merge_cells("A3:A4")
    for row in (3, 4, 5):
        sheet.cell(row, 2).number_format = "0.0%"
    workbook.save(tmp_path / "t.xlsx")
    result = read(tmp_path / "t.xlsx")
    assert result.table["region"].tolist() == ["North", "North", "South"]
    assert result.table["rate"].tolist() == [12.5, 7, 1.234]
    assert result.original["rate"].tolist() == ["12.5%", "7%", "1.234%"]
    assert result.unreadable["text"].tolist() == ["=C3*2", "#DIV/0!", "=C4*2", "=C5*2"]
    notes = " ".join(result.notes)
    assert "merged cell to line 4" in notes and "without a value on lines 3, 4, 5" in notes


def test_parquet_long_keys_with_a_null_keep_their_digits(tmp_path):
    keys = [2**60 + 1, None, 2**60 + 2]
    pq.write_table(pa.table({"key": keys, "count": [1, None, 3]}), tmp_path / "keys.parquet")
    table = read(tmp_path / "keys.parquet").table
    assert table["key"].dropna().tolist() == [str(2**60 + 1), str(2**60 + 2)]
    assert table["count"].dtype == float
