"""Aggregate statistics of the training rows: the Shapley background and the drift reference.

The summary holds no training row, and no cell value that fewer than `MIN_SUPPORT` rows share.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadynet.ensemble.preprocessor import FeaturePreprocessor
from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.stages.sentinel_masking import SentinelMasker
from steadynet.ensemble.steps.encoding import EncodedFeatures
from steadynet.ensemble.steps.training_set import TrainingTable, TrainingTarget
from steadynet.ensemble.training import CrossValidationResult
from steadynet.preprocessing.privacy import MIN_SUPPORT, round_rare_values
from steadynet.tables.schema.schema import MISSING, UNKNOWN, FeatureArrays
from steadynet.utils.splitting import sample_rows

# The sampling error of a cumulative fraction is then below 0.005.
MAX_SUMMARY_ROWS = 20_000
MAX_PREDICTED_ROWS = 4000
# Bins of 2.5% resolve a shift of the distribution. A small table gets wider bins.
N_EDGES = 39
# A value this close to an edge equals it, so that a conversion to float32 moves no value.
EDGE_RELATIVE_TOLERANCE = 2e-7
# The cost of Shapley values is proportional to the number of background cells.
BACKGROUND_CELL_COUNT = 320
MIN_BACKGROUND_ROWS = 8
MAX_BACKGROUND_ROWS = 32
N_BACKGROUND_CANDIDATES = 16
# Absolute errors are clipped at this multiple of their mean, to bound the effect of a typo.
MAX_RELATIVE_ERROR = 10.0
MAX_BRIER_SCORE = 2.0

CoordinatePredictor = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Moments:
    """The size, mean and standard deviation of each column of a sample; shape (n_columns,)."""

    counts: np.ndarray
    means: np.ndarray
    stds: np.ndarray


@dataclass(frozen=True, kw_only=True)
class FeatureStatistics:
    """The distribution of each feature of some rows. A sentinel value counts as missing.

    Attributes
    ----------
    n_rows : int
    missing_counts : ndarray of shape (n_features,)
    cumulative_counts : ndarray of shape (n_numeric_features, 2, N_EDGES)
        The number of values below each edge, and the number at or below it.
    log_magnitudes : Moments
        Of the logarithm of each numeric feature's absolute non-zero values.
    category_counts : list of arrays, one per categorical feature
        The count of each category of the schema, and last that of all other values.
    """

    n_rows: int
    missing_counts: np.ndarray
    cumulative_counts: np.ndarray
    log_magnitudes: Moments
    category_counts: list[np.ndarray]


@dataclass(frozen=True, kw_only=True)
class TrainingSummary:
    """What `explain_predictions` and `detect_drift` know about the training rows.

    Attributes
    ----------
    background : float32 ndarray of shape (n_background_rows, n_columns)
        The embedding coordinates of synthetic rows.
    edges : ndarray of shape (n_numeric_features, N_EDGES)
        Rounded quantiles of each numeric feature, in non-decreasing order.
    features : FeatureStatistics
    replaced_rates : ndarray of shape (n_features,)
        The fraction of cells that were sentinel values or, out of fold, outliers.
    predictions : Moments
        Of each output of the ensemble.
    errors : Moments
        Of `compute_row_errors`, out of fold.
    max_error : float
        The value at which each row's error is clipped.
    """

    background: np.ndarray
    edges: np.ndarray
    features: FeatureStatistics
    replaced_rates: np.ndarray
    predictions: Moments
    errors: Moments
    max_error: float


class _ErrorSummary(NamedTuple):
    errors: Moments
    max_error: float


def summarize_training(
    table: TrainingTable,
    target: TrainingTarget,
    encoded: EncodedFeatures,
    validation: CrossValidationResult,
    predict: CoordinatePredictor,
    seed: int,
) -> TrainingSummary:
    """Summarize a sample of `table`. `predict` maps coordinates to shape (n_rows, n_outputs)."""
    preprocessor = encoded.preprocessor
    sample = table.features.iloc[sample_rows(len(table.features), MAX_SUMMARY_ROWS)]
    features = mask_sentinels(preprocessor, preprocessor.schema.extract(sample))
    edges = [_compute_edges(column) for column in features.numeric_features.T]
    edge_matrix = np.reshape(edges, (-1, N_EDGES))

    # A training row appears once for each of its copies in the table.
    rows = target.row_indices[target.row_indices >= 0]
    coordinates = encoded.coordinates[rows[sample_rows(len(rows), MAX_PREDICTED_ROWS)]]
    predictions = compute_moments(predict(coordinates))
    error_summary = _summarize_errors(target, validation)
    return TrainingSummary(
        background=_select_background(coordinates, predict, predictions.means, seed),
        edges=edge_matrix,
        features=compute_feature_statistics(preprocessor, features, edge_matrix),
        replaced_rates=encoded.is_flagged[rows[sample_rows(len(rows), MAX_SUMMARY_ROWS)]].mean(0),
        predictions=predictions,
        errors=error_summary.errors,
        max_error=error_summary.max_error,
    )


def mask_sentinels(preprocessor: FeaturePreprocessor, features: FeatureArrays) -> FeatureArrays:
    """Return `features` with NaN for the sentinel values that training detected."""
    masker = preprocessor.get_stage(SentinelMasker)
    if masker is None:
        return features
    batch = FeatureBatch.from_arrays(features.numeric_features, features.categorical_features)
    return features._replace(numeric_features=masker.transform(batch).numeric_features)


def compute_feature_statistics(
    preprocessor: FeaturePreprocessor, features: FeatureArrays, edges: np.ndarray
) -> FeatureStatistics:
    """Count the values of `features` at `edges`, of shape (n_numeric_features, N_EDGES)."""
    numeric_features = features.numeric_features
    codes = features.categorical_features
    cumulative_counts = np.zeros((len(edges), 2, N_EDGES), np.int32)
    for index, column_edges in enumerate(edges):
        tolerances = EDGE_RELATIVE_TOLERANCE * np.abs(column_edges)
        values = np.sort(numeric_features[:, index])  # NaN is sorted last.
        cumulative_counts[index, 0] = np.searchsorted(values, column_edges - tolerances, "left")
        cumulative_counts[index, 1] = np.searchsorted(values, column_edges + tolerances, "right")

    category_counts = []
    for feature, column in zip(preprocessor.schema.categorical_features, codes.T, strict=True):
        counts = np.bincount(column[column >= 0], minlength=len(feature.categories))
        category_counts.append(np.append(counts, (column == UNKNOWN).sum()))
    magnitudes = np.where(numeric_features == 0, np.nan, np.abs(numeric_features))
    return FeatureStatistics(
        n_rows=len(codes),
        missing_counts=np.r_[np.isnan(numeric_features).sum(0), (codes == MISSING).sum(0)],
        cumulative_counts=cumulative_counts,
        log_magnitudes=compute_moments(np.log(magnitudes)),
        category_counts=category_counts,
    )


def compute_moments(values: np.ndarray) -> Moments:
    """Return the moments of the finite `values`; zeros for a column with under `MIN_SUPPORT`."""
    is_valid = np.isfinite(values)
    is_valid &= is_valid.sum(axis=0) >= MIN_SUPPORT
    counts = is_valid.sum(axis=0)
    means = np.where(is_valid, values, 0).sum(axis=0, dtype=np.float64) / np.maximum(counts, 1)
    deviations = np.where(is_valid, values - means, 0)
    variances = (deviations**2).sum(axis=0) / np.maximum(counts - 1, 1)
    return Moments(counts=counts, means=means, stds=np.sqrt(variances))


def compute_row_errors(y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return absolute errors for one output, and Brier scores of class indices `y` for several."""
    if predictions.shape[1] == 1:
        return np.abs(y - predictions[:, 0])
    is_label = y[:, None] == np.arange(predictions.shape[1])
    return ((predictions - is_label) ** 2).sum(axis=1)


def count_background_rows(n_columns: int) -> int:
    """Return the size of the background for a model of `n_columns` input columns."""
    n_rows = BACKGROUND_CELL_COUNT // n_columns
    return min(max(n_rows, MIN_BACKGROUND_ROWS), MAX_BACKGROUND_ROWS)


def _compute_edges(column: np.ndarray) -> np.ndarray:
    """Return `N_EDGES` rounded quantiles, with at least twice `MIN_SUPPORT` rows in each bin."""
    values = np.sort(column[np.isfinite(column)])
    if len(values) < MIN_SUPPORT:
        return np.zeros(N_EDGES)
    n_bins = min(max(len(values) // (2 * MIN_SUPPORT), 2), N_EDGES + 1)
    bin_indices = np.rint(np.linspace(1, n_bins - 1, N_EDGES)).astype(np.intp)
    return np.sort(round_rare_values(values[bin_indices * len(values) // n_bins], values))


def _summarize_errors(target: TrainingTarget, validation: CrossValidationResult) -> _ErrorSummary:
    rows = validation.rows
    predictions = validation.predictions
    if target.exposure is not None:
        predictions = predictions * target.exposure[rows, None]
    errors = compute_row_errors(target.y[rows], predictions)
    max_error = MAX_BRIER_SCORE
    if target.classes is None:
        is_inlier = validation.problems[0].sample_weight[rows] > 0
        max_error = MAX_RELATIVE_ERROR * compute_moments(errors[is_inlier, None]).means.item()
    copy_counts = np.bincount(target.row_indices[target.row_indices >= 0])[rows]
    errors = np.repeat(np.minimum(errors, max_error), copy_counts)
    return _ErrorSummary(compute_moments(errors[:, None]), max_error)


def _select_background(
    coordinates: np.ndarray, predict: CoordinatePredictor, mean_prediction: np.ndarray, seed: int
) -> np.ndarray:
    """Return the Latin hypercube sample whose mean prediction is nearest to `mean_prediction`.

    Each column holds evenly spaced quantiles, rounded to a knot or a category. They are ordered by
    a Gaussian with the covariance of `coordinates` (Iman and Conover, 1982), which is sampled as
    random linear combinations of all rows.
    """
    n_rows, n_columns = coordinates.shape
    n_background_rows = count_background_rows(n_columns)
    levels = (np.arange(n_background_rows) + 0.5) / n_background_rows
    quantiles = np.rint(np.sort(coordinates, axis=0)[(levels * n_rows).astype(np.intp)])

    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((N_BACKGROUND_CANDIDATES, n_background_rows, n_rows))
    scores = weights @ (coordinates - coordinates.mean(axis=0, dtype=np.float64))
    ranks = scores.argsort(axis=1).argsort(axis=1)
    candidates = quantiles[ranks, np.arange(n_columns)]
    predictions = predict(candidates.reshape(-1, n_columns))
    means = predictions.reshape(N_BACKGROUND_CANDIDATES, n_background_rows, -1).mean(axis=1)
    return candidates[np.abs(means - mean_prediction).sum(axis=1).argmin()]
