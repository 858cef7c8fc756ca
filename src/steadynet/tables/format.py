"""The result of reading a file: the table, its provenance and the detected file format."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from steadynet.utils.validation import make_unknown_column_error


@dataclass(frozen=True)
class ColumnFormat:
    """The format of one column. An attribute is None if the file does not determine it.

    Attributes
    ----------
    name : str
    kind : {"number", "date", "text", "empty"}
    decimal : {".", ","} or None
        The decimal separator of a numeric column. The other one is the thousands separator.
    date_order : {"dmy", "mdy", "ymd"} or None
        The order of day, month and year in a date column.
    unit : str or None
        The currency symbol or unit of the numbers, such as "%" or "kg". Times of day and
        durations have the unit "s". A date column with the unit "days" accepts days since 1970.
    na_is_text : bool
        Whether "NA" in a text column is a value, such as the country code of Namibia.
    is_fraction : bool
        Whether the numbers lie between -1 and 1 and have no unit, so that a later 12% is 0.12.
    time_zone : str or None
        The zone of a date column whose cells have one, such as "Europe/Berlin" or "+09:00".
    max_year : int or None
        The latest year that a two-digit year can denote.
    """

    name: str
    kind: str
    decimal: str | None = None
    date_order: str | None = None
    unit: str | None = None
    na_is_text: bool = False
    is_fraction: bool = False
    time_zone: str | None = None
    max_year: int | None = None


@dataclass(frozen=True)
class Format:
    """The format of a file. A model stores it, to parse new files like its training file.

    Attributes
    ----------
    file_type : {"text", "json", "workbook", "parquet"}
    encoding, separator : str or None
        For a text file. The separator " " denotes whitespace-aligned columns.
    sheet : str or None
        For a workbook.
    header : bool
        Whether the file has a header row.
    columns : tuple of ColumnFormat
        In file order.
    missing : tuple of str or None
        The missing-value tokens that were passed to replace the defaults.
    """

    file_type: str = "text"
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: bool = True
    columns: tuple[ColumnFormat, ...] = ()
    missing: tuple[str, ...] | None = None


def make_unreadable_frame(
    rows: ArrayLike = (), columns: Iterable[str] = (), texts: Iterable[str] = ()
) -> pd.DataFrame:
    """Return a DataFrame with the columns and dtypes of `Reading.unreadable`."""
    return pd.DataFrame(
        {
            "row": np.asarray(rows, dtype=np.int64),
            "column": pd.array(list(columns), dtype="str"),
            "text": pd.array(list(texts), dtype="str"),
        }
    )


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a faithful copy of a file needs besides its cells.

    `path` is absolute. `header` maps each column name to its spelling in the file.
    """

    path: str
    header: dict[str, str]
    parquet_metadata: dict[bytes, bytes] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """A table read from a file, with its format and source line numbers.

    Attributes
    ----------
    table : DataFrame
        The index starts at 0. Columns are numeric, datetime64 or str.
    format : Format
    line_numbers : ndarray of int, shape (n_rows,)
        The 1-based line on which each row starts; for a workbook, the row number in the sheet.
    notes : list of str
        The reader's inferences, each with the option that overrides it.
    unreadable : DataFrame
        Cells that parse neither as their column's kind nor as a missing-value token: `row`
        (the index label), `column` and `text`. They are missing in `table`.
    verbatim : DataFrame
        The columns named by the option `keep`, as unparsed strings.
    original : DataFrame
        Every column of the file, unparsed: the text of a text file or workbook, and the stored
        types of Parquet. The dtypes are `pandas.ArrowDtype`.
    origin : Origin or None

    Examples
    --------
    >>> reading = Reading(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), Format(), np.array([2, 3]))
    >>> reading.drop("a").take([1]).line_numbers
    array([3])
    """

    table: pd.DataFrame
    format: Format
    line_numbers: np.ndarray
    notes: list[str] = field(default_factory=list)
    unreadable: pd.DataFrame = field(default_factory=make_unreadable_frame)
    verbatim: pd.DataFrame = field(default_factory=pd.DataFrame)
    original: pd.DataFrame = field(default_factory=pd.DataFrame)
    origin: Origin | None = None

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        n_rows, n_columns = self.table.shape
        return f"<Reading: {n_rows} rows, {n_columns} columns, {len(self.notes)} notes>"

    def drop(self, columns: str | Iterable[str]) -> Self:
        """Return a copy without `columns`. Its `format` still describes the whole file."""
        names = [columns] if isinstance(columns, str) else list(columns)
        for name in names:
            if name not in self.table.columns:
                raise make_unknown_column_error(name, self.table.columns)
        unreadable = self.unreadable[~self.unreadable["column"].isin(names)]
        return replace(
            self,
            table=self.table.drop(columns=names),
            unreadable=unreadable.reset_index(drop=True),
            original=self.original.drop(columns=names, errors="ignore"),
        )

    def take(self, positions: ArrayLike) -> Self:
        """Return the rows selected by integer `positions` or a mask, with their index labels."""
        selection = np.asarray(positions)
        is_mask = selection.dtype == bool
        row_indices = np.flatnonzero(selection) if is_mask else selection.astype(np.intp)
        table = self.table.iloc[row_indices]
        unreadable = self.unreadable[self.unreadable["row"].isin(table.index)]
        return replace(
            self,
            table=table,
            line_numbers=self.line_numbers[row_indices],
            unreadable=unreadable.reset_index(drop=True),
            verbatim=self.verbatim.iloc[row_indices] if self.verbatim.shape[1] else self.verbatim,
            original=self.original.iloc[row_indices] if self.original.shape[1] else self.original,
        )
