"""The probability of a cell's bin under its predicted distribution.

The formulas take arrays, symbolic tensors during ONNX export, or scalars within the kernel.
"""

import math
from typing import Any

import numpy as np
from numba import float32, float64, int32, int64, types

from steadynet.utils.compiling import entry_point, shared_function

# Floors that keep the log likelihood finite. Both are about 1e-20.
MIN_BIN_PROBABILITY = 1e-20
MIN_CLASS_LOG_PROBABILITY = -46


@shared_function
def student_t_cdf(t: Any, tail_thinning: float) -> Any:
    """Return the CDF of Student's t with 4 degrees of freedom and thinned tails.

    Training uses the heavy tails for robustness, but in scoring they would give outliers a high
    likelihood. So `t` is stretched, and grows quadratically where `abs(t) > tail_thinning`.
    """
    t = np.minimum(t * np.sqrt(1 + (t * (1 / tail_thinning)) ** 2), 1e4)
    root = np.sqrt(4 + t * t)
    # This equals 1 + t / root, without the cancellation for a large negative t.
    shifted_ratio = 4 / (root * (root - t))
    return 0.25 * shifted_ratio * shifted_ratio * (3 - shifted_ratio)


@shared_function
def compute_interval_probability(
    lower_edges: Any, upper_edges: Any, location: Any, scale: Any, tail_thinning: float
) -> Any:
    """Return the probability between two normal scores."""
    lower = (lower_edges - location) / scale
    upper = (upper_edges - location) / scale
    # Reflect an interval above the location into the lower tail, to avoid cancellation.
    upper_cdf = student_t_cdf(np.minimum(upper, -lower), tail_thinning)
    lower_cdf = student_t_cdf(np.minimum(lower, -upper), tail_thinning)
    return upper_cdf - lower_cdf


def _make_input_type(element: Any, n_dimensions: int) -> Any:
    return types.Array(element, n_dimensions, "C", readonly=True)


@entry_point(
    _make_input_type(float32, 2), _make_input_type(int32, 2), _make_input_type(int32, 1),
    _make_input_type(float64, 1), int64, float64, float32[:, ::1], float32[:, ::1], float32[:, ::1],
    is_announced=False,
)  # fmt: skip
def compute_bin_probabilities(
    logits: np.ndarray, bin_indices: np.ndarray, bin_offsets: np.ndarray, edges: np.ndarray,
    n_numeric: int, tail_thinning: float, probabilities: np.ndarray, location: np.ndarray,
    scale: np.ndarray,
) -> None:  # fmt: skip
    """Overwrite `probabilities`, and the most probable classes in `location`.

    Those two, `bin_indices` and `scale` have shape (n_rows, n_features), and hold the parameters of
    the numeric features on entry. `logits` has a column for each class of the other features. The
    probability of a missing cell is NaN.
    """
    n_rows, n_features = bin_indices.shape
    # Contiguous copies of a column let the compiler vectorize its divisions and square roots.
    lower, upper, centers, widths, results = np.empty((5, n_rows))
    for feature in range(n_numeric):
        for row in range(n_rows):
            edge_index = max(bin_indices[row, feature], 0)
            lower[row] = edges[edge_index]
            upper[row] = edges[edge_index + 1]
            centers[row] = location[row, feature]
            widths[row] = scale[row, feature]
        for row in range(n_rows):
            results[row] = compute_interval_probability(
                lower[row], upper[row], centers[row], widths[row], tail_thinning
            )
        for row in range(n_rows):
            probability = max(results[row], MIN_BIN_PROBABILITY)
            probabilities[row, feature] = probability if bin_indices[row, feature] >= 0 else np.nan

    first_bin = bin_offsets[n_numeric]
    for row in range(n_rows):
        for feature in range(n_numeric, n_features):
            start = bin_offsets[feature] - first_bin
            stop = bin_offsets[feature + 1] - first_bin
            best = start
            for index in range(start + 1, stop):
                best = index if logits[row, index] > logits[row, best] else best
            total = 0.0
            for index in range(start, stop):
                total += math.exp(logits[row, index] - logits[row, best])
            location[row, feature] = best - start
            probability = np.nan
            if bin_indices[row, feature] >= 0:
                logit = logits[row, bin_indices[row, feature] - first_bin] - logits[row, best]
                probability = max(math.exp(logit) / total, math.exp(MIN_CLASS_LOG_PROBABILITY))
            probabilities[row, feature] = probability
