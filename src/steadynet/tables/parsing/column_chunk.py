"""One column of one block of rows: count its cell types, then convert it to a format."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from steadynet.tables.format import ColumnFormat
from steadynet.tables.parsing.arrow_strings import (
    WHITESPACE,
    cast_digits,
    get_string_buffers,
    match_regex,
    normalize_unicode,
    to_numpy_mask,
    trim_whitespace,
)
from steadynet.tables.parsing.dates import (
    DATE_PATTERN,
    TIMESTAMP,
    ParsedDates,
    cast_iso_dates,
    convert_local_to_utc,
    parse_serial_days,
)
from steadynet.tables.parsing.missing_tokens import (
    find_token_candidates,
    match_missing_non_text,
    match_missing_text,
    match_tokens,
)
from steadynet.tables.parsing.numbers import NUMBER_PATTERN, ParsedNumbers, cast_plain_numbers
from steadynet.tables.parsing.units import FRACTION, convert_unit

_UPPERCASE_CODE_PATTERN = "^[A-Z]{2,3}$"
_POSSIBLE_NUMBER_PATTERN = "[0-9\uff10-\uff19]|(?i:^[-+]?inf)|∞"
_NUMBER_TYPES = (pa.float64(), pa.int64())
_TEXT_SAMPLE_SIZE = 60
_VALUE_SAMPLE_SIZE = 1000
# A column with fewer unique values than this may hold categories that look like numbers.
_FEW_VALUES_THRESHOLD = 20


class ConvertedColumn(NamedTuple):
    """The parsed `values` of a chunk, null at the `unreadable_indices`."""

    values: pa.Array
    unreadable_indices: np.ndarray


def infer_cell_types(cells: Iterable[str]) -> np.ndarray:
    """Return the type of each cell: "empty", "missing", "number", "date" or "text".

    Without a column to confirm it, a suffix makes a number only if it is a known unit.
    """
    encoded = pa.array([cell.strip(WHITESPACE) for cell in cells], pa.string()).dictionary_encode()
    uniques = encoded.dictionary
    numbers = ParsedNumbers.parse(uniques)
    masks = {
        "empty": match_regex(uniques, "^$"),
        "missing": match_missing_non_text(uniques, None),
        "number": numbers.is_valid & numbers.has_known_unit,
        "date": ParsedDates(uniques).is_valid,
    }
    cell_types = np.select(list(masks.values()), list(masks), "text")
    return cell_types[encoded.indices.to_numpy()]


def _cast_to_supported_type(cells: pa.Array) -> pa.Array:
    """Return `cells` as int64, float64, timestamps or trimmed strings. Times become seconds."""
    data_type = cells.type
    if data_type in _NUMBER_TYPES:
        return cells
    if types.is_dictionary(data_type):
        return _cast_to_supported_type(cells.dictionary).take(cells.indices)
    if types.is_timestamp(data_type) or types.is_date(data_type):
        return cells.cast(pa.timestamp("us", getattr(data_type, "tz", None)), safe=False)
    if _is_time_type(data_type):
        ticks = cells.view(pa.int32() if data_type.bit_width == 32 else pa.int64())
        ticks_per_second = np.timedelta64(1, "s") / np.timedelta64(1, data_type.unit)
        return pc.divide(ticks.cast(pa.float64(), safe=False), ticks_per_second)
    if types.is_decimal(data_type):  # A direct cast is not correctly rounded.
        return cells.cast(pa.string()).cast(pa.float64())
    if types.is_floating(data_type):
        return cells.cast(pa.float64())
    if types.is_integer(data_type) and data_type != pa.uint64():
        return cells.cast(pa.int64())
    return trim_whitespace(cells.cast(pa.string()))


def _is_time_type(data_type: pa.DataType) -> bool:
    return bool(types.is_duration(data_type) or types.is_time(data_type))


def _replace_plain_text(text: pa.Array) -> pa.Array:
    """Replace the ASCII cells that cannot be numbers or dates, which spares parsing them."""
    # Cells without digits, non-ASCII cells, times and durations are left to the parsers.
    may_be_value = match_regex(text, r"^\D*$|[^ -~]|\d:\d|^P?T?\d")
    if not may_be_value.all():
        may_be_value |= match_regex(text, NUMBER_PATTERN)
        may_be_value |= match_regex(pc.ascii_lower(text), DATE_PATTERN)
    return pc.if_else(may_be_value, text, "text")


def _has_version_labels(text: pa.Array) -> bool:
    """Return whether `text` has few values, among them both 3.1 and 3.10, or both 1 and 01."""
    frequencies = pc.value_counts(text.drop_null())
    if len(frequencies) > 2 * _FEW_VALUES_THRESHOLD:
        return False
    spellings = Counter({item["values"]: item["counts"] for item in frequencies.to_pylist()})
    stems = {cell[:-1] for cell in spellings if "." in cell and cell.endswith("0")}
    # In amounts from mixed sources, other values than x.1 and x.2 have both spellings.
    collisions = {cell[-2:] for cell in stems & spellings.keys()}
    has_few_values = len(spellings) - len(stems & spellings.keys()) < _FEW_VALUES_THRESHOLD
    # In months from mixed sources, most digits have both. A spelling in a few cells is a typo.
    n_padded = sum(min(spellings[f"0{digit}"], spellings[str(digit)]) >= 5 for digit in range(10))
    return has_few_values and (set() < collisions <= {".1", ".2"} or 0 < n_padded <= 3)


class ColumnChunk:
    """The cells of one column in one block, as strings or as typed values.

    Attributes
    ----------
    cells : pyarrow.Array
    missing_tokens : sequence of str or None
        None selects the default tokens.
    typed_values : pyarrow.Array or None
        The numbers or timestamps, if `cells` is typed or a direct cast succeeded.
    type_counts : Counter
        Cell counts by type and format, which are summed over the blocks of a file. The keys are
        "rows", "non-null", "missing", "NA", "text", "uppercase code", "many unique numbers",
        "few values", "versions", "above one", "below one", "zone NAME", and those of
        `ParsedNumbers.count_types` and `ParsedDates.count_types`.
    """

    def __init__(
        self,
        cells: pa.Array,
        missing_tokens: Sequence[str] | None = None,
        *,
        is_trimmed: bool = False,
    ) -> None:
        is_ready = is_trimmed and cells.type == pa.string()
        self.cells = cells if is_ready else _cast_to_supported_type(cells)
        self.missing_tokens = missing_tokens
        self.typed_values = None if self.cells.type == pa.string() else self.cells
        n_values = len(cells) - self.cells.null_count
        self.type_counts = Counter({"rows": len(cells), "non-null": n_values})
        if not n_values:
            return
        if types.is_timestamp(self.cells.type):
            self.type_counts["date"] = n_values
            if self.cells.type.tz:
                self.type_counts[f"zone {self.cells.type.tz}"] = n_values
        elif self.typed_values is not None:
            self.type_counts["number"] = n_values
            self.type_counts["unit s" if _is_time_type(cells.type) else "unitless"] = n_values
            if self.cells.type == pa.int64():
                # With nulls the column becomes float64, in which long keys would collapse.
                n_long = 0
                if self.cells.null_count:
                    n_long = pc.sum(pc.greater(pc.abs(self.cells), 2**53)).as_py()
                self.type_counts.update({"integer": n_values - n_long, "long integer": n_long})
        elif not self._try_direct_cast():
            self._count_text_types()
        if self.typed_values is not None and self.type_counts["number"]:
            self._inspect_numbers(self.typed_values[:_VALUE_SAMPLE_SIZE])
        if self.type_counts["number"] and self.cells.type == pa.string():
            self.type_counts["versions"] = _has_version_labels(self.cells[:_VALUE_SAMPLE_SIZE])

    @cached_property
    def _unique_cells(self) -> "_UniqueCells":
        return _UniqueCells(self.cells.cast(pa.string()), self.missing_tokens)

    def _try_direct_cast(self) -> bool:
        """Set `typed_values` if all cells are plain numbers or ISO dates; return whether so."""
        text = self.cells
        if self.missing_tokens is not None:
            text = pc.if_else(match_tokens(text, self.missing_tokens), None, text)
            self.type_counts["missing"] = text.null_count - self.cells.null_count
        if (numbers := cast_plain_numbers(text)) is not None:
            self.typed_values = numbers.values
            self.type_counts.update(numbers.type_counts)
        elif (dates := cast_iso_dates(text)) is not None:
            self.typed_values = dates
            self.type_counts["date"] = len(text) - text.null_count
        return self.typed_values is not None

    def _inspect_numbers(self, sample: pa.Array) -> None:
        if abs(sample[0].as_py() or 0) > 1:  # One such value shows that these are no fractions.
            self.type_counts["above one"] = 1
            return
        magnitudes = np.abs(sample.to_numpy(zero_copy_only=False))
        self.type_counts["above one"] = int(np.count_nonzero(magnitudes > 1))
        self.type_counts["below one"] = int(np.count_nonzero(magnitudes[magnitudes < 1]))

    def _count_text_types(self) -> None:
        cells = self.cells.drop_null()
        stride = len(cells) // _TEXT_SAMPLE_SIZE
        if stride > 10:
            # Parsing every cell is slow, and unnecessary if a sample is almost all plain text.
            sample = pc.utf8_slice_codeunits(cells.take(np.arange(0, len(cells), stride)), 0, 48)
            sample_counts = _UniqueCells(_replace_plain_text(sample), None).count_types()
            if sample_counts["text"] > 0.95 * len(sample):
                is_na = pc.equal(cells.take(find_token_candidates(cells)), "NA")
                n_na = pc.sum(is_na, min_count=0).as_py()
                self.type_counts.update(text=len(cells) - n_na, NA=n_na)
                self.type_counts["uppercase code"] = sample_counts["uppercase code"] * stride
                return
        self.type_counts["missing"] = 0
        self.type_counts.update(self._unique_cells.count_types())

    def convert_values(self, column_format: ColumnFormat) -> ConvertedColumn:
        """Parse the cells. Dates are UTC if `column_format` has a time zone, else wall-clock."""
        no_indices = np.empty(0, np.intp)
        if column_format.kind == "text":
            return ConvertedColumn(self._convert_to_text(column_format), no_indices)
        if (typed_values := self._convert_typed_values(column_format)) is not None:
            return ConvertedColumn(typed_values, no_indices)
        return self._unique_cells.convert_values(column_format)

    def _convert_typed_values(self, column_format: ColumnFormat) -> pa.Array | None:
        """Return `typed_values` in the zone or unit of `column_format`, or None if they differ."""
        values = self.typed_values
        if values is None or types.is_timestamp(values.type) != (column_format.kind == "date"):
            return None
        if column_format.kind == "date":
            if values.type.tz and not column_format.time_zone:
                return pa.array(pd.DatetimeIndex(values.to_pandas()).tz_localize(None))
            if column_format.time_zone and not values.type.tz:
                local = values.to_numpy(zero_copy_only=False)
                return pa.array(convert_local_to_utc(local, column_format.time_zone))
            return values.cast(TIMESTAMP)
        if self.type_counts["unit s"]:
            seconds = values.to_numpy(zero_copy_only=False)
            return pa.array(convert_unit(seconds, "s", column_format.unit or "s"), from_pandas=True)
        # A direct cast reads 1.234 as a fraction, which is wrong if "." separates thousands.
        thousands_separator = "." if column_format.decimal == "," else ","
        return None if self.type_counts[f"ambiguous {thousands_separator}"] else values

    def _convert_to_text(self, column_format: ColumnFormat) -> pa.Array:
        text = self.cells.cast(pa.string())
        # Strings that render identically must compare equal. Text below U+0300 is already NFC.
        data = get_string_buffers(text).data.view(np.uint8)
        max_byte = data.max(initial=0)
        if max_byte >= "\u0300".encode()[0]:
            text = normalize_unicode(text, "NFC")
        if max_byte > 127 and (data == "\xa0".encode()[1]).any():
            text = pc.replace_substring(text, "\xa0", " ")
        is_missing = match_missing_text(
            text, self.missing_tokens, na_is_text=column_format.na_is_text
        )
        return pc.if_else(is_missing, None, text) if is_missing.any() else text


class _UniqueCells:
    """The unique `values` of a string array, parsed on first use as numbers or as dates."""

    def __init__(self, cells: pa.Array, missing_tokens: Sequence[str] | None) -> None:
        encoded = cells.dictionary_encode()
        self.values = encoded.dictionary
        self.indices = encoded.indices
        self.is_missing = match_missing_non_text(self.values, missing_tokens)

    @cached_property
    def numbers(self) -> ParsedNumbers:
        return ParsedNumbers.parse(self.values)

    @cached_property
    def dates(self) -> ParsedDates:
        return ParsedDates(self.values)

    def count_types(self) -> Counter[str]:
        counts = np.bincount(self.indices.drop_null().to_numpy())
        # Without any number, words such as "none" and "unknown" are categories.
        if self.is_missing.all() and match_regex(self.values, "^[A-Za-z]{4,}$").sum() > 1:
            return Counter(text=int(counts.sum()))
        type_counts = Counter(missing=int(counts[self.is_missing].sum()))
        type_counts["NA"] = int(counts[match_regex(self.values, "^NA$")].sum())
        type_counts["few values"] = int(counts.sum()) * (len(counts) < _FEW_VALUES_THRESHOLD)
        counts[self.is_missing] = 0
        is_code = match_regex(self.values, _UPPERCASE_CODE_PATTERN)
        type_counts["uppercase code"] = int(counts[is_code].sum())
        has_digits = match_regex(self.values, _POSSIBLE_NUMBER_PATTERN)
        if has_digits.any():
            numbers = self.numbers
            type_counts.update(numbers.count_types(counts))
            is_plain = numbers.is_valid & numbers.has_known_unit
            has_few_others = np.count_nonzero(counts[~is_plain]) <= 3
            has_many_numbers = is_plain.sum() >= _FEW_VALUES_THRESHOLD
            type_counts["many unique numbers"] = int(has_many_numbers and has_few_others)
            magnitudes = cast_digits(pc.replace_substring(numbers.digits, ",", "."), 2)
            type_counts["above one"] = int(counts[numbers.is_valid & (magnitudes > 1)].sum())
            type_counts["below one"] = int(counts[(magnitudes > 0) & (magnitudes < 1)].sum())
            counts[numbers.is_valid] = 0
        if counts[has_digits].any():
            type_counts.update(self.dates.count_types(counts))
            counts[self.dates.is_valid] = 0
        type_counts["text"] = int(counts.sum())
        return type_counts

    def convert_values(self, column_format: ColumnFormat) -> ConvertedColumn:
        if column_format.kind == "date":
            values = np.fmax(
                self.dates.to_timestamps(column_format), parse_serial_days(self.values)
            )
        else:
            unit = FRACTION if column_format.is_fraction else column_format.unit
            values = self.numbers.to_floats(column_format.decimal or ".", unit)
            values[match_regex(self.values, "(?i)^true$")] = 1
            values[match_regex(self.values, "(?i)^false$")] = 0
        is_unparsed = np.isnan(values)
        converted = pa.array(values, mask=self.is_missing | is_unparsed).take(self.indices)
        is_unreadable = pa.array(is_unparsed & ~self.is_missing).take(self.indices)
        return ConvertedColumn(converted, np.flatnonzero(to_numpy_mask(is_unreadable)))
