"""Multivariate outlier detectors.

Each has `score_margin`, which returns the outlier score of each row minus the detector's
threshold, so that a positive margin marks an outlier.
"""

import warnings
from typing import Any

import numpy as np
from scipy.special import fdtri
from sklearn.base import clone
from sklearn.utils import check_random_state

from steadynet.exceptions import InputError
from steadynet.outliers.univariate import find_dominant_value
from steadynet.utils.splitting import find_duplicate_groups
from steadynet.utils.statistics import compute_center_and_scale, select_finite_values

MAX_COLUMNS = 200
# MinCovDet is slow, and its estimate improves little beyond this number of rows.
_MAX_ROWS = 4000
# Standardized values are clipped to this magnitude, so that infinite values get finite distances.
_MAX_STANDARDIZED_VALUE = 1e6
# With more complete rows per column than this, incomplete rows are dropped instead of imputed.
_COMPLETE_ROWS_PER_COLUMN_THRESHOLD = 5


class RobustMahalanobisDetector:
    """Mahalanobis distance under the minimum covariance determinant (MCD) estimate.

    `column_mask` selects the columns that enter the distance. A row is an outlier if its distance
    exceeds `cutoff`, the `probability` quantile of the distance for normally distributed rows.
    """

    def __init__(self, X: np.ndarray, probability: float, random_state: Any) -> None:
        from sklearn.covariance import MinCovDet

        self.column_mask = np.array([_is_usable_for_mcd(column) for column in X.T])
        n_rows = len(X)
        n_columns = int(self.column_mask.sum())
        if not 0 < n_columns <= min(MAX_COLUMNS, (n_rows - 1) // 2):
            raise InputError(
                f"method='mahalanobis' requires 1 to {MAX_COLUMNS} columns that are not mostly "
                f"constant, and more than twice as many rows; got {n_columns} such columns and "
                f"n_samples={n_rows}. Set columns, or use a univariate method such as 'iqr'."
            )
        self.center, self.scale = compute_center_and_scale(X[:, self.column_mask], "robust")
        standardized = self._standardize_columns(X)
        is_complete = ~np.isnan(standardized).any(axis=1)
        if is_complete.sum() > _COMPLETE_ROWS_PER_COLUMN_THRESHOLD * n_columns:
            standardized = standardized[is_complete]
        else:
            standardized = np.nan_to_num(standardized)
        rng = check_random_state(random_state)
        if len(standardized) > _MAX_ROWS:
            standardized = standardized[rng.choice(len(standardized), _MAX_ROWS, replace=False)]
        # Jitter keeps the covariance invertible when columns are linearly dependent.
        standardized = standardized + rng.normal(0, 1e-4, standardized.shape)
        with warnings.catch_warnings(action="ignore"):
            estimator = MinCovDet(random_state=rng).fit(standardized)
        self.location = estimator.location_
        self.covariance = estimator.covariance_ + 1e-8 * np.eye(n_columns)
        self.cutoff = _compute_distance_cutoff(len(standardized), n_columns, probability)

    def _standardize_columns(self, X: np.ndarray) -> np.ndarray:
        standardized = (X[:, self.column_mask] - self.center) / self.scale
        return np.clip(standardized, -_MAX_STANDARDIZED_VALUE, _MAX_STANDARDIZED_VALUE)

    def score_margin(self, X: np.ndarray) -> np.ndarray:
        """Return each row's distance minus `cutoff`. Missing values are marginalized out."""
        deviations = self._standardize_columns(X) - self.location
        is_missing = np.isnan(deviations)
        # Rows with the same missingness pattern share one precision matrix.
        pattern_ids = find_duplicate_groups(np.packbits(is_missing, axis=1))
        pattern_ends = np.cumsum(np.bincount(pattern_ids))
        squared_distances = np.zeros(len(X))
        for rows in np.split(np.argsort(pattern_ids), pattern_ends)[:-1]:
            is_observed = ~is_missing[rows[0]]
            observed = deviations[np.ix_(rows, is_observed)]
            precision = np.linalg.inv(self.covariance[np.ix_(is_observed, is_observed)])
            squared_distances[rows] = np.einsum("ij,ij->i", observed @ precision, observed)
        return np.sqrt(np.maximum(squared_distances, 0)) - self.cutoff


def _is_usable_for_mcd(column: np.ndarray) -> bool:
    """MCD fits half of the rows, which have zero variance in a column with a dominant value."""
    finite_values = select_finite_values(column).values
    return len(finite_values) > 1 and find_dominant_value(finite_values) is None


def _compute_distance_cutoff(n_rows: int, n_columns: int, probability: float) -> float:
    """Return the `probability` quantile of the robust distance of normally distributed rows.

    The chi-squared cutoff is asymptotic, and flags 2 to 8% of a small table without outliers.
    Hotelling's T-squared distribution accounts for the variance of the estimate. Its degrees of
    freedom, `n_rows / 5`, were tuned on simulated tables of 21 to 300 rows and 2 to 10 columns.
    """
    degrees_of_freedom = max(n_rows / 5, 2)
    f_quantile = fdtri(n_columns, degrees_of_freedom, probability)
    factor = n_columns * (degrees_of_freedom + n_columns - 1) / degrees_of_freedom
    return float(np.sqrt(factor * f_quantile))


class ExternalDetector:
    """A fitted clone of a scikit-learn or PyOD detector, with median imputation of its input."""

    def __init__(self, detector: Any, X: np.ndarray) -> None:
        self.medians = compute_center_and_scale(X, "robust").center
        self.detector = clone(detector)
        # LocalOutlierFactor can score new rows only with novelty=True.
        if "novelty" in self.detector.get_params():
            self.detector.set_params(novelty=True)
        self.detector.fit(self._impute_medians(X))

    def _impute_medians(self, X: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(X), X, self.medians)

    def score_margin(self, X: np.ndarray) -> np.ndarray:
        """Return the detector's decision function, converted to be positive for outliers."""
        scores = self.detector.decision_function(self._impute_medians(X))
        is_pyod = hasattr(self.detector, "decision_scores_")
        return scores - self.detector.threshold_ if is_pyod else -scores
