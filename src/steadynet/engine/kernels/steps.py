"""The entry point that Python calls: a range of training steps, or inference on a range of rows."""

import math

import numpy as np
from numba import from_dtype, int64

from steadynet.engine.kernels.batches import (
    add_input_noise,
    corrupt_inputs,
    gather_batch,
    generate_random_bits,
    prefetch_batch,
    shuffle_rows,
)
from steadynet.engine.kernels.lookups import compute_table_forward, fill_zeros
from steadynet.engine.kernels.losses import compute_batch_loss
from steadynet.engine.kernels.optimizers import (
    apply_max_norm,
    set_step_size,
    update_parameters,
    update_weights,
)
from steadynet.engine.kernels.passes import (
    compute_backward_pass,
    compute_forward_pass,
    get_layer,
    get_layer_buffer,
)
from steadynet.engine.kernels.records import (
    DIVERGED,
    EMBEDDING_COORDINATES,
    INPUT_MATRIX,
    LANES,
    NO_IMPROVEMENT,
    RUNNING,
    SPARSE_CSR,
    SUM_GRADIENT,
    SUM_LOSS,
    TARGET_LOSS_REACHED,
    TRAINING_STATE,
    WORKSPACE,
    Record,
)
from steadynet.engine.kernels.sparse_layer import update_sparse_layer
from steadynet.engine.kernels.vectors import (
    Pointer,
    float32_pointer,
    float64_pointer,
    int32_pointer,
    make_record_getter,
    offset_pointer,
)
from steadynet.utils.compiling import entry_point, inline_kernel, kernel, single_caller_kernel

get_input_matrix = make_record_getter(from_dtype(INPUT_MATRIX))
get_workspace = make_record_getter(from_dtype(WORKSPACE))
get_training_state = make_record_getter(from_dtype(TRAINING_STATE))


@kernel
def normalize_batch_weights(state: Record, n_rows: int) -> float:
    """Fill state.batch_weights with weights that sum to 1, and return their original sum."""
    rows = offset_pointer(int32_pointer(state.row_order), state.position)
    weights = float32_pointer(state.batch_weights)
    if not state.sample_weight:
        for row in range(n_rows):
            weights[row] = 1 / n_rows
        return float(n_rows)
    sample_weight = float32_pointer(state.sample_weight)
    total = 0.0
    for row in range(n_rows):
        weights[row] = sample_weight[rows[row]]
        total += weights[row]
    scale = 1 / total if total > 0 else 0.0
    for row in range(n_rows):
        weights[row] *= scale
    return total


@single_caller_kernel
def apply_optimizer_step(
    matrix: Record, workspace: Record, state: Record, n_rows: int, total_weight: float
) -> float:
    """Update every weight, bias and gate after the backward pass, and return the penalty."""
    parameters = float32_pointer(workspace.parameters)
    gradient = float32_pointer(state.gradient)
    set_step_size(state)
    learning_rate = state.current_learning_rate
    penalty = 0.0
    for index in range(workspace.n_layers):
        layer = get_layer(workspace.layers, index)
        if index == 0 and matrix.kind >= SPARSE_CSR:
            deltas = get_layer_buffer(state.deltas, workspace, layer)
            penalty += update_sparse_layer(
                matrix, workspace, state, layer, n_rows, deltas, total_weight
            )
        else:
            penalty += update_weights(
                workspace, state, layer, 0, layer.fan_in, gradient, total_weight
            )
    # Biases and gates are not regularized.
    for start, stop, step_size in (
        (get_layer(workspace.layers, 0).bias_offset, state.gate_offset, state.step_size),
        (state.gate_offset, state.n_parameters, state.step_size * state.gate_learning_rate_factor),
    ):
        size = stop - start
        update_parameters(
            state, parameters, gradient, start, 1, size, size, step_size, 0.0, 0.0, total_weight
        )
    if state.optimizer != SUM_GRADIENT:
        for gate in range(state.gate_offset, state.gate_offset + state.n_gates):
            shrinkage = learning_rate * state.gate_learning_rate_factor * state.gate_l1
            parameters[gate] = max(parameters[gate] - shrinkage, 0.0)
        for index in range(workspace.n_layers if state.max_norm > 0 else 0):
            apply_max_norm(get_layer(workspace.layers, index), state.max_norm, parameters)
    return penalty


@kernel
def finish_epoch(state: Record) -> None:
    """Record the epoch's mean loss, and set state.status if a stopping criterion is met."""
    loss = state.loss_sum / state.n_rows
    float64_pointer(state.epoch_losses)[state.epoch] = loss
    state.no_improvement_count = (
        state.no_improvement_count + 1 if loss > state.best_loss - state.tolerance else 0
    )
    state.best_loss = min(state.best_loss, loss)
    state.epoch += 1
    state.n_samples_seen += state.n_rows
    state.position = 0
    state.loss_sum = 0.0
    if loss <= state.target_loss:
        state.status = TARGET_LOSS_REACHED
    elif state.no_improvement_count > state.n_iter_no_change:
        state.status = NO_IMPROVEMENT


@inline_kernel
def _select_outputs(matrix: Record, pass_index: int, layer: Record) -> int:
    """Narrow the last `layer` to the outputs of one pass, and return the index of the first."""
    first_output = int32_pointer(matrix.output_starts)[pass_index]
    layer.width = int32_pointer(matrix.output_starts)[pass_index + 1] - first_output
    layer.padded_width = (layer.width + LANES - 1) // LANES * LANES
    layer.weight_offset += first_output
    layer.bias_offset += first_output
    return first_output


@inline_kernel
def _copy_outputs(
    layer: Record, n_rows: int, outputs: Pointer, out: Pointer, out_stride: int
) -> None:
    stride = layer.stride
    width = layer.width
    for row in range(n_rows):
        for unit in range(width):
            out[row * out_stride + unit] = outputs[row * stride + unit]


@entry_point(int64, int64, int64, int64, int64, int64)
def run_kernel(
    matrix_address: int, workspace_address: int, state_address: int, start: int, stop: int,
    output_address: int,
) -> None:  # fmt: skip
    """Run up to `stop - start` training steps or, if `state_address` is 0, inference.

    Inference overwrites rows [start, stop) of the float32 array at `output_address`, of shape
    (rows of the input matrix, outputs of all passes). With `output_starts`, it modifies the last
    layer's record. Both modes share one entry point so that the forward pass is compiled once.
    """
    matrix = get_input_matrix(matrix_address, 0)
    workspace = get_workspace(workspace_address, 0)
    state = get_training_state(state_address, 0)
    first_layer = get_layer(workspace.layers, 0)
    last_layer = get_layer(workspace.layers, workspace.n_layers - 1)
    outputs = get_layer_buffer(workspace.outputs, workspace, last_layer)
    n_outputs = last_layer.width
    output_stride = n_outputs if matrix.output_starts else n_outputs * max(matrix.n_passes, 1)
    is_training = state_address != 0
    has_recurrences = is_training and state.n_recurrences > 0
    for batch_start in range(start, stop, 1 if is_training else workspace.capacity):
        derivatives_address = workspace.outputs
        dropout = 0.0
        dropout_counter = 0
        if is_training:
            if state.epoch >= state.n_epochs or state.status != RUNNING:
                break
            # The order within a single batch would change nothing but the rounding of its sums.
            if state.position == 0 and state.shuffle and state.batch_size < state.n_rows:
                shuffle_rows(state)
            rows = offset_pointer(int32_pointer(state.row_order), state.position)
            n_rows = min(state.batch_size, state.n_rows - state.position)
        else:
            rows = int32_pointer(workspace.rows)
            n_rows = min(workspace.capacity, stop - batch_start)
            for row in range(n_rows):
                rows[row] = batch_start + row
        gather_batch(matrix, workspace, rows, n_rows)
        if is_training:
            prefetch_batch(matrix, state, state.position + n_rows)
            if matrix.kind == EMBEDDING_COORDINATES:
                corrupt_inputs(matrix, workspace, state, n_rows)
            elif state.input_noise > 0:
                add_input_noise(matrix, workspace, state, n_rows)
            derivatives_address = state.derivatives
            dropout_counter = generate_random_bits(state)
            dropout = state.dropout * (
                1 - state.step / state.total_steps if state.anneal_dropout else 1.0
            )
        for pass_index in range(max(matrix.n_passes, 1)):
            first_output = pass_index * n_outputs
            if matrix.output_starts:
                first_output = _select_outputs(matrix, pass_index, last_layer)
            compute_forward_pass(
                matrix, workspace, state, has_recurrences, n_rows, pass_index, derivatives_address,
                dropout, dropout_counter,
            )  # fmt: skip
            if not is_training:
                first_index = batch_start * output_stride + first_output
                out = offset_pointer(float32_pointer(output_address), first_index)
                _copy_outputs(last_layer, n_rows, outputs, out, output_stride)
            if matrix.output_starts:
                last_layer.weight_offset -= first_output
                last_layer.bias_offset -= first_output
        if not is_training:
            continue

        total_weight = normalize_batch_weights(state, n_rows)
        deltas = get_layer_buffer(state.deltas, workspace, last_layer)
        fill_zeros(n_rows * last_layer.stride, deltas)
        loss = state.loss_scale * compute_batch_loss(
            state, n_rows, workspace.input_stride, outputs, last_layer.stride, deltas
        )
        if state.optimizer != SUM_LOSS and total_weight > 0:
            compute_backward_pass(matrix, workspace, state, n_rows, dropout)
            loss += apply_optimizer_step(matrix, workspace, state, n_rows, total_weight)
        state.loss_sum += loss * (total_weight if state.optimizer >= SUM_GRADIENT else n_rows)
        state.step += 1
        state.position += n_rows
        if not math.isfinite(loss):
            state.status = DIVERGED
        elif state.position == state.n_rows:
            finish_epoch(state)
    if has_recurrences:
        table = float32_pointer(workspace.table)
        first_row = np.int64(0)  # A literal would compile a second signature.
        compute_table_forward(workspace, state, first_layer, first_row, state.n_recurrences, table)
