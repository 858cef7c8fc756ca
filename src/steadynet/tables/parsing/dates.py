"""Parse formatted dates, with or without a time of day and a UTC offset."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.tables.format import ColumnFormat
from steadynet.tables.parsing.arrow_strings import (
    cast_digits,
    extract_groups,
    match_regex,
    normalize_typography,
    replace_regex,
)
from steadynet.tables.parsing.times import SECONDS_PER_DAY, parse_seconds

DATE_ORDERS = ("dmy", "mdy", "ymd")
TIMESTAMP = pa.timestamp("us")
_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
)
_MONTHS = {
    spelling: str(number)
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for spelling in (name, name[:3], name[:4])
    if spelling != "jui"
}
_FIELD = r"(?:\d{4}|\d\d?(?:st|nd|rd|th)?|[a-zäéû]{3,10})"
DATE_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? )?"
    rf"(?P<date>{_FIELD}[-/. 年] ?{_FIELD}(?:[-/., 月] ?\d{{1,4}}日?)?|\d{{8}})"
    r"(?:(?:t|,? +| at )(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt)? ?"
    r"(?:(?P<sign>[-+])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?)?$"
)
_FIELDS_PATTERN = (
    r"^(?P<first>\d{1,4}|[a-zäéû]+)(?:st|nd|rd|th)?[^\w]*"
    r"(?P<second>\d{1,4}|[a-zäéû]+)\D*(?P<third>\d*)"
)
# 1.2.10 is a version and 1 2 10 a list.
_NON_DATE_PATTERN = r"^(?:\d\d? \d\d? \d\d?|\d\.\d\d?\.\d\d?|\d\d\.\d\.\d\d?)$"
# The strptime directives of each layout, in which Y is four digits, M a month name and n a number.
_UNAMBIGUOUS_LAYOUTS = {"Ynn": "Ymd", "YMn": "Ymd", "nMY": "dmY", "MnY": "mdY", "nMn": "dmy"}
_UNAMBIGUOUS_LAYOUTS |= {"Mnn": "mdy", "Yn": "Ym", "YM": "Ym", "MY": "mY", "nY": "mY"}
_AMBIGUOUS_LAYOUTS = {
    "dmy": {"nnY": "dmY", "nnn": "dmy"},
    "mdy": {"nnY": "mdY", "nnn": "mdy"},
    "ymd": {"nnn": "ymd"},
}
_NOT_A_TIME = np.datetime64("NaT", "us")
# Time zones fail within two days of the calendar's ends, where only sentinel values lie.
_ZONED_RANGE = np.array(["0001-01-03", "9999-12-29"], "M8[us]")
# The number of instants per chunk whose UTC offsets are recorded, to identify the time zone.
_OFFSET_SAMPLE_SIZE = 200


def cast_iso_dates(text: pa.Array) -> pa.Array | None:
    """Cast `text` directly, or return None unless every cell is ISO 8601 without a zone."""
    try:
        text[:32].cast(TIMESTAMP)
        return text.cast(TIMESTAMP)
    except pa.ArrowInvalid:
        return None


class ParsedDates:
    """Cells parsed in each of `DATE_ORDERS`. Every array has one entry for each cell.

    Attributes
    ----------
    days : dict of order to datetime64 array
        NaT where the order is invalid. Two-digit years are 1969 to 2068.
    layouts : str array
    times : timedelta64 array
        The time of day, as written.
    offsets : float array
        The UTC offset in minutes, or NaN.
    """

    def __init__(self, text: pa.Array) -> None:
        parts = extract_groups(pc.utf8_lower(normalize_typography(text)), DATE_PATTERN)
        dates = replace_regex(parts["date"], r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
        encoded = dates.fill_null("").dictionary_encode()
        codes = encoded.indices.to_numpy()
        fields, layouts = _split_fields(encoded.dictionary)
        self.layouts = layouts[codes]
        self.is_dotted = match_regex(dates, r"^\w+\.")

        hour, minute, second = (parts[name].fill_null("") for name in ("hour", "minute", "second"))
        clock = pc.utf8_rtrim(pc.binary_join_element_wise(hour, minute, second, ":"), ":")
        seconds = parse_seconds(pc.binary_join_element_wise(clock, parts["half"], ""))
        seconds[match_regex(clock, "^$")] = 0
        is_valid_time = seconds <= SECONDS_PER_DAY
        self.times = np.rint(np.where(is_valid_time, seconds, 0) * 1e6).astype("m8[us]")
        offsets = 60 * cast_digits(parts["offset_hours"]) + cast_digits(parts["offset_minutes"], 0)
        offsets[np.isnan(offsets) & match_regex(parts["zone"], ".")] = 0
        offsets[offsets >= 24 * 60] = np.nan
        self.offsets = np.where(match_regex(parts["sign"], "-"), -offsets, offsets)

        unambiguous = _parse_days(fields, layouts, _UNAMBIGUOUS_LAYOUTS)
        self.days = {}
        for order, directives in _AMBIGUOUS_LAYOUTS.items():
            days = np.fmax(unambiguous, _parse_days(fields, layouts, directives))
            self.days[order] = np.where(is_valid_time, days[codes], _NOT_A_TIME)
        self.is_valid = ~np.isnat(np.fmax.reduce(list(self.days.values())))
        self.has_short_year = np.char.find(self.layouts, "Y") < 0

    def count_types(self, counts: np.ndarray) -> Counter[str]:
        """Count the cells, weighted by `counts`.

        The keys are "date", "dotted", "ambiguous date", each order, "year ORDER YY" for two-digit
        years, and "offset MINUTES SECONDS" for a sample of instants, in seconds since 1970.
        """
        is_ambiguous = self.is_valid & np.isin(self.layouts, ["nnY", "nnn"])
        masks = {order: is_ambiguous & ~np.isnat(days) for order, days in self.days.items()}
        masks |= {"date": self.is_valid, "ambiguous date": is_ambiguous}
        masks["dotted"] = self.is_valid & self.is_dotted
        type_counts = Counter({key: int(counts[mask].sum()) for key, mask in masks.items()})
        for order, days in self.days.items():
            years = _get_years(days[self.has_short_year & ~np.isnat(days)])
            type_counts.update(f"year {order} {year}" for year in np.unique(years % 100))
        zoned_indices = np.flatnonzero(self.is_valid & ~np.isnan(self.offsets))
        sample = zoned_indices[:: len(zoned_indices) // _OFFSET_SAMPLE_SIZE + 1]
        days = np.fmin.reduce([days[sample] for days in self.days.values()])
        local_seconds = (
            (np.clip(days, *_ZONED_RANGE) + self.times[sample]).astype("M8[s]").astype(int)
        )
        for offset, seconds in zip(self.offsets[sample].astype(int), local_seconds, strict=True):
            type_counts[f"offset {offset} {seconds - 60 * offset}"] = 1
        return type_counts

    def to_timestamps(self, column_format: ColumnFormat) -> np.ndarray:
        """Return datetime64 values: in UTC if the format has a time zone, else as written."""
        days = self.days[column_format.date_order or "mdy"]
        if column_format.max_year is not None:
            centuries = (column_format.max_year - _get_years(days)) // 100
            months = days.astype("M8[M]")
            shifted = months + 1200 * centuries + (days - months)
            days = np.where(self.has_short_year, shifted, days)
        local = days + self.times
        if column_format.time_zone is None:
            return local
        instants = local - self.offsets.astype("m8[m]")
        is_naive = np.isnan(self.offsets)
        instants[is_naive] = convert_local_to_utc(local[is_naive], column_format.time_zone)
        return np.clip(instants, *_ZONED_RANGE)


def convert_local_to_utc(local: np.ndarray, time_zone: str) -> np.ndarray:
    """Return the UTC instants of wall-clock times. A repeated hour is its first occurrence."""
    zoned = pd.DatetimeIndex(np.clip(local, *_ZONED_RANGE)).tz_localize(
        time_zone, ambiguous=np.ones(len(local), bool), nonexistent="shift_forward"
    )
    return zoned.tz_convert(None).to_numpy()


def parse_serial_days(text: pa.Array) -> np.ndarray:
    """Parse a spreadsheet's serial days, from 1927 to 2173."""
    days = cast_digits(text)
    seconds = np.where((days >= 1e4) & (days < 1e5), np.rint(days * SECONDS_PER_DAY), np.nan)
    return np.datetime64("1899-12-30", "us") + seconds.astype("m8[s]")


def _split_fields(dates: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each date as space-separated numbers, and its layout."""
    dates = pc.if_else(match_regex(dates, _NON_DATE_PATTERN), None, dates)
    layouts = np.full(len(dates), "")
    numbers = []
    for field in extract_groups(dates, _FIELDS_PATTERN).values():
        month = pc.take(list(_MONTHS.values()), pc.index_in(field, pa.array(list(_MONTHS))))
        # Years up to 2599, and two sentinel values. Other four-digit numbers are codes.
        masks = [
            match_regex(field, r"^(?:1[5-9]\d\d|2[0-5]\d\d|0001|9999)$"),
            match_regex(month, "."),
        ]
        masks += [match_regex(field, r"^\d\d?$"), match_regex(field, "^$")]
        layouts = np.char.add(layouts, np.select(masks, ["Y", "M", "n", ""], "?"))
        numbers.append(pc.coalesce(month, field))
    fields = pc.utf8_rtrim(pc.binary_join_element_wise(*numbers, " "), " ")
    return fields.to_numpy(zero_copy_only=False), layouts


def _parse_days(fields: np.ndarray, layouts: np.ndarray, directives: dict[str, str]) -> np.ndarray:
    """Parse the `fields` whose layout is in `directives`, with one format for each layout."""
    days = np.full(len(fields), _NOT_A_TIME)
    for layout in directives.keys() & set(layouts):
        pattern = " ".join(f"%{directive}" for directive in directives[layout])
        mask = layouts == layout
        texts = pa.array(fields[mask], pa.string())
        # pandas 2 ends in 2262. Sentinel years move by whole 400-year cycles of 146,097 days.
        cycles = 20 * match_regex(texts, "9999") - 5 * match_regex(texts, "0001")
        texts = pc.replace_substring(pc.replace_substring(texts, "9999", "1999"), "0001", "2001")
        parsed = pd.to_datetime(texts.to_pylist(), format=pattern, errors="coerce")
        days[mask] = parsed.to_numpy().astype("M8[D]") + 146_097 * cycles
    return days


def _get_years(days: np.ndarray) -> np.ndarray:
    return days.astype("M8[Y]").astype(np.int64) + 1970
