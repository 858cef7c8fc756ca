"""A robust search for linear relations with small integer coefficients between columns."""

from collections.abc import Iterator

import numpy as np

_MAX_PREDICTORS = 24
_N_TRIMMING_STEPS = 4
_RETAINED_SHARE = 0.7
# Median absolute residuals, in units of the target's scale, before and after trimming.
_MAX_INITIAL_RESIDUAL = 0.25
_MAX_TRIMMED_RESIDUAL = 0.03
_MIN_ROWS_PER_COLUMN = 3
_MIN_ROWS = 20


def generate_integer_relations(sample: np.ndarray, max_coefficient: int) -> Iterator[np.ndarray]:
    """Yield integer vectors `c` for which `sample @ c` is nearly constant in most rows.

    Each column is regressed on the earlier ones that no relation explains, by least trimmed
    squares. `sample` may hold NaN. The caller must verify each vector on the full table.

    Examples
    --------
    >>> sample = np.random.default_rng(0).normal(size=(50, 4))
    >>> sample[:, 3] = sample[:, 0] + sample[:, 2]
    >>> [vector.tolist() for vector in generate_integer_relations(sample, 1)]
    [[1, 0, 1, -1]]
    """
    is_missing = ~np.isfinite(sample)
    remaining = np.flatnonzero((~is_missing).sum(axis=0) >= _MIN_ROWS)
    while len(remaining) > 1:
        columns = _select_complete_columns(is_missing, remaining)
        complete = sample[np.ix_(~is_missing[:, columns].any(axis=1), columns)]
        for coefficients in _generate_complete_relations(complete, max_coefficient):
            vector = np.zeros(sample.shape[1], dtype=np.int64)
            vector[columns] = coefficients
            yield vector
        remaining = np.setdiff1d(remaining, columns)


def _select_complete_columns(is_missing: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return as many of `columns` as leave enough rows in which none of them is missing."""
    is_complete = np.ones(len(is_missing), dtype=bool)
    selected: list[int] = []
    for column in columns[np.argsort(is_missing[:, columns].sum(axis=0), kind="stable")]:
        is_still_complete = is_complete & ~is_missing[:, column]
        if is_still_complete.sum() >= max(_MIN_ROWS, _MIN_ROWS_PER_COLUMN * len(selected)):
            is_complete = is_still_complete
            selected.append(column)
    return np.sort(selected)


def _generate_complete_relations(sample: np.ndarray, max_coefficient: int) -> Iterator[np.ndarray]:
    centered = sample - np.median(sample, axis=0)
    scales = np.quantile(np.abs(centered), 0.8, axis=0)
    scales = np.where(scales > 0, scales, np.abs(centered).mean(axis=0))
    varying_columns = np.flatnonzero((scales > 0) & np.isfinite(scales))
    standardized = centered / np.where(scales > 0, scales, 1)
    design = np.column_stack([np.nan_to_num(standardized), np.ones(len(sample))])
    # Scaling a row keeps its linear relations, and bounds the leverage of a gross error.
    design /= np.maximum(np.abs(design).max(axis=1, keepdims=True) / 3, 1)
    gram = design.T @ design + 1e-9 * len(design) * np.eye(design.shape[1])
    intercept = sample.shape[1]
    basis: list[int] = []
    # A total is larger than its terms, so it comes after them.
    magnitudes = np.abs(sample[:, varying_columns]).mean(axis=0)
    targets = varying_columns[np.argsort(magnitudes, kind="stable")]
    is_candidate = _screen_targets(design, gram, np.append(intercept, targets))[1:]
    for target, is_target_candidate in zip(targets, is_candidate, strict=True):
        if not is_target_candidate:
            basis.append(target)
            continue
        predictors = np.array([*basis, intercept])
        initial_weights = np.linalg.solve(
            gram[np.ix_(predictors, predictors)], gram[predictors, target]
        )
        weights = _refine_weights(design[:, predictors], design[:, target], initial_weights)
        coefficients = np.zeros(sample.shape[1])
        if weights is not None:
            coefficients[basis] = weights[:-1] * scales[target] / scales[basis]
        coefficients[target] = -1
        # The target of a relation such as a = b / c**2 may be the squared column.
        for multiple in range(1, max_coefficient + 1):
            rounded = np.rint(multiple * coefficients)
            residuals = centered @ rounded / (multiple * scales[target])
            is_exact = np.median(np.abs(residuals - np.median(residuals))) < _MAX_TRIMMED_RESIDUAL
            if (
                is_exact
                and np.count_nonzero(rounded) > 1
                and np.abs(rounded).max() <= max_coefficient
            ):
                yield rounded.astype(np.int64)
                break
        else:
            basis.append(target)


def _screen_targets(design: np.ndarray, gram: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Flag the columns, in `order`, that the earlier ones fit exactly or except for outliers."""
    # One Cholesky factorization gives the residuals of all these regressions.
    factor = np.linalg.cholesky(gram[np.ix_(order, order)])
    residuals = np.linalg.solve(factor, design[:, order].T) * np.diag(factor)[:, None]
    medians = np.median(np.abs(residuals), axis=1)
    # The ratio is 0.67 for normal residuals.
    has_outliers = medians < 0.55 * np.sqrt(np.mean(residuals**2, axis=1))
    return medians < np.where(has_outliers, _MAX_INITIAL_RESIDUAL, _MAX_TRIMMED_RESIDUAL)


def _refine_weights(
    design: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> np.ndarray | None:
    """Refit the largest `weights` on the rows that they fit best. None means a bad fit."""
    residuals = np.abs(design @ weights - target)
    if len(weights) < 2:
        return None
    selected = np.union1d(np.argsort(-np.abs(weights))[:_MAX_PREDICTORS], [len(weights) - 1])
    design = design[:, selected]
    for _ in range(_N_TRIMMING_STEPS):
        rows = np.argsort(residuals)[: int(_RETAINED_SHARE * len(residuals))]
        retained = design[rows]
        gram = retained.T @ retained + 1e-10 * len(rows) * np.eye(len(selected))
        selected_weights = np.linalg.solve(gram, retained.T @ target[rows])
        residuals = np.abs(design @ selected_weights - target)
    if np.median(residuals) > _MAX_TRIMMED_RESIDUAL:
        return None
    refined_weights = np.zeros(len(weights))
    refined_weights[selected] = selected_weights
    return refined_weights
