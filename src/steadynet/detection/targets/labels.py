"""The label detector: the rate of uniform label noise, and the log odds that a label is wrong."""

from typing import NamedTuple

import numpy as np
from scipy.special import comb, expit, gammaincinv, log_softmax, logit, pdtr, softmax

from steadynet.detection.contamination import MIN_CONTAMINATION
from steadynet.detection.distributions import CellScores, FeatureDistributions
from steadynet.detection.targets.network import DetectionProblem, fit_target_networks
from steadynet.detection.targets.systematic_groups import unflag_systematic_groups
from steadynet.utils.splitting import sample_rows

# The frequency of a label is measured in these fractions of the rows where it is least probable.
_LEAST_PROBABLE_FRACTIONS = (0.01, 0.03, 0.1, 0.3)
# The probability that the bound on the noise rate is below the true rate.
_BOUND_ERROR_RATE = 0.02
# The gain in log likelihood, in nats, by which noise must beat a recalibration without noise.
_MIN_NOISE_GAIN = 4.0
# Real labels show up to this rate of apparent noise. A lower rate counts only where the classes
# are separable: where noise accounts for this fraction of the misclassified rows.
_MAX_APPARENT_NOISE = 0.05
_MIN_EXPLAINED_MISCLASSIFICATIONS = 0.6
# The significance level of the test that some classes receive too few wrong labels.
_SHORTFALL_SIGNIFICANCE_LEVEL = 0.05
_MAX_SAMPLE_CELLS = 200_000


class LabelDetectorFit(NamedTuple):
    """The fraction of labels drawn uniformly at random, and out-of-fold scores, (n_rows, 1)."""

    label_noise: float
    scores: CellScores


def fit_label_detector(
    problem: DetectionProblem, distributions: FeatureDistributions, labels: np.ndarray
) -> LabelDetectorFit:
    """Score `labels`, the class indices of the one feature of `distributions`; -1 if missing."""
    bin_indices = labels.astype(np.int32)[:, None]
    networks = fit_target_networks(problem, distributions, bin_indices)
    rows = np.flatnonzero(labels >= 0)
    rows = rows[sample_rows(len(rows), _MAX_SAMPLE_CELLS // networks.outputs.shape[1])]
    label_noise = verify_label_noise(
        log_softmax(networks.outputs[rows].astype(np.float64), axis=1),
        bin_indices[rows, 0],
        float(expit(networks.calibrated.prior_log_odds[0])),
    )
    predicted = networks.calibrated.predicted
    log_ratios = distributions.get_outlier_log_probabilities(bin_indices) - predicted.log_likelihood
    log_odds = unflag_systematic_groups(
        log_ratios[:, 0] + logit(max(label_noise, MIN_CONTAMINATION)),
        np.maximum(bin_indices[:, 0], 0).astype(np.intp),
        problem.layout,
        problem.coordinates,
    )
    return LabelDetectorFit(label_noise, CellScores(log_odds[:, None], predicted))


def verify_label_noise(log_probabilities: np.ndarray, labels: np.ndarray, estimate: float) -> float:
    """Return the part of the noise rate `estimate` that overlapping classes cannot explain.

    `log_probabilities`, of shape (n_rows, n_classes), are predicted out of fold.
    """
    if not len(labels):
        return 0.0
    n_classes = log_probabilities.shape[1]
    noise_rate = min(estimate, bound_label_noise(log_probabilities, labels))
    noise_rate *= _measure_floor_shortfall(log_probabilities, labels, noise_rate)
    error_rate = np.mean(log_probabilities.argmax(axis=1) != labels)
    is_separable = (
        noise_rate * (1 - 1 / n_classes) >= _MIN_EXPLAINED_MISCLASSIFICATIONS * error_rate
    )
    if noise_rate <= _MAX_APPARENT_NOISE and not is_separable:
        return 0.0
    loss_without_noise = _minimize_recalibrated_loss(log_probabilities, labels, 0.0)
    gain = loss_without_noise - _minimize_recalibrated_loss(log_probabilities, labels, noise_rate)
    return noise_rate if gain > _MIN_NOISE_GAIN else 0.0


def _measure_floor_shortfall(
    log_probabilities: np.ndarray, labels: np.ndarray, noise_rate: float
) -> float:
    """Return the observed over the expected wrong labels in classes that have too few, or 1.

    Pooling classes gives this test power on tables where `bound_label_noise` is loose.
    """
    n_classes = log_probabilities.shape[1]
    floor = noise_rate / n_classes
    is_improbable = np.exp(log_probabilities) < floor
    expected_counts = floor * is_improbable.sum(axis=0) + 1e-9
    is_label_improbable = is_improbable[np.arange(len(labels)), labels]
    observed_counts = np.bincount(labels[is_label_improbable], minlength=n_classes)
    order = np.argsort((observed_counts + 0.5) / expected_counts)
    pooled_observed = np.cumsum(observed_counts[order])
    pooled_expected = np.cumsum(expected_counts[order])
    n_subsets = comb(n_classes, np.arange(1, n_classes + 1))
    is_short = pdtr(pooled_observed, pooled_expected) * n_subsets < _SHORTFALL_SIGNIFICANCE_LEVEL
    return float(np.min(pooled_observed / pooled_expected, where=is_short, initial=1))


def _minimize_recalibrated_loss(
    log_probabilities: np.ndarray, labels: np.ndarray, noise_rate: float
) -> float:
    """Return the cross-entropy under `noise_rate`, at the best temperature and class biases."""
    from scipy.optimize import minimize

    n_rows, n_classes = log_probabilities.shape
    label_cells = np.arange(n_rows), labels

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax(parameters[0] * log_probabilities + parameters[1:], axis=1)
        correct_likelihoods = (1 - noise_rate) * probabilities[label_cells] + 1e-12
        likelihoods = correct_likelihoods + noise_rate / n_classes
        probabilities[label_cells] -= 1
        logit_gradient = probabilities * (correct_likelihoods / likelihoods)[:, None]
        gradient = np.r_[np.vdot(logit_gradient, log_probabilities), logit_gradient.sum(axis=0)]
        return float(-np.log(likelihoods).sum()), gradient

    initial_parameters = np.r_[1.0, np.zeros(n_classes)]
    result = minimize(compute_loss_and_gradient, initial_parameters, jac=True, method="L-BFGS-B")
    return float(result.fun)


def bound_label_noise(log_probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return an upper confidence bound on the rate of uniform label noise.

    Such noise gives every label a frequency of at least ``rate / n_classes`` in every region of
    the inputs. A class that is merely unpredictable leaves the other labels absent from the
    regions where they are improbable.

    Examples
    --------
    >>> labels = np.arange(2000) % 2
    >>> bound_label_noise(np.log(np.eye(2) + 0.01)[labels], labels) < 0.02
    True
    """
    n_rows, n_classes = log_probabilities.shape
    sizes = np.ceil(np.multiply(_LEAST_PROBABLE_FRACTIONS, n_rows)).astype(np.intp)
    confidence = 1 - _BOUND_ERROR_RATE / n_classes
    min_frequency = 1.0
    for label, scores in enumerate(log_probabilities.T):
        counts = np.cumsum(labels[np.argsort(scores, kind="stable")] == label)[sizes - 1]
        # The upper confidence limit of a Poisson mean.
        min_frequency = min(min_frequency, (gammaincinv(counts + 1, confidence) / sizes).min())
    return float(n_classes * min_frequency)
