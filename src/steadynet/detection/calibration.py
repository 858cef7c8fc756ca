"""Calibration of a detector on its out-of-fold outputs."""

import numpy as np
from scipy.special import log_softmax

from steadynet.detection.contamination import MAX_CONTAMINATION, compute_max_label_noise
from steadynet.detection.distributions import MAX_SAMPLE_ROWS, FeatureDistributions
from steadynet.utils.splitting import sample_rows

# The columns of _SHRINKAGE_CANDIDATES.
_LOCATION, _LOG_SCALE, _LOGIT = range(3)
# Factors on the deviation of an output from its marginal value: 1 keeps it and 0 removes it.
_SHRINKAGE_CANDIDATES = np.array(
    [
        [1, 1, 1],
        [1, 0.85, 0.85],
        [1, 0.65, 0.7],
        [0.85, 0.5, 0.55],
        [0.7, 0.3, 0.4],
        [0.4, 0.1, 0.2],
        [0, 0, 0],
        # These sharpen the logits, which label noise makes underconfident.
        [1, 1, 1.3],
        [1, 1, 1.7],
        [1, 1, 2.3],
    ]
)
_CONTAMINATION_CANDIDATES = (0.001, 0.01, 0.03, 0.08, 0.15, 0.25)
# In nats per unit of contamination. It favors the lower rate where the likelihood is flat.
_CONTAMINATION_PENALTY = 30.0


def estimate_max_contamination(
    distributions: FeatureDistributions, outputs: np.ndarray, bin_indices: np.ndarray
) -> np.ndarray:
    """Return an upper bound on the contamination of each feature, of shape (n_features,).

    An unpredictable class is indistinguishable from label noise. So the bound of a categorical
    feature is 0 unless at least two of its classes are predictable.
    """
    max_contamination = np.full(distributions.n_features, MAX_CONTAMINATION)
    sample = sample_rows(len(bin_indices), MAX_SAMPLE_ROWS)
    outputs = outputs[sample]
    bin_indices = bin_indices[sample]
    n_numeric = distributions.n_numeric_features
    for feature_index, priors in enumerate(distributions.class_priors, n_numeric):
        is_observed = bin_indices[:, feature_index] >= 0
        labels = bin_indices[is_observed, feature_index] - distributions.bin_offsets[feature_index]
        logits = outputs[:, distributions.output_feature_indices == feature_index][is_observed]
        if _count_predictable_classes(log_softmax(logits, axis=1), labels) > 1:
            max_label_noise = compute_max_label_noise(priors)
            max_contamination[feature_index] = min(max_label_noise, MAX_CONTAMINATION)
        else:
            max_contamination[feature_index] = 0
    return max_contamination


def _count_predictable_classes(log_probabilities: np.ndarray, labels: np.ndarray) -> int:
    """Count the classes whose precision is at least 70% on their highest-probability rows."""
    n_predictable = 0
    for label, class_size in enumerate(np.bincount(labels)):
        n_top_rows = max(12, class_size // 10)
        order = np.argpartition(-log_probabilities[:, label], min(n_top_rows, len(labels)) - 1)
        if np.count_nonzero(labels[order[:n_top_rows]] == label) >= 0.7 * n_top_rows:
            n_predictable += 1
    return n_predictable


def select_shrinkage(
    distributions: FeatureDistributions,
    outputs: np.ndarray,
    bin_indices: np.ndarray,
    max_contamination: np.ndarray,
) -> np.ndarray:
    """Return a factor for each output's deviation from `distributions.marginal_outputs`.

    The factors of a feature maximize the out-of-fold likelihood of its inlier and outlier mixture.
    Without them, the prediction errors of an overfitted network would be scored as outliers.
    """
    max_rows = max(4000 // (1 + distributions.n_features // 20), 1)
    sample = sample_rows(len(bin_indices), max_rows)
    marginal_outputs = distributions.marginal_outputs
    deviations = outputs[sample] - marginal_outputs
    bin_indices = bin_indices[sample]
    contaminations = np.minimum.outer(_CONTAMINATION_CANDIDATES, max_contamination)
    contaminations = contaminations.astype(np.float32)
    n_numeric = distributions.n_numeric_features
    n_logits = sum(distributions.class_counts)
    output_kinds = np.repeat([_LOCATION, _LOG_SCALE, _LOGIT], [n_numeric, n_numeric, n_logits])
    outlier_likelihood = np.exp(distributions.get_outlier_log_probabilities(bin_indices))

    candidates = _SHRINKAGE_CANDIDATES
    if not distributions.class_priors:
        candidates = candidates[candidates[:, _LOGIT] <= 1]
    candidate_scores = []
    for shrinkage in candidates:
        shrunk_outputs = marginal_outputs + shrinkage[output_kinds] * deviations
        predicted = distributions.compute_log_likelihood(shrunk_outputs, bin_indices)
        inlier_likelihood = np.exp(predicted.log_likelihood)
        penalized_scores = [
            _compute_penalized_log_likelihood(inlier_likelihood, outlier_likelihood, contamination)
            for contamination in contaminations
        ]
        candidate_scores.append(np.max(penalized_scores, axis=0))
    best_candidates = np.argmax(candidate_scores, axis=0)
    return candidates[best_candidates[distributions.output_feature_indices], output_kinds]


def _compute_penalized_log_likelihood(
    inlier_likelihood: np.ndarray, outlier_likelihood: np.ndarray, contamination: np.ndarray
) -> np.ndarray:
    """Return each feature's mixture log likelihood, minus the contamination penalty."""
    mixture = inlier_likelihood + contamination * (outlier_likelihood - inlier_likelihood)
    return np.nansum(np.log(mixture), axis=0) - _CONTAMINATION_PENALTY * contamination
