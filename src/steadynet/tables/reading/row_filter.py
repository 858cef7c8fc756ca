"""Separate data rows from empty rows, comments, repeated headers and footers."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.exceptions import InputError
from steadynet.tables.parsing.arrow_strings import get_string_buffers, match_regex, to_numpy_mask
from steadynet.tables.parsing.column_chunk import infer_cell_types
from steadynet.tables.reading.blocks import Block
from steadynet.tables.reading.header_detection import HORIZONTAL_RULE, TableRegion
from steadynet.utils.dataframes import normalize_column_name

# The heuristics that loop in Python inspect at most about this many cells.
_MAX_INSPECTED_CELLS = 2000
_MAX_TITLE_ROWS = 5
_LETTER = re.compile(r"[^\W\d]")
_FOOTNOTE_PREFIX = re.compile(
    r"(?i)[#*©†`]|\(?\d+ (rows?|records?)\b|.*:( |$)"
    r"|(sources?|notes?|copyright|generated|exported|printed|end of)\b"
)


class RowFilter:
    """Classifies the rows of a `block` of trimmed cells, and records exclusions in its notes."""

    def __init__(self, block: Block, region: TableRegion) -> None:
        self.block = block
        self.region = region
        self.max_inspected_rows = max(_MAX_INSPECTED_CELLS // region.n_columns, 10)
        self.non_null_counts = np.full(block.n_rows, region.n_columns)
        for column in block.columns:
            if column.null_count:
                self.non_null_counts -= to_numpy_mask(column.is_null())
        self.is_data = self.non_null_counts > 0

    def select_data_rows(self, skip_footer: int | None) -> np.ndarray:
        """Return a mask of the data rows. If `skip_footer` is None, the footer is detected."""
        short_rows = np.flatnonzero(self.is_data & (self.block.cell_counts < self.region.n_columns))
        if len(short_rows):
            is_comment = match_regex(self.block.columns[0].take(short_rows), "^#( |#|$)")
            self._exclude_rows(short_rows[is_comment], "Skipped a comment on {} (option `quote`).")
        for header_row in self._find_repeated_headers():
            self._exclude_rows(
                [*self._find_title_rows(header_row), header_row],
                "Joined stacked tables, skipping {} (option `skip_footer`).",
            )
        end = len(self.is_data)
        if self.block.is_last:
            rows = np.flatnonzero(self.is_data)
            n_footer_rows = self._count_footer_rows(rows) if skip_footer is None else skip_footer
            footer_rows = rows[max(len(rows) - n_footer_rows, 0) :]
            self._exclude_rows(footer_rows, "Skipped {} below the table (option `skip_footer`).")
            end = np.flatnonzero(self.is_data).max(initial=0)
        if skip_footer is None:
            self._check_single_table()
        empty_rows = np.flatnonzero(self.non_null_counts[:end] == 0)
        if self.region.n_columns == 1:
            self.is_data[empty_rows] = True
        else:
            self._exclude_rows(empty_rows, "Skipped an empty row on {}.")
        return self.is_data

    def _exclude_rows(self, rows: np.ndarray | list[int], note_template: str) -> None:
        self.block.notes.add_occurrences(self.block.line_numbers[rows], note_template)
        self.is_data[rows] = False

    def _get_cells(self, rows: np.ndarray) -> np.ndarray:
        """Return the cells of `rows` as strings, shape (n_rows, n_columns); null becomes ""."""
        cells = [
            column.take(rows).cast(pa.string()).fill_null("").to_pylist()
            for column in self.block.columns
        ]
        return np.array(cells, dtype=object).T

    def _find_repeated_headers(self) -> Iterator[int]:
        """Yield the rows that equal the header, in any case. Raise for one that resembles it."""
        header = self.region.normalized_header
        names = set(header) - {""}
        named_columns = [index for index, name in enumerate(header) if name]
        if not names:
            return
        has_letters = all(map(_LETTER.search, names))
        spellings = pa.array([*names, *(name.lower() for name in self.region.header or ())])
        # Numeric columns come first, because their type or their bytes usually rule out all rows.
        named_columns.sort(key=set(self.region.non_text_columns).__contains__, reverse=True)
        rows = np.flatnonzero(self.is_data)
        for index in named_columns[:1] if has_letters else named_columns:
            cells = self.block.columns[index]
            if has_letters and not _may_contain_letters(cells):
                return
            text = pc.replace_substring(cells.cast(pa.string()), "_", " ")
            is_name = pc.is_in(pc.utf8_lower(text), spellings)
            rows = rows[to_numpy_mask(is_name)[rows]]
            if not len(rows):
                return
        for row, row_cells in zip(rows.tolist(), self._get_cells(rows), strict=True):
            row_names = list(map(normalize_column_name, row_cells))
            if all(row_names[index] == header[index] for index in named_columns):
                yield row
            elif has_letters and len(names.intersection(row_names)) > max(len(names) / 2, 1):
                raise _make_second_table_error(self.block.line_numbers[row])

    def _find_title_rows(self, header_row: int) -> list[int]:
        """Return the rows with a single text cell that directly precede `header_row`."""
        title_rows: list[int] = []
        for row in reversed(range(max(header_row - _MAX_TITLE_ROWS, 0), header_row)):
            if self.is_data[row]:
                if self.non_null_counts[row] != 1 or self.region.n_columns == 1:
                    break
                if "text" not in infer_cell_types(self._get_cells(np.array([row]))[0]):
                    break
                title_rows.insert(0, row)
        return title_rows

    def _count_footer_rows(self, rows: np.ndarray) -> int:
        """Return the number of trailing `rows` that are footnotes."""
        rows = rows[-self.max_inspected_rows :]
        cells = self._get_cells(rows)
        line_numbers = self.block.line_numbers[rows]
        n_columns = self.region.n_columns
        n_footer_rows = 0
        for index in range(len(rows) - 1, 0, -1):
            column = next(column for column, cell in enumerate(cells[index]) if cell)
            label = cells[index, column]
            is_mostly_full = self.non_null_counts[rows[index]] > n_columns / 2
            if n_columns == 1 or (is_mostly_full and not HORIZONTAL_RULE.fullmatch(label)):
                break
            cell_types = infer_cell_types(cells[index])
            is_rule = HORIZONTAL_RULE.fullmatch("".join(cells[index]))
            is_footnote = _FOOTNOTE_PREFIX.match(label) or is_rule
            follows_gap = line_numbers[index] > line_numbers[index - 1] + 1
            is_detached = follows_gap or self.block.cell_counts[rows[index]] < n_columns
            if "number" in cell_types and not (is_footnote and is_detached):
                break
            if not is_footnote and cell_types[column] != "text":
                break
            # A row with only a label is data, unless an earlier row starts the footer.
            is_phrase = " " in label and column in self.region.non_text_columns
            if is_footnote or is_detached or is_phrase:
                n_footer_rows = len(rows) - index
        return n_footer_rows

    def _check_single_table(self) -> None:
        """Raise if a different header follows a gap, because its rows would be misaligned."""
        columns = self.region.non_text_columns
        if len(columns) < 2:
            return
        rows = np.flatnonzero(self.is_data)
        after_gap = np.flatnonzero(np.diff(self.block.line_numbers[rows]) > 1) + 1
        # One title row may come between the gap and the header.
        candidate_indices = np.union1d(after_gap, after_gap + 1)[: self.max_inspected_rows]
        candidate_rows = rows.take(candidate_indices, mode="clip")
        if len(candidate_rows):
            cells = self._get_cells(candidate_rows)[:, columns]
            cell_types = infer_cell_types(cells.ravel()).reshape(cells.shape)
            has_non_text = np.isin(cell_types, ["number", "date"]).any(axis=1)
            is_header = ((cell_types == "text").sum(axis=1) > 1) & ~has_non_text
            if is_header.any():
                header_row = candidate_rows[is_header.argmax()]
                raise _make_second_table_error(self.block.line_numbers[header_row])


def _may_contain_letters(cells: pa.Array) -> bool:
    if cells.type != pa.string():
        return False
    return bool(get_string_buffers(cells).data.view(np.uint8).max(initial=0) >= ord("A"))


def _make_second_table_error(line_number: int) -> InputError:
    return InputError(
        f"A second table with different columns starts on line {line_number}. Move it to a "
        "separate file, or exclude its rows with the option `skip_footer`."
    )
