"""Weight initialization for the MLP estimators."""

import math
from copy import copy

import numpy as np

from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.network import Network
from steadynet.engine.objectives import TrainingObjective
from steadynet.engine.trainer import TrainingData
from steadynet.neural_network.parameters import MLPParameters, get_hidden_layers

# Data-dependent initialization uses at most this many leading rows.
MAX_INITIALIZATION_ROWS = 512
# The largest initial median absolute logit for a bounded classification loss.
MAX_INITIAL_LOGIT = 0.2
_EPSILON = 1e-7
_INVERSE_LINKS = {
    "identity": lambda y: y,
    "relu": lambda y: y,
    "softplus": lambda y: y + np.log(-np.expm1(-np.maximum(y, _EPSILON))),
    "logistic": lambda y: np.log((y + _EPSILON) / (1 - y + _EPSILON)),
    "exp": lambda y: np.log(y + _EPSILON),
}


def initialize_network(
    parameters: MLPParameters,
    data: TrainingData,
    objective: TrainingObjective,
    rng: np.random.RandomState,
) -> Network:
    """Return a network with Glorot uniform weights, equal to scikit-learn's for the same seed.

    For losses and output activations that scikit-learn lacks, and for constant targets, the
    weights are then adjusted to the data.
    """
    sizes, activations = get_hidden_layers(parameters)
    network = Network([data.inputs.fan_in, *sizes, objective.n_output_units], activations)
    # scikit-learn scales the output layer according to the hidden activation too.
    output_layer_activation = activations[-1] if activations else parameters.activation
    layers = network.split_parameters(network.parameters)
    for weights, biases, activation in zip(
        layers.weights, layers.biases, [*activations, output_layer_activation], strict=True
    ):
        factor = 2 if activation == "logistic" else 6
        bound = math.sqrt(factor / sum(weights.shape))
        weights[:] = rng.uniform(-bound, bound, weights.shape)
        biases[:] = rng.uniform(-bound, bound, biases.shape)

    if objective.encoded_centers:
        _initialize_output_bias(network, objective)
    if objective.label_type and objective.loss not in ("binary", "softmax"):
        _shrink_initial_logits(network, _take_leading_rows(data.inputs), objective)
    if objective.link in ("relu", "softplus"):
        _center_preactivations(network, _take_leading_rows(data.inputs))
    if not objective.label_type and len(data.targets) > 1:
        _initialize_constant_outputs(network, data.targets, objective)
    return network


def _take_leading_rows(inputs: InputMatrix) -> InputMatrix:
    sample = copy(inputs)
    sample.n_rows = min(inputs.n_rows, MAX_INITIALIZATION_ROWS)
    return sample


def _initialize_output_bias(network: Network, objective: TrainingObjective) -> None:
    """Start the outputs at the targets' center, and any log-scale outputs at the targets' scale."""
    weights = network.weights[-1]
    biases = network.biases[-1]
    n_outputs = objective.n_outputs
    centers = np.array(objective.encoded_centers)
    scales = np.array(objective.encoded_scales)
    if objective.link in ("relu", "softplus"):
        # A constant positive output gives every row a nonzero gradient.
        weights[:] = 0
        centers = np.maximum(centers, scales / 4)
    if objective.link != "logistic":
        biases[:n_outputs] = _INVERSE_LINKS[objective.link](centers)
    if objective.n_output_units > n_outputs:
        weights[:, n_outputs:] = 0
        biases[n_outputs:] = np.log(scales)


def _shrink_initial_logits(
    network: Network, sample: InputMatrix, objective: TrainingObjective
) -> None:
    """Start at near-uniform probabilities: a bounded loss has no gradient at saturated outputs."""
    weights = network.weights[-1]
    biases = network.biases[-1]
    biases[:] = 0
    median_logit = float(np.median(np.abs(network.compute_outputs(sample))))
    weights /= max(median_logit / MAX_INITIAL_LOGIT, 1.0)
    if objective.label_type == "classes":
        # This makes each one-vs-rest sigmoid start at 1 / n_classes.
        biases -= math.log(max(objective.n_outputs - 1, 1))


def _center_preactivations(network: Network, sample: InputMatrix) -> None:
    """Shift each hidden bias so that the unit's median preactivation on `sample` is zero.

    With uncentered inputs, all ReLU units of a narrow layer could otherwise start inactive.
    """
    if sample.n_rows < 2:
        return
    weights, biases = network.split_parameters(network.parameters)
    for depth in range(1, len(weights)):
        truncated_network = Network.from_layers(
            weights[:depth], biases[:depth], network.activations[: depth - 1]
        )
        biases[depth - 1] -= np.median(truncated_network.compute_outputs(sample), axis=0)


def _initialize_constant_outputs(
    network: Network, targets: np.ndarray, objective: TrainingObjective
) -> None:
    """Set each output whose column of `targets` is constant to predict exactly that constant."""
    inverse_link = _INVERSE_LINKS[objective.link]
    for output_index in np.flatnonzero((targets == targets[0]).all(axis=0)):
        network.weights[-1][:, output_index] = 0
        network.biases[-1][output_index] = inverse_link(float(targets[0, output_index]))
