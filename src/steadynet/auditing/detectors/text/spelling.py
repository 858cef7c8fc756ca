"""Detection of misspelled categories, and of misspelled words in text."""

import re
from collections import Counter
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from steadynet.auditing.detectors.encoded_table import EncodedColumn, EncodedTable
from steadynet.auditing.detectors.grouping import find_group_modes, sample_rows
from steadynet.auditing.detectors.text.misspelling_model import find_misspellings
from steadynet.auditing.findings import ERROR_PROBABILITY
from steadynet.auditing.messages import describe_misspelling
from steadynet.utils.string_edits import EDIT_KINDS

_WORD = re.compile(r"[^\W\d_]{3,}")
# Where British and American spellings differ: orthopaedic, oestrogen, flavour, organise.
_REGIONAL_LETTERS = re.compile(r"[ao](?=e\w\w)|(?<=\w\w\wo)u(?=r)|(?<=\w\w[iy])[sz](?=[eai])")
_MIN_TEXTS_FOR_WORDS = 30
_MAX_TEXTS_FOR_WORDS = 200_000
_MAX_MISTYPED_CELLS = 15
# With this many misspelled words for each value, typing errors explain most similar words.
_MIN_NOISY_SHARE = 0.02
_AMBIGUOUS_PROBABILITY = 0.7
_MAX_CONTEXT_COLUMNS = 30
_MAX_CONTEXT_ROWS = 20_000
# The rows of a target predict another column if this share of them agree on it.
_MIN_CONTEXT_PURITY = 0.75
_MAX_CONTEXT_LOG_RATIO = 5.0
# The model knows no dictionary, so it is never certain that a spelling is wrong.
_MAX_PROBABILITY = 0.999


def detect_misspellings(table: EncodedTable) -> None:
    """Report the misspelled values of each text column, then its misspelled words."""
    for column in table.columns:
        if column.kind == "text":
            _detect_misspelled_values(table, column)
            _detect_misspelled_words(table, column)


def _detect_misspelled_values(table: EncodedTable, column: EncodedColumn) -> None:
    counts = column.count_values()
    pairs = find_misspellings(
        column.values.tolist(), counts, partial(_score_context, table, column)
    )
    if pairs.empty:
        return
    texts = pairs["text"].to_numpy()
    targets = pairs["target"].to_numpy()
    reasons = map(
        describe_misspelling,
        column.values[texts],
        counts[texts],
        column.values[targets],
        counts[targets],
    )
    misspellings = pairs.assign(reason=list(reasons), correction=column.values[targets])
    # A correction that is itself misspelled is not sure.
    misspelled_texts = texts[pairs["probability"] >= ERROR_PROBABILITY]
    misspellings.loc[np.isin(targets, misspelled_texts), "target_probability"] = 0.0
    _report_misspellings(table, column, misspellings)


def _detect_misspelled_words(table: EncodedTable, column: EncodedColumn) -> None:
    value_counts = column.count_values()
    codes = np.flatnonzero(value_counts)
    if not _MIN_TEXTS_FOR_WORDS <= len(codes) <= _MAX_TEXTS_FOR_WORDS:
        return
    sample = column.values[codes[sample_rows(len(codes), 200)]]
    if not any(map(_WORD.search, sample)):
        return
    words_by_code = {code: _WORD.findall(column.values[code]) for code in codes.tolist()}
    # A repeated value is one act of typing more than it is evidence for its words.
    weights = np.minimum(value_counts, 2).tolist()
    word_counts = Counter(
        chain.from_iterable(
            list(dict.fromkeys(words)) * weights[code] for code, words in words_by_code.items()
        )
    )
    if sum(map(len, words_by_code.values())) < 1.2 * len(word_counts):
        return  # The words are the values, which have been checked.
    vocabulary = list(word_counts)
    pairs = find_misspellings(vocabulary, np.array(list(word_counts.values()), dtype=np.int64))
    # Abbreviations, inflections and derivations of a word are valid words too.
    pairs = pairs[pairs["kind"].isin([EDIT_KINDS.index("spacing"), EDIT_KINDS.index("letter")])]
    pairs = pairs[pairs["probability"] >= ERROR_PROBABILITY]
    pairs_by_word = {vocabulary[pair.text]: pair for pair in pairs.itertuples()}
    corrections = {word: vocabulary[pair.target] for word, pair in pairs_by_word.items()}
    is_noisy = len(corrections) >= _MIN_NOISY_SHARE * len(codes) + 5
    records = []
    for code, words in words_by_code.items():
        if misspelled_words := [word for word in words if word in corrections]:
            word = misspelled_words[0]
            target = corrections[word]
            reason = describe_misspelling(word, word_counts[word], target, word_counts[target])
            correction = _WORD.sub(
                lambda match: corrections.get(match[0], match[0]), column.values[code]
            )
            target_probability = min(
                pairs_by_word[word].target_probability for word in misspelled_words
            )
            probability = pairs_by_word[word].probability
            # Replacing a letter often gives a valid word, such as "tomography" for "topography".
            is_substitution = len(word) == len(target) and sorted(word) != sorted(target)
            # A value that many rows share is more likely a name with a spelling of its own.
            if (is_substitution and not is_noisy) or value_counts[code] > _MAX_MISTYPED_CELLS:
                probability = _AMBIGUOUS_PROBABILITY
            if all(_is_regional_variant(word, corrections[word]) for word in misspelled_words):
                probability = _AMBIGUOUS_PROBABILITY
            records.append((code, correction, reason, probability, target_probability))
    names = ["text", "correction", "reason", "probability", "target_probability"]
    if records:
        _report_misspellings(table, column, pd.DataFrame(records, columns=names))


def _is_regional_variant(word: str, target: str) -> bool:
    return _REGIONAL_LETTERS.sub("", word.lower()) == _REGIONAL_LETTERS.sub("", target.lower())


def _report_misspellings(
    table: EncodedTable, column: EncodedColumn, misspellings: pd.DataFrame
) -> None:
    """Report the cells whose code is in the column `text` of `misspellings`."""
    indices = pd.Index(misspellings["text"]).get_indexer(column.codes)
    cells = misspellings.iloc[indices[indices >= 0]]
    table.report_cells(
        column,
        np.flatnonzero(indices >= 0),
        detector="spelling",
        issue=f"Misspellings in {column.label}",
        reasons=cells["reason"].to_numpy(object),
        probability=np.minimum(cells["probability"].to_numpy(), _MAX_PROBABILITY),
        expected=cells["correction"].to_numpy(object),
        is_sure=cells["target_probability"].to_numpy() >= ERROR_PROBABILITY,
    )


def _score_context(
    table: EncodedTable, column: EncodedColumn, texts: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return the log likelihood ratio that the rows of each text are like those of its target.

    A misspelled city has the state of the right city. A valid similar city usually has another.
    """
    candidate_rows = np.flatnonzero(np.isin(column.codes, texts))
    sampled_rows = sample_rows(table.n_rows, _MAX_CONTEXT_ROWS)
    rows = np.union1d(candidate_rows[:_MAX_CONTEXT_ROWS], sampled_rows)
    groups = column.codes[rows]
    # The last entry of each array in `GroupModes` represents a value that is not in `rows`.
    texts, targets = (np.where(codes <= groups.max(), codes, -1) for codes in (texts, targets))
    totals = np.zeros(len(texts))
    n_informative = np.zeros(len(texts))
    other_columns = [
        other
        for other in table.columns
        if other is not column and len(other.values) < len(other.codes)
    ]
    for other in other_columns[:_MAX_CONTEXT_COLUMNS]:
        modes = find_group_modes(groups, other.codes[rows])
        sizes = modes.sizes[targets]
        base_rates = other.count_values()[modes.modes[targets]] / table.n_rows
        purities = modes.mode_counts[targets] / (sizes + 1)
        is_informative = (purities >= _MIN_CONTEXT_PURITY) & (purities > base_rates + 0.2)
        is_informative &= modes.sizes[texts] > 0
        purities = np.minimum(purities, 0.97)  # The other cell may be wrong too.
        is_equal = modes.modes[texts] == modes.modes[targets]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(is_equal, purities / base_rates, (1 - purities) / (1 - base_rates))
            # Similar valid names, such as two versions of a product, often agree too.
            totals += np.where(is_informative, np.log(ratios) * np.where(is_equal, 0.5, 1), 0)
        n_informative += is_informative
    # The columns are correlated, so their evidence does not add in full.
    log_ratios = totals / np.sqrt(np.maximum(n_informative, 1))
    return np.clip(log_ratios, -_MAX_CONTEXT_LOG_RATIO, _MAX_CONTEXT_LOG_RATIO / 2)
