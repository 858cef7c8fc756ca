"""The parts of a text encoder, against scikit-learn and plain Python."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array, vstack
from sklearn.linear_model import Ridge

from steadynet.preprocessing.text.ngrams import NgramVocabulary
from steadynet.preprocessing.text.numbers import NumberLabel, extract_numbers, find_number_labels
from steadynet.preprocessing.text.ridge import RidgeProblem, cross_validate_ridge, encode_covariates


def list_ngrams(text):
    padded = f" {text.lower()} "
    ngrams = {padded[start : start + n] for n in range(1, 6) for start in range(len(padded))}
    return {ngram for ngram in ngrams if ngram != " " and "  " not in ngram}


@settings(max_examples=30, deadline=None)
@given(st.dictionaries(st.text("abAÉé 語😀", max_size=9), st.integers(1, 6), min_size=1))
def test_vectors_hold_only_ngrams_of_five_rows(row_counts):
    frequencies = Counter()
    for text, count in row_counts.items():
        frequencies.update(dict.fromkeys(list_ngrams(text), count))
    supported = [ngram for ngram, count in frequencies.items() if count >= 5]
    idf = 1 + np.log([sum(row_counts.values()) / frequencies[ngram] for ngram in supported])
    expected = (
        np.array([[ngram in list_ngrams(t) for ngram in supported] for t in row_counts]) * idf
    )
    expected /= np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1e-9)

    texts = np.array(list(row_counts), dtype=object)
    vocabulary = NgramVocabulary.fit(texts, np.array(list(row_counts.values())))
    vectors = vstack(list(vocabulary.transform_chunks(texts))).toarray()
    assert len(vocabulary.keys) == len(supported)
    assert_allclose(vectors @ vectors.T, expected @ expected.T, atol=1e-5)


def test_ridge_scores_are_those_of_the_other_folds():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(40, 5)).astype(np.float32)
    text_ids = rng.integers(0, 40, 200)
    X = vectors[text_ids]
    y = X @ rng.normal(size=5) + rng.normal(0, 0.01, 200)
    fold_ids = np.arange(200) % 4
    problem = RidgeProblem(
        csr_array(vectors), text_ids, encode_covariates([], 200), y[:, None], fold_ids
    )
    fit = cross_validate_ridge(problem)

    centered = y - y.mean()
    reference = Ridge(fit_intercept=False)
    assert_allclose(fit.weights[:, 0], reference.fit(X, centered).coef_, atol=0.02)
    expected = reference.fit(X[fold_ids != 1], centered[fold_ids != 1]).predict(X[fold_ids == 1])
    assert_allclose(fit.scores[fold_ids == 1, 0], expected, atol=0.05)


@pytest.mark.parametrize(
    ("text", "label", "expected"),
    [
        ("2.0L V6 280 HP", NumberLabel("hp", True), 280),
        ("2.0L V6 280 HP", NumberLabel("v", False), 6),
        ("3 lamps, 1,5 l", NumberLabel("l", True), 1.5),
        ("now $1,299.50", NumberLabel("$", False), 1299.5),
        ("駅から12分", NumberLabel("分", True), 12),
        ("6-speed", NumberLabel("speed", True), 6),
    ],
)
def test_labelled_number_is_found_and_read(text, label, expected):
    assert label in find_number_labels(np.array([text] * 20, dtype=object))
    assert extract_numbers(np.array([text], dtype=object), [label]).item() == expected
