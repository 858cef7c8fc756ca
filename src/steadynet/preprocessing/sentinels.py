"""Detection of sentinel values: numbers such as -999 that represent a missing value."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

# A candidate with at least this evidence score is a sentinel.
_SCORE_THRESHOLD = 4
# The gap between a candidate and the other values, relative to their range, scores one point for
# each of these thresholds that it reaches. The largest gap is therefore sufficient by itself.
_GAP_THRESHOLDS = (0.2, 1.0, 3.0, 10.0)
# A column with at most this many unique values is treated as discrete.
_MAX_DISCRETE_VALUES = 10
_MAX_SAMPLE_SIZE = 4096
# Fewer other rows than this leave a gap below a two-digit value, such as 99, by coincidence.
_MIN_GAP_ROWS = 8
# Zero is a sentinel in at most this fraction of a column, unless its gap is very wide.
_MAX_ZERO_FRACTION = 0.15
# A value is predicted if a few values of another column select its rows this precisely and
# completely. With more of them, that column is a time or a batch in which values were missing.
_MIN_PRECISION = 0.9
_MIN_RECALL = 0.8
_MAX_PREDICTING_VALUES = 5
_FAMILYWISE_ERROR_RATE = 0.01
# Nines (99, 999.9, 998, 999.25), repeated sevens or eights, and the limits of integer types.
_CONVENTIONAL_PATTERN = re.compile(
    r"9{2,}(\.9+|\.25)?|9\.9{2,}|9+[78]|7{2,}|8{2,}|3276[78]|65535|214748364[78]|4294967295"
)
_ROUND_PATTERN = re.compile(r"\d0{2,}|\d(\.9*)?e\+\d+")


class _Evidence(NamedTuple):
    """The evidence within one column that a value is a sentinel."""

    score: int = 0
    is_separated: bool = False  # from the other values
    is_frequency_spike: bool = False  # much more frequent than the neighboring values


class _Range(NamedTuple):
    lower: float
    upper: float


@np.errstate(over="ignore", invalid="ignore")  # GIS data uses the largest float64 as a sentinel.
def detect_sentinel_values(
    numeric_features: np.ndarray,
    categorical_features: np.ndarray | None = None,
    *,
    target_index: int | None = None,
) -> list[list[float]]:
    """Return the sorted sentinel values of each column of an (n_rows, n_columns) array.

    A sentinel is a repeated value with a sufficient evidence score. The evidence is a gap to the
    other values of its column, a conventional digit pattern, a negative sign in a non-negative
    column, and the same value in other columns. A sentinel of one column is also a sentinel in
    the columns where it is only separated or a frequency spike. Non-finite values are ignored.

    A value that another numeric column or one of the `categorical_features` (integer codes)
    predicts is real. Zeros in the column `target_index` need more evidence than others, because
    discarding real ones would bias every prediction.

    Examples
    --------
    >>> heights = [170, 165, -200, 181, -200, 158, -200, 175, -200, -200, 169]
    >>> children = [0, 0, 2, 0, 0, 0, 1, 0, 0, 3, 0]
    >>> detect_sentinel_values(np.column_stack([heights, children]))
    [[-200.0], []]
    """
    numeric_features = np.asarray(numeric_features, np.float64)
    columns = [_SortedColumn(values) for values in numeric_features.T]
    sentinels = _select_sentinels([column.score_candidates() for column in columns])
    # Zero is a valid value in most columns, so `_find_zero_sentinels` has stricter rules for it.
    column_counts = Counter(value for values in sentinels for value in values if value != 0)
    for value, column_count in column_counts.items():
        # Valid survey answers also cluster on round numbers, so a spike needs more support.
        accept_spike = column_count > 1 or _is_conventional(value)
        for column, column_sentinels in zip(columns, sentinels, strict=True):
            if value not in column_sentinels and column.count_value(value):
                evidence = column.compute_evidence(value)
                if evidence.is_separated or (evidence.is_frequency_spike and accept_spike):
                    column_sentinels.add(value)
    for column_index in _find_zero_sentinels(columns, target_index):
        sentinels[column_index].add(0.0)
    return _exclude_predicted_values(sentinels, numeric_features, categorical_features)


def is_predicted_by_columns(
    has_value: np.ndarray,
    numeric_features: np.ndarray,
    categorical_features: np.ndarray | None = None,
) -> bool:
    """Return whether a threshold or a few values of one column select the rows `has_value`.

    Missing cells, which are NaN or negative category codes, predict nothing.

    Examples
    --------
    >>> is_open = np.arange(70)[:, None] % 7 > 0
    >>> is_predicted_by_columns(~is_open[:, 0], is_open.astype(float))
    True
    """
    rows = np.flatnonzero(has_value)
    sorted_values = np.sort(numeric_features[rows], axis=0)
    if _is_separated_by_threshold(numeric_features, sorted_values):
        return True
    # A value that occurs once is never significant, and each tie accounts for at most two rows.
    n_ties = np.count_nonzero(sorted_values[1:] == sorted_values[:-1], axis=0)
    columns = list(numeric_features.T[2 * n_ties >= _MIN_RECALL * len(rows)])
    n_columns = numeric_features.shape[1]
    if categorical_features is not None:
        columns += [np.where(codes < 0, np.nan, codes) for codes in categorical_features.T]
        n_columns += categorical_features.shape[1]
    for column in columns:
        value_counts = pd.Series(column[rows]).value_counts().iloc[:_MAX_PREDICTING_VALUES]
        if value_counts.sum() < _MIN_RECALL * len(rows):
            continue
        counts = value_counts.to_numpy()
        sizes = np.array([np.count_nonzero(column == value) for value in value_counts.index])
        p_values = bdtrc(counts - 1, sizes, has_value.mean())
        is_significant = p_values * len(column) / sizes < _FAMILYWISE_ERROR_RATE / n_columns
        is_predicting = is_significant & (counts >= _MIN_PRECISION * sizes)
        if counts[is_predicting].sum() >= _MIN_RECALL * len(rows):
            return True
    return False


def _is_separated_by_threshold(features: np.ndarray, sorted_values: np.ndarray) -> bool:
    """Return whether some rows, and few others, have the lowest or highest values of a column.

    `sorted_values` holds those rows of `features`, sorted within each column.
    """
    n_rows = len(sorted_values)
    if not _MIN_GAP_ROWS <= n_rows <= len(features) / 2:
        return False
    n_trimmed = int((1 - _MIN_RECALL) * n_rows)
    n_selected = n_rows - n_trimmed
    n_below = np.count_nonzero(features <= sorted_values[n_selected - 1], axis=0)
    n_above = np.count_nonzero(features >= sorted_values[n_trimmed], axis=0)
    is_separated = n_selected >= _MIN_PRECISION * np.minimum(n_below, n_above)
    return bool(np.any(is_separated & ~np.isnan(sorted_values[-1])))


def _exclude_predicted_values(
    sentinels: list[set[float]],
    numeric_features: np.ndarray,
    categorical_features: np.ndarray | None,
) -> list[list[float]]:
    """Return the sorted `sentinels` of each column, without those that another column predicts."""
    # A negative value, such as -999, is a sentinel even if its rows are systematic.
    questionable = [
        (column_index, value)
        for column_index, values in enumerate(sentinels)
        for value in values
        if value >= 0
    ]
    if questionable:
        # Sentinels that occur in the same rows must not predict each other.
        predictors = numeric_features.copy(order="F")
        for column, values in zip(predictors.T, sentinels, strict=True):
            column[np.isin(column, list(values))] = np.nan
        for column_index, value in questionable:
            has_value = numeric_features[:, column_index] == value
            if is_predicted_by_columns(has_value, predictors, categorical_features):
                sentinels[column_index].remove(value)
    return [sorted(values) for values in sentinels]


def _find_zero_sentinels(columns: list["_SortedColumn"], target_index: int | None) -> list[int]:
    """Return the indices of the columns in which zero stands apart from the other values.

    Where it does so clearly in two columns, the table uses zero for missing values, and a
    narrower gap suffices in the others.
    """
    gaps = np.array([column.compute_zero_gap() for column in columns])
    is_rare = [
        column.count_value(0) <= _MAX_ZERO_FRACTION * len(column.values) for column in columns
    ]
    is_sentinel = (gaps >= 1) & np.array(is_rare, bool)
    if target_index is not None:
        is_sentinel[target_index] = False
    if is_sentinel.sum() >= 2:
        is_sentinel |= gaps >= 0.15
    return np.flatnonzero(is_sentinel).tolist()


def _select_sentinels(candidates_by_column: list[dict[float, _Evidence]]) -> list[set[float]]:
    """Apply `_SCORE_THRESHOLD`, adding up to 2 points for separation in other columns."""
    separated_counts = Counter(
        value
        for candidates in candidates_by_column
        for value, evidence in candidates.items()
        if evidence.is_separated and value != 0
    )
    sentinels = []
    for candidates in candidates_by_column:
        column_sentinels = set()
        for value, evidence in candidates.items():
            score = evidence.score
            if evidence.is_separated and value != 0:
                score += min(separated_counts[value] - 1, 2)
            if score >= _SCORE_THRESHOLD:
                column_sentinels.add(value)
        sentinels.append(column_sentinels)
    return sentinels


def _format_digits(value: float) -> str:
    # A sentinel that was stored as float32 keeps only six significant digits.
    precision = 10 if float(value).is_integer() else 6
    return f"{abs(value):.{precision}g}"


def _is_conventional(value: float) -> bool:
    return bool(_CONVENTIONAL_PATTERN.fullmatch(_format_digits(value)))


class _SortedColumn:
    """The sorted finite values of one column, and the scoring of its sentinel candidates."""

    def __init__(self, values: np.ndarray) -> None:
        sorted_values = np.sort(values)
        start = np.searchsorted(sorted_values, -np.inf, "right")
        stop = np.searchsorted(sorted_values, np.inf)
        self.values = sorted_values[start:stop]
        self._candidates = self._find_candidates()

    def count_value(self, value: float) -> int:
        stop = np.searchsorted(self.values, value, "right")
        return int(stop - np.searchsorted(self.values, value))

    def compute_zero_gap(self) -> float:
        """Return the gap from 0 to the positive values, relative to their lower half-range.

        It is 0 unless zero is repeated, and the column is continuous and otherwise positive.
        """
        n_zeros = self.count_value(0)
        start = int(np.searchsorted(self.values, 0, "right"))
        positive = self.values[start:]
        if (
            n_zeros < 3
            or start - n_zeros > len(positive) / 40
            or len(positive) < len(self.values) / 3
        ):
            return 0.0
        steps = np.diff(np.unique(positive[:: len(positive) // _MAX_SAMPLE_SIZE + 1]))
        if len(steps) < _MAX_DISCRETE_VALUES:
            return 0.0
        lower = positive[len(positive) // 40]
        # The zeros of a count, or of a tail that reaches 0, have neighbors.
        if np.searchsorted(positive, max(lower / 3, 6 * np.median(steps[:10]))) > n_zeros / 10:
            return 0.0
        return float(lower / max(positive[len(positive) // 2] - lower, 1e-3 * lower))

    def score_candidates(self) -> dict[float, _Evidence]:
        """Return the evidence for each candidate that occurs 3 times, or twice if conventional."""
        return {
            value: self.compute_evidence(value)
            for value in self._candidates
            if self.count_value(value) >= (2 if _is_conventional(value) else 3)
        }

    def compute_evidence(self, value: float) -> _Evidence:
        """Return the evidence that `value`, which occurs in this column, is a sentinel."""
        count = self.count_value(value)
        other_values = self._sample_other_values(value)
        is_conventional = _is_conventional(value)
        is_large_conventional = is_conventional and abs(value) > 100
        if not len(other_values):
            return _Evidence(is_separated=value < 0 or is_large_conventional)

        unique_values = np.unique(other_values)
        first_neighbor = max(int(np.searchsorted(unique_values, value)) - 3, 0)
        neighbors = unique_values[first_neighbor : first_neighbor + 6]
        neighbor_count = np.median([self.count_value(neighbor) for neighbor in neighbors])
        is_spike = count >= 5 * neighbor_count
        lower, upper = _compute_trimmed_range(other_values)
        distance = self._compute_neighbor_distance(value, count, is_conventional, other_values)
        # 97, 98 and 99 are excluded from each other's samples, but may continue a scale from 96.
        continues_scale = is_conventional and value.is_integer() and distance <= 3
        is_plausible = len(other_values) < _MIN_GAP_ROWS and 0 < value < min(100, 5 * upper)
        if lower <= value <= upper or continues_scale or is_plausible:
            return _Evidence(is_frequency_spike=is_spike)
        if lower == upper:
            # A column with two values is binary, unless one of them is a value such as 999.
            if is_large_conventional:
                return _Evidence(_SCORE_THRESHOLD, is_separated=True)
            return _Evidence(is_separated=value < -1 < lower)

        relative_gap = min(max(lower - value, value - upper), 2 * distance) / (upper - lower)
        gap_score = int(np.searchsorted(_GAP_THRESHOLDS, relative_gap, "right"))
        is_continuous = len(unique_values) > _MAX_DISCRETE_VALUES
        is_only_negative = value < 0 <= lower
        if value == 0:
            # Zero is a valid amount in most columns, so it needs a wide gap and a low frequency.
            is_sentinel = gap_score > 2 and count < len(self.values) / 4 and is_continuous
            return _Evidence(_SCORE_THRESHOLD if is_sentinel else 0)
        # A pattern of nines is no evidence among prices that mostly end in 9.
        if is_conventional and _compute_trailing_nine_fraction(neighbors) <= 0.5:
            score = gap_score + (4 if is_only_negative else 2)
            return _Evidence(score, gap_score > 0 or is_only_negative, is_spike)
        if any(self.count_value(value / factor) > count / 2 for factor in (10, 100)):
            return _Evidence()  # A frequent value with a misplaced decimal point.

        is_round = bool(_ROUND_PATTERN.fullmatch(_format_digits(value)))
        score = gap_score + 1 if is_round else gap_score
        # A gap is significant if it would contain 10 rows at the density of the neighbors.
        expected_gap_rows = (distance / np.median(np.diff(unique_values)) - 1) * neighbor_count
        has_significant_gap = expected_gap_rows >= 10
        n_other_negatives = np.mean(other_values < 0) * (len(self.values) - count)
        if is_only_negative and value.is_integer() and n_other_negatives <= count / 50:
            is_separated = has_significant_gap or is_spike
            if is_separated:
                is_strong = len(unique_values) > 3 and (is_spike or gap_score > 0)
                score += 4 if is_strong else 2
            return _Evidence(score, is_separated, is_spike)
        if _format_digits(value) == "9":
            # A single 9, as in surveys, reaches the threshold only with other columns.
            return _Evidence(min(gap_score, 2), has_significant_gap and gap_score > 1, is_spike)
        # Any other value is valid if the column is discrete or its neighbors are as frequent.
        is_isolated_spike = has_significant_gap and score > 2 and is_spike and is_continuous
        is_round_negative = gap_score > 0 and is_round and value < 0
        is_separated = is_isolated_spike or is_round_negative
        return _Evidence(score if is_separated else 0, is_separated, is_spike)

    def _find_candidates(self) -> list[float]:
        """Return the 3 smallest and 3 largest repeated values, and the 4 most isolated ones."""
        is_repeat = np.r_[False, self.values[1:] == self.values[:-1], False]
        # The first and last index of each run of equal values.
        first, last = np.flatnonzero(is_repeat[1:] != is_repeat[:-1]).reshape(-1, 2).T
        if not len(first):
            return []
        gaps = self.values.take(last + 1, mode="clip") - self.values.take(first - 1, mode="clip")
        isolation = (last - first) * (gaps / max(gaps.max(), np.finfo(float).tiny))
        most_isolated = np.argpartition(isolation, max(len(first) - 4, 0))[-4:]
        return np.unique(self.values[np.r_[first[:3], first[-3:], first[most_isolated]]]).tolist()

    def _sample_other_values(self, value: float) -> np.ndarray:
        """Return a sorted, strided sample without `value` and the conventional candidates."""
        excluded = sorted({value, *filter(_is_conventional, self._candidates)})
        starts = [0, *np.searchsorted(self.values, excluded, "right")]
        stops = [*np.searchsorted(self.values, excluded), len(self.values)]
        stride = (sum(stops) - sum(starts)) // _MAX_SAMPLE_SIZE + 1
        return np.concatenate(
            [self.values[start:stop:stride] for start, stop in zip(starts, stops, strict=True)]
        )

    def _compute_neighbor_distance(
        self, value: float, count: int, is_conventional: bool, other_values: np.ndarray
    ) -> float:
        """Return the distance from `value` to its k-th nearest other row.

        k is half of `count` or 2% of the other rows, whichever is smaller.
        """
        n_other_rows = len(self.values) - count
        if is_conventional:
            # The sample excludes adjacent sentinels, such as 98 next to 99.
            sampling_rate = len(other_values) / n_other_rows
        else:
            sampling_rate = 1.0
            start = np.searchsorted(self.values, value)
            stop = start + count
            window = count // 2 + 1
            values_below = self.values[max(start - window, 0) : start]
            other_values = np.r_[values_below, self.values[stop : stop + window]]
        rank = int(sampling_rate * min(count / 2, n_other_rows / 50))
        rank = min(rank, len(other_values) - 1)
        return float(np.partition(np.abs(other_values - value), rank)[rank])


def _compute_trailing_nine_fraction(values: np.ndarray) -> float:
    return float(np.mean([_format_digits(value).endswith("9") for value in values]))


def _compute_trimmed_range(sorted_values: np.ndarray) -> _Range:
    """Return the range after trimming 2.5% from each end.

    Rows equal to the median are not counted, so that a dominant value does not narrow the range.
    """
    median = sorted_values[len(sorted_values) // 2]
    other_values = sorted_values[sorted_values != median]
    if not len(other_values):
        return _Range(median, median)
    n_trimmed = len(other_values) // 40
    return _Range(min(other_values[n_trimmed], median), max(other_values[-1 - n_trimmed], median))
