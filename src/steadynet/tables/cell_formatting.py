"""Format numbers, dates and times as text in the style of the other cells of their column."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.tables.format import ColumnFormat
from steadynet.tables.parsing.values import convert_to_numbers

_NUMBER_PATTERN = (
    r"(?P<prefix>[^.,\d]*)(?P<integer>\d+(?:(?P<separator>[.,'\s])\d{3})*?)"
    r"(?:DECIMAL(?P<fraction>\d+))?(?P<suffix>\D*)"
)
# "a.m." and "PM" are one token each.
_TOKEN = re.compile(r"\d+|(?i:[ap]\.?m\b\.?)|[^\W\d]+|\W+")
_MIDNIGHT = datetime(2000, 1, 1)
_SECONDS_PER_DAY = 86_400
_TIME_FIELDS = ("hour", "minute", "second")
_DATE_FIELDS = {"d": "day", "m": "month", "y": "year"}
# Alternative spellings of each field. "-" removes the leading zero, and "^" selects upper case.
_DIRECTIVES = {
    "year": ("%Y", "%y"),
    "month": ("%m", "-%m", "%B", "%b", "^%b"),
    "day": ("%d", "-%d"),
    "hour": ("%H", "-%H", "%I", "-%I"),
    "minute": ("%M", "-%M"),
    "second": ("%S", "-%S"),
    "weekday": ("%A", "%a"),
}


class CellExample(NamedTuple):
    """The trimmed `text` of a cell, and the `value` that it was parsed as."""

    text: str
    value: Any


def format_cells(
    values: Sequence[Any], column_format: ColumnFormat, examples: Sequence[CellExample]
) -> list[str | None]:
    """Return `values` as text in the style of `examples`. Strings and None are unchanged.

    Examples
    --------
    >>> examples = [CellExample("$1,137.50", 1137.5), CellExample("$20.00", 20.0)]
    >>> format_cells([2500, -3.5], ColumnFormat("fee", "number", unit="$"), examples)
    ['$2,500.00', '-$3.50']
    """
    if all(isinstance(value, str | None) for value in values):
        return list(values)
    if column_format.kind == "text":
        examples = _parse_examples(examples, values)
    dates = [example for example in examples if isinstance(example.value, datetime)]
    date_fields = [_DATE_FIELDS[letter] for letter in column_format.date_order or "ymd"]
    format_date = _infer_date_style(dates, [*date_fields, *_TIME_FIELDS, "weekday"])
    numbers = [example for example in examples if isinstance(example.value, Real)]
    is_time = column_format.unit == "s" or column_format.kind == "text"
    if is_time and any(re.search(r"\d(?::|[dhm] ?)\d", text) for text, _ in numbers):
        format_number = _infer_time_style(numbers)
    else:
        format_number = _infer_number_style(numbers, column_format)

    def format_value(value: Any) -> str | None:
        if isinstance(value, datetime):
            return format_date(value) or str(value).removesuffix(" 00:00:00")
        if isinstance(value, Real) and not isinstance(value, bool) and np.isfinite(float(value)):
            return format_number(value)
        return value if value is None else str(value)

    return list(map(format_value, values))


def _parse_examples(examples: Sequence[CellExample], values: Sequence[Any]) -> list[CellExample]:
    """Parse the examples of a column that is held as text, as dates if `values` are dates."""
    texts = pd.Series([example.text for example in examples], dtype=object)
    if any(isinstance(value, datetime) for value in values):
        parsed = pd.to_datetime(texts, errors="coerce", format="mixed", utc=True)
    else:
        parsed = pd.Series(convert_to_numbers(texts))
    return list(map(CellExample, texts[parsed.notna()], parsed.dropna()))


def _get_mode(items: Iterable[Any], default: Any) -> Any:
    counts = Counter(items)
    return max(counts, key=counts.__getitem__, default=default)


def _infer_number_style(
    examples: Sequence[CellExample], column_format: ColumnFormat
) -> Callable[[Any], str]:
    decimal = column_format.decimal or "."
    pattern = re.compile(_NUMBER_PATTERN.replace("DECIMAL", re.escape(decimal)))
    texts = [re.sub(r"[-+()]", "", text) for text, _ in examples]
    matches = list(filter(None, map(pattern.fullmatch, texts)))
    if column_format.kind != "text":
        # A column may also hold other units, such as g among kg, which were converted.
        unit = column_format.unit or ""
        matches = [m for m in matches if (m["prefix"] + m["suffix"]).strip() == unit]
    prefix, suffix = _get_mode(((match["prefix"], match["suffix"]) for match in matches), ("", ""))
    separator = _get_mode((m["separator"] or "" for m in matches if len(m["integer"]) > 3), "")
    width = _get_mode((len(m["integer"]) for m in matches if re.match(r"0\d", m["integer"])), 0)
    # The lower decile tolerates a few cells in another style.
    decimal_counts = sorted(len(match["fraction"] or "") for match in matches) or [0]
    min_decimals = decimal_counts[len(decimal_counts) // 10]
    is_padded = any((match["fraction"] or "").endswith("0") for match in matches)
    if not is_padded and decimal_counts[0] != decimal_counts[-1]:
        min_decimals = 0
    uses_parentheses = any(text.endswith(")") for text, _ in examples)

    def format_number(value: Any) -> str:
        digits = str(abs(value))
        if not digits.isdigit():
            digits = np.format_float_positional(abs(float(value)), 15, fractional=False, trim="-")
        integer, _, fraction = digits.partition(".")
        integer = f"{int(integer):,}".replace(",", separator).zfill(width)
        fraction = fraction.ljust(min_decimals, "0")
        text = prefix + integer + (decimal + fraction if fraction else "") + suffix
        if value >= 0:
            return text
        return f"({text})" if uses_parentheses else f"-{text}"

    return format_number


def _infer_time_style(examples: Sequence[CellExample]) -> Callable[[Any], str]:
    """Return a formatter for seconds, as a time of day or a duration."""
    times = [
        CellExample(text, _MIDNIGHT + timedelta(seconds=float(seconds)))
        for text, seconds in examples
        if 0 <= seconds < _SECONDS_PER_DAY
    ]
    format_time = _infer_date_style(times, _TIME_FIELDS)

    def format_seconds(value: Any) -> str:
        if 0 <= value < _SECONDS_PER_DAY:
            text = format_time(_MIDNIGHT + timedelta(seconds=float(value)))
            if text:
                return text
        minutes, seconds = divmod(abs(float(value)), 60)
        sign = "-" if value < 0 else ""
        return f"{sign}{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09f}".removesuffix(
            ".000000"
        )

    return format_seconds


def _apply_directive(directive: str, timestamp: datetime) -> str:
    """Return one token of `timestamp`. A `directive` that starts with "=" is literal text."""
    if directive.startswith("="):
        literal = directive[1:]
        if re.fullmatch(r"(?i)[ap]\.?m\.?", literal):
            letter = "a" if timestamp.hour < 12 else "p"
            return (letter if literal[0].islower() else letter.upper()) + literal[1:]
        return literal
    text = timestamp.strftime(directive.lstrip("-^"))
    if directive.startswith("-"):
        return str(int(text))
    return text.upper() if directive.startswith("^") else text


def _infer_date_style(
    examples: Sequence[CellExample], fields: Sequence[str]
) -> Callable[[datetime], str | None]:
    """Choose, for each token of the examples, the directive that reproduces it most often.

    Ties go to the first unused item of `fields`. The formatter returns None for a value that the
    style cannot represent.
    """
    token_lists = [_TOKEN.findall(text) for text, _ in examples]
    token_count = _get_mode(map(len, token_lists), 0)
    samples = [
        (tokens, example.value)
        for tokens, example in zip(token_lists, examples, strict=True)
        if len(tokens) == token_count
    ]
    unused_fields = list(fields)
    template = []
    is_valid = bool(samples)
    for index in range(token_count):
        candidates = {name: field for field in unused_fields for name in _DIRECTIVES[field]}
        literal = "=" + _get_mode((tokens[index] for tokens, _ in samples), "")
        match_counts = {
            name: sum(_apply_directive(name, value) == tokens[index] for tokens, value in samples)
            for name in [*candidates, literal]
        }
        directive = max(match_counts, key=match_counts.__getitem__)
        is_valid &= match_counts[directive] > len(samples) / 2
        template.append(directive)
        if directive in candidates:
            unused_fields.remove(candidates[directive])
    is_valid &= not {"year", "month"} & {*unused_fields}

    def format_date(value: datetime) -> str | None:
        omitted_fields = {"microsecond", *unused_fields} - {"weekday"}
        is_lossy = any(getattr(value, name) != getattr(_MIDNIGHT, name) for name in omitted_fields)
        if is_lossy or not is_valid or value.tzinfo:
            return None
        return "".join(_apply_directive(directive, value) for directive in template)

    return format_date
