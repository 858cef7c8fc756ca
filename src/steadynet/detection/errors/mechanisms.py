"""The known error mechanisms, and the evidence for them in the digits of a value."""

from typing import Any, NamedTuple

import numpy as np

# Twice the relative rounding error of float32, so that float32 input gives the same results.
_RELATIVE_TOLERANCE = 1.2e-7
_MAX_DECIMALS = 9
# A few values with more decimals, such as imputed means, do not change a column's precision.
_MIN_ROUNDED_FRACTION = 0.9
_MAX_SAMPLE_SIZE = 1000


class Mechanism(NamedTuple):
    """An invertible error: ``recorded = factor * true + offset``."""

    name: str
    factor: float
    offset: float = 0.0

    def undo(self, values: Any) -> Any:
        """Return the true values that this mechanism turns into `values`."""
        return (values - self.offset) / self.factor


def _make_conversions(
    unit: str, other_unit: str, factor: float, offset: float = 0.0
) -> list[Mechanism]:
    """Return both directions of the conversion ``other_unit = factor * unit + offset``."""
    return [
        Mechanism(f"in {other_unit} instead of {unit}", factor, offset),
        Mechanism(f"in {unit} instead of {other_unit}", 1 / factor, -offset / factor),
    ]


COMMON_MECHANISMS = (
    *(Mechanism(f"multiplied by {factor:,}", factor) for factor in (10, 100, 1000)),
    *(Mechanism(f"divided by {factor:,}", 1 / factor) for factor in (10, 100, 1000)),
    Mechanism("of the wrong sign", -1),
)
UNIT_MECHANISMS = (
    *_make_conversions("miles", "kilometers", 1.609344),
    *_make_conversions("kilograms", "pounds", 2.2046226),
    *_make_conversions("inches", "centimeters", 2.54),
    *_make_conversions("meters", "feet", 3.2808399),
    *_make_conversions("square meters", "square feet", 10.763910),
    *_make_conversions("years", "months", 12),
    *_make_conversions("hours", "minutes", 60),
    *_make_conversions("Celsius", "Fahrenheit", 1.8, 32),
)
MECHANISMS = (*COMMON_MECHANISMS, *UNIT_MECHANISMS)
# The exchange of two cells of a row is no function of one value, so it is not a `Mechanism`.
SWAP_INDEX = len(MECHANISMS)
MECHANISM_NAMES = (*(mechanism.name for mechanism in MECHANISMS), "swapped with another column")
NO_MECHANISM = -1


def is_multiple(values: Any, step: Any) -> Any:
    """Return whether each value is a multiple of `step`. Both are arrays or symbolic tensors.

    Examples
    --------
    >>> is_multiple(np.array([12.0, 12.3], np.float32), 10 * 0.1).tolist()
    [True, False]
    """
    ratios = values / step
    return np.abs(ratios - np.rint(ratios)) <= _RELATIVE_TOLERANCE * np.abs(ratios)


def estimate_precision(values: np.ndarray) -> float:
    """Return the largest power of ten that most nonzero `values` are multiples of, or 0.

    Examples
    --------
    >>> estimate_precision(np.array([0.0, 1.25, 3.1, np.nan]))
    0.01
    """
    values = values[np.isfinite(values) & (values != 0)]
    if not len(values):
        return 0.0
    sample = values[:: len(values) // _MAX_SAMPLE_SIZE + 1]
    magnitude = np.floor(np.log10(np.median(np.abs(sample))))
    # With more than 6 significant digits, the tolerance makes any value a multiple.
    exponents = np.arange(magnitude, max(magnitude - 6, -_MAX_DECIMALS - 1), -1)
    steps = 10.0**exponents
    is_rounded = is_multiple(sample[:, None], steps).mean(axis=0) >= _MIN_ROUNDED_FRACTION
    return float(steps[is_rounded.argmax()]) if is_rounded.any() else 0.0
