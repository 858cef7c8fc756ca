"""A test that distinguishes a small group with a real effect from outlier targets."""

import numpy as np
from scipy.special import bdtrc

from steadynet.engine.embedding import EmbeddingLayout
from steadynet.preprocessing.piecewise_linear import MASKED_INDEX, MISSING_INDEX

_FLAGGED_LOG_ODDS = -1.0
_UNFLAGGED_LOG_ODDS = -4.0
_MIN_GROUP_ROWS = 3
# The probability, over all groups of a table, of accepting coincident outliers as a real effect.
_FAMILYWISE_ERROR_RATE = 0.01


def unflag_systematic_groups(
    log_odds: np.ndarray,
    residual_keys: np.ndarray,
    layout: EmbeddingLayout,
    coordinates: np.ndarray,
) -> np.ndarray:
    """Return `log_odds`, lowered for flagged targets that deviate alike in most rows of a group.

    A robust loss does not learn the effect of a rare category, so all of its targets would be
    flagged. A group is one category, or the rows in which one numeric feature is missing.
    `residual_keys` are small non-negative integers, equal for targets that deviate alike.
    """
    log_odds = log_odds.copy()
    flagged_rows = np.flatnonzero(log_odds > _FLAGGED_LOG_ODDS)
    if len(flagged_rows) < _MIN_GROUP_ROWS:
        return log_odds
    n_rows = len(coordinates)
    n_numeric = len(layout.scaled_knots)
    n_residual_keys = residual_keys.max() + 1
    n_groups = n_numeric + sum(layout.category_counts) + len(layout.category_counts)
    for feature_index, column in enumerate(coordinates.T):
        group_ids = column == MISSING_INDEX if feature_index < n_numeric else column
        group_ids = group_ids.astype(np.intp)
        pair_keys, pair_indices, flagged_counts = np.unique(
            group_ids[flagged_rows] * n_residual_keys + residual_keys[flagged_rows],
            return_inverse=True,
            return_counts=True,
        )
        pair_groups = pair_keys // n_residual_keys
        group_sizes = np.bincount(group_ids)[pair_groups]
        background_rates = (len(flagged_rows) - flagged_counts + 1) / (n_rows - group_sizes + 1)
        p_values = bdtrc(flagged_counts - 1, group_sizes, np.minimum(background_rates, 1))
        is_systematic = (
            (flagged_counts >= _MIN_GROUP_ROWS)
            & (flagged_counts > group_sizes / 2)
            & (pair_groups != MASKED_INDEX)
            & (p_values < _FAMILYWISE_ERROR_RATE / n_groups)
        )
        log_odds[flagged_rows[is_systematic[pair_indices]]] = _UNFLAGGED_LOG_ODDS
    return log_odds
