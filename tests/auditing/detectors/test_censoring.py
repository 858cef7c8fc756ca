import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from steadynet.auditing.detectors.censoring import CensoringLimit, detect_censoring


def test_both_limits_are_detected_despite_errors_beyond_them():
    values = np.random.default_rng(0).normal(50, 10, 2000).round(1).clip(30, 70)
    values[:40] = np.linspace(300, 700, 40)
    values[40] = np.nan
    counts = [np.count_nonzero(values == limit) for limit in (70, 30)]
    assert detect_censoring(values, values > 70) == [
        CensoringLimit(70, counts[0], is_upper=True),
        CensoringLimit(30, counts[1], is_upper=False),
    ]


@given(st.integers(0, 1000), st.sampled_from([0, 1, 30, 3000]))
def test_natural_bounds_and_duplicate_rows_are_not_censoring(seed, n_rows):
    rng = np.random.default_rng(seed)
    for values in (
        rng.normal(size=n_rows).repeat(6),
        rng.lognormal(size=n_rows) * (rng.random(n_rows) < 0.7),
        rng.zipf(2, n_rows),
        rng.poisson(20, n_rows),
        rng.integers(18, 80, n_rows),
        rng.integers(1, 6, n_rows),
    ):
        assert detect_censoring(values.astype(float), np.zeros(len(values), dtype=bool)) == []
