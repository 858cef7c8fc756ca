import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from steadynet.preprocessing.kernels.search import SortedEdges


def make_values(n_rows, n_columns, seed):
    """Multiples of 0.5, so that many equal an edge, in a read-only column-major array."""
    values = np.random.default_rng(seed).integers(-90, 90, (n_columns, n_rows)).T / 2
    values.flags.writeable = False
    return values


@given(st.lists(st.lists(st.integers(-40, 40)), max_size=4), st.integers(0, 150))
def test_search_matches_searchsorted(edges, n_rows):
    edges = [np.sort(np.array(column, float)) for column in edges]
    values = make_values(n_rows, len(edges), 0)
    indices = np.full((n_rows, len(edges) + 1), -7, np.int32)
    SortedEdges(edges).search(values, indices)
    for index, column_edges in enumerate(edges):
        assert_array_equal(indices[:, index], np.searchsorted(column_edges, values[:, index]))
    assert (indices[:, -1] == -7).all()


@given(st.lists(st.sets(st.integers(-40, 40), min_size=2), min_size=1, max_size=4))
def test_interpolation_matches_interp(edges):
    edges = [np.array(sorted(column), float) for column in edges]
    values = np.vstack(
        [[[np.nan], [np.inf], [-np.inf]] * np.ones(len(edges)), make_values(150, len(edges), 1)]
    )
    positions = np.empty(values.shape, np.float32)
    SortedEdges(edges).interpolate(values, positions, first=2, nan=1, infinity=0)
    assert (positions[:3] == [[1], [0], [0]]).all()
    for index, column_edges in enumerate(edges):
        expected = np.interp(values[3:, index], column_edges, 2 + np.arange(len(column_edges)))
        assert_allclose(positions[3:, index], expected, rtol=1e-6)
