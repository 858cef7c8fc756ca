import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from steadynet.preprocessing.piecewise_linear import (
    FIRST_VALUE_INDEX,
    MASKED_INDEX,
    MAX_CATEGORIES,
    MISSING_INDEX,
    PiecewiseLinearEncoder,
)
from steadynet.preprocessing.value_counts import MAX_MAGNITUDE, MAX_SAMPLE_ROWS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COLUMNS = st.lists(
    st.floats(-MAX_MAGNITUDE, MAX_MAGNITUDE) | st.integers(-3, 3).map(float),
    min_size=1,
    max_size=60,
).map(np.array)


def fit_encoder(column, n_bins=10):
    return PiecewiseLinearEncoder.fit(np.asarray(column, float)[:, None], [], n_bins)


def encode_values(encoder, values):
    numeric_features = np.asarray(values, float)[:, None]
    return encoder.transform(numeric_features, np.empty((len(values), 0), int))[:, 0]


@given(COLUMNS, st.integers(1, 40))
def test_encoding_is_monotonic_and_masks_no_training_value(column, n_bins):
    encoder = fit_encoder(column, n_bins)
    indices = encode_values(encoder, np.sort(column))
    assert (np.diff(indices) >= 0).all()
    assert (
        FIRST_VALUE_INDEX <= indices[0] <= indices[-1] < FIRST_VALUE_INDEX + len(encoder.knots[0])
    )
    assert np.isfinite(encoder.scaled_knots[0]).all()
    assert (np.diff(encoder.scaled_knots[0]) >= 0).all()


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=60, unique=True))
def test_interpolating_the_knots_recovers_the_value(column):
    encoder = fit_encoder(column)
    fraction, knot_index = np.modf(encode_values(encoder, column).astype(float) - FIRST_VALUE_INDEX)
    left = encoder.knots[0][knot_index.astype(int)]
    right = encoder.knots[0][knot_index.astype(int) + 1]
    # The tolerance allows for float32 indices.
    assert_allclose(left + fraction * (right - left), column, atol=0.01)


@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e6)])
def test_encoding_is_invariant_to_scale_and_shift(factor, shift):
    column = np.random.default_rng(0).lognormal(size=500)
    original = fit_encoder(column)
    rescaled = fit_encoder(column * factor + shift)
    assert_allclose(
        encode_values(rescaled, column * factor + shift), encode_values(original, column), atol=1e-5
    )
    assert_allclose(rescaled.scaled_knots[0], original.scaled_knots[0], atol=1e-6)


def test_knots_lie_at_quantiles():
    column = np.random.default_rng(0).lognormal(size=1001)
    # The first and last two knots are the bounds and the limits; the next subdivide the outer bins.
    ranks = np.searchsorted(np.sort(column), fit_encoder(column).knots[0][3:-3])
    # Rounding moves a knot by a few rows.
    assert_allclose(ranks, np.arange(100, 1000, 100), atol=8)


def test_zero_inflated_column_keeps_knots_for_nonzero_values():
    rain = np.r_[np.zeros(950), np.linspace(1, 30, 50)]
    assert (fit_encoder(rain).knots[0] > 0).sum() >= 10


def test_missing_extrapolated_and_infinite_values_get_distinct_indices():
    encoder = fit_encoder(np.r_[np.arange(101), np.nan, np.inf])
    last_index = FIRST_VALUE_INDEX + len(encoder.knots[0]) - 1
    missing, below, above, *out_of_range = encode_values(
        encoder, [np.nan, -20, 120, -1e4, 1e4, np.inf]
    )
    assert missing == MISSING_INDEX
    assert FIRST_VALUE_INDEX < below < FIRST_VALUE_INDEX + 1
    assert last_index - 1 < above < last_index
    assert out_of_range == [FIRST_VALUE_INDEX, last_index, MASKED_INDEX]


@pytest.mark.parametrize("column", [[7, 7, 7], [7, np.nan], [np.nan, np.nan]])
def test_constant_or_empty_column_has_a_constant_encoding(column):
    encoder = fit_encoder(column)
    assert len(set(encode_values(encoder, [-1e6, 7, 1e6]))) == 1
    assert not encoder.scaled_knots[0].any()


def test_sampled_column_keeps_extremes_and_alternating_values():
    column = np.arange(MAX_SAMPLE_ROWS + 2) % 2.0
    column[[1, 3]] = -500, 500
    knots = fit_encoder(column).knots[0]
    assert {0, 1} <= set(knots)
    assert -700 < knots[1] < -500
    assert 500 < knots[-2] < 700


def test_categories_follow_numeric_features_and_rarest_encode_as_missing():
    encoder = PiecewiseLinearEncoder.fit(np.arange(5.0)[:, None], [1000], 4)
    codes = np.array([[-2], [-1], [0], [MAX_CATEGORIES - 1], [MAX_CATEGORIES]])
    expected = [
        MASKED_INDEX,
        MISSING_INDEX,
        FIRST_VALUE_INDEX,
        FIRST_VALUE_INDEX + MAX_CATEGORIES - 1,
        MISSING_INDEX,
    ]
    assert_array_equal(encoder.transform(np.zeros((5, 1)), codes)[:, 1], expected)
