"""Declarations of the options that several commands share, and parsers for option values."""

from collections.abc import Callable
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from steadynet.cli.config import read_config
from steadynet.exceptions import InputError

_OUTPUT_PANEL = "Output"

# The values of a repeatable option, or None if it is absent.
RepeatedValues = list[str] | None


def make_option(help_text: str, metavar: str | None = None, *flags: str, **settings: Any) -> Any:
    """Return a Typer option. Without `flags`, Typer derives the flag from the parameter name."""
    return typer.Option(*flags, help=help_text, metavar=metavar, **settings)


def make_output_option(help_text: str, metavar: str = "PATH", *flags: str) -> Any:
    """Return a Typer option for an output path. A TOML file cannot set these options."""
    return make_option(
        help_text,
        metavar,
        *flags,
        rich_help_panel=_OUTPUT_PANEL,
        parser=_parse_path,
        readable=False,
    )


def _parse_path(text: str) -> Path:
    """Expand a leading ~, which the shell does not expand in `--flag=~/file`."""
    return Path(expanduser(text))


def parse_range(text: str) -> list[str | None]:
    """Return the two bounds of "LOW..HIGH" as text, with None for an empty or infinite bound."""
    bounds = [bound.strip() for bound in text.split("..")]
    if len(bounds) != 2:
        raise InputError(f"A range must have the form LOW..HIGH, such as 0..100; got {text!r}.")
    return [None if bound.lstrip("+-") in ("", "inf") else bound for bound in bounds]


def parse_list(entries: RepeatedValues, item_type: Callable[[str], Any] = str) -> list[Any] | None:
    """Split each of `entries` at commas and convert the items; return None if there are none."""
    if not entries:
        return None
    try:
        return [item_type(item.strip()) for entry in entries for item in entry.split(",")]
    except ValueError:
        raise InputError(
            f"Expected comma-separated values of type {item_type.__name__}; got {entries}."
        ) from None


def _apply_config(context: typer.Context, config_path: Path | None) -> Path | None:
    """Use the values in `config_path` as option defaults. It may hold the keys of any command."""
    if config_path is None:
        return None
    root_command: Any = context.find_root().command
    options = [
        parameter
        for command in root_command.commands.values()
        for parameter in command.params
        if parameter.param_type_name == "option" and parameter.rich_help_panel != _OUTPUT_PANEL
    ]
    scalar_names = {option.name for option in options if not option.multiple} - {"config"}
    repeatable_names = {option.name for option in options if option.multiple}
    context.default_map = read_config(config_path, scalar_names, repeatable_names)
    return config_path


FileArgument = Annotated[
    str, typer.Argument(help="CSV or the like, JSON Lines, Excel or Parquet; - is standard input.")
]
ModelArgument = Annotated[Path, typer.Argument(help="A file that fit has saved.")]
TargetOption = Annotated[str, make_option("The column to predict.", "COLUMN")]
TaskOption = Annotated[
    Literal["regression", "classification"] | None,
    make_option("By default, inferred from the target."),
]
EffortOption = Annotated[
    Literal["fast", "default", "best"], make_option("Trades time for accuracy.")
]
ConfigOption = Annotated[
    Path | None,
    make_option("Take options from a file.", "PATH.toml", is_eager=True, callback=_apply_config),
]
ReportOption = Annotated[Path | None, make_output_option("Write a report.", "PATH.html")]
JsonOption = Annotated[
    bool, make_option("Print the results as JSON.", None, "--json", rich_help_panel=_OUTPUT_PANEL)
]
