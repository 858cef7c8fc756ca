"""Validate the per-column options `roles`, `missing_codes` and `valid_ranges`."""

import math
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from steadynet.exceptions import InputError
from steadynet.tables.parsing.values import convert_to_days, convert_to_numbers, is_missing_value
from steadynet.utils.dataframes import find_columns


def resolve_column_keys(
    parameter_name: str, mapping: Any, columns: list[Hashable]
) -> dict[Hashable, Any]:
    """Return `mapping` with each key replaced by the entry of `columns` that it matches."""
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping):
        raise InputError(
            f"{parameter_name} must be a dict with column names as keys; got {mapping!r}."
        )
    indices = find_columns(mapping, columns)
    return {columns[index]: value for index, value in zip(indices, mapping.values(), strict=True)}


def parse_missing_codes(
    missing_codes: Any, columns: list[Hashable]
) -> dict[Hashable, list[float | str]]:
    """Return the sentinel values by column: floats if finite and numeric, otherwise strings."""
    if missing_codes is not None and not isinstance(missing_codes, Mapping):
        missing_codes = dict.fromkeys(columns, missing_codes)
    sentinel_values: dict[Hashable, list[float | str]] = {}
    for column, values in resolve_column_keys("missing_codes", missing_codes, columns).items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            values = [values]
        sentinel_values[column] = [
            _parse_missing_code(value) for value in values if not is_missing_value(value)
        ]
    return sentinel_values


def _parse_missing_code(value: Any) -> float | str:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(float(value)):
            return float(value)
    return str(value)


def parse_valid_range(column: Hashable, kind: str, bounds: Any) -> list[float | None]:
    """Validate the (low, high) `bounds` of `column`, and return them as numbers or days.

    None is an unbounded side, in both the argument and the result.
    """
    if kind == "category":
        raise InputError(
            f"Column {column!r} is a category, so it cannot have a valid range. "
            "Remove it from valid_ranges, or set its role to 'number'."
        )
    if np.shape(bounds) == (2,):
        convert = convert_to_days if kind == "date" else convert_to_numbers
        is_bounded = np.array([bound is not None for bound in bounds])
        parsed = convert(np.array(list(bounds), dtype=object))
        low, high = np.where(is_bounded, parsed, [-math.inf, math.inf])
        if low <= high:
            return [float(bound) if math.isfinite(bound) else None for bound in (low, high)]
    raise InputError(
        f"The valid range of column {column!r} must be (low, high) with low <= high, and None for "
        f"an unbounded side; got {bounds!r}."
    )
