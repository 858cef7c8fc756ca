"""The findings as a table for a spreadsheet, and the decisions that are read back from it."""

import os
import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing.repairs import get_location_columns
from steadynet.auditing.review.fingerprints import hash_rows, make_cell_ids
from steadynet.exceptions import InputError
from steadynet.tables.copying import format_replacements, get_cell_text
from steadynet.tables.format import Reading
from steadynet.tables.reading import read
from steadynet.tables.writing import table_writer
from steadynet.utils.dataframes import as_frame, normalize_column_name
from steadynet.utils.files import FilePath

_LEADING_COLUMNS = ["value", "expected", "decision", "priority", "kind", "issue", "reason"]
# The columns that are read back. Only `column`, `decision` and one locator are required.
_LOCATORS = ["key", "cell_id", "row", "line"]
_FIELDS = ["column", "decision", "value", "expected", "sure", "kind", "issue", "key_column"]
# An estimate is rounded to this many significant digits in the file.
_ESTIMATE_DIGITS = 6


class DecisionTable(NamedTuple):
    """The marked lines of a findings file, as trimmed text; an absent cell is "".

    `lines` also has `origin`, which names each line for messages. `decimal` is the decimal
    separator of the program that saved the file, or None if the file does not show it.
    """

    lines: pd.DataFrame
    decimal: str | None


def convert_to_source_text(
    source: Reading | pd.DataFrame, findings: pd.DataFrame, positions: np.ndarray
) -> pd.DataFrame:
    """Return `findings` with `value` and `expected` as text in the format of their column."""
    values = np.full(len(findings), None)
    expected = findings["expected"].to_numpy(object, na_value=None).copy()
    for index in np.flatnonzero(~findings["sure"].to_numpy(bool)):
        if isinstance(expected[index], float):
            expected[index] = float(f"{expected[index]:.{_ESTIMATE_DIGITS}g}")
    codes, columns = pd.factorize(findings["column"])
    for code, column in enumerate(columns):
        indices = np.flatnonzero(codes == code)
        values[indices] = get_cell_text(source, column).iloc[positions[indices]].to_numpy(object)
        expected[indices] = format_replacements(
            source, column, positions[indices], expected[indices].tolist()
        )
    return findings.assign(value=values, expected=expected)


def build_findings_table(
    source: Reading | pd.DataFrame,
    findings: pd.DataFrame,
    positions: np.ndarray,
    key: tuple[Hashable, ...],
) -> pd.DataFrame:
    """Return `findings`, at the row `positions` of `source`, in the layout of the findings file."""
    table = convert_to_source_text(source, findings, positions).assign(
        other_columns=[", ".join(map(str, names)) or None for names in findings["other_columns"]],
        key_column=str(key[0]) if len(key) == 1 else None,
        cell_id=make_cell_ids(hash_rows(as_frame(source).iloc[positions]), findings["column"]),
    )
    if len(key) == 1:
        table["key"] = get_cell_text(source, key[0]).iloc[positions].to_numpy(object)
    leading_columns = [*get_location_columns(table), *_LEADING_COLUMNS]
    return table[[*leading_columns, *table.columns.drop(leading_columns)]]


def write_for_spreadsheet(table: pd.DataFrame, path: FilePath) -> None:
    """Write `table`, with a byte order mark if it has text that Excel would otherwise garble."""
    texts = (cells.dropna().unique() for _, cells in table.items() if cells.dtype.kind == "O")
    is_ascii = all(str(text).isascii() for uniques in texts for text in uniques)
    with table_writer(path, byte_order_mark=not is_ascii) as write:
        write(table)


def read_decisions(decisions: Any) -> DecisionTable:
    """Return the lines of a findings file or data frame that hold a decision."""
    source: Reading | pd.DataFrame
    if isinstance(decisions, str | os.PathLike):
        name = os.fspath(decisions)
        source = _read_findings_file(decisions)
        columns = source.original.columns
        origins = [f"{name}, line {line}" for line in source.line_numbers]
        decimal = "," if source.format.separator == ";" else None
        decimal = decimal if source.format.file_type == "text" else "."
    elif hasattr(decisions, "columns"):
        name = "decisions"
        source = as_frame(decisions)
        columns = source.columns
        origins = [f"decisions, row {label}" for label in source.index]
        decimal = "."
    else:
        raise InputError(
            f"decisions must be the path of a findings file, or a DataFrame; got {decisions!r:.80}."
        )
    names = {normalize_column_name(column).replace(" ", "_"): column for column in columns}
    if not ({"column", "decision"} <= names.keys() and names.keys() & _LOCATORS):
        raise InputError(
            f"{name} must have the columns 'decision', 'column' and 'key', 'row' or 'line'; its "
            f"header is {list(columns)!r:.200}. Mark the file that write_findings or --findings "
            "wrote, and keep its header on line 1."
        )
    lines = pd.DataFrame({"origin": origins}, dtype=object)
    for field in [*_LOCATORS, *_FIELDS]:
        texts = get_cell_text(source, names[field]) if field in names else None
        lines[field] = "" if texts is None else texts.to_numpy(object, na_value="")
    return DecisionTable(lines[lines["decision"] != ""].reset_index(drop=True), decimal)


def check_no_decisions_lost(path: FilePath, applied_count: int) -> None:
    """Raise InputError if `path` is a findings file with more than `applied_count` decisions."""
    try:
        count = len(read_decisions(path).lines) if os.path.isfile(path) else 0
    except InputError:  # It is not a findings file.
        return
    if count > applied_count:
        raise InputError(
            f"{path} holds {count:,} decisions, so it is not overwritten. Write the findings to "
            "another path, and pass this file as `decisions` (--decisions) to carry them over."
        )


def _read_findings_file(path: FilePath) -> Reading:
    # Only the unparsed cells are used, so warnings about the parsed ones do not apply.
    with warnings.catch_warnings(action="ignore"):
        try:
            return read(path, header=True, skip_footer=0)
        except InputError:
            # An audit without findings writes only the header, which `read` refuses as a table.
            reading = read(path, header=False, skip_footer=0)
            if len(reading) > 1:
                raise
    original = reading.original.set_axis(reading.original.iloc[0].tolist(), axis=1)
    return replace(reading, original=original).take([])
