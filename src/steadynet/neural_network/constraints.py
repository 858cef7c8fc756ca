"""Declare constructor parameters as dataclass fields that carry their own validation."""

from collections.abc import Callable, Mapping
from dataclasses import field, fields
from functools import cache, partial
from typing import Any, NamedTuple

from steadynet.utils.validation import check_choice, check_number

# Called with a parameter's name and value. Raises InputError if the value is invalid.
Validator = Callable[[str, Any], None]


class ParameterConstraint(NamedTuple):
    """A parameter's default and validator, and whether ensemble members must share its value."""

    default: Any
    validate: Validator
    is_shared: bool


def declare_parameter(
    default: Any, validator: Validator, *, positional: bool = False, shared: bool = False
) -> Any:
    """Return a dataclass field, keyword-only unless `positional`, with a `ParameterConstraint`."""
    metadata = {"constraint": ParameterConstraint(default, validator, shared)}
    return field(default=default, kw_only=not positional, metadata=metadata)


def declare_choice(
    default: Any, choices: tuple[Any, ...], *, positional: bool = False, shared: bool = False
) -> Any:
    """Declare a parameter whose value is one of `choices`."""
    validator = partial(check_choice, choices=choices)
    return declare_parameter(default, validator, positional=positional, shared=shared)


def declare_boolean(default: bool, *, shared: bool = False) -> Any:
    """Declare a parameter that is True or False."""
    return declare_choice(default, (True, False), shared=shared)


def declare_number(default: Any, interval: str, *alternatives: Any, shared: bool = False) -> Any:
    """Declare a real parameter in `interval`, such as "[0, 1)", or equal to an alternative."""
    validator = partial(check_number, interval=interval, alternatives=alternatives)
    return declare_parameter(default, validator, shared=shared)


def declare_integer(default: Any, interval: str, *alternatives: Any, shared: bool = False) -> Any:
    """Declare an integer parameter in `interval`, or equal to one of `alternatives`."""
    validator = partial(check_number, interval=interval, integer=True, alternatives=alternatives)
    return declare_parameter(default, validator, shared=shared)


@cache
def get_constraints(parameter_class: type) -> Mapping[str, ParameterConstraint]:
    """Return the constraint of each declared parameter of a dataclass, by parameter name."""
    return {
        parameter.name: parameter.metadata["constraint"]
        for parameter in fields(parameter_class)
        if "constraint" in parameter.metadata
    }
