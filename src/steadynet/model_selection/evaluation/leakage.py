"""Detect columns that determine the target, alone or in a short sum or product."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from steadynet.model_selection.evaluation.diagnostic_sample import (
    MIN_SAMPLE_ROWS,
    DiagnosticSample,
    compute_standardized_ranks,
    standardize_columns,
)

# Thresholds on the unexplained fraction of the target's variance: for a possible leak, for a
# certain leak, and for a formula that is exact up to rounding.
POSSIBLE_LEAK_THRESHOLD = 0.1
CERTAIN_LEAK_THRESHOLD = 0.01
EXACT_FORMULA_THRESHOLD = 1e-4
MAX_FORMULA_TERMS = 3
# The trimmed least squares fit retains this fraction of its rows in each of its iterations.
RETAINED_ROW_FRACTION = 0.9
N_TRIMMING_ITERATIONS = 3


class LeakageCandidate(NamedTuple):
    """Columns to ablate. Unless `is_certain`, they leak only if the model's score needs them."""

    columns: tuple[Hashable, ...]
    is_certain: bool


def detect_target_leakage(
    sample: DiagnosticSample, *, is_classification: bool
) -> list[LeakageCandidate]:
    """Return the columns of `sample` that almost determine its target."""
    if len(sample.target) < MIN_SAMPLE_ROWS or not np.ptp(sample.target):
        return []
    candidate = _find_single_column_leaks(sample, is_classification)
    if candidate is not None and candidate.is_certain:
        return [candidate]
    formula_columns = [] if is_classification else _find_formula_columns(sample)
    if formula_columns:
        return [LeakageCandidate((column,), is_certain=True) for column in formula_columns]
    return [] if candidate is None else [candidate]


def _find_single_column_leaks(
    sample: DiagnosticSample, is_classification: bool
) -> LeakageCandidate | None:
    """Return the columns that each explain almost all of the target, as one candidate."""
    # Shuffle, so that the order of tied values is independent of the row order.
    order = np.random.default_rng(0).permutation(len(sample.target))
    features = sample.features[order]
    target = sample.target[order]
    if not is_classification:
        target = compute_standardized_ranks(target)[:, 0]

    unexplained = {}
    for values, column, kind in zip(features.T, sample.columns, sample.kinds, strict=True):
        # A date predicts any smooth time series, so only its missingness counts as leakage.
        predictor = np.isnan(values) if kind == "date" else values
        unexplained[column] = _estimate_unexplained_fraction(predictor, target, is_classification)
    columns = tuple(
        column for column, fraction in unexplained.items() if fraction < POSSIBLE_LEAK_THRESHOLD
    )
    if not columns:
        return None
    return LeakageCandidate(columns, is_certain=min(unexplained.values()) < CERTAIN_LEAK_THRESHOLD)


def _estimate_unexplained_fraction(
    values: np.ndarray, target: np.ndarray, is_classification: bool
) -> float:
    """Return the target's variation between rows adjacent in `values`, relative to random pairs.

    Like one minus Chatterjee's coefficient, this measures nonlinear dependence too. `target`
    holds class indices or standardized ranks.
    """
    order = np.argsort(values, kind="stable")
    sorted_values = values[order]
    differences = np.diff(target[order])
    is_tied_pair = (sorted_values[1:] == sorted_values[:-1]) | np.isnan(sorted_values[:-1])
    has_tied_neighbor = np.r_[is_tied_pair, False] | np.r_[False, is_tied_pair]
    # In a discrete column, the differences between distinct values would only add noise.
    if np.mean(has_tied_neighbor) > 0.9:
        differences = differences[is_tied_pair]
    if is_classification:
        gini_impurity = 1 - np.sum((np.bincount(target) / len(target)) ** 2)
        return float(np.mean(differences != 0) / gini_impurity)
    return float(np.mean(differences**2) / 2)


def _find_formula_columns(sample: DiagnosticSample) -> list[Hashable]:
    """Return the numeric columns of which the target is a weighted sum, or else a product."""
    numeric_indices = np.flatnonzero(sample.kinds == "number")
    values = np.column_stack([sample.features[:, numeric_indices], sample.target])
    term_indices = _find_linear_terms(values)
    if not term_indices:
        term_indices = _find_linear_terms(np.log(np.where(values > 0, values, np.nan)))
    return [sample.columns[numeric_indices[index]] for index in term_indices]


def _find_linear_terms(values: np.ndarray) -> list[int]:
    """Return the indices of the few columns of which the last column is a linear function.

    The fit must be exact, or nearly exact with large coefficients that cancel each other.
    """
    is_finite = np.isfinite(values)
    usable_indices = np.flatnonzero(is_finite.mean(axis=0) > 0.9)
    rows = values[is_finite[:, usable_indices].all(axis=1)][:, usable_indices]
    n_usable = len(usable_indices)
    target_index = values.shape[1] - 1
    if n_usable < 2 or usable_indices[-1] != target_index or len(rows) < 5 * n_usable:
        return []

    # Outliers would mask the formula. Drop the rows with the most extreme values, and then after
    # each fit the rows with the largest residuals.
    low, high = np.quantile(rows, [0.05, 0.95], axis=0)
    is_extreme = (high > low) & (np.abs(rows - (low + high) / 2) > 2 * (high - low))
    order = np.argsort(is_extreme.sum(axis=1), kind="stable")
    for _ in range(N_TRIMMING_ITERATIONS):
        rows = rows[order[: int(RETAINED_ROW_FRACTION * len(rows))]]
        standardized = standardize_columns(rows)
        correlations = standardized.T @ standardized / len(rows)
        precision = np.linalg.inv(correlations[:-1, :-1] + 1e-10 * np.eye(n_usable - 1))
        coefficients = precision @ correlations[:-1, -1]
        squared_residuals = (standardized[:, :-1] @ coefficients - standardized[:, -1]) ** 2
        order = np.argsort(squared_residuals)

    mse = squared_residuals.mean()
    # The increase in MSE if each column were removed from the fit.
    removal_costs = coefficients**2 / np.diag(precision)
    terms = np.flatnonzero(removal_costs > max(20 * mse, EXACT_FORMULA_THRESHOLD))
    # A suppressor contributes far more than its marginal correlation with the target implies.
    is_suppressor = removal_costs[terms] > 3 * correlations[terms, -1] ** 2
    has_canceling_terms = (is_suppressor & (np.abs(coefficients[terms]) > 2)).any()
    is_formula = mse < EXACT_FORMULA_THRESHOLD or (
        mse < CERTAIN_LEAK_THRESHOLD and has_canceling_terms
    )
    if is_formula and len(terms) <= MAX_FORMULA_TERMS:
        return usable_indices[terms].tolist()
    return []
