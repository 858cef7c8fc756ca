"""Activation functions with their derivatives, and dropout."""

import math

from steadynet.engine.kernels.records import (
    ARCTAN,
    LANES,
    LEAKY_RELU,
    LOGISTIC,
    RELU,
    SILU,
    SOFTPLUS,
    TANH,
)
from steadynet.engine.kernels.vectors import (
    Pointer,
    Vector,
    fma,
    load,
    sample_uniform,
    select_less,
    splat,
    store,
    vector_abs,
    vector_exp2,
)
from steadynet.utils.compiling import inline_kernel, kernel

LEAKY_RELU_SLOPE = 0.01
# exp(-EXP_LIMIT) is about 2e-12, which keeps every gradient out of the denormal range.
EXP_LIMIT = 27.0
# Adding this to a float32 rounds it to an integer, which is then in the lowest mantissa bits.
ROUNDING_OFFSET = 1.5 * 2**23

# Chebyshev interpolants, highest power first, each with an error of about 1e-7.
# 2^x on [-1/2, 1/2].
EXP2_COEFFICIENTS = (0.00133908634, 0.00967603192, 0.0555035711, 0.240221075, 0.693147188, 1.0)
# atan(x) / x as a polynomial in x^2 on [0, 1].
ATAN_COEFFICIENTS = (
    *(-0.00455979199, 0.0237805186, -0.0588297531, 0.0986886546),
    *(-0.140032902, 0.199669618, -0.333318127, 0.999999882),
)
# 2 atanh(x) / x as a polynomial in x^2 on [0, 1/9].
ATANH_COEFFICIENTS = (0.281577783, 0.279651578, 0.400245952, 0.666663216, 2.0)


@inline_kernel
def evaluate_polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = splat(coefficients[0])
    for index in range(1, len(coefficients)):
        total = fma(total, x, coefficients[index])
    return total


@inline_kernel
def compute_negative_exp(x: Vector) -> Vector:
    """Return exp(-min(x, EXP_LIMIT)) for x >= -EXP_LIMIT."""
    exponent = select_less(EXP_LIMIT, x, EXP_LIMIT, x) * (-1 / math.log(2))
    shifted = exponent + ROUNDING_OFFSET
    fraction = exponent - (shifted - ROUNDING_OFFSET)
    return evaluate_polynomial(fraction, EXP2_COEFFICIENTS) * vector_exp2(shifted)


@inline_kernel
def compute_activation(activation: int, z: Vector) -> tuple[Vector, Vector]:
    """Return the value and the derivative of the activation function at `z`."""
    if activation in (RELU, LEAKY_RELU):
        derivative = select_less(0.0, z, 1.0, LEAKY_RELU_SLOPE if activation == LEAKY_RELU else 0.0)
        return z * derivative, derivative
    if activation == ARCTAN:
        abs_z = vector_abs(z)
        x = select_less(1.0, abs_z, 1.0 / abs_z, abs_z)
        angle = x * evaluate_polynomial(x * x, ATAN_COEFFICIENTS)
        angle = select_less(1.0, abs_z, math.pi / 2 - angle, angle)
        return select_less(z, 0.0, 0.0 - angle, angle), 1.0 / fma(z, z, 1.0)
    if activation not in (LOGISTIC, TANH, SILU, SOFTPLUS):
        return z, splat(1.0)
    exponential = compute_negative_exp(vector_abs(z + z if activation == TANH else z))
    upper_sigmoid = 1.0 / (1.0 + exponential)
    lower_sigmoid = exponential * upper_sigmoid
    sigmoid = select_less(z, 0.0, lower_sigmoid, upper_sigmoid)
    if activation == LOGISTIC:
        return sigmoid, lower_sigmoid * upper_sigmoid
    if activation == TANH:
        return fma(sigmoid, 2.0, -1.0), 4.0 * lower_sigmoid * upper_sigmoid
    if activation == SILU:
        # `exponential` is constant beyond EXP_LIMIT, so an unclipped z * sigmoid would diverge.
        clipped_z = select_less(z, -EXP_LIMIT, -EXP_LIMIT, z)
        sigmoid_derivative = select_less(z, EXP_LIMIT, lower_sigmoid * upper_sigmoid, 0.0)
        return clipped_z * sigmoid, fma(clipped_z, sigmoid_derivative, sigmoid)
    # Softplus, from log(1 + e) = 2 atanh(e / (2 + e)).
    ratio = exponential / (2.0 + exponential)
    series = evaluate_polynomial(ratio * ratio, ATANH_COEFFICIENTS)
    return fma(ratio, series, select_less(z, 0.0, 0.0, z)), sigmoid


@inline_kernel
def _apply_silu(n_rows: int, padded_width: int, stride: int, values: Pointer) -> None:
    for row in range(n_rows):
        for index in range(row * stride, row * stride + padded_width, LANES):
            z = load(values, index)
            z = select_less(z, -EXP_LIMIT, -EXP_LIMIT, z)
            store(values, index, z / (1.0 + compute_negative_exp(z)))


@kernel
def apply_activation(
    activation: int, n_rows: int, padded_width: int, stride: int, values: Pointer,
    has_derivatives: bool, derivatives: Pointer,
) -> None:  # fmt: skip
    """Overwrite `derivatives`, then `values`, both (n_rows, stride).

    Without `has_derivatives`, they are one buffer.
    """
    # Specialized loops for the activations of the Steady networks, where no derivative is needed.
    if activation == RELU and not has_derivatives:
        for index in range(0, n_rows * stride, LANES):
            # LLVM would compile a select to a masked store, which is slow on some processors.
            z = load(values, index)
            store(values, index, 0.5 * z + 0.5 * vector_abs(z))
        return
    if activation == SILU and not has_derivatives:
        _apply_silu(n_rows, padded_width, stride, values)
        return
    for row in range(n_rows):
        for index in range(row * stride, row * stride + padded_width, LANES):
            value, derivative = compute_activation(activation, load(values, index))
            store(derivatives, index, derivative)
            store(values, index, value)


@kernel
def apply_dropout(probability: float, counter: int, size: int, values: Pointer) -> None:
    """Apply inverted dropout to values[:size] in place. The mask depends only on `counter`."""
    scale = splat(1 / (1 - probability))
    for index in range(0, size, LANES):
        scaled = load(values, index) * scale
        store(values, index, select_less(sample_uniform(counter + index), probability, 0.0, scaled))
