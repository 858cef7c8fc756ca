"""A table of new rows, with its columns matched to the features of a schema."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

# Row index, column, value and cause.
RejectedCell = tuple[int, Hashable, Any, str]


class AlignedTable(NamedTuple):
    """An input array or DataFrame, with the column index and training name of each feature.

    `data` is `source`, or for a short DataFrame its cells as an object array.
    """

    data: Any
    source: Any
    column_indices: np.ndarray
    source_columns: list[Hashable]

    def get_column(self, feature_index: int) -> Any:
        column_index = self.column_indices[feature_index]
        if isinstance(self.data, np.ndarray):
            return self.data[:, column_index]
        return self.data.iloc[:, column_index]

    def round_to_dtype(self, feature_index: int, values: Any) -> np.ndarray:
        """Round `values` to the precision of a float32 column, for comparison with it."""
        if isinstance(self.source, np.ndarray):
            dtype = self.source.dtype
        else:
            dtype = self.source.dtypes.iloc[self.column_indices[feature_index]]
        is_single = dtype.kind == "f" and getattr(dtype, "itemsize", 8) == 4
        with np.errstate(over="ignore"):
            return np.array(values, np.float32 if is_single else np.float64)

    def list_rejected_cells(
        self, feature_index: int, row_mask: np.ndarray, cause: str
    ) -> list[RejectedCell]:
        if not row_mask.any():
            return []
        column = self.source_columns[feature_index]
        row_indices = np.flatnonzero(row_mask).tolist()
        values = self.get_column(feature_index)[row_mask].tolist()
        return [
            (row_index, column, value, cause)
            for row_index, value in zip(row_indices, values, strict=True)
        ]
