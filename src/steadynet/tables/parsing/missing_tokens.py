"""Recognize the tokens that denote a missing value."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.tables.parsing.arrow_strings import get_string_buffers, match_regex, to_numpy_mask

# Missing in a column of any kind. All tokens are compared in lowercase.
TEXT_TOKENS = [
    *("?", "n/a", "n.a.", "n.a", "nan", "nat", "null", "(null)", "<na>", "\\n", "#n/a", "#na")
]
# Missing in a numeric or date column. In a text column, the additional ones may be categories.
_NON_TEXT_TOKENS = [
    *TEXT_TOKENS,
    *("na", "none", "nil", "missing", "unknown", "undefined", "blank", "(blank)", "no data"),
    "empty",
    *("not available", "nd", "n/d", "n.d.", "k.a.", "-nan", "$-", "$ -", "\u2013", "\u2014", "…"),
]
_PLACEHOLDER_PATTERN = r"^[-.*?_:]+$"
# Indexed by byte value: whether one of `TEXT_TOKENS`, in either case, starts with it.
_IS_FIRST_TOKEN_BYTE = np.isin(np.arange(256), list(b"?nN(<\\#"))


def match_tokens(text: pa.Array, tokens: Sequence[str]) -> np.ndarray:
    """Return a mask of the cells that equal one of `tokens`, ignoring case."""
    lowercase_tokens = pa.array([token.strip().lower() for token in tokens], pa.string())
    return to_numpy_mask(pc.is_in(pc.utf8_lower(text), lowercase_tokens))


def find_token_candidates(text: pa.Array) -> np.ndarray:
    """Return the indices of cells whose length and first byte fit a text token or "NA".

    This is a cheap prefilter, which excludes most cells.
    """
    data, offsets = get_string_buffers(text)
    short_indices = np.flatnonzero(np.diff(offsets) <= max(map(len, TEXT_TOKENS)))
    if not len(data):
        return short_indices
    return short_indices[_IS_FIRST_TOKEN_BYTE[data.take(offsets[short_indices], mode="clip")]]


def match_missing_non_text(text: pa.Array, missing_tokens: Sequence[str] | None) -> np.ndarray:
    """Return the missing mask of a numeric or date column. None selects the default tokens."""
    if missing_tokens is not None:
        return match_tokens(text, missing_tokens)
    return match_tokens(text, _NON_TEXT_TOKENS) | match_regex(text, _PLACEHOLDER_PATTERN)


def match_missing_text(
    text: pa.Array, missing_tokens: Sequence[str] | None, *, na_is_text: bool
) -> np.ndarray:
    """Return the missing mask of a text column. None selects the default tokens."""
    if missing_tokens is not None:
        return match_tokens(text, missing_tokens)
    is_missing = np.zeros(len(text), bool)
    candidate_indices = find_token_candidates(text)
    candidates = text.take(candidate_indices)
    is_missing[candidate_indices] = match_tokens(candidates, TEXT_TOKENS)
    if not na_is_text:
        is_missing[candidate_indices] |= to_numpy_mask(pc.equal(candidates, "NA"))
    return is_missing
