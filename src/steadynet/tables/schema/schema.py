"""The schema of a table, and the extraction of numeric and categorical feature arrays by it."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from steadynet.exceptions import DataLossWarning
from steadynet.tables.format import ColumnFormat, Format, Reading
from steadynet.tables.inputs import read_if_path
from steadynet.tables.parsing.categories import (
    CategoryLookup,
    get_spelling,
    merge_spellings,
    normalize_category,
)
from steadynet.tables.parsing.missing_tokens import TEXT_TOKENS
from steadynet.tables.parsing.units import FRACTION, convert_unit
from steadynet.tables.parsing.values import (
    SCALAR_PATH_MAX_ROWS,
    convert_to_days,
    convert_to_numbers,
    infer_format,
    infer_formats,
    is_missing_value,
)
from steadynet.tables.schema.aligned_table import AlignedTable, RejectedCell
from steadynet.tables.schema.calendar import compute_calendar_part, select_calendar_parts
from steadynet.tables.schema.float32 import add_float32_values, widen_to_float32
from steadynet.tables.schema.losses import describe_losses
from steadynet.tables.schema.options import (
    parse_missing_codes,
    parse_valid_range,
    resolve_column_keys,
)
from steadynet.tables.schema.roles import (
    KINDS,
    OPTION_REASON,
    USED_KINDS,
    Role,
    count_spellings,
    infer_role,
)
from steadynet.tables.schema.texts import check_text_lengths, convert_to_texts
from steadynet.utils.dataframes import (
    as_frame,
    check_feature_count,
    check_not_empty,
    find_columns,
    match_training_columns,
)
from steadynet.utils.formatting import join_words
from steadynet.utils.spelling import SpellingMatcher
from steadynet.utils.validation import check_choice

# Negative category codes. `extract` reports `_SENTINEL` and then replaces it with `MISSING`.
MISSING = -1
UNKNOWN = -2
_SENTINEL = -3

_FORMAT_KINDS = {"number": "number", "date": "date", "category": "text", "text": "text"}


class NumericFeature(NamedTuple):
    """A numeric feature. `date_part` is None, or for a date column "days" or a calendar part."""

    name: str
    column: Hashable
    date_part: str | None


class CategoricalFeature(NamedTuple):
    """A categorical feature, with its `categories` in descending order of training `counts`."""

    column: Hashable
    categories: list[str]
    counts: list[int]


class FeatureArrays(NamedTuple):
    """A table as arrays, with columns in the order of the schema's features.

    Attributes
    ----------
    numeric_features : ndarray of float64, shape (n_rows, n_numeric_features)
        NaN where a value is missing or was rejected.
    categorical_features : ndarray of int32, shape (n_rows, n_categorical_features)
        An index into the feature's `categories`, `MISSING` or `UNKNOWN`.
    rejected : list of (row index, column, value, cause)
        The cells with an invalid value. The cause is "unreadable", "infinite", "code", "range"
        or "unknown level". A cell with the cause "misspelled" has the code of its correction.
    texts : object ndarray of shape (n_rows, n_text_columns)
        The cells of the schema's `text_columns`. "" is missing.
    """

    numeric_features: np.ndarray
    categorical_features: np.ndarray
    rejected: list[RejectedCell]
    texts: np.ndarray


@dataclass
class Schema:
    """The roles of a table's columns and the features derived from them. Create one with `learn`.

    Attributes
    ----------
    columns : list
        The names of all training columns, in order.
    roles : dict of column to Role
    numeric_features : list of NumericFeature
    categorical_features : list of CategoricalFeature
    missing_codes : dict of column to list
        Sentinel values that denote a missing value.
    valid_ranges : dict of column to [low, high]
        In days since 1970 for a date column. None is an unbounded side.
    column_formats : dict of column to ColumnFormat
        What training learnt of each column's text: decimal mark, unit, date order, time zone.
    target_format : ColumnFormat or None
        The same for the `target` of `learn`.
    text_columns : list
        The categorical columns that are also read as text. `learn` selects none.
    sentinel_dates : dict of column to list of float
        The days since 1970 that denote a missing date, at any time of day. `learn` selects none.
    misspelling_odds : dict of column to float
        The categorical columns whose unknown values are matched to a category, each with the
        `prior_odds` of its `SpellingMatcher`. `learn` selects none.
    notes : list of str
        The guesses and merges of `learn`, until `warn_about_losses` reports them. Never stored.
    date_formats : dict of column to ColumnFormat
        Derived: the formats of the date columns.
    source_columns : list
        Derived: the column of each numeric feature, then of each categorical feature.
    text_feature_indices : list of int
        Derived: the index in `categorical_features` of each of `text_columns`.
    category_lookups : list of CategoryLookup
        Derived: one for each categorical feature. Sentinel values have a code below `UNKNOWN`.

    Examples
    --------
    >>> schema = Schema.learn({"size": [50, 70, 90], "town": ["Ayr", "Hull", "Hull"]})
    >>> schema.extract({"town": [" AYR"], "size": ["?"]}).categorical_features.tolist()
    [[1]]
    """

    columns: list[Hashable]
    roles: dict[Hashable, Role]
    numeric_features: list[NumericFeature]
    categorical_features: list[CategoricalFeature]
    missing_codes: dict[Hashable, list[float | str]] = field(default_factory=dict)
    valid_ranges: dict[Hashable, list[float | None]] = field(default_factory=dict)
    column_formats: dict[Hashable, ColumnFormat] = field(default_factory=dict)
    target_format: ColumnFormat | None = None
    text_columns: list[Hashable] = field(default_factory=list)
    sentinel_dates: dict[Hashable, list[float]] = field(default_factory=dict)
    misspelling_odds: dict[Hashable, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        self.date_formats = {
            feature.column: self.column_formats[feature.column]
            for feature in self.numeric_features
            if feature.date_part == "days"
        }
        self.source_columns = [feature.column for feature in self.numeric_features]
        self.source_columns += [feature.column for feature in self.categorical_features]
        categorical_columns = self.source_columns[len(self.numeric_features) :]
        self.text_feature_indices = list(map(categorical_columns.index, self.text_columns))
        self.category_lookups = [
            CategoryLookup.build(feature.categories, self._get_missing_keys(feature.column))
            for feature in self.categorical_features
        ]
        self._spelling_matchers = {
            column: SpellingMatcher(
                categories=categories, counts=counts, prior_odds=self.misspelling_odds[column]
            )
            for column, categories, counts in self.categorical_features
            if column in self.misspelling_odds
        }
        self._column_indices = np.array(
            find_columns(self.source_columns, self.columns), dtype=np.intp
        )

        # Indices into `numeric_features`, precomputed to keep single-row extraction fast.
        self._number_indices: list[int] = []
        self._date_indices: list[int] = []
        self._calendar_indices: list[int] = []
        for index, feature in enumerate(self.numeric_features):
            if feature.date_part is None:
                self._number_indices.append(index)
            elif feature.date_part == "days":
                self._date_indices.append(index)
            else:
                self._calendar_indices.append(index)
        # `float` would misread the text 1.234 of a column with a decimal comma.
        self._float_indices = [
            index
            for index in self._number_indices
            if self._get_format(self.source_columns[index]).decimal != ","
        ]
        self._parsed_indices = self._date_indices + sorted(
            set(self._number_indices) - set(self._float_indices)
        )
        self._sentinel_days = {
            index: np.array(self.sentinel_dates[self.source_columns[index]], np.float64)
            for index in self._date_indices
            if self.source_columns[index] in self.sentinel_dates
        }
        constrained_columns = {*self.missing_codes, *self.valid_ranges}
        self._constrained_indices = [
            index
            for index in sorted(self._number_indices + self._date_indices)
            if self.source_columns[index] in constrained_columns
        ]

    @classmethod
    def learn(
        cls,
        X: Any,
        *,
        roles: Mapping[Any, str] | None = None,
        missing_codes: Any = None,
        valid_ranges: Mapping[Any, Any] | None = None,
        target: pd.Series | None = None,
        file_format: Format | None = None,
    ) -> Self:
        """Infer the roles, formats and categories of the columns of `X`.

        Parameters
        ----------
        X : table
        roles : dict of column to kind, optional
            Overrides: "number", "category" or "date"; "id" or "ignored" exclude a column. A "text"
            column yields no feature until `add_categories` adds it.
        missing_codes : list, or dict of column to list, optional
            Sentinel values that denote a missing value, in every column or in those named.
        valid_ranges : dict of column to (low, high), optional
            Values outside the range are treated as missing. None is an unbounded side.
        target : Series, optional
            One value per row. A column that resembles a row counter is used if it predicts them.
        file_format : Format, optional
            The format of the file that `X` was read from. By default, that of a `Reading`.
        """
        X = read_if_path(X)
        frame = as_frame(X)
        check_not_empty(frame)
        columns = frame.columns.tolist()
        role_overrides = resolve_column_keys("roles", roles, columns)
        for column, kind in role_overrides.items():
            check_choice(f"The role of column {column!r}", kind, KINDS)
        file_format = X.format if isinstance(X, Reading) else file_format
        file_columns = {item.name: item for item in file_format.columns} if file_format else {}
        sentinel_values = parse_missing_codes(missing_codes, columns)
        column_values = {
            column: _mask_text_sentinels(values, sentinel_values.get(column, ()))
            for column, (_, values) in zip(columns, frame.items(), strict=True)
        }

        kinds = {
            column: _FORMAT_KINDS[kind]
            for column, kind in role_overrides.items()
            if kind in _FORMAT_KINDS and not _is_typed_category(kind, column_values[column])
        }
        inferred = infer_formats(column_values, kinds)
        formats = {
            column: _combine_formats(result.format, file_columns, column_values[column])
            for column, result in inferred.items()
        }
        spellings = {
            column: count_spellings(values)
            for column, values in column_values.items()
            if formats[column].kind == "text" and column not in role_overrides
        }
        column_roles = _assign_roles(column_values, role_overrides, formats, target, spellings)
        formats = {
            column: column_format
            for column, column_format in formats.items()
            if column_roles[column].kind in USED_KINDS or column_format.kind == "text"
        }
        schema = cls(columns, column_roles, [], [], sentinel_values, column_formats=formats)
        if target is not None:
            target_name = "target" if target.name is None else target.name
            target_format = infer_format(target_name, target).format
            schema.target_format = _combine_formats(target_format, file_columns, target)

        notes: list[str] = []
        for column, values in column_values.items():
            kind = column_roles[column].kind
            if kind == "number":
                schema.numeric_features.append(NumericFeature(str(column), column, None))
            elif kind == "category":
                counts = spellings.get(column) or count_spellings(values)
                schema.categorical_features.append(schema._fit_categories(column, counts, notes))
            elif kind == "date":
                days = convert_to_days(values, formats[column])
                schema.numeric_features += _make_date_features(column, days)
            if kind in USED_KINDS:
                guesses = [note for note in inferred[column].notes if note.is_warning]
                notes += [note.describe(str(column)) for note in guesses]
        for column, bounds in resolve_column_keys("valid_ranges", valid_ranges, columns).items():
            kind = column_roles[column].kind
            if kind in USED_KINDS:
                schema.valid_ranges[column] = parse_valid_range(column, kind, bounds)
        return replace(schema, notes=notes)  # This computes the derived attributes.

    def warn_about_losses(self, rejected: Iterable[RejectedCell] = ()) -> None:
        """Raise a `DataLossWarning` for each kind of loss in training.

        These are guessed formats, merged spellings, the unreadable cells among `rejected`, and
        the columns that yield no feature.
        """
        used = set(self.source_columns)
        unused_roles = {column: role for column, role in self.roles.items() if column not in used}
        for message in [*self.notes, *describe_losses(unused_roles, rejected)]:
            warnings.warn(message, DataLossWarning, stacklevel=3)
        self.notes = []

    def list_free_text_columns(self) -> list[Hashable]:
        """Return the columns with the role "text", and those of strings inferred to be IDs."""
        return [
            column
            for column, role in self.roles.items()
            if role.kind == "text"
            or (
                role.kind == "id" and role.reason != OPTION_REASON and column in self.column_formats
            )
        ]

    def add_categories(self, X: Any, columns: Iterable[Hashable]) -> Self:
        """Return a copy in which `columns` of the training table `X` are also categories."""
        frame = as_frame(X)
        added = [
            self._fit_categories(column, count_spellings(frame[column]), []) for column in columns
        ]
        return replace(self, categorical_features=self.categorical_features + added)

    def as_frame(self, X: Any) -> pd.DataFrame:
        """Convert new rows to a data frame.

        A path is read with the training formats. A Series whose index has the training columns
        is one row.
        """
        if isinstance(X, pd.DataFrame):
            return as_frame(X)
        X = read_if_path(X, Format(columns=tuple(self.column_formats.values())))
        if isinstance(X, pd.Series) and len(self.columns) > 1:
            return pd.DataFrame([X.tolist()], index=[X.name or 0], columns=X.index)
        if isinstance(X, Reading):
            return self._convert_units(X)
        return as_frame(X)

    def extract(self, X: Any) -> FeatureArrays:
        """Return the features of `X`. Columns match by name, or by position if `X` has no names."""
        table = self._align_table(X)
        numeric_features, unreadable_cells = self._parse_numeric_features(table)
        invalid_cells = self._mask_invalid_values(table, numeric_features)
        self._fill_calendar_features(numeric_features)
        categorical_features, unmatched_cells = self._encode_categorical_features(table)
        rejected = unreadable_cells + invalid_cells + unmatched_cells
        texts = self._extract_texts(table, categorical_features)
        return FeatureArrays(numeric_features, categorical_features, rejected, texts)

    def convert_missing_codes(self, column: Hashable) -> np.ndarray:
        """Return the sentinel values of `column` as float64: days for a date column."""
        sentinel_values = np.array(self.missing_codes.get(column, ()), dtype=object)
        # Without a name, the conversion neither warns nor raises about the column's type.
        column_format = replace(self._get_format(column), name="")
        if column in self.date_formats:
            return convert_to_days(sentinel_values, replace(column_format, unit="days"))
        return convert_to_numbers(sentinel_values, column_format)

    def _get_format(self, column: Hashable) -> ColumnFormat:
        return self.column_formats.get(column) or ColumnFormat(str(column), "number")

    def _convert_column(self, column: Hashable, values: Any) -> np.ndarray:
        convert = convert_to_days if column in self.date_formats else convert_to_numbers
        return convert(values, self._get_format(column))

    def _convert_units(self, reading: Reading) -> pd.DataFrame:
        """Return the table of a file that was read without `like`, in the training units."""
        frame = reading.table
        for column in reading.format.columns:
            training = self.column_formats.get(column.name, column)
            unit = FRACTION if training.is_fraction else training.unit
            if column.name in frame and column.unit and unit not in (None, "days", column.unit):
                converted = convert_unit(frame[column.name], column.unit, unit)
                frame = frame.assign(**{column.name: converted})
        return frame

    def _get_missing_keys(self, column: Hashable) -> dict[str, int]:
        """Return the code of each key that denotes a missing value in a categorical column."""
        sentinel_keys = map(normalize_category, self.missing_codes.get(column, ()))
        missing_keys = dict.fromkeys(map(normalize_category, [*TEXT_TOKENS, "NA"]), MISSING)
        return missing_keys | dict.fromkeys(sentinel_keys, _SENTINEL) | {"": MISSING}

    def _fit_categories(
        self, column: Hashable, all_counts: dict[str, int], notes: list[str]
    ) -> CategoricalFeature:
        """Group the spellings in `all_counts` into categories, and append a note on any merge."""
        missing_keys = self._get_missing_keys(column)
        if missing_keys["na"] == MISSING:
            del missing_keys["na"]  # Only in capitals is it a missing value: Na is sodium.
        spelling_counts = {
            spelling: count
            for spelling, count in all_counts.items()
            if normalize_category(spelling) not in missing_keys
            and (spelling != "NA" or self._get_format(column).na_is_text)
        }
        counts: Counter[str] = Counter()
        merges = []
        for spelling, category in merge_spellings(spelling_counts).items():
            counts[category] += spelling_counts[spelling]
            if spelling != category:
                merges.append(f"{spelling!r} as {category!r}")
        if merges:
            notes.append(f"Merged spellings in column {column!r}: {join_words(merges)}.")
        # Ties are broken by key, so that the result does not depend on the row order.
        categories = sorted(counts, key=lambda name: (-counts[name], name.casefold(), name))
        return CategoricalFeature(column, categories, [counts[name] for name in categories])

    def _align_table(self, X: Any) -> AlignedTable:
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf":
            check_feature_count(X.shape[1], len(self.columns))
            return AlignedTable(X, X, self._column_indices, self.source_columns)
        frame = self.as_frame(X)
        input_columns = frame.columns.tolist()
        column_indices = self._column_indices
        if input_columns != self.columns:
            used_columns = list(dict.fromkeys(self.source_columns))
            used_indices = match_training_columns(used_columns, self.columns, input_columns)
            index_by_column = dict(zip(used_columns, used_indices, strict=True))
            column_indices = np.array(
                [index_by_column[column] for column in self.source_columns], dtype=np.intp
            )
        # For a few rows, indexing a DataFrame by column costs more than parsing the values.
        data = frame.to_numpy(object) if len(frame) <= SCALAR_PATH_MAX_ROWS else frame
        return AlignedTable(data, frame, column_indices, self.source_columns)

    def _parse_numeric_features(self, table: AlignedTable) -> "_ExtractedValues":
        """Return a new float64 array of the numeric features, except for the calendar parts."""
        data = table.data
        n_features = len(self.numeric_features)
        if isinstance(data, np.ndarray) and data.dtype.kind != "O" and not self._date_indices:
            selected = data[:, table.column_indices[:n_features]]
            return _ExtractedValues(selected.astype(np.float64, order="C", copy=False), [])

        # Column-major, so that writing one feature touches contiguous memory.
        features = np.zeros((len(data), n_features), order="F")
        pending_indices = self._date_indices + self._number_indices
        if isinstance(data, np.ndarray):
            try:
                column_indices = table.column_indices[self._float_indices]
                features[:, self._float_indices] = data[:, column_indices]
                pending_indices = self._parsed_indices
            except (TypeError, ValueError, OverflowError):
                pass  # A value is not numeric. The loop below identifies it.
        rejected: list[RejectedCell] = []
        for index in pending_indices:
            values = table.get_column(index)
            parsed = self._convert_column(self.source_columns[index], values)
            features[:, index] = parsed
            if values.dtype.kind not in "biufmM" and np.isnan(parsed).any():
                is_unreadable = np.isnan(parsed) & ~np.asarray(pd.isna(values))
                rejected += [
                    (row_index, column, value, cause)
                    for row_index, column, value, cause in table.list_rejected_cells(
                        index, is_unreadable, "unreadable"
                    )
                    if not is_missing_value(value)
                ]
        return _ExtractedValues(features, rejected)

    def _mask_invalid_values(self, table: AlignedTable, features: np.ndarray) -> list[RejectedCell]:
        """Set infinite, sentinel and out-of-range `features` to NaN in place, and list them."""
        rejected: list[RejectedCell] = []
        is_infinite = np.isinf(features)
        if is_infinite.any():
            features[is_infinite] = np.nan
            infinite_indices = np.flatnonzero(is_infinite.any(axis=0))
            for index in np.setdiff1d(infinite_indices, self._calendar_indices):
                rejected += table.list_rejected_cells(index, is_infinite[:, index], "infinite")
        for index in self._constrained_indices:
            column = self.source_columns[index]
            values = features[:, index]
            sentinel_values = table.round_to_dtype(index, self.convert_missing_codes(column))
            is_sentinel = np.isin(values, add_float32_values(sentinel_values))
            # None becomes NaN, which no value exceeds.
            bounds = table.round_to_dtype(index, self.valid_ranges.get(column, (None, None)))
            low, high = widen_to_float32(*bounds)
            is_out_of_range = (values < low) | (values > high)
            rejected += table.list_rejected_cells(index, is_sentinel, "code")
            rejected += table.list_rejected_cells(index, is_out_of_range & ~is_sentinel, "range")
            features[is_sentinel | is_out_of_range, index] = np.nan
        for index, days in self._sentinel_days.items():
            is_sentinel = (np.floor(features[:, index, None]) == days).any(axis=1)
            rejected += table.list_rejected_cells(index, is_sentinel, "code")
            features[is_sentinel, index] = np.nan
        return rejected

    def _fill_calendar_features(self, features: np.ndarray) -> None:
        """Overwrite each calendar part in `features`, from the preceding "days" feature."""
        for index in self._calendar_indices:
            days_index = max(candidate for candidate in self._date_indices if candidate < index)
            date_part = str(self.numeric_features[index].date_part)
            features[:, index] = compute_calendar_part(features[:, days_index], date_part)

    def _encode_categorical_features(self, table: AlignedTable) -> "_ExtractedValues":
        features = np.empty((len(table.data), len(self.categorical_features)), dtype=np.int32)
        rejected: list[RejectedCell] = []
        for index, lookup in enumerate(self.category_lookups):
            feature_index = len(self.numeric_features) + index
            codes = lookup.encode(table.get_column(feature_index), UNKNOWN)
            if codes.min(initial=0) < MISSING:
                rejected += self._correct_misspellings(table, feature_index, codes)
                is_unknown = codes == UNKNOWN
                is_sentinel = codes == _SENTINEL
                # Most values of a free text are new.
                if self.roles[self.source_columns[feature_index]].kind in USED_KINDS:
                    rejected += table.list_rejected_cells(
                        feature_index, is_unknown, "unknown level"
                    )
                rejected += table.list_rejected_cells(feature_index, is_sentinel, "code")
                codes[is_sentinel] = MISSING
            features[:, index] = codes
        return _ExtractedValues(features, rejected)

    def _correct_misspellings(
        self, table: AlignedTable, feature_index: int, codes: np.ndarray
    ) -> list[RejectedCell]:
        """Overwrite the `UNKNOWN` codes of misspelled categories, and list those cells."""
        matcher = self._spelling_matchers.get(self.source_columns[feature_index])
        if matcher is None:
            return []
        is_unknown = codes == UNKNOWN
        texts = list(map(get_spelling, table.get_column(feature_index)[is_unknown].tolist()))
        matches = matcher.match_texts(texts)
        codes[is_unknown] = [matches.get(text, UNKNOWN) for text in texts]
        return table.list_rejected_cells(feature_index, is_unknown & (codes >= 0), "misspelled")

    def _extract_texts(self, table: AlignedTable, categorical_features: np.ndarray) -> np.ndarray:
        texts = np.empty((len(table.data), len(self.text_columns)), dtype=object)
        for index, categorical_index in enumerate(self.text_feature_indices):
            values = table.get_column(len(self.numeric_features) + categorical_index)
            row_labels = getattr(table.source, "index", range(len(texts)))
            check_text_lengths(self.text_columns[index], values, row_labels)
            is_missing = categorical_features[:, categorical_index] == MISSING
            texts[:, index] = np.where(is_missing, "", convert_to_texts(values))
        return texts


class _ExtractedValues(NamedTuple):
    features: np.ndarray
    rejected: list[RejectedCell]


def _mask_text_sentinels(values: pd.Series, sentinel_values: Iterable[float | str]) -> pd.Series:
    """Blank the declared sentinel strings, which must not make a numeric column look like text."""
    texts = [value for value in sentinel_values if isinstance(value, str)]
    return values.mask(values.isin(texts)) if texts and values.dtype.kind == "O" else values


def _is_typed_category(kind: str, values: pd.Series) -> bool:
    """Return whether categories are numbers or dates, which a file must also parse as such."""
    return _FORMAT_KINDS[kind] == "text" and values.dtype.kind in "iufmM"


def _combine_formats(
    inferred: ColumnFormat, file_columns: Mapping[str, ColumnFormat], values: pd.Series
) -> ColumnFormat:
    """Prefer the file's format of a column, which describes the text that `values` came from."""
    column_format = file_columns.get(inferred.name, inferred)
    if column_format.kind != inferred.kind:
        column_format = inferred
    if column_format.kind == "date" and values.dtype.kind in "iuf":
        return replace(column_format, unit="days")
    return column_format


def _assign_roles(
    column_values: dict[Hashable, pd.Series],
    role_overrides: dict[Hashable, str],
    formats: dict[Hashable, ColumnFormat],
    target: pd.Series | None,
    spellings: dict[Hashable, dict[str, int]],
) -> dict[Hashable, Role]:
    roles = {
        column: Role(role_overrides[column], OPTION_REASON)
        if column in role_overrides
        else infer_role(column, values, formats[column], target, spellings.get(column))
        for column, values in column_values.items()
    }
    if not any(role.kind in USED_KINDS for role in roles.values()):
        for column, role in roles.items():
            is_inferred_id = role.kind == "id" and column not in role_overrides
            if is_inferred_id and column_values[column].dtype.kind in "iuf":
                roles[column] = Role("number", "looks like a counter, but is the only input")
    return roles


def _make_date_features(column: Hashable, days: np.ndarray) -> list[NumericFeature]:
    calendar_features = [
        NumericFeature(f"{column} ({part})", column, part) for part in select_calendar_parts(days)
    ]
    return [NumericFeature(str(column), column, "days"), *calendar_features]
