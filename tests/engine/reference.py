"""A naive float64 reference for the engine. It imports nothing from steadynet.

Derivatives of activations and losses are computed by finite differences.
"""

import numpy as np
from scipy import special, stats

ACTIVATIONS = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.where(z > 0, z, 0.01 * z),
    "logistic": special.expit,
    "tanh": np.tanh,
    "arctan": np.arctan,
    "silu": lambda z: z * special.expit(z),
    "softplus": lambda z: np.logaddexp(0, z),
}
FINITE_DIFFERENCE_STEP = 1e-6


def compute_forward_pass(X, weights, biases, activations):
    """Return the outputs, and each layer's (inputs, preactivations)."""
    layer_values = []
    for matrix, bias, name in zip(weights, biases, [*activations, "identity"], strict=True):
        preactivations = X @ matrix + bias
        layer_values.append((X, preactivations))
        X = ACTIVATIONS[name](preactivations)
    return X, layer_values


def compute_term_loss(term, outputs, target, bin_edges=None):
    """Return each row's loss under one loss term, by the textbook formula."""
    value = ACTIVATIONS[term.activation](outputs[:, term.output_index])
    parameter = term.loss_parameter
    error = target - value
    scale = term.min_scale + np.exp(outputs[:, term.scale_index])
    labels = np.nan_to_num(target).astype(int)
    match term.loss:
        case "squared_error":
            return error**2 / 2
        case "absolute_error":
            return abs(error)
        case "huber":
            return special.huber(parameter * term.residual_scale, error)
        case "quantile":
            return np.maximum(parameter * error, (parameter - 1) * error)
        case "poisson":
            return special.kl_div(target, np.exp(value))
        case "gaussian":
            return stats.norm.logpdf(0) - stats.norm.logpdf(error, scale=scale)
        case "student_t":
            return stats.t.logpdf(0, parameter) - stats.t.logpdf(error, parameter, scale=scale)
        case "ordinal":
            cdf_low = stats.t.cdf(bin_edges[labels], 4, value, scale)
            cdf_high = stats.t.cdf(bin_edges[labels + 1], 4, value, scale)
            return -np.log(cdf_high - cdf_low)
        case "binary":
            probability = special.expit((2 * target - 1) * value)
            return -np.log((1 - parameter) * probability + parameter / 2)
    logits = outputs[:, term.output_index : term.output_index + term.n_outputs]
    probability = special.softmax(logits, axis=1)[np.arange(len(labels)), labels]
    if term.loss == "softmax_error":
        return 1 - np.sqrt(probability)
    assert term.loss == "softmax"
    return -np.log((1 - parameter) * probability + parameter / term.n_outputs)


def compute_mean_loss(loss_terms, outputs, targets, sample_weight=None, bin_edges=None):
    """Return the weighted mean of the terms' summed losses. A NaN target has zero loss."""
    losses = [
        compute_term_loss(term, outputs, target, bin_edges)
        for term, target in zip(loss_terms, targets.T, strict=True)
    ]
    return np.average(np.where(np.isnan(targets.T), 0, losses).sum(axis=0), weights=sample_weight)


def compute_numerical_gradient(function, array):
    """Return central differences of `function()` by each entry of an `array` that it reads."""
    gradient = np.zeros(array.shape)
    for index in np.ndindex(array.shape):
        original_value = array[index]
        array[index] = original_value + FINITE_DIFFERENCE_STEP
        upper_value = function()
        array[index] = original_value - FINITE_DIFFERENCE_STEP
        gradient[index] = (upper_value - function()) / (2 * FINITE_DIFFERENCE_STEP)
        array[index] = original_value
    return gradient


def compute_squared_loss_and_gradients(X, y, batch_weights, weights, biases, activations):
    """Return half the weighted squared error, and its gradients by `weights + biases`."""
    outputs, layer_values = compute_forward_pass(X, weights, biases, activations)
    delta = (outputs - y) * batch_weights[:, None]
    weight_gradients = []
    bias_gradients = []
    for index in reversed(range(len(weights))):
        inputs, _ = layer_values[index]
        weight_gradients.insert(0, inputs.T @ delta)
        bias_gradients.insert(0, delta.sum(axis=0))
        if index:
            activation = ACTIVATIONS[activations[index - 1]]
            _, z = layer_values[index - 1]
            derivative = (activation(z + 1e-9) - activation(z - 1e-9)) / 2e-9
            delta = delta @ weights[index].T * derivative
    loss = batch_weights @ ((outputs - y) ** 2).sum(axis=1) / 2
    return loss, weight_gradients + bias_gradients


def compute_learning_rate(config, step, n_steps, n_samples_seen):
    if config.schedule == "invscaling":
        return config.learning_rate / (n_samples_seen + 1) ** config.power_t
    if config.schedule == "warmup_decay":
        progress = (step + 0.5) / n_steps
        return np.interp(progress, [0, config.warmup_fraction, 1], [0, config.learning_rate, 0])
    return config.learning_rate


def train_network(X, y, sample_weight, weights, biases, activations, config):
    """Train in place without shuffling, and return each epoch's loss."""
    parameters = weights + biases
    first_moments = [np.zeros_like(array) for array in parameters]
    second_moments = [np.zeros_like(array) for array in parameters]
    batch_size = config.batch_size
    batches = [slice(start, start + batch_size) for start in range(0, len(X), batch_size)]
    n_steps = config.n_epochs * len(batches)
    loss_curve = []
    step = 0
    for epoch in range(config.n_epochs):
        loss_curve.append(0.0)
        for rows in batches:
            total_weight = sample_weight[rows].sum()
            batch_weights = sample_weight[rows] / total_weight
            loss, gradients = compute_squared_loss_and_gradients(
                X[rows], y[rows], batch_weights, weights, biases, activations
            )
            learning_rate = compute_learning_rate(config, step, n_steps, epoch * len(X))
            step += 1
            for index, (array, gradient) in enumerate(zip(parameters, gradients, strict=True)):
                is_weight_matrix = index < len(weights)
                if is_weight_matrix:
                    penalty = config.l2 * (array**2).sum() / 2 + config.l1 * abs(array).sum()
                    loss += penalty / total_weight
                    gradient += (config.l2 * array + config.l1 * np.sign(array)) / total_weight
                    array *= 1 - learning_rate * config.weight_decay
                first_moment = first_moments[index]
                second_moment = second_moments[index]
                if config.optimizer == "adam":
                    first_moment += (1 - config.beta_1) * (gradient - first_moment)
                    second_moment += (1 - config.beta_2) * (gradient**2 - second_moment)
                    correction = (1 - config.beta_2**step) ** 0.5 / (1 - config.beta_1**step)
                    step_size = learning_rate * correction
                    array -= step_size * first_moment / (second_moment**0.5 + config.epsilon)
                else:
                    first_moment[:] = config.momentum * first_moment - learning_rate * gradient
                    lookahead = config.momentum * first_moment - learning_rate * gradient
                    array += lookahead if config.optimizer == "nesterov" else first_moment
                if is_weight_matrix and config.max_norm:
                    array /= np.maximum(np.linalg.norm(array, axis=0) / config.max_norm, 1)
            loss_curve[-1] += loss * len(batch_weights) / len(X)
    return loss_curve


def expand_coordinates(coordinates, embedding_counts):
    """Return the dense matrix of interpolation weights that embedding coordinates represent."""
    return np.hstack(
        [
            np.maximum(1 - abs(column[:, None] - np.arange(count)), 0)
            for column, count in zip(coordinates.T, embedding_counts, strict=True)
        ]
    )


def compute_embedding_table(recurrences, gate_starts, weights, gates, n_embeddings):
    gated_weights = weights * np.repeat(gates, np.diff(gate_starts))[:, None]
    table = np.zeros((n_embeddings + 1, weights.shape[1]))
    for index, parent, increment_row, linear_row, increment_scale, linear_scale in recurrences:
        increment = increment_scale * gated_weights[increment_row]
        table[index] = table[parent] + increment + linear_scale * gated_weights[linear_row]
    return table[:-1]
