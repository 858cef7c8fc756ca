"""Two-sample comparisons that give an effect size and a p-value."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from steadynet.ensemble.training_summary import Moments

# The chi-squared approximation needs this expected count in every cell.
MIN_EXPECTED_COUNT = 5


class Difference(NamedTuple):
    """A signed effect size, positive if the new sample is larger, and a two-sided p-value."""

    effect: float
    p_value: float


NO_DIFFERENCE = Difference(0.0, 1.0)


def compare_rates(reference_rate: float, n_reference: int, rate: float, n_new: int) -> Difference:
    """Return Cohen's h, and twice the smaller tail of Fisher's exact test."""
    if not (n_reference and n_new):
        return NO_DIFFERENCE
    effect = 2 * (np.arcsin(rate**0.5) - np.arcsin(reference_rate**0.5))
    count = round(rate * n_new)
    shape = n_reference + n_new, round(reference_rate * n_reference) + count, n_new
    if effect > 0:
        tail_probability = stats.hypergeom.sf(count - 1, *shape)
    else:
        tail_probability = stats.hypergeom.cdf(count, *shape)
    return Difference(float(effect), min(2 * float(tail_probability), 1.0))


def compare_cumulative_counts(
    reference_counts: np.ndarray, n_reference: int, counts: np.ndarray, n_new: int
) -> Difference:
    """Return the Kolmogorov-Smirnov distance at the edges of the counts, and its p-value."""
    if not (n_reference and n_new):
        return NO_DIFFERENCE
    differences = (reference_counts / n_reference - counts / n_new).ravel()
    effect = float(differences[np.abs(differences).argmax()])
    effective_size = n_reference * n_new / (n_reference + n_new)
    return Difference(effect, float(special.kolmogorov(abs(effect) * effective_size**0.5)))


def compare_frequencies(reference_counts: np.ndarray, counts: np.ndarray) -> Difference:
    """Return the total variation distance, and the p-value of a chi-squared test.

    Consecutive categories are pooled until each bin has `MIN_EXPECTED_COUNT` in both samples.
    """
    table = np.array([reference_counts, counts], np.float64)
    sizes = table.sum(axis=1)
    if not sizes.all():
        return NO_DIFFERENCE
    # A bin of at least 2% also bounds the sampling error that the distance accumulates.
    min_bin_size = sizes.sum() * max(MIN_EXPECTED_COUNT / sizes.min(), 0.02)
    bins = [np.zeros(2)]
    for category_counts in table.T:
        if bins[-1].sum() >= min_bin_size:
            bins.append(np.zeros(2))
        bins[-1] += category_counts
    if len(bins) > 1 and bins[-1].sum() < min_bin_size:
        last_bin = bins.pop()
        bins[-1] += last_bin
    pooled = np.array(bins)
    distance = np.abs(np.diff(pooled / sizes)).sum() / 2
    return Difference(float(distance), float(stats.chi2_contingency(pooled).pvalue))


def compare_means(reference: Moments, new: Moments, index: int) -> Difference:
    """Return the difference between the means of column `index`, and the p-value of a t test.

    Both samples are given the larger variance, because a sample of a skewed distribution that
    lacks its tail underestimates the mean and the variance together.
    """
    counts = np.array([reference.counts[index], new.counts[index]])
    if not counts.all():
        return NO_DIFFERENCE
    effect = float(new.means[index] - reference.means[index])
    standard_error = max(reference.stds[index], new.stds[index]) * (1 / counts).sum() ** 0.5
    if standard_error == 0:
        return Difference(effect, float(effect == 0))
    return Difference(effect, 2 * special.stdtr(counts.min() - 1, -abs(effect) / standard_error))
