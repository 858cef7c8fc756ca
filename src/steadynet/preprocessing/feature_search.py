"""Search with shallow boosted trees for the thresholds and ratios that decide a target.

A network learns a smooth function of its inputs easily, but a jump at one value, or the quotient
of two strongly correlated columns, only slowly. The trees choose such features and are discarded.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from steadynet.preprocessing.privacy import MIN_SUPPORT, round_rare_values
from steadynet.utils.splitting import sample_rows

# The trees see a sample of at most this many rows, and fewer on a wide table.
MAX_ROWS = 8000
MAX_CELLS = 300_000
MIN_ROWS = 200
# A few deep steps reach the conjunctions of a rule, at a small fraction of the cost of a fit.
N_TREES = 6
MAX_DEPTH = 4
LEARNING_RATE = 0.6
# In residual variances. The best of thousands of splits of pure noise gains about 20.
MIN_SPLIT_GAIN = 30
# A column with fewer values has a knot and an increment at each of them already.
MIN_UNIQUE_VALUES = 9
MAX_THRESHOLDS = 6
# The fraction of the rows that must lie between two thresholds of one column.
MIN_THRESHOLD_SEPARATION = 0.01
# A split is a jump if this fraction of the rows on each side, those nearest to it, shows most of
# the difference between the sides. On a linear trend they show this same fraction of it.
NEAR_FRACTION = 0.2
MIN_JUMP_RATIO = 0.6
MIN_JUMP_Z_SCORE = 4.5
# Each column is paired with its most correlated ones, if their rank correlation is this high.
PARTNER_COUNT = 3
MIN_PAIR_CORRELATION = 0.7
MAX_CANDIDATE_PAIRS = 120
MAX_RATIOS = 6
# The fraction of the trees' total gain that a threshold or a ratio must have.
MIN_THRESHOLD_GAIN_FRACTION = 0.01
MIN_RATIO_GAIN_FRACTION = 0.02


class Threshold(NamedTuple):
    feature_index: int
    value: float


class FeaturePair(NamedTuple):
    first_index: int
    second_index: int


class SearchResult(NamedTuple):
    thresholds: list[Threshold]
    pairs: list[FeaturePair]


class _Split(NamedTuple):
    """A split of a tree, with the values of its feature and the residuals in its node."""

    feature_index: int
    threshold: float
    gain: float
    is_significant: bool
    values: np.ndarray
    residuals: np.ndarray


def compute_relative_differences(first: Any, second: Any) -> Any:
    """Return (first - second) / (|first| + |second|): a bounded, monotone form of the ratio."""
    total = np.abs(first) + np.abs(second)
    return (first - second) / np.where(total == 0, 1.0, total)


def search_features(
    numeric_features: np.ndarray,
    categorical_features: np.ndarray,
    targets: np.ndarray,
    is_candidate: np.ndarray,
    seed: int,
) -> SearchResult:
    """Return the thresholds and ratios of the `is_candidate` numeric features, by falling gain.

    `targets` has shape (n_rows, n_target_columns). Non-finite features count as missing.
    """
    n_rows, n_numeric = numeric_features.shape
    n_features = n_numeric + categorical_features.shape[1]
    if n_rows < MIN_ROWS or not is_candidate.any():
        return SearchResult([], [])
    rows = sample_rows(n_rows, max(min(MAX_ROWS, MAX_CELLS // n_features), MIN_ROWS))
    values = np.where(np.isfinite(numeric_features[rows]), numeric_features[rows], np.nan)
    ranks = _compute_ranks(values)
    is_candidate = is_candidate & (np.nanmax(ranks, axis=0, initial=0) >= MIN_UNIQUE_VALUES - 1)
    pairs = _list_correlated_pairs(ranks, is_candidate)
    ratios = compute_relative_differences(values[:, pairs[:, 0]], values[:, pairs[:, 1]])
    table = np.hstack([ranks, categorical_features[rows], _compute_ranks(ratios)], dtype=np.float32)

    total_gain = 0.0
    threshold_gains: dict[Threshold, float] = defaultdict(float)
    pair_gains: dict[FeaturePair, float] = defaultdict(float)
    for split in _generate_splits(table, targets[rows], seed):
        total_gain += split.gain
        index = split.feature_index
        if not split.is_significant:
            continue
        if index >= n_features:
            pair_gains[FeaturePair(*pairs[index - n_features].tolist())] += split.gain
        elif index < n_numeric and is_candidate[index] and _is_jump(split):
            value = _convert_threshold(values[:, index], ranks[:, index], split.threshold)
            threshold = _merge_threshold(Threshold(index, value), threshold_gains, values[:, index])
            threshold_gains[threshold] += split.gain
    return SearchResult(
        _select_best(threshold_gains, MIN_THRESHOLD_GAIN_FRACTION * total_gain, MAX_THRESHOLDS),
        _select_best(pair_gains, MIN_RATIO_GAIN_FRACTION * total_gain, MAX_RATIOS),
    )


def _merge_threshold(
    threshold: Threshold, earlier: Iterable[Threshold], column: np.ndarray
) -> Threshold:
    """Return the first of `earlier` that splits `column` almost like `threshold`, or else it."""
    is_above = column > threshold.value
    for other in earlier:
        if other.feature_index == threshold.feature_index and (
            np.mean((column > other.value) != is_above) < MIN_THRESHOLD_SEPARATION
        ):
            return other
    return threshold


def _select_best(gains: dict[Any, float], min_gain: float, max_count: int) -> list[Any]:
    ranked = sorted(gains, key=gains.__getitem__, reverse=True)
    return [key for key in ranked[:max_count] if gains[key] >= min_gain]


def _compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return the index of each value among the unique values of its column, or NaN."""
    ranks = np.empty(values.shape, np.float32)
    for index, column in enumerate(values.T):
        ranks[:, index] = np.unique(column, return_inverse=True)[1]
    ranks[np.isnan(values)] = np.nan
    return ranks


def _list_correlated_pairs(ranks: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """Return the feature indices of the most strongly correlated pairs, of shape (n_pairs, 2)."""
    indices = np.flatnonzero(is_candidate)
    if len(indices) < 2:
        return np.empty((0, 2), np.intp)
    centered = np.nan_to_num(ranks[:, indices] - np.nanmean(ranks[:, indices], axis=0))
    correlations = np.corrcoef(centered, rowvar=False) - np.eye(len(indices))
    partners = np.argsort(-correlations, axis=1, kind="stable")[:, :PARTNER_COUNT]
    pairs = np.column_stack([np.arange(len(indices)).repeat(partners.shape[1]), partners.ravel()])
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    pair_correlations = correlations[pairs[:, 0], pairs[:, 1]]
    order = np.argsort(-pair_correlations, kind="stable")[:MAX_CANDIDATE_PAIRS]
    return indices[pairs[order[pair_correlations[order] >= MIN_PAIR_CORRELATION]]]


def _generate_splits(table: np.ndarray, targets: np.ndarray, seed: int) -> Iterator[_Split]:
    """Boost regression trees on `targets`, and yield each of their splits."""
    from sklearn.tree import DecisionTreeRegressor

    # Missing values sort first. scikit-learn's own handling of them doubles the search.
    table = np.asfortranarray(np.nan_to_num(table, nan=-1))
    residuals = targets - targets.mean(axis=0)
    model = DecisionTreeRegressor(
        max_depth=MAX_DEPTH, min_samples_leaf=MIN_SUPPORT, random_state=seed
    )
    for _ in range(N_TREES):
        tree = model.fit(table, residuals).tree_
        node_rows = model.decision_path(table).tocsc()
        errors = tree.impurity * tree.n_node_samples
        for node in np.flatnonzero(tree.children_left >= 0):
            rows = node_rows.indices[node_rows.indptr[node] : node_rows.indptr[node + 1]]
            gain = (
                errors[node] - errors[tree.children_left[node]] - errors[tree.children_right[node]]
            )
            index = int(tree.feature[node])
            is_significant = gain > MIN_SPLIT_GAIN * tree.impurity[0]
            yield _Split(
                index,
                tree.threshold[node],
                gain,
                is_significant,
                table[rows, index],
                residuals[rows],
            )
        residuals = residuals - LEARNING_RATE * model.predict(table).reshape(residuals.shape)


def _is_jump(split: _Split) -> bool:
    """Return whether the residuals change abruptly at the threshold, not gradually around it."""
    order = np.argsort(split.values, kind="stable")
    values = split.values[order]
    is_below = (values >= 0) & (values <= split.threshold)
    sides = split.residuals[order][is_below][::-1], split.residuals[order][values > split.threshold]
    if min(map(len, sides)) < MIN_SUPPORT:
        return False
    difference = sides[1].mean(axis=0) - sides[0].mean(axis=0)
    below, above = (
        side[: max(int(NEAR_FRACTION * len(side)), MIN_SUPPORT)] @ difference for side in sides
    )
    jump = above.mean() - below.mean()
    pooled_variance = np.r_[below - below.mean(), above - above.mean()].var()
    standard_error = np.sqrt(pooled_variance * (1 / len(below) + 1 / len(above)))
    is_abrupt = jump > MIN_JUMP_RATIO * (difference @ difference)
    return bool(is_abrupt and jump > MIN_JUMP_Z_SCORE * standard_error)


def _convert_threshold(column: np.ndarray, ranks: np.ndarray, rank_threshold: float) -> float:
    """Return the value between the cells on either side of `rank_threshold`."""
    below = column[ranks <= rank_threshold].max()
    above = column[ranks > rank_threshold].min()
    midpoint = (below + above) / 2
    if min((column == below).sum(), (column == above).sum()) >= MIN_SUPPORT:
        return float(midpoint)
    rounded = round_rare_values(np.array([midpoint]), column)[0]
    margin = (above - below) / 4
    return float(np.clip(rounded, below + margin, above - margin))
