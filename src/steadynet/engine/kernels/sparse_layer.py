"""The passes of a sparse first layer, one cache-sized block of columns at a time.

A whole embedding table, its gradient and the optimizer's moments exceed the CPU cache. So a block's
part of the table and of the gradients is computed at the start of its buffer, used at once, and
overwritten by the next block. The block size changes no result, because it changes no sum's order.
"""

from typing import Any

import numpy as np

from steadynet.engine.kernels.batches import build_sparse_entries, build_substitution_entries
from steadynet.engine.kernels.lookups import (
    compute_gate_backward,
    compute_lookup_backward,
    compute_lookup_forward,
    compute_table_backward,
    compute_table_forward,
    copy_values,
    fill_zeros,
)
from steadynet.engine.kernels.optimizers import update_weights
from steadynet.engine.kernels.records import SPARSE_CSR, Record
from steadynet.engine.kernels.vectors import (
    Pointer,
    float32_pointer,
    int32_pointer,
    int64_pointer,
    offset_pointer,
)
from steadynet.utils.compiling import inline_kernel, single_caller_kernel

# A block has at most this many float32 values of the table, unless it needs more to have
# MIN_BLOCK_COLUMNS, which amortize the loads and stores of the outputs.
MAX_BLOCK_SIZE = 24576
MIN_BLOCK_COLUMNS = 4


@inline_kernel
def _find_block_stop(matrix: Record, layer: Record, first_column: int) -> int:
    """Return the column after the block that starts at `first_column`."""
    if matrix.kind == SPARSE_CSR:
        return matrix.n_columns
    first_indices = int32_pointer(matrix.first_indices)
    max_row = first_indices[first_column] + MAX_BLOCK_SIZE // layer.stride
    stop_column = min(first_column + MIN_BLOCK_COLUMNS, matrix.n_columns)
    while stop_column < matrix.n_columns and first_indices[stop_column + 1] <= max_row:
        stop_column += 1
    return stop_column


@single_caller_kernel
def compute_sparse_forward(
    matrix: Record, workspace: Record, state: Record, has_recurrences: bool, layer: Record,
    n_rows: int, pass_index: int, outputs: Pointer,
) -> None:  # fmt: skip
    """Overwrite the first layer's preactivations `outputs`, of shape (n_rows, stride).

    With substitutions, pass 0 also computes those of the unchanged rows, which each pass corrects.
    """
    size = n_rows * layer.stride
    unchanged = float32_pointer(workspace.preactivations) if matrix.n_passes else outputs
    if pass_index == 0:
        _sum_embeddings(matrix, workspace, state, has_recurrences, layer, n_rows, unchanged)
    if matrix.n_passes:
        changed = offset_pointer(unchanged, size)
        is_cumulative = pass_index > 0 and int32_pointer(matrix.is_cumulative)[pass_index] != 0
        build_substitution_entries(matrix, workspace, n_rows, pass_index)
        compute_lookup_forward(
            workspace, layer, n_rows, int64_pointer(workspace.entry_starts),
            int64_pointer(workspace.entry_stops), float32_pointer(workspace.table),
            changed if is_cumulative else unchanged, layer.stride, changed,
        )  # fmt: skip
        copy_values(size, changed, outputs)


@single_caller_kernel
def _sum_embeddings(
    matrix: Record, workspace: Record, state: Record, has_recurrences: bool, layer: Record,
    n_rows: int, outputs: Pointer,
) -> None:  # fmt: skip
    """Overwrite `outputs`, (n_rows, stride), with the bias plus each row's embeddings."""
    starts = int64_pointer(workspace.entry_starts)
    stops = int64_pointer(workspace.entry_stops)
    bias = offset_pointer(float32_pointer(workspace.parameters), layer.bias_offset)
    first_column: Any = np.int64(0)
    while first_column < matrix.n_columns:
        stop_column = _find_block_stop(matrix, layer, first_column)
        table = float32_pointer(workspace.table)
        if matrix.kind != SPARSE_CSR:
            build_sparse_entries(matrix, workspace, n_rows, first_column, stop_column, starts)
        if has_recurrences:
            first_row = np.int64(int32_pointer(matrix.first_indices)[first_column])
            stop_row = np.int64(int32_pointer(matrix.first_indices)[stop_column])
            table = offset_pointer(table, -first_row * layer.stride)
            compute_table_forward(workspace, state, layer, first_row, stop_row, table)
        compute_lookup_forward(
            workspace, layer, n_rows, starts, stops, table, outputs if first_column else bias,
            layer.stride if first_column else 0, outputs,
        )  # fmt: skip
        starts = offset_pointer(starts, n_rows)
        stops = offset_pointer(stops, n_rows)
        first_column = stop_column


@single_caller_kernel
def update_sparse_layer(
    matrix: Record, workspace: Record, state: Record, layer: Record, n_rows: int, deltas: Pointer,
    total_weight: float,
) -> float:  # fmt: skip
    """Backpropagate `deltas`, update the first layer's weights, and return their penalty.

    The gradient of the gates is written to state.gradient.
    """
    starts = int64_pointer(workspace.entry_starts)
    stops = int64_pointer(workspace.entry_stops)
    stride = layer.stride
    penalty = 0.0
    first_column: Any = np.int64(0)
    while first_column < matrix.n_columns:
        stop_column = _find_block_stop(matrix, layer, first_column)
        first_row, stop_row = first_column, stop_column
        if matrix.kind != SPARSE_CSR:
            first_row = int32_pointer(matrix.first_indices)[first_column]
            stop_row = int32_pointer(matrix.first_indices)[stop_column]
        first_weight_row, stop_weight_row = first_row, stop_row
        first_gate = stop_gate = 0
        if state.n_recurrences:
            first_gate = int32_pointer(state.first_gates)[first_column]
            stop_gate = int32_pointer(state.first_gates)[stop_column]
            first_weight_row = int32_pointer(state.gate_starts)[first_gate]
            stop_weight_row = int32_pointer(state.gate_starts)[stop_gate]
        fill_zeros((stop_weight_row - first_weight_row) * stride, float32_pointer(state.gradient))
        gradient = offset_pointer(float32_pointer(state.gradient), -first_weight_row * stride)
        table_gradient = gradient
        if state.n_recurrences:
            table_gradient = offset_pointer(
                float32_pointer(state.table_gradient), -first_row * stride
            )
        compute_lookup_backward(workspace, layer, n_rows, starts, stops, deltas, table_gradient)
        if state.n_recurrences:
            compute_table_backward(state, layer, first_row, stop_row, table_gradient, gradient)
            compute_gate_backward(workspace, state, layer, first_gate, stop_gate, gradient)
        penalty += update_weights(
            workspace, state, layer, first_weight_row, stop_weight_row, gradient, total_weight
        )
        starts = offset_pointer(starts, n_rows)
        stops = offset_pointer(stops, n_rows)
        first_column = stop_column
    return penalty
