"""The discretized features of a detector, and the distributions that its network predicts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit

from steadynet.detection.binning import FeatureBins
from steadynet.detection.contamination import estimate_contamination
from steadynet.detection.likelihood import compute_bin_probabilities, compute_interval_probability
from steadynet.engine.embedding import EmbeddingLayout
from steadynet.preprocessing.kernels.search import SortedEdges
from steadynet.preprocessing.piecewise_linear import FIRST_VALUE_INDEX, MISSING_INDEX
from steadynet.utils.splitting import sample_rows

# In a feature with more categories, the rarest ones are merged into the last class.
MAX_CLASSES = 32
MAX_SAMPLE_ROWS = 50_000
# Defaults of the `FeatureDistributions` fields. No input reaches the two outer knots.
KNOTS = (-9, -4.5, -3.2, -2.4, -1.8, -1.2, -0.6, 0, 0.6, 1.2, 1.8, 2.4, 3.2, 4.5, 9)
MIN_SCALE = 0.02
TAIL_THINNING = 7.0
# Values with higher marginal outlier log odds are excluded when the bins are refitted.
_REFIT_LOG_ODDS_THRESHOLD = -0.5


class LocationScale(NamedTuple):
    """Student's t parameters in normal scores, each of shape (n_rows, n_numeric_features).

    The fields are arrays, or symbolic tensors during ONNX export.
    """

    location: Any
    scale: Any


class CellDistributions(NamedTuple):
    """The predicted distribution of each cell, as float32 arrays of shape (n_rows, n_features).

    `log_likelihood` is the log probability of the observed bin, or NaN for a missing cell. For a
    numeric feature, `location` and `scale` are in normal scores. For a categorical feature,
    `location` is the most probable class and `scale` is 0.
    """

    log_likelihood: np.ndarray
    location: np.ndarray
    scale: np.ndarray

    @classmethod
    def allocate(cls, shape: tuple[int, ...]) -> Self:
        """Return arrays of `shape` that are filled with zeros."""
        return cls(*(np.zeros(shape, np.float32) for _ in cls._fields))

    def copy(self) -> "CellDistributions":
        """Return a copy of all three arrays."""
        return CellDistributions(*(array.copy() for array in self))

    def select(self, key: Any) -> "CellDistributions":
        """Return the cells at the NumPy index `key`."""
        return CellDistributions(*(array[key] for array in self))

    def assign(self, key: Any, source: "CellDistributions") -> None:
        """Overwrite the cells at the NumPy index `key` with `source`."""
        for array, values in zip(self, source, strict=True):
            array[key] = values


class CellScores(NamedTuple):
    """The outlier log odds of each cell (NaN if missing), and the distributions behind them."""

    log_odds: np.ndarray
    predicted: CellDistributions

    def select(self, key: Any) -> "CellScores":
        """Return the cells at the NumPy index `key`."""
        return CellScores(self.log_odds[key], self.predicted.select(key))

    def assign(self, key: Any, source: "CellScores") -> None:
        """Overwrite the cells at the NumPy index `key` with `source`."""
        self.log_odds[key] = source.log_odds
        self.predicted.assign(key, source.predicted)


@dataclass
class FeatureDistributions:
    """The marginal distribution of each feature, and the layout of a detector's network.

    Numeric features precede categorical ones. The network has two outputs for a numeric feature,
    the location and log scale of a Student's t over its normal score, and one logit for each class
    of a categorical feature. A bin index numbers the bins and classes of all features in one
    sequence, and is -1 for a missing cell.

    Attributes
    ----------
    numeric_bins : list of FeatureBins
    class_priors : list of arrays
        The smoothed class frequencies of each categorical feature.
    knots : array
        The normal scores at which the embedding of a numeric feature has knots.
    min_scale : float
        The lower bound of a predicted scale.
    tail_thinning : float
        The parameter of `student_t_cdf`.
    """

    numeric_bins: list[FeatureBins]
    class_priors: list[np.ndarray]
    knots: np.ndarray = field(default_factory=lambda: np.array(KNOTS))
    min_scale: float = MIN_SCALE
    tail_thinning: float = TAIL_THINNING

    @classmethod
    def fit(
        cls,
        numeric_features: np.ndarray,
        categorical_features: np.ndarray,
        category_counts: list[int],
        *,
        is_private: bool = True,
    ) -> Self:
        """Fit the marginals. `category_counts` is the number of categories of each feature.

        `is_private` is as in `FeatureBins.fit`.
        """
        class_priors = [
            _estimate_class_priors(codes, n_categories)
            for codes, n_categories in zip(categorical_features.T, category_counts, strict=True)
        ]
        sample = numeric_features[sample_rows(len(numeric_features), MAX_SAMPLE_ROWS)]
        return cls(_fit_robust_bins(sample, is_private), class_priors)

    def select_feature(self, feature_index: int) -> Self:
        """Return the distributions of a single feature."""
        if feature_index < self.n_numeric_features:
            return replace(self, numeric_bins=[self.numeric_bins[feature_index]], class_priors=[])
        priors = self.class_priors[feature_index - self.n_numeric_features]
        return replace(self, numeric_bins=[], class_priors=[priors])

    @property
    def n_numeric_features(self) -> int:
        return len(self.numeric_bins)

    @property
    def n_features(self) -> int:
        return len(self.numeric_bins) + len(self.class_priors)

    @property
    def class_counts(self) -> list[int]:
        """The number of classes of each categorical feature."""
        return [len(priors) for priors in self.class_priors]

    @cached_property
    def layout(self) -> EmbeddingLayout:
        """The embedding layout of a network whose inputs are these features."""
        return EmbeddingLayout([self.knots] * self.n_numeric_features, self.class_counts)

    @cached_property
    def bin_offsets(self) -> np.ndarray:
        """The first bin index of each feature, followed by the total.

        A numeric feature has one unused index, so that bin indices also index its edges.
        """
        edge_counts = [len(bins.normal_score_edges) for bins in self.numeric_bins]
        return np.cumsum([0, *edge_counts, *self.class_counts], dtype=np.int32)

    @cached_property
    def normal_score_edges(self) -> np.ndarray:
        """The lower edge for each numeric bin index, padded so that the array is never empty."""
        edges = [bins.normal_score_edges for bins in self.numeric_bins]
        return np.concatenate([*edges, [0.0, 1.0]])

    @cached_property
    def coordinate_table(self) -> np.ndarray:
        """The embedding coordinate for each bin index. The last entry is for a missing cell."""
        knot_indices = FIRST_VALUE_INDEX + np.arange(len(self.knots))[1:-1]
        numeric = [
            np.interp(np.r_[bins.compute_center_scores(), 0], self.knots[1:-1], knot_indices)
            for bins in self.numeric_bins
        ]
        categorical = [FIRST_VALUE_INDEX + np.arange(count) for count in self.class_counts]
        return np.concatenate([*numeric, *categorical, [MISSING_INDEX]], dtype=np.float32)

    @cached_property
    def outlier_log_probability_table(self) -> np.ndarray:
        """The outlier log probability for each bin index. The last entry is NaN."""
        numeric = [np.r_[bins.outlier_log_probability, 0] for bins in self.numeric_bins]
        categorical = [np.full(count, -np.log(count)) for count in self.class_counts]
        return np.concatenate([*numeric, *categorical, [np.nan]], dtype=np.float32)

    @cached_property
    def output_feature_indices(self) -> np.ndarray:
        """The feature of each network output: all locations, all log scales, then the logits."""
        numeric = np.arange(self.n_numeric_features)
        categorical = np.arange(self.n_numeric_features, self.n_features)
        return np.r_[numeric, numeric, np.repeat(categorical, np.array(self.class_counts, np.intp))]

    @property
    def marginal_outputs(self) -> np.ndarray:
        """The network outputs that represent the marginal distribution of each feature."""
        numeric = np.repeat([0.0, -0.2], self.n_numeric_features)
        return np.concatenate([numeric, *map(np.log, self.class_priors)])

    @cached_property
    def _sorted_edges(self) -> SortedEdges:
        return SortedEdges([bins.bin_edges for bins in self.numeric_bins])

    def digitize(
        self, numeric_features: np.ndarray, categorical_features: np.ndarray
    ) -> np.ndarray:
        """Return the bin index of each cell, of shape (n_rows, n_features); -1 if missing."""
        n_numeric = self.n_numeric_features
        bin_indices = np.empty((len(numeric_features), self.n_features), np.int32)
        self._sorted_edges.search(numeric_features, bin_indices)
        last_classes = np.diff(self.bin_offsets)[n_numeric:] - 1
        bin_indices[:, n_numeric:] = np.minimum(categorical_features, last_classes)
        bin_indices += self.bin_offsets[:-1]
        bin_indices[np.hstack([np.isnan(numeric_features), categorical_features < 0])] = -1
        return bin_indices

    def get_embedding_coordinates(self, bin_indices: np.ndarray) -> np.ndarray:
        """Return the network input for each bin index."""
        return self.coordinate_table[bin_indices]

    def get_outlier_log_probabilities(self, bin_indices: np.ndarray) -> np.ndarray:
        """Return the log probability of each bin index under the outlier distribution."""
        return self.outlier_log_probability_table[bin_indices]

    def compute_location_scale(self, outputs: Any) -> LocationScale:
        """Decode the numeric features' parameters from `outputs`, an array or symbolic tensor."""
        n_numeric = self.n_numeric_features
        log_scale = np.minimum(outputs[:, n_numeric : 2 * n_numeric], 5)
        return LocationScale(outputs[:, :n_numeric], self.min_scale + np.exp(log_scale))

    def compute_interval_probability(
        self, lower_edges: Any, upper_edges: Any, location_scale: LocationScale
    ) -> Any:
        """Return the probability between two normal scores, given as arrays or symbolic tensors."""
        return compute_interval_probability(
            lower_edges, upper_edges, *location_scale, self.tail_thinning
        )

    def compute_log_likelihood(
        self, outputs: np.ndarray, bin_indices: np.ndarray
    ) -> CellDistributions:
        """Decode `outputs`, of shape (n_rows, n_outputs), and evaluate them at `bin_indices`."""
        predicted = CellDistributions.allocate(bin_indices.shape)
        n_numeric = self.n_numeric_features
        if outputs.shape != (len(bin_indices), len(self.output_feature_indices)):
            raise ValueError(f"outputs of shape {outputs.shape} do not match {bin_indices.shape}.")
        location_scale = self.compute_location_scale(outputs)
        predicted.location[:, :n_numeric] = location_scale.location
        predicted.scale[:, :n_numeric] = location_scale.scale
        compute_bin_probabilities(
            np.ascontiguousarray(outputs[:, 2 * n_numeric :], np.float32),
            np.ascontiguousarray(bin_indices, np.int32),
            self.bin_offsets,
            self.normal_score_edges,
            n_numeric,
            self.tail_thinning,
            *predicted,
        )
        np.log(predicted.log_likelihood, out=predicted.log_likelihood)
        return predicted

    def inverse_transform(self, locations: np.ndarray) -> np.ndarray:
        """Convert normal scores to each numeric feature's units. Class indices are unchanged."""
        values = locations.astype(np.float64)
        for feature_index, bins in enumerate(self.numeric_bins):
            values[:, feature_index] = bins.inverse_transform(values[:, feature_index])
        return values


def _estimate_class_priors(codes: np.ndarray, n_categories: int) -> np.ndarray:
    """Return the smoothed frequencies of at most `MAX_CLASSES` classes, ignoring codes below 0."""
    n_classes = max(1, min(n_categories, MAX_CLASSES))
    labels = np.minimum(codes[codes >= 0], n_classes - 1)
    counts = np.bincount(labels, minlength=n_classes) + 0.5
    return counts / counts.sum()


def _fit_robust_bins(numeric_features: np.ndarray, is_private: bool) -> list[FeatureBins]:
    """Fit each feature's bins, then refit them twice without the marginal outliers."""
    n_bins = int(np.clip(len(numeric_features) // 10, 4, 96))
    numeric_bins = [
        FeatureBins.fit(column, n_bins, is_private=is_private) for column in numeric_features.T
    ]
    log_ratios = np.empty(numeric_features.shape, np.float32)
    for _ in range(2):
        for feature_index, bins in enumerate(numeric_bins):
            bin_log_ratios = bins.outlier_log_probability - bins.compute_log_probabilities()
            bin_indices = bins.digitize(numeric_features[:, feature_index])
            log_ratios[:, feature_index] = bin_log_ratios[bin_indices]
        log_ratios[np.isnan(numeric_features)] = np.nan
        log_odds = log_ratios + logit(estimate_contamination(log_ratios))
        is_outlier = log_odds > _REFIT_LOG_ODDS_THRESHOLD
        for feature_index in np.flatnonzero(is_outlier.any(axis=0)).tolist():
            inliers = numeric_features[~is_outlier[:, feature_index], feature_index]
            numeric_bins[feature_index] = FeatureBins.fit(inliers, n_bins, is_private=is_private)
    return numeric_bins
