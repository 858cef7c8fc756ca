"""Discretization that maps any numeric feature to standard normal scores.

Within the bulk of a feature, the normal score is that of the value's rank, so skew, ties, gaps and
zero inflation need no special case. Beyond the bulk, it follows a log-normal tail fitted to the
bulk, so an extreme value keeps an extreme score however many other outliers lie near it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from steadynet.preprocessing.privacy import round_rare_values
from steadynet.preprocessing.value_counts import (
    ValueCounts,
    cap_counts,
    compute_quantiles_from_counts,
    count_unique_values,
)

# The tail is fitted to the values at normal scores 0, _ANCHOR_SPACING and 2 * _ANCHOR_SPACING.
_ANCHOR_SPACING = 0.75
# The normal scores of the tail's bin edges, relative to the last anchor.
_TAIL_SCORES = np.array([0.3, 0.6, 0.9, 1.2, 1.6, 2.1, 2.7, 3.6, 4.8, 6.5, 9.0, 14.0, 24.0])
_MIN_LOGNORMAL_SHAPE = 0.05
_MAX_LOGNORMAL_SHAPE = 1.2
# A finite substitute for the infinite normal scores of the two outer edges.
_MAX_NORMAL_SCORE = 1e3
# Mixture weights of the outlier distribution: the value of another row, a Cauchy variate, or the
# true value multiplied by one of SCALE_ERROR_FACTORS (factor: weight).
_SWAP_WEIGHT = 0.3
_CAUCHY_WEIGHT = 0.4
SCALE_ERROR_FACTORS = {10.0: 0.15, 100.0: 0.05, 0.1: 0.05, -1.0: 0.05}

_RoundValues = Callable[[np.ndarray], np.ndarray]


@dataclass
class FeatureBins:
    """The bins of one numeric feature.

    Attributes
    ----------
    bin_edges : array of shape (n_bins - 1,)
        The inner edges, in the feature's units.
    normal_score_edges : array of shape (n_bins + 1,)
        All edges, as normal scores.
    outlier_log_probability : array of shape (n_bins,)
        The log probability of each bin under the outlier distribution.
    bin_medians : array of shape (n_bins,)
        The median training value of each bin; for an empty bin, its clipped midpoint.
    """

    bin_edges: np.ndarray
    normal_score_edges: np.ndarray
    outlier_log_probability: np.ndarray
    bin_medians: np.ndarray

    @classmethod
    def fit(cls, column: np.ndarray, n_bins: int, *, is_private: bool = True) -> Self:
        """Fit about `n_bins` quantile bins, one bin for each frequent value, and tail bins.

        With `is_private`, no edge or median reveals a value that few rows support.
        """
        values, counts = count_unique_values(column)

        def round_values(points: np.ndarray) -> np.ndarray:
            return round_rare_values(points, ValueCounts(values, counts)) if is_private else points

        if len(values) < 2:
            return cls(
                bin_edges=np.empty(0),
                normal_score_edges=np.array([-_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE]),
                outlier_log_probability=np.zeros(1),
                bin_medians=round_values(values) if len(values) else np.full(1, np.nan),
            )
        median = compute_quantiles_from_counts(values, counts, np.array(0.5))
        resolution = max(np.diff(values).min(), 1e-9 * np.abs(median))
        # Cap the count of a majority value, which carries no information about the scale.
        tail_counts = np.minimum(counts, counts.sum() - counts.max())
        upper_tail = _LogNormalTail.fit(values, tail_counts, resolution, round_values)
        lower_tail = _LogNormalTail.fit(
            -values[::-1], tail_counts[::-1], resolution, lambda points: -round_values(-points)
        )

        bulk_edges = _compute_bulk_edges(values, counts, n_bins, resolution, round_values)
        edges = np.unique(np.r_[bulk_edges, upper_tail.bin_edges, -lower_tail.bin_edges])
        edges = edges[np.diff(edges, prepend=-np.inf) > resolution / 2]
        bin_counts = np.bincount(np.searchsorted(edges, values), counts, len(edges) + 1)

        scores = _compute_rank_scores(edges, bin_counts, values)
        scores = upper_tail.raise_scores(edges, scores)
        scores = -lower_tail.raise_scores(-edges[::-1], -scores[::-1])[::-1]
        scores = np.clip(scores, -_MAX_NORMAL_SCORE / 2, _MAX_NORMAL_SCORE / 2)
        scale = (upper_tail.start + lower_tail.start) / (4 * _ANCHOR_SPACING)
        outlier_probabilities = _compute_outlier_probabilities(edges, values, counts, median, scale)
        return cls(
            bin_edges=edges,
            normal_score_edges=np.r_[-_MAX_NORMAL_SCORE, scores, _MAX_NORMAL_SCORE],
            outlier_log_probability=np.log(outlier_probabilities),
            bin_medians=round_values(_compute_bin_medians(edges, bin_counts, values, counts)),
        )

    def digitize(self, column: np.ndarray) -> np.ndarray:
        """Return the bin index of each value. NaN maps to the last bin."""
        return np.searchsorted(self.bin_edges, column)

    def compute_log_probabilities(self) -> np.ndarray:
        """Return the marginal log probability of each bin for an inlier."""
        lower = self.normal_score_edges[:-1]
        upper = self.normal_score_edges[1:]
        probabilities = ndtr(np.minimum(upper, -lower)) - ndtr(np.minimum(lower, -upper))
        return np.log(np.maximum(probabilities, 1e-20))

    def compute_center_scores(self) -> np.ndarray:
        """Return the median normal score of each bin."""
        cumulative = ndtr(self.normal_score_edges)
        return ndtri(np.clip((cumulative[1:] + cumulative[:-1]) / 2, 1e-12, 1 - 1e-12))

    def inverse_transform(self, normal_scores: np.ndarray) -> np.ndarray:
        """Return the median value of the bin that contains each normal score."""
        return self.bin_medians[np.searchsorted(self.normal_score_edges[1:-1], normal_scores)]


@dataclass(frozen=True, kw_only=True)
class _LogNormalTail:
    """A shifted log-normal upper tail that begins at the value `start`.

    `slope` is the derivative of the value with respect to the normal score at `start`.
    """

    start: float
    slope: float
    lognormal_shape: float

    @classmethod
    def fit(
        cls, values: np.ndarray, counts: np.ndarray, resolution: float, round_values: _RoundValues
    ) -> Self:
        """Fit the tail through three quantiles of the sorted `values`."""
        # In a small sample, the last quantile must not be the maximum, which may be an outlier.
        max_quantile = max(1 - 1.5 / counts.sum(), 0.78)
        quantiles = np.minimum(ndtr(np.arange(3) * _ANCHOR_SPACING), max_quantile)
        median, inner, outer = compute_quantiles_from_counts(values, counts, quantiles)
        # The gap ratio of a small sample is noisy, so bias the estimate toward a longer tail.
        sampling_margin = 2 / counts.sum() ** 0.5
        gap_ratio = (outer - inner + resolution) / (inner - median + resolution)
        shape = np.log(gap_ratio) / _ANCHOR_SPACING + sampling_margin
        shape = float(np.clip(shape, _MIN_LOGNORMAL_SHAPE, _MAX_LOGNORMAL_SHAPE))
        central_quantiles = ndtr(np.array([-_ANCHOR_SPACING, _ANCHOR_SPACING]))
        central_range = np.diff(compute_quantiles_from_counts(values, counts, central_quantiles))[0]
        anchor_range = max(outer - median, central_range / 4, resolution) * (1 + sampling_margin)
        return cls(
            start=round_values(np.array([outer]))[0] + resolution / 2,
            slope=shape * anchor_range / -np.expm1(-2 * _ANCHOR_SPACING * shape),
            lognormal_shape=shape,
        )

    @property
    def bin_edges(self) -> np.ndarray:
        """`start`, followed by the values at `_TAIL_SCORES`."""
        shape = self.lognormal_shape
        return self.start + self.slope * np.expm1(shape * np.r_[0, _TAIL_SCORES]) / shape

    def raise_scores(self, edges: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the normal `scores` of `edges`, raised to at least those of the fitted tail."""
        shape = self.lognormal_shape
        first_index = min(int(np.searchsorted(edges, self.start)), len(edges) - 1)
        distances = edges[first_index:] - edges[first_index]
        score_offsets = np.log1p(shape * distances / self.slope) / shape
        log_survival = (
            log_ndtr(-scores[first_index])
            + log_ndtr(-2 * _ANCHOR_SPACING - score_offsets)
            - log_ndtr(-2 * _ANCHOR_SPACING)
        )
        tail_scores = np.maximum(scores[first_index:], -ndtri_exp(log_survival))
        return np.r_[scores[:first_index], tail_scores]


def _compute_bulk_edges(
    values: np.ndarray,
    counts: np.ndarray,
    n_bins: int,
    resolution: float,
    round_values: _RoundValues,
) -> np.ndarray:
    """Return unsorted edges: below each quantile, and on both sides of each frequent value."""
    capped_counts = cap_counts(counts, n_bins)
    frequent_values = values[(counts >= capped_counts.max() / 2) & (counts > 2)]
    frequent_values = frequent_values[round_values(frequent_values) == frequent_values]
    quantiles = compute_quantiles_from_counts(values, capped_counts, np.arange(1, n_bins) / n_bins)
    bin_starts = np.r_[round_values(quantiles), frequent_values]
    return np.r_[bin_starts - resolution / 2, frequent_values + resolution / 2]


def _compute_rank_scores(
    edges: np.ndarray, bin_counts: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the normal score of the smoothed empirical distribution function at each edge."""
    is_in_range = (np.r_[edges, np.inf] > values[0]) & (np.r_[-np.inf, edges] < values[-1])
    pseudocounts = np.where(is_in_range, 0.1, 1 / len(_TAIL_SCORES))
    # Leave one out, so that a single value does not raise the probability of its own bin.
    smoothed_counts = np.maximum(bin_counts - 1, 0) + pseudocounts
    return ndtri(np.cumsum(smoothed_counts)[:-1] / smoothed_counts.sum())


def _compute_bin_medians(
    edges: np.ndarray, bin_counts: np.ndarray, values: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Return each bin's median, or for an empty bin its midpoint clipped to the data range."""
    midpoints = np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]]
    quantiles = (np.cumsum(bin_counts) - bin_counts / 2) / bin_counts.sum()
    medians = compute_quantiles_from_counts(values, counts, quantiles)
    return np.where(bin_counts > 0, medians, np.clip(midpoints, values[0], values[-1]))


def _compute_outlier_probabilities(
    edges: np.ndarray, values: np.ndarray, counts: np.ndarray, median: np.ndarray, scale: float
) -> np.ndarray:
    """Return the probability of each bin under the outlier distribution."""
    n_bins = len(edges) + 1
    n_samples = counts.sum()
    bin_counts = np.bincount(np.searchsorted(edges, values), counts, n_bins)
    probabilities = _SWAP_WEIGHT * bin_counts / n_samples
    nonzero_counts = np.where(values != 0, counts, 0)
    for factor, weight in SCALE_ERROR_FACTORS.items():
        scaled_counts = np.bincount(np.searchsorted(edges, values * factor), nonzero_counts, n_bins)
        probabilities += weight * scaled_counts / n_samples
    standardized = (edges - median) / (4 * scale)
    cauchy = np.diff(np.arctan(standardized), prepend=-np.pi / 2, append=np.pi / 2) / np.pi
    is_extreme = np.abs(np.r_[standardized[0], standardized]) > 5
    return probabilities + _CAUCHY_WEIGHT * cauchy + np.where(is_extreme, 0.002, 0.0) + 1e-9
