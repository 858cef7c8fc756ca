"""The outlier score of each row.

In a row from a rare subpopulation, every cell can be consistent with the others, so the cell
scores miss it. Three multivariate detectors are averaged, because each misses different outliers.
"""

from typing import NamedTuple

import numpy as np

from steadynet.utils.statistics import compute_center_and_scale, soft_clip

# Subsampling and a random projection keep the time linear in the numbers of rows and columns.
_MAX_NEIGHBOR_REFERENCE_ROWS = 512
_MAX_COVARIANCE_ROWS = 8192
_MAX_DIMENSIONS = 128
_BATCH_ROWS = 4096


class _RobustCovariance(NamedTuple):
    mean: np.ndarray
    precision: np.ndarray

    def compute_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the Mahalanobis distance of each row of `points`."""
        centered = points - self.mean
        return np.sqrt(np.maximum(np.einsum("ij,ij->i", centered @ self.precision, centered), 0))


def score_rows(numeric_features: np.ndarray, max_cell_scores: np.ndarray, seed: int) -> np.ndarray:
    """Return an outlier score for each row, in standard deviations.

    It is the mean of three standardized scores (isolation forest, nearest-neighbor distance and
    robust Mahalanobis distance), plus a term that increases with `max_cell_scores`.
    """
    cell_term = np.log1p(max_cell_scores) / 2
    if len(numeric_features) < 3 or not numeric_features.shape[1]:
        return cell_term
    from sklearn.ensemble import IsolationForest

    rng = np.random.default_rng(seed)
    with np.errstate(over="ignore", invalid="ignore"):
        center, scale = compute_center_and_scale(numeric_features)
        scaled = np.nan_to_num(soft_clip((numeric_features - center) / scale, 1e6))
    isolation_scores = -IsolationForest(random_state=seed).fit(scaled).score_samples(scaled)

    points = soft_clip(scaled, 6.0)
    if points.shape[1] > _MAX_DIMENSIONS:
        points = points @ rng.normal(size=(points.shape[1], _MAX_DIMENSIONS))
    sample = points[rng.permutation(len(points))[:_MAX_COVARIANCE_ROWS]]
    reference = sample[:_MAX_NEIGHBOR_REFERENCE_ROWS]
    covariance = _fit_robust_covariance(sample)
    batches = np.array_split(points, len(points) // _BATCH_ROWS + 1)
    detector_scores = np.column_stack(
        [
            isolation_scores,
            np.concatenate([_compute_neighbor_distances(batch, reference) for batch in batches]),
            np.concatenate([covariance.compute_distances(batch) for batch in batches]),
        ]
    )
    center, scale = compute_center_and_scale(detector_scores, "standard")
    return ((detector_scores - center) / scale).mean(axis=1) + cell_term


def _compute_neighbor_distances(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the mean distance to the nearest 1/16 of `reference`, so small clusters score high."""
    from sklearn.metrics import euclidean_distances

    n_neighbors = max(len(reference) // 16, 2)
    distances = euclidean_distances(points, reference)
    return np.partition(distances, n_neighbors - 1, axis=1)[:, :n_neighbors].mean(axis=1)


def _fit_robust_covariance(points: np.ndarray) -> _RobustCovariance:
    """Estimate the mean and precision from the closest 75% of `points`, by concentration steps."""
    inliers = points
    for _ in range(5):
        mean = inliers.mean(axis=0)
        covariance = (inliers - mean).T @ (inliers - mean) / len(inliers)
        estimate = _RobustCovariance(mean, np.linalg.inv(covariance + 1e-3 * np.eye(len(mean))))
        distances = estimate.compute_distances(points)
        inliers = points[distances <= np.quantile(distances, 0.75)]
    return estimate
