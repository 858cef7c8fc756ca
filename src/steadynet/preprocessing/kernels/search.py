"""Binary search and interpolation of every column of a table in its own sorted edges."""

from collections.abc import Sequence

import numpy as np
from numba import float32, float64, int32, int64, types

from steadynet.utils.compiling import entry_point

# The searches of this many rows advance together, so that their loads overlap.
BLOCK_SIZE = 64


class SortedEdges:
    """One non-decreasing array of finite edges for each column."""

    def __init__(self, edges: Sequence[np.ndarray]) -> None:
        self._lengths = np.array([len(column_edges) for column_edges in edges], np.int64)
        # Each row is padded with infinity to a power of two, so a search needs no bounds check.
        width = 1 << int(self._lengths.max(initial=0)).bit_length()
        self._table = np.full((len(edges), width), np.inf)
        for row, column_edges in zip(self._table, edges, strict=True):
            row[: len(column_edges)] = column_edges

    def search(self, values: np.ndarray, out: np.ndarray) -> None:
        """Write `np.searchsorted(edges, column)` to the leading columns of the int32 `out`.

        The index of NaN is 0.
        """
        values = self._check_shapes(values, out)
        _search_columns(values, self._table, self._lengths, out, _NO_POSITIONS, 0, 0, 0)

    def interpolate(
        self, values: np.ndarray, out: np.ndarray, first: int, nan: int, infinity: int
    ) -> None:
        """Write each value's fractional edge index to the leading columns of the float32 `out`.

        The edges are numbered from `first`, and each column needs two. A finite value is clipped
        to them, and `nan` and `infinity` are the results for those values.
        """
        values = self._check_shapes(values, out)
        _search_columns(values, self._table, self._lengths, _NO_INDICES, out, first, nan, infinity)

    def _check_shapes(self, values: np.ndarray, out: np.ndarray) -> np.ndarray:
        n_columns = len(self._table)
        if values.shape != (len(out), n_columns) or out.shape[1] < n_columns:
            raise ValueError(f"Expected {n_columns} columns; got {values.shape} and {out.shape}.")
        return np.asarray(values, np.float64)


_NO_INDICES = np.empty((0, 0), np.int32)
_NO_POSITIONS = np.empty((0, 0), np.float32)


@entry_point(
    types.Array(float64, 2, "A", readonly=True), types.Array(float64, 2, "C", readonly=True),
    types.Array(int64, 1, "C", readonly=True), int32[:, ::1], float32[:, ::1], int64, int64, int64,
    is_announced=False,
)  # fmt: skip
def _search_columns(
    values: np.ndarray, table: np.ndarray, lengths: np.ndarray, indices: np.ndarray,
    positions: np.ndarray, first: int, nan: int, infinity: int,
) -> None:  # fmt: skip
    """Fill `indices` or `positions`, whichever has rows."""
    block = np.empty(BLOCK_SIZE)
    counts = np.empty(BLOCK_SIZE, np.uint64)
    for start in range(0, len(values), BLOCK_SIZE):
        n_rows = min(BLOCK_SIZE, len(values) - start)
        for column in range(len(table)):
            edges = table[column]
            for row in range(n_rows):
                block[row] = values[start + row, column]
                counts[row] = 0
            step = len(edges) // 2
            while step:
                if step <= lengths[column]:
                    for row in range(n_rows):
                        is_above = edges[counts[row] + np.uint64(step - 1)] < block[row]
                        counts[row] += np.uint64(step) * np.uint64(is_above)
                step //= 2
            if len(indices):
                for row in range(n_rows):
                    indices[start + row, column] = counts[row]
                continue
            for row in range(n_rows):
                value = block[row]
                upper = np.uint64(min(max(np.int64(counts[row]), 1), lengths[column] - 1))  # type: ignore[arg-type]
                lower = upper - np.uint64(1)
                width = edges[upper] - edges[lower]
                fraction = min(max((value - edges[lower]) / width, 0.0), 1.0) if width else 0.0
                position = first + np.float64(lower) + fraction
                if not abs(value) < np.inf:
                    position = infinity if value == value else nan
                positions[start + row, column] = position
