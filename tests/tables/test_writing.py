"""Writing CSV and Parquet files."""

import csv
import errno

import pandas as pd
import pytest

from steadynet import InputError, read
from steadynet.tables.generated import houses
from steadynet.tables.writing import table_writer, write_table
from steadynet.utils.files import write_atomically


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.parquet"])
def test_table_written_in_batches_round_trips(tmp_path, name):
    table = houses(200).astype({"sold": "M8[us]"})
    with table_writer(tmp_path / name) as write:
        write(table[:0])
        write(table[:150])
        write(table[150:])
    pd.testing.assert_frame_equal(read(tmp_path / name).table, table, check_exact=True)


def test_formulas_are_escaped_with_an_apostrophe(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\uff1d1"]
    non_formulas = ["-2.5", "+44", "-", "a=b", 'say "a;b",\nc']
    write_table(pd.DataFrame({"=name": formulas + non_formulas}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as stream:
        cells = [cell for (cell,) in csv.reader(stream)]
    assert cells == [f"'{cell}" for cell in ["=name", *formulas]] + non_formulas


def test_os_error_names_the_output_path(tmp_path):
    with (
        pytest.raises(InputError, match=r"m\.steady\. No space"),
        write_atomically(tmp_path / "m.steady"),
    ):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_failed_write_preserves_the_existing_file(write_file):
    path = write_file("old")
    with pytest.raises(ValueError, match="Expected the columns"), table_writer(path) as write:
        write(pd.DataFrame({"a": [1]}))
        write(pd.DataFrame({"b": [1]}))
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
