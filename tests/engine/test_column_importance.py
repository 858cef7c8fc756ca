"""Column importances, and their use as initial gates."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from steadynet.engine.column_importance import compute_initial_gates, measure_column_importances


def test_importances_of_a_linear_function_are_proportional_to_its_coefficients():
    coordinates = np.random.default_rng(0).normal(size=(1000, 3))
    coefficients = np.array([[3.0], [-1.0], [0.0]])
    importances = measure_column_importances(
        lambda rows: rows @ coefficients, coordinates, np.arange(1000), seed=[0]
    )
    # The difference of two standard normal values has a standard deviation of sqrt(2).
    assert_allclose(importances, np.sqrt(2) * np.array([3, 1, 0]), rtol=0.1, atol=1e-9)


@given(st.lists(st.floats(0, 1e100), min_size=1, max_size=20), st.floats(0, 1))
def test_gates_are_positive_and_normalized_and_keep_the_order(importances, exponent):
    gates = compute_initial_gates(np.sort(importances), exponent)
    assert gates.min() > 0
    assert_allclose(np.mean(gates**2), 1)
    assert (np.diff(gates) >= -1e-12).all()
