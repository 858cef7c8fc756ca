"""Infer the role of a column: number, category, date, or a kind that yields no feature."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.tables.format import ColumnFormat
from steadynet.tables.parsing.categories import get_spelling
from steadynet.tables.parsing.values import convert_to_numbers, infer_format
from steadynet.utils.dataframes import factorize_values

KINDS = ("number", "category", "date", "id", "text", "ignored", "empty")
USED_KINDS = ("number", "category", "date")
OPTION_REASON = "was set by an option"

_KEY_WORDS = {"id", "key", "uuid", "guid", "serial"}
# These name a key ("invoice no") or a measurement ("cycle number").
_ORDINAL_WORDS = {"no", "nr", "number"}
_COUNTER_NAMES = {"index", "idx", "row", "rownames", "rowid", "unnamed", "#"}
_MEASUREMENT_WORDS = {
    *("year", "yr", "quarter", "month", "week", "day", "hour", "minute", "second", "time", "t"),
    *("period", "age", "x", "price", "cost", "amount", "size", "area", "weight", "height"),
    *("length", "depth", "distance", "dose", "temperature", "speed", "score", "rank"),
}
_SAMPLE_SIZE = 200
# The test of whether a counter predicts the target: quantile bins, the most frequent classes, and
# the leave-one-out R² times the row count that chance exceeds in about 1 of 2,000 tables.
_N_BINS = 8
_MAX_CLASSES = 10
_MIN_EXPLAINED_ROWS = 11


class Role(NamedTuple):
    """A column's `kind`, one of `KINDS`, and a human-readable `reason` for it."""

    kind: str
    reason: str


_EMPTY_ROLE = Role("empty", "has no values")
_BOOLEAN_ROLE = Role("category", "holds true and false")
_DATE_ROLE = Role("date", "holds dates")
_NUMBER_ROLE = Role("number", "holds numbers")


def infer_role(
    name: Hashable,
    values: pd.Series,
    column_format: ColumnFormat | None = None,
    target: pd.Series | None = None,
    spelling_counts: dict[str, int] | None = None,
) -> Role:
    """Infer the role of the column `name` from `values`, which are in `column_format` if given.

    Distinct integers that resemble a row counter are a number if they predict `target`.
    `spelling_counts` is `count_spellings(values)`, if the caller has it.

    Examples
    --------
    >>> infer_role("rooms", pd.Series(["3", "4", "?", "2"])).kind
    'number'
    """
    if values.dtype.kind in "iufc":
        return _infer_numeric_role(name, convert_to_numbers(values), target)
    if not values.notna().any():
        return _EMPTY_ROLE
    if values.dtype.kind == "b":
        return _BOOLEAN_ROLE
    column_format = column_format or infer_format(name, values).format
    if column_format.kind == "date":
        return _DATE_ROLE
    if column_format.kind == "number":
        numbers = convert_to_numbers(values, column_format)
        return _infer_numeric_role(None if column_format.unit else name, numbers, target)
    counts = spelling_counts or count_spellings(values)
    if not counts:
        return _EMPTY_ROLE
    if len(counts) < 10 and {spelling.casefold() for spelling in counts} <= {"true", "false"}:
        return _BOOLEAN_ROLE
    return _infer_text_role(counts)


def count_spellings(values: pd.Series) -> dict[str, int]:
    """Return the number of cells with each `get_spelling`, except for the missing ones."""
    codes, uniques = factorize_values(values)
    counts: dict[str, int] = {}
    for value, count in zip(uniques, np.bincount(codes + 1)[1:].tolist(), strict=True):
        if spelling := get_spelling(value):
            counts[spelling] = counts.get(spelling, 0) + count
    return counts


def _infer_text_role(counts: dict[str, int]) -> Role:
    key_counts = np.fromiter(counts.values(), np.int64)
    n_categories = len(key_counts)
    n_values = key_counts.sum()
    repeated_fraction = key_counts[key_counts > 1].sum() / n_values
    has_few_categories = n_categories <= 4 or (n_categories <= 20 and repeated_fraction > 0)
    if repeated_fraction >= 0.5 or has_few_categories:
        noun = "levels" if n_categories > 1 else "level"
        return Role("category", f"has {n_categories:,} {noun}")
    sample = list(counts)[:_SAMPLE_SIZE]
    is_identifier = [" " not in key and any(map(str.isdigit, key)) for key in sample]
    kind = "id" if np.mean(is_identifier) > 0.5 else "text"
    return Role(kind, f"has {n_categories:,} different values in {n_values:,} rows")


def _infer_numeric_role(name: Hashable, values: np.ndarray, target: pd.Series | None) -> Role:
    is_finite = np.isfinite(values)
    values = values[is_finite]
    if not len(values):
        return _EMPTY_ROLE
    # A column without a string name comes from a feature matrix, which has no ID columns.
    if not isinstance(name, str) or len(values) < 5 or (values != np.rint(values)).any():
        return _NUMBER_ROLE
    words = _split_column_name(name)
    has_key_name = bool(words) and (
        words[-1] in _KEY_WORDS or words[0] == "id" or " ".join(words) in _COUNTER_NAMES
    )
    has_ordinal_name = bool(words) and words[-1] in _ORDINAL_WORDS
    is_counter = _has_counter_range(values) and _MEASUREMENT_WORDS.isdisjoint(words)
    if not (has_key_name or has_ordinal_name or is_counter):
        return _NUMBER_ROLE
    unique_fraction = len(pd.unique(values)) / len(values)
    if (has_key_name or has_ordinal_name) and unique_fraction >= 0.9:
        role = Role("id", "is named like a key, and its values hardly repeat")
    elif is_counter and unique_fraction >= 0.95:
        role = Role("id", "counts the rows")
    else:
        return _NUMBER_ROLE
    # In a table that is sorted by its target, a key predicts the target and is still no input.
    is_row_number = has_ordinal_name and pd.Index(values).is_monotonic_increasing
    if target is None or has_key_name or is_row_number:
        return role
    if _predicts_target(values, target[is_finite]):
        return Role("number", "looks like a counter, but predicts the target")
    return role


def _predicts_target(values: np.ndarray, target: pd.Series) -> bool:
    """Return whether the means of quantile bins of `values` predict `target`, leave-one-out."""
    if target.dtype.kind in "iufm" or infer_format(None, target).format.kind == "number":
        outputs = pd.Series(convert_to_numbers(target)).rank().to_frame()
    else:
        labels = pd.Series(factorize_values(target).codes)
        classes = labels.value_counts().index[:_MAX_CLASSES]
        outputs = pd.DataFrame(np.equal.outer(labels.to_numpy(), classes.to_numpy()), dtype=float)
    bins = outputs.groupby(np.ceil(_N_BINS * pd.Series(values).rank(pct=True)))
    predictions = (bins.transform("sum") - outputs) / (bins.transform("count") - 1)
    r2 = 1 - ((outputs - predictions) ** 2).mean() / outputs.var()
    return bool(r2.max() * len(outputs) > _MIN_EXPLAINED_ROWS + 2 * np.log(outputs.shape[1]))


def _split_column_name(name: str) -> list[str]:
    """Return the lowercase words of a snake_case, camelCase or space-separated name."""
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _has_counter_range(values: np.ndarray) -> bool:
    """Return whether the range of the integer `values` is typical of a row counter."""
    n_values = len(values)
    minimum = values.min()
    span = np.ptp(values) + 1
    is_year_range = minimum >= 1500 and minimum + span <= 2200
    # Random measurements at this density would have about ten or more duplicates. A third of the
    # range suffices, so that a random subset of a table gets the same role as the whole table.
    is_dense = 0.9 * n_values <= span <= min(3 * n_values, n_values**2 / 20)
    return bool(is_dense and (0 <= minimum <= 20 or minimum >= 1000) and not is_year_range)
