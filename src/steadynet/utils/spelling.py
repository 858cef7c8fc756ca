"""Matching of unknown spellings to known categories, one spelling at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadynet.utils.string_edits import EDIT_KINDS, classify_edit, generate_neighbor_pairs

# The indices of the edits that typing causes. Another affix, number or code is a valid value.
TYPING_EDIT_KINDS = [EDIT_KINDS.index(kind) for kind in ("spacing", "letter", "letters")]
_MIN_PROBABILITY = 0.9
# Shorter strings are codes, such as ARE and AER.
_MIN_CATEGORY_LENGTH = 4
_MAX_TEXT_LENGTH = 200
# Replacing one letter often gives a valid word, such as Zambia for Gambia.
_SUBSTITUTION_FACTOR = 10
# Several edits with a higher null rate replace a syllable, as in Austria and Australia.
_MAX_MULTIPLE_EDIT_NULL_RATE = 1e-3


@dataclass(frozen=True, kw_only=True)
class SpellingMatcher:
    """Find the category that a text misspells. A result does not depend on the other texts.

    `counts` are the training counts of `categories`. `prior_odds` are the odds that an unknown
    value of the column is a misspelling and not a new category.

    Examples
    --------
    >>> matcher = SpellingMatcher(categories=["Leeds", "Zone A"], counts=[40, 30], prior_odds=0.5)
    >>> matcher.match_texts(["Zone B", "Leesd"])
    {'Leesd': 0}
    """

    categories: Sequence[str]
    counts: Sequence[int]
    prior_odds: float

    @cached_property
    def _folded_categories(self) -> list[str]:
        return [category.lower() for category in self.categories]

    def match_texts(self, texts: Sequence[str]) -> dict[str, int]:
        """Return the category index of each of `texts` that is at least 90% likely misspelled."""
        texts = [text for text in dict.fromkeys(texts) if len(text) <= _MAX_TEXT_LENGTH]
        if not texts or not self.categories:
            return {}
        odds_by_text: defaultdict[str, dict[int, float]] = defaultdict(dict)
        folded_texts = [text.lower() for text in texts]
        for pairs in generate_neighbor_pairs(folded_texts, self._folded_categories):
            for text_index, index in np.column_stack([pairs.queries, pairs.targets]).tolist():
                text = texts[text_index]
                odds_by_text[text][index] = self._compute_odds(text, index)
        return {
            text: index
            for text, candidates in odds_by_text.items()
            for index, odds in candidates.items()
            if odds >= _MIN_PROBABILITY * (1 + sum(candidates.values()))
        }

    def _compute_odds(self, text: str, index: int) -> float:
        """Return the odds that `text` misspells category `index`, against being a valid value."""
        category = self.categories[index]
        edit = classify_edit(text, category) if len(category) >= _MIN_CATEGORY_LENGTH else None
        if edit is None or edit.kind not in TYPING_EDIT_KINDS:
            return 0.0
        if EDIT_KINDS[edit.kind] == "letters" and edit.null_rate > _MAX_MULTIPLE_EDIT_NULL_RATE:
            return 0.0
        odds = self.prior_odds * self.counts[index] / sum(self.counts) / edit.null_rate
        is_substitution = len(text) == len(category) and (
            sorted(text.lower()) != sorted(category.lower())
        )
        return odds / _SUBSTITUTION_FACTOR if is_substitution else odds
