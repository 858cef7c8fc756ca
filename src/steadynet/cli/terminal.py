"""Print text, tables and JSON. Control characters and markup in user data are never interpreted."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

_MAX_TABLE_ROWS = 40
_MAX_CELL_LENGTH = 60
# Wide enough that piped tables do not wrap, so that each row stays on one line for grep.
_PIPE_WIDTH = 500
# Library messages refer to options as "option `skip_rows`" or "option `header` or `skip_rows`".
_OPTION_PATTERN = re.compile(r"(?:(?<=option )|(?<=` or ))`([a-z_]+)`")
# The lines that the running command has printed, so that a warning does not repeat one.
_printed_lines: set[str] = set()


def convert_options_to_flags(message: str) -> str:
    """Replace option names in `message`, such as `skip_rows`, with flags, such as --skip-rows."""
    return _OPTION_PATTERN.sub(lambda match: "--" + match[1].replace("_", "-"), message)


def print_lines(*lines: str, file: TextIO | None = None) -> None:
    """Print each of `lines` on one line, with its control characters replaced by spaces."""
    from steadynet.utils.formatting import sanitize_text

    for line in lines:
        _printed_lines.add(line.strip())
        print(sanitize_text(convert_options_to_flags(line)), file=file)


@contextmanager
def print_library_warnings() -> Iterator[None]:
    """Print each of steadynet's warnings once on standard error, after the block succeeds.

    Those of other libraries are hidden. PYTHONWARNINGS restores Python's own handling of all.
    """
    _printed_lines.clear()
    with warnings.catch_warnings(record=not sys.warnoptions) as caught:
        if caught is not None:
            warnings.simplefilter("always")
        yield
    for warning in caught or ():
        message = str(warning.message)
        is_printed = any(line.endswith(message) for line in _printed_lines)
        if warning.category.__module__.startswith("steadynet.") and not is_printed:
            print_lines(f"Warning: {message}", file=sys.stderr)


def print_heading(title: str) -> None:
    """Print an empty line and `title`."""
    print_lines("", title)


def print_section(title: str, lines: list[str]) -> None:
    """Print `lines` indented below `title`. Print nothing if `lines` is empty."""
    if lines:
        print_heading(title)
        print_lines(*(f" {line}" for line in lines))


def make_console(file: TextIO) -> "Console":
    """Return a Rich console on `file`, with markup, emoji codes and highlighting disabled."""
    from rich.console import Console

    settings: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}
    if not file.isatty():
        settings.update(width=_PIPE_WIDTH, force_terminal=False)
    return Console(file=file, **settings)


def print_table(frame: "pd.DataFrame") -> None:
    """Print the first `_MAX_TABLE_ROWS` rows of `frame`, and the number of omitted rows."""
    from rich.table import Table

    from steadynet.utils.formatting import sanitize_text, to_json_compatible

    table = Table(box=None)
    for name, dtype in frame.dtypes.items():
        is_numeric = dtype.kind in "iuf"
        table.add_column(
            sanitize_text(name), justify="right" if is_numeric else "left", overflow="fold"
        )
    for record in to_json_compatible(frame.head(_MAX_TABLE_ROWS)):
        table.add_row(*map(_format_cell, record.values()))
    console = make_console(sys.stdout)
    with console.capture() as capture:
        console.print(table)
    print(*(line.rstrip() for line in capture.get().splitlines()), sep="\n")
    if len(frame) > _MAX_TABLE_ROWS:
        print(f" ... and {len(frame) - _MAX_TABLE_ROWS:,} more")


def _format_cell(value: Any) -> str:
    from steadynet.utils.formatting import format_number, sanitize_text

    if value is None:
        return ""
    if isinstance(value, float):
        return format_number(value)
    if isinstance(value, int):
        return str(value)
    # Text with spaces can wrap, so it is not truncated.
    return sanitize_text(value, None if " " in value else _MAX_CELL_LENGTH)


def format_json(value: Any) -> str:
    """Return `value` as strict JSON. It is ASCII, so it contains no terminal escape sequences."""
    import json

    from steadynet.utils.formatting import to_json_compatible

    return json.dumps(to_json_compatible(value), allow_nan=False)
