"""Convert a report's tables to the text that the HTML template shows."""

import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_integer, is_number

from steadynet.report.components import MAX_TABLE_ROWS, Interval, Table, format_truncation_note
from steadynet.utils.formatting import format_number, sanitize_text

_MAX_CELL_LENGTH = 80
_MAX_LONG_TEXT_LENGTH = 400
_LONG_TEXT_COLUMNS = ("reason", "message")
_BADGE_COLUMNS = ("kind", "standing")


class FormattedCell(NamedTuple):
    """The text of a cell, and an optional `detail` that is shown below it in a smaller font."""

    text: str
    detail: str = ""


class FormattedColumn(NamedTuple):
    """A column as text. `filter_values` are the entries of its drop-down, if it has one."""

    header: str
    css_class: str
    cells: list[FormattedCell]
    filter_values: list[str]


class FormattedTable(NamedTuple):
    """The columns of a table, and the note that is shown below it."""

    columns: list[FormattedColumn]
    note: str


def format_table(table: Table) -> FormattedTable:
    """Format the first `MAX_TABLE_ROWS` rows of `table`. The note mentions any truncation."""
    frame = table.frame.head(MAX_TABLE_ROWS)
    columns = []
    for name, values in frame.items():
        is_exact = name in table.exact_columns
        max_length = _MAX_LONG_TEXT_LENGTH if name in _LONG_TEXT_COLUMNS else _MAX_CELL_LENGTH
        cells = [_format_cell(value, is_exact, max_length) for value in values]
        has_filter = name in table.filter_columns
        column = FormattedColumn(
            header=str(name).removeprefix("n_").replace("_", " "),
            css_class=_get_css_class(values),
            cells=cells,
            filter_values=sorted({cell.text for cell in cells}) if has_filter else [],
        )
        columns.append(column)
    truncation_note = format_truncation_note(len(frame), len(table.frame), "lines")
    return FormattedTable(columns, table.note + truncation_note)


def _get_css_class(column: pd.Series) -> str:
    if column.name in _BADGE_COLUMNS:
        return "badge"
    if column.name in _LONG_TEXT_COLUMNS:
        return "long-text"
    has_numbers = any(is_number(value) or isinstance(value, Interval) for value in column.dropna())
    return "number" if has_numbers and column.dtype != bool else ""


def _format_cell(value: Any, is_exact: bool, max_length: int) -> FormattedCell:
    if not isinstance(value, Interval):
        return FormattedCell(_format_value(value, is_exact, max_length))
    text, lower, upper = map(_format_value, value)
    return FormattedCell(text, detail=f"{lower} to {upper}" if lower != upper else "")


def _format_value(value: Any, is_exact: bool = False, max_length: int = _MAX_CELL_LENGTH) -> str:
    """Return a scalar as text. Numbers are rounded unless `is_exact`."""
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool | np.bool_) and not is_exact:
        return "yes" if value else "no"
    if isinstance(value, int | float | np.number):
        text = str(value).removesuffix(".0") if is_exact else format_number(float(value))
        if not is_integer(value) and abs(float(value)) < 10_000:
            # A four-digit float may be a year, which has no thousands separator.
            text = text.replace(",", "")
        return text
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return sanitize_text(value, max_length)
