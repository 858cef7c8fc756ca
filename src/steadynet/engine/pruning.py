"""Removal of the hidden units that do not affect a trained network's outputs.

Under an L1 or L2 penalty, the weights of about half of the units decay to zero.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.network import Network

# A bound on the change of any output, for any input, from pruning one layer. The outputs are
# logits or scaled targets. The bound is loose, so actual changes are near float32 rounding.
MAX_OUTPUT_CHANGE = 1e-3
# No activation function has a steeper slope than SiLU, which reaches 1.0998.
_MAX_SLOPE = 1.1


def prune_dead_units(network: Network, embedding_counts: NDArray[np.int32]) -> Network:
    """Return a copy of an embedding network without the units that are constant or unused.

    `embedding_counts` is the number of rows of the first layer that each input column has. The
    constant value of a removed unit is added to the biases of the next layer.
    """
    weights = network.weights
    biases: list[NDArray[Any]] = network.biases
    column_starts = np.cumsum(embedding_counts) - embedding_counts
    # Each preactivation lies within `radius` of `center`.
    center = biases[0]
    radius = np.maximum.reduceat(np.abs(weights[0]), column_starts).sum(axis=0, dtype=np.float64)
    for index, activation in enumerate(network.activations):
        values = _apply_activation(activation, center)
        radius *= _MAX_SLOPE
        sensitivities = np.abs(weights[index + 1], dtype=np.float64)
        for later_weights in weights[index + 2 :]:
            sensitivities = _MAX_SLOPE * _multiply(sensitivities, np.abs(later_weights))
        changes = radius * sensitivities.max(axis=1)
        order = np.argsort(changes, kind="stable")[:-1]  # A layer keeps at least one unit.
        is_kept = np.ones(len(changes), bool)
        is_kept[order[np.cumsum(changes[order]) <= MAX_OUTPUT_CHANGE]] = False

        next_weights = weights[index + 1]
        center = biases[index + 1] + _multiply(values, next_weights)
        radius = _multiply(radius, np.abs(next_weights))
        biases[index + 1] = biases[index + 1] + _multiply(values * ~is_kept, next_weights)
        weights[index + 1] = next_weights[is_kept]
        weights[index] = weights[index][:, is_kept]
        biases[index] = biases[index][is_kept]
    return Network.from_layers(weights, biases, network.activations)


def _multiply(left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.float64]:
    """Return left @ right without BLAS, whose rounding depends on its thread count."""
    return np.einsum("...i,ij->...j", left, right, dtype=np.float64)


def _apply_activation(activation: str, preactivations: NDArray[Any]) -> NDArray[np.float32]:
    network = Network.from_layers([[[1]], [[1]]], [[0], [0]], [activation])
    return network.compute_outputs(InputMatrix(preactivations[:, None]))[:, 0]
