"""Inference of the rows that a split must keep together: duplicates and repeated visits.

A random split of such rows validates a model on subjects that it was trained on. Rows that
collide at random are left apart, because new rows will collide with them too.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.utils.splitting import sample_rows

# Equal values are a coincidence if independent columns would give a row this many matches.
MAX_EXPECTED_MATCHES = 0.05
# A set of equal rows above this fraction of the table is a category that recurs in new data.
MAX_GROUP_FRACTION = 0.05
# Subjects have few rows each, of similar counts, and nearly all of them have more than one.
# The members of a recurring category (a product, an employer) have long-tailed counts instead.
MAX_MEAN_VISITS = 20
MAX_VISIT_COUNT_VARIATION = 1.0
MAX_SINGLE_VISIT_FRACTION = 0.12
MIN_SUBJECTS = 15
# The key of a subject has at most this many columns, found among this many candidates.
MAX_KEY_COLUMNS = 6
MAX_KEY_CANDIDATES = 24
# Independent columns would give at most this fraction of the rows that match on a key.
MAX_RANDOM_MATCH_FRACTION = 0.1
# Rows that share a key are repeats only if they share most of their target's variance too. The
# runs of a designed experiment share a key, but their varying columns determine the target.
MIN_INTRACLASS_CORRELATION = 0.5
# A column with a higher rank correlation restates a key column, and is no further evidence.
MAX_KEY_CORRELATION = 0.95
# The search for near-duplicates first measures the distances from this many rows to all others.
N_PROBE_ROWS = 64
# The candidate linking radii, relative to the 90th percentile of the distance to the nearest row.
RADIUS_FACTORS = (1.15, 1.4, 1.7, 2.2, 3.0)
# Clusters are separated if a radius this much larger adds at most this fraction of neighbors.
GAP_FACTOR = 1.3
MAX_GAP_NEIGHBOR_FRACTION = 0.2
# A k-d tree is slow in more dimensions, and near-duplicates are close in any subset of them.
MAX_DIMENSIONS = 12
N_LINKED_NEIGHBORS = 5
MAX_SAMPLE_ROWS = 5000


class RowGroups(NamedTuple):
    """The result of `find_row_groups`. Each array has one consecutive integer ID per row.

    Attributes
    ----------
    groups : ndarray of shape (n_rows,)
        Equal for duplicates and for the visits of one subject.
    copies : ndarray of shape (n_rows,)
        Equal for rows that also have the same target.
    has_repeated_visits : bool
        Whether the table consists of subjects with several rows each.
    """

    groups: np.ndarray
    copies: np.ndarray
    has_repeated_visits: bool


class _Partition(NamedTuple):
    """Consecutive IDs of equal values, and the probability that a random row matches each row."""

    ids: np.ndarray
    match_probabilities: np.ndarray

    @classmethod
    def from_values(cls, values: np.ndarray) -> "_Partition":
        ids = pd.factorize(values, use_na_sentinel=False)[0]
        return cls(ids, np.bincount(ids)[ids] / len(ids))

    def refine(self, values: np.ndarray) -> "_Partition":
        """Return the partition by both the current IDs and `values`."""
        other = _Partition.from_values(values)
        ids = pd.factorize(self.ids * (other.ids.max() + 1) + other.ids)[0]
        return _Partition(ids, self.match_probabilities * other.match_probabilities)

    def split_coincidences(self) -> np.ndarray:
        """Return IDs that are equal only for rows whose match is no coincidence."""
        n_rows = len(self.ids)
        is_improbable = n_rows * self.match_probabilities < MAX_EXPECTED_MATCHES
        max_size = max(MAX_GROUP_FRACTION * n_rows, MAX_MEAN_VISITS)
        is_grouped = is_improbable & (np.bincount(self.ids)[self.ids] <= max_size)
        return pd.factorize(np.where(is_grouped, self.ids, -1 - np.arange(n_rows)))[0]


def find_row_groups(
    numeric_features: np.ndarray, categorical_features: np.ndarray, y: np.ndarray
) -> RowGroups:
    """Group the duplicates and the repeated visits of a subject.

    Visits are recognized by several columns that are constant within a subject, or by numeric
    features that differ much less within subjects than between them.

    Examples
    --------
    >>> features = np.random.default_rng(0).normal(size=(30, 3))[[0, 0, *range(1, 30)]]
    >>> result = find_row_groups(features, np.empty((31, 0), int), np.zeros(31))
    >>> result.groups[:4].tolist()
    [0, 0, 1, 2]
    """
    columns = [*numeric_features.T, *categorical_features.T]
    partition = _partition_rows(columns)
    copies = partition.refine(y).split_coincidences()
    groups = merge_groups(copies, partition.split_coincidences())

    first_rows = np.unique(copies, return_index=True)[1]
    if len(first_rows) < len(y):
        columns = [column[first_rows] for column in columns]
    subjects = _find_subjects_by_key(columns)
    if subjects is not None:
        correlation = _compute_intraclass_correlation(subjects, np.real(y[first_rows]))
        subjects = subjects if correlation >= MIN_INTRACLASS_CORRELATION else None
    if subjects is None:
        subjects = _find_subjects_by_distance(columns[: numeric_features.shape[1]])
    if subjects is None:
        return RowGroups(groups, copies, has_repeated_visits=False)
    return RowGroups(merge_groups(groups, subjects[copies]), copies, has_repeated_visits=True)


def merge_groups(first_groups: np.ndarray, second_groups: np.ndarray) -> np.ndarray:
    """Return the finest partition that divides no group of either array of non-negative IDs.

    Examples
    --------
    >>> merge_groups(np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])).tolist()
    [0, 0, 0, 1]
    """
    # In this bipartite graph, each row is an edge between its two groups.
    offset = first_groups.max() + 1
    n_nodes = offset + second_groups.max() + 1
    components = _label_components(first_groups, offset + second_groups, n_nodes)
    return pd.factorize(components[first_groups])[0]


def _label_components(sources: np.ndarray, destinations: np.ndarray, n_nodes: int) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(sources)), (sources, destinations)), shape=(n_nodes, n_nodes))
    return connected_components(graph, directed=False)[1]


def _partition_rows(columns: list[np.ndarray]) -> _Partition:
    partition = _Partition.from_values(columns[0])
    for column in columns[1:]:
        if partition.ids.max() + 1 == len(column):
            break
        partition = partition.refine(column)
    return partition


def _has_subject_sizes(ids: np.ndarray) -> bool:
    sizes = np.bincount(ids)
    return bool(
        len(sizes) >= MIN_SUBJECTS
        and sizes.mean() <= MAX_MEAN_VISITS
        and sizes.std() <= MAX_VISIT_COUNT_VARIATION * sizes.mean()
        and np.count_nonzero(sizes == 1) <= MAX_SINGLE_VISIT_FRACTION * len(ids)
    )


def _find_subjects_by_key(columns: list[np.ndarray]) -> np.ndarray | None:
    """Return the subject IDs given by the columns that are constant within subjects, or None."""
    n_rows = len(columns[0])
    sample = sample_rows(n_rows, MAX_SAMPLE_ROWS)
    cardinalities = np.array([len(pd.unique(column[sample])) for column in columns])
    # The columns with the most values identify a subject soonest. One that varies between visits
    # leaves single rows, and is skipped.
    key = None
    key_ranks: list[pd.Series] = []
    for index in np.argsort(-cardinalities, kind="stable")[:MAX_KEY_CANDIDATES]:
        column = columns[index]
        if cardinalities[index] < 2 or _is_mostly_unique(column):
            continue
        ranks = pd.Series(column[sample]).rank(na_option="top")
        if any(abs(ranks.corr(other)) > MAX_KEY_CORRELATION for other in key_ranks):
            continue
        refined = _Partition.from_values(column) if key is None else key.refine(column)
        if np.count_nonzero(np.bincount(refined.ids) == 1) <= MAX_SINGLE_VISIT_FRACTION * n_rows:
            key = refined
            key_ranks.append(ranks)
        if len(key_ranks) == MAX_KEY_COLUMNS:
            break
    if key is None or len(key_ranks) < 2:
        return None
    n_matches = np.bincount(key.ids)[key.ids].mean() - 1
    n_random_matches = n_rows * key.match_probabilities.mean()
    is_key = n_random_matches < MAX_RANDOM_MATCH_FRACTION * n_matches
    return key.ids if is_key and _has_subject_sizes(key.ids) else None


def _compute_intraclass_correlation(subjects: np.ndarray, y: np.ndarray) -> float:
    """Return the fraction of the variance of the ranks of `y` that lies between subjects."""
    ranks = pd.Series(y).rank()
    residuals = ranks - ranks.groupby(subjects).transform("mean")
    within_variance = (residuals**2).sum() / (len(y) - subjects.max() - 1)
    return float(1 - within_variance / (ranks.var() or 1.0))


def _is_mostly_unique(column: np.ndarray) -> bool:
    """Return whether too many values occur once for `column` to be constant within subjects."""
    sorted_values = np.sort(column)
    is_new = np.r_[True, sorted_values[1:] > sorted_values[:-1], True]
    return bool(np.mean(is_new[1:] & is_new[:-1]) > MAX_SINGLE_VISIT_FRACTION)


def _find_subjects_by_distance(columns: list[np.ndarray]) -> np.ndarray | None:
    """Return the IDs of small, separated clusters that cover the table, or None."""
    if len(columns) < 2 or len(columns[0]) <= 2 * MIN_SUBJECTS:
        return None
    points = _standardize_columns(columns)
    radius = _find_linking_radius(points)
    if radius is None:
        return None
    from scipy.spatial import KDTree

    n_rows = len(points)
    _, neighbors = KDTree(points).query(points, N_LINKED_NEIGHBORS + 1, distance_upper_bound=radius)
    rows, ranks = np.nonzero(neighbors < n_rows)
    subjects = _label_components(rows, neighbors[rows, ranks], n_rows)
    return subjects if _has_subject_sizes(subjects) else None


def _standardize_columns(columns: list[np.ndarray]) -> np.ndarray:
    """Return the columns with the most values, robustly scaled, with 0 for a missing value."""
    sample = sample_rows(len(columns[0]), MAX_SAMPLE_ROWS)
    samples = [column[sample][~np.isnan(column[sample])] for column in columns]
    cardinalities = np.array([len(np.unique(values)) for values in samples])
    selected = np.argsort(-cardinalities, kind="stable")[:MAX_DIMENSIONS]
    points = np.zeros((len(columns[0]), len(selected)), np.float32, order="F")
    for position, index in enumerate(selected):
        if cardinalities[index] > 1:
            lower, median, upper = np.quantile(samples[index], [0.05, 0.5, 0.95])
            scale = upper - lower or np.ptp(samples[index])
            points[:, position] = np.nan_to_num(np.clip((columns[index] - median) / scale, -9, 9))
    return points


def _find_linking_radius(points: np.ndarray) -> float | None:
    """Return a distance that separates near-duplicates from all other rows, or None."""
    squared_norms = np.einsum("ij,ij->i", points, points)
    n_neighbors = min(2 * MAX_MEAN_VISITS, len(points) - 1)
    probe_distances = []
    for probe in points[sample_rows(len(points), N_PROBE_ROWS)]:
        scores = squared_norms - 2 * (points @ probe)
        nearest = np.argpartition(scores, n_neighbors)[: n_neighbors + 1]
        probe_distances.append(np.sort(np.linalg.norm(points[nearest] - probe, axis=1))[1:])
    distances = np.array(probe_distances)
    radii = np.multiply(RADIUS_FACTORS, np.quantile(distances[:, 0], 0.9))
    sorted_distances = np.sort(distances, axis=None)
    inside_counts = np.maximum(np.searchsorted(sorted_distances, radii), 1)
    gap_fractions = np.searchsorted(sorted_distances, GAP_FACTOR * radii) / inside_counts - 1
    gap_fractions[inside_counts > MAX_MEAN_VISITS * len(distances)] = np.inf
    best = gap_fractions.argmin()
    is_separated = radii[best] > 0 and gap_fractions[best] < MAX_GAP_NEIGHBOR_FRACTION
    return float(radii[best]) if is_separated else None
