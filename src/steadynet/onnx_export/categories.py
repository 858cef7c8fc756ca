"""Export of the matching of raw cells to category codes."""

import re
import unicodedata
from typing import Any

import numpy as np

from steadynet.onnx_export.lookup import search_sorted
from steadynet.tables.parsing.categories import (
    MAX_NUMERIC_KEY_LENGTH,
    CategoryLookup,
    normalize_category,
)
from steadynet.tables.schema.schema import MISSING, UNKNOWN, CategoricalFeature

WHITESPACE_PATTERN = r"[\s\pZ\v\x00\x1a\x1c-\x1f\x85\x{200b}\x{feff}]*"
# Patterns for the other strings that `normalize_category` maps to each of these keys.
KEY_ALIAS_PATTERNS = {"": r"\?", "1": "true", "0": r"false|-0+(?:\.0*)?"}
# Patterns for the characters that `normalize_category` maps to each of these substrings.
SUBSTRING_PATTERNS = {
    "'": "['\u2018\u2019]",
    '"': '["\u201c\u201d]',
    "-": "[-\u2013\u2014]",
    " ": "[ \xa0]",
    "ss": "(?:ss|\xdf)",
    "i\u0307": "(?:i\u0307|\u0130)",
}
# ONNX Runtime converts the missing values of an object array to these strings.
MISSING_VALUE_STRINGS = ("nan", "None", "<NA>")
# RE2 limits the size of a pattern. 255 keys need 8 patterns, one per bit of a key's index.
MAX_KEYS_PER_GROUP = 255


def has_numeric_categories(feature: CategoricalFeature) -> bool:
    """Return whether every category is a number, so that the graph's input can be float64."""
    return bool(feature.categories) and all(
        category != "" and normalize_category(_parse_number(category)) == category
        for category in feature.categories
    )


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def match_numeric_categories(cells: Any, lookup: CategoryLookup) -> Any:
    """Return the codes of float64 `cells`, which may have been widened from float32."""
    numbers = {_parse_number(key): max(code, MISSING) for key, code in lookup.by_key.items()}
    numbers = {number: code for number, code in numbers.items() if not np.isnan(number)}
    widened = {float(np.float32(number)): code for number, code in numbers.items() if number % 1}
    entries = sorted((widened | numbers).items())
    # The last entry serves the cells that are greater than every category.
    values, codes = zip(*entries, (np.nan, UNKNOWN), strict=True)
    indices = search_sorted([values], cells)
    matched_codes = np.where(indices.gather(values) == cells, indices.gather(codes), UNKNOWN)
    return np.where(np.isnan(cells), MISSING, matched_codes)


def match_text_categories(cells: Any, lookup: CategoryLookup) -> Any:
    """Return the codes of string `cells`, as `CategoryLookup.encode` does.

    Matching uses regular expressions, because ONNX cannot strip whitespace and its case conversion
    depends on the locale.
    """
    patterns = {key: _build_key_pattern(key) for key in lookup.by_key}
    exact_patterns = {}
    for spelling, code in lookup.by_spelling.items():
        key = normalize_category(spelling)
        forms = dict.fromkeys([spelling, unicodedata.normalize("NFD", spelling)])
        pattern = "|".join(map(_escape_text, forms))
        if code != lookup.by_key[key]:
            exact_patterns[f"(?-i:{pattern})"] = code
        elif not spelling.isascii():  # RE2 case-folds only single characters.
            patterns[key] += f"|{pattern}"
    for text in MISSING_VALUE_STRINGS:
        if normalize_category(text) not in lookup.by_key:
            patterns[""] += f"|(?-i:{text})"
    # The codes of `missing_codes` are below MISSING.
    key_patterns = {patterns[key]: max(code, MISSING) for key, code in lookup.by_key.items()}
    return _apply_patterns(cells, exact_patterns, _apply_patterns(cells, key_patterns, UNKNOWN))


def _apply_patterns(cells: Any, pattern_codes: dict[str, int], codes: Any) -> Any:
    """Replace `codes` where a cell matches one of the mutually exclusive patterns."""
    patterns = list(pattern_codes)
    for start in range(0, len(patterns), MAX_KEYS_PER_GROUP):
        group = patterns[start : start + MAX_KEYS_PER_GROUP]
        match_indices = _find_matching_pattern(cells, group)
        group_codes = [UNKNOWN, *(pattern_codes[pattern] for pattern in group)]
        codes = np.where(match_indices > 0, match_indices.gather(group_codes), codes)
    return codes


def _find_matching_pattern(cells: Any, patterns: list[str]) -> Any:
    """Return the 1-based index of the pattern that each cell matches, or 0.

    There is one regular expression per bit: the union of the patterns whose index has that bit.
    """
    match_indices: Any = 0
    for exponent in range(len(patterns).bit_length()):
        bit = 2**exponent
        union = "|".join(pattern for index, pattern in enumerate(patterns, 1) if index & bit)
        expression = f"(?i){WHITESPACE_PATTERN}(?:{union}){WHITESPACE_PATTERN}"
        is_match = cells.apply_operator("RegexFullMatch", dtype=bool, pattern=expression)
        match_indices += np.where(is_match, bit, 0)
    return match_indices


def _build_key_pattern(key: str) -> str:
    """Return a pattern for the strings that normalize to `key`, except for case and padding."""
    number_match = re.fullmatch(r"(-?)(\d+)(\.\d+)?", key)
    if number_match and len(key) <= MAX_NUMERIC_KEY_LENGTH:
        sign, integer_part, fractional_part = number_match.groups()
        sign_pattern = SUBSTRING_PATTERNS["-"] if sign else r"\+?"
        fraction_pattern = rf"\{fractional_part}0*" if fractional_part else r"(?:\.0*)?"
        pattern = f"{sign_pattern}0*{integer_part}{fraction_pattern}"
    else:
        substrings = re.split(f"({'|'.join(SUBSTRING_PATTERNS)})", key)
        pattern = "".join(SUBSTRING_PATTERNS.get(text) or _escape_text(text) for text in substrings)
    if key in KEY_ALIAS_PATTERNS:
        return f"{pattern}|{KEY_ALIAS_PATTERNS[key]}"
    return pattern


def _escape_text(text: str) -> str:
    return re.sub(r"[^\w ]", lambda match: f"\\x{{{ord(match[0]):x}}}", text)
