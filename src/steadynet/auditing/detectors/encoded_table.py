"""The dictionary-encoded table that the rule-based detectors read and correct in turn."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing.findings import ERROR_PROBABILITY, FindingGroup
from steadynet.auditing.messages import format_column, format_value
from steadynet.tables.faults import count_decimals
from steadynet.tables.format import Reading
from steadynet.tables.parsing.values import SECONDS_PER_DAY
from steadynet.tables.schema.schema import FeatureArrays, Schema
from steadynet.utils.dataframes import factorize_values

# Below this probability of an error, a detector's finding is not even listed as "rare".
_MIN_REPORTED_PROBABILITY = 0.6
_MAX_DECIMALS_SAMPLE = 2000


class Constraint(NamedTuple):
    """A row of `Audit.constraints`."""

    kind: str
    columns: tuple[Hashable, ...]
    rule: str
    support: int
    violations: int


@dataclass(eq=False, kw_only=True)
class EncodedColumn:
    """One column as indices into its distinct values.

    Attributes
    ----------
    cells : Series
        The column of the input table.
    texts : Series or None
        The cells as they were spelled in the file.
    kind : {"number", "date", "text"}
    role : str
        The kind of the column's `Role`.
    codes : int32 array of shape (n_rows,)
        An index into `values`, or -1 if the cell is missing or is an uncorrected error.
    values : array
        float64 for numbers and for dates (days since 1970), and str objects for text.
    is_uncorrected : bool array of shape (n_rows,)
        The errors for which no detector has found a sure correction yet.
    """

    name: Hashable
    cells: pd.Series
    texts: pd.Series | None
    kind: Literal["number", "date", "text"]
    role: str
    codes: np.ndarray
    values: np.ndarray
    is_uncorrected: np.ndarray

    def __post_init__(self) -> None:
        self.label = format_column(self.name)
        self.original_codes = self.codes.copy()

    def count_values(self) -> np.ndarray:
        """Return the number of cells that hold each of `values`."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def get_numbers(self, rows: Any = slice(None)) -> np.ndarray:
        """Return the numbers or days of `rows`, with NaN for the code -1."""
        codes = self.codes[rows]
        return np.where(codes >= 0, self.values[codes], np.nan)

    @cached_property
    def decimals(self) -> int | None:
        """The number of decimals to which the column is rounded, or None."""
        step = len(self.codes) // _MAX_DECIMALS_SAMPLE + 1
        numbers = self.get_numbers(slice(None, None, step))
        return count_decimals(numbers[~np.isnan(numbers)], 1e-7)

    def assign_values(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Overwrite the cells of `rows`, and append the unseen ones of `values` to the column's."""
        unseen_values = pd.unique(values[pd.Index(self.values).get_indexer(values) < 0])
        self.values = np.concatenate([self.values, unseen_values])
        self.codes[rows] = pd.Index(self.values).get_indexer(values)
        self.is_uncorrected[rows] = False

    def convert_values(self, values: np.ndarray) -> list[Any]:
        """Convert items like those of `self.values` to the type of the table's cells."""
        if self.kind == "date":
            milliseconds = np.rint(values * SECONDS_PER_DAY * 1000)
            timestamps = pd.DatetimeIndex(milliseconds.astype("M8[ms]"))
            time_zone = getattr(self.cells.dtype, "tz", None)
            return timestamps.tz_localize(time_zone, ambiguous=False, nonexistent="NaT").tolist()
        if self.kind == "number":
            if self.cells.dtype.kind == "m":
                return pd.to_timedelta(values, unit="s").tolist()
            return values.tolist()
        source_rows = self.find_source_rows(values)
        cells = self.cells.iloc[source_rows].tolist()
        return [
            value if row < 0 or isinstance(cell, str) else cell
            for value, row, cell in zip(values, source_rows, cells, strict=True)
        ]

    def find_source_rows(self, values: np.ndarray) -> np.ndarray:
        """Return a row of the input table that holds each of `values`, or -1 if none does."""
        # The extra last item receives the code -1.
        rows = np.full(len(self.values) + 1, -1)
        rows[self.original_codes] = np.arange(len(self.codes))
        rows[-1] = -1
        return rows[pd.Index(self.values).get_indexer(values)]

    def format_values(self, values: np.ndarray) -> list[str]:
        """Format `values` for a message. A number is spelled as in the file if it has a unit."""
        if self.kind == "date":
            return [str(value).removesuffix(" 00:00:00") for value in self.convert_values(values)]
        if self.kind == "text" or self.texts is None:
            return list(map(format_value, values.tolist()))
        source_rows = self.find_source_rows(values)
        texts = self.texts.iloc[source_rows].tolist()
        return [
            format_value(text if row >= 0 and not _is_plain_number(text) else value)
            for value, row, text in zip(values.tolist(), source_rows, texts, strict=True)
        ]

    def format_cells(self, rows: np.ndarray) -> list[str]:
        """Format the current values of `rows` for a message."""
        return self.format_values(self.values[self.codes[rows]])


def _is_plain_number(text: Any) -> bool:
    return not isinstance(text, str) or text.strip().lstrip("-").replace(".", "", 1).isdigit()


@dataclass(eq=False)
class EncodedTable:
    """The columns to check, with the findings and constraints of the detectors so far."""

    columns: list[EncodedColumn]
    n_rows: int
    groups: list[FindingGroup] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)

    def report_cells(
        self,
        column: EncodedColumn,
        rows: np.ndarray,
        *,
        detector: str,
        issue: str,
        reasons: Any,
        probability: Any,
        expected: np.ndarray | None = None,
        is_sure: Any = False,
        other_columns: tuple[Hashable, ...] = (),
    ) -> None:
        """Add findings, of the kind "error" or "rare" according to their `probability`.

        An error is replaced by `expected` where that is sure, and otherwise hidden from later
        detectors. With `other_columns` it is kept, because another cell may be the wrong one.
        """
        probability = np.broadcast_to(probability, rows.shape)
        reasons = np.broadcast_to(np.asarray(reasons, dtype=object), rows.shape)
        is_error = probability >= ERROR_PROBABILITY
        is_sure = is_error & is_sure
        is_rare = ~is_error & (probability >= _MIN_REPORTED_PROBABILITY)
        for kind, mask in (("error", is_error), ("rare", is_rare)):
            if mask.any():
                group = FindingGroup(
                    column=column.name,
                    kind=kind,
                    rows=rows[mask],
                    detector=detector,
                    issue=issue,
                    reason=reasons[mask],
                    probability=probability[mask],
                    expected=np.nan if expected is None else column.convert_values(expected[mask]),
                    is_sure=is_sure[mask],
                    other_columns=other_columns,
                )
                self.groups.append(group)
        if not other_columns:
            column.codes[rows[is_error]] = -1
            column.is_uncorrected[rows[is_error]] = True
        if expected is not None and is_sure.any():
            column.assign_values(rows[is_sure], expected[is_sure])

    def correct_cells(
        self, column: EncodedColumn, rows: np.ndarray, values: np.ndarray, rule: str
    ) -> None:
        """Give the uncorrected errors in `rows` the sure corrections `values`, from `rule`."""
        if not len(rows):
            return
        corrections = np.array(column.convert_values(values), dtype=object)
        suffixes = [f" The rule {rule} gives {text}." for text in column.format_values(values)]
        row_index = pd.Index(rows)
        for group_index, group in enumerate(self.groups):
            if group.column != column.name or group.kind != "error":
                continue
            indices = row_index.get_indexer(group.rows)
            is_corrected = indices >= 0
            if not is_corrected.any():
                continue
            expected = np.empty(len(group.rows), dtype=object)
            expected[:] = group.expected
            expected[is_corrected] = corrections[indices[is_corrected]]
            reasons = np.empty(len(group.rows), dtype=object)
            reasons[:] = group.reason
            reasons[is_corrected] += np.array(suffixes, dtype=object)[indices[is_corrected]]
            self.groups[group_index] = replace(
                group, expected=expected, reason=reasons, is_sure=is_corrected | group.is_sure
            )
        column.assign_values(rows, values)


def encode_table(
    frame: pd.DataFrame,
    schema: Schema,
    features: FeatureArrays,
    groups: list[FindingGroup],
    reading: Reading | None,
) -> EncodedTable:
    """Encode the columns of `frame` that are not ignored, without the cells of `groups`."""
    feature_indices = {
        feature.column: index
        for index, feature in enumerate(schema.numeric_features)
        if feature.date_part in (None, "days")
    }
    columns = {}
    for name, cells in frame.items():
        role = schema.roles[name].kind
        if role in ("ignored", "empty"):
            continue
        kind: Any = role if name in feature_indices else "text"
        if name in feature_indices:
            codes, values = pd.factorize(features.numeric_features[:, feature_indices[name]])
        elif cells.dtype.kind in "iuf" and role == "id" and cells.abs().max() < 2**53:
            kind = "number"
            codes, values = pd.factorize(cells.to_numpy(np.float64, na_value=np.nan))
        else:
            codes, values = _factorize_text(cells)
        columns[name] = EncodedColumn(
            name=name,
            cells=cells,
            texts=None if reading is None else reading.original.get(name),
            kind=kind,
            role=role,
            codes=codes.astype(np.int32),
            values=values,
            is_uncorrected=np.zeros(len(frame), dtype=bool),
        )
    for group in groups:
        if group.column in columns:
            columns[group.column].codes[group.rows] = -1
            columns[group.column].is_uncorrected[group.rows] = group.kind == "error"
    return EncodedTable([c for c in columns.values() if len(c.values)], len(frame), list(groups))


def _factorize_text(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes and the distinct trimmed texts of `cells`. Empty text is missing."""
    codes, uniques = factorize_values(cells)
    texts = np.array([str(value).strip() or None for value in uniques], dtype=object)
    text_codes, values = pd.factorize(texts)
    return np.append(text_codes, -1)[codes], values
