"""Target encoding of high-cardinality categorical features."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadynet.preprocessing.privacy import MIN_SUPPORT
from steadynet.utils.splitting import assign_folds

# A feature with more categories has too few rows per category to rely on embeddings alone.
CARDINALITY_THRESHOLD = 64
# With ten folds, the out-of-fold encodings are distributed almost like those of new rows.
N_FOLDS = 10
# The weight of the global mean in each category's mean, in rows.
SMOOTHING_WEIGHT = 3


@dataclass(frozen=True, kw_only=True)
class TargetEncoding:
    """The smoothed mean target of each category of one feature, minus the global mean.

    `feature_index` counts the categorical features. `means` has shape (category_count + 2,). Its
    last two entries are NaN, so that the negative codes `UNKNOWN` and `MISSING` index NaN. So is
    the entry of a category with fewer than `MIN_SUPPORT` rows.
    """

    feature_index: int
    means: np.ndarray


class TargetEncodingFit(NamedTuple):
    """Encodings for new rows, and for each one the (n_rows,) values of the training rows."""

    encodings: list[TargetEncoding]
    out_of_fold_encodings: list[np.ndarray]


def fit_target_encodings(
    categorical_features: np.ndarray,
    category_counts: list[int],
    encoded_targets: np.ndarray,
    seed: int,
    groups: np.ndarray | None = None,
) -> TargetEncodingFit:
    """Fit one encoding per high-cardinality feature and column of `encoded_targets`.

    `encoded_targets` has shape (n_rows, n_target_columns). Rows with equal `groups` share a fold.
    """
    encodings = []
    out_of_fold_encodings = []
    for feature_index, category_count in enumerate(category_counts):
        if category_count <= CARDINALITY_THRESHOLD:
            continue
        codes = categorical_features[:, feature_index]
        n_folds = N_FOLDS if groups is None else min(N_FOLDS, len(np.unique(groups)))
        fold_ids = assign_folds(
            len(codes), max(n_folds, 2), seed, groups=groups if n_folds > 1 else None
        )
        is_rare = np.bincount(codes[codes >= 0], minlength=category_count) < MIN_SUPPORT
        for y in encoded_targets.T:
            means = _compute_category_means(codes, y, category_count)
            means[:category_count][is_rare] = np.nan
            encodings.append(TargetEncoding(feature_index=feature_index, means=means))
            out_of_fold_encodings.append(_encode_out_of_fold(codes, y, category_count, fold_ids))
    return TargetEncodingFit(encodings, out_of_fold_encodings)


def _encode_out_of_fold(
    codes: np.ndarray, y: np.ndarray, category_count: int, fold_ids: np.ndarray
) -> np.ndarray:
    """Encode each row with the means of the other folds, so that its target does not leak."""
    encoded = np.empty(len(codes))
    for fold_id in range(N_FOLDS):
        is_validation = fold_ids == fold_id
        means = _compute_category_means(codes[~is_validation], y[~is_validation], category_count)
        encoded[is_validation] = means[codes[is_validation]]
    return encoded


def _compute_category_means(codes: np.ndarray, y: np.ndarray, category_count: int) -> np.ndarray:
    is_valid = codes >= 0
    sums = np.bincount(codes[is_valid], y[is_valid] - y.mean(), category_count)
    counts = np.bincount(codes[is_valid], minlength=category_count)
    return np.r_[sums / (counts + SMOOTHING_WEIGHT), np.nan, np.nan]
