"""The passes of a dense layer with one or two units, vectorized along its inputs.

`matmul` vectorizes along the units, so it would compute LANES of them. In a shallow network with
one output, that is a third of a step.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from steadynet.engine.kernels.records import LANES, Record
from steadynet.engine.kernels.vectors import (
    Pointer,
    fma,
    load,
    offset_pointer,
    select_less,
    splat,
    store,
    sum_lanes,
)
from steadynet.utils.compiling import inline_kernel, intrinsic, kernel

MAX_WIDTH = 2
MAX_FAN_IN = 1024


@intrinsic
def _allocate_column(typing_context: Any) -> Any:
    """Return MAX_FAN_IN uninitialized float32 values on the caller's stack."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.float32), MAX_FAN_IN)

    return types.CPointer(types.float32)(), generate_code


@inline_kernel
def is_narrow(layer: Record) -> bool:
    return layer.width <= MAX_WIDTH and layer.fan_in <= MAX_FAN_IN


@inline_kernel
def _gather_column(layer: Record, weights: Pointer, n_inputs: int, out: Pointer) -> None:
    """Overwrite out[:n_inputs] with the column of the layer's matrix that starts at `weights`."""
    for index in range(n_inputs):
        out[index] = weights[index * layer.stride]


@kernel
def compute_narrow_forward(
    layer: Record, previous: Record, parameters: Pointer, inputs: Pointer, n_rows: int,
    outputs: Pointer,
) -> None:  # fmt: skip
    """Overwrite outputs[:n_rows, :layer.width] with inputs @ weights + bias."""
    column = _allocate_column()
    n_inputs = previous.padded_width
    input_stride = previous.stride
    stride = layer.stride
    for unit in range(layer.width):
        weights = offset_pointer(parameters, layer.weight_offset + unit)
        _gather_column(layer, weights, n_inputs, column)
        bias = parameters[layer.bias_offset + unit]
        for row in range(n_rows):
            total = splat(0.0)
            for index in range(0, n_inputs, LANES):
                total = fma(load(inputs, row * input_stride + index), load(column, index), total)
            outputs[row * stride + unit] = sum_lanes(total) + bias


@kernel
def compute_narrow_backward(
    layer: Record, previous: Record, parameters: Pointer, inputs: Pointer, deltas: Pointer,
    n_rows: int, is_relu: bool, derivatives: Pointer, relu_scale: float, gradient: Pointer,
    previous_deltas: Pointer,
) -> None:  # fmt: skip
    """Overwrite the layer's weight gradient within `gradient`, and `previous_deltas`.

    `inputs`, `derivatives` and `previous_deltas` have shape (n_rows, previous.stride). The
    derivative of a ReLU is `relu_scale` where its output, in `inputs`, is positive.
    """
    column = _allocate_column()
    n_inputs = previous.padded_width
    input_stride = previous.stride
    stride = layer.stride
    for unit in range(layer.width):
        weights = offset_pointer(parameters, layer.weight_offset + unit)
        _gather_column(layer, weights, n_inputs, column)
        for index in range(0, n_inputs, LANES):
            weight = load(column, index)
            total = splat(0.0)
            for row in range(n_rows):
                offset = row * input_stride + index
                delta = splat(deltas[row * stride + unit])
                values = load(inputs, offset)
                total = fma(values, delta, total)
                if is_relu:
                    result = select_less(0.0, values, weight * (delta * relu_scale), 0.0)
                else:
                    result = weight * delta * load(derivatives, offset)
                if unit:
                    result = result + load(previous_deltas, offset)
                store(previous_deltas, offset, result)
            store(column, index, total)
        for index in range(layer.fan_in):
            gradient[layer.weight_offset + index * stride + unit] = column[index]
