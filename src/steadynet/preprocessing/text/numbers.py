"""Numbers inside a text, identified by the word after or before them: "280 HP", "size 12"."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The patterns are in RE2 syntax, which both Arrow and ONNX Runtime use.
NUMBER_PATTERN = r"[0-9]{1,15}(?:,[0-9]{3}){0,4}(?:[.,][0-9]{1,9})?"
# A comma before exactly three digits separates thousands.
FRACTION_PATTERN = r"(?:\.[0-9]+|,[0-9]{1,2}|,[0-9]{4,})$"
# A label must occur in this fraction of the rows, and in this many, which exceeds `MIN_SUPPORT`.
MIN_ROW_FRACTION = 0.03
MIN_ROWS = 20
MAX_CANDIDATES = 12
_LABEL = r"([a-z]{1,12}|[^\s\x00-\x7f]|[%$#\"'])"
_LABEL_PATTERNS = {
    True: re.compile(rf"[0-9][ -]?{_LABEL}(?![a-z])"),
    False: re.compile(rf"(?<![a-z]){_LABEL}[:=]? ?(?=[0-9])"),
}


class NumberLabel(NamedTuple):
    """A word or symbol beside a number. The `text` "" selects the first number of a text."""

    text: str
    is_suffix: bool

    @property
    def pattern(self) -> str:
        """A pattern whose group "number" is the number."""
        number = f"(?P<number>{NUMBER_PATTERN})"
        label = "".join(f"\\x{{{ord(character):x}}}" for character in self.text)
        is_word = self.text.isascii() and self.text.isalpha()
        if not self.text:
            return number
        if self.is_suffix:
            return f"(?i){number}[ -]?{label}" + ("(?:[^a-z]|$)" if is_word else "")
        return "(?i)" + (r"\b" if is_word else "") + f"{label}[:=]? ?{number}"


def find_number_labels(texts: np.ndarray) -> list[NumberLabel]:
    """Return the most frequent labels of `texts`, which has one entry per row."""
    counts: Counter[NumberLabel] = Counter()
    for text in map(str.lower, texts):
        for is_suffix, pattern in _LABEL_PATTERNS.items():
            words = dict.fromkeys(pattern.findall(text))
            counts.update(NumberLabel(word, is_suffix) for word in words)
    min_count = max(MIN_ROW_FRACTION * len(texts), MIN_ROWS)
    labels = [label for label, count in counts.most_common(MAX_CANDIDATES) if count >= min_count]
    return [*labels, NumberLabel("", is_suffix=False)]


def extract_numbers(texts: np.ndarray, labels: list[NumberLabel]) -> np.ndarray:
    """Return the first number with each label, of shape (n_texts, n_labels); NaN if it is absent.

    Examples
    --------
    >>> texts = np.array(["2,0L V6 1,280 hp", "electric"], dtype=object)
    >>> extract_numbers(texts, [NumberLabel("hp", True), NumberLabel("l", True)]).tolist()
    [[1280.0, 2.0], [nan, nan]]
    """
    numbers = np.empty((len(texts), len(labels)))
    cells = pa.array(texts if labels else [], pa.large_string())
    for values, label in zip(numbers.T, labels, strict=True):
        tokens = pc.struct_field(pc.extract_regex(cells, label.pattern), "number")
        digits = pc.cast(pc.replace_substring_regex(tokens, "[.,]", ""), pa.float64())
        fractions = pc.extract_regex(tokens, f"(?P<fraction>{FRACTION_PATTERN})")
        fraction_lengths = pc.utf8_length(pc.struct_field(fractions, "fraction")).fill_null(1)
        values[:] = np.asarray(digits) / 10.0 ** (np.asarray(fraction_lengths) - 1)
    return numbers
