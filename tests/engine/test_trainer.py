"""The kernels against the float64 reference. `test_runtime` repeats this for other processors."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from engine import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from steadynet.engine.config import TrainingConfig
from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.kernels import bfloat16, records
from steadynet.engine.kernels.sparse_layer import MAX_BLOCK_SIZE
from steadynet.engine.network import Network
from steadynet.engine.objectives import LossTerm
from steadynet.engine.trainer import EmbeddingParametrization, LossEvaluator, Trainer, TrainingData

BIN_EDGES = np.array([-1e6, -0.5, 0.0, 0.7, 1e6])
ABSOLUTE_ERROR = LossTerm(loss="absolute_error")
LOSS_TERMS = [
    *(LossTerm(activation=name) for name in records.ACTIVATIONS),
    ABSOLUTE_ERROR,
    LossTerm(loss="absolute_error", activation="logistic"),
    LossTerm(loss="huber", loss_parameter=2.0, residual_scale=0.3),
    LossTerm(loss="huber", activation="softplus", loss_parameter=2.0, residual_scale=0.3),
    LossTerm(loss="quantile", loss_parameter=0.8),
    LossTerm(loss="poisson"),
    LossTerm(loss="gaussian", scale_index=2, min_scale=0.1),
    LossTerm(loss="gaussian", scale_index=2, activation="relu"),
    LossTerm(loss="student_t", scale_index=1, loss_parameter=3.0, min_scale=0.1),
    LossTerm(loss="ordinal", scale_index=1, min_scale=0.1),
    LossTerm(loss="binary"),
    LossTerm(loss="binary", loss_parameter=0.2),
    LossTerm(loss="softmax", n_outputs=3),
    LossTerm(loss="softmax", output_index=1, n_outputs=2, loss_parameter=0.2),
    LossTerm(loss="softmax_error", n_outputs=3),
]
# Width 1, widths that are not multiples of LANES, every tile, a padded stride, two depth blocks.
SHAPES = [(1, 1), (1, 1, 1), (3, 17, 2), (5, 33, 7, 1), (19, 115, 18), (300, 256, 3), (2, 270, 5)]
# With a tiny epsilon, Adam would amplify the rounding error of a near-zero gradient to a full step.
BASE_CONFIG = TrainingConfig(
    n_epochs=3, batch_size=13, shuffle=False, learning_rate=0.003, epsilon=1e-3
)


def make_random_network(sizes, activations, n_gates=0):
    """Return a random network, and float64 copies of its weights and biases."""
    rng = np.random.default_rng(1)
    network = Network(sizes, activations, n_gates)
    for array in network.weights + network.biases:
        array[:] = rng.normal(0, (len(array) + 1) ** -0.5, array.shape)
    network.gates[:] = rng.uniform(0.5, 1.5, n_gates)
    weights = [array.astype(float) for array in network.weights]
    biases = [array.astype(float) for array in network.biases]
    return network, weights, biases


def sample_normal(*shape):
    """Return float64 samples that float32 represents exactly."""
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32).astype(float)


def make_targets(term, n_rows):
    label_counts = {"binary": 2, "poisson": 4, "ordinal": len(BIN_EDGES) - 1}
    n_labels = term.n_outputs if term.n_outputs > 1 else label_counts.get(term.loss)
    return np.arange(n_rows) * 7.0 % n_labels if n_labels else sample_normal(n_rows)


def make_regression_data(inputs, n_outputs, sample_weight=None):
    loss_terms = [LossTerm(output_index=index) for index in range(n_outputs)]
    return TrainingData(inputs, sample_normal(inputs.n_rows, n_outputs), loss_terms, sample_weight)


def assert_arrays_close(actual_arrays, expected_arrays, tolerance=2e-5):
    """Compare relative to the largest entry, since float32 sums lose the digits of small ones."""
    for actual, expected in zip(actual_arrays, expected_arrays, strict=True):
        assert_allclose(actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 0.1))


def assert_gradient_matches_finite_differences(activations, loss_terms, n_rows=21):
    network, weights, biases = make_random_network([3, *[4] * len(activations), 3], activations)
    X = sample_normal(n_rows, 3)
    sample_weight = np.arange(n_rows) % 3 * 0.5
    targets = np.column_stack([make_targets(term, n_rows) for term in loss_terms])
    targets[4] = np.nan

    def compute_loss():
        outputs, _ = reference.compute_forward_pass(X, weights, biases, activations)
        return reference.compute_mean_loss(loss_terms, outputs, targets, sample_weight, BIN_EDGES)

    data = TrainingData(InputMatrix(X), targets, loss_terms, sample_weight, BIN_EDGES)
    result = LossEvaluator(network, data).evaluate()
    gradient = network.split_parameters(result.gradient)
    assert result.loss == pytest.approx(compute_loss(), rel=1e-5)
    assert_arrays_close(
        gradient.weights + gradient.biases,
        [reference.compute_numerical_gradient(compute_loss, array) for array in weights + biases],
    )


def test_every_loss_and_activation_has_a_test_case():
    assert {term.loss for term in LOSS_TERMS} == set(records.LOSSES)
    assert set(reference.ACTIVATIONS) == set(records.ACTIVATIONS)


@pytest.mark.parametrize("name", records.ACTIVATIONS)
def test_activation_gradients_match_finite_differences(name):
    assert_gradient_matches_finite_differences([name, name], [LossTerm()])


def format_term_id(term):
    return f"{term.loss}-{term.activation}-{term.loss_parameter}"


@pytest.mark.parametrize("term", LOSS_TERMS, ids=format_term_id)
def test_loss_gradients_match_finite_differences(term):
    assert_gradient_matches_finite_differences(["tanh"], [term])


def test_loss_terms_are_summed_over_batches():
    loss_terms = [
        LossTerm(loss="softmax", n_outputs=2),
        LossTerm(loss="huber", output_index=2, loss_parameter=1.0),
    ]
    assert_gradient_matches_finite_differences(["silu", "arctan"], loss_terms, n_rows=300)


@pytest.mark.parametrize(
    "term", [term for term in LOSS_TERMS if term.activation == "identity"], ids=format_term_id
)
def test_losses_are_accurate_for_large_residuals(term):
    outputs = np.column_stack(
        [np.linspace(-25, 25, 37), sample_normal(37), 2 * sample_normal(37, 2)[:, 0]]
    )
    targets = make_targets(term, 37)
    network = Network([3, 3], [])
    network.weights[0][:] = np.eye(3)
    data = TrainingData(InputMatrix(outputs), targets, [term], bin_edges=BIN_EDGES)
    losses = [LossEvaluator(network, data, np.array([row])).evaluate().loss for row in range(37)]
    expected = reference.compute_term_loss(term, outputs, targets, BIN_EDGES)
    assert_allclose(losses, expected, rtol=2e-5, atol=1e-6)


@pytest.mark.parametrize("name", records.ACTIVATIONS)
def test_activations_are_accurate_over_the_float32_range(name):
    network = Network([1, 1, 1], [name])
    network.weights[0][:] = 1
    network.weights[1][:] = 1
    z = np.concatenate([np.linspace(-40, 40, 4001), [-1e30, -1e4, 1e4, 1e30]]).astype(np.float32)
    outputs = network.compute_outputs(InputMatrix(z[:, None]))[:, 0]
    assert_allclose(outputs, reference.ACTIVATIONS[name](z.astype(float)), rtol=1e-6, atol=1e-6)


def assert_training_matches_reference(sizes, activations, config, container=np.asarray, n_rows=45):
    network, weights, biases = make_random_network(sizes, activations)
    X = sample_normal(n_rows, sizes[0])
    X[abs(X) < 0.5] = 0
    sample_weight = 1 + np.arange(n_rows) % 3 * 0.5
    data = make_regression_data(InputMatrix(container(X)), sizes[-1], sample_weight)
    trainer = Trainer(network, data, config)
    trainer.train()
    expected_curve = reference.train_network(
        X, data.targets, sample_weight, weights, biases, activations, config
    )
    assert_allclose(trainer.loss_curve, expected_curve, rtol=1e-4)
    assert_arrays_close(network.weights + network.biases, weights + biases, 1e-4)
    expected_outputs, _ = reference.compute_forward_pass(X, weights, biases, activations)
    assert_arrays_close([network.compute_outputs(data.inputs)], [expected_outputs], 1e-4)


@pytest.mark.parametrize("sizes", SHAPES, ids=str)
@pytest.mark.parametrize("name", ["relu", "tanh"])
@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array, sparse.csc_matrix])
def test_training_matches_reference_for_edge_case_shapes(sizes, name, container):
    assert_training_matches_reference(sizes, [name] * (len(sizes) - 2), BASE_CONFIG, container)


@given(st.lists(st.integers(1, 70), min_size=2, max_size=5), st.integers(1, 50))
def test_training_matches_reference_for_any_widths_and_batch_size(sizes, batch_size):
    config = replace(BASE_CONFIG, n_epochs=1, batch_size=batch_size)
    assert_training_matches_reference(sizes, ["silu"] * (len(sizes) - 2), config)


def test_training_matches_reference_for_a_batch_larger_than_the_depth_block():
    config = replace(BASE_CONFIG, batch_size=530)
    assert_training_matches_reference((4, 20, 1), ["tanh"], config, n_rows=600)


@pytest.mark.parametrize("optimizer", ["adam", "sgd", "nesterov"])
@pytest.mark.parametrize(
    "overrides",
    [
        {"batch_size": 1},
        {"l2": 0.5},
        {"l1": 0.05},
        {"weight_decay": 2.0},
        {"max_norm": 0.8},
        {"schedule": "invscaling", "power_t": 0.2},
        {"schedule": "warmup_decay", "warmup_fraction": 0.3},
    ],
    ids=str,
)
def test_optimizers_penalties_and_schedules_match_reference(optimizer, overrides):
    config = replace(BASE_CONFIG, optimizer=optimizer, momentum=0.8, **overrides)
    assert_training_matches_reference((5, 18, 3, 2), ["relu", "logistic"], config)


def test_row_outputs_are_independent_of_the_batch():
    network, _, _ = make_random_network((9, 100, 40, 2), ["relu", "tanh"])
    X = sample_normal(203, 9)
    single_row_outputs = [network.compute_outputs(InputMatrix(row[None]))[0] for row in X]
    assert_array_equal(network.compute_outputs(InputMatrix(X)), single_row_outputs)


def run_sgd_step(network, data, **overrides):
    """Return the loss and gradient of one full-batch step, including its training-time noise."""
    initial_parameters = network.parameters.copy()
    config = TrainingConfig(
        batch_size=data.inputs.n_rows, optimizer="sgd", learning_rate=1.0, **overrides
    )
    trainer = Trainer(network, data, config, seed=3)
    trainer.train()
    return trainer.loss_curve[0], network.split_parameters(initial_parameters - network.parameters)


@pytest.mark.parametrize("name", ["relu", "identity", "softplus"])
def test_dropout_uses_the_same_mask_forward_and_backward(name):
    n_units = 4000
    network = Network([1, n_units, 1], [name])
    network.biases[0][:] = 20
    network.weights[1][:] = 1 / n_units
    data = TrainingData(InputMatrix(np.zeros((1, 1))), np.zeros(1), [ABSOLUTE_ERROR])
    loss, gradient = run_sgd_step(network, data, dropout=0.25)
    is_active = gradient.weights[1][:, 0] != 0
    assert is_active.mean() == pytest.approx(0.75, abs=0.025)
    assert loss == pytest.approx(20 * is_active.mean() / 0.75, rel=1e-4)
    assert_allclose(gradient.biases[0], is_active / 0.75 / n_units, rtol=0.01)


def test_input_noise_is_gaussian_and_independent_across_columns():
    n_rows = 40_000
    network = Network([19, 1], [])
    network.weights[0][[0, 17]] = 1
    data = TrainingData(InputMatrix(np.zeros((n_rows, 19))), np.zeros(n_rows), [LossTerm()])
    _, gradient = run_sgd_step(network, data, input_noise=0.5)
    assert_allclose(gradient.weights[0][:, 0], 0.25 * np.isin(np.arange(19), [0, 17]), atol=0.01)
    assert abs(gradient.biases[0][0]) < 0.015
    network = Network([19, 1], [])
    network.weights[0][3] = 1
    loss, _ = run_sgd_step(network, replace(data, loss_terms=[ABSOLUTE_ERROR]), input_noise=0.5)
    assert loss == pytest.approx(0.5 * (2 / np.pi) ** 0.5, rel=0.015)


def test_shuffling_visits_each_training_row_once_per_epoch():
    network = Network([50, 1], [])
    data = TrainingData(InputMatrix(np.eye(50)), np.full(50, 99), [ABSOLUTE_ERROR])
    config = TrainingConfig(n_epochs=3, batch_size=1, optimizer="sgd", learning_rate=0.5)
    Trainer(network, data, config, rows=np.arange(0, 50, 2)).train()
    assert network.weights[0][:, 0].tolist() == [1.5, 0] * 25


def test_huber_scale_converges_to_the_median_absolute_residual():
    targets = 300 * sample_normal(2000)
    term = LossTerm(loss="huber", loss_parameter=2.0)
    data = TrainingData(InputMatrix(np.zeros((2000, 1))), targets, [term])
    config = TrainingConfig(n_epochs=30, batch_size=200, learning_rate=1e-9)
    trainer = Trainer(Network([1, 1], []), data, config)
    trainer.train()
    residual_scale = trainer.get_optimizer_state().residual_scales[0]
    assert residual_scale == pytest.approx(np.median(abs(targets)), rel=0.08)


EMBEDDING_COUNTS = [5, 3]
ZERO_INDICES = [2, 0]
# Chains in both directions from table row 2, and two categories. Row 8 is the zero root row.
RECURRENCES = [
    (2, 8, 0, 0, 0.0, 0.0),
    (3, 8, 1, 0, 0.5, 1.0),
    (4, 3, 2, 0, 0.7, 2.0),
    (1, 8, 1, 0, -0.5, -1.5),
    (0, 8, 3, 0, 1.0, 0.0),
    (5, 8, 4, 4, 0.0, 0.0),
    (6, 8, 4, 4, 1.0, 0.0),
    (7, 8, 5, 4, 1.0, 0.3),
]
GATE_STARTS = np.array([0, 1, 4, 6], np.int32)
COORDINATES = np.column_stack([np.linspace(0, 4, 17), np.arange(17) % 3])


@pytest.mark.parametrize("width", [3, 81])
def test_coordinates_train_like_their_dense_expansion(width):
    dense_matrix = reference.expand_coordinates(COORDINATES, EMBEDDING_COUNTS)
    parameters = []
    for inputs in InputMatrix(COORDINATES, EMBEDDING_COUNTS), InputMatrix(dense_matrix):
        network, _, _ = make_random_network((8, width, 1), ["relu"])
        Trainer(network, make_regression_data(inputs, 1), BASE_CONFIG).train()
        parameters.append(network.parameters)
    assert_arrays_close([parameters[0]], [parameters[1]])


@pytest.mark.parametrize("width", [3, 67])
def test_embedding_and_gate_gradients_match_finite_differences(width):
    network, weights, biases = make_random_network((6, width, 1), ["tanh"], n_gates=3)
    gates = network.gates.astype(float)
    data = make_regression_data(InputMatrix(COORDINATES, EMBEDDING_COUNTS, ZERO_INDICES), 1)
    X = reference.expand_coordinates(COORDINATES, EMBEDDING_COUNTS)

    def compute_loss():
        table = reference.compute_embedding_table(
            RECURRENCES, GATE_STARTS, weights[0], gates, sum(EMBEDDING_COUNTS)
        )
        outputs, _ = reference.compute_forward_pass(X, [table, weights[1]], biases, ["tanh"])
        return reference.compute_mean_loss(data.loss_terms, outputs, data.targets)

    recurrences = np.array(RECURRENCES, records.RECURRENCE)
    parametrization = EmbeddingParametrization(recurrences, GATE_STARTS, np.int32([0, 2, 3]))
    evaluator = LossEvaluator(network, data, parametrization=parametrization)
    # The second call would be wrong if the first left anything in the gradient buffers.
    evaluator.evaluate()
    result = evaluator.evaluate()
    gradient = network.split_parameters(result.gradient)
    assert result.loss == pytest.approx(compute_loss(), rel=1e-5)
    assert_arrays_close(
        [*gradient.weights, *gradient.biases, result.gradient[network.gate_offset :][:3]],
        [
            reference.compute_numerical_gradient(compute_loss, array)
            for array in (*weights, *biases, gates)
        ],
    )


def test_gradient_is_correct_across_blocks_of_columns():
    n_copies, width = 60, 128
    assert n_copies * sum(EMBEDDING_COUNTS) * width > 2 * MAX_BLOCK_SIZE
    offsets = np.arange(n_copies)[:, None]
    recurrences = np.tile(np.array(RECURRENCES, records.RECURRENCE), (n_copies, 1))
    is_root = recurrences["parent_index"] == 8
    for name, size in ("index", 8), ("parent_index", 8), ("increment_row", 6), ("linear_row", 6):
        recurrences[name] += size * offsets
    recurrences["parent_index"][is_root] = recurrences.size
    gate_starts = np.int32([*(GATE_STARTS[:-1] + 6 * offsets).flat, 6 * n_copies])
    first_gates = np.int32([*([0, 2] + 3 * offsets).flat, 3 * n_copies])
    parametrization = EmbeddingParametrization(recurrences.ravel(), gate_starts, first_gates)
    rng = np.random.default_rng(0)
    coordinates = np.hstack([rng.permutation(COORDINATES) for _ in range(n_copies)])
    counts = EMBEDDING_COUNTS * n_copies
    data = make_regression_data(InputMatrix(coordinates, counts, ZERO_INDICES * n_copies), 1)
    sizes = 6 * n_copies, width, 1
    network, weights, biases = make_random_network(sizes, ["tanh"], n_gates=3 * n_copies)
    gates = network.gates.astype(float)
    X = reference.expand_coordinates(coordinates, counts)

    def compute_loss():
        table = reference.compute_embedding_table(
            recurrences.ravel().tolist(), gate_starts, weights[0], gates, sum(counts)
        )
        outputs, _ = reference.compute_forward_pass(X, [table, weights[1]], biases, ["tanh"])
        return reference.compute_mean_loss(data.loss_terms, outputs, data.targets)

    result = LossEvaluator(network, data, parametrization=parametrization).evaluate()
    assert result.loss == pytest.approx(compute_loss(), rel=1e-5)
    weight_gradient = network.split_parameters(result.gradient).weights[0]
    gate_gradient = result.gradient[network.gate_offset :][: len(gates)]
    assert_arrays_close(
        [weight_gradient[::7, -1], gate_gradient[::7]],
        [
            reference.compute_numerical_gradient(compute_loss, array)
            for array in (weights[0][::7, -1], gates[::7])
        ],
    )


def test_masked_column_restricts_a_loss_term_to_masked_rows():
    inputs = InputMatrix(np.ones((20_000, 2)), [2, 2])
    loss_terms = [
        replace(ABSOLUTE_ERROR, output_index=column, masked_column=column) for column in range(2)
    ]
    data = TrainingData(inputs, -np.ones((20_000, 2)), loss_terms)
    _, gradient = run_sgd_step(Network([4, 2], []), data, mask_probabilities=[0.1, 0.4])
    assert_allclose(gradient.biases[0], [0.1, 0.4], atol=0.01)
    assert_allclose(gradient.weights[0][:2, 0], [gradient.biases[0][0], 0], atol=1e-5)


def replace_with_labels(data, loss):
    return replace(data, targets=np.arange(5), loss_terms=[LossTerm(loss=loss, n_outputs=3)])


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda data: Trainer(Network([3, 1], []), data, BASE_CONFIG), "takes 3 inputs"),
        (
            lambda data: Trainer(Network([2, 1], []), data, BASE_CONFIG, rows=np.array([5])),
            r"rows .* outside \[0, 5\)",
        ),
        (
            lambda data: Trainer(
                Network([2, 1], []),
                replace(data, loss_terms=[LossTerm(output_index=1)]),
                BASE_CONFIG,
            ),
            "outside the network's 1 outputs",
        ),
        (lambda data: replace_with_labels(data, "softmax"), r"target 3 is outside \[0, 3\)"),
        (lambda data: replace_with_labels(data, "softmax_error"), r"target 3 is outside \[0, 3\)"),
        (lambda data: Network([3, 1], []).compute_outputs(data.inputs), "takes 3 inputs; got 2"),
        (lambda data: InputMatrix(np.array([[2.5]]), [3]), r"2.5 in row 0, column 0 is outside"),
    ],
)
def test_out_of_bounds_shapes_raise_before_the_kernel_runs(invalid_call, message):
    data = make_regression_data(InputMatrix(sample_normal(5, 2)), 1)
    with pytest.raises(ValueError, match=message):
        invalid_call(data)


@pytest.mark.parametrize(
    ("sizes", "n_rows"), [((64, 128, 64, 2), 96), ((5, 256, 192, 1), 80), ((320, 64), 608)]
)
def test_bfloat16_gradients_are_accurate_to_eight_bits(sizes, n_rows):
    activations = ["tanh"] * (len(sizes) - 2)
    network, weights, biases = make_random_network(sizes, activations)
    X = sample_normal(n_rows, sizes[0])
    data = make_regression_data(InputMatrix(X), sizes[-1])
    float32_loss, _ = run_sgd_step(copy(network), data)
    loss, gradient = run_sgd_step(network, data, bfloat16=True)
    expected_loss, expected_gradients = reference.compute_squared_loss_and_gradients(
        X, data.targets, np.full(n_rows, 1 / n_rows), weights, biases, activations
    )
    assert_arrays_close(
        [loss, *gradient.weights, *gradient.biases], [expected_loss, *expected_gradients], 2**-8
    )
    assert (loss != float32_loss) == bfloat16.AVAILABLE
