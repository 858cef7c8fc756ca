"""Convert between the spellings and magnitudes of common units."""

from functools import lru_cache
from typing import Any

import numpy as np

# The pseudo-unit of a column in which 0.12 means 12%.
FRACTION = "fraction"
# For each quantity, the size of each unit by its spellings. A final "s" or "." is optional.
_QUANTITIES: tuple[dict[str, float], ...] = (
    {"% pct percent": 1, "‰": 0.1, FRACTION: 100},
    {"μg": 1e-6, "mg": 1e-3, "g gm gram": 1, "kg kilo kilogram": 1e3, "t tonne": 1e6}
    | {"oz ounce": 28.349523125, "lb pound": 453.59237},
    {"mm": 1, "cm": 10, "m meter metre": 1e3, "km kilometer kilometre": 1e6}
    | {"in inch inches": 25.4, "ft foot feet": 304.8, "yd yard": 914.4, "mi mile": 1_609_344},
    {"m2 m^ m^2 sqm": 1, "ha": 1e4, "km2 km^": 1e6, "sqft ft2 ft^": 0.09290304, "acre": 4046.856},
    {"ml cc": 1, "cl": 10, "dl": 100, "l liter litre": 1e3},
    {"ms": 1e-3, "s sec second": 1, "m min minute": 60, "h hr hour": 3600}
    | {"d day": 86_400, "wk week": 604_800},
    {"mo month": 1, "y yr year": 12},
    {"km/h kmh kph": 1, "m/s": 3.6, "mph": 1.609344},
    {"mW": 1e-3, "W": 1, "kW": 1e3, "MW": 1e6, "hp bhp": 745.69987},
    {"Wh": 1, "kWh": 1e3, "MWh": 1e6},
    {"Hz": 1, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9},
    {"KB": 1, "MB": 1e3, "GB": 1e6, "TB": 1e9},
    {"1": 1, "K thousand": 1e3, "lakh": 1e5, "M million": 1e6, "crore": 1e7, "bn billion": 1e9},
    *(
        {names: 1, f"{names[0]}K": 1e3, f"{names[0]}M": 1e6, f"{names[0]}B {names[0]}bn": 1e9}
        for names in ("$ US$ USD", "€ EUR euro", "£ GBP")
    ),
)


def _normalize_unit(unit: str) -> str:
    """Drop spaces, points, a plural "s" and case, except where M (mega) differs from m (milli)."""
    unit = unit.replace(" ", "").replace(".", "")
    if unit in ("M", "MW", "MWh", "Mb"):
        return unit
    return unit.lower().removesuffix("s") if len(unit) > 2 else unit.lower()


_UNIT_SIZES = [
    {_normalize_unit(name): size for names, size in quantity.items() for name in names.split()}
    for quantity in _QUANTITIES
]


@lru_cache(maxsize=1024)
def _find_sizes(source: str, target: str) -> tuple[float, float]:
    source = _normalize_unit(source)
    target = _normalize_unit(target)
    for sizes in [{source: 1.0}, *_UNIT_SIZES]:
        if source in sizes and target in sizes:
            return sizes[source], sizes[target]
    return np.nan, np.nan


def convert_unit(values: Any, source: str, target: str | None) -> Any:
    """Convert `values` from the unit `source` to `target`, or to NaN if the quantities differ.

    Examples
    --------
    >>> convert_unit(500, "grams", "kg"), convert_unit(500, "g", "km")
    (0.5, nan)
    """
    source_size, target_size = _find_sizes(source, target or "1")
    return values if source_size == target_size else values * source_size / target_size


def is_known_unit(unit: str) -> bool:
    """Return whether `unit` is empty, can be converted, or starts or ends with a symbol."""
    is_listed = any(_normalize_unit(unit) in sizes for sizes in _UNIT_SIZES)
    return is_listed or not unit[:1].isalpha() or not unit[-1].isalnum()


def is_convertible(source: str, target: str | None) -> bool:
    """Return whether the units `source` and `target` measure the same quantity."""
    return not np.isnan(convert_unit(1.0, source, target))
