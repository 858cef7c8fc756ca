"""The decision rules that classify a scored cell as an error, a rare value or neither."""

from typing import NamedTuple

import numpy as np

from steadynet.outliers.univariate import (
    compute_adjusted_limits,
    compute_column_limits,
    compute_iqr_limits,
    compute_percentile_limits,
)
from steadynet.utils.statistics import compute_weighted_quantiles

# The minimum probability of a finding of the kind "error".
ERROR_PROBABILITY = 0.9
# The scores at which the probability that the row predicts a cell is 50% and 20%.
_FLAG_SCORE_THRESHOLD = -np.log(0.5)
_ERROR_SCORE_THRESHOLD = -np.log(0.2)
_MIN_CATEGORY_COUNT = 10
# Fewer confused cells than this do not show that the confusion of categories is symmetric.
_MIN_SYMMETRIC_FLIPS = 3
# Overlapping categories confuse this fraction of their cells, depending on the seed.
_NULL_FLIP_RATE = 0.0025
# Label noise in an input column must account for this fraction of a category's mispredicted cells.
_MIN_FLAGGED_FRACTION = 0.5
# A value is extreme only if it is outside all of these limits, which allows for skew and ties.
_EXTREME_VALUE_RULES = (
    (compute_iqr_limits, 3.0),
    (compute_percentile_limits, 0.1),
    (compute_adjusted_limits, 3.0),
)


class ColumnPredictions(NamedTuple):
    """One column's values and predictions, each of shape (n_rows,).

    `scores` is the negative log probability that the row predicts a cell, and is high for a real
    extreme too. `error_probability` is the probability that the cell is wrong. The other fields are
    as in `FeaturePredictions`.
    """

    values: np.ndarray
    scores: np.ndarray
    error_probability: np.ndarray
    mechanism: np.ndarray
    corrected: np.ndarray
    expected: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    is_target: bool = False


class CellFlags(NamedTuple):
    """Disjoint masks of a column's probable errors and rare values."""

    is_error: np.ndarray
    is_rare: np.ndarray


def classify_numeric_cells(column: ColumnPredictions) -> CellFlags:
    """Classify the cells of a numeric column. A binary column is treated as categorical."""
    values = column.values
    observed = values[~np.isnan(values)]
    minimum = observed.min() if len(observed) else 0
    maximum = observed.max() if len(observed) else 0
    if np.isin(observed, (minimum, maximum)).all():
        codes = np.where(np.isnan(values), -1, values == maximum)
        expected_codes = column.expected > np.mean((minimum, maximum))
        return classify_categorical_cells(column._replace(values=codes, expected=expected_codes))

    is_outside_interval = (values < column.lower) | (values > column.upper)
    is_flagged = (column.scores >= _FLAG_SCORE_THRESHOLD) & is_outside_interval
    inliers = values[~is_flagged & ~np.isnan(values)]
    is_exempt = _flag_predicted_extremes(column, inliers) | _flag_typical_nonzero(column, observed)
    is_error = (is_flagged & ~is_exempt) | ~np.isnan(column.corrected)
    is_error &= column.error_probability >= ERROR_PROBABILITY
    # A correction to a sign that the column never has only fits the far tail of a prediction.
    is_error &= ~((column.corrected < 0) & (minimum >= 0) | (column.corrected > 0) & (maximum <= 0))

    is_extreme = ~is_error & ~np.isnan(column.scores)
    for compute_limits, threshold in _EXTREME_VALUE_RULES:
        if not is_extreme.any():
            break  # Most columns skip the last rule, which is slow.
        lower, upper = compute_column_limits(inliers.copy(), compute_limits, threshold)
        is_extreme &= (values < lower) | (values > upper)
    return CellFlags(is_error, (is_extreme | is_flagged) & ~is_error)


def _flag_predicted_extremes(column: ColumnPredictions, inliers: np.ndarray) -> np.ndarray:
    """Flag values that are predicted in a tail and lie up to 3 times as far from the median.

    Extreme rows have few similar training rows, so their predictions are biased to the median.
    """
    lower, median, upper = compute_weighted_quantiles(inliers, [0.05, 0.5, 0.95])
    is_predicted_in_tail = (column.expected > upper) | (column.expected < lower)
    with np.errstate(all="ignore"):
        deviation_ratio = (column.values - median) / (column.expected - median)
    return is_predicted_in_tail & (deviation_ratio > 1) & (deviation_ratio < 3)


def _flag_typical_nonzero(column: ColumnPredictions, observed: np.ndarray) -> np.ndarray:
    """In a zero-inflated column, flag values predicted as 0 that are typical of nonzero ones."""
    nonzero = observed[observed != 0]
    if len(nonzero) > len(observed) / 2 or len(np.unique(nonzero)) < 3:
        return np.zeros(len(column.values), dtype=bool)
    log_limits = compute_column_limits(np.log(np.abs(nonzero)), compute_iqr_limits, 2.5)
    min_magnitude, max_magnitude = np.exp(log_limits)
    magnitudes = np.abs(column.values)
    has_typical_magnitude = (magnitudes >= min_magnitude) & (magnitudes <= max_magnitude)
    has_typical_sign = (column.values > 0) & (np.mean(nonzero > 0) > 0.2)
    has_typical_sign |= (column.values < 0) & (np.mean(nonzero < 0) > 0.2)
    return (column.expected == 0) & has_typical_sign & has_typical_magnitude


def classify_categorical_cells(column: ColumnPredictions) -> CellFlags:
    """Classify the cells of a categorical column.

    An unpredictable minority category is indistinguishable from label noise, and must be kept.
    So the flagged cells of a category are errors only if they are very few, if the confusion with
    other categories is symmetric, or if the category's other cells are predicted correctly. Unless
    the table has explained errors, only a symmetric confusion in several cells is evidence enough.
    """
    is_observed = column.values >= 0
    labels = np.maximum(column.values, 0)
    predicted = np.nan_to_num(column.expected).astype(np.intp)
    is_flagged = is_observed & (column.scores >= _ERROR_SCORE_THRESHOLD) & (labels != predicted)
    n_categories = max(labels.max(), predicted.max()) + 1

    def count_codes(codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, minlength=n_categories)

    # Each remaining array has one entry for each category.
    n_labeled = count_codes(labels[is_observed])
    n_predicted = count_codes(predicted[is_observed])
    n_correct = count_codes(labels[is_observed & (labels == predicted)])
    n_flipped_in = count_codes(labels[is_flagged])
    n_flipped_out = count_codes(predicted[is_flagged])

    flip_in_rate = n_flipped_in / np.maximum(is_observed.sum() - n_predicted, 1)
    is_symmetric = 3 * n_flipped_out / (n_predicted + _MIN_CATEGORY_COUNT) >= flip_in_rate
    is_symmetric &= n_flipped_in <= n_labeled / 3
    is_predictable = n_correct >= 0.9 * np.maximum(n_labeled - n_flipped_in, n_labeled / 2)
    has_few_flags = n_flipped_in <= 3 + n_labeled / 200
    has_enough_rows = n_labeled >= max(_MIN_CATEGORY_COUNT, n_labeled.mean() / 10)
    has_errors = has_enough_rows & (is_symmetric | is_predictable | has_few_flags)
    min_flips = _MIN_SYMMETRIC_FLIPS + np.rint(_NULL_FLIP_RATE * n_labeled)
    has_label_noise = is_symmetric & (np.minimum(n_flipped_in, n_flipped_out) >= min_flips)
    # Overlapping categories are confused symmetrically too, but mostly with low scores.
    n_confused = n_labeled - n_correct
    has_label_noise &= column.is_target | (n_flipped_in >= _MIN_FLAGGED_FRACTION * n_confused)
    has_evidence = has_label_noise[labels] | (
        column.error_probability >= 1 - np.exp(-_ERROR_SCORE_THRESHOLD)
    )
    is_error = is_flagged & has_errors[labels] & has_evidence
    has_rare_values = has_errors | (n_flipped_in <= np.maximum(n_labeled / 5, 2))
    return CellFlags(is_error, is_flagged & has_rare_values[labels] & ~is_error)
