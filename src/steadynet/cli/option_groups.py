"""Groups of options that several commands share.

A command includes a group by declaring a parameter named like a key of `_OPTION_GROUPS`. The
parameters of the group's parser become flags, and the command receives the parser's return value.
"""

import re
import sys
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any, NamedTuple

import typer

from steadynet.cli import EXIT_BROKEN_PIPE
from steadynet.cli.options import RepeatedValues, make_option, parse_range
from steadynet.exceptions import InputError

# These flags extend the value from a TOML file. Every other flag replaces it.
_ADDITIVE_OPTIONS = ("kinds", "ignore", "roles", "missing_codes", "valid_ranges")


class _OptionGroup(NamedTuple):
    parser: Callable[..., Any]
    help_panel: str


def _parse_reader_options(
    encoding: Annotated[str | None, make_option("Such as cp1250.", "NAME")] = None,
    separator: Annotated[str | None, make_option("One character, tab or space.", "MARK")] = None,
    quote: Annotated[str | None, make_option("\" or ', or empty for none.", "MARK")] = None,
    sheet: Annotated[str | None, make_option("A name, or an index from 0.", "SHEET")] = None,
    header: Annotated[bool | None, make_option("Whether the first row holds names.")] = None,
    skip_rows: Annotated[int | None, make_option("Lines above the table.", "N", min=0)] = None,
    skip_footer: Annotated[int | None, make_option("Rows below the table.", "N", min=0)] = None,
    decimal: Annotated[str | None, make_option("The decimal separator: . or ,", "MARK")] = None,
    date_order: Annotated[str | None, make_option("dmy, mdy or ymd.", "ORDER")] = None,
    missing: Annotated[
        RepeatedValues, make_option("Means missing; replaces the defaults. Repeatable.", "TEXT")
    ] = None,
    kinds: Annotated[
        RepeatedValues, make_option("Read as number, date or text. Repeatable.", "COLUMN=KIND")
    ] = None,
) -> dict[str, Any]:
    """Return keyword arguments for `read`."""
    return {
        "encoding": encoding,
        "separator": separator,
        "quote": quote,
        "sheet": sheet,
        "header": header,
        "skip_rows": skip_rows,
        "skip_footer": skip_footer,
        "decimal": decimal,
        "date_order": date_order,
        "missing": missing or None,
        "kinds": _parse_assignments("--kinds", kinds),
    }


def _parse_column_options(
    ignore: Annotated[RepeatedValues, make_option("Exclude from the inputs.", "COLUMN")] = None,
    roles: Annotated[
        RepeatedValues, make_option("number, category, date, id or text.", "COLUMN=ROLE")
    ] = None,
    missing_codes: Annotated[
        RepeatedValues, make_option("Stands for missing.", "[COLUMN=]CODE")
    ] = None,
    valid_ranges: Annotated[
        RepeatedValues,
        make_option("Values outside are wrong; a bound may be empty.", "COLUMN=LOW..HIGH"),
    ] = None,
) -> dict[str, Any]:
    """Return the value of `TableFile.column_options`."""
    sentinel_values = _parse_sentinel_values(missing_codes)
    column_roles = _parse_assignments("--roles", roles) | dict.fromkeys(ignore or (), "ignored")
    range_texts = _parse_assignments("--valid-ranges", valid_ranges)
    return {
        "roles": column_roles,
        "missing_codes": sentinel_values,
        "valid_ranges": {column: parse_range(text) for column, text in range_texts.items()},
    }


def _parse_split_options(
    folds: Annotated[int | None, make_option("Cross-validate.", "N", min=2)] = None,
    repeats: Annotated[int | None, make_option("Repetitions of the split.", "N", min=1)] = None,
    test_share: Annotated[float | None, make_option("Hold out this fraction.", "SHARE")] = None,
    time: Annotated[str | None, make_option("Test on the latest rows.", "COLUMN")] = None,
    ordered: Annotated[
        bool, make_option("Test on the file's last rows.", None, "--ordered")
    ] = False,
    groups: Annotated[str | None, make_option("Keep each group on one side.", "COLUMN")] = None,
    scheduler: Annotated[str | None, make_option("Score on a Dask cluster.", "ADDRESS")] = None,
) -> dict[str, Any]:
    """Return keyword arguments for `evaluate` and `compare`, where `time=True` means row order."""
    return {
        "folds": folds,
        "repeats": repeats,
        "test_share": test_share,
        "time": time or ordered or None,
        "groups": groups,
        "scheduler": scheduler,
    }


def _parse_seed(
    seed: Annotated[int, make_option("The same seed gives the same result.", "N", min=0)] = 0,
) -> int:
    """Return `seed` reduced to 32 bits, the range that NumPy's RandomState accepts."""
    return seed % 2**32


def _configure_threads(
    jobs: Annotated[int | None, make_option("Threads; by default, every core.", "N")] = None,
) -> int | None:
    """Limit PyArrow's thread pool to `jobs`, and return `jobs`."""
    if jobs is None:
        return None
    if jobs == 0:
        raise InputError("--jobs cannot be 0. Pass a thread count, or omit it to use every core.")

    import pyarrow

    from steadynet.utils.parallel import effective_n_jobs

    pyarrow.set_cpu_count(effective_n_jobs(jobs))
    return jobs


def _parse_assignments(flag: str, entries: RepeatedValues) -> dict[str, str]:
    """Return the "COLUMN=VALUE" `entries` by column. A column name may contain "="."""
    assignments = {}
    for entry in entries or ():
        column, equals_sign, value = entry.rpartition("=")
        if not equals_sign:
            raise InputError(f"{flag} must have the form COLUMN=VALUE; got {entry!r}.")
        assignments[column] = value.strip()
    return assignments


def _parse_sentinel_values(entries: RepeatedValues) -> dict[str | None, list[str]]:
    """Return the "[COLUMN=]CODE" `entries` by column, under None if they name no column."""
    sentinel_values: dict[str | None, list[str]] = {}
    for entry in entries or ():
        column, equals_sign, value = entry.rpartition("=")
        if re.search(r"\d, ?-?\d", value):
            raise InputError(
                f"--missing-codes takes one code at a time, without commas; got {value!r}. "
                "Repeat the option for each code."
            )
        sentinel_values.setdefault(column if equals_sign else None, []).append(value)
    return sentinel_values


_OPTION_GROUPS = {
    "reader_options": _OptionGroup(
        _parse_reader_options, "Reading the file (inferred from the file by default)"
    ),
    "column_options": _OptionGroup(_parse_column_options, "Columns (each option can be repeated)"),
    "split_options": _OptionGroup(
        _parse_split_options, "Scoring (chosen from the table's size by default)"
    ),
    "random_state": _OptionGroup(_parse_seed, "Running"),
    "n_jobs": _OptionGroup(_configure_threads, "Running"),
}


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` for Typer, replacing each group parameter with the options of that group."""
    command_signature = signature(command)
    parameters = [Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    option_names_by_group: dict[str, list[str]] = {}
    for name, parameter in command_signature.parameters.items():
        if name not in _OPTION_GROUPS:
            parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))
            continue
        group = _OPTION_GROUPS[name]
        group_parameters = signature(group.parser).parameters
        option_names_by_group[name] = list(group_parameters)
        for group_parameter in group_parameters.values():
            option = group_parameter.annotation.__metadata__[0]
            option.rich_help_panel = group.help_panel
            parameters.append(group_parameter.replace(kind=Parameter.KEYWORD_ONLY))

    @wraps(command)
    def run_command(context: typer.Context, **arguments: Any) -> None:
        config_values = context.default_map or {}
        for name in arguments.keys() & _ADDITIVE_OPTIONS:
            arguments[name] = [*config_values.get(name, ()), *(arguments[name] or ())]
        for group_name, option_names in option_names_by_group.items():
            group_arguments = {name: arguments.pop(name) for name in option_names}
            arguments[group_name] = _OPTION_GROUPS[group_name].parser(**group_arguments)
        try:
            command(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reading process, such as `head`, has exited. Typer would turn this into status 1.
            raise typer.Exit(EXIT_BROKEN_PIPE) from None

    expanded_signature = command_signature.replace(parameters=parameters)
    run_command.__signature__ = expanded_signature  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
