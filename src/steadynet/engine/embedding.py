"""Training of a network whose first layer is a piecewise-linear embedding of each column.

During training, the embeddings of a numeric column's knots are parametrized as a linear term plus
a cumulative sum of increments, each part with a learned gate. Regularization therefore shrinks
the column towards a linear function. The trained network stores the resulting table, so that
inference takes two lookups for each cell.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadynet.engine.column_importance import compute_initial_gates
from steadynet.engine.config import NetworkConfig, TrainingConfig
from steadynet.engine.input_matrix import InputMatrix, Substitutions
from steadynet.engine.kernels.records import RECURRENCE
from steadynet.engine.network import Network
from steadynet.engine.pruning import prune_dead_units
from steadynet.engine.trainer import EmbeddingParametrization, Trainer, TrainingData
from steadynet.preprocessing.piecewise_linear import (
    FIRST_VALUE_INDEX,
    MASKED_INDEX,
    MISSING_INDEX,
    extrapolate_linearly,
)


@dataclass(frozen=True)
class EmbeddingLayout:
    """The rows of an embedding table: those of the numeric columns, then the categorical ones.

    Each column has an embedding for a masked cell, one for a missing cell, and then one for each
    knot or category.

    Attributes
    ----------
    scaled_knots : sequence of arrays
        Each numeric column's knots on a common scale, including the two extrapolation bounds.
    category_counts : sequence of int
        The number of categories of each categorical column.
    """

    scaled_knots: Sequence[NDArray[Any]]
    category_counts: Sequence[int] = ()

    @cached_property
    def embedding_counts(self) -> NDArray[np.int32]:
        """The number of embeddings of each column."""
        value_counts = np.array([*map(len, self.scaled_knots), *self.category_counts], np.int32)
        return value_counts + FIRST_VALUE_INDEX

    @cached_property
    def zero_indices(self) -> NDArray[np.int32]:
        """The index of each column's zero embedding: its central knot, or a masked category."""
        central_indices = [
            FIRST_VALUE_INDEX + 1 + np.abs(knots[1:-1]).argmin() for knots in self.scaled_knots
        ]
        return np.array(central_indices + [MASKED_INDEX] * len(self.category_counts), np.int32)

    def make_inputs(
        self, coordinates: NDArray[np.float32], substitutions: Substitutions | None = None
    ) -> InputMatrix:
        """Wrap embedding coordinates of shape (n_rows, n_columns) for the kernels."""
        return InputMatrix(coordinates, self.embedding_counts, self.zero_indices, substitutions)


class TrainedNetwork(NamedTuple):
    """A network, and its mean training loss in each epoch."""

    network: Network
    loss_curve: list[float]


def train_embedding_network(
    layout: EmbeddingLayout,
    data: TrainingData,
    config: NetworkConfig,
    initial_bias: NDArray[Any],
    seed: Any,
    rows: NDArray[Any] | None = None,
    report_progress: Callable[[float], None] | None = None,
) -> TrainedNetwork:
    """Initialize and train a network on `rows` of `data` (all rows by default).

    The untrained network outputs `initial_bias`, of shape (n_outputs,), for every row. `seed` is
    passed to `np.random.default_rng`, and `report_progress` to `Trainer.train`. The result omits
    the hidden units that have no effect.
    """
    rng = np.random.default_rng(seed)
    first_layer = _build_first_layer(layout, config, rng)
    network = _initialize_network(first_layer, config, initial_bias, rng)
    if config.column_importances is not None:
        gates = compute_initial_gates(config.column_importances, config.importance_exponent)
        # A numeric column has two gates.
        n_numeric = len(layout.scaled_knots)
        network.gates[:] = np.r_[gates[:n_numeric].repeat(2), gates[n_numeric:]]
    if rows is None:
        rows = np.arange(data.inputs.n_rows)
    if config.training.n_epochs < 1:
        n_sampled_rows = max(1, int(config.training.n_epochs * len(rows)))
        rows = rng.choice(rows, n_sampled_rows, replace=False)
    trainer = Trainer(
        network,
        data,
        _adapt_to_row_count(config.training, len(rows)),
        seed=int(rng.integers(2**62)),
        rows=rows,
        parametrization=first_layer.parametrization,
    )
    trainer.train(report_progress=report_progress)

    table = trainer.embedding_table
    column_ends = np.cumsum(layout.embedding_counts).tolist()
    for knots, end in zip(layout.scaled_knots, column_ends, strict=False):
        # No training row lies between the outer knots and the extrapolation bounds.
        extrapolate_linearly(knots, table[end - len(knots) : end])
    weights = [table, *network.weights[1:]]
    inference_network = Network.from_layers(weights, network.biases, network.activations)
    inference_network = prune_dead_units(inference_network, layout.embedding_counts)
    return TrainedNetwork(inference_network, trainer.loss_curve)


def _adapt_to_row_count(config: TrainingConfig, n_rows: int) -> TrainingConfig:
    """Adjust the batch size by up to 25%, and convert l1 and l2 to penalties for one batch."""

    def compute_batch_size_cost(batch_size: int) -> float:
        # A short last batch would take a full step, with the full penalty, on a few rows.
        n_missing_rows = -n_rows % batch_size
        return n_missing_rows + abs(batch_size - config.batch_size) / 2

    candidates = range(math.ceil(3 * config.batch_size / 4), 5 * config.batch_size // 4 + 1)
    batch_size = min(candidates, key=compute_batch_size_cost)
    batch_fraction = min(batch_size / n_rows, 1)
    return replace(
        config, batch_size=batch_size, l1=config.l1 * batch_fraction, l2=config.l2 * batch_fraction
    )


class _FirstLayer(NamedTuple):
    """A parametrization, and the initial standard deviation of each of its weight rows."""

    parametrization: EmbeddingParametrization
    init_scales: NDArray[np.float32]


def _initialize_network(
    first_layer: _FirstLayer,
    config: NetworkConfig,
    initial_bias: NDArray[Any],
    rng: np.random.Generator,
) -> Network:
    """Return a network with random hidden layers, gates of 1 and zero output weights."""
    init_scales = first_layer.init_scales
    sizes = [len(init_scales), *config.hidden_layer_sizes, len(initial_bias)]
    activations = [config.activation] * len(config.hidden_layer_sizes)
    network = Network(sizes, activations, first_layer.parametrization.n_gates)
    network.gates[:] = 1
    first_weights, *hidden_weights, _ = network.weights
    first_weights[:] = rng.standard_normal(first_weights.shape, np.float32) * init_scales[:, None]
    for weights in hidden_weights:
        weights[:] = rng.standard_normal(weights.shape, np.float32) * len(weights) ** -0.5
    network.biases[0][:] = rng.uniform(-0.5, 0.5, sizes[1])
    network.biases[-1][:] = initial_bias
    return network


def _build_first_layer(
    layout: EmbeddingLayout, config: NetworkConfig, rng: np.random.Generator
) -> _FirstLayer:
    builder = _FirstLayerBuilder(config, int(layout.embedding_counts.sum()))
    for knots, zero_index in zip(layout.scaled_knots, layout.zero_indices.tolist(), strict=False):
        builder.add_numeric_column(knots, zero_index, rng)
    for n_embeddings in layout.embedding_counts[len(layout.scaled_knots) :].tolist():
        builder.add_categorical_column(n_embeddings)
    parametrization = EmbeddingParametrization(
        recurrences=np.array(builder.recurrences, RECURRENCE),
        gate_starts=np.array([*builder.gate_starts, len(builder.init_scales)], np.int32),
        first_gates=np.array([*builder.first_gates, len(builder.gate_starts)], np.int32),
    )
    n_columns = len(layout.embedding_counts)
    return _FirstLayer(parametrization, np.array(builder.init_scales, np.float32) * n_columns**-0.5)


class _FirstLayerBuilder:
    """Accumulate recurrences, weight rows and gates, one column at a time.

    Each recurrence is a tuple in the field order of RECURRENCE: (index, parent_index,
    increment_row, linear_row, increment_scale, linear_scale).
    """

    def __init__(self, config: NetworkConfig, n_embeddings: int) -> None:
        self.recurrences: list[tuple[int, int, int, int, float, float]] = []
        self.init_scales: list[float] = []
        self.gate_starts: list[int] = []
        self.first_gates: list[int] = []
        self._config = config
        # The Trainer appends a zero row to the table.
        self._root_index = n_embeddings
        self._column_start = 0

    def add_numeric_column(
        self, knots: NDArray[Any], zero_index: int, rng: np.random.Generator
    ) -> None:
        """Add weight rows for the linear term, the masked and missing cells, and the increments."""
        config = self._config
        self._start_column(zero_index)
        linear_row = len(self.init_scales)
        masked_row = linear_row + 1
        missing_row = linear_row + 2
        first_increment_row = linear_row + 3
        masked_index = self._column_start + MASKED_INDEX
        missing_index = self._column_start + MISSING_INDEX
        self.recurrences.append((masked_index, self._root_index, masked_row, linear_row, 1.0, 0.0))
        self.recurrences.append((missing_index, masked_index, missing_row, linear_row, 1.0, 0.0))

        # Adjacent bins share an increment. The random shift of the groups diversifies an ensemble.
        n_bins = max(len(knots) - 3, 0)
        n_increments = min(config.n_increments, n_bins) if n_bins > 1 else 0
        shift = rng.random() if 0 < n_increments < n_bins else 0.0
        bin_increments = [int(index * n_increments / n_bins + shift) for index in range(n_bins)]
        bin_scale = config.increment_scale * n_increments**0.5 / max(n_bins, 1)
        # The first and last intervals lead to the extrapolation bounds, and have no increment.
        increment_indices = [0, *bin_increments, 0]
        increment_scales = [0.0, *[bin_scale] * n_bins, 0.0]

        # The recurrences run outwards, in both directions, from the knot with the zero embedding.
        widths = np.diff(knots).tolist()
        central_knot = zero_index - FIRST_VALUE_INDEX
        first_knot_index = self._column_start + FIRST_VALUE_INDEX
        for interval in *range(central_knot, len(widths)), *reversed(range(central_knot)):
            direction = 1 if interval >= central_knot else -1
            parent_index = first_knot_index + (interval if direction == 1 else interval + 1)
            self.recurrences.append(
                (
                    parent_index + direction,
                    parent_index,
                    first_increment_row + increment_indices[interval],
                    linear_row,
                    direction * increment_scales[interval],
                    direction * widths[interval],
                )
            )

        # One gate for the linear term, and one for all other rows.
        self.gate_starts += [linear_row, masked_row]
        self.init_scales += [config.linear_init_scale, 0.0, 0.0]
        self.init_scales += [config.increment_init_scale] * (max(increment_indices) + 1)
        self._column_start += len(knots) + FIRST_VALUE_INDEX

    def add_categorical_column(self, n_embeddings: int) -> None:
        """Add one gate, and a weight row for the missing cell and for each category."""
        self._start_column(MASKED_INDEX)
        self.gate_starts.append(len(self.init_scales))
        scale = 1.0
        if self._config.shrink_category_embeddings:
            # Adam updates a rare category as fast as a frequent one, so many categories overfit.
            scale = (4 / max(n_embeddings - FIRST_VALUE_INDEX, 4)) ** 0.5
        category_init_scale = 0.5 * self._config.linear_init_scale
        for index in range(MISSING_INDEX, n_embeddings):
            weight_row = len(self.init_scales)
            self.recurrences.append(
                (self._column_start + index, self._root_index, weight_row, weight_row, scale, 0.0)
            )
            self.init_scales.append(0.0 if index == MISSING_INDEX else category_init_scale)
        self._column_start += n_embeddings

    def _start_column(self, zero_index: int) -> None:
        """Record the column's first gate, and add the recurrence of its zero embedding."""
        self.first_gates.append(len(self.gate_starts))
        weight_row = len(self.init_scales)
        self.recurrences.append(
            (self._column_start + zero_index, self._root_index, weight_row, weight_row, 0.0, 0.0)
        )
