"""The encoder of one text column, and the test of whether a text column predicts the target."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from steadynet.preprocessing.text.ngrams import NgramVocabulary, count_read_characters
from steadynet.preprocessing.text.numbers import NumberLabel, extract_numbers, find_number_labels
from steadynet.preprocessing.text.ridge import RidgeProblem, cross_validate_ridge, encode_covariates
from steadynet.utils.splitting import assign_folds, sample_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The vocabulary and the ridge regression are fitted on samples of about this many characters of
# distinct texts. A character takes about 200 bytes in the former, and 60 in the latter.
MAX_VOCABULARY_CHARACTERS = 1_500_000
MAX_RIDGE_CHARACTERS = 6_000_000
MAX_RIDGE_ROWS = 50_000
MAX_DECOMPOSED_TEXTS = 10_000
MAX_LABEL_SEARCH_ROWS = 2000
N_POWER_ITERATIONS = 3
# With ten folds, the out-of-fold scores are distributed almost like those of new rows.
N_FOLDS = 10
N_TEST_FOLDS = 5
# A text is used if its reduction of the squared error is this many standard errors.
MIN_GAIN_Z_SCORE = 2.0
MAX_NUMBERS = 4
MIN_NUMBER_Z_SCORE = 4.0
MIN_NUMBER_VALUES = 3


@dataclass(frozen=True, kw_only=True)
class TextEncoder:
    """Map a text to linear functions of its n-gram vector, and to the numbers that it holds.

    Attributes
    ----------
    vocabulary : NgramVocabulary
    weights : float32 ndarray of shape (n_ngrams, n_projections)
        Ridge coefficients for each encoded target, then singular vectors.
    number_labels : list of NumberLabel
    """

    vocabulary: NgramVocabulary
    weights: np.ndarray
    number_labels: list[NumberLabel]

    @property
    def n_features(self) -> int:
        return self.weights.shape[1] + len(self.number_labels)

    def transform(self, texts: np.ndarray) -> np.ndarray:
        """Return shape (n_rows, n_features). Without a known n-gram, the projections are NaN."""
        text_ids, unique_texts = _factorize_texts(texts)
        projections = [
            np.where(np.diff(vectors.indptr)[:, None] > 0, vectors @ self.weights, np.nan)
            for vectors in self.vocabulary.transform_chunks(unique_texts)
        ]
        numbers = extract_numbers(unique_texts, self.number_labels)
        return np.hstack([np.vstack(projections), numbers])[text_ids]


class TextColumn(NamedTuple):
    """The training rows of a text column.

    Attributes
    ----------
    texts : object ndarray of shape (n_rows,)
    is_identifier : bool
        Whether digits are disregarded, because a serial number must not reveal the row order.
    covariates : list of arrays of shape (n_rows,)
        The other columns: floats for numbers, and integers for category codes.
    targets : ndarray of shape (n_rows, n_targets)
    groups : ndarray of shape (n_rows,)
        Rows with equal IDs share a fold.
    """

    texts: np.ndarray
    is_identifier: bool
    covariates: list[np.ndarray]
    targets: np.ndarray
    groups: np.ndarray


class TextEncoderFit(NamedTuple):
    """An encoder, and the features of the training rows, whose ridge scores are out of fold."""

    encoder: TextEncoder
    features: np.ndarray


class _TextSample(NamedTuple):
    rows: np.ndarray
    vocabulary: NgramVocabulary
    problem: RidgeProblem


class _Factorization(NamedTuple):
    text_ids: np.ndarray
    unique_texts: np.ndarray


def is_predictive(column: TextColumn, seed: int) -> bool:
    """Return whether the text lowers the out-of-fold error of a ridge on the other columns."""
    problem = _sample_texts(column, MAX_VOCABULARY_CHARACTERS, N_TEST_FOLDS, seed).problem
    baseline = cross_validate_ridge(problem._replace(vectors=problem.vectors[:, :0]))
    gains = (baseline.residuals**2 - cross_validate_ridge(problem).residuals ** 2).sum(axis=1)
    is_material = gains.sum() > 1e-3 * (baseline.residuals**2).sum()
    return bool(is_material and gains.mean() * len(gains) ** 0.5 > MIN_GAIN_Z_SCORE * gains.std())


def fit_text_encoder(column: TextColumn, n_components: int, seed: int) -> TextEncoderFit:
    """Fit ridge scores, up to `n_components` singular vectors, and the labels of numbers.

    The ridge also has the other columns as inputs, so a score is the effect of the text alone.
    """
    sample = _sample_texts(column, MAX_RIDGE_CHARACTERS, N_FOLDS, seed)
    ridge = cross_validate_ridge(sample.problem)
    components = _compute_singular_vectors(sample.problem.vectors, n_components, seed)
    number_labels = []
    if not column.is_identifier:
        number_labels = _select_numbers(column.texts[sample.rows], ridge.scores + ridge.residuals)
    encoder = TextEncoder(
        vocabulary=sample.vocabulary,
        weights=np.hstack([ridge.weights, components]),
        number_labels=number_labels,
    )
    rows = sample.rows
    del sample  # Frees the n-gram vectors.
    features = encoder.transform(column.texts)
    has_ngrams = ~np.isnan(features[rows, :1])
    features[rows, : ridge.scores.shape[1]] = np.where(has_ngrams, ridge.scores, np.nan)
    return TextEncoderFit(encoder, features)


def _factorize_texts(texts: np.ndarray) -> _Factorization:
    # pandas compares strings only up to their first NUL character.
    ids_by_text: dict[str, int] = {}
    text_ids = [ids_by_text.setdefault(text, len(ids_by_text)) for text in texts]
    return _Factorization(np.array(text_ids, np.intp), np.array([*ids_by_text], dtype=object))


def _select_rows(texts: np.ndarray, max_characters: int) -> np.ndarray:
    """Return a sample of rows whose distinct texts have at most about `max_characters`."""
    rows = np.arange(len(texts))[sample_rows(len(texts), MAX_RIDGE_ROWS)]
    n_characters = count_read_characters(_factorize_texts(texts[rows]).unique_texts).sum()
    if n_characters <= max_characters:
        return rows
    n_rows = len(rows) * max_characters // n_characters
    return np.sort(np.random.default_rng(0).choice(rows, n_rows, replace=False))


def _sample_texts(column: TextColumn, max_characters: int, n_folds: int, seed: int) -> _TextSample:
    from scipy.sparse import vstack

    counted = _factorize_texts(column.texts[_select_rows(column.texts, MAX_VOCABULARY_CHARACTERS)])
    vocabulary = NgramVocabulary.fit(
        counted.unique_texts, np.bincount(counted.text_ids), merge_digits=column.is_identifier
    )
    rows = _select_rows(column.texts, max_characters)
    text_ids, unique_texts = _factorize_texts(column.texts[rows])
    groups = column.groups[rows]
    n_folds = min(n_folds, len(np.unique(groups)))
    fold_ids = np.zeros(len(rows), np.intp)
    if n_folds > 1:
        fold_ids = assign_folds(len(rows), n_folds, seed, groups=groups)
    problem = RidgeProblem(
        vectors=vstack(list(vocabulary.transform_chunks(unique_texts)), format="csr"),
        text_ids=text_ids,
        covariates=encode_covariates([values[rows] for values in column.covariates], len(rows)),
        targets=column.targets[rows],
        fold_ids=fold_ids,
    )
    return _TextSample(rows, vocabulary, problem)


def _compute_singular_vectors(vectors: "csr_array", n_components: int, seed: int) -> np.ndarray:
    """Return the leading right singular vectors, of shape (n_ngrams, at most n_components)."""
    from sklearn.utils.extmath import randomized_svd

    vectors = vectors[sample_rows(vectors.shape[0], MAX_DECOMPOSED_TEXTS)]
    n_components = min(n_components, *vectors.shape)
    if not n_components:
        return np.zeros((vectors.shape[1], 0), np.float32)
    _, singular_values, components = randomized_svd(
        vectors, n_components, n_iter=N_POWER_ITERATIONS, random_state=seed % 2**32
    )
    return components[singular_values > 1e-3 * singular_values[0]].T.astype(np.float32)


def _select_numbers(texts: np.ndarray, targets: np.ndarray) -> list[NumberLabel]:
    """Return the labels of the numbers that have the most significant rank correlations."""
    labels = find_number_labels(texts[sample_rows(len(texts), MAX_LABEL_SEARCH_ROWS)])
    text_ids, unique_texts = _factorize_texts(texts)
    numbers = extract_numbers(unique_texts, labels)[text_ids].T
    z_scores = np.array([_compute_z_score(values, targets) for values in numbers])
    selected: list[int] = []
    for index in np.argsort(-z_scores, kind="stable"):
        values = numbers[index]
        # One number can have two labels, as in "$5 off".
        is_repeated = (numbers[selected] == values).any(axis=0)[~np.isnan(values)]
        if z_scores[index] > MIN_NUMBER_Z_SCORE and is_repeated.mean() < 0.9:
            selected.append(index)
    return [labels[index] for index in selected[:MAX_NUMBERS]]


def _compute_z_score(values: np.ndarray, targets: np.ndarray) -> float:
    """Return the largest z-score of a correlation between the ranks of `values` and a target."""
    is_present = ~np.isnan(values)
    if len(np.unique(values[is_present])) < MIN_NUMBER_VALUES:
        return 0.0
    ranks = pd.Series(values[is_present]).rank().to_numpy()
    deviations = targets[is_present] - targets[is_present].mean(axis=0)
    products = (ranks - ranks.mean()) @ deviations
    scales = ranks.std() * np.linalg.norm(deviations, axis=0) + 1e-12
    return float(np.abs(products / scales).max())
