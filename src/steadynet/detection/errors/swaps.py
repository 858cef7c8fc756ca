"""The pairs of features whose cells may have been exchanged within a row."""

import numpy as np

from steadynet.utils.statistics import compute_center_and_scale, compute_weighted_quantiles

_MIN_SWAPPED_ROWS = 3
# Two features are correlated if they are on the same side of their medians in more of the rows.
_MAX_SWAP_AGREEMENT = 0.6
# A swapped value lies beyond these quantiles of the column that holds it.
_TAIL_QUANTILES = (0.1, 0.9)
# In interquartile ranges: the medians of a pair lie at least this far apart, and a value that is
# back in its own column lies at most this far from the median.
_MIN_SEPARATION = 1.5
_MAX_DISTANCE = 3.0
# Swaps must explain this fraction of the rows in which the smaller feature exceeds the larger.
_MIN_INVERTED_FRACTION = 0.5


def flag_possible_swaps(numeric_features: np.ndarray) -> np.ndarray:
    """Return a mask of the cells in pairs that are extreme, but would be typical if exchanged.

    A network that is trained on repeated swaps predicts each wrong cell from the other one.
    """
    is_swapped = np.zeros(numeric_features.shape, bool)
    if numeric_features.shape[1] < 2:
        return is_swapped
    levels = [_TAIL_QUANTILES[0], 0.25, 0.5, 0.75, _TAIL_QUANTILES[1]]
    quantiles = [compute_weighted_quantiles(column, levels) for column in numeric_features.T]
    lower, first_quartile, medians, third_quartile, upper = np.transpose(quantiles)
    ranges = third_quartile - first_quartile
    is_high = numeric_features > upper
    is_low = numeric_features < lower
    joint_counts = is_high.T.astype(np.float32) @ is_low.astype(np.float32)
    is_separated = medians - medians[:, None] > _MIN_SEPARATION * np.minimum.outer(ranges, ranges)
    for small_index, counts in enumerate(joint_counts * is_separated):
        large_index = counts.argmax()
        if counts[large_index] < _MIN_SWAPPED_ROWS:
            continue
        pair = [small_index, large_index]
        is_inverted = numeric_features[:, small_index] > numeric_features[:, large_index]
        rows = is_inverted & is_high[:, small_index] & is_low[:, large_index]
        distances = np.abs(numeric_features[rows][:, pair[::-1]] - medians[pair])
        rows[rows] = (distances <= _MAX_DISTANCE * ranges[pair]).all(axis=1)
        # Real pairs that are anticorrelated also reach opposite tails, but do so gradually.
        is_above = numeric_features[:, pair] > medians[pair]
        is_anticorrelated = np.mean(is_above[:, 0] != is_above[:, 1]) > _MAX_SWAP_AGREEMENT
        min_rows = max(_MIN_SWAPPED_ROWS, _MIN_INVERTED_FRACTION * is_inverted.sum())
        if rows.sum() >= min_rows and not is_anticorrelated:
            is_swapped[np.ix_(rows, pair)] = True
    return is_swapped


def find_swap_partners(numeric_features: np.ndarray, is_outlier: np.ndarray) -> np.ndarray:
    """Return the feature that is most often an outlier in the same row as each feature.

    A feature without one is its own partner. So is one whose partner has similar values, because
    each then predicts the other, and any disagreement between them would resemble a swap.
    """
    flags = is_outlier[is_outlier.sum(axis=1) > 1].astype(np.float32)
    joint_counts = flags.T @ flags
    # Any other feature ranks above the feature itself only if they share several rows.
    np.fill_diagonal(joint_counts, _MIN_SWAPPED_ROWS - 0.5)
    partners = np.arange(len(joint_counts))
    for feature_index, counts in enumerate(joint_counts):
        partner_index = counts.argmax()
        if partner_index != feature_index:
            pair = numeric_features[:, [feature_index, partner_index]]
            medians, ranges = compute_center_and_scale(pair)
            is_above = pair > medians
            is_correlated = np.mean(is_above[:, 0] == is_above[:, 1]) > _MAX_SWAP_AGREEMENT
            if not is_correlated or np.ptp(medians) > ranges.max():
                partners[feature_index] = partner_index
    return partners
