"""Maximum likelihood weights of a mixture whose components are known."""

from typing import NamedTuple

import numpy as np

_MAX_ITERATIONS = 60
# In nats. Tests compare fits by differences of several nats.
_TOLERANCE = 0.02


class MixtureFit(NamedTuple):
    """The weight of each component, and the log likelihood that they reach."""

    weights: np.ndarray
    log_likelihood: float


def fit_mixture_weights(
    likelihoods: np.ndarray, weights: np.ndarray | None = None, n_inliers: float = 0
) -> MixtureFit:
    """Fit the weights by expectation maximization.

    Parameters
    ----------
    likelihoods : array of shape (n_rows, n_components)
        Each row may have its own constant factor. Component 0 is the inlier distribution.
    weights : array of shape (n_rows,), optional
        Sample weights.
    n_inliers : float
        The total weight of further rows that only component 0 can explain.

    Examples
    --------
    >>> fit_mixture_weights(np.array([[0.0, 1.0]]), n_inliers=3).weights.tolist()
    [0.75, 0.25]
    """
    n_rows, n_components = likelihoods.shape
    if weights is None:
        weights = np.ones(n_rows)
    total_weight = weights.sum() + n_inliers
    counts = np.full(n_components, weights.sum() / n_components)
    log_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        counts[0] += n_inliers
        mixture_weights = counts / total_weight
        densities = np.maximum(likelihoods @ mixture_weights, 1e-300)
        previous_log_likelihood = log_likelihood
        log_likelihood = weights @ np.log(densities)
        log_likelihood += n_inliers * np.log(max(mixture_weights[0], 1e-300))
        if log_likelihood - previous_log_likelihood < _TOLERANCE:
            break
        counts = mixture_weights * ((weights / densities) @ likelihoods)
    return MixtureFit(mixture_weights, float(log_likelihood))
