"""Decide which spellings are one category, and match cells to categories."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from steadynet.tables.parsing.arrow_strings import WHITESPACE
from steadynet.tables.parsing.values import factorize_unless_short, is_missing_value

# Longer strings of digits are matched as text.
MAX_NUMERIC_KEY_LENGTH = 39
_DECIMAL_LITERAL = re.compile(r"([+-]?)0*(\d+)(?:\.(\d*[1-9])?0*)?")
_CATEGORY_SYNONYMS = {"true": "1", "false": "0", "?": "", "-0": "0"}
_ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
# A spelling with fewer rows than this, and a tenth of the main one's, is taken for a typing error.
_MIN_DISTINCT_COUNT = 5


def get_spelling(value: Any) -> str:
    """Return a cell as text, without the differences that are invisible. "" is a missing value."""
    if isinstance(value, str):
        if not value.isascii():
            value = value.encode(errors="replace").decode()  # Replaces a lone surrogate.
            value = unicodedata.normalize("NFC", value).replace("\xa0", " ")
        return str(value.strip(WHITESPACE).strip())
    if is_missing_value(value):
        return ""
    text = str(value)
    if isinstance(value, float | np.floating):
        # A float32 cell arrives widened from some containers: 0.1 as 0.10000000149011612.
        is_widened = (
            len(text) > 14 and abs(float(value)) < 1e7 and float(np.float32(value)) == value
        )
        return (str(np.float32(value)) if is_widened else text).removesuffix(".0")
    return text


def normalize_category(value: Any) -> str:
    """Return the key by which an unseen spelling is matched, or "" for a missing value.

    1, 1.0, " 01" and "TRUE" all have the key "1". These rules are part of the model format.
    """
    text = get_spelling(value).casefold()
    if not text.isascii():
        text = text.translate(_ASCII_PUNCTUATION)
    if len(text) <= MAX_NUMERIC_KEY_LENGTH and (match := _DECIMAL_LITERAL.fullmatch(text)):
        sign, integer_digits, fraction_digits = match.groups()
        text = sign.strip("+") + integer_digits
        if fraction_digits:
            text += f".{fraction_digits}"
    return _CATEGORY_SYNONYMS.get(text, text)


def merge_spellings(spelling_counts: Mapping[str, int]) -> dict[str, str]:
    """Map each spelling to its category: itself, or the most frequent spelling of its key.

    A spelling merges if it is very rare, or if it is a word in another letter case and is either
    uncommon or one of several words whose case varies. AA and Aa, or 3.1 and 3.10, stay distinct.
    """
    groups = defaultdict(list)
    for spelling, _ in Counter(dict(sorted(spelling_counts.items()))).most_common():
        groups[normalize_category(spelling)].append(spelling)
    varying_words = {
        key for key, group in groups.items() if len(group) > 1 and all(map(_is_word, group))
    }
    categories = {}
    for key, group in groups.items():
        main_count = spelling_counts[group[0]]
        for spelling in group:
            count = spelling_counts[spelling]
            is_rare = count < _MIN_DISTINCT_COUNT and 10 * count <= main_count
            has_weak_support = count < _MIN_DISTINCT_COUNT or 4 * count <= main_count
            is_variant = key in varying_words and (has_weak_support or len(varying_words) > 1)
            categories[spelling] = group[0] if is_rare or is_variant else spelling
    return categories


def _is_word(spelling: str) -> bool:
    """Return whether `spelling` has three different letters and no meaningful inner capital."""
    words = re.findall(r"[^\W\d_]+", spelling)
    has_plain_case = all(word in (word.lower(), word.upper(), word.title()) for word in words)
    return has_plain_case and len(set("".join(words).lower())) >= 3


class CategoryLookup(NamedTuple):
    """Codes by exact spelling and, for other spellings, by `normalize_category` key."""

    by_spelling: dict[str, int]
    by_key: dict[str, int]

    @classmethod
    def build(cls, categories: Iterable[str], missing_codes: Mapping[str, int]) -> "CategoryLookup":
        """Number `categories` from 0. `missing_codes` has the codes of other keys, and of ""."""
        by_spelling = {get_spelling(name): code for code, name in enumerate(categories)}
        by_key = {normalize_category(name): code for name, code in reversed(by_spelling.items())}
        return cls(by_spelling, {**missing_codes, **by_key})

    def encode(self, values: Any, unknown_code: int) -> np.ndarray:
        """Return the int32 code of each cell of a Series or 1-D array."""
        indices, uniques = factorize_unless_short(values)
        codes = [self._find_code(get_spelling(value), unknown_code) for value in uniques]
        return np.array([*codes, self.by_key[""]], dtype=np.int32)[indices]

    def _find_code(self, spelling: str, unknown_code: int) -> int:
        if spelling in self.by_spelling:
            return self.by_spelling[spelling]
        return self.by_key.get(normalize_category(spelling), unknown_code)
