"""Write tables as CSV or Parquet, atomically and with spreadsheet formulas escaped."""

import codecs
import gzip
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.exceptions import InputError
from steadynet.utils.files import FilePath, write_atomically

# Leading apostrophes are matched too, so that escaping is reversible for text that has them.
_FORMULA_PATTERN = r"^'*(?:[\t\r]|[\s\p{Z}]*[-=+@\x{ff0d}\x{ff1d}\x{ff0b}\x{ff20}])"
_SIGNED_NUMBER_PATTERN = r"^'* *(?:[-+][$€£¥]?\.?\d[\d.,]*(?:[eE][-+]?\d+)?(?: ?[%$€£¥])?|-+) *$"
_BATCH_ROWS = 65_536

_Table: TypeAlias = pd.DataFrame | pa.Table


def write_table(frame: pd.DataFrame, path: FilePath | None) -> None:
    """Write a table without its index. See `table_writer` for the formats.

    Examples
    --------
    >>> write_table(pd.DataFrame({"note": ["=1+1"], "change": [-2.5]}), "-")
    note,change
    '=1+1,-2.5
    """
    with table_writer(path) as write:
        write(frame)


@contextmanager
def table_writer(
    path: FilePath | None, *, separator: str = ",", byte_order_mark: bool = False
) -> Iterator[Callable[[_Table], None]]:
    """Yield a function that appends rows to `path`. The file is created only on success.

    Parameters
    ----------
    path : path, "-" or None
        The suffixes .parquet and .pq select Parquet, .tsv selects tabs, and a further .gz
        compresses text. The default is UTF-8 CSV; "-" and None write it to standard output. In
        text files, a value that a spreadsheet would evaluate as a formula is prefixed with an
        apostrophe, which the reader removes.
    separator : {",", ";"}
        The separator of a CSV file.
    byte_order_mark : bool
        Whether a text file starts with one. Excel needs it to recognise UTF-8.

    Examples
    --------
    >>> with table_writer("-") as write:
    ...     write(pd.DataFrame({"x": [1]}))
    ...     write(pd.DataFrame({"x": [2]}))
    x
    1
    2
    """
    if path is None or os.fspath(path) == "-":
        yield _make_text_writer(_write_to_stdout, separator)
        return
    check_table_path(path)
    name = Path(path).name.lower()
    with write_atomically(path) as temporary_path, ExitStack() as stack:
        if is_parquet(path):
            yield _make_parquet_writer(temporary_path, stack)
        else:
            stream: Any = stack.enter_context(temporary_path.open("wb"))
            if name.endswith(".gz"):
                stream = stack.enter_context(gzip.GzipFile("", "wb", 3, stream, mtime=0))
            separator = "\t" if ".tsv" in Path(name).suffixes else separator
            if byte_order_mark:
                stream.write(codecs.BOM_UTF8)
            yield _make_text_writer(stream.write, separator)


def check_table_path(path: FilePath) -> None:
    """Raise InputError if the suffix of `path` names a format that cannot be written."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".zip", ".bz2", ".xz"):
        raise InputError(
            f"Cannot write {path}: {suffix} output is not supported. Use a .csv, .csv.gz or "
            ".parquet suffix."
        )


def is_parquet(path: FilePath) -> bool:
    """Return whether the suffix of `path` selects Parquet output."""
    return Path(path).suffix.lower() in (".parquet", ".pq")


def _write_to_stdout(content: pa.Buffer) -> None:
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:  # A notebook's stdout accepts only str.
        sys.stdout.write(content.to_pybytes().decode())


def convert_to_arrow(column: pd.Series) -> pa.Array:
    """Return `column` as one Arrow array. Python objects of mixed types become strings."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    try:
        cells = pa.array(column)
    except (pa.ArrowException, OverflowError):
        cells = pa.array(column.map(str, na_action="ignore"))
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells


def convert_to_text(cells: pa.Array) -> pa.Array:
    """Return cells of any type as the strings that a text file would hold. Nulls stay null."""
    data_type = cells.type
    if pa.types.is_dictionary(data_type):
        return convert_to_text(cells.dictionary_decode())
    if pa.types.is_duration(data_type) or isinstance(data_type, pa.BaseExtensionType):
        return pa.array(cells.to_pandas().astype(object).map(str, na_action="ignore"), pa.string())
    try:
        text = cells.cast(pa.string())
    except pa.ArrowException:  # A nested type, or bytes that are not UTF-8.
        format_cell: Any = bytes.hex if "binary" in str(data_type).partition("<")[0] else str
        values = [None if value is None else format_cell(value) for value in cells.to_pylist()]
        return pa.array(values, pa.string())
    if pa.types.is_boolean(data_type):
        return pc.utf8_capitalize(text)
    if pa.types.is_timestamp(data_type):
        text = pc.replace_substring_regex(text, r"\.0+(Z|[-+]\d+)?$", r"\1")
        return pc.replace_substring_regex(text, " 00:00:00$", "")
    return text


def unescape_formulas(text: pa.Array) -> pa.Array:
    """Remove the apostrophe that the writer puts before a formula."""
    if text.type != pa.string() or not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    is_escaped = pc.and_(pc.starts_with(text, "'"), _match_formulas(text))
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(text, 1), text)


def _match_formulas(text: pa.Array) -> pa.Array:
    return pc.and_not(
        pc.match_substring_regex(text, _FORMULA_PATTERN),
        pc.match_substring_regex(text, _SIGNED_NUMBER_PATTERN),
    )


def _convert_to_table(frame: _Table) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame
    columns = [convert_to_arrow(column) for _, column in frame.items()]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _make_parquet_writer(path: Path, stack: ExitStack) -> Callable[[_Table], None]:
    import pyarrow.parquet as pq

    writer = None

    def write(frame: _Table) -> None:
        nonlocal writer
        table = _convert_to_table(frame)
        if writer is None:
            writer = stack.enter_context(pq.ParquetWriter(path, table.schema))
        writer.write_table(table.cast(writer.schema))

    return write


def _make_text_writer(
    write_bytes: Callable[[Any], object], separator: str
) -> Callable[[_Table], None]:
    column_names: list[str] | None = None

    def write_rows(columns: list[pa.Array]) -> None:
        fields = [_format_fields(column) for column in columns]
        # Readers skip empty lines, so a missing value in a single-column table is quoted.
        fields = [column.fill_null('""' if len(fields) == 1 else "") for column in fields]
        rows = pc.binary_join_element_wise(*fields, separator)
        lines = pc.binary_join_element_wise(rows, "", "\n")
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")
        write_bytes(joined[0].as_buffer())

    def write(frame: _Table) -> None:
        nonlocal column_names
        table = _convert_to_table(frame)
        if column_names is None:
            column_names = table.column_names
            write_rows([pa.array([name]) for name in column_names])
        if table.column_names != column_names:
            raise ValueError(f"Expected the columns {column_names}, but got {table.column_names}.")
        for batch in table.to_batches(_BATCH_ROWS):
            write_rows(batch.columns)

    return write


def _format_fields(column: pa.Array) -> pa.Array:
    """Return `column` as escaped and quoted CSV fields; nulls stay null."""
    text = convert_to_text(column)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text
    text = pc.if_else(_match_formulas(text), pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    # Quote on every common separator, because a spreadsheet splits on the one of its locale.
    return pc.if_else(pc.match_substring_regex(text, '[",;\t\r\n]'), quoted, text)
