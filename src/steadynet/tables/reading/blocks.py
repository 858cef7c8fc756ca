"""Blocks of unparsed rows, and the interface of the file readers that produce them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.exceptions import InputError
from steadynet.tables.format import Format
from steadynet.tables.parsing.arrow_strings import trim_whitespace
from steadynet.tables.reading import limits
from steadynet.tables.reading.notes import Notes


class Row(NamedTuple):
    """The `cells` of a row, and the 1-based number of the line on which it starts."""

    line_number: int
    cells: list[str]


@dataclass
class Block:
    """Consecutive rows, stored by column.

    Attributes
    ----------
    original : list of pyarrow.Array
        The cells as the file holds them.
    line_numbers : ndarray of int, shape (n_rows,)
    cell_counts : ndarray of int, shape (n_rows,)
        The number of cells in each row before it was padded or truncated.
    columns : list of pyarrow.Array
        The cells to parse; by default, `original`. Strings are trimmed, and null if empty.
    is_last : bool
        Whether the block ends the file, and so may contain a footer.
    invalid_masks : dict of int to ndarray of bool
        By column index, the cells that are unreadable whatever the column's format.
    notes : Notes
    """

    original: list[pa.Array]
    line_numbers: np.ndarray
    cell_counts: np.ndarray
    columns: list[pa.Array] = field(default_factory=list)
    is_last: bool = False
    invalid_masks: dict[int, np.ndarray] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)

    def __post_init__(self) -> None:
        limits.check_cell_lengths(self.original, self.line_numbers)
        self.columns = [
            trim_whitespace(cells) if cells.type == pa.string() else cells
            for cells in self.columns or self.original
        ]

    @property
    def n_rows(self) -> int:
        return len(self.line_numbers)

    @classmethod
    def from_rows(cls, rows: Iterable[Row], n_columns: int) -> Self:
        """Pad short rows to `n_columns`, and join the excess cells of long rows into the last."""
        line_numbers = []
        cell_counts = []
        flat_cells = []
        surplus_lines = []
        n_padding_cells = 0
        for line_number, cells in rows:
            n_cells = len(cells)
            if n_cells > n_columns:
                if not "".join(cells[n_columns:]).strip():
                    n_cells = n_columns
                    surplus_lines += [line_number] if any(cells) else []
                cells = [*cells[: n_columns - 1], " ".join(cells[n_columns - 1 : n_cells])]
            elif not n_cells and n_columns > 1:
                continue
            elif n_cells < n_columns:
                cells = cells + [""] * (n_columns - n_cells)
                n_padding_cells += n_columns - n_cells
                if n_padding_cells > limits.MAX_PADDING_CELLS:
                    raise InputError(
                        f"The rows up to line {line_number} lack over "
                        f"{limits.MAX_PADDING_CELLS:,} cells, which is the limit. "
                        "Check the header and the option `separator`."
                    )
            line_numbers.append(line_number)
            cell_counts.append(n_cells or n_columns)
            flat_cells += cells
        columns = [
            pa.array(flat_cells[index::n_columns], pa.string()) for index in range(n_columns)
        ]
        block = cls(columns, np.array(line_numbers, np.int64), np.array(cell_counts, np.int64))
        # If the last cell is optional, a separator inside a cell looks like a trailing one.
        if block.columns[-1].null_count and len(surplus_lines) < block.n_rows:
            block.notes.add_occurrences(
                surplus_lines,
                "Found a surplus separator on {}; cells may be shifted (option `quote`).",
            )
        return block

    def protect_decimal_points(self, is_number: np.ndarray) -> None:
        """Keep a typed 1.234 from being parsed as 1234, by appending a zero in `columns`.

        `is_number`, of shape (n_rows, n_columns), marks the cells that the file stores as numbers.
        """
        for index in np.flatnonzero(is_number.any(axis=0)):
            cells = self.columns[index]
            padded = pc.replace_substring_regex(cells, r"(\.\d{3})(%?)$", r"\10\2")
            self.columns[index] = pc.if_else(is_number[:, index], padded, cells)

    def filter_rows(self, mask: np.ndarray) -> None:
        """Remove, in place, the rows where `mask` is False."""
        self.original = [cells.filter(mask) for cells in self.original]
        self.columns = [cells.filter(mask) for cells in self.columns]
        self.invalid_masks = {index: flags[mask] for index, flags in self.invalid_masks.items()}
        self.line_numbers = self.line_numbers[mask]
        self.cell_counts = self.cell_counts[mask]

    def get_row_text(self, row: int) -> list[str]:
        """Return the trimmed cells of the row at index `row`, with "" for an empty one."""
        return [str(cells[row]) if cells[row].is_valid else "" for cells in self.columns]


BlockLoader = Callable[[], Block]


class FileReader(Protocol):
    """A reader for one file type. JSON and Parquet name their columns in the first head row."""

    @property
    def format(self) -> Format:
        """The file-level format. It is final only after all blocks have been read."""

    def iter_head_rows(self) -> Iterator[Row]:
        """Lazily yield the first rows, for header detection."""

    def iter_block_loaders(self, first_line: int, n_columns: int) -> Iterator[BlockLoader]:
        """Yield a thread-safe loader for each block of rows from `first_line` on."""
