"""Parse and compare the text of cells that a spreadsheet may have rewritten in its locale."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa

from steadynet.exceptions import InputError
from steadynet.tables.copying import get_cell_text
from steadynet.tables.format import ColumnFormat, Reading
from steadynet.tables.parsing.categories import normalize_category
from steadynet.tables.parsing.column_chunk import ColumnChunk
from steadynet.tables.parsing.values import convert_to_numbers
from steadynet.utils.dataframes import as_frame

# The keys are results of `pandas.api.types.infer_dtype`.
_KINDS_BY_TYPE = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["timedelta64", "timedelta"], "number"),
    **dict.fromkeys(["datetime64", "datetime", "date"], "date"),
}
# A spreadsheet saves about 10 significant digits, or 3 to 6 in scientific notation.
_RELATIVE_TOLERANCE = 1e-8
_SCIENTIFIC_TOLERANCE = 5e-3
_SCIENTIFIC_PATTERN = re.compile(r"-?\d(?:[.,]\d+)?[eE][-+]?\d+")
_NUMERIC_PATTERN = re.compile(r"[-+]?[\d.,' ]+")
_BOOLEANS = {"0": False, "1": True}


def is_spreadsheet_conversion(text: str, original: str) -> bool:
    """Return whether a spreadsheet may have turned `original` into `text`, as 3.5 into 03. Mai."""
    if _NUMERIC_PATTERN.fullmatch(text):
        return re.sub(r"\D", "", text).strip("0") == re.sub(r"\D", "", original).strip("0")
    return text.startswith("#") or all(re.search(r"\d", item) for item in (text, original))


class ColumnCells:
    """One column of the audited table, against which the text in a findings file is interpreted.

    `decimal` is the decimal separator of the findings file, or None if it is unknown.
    """

    def __init__(self, source: Reading | pd.DataFrame, name: Hashable, decimal: str | None) -> None:
        self.name = name
        self.values = as_frame(source)[name]
        self.texts = get_cell_text(source, name).to_numpy(object, na_value="")
        formats = source.format.columns if isinstance(source, Reading) else ()
        self._type = pd.api.types.infer_dtype(getattr(self.values.dtype, "categories", self.values))
        kind = _KINDS_BY_TYPE.get(self._type, "text")
        unit = "s" if self._type.startswith("timedelta") else None
        default_format = ColumnFormat(str(name), kind, unit=unit)
        column_format = next((item for item in formats if item.name == name), default_format)
        decimal = decimal or column_format.decimal or "."
        self._format = replace(column_format, kind=kind, decimal=decimal)

    @cached_property
    def _rows_by_text(self) -> dict[Any, np.ndarray]:
        return pd.Series(self.texts).groupby(self.texts, sort=False).indices

    @cached_property
    def _rows_by_normalized_text(self) -> dict[Any, np.ndarray]:
        keys = np.array(list(map(_normalize_text, self.texts)), object)
        return pd.Series(keys).groupby(keys, sort=False).indices

    def find_rows(self, text: str) -> np.ndarray:
        """Return the positions of the cells that equal `text`, or else equal it when parsed."""
        if text in self._rows_by_text:
            return self._rows_by_text[text]
        if _normalize_text(text) in self._rows_by_normalized_text:
            return self._rows_by_normalized_text[_normalize_text(text)]
        if self._format.kind == "text":
            return np.empty(0, np.intp)
        return np.flatnonzero(self.values.isin(_list_interpretations(text, self._format)))

    def holds_text(self, position: int, text: str) -> bool:
        """Return whether the cell at `position` equals `text` in any locale."""
        original = self.texts[position]
        if normalize("NFC", text) == normalize("NFC", original):
            return True
        if not (re.search(r"\d", text) and re.search(r"\d", original)):
            return text.casefold() == original.casefold() and text.casefold() in ("true", "false")
        tolerance = _RELATIVE_TOLERANCE
        if _SCIENTIFIC_PATTERN.fullmatch(text):
            tolerance = _SCIENTIFIC_TOLERANCE
        for kind, unit in dict.fromkeys(
            [(self._format.kind, self._format.unit), ("number", None), ("date", None)]
        ):
            if kind == "text":
                continue
            column_format = replace(self._format, kind=kind, unit=unit)
            for value in _list_interpretations(text, column_format):
                for other in _list_interpretations(original, column_format):
                    margin = 0 if kind == "date" else tolerance * abs(other)
                    if value == other or (margin and abs(value - other) <= margin):
                        return True
        return False

    def parse_value(self, text: str) -> Any:
        """Return `text` as a value of the column's type, or raise InputError."""
        if self._format.kind == "text":
            return self._parse_text(text)
        if self._type == "integer" and re.fullmatch(r"-?\d+", text):
            return int(text)
        values = _list_interpretations(text, self._format)
        if not values:
            raise InputError(
                f"{text!r} is neither accept, reject, blank nor a {self._format.kind}, which the "
                f"column {self.name!r} holds"
            )
        if self._format.kind == "date":
            date = self._select_date(text, values)
            return date.date() if self._type == "date" else date
        # 1,250 is 1250 or 1.25. The range of the column decides, or else the file's locale.
        if len(values) > 1:
            low, high = pd.Series(convert_to_numbers(self.values)).quantile([0.01, 0.99])
            values = [value for value in values if low <= value <= high] or values
        return Decimal(repr(values[0])) if self._type == "decimal" else values[0]

    def _parse_text(self, text: str) -> Any:
        if self._type == "boolean":
            if normalize_category(text) not in _BOOLEANS:
                raise InputError(f"the column {self.name!r} holds true or false; got {text!r}")
            return _BOOLEANS[normalize_category(text)]
        # A spreadsheet drops the zeros of a code such as 01234, and capitalizes true and false.
        may_be_converted = text.isdigit() or text in ("TRUE", "FALSE")
        if may_be_converted or text in self._rows_by_text:
            return next(iter(self.values.iloc[self.find_rows(text)[:1]].dropna()), text)
        return text

    def _select_date(self, text: str, dates: Sequence[pd.Timestamp]) -> pd.Timestamp:
        is_dotted = re.match(r"\d+\.\d+\.", text)
        if len(dates) > 1 and not is_dotted and self._format.date_order not in ("dmy", "mdy"):
            raise InputError(f"the date {text!r} is ambiguous; write it as in 2024-Jan-31")
        date = dates[0]
        time_zone = getattr(self.values.dtype, "tz", None)
        if time_zone is None:
            return date.tz_localize(None)
        if re.search(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d:?\d*)$", text):
            return pd.Timestamp(text).tz_convert(time_zone)
        return date.tz_localize(time_zone, ambiguous=True, nonexistent="shift_forward")


def _normalize_text(text: str) -> str:
    return normalize_category(re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", text))


def _list_interpretations(text: str, column_format: ColumnFormat) -> list[Any]:
    """Parse `text` with each decimal separator or date order, that of `column_format` first."""
    if column_format.kind == "date":
        first_order = "dmy" if re.match(r"\d\d?\.", text) else column_format.date_order
        orders = [first_order or "mdy", "dmy", "mdy"]
        formats = [replace(column_format, date_order=order, time_zone=None) for order in orders]
    else:
        formats = [column_format, *(replace(column_format, decimal=mark) for mark in ".,")]
    chunk = ColumnChunk(pa.array([text]), ())
    values = [chunk.convert_values(item).values[0].as_py() for item in dict.fromkeys(formats)]
    convert = pd.Timestamp if column_format.kind == "date" else float
    return list(dict.fromkeys(convert(value) for value in values if value is not None))
