"""A feed-forward network whose parameters lie in one flat buffer, and its inference path."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadynet.engine.buffers import (
    CACHE_LINE_BYTES,
    allocate_aligned_zeros,
    compute_stride,
    get_address,
    round_up_to_lanes,
)
from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.kernels import records
from steadynet.engine.kernels.steps import run_kernel
from steadynet.exceptions import InputError
from steadynet.utils.parallel import run_jobs

INFERENCE_BATCH_SIZE = 96
# This limits a kernel call to tens of milliseconds, so that Python handles Ctrl-C promptly.
MAX_MULTIPLICATIONS_PER_CALL = 2_000_000_000
# The kernel reads a CSR matrix without blocks, which suits only a table that fits in the cache.
_MAX_UNBLOCKED_EMBEDDINGS = 3000
# The CSR form of embedding coordinates takes 16 bytes for each cell.
_MAX_SHARED_CELLS = 1_000_000


class LayerParameters(NamedTuple):
    """Each layer's weights, of shape (fan_in, width), and biases, of shape (width,)."""

    weights: list[NDArray[Any]]
    biases: list[NDArray[Any]]


class Network:
    """A multi-layer perceptron with zero parameters, to be set through `weights` and `biases`.

    Parameters
    ----------
    sizes : sequence of int
        The number of inputs, then the width of each layer.
    activations : sequence of str
        One for each hidden layer. The last layer is linear.
    n_gates : int, default 0
        The number of learned factors on groups of rows of the first layer's weights.

    Attributes
    ----------
    parameters : float32 array
        All weights, then all biases, then the gates, with padding.
    """

    def __init__(self, sizes: Sequence[int], activations: Sequence[str], n_gates: int = 0) -> None:
        self.sizes = tuple(map(int, sizes))
        self.activations = tuple(activations)
        if min(self.sizes) < 1 or len(self.activations) != len(self.sizes) - 2:
            raise ValueError(
                "sizes must be positive, with one activation for each hidden layer; got "
                f"sizes={self.sizes} and activations={self.activations}."
            )
        self.n_gates = n_gates
        activation_codes = [*map(records.ACTIVATIONS.index, self.activations), records.IDENTITY]
        layers = []
        weight_offset = 0
        unit_offset = 0
        for index, (fan_in, width) in enumerate(pairwise(self.sizes)):
            stride = compute_stride(width)
            shape = fan_in, width, round_up_to_lanes(width), stride
            layers.append((*shape, weight_offset, 0, unit_offset, activation_codes[index]))
            # The backward pass transposes later layers in whole tiles, so their rows are padded.
            weight_offset += stride * (round_up_to_lanes(fan_in) if index else fan_in)
            unit_offset += stride
        self.layers = np.array(layers, records.LAYER)
        self.layers["bias_offset"] = weight_offset + self.layers["unit_offset"]
        self.n_padded_units = unit_offset
        self.gate_offset = weight_offset + unit_offset
        self.parameters = allocate_aligned_zeros(self.gate_offset + round_up_to_lanes(n_gates))
        self.layers_address = get_address(self.layers)
        self.parameters_address = get_address(self.parameters)

    @classmethod
    def from_layers(
        cls, weights: Sequence[Any], biases: Sequence[Any], activations: Sequence[str]
    ) -> "Network":
        """Return a network with copies of (fan_in, width) `weights` and (width,) `biases`."""
        arrays = [*weights, *biases]
        shapes = [np.shape(array) for array in arrays]
        input_size = shapes[0][:1] if shapes else ()
        sizes = [*input_size, *map(np.size, biases)]
        expected_shapes = [*pairwise(sizes), *((width,) for width in sizes[1:])]
        if shapes != expected_shapes or len(weights) != len(activations) + 1:
            raise InputError(
                f"Weights and biases of shapes {shapes} do not make a network of "
                f"{len(activations)} hidden layer(s). Pass an (n_inputs, n_units) matrix and an "
                "(n_units,) vector for each hidden layer and for the output layer."
            )
        network = cls(sizes, activations)
        for view, values in zip(network.weights + network.biases, arrays, strict=True):
            view[:] = values
        return network

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy must go through __init__, which aligns the buffer and records its address.
        return Network, (self.sizes, self.activations, self.n_gates), self.parameters

    def __setstate__(self, parameters: NDArray[np.float32]) -> None:
        self.parameters[:] = parameters

    def split_parameters(self, flat: NDArray[Any]) -> LayerParameters:
        """Return per-layer views of `flat`, which has the layout of `parameters`."""
        weights = []
        biases = []
        for fan_in, width, _, stride, weight_offset, bias_offset, *_ in self.layers.tolist():
            padded_weights = flat[weight_offset : weight_offset + fan_in * stride]
            weights.append(padded_weights.reshape(fan_in, stride)[:, :width])
            biases.append(flat[bias_offset : bias_offset + width])
        return LayerParameters(weights, biases)

    @property
    def weights(self) -> list[NDArray[np.float32]]:
        return self.split_parameters(self.parameters).weights

    @property
    def biases(self) -> list[NDArray[np.float32]]:
        return self.split_parameters(self.parameters).biases

    @property
    def gates(self) -> NDArray[np.float32]:
        return self.parameters[self.gate_offset : self.gate_offset + self.n_gates]

    def estimate_row_cost(self, inputs: InputMatrix) -> int:
        """Return the approximate number of multiplications in the forward pass of one row."""
        if not inputs.entries_per_row:
            return self.gate_offset
        first_stride = compute_stride(self.sizes[1])
        dense_cost = self.sizes[0] * first_stride
        lookup_cost = 4 * inputs.entries_per_row * first_stride
        return self.gate_offset - dense_cost + lookup_cost

    def compute_outputs(self, inputs: InputMatrix, n_jobs: int | None = 1) -> NDArray[np.float32]:
        """Return the last layer's values, of shape (n_rows, sizes[-1]).

        The result for a row does not depend on the other rows or on `n_jobs`. `Substitutions`
        describes the rows of the result for `inputs` that have them.
        """
        if inputs.fan_in != self.sizes[0]:
            raise ValueError(f"The network takes {self.sizes[0]} inputs; got {inputs.fan_in}.")
        n_rows = inputs.n_rows
        n_outputs = self.sizes[-1]
        n_passes = n_results_per_row = 1
        if inputs.substitutions is not None:
            n_passes = inputs.substitutions.n_passes
            output_starts = inputs.substitutions.output_starts
            if output_starts is None:
                n_results_per_row = n_passes
            elif output_starts[-1] != n_outputs or not self.activations:
                raise ValueError(
                    f"output_starts requires a hidden layer and {output_starts[-1]} outputs; the "
                    f"network has sizes={self.sizes}."
                )
        outputs = np.empty((n_rows * n_results_per_row, n_outputs), np.float32)
        row_cost = n_passes * self.estimate_row_cost(inputs)
        chunk_size = max(INFERENCE_BATCH_SIZE, MAX_MULTIPLICATIONS_PER_CALL // 8 // row_cost)

        def compute_chunk(start: int) -> None:
            capacity = min(n_rows, INFERENCE_BATCH_SIZE)
            workspace = Workspace(self, inputs, capacity, self.parameters_address)
            stop = min(start + chunk_size, n_rows)
            run_kernel(inputs.address, workspace.address, 0, start, stop, get_address(outputs))

        run_jobs(compute_chunk, range(0, n_rows, chunk_size), n_jobs)
        return outputs

    @staticmethod
    def compute_group_outputs(networks: Sequence["Network"], inputs: InputMatrix) -> Any:
        """Return each network's outputs. They share the conversion of embedding coordinates.

        For a few rows, they share a workspace instead, and the result is one array.
        """
        shapes = {(network.sizes[0], network.sizes[-1]) for network in networks}
        n_outputs = networks[0].sizes[-1]
        if inputs.substitutions is not None or shapes != {(inputs.fan_in, n_outputs)}:
            return [network.compute_outputs(inputs) for network in networks]
        if not 0 < inputs.n_rows <= INFERENCE_BATCH_SIZE:
            has_coordinates = inputs.kind == records.EMBEDDING_COORDINATES
            is_shared = has_coordinates and inputs.values.size <= _MAX_SHARED_CELLS
            if is_shared and len(networks) > 1 and inputs.fan_in <= _MAX_UNBLOCKED_EMBEDDINGS:
                inputs = inputs.to_sparse()
            return [network.compute_outputs(inputs) for network in networks]
        largest = max(networks, key=lambda network: network.n_padded_units)
        workspace = Workspace(largest, inputs, inputs.n_rows, largest.parameters_address)
        outputs = np.empty((len(networks), inputs.n_rows, n_outputs), np.float32)
        address = get_address(outputs)
        for network in networks:
            workspace.select_network(network)
            run_kernel(inputs.address, workspace.address, 0, 0, inputs.n_rows, address)
            address += outputs.strides[0]
        return outputs


class Workspace:
    """A WORKSPACE record and its buffers for `capacity` rows.

    They share one allocation, which reduces the latency of predicting a few rows.
    """

    def __init__(
        self,
        network: Network,
        inputs: InputMatrix,
        capacity: int,
        table_address: int,
        packing_address: int = 0,
    ) -> None:
        input_stride = 0 if inputs.kind == records.SPARSE_CSR else compute_stride(inputs.n_columns)
        n_entries = 0
        n_ranges = capacity
        if inputs.kind == records.EMBEDDING_COORDINATES:
            n_entries = capacity * inputs.entries_per_row + 1
            n_ranges = capacity * inputs.n_columns + 1
        layers_address = network.layers_address
        n_preactivations = 0
        if inputs.substitutions is not None:
            self._layers = network.layers.copy()  # The kernel modifies the last record.
            layers_address = get_address(self._layers)
            n_preactivations = 2 * capacity * compute_stride(network.sizes[1])
        n_fields = len(records.WORKSPACE)
        # In 4-byte words: an int64 takes two.
        word_counts = (
            2 * n_fields,  # The record.
            capacity,  # rows
            capacity * input_stride,  # inputs
            capacity * network.n_padded_units,  # outputs
            n_preactivations,  # preactivations
            2 * n_ranges,  # entry_starts
            2 * capacity,  # entry_stops
            n_entries,  # entry_indices
            n_entries,  # entry_values
        )
        byte_counts = [4 * round_up_to_lanes(count) for count in word_counts]
        self._memory = np.zeros((sum(byte_counts) + 2 * CACHE_LINE_BYTES) // 8, np.int64)
        base_address = get_address(self._memory)
        padding = -base_address % CACHE_LINE_BYTES
        addresses = accumulate(byte_counts[:-1], initial=base_address + padding)
        self.address, rows_address, inputs_address, *buffer_addresses = addresses
        outputs_address, preactivations_address, *entry_addresses = buffer_addresses
        if inputs.indices is not None:
            # CSR indices and values are read in place.
            entry_addresses[2:] = get_address(inputs.indices), get_address(inputs.values)
        else:
            # A range stops where the next one starts.
            entry_addresses[1] = entry_addresses[0] + 8
        record_start = padding // 8
        self._record = self._memory[record_start : record_start + n_fields]
        self._record[:] = (
            layers_address,
            len(network.layers),
            network.parameters_address,
            table_address,
            packing_address,
            capacity,
            rows_address,
            inputs_address,
            input_stride,
            outputs_address,
            preactivations_address,
            *entry_addresses,
        )

    def select_network(self, network: Network) -> None:
        """Switch to inference with `network`, which has no more padded units than the first."""
        address = network.parameters_address
        self._record[:4] = network.layers_address, len(network.layers), address, address
