"""Infer the format of each column from its type counts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from steadynet.tables.format import ColumnFormat
from steadynet.tables.parsing.date_inference import infer_max_year, infer_time_zone
from steadynet.tables.parsing.dates import DATE_ORDERS
from steadynet.tables.parsing.units import FRACTION, is_convertible

# A numeric or date column may have up to this fraction of cells of other types. Among few unique
# values, as in 1, 2 and 3+, the other cells are more likely to be categories.
_MAX_INVALID_FRACTION = 0.2
_MAX_INVALID_FRACTION_OF_FEW_VALUES = 0.02
_MIN_CATEGORY_COUNT = 5
# Type counts that imply NaN in a numeric column. A short row can become NaN in any column.
_NAN_COUNT_KEYS = ("missing", "text", "date", "short rows")
_ORDER_DESCRIPTIONS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass(frozen=True, kw_only=True)
class FormatHints:
    """The reader's options, the file's `separator`, and the training formats by column name."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    date_order: str | None = None
    separator: str | None = None
    training_formats: Mapping[str, ColumnFormat] = field(default_factory=dict)
    has_custom_missing_tokens: bool = False


class FormatNote(NamedTuple):
    """An inference, with `{}` in `template` for the columns. `is_warning` marks a guess or loss."""

    template: str
    is_warning: bool

    def describe(self, name: str) -> str:
        """Return the note for a column of a data frame, to which no reader option applies."""
        return self.template.partition(" (option")[0].replace("{}", f"column {name!r}") + "."


class InferredFormat(NamedTuple):
    """A column's format, its output dtype and the inferences behind them."""

    format: ColumnFormat
    dtype: str
    notes: list[FormatNote]


def infer_column_formats(
    type_counts: Mapping[str, Counter[str]], hints: FormatHints
) -> dict[str, InferredFormat]:
    """Infer the format of each column of a table.

    The precedence is: the options, the column's cells, the training format, the other columns.
    """
    columns = [_ColumnInferrer(name, counts, hints) for name, counts in type_counts.items()]
    decimal = _find_mode(
        _detect_decimal(column.counts) for column in columns if column.kind == "number"
    )
    orders = [_find_date_orders(column.counts) for column in columns if column.kind == "date"]
    date_order = _find_mode(candidates[0] for candidates in orders if len(candidates) == 1)
    return {column.name: column.infer_format(decimal, date_order) for column in columns}


class _ColumnInferrer:
    """Infers the kind of a column on construction, and the other attributes in `infer_format`."""

    def __init__(self, name: str, counts: Counter[str], hints: FormatHints) -> None:
        self.name = name
        self.counts = counts
        self.hints = hints
        self.training = hints.training_formats.get(name, ColumnFormat(name, "empty"))
        self.notes: list[FormatNote] = []
        self.unit_counts = _select_by_prefix(counts, "unit ")
        self.main_unit = self._find_main_unit()
        self.kind = hints.kinds.get(name) or self._infer_kind()

    def infer_format(self, table_decimal: str | None, table_order: str | None) -> InferredFormat:
        """Return the format, given the decimal separator and date order of the other columns."""
        counts = self.counts
        if self.kind == "text":
            column = ColumnFormat(self.name, "text", na_is_text=self._infer_na_is_text())
            return InferredFormat(column, "str", self.notes)
        if counts["missing"] and not self.hints.has_custom_missing_tokens:
            self._add_note("Read marks such as n/a or ? as missing in {}", "missing")
        if self.kind == "date":
            column = self._infer_date_format(table_decimal, table_order)
            return InferredFormat(column, "datetime64[us]", self.notes)
        if self.kind == "empty":
            return InferredFormat(ColumnFormat(self.name, "empty"), "str", self.notes)
        decimal = self.hints.decimal or self._infer_decimal(table_decimal)
        unit = self._infer_unit()
        is_fraction = self.training.is_fraction or (
            self.training.kind != "number" and counts["below one"] > 0 and not counts["above one"]
        )
        column = ColumnFormat(
            self.name, "number", decimal=decimal, unit=unit, is_fraction=is_fraction and not unit
        )
        n_grouped = counts["ambiguous ." if decimal == "," else "ambiguous ,"]
        is_integer = counts["integer"] + n_grouped == counts["number"]
        has_nan = counts["rows"] > counts["non-null"] or any(counts[key] for key in _NAN_COUNT_KEYS)
        is_integer = is_integer and not has_nan and set(self.unit_counts) <= {unit}
        dtype = "int64" if is_integer else "float64"
        return InferredFormat(column, dtype, self.notes)

    def _add_note(self, template: str, option: str, *, is_warning: bool = False) -> None:
        self.notes.append(FormatNote(f"{template} (option `{option}`).", is_warning))

    def _count_convertible(self, unit: str | None) -> int:
        return sum(n for name, n in self.unit_counts.items() if is_convertible(name, unit))

    def _find_main_unit(self) -> str | None:
        """Return the most frequent unit of the most frequent quantity, if the column shares it."""
        if not self.unit_counts:
            return None
        units = sorted(self.unit_counts, key=self.unit_counts.__getitem__, reverse=True)
        unit = max(units, key=self._count_convertible)
        if is_convertible(unit, None) and self.counts["number"] > self.unit_counts[unit]:
            return None  # In 950, 1.2K and 3M, the suffixes are multipliers.
        # A minority such as "500 g" may be in a different unit than the numbers without one.
        is_shared = self._count_convertible(unit) >= self.counts["number"] / 2
        return unit if is_shared or unit in tuple("$€£¥") else None

    def _infer_kind(self) -> str:
        counts = self.counts
        if self.training.kind != "empty":
            return self.training.kind
        if not counts["non-null"]:
            return "empty"
        n_numbers = counts["unitless"] + self._count_convertible(self.main_unit)
        kind = "date" if counts["date"] > n_numbers else "number"
        n_valid = max(counts["date"], n_numbers)
        n_cells = counts["date"] + counts["number"] + counts["text"]
        n_invalid = n_cells - n_valid
        max_fraction = _MAX_INVALID_FRACTION
        if counts["few values"] > counts["non-null"] / 2 and n_invalid >= _MIN_CATEGORY_COUNT:
            max_fraction = _MAX_INVALID_FRACTION_OF_FEW_VALUES
        is_mostly_valid = (
            n_invalid <= max_fraction * n_cells
            or (n_invalid == 1 and n_valid > 1)
            or (counts["many unique numbers"] and n_valid > n_invalid / 2)
        )
        if not is_mostly_valid:
            if n_valid > n_invalid:
                self._add_note(f"Read {{}} as text: too many cells are not {kind}s", "kinds")
            return "text"
        if counts["versions"]:
            self._add_note("Kept {} as text, to tell 3.1 from 3.10, or 1 from 01", "kinds")
            return "text"
        if counts["integer"] + counts["long integer"] == counts["number"] == n_valid > 0:
            has_fixed_length = len(_select_by_prefix(counts, "length ")) == 1
            n_zero_padded = counts["zero-padded"]
            is_zero_padded = n_zero_padded > 0.05 * n_valid or (n_zero_padded and has_fixed_length)
            # One long integer among many short ones is an outlier, and not a key.
            max_long_integers = min(max(0.05 * n_valid, 1), n_valid / 2)
            if is_zero_padded or counts["long integer"] > max_long_integers:
                self._add_note("Kept {} as text, for leading zeros or over 15 digits", "kinds")
                return "text"
        return kind

    def _infer_na_is_text(self) -> bool:
        if self.training.kind == "text":
            return self.training.na_is_text
        is_code_column = self.counts["uppercase code"] > 0.9 * self.counts["text"] > 0
        if self.counts["NA"] and not self.hints.has_custom_missing_tokens:
            meaning = "a code like the others" if is_code_column else "missing"
            self._add_note(f"Read NA as {meaning} in {{}}", "missing")
        return is_code_column

    def _infer_decimal(self, table_decimal: str | None) -> str | None:
        counts = self.counts
        detected = _detect_decimal(counts)
        if counts["."] and counts[","]:
            template = "Found both decimal points and decimal commas in {}"
            self._add_note(template, "decimal", is_warning=True)
        elif detected == ",":
            self._add_note("Read decimal commas in {}", "decimal")
        ambiguous = "," if counts["ambiguous ,"] > counts["ambiguous ."] else "."
        if detected or not counts[f"ambiguous {ambiguous}"]:
            return detected
        decimal = self._get_training_decimal(table_decimal) or table_decimal
        if decimal == ambiguous == ".":
            return decimal
        is_guess = decimal is None and ambiguous == ","
        decimal = decimal or ("," if ambiguous == "," and self.hints.separator == ";" else ".")
        meaning = "a decimal mark" if decimal == ambiguous else "a thousands mark"
        template = f"Read the {ambiguous!r} of 1{ambiguous}234 as {meaning} in {{}}"
        self._add_note(template, "decimal", is_warning=is_guess)
        return decimal

    def _get_training_decimal(self, table_decimal: str | None) -> str | None:
        """Return the training decimal separator, or None if this table has a different locale."""
        decimals = [column.decimal for column in self.hints.training_formats.values()]
        if table_decimal and table_decimal not in decimals:
            return None
        return self.training.decimal or _find_mode(decimals)

    def _infer_unit(self) -> str | None:
        training = self.training
        if training.is_fraction and self._count_convertible(FRACTION):
            self._add_note("Read 12% as 0.12 in {}, as in training", "kinds")
            return None
        if training.unit == "%" and not self.unit_counts and not self.counts["above one"]:
            template = "Found no % in {}; training read 12% as 12, not 0.12"
            self._add_note(template, "kinds", is_warning=True)
        unit = training.unit or self.main_unit
        if self.main_unit and not is_convertible(self.main_unit, unit):
            template = f"Found {self.main_unit} in {{}}, where training had {unit}"
            self._add_note(template, "kinds", is_warning=True)
        elif self._count_convertible(unit) > self.unit_counts.get(unit or "", 0):
            self._add_note(f"Converted the numbers of {{}} to {unit}", "kinds")
        elif unit == "s" and self.unit_counts:
            self._add_note("Read the times or durations of {} as seconds", "kinds")
        elif unit in self.unit_counts:
            self._add_note(f"Read {{}} without the sign or unit: 12 {unit} is 12", "kinds")
        return unit

    def _infer_date_format(
        self, table_decimal: str | None, table_order: str | None
    ) -> ColumnFormat:
        counts = self.counts
        if counts["number"]:
            self._add_note("Read numbers in {} as yyyymmdd or spreadsheet days", "kinds")
        order = self.hints.date_order or self._infer_date_order(table_decimal, table_order)
        max_year = self.training.max_year
        years = _select_by_prefix(counts, f"year {order or 'mdy'} ")
        if years and max_year is None:
            max_year = infer_max_year(list(map(int, years)))
            template = f"Read two-digit years in {{}} as {max_year - 99} to {max_year}"
            self._add_note(template, "kinds", is_warning=True)
        time_zone = next(iter(_select_by_prefix(counts, "zone ")), None)
        offsets = [tuple(map(int, key.split())) for key in _select_by_prefix(counts, "offset ")]
        if time_zone or offsets:
            # If training had no zone, it used the wall-clock times as written.
            is_trained = self.training.kind == "date"
            time_zone = self.training.time_zone if is_trained else time_zone
            if offsets and not is_trained:
                time_zone = infer_time_zone(offsets)
                self._add_note(f"Read the times of {{}} in the time zone {time_zone}", "kinds")
        return ColumnFormat(
            self.name, "date", date_order=order, time_zone=time_zone, max_year=max_year
        )

    def _infer_date_order(self, table_decimal: str | None, table_order: str | None) -> str | None:
        valid_orders = _find_date_orders(self.counts)
        if not valid_orders:
            return None
        is_european = self.counts["dotted"] or self.hints.separator == ";" or table_decimal == ","
        known_orders = [self.training.date_order, table_order]
        preferences = [*known_orders, "dmy" if is_european else "mdy", *DATE_ORDERS]
        order = next(order for order in preferences if order and order in valid_orders)
        template = f"Read dates {_ORDER_DESCRIPTIONS[order]} in {{}}"
        is_mixed = self.counts[order] < self.counts["ambiguous date"]
        is_guess = len(valid_orders) > 1 and order not in known_orders
        if is_mixed:
            template += ", though some cells fit only another order"
        elif order == self.training.date_order:
            template += ", as in training"
        elif len(valid_orders) > 1:
            template += ", though another order fits too"
        self._add_note(template, "date_order", is_warning=is_mixed or is_guess)
        return order


def _find_mode(values: Iterable[str | None]) -> str | None:
    """Return the most frequent value other than None, or None if there is none."""
    counts = Counter(filter(None, values))
    return counts.most_common(1)[0][0] if counts else None


def _detect_decimal(counts: Counter[str]) -> str | None:
    """Return the decimal separator that the unambiguous cells of a column use, if any."""
    decimal = "," if counts[","] > counts["."] else "."
    # A single typo such as 1,23 among many values like 1,234 is not evidence of a decimal comma.
    min_count = 2 if decimal == "," and counts["ambiguous ,"] > 20 else 1
    return decimal if counts[decimal] >= min_count else None


def _find_date_orders(counts: Counter[str]) -> list[str]:
    """Return the date orders that parse the largest number of order-dependent cells."""
    max_count = max(counts[order] for order in DATE_ORDERS)
    return [order for order in DATE_ORDERS if counts[order] == max_count > 0]


def _select_by_prefix(counts: Counter[str], prefix: str) -> dict[str, int]:
    return {
        key.removeprefix(prefix): count for key, count in counts.items() if key.startswith(prefix)
    }
