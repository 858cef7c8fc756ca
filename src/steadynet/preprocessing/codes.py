"""The test of whether a column of integers holds codes, whose order says little about a target."""

import numpy as np

from steadynet.preprocessing.privacy import MIN_SUPPORT

# With fewer values, the piecewise-linear encoding already gives each one its own embedding.
MIN_CODES = 25
# Codes of at least `MIN_SUPPORT` rows must cover this fraction of the values.
MIN_SUPPORTED_FRACTION = 0.7
MIN_Z_SCORE = 6.0
# In a count or a measurement, a smooth function explains most of the variance between values.
MIN_UNORDERED_FRACTION = 0.4


def measure_code_effect(values: np.ndarray, targets: np.ndarray) -> float:
    """Return the fraction of the targets' variance that only the exact value explains, or 0.

    The mean target of each value is compared with that of the two adjacent values. The excess of
    the squared difference over its sampling variance is what a category gains out of fold over a
    smooth function. `targets` has shape (n_rows, n_targets).
    """
    is_code = (values >= 0) & (values == np.rint(values))
    n_values = np.count_nonzero(~np.isnan(values))
    if np.count_nonzero(is_code) < MIN_SUPPORTED_FRACTION * n_values:
        return 0.0
    _, code_ids, counts = np.unique(values[is_code], return_inverse=True, return_counts=True)
    is_supported = counts >= MIN_SUPPORT
    supported_counts = counts[is_supported]
    n_codes = len(supported_counts)
    if n_codes < MIN_CODES or supported_counts.sum() < MIN_SUPPORTED_FRACTION * n_values:
        return 0.0

    code_targets = targets[is_code]
    means = np.column_stack([np.bincount(code_ids, y) / counts for y in code_targets.T])
    within_variance = ((code_targets - means[code_ids]) ** 2).sum() / (len(code_ids) - len(counts))
    means = means[is_supported]
    squared_differences = ((means[1:-1] - (means[:-2] + means[2:]) / 2) ** 2).sum(axis=1)
    variance_weights = np.array([0.25, 1, 0.25])
    noise = within_variance * np.convolve(1 / supported_counts, variance_weights, "valid") + 1e-12
    # Medians disregard a step or a special value, which knots represent. Under a smooth effect,
    # the ratios are chi-squared, with a median of at most 1.
    z_score = (np.median(squared_differences / noise) - 1) * n_codes**0.5
    if z_score < MIN_Z_SCORE:
        return 0.0
    excess = (squared_differences - noise).mean() / variance_weights.sum()
    between_variance = means.var(axis=0).sum() - within_variance * np.mean(1 / supported_counts)
    if excess < MIN_UNORDERED_FRACTION * between_variance:
        return 0.0
    return max(float(excess * is_code.mean() / targets.var(axis=0).sum()), 0.0)
