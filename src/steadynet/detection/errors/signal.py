"""Tests of whether the outliers of a feature carry information about the target.

A ridge regression predicts the target from the rows with every outlier corrected or imputed. If
the replaced values were errors, its residuals in those rows are unrelated to them.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steadynet.detection.distributions import FeatureDistributions
from steadynet.detection.errors.assessment import CellAssessment
from steadynet.detection.errors.model import ErrorModel

_MAX_NORMAL_SCORE = 3.0
# Each numeric feature gets a hinge at these normal scores, while the design matrix stays narrow.
_HINGES = (-0.8, 0.0, 0.8)
_MAX_DESIGN_COLUMNS = 300
_MIN_SIGNAL_ROWS = 4
# The mean residual of informative outliers has this z-score, and is this fraction of their root
# mean square. Errors reach a smaller fraction, because those of extreme true values are found more.
_MIN_SIGNAL_Z_SCORE = 4.0
_MIN_SIGNAL_FRACTION = 0.5
# Real outliers move the target as the regression predicts, with a slope near 1. A slope that is
# below this by three standard errors proves that most outliers of a feature are errors.
_MAX_ERROR_SLOPE = 0.35
# Real outliers are rarely frequent in most features, so a higher bound on their slope suffices.
_MAX_WIDESPREAD_SLOPE_BOUND = 0.75
_MIN_ERROR_RATE = 0.003


class _Regression(NamedTuple):
    """Standardized residuals, and the effect that each row's observed values would have had."""

    residuals: np.ndarray
    effects: np.ndarray


def apply_target_evidence(
    model: ErrorModel,
    distributions: FeatureDistributions,
    bin_indices: np.ndarray,
    assessment: CellAssessment,
    targets: np.ndarray,
    sample_weight: np.ndarray,
) -> ErrorModel:
    """Return `model`, revised by the relation of the outliers to `targets`, (n_rows, n_targets)."""
    n_numeric = distributions.n_numeric_features
    is_outlier = assessment.outlier_log_odds[:, :n_numeric] > 0
    if np.count_nonzero(is_outlier) < _MIN_SIGNAL_ROWS:
        return model
    is_corrected = is_outlier & (assessment.error_log_odds[:, :n_numeric] > 0)
    is_corrected &= ~np.isnan(assessment.corrected)
    is_unexplained = is_outlier & ~is_corrected
    location = assessment.location[:, :n_numeric]
    observed = _compute_normal_scores(distributions, bin_indices[:, :n_numeric])
    treated = np.where(is_outlier | np.isnan(observed), location, observed)
    corrected_bins = distributions.digitize(assessment.corrected, bin_indices[:, n_numeric:])
    corrected = _compute_normal_scores(distributions, corrected_bins[:, :n_numeric])
    treated[is_corrected] = corrected[is_corrected]
    regression = _fit_regression(
        treated,
        np.where(is_unexplained, observed, treated),
        _encode_categories(distributions, bin_indices),
        targets,
        sample_weight,
    )

    sides = observed <= location, observed > location

    def flag_informative(is_selected: np.ndarray) -> np.ndarray:
        """Return a mask of shape (2, n_numeric_features), for the cells below and above."""
        return np.array([_flag_shifted(regression.residuals, is_selected & side) for side in sides])

    has_real_mechanisms: Any = flag_informative(is_corrected).any(axis=0)
    is_real_side = flag_informative(is_unexplained) | has_real_mechanisms
    has_real_outliers: Any = is_real_side.any(axis=0)
    has_real_isolated = flag_informative(assessment.is_isolated).any(axis=0)
    is_real = is_outlier & np.where(sides[0], *is_real_side)
    is_tested = is_unexplained & ~is_real.any(axis=1, keepdims=True)
    error_fractions = model.error_fractions.copy()
    numeric_fractions = error_fractions[:, :n_numeric]
    numeric_fractions[:, _flag_ineffective(regression, is_tested)] = 1
    numeric_fractions[is_real_side] = 0
    unbounded = np.array([[-np.inf], [np.inf]])
    return replace(
        model,
        mechanism_weights=model.mechanism_weights * ~has_real_mechanisms[:, None],
        extreme_weights=model.extreme_weights * ~has_real_outliers[:, None],
        error_fractions=error_fractions,
        supported_range=np.where(has_real_isolated, unbounded, model.supported_range),
        isolation_limits=np.where(has_real_isolated, unbounded, model.isolation_limits),
    )


def _compute_normal_scores(
    distributions: FeatureDistributions, bin_indices: np.ndarray
) -> np.ndarray:
    """Return the central normal score of each numeric bin index, or NaN for a missing cell."""
    centers = [np.r_[bins.compute_center_scores(), 0] for bins in distributions.numeric_bins]
    return np.concatenate([*centers, [np.nan]], dtype=np.float32)[bin_indices]


def _encode_categories(distributions: FeatureDistributions, bin_indices: np.ndarray) -> np.ndarray:
    """Return an indicator column for each of the most frequent classes."""
    n_numeric = distributions.n_numeric_features
    priors = np.concatenate([[], *distributions.class_priors])
    classes = np.argsort(-priors, kind="stable")[: _MAX_DESIGN_COLUMNS // 2]
    features = distributions.output_feature_indices[2 * n_numeric + classes]
    return bin_indices[:, features] == distributions.bin_offsets[n_numeric] + classes


def _expand_scores(normal_scores: np.ndarray) -> np.ndarray:
    scores = np.clip(normal_scores, -_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE)
    if scores.shape[1] * (len(_HINGES) + 1) > min(_MAX_DESIGN_COLUMNS, len(scores) / 5):
        return scores
    return np.hstack([scores, *(np.maximum(scores - hinge, 0) for hinge in _HINGES)])


def _fit_regression(
    treated: np.ndarray,
    observed: np.ndarray,
    indicators: np.ndarray,
    targets: np.ndarray,
    sample_weight: np.ndarray,
) -> _Regression:
    """Regress `targets` on the `treated` normal scores and the category `indicators`."""
    numeric_design = _expand_scores(treated)
    design = np.hstack([numeric_design, indicators], dtype=np.float32)
    design -= np.average(design, axis=0, weights=sample_weight).astype(np.float32)
    targets = targets - np.average(targets, axis=0, weights=sample_weight)
    weighted_design = design * sample_weight[:, None].astype(np.float32)
    # A penalty that grows with the width keeps a wide table from fitting its own outliers.
    gram = weighted_design.T @ design + design.shape[1] * np.eye(design.shape[1])
    coefficients = np.linalg.solve(gram, weighted_design.T @ targets.astype(np.float32))
    coefficients = coefficients.astype(np.float32)
    residuals = targets - design @ coefficients
    effects = (_expand_scores(observed) - numeric_design) @ coefficients[: numeric_design.shape[1]]
    scales = residuals.std(axis=0) + 1e-12
    return _Regression(residuals / scales, effects / scales)


def _flag_shifted(residuals: np.ndarray, is_selected: np.ndarray) -> np.ndarray:
    """Return, for each column of `is_selected`, whether its rows have a shifted target."""
    counts = is_selected.sum(axis=0)[:, None]
    rows = is_selected.any(axis=1)
    averaging = is_selected[rows].T / np.maximum(counts, 1)
    squared_means = (averaging @ residuals[rows]) ** 2
    mean_squares = averaging @ residuals[rows] ** 2
    variances = np.maximum(mean_squares - squared_means, 1)
    is_shifted = counts * squared_means > _MIN_SIGNAL_Z_SCORE**2 * variances
    is_shifted &= squared_means > _MIN_SIGNAL_FRACTION**2 * mean_squares
    return (is_shifted & (counts >= _MIN_SIGNAL_ROWS)).any(axis=1)


def _flag_ineffective(regression: _Regression, is_tested: np.ndarray) -> np.ndarray:
    """Return, for each feature, whether the target ignores the values of its cells `is_tested`."""
    products = (regression.effects * regression.residuals).sum(axis=1)
    squared_effects = (regression.effects**2).sum(axis=1)

    def is_slope_below(rows: Any, max_upper_bound: float) -> bool:
        information = squared_effects[rows].sum()
        # The residuals have unit variance, which bounds the error of a few rows from below.
        standard_error = max((products[rows] ** 2).sum(), information) ** 0.5
        max_sum = min(
            _MAX_ERROR_SLOPE * information, max_upper_bound * information - 3 * standard_error
        )
        return products[rows].sum() < max_sum

    is_frequent = is_tested.mean(axis=0) > _MIN_ERROR_RATE
    is_widespread = is_frequent.sum() > max(len(is_frequent) / 2, 1)
    if is_widespread and is_slope_below(is_tested.any(axis=1), _MAX_WIDESPREAD_SLOPE_BOUND):
        return np.ones_like(is_frequent)
    for feature_index in np.flatnonzero(is_frequent):
        is_frequent[feature_index] = is_slope_below(is_tested[:, feature_index], _MAX_ERROR_SLOPE)
    return is_frequent
