"""Unique values of a numeric column with their counts, from which knots and bins are computed."""

from typing import NamedTuple

import numpy as np

from steadynet.utils.splitting import sample_rows

# Values are counted on a sample of at most this many rows.
MAX_SAMPLE_ROWS = 100_000
# Callers clip values to this magnitude before fitting knots or bins, so that no square overflows.
MAX_MAGNITUDE = 1e150


class ValueCounts(NamedTuple):
    """Sorted unique values and the number of occurrences of each."""

    values: np.ndarray
    counts: np.ndarray


def count_unique_values(column: np.ndarray) -> ValueCounts:
    """Count the finite values in a sample of `column`."""
    sample = column[sample_rows(len(column), MAX_SAMPLE_ROWS)]
    sample = sample[np.isfinite(sample)]
    # Flush tiny values to zero: dividing by the difference between two of them would overflow.
    sample = np.where(np.abs(sample) < 1 / MAX_MAGNITUDE, 0, sample)
    return ValueCounts(*np.unique(sample, return_counts=True))


def cap_counts(counts: np.ndarray, n_bins: int) -> np.ndarray:
    """Cap `counts` at the size of one of `n_bins` equal bins of the capped counts.

    A frequent value then occupies one quantile bin instead of several.
    """
    largest = np.sort(counts)[::-1][:n_bins].astype(np.float64)
    # bin_sizes[k] is the bin size if each of the k most frequent values has a bin to itself.
    remaining_counts = counts.sum() - np.cumsum(largest) + largest
    bin_sizes = remaining_counts / (n_bins - np.arange(len(largest)))
    fits_in_bin = largest <= bin_sizes
    max_count = bin_sizes[fits_in_bin.argmax()] if fits_in_bin.any() else largest[-1]
    return np.minimum(counts, max_count)


def compute_quantiles_from_counts(
    values: np.ndarray, counts: np.ndarray, quantiles: np.ndarray
) -> np.ndarray:
    """Return the inverted-CDF quantiles of sorted unique `values` that occur `counts` times."""
    cumulative_counts = np.cumsum(counts)
    indices = np.searchsorted(cumulative_counts, quantiles * cumulative_counts[-1])
    return values[np.minimum(indices, len(values) - 1)]
