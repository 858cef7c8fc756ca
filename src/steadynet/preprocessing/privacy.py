"""The rule that a fitted model holds no training value that few rows support."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadynet.preprocessing.value_counts import ValueCounts, count_unique_values
from steadynet.tables.schema import Schema

# A cell value or a per-category statistic is stored only if this many rows support it.
MIN_SUPPORT = 5
# Where rows are sparse, a value moves by at most this fraction of its distance from the center.
MAX_RELATIVE_STEP = 0.25


def pool_rare_categories(schema: Schema) -> Schema:
    """Return `schema` without the categories of fewer than `MIN_SUPPORT` rows.

    They are then extracted as unknown, like the categories that training did not contain.
    """
    features = []
    for feature in schema.categorical_features:
        # Categories are ordered by decreasing count.
        n_supported = sum(count >= MIN_SUPPORT for count in feature.counts)
        features.append(
            feature._replace(
                categories=feature.categories[:n_supported], counts=feature.counts[:n_supported]
            )
        )
    return replace(schema, categorical_features=features)


def needs_exact_range(coder: Any) -> bool:
    """Return whether the output of a `ColumnCoder` depends on the exact minimum and maximum."""
    return bool(coder.scaling == "minmax" or coder.beyond != "pass")


def round_coder_statistics(coder: Any, table: Any) -> None:
    """Round in place the limits and medians of a `ColumnCoder` that was fitted on `table`."""
    for index, column in enumerate(coder.schema_.extract(table).numeric_features.T):
        value_counts = count_unique_values(column)
        limits = round_range([coder.data_min_[index], coder.data_max_[index]], value_counts)
        coder.data_min_[index], coder.data_max_[index] = limits
        if coder.scaling == "robust":
            (median,) = round_rare_values(coder.center_[[index]], value_counts)
            coder.center_[index] = coder.fill_values_[index] = median


def round_rare_values(values: np.ndarray, column: np.ndarray | ValueCounts) -> np.ndarray:
    """Round each of `values` that fewer than `MIN_SUPPORT` cells of `column` equal.

    The grid step is about the width of the `MIN_SUPPORT` nearest cells, so dense regions keep
    their resolution. Rounding is equivariant to a change of unit. Values that are close may become
    equal or change order, so pass edges through `np.unique`. Non-finite values are unchanged.

    Examples
    --------
    >>> column = np.r_[np.zeros(5), np.arange(1, 50) ** 2.0]
    >>> zero, rounded = round_rare_values(np.array([0.0, 900.0]), column)
    >>> bool(zero == 0), bool(rounded in column), bool(abs(rounded - 900) < 200)
    (True, False, True)
    """
    return _round_to_grid(values, column, lambda steps: np.floor(steps) + 0.5)


def round_range(limits: ArrayLike, column: np.ndarray | ValueCounts) -> np.ndarray:
    """Return `limits`, a lower and an upper one, rounded outwards as in `round_rare_values`."""
    lower, upper = np.asarray(limits)
    rounded_lower = _round_to_grid(np.array([lower]), column, lambda steps: np.floor(steps) - 0.25)
    rounded_upper = _round_to_grid(np.array([upper]), column, lambda steps: np.floor(steps) + 1.25)
    return np.r_[np.minimum(rounded_lower, lower), np.maximum(rounded_upper, upper)]


def _round_to_grid(
    values: np.ndarray,
    column: np.ndarray | ValueCounts,
    round_steps: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    uniques, counts = column if isinstance(column, ValueCounts) else count_unique_values(column)
    rounded = np.array(values, np.float64)
    if not len(uniques):
        return rounded
    indices = np.minimum(np.searchsorted(uniques, rounded), len(uniques) - 1)
    is_supported = (uniques[indices] == rounded) & (counts[indices] >= MIN_SUPPORT)
    is_rare = np.isfinite(rounded) & ~is_supported

    # The grid is anchored on the central distinct values, which no extreme value affects.
    central_values = uniques[len(uniques) // 4 : len(uniques) - len(uniques) // 4]
    center = central_values.mean() if len(uniques) > 1 else 0.0
    # The irrational factor keeps grid points off regularly spaced cell values.
    unit = (np.ptp(central_values) or 1.0) / np.sqrt(3)

    cumulative_counts = np.cumsum(counts)
    max_first_rank = max(cumulative_counts[-1] - MIN_SUPPORT, 0)
    first_ranks = np.clip(cumulative_counts[indices[is_rare]] - 3, 0, max_first_rank)
    last_ranks = np.minimum(first_ranks + MIN_SUPPORT, cumulative_counts[-1]) - 1
    first_values = uniques[np.searchsorted(cumulative_counts, first_ranks, "right")]
    last_values = uniques[np.searchsorted(cumulative_counts, last_ranks, "right")]

    distances = rounded[is_rare] - center
    max_widths = MAX_RELATIVE_STEP * np.maximum(np.abs(distances), unit)
    widths = last_values - first_values
    widths = np.where(widths > 0, np.minimum(widths, max_widths), max_widths)
    # The offset keeps a width of exactly 2**k units off the boundary between two exponents.
    exponents = np.floor(np.log2(widths) - np.log2(unit) + 0.3)
    steps = np.exp2(exponents + np.log2(unit))
    # The offset keeps the center itself, which can be a cell value, off a boundary too.
    rounded[is_rare] = center + steps * round_steps(distances / steps + 1e-6)
    return rounded
