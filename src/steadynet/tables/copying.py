"""Copy a table with some cells replaced, leaving every other cell as it was read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.tables.cell_formatting import CellExample, format_cells
from steadynet.tables.format import ColumnFormat, Reading
from steadynet.tables.parsing.arrow_strings import trim_whitespace
from steadynet.tables.writing import convert_to_arrow, convert_to_text, is_parquet, table_writer
from steadynet.utils.files import FilePath, check_output_paths

_SAMPLE_CELLS = 200


class _ColumnReplacements(NamedTuple):
    """The new `values` of a column by row position. None blanks a cell."""

    name: Any
    positions: np.ndarray
    values: list[Any]


def get_cell_text(source: Reading | pd.DataFrame, column: Any) -> pd.Series:
    """Return the trimmed text of the original cells of `column`, missing where one is empty."""
    cells = _get_original(source)[column]
    text = trim_whitespace(convert_to_text(convert_to_arrow(cells)))
    return text.to_pandas().set_axis(cells.index).rename(column)


def replace_cells(
    source: Reading | pd.DataFrame, replacements: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return a copy of `Reading.original`, or of a DataFrame, with some cells replaced.

    Parameters
    ----------
    source : Reading or DataFrame
    replacements : DataFrame, optional
        `position` (of the row, from 0), `column` and `value`. A missing value blanks the cell. In
        a column of text, a number or a date is written in the format of the other cells.

    Examples
    --------
    >>> replacements = pd.DataFrame({"position": [0], "column": ["key"], "value": [None]})
    >>> replace_cells(pd.DataFrame({"key": [7, 2**60 + 1]}), replacements)["key"].tolist()
    [<NA>, 1152921504606846977]
    """
    copy = _get_original(source).copy()
    for name, positions, values in _group_by_column(replacements):
        if pd.api.types.infer_dtype(copy[name].dropna()[:_SAMPLE_CELLS].tolist()) == "string":
            values = format_replacements(source, name, positions, values)
        is_arrow = isinstance(copy[name].dtype, pd.ArrowDtype)
        replace_values = _replace_arrow_values if is_arrow else _replace_pandas_values
        copy[name] = replace_values(copy[name], positions, values)
    return copy


def restore_unreadable_cells(
    table: pd.DataFrame, unreadable: pd.DataFrame, replacements: pd.DataFrame
) -> None:
    """Write to `table` the text of each cell in `Reading.unreadable` that has no replacement."""
    for name, cells in unreadable.groupby("column", sort=False):
        texts = table.index.to_series().map(cells.set_index("row")["text"]).to_numpy(object)
        is_restored = pd.notna(texts)
        is_restored[replacements["position"][replacements["column"] == name]] = False
        if is_restored.any():
            table[name] = table[name].astype(object).mask(is_restored, texts)


def format_replacements(
    source: Reading | pd.DataFrame, column: Any, positions: np.ndarray, values: list[Any]
) -> list[str | None]:
    """Return `values` as text in the style of the cells of `column` that are not at `positions`."""
    parsed = (source.table if isinstance(source, Reading) else source)[column]
    rows = np.setdiff1d(np.flatnonzero(parsed.notna()), positions, assume_unique=True)
    rows = rows[:: len(rows) // _SAMPLE_CELLS + 1]
    texts = get_cell_text(_get_original(source)[[column]].iloc[rows], column).fillna("")
    examples = list(map(CellExample, texts, parsed.iloc[rows]))
    formats = source.format.columns if isinstance(source, Reading) else ()
    default_format = ColumnFormat(str(column), "text")
    column_format = next((item for item in formats if item.name == column), default_format)
    return format_cells(values, column_format, examples)


def write_copy(
    source: Reading | pd.DataFrame, path: FilePath, replacements: pd.DataFrame | None = None
) -> None:
    """Write `replace_cells(source, replacements)` to `path`, which must not be the source file.

    A copy of a semicolon-separated file keeps that separator, which tells readers its locale.
    In a Parquet copy of a text file, a column is typed if that loses nothing, and text otherwise.
    """
    copy = replace_cells(source, replacements)
    separator = ","
    names = [str(name) for name in copy.columns]
    metadata = None
    if isinstance(source, Reading) and (origin := source.origin):
        check_output_paths([path], [origin.path])
        separator = ";" if source.format.separator == ";" else ","
        metadata = origin.parquet_metadata
        header = [origin.header.get(name, name) for name in names]
        if not is_parquet(path) or (all(header) and len(set(header)) == len(header)):
            names = header
        if is_parquet(path) and source.format.file_type != "parquet":
            _restore_types(copy, source, replacements)
    table = pa.table([convert_to_arrow(cells) for _, cells in copy.items()], names=names)
    with table_writer(path, separator=separator) as write:
        write(table.replace_schema_metadata(metadata))


def _get_original(source: Reading | pd.DataFrame) -> pd.DataFrame:
    if not isinstance(source, Reading):
        return source
    return source.original if source.original.shape[1] else source.table


def _group_by_column(replacements: pd.DataFrame | None) -> Iterator[_ColumnReplacements]:
    if replacements is not None:
        for name, group in replacements.groupby("column", sort=False, observed=True):
            values = [None if pd.isna(value) else value for value in group["value"].tolist()]
            yield _ColumnReplacements(name, group["position"].to_numpy(np.intp), values)


def _replace_arrow_values(column: pd.Series, positions: np.ndarray, values: list[Any]) -> Any:
    cells = convert_to_arrow(column)
    is_dictionary = pa.types.is_dictionary(cells.type)
    if is_dictionary:
        cells = cells.dictionary_decode()
    new_cells = pa.array(values)
    if new_cells.null_count == len(values):
        new_cells = pa.nulls(len(values), cells.type)
    elif pa.types.is_duration(cells.type) or pa.types.is_time(cells.type):
        microseconds = pc.round(pc.multiply(new_cells, 1e6)).cast(pa.int64())
        is_time = pa.types.is_time(cells.type)
        new_cells = microseconds.cast(pa.time64("us") if is_time else pa.duration("us"))
    elif pa.types.is_integer(cells.type):
        try:
            new_cells = new_cells.cast(cells.type)
        except pa.ArrowInvalid:  # A value is fractional or out of range.
            cells = cells.cast(pa.float64(), safe=False)
    indices = np.arange(len(cells))
    indices[positions] = len(cells) + np.arange(len(positions))
    cells = pa.concat_arrays([cells, new_cells.cast(cells.type, safe=False)]).take(indices)
    return pd.arrays.ArrowExtensionArray(cells.dictionary_encode() if is_dictionary else cells)


def _replace_pandas_values(column: pd.Series, positions: np.ndarray, values: list[Any]) -> Any:
    present_values = [value for value in values if value is not None]
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(
            pd.Index(present_values).unique().difference(column.cat.categories)
        )
    elif column.dtype.kind in "iu" and not all(float(x).is_integer() for x in present_values):
        column = column.astype(np.float64)
    elif column.dtype.kind in "iu" and not all(_is_in_range(x, column) for x in present_values):
        column = column.astype("Int64")
    elif column.dtype.kind in "iub":
        column = column.convert_dtypes()  # A nullable type keeps integers above 2**53 exact.
    elif column.dtype.kind == "m":
        values = list(pd.to_timedelta(values, unit="s"))
    cells = column.array.copy()
    cells[positions] = pd.array(values, dtype=column.dtype)
    return cells


def _is_in_range(value: Any, column: pd.Series) -> bool:
    limits = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
    return limits.min <= value <= limits.max


def _restore_types(copy: pd.DataFrame, reading: Reading, replacements: pd.DataFrame | None) -> None:
    """Replace, in place, the text columns of `copy` that their parsed values represent fully."""
    parsed = replace_cells(reading.table, replacements)
    for column in reading.format.columns:
        if column.name not in copy:
            continue
        text = get_cell_text(copy, column.name)
        copy[column.name] = copy[column.name].mask(copy[column.name] == "")
        if column.kind not in ("number", "date") or column.unit:
            continue
        values = parsed[column.name]
        unreadable_rows = reading.unreadable["row"][reading.unreadable["column"] == column.name]
        has_unreadable = (values.isna() & text.notna())[unreadable_rows].any()
        is_zero_padded = column.kind == "number" and text.str.match(r"[-+]?0\d|\+").any()
        is_one_to_one = values.nunique() == text[values.notna()].nunique()
        if is_one_to_one and not (has_unreadable or is_zero_padded):
            copy[column.name] = values
