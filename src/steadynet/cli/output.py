"""Output that is common to the commands: a result as text, as JSON and as an HTML report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import steadynet
from steadynet.cli.terminal import convert_options_to_flags, format_json, print_section


def print_result(
    result: Any,
    print_text: Callable[[Any], None],
    *,
    reader_notes: list[str],
    output_paths: Mapping[str, Path | None],
    as_json: bool,
    extra_json: Mapping[str, Any] | None = None,
) -> None:
    """Print `reader_notes`, `result` and the `output_paths` that are not None.

    With `as_json`, print one object: `result.to_dict()`, "notes", "files" and the keys of
    `extra_json`. Otherwise `print_text(result)` prints the result.
    """
    written_paths = {name: str(path) for name, path in output_paths.items() if path}
    if as_json:
        notes = [convert_options_to_flags(note) for note in reader_notes]
        document = {**result.to_dict(), "notes": notes, "files": written_paths}
        document.update(extra_json or {})
        print(format_json(document))
        return
    print_section("Reading the file", reader_notes)
    print_text(result)
    print_section("Written", [f"{name}: {path}" for name, path in written_paths.items()])


def write_report(path: Path, results: Sequence[Any], reader_notes: list[str]) -> None:
    """Write `results` as HTML, with `reader_notes` appended to the first one's conclusions.

    The notes state how the file was parsed, which a recipient of the report cannot see otherwise.
    """
    first_result, *other_results = results
    first_result = replace(first_result, conclusions=[*first_result.conclusions, *reader_notes])
    steadynet.to_html([first_result, *other_results], path)
