"""Stacking weights, and the aggregation of ensemble members' predictions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Estimates a mean weight of 0.05 to within about 0.015.
N_BOOTSTRAP_SAMPLES = 32


def fit_stacking_weights(
    predictions: Any, targets: Any, sample_weight: Any = None
) -> NDArray[np.float64]:
    """Return the non-negative member weights, summing to 1, that minimize the squared error.

    `predictions` are out-of-fold, of shape (n_members, n_rows) or (n_members, n_rows, n_outputs).
    `targets` has the shape of one member's predictions, and `sample_weight` is (n_rows,).
    """
    errors = _compute_weighted_errors(predictions, targets, sample_weight)
    errors = errors.reshape(len(errors), -1)
    return _minimize_stacked_error(errors @ errors.T)


def fit_bootstrap_stacking_weights(
    predictions: Any, targets: Any, sample_weight: Any = None, *, seed: Any
) -> NDArray[np.float64]:
    """Return the mean of `fit_stacking_weights` over Bayesian bootstrap samples of the rows.

    A member gets a weight near 0 only if there are enough rows to show that it does not help.
    """
    errors = _compute_weighted_errors(predictions, targets, sample_weight)
    row_grams = np.einsum("irk,jrk->rij", errors, errors)
    rng = np.random.default_rng(seed)
    row_weights = rng.exponential(size=(N_BOOTSTRAP_SAMPLES, len(row_grams)))
    grams = np.tensordot(row_weights, row_grams, axes=1)
    return np.mean([_minimize_stacked_error(gram) for gram in grams], axis=0)


def _compute_weighted_errors(
    predictions: Any, targets: Any, sample_weight: Any
) -> NDArray[np.float64]:
    """Return errors times the root of `sample_weight`, as (n_members, n_rows, n_outputs)."""
    errors = np.asarray(predictions, np.float64) - np.asarray(targets, np.float64)
    errors = errors.reshape(*errors.shape[:2], -1)
    if sample_weight is not None:
        errors *= np.sqrt(sample_weight)[:, None]
    return errors


def _minimize_stacked_error(gram: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the stacking weights for `gram`, the inner products of the members' errors."""
    from scipy.optimize import nnls

    n_members = len(gram)
    # The error of weights w is w'Gw. Minimizing w'Gw + (sum(w) - 1)^2 over w >= 0 gives the
    # optimum up to a factor. The ridge term splits the weight evenly among identical members.
    min_nonzero_error = min(filter(None, gram.diagonal()), default=1.0)
    gram = gram / min_nonzero_error + 1 + 1e-6 * np.eye(n_members)
    cholesky_factor = np.linalg.cholesky(gram + 1e-12 * np.diag(gram.diagonal()))
    weights, _ = nnls(cholesky_factor.T, np.linalg.solve(cholesky_factor, np.ones(n_members)))
    return weights / weights.sum()


def aggregate_predictions(
    predictions: Any, weights: Any = None, method: str = "average"
) -> NDArray[np.float64]:
    """Return the weighted mean of `predictions` over members, or the median if method="median".

    The sum runs member by member, so the result for a row does not depend on the other rows.
    """
    if method == "median":
        return np.median(np.asarray(predictions, np.float64), axis=0)
    if weights is None:
        weights = np.full(len(predictions), 1 / len(predictions))
    if isinstance(predictions, np.ndarray):
        # Unlike sum, accumulate adds in the same order for every shape.
        return np.add.accumulate((predictions.T * np.asarray(weights, np.float64)).T)[-1]
    total = np.zeros(np.shape(predictions[0]))
    for weight, prediction in zip(np.asarray(weights, np.float64), predictions, strict=True):
        total += weight * prediction
    return total
