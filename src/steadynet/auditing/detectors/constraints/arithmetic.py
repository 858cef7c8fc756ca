"""Sums, products and ratios that hold between numeric columns, up to their rounding."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from steadynet.auditing.detectors.constraints.relation_search import generate_integer_relations
from steadynet.auditing.detectors.constraints.violations import (
    ConstraintCheck,
    score_numeric_corrections,
)
from steadynet.auditing.detectors.encoded_table import EncodedColumn, EncodedTable
from steadynet.auditing.detectors.grouping import (
    compute_collision_rate,
    is_predicted_by_another_column,
    sample_rows,
)
from steadynet.auditing.messages import format_value

_MAX_SAMPLED_ROWS = 800
_MAX_RELATIONS = 50
_MIN_SUPPORT = 20
_MAX_VIOLATION_RATE = 0.12
# Two columns that are usually equal or proportional, such as billed and paid, often differ validly.
_MAX_TWO_COLUMN_VIOLATION_RATE = 0.01
# The limit for a fixed rate, such as a tax, whose violations follow no rule of their own.
_MAX_SCATTERED_VIOLATION_RATE = 0.05
# The relative error of float32, with a margin.
_RELATIVE_TOLERANCE = 5e-7


@dataclass(frozen=True)
class Relation:
    """`sum(coefficients * values) == constant`, of the values' logarithms if `is_product`.

    The last column has a negative coefficient and is the result. `half_units` is the rounding
    error that each column contributes.
    """

    columns: list[EncodedColumn]
    coefficients: np.ndarray
    is_product: bool
    constant: float
    half_units: np.ndarray

    def compute_residuals(self, values: np.ndarray) -> np.ndarray:
        """Return each row's residual, from `values` of shape (n_rows, n_columns), or NaN."""
        return _transform_values(values, self.is_product) @ self.coefficients - self.constant

    def compute_tolerances(self, values: np.ndarray) -> np.ndarray:
        """Return the largest residual that rounding explains in each row."""
        magnitudes = np.abs(values)
        if self.is_product:
            errors = -np.log1p(-np.minimum(self.half_units / magnitudes, 0.9)) + _RELATIVE_TOLERANCE
        else:
            is_integer = (values == np.rint(values)) & (magnitudes < 2**53)
            errors = self.half_units + magnitudes * np.where(is_integer, 1e-15, _RELATIVE_TOLERANCE)
        return errors @ np.abs(self.coefficients)

    def solve_for_column(self, values: np.ndarray, index: int) -> np.ndarray:
        """Return the value of column `index` that satisfies the relation in each row."""
        neutral_values = values.copy()
        neutral_values[:, index] = 1 if self.is_product else 0
        solution = -self.compute_residuals(neutral_values) / self.coefficients[index]
        return np.exp(solution) if self.is_product else solution


class _Solution(NamedTuple):
    """A column's rounded solutions, and whether each satisfies the relation and no other does."""

    values: np.ndarray
    is_feasible: np.ndarray
    is_unique: np.ndarray


def check_arithmetic(table: EncodedTable) -> Iterator[ConstraintCheck]:
    """Learn the sums and products, and verify them on all rows."""
    related_columns = set()
    for relation in generate_relations(table):
        is_new = frozenset(relation.columns) not in related_columns
        if is_new and (check := _check_relation(table, relation)):
            related_columns.add(frozenset(relation.columns))
            yield check


def generate_relations(table: EncodedTable) -> Iterator[Relation]:
    """Yield the sums, then the products, that hold in most rows of a sample."""
    columns = [
        column for column in table.columns if column.role == "number" and len(column.values) > 2
    ]
    if len(columns) < 2 or table.n_rows < _MIN_SUPPORT:
        return
    rows = sample_rows(table.n_rows, _MAX_SAMPLED_ROWS)
    sample = np.column_stack([column.get_numbers(rows) for column in columns])
    for is_product in (False, True):
        transformed = _transform_values(sample, is_product)
        vectors = list(generate_integer_relations(transformed, 2 if is_product else 1))
        for vector in _sparsify_vectors(vectors[:_MAX_RELATIONS]):
            if not is_product:
                vector = _add_sparse_terms(vector, sample)
            if relation := _fit_relation(columns, vector, sample, is_product):
                yield relation


def _transform_values(values: np.ndarray, is_product: bool) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan)) if is_product else values


def _sparsify_vectors(vectors: list[np.ndarray]) -> list[np.ndarray]:
    """Substitute relations into each other while that removes terms, as a subtotal does."""
    for _ in range(3):
        for first, second in permutations(range(len(vectors)), 2):
            for combined in (vectors[first] + vectors[second], vectors[first] - vectors[second]):
                is_sparser = 1 < np.count_nonzero(combined) < np.count_nonzero(vectors[first])
                if is_sparser and np.abs(combined).max() <= np.abs(vectors[first]).max():
                    vectors[first] = combined
    return vectors


def _add_sparse_terms(vector: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Add the terms that are 0 in most rows, which the trimmed regression cannot see."""
    while True:
        residuals = sample[:, vector != 0] @ vector[vector != 0]
        residuals -= np.nanmedian(residuals)
        gains = [
            np.isclose(residuals[:, None], -sign * sample, rtol=1e-6).sum(axis=0)
            for sign in (1, -1)
        ] - np.isclose(residuals, 0).sum()
        gains[:, vector != 0] = 0
        sign_index, index = np.unravel_index(gains.argmax(), gains.shape)
        if gains.max() <= 0:
            return vector
        vector = vector.copy()
        vector[index] = (1, -1)[sign_index]


def _fit_relation(
    columns: list[EncodedColumn], vector: np.ndarray, sample: np.ndarray, is_product: bool
) -> Relation | None:
    """Choose the result column, the constant and the least rounding that fits `sample`."""
    indices = np.flatnonzero(vector)
    # The result is the only column on its side of the equation, or else the last column.
    signs = np.sign(vector[indices])
    is_alone = np.array([(signs == sign).sum() == 1 for sign in signs])
    result = indices[is_alone][-1] if is_alone.any() else indices[-1]
    indices = np.append(indices[indices != result], result)
    coefficients = vector[indices] * -np.sign(vector[result])
    values = sample[:, indices]
    values = values[np.isfinite(_transform_values(values, is_product)).all(axis=1)]
    if len(values) < _MIN_SUPPORT:
        return None
    columns = [columns[index] for index in indices]
    decimals = [column.decimals for column in columns]
    half_units = np.array([0 if count is None else 0.5 * 10.0**-count for count in decimals])
    median = float(np.median(_transform_values(values, is_product) @ coefficients))
    constants = [0.0, median]
    if is_product:
        constants[1:1] = [np.log(float(f"{np.exp(sign * median):.2e}")) * sign for sign in (1, -1)]
    # In order: exact; one rounded column; exact integers; every column rounded.
    roundings = [
        0 * half_units,
        *np.diag(half_units)[::-1],
        half_units * (half_units < 0.5),
        half_units,
    ]
    relations = [
        Relation(columns, coefficients, is_product, constant, rounding)
        for constant in constants
        for rounding in roundings
    ]
    supports = np.array(
        [
            np.sum(
                np.abs(relation.compute_residuals(values)) <= relation.compute_tolerances(values)
            )
            for relation in relations
        ]
    )
    is_supported = supports >= (1 - _MAX_VIOLATION_RATE) * len(values)
    if not is_supported.any():
        return None
    # Half a unit of a factor such as a quantity would hide most errors, so it is the last resort.
    has_exact_factors = np.array([(item.half_units[:-1] < 0.5).all() for item in relations])
    if is_product and (is_supported & has_exact_factors).any():
        supports *= has_exact_factors
    return relations[np.argmax(supports >= supports.max() - len(values) // 200)]


def _check_relation(table: EncodedTable, relation: Relation) -> ConstraintCheck | None:
    values = np.column_stack([column.get_numbers() for column in relation.columns])
    residuals = np.abs(relation.compute_residuals(values))
    tolerances = relation.compute_tolerances(values)
    is_satisfied = residuals <= tolerances
    is_violated = residuals > 2 * tolerances
    # A row of zeros satisfies any sum, and a wide tolerance admits any row.
    medians = np.nanmedian(values[:: table.n_rows // _MAX_SAMPLED_ROWS + 1], axis=0)
    n_informative = np.sum(is_satisfied & ((values != medians).sum(axis=1) > 1))
    spread = np.nanstd(_transform_values(values[is_satisfied, -1], relation.is_product))
    if n_informative < _MIN_SUPPORT or np.median(tolerances[is_satisfied]) > 0.2 * spread:
        return None
    violation_rate = is_violated.sum() / (n_informative + is_violated.sum())
    max_rate = _MAX_VIOLATION_RATE
    if len(relation.columns) == 2:
        is_scattered = _has_scattered_violations(relation, values, is_violated)
        max_rate = _MAX_SCATTERED_VIOLATION_RATE if is_scattered else _MAX_TWO_COLUMN_VIOLATION_RATE
    # Residuals that extend continuously beyond the tolerance show an approximate relation.
    n_marginal = np.sum(~is_satisfied & (residuals <= 4 * tolerances))
    if violation_rate > max_rate:
        return None
    # Frequent exceptions that a column predicts, such as one customer's discount, are valid.
    is_frequent = violation_rate > max_rate / 10
    if is_frequent and is_predicted_by_another_column(table, is_violated, relation.columns):
        return None
    probability = (
        0.99 - violation_rate / 2 - 0.5 * max(n_marginal - 1, 0) / max(is_violated.sum(), 1)
    )

    rule = _format_relation(relation)
    for index, column in enumerate(relation.columns):
        rows = np.flatnonzero(column.is_uncorrected)
        solution = _solve_and_round(relation, values[rows], index)
        is_sure = solution.is_unique & (probability >= 0.9)
        table.correct_cells(column, rows[is_sure], solution.values[is_sure], rule)
    rows = np.flatnonzero(is_violated)
    solutions = [
        _solve_and_round(relation, values[rows], index) for index in range(values.shape[1])
    ]
    log_odds = [
        score_numeric_corrections(column, column.get_numbers(rows), solution.values)
        - 5 * ~solution.is_feasible
        for column, solution in zip(relation.columns, solutions, strict=True)
    ]
    result = relation.columns[-1]
    texts = zip(result.format_cells(rows), result.format_values(solutions[-1].values), strict=True)
    is_ratio = (relation.coefficients[:-1] < 0).any() or len(relation.columns) == 2
    return ConstraintCheck(
        kind=("ratio" if is_ratio else "product") if relation.is_product else "sum",
        detector="arithmetic",
        rule=rule,
        columns=relation.columns,
        is_satisfied=is_satisfied,
        rows=rows,
        details=[f"{result.label} is {text}, but the others give {other}" for text, other in texts],
        probability=probability,
        log_odds=np.array(log_odds),
        corrections={
            column: np.where(solution.is_unique, solution.values, np.nan)
            for column, solution in zip(relation.columns, solutions, strict=True)
        },
    )


def _has_scattered_violations(
    relation: Relation, values: np.ndarray, is_violated: np.ndarray
) -> bool:
    """Return whether the violations of a ratio other than 1 show no second rate, fee or bracket."""
    if not (relation.is_product and relation.constant and is_violated.any()):
        return False
    violations = values[is_violated]
    residuals = relation.compute_residuals(violations).round(3)
    for column in (residuals, *violations.T):
        if compute_collision_rate(np.unique(column, return_counts=True)[1]) > 0.1:
            return False
    # A bracket, a floor or a cap puts the violations at one end of both columns.
    ranks = np.mean(values[~np.isnan(values).any(axis=1)] < np.median(violations, axis=0), axis=0)
    return bool((np.abs(ranks - 0.5) < 0.35).any())


def _solve_and_round(relation: Relation, values: np.ndarray, index: int) -> _Solution:
    decimals = relation.columns[index].decimals
    solution = relation.solve_for_column(values, index)
    unit = 1e-5 * np.abs(solution) if decimals is None else 10.0**-decimals
    if decimals is not None:
        solution = solution.round(decimals)

    def flag_satisfying(candidates: np.ndarray) -> np.ndarray:
        trial = values.copy()
        trial[:, index] = candidates
        return np.abs(relation.compute_residuals(trial)) <= relation.compute_tolerances(trial)

    is_feasible = flag_satisfying(solution)
    has_alternative = flag_satisfying(solution + unit) | flag_satisfying(solution - unit)
    return _Solution(solution, is_feasible, is_feasible & ~has_alternative)


def _format_relation(relation: Relation) -> str:
    """Format a relation as an equation, such as `"total" = "net" + "tax"`."""
    operators = {True: " * ", False: " / "} if relation.is_product else {True: " + ", False: " - "}
    labels = [
        column.label + (f"^{abs(coefficient)}" if abs(coefficient) > 1 else "")
        for column, coefficient in zip(relation.columns, relation.coefficients, strict=True)
    ]
    terms = list(zip(relation.coefficients[:-1] > 0, labels, strict=False))
    if relation.constant:
        constant = np.exp(-relation.constant) if relation.is_product else abs(relation.constant)
        is_positive = relation.is_product or relation.constant < 0
        terms.append((is_positive, format_value(float(f"{constant:.6g}"))))
    if not any(is_positive for is_positive, _ in terms):
        terms.append((True, "1" if relation.is_product else "0"))
    terms.sort(key=lambda term: not term[0])
    expression = "".join(operators[bool(is_positive)] + label for is_positive, label in terms)
    return f"{labels[-1]} = {expression[3:]}"
