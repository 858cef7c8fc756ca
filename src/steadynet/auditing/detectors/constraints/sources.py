"""Conflicts between sources that report on the same entities, resolved by truth discovery.

A majority vote fails where sources copy each other. So each source is weighted by its estimated
accuracy, and copies share one vote.
"""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from steadynet.auditing.detectors.constraints.dependencies import Dependency
from steadynet.auditing.detectors.encoded_table import Constraint, EncodedColumn, EncodedTable
from steadynet.auditing.detectors.grouping import (
    combine_codes,
    compute_collision_rate,
)

_MIN_ENTITIES = 20
_MAX_ENTITY_CANDIDATES = 8
_MIN_SOURCES = 4
_MAX_SOURCES = 200
_MIN_ATTRIBUTES = 2
# An attribute has so many values that agreement between sources is no coincidence.
_MAX_ATTRIBUTE_COLLISION_RATE = 0.05
_MAX_DISPUTED_AGREEMENT = 0.85
_MAX_COPY_ENTITIES = 500
_MAX_COPY_DIFFERENCE = 0.1
# The number of wrong values that a source chooses between.
_N_WRONG_VALUES = 10
_N_ITERATIONS = 20
# Text such as "2020 Q1", "week 3" or "March".
_PERIOD = re.compile(
    r"(?:19|20)\d\d|^(?:[qhw]|week|month|day|year)?\W*\d+$|^(?:jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec)",
    re.IGNORECASE,
)


class _Claims(NamedTuple):
    """The observed cells of an attribute. `claims` numbers the pairs of an entity and a value."""

    rows: np.ndarray
    entities: np.ndarray
    sources: np.ndarray
    claims: np.ndarray


def detect_source_conflicts(
    table: EncodedTable, candidates: list[Dependency]
) -> list[EncodedColumn]:
    """Report the values that contradict their entity's likeliest value, and return their columns.

    This applies if each row is one source's report on one entity, and the reports mostly agree.
    """
    dependencies_by_entity = defaultdict(list)
    collision_rates = {
        column: compute_collision_rate(column.count_values())
        for column in {candidate.dependent for candidate in candidates}
    }
    for candidate in candidates:
        is_attribute = collision_rates[candidate.dependent] < _MAX_ATTRIBUTE_COLLISION_RATE
        if len(candidate.determinants) == 1 and is_attribute:
            dependencies_by_entity[candidate.determinants[0]].append(candidate)
    entities = [
        entity
        for entity, dependencies in dependencies_by_entity.items()
        if dependencies[0].agreement >= 0.5
        and sum(other.agreement < _MAX_DISPUTED_AGREEMENT for other in dependencies)
        >= _MIN_ATTRIBUTES
    ]
    # The attributes determine each other too, but conflicts give them more values than the entity.
    for entity in sorted(entities, key=lambda entity: len(entity.values))[:_MAX_ENTITY_CANDIDATES]:
        dependencies = dependencies_by_entity[entity]
        if source := _find_source_column(table, entity):
            attributes = [dependency.dependent for dependency in dependencies]
            weights = _compute_independence_weights(entity, source, attributes)
            all_claims = [_list_claims(entity, source, attribute) for attribute in attributes]
            truths = _estimate_truth(all_claims, weights)
            for dependency, claims, truth in zip(dependencies, all_claims, truths, strict=True):
                _resolve_conflicts(table, dependency, source, claims, truth)
            return attributes
    return []


def _find_source_column(table: EncodedTable, entity: EncodedColumn) -> EncodedColumn | None:
    """Return a column of names that forms a key with `entity`. In a time series, values change."""
    n_entities = np.count_nonzero(entity.count_values())
    if not _MIN_ENTITIES <= n_entities <= table.n_rows / _MIN_SOURCES:
        return None
    for column in table.columns:
        if column.kind != "text" or not _MIN_SOURCES <= len(column.values) <= _MAX_SOURCES:
            continue

        is_period = np.mean([bool(_PERIOD.search(text)) for text in column.values]) > 0.5
        if not is_period and combine_codes(entity.codes, column.codes).max() >= 0.95 * table.n_rows:
            return column
    return None


def _compute_independence_weights(
    entity: EncodedColumn, source: EncodedColumn, attributes: list[EncodedColumn]
) -> np.ndarray:
    """Return 1 / (the number of copies) for each source, which is one of its own copies.

    Accurate sources agree too. Only copies also leave out the same entities and attributes.
    """
    rows = np.flatnonzero((entity.codes >= 0) & (source.codes >= 0))
    rows = rows[entity.codes[rows] < _MAX_COPY_ENTITIES]
    reports = np.full((len(source.values), _MAX_COPY_ENTITIES, len(attributes)), -1, np.int32)
    reports[source.codes[rows], entity.codes[rows]] = np.column_stack(
        [attribute.codes[rows] for attribute in attributes]
    )
    n_copies = []
    for source_reports in reports:
        n_different = (reports != source_reports).sum(axis=(1, 2))
        n_reported = (np.maximum(reports, source_reports) >= 0).sum(axis=(1, 2))
        n_copies.append(np.sum(n_different <= _MAX_COPY_DIFFERENCE * n_reported))
    return 1 / np.array(n_copies)


def _list_claims(entity: EncodedColumn, source: EncodedColumn, attribute: EncodedColumn) -> _Claims:
    pair_codes = combine_codes(entity.codes, attribute.codes)
    rows = np.flatnonzero((pair_codes >= 0) & (source.codes >= 0))
    return _Claims(rows, entity.codes[rows], source.codes[rows], pair_codes[rows])


def _estimate_truth(all_claims: list[_Claims], weights: np.ndarray) -> list[np.ndarray]:
    """Return the probability that each cell of each attribute is true.

    Expectation-maximization alternates between these and the accuracy of each source.
    """
    sources = np.concatenate([claims.sources for claims in all_claims])
    n_reports = np.bincount(sources, minlength=len(weights))
    accuracies = np.full(len(weights), 0.7)
    for _ in range(_N_ITERATIONS):
        votes = weights * np.log(_N_WRONG_VALUES * accuracies / (1 - accuracies))
        probabilities = [_compute_claim_probabilities(claims, votes) for claims in all_claims]
        n_true = np.bincount(sources, np.concatenate(probabilities), len(weights))
        # The pseudo-counts keep a source with few reports from being certain.
        accuracies = (n_true + 2) / (n_reports + 3)
    return probabilities


def _compute_claim_probabilities(claims: _Claims, votes: np.ndarray) -> np.ndarray:
    """Return the softmax, within each entity, of the votes for each cell's value."""
    log_odds = np.bincount(claims.claims, votes[claims.sources])[claims.claims]
    max_log_odds = np.full(claims.entities.max(initial=0) + 1, -np.inf)
    np.maximum.at(max_log_odds, claims.entities, log_odds)
    odds = np.exp(log_odds - max_log_odds[claims.entities])
    claim_sizes = np.bincount(claims.claims)[claims.claims]
    return odds / np.bincount(claims.entities, odds / claim_sizes)[claims.entities]


def _resolve_conflicts(
    table: EncodedTable,
    dependency: Dependency,
    source: EncodedColumn,
    claims: _Claims,
    probabilities: np.ndarray,
) -> None:
    (entity,) = dependency.determinants
    attribute = dependency.dependent
    rows = claims.rows
    order = np.argsort(probabilities, kind="stable")  # The last assignment to an entity remains.
    true_codes = np.full(len(entity.values) + 1, -1)
    true_codes[claims.entities[order]] = attribute.codes[rows[order]]
    true_probabilities = np.zeros(len(entity.values) + 1)
    true_probabilities[claims.entities[order]] = probabilities[order]
    is_sure = true_probabilities[entity.codes] >= 0.9
    expected = attribute.values[true_codes[entity.codes]]

    is_conflicting = attribute.codes[rows] != true_codes[claims.entities]
    conflict_rows = rows[is_conflicting]
    names = (entity.name, attribute.name)
    support = len(rows) - len(conflict_rows)
    rule = dependency.rule
    table.constraints.append(Constraint("dependency", names, rule, support, len(conflict_rows)))
    correctable_rows = np.flatnonzero(attribute.is_uncorrected & is_sure)
    table.correct_cells(attribute, correctable_rows, expected[correctable_rows], rule)
    texts = zip(
        attribute.format_cells(conflict_rows),
        entity.format_cells(conflict_rows),
        attribute.format_values(expected[conflict_rows]),
        strict=True,
    )
    table.report_cells(
        attribute,
        conflict_rows,
        detector="dependency",
        issue=rule,
        reasons=[
            f"The row breaks the rule {rule}: it has {text}, but for {entity_text} the more "
            f"reliable values of {source.label} give {expected_text}."
            for text, entity_text, expected_text in texts
        ],
        # The model takes the sources for independent, which they are not quite.
        probability=0.95 * (1 - probabilities[is_conflicting]),
        expected=expected[conflict_rows],
        is_sure=is_sure[conflict_rows],
    )
