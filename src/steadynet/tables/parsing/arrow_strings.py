"""Vectorized operations on Arrow string arrays, shared by the parsers."""

import re
import unicodedata
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

WHITESPACE = " \t\r\n\0\x1a\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
# Arrow compiles a pattern on every call, in up to milliseconds. For an array of up to this many
# short cells, Python's cached patterns are faster. Patterns must be valid in both dialects.
_SHORT_ARRAY_SIZE = 100


class StringBuffers(NamedTuple):
    """Views of a string array: cell `i` is `data[offsets[i] : offsets[i + 1]]`.

    `data` is int8, so non-ASCII bytes are negative.
    """

    data: np.ndarray
    offsets: np.ndarray


def get_string_buffers(text: pa.Array) -> StringBuffers:
    """Return the UTF-8 bytes and the offsets of `text`, without copying the bytes."""
    _, offset_buffer, data_buffer = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(text) + 1, 4 * text.offset)
    data = np.frombuffer(data_buffer or b"", np.int8)[offsets[0] : offsets[-1]]
    return StringBuffers(data, offsets - offsets[0] if offsets[0] else offsets)


def to_numpy_mask(flags: pa.Array) -> np.ndarray:
    """Convert an Arrow boolean array to a NumPy mask in which null is False."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def _is_short(text: pa.Array) -> bool:
    return len(text) <= _SHORT_ARRAY_SIZE and text.nbytes <= 60 * _SHORT_ARRAY_SIZE


def match_regex(text: pa.Array, pattern: str) -> np.ndarray:
    """Return a NumPy mask of the cells that contain a match of `pattern`."""
    if not _is_short(text):
        return to_numpy_mask(pc.match_substring_regex(text, pattern))
    search = re.compile(pattern, re.ASCII).search
    return np.array([cell is not None and bool(search(cell)) for cell in text.to_pylist()], bool)


def replace_regex(text: pa.Array, pattern: str, replacement: str) -> pa.Array:
    """Replace every match of `pattern`."""
    if not _is_short(text):
        return pc.replace_substring_regex(text, pattern, replacement)
    replace = re.compile(pattern, re.ASCII).sub
    return pa.array([cell and replace(replacement, cell) for cell in text.to_pylist()], text.type)


def extract_groups(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return the named groups of `pattern`: "" if a group is absent, null if a cell is no match."""
    if not _is_short(text):
        structs = pc.extract_regex(text, pattern)
        return dict(zip(structs.type.names, structs.flatten(), strict=True))
    regex = re.compile(pattern, re.ASCII)
    matches = [None if cell is None else regex.search(cell) for cell in text.to_pylist()]
    return {
        name: pa.array([match and (match[name] or "") for match in matches], text.type)
        for name in regex.groupindex
    }


def normalize_typography(text: pa.Array) -> pa.Array:
    """Replace typographic digits, spaces, minus signs and apostrophes with ASCII equivalents."""
    if get_string_buffers(text).data.min(initial=0) >= 0:  # Every cell is ASCII.
        return text
    # NFKC would turn a superscript footnote marker into a digit of the preceding number.
    text = replace_regex(text, "[¹²³\u2070-\u2079]", "^")
    text = replace_regex(text, "[\u2010-\u2015\u2212]", "-")
    return normalize_unicode(pc.replace_substring(text, "\u2019", "'"), "NFKC")


def normalize_unicode(text: pa.Array, form: Literal["NFC", "NFKC"]) -> pa.Array:
    """Apply a Unicode normalization form. Arrow's kernel does not compose before version 26."""
    encoded = text.dictionary_encode()
    uniques = [unicodedata.normalize(form, cell) for cell in encoded.dictionary.to_pylist()]
    return pa.array(uniques, pa.string()).take(encoded.indices)


def cast_digits(text: pa.Array, default: float = np.nan) -> np.ndarray:
    """Return unsigned decimal literals as float64, and `default` for every other cell."""
    values = np.full(len(text), default, np.float64)
    if (is_literal := match_regex(text, r"^\d+(\.\d+)?$")).any():
        values[is_literal] = text.filter(is_literal).cast(pa.float64()).to_numpy()
    return values


def trim_whitespace(text: pa.Array) -> pa.Array:
    """Strip `WHITESPACE` from each cell, and replace empty cells with null."""
    data, offsets = get_string_buffers(text)
    # Only a cell whose first or last byte is a space, a control byte or non-ASCII needs trimming.
    if data.min(initial=127) <= ord(" "):
        first_bytes = data.take(offsets, mode="clip")
        last_bytes = data.take(offsets - 1, mode="clip")
        if min(first_bytes.min(), last_bytes.min()) <= ord(" "):
            text = pc.utf8_trim(text, WHITESPACE)
            offsets = get_string_buffers(text).offsets
    if np.count_nonzero(offsets[1:] != offsets[:-1]) == len(text) - text.null_count:
        return text
    return pc.if_else(pc.equal(text, ""), None, text)
