"""Export of `CellOutlierDetector`.

Each function follows the method that its docstring names, with masks instead of assignments.
"""

from typing import Any, NamedTuple

import numpy as np

from steadynet.detection.cell_detector import CellOutlierDetector
from steadynet.detection.distributions import FeatureDistributions
from steadynet.detection.likelihood import MIN_BIN_PROBABILITY, MIN_CLASS_LOG_PROBABILITY
from steadynet.onnx_export.lookup import pad_rows, search_sorted
from steadynet.onnx_export.networks import SymbolicInputs, SymbolicNetwork
from steadynet.preprocessing.piecewise_linear import MASKED_INDEX

# A finite substitute for -inf, so that differences do not become NaN.
LOG_ZERO = -1e30


class SymbolicCellScores(NamedTuple):
    """Outlier log odds, (n_rows, n_features), and the network outputs that they come from."""

    log_odds: Any
    outputs: Any


def digitize_features(
    distributions: FeatureDistributions, numeric_features: Any, categorical_features: Any
) -> Any:
    """Export `FeatureDistributions.digitize`."""
    bin_edges = [bins.bin_edges for bins in distributions.numeric_bins]
    numeric_indices = search_sorted(bin_edges, numeric_features)
    class_counts = np.diff(distributions.bin_offsets)[distributions.n_numeric_features :]
    class_indices = np.minimum(categorical_features, class_counts - 1)
    bin_indices = np.hstack([numeric_indices, class_indices]) + distributions.bin_offsets[:-1]
    is_missing = np.hstack([np.isnan(numeric_features), categorical_features < 0])
    return np.where(is_missing, -1, bin_indices)


def score_cells(detector: CellOutlierDetector, bin_indices: Any) -> SymbolicCellScores:
    """Export `CellOutlierDetector.score_cells`.

    The graph rescores every row, and selects the rescored values where NumPy would compute them.
    """
    distributions = detector.distributions
    coordinates = bin_indices.gather(distributions.coordinate_table)
    outlier_log_probability = bin_indices.gather(distributions.outlier_log_probability_table)
    outlier_log_weight = outlier_log_probability + detector.prior_log_odds.astype(np.float32)

    def score_outputs(outputs: Any) -> SymbolicCellScores:
        log_likelihood = _compute_log_likelihood(distributions, outputs, bin_indices)
        return SymbolicCellScores(outlier_log_weight - log_likelihood, outputs)

    initial = score_outputs(_predict_masked(detector, coordinates))
    initial_log_odds = np.nan_to_num(initial.log_odds, nan=LOG_ZERO)
    top_log_odds = initial_log_odds.max(axis=1, keepdims=True)
    is_top = initial_log_odds.argmax(axis=1, keepdims=True) == np.arange(distributions.n_features)

    # Mask the highest-scoring cell, and normalize the odds over the competing explanations.
    rescored = score_outputs(_predict_masked(detector, np.where(is_top, MASKED_INDEX, coordinates)))
    initial_odds = np.exp(initial_log_odds, dtype=np.float64)
    rescored_odds = np.exp(rescored.log_odds, dtype=np.float64)
    is_competing = ~is_top & (initial_odds > rescored_odds)
    competing_odds = np.where(is_competing, initial_odds - rescored_odds, 0)
    normalizer = 1 + competing_odds.sum(axis=1, keepdims=True)
    alternative_odds = np.exp(top_log_odds) + normalizer - competing_odds
    log_odds = np.log(rescored_odds + competing_odds / alternative_odds)
    log_odds = np.where(is_top, top_log_odds - np.log(normalizer), log_odds)

    # Another cell that is still an outlier may explain away the highest-scoring one.
    is_other_outlier = (log_odds > 0) & ~is_top
    has_other_outlier = is_other_outlier.astype(np.float32).max(axis=1, keepdims=True) > 0
    is_explained_away = is_top & has_other_outlier
    final_coordinates = np.where(is_top | is_other_outlier, MASKED_INDEX, coordinates)
    final_inputs = SymbolicInputs(distributions.layout, final_coordinates)
    final = score_outputs(SymbolicNetwork(detector.network).compute_outputs(final_inputs))
    log_odds = np.where(is_explained_away, np.minimum(log_odds, final.log_odds), log_odds)
    is_final_output = is_explained_away[:, distributions.output_feature_indices]
    outputs = np.where(is_final_output, final.outputs, rescored.outputs)

    is_rescored = top_log_odds > detector.rescore_log_odds
    return SymbolicCellScores(
        log_odds=np.where(is_rescored, log_odds, initial.log_odds),
        outputs=np.where(is_rescored, outputs, initial.outputs),
    )


def _predict_masked(detector: CellOutlierDetector, coordinates: Any) -> Any:
    """Export `CellOutlierDetector.predict_masked`."""
    distributions = detector.distributions
    n_passes = min(distributions.n_features, detector.max_passes)
    n_outputs = len(distributions.output_feature_indices)
    is_masked = np.arange(distributions.n_features) % n_passes == np.arange(n_passes)[:, None]
    inputs = SymbolicInputs(distributions.layout, coordinates)
    outputs = SymbolicNetwork(detector.network).compute_masked_outputs(inputs, is_masked)
    output_passes = distributions.output_feature_indices % n_passes
    return outputs.apply_operator("Flatten")[:, output_passes * n_outputs + np.arange(n_outputs)]


def _compute_log_likelihood(
    distributions: FeatureDistributions, outputs: Any, bin_indices: Any
) -> Any:
    """Export `compute_log_likelihood(...).log_likelihood`, which is undefined for missing cells."""
    n_numeric = distributions.n_numeric_features
    log_likelihoods = []
    if distributions.numeric_bins:
        numeric_indices = np.maximum(bin_indices[:, :n_numeric], 0)
        probabilities = distributions.compute_interval_probability(
            numeric_indices.gather(distributions.normal_score_edges),
            (numeric_indices + 1).gather(distributions.normal_score_edges),
            distributions.compute_location_scale(outputs),
        )
        log_probabilities = np.log(np.maximum(probabilities, MIN_BIN_PROBABILITY))
        log_likelihoods.append(log_probabilities.astype(np.float32))
    if distributions.class_priors:
        logit_indices = pad_rows(
            [
                np.flatnonzero(distributions.output_feature_indices == feature_index)
                for feature_index in range(n_numeric, distributions.n_features)
            ],
            fill_value=-1,
        )
        logits: Any = np.where(logit_indices < 0, LOG_ZERO, outputs[:, logit_indices])
        log_softmax = logits.apply_operator("LogSoftmax")
        class_offsets = distributions.bin_offsets[n_numeric:-1]
        class_indices = np.maximum(bin_indices[:, n_numeric:] - class_offsets, 0)
        log_probabilities = np.take_along_axis(log_softmax, class_indices[:, :, None], 2)[:, :, 0]
        log_likelihoods.append(np.maximum(log_probabilities, MIN_CLASS_LOG_PROBABILITY))
    return np.hstack(log_likelihoods)
