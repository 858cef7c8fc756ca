"""Detect the header and the first data row of a table, and derive its column names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest

import numpy as np

from steadynet.exceptions import InputError
from steadynet.tables.parsing.column_chunk import infer_cell_types
from steadynet.tables.reading import limits
from steadynet.tables.reading.blocks import Row
from steadynet.tables.reading.notes import Notes
from steadynet.tables.reading.options import ReadOptions
from steadynet.utils.dataframes import normalize_column_name

HORIZONTAL_RULE = re.compile(r"[-=:+| ]*[-=]{3}[-=:+| ]*")
_UNIT_LABEL = re.compile(r"[(\[].*[)\]]|[^\W\d]{1,3}(/\w+)?|\W+\w?")
_PLACEHOLDER = re.compile(r"(?i)t\.?b\.?[acd]\.?|pending|ask|poa|xx+|#.*")
_YEAR = re.compile(r"(1[89]|20)\d\d")
# The header is searched for in about `_HEAD_CELLS` cells, within these bounds on the row count.
_HEAD_CELLS = 5000
_MIN_HEAD_ROWS = 20
_MAX_HEAD_ROWS = 100
_MAX_HEADER_ROWS = 3


@dataclass(frozen=True, kw_only=True)
class TableRegion:
    """The location of the table in a file.

    `header` has the raw column names, if any. `first_line` is the line number of the first data
    row. `non_text_columns` has the indices of the columns that hold numbers or dates.
    """

    header: list[str] | None
    first_line: int
    n_columns: int
    non_text_columns: list[int] = field(default_factory=list)

    @cached_property
    def normalized_header(self) -> list[str]:
        return [normalize_column_name(name) for name in self.header or ()]


class _HeaderDetector:
    """The first non-empty rows of a file, with the header heuristics. `index` is a row index."""

    def __init__(self, rows: Iterator[Row]) -> None:
        self.rows = _collect_head_rows(rows)
        self.cell_counts = np.array([len(row.cells) for row in self.rows])
        n_columns = self.cell_counts.max()
        padded_cells = [
            cell for row in self.rows for cell in row.cells + [""] * (n_columns - len(row.cells))
        ]
        self.cell_types = infer_cell_types(padded_cells).reshape(-1, n_columns)
        self.non_empty_counts = (self.cell_types != "empty").sum(axis=1)
        self.typical_non_empty_count = _find_typical_count(self.non_empty_counts)
        self.typical_cell_count = _find_typical_count(self.cell_counts)
        self.is_number_or_date = np.isin(self.cell_types, ["number", "date"])
        self.is_text = self.cell_types == "text"
        # Headers and titles are text too, so column types are counted from the first data row.
        is_mostly_full = self.non_empty_counts > self.typical_non_empty_count / 2
        is_body = np.cumsum(self.is_number_or_date.any(axis=1) & is_mostly_full) > 0
        non_text_counts = self.is_number_or_date[is_body].sum(axis=0)
        self.is_non_text_column = non_text_counts > self.is_text[is_body].sum(axis=0)

    def is_header_candidate(self, index: int) -> bool:
        """Return whether the row has labels in the columns that hold numbers or dates."""
        n_text = self.is_text[index, self.is_non_text_column].sum()
        n_non_text = self.is_number_or_date[index, self.is_non_text_column].sum()
        if n_text >= max(n_non_text, 1):
            return True
        next_indices = range(index + 1, min(index + 4, len(self.rows)))
        return self._is_label_sequence(index) and not any(
            map(self._is_label_sequence, next_indices)
        )

    def _is_label_sequence(self, index: int) -> bool:
        """Return whether the non-text cells are dates, sorted years or an arithmetic sequence."""
        columns = np.flatnonzero(self.is_number_or_date[index])
        cells = [self.rows[index].cells[column] for column in columns]
        if len(cells) > 2 and "number" not in self.cell_types[index]:
            return True
        if not cells or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
            return False
        numbers = np.array([int(cell) for cell in cells])
        steps = np.diff(numbers)
        if ((numbers >= 1800) & (numbers < 2100)).all():
            return bool((steps > 0).all() or (steps < 0).all())
        is_arithmetic = len(steps) > 1 and steps.min() == steps.max() > 0
        has_text_label = self.is_text[index, self.is_non_text_column].any()
        return bool(is_arithmetic and (numbers[0] == 0 or has_text_label))

    def find_header(self, training_names: set[str]) -> int | None:
        """Return the row that has the normalized `training_names`, else the best candidate."""
        ranks = {}
        for index, (line_number, cells) in enumerate(self.rows):
            names = {normalize_column_name(_clean_header_cell(cell)) for cell in cells if cell}
            if len(names & training_names) > max(len(names), 1) / 2:
                return index
            n_non_empty = self.non_empty_counts[index]
            if self.is_header_candidate(index):
                follows_gap = index > 0 and line_number > self.rows[index - 1].line_number + 1
                if n_non_empty > self.typical_non_empty_count / 2:
                    ranks[index] = (len(cells) == self.typical_cell_count, len(names), follows_gap)
            elif (
                n_non_empty > 0.75 * self.typical_non_empty_count
                and self.is_number_or_date[index, self.is_non_text_column].any()
            ):
                break
        return max(ranks, key=ranks.__getitem__, default=None)

    def find_first_table_row(self) -> int:
        """Return the first row that is neither a title nor a comment."""
        is_title = (self.non_empty_counts <= self.typical_non_empty_count / 2) & self.is_text[:, 0]
        is_comment = [row.cells[0].startswith("# ") for row in self.rows]
        return int(np.argmin(is_title | is_comment))

    def has_repeated_cells(self, index: int) -> bool:
        """Return whether at least half of the row's cells recur in their columns, as data does."""
        cells = self.rows[index].cells
        later_cells = {
            (column, cell)
            for row in self.rows[index + 1 :]
            if row.cells != cells
            for column, cell in enumerate(row.cells)
        }
        n_repeated = sum((column, cell) in later_cells for column, cell in enumerate(cells) if cell)
        return n_repeated >= self.non_empty_counts[index] / 2

    def find_group_row(self, index: int) -> int | None:
        """Return the row directly above `index` if it has names for groups of columns."""
        has_line_above = (
            index > 0 and self.rows[index - 1].line_number == self.rows[index].line_number - 1
        )
        if not has_line_above or (
            self.is_number_or_date[index - 1].any() and not self._has_years(index - 1)
        ):
            return None
        return index - 1 if self.non_empty_counts[index - 1] > 1 else None

    def is_header_continuation(self, index: int, header: list[str]) -> bool:
        """Return whether the row continues `header` with names, years or units."""
        if index + 1 >= len(self.rows):
            return False
        cells = self.rows[index].cells
        if self.is_number_or_date[index].any():
            return (
                not _has_unique_names(header[1:])
                and self._has_years(index)
                and not self._has_years(index + 1)
            )
        label_columns = np.flatnonzero(self.is_text[index] & self.is_non_text_column)
        labels = [cells[column] for column in label_columns]
        # The first data row may lack all its numbers, but its other cells recur as data does.
        is_data = any(map(_PLACEHOLDER.fullmatch, labels)) or any(
            cell == row.cells[column]
            for column, cell in enumerate(cells)
            for row in self.rows[index + 1 :]
            if self.is_text[index, column] and column < len(row.cells) and row.cells != cells
        )
        has_only_dashes = set(cells) - {""} == {"-"}
        has_labels = len(labels) > 1 or any(map(_UNIT_LABEL.fullmatch, labels))
        return has_only_dashes or (has_labels and not is_data)

    def _has_years(self, index: int) -> bool:
        """Return whether the row has several numbers or dates, and each is a year or a date."""
        numbers = np.flatnonzero(self.cell_types[index] == "number")
        are_years = all(_YEAR.fullmatch(self.rows[index].cells[column]) for column in numbers)
        return are_years and self.is_number_or_date[index].sum() > 1


def _collect_head_rows(rows: Iterator[Row]) -> list[Row]:
    """Return the first rows with their cells stripped, omitting empty rows and horizontal rules."""
    head_rows = []
    n_columns = 1
    for line_number, cells in rows:
        limits.check_column_count(len(cells))
        text = "".join(cells)
        if text.strip() and not HORIZONTAL_RULE.fullmatch(text):
            head_rows.append(Row(line_number, [cell.strip() for cell in cells]))
            n_columns = max(n_columns, len(cells))
        if len(head_rows) >= min(_MAX_HEAD_ROWS, max(_HEAD_CELLS // n_columns, _MIN_HEAD_ROWS)):
            break
    if not head_rows:
        raise InputError("The file is empty. Export the table again.")
    return head_rows


def _find_typical_count(cell_counts: np.ndarray) -> int:
    """Return the per-row cell count that accounts for the most cells."""
    frequencies = Counter(cell_counts.tolist())
    return max(frequencies, key=lambda count: count * frequencies[count])


def detect_table_region(rows: Iterator[Row], options: ReadOptions, notes: Notes) -> TableRegion:
    """Find the header and the first data row in the first `rows` of a file."""
    detector = _HeaderDetector(rows)
    expects_header = not options.like or options.like.header
    training_names = options.training_columns if expects_header else []
    header_index = detector.find_header(set(map(normalize_column_name, training_names)))
    if options.skip_rows is not None:
        index = 0
    elif header_index is None:
        index = detector.find_first_table_row()
    else:
        index = header_index
    has_header = options.header
    if has_header is None:
        is_all_text = not detector.is_non_text_column.any()
        has_header = (
            index == header_index
            or detector.is_header_candidate(index)
            or (expects_header and is_all_text and not detector.has_repeated_cells(index))
        )
    header = None
    first_index = index
    if has_header:
        header = detector.rows[index].cells
        group_index = detector.find_group_row(index)
        if group_index is not None and not _has_unique_names(header[1:] if header[0] else header):
            header = _merge_header_rows(detector.rows[group_index].cells, header)
            first_index = group_index
        index += 1
        while (
            options.header is None
            and index < first_index + _MAX_HEADER_ROWS
            and detector.is_header_continuation(index, header)
        ):
            header = _merge_header_rows(header, detector.rows[index].cells)
            index += 1
        if index == len(detector.rows):
            raise InputError("The file has a header but no rows. Export the table again.")
        header = _match_header_width(header, detector.rows[index:], notes)
    lines = [row.line_number for row in detector.rows[:index]]
    notes.add_occurrences(lines[:first_index], "Skipped {} above the table (option `skip_rows`).")
    notes.add_occurrences(
        lines[first_index + 1 :], "Took {} as part of the header (option `header`)."
    )
    n_columns = len(header) if header else _find_typical_count(detector.cell_counts[index:])
    return TableRegion(
        header=header,
        first_line=detector.rows[index].line_number,
        n_columns=n_columns,
        non_text_columns=np.flatnonzero(detector.is_non_text_column[:n_columns]).tolist(),
    )


def _has_unique_names(cells: list[str]) -> bool:
    """Return whether the cells up to the last non-empty one are all non-empty and distinct."""
    n_cells = max((index + 1 for index, cell in enumerate(cells) if cell), default=0)
    return len(set(cells[:n_cells]) - {""}) == n_cells


def _merge_header_rows(upper_cells: list[str], lower_cells: list[str]) -> list[str]:
    """Return the names of the one row that identifies the columns, or else join both rows."""
    pairs = list(zip_longest(upper_cells, lower_cells, fillvalue=""))
    if _has_unique_names([upper for upper, lower in pairs if upper or lower] + ["\n"]):
        return upper_cells  # The lower row holds units.
    names = [lower or upper for upper, lower in pairs]
    if _has_unique_names(list(filter(None, names))):
        return names
    group = ""
    for index, (upper, lower) in enumerate(pairs):
        group = upper or group  # A name that spans several columns is stored in the first.
        if group and lower and lower != group:
            names[index] = f"{group} {lower}"
    return names


def _match_header_width(header: list[str], data_rows: list[Row], notes: Notes) -> list[str]:
    """Resize `header` to the width of `data_rows`, or raise if many are inexplicably longer."""
    typical_width = _find_typical_count(np.array([len(row.cells) for row in data_rows]))
    if header[0] == "#" and len(header) == typical_width + 1:
        return header[1:]
    width = len(header)
    long_rows = [row for row in data_rows if any(row.cells[width:])]
    if not long_rows and not any(header[typical_width:]):
        return (header + [""] * typical_width)[:typical_width]
    if len(long_rows) <= len(data_rows) / 5 or (len(long_rows) == 1 and len(data_rows) > 1):
        return header
    row_labels = {row.cells[0] for row in long_rows if len(row.cells) == width + 1}
    if len(row_labels) == len(data_rows):
        notes.add_message(
            "The header lacks a name; took the first column as row labels (option `header`)."
        )
        return ["", *header]
    line_number, cells = long_rows[0]
    raise InputError(
        f"Line {line_number} has {len(cells)} cells but the header has {width}, and other lines "
        "are also too long. Quote the cells that contain the separator, or set the option "
        "`separator` or `skip_rows`."
    )


def _clean_header_cell(cell: str) -> str:
    """Normalize `cell` to NFC, remove byte-order marks and collapse whitespace."""
    return " ".join(unicodedata.normalize("NFC", cell).replace("\ufeff", "").split())


def make_column_names(region: TableRegion, options: ReadOptions, notes: Notes) -> list[str]:
    """Return unique column names. A name that matches a training column takes its spelling."""
    if region.header is None:
        return _make_default_names(region.n_columns, options, notes)
    header = [_clean_header_cell(cell) for cell in region.header]
    header = [re.sub(r"^__index_level_\d+__$", "index", cell) for cell in header]
    header_names = set(header)
    training_names = set(options.training_columns)
    unmatched_training_names = {
        normalize_column_name(name): name
        for name in options.training_columns
        if name not in header_names
    }
    names: dict[str, None] = {}  # An ordered set.
    duplicate_counts: Counter[str] = Counter()
    for index, cell in enumerate(header):
        base_name = cell
        if cell not in training_names:
            base_name = unmatched_training_names.get(normalize_column_name(cell), cell)
        name = base_name = base_name or f"column_{index}"
        while name in names or (name != cell and name in header_names):
            duplicate_counts[base_name] += 1
            name = f"{base_name}_{duplicate_counts[base_name] + 1}"
        if cell and name != base_name:
            notes.add_occurrences([name], "Numbered a repeated name: {}.")
        names[name] = None
    return list(names)


def _make_default_names(n_columns: int, options: ReadOptions, notes: Notes) -> list[str]:
    """Return names for a file without a header: the training names, or else column indices."""
    if options.like is None:
        notes.add_message("Found no header; columns are named 0, 1, ... (option `header`).")
        return [str(index) for index in range(n_columns)]
    training_names = options.training_columns
    feature_names = [name for name in training_names if name != options.target_name]
    for names in (training_names, feature_names):
        if len(names) == n_columns:
            notes.add_message(
                "Found no header; columns are named as in training (option `header`)."
            )
            return names
    raise InputError(
        f"No header row was detected and the file has {n_columns} columns, but the format passed "
        f"as `like` has {len(training_names)}. Add a header row, or pass header=True if the first "
        "row contains the column names."
    )
