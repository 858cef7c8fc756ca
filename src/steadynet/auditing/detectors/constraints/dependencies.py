"""Functional dependencies: one or two columns that determine another, as a postcode does a city."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA
from scipy.special import pdtrc

from steadynet.auditing.detectors.constraints.violations import ConstraintCheck
from steadynet.auditing.detectors.encoded_table import EncodedColumn, EncodedTable
from steadynet.auditing.detectors.grouping import (
    GroupModes,
    combine_codes,
    compute_collision_rate,
    find_group_modes,
    flag_clustered_rows,
    sample_rows,
)
from steadynet.utils.string_edits import compute_distance_limits

_MAX_SCREENED_ROWS = 1500
_MAX_SCREENED_GROUPS = 300
_MIN_SCREENED_PAIRS = 20
_MAX_PAIRED_COLUMNS = 12
_MAX_DETERMINANTS_PER_COLUMN = 3
_MAX_CANDIDATES = 100
_MIN_GROUPS = 5
# The share of the rows whose determinant recurs, if it names an entity.
_MIN_COVERAGE = 0.55
_MAX_VARIANT_RATE = 0.1
# A violation needs this many other rows of its group to agree with each other.
_MIN_MODE_COUNT = 3
# The violation rate, as a share of the rate that ignoring the determinant would give.
_MAX_RELATIVE_VIOLATION_RATE = 0.15
# Two encodings of the same entities cannot be a mere association, so more errors are credible.
_MAX_ONE_TO_ONE_VIOLATION_RATE = 0.4


class Dependency(NamedTuple):
    """A candidate, with the excess probability that two rows of one group agree on `dependent`."""

    determinants: tuple[EncodedColumn, ...]
    dependent: EncodedColumn
    agreement: float

    @property
    def rule(self) -> str:
        """The dependency as text."""
        labels = " and ".join(column.label for column in self.determinants)
        verb = "determines" if len(self.determinants) == 1 else "determine"
        return f"{labels} {verb} {self.dependent.label}"

    def compute_groups(self) -> np.ndarray:
        """Return the code of each row's determinant values."""
        codes = [column.codes for column in self.determinants]
        return codes[0] if len(codes) == 1 else combine_codes(*codes)


def screen_dependencies(table: EncodedTable) -> list[Dependency]:
    """Return the candidates with an agreement of at least 0.2, best first, judged on samples."""
    collision_rates = {}
    for column in table.columns:
        counts = column.count_values()
        has_repeats = counts[counts > 1].sum() >= max(_MIN_SCREENED_PAIRS, 0.3 * counts.sum())
        if has_repeats and (rate := compute_collision_rate(counts)) < 0.95:
            collision_rates[column] = rate
    columns = list(collision_rates)
    if len(columns) < 2:
        return []
    codes = np.column_stack([column.codes for column in columns])
    null_rates = np.array(list(collision_rates.values()))

    def compute_agreements(groups: np.ndarray, group_codes: np.ndarray) -> np.ndarray:
        return (_compute_pair_agreements(groups, group_codes) - null_rates) / (1 - null_rates)

    agreements = np.array([compute_agreements(column.codes, codes) for column in columns])
    np.fill_diagonal(agreements, 0)
    candidates = [
        Dependency((columns[first],), columns[dependent], agreements[first, dependent])
        for first, dependent in np.argwhere(agreements >= 0.2)
    ]
    # Two columns are tried where neither suffices. Those with few values make the largest groups.
    paired_indices = sorted(np.flatnonzero(null_rates < 0.7), key=lambda i: -null_rates[i])
    sample_codes = codes[sample_rows(table.n_rows, 10 * _MAX_SCREENED_ROWS)]
    is_undetermined = agreements.max(axis=0) < 0.8
    for first, second in combinations(sorted(paired_indices[:_MAX_PAIRED_COLUMNS]), 2):
        groups = combine_codes(sample_codes[:, first], sample_codes[:, second])
        pair_agreements = compute_agreements(groups, sample_codes)
        pair_agreements[[first, second]] = 0
        for dependent in np.flatnonzero((pair_agreements >= 0.8) & is_undetermined):
            determinants = (columns[first], columns[second])
            candidates.append(
                Dependency(determinants, columns[dependent], pair_agreements[dependent])
            )
    return sorted(candidates, key=lambda candidate: -candidate.agreement)


def _compute_pair_agreements(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return, for each column of `codes`, the share of sampled pairs in one group that agree."""
    # Whole groups are sampled, because sampled rows would seldom share a small group.
    stride = groups.max(initial=0) // _MAX_SCREENED_GROUPS + 1
    rows = np.flatnonzero((groups >= 0) & (groups % stride == 0))
    rows = rows[sample_rows(len(rows), _MAX_SCREENED_ROWS)]
    rows = rows[np.argsort(groups[rows], kind="stable")]
    pair_indices = np.flatnonzero(groups[rows[1:]] == groups[rows[:-1]])
    first_codes = codes[rows[pair_indices]]
    second_codes = codes[rows[pair_indices + 1]]
    is_observed = (first_codes >= 0) & (second_codes >= 0)
    n_pairs = is_observed.sum(axis=0)
    n_agreeing = (is_observed & (first_codes == second_codes)).sum(axis=0)
    return np.where(n_pairs >= _MIN_SCREENED_PAIRS, n_agreeing / np.maximum(n_pairs, 1), 0)


def check_dependencies(
    table: EncodedTable, candidates: list[Dependency], is_duplicate: np.ndarray
) -> Iterator[ConstraintCheck]:
    """Verify the best `candidates` on all rows, and correct the errors that they determine."""
    agreements = {
        (*candidate.determinants, candidate.dependent): candidate.agreement
        for candidate in candidates
    }
    n_checked = dict.fromkeys(table.columns, 0)
    for candidate in candidates:
        inverse_agreement = agreements.get((candidate.dependent, *candidate.determinants), 0)
        # Misspellings lower the agreement most where one value is dominant.
        min_agreement = 0.4 if candidate.dependent.kind == "text" else 0.7
        is_strong = (
            candidate.agreement >= min_agreement
            or min(candidate.agreement, inverse_agreement) >= 0.3
        )
        if not is_strong or n_checked[candidate.dependent] >= _MAX_DETERMINANTS_PER_COLUMN:
            continue
        if sum(n_checked.values()) >= _MAX_CANDIDATES:
            return
        n_checked[candidate.dependent] += 1
        if check := _check_dependency(table, candidate, is_duplicate):
            yield check


def _check_dependency(
    table: EncodedTable, dependency: Dependency, is_duplicate: np.ndarray
) -> ConstraintCheck | None:
    dependent = dependency.dependent
    groups = dependency.compute_groups()
    # A repeated row is no independent evidence.
    modes = find_group_modes(groups, np.where(is_duplicate, -1, dependent.codes))
    expected_codes = modes.modes[groups]
    is_checked = (modes.sizes[groups] > 1) & (modes.row_counts > 0)
    is_exception = is_checked & (dependent.codes != expected_codes)
    # Each group's first row satisfies the rule by definition.
    n_tests = is_checked.sum() - (modes.sizes > 1).sum()
    if (modes.mode_counts >= _MIN_MODE_COUNT).sum() < _MIN_GROUPS:
        return None
    mode_values = modes.modes[modes.mode_counts >= _MIN_MODE_COUNT]
    is_variant = _flag_spelling_variants(
        dependent, expected_codes, is_exception & ~np.isin(dependent.codes, mode_values)
    )
    violation_rate = np.sum(is_exception & ~is_variant) / n_tests
    valid_counts = np.bincount(dependent.codes[is_checked & ~is_variant])
    baseline_rate = 1 - valid_counts.max() / valid_counts.sum()
    is_one_to_one = len(np.unique(mode_values)) >= max(0.9 * len(mode_values), 20)
    max_rate = _MAX_ONE_TO_ONE_VIOLATION_RATE if is_one_to_one else _MAX_RELATIVE_VIOLATION_RATE
    if violation_rate >= max_rate * baseline_rate:
        return None
    is_exception &= ~flag_clustered_rows(table, is_exception, [*dependency.determinants, dependent])
    probability = _estimate_error_probability(
        groups, dependent.codes, modes, is_exception, is_variant
    )
    if is_exception.any() and _is_coincidental(
        dependency, is_checked, is_exception, expected_codes
    ):
        probability -= 0.3
    if probability < 0.6:
        return None

    has_majority = modes.mode_counts > 0.6 * modes.sizes
    is_correctable = dependent.is_uncorrected & (has_majority & (modes.mode_counts >= 2))[groups]
    rows = np.flatnonzero(is_correctable & (probability >= 0.9))
    table.correct_cells(dependent, rows, dependent.values[expected_codes[rows]], dependency.rule)

    rows = np.flatnonzero(
        is_exception & (has_majority & (modes.mode_counts >= _MIN_MODE_COUNT))[groups]
    )
    mode_counts = modes.mode_counts[groups[rows]]
    corrections = dependent.values[expected_codes[rows]]
    determinant_texts = zip(
        *(column.format_cells(rows) for column in dependency.determinants), strict=True
    )
    details = [
        f"it has {text}, but {count:,} rows with {' and '.join(key_texts)} have {expected_text}"
        for text, count, key_texts, expected_text in zip(
            dependent.format_cells(rows),
            mode_counts,
            determinant_texts,
            dependent.format_values(corrections),
            strict=True,
        )
    ]
    log_odds = np.zeros((len(dependency.determinants) + 1, len(rows)))
    # If no group has the value as its mode, then no other determinant would explain it.
    log_odds[-1] = np.where(
        np.isin(dependent.codes[rows], modes.modes[modes.mode_counts > 1]), 0, 5
    )
    for index, column in enumerate([*dependency.determinants, dependent]):
        # The errors that were found in a column make further errors there more likely.
        n_known_errors = (column.codes != column.original_codes).sum() + column.is_uncorrected.sum()
        log_odds[index] += 0.5 * np.log1p(min(n_known_errors / max(len(rows), 1), 10))
    return ConstraintCheck(
        kind="dependency",
        detector="dependency",
        rule=dependency.rule,
        columns=[*dependency.determinants, dependent],
        is_satisfied=is_checked & (dependent.codes == expected_codes),
        rows=rows,
        details=details,
        probability=np.where(modes.row_counts[rows] * 4 <= mode_counts + 1, probability, 0.6),
        log_odds=log_odds,
        corrections={dependent: corrections},
    )


def _flag_spelling_variants(
    column: EncodedColumn, expected_codes: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Flag the texts in `mask` that are a few edits from the expected text, if they are rare."""
    is_variant = np.zeros(len(mask), dtype=bool)
    if column.kind == "text" and 0 < mask.mean() <= _MAX_VARIANT_RATE:
        texts = column.values[column.codes[mask]]
        expected_texts = column.values[expected_codes[mask]]
        distances = np.fromiter(map(OSA.distance, texts, expected_texts), np.intp)
        is_variant[mask] = distances <= compute_distance_limits(expected_texts.tolist())
        # A single such value is more likely a rare category.
        is_variant &= len(set(column.codes[is_variant].tolist())) > 1
    return is_variant


def _is_coincidental(
    dependency: Dependency,
    is_checked: np.ndarray,
    is_exception: np.ndarray,
    expected_codes: np.ndarray,
) -> bool:
    """Return whether equal determinants may be equal measurements, and not one entity."""
    is_measured = any(
        column.kind == "number" and column.decimals != 0 for column in dependency.determinants
    )
    if is_measured or is_checked.mean() < _MIN_COVERAGE * len(dependency.determinants) ** 0.5:
        return True
    dependent = dependency.dependent
    if dependent.kind == "text" or len(dependent.values) < 30:
        return False
    # Exceptions next to the expected value show a close correlation.
    ranks = np.argsort(np.argsort(dependent.values))
    differences = ranks[dependent.codes[is_exception]] - ranks[expected_codes[is_exception]]
    is_correlated = all(column.kind != "text" for column in dependency.determinants)
    return is_correlated and np.median(np.abs(differences)) <= 5


def _estimate_error_probability(
    groups: np.ndarray,
    values: np.ndarray,
    modes: GroupModes,
    is_exception: np.ndarray,
    is_variant: np.ndarray,
) -> float:
    """Estimate the share of the exceptions that are errors.

    Errors fall on the groups at random. Valid exceptions, such as a postcode that spans two
    cities, recur within their group, and imply that some of the single exceptions are valid too.
    """
    is_large = modes.sizes > _MIN_MODE_COUNT
    rows = np.flatnonzero(is_exception & is_large[groups])
    if not len(rows):
        return 0.99
    # Each pair of a group and a value counts once.
    weights = 1 / modes.row_counts[rows]
    n_pairs = weights.sum()
    rate = n_pairs / modes.sizes[is_large].sum()
    value_shares = np.bincount(values[rows], weights)[values[rows]] / n_pairs
    expected_repeats = rate * modes.sizes[groups[rows]] * value_shares
    # A short text has few misspellings, so they recur by chance.
    expected_repeats += is_variant[rows] * 0.5
    max_repeats = np.floor(expected_repeats + 2 * np.sqrt(expected_repeats))
    is_recurring = modes.row_counts[rows] > 1 + max_repeats
    # Some errors exceed the limit at random, each with at least two rows.
    n_random = weights @ pdtrc(max_repeats, expected_repeats) / 2
    excess = weights[is_recurring].sum() - n_random
    n_valid = 2.5 * excess if excess > 2 * np.sqrt(n_random) else 0
    # With few groups or values, a dependency is hard to tell from a strong association.
    n_mode_values = len(np.unique(modes.modes[is_large]))
    prior_valid_share = 0.5 / is_large.sum() + 0.12 / n_mode_values
    return float(np.clip(1 - n_valid / n_pairs - prior_valid_share, 0, 0.99))
