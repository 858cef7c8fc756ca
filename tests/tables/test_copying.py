"""A copy of a table changes no cell but the replaced ones."""

import csv
import datetime
import decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadynet import InputError, read
from steadynet.tables.copying import get_cell_text, write_copy
from steadynet.tables.writing import write_table

TEXT_COLUMNS = {
    "key": st.integers(10**18, 10**19).map(str),
    "code": st.sampled_from(["01", "001", "1.10", "1.1", "+4915", "NA", "?", "", " 7 "]),
    "amount": st.sampled_from(["$1,137.50", "-$3.00", "(5)", "1e3", "n/a", "ask"]),
    "mass": st.sampled_from(["500 g", "2 kg", "<0.5", "-"]),
    "day": st.sampled_from(["31/01/55", "2024-01-05T10:00:00+02:00", "13:45"]),
    "text": st.text("ab ,;\t\"'\\\né#", max_size=6).map("x{}".format),
    "escaped": st.sampled_from(["'+ve", "''=1", "'-5"]),
}
TYPED_COLUMNS = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False),
    pa.decimal128(30, 2): st.integers(0, 10**25).map(lambda x: decimal.Decimal(x).scaleb(-2)),
    pa.bool_(): st.booleans(),
    pa.binary(): st.binary(max_size=3),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.duration("us"): st.timedeltas(datetime.timedelta(0), datetime.timedelta(9)),
    pa.timestamp("ns", "Asia/Tokyo"): st.integers(0, 2**61),
    pa.list_(pa.int8()): st.lists(st.integers(0, 9), max_size=2),
    pa.dictionary(pa.int32(), pa.string()): st.sampled_from(["=a", " b", ""]),
}
PROPERTY = settings(max_examples=12, deadline=None, derandomize=True)


def make_replacements(*cells):
    return pd.DataFrame(cells, columns=["position", "column", "value"], dtype=object)


@PROPERTY
@given(st.lists(st.tuples(*TEXT_COLUMNS.values()), min_size=1, max_size=8), st.sampled_from(",;"))
def test_copy_of_text_changes_no_cell(tmp_path_factory, rows, separator):
    directory = tmp_path_factory.mktemp("copy")
    expected = [["", *TEXT_COLUMNS], *([str(index), *row] for index, row in enumerate(rows))]
    with (directory / "in.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows(expected)
    write_copy(read(directory / "in.csv"), directory / "out.csv")
    with (directory / "out.csv").open(newline="", encoding="utf-8") as stream:
        assert list(csv.reader(stream, delimiter=separator)) == expected


@PROPERTY
@given(st.lists(st.tuples(*(st.none() | cells for cells in TYPED_COLUMNS.values())), min_size=1))
def test_copy_of_parquet_changes_no_cell_or_type(tmp_path_factory, rows):
    directory = tmp_path_factory.mktemp("copy")
    columns = list(map(pa.array, zip(*rows, strict=True), TYPED_COLUMNS))
    table = pa.table([range(len(rows)), *columns], names=["row", *map(str, TYPED_COLUMNS)])
    pq.write_table(table, directory / "in.parquet")
    write_copy(read(directory / "in.parquet"), directory / "out.parquet")
    assert pq.read_table(directory / "out.parquet") == pq.read_table(directory / "in.parquet")


def test_replacements_follow_the_format_of_their_column(read_content, tmp_path):
    reading = read_content("id;price;day\n01;1,50 €;31.01.2024\n02;275,00 €;01.02.2024\n")
    replacements = make_replacements((1, "price", 2.75), (0, "day", None))
    write_copy(reading, tmp_path / "out.csv", replacements)
    expected = 'id;price;day\n01;"1,50 €";\n02;"2,75 €";01.02.2024\n'
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == expected
    assert get_cell_text(reading.take([1]), "id").to_dict() == {1: "02"}


def test_blanking_keeps_parquet_types_and_the_pandas_index(tmp_path):
    keys = pd.array([2**60 + 1, 2**60 + 2], "Int64")
    frame = pd.DataFrame({"key": keys}, index=pd.to_datetime(["2024-01-01", "2024-01-05"]))
    frame.to_parquet(tmp_path / "in.parquet")
    replacements = make_replacements((0, "key", None))
    write_copy(read(tmp_path / "in.parquet"), tmp_path / "out.parquet", replacements)
    frame.iloc[0, 0] = None
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame)


def test_parquet_copy_of_text_is_typed_only_where_nothing_is_lost(read_content, tmp_path):
    write_copy(read_content("a,b,c,d\n1.5,01,1.1,1\n2,02,1.10,2\n,03,2,ask\n"), tmp_path / "o.pq")
    assert pq.read_table(tmp_path / "o.pq").to_pydict() == {
        "a": [1.5, 2, None],
        "b": ["01", "02", "03"],
        "c": ["1.1", "1.10", "2"],
        "d": ["1", "2", "ask"],
    }


def test_reader_removes_the_formula_escape(tmp_path):
    frame = pd.DataFrame({"+name": ["+ve", "-ve", "'=x", "'tis", "@home"], "n": range(5)})
    write_table(frame, tmp_path / "t.csv")
    assert read(tmp_path / "t.csv").table.to_dict("list") == frame.to_dict("list")


def test_copy_never_replaces_its_source(read_content, tmp_path):
    with pytest.raises(InputError, match="is an input"):
        write_copy(read_content("a\n1\n"), tmp_path / "absent" / ".." / "table.csv")
