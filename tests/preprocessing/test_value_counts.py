import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from steadynet.preprocessing.value_counts import cap_counts, compute_quantiles_from_counts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COUNTS = st.lists(st.integers(1, 500), min_size=1, max_size=30).map(np.array)


@given(COUNTS, st.floats(0, 1))
def test_quantiles_from_counts_match_numpy_on_repeated_values(counts, quantile):
    values = np.arange(len(counts)) ** 2.0
    expected = np.quantile(np.repeat(values, counts), quantile, method="inverted_cdf")
    assert compute_quantiles_from_counts(values, counts, np.array(quantile)) == expected


@given(COUNTS, st.integers(1, 30))
def test_counts_are_capped_at_exactly_one_bin_size(counts, n_bins):
    n_bins = min(n_bins, len(counts))
    capped = cap_counts(counts, n_bins)
    assert_allclose(capped, np.minimum(counts, capped.sum() / n_bins))
    assert capped.min() == counts.min()
