"""Bootstrap confidence intervals for metrics over rows that are dependent within groups."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from steadynet.model_selection.metrics import finalize_metric

N_RESAMPLES = 1000
# More groups than this are merged at random into blocks, which bounds the cost of a resample.
MAX_BLOCKS = 500
# The probability in each tail of a 95% interval, and the corresponding normal quantile.
TAIL_PROBABILITY = 0.025
NORMAL_QUANTILE = 1.96
PROPORTION_METRICS = ("accuracy", "error_rate", "auc", "average_precision")


class Estimate(NamedTuple):
    """A point estimate and the bounds of its confidence interval."""

    value: float
    low: float
    high: float


class ClusterBootstrap:
    """Resamples, with a fixed seed, the `groups` of the rows in `row_mask`.

    The arguments and every array passed to a method have shape (n_rows,). All means are weighted
    by `sample_weight`.
    """

    def __init__(
        self, groups: np.ndarray, row_mask: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> None:
        rng = np.random.default_rng(0)
        group_codes, unique_groups = pd.factorize(groups[row_mask])
        self.row_mask = row_mask
        self._row_weights = 1.0 if sample_weight is None else sample_weight[row_mask]
        self.n_groups = len(unique_groups)
        self._block_indices = rng.permutation(self.n_groups)[group_codes] % MAX_BLOCKS

        n_blocks = min(self.n_groups, MAX_BLOCKS)
        sampled_blocks = rng.integers(n_blocks, size=(N_RESAMPLES, n_blocks))
        # An offset for each resample lets one call of bincount count all of them.
        flat_indices = (sampled_blocks + n_blocks * np.arange(N_RESAMPLES)[:, None]).ravel()
        block_counts = np.bincount(flat_indices, minlength=flat_indices.size).reshape(-1, n_blocks)
        self._block_weights = np.vstack([np.ones(n_blocks), block_counts])
        self._tail_probability = _expand_tail_probability(n_blocks)

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of `values` ignoring NaN, followed by the mean of each resample."""
        values = values[self.row_mask]
        block_sums = np.bincount(self._block_indices, self._row_weights * np.nan_to_num(values))
        block_sizes = np.bincount(self._block_indices, self._row_weights * ~np.isnan(values))
        with np.errstate(invalid="ignore", divide="ignore"):
            return (self._block_weights @ block_sums) / (self._block_weights @ block_sizes)

    def estimate_mean(self, values: np.ndarray) -> Estimate:
        """Return the mean of `values` with its 95% interval."""
        return self._compute_interval(self.compute_means(values), is_proportion=False)

    def estimate_total_bias(self, y_true: np.ndarray, y_pred: np.ndarray) -> Estimate:
        """Return ``sum(y_pred - y_true) / sum(abs(y_true))`` with its 95% interval."""
        scales = self.compute_means(np.abs(y_true))
        biases = self.compute_means(y_pred - y_true) / np.where(scales > 0, scales, np.nan)
        return self._compute_interval(biases, is_proportion=False)

    def estimate_metric(self, metric: str, losses: np.ndarray, y_true: np.ndarray) -> Estimate:
        """Return `metric` with its 95% interval, from the row losses of that metric."""
        statistics = finalize_metric(metric, self.compute_means(losses))
        if metric == "r2":
            statistics = 1 - statistics / self._compute_variances(y_true)
        return self._compute_interval(statistics, is_proportion=metric in PROPORTION_METRICS)

    def _compute_variances(self, values: np.ndarray) -> np.ndarray:
        """Return variances in the layout of `compute_means`; NaN if zero up to rounding error."""
        centered = values - values[self.row_mask].mean()
        mean_squares = self.compute_means(centered**2)
        variances = mean_squares - self.compute_means(centered) ** 2
        return np.where(variances > 1e-9 * mean_squares, variances, np.nan)

    def _compute_interval(self, statistics: np.ndarray, *, is_proportion: bool) -> Estimate:
        """Return the percentile interval of `statistics`, in the layout of `compute_means`."""
        value = statistics[0]
        resampled = statistics[1:][np.isfinite(statistics[1:])]
        if not self._tail_probability or not len(resampled):
            return Estimate(value, np.nan, np.nan)
        low, high = np.quantile(resampled, [self._tail_probability, 1 - self._tail_probability])
        if is_proportion:
            # The bootstrap interval of a proportion of 0 or 1 has zero width; Wilson's does not.
            wilson = _compute_wilson_interval(value, self.n_groups)
            low = max(0, min(low, wilson.low))
            high = min(1, max(high, wilson.high))
        return Estimate(value, min(low, value), max(high, value))


def _expand_tail_probability(n_blocks: int) -> float:
    """Return the tail probability of Hesterberg's expanded percentile interval; 0 for one block.

    The plain percentile interval is too narrow when `n_blocks` is small.
    """
    if n_blocks < 2:
        return 0.0
    return ndtr(stdtrit(n_blocks - 1, TAIL_PROBABILITY) * np.sqrt(n_blocks / (n_blocks - 1)))


def _compute_wilson_interval(proportion: float, n_observations: int) -> Estimate:
    """Return the 95% Wilson score interval of `proportion`."""
    correction = NORMAL_QUANTILE**2 / n_observations
    center = proportion + correction / 2
    half_width = np.sqrt(max(correction * proportion * (1 - proportion), 0) + correction**2 / 4)
    return Estimate(
        value=proportion,
        low=(center - half_width) / (1 + correction),
        high=(center + half_width) / (1 + correction),
    )
