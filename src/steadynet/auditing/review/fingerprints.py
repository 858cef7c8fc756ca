"""Identifiers of cells that depend on the content of their row, and not on its position."""

import zlib
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from pandas.util import hash_array

from steadynet.tables.parsing.values import convert_to_days, convert_to_numbers

# A leading letter stops spreadsheets from converting an ID such as 12e345 to a number.
_PREFIX = "c"
_DISCARDED_BITS = 16


def hash_rows(table: pd.DataFrame) -> np.ndarray:
    """Return a uint64 for each row. Column order and the width of numeric types have no effect."""
    hashes = np.zeros(len(table), np.uint64)
    for column, cells in table.items():
        if cells.dtype.kind in "iufM":
            values = (
                convert_to_days(cells) if cells.dtype.kind == "M" else convert_to_numbers(cells)
            )
        else:
            values = cells.astype(str).to_numpy(object, na_value="")
        cell_hashes = hash_array(hash_array(values) ^ _hash_name(column))
        hashes += np.where(cells.isna(), np.uint64(0), cell_hashes)
    return hashes


def make_cell_ids(row_hashes: np.ndarray, columns: Iterable[Hashable]) -> list[str]:
    """Return the ID of the cell at each pair of `row_hashes` and `columns`."""
    return [
        f"{_PREFIX}{(row_hash >> _DISCARDED_BITS) ^ int(_hash_name(column)):012x}"
        for row_hash, column in zip(row_hashes.tolist(), columns, strict=True)
    ]


class FingerprintIndex:
    """Finds the rows of a table by the ID of one of their cells."""

    def __init__(self, table: pd.DataFrame) -> None:
        hashes = hash_rows(table) >> np.uint64(_DISCARDED_BITS)
        self._order = np.argsort(hashes, kind="stable")
        self._sorted_hashes = hashes[self._order]

    def find_rows(self, cell_id: str, column: Hashable) -> np.ndarray:
        """Return the positions of the rows whose cell in `column` has `cell_id`."""
        try:
            row_hash = np.uint64(int(cell_id.removeprefix(_PREFIX), 16)) ^ _hash_name(column)
        except (ValueError, OverflowError):
            return self._order[:0]
        start = self._sorted_hashes.searchsorted(row_hash)
        return self._order[start : self._sorted_hashes.searchsorted(row_hash, "right")]


def _hash_name(column: Hashable) -> np.uint64:
    return np.uint64(zlib.crc32(str(column).encode(errors="replace")))
