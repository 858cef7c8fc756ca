"""Read one worksheet of a workbook as rows of strings."""

import os
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from steadynet.exceptions import InputError
from steadynet.tables.format import Format
from steadynet.tables.reading import limits
from steadynet.tables.reading.blocks import Block, BlockLoader, Row
from steadynet.tables.reading.notes import Notes
from steadynet.tables.reading.options import ReadOptions
from steadynet.utils.validation import check_choice

_CELL_REFERENCE = re.compile(rb""" r=["']([A-Z]+)(\d+)["'][^>/]*>""")
_CELL_TAG = rb'<c r="([A-Z]+)(\d+)"'
# A formula with the type "str" has the empty string as its value.
_UNCACHED_FORMULA = re.compile(
    _CELL_TAG + rb'(?![^>]*t="str")[^>]*><f[^>]*?(?:/>|>([^<]*)</f>)(?:<v ?/>|<v></v>)?</c>'
)
_BUILTIN_PERCENT_FORMATS = {"9", "10"}


class _Percentage(float):
    """The number of a cell that is displayed as a percentage."""


class _Formula(str):
    """A formula that has no cached value."""


class WorksheetReader:
    """The `FileReader` for the selected worksheet of a workbook."""

    def __init__(self, stream: IO[bytes], options: ReadOptions, notes: Notes) -> None:
        try:
            _check_workbook_size(stream)
            stream.seek(0)
            workbook = CalamineWorkbook.from_filelike(stream)
            sheet = workbook.get_sheet_by_name(
                _select_sheet(workbook, options, notes), load_merged_cells=True
            )
        except (CalamineError, RuntimeError) as error:
            raise InputError(
                f"The file is a damaged or password-protected workbook ({error}). Save it again "
                "as xlsx or CSV."
            ) from None
        self.format = Format(file_type="workbook", sheet=sheet.name)
        self.rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        self.skip_rows = options.skip_rows or 0
        if zipfile.is_zipfile(stream):
            with zipfile.ZipFile(stream) as archive:
                if "xl/workbook.xml" in archive.namelist():
                    self._mark_cells(archive, sheet.name, notes)
        self.filled_lines = self._fill_merged_cells(sheet)

    def iter_head_rows(self) -> Iterator[Row]:
        return self._iter_rows(self.skip_rows + 1)

    def iter_block_loaders(self, first_line: int, n_columns: int) -> Iterator[BlockLoader]:
        block = Block.from_rows(self._iter_rows(first_line), n_columns)
        block.is_last = True
        cell_types = np.array(
            [list(map(type, row[:n_columns])) for row in self.rows[first_line - 1 :]]
        )
        block.protect_decimal_points((cell_types == float) | (cell_types == _Percentage))  # noqa: E721
        is_invalid = (cell_types == CellError) | (cell_types == _Formula)
        for index in np.flatnonzero(is_invalid.any(axis=0)).tolist():
            is_error = block.original[index].to_numpy(zero_copy_only=False) != "#N/A"
            block.invalid_masks[index] = is_invalid[:, index] & is_error
        filled_lines = sorted(line for line in self.filled_lines if line >= first_line)
        block.notes.add_occurrences(filled_lines, "Copied the value of a merged cell to {}.")
        yield lambda: block

    def _iter_rows(self, first_line: int) -> Iterator[Row]:
        for line_number, values in enumerate(self.rows[first_line - 1 :], first_line):
            yield Row(line_number, list(map(_format_cell, values)))

    def _fill_merged_cells(self, sheet: CalamineSheet) -> set[int]:
        """Copy each merged value to its whole range, and return the numbers of the changed rows."""
        try:
            ranges = sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            ranges = []
        filled_lines = set()
        for (top, left), (bottom, right) in ranges:
            rows = self.rows[top : bottom + 1]
            if not rows or rows[0][left : left + 1] in ([], [""]):
                continue
            is_title = right > left and sum(value != "" for value in rows[0]) == 1
            for index, row in enumerate([] if is_title else rows, top):
                row[left : right + 1] = [rows[0][left]] * len(row[left : right + 1])
                if index > top or right > left:
                    filled_lines.add(index + 1)
        return filled_lines

    def _mark_cells(self, archive: zipfile.ZipFile, sheet_name: str, notes: Notes) -> None:
        """Mark percentages and formulas without a value, which Calamine does not report."""
        xml = archive.read(_find_sheet_path(archive, sheet_name))
        if styles := _find_percent_styles(archive):
            pattern = _CELL_TAG + rb'[^>]* s="(?:%b)"[^>/]*>' % "|".join(styles).encode()
            for letters, number in re.findall(pattern, xml):
                row = self._get_row(int(number), _parse_column_letters(letters))
                index = _parse_column_letters(letters) - 1
                if type(row[index]) in (int, float):
                    row[index] = _Percentage(row[index])
        for letters, number, formula in _UNCACHED_FORMULA.findall(xml) if b"<f" in xml else ():
            width = _parse_column_letters(letters)
            self._get_row(int(number), width)[width - 1] = _Formula("=" + formula.decode())
            notes.add_occurrences(
                [int(number)],
                "Found a formula without a value on {}. Open the workbook in a spreadsheet "
                "program and save it, which stores the values.",
            )

    def _get_row(self, line_number: int, min_width: int) -> list[Any]:
        """Return a row, after padding the sheet so that it contains the cell."""
        width = len(self.rows[0]) if self.rows else 0
        self.rows += [[""] * width for _ in range(line_number - len(self.rows))]
        for row in self.rows if min_width > width else ():
            row += [""] * (min_width - width)
        return self.rows[line_number - 1]


def _format_cell(value: Any) -> str:
    if isinstance(value, _Percentage):
        return f"{100 * value:.15g}%"
    if isinstance(value, CellError):
        return value.value
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _find_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == sheet_name)
    sheet_id = next(value for key, value in attributes.items() if key.endswith("}id"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in relations if item.get("Id") == sheet_id)
    return posixpath.join("/xl", target).lstrip("/")


def _find_percent_styles(archive: zipfile.ZipFile) -> list[str]:
    """Return the indices of the cell styles that multiply a number by 100 for display."""
    if "xl/styles.xml" not in archive.namelist():
        return []
    root = ElementTree.fromstring(archive.read("xl/styles.xml"))
    format_ids = _BUILTIN_PERCENT_FORMATS | {
        item.get("numFmtId")
        for item in root.iterfind("{*}numFmts/*")
        if "%" in re.sub(r'"[^"]*"|\\.', "", item.get("formatCode", ""))
    }
    styles = enumerate(root.iterfind("{*}cellXfs/*"))
    return [str(index) for index, style in styles if style.get("numFmtId") in format_ids]


def _select_sheet(workbook: CalamineWorkbook, options: ReadOptions, notes: Notes) -> str:
    names = workbook.sheet_names
    if options.sheet is not None:
        names_by_index = {str(index): name for index, name in enumerate(names)}
        name = str(options.sheet)
        name = name if options.sheet in names else names_by_index.get(name, name)
        check_choice("sheet", name, names)
        return name
    cell_counts = {}
    for metadata in workbook.sheets_metadata:
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            cell_counts[metadata.name] = sheet.height * sheet.width
    # Skip cover sheets, which are much smaller than the data sheet.
    large_sheets = [
        name
        for name, cell_count in cell_counts.items()
        if cell_count > max(cell_counts.values()) / 4
    ]
    training_sheet = options.like and options.like.sheet
    if training_sheet and cell_counts.get(training_sheet):
        name = training_sheet
    else:
        name = large_sheets[0] if large_sheets else names[0]
    skipped = ", ".join(repr(key) for key, count in cell_counts.items() if count and key != name)
    if skipped:
        notes.add_message(f"Read the sheet {name!r}, and not {skipped} (option `sheet`).")
    return name


def _check_workbook_size(stream: IO[bytes]) -> None:
    """Check the size limits before Calamine allocates each sheet's whole bounding rectangle."""
    if not zipfile.is_zipfile(stream):
        limits.check_uncompressed_size(stream.seek(0, os.SEEK_END), limits.MAX_WORKBOOK_BYTES)
        return
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        n_bytes = sum(member.file_size for member in members)
        limits.check_uncompressed_size(n_bytes, limits.MAX_WORKBOOK_BYTES)
        for member in members:
            if "worksheets/" not in member.filename:
                continue
            n_rows = n_columns = 0
            with archive.open(member) as xml:
                buffer = b""
                while data := xml.read(1 << 20):
                    # The overlap preserves a tag that spans two reads.
                    buffer = buffer[-200:] + data
                    if cells := _CELL_REFERENCE.findall(buffer):
                        letters, rows = map(set, zip(*cells, strict=True))
                        n_rows = max(n_rows, *map(int, rows))
                        n_columns = max(n_columns, *map(_parse_column_letters, letters))
            if n_rows * n_columns > limits.MAX_WORKBOOK_CELLS:
                raise InputError(
                    f"A sheet spans {n_rows:,} rows and {n_columns:,} columns, and the limit is "
                    f"{limits.MAX_WORKBOOK_CELLS:,} cells. Delete the cells outside the table, "
                    "or save the sheet as CSV."
                )


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * 26**exponent for exponent, letter in enumerate(letters[::-1][:4]))
