"""Detection of text that breaks the format of its column: its pattern, width or letter case."""

import re

import numpy as np
import pandas as pd

from steadynet.auditing.detectors.encoded_table import EncodedColumn, EncodedTable
from steadynet.auditing.detectors.grouping import sample_rows
from steadynet.auditing.messages import format_value

_LETTERS = re.compile(r"[^\W\d_]+")
_PHRASE = re.compile(r"[^\W\d_]+(?:[ '\u2019][^\W\d_]+)*")
_NUMBER = re.compile(r"(?:(?<![\w.])[-+])?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
_DIGITS = re.compile(r"\d+")
_DIGIT_MASK = str.maketrans("012345678", "9" * 9)
_MIN_DISTINCT_VALUES = 12
_MAX_SAMPLED_VALUES = 1000
_MIN_PATTERN_SHARE = 0.7
# A pattern with more than this share of the distinct values is a second valid format.
_MAX_DEVIATING_SHARE = 0.12
_MIN_UPPERCASE_SHARE = 0.85


def detect_format_errors(table: EncodedTable) -> None:
    """Report the values of each text column that deviate from a format that the others share."""
    for column in table.columns:
        if (
            column.kind == "text"
            and np.count_nonzero(column.count_values()) >= _MIN_DISTINCT_VALUES
        ):
            _detect_pattern_errors(table, column)
            _detect_case_errors(table, column)


def compute_pattern(text: str) -> str:
    """Replace each number in `text` by "9" and each sequence of words by "a".

    Examples
    --------
    >>> compute_pattern("17 September 1999 (West Germany)")
    '9 a 9 (a)'
    """
    return _NUMBER.sub("9", _PHRASE.sub("a", text))


def _get_distinct_values(column: EncodedColumn) -> pd.Series:
    """Return the values that some cell holds, indexed by their codes."""
    return pd.Series(column.values, dtype=object)[column.count_values() > 0]


def _detect_pattern_errors(table: EncodedTable, column: EncodedColumn) -> None:
    values = _get_distinct_values(column)
    counts = pd.Series(column.count_values())[values.index]
    sample = values.iloc[sample_rows(len(values), _MAX_SAMPLED_VALUES)]
    sample_patterns = sample.map(compute_pattern)
    # The square root keeps a frequent placeholder, or many distinct errors, from dominating.
    weights = np.sqrt(counts[sample.index])
    shares = weights.groupby(sample_patterns).sum() / weights.sum()
    pattern = shares.idxmax()
    examples = sample[sample_patterns == pattern]
    if shares[pattern] < _MIN_PATTERN_SHARE or "9" not in pattern or not _is_rigid(examples):
        return

    # Values that differ only in their digits have one mask, which is analyzed once.
    masks = values.map(lambda text: text.translate(_DIGIT_MASK))
    patterns = masks.map({mask: compute_pattern(mask) for mask in masks.unique()})
    is_conforming = patterns == pattern
    is_minority = patterns.map(shares).fillna(0) <= _MAX_DEVIATING_SHARE
    # A value as frequent as the conforming ones is a category, such as "10+" or "Unknown".
    is_infrequent = counts <= max(2, counts[is_conforming].median() / 3)
    is_partial = patterns.map({other: _is_partial(other, pattern) for other in patterns.unique()})
    is_deviating = ~is_conforming & is_minority & ~is_partial
    # Many distinct values of one pattern are a foreign format, even if some of them repeat.
    is_deviating &= is_infrequent | (is_infrequent.groupby(patterns).transform("mean") >= 0.8)
    is_typical = masks == masks[examples.index].mode()[0]
    has_other_widths = is_conforming & ~is_typical
    is_deviating[has_other_widths] = _flag_wrong_widths(values[has_other_widths], examples)
    is_deviating &= is_infrequent | ~is_conforming
    example = format_value(values[counts[is_conforming & ~is_deviating].idxmax()])
    rows = np.flatnonzero(np.isin(column.codes, values.index[is_deviating]))
    share = counts[is_conforming & ~is_deviating].sum() / counts.sum()
    table.report_cells(
        column,
        rows,
        detector="format",
        issue=f"Wrong format in {column.label}",
        reasons=[
            f"{text} does not have the format of {example}, as {share:.0%} of the column does."
            for text in column.format_cells(rows)
        ],
        probability=0.9 + 0.08 * share,
    )


def _is_rigid(examples: pd.Series) -> bool:
    """Return whether the words of `examples` are a closed vocabulary, or have a fixed length.

    Units, months and prefixes are. The names in addresses and product titles are not.
    """
    if len(examples) < _MIN_DISTINCT_VALUES:
        return False
    words = examples.map(_LETTERS.findall)
    has_fixed_word_count = words.map(len).value_counts(normalize=True).iloc[0] >= 0.9
    has_few_words = words.explode().nunique() <= max(4, len(examples) / 8)
    has_fixed_length = examples.map(len).value_counts(normalize=True).iloc[0] >= 0.9
    return bool(has_fixed_word_count and (has_few_words or has_fixed_length))


def _is_partial(pattern: str, full_pattern: str) -> bool:
    """Return whether `pattern` omits leading or trailing fields, as "May 1999" omits a day."""
    return "9" in pattern and pattern != "9" and f" {pattern} " in f" {full_pattern} "


def _flag_wrong_widths(values: pd.Series, examples: pd.Series) -> np.ndarray:
    """Flag the `values` that have too few or too many digits in a fixed-width field."""
    is_wrong = np.zeros(len(values), dtype=bool)
    example_fields = pd.DataFrame(examples.map(_DIGITS.findall).tolist())
    if example_fields.isna().any(axis=None) or examples.str.contains(r"\d[.,]\d").any():
        return is_wrong  # The number of decimals is free.
    fields = values.map(_DIGITS.findall)
    for index, digits in example_fields.items():
        width_shares = digits.map(len).value_counts(normalize=True)
        width = width_shares.index[0]
        is_padded = digits.str.startswith("0").mean() >= 0.05 and width_shares.iloc[0] >= 0.85
        # A single field without padding is a counter or an amount, whose width varies.
        is_fixed = example_fields.shape[1] > 1 and width_shares.iloc[0] >= 0.97
        if width < 3 or not (is_padded or is_fixed):
            continue
        for row, value_fields in enumerate(fields):
            field = value_fields[index] if index < len(value_fields) else ""
            is_overflow = len(field) == width + 1 and field.startswith("1")
            is_wrong[row] |= len(field) != width and not is_overflow
    return is_wrong


def _detect_case_errors(table: EncodedTable, column: EncodedColumn) -> None:
    """Report single lowercase letters in a column of uppercase text."""
    values = _get_distinct_values(column)
    sample = values.iloc[sample_rows(len(values), _MAX_SAMPLED_VALUES)]
    if sample.map(str.isupper).mean() < _MIN_UPPERCASE_SHARE:
        return
    mixed_values = values[
        [text != text.upper() and sum(map(str.islower, text)) == 1 for text in values]
    ]
    # A letter that recurs after the same character is a convention, as in "McDONALD" or "2x4".
    contexts = mixed_values.map(_get_lowercase_context)
    is_stray = contexts.map(contexts.value_counts()) <= max(1, len(contexts) / 15)
    is_stray &= column.count_values()[mixed_values.index] == 1
    rows = np.flatnonzero(np.isin(column.codes, mixed_values.index[is_stray.to_numpy(bool)]))
    table.report_cells(
        column,
        rows,
        detector="format",
        issue=f"Wrong letter case in {column.label}",
        reasons=[
            f"{text} has one lowercase letter in a column of uppercase text."
            for text in column.format_cells(rows)
        ],
        # One such value may follow a convention that is rare here; many different ones do not.
        probability=min(1 - 0.5 / (len(rows) + 1), 0.97),
    )


def _get_lowercase_context(text: str) -> str:
    """Return the first lowercase letter of `text` with the character before it."""
    index = next(index for index, character in enumerate(text) if character.islower())
    return _DIGITS.sub("9", text[max(index - 1, 0) : index + 1])
