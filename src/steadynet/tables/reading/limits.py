"""Size limits that bound the memory needed to read a file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.exceptions import InputError

MAX_COLUMNS = 10_000
MAX_CELL_CHARACTERS = 100_000
MAX_ROW_BYTES = 4 << 20  # Every byte chunk must contain a line ending.
MAX_UNCOMPRESSED_BYTES = 2 << 30  # For a compressed file that is loaded into memory at once.
MAX_WORKBOOK_BYTES = 500 << 20
MAX_WORKBOOK_CELLS = 20_000_000
# Short rows are padded, so a small file could otherwise allocate unbounded memory.
MAX_PADDING_CELLS = 20_000_000


def check_column_count(n_columns: int) -> None:
    """Raise InputError if `n_columns` exceeds `MAX_COLUMNS`."""
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"The file has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Remove columns, or check the option `separator`."
        )


def check_cell_lengths(columns: list[pa.Array], line_numbers: np.ndarray) -> None:
    """Raise InputError if a string in `columns` exceeds `MAX_CELL_CHARACTERS`."""
    for cells in columns:
        if cells.type != pa.string():
            continue
        # The byte length is cheaper to compute, and is an upper bound on the character length.
        max_bytes = pc.max(pc.binary_length(cells)).as_py() or 0
        if max_bytes > MAX_CELL_CHARACTERS:
            lengths = pc.utf8_length(cells).fill_null(0).to_numpy()
            if lengths.max() > MAX_CELL_CHARACTERS:
                raise make_long_cell_error(line_numbers[lengths.argmax()])


def check_uncompressed_size(n_bytes: int, max_bytes: int) -> None:
    """Raise InputError if the uncompressed size `n_bytes` exceeds `max_bytes`."""
    if n_bytes > max_bytes:
        raise InputError(
            f"The uncompressed size exceeds the limit of {max_bytes >> 20:,} MB. "
            "Split the file, or save it as uncompressed CSV."
        )


def make_long_cell_error(line_number: int) -> InputError:
    """Return the error for a cell or a row that exceeds its size limit."""
    return InputError(
        f"Line {line_number} has a cell of over {MAX_CELL_CHARACTERS:,} characters or is longer "
        f"than {MAX_ROW_BYTES >> 20} MB, which are the limits. Shorten it, or check for an "
        "unclosed quote."
    )
