"""Network inputs in the memory layouts that the kernels read."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadynet.engine.buffers import get_address
from steadynet.engine.kernels import records
from steadynet.engine.kernels.coordinates import convert_to_csr, find_invalid_coordinate


@dataclass(frozen=True, kw_only=True)
class Substitutions:
    """Passes over a matrix of embedding coordinates, each with some columns set to constants.

    A pass corrects the first layer's sums for the columns that it changes, so its cost does not
    depend on the number of other columns.

    Attributes
    ----------
    starts : int array of shape (n_passes + 1,)
        Pass i applies the items [starts[i], starts[i + 1]) of `columns` and `coordinates`.
    columns, coordinates : arrays of shape (n_substitutions,)
    is_cumulative : bool array of shape (n_passes,)
        Whether a pass keeps the changes of the previous one. No column may be changed twice.
    output_starts : int array of shape (n_passes + 1,), optional
        If given, pass i computes only the outputs [output_starts[i], output_starts[i + 1]), and a
        row's passes fill one row of the result. Otherwise each pass gives a row, and those of one
        input row are adjacent.
    """

    starts: NDArray[Any]
    columns: NDArray[Any]
    coordinates: NDArray[Any]
    is_cumulative: NDArray[Any]
    output_starts: NDArray[Any] | None = None

    def __post_init__(self) -> None:
        for name, array in vars(self).items():
            if array is not None:
                dtype = np.float32 if name == "coordinates" else np.int32
                object.__setattr__(self, name, np.ascontiguousarray(array, dtype))
        if (self.columns < 0).any():
            raise ValueError(f"columns must be non-negative; got {self.columns.min()}.")
        shape = (self.n_passes + 1,)
        for starts in self.starts, self.output_starts:
            if starts is not None and (
                starts.shape != shape or starts[0] or (np.diff(starts) < 0).any()
            ):
                raise ValueError(f"Expected {shape[0]} sorted starts from 0; got {starts}.")
        if not self.n_passes or {self.columns.shape, self.coordinates.shape} != {
            (self.starts[-1],)
        }:
            raise ValueError(f"Expected a pass, and {self.starts[-1]} columns and coordinates.")

    @property
    def n_passes(self) -> int:
        return len(self.is_cumulative)

    @cached_property
    def n_required_columns(self) -> int:
        return int(self.columns.max(initial=-1)) + 1

    @cached_property
    def max_pass_size(self) -> int:
        return int(np.diff(self.starts).max())


class InputMatrix:
    """A dense array, a SciPy sparse matrix, or a matrix of embedding coordinates.

    An embedding coordinate is a real-valued index into its column's embeddings. A fractional
    value interpolates linearly between the two adjacent embeddings, and 0 marks a masked cell.

    Parameters
    ----------
    matrix : array or sparse matrix of shape (n_rows, n_columns)
        A C-contiguous float32 or float64 array is not copied.
    embedding_counts : sequence of int, optional
        The number of embeddings of each column. If given, `matrix` holds coordinates in
        [0, count - 1].
    zero_indices : sequence of int, optional
        For each column, the index of an embedding that is always zero and can be skipped.
    substitutions : Substitutions, optional
        For inference on embedding coordinates only.

    Attributes
    ----------
    fan_in : int
        The number of rows that the first layer's matrix must have.
    entries_per_row : int
        An estimate (CSR) or upper bound (coordinates) of the nonzeros in a row; 0 if dense.
    address : int
        The address of the INPUT_MATRIX record.
    """

    def __init__(
        self,
        matrix: Any,
        embedding_counts: Sequence[int] | NDArray[Any] | None = None,
        zero_indices: Sequence[int] | NDArray[Any] | None = None,
        substitutions: Substitutions | None = None,
    ) -> None:
        self.substitutions = substitutions
        self.n_rows, self.n_columns = matrix.shape
        self.fan_in = self.n_columns
        self.entries_per_row = 0
        self.values: NDArray[Any]
        self.indices: NDArray[np.int32] | None = None
        self._row_starts: NDArray[np.int64] | None = None
        self._first_indices: NDArray[np.int32] | None = None
        self._zero_indices: NDArray[np.int32] | None = None
        if not isinstance(matrix, np.ndarray):
            self._set_sparse_matrix(matrix.tocsr())
        elif embedding_counts is not None:
            self._set_coordinates(
                matrix, np.ascontiguousarray(embedding_counts, np.int32), zero_indices
            )
        elif matrix.dtype == np.float64:
            self.kind = records.DENSE_FLOAT64
            self.values = np.ascontiguousarray(matrix)
        else:
            self.kind = records.DENSE_FLOAT32
            self.values = np.ascontiguousarray(matrix, np.float32)
        self._build_record()

    def to_sparse(self) -> "InputMatrix":
        """Return embedding coordinates as their interpolation weights, with the same outputs."""
        sparse = copy(self)
        sparse.kind = records.SPARSE_CSR
        sparse.n_columns = self.fan_in
        sparse._row_starts = np.zeros(self.n_rows + 1, np.int64)
        sparse.indices = np.empty(2 * self.values.size, np.int32)
        sparse.values = np.empty(2 * self.values.size, np.float32)
        convert_to_csr(
            self.values,
            self._first_indices,
            self._zero_indices,
            sparse._row_starts,
            sparse.indices,
            sparse.values,
        )
        sparse._build_record()
        return sparse

    def _build_record(self) -> None:
        # In the field order of records.INPUT_MATRIX.
        arrays = (
            self.values,
            self.indices,
            self._row_starts,
            self._first_indices,
            self._zero_indices,
        )
        addresses = map(_get_optional_address, arrays)
        self._record = np.zeros(len(records.INPUT_MATRIX), np.int64)
        fields = [self.kind, self.n_columns, *addresses]
        if self.substitutions is not None:
            fields += self._get_substitution_fields(self.substitutions)
        self._record[: len(fields)] = fields
        self.address = get_address(self._record)

    def _get_substitution_fields(self, substitutions: Substitutions) -> list[int]:
        """Validate `substitutions`, and return their fields of the INPUT_MATRIX record."""
        if self._first_indices is None:
            raise ValueError("substitutions require embedding_counts.")
        columns = substitutions.columns
        if substitutions.n_required_columns > self.n_columns:
            raise ValueError(f"A substituted column is outside [0, {self.n_columns}).")
        _check_coordinates(substitutions.coordinates[None], self._embedding_counts[columns])
        self.entries_per_row = max(self.entries_per_row, 4 * substitutions.max_pass_size)
        arrays = (
            substitutions.starts,
            columns,
            substitutions.coordinates,
            substitutions.is_cumulative,
            substitutions.output_starts,
        )
        return [substitutions.n_passes, *map(_get_optional_address, arrays)]

    def _set_sparse_matrix(self, matrix: Any) -> None:
        matrix.check_format()
        self.kind = records.SPARSE_CSR
        self.values = np.ascontiguousarray(matrix.data, np.float32)
        self.indices = np.ascontiguousarray(matrix.indices, np.int32)
        self._row_starts = np.ascontiguousarray(matrix.indptr, np.int64)
        self.entries_per_row = matrix.nnz // max(self.n_rows, 1) + 1

    def _set_coordinates(
        self,
        coordinates: NDArray[Any],
        embedding_counts: NDArray[np.int32],
        zero_indices: Sequence[int] | NDArray[Any] | None,
    ) -> None:
        self.kind = records.EMBEDDING_COORDINATES
        self.values = np.ascontiguousarray(coordinates, np.float32)
        _check_coordinates(self.values, embedding_counts)
        self._embedding_counts = embedding_counts
        self._first_indices = np.zeros(self.n_columns + 1, np.int32)
        np.add.accumulate(embedding_counts, out=self._first_indices[1:])
        self._zero_indices = np.empty(self.n_columns, np.int32)
        self._zero_indices[:] = -1 if zero_indices is None else zero_indices
        self.fan_in = int(self._first_indices[-1])
        self.entries_per_row = 2 * self.n_columns


def _check_coordinates(
    coordinates: NDArray[np.float32], embedding_counts: NDArray[np.int32]
) -> None:
    if embedding_counts.shape != coordinates.shape[1:]:
        raise ValueError(
            f"Got {embedding_counts.size} embedding_counts for {coordinates.shape[1]} columns."
        )
    index = find_invalid_coordinate(coordinates, embedding_counts)
    if index >= 0:
        row, column = divmod(index, len(embedding_counts))
        raise ValueError(
            f"The embedding coordinate {coordinates[row, column]} in row {row}, column "
            f"{column} is outside [0, {embedding_counts[column] - 1}]."
        )


def _get_optional_address(array: NDArray[Any] | None) -> int:
    return 0 if array is None else get_address(array)
