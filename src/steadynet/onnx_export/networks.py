"""The forward pass of a network on symbolic dense rows or embedding coordinates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadynet.engine.embedding import EmbeddingLayout
from steadynet.engine.kernels.activations import EXP_LIMIT, LEAKY_RELU_SLOPE
from steadynet.engine.network import Network
from steadynet.preprocessing.piecewise_linear import MASKED_INDEX

ACTIVATION_EXPORTERS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda z: z,
    "relu": lambda z: z.apply_operator("Relu"),
    "leaky_relu": lambda z: z.apply_operator("LeakyRelu", alpha=LEAKY_RELU_SLOPE),
    "logistic": lambda z: z.apply_operator("Sigmoid"),
    "tanh": lambda z: z.apply_operator("Tanh"),
    "arctan": lambda z: z.apply_operator("Atan"),
    "silu": lambda z: np.maximum(z, -EXP_LIMIT) * z.apply_operator("Sigmoid"),
    "softplus": lambda z: z.apply_operator("Softplus"),
}
# The number of elements in the largest intermediate tensor of one batch.
MAX_BATCH_ELEMENTS = 500_000


class SymbolicInputs:
    """The counterpart of `InputMatrix` for a tensor of embedding coordinates.

    Each coordinate interpolates between two rows of the embedding table. `embedding_indices` has
    shape (n_rows, 2 * n_columns), and `interpolation_weights` (n_rows, 1, 2 * n_columns).
    """

    def __init__(self, layout: EmbeddingLayout, coordinates: Any) -> None:
        counts = layout.embedding_counts.astype(np.int64)
        self.column_offsets = np.cumsum(counts) - counts
        self.zero_indices = self.column_offsets + layout.zero_indices
        integer_parts = np.floor(coordinates)
        fractions = coordinates - integer_parts
        lower_indices = integer_parts.astype(np.int64) + self.column_offsets
        upper_indices = np.minimum(lower_indices + 1, self.column_offsets + counts - 1)
        self.embedding_indices: Any = np.hstack([lower_indices, upper_indices])
        self.interpolation_weights = np.hstack([1 - fractions, fractions])[:, None]


@dataclass(frozen=True)
class SymbolicNetwork:
    """A substitute for an embedding `Network`, whose `compute_outputs` takes `SymbolicInputs`."""

    network: Network

    def compute_outputs(self, inputs: SymbolicInputs) -> Any:
        """Return the last layer's values, of shape (n_rows, n_outputs)."""
        is_masked = np.zeros((1, len(inputs.column_offsets)), bool)
        return self.compute_masked_outputs(inputs, is_masked)[:, 0]

    @staticmethod
    def compute_group_outputs(networks: Iterable["SymbolicNetwork"], inputs: SymbolicInputs) -> Any:
        return [network.compute_outputs(inputs) for network in networks]

    def compute_masked_outputs(self, inputs: SymbolicInputs, is_masked: np.ndarray) -> Any:
        """Return (n_rows, n_passes, n_outputs) values for `is_masked`, (n_passes, n_columns)."""
        embeddings = self.network.weights[0].copy()
        embeddings[inputs.zero_indices] = 0  # The kernels skip these rows.
        weights = inputs.interpolation_weights
        if is_masked.any():
            weights = weights * np.tile(~is_masked, 2)
        mask_embeddings = embeddings[inputs.column_offsets + MASKED_INDEX]
        biases = self.network.biases[0] + is_masked @ mask_embeddings
        preactivations = weights @ inputs.embedding_indices.gather(embeddings) + biases
        return _apply_remaining_layers(self.network, preactivations)


def compute_dense_outputs(network: Network, X: Any) -> Any:
    """Export `Network.compute_outputs` for a float32 tensor `X`."""
    return _apply_remaining_layers(network, X @ network.weights[0] + network.biases[0])


def get_max_layer_width(networks: Iterable[Network]) -> int:
    return max(max(network.sizes[1:]) for network in networks)


def compute_max_batch_size(elements_per_row: int) -> int:
    """Return the batch size for a largest intermediate tensor of `elements_per_row`."""
    return MAX_BATCH_ELEMENTS // elements_per_row + 1


def _apply_remaining_layers(network: Network, preactivations: Any) -> Any:
    layers = zip(network.activations, network.weights[1:], network.biases[1:], strict=True)
    for activation, weights, biases in layers:
        preactivations = ACTIVATION_EXPORTERS[activation](preactivations) @ weights + biases
    return preactivations
