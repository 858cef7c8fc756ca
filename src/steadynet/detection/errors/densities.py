"""Probability densities of arbitrary values under a cell's predicted distribution.

ONNX export calls these functions on symbolic tensors, so they use only operations that it traces.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steadynet.detection.distributions import FeatureDistributions, LocationScale

# The width of an unbounded outer bin, relative to the range of all bin edges.
_OUTER_BIN_WIDTH = 10.0


def gather(table: np.ndarray, indices: Any) -> Any:
    """Return ``table[indices]`` for an integer array or a symbolic tensor."""
    return table.take(indices, axis=0) if isinstance(indices, np.ndarray) else indices.gather(table)


class NumericCells(NamedTuple):
    """Cells of any numeric features, as arrays or symbolic tensors of shape (n_cells, 1).

    `log_odds` compares the outlier distribution with the predicted one, whose `location` and
    `scale` are in normal scores.
    """

    feature_indices: Any
    values: Any
    log_odds: Any
    location: Any
    scale: Any


@dataclass(frozen=True)
class CellDensities:
    """Densities per unit of each feature. No bin is narrower than its feature's precision."""

    distributions: FeatureDistributions
    precisions: np.ndarray

    def compute_inlier_density(self, cells: NumericCells, values: Any) -> Any:
        """Return the predicted density of `cells` at `values`, of shape (n_cells, n_values)."""
        bin_indices = self._digitize(cells.feature_indices, values)
        edges = self.distributions.normal_score_edges
        probabilities = self.distributions.compute_interval_probability(
            gather(edges, bin_indices),
            gather(edges, bin_indices + 1),
            LocationScale(cells.location, cells.scale),
        )
        return np.maximum(probabilities, 0.0) / gather(self._bin_widths, bin_indices)

    def compute_outlier_density(self, cells: NumericCells) -> Any:
        """Return the density of each cell's value under the outlier distribution."""
        bin_indices = self._digitize(cells.feature_indices, cells.values)
        log_probabilities = gather(self.distributions.outlier_log_probability_table, bin_indices)
        return np.exp(log_probabilities) / gather(self._bin_widths, bin_indices)

    def compute_residuals(self, cells: NumericCells) -> Any:
        """Return the distance from `location` to the bin of each value, in predicted scales.

        It is negative for a bin below `location`, and 0 for the bin that contains it.
        """
        bin_indices = self._digitize(cells.feature_indices, cells.values)
        edges = self.distributions.normal_score_edges
        distance_above = gather(edges, bin_indices) - cells.location
        distance_below = cells.location - gather(edges, bin_indices + 1)
        return (np.maximum(distance_above, 0.0) - np.maximum(distance_below, 0.0)) / cells.scale

    def _digitize(self, feature_indices: Any, values: Any) -> Any:
        """Return bin indices by an unrolled binary search, which never enters the NaN padding."""
        width = self._padded_edges.shape[1]
        edges = self._padded_edges.ravel()
        first_indices = feature_indices * width - 1
        indices = first_indices
        for exponent in reversed(range(width.bit_length() - 1)):
            step = 2**exponent
            indices = indices + (gather(edges, indices + step) < values).astype(np.int64) * step
        return indices - first_indices + gather(self.distributions.bin_offsets, feature_indices)

    @cached_property
    def _padded_edges(self) -> np.ndarray:
        edges = [bins.bin_edges for bins in self.distributions.numeric_bins]
        padded = np.full((len(edges), 2 ** max([1, *map(len, edges)]).bit_length()), np.nan)
        for row, feature_edges in zip(padded, edges, strict=True):
            row[: len(feature_edges)] = feature_edges
        return padded

    @cached_property
    def _bin_widths(self) -> np.ndarray:
        """The width for each numeric bin index, including each feature's unused one."""
        widths = []
        for bins, precision in zip(self.distributions.numeric_bins, self.precisions, strict=True):
            edges = bins.bin_edges
            feature_widths = np.ones(len(edges) + 2)
            if len(edges) > 1:
                feature_widths *= _OUTER_BIN_WIDTH * np.ptp(edges)
                feature_widths[1:-2] = np.maximum(np.diff(edges), precision)
            widths.append(feature_widths)
        return np.concatenate(widths)
