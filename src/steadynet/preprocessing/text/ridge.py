"""Cross-validated ridge regression on the n-gram vectors of a text column."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A weak penalty for vectors of unit norm. Early stopping supplies the rest of the regularization.
L2_PENALTY = 1.0
MAX_ITERATIONS = 30
# An iteration that lowers the validation error by a smaller fraction is no improvement.
TOLERANCE = 1e-3
N_ITERATIONS_NO_CHANGE = 3
N_COVARIATE_BINS = 10
# The norm of the indicator of a frequent level. Equal norms make conjugate gradients converge fast.
COVARIATE_NORM = 5.0


class RidgeProblem(NamedTuple):
    """Predict `targets` from each row's text and from its other columns.

    Attributes
    ----------
    vectors : sparse array of shape (n_texts, n_ngrams)
    text_ids : int ndarray of shape (n_rows,)
        Indices into `vectors`.
    covariates : sparse array of shape (n_rows, n_covariates)
    targets : ndarray of shape (n_rows, n_targets)
    fold_ids : int ndarray of shape (n_rows,)
    """

    vectors: "csr_array"
    text_ids: np.ndarray
    covariates: "csr_array"
    targets: np.ndarray
    fold_ids: np.ndarray


class RidgeFit(NamedTuple):
    """The result of `cross_validate_ridge`.

    Attributes
    ----------
    weights : ndarray of shape (n_ngrams, n_targets)
        Fitted on all rows.
    scores : ndarray of shape (n_rows, n_targets)
        The text's term of each out-of-fold prediction.
    residuals : ndarray of shape (n_rows, n_targets)
        Those of the whole out-of-fold prediction.
    """

    weights: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray


def encode_covariates(columns: list[np.ndarray], n_rows: int) -> "csr_array":
    """Return scaled indicators of the quantile bins of floats, and of the values of integers."""
    from scipy.sparse import csr_array, hstack

    blocks = [csr_array((n_rows, 0), dtype=np.float32)]
    for values in columns:
        if values.dtype.kind == "f":
            values = np.ceil(N_COVARIATE_BINS * pd.Series(values).rank(pct=True).to_numpy())
        levels = pd.factorize(values, use_na_sentinel=False)[0]
        scales = COVARIATE_NORM / np.sqrt(np.bincount(levels) + COVARIATE_NORM**2)
        blocks.append(csr_array((scales[levels], levels, np.arange(n_rows + 1)), dtype=np.float32))
    return hstack(blocks, format="csr")


def cross_validate_ridge(problem: RidgeProblem) -> RidgeFit:
    """Solve for all folds and targets at once by conjugate gradients, with early stopping."""
    from scipy.sparse import eye_array

    vectors = problem.vectors
    covariates = problem.covariates
    n_targets = problem.targets.shape[1]
    n_texts, n_ngrams = vectors.shape
    row_texts = eye_array(n_texts, format="csr", dtype=np.float32)[problem.text_ids]

    # There is one column per model and target. The last model holds out no fold.
    n_models = problem.fold_ids.max() + 2
    is_training = np.repeat(problem.fold_ids[:, None] != np.arange(n_models), n_targets, axis=1)
    validation_columns = problem.fold_ids[:, None] * n_targets + np.arange(n_targets)
    centered_targets = (problem.targets - problem.targets.mean(axis=0)).astype(np.float32)
    residuals = np.tile(centered_targets, n_models)
    scores = np.zeros_like(residuals)
    weights = np.zeros((n_ngrams + covariates.shape[1], residuals.shape[1]), np.float32)
    direction = np.zeros_like(weights)
    previous_norms = np.ones(weights.shape[1], np.float32)

    best = RidgeFit(
        weights[:n_ngrams, :n_targets].copy(), np.zeros_like(centered_targets), centered_targets
    )
    last_improvement = 0
    for iteration in range(MAX_ITERATIONS):
        errors = residuals * is_training
        gradient = np.vstack([vectors.T @ (row_texts.T @ errors), covariates.T @ errors])
        gradient -= L2_PENALTY * weights
        norms = _sum_squares(gradient)
        direction = gradient + norms / previous_norms * direction
        previous_norms = norms
        score_changes = (vectors @ direction[:n_ngrams])[problem.text_ids]
        changes = score_changes + covariates @ direction[n_ngrams:]
        curvatures = _sum_squares(changes * is_training) + L2_PENALTY * _sum_squares(direction)
        steps = norms / curvatures
        weights += steps * direction
        scores += steps * score_changes
        residuals -= steps * changes

        validation_residuals = np.take_along_axis(residuals, validation_columns, axis=1)
        ratios = _sum_squares(validation_residuals) / _sum_squares(best.residuals)
        is_better = ratios < 1
        np.copyto(best.weights, weights[:n_ngrams, -n_targets:], where=is_better)
        np.copyto(best.scores, np.take_along_axis(scores, validation_columns, 1), where=is_better)
        np.copyto(best.residuals, validation_residuals, where=is_better)
        if ratios.min() < 1 - TOLERANCE:
            last_improvement = iteration
        elif iteration - last_improvement >= N_ITERATIONS_NO_CHANGE:
            break
    return best


def _sum_squares(matrix: np.ndarray) -> np.ndarray:
    """Return the sum of each column, plus a constant that makes it safe to divide by."""
    return np.einsum("ij,ij->j", matrix, matrix) + np.float32(1e-20)
