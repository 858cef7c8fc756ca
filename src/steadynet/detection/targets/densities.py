"""Densities of a numeric target in its own units, so that mechanisms can be compared."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from steadynet.detection.binning import FeatureBins
from steadynet.detection.distributions import FeatureDistributions
from steadynet.detection.errors.mechanisms import Mechanism

# Densities are averaged over a window, or a frequent round value would outweigh its neighbors.
# Its half width is this fraction of the value, but no more than this fraction of the spread.
_RELATIVE_WINDOW = 0.03
_MAX_WINDOW = 0.1
_MIN_WINDOW = 1e-4
# The two unbounded bins are treated as this many times as wide as all others together.
_OUTER_BIN_WIDTH = 1000
MIN_DENSITY = 1e-200


class BulkSummary(NamedTuple):
    """Each row's predicted median, and the predicted scale relative to it."""

    medians: np.ndarray
    relative_scales: np.ndarray


def digitize_target(distributions: FeatureDistributions, y: np.ndarray) -> np.ndarray:
    """Return the bin indices of `y`, of shape (n_rows, 1)."""
    return distributions.digitize(y[:, None], np.empty((len(y), 0), np.int32))


@dataclass(frozen=True)
class TargetDensities:
    """The distributions that the network `outputs`, of shape (n_rows, 2), predict."""

    distributions: FeatureDistributions
    outputs: np.ndarray

    def select_rows(self, rows: slice | np.ndarray) -> Self:
        return replace(self, outputs=self.outputs[rows])

    def widen(self, scale_factor: float) -> Self:
        """Return the distributions with their scales multiplied by `scale_factor`."""
        return replace(self, outputs=self.outputs + np.array([0, np.log(scale_factor)]))

    def compute_outlier_ratios(self, values: np.ndarray) -> np.ndarray:
        """Return the likelihood of each value as an inlier, divided by that as an outlier."""
        bin_indices = digitize_target(self.distributions, values)
        predicted = self.distributions.compute_log_likelihood(self.outputs, bin_indices)
        outlier_log_probabilities = self.distributions.get_outlier_log_probabilities(bin_indices)
        return np.exp(predicted.log_likelihood - outlier_log_probabilities, dtype=np.float64)[:, 0]

    def compute_mechanism_ratios(
        self, values: np.ndarray, mechanism: Mechanism, tail_odds: float
    ) -> np.ndarray:
        """Return the likelihood of each value under `mechanism`, divided by that as an outlier.

        Errors affect the real tail too. It has the weight `tail_odds` relative to the bulk, and is
        approximated by the marginal distribution.
        """
        true_values = mechanism.undo(values)
        marginal_ratios = np.exp(
            self._bins.compute_log_probabilities() - self._bins.outlier_log_probability
        )
        ratios = self.compute_outlier_ratios(true_values)
        ratios += tail_odds * marginal_ratios[self._bins.digitize(true_values)]
        return ratios * self.compute_jacobian(values, mechanism)

    def compute_jacobian(self, values: np.ndarray, mechanism: Mechanism) -> np.ndarray:
        """Return the factor from the outlier ratios of the undone values to those of `values`."""
        if not len(self._bins.bin_edges):
            return np.zeros(len(values))  # The one bin of a constant target is no evidence.
        true_values = mechanism.undo(values)
        densities = self.compute_outlier_density(true_values) / abs(mechanism.factor)
        # A value that the mechanism leaves unchanged is no evidence for it.
        return (true_values != values) * densities / self.compute_outlier_density(values)

    def compute_outlier_density(self, values: np.ndarray) -> np.ndarray:
        """Return the smoothed density of the outlier distribution, which all rows share."""
        edges = self._bins.bin_edges
        if not len(edges):
            return np.ones(len(values))
        margin = _OUTER_BIN_WIDTH * np.ptp(edges)
        edges = np.r_[edges[0] - margin, edges, edges[-1] + margin]
        cumulative = np.r_[0, np.cumsum(np.exp(self._bins.outlier_log_probability, dtype=float))]
        lower, median, upper = self._convert_scores(np.array([-1.5, 0, 1.5]))
        spreads = (upper - lower) / 3 + np.abs(values - median)
        half_widths = np.minimum(_RELATIVE_WINDOW * np.abs(values), _MAX_WINDOW * spreads)
        half_widths = np.maximum(half_widths, _MIN_WINDOW * spreads + MIN_DENSITY)
        upper_probabilities = np.interp(values + half_widths, edges, cumulative)
        lower_probabilities = np.interp(values - half_widths, edges, cumulative)
        densities = (upper_probabilities - lower_probabilities) / (2 * half_widths)
        return np.maximum(densities, MIN_DENSITY)

    @cached_property
    def bulk(self) -> BulkSummary:
        location, scale = self.distributions.compute_location_scale(self.outputs)
        medians = self._convert_scores(location[:, 0])
        upper = self._convert_scores(location[:, 0] + scale[:, 0])
        lower = self._convert_scores(location[:, 0] - scale[:, 0])
        # The first term bounds the result where the median is near 0.
        half_widths = (upper - lower) / 2
        return BulkSummary(medians, half_widths / (np.hypot(half_widths, medians) + MIN_DENSITY))

    @property
    def _bins(self) -> FeatureBins:
        return self.distributions.numeric_bins[0]

    def _convert_scores(self, normal_scores: np.ndarray) -> np.ndarray:
        """Convert normal scores to the target's units, by interpolation within each bin."""
        bins = self._bins
        if not len(bins.bin_edges):
            return np.zeros(len(normal_scores))
        return np.interp(normal_scores, bins.normal_score_edges[1:-1], bins.bin_edges)
