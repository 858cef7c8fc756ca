import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from steadynet.utils.statistics import compute_weighted_quantiles


@given(st.integers(0, 10_000), st.sampled_from([1, 7, 6000]))
def test_quantiles_match_numpy_and_integer_weights_repeat_rows(seed, n_rows):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=n_rows).round(seed % 6)
    weights = rng.integers(1, 4, n_rows)
    quantiles = [rng.random(), seed % 2, 0.5]
    assert_allclose(compute_weighted_quantiles(values, quantiles), np.quantile(values, quantiles))
    expected = np.quantile(values.repeat(weights), quantiles)
    assert_allclose(compute_weighted_quantiles(values, quantiles, weights), expected, atol=1e-9)
