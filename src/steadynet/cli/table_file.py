"""The input table of a command, with the user's options for reading and interpreting it."""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steadynet.exceptions import DataLossWarning, InputError

if TYPE_CHECKING:
    from steadynet.tables.format import Reading


def is_standard_output(path: Path | None) -> bool:
    """Return whether `path` names standard output.

    Replacing /dev/stdout as a regular file would overwrite the target of a `>>` redirection.
    """
    return str(path) in ("-", "/dev/stdout", "/dev/fd/1")


@dataclass(frozen=True)
class TableFile:
    """A table on disk or on standard input.

    Attributes
    ----------
    path : str or Path
        "-" is standard input.
    reader_options : dict
        Keyword arguments for `read`.
    column_options : dict
        `roles`, `missing_codes` and `valid_ranges`, each by column name. In `missing_codes`, the
        key None holds the sentinel values that apply to every column.
    other_input_paths : tuple of Path or None
        The command's other input files, which no output may overwrite. None is skipped.
    """

    path: str | Path
    reader_options: dict[str, Any] = field(default_factory=dict)
    column_options: dict[str, Any] = field(default_factory=dict)
    other_input_paths: tuple[Path | None, ...] = ()

    def check_output_paths(self, *output_paths: Path | None) -> None:
        """Raise InputError if one of `output_paths` is not writable or is an input file."""
        from steadynet.utils.files import check_output_paths

        for output_path in output_paths:
            if is_standard_output(output_path):
                raise InputError(
                    f"The output path must be the name of a file; got {str(output_path)!r}. "
                    "To write to a pipe, use --json."
                )
        # Standard input may be redirected from one of the output files.
        table_path = "/dev/stdin" if self.path == "-" else expanduser(self.path)
        check_output_paths(output_paths, [table_path, *filter(None, self.other_input_paths)])

    def read_all(self, like: Any = None) -> "Reading":
        """Read the whole table, in the format of `like` if that is not None."""
        from steadynet.tables.reading import read

        self._ignore_reader_warnings()
        return read(self.path, like=like, **self.reader_options)

    def read_chunks(self, like: Any, keep: Iterable[str]) -> Iterator["Reading"]:
        """Yield the table in chunks, with the `keep` columns in each chunk's `verbatim`."""
        from steadynet.tables.reading import read_chunks

        self._ignore_reader_warnings()
        return read_chunks(self.path, like=like, keep=keep, **self.reader_options)

    def _ignore_reader_warnings(self) -> None:
        """Filter the warnings about this file, because the commands print the same notes."""
        from steadynet.tables.reading.sources import describe_path

        warnings.filterwarnings(
            "ignore", re.escape(f"{describe_path(self.path)}: "), DataLossWarning
        )

    def get_schema_options(self, reading: "Reading") -> dict[str, Any]:
        """Return `column_options` as keyword arguments for `Schema.learn`, with None if empty."""
        column_sentinels = dict(self.column_options.get("missing_codes", {}))
        global_sentinels = column_sentinels.pop(None, [])
        if global_sentinels and column_sentinels:
            # The library takes either a list for all columns or a dict by column.
            column_sentinels = {
                column: [*global_sentinels, *column_sentinels.get(column, ())]
                for column in [*reading.table, *column_sentinels]
            }
        options = self.column_options | {"missing_codes": column_sentinels or global_sentinels}
        return {name: value or None for name, value in options.items()}
