"""Learning rate schedules, parameter updates and regularization."""

import math

from steadynet.engine.kernels.records import (
    ADAM,
    INVSCALING,
    LANES,
    NESTEROV,
    SUM_GRADIENT,
    WARMUP_DECAY,
    Record,
)
from steadynet.engine.kernels.vectors import (
    Pointer,
    Vector,
    float32_pointer,
    fma,
    load,
    offset_pointer,
    select_less,
    splat,
    store,
    sum_lanes,
    vector_abs,
    vector_sqrt,
)
from steadynet.utils.compiling import inline_kernel, kernel

# The weights and moments of dead units would decay into denormals, which slow many processors.
FLUSH_THRESHOLD = 1e-15


@inline_kernel
def flush_to_zero(x: Vector) -> Vector:
    return select_less(vector_abs(x), FLUSH_THRESHOLD, 0.0, x)


@inline_kernel
def compute_learning_rate(state: Record) -> float:
    """Return the learning rate that state.schedule prescribes for the current step."""
    if state.schedule == INVSCALING:
        return state.learning_rate / (state.n_samples_seen + 1.0) ** state.power_t
    if state.schedule == WARMUP_DECAY:
        progress = (state.step + 0.5) / state.total_steps
        if progress < state.warmup_fraction:
            factor = progress / state.warmup_fraction
        else:
            factor = (1 - progress) / (1 - state.warmup_fraction)
        return state.learning_rate * max(factor, 0.0)
    return state.learning_rate


@inline_kernel
def set_step_size(state: Record) -> None:
    """Set state.current_learning_rate, and state.step_size, which has Adam's bias correction."""
    state.current_learning_rate = compute_learning_rate(state)
    state.step_size = state.current_learning_rate
    if state.optimizer == ADAM:
        # The powers are flushed to zero before they become denormal.
        state.beta_1_power *= state.beta_1 if state.beta_1_power > 1e-20 else 0.0
        state.beta_2_power *= state.beta_2 if state.beta_2_power > 1e-20 else 0.0
        state.step_size *= math.sqrt(1 - state.beta_2_power) / (1 - state.beta_1_power)


@inline_kernel
def update_weights(
    workspace: Record, state: Record, layer: Record, first_row: int, stop_row: int,
    gradient: Pointer, total_weight: float,
) -> float:  # fmt: skip
    """Update some rows of a layer's weights, with regularization, and return their penalty."""
    return update_parameters(
        state, float32_pointer(workspace.parameters), gradient,
        layer.weight_offset + first_row * layer.stride, stop_row - first_row, layer.padded_width,
        layer.stride, state.step_size, state.current_learning_rate * state.weight_decay,
        1 / total_weight, total_weight,
    )  # fmt: skip


@kernel
def update_parameters(
    state: Record, parameters: Pointer, gradient: Pointer, start: int, n_rows: int, width: int,
    stride: int, step_size: float, decay_fraction: float, penalty_scale: float,
    total_weight: float,
) -> float:  # fmt: skip
    """Update the (n_rows, width) matrix at parameters[start], and return its previous penalty.

    `decay_fraction` is this step's decoupled weight decay. `penalty_scale` multiplies state.l1
    and state.l2. With SUM_GRADIENT, gradient * total_weight is accumulated into the first moment
    and the parameters are not changed.
    """
    stop = start + n_rows * stride
    if width == stride:
        width = stride = max(stop - start, LANES)
    first_moment = float32_pointer(state.first_moment)
    second_moment = float32_pointer(state.second_moment)
    optimizer = state.optimizer
    has_l1 = state.l1 * penalty_scale > 0
    if optimizer == SUM_GRADIENT:
        for index in range(start, stop, LANES):
            total = fma(load(gradient, index), total_weight, load(first_moment, index))
            store(first_moment, index, total)
        return 0.0
    l1 = splat(state.l1 * penalty_scale)
    l2 = splat(state.l2 * penalty_scale)
    decay_factor = splat(1 - decay_fraction)
    beta_1 = splat(state.beta_1)
    beta_2 = splat(state.beta_2)
    one_minus_beta_1 = splat(1 - state.beta_1)
    one_minus_beta_2 = splat(1 - state.beta_2)
    negative_step = splat(-step_size)
    epsilon = splat(state.epsilon)
    momentum = splat(state.momentum)
    sum_of_squares = splat(0.0)
    l1_penalty = splat(0.0)
    for row_start in range(start, stop, stride):
        for index in range(row_start, row_start + width, LANES):
            weight = load(parameters, index)
            weight_gradient = fma(weight, l2, load(gradient, index))
            sum_of_squares = fma(weight, weight, sum_of_squares)
            if has_l1:
                l1_gradient = select_less(weight, 0.0, 0.0 - l1, select_less(0.0, weight, l1, 0.0))
                weight_gradient = weight_gradient + l1_gradient
                l1_penalty = fma(l1_gradient, weight, l1_penalty)
            if optimizer == ADAM:
                moment = flush_to_zero(
                    fma(load(first_moment, index), beta_1, weight_gradient * one_minus_beta_1)
                )
                mean_square = fma(
                    load(second_moment, index),
                    beta_2,
                    fma(weight_gradient * one_minus_beta_2, weight_gradient, FLUSH_THRESHOLD**2),
                )
                store(second_moment, index, mean_square)
                update = negative_step * moment / (vector_sqrt(mean_square) + epsilon)
            else:
                moment = flush_to_zero(
                    fma(load(first_moment, index), momentum, negative_step * weight_gradient)
                )
                if optimizer == NESTEROV:
                    update = fma(moment, momentum, negative_step * weight_gradient)
                else:
                    update = moment
            store(first_moment, index, moment)
            store(parameters, index, flush_to_zero(fma(weight, decay_factor, update)))
    return sum_lanes(fma(sum_of_squares, 0.5 * l2, l1_penalty)) if penalty_scale > 0 else 0.0


@kernel
def apply_max_norm(layer: Record, max_norm: float, parameters: Pointer) -> None:
    """Rescale, in place, each unit's incoming weights to a Euclidean norm of at most `max_norm`."""
    size = layer.fan_in * layer.stride
    stride = layer.stride
    for column in range(0, layer.padded_width, LANES):
        weights = offset_pointer(parameters, layer.weight_offset + column)
        squared_norm = splat(0.0)
        for index in range(0, size, stride):
            squared_norm = fma(load(weights, index), load(weights, index), squared_norm)
        factor = select_less(
            max_norm * max_norm, squared_norm, max_norm / vector_sqrt(squared_norm), 1.0
        )
        for index in range(0, size, stride):
            store(weights, index, load(weights, index) * factor)
