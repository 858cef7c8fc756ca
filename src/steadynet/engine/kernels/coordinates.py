"""The bounds check of a matrix of embedding coordinates, and its conversion to CSR."""

import numpy as np
from numba import float32, int32, int64, types

from steadynet.engine.kernels.batches import append_entries
from steadynet.engine.kernels.vectors import float32_pointer, int32_pointer
from steadynet.utils.compiling import entry_point

_COORDINATES = types.Array(float32, 2, "C", readonly=True)
_COLUMN_INTEGERS = types.Array(int32, 1, "C", readonly=True)


@entry_point(_COORDINATES, _COLUMN_INTEGERS, is_announced=False)
def find_invalid_coordinate(coordinates: np.ndarray, embedding_counts: np.ndarray) -> int:
    """Return the flat index of the first coordinate outside [0, count - 1], or -1."""
    n_rows, n_columns = coordinates.shape
    for row in range(n_rows):
        for column in range(n_columns):
            if not 0 <= coordinates[row, column] <= embedding_counts[column] - 1:
                return row * n_columns + column
    return -1


@entry_point(
    _COORDINATES, _COLUMN_INTEGERS, _COLUMN_INTEGERS, int64[::1], int32[::1], float32[::1],
    is_announced=False,
)  # fmt: skip
def convert_to_csr(
    coordinates: np.ndarray, first_indices: np.ndarray, zero_indices: np.ndarray,
    row_starts: np.ndarray, indices: np.ndarray, values: np.ndarray,
) -> None:  # fmt: skip
    """Overwrite row_starts[1:], and `indices` and `values`, which have two items for each cell."""
    n_rows, n_columns = coordinates.shape
    index_pointer = int32_pointer(indices.ctypes.data)
    value_pointer = float32_pointer(values.ctypes.data)
    n_entries = row_starts[0]
    for row in range(n_rows):
        for column in range(n_columns):
            n_entries = append_entries(
                coordinates[row, column], np.float32(1), first_indices[column],
                zero_indices[column], n_entries, index_pointer, value_pointer,
            )  # fmt: skip
        row_starts[row + 1] = n_entries
