"""Allocation and padding of the buffers that the kernels read."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadynet.engine.kernels.records import LANES

CACHE_LINE_BYTES = 64


def get_address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def allocate_aligned_zeros(size: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return zeros that start on a cache line and share no line with another allocation.

    No vector load then crosses a line, and threads cause no false sharing.
    """
    n_bytes = size * np.dtype(dtype).itemsize
    allocation = np.zeros(n_bytes + 2 * CACHE_LINE_BYTES, np.uint8)
    start = -get_address(allocation) % CACHE_LINE_BYTES
    return allocation[start : start + n_bytes].view(dtype)


def round_up_to_lanes(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


def compute_stride(width: int) -> int:
    """Return the row stride, in elements, of a matrix with `width` columns.

    Multiples of 128 are avoided, because such rows map to the same cache sets.
    """
    padded_width = round_up_to_lanes(width)
    return padded_width + LANES if padded_width % 128 == 0 else padded_width
