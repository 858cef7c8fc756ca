"""Substitution passes and pruning, against the plain forward pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadynet.engine.input_matrix import InputMatrix, Substitutions
from steadynet.engine.network import Network
from steadynet.engine.pruning import MAX_OUTPUT_CHANGE, prune_dead_units
from steadynet.engine.stacking import aggregate_predictions

COUNTS = np.int32([5, 3, 9, 4])
ZERO_INDICES = [2, 0, 4, 0]
PASSES = {
    "starts": [0, 2, 3, 3, 5],
    "columns": [0, 2, 1, 3, 0],
    "coordinates": [1.5, 8, 2, 0, 4],
    "is_cumulative": [False, True, True, False],
}


def make_network(sizes, activation):
    rng = np.random.default_rng(0)
    network = Network([COUNTS.sum(), *sizes], [activation] * (len(sizes) - 1))
    for array in network.weights + network.biases:
        array[:] = rng.normal(0, 0.3, array.shape)
    return network


def make_coordinates(n_rows):
    return np.float32(np.random.default_rng(1).random((n_rows, 4)) * (COUNTS - 1))


def compute_outputs(network, coordinates, /, **passes):
    substitutions = Substitutions(**passes) if passes else None
    return network.compute_outputs(InputMatrix(coordinates, COUNTS, ZERO_INDICES, substitutions))


def compute_pass_outputs(network, coordinates):
    """Return the outputs of explicit copies for `PASSES`, as (n_rows, n_passes, n_outputs)."""
    copies = np.repeat(coordinates[None], 4, axis=0)
    copies[:3, :, [0, 2]] = 1.5, 8
    copies[1:3, :, 1] = 2
    copies[3][:, [3, 0]] = 0, 4
    return np.stack([compute_outputs(network, copy) for copy in copies], axis=1)


@pytest.mark.parametrize("activation", ["relu", "silu"])
@pytest.mark.parametrize("width", [7, 20, 40, 64, 128])
def test_passes_equal_modified_copies_of_the_rows(width, activation):
    network = make_network([width, 9, 3], activation)
    coordinates = make_coordinates(200)
    outputs = compute_outputs(network, coordinates, **PASSES)
    assert_allclose(
        outputs.reshape(200, 4, 3), compute_pass_outputs(network, coordinates), atol=1e-5
    )
    assert_array_equal(compute_outputs(network, coordinates[-1:], **PASSES), outputs[-4:])


@pytest.mark.parametrize("n_rows", [0, 1, 200])
def test_a_group_of_networks_gives_the_outputs_of_each(n_rows):
    networks = [make_network([20, 3], "relu"), make_network([70, 9, 3], "silu")]
    inputs = InputMatrix(make_coordinates(n_rows), COUNTS, ZERO_INDICES)
    expected = [network.compute_outputs(inputs) for network in networks]
    assert_array_equal(Network.compute_group_outputs(networks, inputs), expected)


def test_each_pass_computes_its_own_outputs():
    network = make_network([20, 33, 24], "silu")
    coordinates = make_coordinates(200)
    output_starts = [0, 2, 21, 21, 24]
    outputs = compute_outputs(network, coordinates, **PASSES, output_starts=output_starts)
    output_passes = np.repeat(np.arange(4), np.diff(output_starts))
    expected = compute_pass_outputs(network, coordinates)[:, output_passes, np.arange(24)]
    assert_allclose(outputs, expected, atol=1e-5)
    last_row = compute_outputs(network, coordinates[-1:], **PASSES, output_starts=output_starts)
    assert_array_equal(last_row, outputs[-1:])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"starts": [0, 3, 2, 3, 5]}, "sorted starts"),
        ({"starts": [0, 2, 3, 3, 6]}, "6 columns"),
        ({"columns": [0, 2, 1, 4, 0]}, "column is outside"),
        ({"columns": [0, 2, 1, -1, 0]}, "non-negative"),
        ({"coordinates": [4.5, 8, 2, 0, 4]}, "coordinate 4.5"),
        ({"coordinates": [np.nan, 8, 2, 0, 4]}, "coordinate nan"),
        ({"output_starts": [0, 1, 2, 3, 4]}, "4 outputs"),
    ],
)
def test_passes_that_would_access_out_of_bounds_are_rejected(changes, message):
    with pytest.raises(ValueError, match=message):
        compute_outputs(make_network([7, 3], "relu"), make_coordinates(2), **PASSES | changes)


@pytest.mark.parametrize("activation", ["relu", "silu"])
def test_pruning_removes_only_constant_and_unused_units(activation):
    network = make_network([12, 8, 2], activation)
    network.weights[0][:, :3] *= 1e-7  # Constant, but used.
    network.weights[1][3:5] *= 1e-7
    network.weights[2][0] = 0
    pruned = prune_dead_units(network, COUNTS)
    assert pruned.sizes[1:] == (7, 7, 2)
    coordinates = make_coordinates(500)
    changes = compute_outputs(pruned, coordinates) - compute_outputs(network, coordinates)
    assert np.abs(changes).max() < MAX_OUTPUT_CHANGE / 100


def test_pruning_a_constant_network_keeps_one_unit_and_its_output():
    network = make_network([12, 8, 2], "silu")
    network.weights[0][:] = 0
    pruned = prune_dead_units(network, COUNTS)
    assert pruned.sizes[1:] == (1, 1, 2)
    coordinates = make_coordinates(3)
    expected = compute_outputs(network, coordinates)
    assert_allclose(compute_outputs(pruned, coordinates), expected, atol=1e-6)


def test_stacked_and_listed_predictions_have_the_same_average():
    rng = np.random.default_rng(0)
    predictions = rng.normal(size=(24, 50, 1))
    weights = rng.dirichlet(np.ones(24))
    expected = aggregate_predictions(list(predictions), weights)
    assert_array_equal(aggregate_predictions(predictions, weights), expected)
    assert_array_equal(aggregate_predictions(predictions[:, :1].copy(), weights), expected[:1])
