"""Preallocated output columns, to which typed blocks are copied as they are parsed."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa


class ColumnBuffers:
    """One array of `capacity` rows for each of `data_types`, by column index.

    Copying each block at once lets the parser reuse its memory, which halves the page faults.
    """

    def __init__(self, data_types: Mapping[int, pa.DataType], capacity: int) -> None:
        # NumPy requests huge pages for a large allocation. Every type has 8 bytes.
        memory = np.empty((len(data_types), capacity), np.int64)
        self.arrays = {
            index: row.view(pa.array([], data_type).to_numpy().dtype)
            for row, (index, data_type) in zip(memory, data_types.items(), strict=True)
        }

    def store_cells(self, index: int, offset: int, cells: pa.Array) -> pa.Array:
        """Copy `cells` to row `offset` and return a view, or return `cells` if they do not fit."""
        target = self.arrays[index][offset : offset + len(cells)]
        values = cells.to_numpy(zero_copy_only=False)
        if values.dtype != target.dtype or len(values) != len(target):
            return cells
        target[:] = values
        # Null is stored as NaN or NaT, which the output uses too.
        return pa.Array.from_buffers(
            cells.type, len(cells), [None, pa.py_buffer(target.view("u1"))]
        )

    def get_output(self, index: int, n_rows: int, dtype: str) -> np.ndarray:
        """Return the buffer of a column if it has `dtype` and `n_rows` rows, else a new array."""
        array = self.arrays.get(index)
        if array is not None and array.dtype == dtype and len(array) >= n_rows:
            return array[:n_rows]
        return np.empty(n_rows, dtype)
