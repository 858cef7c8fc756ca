"""The forward and backward passes of one batch through a network."""

from numba import from_dtype

from steadynet.engine.kernels.activations import apply_activation, apply_dropout
from steadynet.engine.kernels.bfloat16 import try_matmul_bfloat16
from steadynet.engine.kernels.narrow_layers import (
    compute_narrow_backward,
    compute_narrow_forward,
    is_narrow,
)
from steadynet.engine.kernels.records import (
    IDENTITY,
    LANES,
    LAYER,
    RELU,
    SPARSE_CSR,
    Record,
)
from steadynet.engine.kernels.sparse_layer import compute_sparse_forward
from steadynet.engine.kernels.tiles import (
    ADD_BIAS,
    ADD_BIAS_RELU,
    MULTIPLY_ELEMENTWISE,
    NO_EPILOGUE,
    SCALE_WHERE_POSITIVE,
    matmul,
    transpose_matrix,
)
from steadynet.engine.kernels.vectors import (
    Pointer,
    float32_pointer,
    load,
    make_record_getter,
    offset_pointer,
    splat,
    store,
)
from steadynet.utils.compiling import inline_kernel, single_caller_kernel

get_layer = make_record_getter(from_dtype(LAYER))


@inline_kernel
def get_layer_buffer(address: int, workspace: Record, layer: Record) -> Pointer:
    """Return the layer's (capacity, stride) part of the per-unit batch buffer at `address`."""
    return offset_pointer(float32_pointer(address), layer.unit_offset * workspace.capacity)


@single_caller_kernel
def compute_forward_pass(
    matrix: Record, workspace: Record, state: Record, has_recurrences: bool, n_rows: int,
    pass_index: int, derivatives_address: int, dropout: float, dropout_counter: int,
) -> None:  # fmt: skip
    """Overwrite workspace.outputs, and the activation derivatives, from the gathered batch.

    To discard the derivatives, pass workspace.outputs as `derivatives_address`. ReLU layers store
    none, because the backward pass derives them from the outputs.
    """
    parameters = float32_pointer(workspace.parameters)
    inputs = float32_pointer(workspace.inputs)
    input_stride = workspace.input_stride
    for index in range(workspace.n_layers):
        layer = get_layer(workspace.layers, index)
        outputs = get_layer_buffer(workspace.outputs, workspace, layer)
        size = n_rows * layer.stride
        is_relu = layer.activation == RELU
        is_activated = layer.activation == IDENTITY
        is_hidden = index < workspace.n_layers - 1
        if index == 0 and matrix.kind >= SPARSE_CSR:
            compute_sparse_forward(
                matrix, workspace, state, has_recurrences, layer, n_rows, pass_index, outputs
            )
        elif index > 0 and not is_hidden and is_narrow(layer):
            previous = get_layer(workspace.layers, index - 1)
            compute_narrow_forward(layer, previous, parameters, inputs, n_rows, outputs)
        else:
            # outputs = inputs @ weights + bias
            arguments = (
                inputs, input_stride, 1,
                offset_pointer(parameters, layer.weight_offset), layer.stride, layer.fan_in,
                outputs, layer.stride, n_rows, layer.padded_width,
                ADD_BIAS_RELU if is_relu else ADD_BIAS,
                offset_pointer(parameters, layer.bias_offset), 1.0,
            )  # fmt: skip
            if not try_matmul_bfloat16(workspace.packing_buffer, *arguments):
                matmul(*arguments)
            is_activated = is_activated or is_relu
        if is_hidden and not (is_activated and is_relu):
            derivatives = (
                outputs if is_relu else get_layer_buffer(derivatives_address, workspace, layer)
            )
            has_derivatives = not is_relu and derivatives_address != workspace.outputs
            apply_activation(
                layer.activation, n_rows, layer.padded_width, layer.stride, outputs,
                has_derivatives, derivatives,
            )  # fmt: skip
        if is_hidden and dropout > 0:
            apply_dropout(dropout, dropout_counter, size, outputs)
            if not is_relu:
                derivatives = get_layer_buffer(derivatives_address, workspace, layer)
                apply_dropout(dropout, dropout_counter, size, derivatives)
            dropout_counter += size
        inputs = outputs
        input_stride = layer.stride


@inline_kernel
def _sum_rows(matrix: Pointer, stride: int, n_rows: int, n_columns: int, out: Pointer) -> None:
    """Overwrite out[:n_columns] with the column sums. Two partial sums hide the add latency."""
    for column in range(0, n_columns, LANES):
        even_sum = splat(0.0)
        odd_sum = splat(0.0)
        for row in range(0, n_rows - 1, 2):
            even_sum += load(matrix, row * stride + column)
            odd_sum += load(matrix, (row + 1) * stride + column)
        if n_rows % 2:
            even_sum += load(matrix, (n_rows - 1) * stride + column)
        store(out, column, even_sum + odd_sum)


@single_caller_kernel
def compute_backward_pass(
    matrix: Record, workspace: Record, state: Record, n_rows: int, dropout: float
) -> None:
    """Overwrite state.gradient by backpropagating the last layer's part of state.deltas.

    The weights of a sparse first layer are left to `update_sparse_layer`.
    """
    gradient = float32_pointer(state.gradient)
    transposed_weights = float32_pointer(state.transposed_weights)
    for index in range(workspace.n_layers - 1, -1, -1):
        layer = get_layer(workspace.layers, index)
        deltas = get_layer_buffer(state.deltas, workspace, layer)
        weight_gradient = offset_pointer(gradient, layer.weight_offset)
        stride = layer.stride
        _sum_rows(
            deltas, stride, n_rows, layer.padded_width, offset_pointer(gradient, layer.bias_offset)
        )
        if index == 0 and matrix.kind >= SPARSE_CSR:
            continue
        previous = get_layer(workspace.layers, max(index - 1, 0))
        if index:
            inputs = get_layer_buffer(workspace.outputs, workspace, previous)
        else:
            inputs = float32_pointer(workspace.inputs)
        is_relu = previous.activation == RELU
        if 0 < index == workspace.n_layers - 1 and is_narrow(layer):
            compute_narrow_backward(
                layer, previous, float32_pointer(workspace.parameters), inputs, deltas, n_rows,
                is_relu, get_layer_buffer(state.derivatives, workspace, previous),
                1 / (1 - dropout), gradient, get_layer_buffer(state.deltas, workspace, previous),
            )  # fmt: skip
            continue
        # weight_gradient = inputs.T @ deltas
        arguments = (
            inputs, 1, previous.stride if index else workspace.input_stride,
            deltas, stride, n_rows,
            weight_gradient, stride, layer.fan_in, layer.padded_width,
            NO_EPILOGUE, weight_gradient, 1.0,
        )  # fmt: skip
        if not try_matmul_bfloat16(workspace.packing_buffer, *arguments):
            matmul(*arguments)
        if index:
            weights = offset_pointer(float32_pointer(workspace.parameters), layer.weight_offset)
            transpose_matrix(
                weights, stride, previous.padded_width, layer.padded_width, transposed_weights,
                previous.stride,
            )  # fmt: skip
            # previous deltas = (deltas @ weights.T) * activation derivatives
            arguments = (
                deltas, stride, 1,
                transposed_weights, previous.stride, layer.width,
                get_layer_buffer(state.deltas, workspace, previous), previous.stride, n_rows,
                previous.padded_width,
                SCALE_WHERE_POSITIVE if is_relu else MULTIPLY_ELEMENTWISE,
                inputs if is_relu else get_layer_buffer(state.derivatives, workspace, previous),
                1 / (1 - dropout),
            )  # fmt: skip
            if not try_matmul_bfloat16(workspace.packing_buffer, *arguments):
                matmul(*arguments)
