import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadynet.engine.objectives import MIN_SCALE_FRACTIONS, TrainingObjective


def make_objective(loss="squared_error", n_outputs=1, **fields):
    return TrainingObjective(loss=loss, link="identity", n_outputs=n_outputs, **fields)


def test_predict_inverts_encode_targets():
    objective = make_objective(n_outputs=2, target_offsets=(10.0, -1.0), target_scales=(4.0, 0.5))
    y = np.array([[14.0, 0.0], [8.0, -1.0]])
    encoded = objective.encode_targets(y)
    assert_array_equal(encoded, [[1, 2], [-0.5, 0]])
    assert_array_equal(objective.predict(encoded.astype(np.float32)), y)


def test_zero_target_scale_predicts_the_offset():
    objective = make_objective(target_offsets=(7.0,), target_scales=(0.0,))
    assert_array_equal(objective.encode_targets(np.full(2, 7.0)), [0, 0])
    assert_array_equal(objective.predict(np.float32([[0.3], [-2]])), [[7], [7]])


@pytest.mark.parametrize(
    ("fields", "expected_fraction"),
    [({}, MIN_SCALE_FRACTIONS["gaussian"]), ({"min_scale_fraction": 0.25}, 0.25)],
)
def test_min_scale_fraction_bounds_training_and_prediction(fields, expected_fraction):
    objective = make_objective("gaussian", encoded_scales=(2.0,), **fields)
    assert objective.min_scale_fraction == expected_fraction
    assert objective.build_loss_terms()[0].min_scale == 2 * expected_fraction
    outputs = np.float32([[1, -100]])
    assert_allclose(objective.apply_output_activation(outputs), [[1, 2 * expected_fraction]])
    assert objective.predict(outputs).tolist() == [[1]]
