"""Per-column lookups in tables of unequal length, on symbolic tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def pad_rows(rows: Sequence[Any], width: int | None = None, fill_value: Any = np.nan) -> np.ndarray:
    """Stack sequences of different lengths into a matrix, padded with `fill_value`."""
    matrix = np.full((len(rows), width or max(map(len, rows), default=0)), fill_value)
    for row_index, values in enumerate(rows):
        matrix[row_index, : len(values)] = values
    return matrix


def gather_by_column(tables: Sequence[Any], indices: Any) -> Any:
    """Return ``tables[j][indices[i, j]]`` for a tensor `indices` of shape (n_rows, len(tables))."""
    matrix = pad_rows(tables)
    offsets = np.arange(len(tables)) * matrix.shape[1]
    return (indices + offsets).gather(matrix.ravel())


def search_sorted(sorted_edges: Sequence[Any], values: Any) -> Any:
    """Return ``np.searchsorted(sorted_edges[j], values[:, j])`` for each column j. NaN gets 0.

    The binary search is unrolled. It never advances onto the NaN padding, which compares false.
    """
    depth = max([1, *map(len, sorted_edges)]).bit_length()
    width = 2**depth
    flat_edges = pad_rows(sorted_edges, width).ravel()
    initial_indices = np.arange(len(sorted_edges)) * width - 1
    indices = values.graph.as_tensor(initial_indices)
    for exponent in reversed(range(depth)):
        next_indices = indices + 2**exponent
        indices = np.where(next_indices.gather(flat_edges) < values, next_indices, indices)
    return indices - initial_indices
