"""Convert the cells of a text column to strings, and enforce the limit on their length."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from steadynet.exceptions import InputError
from steadynet.tables.parsing.categories import get_spelling
from steadynet.tables.parsing.values import factorize_unless_short
from steadynet.tables.reading.limits import MAX_CELL_CHARACTERS


def convert_to_texts(values: Any) -> np.ndarray:
    """Return the `get_spelling` of each cell of a Series or 1-D array, as an object array."""
    indices, uniques = factorize_unless_short(values)
    return np.array([*map(get_spelling, uniques), ""], dtype=object)[indices]


def check_text_lengths(column: Hashable, values: Any, row_labels: Sequence[Any] | pd.Index) -> None:
    """Raise InputError if a string in `values` is longer than `MAX_CELL_CHARACTERS`."""
    if isinstance(values.dtype, pd.StringDtype):
        lengths = values.str.len().fillna(0).to_numpy(np.int64)
    else:
        lengths = np.array([len(cell) if isinstance(cell, str) else 0 for cell in values])
    if lengths.max(initial=0) > MAX_CELL_CHARACTERS:
        row_index = int(lengths.argmax())
        raise InputError(
            f"Column {column!r} has {lengths[row_index]:,} characters in row "
            f"{row_labels[row_index]}, and the limit is {MAX_CELL_CHARACTERS:,}. Shorten the cell, "
            "or set the column's role to 'ignored'."
        )
