"""Match declared values to float64 cells that were float32, as in a Parquet file."""

from typing import Any

import numpy as np


def add_float32_values(values: np.ndarray) -> np.ndarray:
    """Return `values`, followed by those that differ after a round trip through float32."""
    rounded = _round_to_float32(values)
    return np.concatenate([values, rounded[rounded != values]])


def widen_to_float32(lower: Any, upper: Any) -> tuple[Any, Any]:
    """Return bounds that include their own float32 values. NaN stays NaN."""
    return np.fmin(lower, _round_to_float32(lower)), np.fmax(upper, _round_to_float32(upper))


def _round_to_float32(values: Any) -> np.ndarray:
    """Round `values`, unless the result is a plausible integer, as 10**8 is for 99,999,999."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32).astype(np.float64)
    return np.where((np.abs(rounded) < 2**53) & (rounded == np.floor(rounded)), values, rounded)
