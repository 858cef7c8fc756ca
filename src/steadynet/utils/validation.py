"""Validation of parameters, sample weights, seeds and optional dependencies.

scikit-learn is imported inside the functions that use it, because the command line imports this
module at startup.
"""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any, Literal

import numpy as np

from steadynet.exceptions import InputError

# Seeds are below this bound, so that they fit an int32.
_SEED_BOUND = 2**31
_MAX_LISTED_COLUMNS = 20
_INCLUDE_BOUNDARIES = {"[]": "both", "[)": "left", "(]": "right", "()": "neither"}


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise InputError unless `value`, of the parameter `name`, is one of `choices`."""
    if isinstance(value, np.ndarray):
        # An array would be compared with each choice elementwise.
        value = value.tolist()
    if value not in list(choices):
        listing = ", ".join(map(repr, choices))
        raise InputError(f"{name} cannot be {value!r}. Choose one of: {listing}.")


def check_number(
    name: str,
    value: Any,
    interval: str,
    *,
    integer: bool = False,
    alternatives: Collection[object] = (),
) -> None:
    """Raise InputError unless `value` is a number in `interval` or one of `alternatives`.

    `interval` is in mathematical notation, such as "[0, 1)" or "(0, inf)". NaN is in no interval.

    Examples
    --------
    >>> check_number("dropout", 1, "[0, 1)", alternatives=[None])
    Traceback (most recent call last):
    steadynet.exceptions.InputError: dropout must be a number in [0, 1) or None; got 1.
    """
    if _is_in_interval(value, interval, integer):
        return
    # An array would be compared with each alternative elementwise.
    if not isinstance(value, np.ndarray) and value in alternatives:
        return
    number_type = "an integer" if integer else "a number"
    expected = " or ".join([f"{number_type} in {interval}", *map(repr, alternatives)])
    raise InputError(f"{name} must be {expected}; got {value!r}.")


def check_integer(name: str, value: Any, minimum: int, *, allow_none: bool = False) -> None:
    """Raise InputError unless `value` is an integer of at least `minimum`."""
    alternatives = [None] if allow_none else []
    check_number(name, value, f"[{minimum}, inf)", integer=True, alternatives=alternatives)


def _is_in_interval(value: Any, interval: str, integer: bool) -> bool:
    from sklearn.utils import check_scalar

    # The built-in types come first because isinstance is slow on abstract base classes.
    number_types = (int, Integral) if integer else (float, int, Real)
    bounds = _parse_interval(interval)
    try:
        check_scalar(value, "value", number_types, **bounds)
    except (TypeError, ValueError):
        return False
    # check_scalar accepts NaN, the only number that differs from itself.
    return bool(value == value)


@cache
def _parse_interval(interval: str) -> dict[str, Any]:
    """Convert a text such as "[0, 1)" to keyword arguments of `check_scalar`."""
    minimum, maximum = interval[1:-1].split(",")
    return {
        "min_val": float(minimum),
        "max_val": float(maximum),
        "include_boundaries": _INCLUDE_BOUNDARIES[interval[0] + interval[-1]],
    }


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Return `sample_weight` as a float64 array of shape (n_rows,), or None if it is None.

    A scalar is broadcast. Weights must be finite, non-negative and not all zero.
    """
    if sample_weight is None:
        return None
    if isinstance(sample_weight, str):
        raise InputError(f"sample_weight must hold one number per row; got {sample_weight!r}.")
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        row_index = is_valid.argmin()
        raise InputError(
            f"sample_weight is {weights[row_index]} at row {row_index}. Weights must be finite "
            "and non-negative."
        )
    if not weights.any():
        raise InputError("Every sample weight is zero. sample_weight needs a positive value.")
    return weights


def resolve_seed(
    random_state: Any, method: Literal["random_state", "generator", "identity"]
) -> int:
    """Derive one integer seed in [0, 2**31) from a `random_state` parameter.

    Parameters
    ----------
    random_state : None, int, RandomState, or for "generator" also a Generator
    method : {"random_state", "generator", "identity"}
        "random_state" draws the seed from a NumPy RandomState, and "generator" from a NumPy
        Generator. "identity" returns an integer modulo 2**31, and treats anything else as
        "random_state" does. Changing a caller's method changes its results for a fixed seed.

    Examples
    --------
    >>> resolve_seed(7, "identity")
    7
    """
    if method == "identity" and isinstance(random_state, Integral):
        return int(random_state) % _SEED_BOUND
    try:
        if method == "generator":
            return int(np.random.default_rng(random_state).integers(_SEED_BOUND))
        from sklearn.utils import check_random_state

        return int(check_random_state(random_state).randint(_SEED_BOUND))
    except (TypeError, ValueError) as error:
        generator_type = "Generator" if method == "generator" else "RandomState"
        raise InputError(
            f"random_state must be None, a non-negative integer or a NumPy {generator_type}; "
            f"got {random_state!r}."
        ) from error


def make_unknown_column_error(
    name: object, columns: Iterable[object], source: str = "The table"
) -> InputError:
    """Return the error for a `name` absent from `columns`, with the closest match if any."""
    prefix = f"{source} has no column {name!r}."
    names_by_key = {str(column).casefold(): str(column) for column in columns}
    close_keys = get_close_matches(str(name).casefold(), names_by_key, n=1)
    if close_keys:
        return InputError(f"{prefix} Did you mean {names_by_key[close_keys[0]]!r}?")
    column_names = list(names_by_key.values())
    listing = ", ".join(map(repr, column_names[:_MAX_LISTED_COLUMNS]))
    if len(column_names) > _MAX_LISTED_COLUMNS:
        listing += ", ..."
    return InputError(f"{prefix} Its columns are: {listing}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import the optional dependency `module`, or raise InputError naming its `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"Cannot import {module!r}, which is part of the {extra!r} extra. In steadynet's "
            f"source directory, run: pip install '.[{extra}]'"
        ) from error
