"""Parse formatted numbers: separators, signs, parentheses, currencies and units."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.tables.parsing.arrow_strings import (
    extract_groups,
    get_string_buffers,
    match_regex,
    normalize_typography,
    replace_regex,
    to_numpy_mask,
)
from steadynet.tables.parsing.times import parse_seconds
from steadynet.tables.parsing.units import convert_unit, is_known_unit

_CURRENCY = (
    r"[A-Z]{0,2}[$¢£¥฿₠-₿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|BRL|SEK|NOK|DKK|PLN"
    r"|kr\.?|zł|Kč|Rs\.?|Fr\."
)
# Latin, Greek, Cyrillic and other alphabets, then the East Asian scripts.
_LETTERS = "A-Za-z\xc0-\u1fff\u3040-\ud7a3"
# Any short suffix is a candidate. It counts as a unit only if the column shares it.
_UNIT = rf"(?:(?i:sq|fl|cu)\.? )?[{_LETTERS}°%‰/][{_LETTERS}°/^·.]{{0,11}}[23]?"
NUMBER_PATTERN = (
    rf"^(?P<outer_prefix>[-+(]?) ?(?P<currency>{_CURRENCY})? ?(?P<inner_prefix>[-+(]?) ?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?)(?P<exponent>[eE][-+]?\d+)?(?P<inner_suffix>[-)]?)"
    rf" ??(?P<unit>{_CURRENCY}|{_UNIT})?(?P<outer_suffix>[-)]?)$"
)
_YEAR_AND_MONTH_PATTERN = r"(?i)^\d{4} (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_SIGN_GROUPS = ("outer_prefix", "inner_prefix", "inner_suffix", "outer_suffix")
_VALID_SIGNS = pa.array(["", "+", "-", "()"])
# In 1.234 or 1,234, the separator may be decimal or thousands.
_AMBIGUOUS_PATTERN = r"^[1-9]\d{0,2}[.,]\d{3}$"
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}
# Longer integers may not be exactly representable as float64.
_MAX_INTEGER_DIGITS = 15
# Bounds the type counts of a column of codes such as 12ab, in which every suffix differs.
_MAX_COUNTED_UNITS = 20


class PlainNumbers(NamedTuple):
    """Int64 or float64 `values`, with `type_counts` as in `ParsedNumbers.count_types`."""

    values: pa.Array
    type_counts: Counter[str]


def cast_plain_numbers(text: pa.Array) -> PlainNumbers | None:
    """Cast `text` directly, or return None unless every cell is an unformatted number."""
    data, offsets = get_string_buffers(text)
    if not re.fullmatch(rb"[-+.,\deE]*", data[:64].tobytes()):
        return None
    n_values = len(text) - text.null_count
    n_points = int(np.count_nonzero(data == ord(".")))
    n_commas = 0 if n_points else int(np.count_nonzero(data == ord(",")))
    separator = "," if n_commas else "."
    n_separators = n_commas or n_points
    # A failing cast is slow, so the first cells are tried before the whole array.
    try:
        for cells in (text[:32], text):
            with_points = pc.replace_substring(cells, ",", ".") if n_commas else cells
            values = with_points.cast(pa.float64() if n_separators else pa.int64())
    except pa.ArrowInvalid:
        return None
    lengths = np.diff(offsets)
    type_counts = Counter(number=n_values, unitless=n_values)
    if not n_separators:
        is_zero_padded = data[offsets[:-1][lengths > 2]] == ord("0")
        if lengths.max(initial=0) > _MAX_INTEGER_DIGITS or is_zero_padded.any():
            return None
        type_counts["integer"] = n_values
        unique_lengths = np.flatnonzero(np.bincount(lengths))
        type_counts.update(f"length {length}" for length in unique_lengths if length)
        return PlainNumbers(values, type_counts)
    if data.max() > ord("e"):  # A cell is "nan" or "inf".
        return None
    has_three_decimals = (lengths > 4) & (data[np.maximum(offsets[1:] - 4, 0)] == ord(separator))
    magnitudes = np.abs(values.to_numpy(zero_copy_only=False)[has_three_decimals])
    n_ambiguous = int(np.count_nonzero((magnitudes >= 1) & (magnitudes < 1000)))
    type_counts[separator] = n_separators - n_ambiguous
    type_counts[f"ambiguous {separator}"] = n_ambiguous
    return PlainNumbers(values, type_counts)


@dataclass(frozen=True, kw_only=True)
class ParsedNumbers:
    """The components of formatted numbers. Every array has one entry for each cell.

    `is_valid_with` maps each decimal separator to a mask of the cells that are valid with it.
    `seconds` holds the times of day and durations, and NaN for other cells.
    """

    digits: pa.Array
    exponents: pa.Array
    units: pa.Array
    is_negative: np.ndarray
    is_infinite: np.ndarray
    seconds: np.ndarray
    is_valid_with: dict[str, np.ndarray]

    @classmethod
    def parse(cls, text: pa.Array) -> Self:
        """Split each cell of `text` that matches `NUMBER_PATTERN` into its components."""
        text = normalize_typography(text)
        seconds = parse_seconds(text)
        is_time = ~np.isnan(seconds)
        is_excluded = is_time | match_regex(text, _YEAR_AND_MONTH_PATTERN)
        # After a space, K is kelvin and not a thousand.
        text = replace_regex(text, " K$", "°K")
        groups = extract_groups(pc.if_else(is_excluded, None, text), NUMBER_PATTERN)
        digits = groups["digits"]
        signs = pc.binary_join_element_wise(*(groups[name] for name in _SIGN_GROUPS), "")
        has_valid_sign = to_numpy_mask(pc.is_in(signs, _VALID_SIGNS))
        is_valid_with = {}
        for decimal, thousands in _THOUSANDS_SEPARATORS.items():
            # Groups of three digits, or Indian grouping as in 1,23,456.
            grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
            pattern = rf"^(?:\d*|{grouped})(?:[{decimal}]\d*)?$"
            is_valid_with[decimal] = has_valid_sign & match_regex(digits, pattern)
        is_valid_with[","] &= ~match_regex(digits, ",.*,")
        units = pc.binary_join_element_wise(groups["currency"], groups["unit"], "")
        is_infinite = match_regex(text, r"^[-+]?(?i:inf|infinity|∞)$")
        return cls(
            digits=digits,
            exponents=groups["exponent"],
            units=pc.if_else(is_time, "s", units).fill_null(""),
            is_negative=match_regex(signs, "[-(]") | (is_infinite & match_regex(text, "^-")),
            is_infinite=is_infinite,
            seconds=seconds,
            is_valid_with=is_valid_with,
        )

    @cached_property
    def is_valid(self) -> np.ndarray:
        """A mask of the cells that are numbers with either decimal separator."""
        is_special = self.is_infinite | ~np.isnan(self.seconds)
        return self.is_valid_with["."] | self.is_valid_with[","] | is_special

    @cached_property
    def has_known_unit(self) -> np.ndarray:
        """A mask of the cells whose suffix, if any, is a unit even in a column of its own."""
        known_units = list(filter(is_known_unit, self.units.unique().to_pylist()))
        return to_numpy_mask(pc.is_in(self.units, pa.array(known_units, pa.string())))

    def count_types(self, counts: np.ndarray) -> Counter[str]:
        """Count the cells by format, weighting each by its entry in `counts`.

        "." and "," count the cells that are valid with only that decimal separator. "length N"
        records that an integer of N digits occurs, and "unit U" counts the cells with unit U.
        """
        fits_point = self.is_valid_with["."]
        fits_comma = self.is_valid_with[","]
        is_ambiguous = fits_point & fits_comma & match_regex(self.digits, _AMBIGUOUS_PATTERN)
        has_point = match_regex(self.digits, r"\.")
        is_plain_integer = (
            fits_point & match_regex(self.digits, r"^\d+$") & match_regex(self.exponents, "^$")
        )
        is_grouped_integer = self.is_valid & match_regex(
            self.digits, r"^\d{1,3}(?:(?:[' ]\d{3})+|(?:[.,]\d{3}){2,})$"
        )
        lengths = pc.binary_length(self.digits).fill_null(0).to_numpy()
        masks = {
            "number": self.is_valid,
            ".": fits_point & ~fits_comma,
            ",": fits_comma & ~fits_point,
            "ambiguous .": is_ambiguous & has_point,
            "ambiguous ,": is_ambiguous & ~has_point,
            "integer": (is_plain_integer | is_grouped_integer) & (lengths <= _MAX_INTEGER_DIGITS),
            "zero-padded": is_plain_integer & match_regex(self.digits, r"^0\d\d"),
            "long integer": is_plain_integer & (lengths > _MAX_INTEGER_DIGITS),
        }
        type_counts = Counter({key: int(counts[mask].sum()) for key, mask in masks.items()})
        type_counts.update(f"length {length}" for length in np.unique(lengths[is_plain_integer]))
        units = self.units.dictionary_encode()
        unit_counts = np.bincount(units.indices.to_numpy(), counts * self.is_valid)
        for index in np.argsort(-unit_counts, kind="stable")[:_MAX_COUNTED_UNITS]:
            if unit_counts[index]:
                type_counts[f"unit {units.dictionary[index]}"] = int(unit_counts[index])
        type_counts["unitless"] = type_counts.pop("unit ", 0)
        return type_counts

    def to_floats(self, decimal: str, unit: str | None) -> np.ndarray:
        """Return the float64 values, in `unit`, with NaN for invalid cells and other quantities.

        A cell that is invalid with the separator `decimal` is parsed with the other one.
        """
        values = np.where(self.is_infinite, np.inf, self.seconds)
        for separator in (_THOUSANDS_SEPARATORS[decimal], decimal):
            mask = self.is_valid_with[separator]
            if not mask.any():
                continue
            digits = replace_regex(self.digits.filter(mask), rf"[^\d{separator}]", "")
            literals = pc.binary_join_element_wise(
                pc.replace_substring(digits, ",", "."), self.exponents.filter(mask), ""
            )
            values[mask] = literals.cast(pa.float64()).to_numpy()
        for cell_unit in filter(None, self.units.filter(self.is_valid).unique().to_pylist()):
            mask = to_numpy_mask(pc.equal(self.units, cell_unit))
            values[mask] = convert_unit(values[mask], cell_unit, unit)
        return np.where(self.is_negative, -values, values)
