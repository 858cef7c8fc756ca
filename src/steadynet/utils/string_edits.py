"""The kinds of difference between two similar strings, and how often each occurs by chance."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA, Levenshtein, Opcode

# "spacing": only accents, spaces or punctuation differ. "letter": one edit inside a word.
# "letters": several. "affix": an ending or prefix differs. "code": a number, symbol or short word.
EDIT_KINDS = ("spacing", "letter", "letters", "affix", "code")

_MAX_DISTANCE = 16
_MAX_DISTANCE_MATRIX_SIZE = 2_000_000
_MAX_UNGROUPED_COMPARISONS = 10_000
_MIN_WORD_LENGTH = 4
# A word ends before a capital that follows a lowercase letter, as in "FuseA".
_WORD = re.compile(r"[^\W\d_](?:(?<![a-z])[^\W\d_]|[^\W\d_A-Z])*")
# Symbols that carry meaning, as in "<50", "A+" or "-3", and separators between digits.
_SIGNIFICANT_CHARACTERS = re.compile(r"[^\W_]|[<>=≤≥+#%$€£*]|-(?=\d|$)|(?<=\d)\W(?=\d)")
_CONSONANTS = set("bcdfghjklmnpqrstvwxz")
# Groups of adjacent keys on a QWERTY keyboard, then of similar sounds.
_CONFUSABLE_CONSONANTS = (
    "qw ws szx sdx dxc dfc dfr rtf tfg fcv fgv gvb ghb hbn hjn jnm jkm kl lp csz ckq bp dt gj gk vw"
)


class Edit(NamedTuple):
    """An index into `EDIT_KINDS`, and the prior probability that two valid values so differ."""

    kind: int
    null_rate: float


class _EditedBlock(NamedTuple):
    """The span of an edited word (empty for a number or a symbol), and the edited length."""

    word_span: tuple[int, int]
    length: int
    is_affix: bool


class NeighborPairs(NamedTuple):
    """Indices into the queries and into the targets, and the edit distance of each pair."""

    queries: np.ndarray
    targets: np.ndarray
    distances: np.ndarray


def compute_distance_limits(targets: list[str]) -> np.ndarray:
    """Return the most edits of a misspelling of each target: one, or 3 for each 10 characters."""
    return np.clip([0.3 * len(target) for target in targets], 1, _MAX_DISTANCE).astype(np.uint8)


def generate_neighbor_pairs(queries: list[str], targets: list[str]) -> Iterator[NeighborPairs]:
    """Yield, in batches, the pairs of a query and a target that it may be a misspelling of."""
    limits = compute_distance_limits(targets)
    query_array = np.array(queries, dtype=object)
    query_lengths = np.fromiter(map(len, queries), np.intp)
    target_lengths = np.fromiter(map(len, targets), np.intp)
    # Targets of similar length are compared together, and only with queries of about that length.
    length_groups = (2 * np.log2(np.maximum(target_lengths, 4))).astype(np.intp)
    length_groups *= len(queries) * len(targets) > _MAX_UNGROUPED_COMPARISONS
    batch_size = _MAX_DISTANCE_MATRIX_SIZE // len(targets) + 1
    for start in range(0, len(queries), batch_size):
        lengths = query_lengths[start : start + batch_size]
        pairs = []
        for group in np.unique(length_groups):
            columns = np.flatnonzero(length_groups == group)
            cutoff = int(limits[columns].max())
            is_near = lengths >= target_lengths[columns].min() - cutoff
            is_near &= lengths <= target_lengths[columns].max() + cutoff
            rows = start + np.flatnonzero(is_near)
            distances = process.cdist(
                query_array[rows].tolist(),
                [targets[index] for index in columns.tolist()],
                scorer=OSA.distance,
                score_cutoff=cutoff,
                dtype=np.uint8,
            )
            indices = np.flatnonzero(distances <= limits[columns])
            row_indices, column_indices = np.divmod(indices, len(columns))
            pairs.append([rows[row_indices], columns[column_indices], distances.ravel()[indices]])
        table = np.hstack(pairs)
        yield NeighborPairs(*table[:, np.lexsort(table[1::-1])])


def compute_word_null_rate(length: float) -> float:
    """Return the prior probability that a valid word is one edit from a given word of `length`."""
    # About 1 in 50 for three letters, and 1 in 7,000 for seven, as in "Iceland" and "Ireland".
    return max(10 ** (-0.55 * length), 1e-6)


def classify_edit(text: str, target: str) -> Edit | None:
    """Classify how `text` differs from `target`, or return None if no typing error explains it.

    Examples
    --------
    >>> [EDIT_KINDS[classify_edit(text, "Zone 12").kind] for text in ("Znoe 12", "Zone 13")]
    ['letter', 'code']
    """
    if _strip_spacing(text) == _strip_spacing(target):
        return Edit(EDIT_KINDS.index("spacing"), 1e-4)
    folded_text = text.lower()
    folded_target = target.lower()
    distance = OSA.distance(folded_text, folded_target)
    is_transposition = distance == 1 and sorted(folded_text) == sorted(folded_target)
    opcodes = Levenshtein.opcodes(folded_target, folded_text)
    blocks = [
        _locate_block(block, folded_text, target) for block in opcodes if block.tag != "equal"
    ]
    min_length = _MIN_WORD_LENGTH - is_transposition
    word_lengths = [end - start for start, end in {block.word_span for block in blocks}]
    long_lengths = sum(length for length in word_lengths if length >= min_length)
    edited_lengths: Counter[tuple[int, int]] = Counter()
    for block in blocks:
        edited_lengths[block.word_span] += block.length
    is_replaced = any(
        length > max(2, (end - start) / 2) for (start, end), length in edited_lengths.items()
    )
    if distance > 1 and (is_replaced or long_lengths <= min(2 + distance / 4, 3.5) * distance):
        return None  # Several edits in few letters make another word or code.
    if min(word_lengths) < min_length:
        return Edit(EDIT_KINDS.index("code"), 0.3)
    null_rate = compute_word_null_rate(long_lengths / distance)
    if is_transposition:
        return Edit(EDIT_KINDS.index("letter"), null_rate / 10)
    if len(word_lengths) == 1 and all(block.is_affix for block in blocks):
        # Such as a plural, or "inactive" beside "active".
        return Edit(EDIT_KINDS.index("affix"), max(null_rate, 0.003 if distance == 1 else 0.2))
    if distance == 1:
        return Edit(EDIT_KINDS.index("letter"), null_rate)
    # Scattered edits seldom give a valid word. One replaced syllable does.
    return Edit(EDIT_KINDS.index("letters"), null_rate / 10 ** (len(blocks) - 1))


def is_plausible_name(text: str, target: str) -> bool:
    """Return whether `text` differs from the capitalized `target` as two proper names do.

    Either a consonant is replaced by one that neither sounds alike nor is on an adjacent key, or
    two different adjacent letters are missing or added.

    Examples
    --------
    >>> [is_plausible_name(text, "Gambia") for text in ("Zambia", "Fambia", "Gambua")]
    [True, False, False]
    """
    blocks = [block for block in Levenshtein.opcodes(target, text) if block.tag != "equal"]
    if len(blocks) != 1 or not (text.istitle() and target.istitle()):
        return False
    removed = target[blocks[0].src_start : blocks[0].src_end].lower()
    added = text[blocks[0].dest_start : blocks[0].dest_end].lower()
    if not (removed and added):
        return (
            len(set(removed + added)) == len(removed + added) == 2 and (removed + added).isalpha()
        )
    is_confusable = any({removed, added} <= set(group) for group in _CONFUSABLE_CONSONANTS.split())
    return {removed, added} <= _CONSONANTS and not is_confusable


def _locate_block(block: Opcode, text: str, target: str) -> _EditedBlock:
    """Return the word of `target` that `block` edits. An edited separator joins two words."""
    removed = target[block.src_start : block.src_end]
    added = text[block.dest_start : block.dest_end]
    spans = [
        (start, end)
        for start, end in _find_word_spans(target)
        if start <= block.src_end + 1 and block.src_start - 1 <= end
    ]
    edited_spans = [span for span in spans if span[0] < block.src_end and block.src_start < span[1]]
    length = max(len(removed), len(added))
    is_symbolic = any(not character.isalpha() for character in _strip_spacing(removed))
    if not spans or is_symbolic:
        return _EditedBlock((0, 0), length, is_affix=False)
    if edited_spans:
        start, end = min(edited_spans, key=lambda span: span[1] - span[0])
    elif removed:
        return _EditedBlock((spans[0][0], spans[-1][1]), length, is_affix=False)
    else:
        start, end = min(
            spans, key=lambda span: max(span[0] - block.src_start, block.src_end - span[1])
        )
    is_suffix = block.src_end >= end or (len(removed + added) > 2 and block.src_end >= end - 2)
    is_prefix = block.src_start <= start and (len(added) != 1 or not removed)
    if (is_suffix or is_prefix) and added and not added.isalpha():
        # An appended number or word, as in "Grade 2".
        return _EditedBlock((0, 0), length, is_affix=True)
    return _EditedBlock((start, end), length, is_suffix or is_prefix)


@lru_cache(maxsize=4096)
def _find_word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _WORD.finditer(text)]


@lru_cache(maxsize=4096)
def _strip_spacing(text: str) -> str:
    """Remove case, accents, spaces and insignificant punctuation."""
    text = text.casefold()
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return text if text.isalnum() else "".join(_SIGNIFICANT_CHARACTERS.findall(text))
