"""Read option values from a TOML file."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from steadynet.exceptions import InputError


def read_config(
    path: Path, scalar_names: Collection[str], repeatable_names: Collection[str]
) -> dict[str, Any]:
    """Return the options in `path` as command-line text, so that flags and keys share one parser.

    A key in `scalar_names` maps to a string, and one in `repeatable_names` to a list of strings.
    A TOML table becomes a list of "COLUMN=VALUE" entries. Any other key raises InputError.
    """
    import tomllib
    from difflib import get_close_matches

    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read --config {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"Cannot parse --config {path} as TOML: {error}.") from None
    config: dict[str, Any] = {}
    for key, value in document.items():
        name = key.replace("-", "_")
        if name in repeatable_names:
            config[name] = _format_entries(name, value)
        elif name not in scalar_names:
            matches = get_close_matches(name, [*scalar_names, *repeatable_names], n=1)
            hint = f"Did you mean {matches[0]!r}?" if matches else "See `steadynet fit --help`."
            raise InputError(f"{path} has the unsupported key {key!r}. {hint}")
        elif isinstance(value, list | dict):
            raise InputError(f"In {path}, {key!r} must be a single value; got {value!r}.")
        else:
            config[name] = str(value)
    return config


def _format_entries(option_name: str, value: Any) -> list[str]:
    """Return one string for each occurrence of the repeatable flag that `value` stands for."""
    if isinstance(value, list):
        return [str(item) for item in value]
    if not isinstance(value, dict):
        return [str(value)]
    entries = []
    for column, column_value in value.items():
        items = _format_entries("", column_value)
        if option_name == "valid_ranges":
            items = ["..".join(items)]
        entries += [f"{column}={item}" for item in items]
    return entries
