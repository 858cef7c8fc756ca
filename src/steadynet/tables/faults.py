"""Inject typical data-entry errors into a table or a target, to test robustness to them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.exceptions import InputError
from steadynet.tables.parsing.values import convert_to_numbers
from steadynet.tables.schema.roles import infer_role
from steadynet.utils.dataframes import as_frame, factorize_values
from steadynet.utils.statistics import compute_center_and_scale

FAULT_KINDS = ("decimal up", "decimal down", "code", "other row", "spike", "lost sign")
_MAX_DECIMALS = 8


class Corruption(NamedTuple):
    """A `corrupted` copy of the data, and a boolean `mask` of the values that were changed."""

    corrupted: Any
    mask: Any


def plant_cells(frame: Any, share: float, seed: Any) -> Corruption:
    """Corrupt about the fraction `share` of the numeric cells of `frame`.

    Each fault is one of `FAULT_KINDS`, rounded to the precision of its column, and always changes
    the value. Missing values, IDs and columns with fewer than three unique values are unchanged.

    Returns
    -------
    corrupted, mask : DataFrame
        Both have the index and columns of `frame`.

    Examples
    --------
    >>> corrupted, mask = plant_cells(pd.DataFrame({"size": np.arange(100) / 2}), 0.05, seed=0)
    >>> int(mask["size"].sum())
    5
    """
    _check_share(share)
    original = as_frame(frame)
    corrupted = original.copy()
    rng = np.random.default_rng(seed)
    mask = np.zeros(original.shape, dtype=bool)
    for column_index, (name, values) in enumerate(original.items()):
        is_numeric = values.dtype.kind in "iuf" and infer_role(name, values).kind == "number"
        if is_numeric and values.nunique() > 2:
            corruption = _corrupt_numeric_values(values, share, rng)
            corrupted.isetitem(column_index, corruption.corrupted)
            mask[:, column_index] = corruption.mask
    return Corruption(corrupted, pd.DataFrame(mask, corrupted.index, corrupted.columns))


def plant_targets(y: Any, share: float, seed: Any, *, labels: bool = False) -> Corruption:
    """Corrupt about the fraction `share` of the values of the 1-D target `y`.

    Numbers get the faults of `plant_cells`. With `labels=True`, a row gets a different class.

    Returns
    -------
    corrupted : Series if `y` is one, otherwise ndarray
    mask : ndarray of bool, shape (n_rows,)

    Examples
    --------
    >>> y, mask = plant_targets(["cat", "dog"] * 10, 0.1, seed=0, labels=True)
    >>> int(mask.sum())
    2
    """
    _check_share(share)
    if np.ndim(y) != 1:
        raise InputError(f"y must be one-dimensional; got shape {np.shape(y)}.")
    values = y if isinstance(y, pd.Series) else pd.Series(np.asarray(y))
    corrupt = _corrupt_labels if labels else _corrupt_numeric_values
    corruption = corrupt(values, share, np.random.default_rng(seed))
    if isinstance(y, pd.Series):
        return corruption
    return Corruption(corruption.corrupted.to_numpy(copy=True), corruption.mask)


def _check_share(share: float) -> None:
    # Not `check_number`, which would import scikit-learn just to generate a table.
    if not 0 <= share <= 1:
        raise InputError(f"share must be a number in [0, 1]; got {share}.")


def _sample_mask(is_eligible: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    # Stochastic rounding keeps the expected fraction exact, even for short columns.
    count = int(fraction * is_eligible.sum() + rng.random())
    mask = np.zeros(len(is_eligible), dtype=bool)
    mask[rng.choice(np.flatnonzero(is_eligible), count, replace=False)] = True
    return mask


def _corrupt_labels(values: pd.Series, fraction: float, rng: np.random.Generator) -> Corruption:
    codes, classes = factorize_values(values)
    n_classes = len(classes)
    mask = _sample_mask((codes >= 0) & (n_classes > 1), fraction, rng)
    # Labels are copied from other rows, which preserves the dtype.
    source_rows = np.arange(len(values))
    if mask.any():
        first_row_by_class = np.unique(codes, return_index=True)[1][-n_classes:]
        class_offsets = rng.integers(1, n_classes, mask.sum())
        source_rows[mask] = first_row_by_class[(codes[mask] + class_offsets) % n_classes]
    return Corruption(values.iloc[source_rows].set_axis(values.index), mask)


def _corrupt_numeric_values(
    values: pd.Series, fraction: float, rng: np.random.Generator
) -> Corruption:
    numbers = convert_to_numbers(values).copy()
    is_finite = np.isfinite(numbers)
    mask = _sample_mask(is_finite, fraction, rng)
    if not mask.any():
        return Corruption(values.copy(), mask)
    finite_values = numbers[is_finite]
    originals = numbers[mask]
    is_float32 = str(values.dtype).lower().startswith("float32")
    decimals = count_decimals(finite_values, 1e-7 if is_float32 else 1e-14)
    candidates = _generate_faults(originals, finite_values, decimals, rng)
    if decimals is not None:
        candidates = candidates.round(decimals)
        originals = originals.round(decimals)
    # Select uniformly among the candidates that change the value; 0 times 10, say, does not.
    priorities = rng.random(candidates.shape) + (candidates != originals[:, None])
    numbers[mask] = candidates[np.arange(len(originals)), priorities.argmax(axis=1)]
    corrupted = pd.Series(numbers, index=values.index, name=values.name)
    if values.dtype.kind in "iu" and np.abs(numbers).max() < 2**53:
        corrupted = corrupted.astype(np.int64)
    return Corruption(corrupted, mask)


def _generate_faults(
    originals: np.ndarray, column_values: np.ndarray, decimals: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Return one fault of each of `FAULT_KINDS` for each original, shape (n_faults, n_kinds)."""
    n_faults = len(originals)
    resolution = 0 if decimals is None else 10.0**-decimals
    scale = max(compute_center_and_scale(column_values, "standard").scale, resolution)
    sentinel_digits = max(3, np.ceil(np.log10(np.abs(column_values).max() + 1)) + 1)
    sentinel_value = 10.0**sentinel_digits - 1
    spikes = rng.uniform(5, 15, n_faults) * scale
    if column_values.min() < 0:
        spikes *= rng.choice([-1, 1], n_faults)
    return np.column_stack(
        [
            originals * rng.choice([10, 100], n_faults),
            originals / rng.choice([10, 100], n_faults),
            np.full(n_faults, rng.choice([sentinel_value, -sentinel_value])),
            rng.choice(column_values, n_faults),
            originals + spikes,
            -originals,
        ]
    )


def count_decimals(values: np.ndarray, tolerance: float) -> int | None:
    """Return the number of decimals that the finite `values` are rounded to, or None.

    `tolerance` is the relative error up to which a value counts as rounded.
    """
    sample = values[:: len(values) // 2000 + 1]
    for decimals in range(_MAX_DECIMALS + 1):
        if np.allclose(sample.round(decimals), sample, rtol=tolerance, atol=0):
            return decimals
    return None
