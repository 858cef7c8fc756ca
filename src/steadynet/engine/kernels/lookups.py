"""The sparse first layer, and the embedding table that is computed from its weights."""

import numpy as np
from numba import from_dtype

from steadynet.engine.kernels.records import LANES, RECURRENCE, Record
from steadynet.engine.kernels.vectors import (
    Pointer,
    float32_pointer,
    fma,
    int32_pointer,
    load,
    make_record_getter,
    offset_pointer,
    splat,
    store,
    sum_lanes,
)
from steadynet.utils.compiling import inline_kernel, kernel

get_recurrence = make_record_getter(from_dtype(RECURRENCE))

# The lookups keep the sums of a panel of up to four vectors in registers.
PANEL_WIDTH = 4 * LANES


@kernel
def fill_zeros(size: int, values: Pointer) -> None:
    """Overwrite values[:size] with zeros; `size` is a multiple of LANES."""
    for index in range(0, size, LANES):
        store(values, index, splat(0.0))


@kernel
def copy_values(size: int, values: Pointer, out: Pointer) -> None:
    """Overwrite out[:size] with values[:size]; `size` is a multiple of LANES."""
    for index in range(0, size, LANES):
        store(out, index, load(values, index))


@inline_kernel
def _gather_panel(
    n_vectors: int, workspace: Record, n_rows: int, stride: int, starts: Pointer, stops: Pointer,
    table: Pointer, addends: Pointer, addend_stride: int, outputs: Pointer,
) -> None:  # fmt: skip
    """Compute one panel of `compute_lookup_forward`. A constant `n_vectors` removes the tests."""
    indices = int32_pointer(workspace.entry_indices)
    values = float32_pointer(workspace.entry_values)
    for row in range(n_rows):
        addend = offset_pointer(addends, row * addend_stride)
        sum_0 = load(addend, 0)
        sum_1 = load(addend, LANES) if n_vectors > 1 else sum_0
        sum_2 = load(addend, 2 * LANES) if n_vectors > 2 else sum_0
        sum_3 = load(addend, 3 * LANES) if n_vectors > 3 else sum_0
        for entry in range(starts[row], stops[row]):
            embedding = offset_pointer(table, indices[entry] * stride)
            value = splat(values[entry])
            sum_0 = fma(load(embedding, 0), value, sum_0)
            if n_vectors > 1:
                sum_1 = fma(load(embedding, LANES), value, sum_1)
            if n_vectors > 2:
                sum_2 = fma(load(embedding, 2 * LANES), value, sum_2)
            if n_vectors > 3:
                sum_3 = fma(load(embedding, 3 * LANES), value, sum_3)
        out = offset_pointer(outputs, row * stride)
        store(out, 0, sum_0)
        if n_vectors > 1:
            store(out, LANES, sum_1)
        if n_vectors > 2:
            store(out, 2 * LANES, sum_2)
        if n_vectors > 3:
            store(out, 3 * LANES, sum_3)


@kernel
def compute_lookup_forward(
    workspace: Record, layer: Record, n_rows: int, starts: Pointer, stops: Pointer, table: Pointer,
    addends: Pointer, addend_stride: int, outputs: Pointer,
) -> None:  # fmt: skip
    """Overwrite `outputs`, (n_rows, stride), with addends + sparse batch @ table.

    The entries of row i are those from starts[i] to stops[i]. `addends` may be `outputs`, or with
    an `addend_stride` of 0 a row of biases.
    """
    for column in range(0, layer.padded_width, PANEL_WIDTH):
        arguments = (
            workspace, n_rows, layer.stride, starts, stops, offset_pointer(table, column),
            offset_pointer(addends, column), addend_stride, offset_pointer(outputs, column),
        )  # fmt: skip
        n_vectors = (layer.padded_width - column) // LANES
        # As int64 values, the constants share one signature.
        if n_vectors == 1:
            _gather_panel(np.int64(1), *arguments)
        elif n_vectors == 2:
            _gather_panel(np.int64(2), *arguments)
        elif n_vectors == 3:
            _gather_panel(np.int64(3), *arguments)
        else:
            _gather_panel(np.int64(4), *arguments)


@inline_kernel
def _scatter_panel(
    n_vectors: int, workspace: Record, n_rows: int, stride: int, starts: Pointer, stops: Pointer,
    deltas: Pointer, gradient: Pointer,
) -> None:  # fmt: skip
    """Compute one panel of `compute_lookup_backward`, like `_gather_panel`."""
    indices = int32_pointer(workspace.entry_indices)
    values = float32_pointer(workspace.entry_values)
    for row in range(n_rows):
        row_deltas = offset_pointer(deltas, row * stride)
        delta_0 = load(row_deltas, 0)
        delta_1 = load(row_deltas, LANES) if n_vectors > 1 else delta_0
        delta_2 = load(row_deltas, 2 * LANES) if n_vectors > 2 else delta_0
        delta_3 = load(row_deltas, 3 * LANES) if n_vectors > 3 else delta_0
        for entry in range(starts[row], stops[row]):
            out = offset_pointer(gradient, indices[entry] * stride)
            value = splat(values[entry])
            store(out, 0, fma(delta_0, value, load(out, 0)))
            if n_vectors > 1:
                store(out, LANES, fma(delta_1, value, load(out, LANES)))
            if n_vectors > 2:
                store(out, 2 * LANES, fma(delta_2, value, load(out, 2 * LANES)))
            if n_vectors > 3:
                store(out, 3 * LANES, fma(delta_3, value, load(out, 3 * LANES)))


@kernel
def compute_lookup_backward(
    workspace: Record, layer: Record, n_rows: int, starts: Pointer, stops: Pointer,
    deltas: Pointer, gradient: Pointer,
) -> None:  # fmt: skip
    """Accumulate sparse batch.T @ deltas, (n_rows, stride), into the table's `gradient`."""
    column = 0
    while column < layer.padded_width:
        arguments = (
            workspace, n_rows, layer.stride, starts, stops, offset_pointer(deltas, column),
            offset_pointer(gradient, column),
        )  # fmt: skip
        if layer.padded_width - column >= PANEL_WIDTH:
            _scatter_panel(np.int64(4), *arguments)
            column += PANEL_WIDTH
        elif layer.padded_width - column >= 2 * LANES:
            _scatter_panel(np.int64(2), *arguments)
            column += 2 * LANES
        else:
            _scatter_panel(np.int64(1), *arguments)
            column += LANES


@kernel
def compute_table_forward(
    workspace: Record, state: Record, layer: Record, first_row: int, stop_row: int, table: Pointer
) -> None:
    """Overwrite table[first_row:stop_row], the embeddings of whole columns, from the weights."""
    weights = float32_pointer(workspace.parameters)
    stride = layer.stride
    gates = offset_pointer(weights, state.gate_offset)
    gate_indices = int32_pointer(state.gate_indices)
    padded_width = layer.padded_width
    root = offset_pointer(float32_pointer(workspace.table), state.n_recurrences * stride)
    recurrences = state.recurrences
    start = first_row
    while start < stop_row:
        stop = start + int32_pointer(state.chain_lengths)[start]
        first = get_recurrence(recurrences, start)
        increment_gate = splat(gates[gate_indices[first.increment_row]])
        linear_gate = gates[gate_indices[first.linear_row]]
        is_root = first.parent_index == state.n_recurrences
        parent = root if is_root else offset_pointer(table, first.parent_index * stride)
        for column in range(0, padded_width, LANES):
            linear_term = load(weights, first.linear_row * stride + column) * linear_gate
            total = load(parent, column)
            for index in range(start, stop):
                recurrence = get_recurrence(recurrences, index)
                increment = load(weights, recurrence.increment_row * stride + column)
                linear_step = linear_term * recurrence.linear_scale
                total += fma(increment, increment_gate * recurrence.increment_scale, linear_step)
                store(table, recurrence.index * stride + column, total)
        start = stop


@kernel
def compute_table_backward(
    state: Record, layer: Record, first_row: int, stop_row: int, table_gradient: Pointer,
    gradient: Pointer,
) -> None:  # fmt: skip
    """Accumulate table_gradient[first_row:stop_row] into the gated weights' `gradient`; zero it."""
    stride = layer.stride
    padded_width = layer.padded_width
    root = offset_pointer(float32_pointer(state.table_gradient), state.n_recurrences * stride)
    recurrences = state.recurrences
    stop = stop_row
    while stop > first_row:
        start = stop - int32_pointer(state.chain_lengths)[stop - 1]
        first = get_recurrence(recurrences, start)
        is_root = first.parent_index == state.n_recurrences
        parent = root if is_root else offset_pointer(table_gradient, first.parent_index * stride)
        linear_term = offset_pointer(gradient, first.linear_row * stride)
        for column in range(0, padded_width, LANES):
            total = splat(0.0)
            linear_total = splat(0.0)
            for index in range(stop - 1, start - 1, -1):
                recurrence = get_recurrence(recurrences, index)
                child = offset_pointer(table_gradient, recurrence.index * stride + column)
                increment = offset_pointer(gradient, recurrence.increment_row * stride + column)
                total += load(child, 0)
                linear_total = fma(total, recurrence.linear_scale, linear_total)
                store(increment, 0, fma(total, recurrence.increment_scale, load(increment, 0)))
                store(child, 0, splat(0.0))
            store(parent, column, load(parent, column) + total)
            store(linear_term, column, load(linear_term, column) + linear_total)
        stop = start


@kernel
def compute_gate_backward(
    workspace: Record, state: Record, layer: Record, first_gate: int, stop_gate: int,
    gradient: Pointer,
) -> None:  # fmt: skip
    """Convert the `gradient` of gated weights to that of the weights, and set that of the gates."""
    weights = float32_pointer(workspace.parameters)
    gate_starts = int32_pointer(state.gate_starts)
    stride = layer.stride
    for gate in range(first_gate, stop_gate):
        total = splat(0.0)
        gate_value = splat(weights[state.gate_offset + gate])
        for index in range(gate_starts[gate] * stride, gate_starts[gate + 1] * stride, LANES):
            total = fma(load(gradient, index), load(weights, index), total)
            store(gradient, index, load(gradient, index) * gate_value)
        float32_pointer(state.gradient)[state.gate_offset + gate] = sum_lanes(total)
