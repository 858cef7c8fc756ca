"""The probability that a rare string is a misspelling of a frequent one.

Two Poisson rates are compared. Typing errors produce variants of a string in proportion to its
count, at a rate that is estimated from the vocabulary's other variants. Valid strings lie near it
by chance, at a rate that is estimated from how near the certainly valid strings lie to each other.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from steadynet.auditing.detectors.grouping import sample_rows
from steadynet.utils.string_edits import (
    EDIT_KINDS,
    NeighborPairs,
    classify_edit,
    compute_word_null_rate,
    generate_neighbor_pairs,
    is_plausible_name,
)

_MIN_COUNT_RATIO = 3
_MAX_TEXT_LENGTH = 200
# These limits keep the time linear in the size of the vocabulary.
_MAX_TARGETS = 1000
_MAX_COMPARISONS = 20_000_000
_MAX_TARGETS_PER_TEXT = 3
_MAX_VALID_SAMPLE = 1000
_MAX_CLASSIFIED_VALID_PAIRS = 400
# The number of misspellings that is expected in a vocabulary that shows no other.
PRIOR_MISSPELLINGS = 0.5
# The weight of misspellings of another edit kind as evidence for this one.
_CROSS_KIND_WEIGHT = 0.1
# The factor on the odds for each repetition beyond those that the typing error rate explains.
_REPETITION_FACTOR = 0.3
# A text that may be another name is a misspelling only in a vocabulary with about this many.
_MISSPELLINGS_FOR_OTHER_NAME = 6
_N_ITERATIONS = 12

# Maps the indices of texts and of their targets to log likelihood ratios from other evidence.
ContextScorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


def find_misspellings(
    texts: list[str], counts: np.ndarray, score_context: ContextScorer | None = None
) -> pd.DataFrame:
    """Return the likeliest correction of each of `texts` that is near a more frequent one.

    The columns are `text` and `target` (indices into `texts`), the `probability` that the text is
    a misspelling, `target_probability`, that of this target if it is, and the `kind` of edit.

    Examples
    --------
    >>> texts = ["Leeds", "Zone A", "Leesd", "Zone B"]
    >>> pairs = find_misspellings(texts, np.array([40, 30, 1, 1]))
    >>> pairs.query("probability > 0.9")[["text", "target"]].to_numpy().tolist()
    [[2, 0]]
    """
    pairs = _find_candidate_pairs(texts, counts)
    if pairs.empty:
        return pairs.assign(probability=0.0, target_probability=0.0)
    text_indices = pairs["text"].to_numpy()
    target_indices = pairs["target"].to_numpy()
    kinds = pairs["kind"].to_numpy()
    text_counts = counts[text_indices]
    shares = counts[target_indices] / counts.sum()
    lengths = np.array([len(texts[index]) for index in target_indices])
    base_odds = shares / _estimate_null_counts(texts, counts, pairs)
    is_name = np.array(
        [
            is_plausible_name(texts[i], texts[j])
            for i, j in zip(text_indices, target_indices, strict=True)
        ]
    )
    if score_context is not None:
        base_odds *= np.exp(score_context(text_indices, target_indices))

    # Expectation-maximization, from the state in which no text is misspelled.
    probabilities = np.zeros(len(pairs))
    for _ in range(_N_ITERATIONS):
        own_probabilities = np.bincount(text_indices, probabilities)[text_indices]
        kind_totals = np.bincount(kinds, probabilities, len(EDIT_KINDS))[kinds]
        n_same_kind = np.maximum(kind_totals - own_probabilities, 0)
        n_other_kinds = probabilities.sum() - kind_totals
        n_misspellings = PRIOR_MISSPELLINGS + n_same_kind + _CROSS_KIND_WEIGHT * n_other_kinds
        n_other_cells = probabilities @ text_counts - own_probabilities * text_counts
        explained_repetitions = np.maximum(n_other_cells, 0) * shares / np.sqrt(lengths)
        repetitions = (text_counts - 1) / (1 + explained_repetitions)
        odds = base_odds * n_misspellings * _REPETITION_FACTOR**repetitions
        odds /= (1 + is_name * _MISSPELLINGS_FOR_OTHER_NAME / n_misspellings) ** 2
        total_odds = np.bincount(text_indices, odds)[text_indices]
        probabilities = odds / (1 + total_odds)
    pairs["probability"] = total_odds / (1 + total_odds)
    pairs["target_probability"] = odds / np.maximum(total_odds, np.finfo(float).tiny)
    pairs = pairs.sort_values("target_probability", ascending=False, kind="stable")
    return pairs.drop_duplicates("text")


def _find_candidate_pairs(texts: list[str], counts: np.ndarray) -> pd.DataFrame:
    """Pair each text with its nearest much more frequent texts, and classify their edits."""
    order = np.argsort(-counts, kind="stable")
    order = order[np.fromiter(map(len, texts), np.intp)[order] <= _MAX_TEXT_LENGTH]
    order = order[counts[order] > 0]
    queries = order[counts[order] * _MIN_COUNT_RATIO <= counts.max(initial=0)]
    max_targets = min(_MAX_TARGETS, _MAX_COMPARISONS // max(len(queries), 1) + 1)
    # Any single character is one edit from any other.
    targets = order[counts[order] >= _MIN_COUNT_RATIO][:max_targets]
    targets = targets[np.array([len(texts[index]) > 1 for index in targets], dtype=bool)]
    records = []
    if len(queries) and len(targets):
        query_texts = [texts[index].lower() for index in queries]
        target_texts = [texts[index].lower() for index in targets]
        for batch in generate_neighbor_pairs(query_texts, target_texts):
            for text, target in _select_nearest_pairs(batch, queries, targets, counts).tolist():
                if edit := classify_edit(texts[text], texts[target]):
                    records.append((text, target, *edit))
    pairs = pd.DataFrame(records, columns=["text", "target", "kind", "null_rate"])
    if pairs.empty:
        return pairs
    # A target that is itself a variant, such as a common misspelling, yields to the other targets.
    is_variant = pairs["target"].isin(pairs["text"])
    return pairs[~is_variant | ~pairs["text"].isin(pairs["text"][~is_variant])].copy()


def _select_nearest_pairs(
    batch: NeighborPairs, queries: np.ndarray, targets: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return the (text, target) rows of the first few nearest targets that are frequent enough."""
    pairs = np.column_stack([queries[batch.queries], targets[batch.targets]])
    is_frequent = counts[pairs[:, 1]] >= _MIN_COUNT_RATIO * counts[pairs[:, 0]]
    min_distances = np.full(len(queries), np.inf)
    np.minimum.at(min_distances, batch.queries[is_frequent], batch.distances[is_frequent])
    # A difference in letter case alone is no misspelling.
    is_selected = is_frequent & (batch.distances == min_distances[batch.queries])
    is_selected &= batch.distances > 0
    sorted_queries = batch.queries[is_selected]
    ranks = np.arange(len(sorted_queries)) - np.searchsorted(sorted_queries, sorted_queries)
    return pairs[is_selected][ranks < _MAX_TARGETS_PER_TEXT]


def _estimate_null_counts(texts: list[str], counts: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Return the expected number of valid rare texts that differ from a target as in `pairs`."""
    is_valid = counts > 0
    is_valid[pairs["text"].to_numpy()] = False
    valid_indices = np.flatnonzero(is_valid)
    sample = [
        texts[index][:_MAX_TEXT_LENGTH]
        for index in valid_indices[sample_rows(len(valid_indices), _MAX_VALID_SAMPLE)]
    ]
    observed_pairs = count_neighbor_pairs(sample)
    n_pairs = len(sample) * (len(sample) - 1) / 2
    word_rate = np.mean([compute_word_null_rate(min(len(text), 8)) for text in sample])
    prior_pairs = n_pairs * np.array([1e-4, word_rate, word_rate, max(word_rate, 0.003), 0.3])
    # A gamma prior on the ratio of observed to prior pairs. It is weak in a small vocabulary.
    prior_strength = np.clip(prior_pairs, 0.02, 1)
    ratios = (observed_pairs + prior_strength) / (prior_pairs + prior_strength)
    kinds = pairs["kind"].to_numpy()
    null_rates = np.minimum(pairs["null_rate"].to_numpy() * ratios[kinds], 1)

    # Where valid texts are dense, most rare valid ones are among the candidates, and not counted.
    mean_neighbors = observed_pairs[kinds] / max(n_pairs, 1) * len(valid_indices)
    max_rare_counts = 2 * counts[pairs["text"].to_numpy()] + 1
    n_rare_valid = 1 + np.searchsorted(np.sort(counts[valid_indices]), max_rare_counts, "right")
    n_candidates = np.bincount(pairs.drop_duplicates(["text", "kind"])["kind"])[kinds]
    null_counts = null_rates * (n_rare_valid - np.expm1(-mean_neighbors) * n_candidates)
    # Valid codes come in families, within which they are much denser than on average.
    is_code_family = (kinds == EDIT_KINDS.index("code")) & (observed_pairs[kinds] > 2)
    return np.where(is_code_family, np.maximum(null_counts, 5), null_counts)


def count_neighbor_pairs(texts: list[str]) -> np.ndarray:
    """Estimate the number of pairs of `texts` that differ by each of `EDIT_KINDS`."""
    folded_texts = [text.lower() for text in texts]
    pairs = np.concatenate(
        [
            np.column_stack([batch.queries, batch.targets])[
                (batch.queries < batch.targets) & (batch.distances > 0)
            ]
            for batch in generate_neighbor_pairs(folded_texts, folded_texts)
        ]
    )
    sample = pairs[sample_rows(len(pairs), _MAX_CLASSIFIED_VALID_PAIRS)]
    edits = [classify_edit(texts[first], texts[second]) for first, second in sample.tolist()]
    kinds = np.array([edit.kind for edit in edits if edit], dtype=np.intp)
    return np.bincount(kinds, minlength=len(EDIT_KINDS)) * len(pairs) / max(len(sample), 1)
