"""Validation of `exposure`: the time at risk, or other size, that a target is proportional to."""

from typing import Any

import numpy as np
import pandas as pd

from steadynet.exceptions import InputError
from steadynet.preprocessing.target import resolve_column
from steadynet.tables.parsing.values import convert_to_numbers


def resolve_exposure(exposure: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return one non-negative number per row, given values, one number or a column name."""
    if np.isscalar(exposure) and not isinstance(exposure, str):
        exposure = np.full(len(frame), exposure)
    column = resolve_column("exposure", exposure, frame)
    values = convert_to_numbers(column)
    is_valid = np.isfinite(values) & (values >= 0)
    if not is_valid.all():
        index = is_valid.argmin()
        raise InputError(
            f"exposure is {column.iloc[index]} at row {frame.index[index]}. It must be a finite, "
            "non-negative number. Correct the value or drop the row."
        )
    return values


def check_exposure_of_target(exposure: np.ndarray, target: pd.Series, is_used: np.ndarray) -> None:
    """Raise unless the rows `is_used` have some exposure, and all their non-zero targets do."""
    is_impossible = is_used & (exposure == 0) & (np.abs(convert_to_numbers(target)) > 0)
    if is_impossible.any():
        index = is_impossible.argmax()
        raise InputError(
            f"exposure is 0 at row {target.index[index]}, but the target is {target.iloc[index]}. "
            "A non-zero target needs a positive exposure. Correct the value or drop the row."
        )
    if not exposure[is_used].any():
        raise InputError("exposure is 0 in every row. Pass a positive exposure.")
