"""TF-IDF vectors of character n-grams, which need no word boundaries and so suit any script."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from steadynet.preprocessing.privacy import MIN_SUPPORT

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The key of an n-gram holds its symbols as digits of `SYMBOL_BITS` bits, and fits in an int64.
MAX_NGRAM_LENGTH = 5
SYMBOL_BITS = 12
UNKNOWN_SYMBOL = 0
SPACE_SYMBOL = 1
# ONNX Runtime's tokenizer marks the start and the end of a text with the last two.
SPACE_CHARACTERS = " \t\n\r\v\f\xa0\u3000\x02\x03"
# Only this prefix of a text is read, which bounds the cost of a row.
MAX_READ_CHARACTERS = 2000
# Each n-gram adds one weight per feature to the model file.
MAX_NGRAMS = 30_000
# The temporary arrays of a chunk take about 200 bytes per character.
CHARACTERS_PER_CHUNK = 200_000
_DIGITS = "0123456789"


@dataclass(frozen=True, kw_only=True)
class NgramVocabulary:
    """The character n-grams that at least `MIN_SUPPORT` training rows contain.

    Attributes
    ----------
    alphabet : list of str
        Entry i lists the characters of symbol i + 1, such as both cases of a letter.
    keys : int64 ndarray of shape (n_ngrams,)
        In increasing order, which is also the order of n-gram length.
    idf : float32 ndarray of shape (n_ngrams,)
        Inverse document frequencies.

    Examples
    --------
    >>> texts = np.array(["red", "RED!", "blue"], dtype=object)
    >>> vocabulary = NgramVocabulary.fit(texts, np.array([3, 3, 1]))
    >>> vocabulary.alphabet[1:]
    ['eE', 'dD', 'rR']
    """

    alphabet: list[str]
    keys: np.ndarray
    idf: np.ndarray

    @classmethod
    def fit(cls, texts: np.ndarray, row_counts: np.ndarray, *, merge_digits: bool = False) -> Self:
        """Count the n-grams of the distinct `texts`, each of which occurs in `row_counts` rows.

        With `merge_digits`, all digits are one symbol.
        """
        alphabet = _build_alphabet(texts, row_counts, merge_digits)
        ngram_keys = _compute_ngram_keys(texts, _build_symbol_table(alphabet))
        indices, keys = pd.factorize(ngram_keys.ravel())
        frequencies = row_counts @ _build_incidence_matrix(texts, indices, len(keys))
        # Key 0 is no n-gram, and every text contains a space.
        frequencies[keys <= SPACE_SYMBOL] = 0
        n_selected = min(np.count_nonzero(frequencies >= MIN_SUPPORT), MAX_NGRAMS)
        selected = np.lexsort((keys, -frequencies))[:n_selected]
        selected = selected[np.argsort(keys[selected])]
        idf = 1 + np.log(row_counts.sum() / frequencies[selected])
        return cls(alphabet=alphabet, keys=keys[selected], idf=idf.astype(np.float32))

    @cached_property
    def _symbol_table(self) -> np.ndarray:
        return _build_symbol_table(self.alphabet)

    def transform_chunks(self, texts: np.ndarray) -> Iterator["csr_array"]:
        """Yield the float32 vectors of consecutive `texts`, with unit norm or all zero.

        A repeated n-gram counts once.
        """
        chunk_ids = np.cumsum(count_read_characters(texts)) // CHARACTERS_PER_CHUNK
        for chunk in np.split(texts, np.flatnonzero(np.diff(chunk_ids)) + 1):
            key_ids, keys = pd.factorize(_compute_ngram_keys(chunk, self._symbol_table).ravel())
            indices = np.searchsorted(self.keys, keys)
            indices[np.append(self.keys, -1)[indices] != keys] = -1
            matrix = _build_incidence_matrix(chunk, indices[key_ids], len(self.keys))
            norms = np.sqrt(matrix @ self.idf**2)
            matrix.data = self.idf[matrix.indices] / np.repeat(norms, np.diff(matrix.indptr))
            yield matrix


def count_read_characters(texts: np.ndarray) -> np.ndarray:
    """Return the length of each text with a space at both ends, up to `MAX_READ_CHARACTERS`."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return np.minimum(lengths + 2, MAX_READ_CHARACTERS)


def _convert_to_code_points(texts: np.ndarray) -> np.ndarray:
    """Return the concatenated characters that `count_read_characters` counts."""
    joined = "".join([f" {text} "[:MAX_READ_CHARACTERS] for text in texts])
    return np.frombuffer(joined.encode("utf-32-le", "replace"), np.uint32)


def _build_alphabet(texts: np.ndarray, row_counts: np.ndarray, merge_digits: bool) -> list[str]:
    """Return the characters of each symbol: the spaces, then by decreasing number of rows."""
    from scipy.sparse import coo_array

    indices, code_points = pd.factorize(_convert_to_code_points(texts))
    variants = [_list_variants(chr(code_point), merge_digits) for code_point in code_points]
    symbols, symbol_ids = np.unique(np.array(variants, dtype=object), return_inverse=True)
    text_ids = np.repeat(np.arange(len(texts)), count_read_characters(texts))
    counts = coo_array((np.ones(len(indices), bool), (text_ids, symbol_ids[indices]))).tocsr()
    frequencies = row_counts @ counts
    frequencies[np.isin(symbols, ["", SPACE_CHARACTERS])] = 0
    n_symbols = min(np.count_nonzero(frequencies >= MIN_SUPPORT), 2**SYMBOL_BITS - 2)
    return [SPACE_CHARACTERS, *symbols[np.argsort(-frequencies, kind="stable")[:n_symbols]]]


def _list_variants(character: str, merge_digits: bool) -> str:
    """Return the characters that share a symbol with `character`; "" if it gets none."""
    if character in SPACE_CHARACTERS:
        return SPACE_CHARACTERS
    if character == "\0":
        return ""
    if merge_digits and character in _DIGITS:
        return _DIGITS
    lower = character.lower()
    upper = character.upper()
    is_case_pair = lower != upper and lower.upper() == upper and upper.lower() == lower
    return lower + upper if is_case_pair and len(lower + upper) == 2 else character


def _build_symbol_table(alphabet: list[str]) -> np.ndarray:
    """Return the symbol of each code point. The last entry serves all greater code points."""
    table = np.full(ord(max("".join(alphabet))) + 2, UNKNOWN_SYMBOL, np.uint16)
    for symbol, characters in enumerate(alphabet, SPACE_SYMBOL):
        table[list(map(ord, characters))] = symbol
    return table


def _compute_ngram_keys(texts: np.ndarray, symbol_table: np.ndarray) -> np.ndarray:
    """Return the keys of the n-grams that end at each character, one column per length.

    The key is 0 for an n-gram that would hold an unknown symbol, two adjacent spaces, or
    characters of two texts.
    """
    symbols = symbol_table.take(_convert_to_code_points(texts), mode="clip").astype(np.int64)
    is_space = symbols == SPACE_SYMBOL
    is_continuation = symbols != UNKNOWN_SYMBOL
    is_continuation[1:] &= ~(is_space[1:] & is_space[:-1])
    is_continuation[np.cumsum(count_read_characters(texts))[:-1]] = False
    keys = np.zeros((MAX_NGRAM_LENGTH, len(symbols)), np.int64)
    keys[0] = symbols
    for index in range(1, MAX_NGRAM_LENGTH):
        prefixes = keys[index - 1, :-1]
        is_valid = is_continuation[1:] & (prefixes > 0)
        keys[index, 1:] = (prefixes << SYMBOL_BITS | symbols[1:]) * is_valid
    return keys.T


def _build_incidence_matrix(texts: np.ndarray, indices: np.ndarray, n_ngrams: int) -> "csr_array":
    """Return a binary matrix, given an index or -1 for each entry of `_compute_ngram_keys`."""
    from scipy.sparse import csr_array

    text_ends = MAX_NGRAM_LENGTH * np.cumsum(count_read_characters(texts))
    entries = np.flatnonzero(indices >= 0)
    row_starts = np.searchsorted(entries, np.r_[0, text_ends]).astype(np.int32)
    values = np.ones(len(entries), np.float32)
    shape = len(texts), n_ngrams
    matrix = csr_array((values, indices[entries].astype(np.int32), row_starts), shape=shape)
    # The conversion sorts the entries in linear time, which sum_duplicates alone does not.
    matrix = matrix.tocsc()
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix.tocsr()
