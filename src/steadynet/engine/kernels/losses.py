"""Loss functions with their gradients. `term` is a LOSS_TERM record throughout."""

import math

from numba import from_dtype

from steadynet.engine.kernels.activations import compute_activation
from steadynet.engine.kernels.records import (
    ABSOLUTE,
    BINARY,
    GAUSSIAN,
    HUBER,
    IDENTITY,
    LOSS_TERM,
    ORDINAL,
    POISSON,
    QUANTILE,
    SOFTMAX,
    SOFTMAX_ERROR,
    SQUARED,
    SUM_GRADIENT,
    Record,
)
from steadynet.engine.kernels.vectors import (
    Pointer,
    float32_pointer,
    float64_pointer,
    get_first_lane,
    int32_pointer,
    make_record_getter,
    offset_pointer,
    splat,
)
from steadynet.utils.compiling import inline_kernel, kernel

get_loss_term = make_record_getter(from_dtype(LOSS_TERM))

# For a larger argument, exp() would overflow float32 once Adam squares it.
MAX_LOG = 30.0
MIN_PROBABILITY = 1e-300


@inline_kernel
def compute_residual_loss(term: Record, residual: float) -> tuple[float, float]:
    """Return the loss and its gradient, for residual = prediction - target."""
    if term.loss == SQUARED:
        return 0.5 * residual * residual, residual
    if term.loss == HUBER:
        threshold = term.loss_parameter * term.residual_scale
        gradient = min(max(residual, -threshold), threshold)
        return gradient * (residual - 0.5 * gradient), gradient
    if term.loss == QUANTILE:
        gradient = 1.0 - term.loss_parameter if residual > 0 else -term.loss_parameter
    else:
        gradient = 1.0 if residual > 0 else -1.0 if residual < 0 else 0.0
    return gradient * residual, gradient


@inline_kernel
def compute_location_scale_loss(
    term: Record, residual: float, log_scale: float
) -> tuple[float, float, float]:
    """Return the negative log likelihood and its gradients by `residual` and by `log_scale`.

    The scale is term.min_scale + exp(log_scale). The normalization constant is omitted.
    """
    learned_scale = math.exp(min(max(log_scale, -MAX_LOG), MAX_LOG))
    scale = term.min_scale + learned_scale
    inverse_scale = 1.0 / scale
    z = residual * inverse_scale
    if term.loss == GAUSSIAN:
        loss = 0.5 * z * z
        z_gradient = z
    else:
        loss = 0.5 * (term.loss_parameter + 1) * math.log(1 + z * z / term.loss_parameter)
        z_gradient = (term.loss_parameter + 1) * z / (term.loss_parameter + z * z)
    return (
        loss + math.log(scale),
        z_gradient * inverse_scale,
        (1 - z_gradient * z) * learned_scale * inverse_scale,
    )


@inline_kernel
def compute_student_t_cdf_and_pdf(t: float) -> tuple[float, float]:
    """Return the CDF and the density of Student's t with four degrees of freedom."""
    norm = math.sqrt(4 + t * t)
    inverse_norm = 1 / norm
    # Both branches equal 1 + t / norm; the second avoids cancellation for negative t.
    u = 1 + t * inverse_norm if t > 0 else 4 * inverse_norm / (norm - t)
    return 0.25 * u * u * (3 - u), 12 * inverse_norm**5


@inline_kernel
def compute_ordinal_loss(
    term: Record, low: float, high: float, log_scale: float
) -> tuple[float, float, float]:
    """As `compute_location_scale_loss`, for a target in [location + low, location + high]."""
    learned_scale = math.exp(min(max(log_scale, -MAX_LOG), MAX_LOG))
    inverse_scale = 1 / (term.min_scale + learned_scale)
    # The CDF is more precise in the lower tail, so an interval above the location is reflected.
    z_factor = -inverse_scale if low + high > 0 else inverse_scale
    z_low = min(low * z_factor, high * z_factor)
    z_high = max(low * z_factor, high * z_factor)
    cdf_low, pdf_low = compute_student_t_cdf_and_pdf(z_low)
    cdf_high, pdf_high = compute_student_t_cdf_and_pdf(z_high)
    inverse_mass = 1 / max(cdf_high - cdf_low, MIN_PROBABILITY)
    scale_gradient = (
        (z_high * pdf_high - z_low * pdf_low) * inverse_mass * learned_scale * inverse_scale
    )
    return math.log(inverse_mass), (pdf_high - pdf_low) * inverse_mass * z_factor, scale_gradient


@inline_kernel
def compute_binary_loss(noise_rate: float, logit: float, target: float) -> tuple[float, float]:
    """Return the log loss and its gradient, where `noise_rate` of the labels are uniform noise."""
    exponential = math.exp(-abs(logit))
    upper_sigmoid = 1 / (1 + exponential)
    probability = upper_sigmoid if (logit >= 0) == (target > 0.5) else exponential * upper_sigmoid
    likelihood = max((1 - noise_rate) * probability + 0.5 * noise_rate, MIN_PROBABILITY)
    clean_label_posterior = (1 - noise_rate) * probability / likelihood if noise_rate > 0 else 1.0
    return (
        -math.log(likelihood),
        clean_label_posterior * (probability - 1 if target > 0.5 else 1 - probability),
    )


@inline_kernel
def compute_softmax_loss(
    term: Record, logits: Pointer, label: int, weight: float, gradient: Pointer
) -> float:
    """Return one row's loss, and overwrite gradient[:term.n_outputs] with its weighted gradient."""
    max_logit = logits[0]
    total = 0.0
    for index in range(1, term.n_outputs):
        max_logit = max(max_logit, logits[index])
    for index in range(term.n_outputs):
        exponential = math.exp(logits[index] - max_logit)
        gradient[index] = exponential if exponential > 1e-20 else 0.0
        total += exponential
    probability = gradient[label] / total
    if term.loss == SOFTMAX_ERROR:
        # With 1 - probability as the loss, the gradient of an initially improbable class vanishes.
        loss = 1 - math.sqrt(probability)
        weight = weight * 0.5 * math.sqrt(probability)
    elif term.loss_parameter > 0:
        likelihood = (1 - term.loss_parameter) * probability + term.loss_parameter / term.n_outputs
        loss = -math.log(likelihood)
        weight = weight * (1 - term.loss_parameter) * probability / likelihood
    else:
        loss = math.log(total) + max_logit - logits[label]
    for index in range(term.n_outputs):
        gradient[index] *= weight / total
    gradient[label] -= weight
    return loss


@inline_kernel
def _compute_squared_loss(
    n_rows: int, rows: Pointer, targets: Pointer, target_stride: int, weights: Pointer,
    outputs: Pointer, stride: int, deltas: Pointer,
) -> float:  # fmt: skip
    """The most common case of `compute_batch_loss`, without its dispatch on every row."""
    total = 0.0
    for row in range(n_rows):
        target = targets[rows[row] * target_stride]
        if not math.isnan(target):
            residual = float(outputs[row * stride]) - float(target)
            deltas[row * stride] = weights[row] * residual
            total += weights[row] * 0.5 * residual * residual
    return total


@kernel
def compute_batch_loss(
    state: Record, n_rows: int, mask_stride: int, outputs: Pointer, stride: int, deltas: Pointer
) -> float:
    """Return the weighted loss of `outputs`, (n_rows, stride), and write its gradient to `deltas`.

    `deltas` must be zero on entry. During training, each Huber term's residual_scale is updated.
    """
    rows = offset_pointer(int32_pointer(state.row_order), state.position)
    weights = float32_pointer(state.batch_weights)
    targets = float32_pointer(state.targets)
    is_masked = float32_pointer(state.is_masked)
    total = 0.0
    for term_index in range(state.n_loss_terms):
        term = get_loss_term(state.loss_terms, term_index)
        if term.loss == SQUARED and term.activation == IDENTITY and term.masked_column < 0:
            term_targets = offset_pointer(targets, term_index)
            total += _compute_squared_loss(
                n_rows, rows, term_targets, state.n_loss_terms, weights,
                offset_pointer(outputs, term.output_index), stride,
                offset_pointer(deltas, term.output_index),
            )  # fmt: skip
            continue
        # The weight of the residuals above term.residual_scale, minus the weight of the others.
        excess_weight = 0.0
        for row in range(n_rows):
            if term.masked_column >= 0 and not is_masked[row * mask_stride + term.masked_column]:
                continue
            target = targets[rows[row] * state.n_loss_terms + term_index]
            weight = weights[row]
            if math.isnan(target):
                continue
            offset = row * stride + term.output_index
            if term.loss >= SOFTMAX:
                logits = offset_pointer(outputs, offset)
                row_deltas = offset_pointer(deltas, offset)
                total += weight * compute_softmax_loss(
                    term, logits, int(target), weight, row_deltas
                )
                continue
            value = outputs[offset]
            derivative = 1.0
            if term.activation != IDENTITY:
                values, derivatives = compute_activation(term.activation, splat(value))
                value = get_first_lane(values)
                derivative = get_first_lane(derivatives)
            residual = float(value) - float(target)
            if term.loss in (SQUARED, ABSOLUTE, HUBER, QUANTILE):
                loss, gradient = compute_residual_loss(term, residual)
                excess_weight += weight if abs(residual) > term.residual_scale else -weight
            elif term.loss == BINARY:
                loss, gradient = compute_binary_loss(term.loss_parameter, float(value), target)
            elif term.loss == POISSON:
                mean = math.exp(min(float(value), MAX_LOG))
                gradient = mean - target
                loss = gradient + (target * (math.log(target) - value) if target > 0 else 0.0)
            elif term.loss == ORDINAL:
                scale_offset = row * stride + term.scale_index
                edges = offset_pointer(float64_pointer(state.bin_edges), int(target))
                loss, gradient, scale_gradient = compute_ordinal_loss(
                    term, edges[0] - value, edges[1] - value, float(outputs[scale_offset])
                )
                deltas[scale_offset] = weight * scale_gradient
            else:
                scale_offset = row * stride + term.scale_index
                loss, gradient, scale_gradient = compute_location_scale_loss(
                    term, residual, float(outputs[scale_offset])
                )
                deltas[scale_offset] = weight * scale_gradient
            deltas[offset] = weight * gradient * derivative
            total += weight * loss
        if term.loss == HUBER and state.optimizer < SUM_GRADIENT:
            # A stochastic approximation whose fixed point is the median absolute residual.
            step_size = min(0.2, 0.01 * n_rows)
            updated_scale = term.residual_scale * math.exp(step_size * excess_weight)
            term.residual_scale = max(updated_scale, term.min_scale)
    return total
