"""The public functions that read a table from a file."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from steadynet.exceptions import DataLossWarning
from steadynet.tables.format import Reading
from steadynet.tables.reading import sources
from steadynet.tables.reading.options import ReadOptions
from steadynet.tables.reading.table_reader import TableReader
from steadynet.utils.files import FilePath

__all__ = ["Reading", "read", "read_chunks", "read_table"]


def read(path: FilePath, *, like: Any = None, keep: Iterable[str] = (), **options: Any) -> Reading:
    """Read a table, with its format, its line numbers and notes on what was inferred.

    Parameters
    ----------
    path : path or "-"
        Delimited text, JSON Lines, a workbook or Parquet, optionally compressed, or a directory of
        Parquet files. "-" is standard input.
    like : Reading, Format or fitted Steady model, optional
        The training format. Its columns keep their kinds, and it resolves ambiguities in this file.
    keep : list of str
        Columns to also return unparsed, in `Reading.verbatim`.
    **options
        Each overrides an inference of the reader; None means "infer".

        - encoding : str, such as "cp1250".
        - separator : one character, or "tab". "space" selects whitespace-aligned columns.
        - quote : '"', "'", or "" for none.
        - sheet : a name, or a 0-based index.
        - header : whether the table starts with exactly one row of column names.
        - skip_rows : the number of lines above the table.
        - skip_footer : the number of rows below the table, excluding empty rows.
        - decimal : "." or ","; the other one is the thousands separator.
        - date_order : "dmy", "mdy" or "ymd".
        - missing : the missing-value tokens, which replace the defaults.
        - kinds : a dict of column to "number", "date" or "text".

    Raises
    ------
    InputError
        If the file is missing, empty, corrupt or exceeds the size limits.

    Warns
    -----
    DataLossWarning
        Once for each note about something that was dropped, merged or guessed.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "prices.csv")
    >>> _ = path.write_text("Prices\\ntown;price\\nAyr;1.250,50\\nHull;ask\\nRye;980\\n")
    >>> reading = read(path)
    >>> reading.table["price"].tolist(), reading.line_numbers.tolist()
    ([1250.5, nan, 980.0], [3, 4, 5])
    >>> reading.unreadable.values.tolist()
    [[1, 'price', 'ask']]
    """
    return _read_whole(path, like, options | {"keep": keep}, keep_original=True)


def read_table(path: FilePath, **options: Any) -> pd.DataFrame:
    """Read a table as a DataFrame: ``read(path, **options).table``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "rates.csv")
    >>> _ = path.write_text("year,rate\\n2023,4.5%\\n2024,n/a\\n")
    >>> read_table(path)["rate"].tolist()
    [4.5, nan]
    """
    return _read_whole(path, options.pop("like", None), options, keep_original=False).table


def read_chunks(
    path: FilePath, *, like: Any = None, keep: Iterable[str] = (), **options: Any
) -> Iterator[Reading]:
    """Read a file of any length in bounded memory. The parameters are those of `read`.

    A first pass infers the formats, so the concatenated chunks equal the result of `read`, index
    included, and an invalid file raises before the first chunk. Each chunk has the notes of the
    whole file, and one on the unreadable cells up to its end.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "sizes.csv")
    >>> _ = path.write_text("size\\n50\\n70\\n")
    >>> sum(len(chunk) for chunk in read_chunks(path))
    2
    """
    read_options = ReadOptions.from_keywords(like, options | {"keep": keep})
    with sources.open_input(path, in_memory=False) as source:
        reader = TableReader(path, source, read_options, in_memory=False)
        reader.infer_formats(reader.iter_record_batches())
        _warn(path, reader.notes.to_list(only_warnings=True), stacklevel=3)
        first_row = 0
        for batch in reader.iter_record_batches():
            if batch.block.n_rows:
                yield reader.build_reading([batch], first_row, keep_original=True)
                first_row += batch.block.n_rows
        _warn(path, reader.describe_unreadable_cells(), stacklevel=3)


def _read_whole(
    path: FilePath, like: Any, options: dict[str, Any], *, keep_original: bool
) -> Reading:
    read_options = ReadOptions.from_keywords(like, options)
    with sources.open_input(path, in_memory=True) as source:
        reader = TableReader(path, source, read_options, in_memory=True)
        for keep_text in (keep_original, True):
            batches = list(reader.iter_record_batches(keep_text=keep_text))
            if reader.infer_formats(batches):
                break
        reading = reader.build_reading(batches, first_row=0, keep_original=keep_original)
    messages = reader.notes.to_list(only_warnings=True) + reader.describe_unreadable_cells()
    _warn(path, messages, stacklevel=4)
    return reading


def _warn(path: FilePath, messages: list[str], stacklevel: int) -> None:
    for message in messages:
        warnings.warn(f"{sources.describe_path(path)}: {message}", DataLossWarning, stacklevel)
