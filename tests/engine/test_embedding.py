from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_allclose, assert_array_equal

from steadynet.engine.config import NetworkConfig
from steadynet.engine.embedding import EmbeddingLayout, train_embedding_network
from steadynet.engine.objectives import LossTerm
from steadynet.engine.trainer import TrainingData
from steadynet.preprocessing.piecewise_linear import (
    FIRST_VALUE_INDEX,
    MASKED_INDEX,
    MISSING_INDEX,
    PiecewiseLinearEncoder,
)

CONFIG = NetworkConfig(hidden_layer_sizes=(32, 32)).replace_training(
    n_epochs=40, batch_size=32, dropout=0, mask_probabilities=0
)


class EncodedTable(NamedTuple):
    numeric_features: np.ndarray
    category_codes: np.ndarray
    encoder: PiecewiseLinearEncoder
    layout: EmbeddingLayout
    coordinates: np.ndarray


@pytest.fixture(scope="module")
def table():
    """Two numeric columns, the second with missing values, and one categorical column."""
    rng = np.random.default_rng(0)
    numeric_features = rng.uniform(-2, 2, (600, 2))
    category_codes = rng.integers(0, 3, (600, 1))
    numeric_features[::5, 1] = np.nan
    encoder = PiecewiseLinearEncoder.fit(numeric_features, [3], 24)
    layout = EmbeddingLayout(encoder.scaled_knots, encoder.category_counts)
    coordinates = encoder.transform(numeric_features, category_codes)
    return EncodedTable(numeric_features, category_codes[:, 0], encoder, layout, coordinates)


def fit_network(table, y, config=CONFIG, seed=0, initial_bias=0.0, sample_weight=None, rows=None):
    data = TrainingData(table.layout.make_inputs(table.coordinates), y, [LossTerm()], sample_weight)
    return train_embedding_network(table.layout, data, config, np.array([initial_bias]), seed, rows)


def predict_rows(trained, table, coordinates=None):
    inputs = table.layout.make_inputs(table.coordinates if coordinates is None else coordinates)
    return trained.network.compute_outputs(inputs)[:, 0]


def test_learns_nonlinear_categorical_and_missingness_effects(table):
    X = table.numeric_features
    y = np.sin(3 * X[:, 0]) + np.array([1, -1, 0])[table.category_codes] + np.isnan(X[:, 1])
    trained = fit_network(table, y)
    assert np.std(predict_rows(trained, table) - y) < 0.1 * y.std()
    assert len(trained.loss_curve) == CONFIG.training.n_epochs
    assert trained.loss_curve[-1] < trained.loss_curve[0] / 20


def test_outputs_match_a_dense_network_on_interpolation_weights(table):
    y = np.sin(3 * table.numeric_features[:, 0])
    trained = fit_network(table, y, CONFIG.replace_training(n_epochs=3))
    X = reference.expand_coordinates(table.coordinates, table.layout.embedding_counts)
    expected, _ = reference.compute_forward_pass(
        X, trained.network.weights, trained.network.biases, ["relu", "relu"]
    )
    assert_allclose(predict_rows(trained, table), expected[:, 0], atol=1e-5)


def test_untrained_outputs_equal_initial_bias(table):
    config = CONFIG.replace_training(n_epochs=1, learning_rate=0)
    trained = fit_network(table, np.zeros(600), config, initial_bias=2.5)
    assert_array_equal(predict_rows(trained, table), 2.5)


def test_embeddings_are_linear_without_increments(table):
    config = replace(CONFIG, n_increments=0).replace_training(n_epochs=3)
    network = fit_network(table, np.sin(3 * table.numeric_features[:, 0]), config).network
    embeddings = network.weights[0][FIRST_VALUE_INDEX : table.layout.embedding_counts[0]][1:-1]
    knots = table.layout.scaled_knots[0][1:-1]
    slope = (embeddings[-1] - embeddings[0]) / np.ptp(knots)
    assert abs(slope).max() > 0.1
    assert_allclose(np.diff(embeddings, axis=0), np.outer(np.diff(knots), slope), atol=1e-5)


def test_extrapolates_linearly_beyond_the_outer_knots(table):
    trained = fit_network(table, table.numeric_features[:, 0])
    coordinates = table.encoder.transform(np.array([[-2.5, 0], [2.5, 0]]), np.zeros((2, 1), int))
    assert_allclose(predict_rows(trained, table, coordinates), [-2.5, 2.5], atol=0.2)


def test_masking_learns_the_mean_for_masked_and_unseen_missing_cells(table):
    y = table.numeric_features[:, 0] ** 2
    trained = fit_network(table, y, CONFIG.replace_training(mask_probabilities=0.2))
    for embedding_index in MASKED_INDEX, MISSING_INDEX:
        coordinates = table.coordinates.copy()
        coordinates[:, 0] = embedding_index
        assert predict_rows(trained, table, coordinates).mean() == pytest.approx(4 / 3, abs=0.15)


@pytest.mark.parametrize("n_epochs", [0.5, 2])
def test_result_depends_only_on_training_rows_and_seed(table, n_epochs):
    config = CONFIG.replace_training(n_epochs=n_epochs)

    def fit_and_predict(y, seed):
        return predict_rows(fit_network(table, y, config, seed, rows=np.arange(300)), table)

    y = table.numeric_features[:, 0]
    corrupted_y = np.r_[y[:300], np.full(300, 1e3)]
    expected = fit_and_predict(y, seed=0)
    assert_array_equal(fit_and_predict(corrupted_y, seed=0), expected)
    assert not np.allclose(fit_and_predict(y, seed=1), expected)


def test_strong_l2_penalty_predicts_the_weighted_mean(table):
    y = np.arange(600) % 2
    trained = fit_network(table, y, CONFIG.replace_training(l2=300), sample_weight=0.5 + y)
    assert_allclose(predict_rows(trained, table), 0.75, atol=0.03)


@pytest.mark.parametrize("n_rows", [1, 10, 4000, 10**7])
@pytest.mark.parametrize("n_columns", [1, 30, 2000])
def test_scaled_epochs_respect_max_samples_and_epoch_factor(n_rows, n_columns):
    single = NetworkConfig().scale_to_dataset(n_rows, n_columns, epoch_factor=1, max_samples=1e6)
    double = NetworkConfig().scale_to_dataset(n_rows, n_columns, epoch_factor=2, max_samples=1e6)
    assert 0 < single.training.n_epochs * n_rows <= 1e6 + 1
    assert double.training.n_epochs == pytest.approx(2 * single.training.n_epochs)
