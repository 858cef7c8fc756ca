"""Convert in-memory columns of any dtype to numbers or days since 1970, as a file's are."""

import datetime
import re
import warnings
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from steadynet.exceptions import DataLossWarning, InputError
from steadynet.tables.format import ColumnFormat
from steadynet.tables.parsing.column_chunk import ColumnChunk
from steadynet.tables.parsing.inference import FormatHints, InferredFormat, infer_column_formats
from steadynet.tables.parsing.times import SECONDS_PER_DAY as SECONDS_PER_DAY
from steadynet.utils.dataframes import Factorization, factorize_values

# Up to this row count, a Python loop is faster than the overhead of a vectorized call.
SCALAR_PATH_MAX_ROWS = 32

_EPOCH = datetime.datetime(1970, 1, 1)
_NUMBER_SAMPLE_SIZE = 1000
_NUMBER_FORMAT = ColumnFormat("", "number")
# The common forms that the scalar path converts. Any other cell goes to the vectorized parsers.
_SIMPLE_AMOUNT = re.compile(
    r"(?P<currency>[$€£]?)(?P<digits>(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?)(?P<percent>%?)",
    re.ASCII,
)
_SIMPLE_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]((?:19|20)\d\d)", re.ASCII)
_DATE_FORMAT = ColumnFormat("", "date", unit="days")


def is_missing_value(value: Any) -> bool:
    """Return whether a scalar is None, NaN, NaT, NA or a whitespace-only string."""
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def factorize_unless_short(values: Any) -> Factorization:
    """Factorize `values`. A short array is not deduplicated, which would cost more than it saves.

    Missing values may get the code -1, so callers append their result for a missing value.
    """
    is_short_array = isinstance(values, np.ndarray) and len(values) <= SCALAR_PATH_MAX_ROWS
    if is_short_array and values.dtype.kind in "Of":
        return Factorization(np.arange(len(values)), list(values))
    return factorize_values(values)


def convert_to_arrow(values: Any) -> pa.Array:
    """Return a Series or 1-D array as an Arrow array. Python objects become their text."""
    with suppress(pa.ArrowException, TypeError, ValueError):
        cells = pa.array(
            values, None if values.dtype.kind in "iufmM" else pa.string(), from_pandas=True
        )
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    codes, uniques = factorize_unless_short(values)
    texts = pa.array([_format_cell(value) for value in uniques], pa.string())
    return texts.take(pa.array(codes, mask=codes < 0))


def _format_cell(value: Any) -> str | None:
    if is_missing_value(value):
        return None
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds():.6f} s"
    if isinstance(value, float):
        value = str(value).removesuffix(".0")
    text = str(value.start_time if isinstance(value, pd.Period) else value)
    return text.encode(errors="replace").decode()  # Arrow rejects a lone surrogate.


def infer_formats(
    columns: dict[Hashable, pd.Series], kinds: dict[Hashable, str]
) -> dict[Hashable, InferredFormat]:
    """Infer the format of each of `columns`, as the file reader does. `kinds` has overrides."""
    results = {}
    type_counts = {}
    format_kinds = {}
    names = {column: str(index) for index, column in enumerate(columns)}
    for column, values in columns.items():
        if values.dtype.kind in "iufc" and kinds.get(column, "number") == "number":
            # Typed numbers have no text to interpret. A sample tells whether they are fractions.
            magnitudes = np.abs(convert_to_numbers(values)[:_NUMBER_SAMPLE_SIZE])
            is_fraction = not (magnitudes > 1).any() and bool(magnitudes[magnitudes < 1].any())
            column_format = ColumnFormat(str(column), "number", is_fraction=is_fraction)
            results[column] = InferredFormat(column_format, "float64", [])
            continue
        if column in kinds or isinstance(values.dtype, pd.CategoricalDtype):
            format_kinds[names[column]] = kinds.get(column, "text")
        type_counts[names[column]] = ColumnChunk(convert_to_arrow(values)).type_counts
    inferred = infer_column_formats(type_counts, FormatHints(kinds=format_kinds))
    for column, name in names.items():
        if result := inferred.get(name):
            results[column] = result._replace(format=replace(result.format, name=str(column)))
    return {column: results[column] for column in columns}


def infer_format(name: Hashable, values: pd.Series) -> InferredFormat:
    """Infer the format of one column."""
    return infer_formats({name: values}, {})[name]


def _parse_cells(values: Any, training: ColumnFormat) -> tuple[np.ndarray, ColumnFormat]:
    """Return `values` parsed like a file's column with the format `training`, and their format."""
    name = training.name
    chunk = ColumnChunk(convert_to_arrow(values))
    hints = FormatHints(training_formats={name: training})
    inferred = infer_column_formats({name: chunk.type_counts}, hints)[name]
    for note in inferred.notes:
        if note.is_warning and name:
            warnings.warn(note.describe(name), DataLossWarning, stacklevel=2)
    counts = chunk.type_counts
    if name and training.kind == "number" and counts["date"] == counts["non-null"] > 1:
        raise InputError(
            f"Column {name!r} holds dates, but must hold numbers, such as elapsed days."
        )
    parsed = chunk.convert_values(inferred.format).values
    return parsed.to_numpy(zero_copy_only=False), inferred.format


def convert_to_numbers(values: Any, training: ColumnFormat = _NUMBER_FORMAT) -> np.ndarray:
    """Return a Series or 1-D array as float64, with NaN for missing and non-numeric values.

    Examples
    --------
    >>> convert_to_numbers(pd.Series(["$1,137.50", "?", 2])).tolist()
    [1137.5, nan, 2.0]
    """
    if values.dtype.kind == "c":
        raise InputError(
            "Complex data not supported. Pass the real and imaginary parts as separate columns."
        )
    if values.dtype.kind in "biuf":
        if isinstance(values, np.ndarray):
            return values.astype(np.float64, copy=False)
        if isinstance(values.dtype, np.dtype):  # `na_value` would cost a scan for missing values.
            return values.to_numpy(np.float64)
        return values.to_numpy(np.float64, na_value=np.nan)
    if isinstance(values, np.ndarray) and len(values) <= SCALAR_PATH_MAX_ROWS:
        with suppress(ValueError):
            return _convert_simple_amounts(values, training)
    if values.dtype != object:
        return _parse_cells(values, training)[0].astype(np.float64)
    # A number among strings bypasses the parser, which could take its point for a thousands mark.
    codes, uniques = factorize_unless_short(values)
    numbers = np.array([*map(_convert_real, uniques), np.nan])
    pending = [
        i for i in np.flatnonzero(np.isnan(numbers[:-1])) if not is_missing_value(uniques[i])
    ]
    result = numbers[codes]
    if pending:
        is_pending = np.isin(codes, pending)
        result[is_pending] = _parse_cells(np.asarray(values)[is_pending], training)[0]
    return result


def _convert_simple_amounts(values: np.ndarray, training: ColumnFormat) -> np.ndarray:
    """Convert text such as $1,200.5 without Arrow's overhead, or raise ValueError."""
    numbers = []
    units = set()
    for value in values:
        match = isinstance(value, str) and _SIMPLE_AMOUNT.fullmatch(value)
        # Without a point, only the training format shows that a comma separates thousands.
        if not match or not (training.decimal == "." or "." in value or "," not in value):
            raise ValueError(value)
        numbers.append(float(match["digits"].replace(",", "")))
        units.add(match["currency"] + match["percent"])
    has_training_unit = units == {training.unit} if training.unit else len(units) == 1
    if not has_training_unit or training.decimal == "," or training.is_fraction:
        raise ValueError(units)
    return np.array(numbers)


def _convert_real(value: Any) -> float:
    with suppress(OverflowError, ValueError):
        if isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64):
            return float(value)
    return np.nan


def convert_to_days(values: Any, training: ColumnFormat = _DATE_FORMAT) -> np.ndarray:
    """Return dates as float64 days since 1970, in the wall-clock time of the training zone.

    A number is read as yyyymmdd. Otherwise it is a count of days if the unit of `training` is
    "days"; if not, a column of such numbers raises InputError.
    """
    if values.dtype.kind == "M":
        return _convert_timestamps(pd.DatetimeIndex(values), training.time_zone)
    if isinstance(values, np.ndarray) and len(values) <= SCALAR_PATH_MAX_ROWS:
        with suppress(ValueError, TypeError):
            # In a single cell, a field above 12 determines the order.
            orders = ["dmy", "mdy"] if len(values) == 1 else []
            orders = [training.date_order] if training.date_order else orders
            return np.array([_count_days(value, orders) for value in values], np.float64)
    timestamps, column_format = _parse_cells(values, training)
    index = pd.DatetimeIndex(timestamps, tz="UTC" if column_format.time_zone else None)
    days = _convert_timestamps(index, training.time_zone)
    if values.dtype.kind in "iuf" or values.dtype == object:
        codes, uniques = factorize_unless_short(values)
        numbers = np.array([*map(_convert_real, uniques), np.nan])[codes]
        is_day_count = ~np.isnan(numbers) & (np.isnan(days) | (numbers < 1e7))
        if training.unit == "days":
            return np.where(is_day_count, numbers, days)
        days[is_day_count] = np.nan
        if is_day_count.any() and np.isnan(days).all():
            raise InputError(
                f"Column {training.name!r} holds numbers such as {numbers[is_day_count][0]:.15g}, "
                "but held dates in training. Convert it with pandas.to_datetime."
            )
    return days


def _count_days(value: Any, orders: list[str]) -> float:
    """Convert a zoneless date without Arrow's overhead, or raise ValueError.

    Text must be ISO 8601, or a date such as 24/03/2022 that is valid in exactly one of `orders`.
    """
    if is_missing_value(value):
        return np.nan
    text = str(value)
    if match := _SIMPLE_DATE.fullmatch(text):
        first, second, year = match.groups()
        fields = {"dmy": (second, first), "mdy": (first, second)}
        candidates = [fields[order] for order in orders if order in fields]
        [(month, day)] = [(month, day) for month, day in candidates if int(month) <= 12]
        text = f"{year}-{month:0>2}-{day:0>2}"
    if text[4:5] + text[7:8] != "--":
        raise ValueError(text)
    return (datetime.datetime.fromisoformat(text) - _EPOCH) / datetime.timedelta(days=1)


def _convert_timestamps(timestamps: pd.DatetimeIndex, time_zone: str | None) -> np.ndarray:
    if timestamps.tz is not None:
        timestamps = timestamps.tz_convert(time_zone or timestamps.tz).tz_localize(None)
    elapsed = timestamps.to_numpy().astype("M8[us]") - np.datetime64(0, "us")
    return elapsed / np.timedelta64(1, "D")
