"""Estimation of each feature's contamination: the fraction of its cells that are outliers."""

import numpy as np

from steadynet.utils.splitting import sample_rows

# The lower bound keeps the prior log odds finite for a table without detected outliers.
MIN_CONTAMINATION = 1e-4
MAX_CONTAMINATION = 0.3
_MAX_SAMPLE_ROWS = 20_000
_N_EM_ITERATIONS = 20
# The weight of the table-wide estimate in each feature's estimate, as a number of rows.
_POOLED_PRIOR_ROWS = 300


def estimate_contamination(
    log_likelihood_ratios: np.ndarray, max_contamination: np.ndarray | float = MAX_CONTAMINATION
) -> np.ndarray:
    """Return each feature's contamination, estimated by expectation maximization.

    `log_likelihood_ratios`, of shape (n_rows, n_features), compares the outlier distribution with
    the inlier distribution, and is NaN for a missing cell. Each estimate is shrunk toward the
    table-wide one, which reduces its variance on small tables.
    """
    sample = log_likelihood_ratios[sample_rows(len(log_likelihood_ratios), _MAX_SAMPLE_ROWS)]
    ratios = np.exp(np.minimum(sample, 30), dtype=np.float32)
    observed_counts = (~np.isnan(ratios)).sum(axis=0)
    ratios = np.nan_to_num(ratios)
    contamination = np.full(ratios.shape[1], 0.02, np.float32)
    for _ in range(_N_EM_ITERATIONS):
        odds = ratios * (contamination / (1 - contamination))
        outlier_counts = (odds / (1 + odds)).sum(axis=0)
        pooled_contamination = (outlier_counts.sum() + 0.1) / (observed_counts.sum() + 100)
        smoothed_counts = outlier_counts + _POOLED_PRIOR_ROWS * pooled_contamination
        estimates = smoothed_counts / (observed_counts + _POOLED_PRIOR_ROWS)
        contamination = np.minimum(estimates, max_contamination).astype(np.float32)
    return np.maximum(contamination, MIN_CONTAMINATION)


def compute_max_label_noise(class_priors: np.ndarray) -> float:
    """Return the rate of uniform label noise that would account for 70% of the rarest class."""
    return 0.7 * len(class_priors) * float(class_priors.min())
