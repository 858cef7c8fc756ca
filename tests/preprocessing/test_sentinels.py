import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadynet.preprocessing.sentinels import detect_sentinel_values

N_ROWS = 1000


def inject_sentinel(values, sentinel, fraction):
    n_replaced = round(fraction * len(values))
    return np.r_[np.full(n_replaced, sentinel), values[n_replaced:]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("fraction", [0.005, 0.2, 0.74])
@pytest.mark.parametrize("sentinel", [-200, -999, 9999, 999.9, -1, 65535, 123456, 0])
def test_sentinel_is_detected_for_any_value_and_fraction(rng, sentinel, fraction):
    values = inject_sentinel(rng.normal(120, 5, N_ROWS).round(1), sentinel, fraction)
    values[-20:] = np.nan
    is_valid_zero = sentinel == 0 and fraction > 0.5
    assert detect_sentinel_values(values[:, None]) == [[] if is_valid_zero else [sentinel]]


def test_adjacent_sentinels_are_both_detected(rng):
    answers = np.r_[rng.integers(1, 6, N_ROWS), [98] * 30, [99] * 70]
    assert detect_sentinel_values(answers[:, None]) == [[98, 99]]


def test_single_nine_is_a_sentinel_only_in_several_columns(rng):
    answers = rng.choice([1, 2, 3, 4, 5, 9], (N_ROWS, 3))
    assert detect_sentinel_values(answers) == [[9]] * 3
    assert detect_sentinel_values(answers[:, :1]) == [[]]


def test_sentinel_propagates_to_in_range_spikes_and_single_occurrences(rng):
    separated = [inject_sentinel(rng.lognormal(3, 0.4, N_ROWS), -200, 0.05) for _ in range(2)]
    in_range = inject_sentinel(rng.normal(0, 300, N_ROWS).round(), -200, 0.05)
    single_occurrence = inject_sentinel(rng.normal(0, 1, N_ROWS), -200, 0.001)
    coincidental = np.arange(N_ROWS) // 2 - 300
    sentinels = detect_sentinel_values(
        np.column_stack([*separated, in_range, single_occurrence, coincidental])
    )
    assert sentinels == [[-200]] * 4 + [[]]


def test_other_errors_neither_mask_sentinels_nor_count_as_sentinels(rng):
    floors = inject_sentinel(rng.integers(1, 4, N_ROWS), 20, 0.01)
    plots = np.r_[[-999] * 8, -80_000, -150_000, rng.lognormal(9, 1, N_ROWS - 10)]
    assert detect_sentinel_values(np.column_stack([floors, plots])) == [[], [-999]]


def make_clean_columns(seed, n_rows):
    rng = np.random.default_rng(seed)
    columns = [
        np.where(rng.random(n_rows) < 0.9, 0, rng.normal(80, 5, n_rows)),
        np.where(rng.random(n_rows) < 0.04, 0, rng.integers(1, 100, n_rows)),
        rng.random(n_rows) < 0.02,
        rng.choice([-1, 1], n_rows),
        rng.choice([408, 415, 510], n_rows),
        rng.choice([1, 2, 3, 4, 5, 6, 7, 8, 24], n_rows),
        rng.choice([1, 10, 100, 1000], n_rows),
        rng.choice([9.99, 19.99, 29.99, 99.99], n_rows),
        rng.integers(-1, 9, n_rows),
        rng.poisson(2, n_rows),
        rng.integers(94, 100, n_rows),
        rng.integers(997, 1001, n_rows),
        rng.lognormal(3, 1.5, n_rows).round(-1),
        np.minimum(rng.normal(80, 12, n_rows).round(), 99),
        np.full(n_rows, np.nan),
    ]
    return np.column_stack(columns)


@given(st.integers(0, 1000), st.sampled_from([1, 5, 40, 2000]))
def test_clean_columns_have_no_sentinels(seed, n_rows):
    columns = make_clean_columns(seed, n_rows)
    assert detect_sentinel_values(columns) == [[]] * columns.shape[1]


def test_clean_tables_of_five_rows_have_no_sentinels():
    # In five rows, a 98 or 99 repeats by coincidence for about 3% of the seeds.
    for seed in range(300):
        assert not any(detect_sentinel_values(make_clean_columns(seed, 5)))


def test_value_that_another_column_predicts_is_real(rng):
    plan = rng.choice(3, (N_ROWS, 1), p=[0.6, 0.3, 0.1])
    fee = np.where(plan == 2, 999, rng.normal(40, 5, (N_ROWS, 1)).round())
    assert detect_sentinel_values(fee, rng.permutation(plan)) == [[999]]
    assert detect_sentinel_values(fee, plan) == [[]]
    assert detect_sentinel_values(np.hstack([fee, plan])) == [[], []]


def test_sentinels_in_the_same_rows_do_not_predict_each_other(rng):
    readings = rng.normal(40, 5, (N_ROWS, 2)).round(1)
    readings[:100] = 999
    assert detect_sentinel_values(readings) == [[999], [999]]


def test_zero_is_a_sentinel_where_it_stands_apart(rng):
    pressure = inject_sentinel(rng.normal(72, 12, N_ROWS).round(), 0, 0.05)
    mass_index = inject_sentinel(rng.normal(32, 6, N_ROWS).round(1), 0, 0.01)
    insulin = inject_sentinel(rng.lognormal(4.8, 0.7, N_ROWS).round(), 0, 0.5)
    rainfall = inject_sentinel(rng.exponential(3, N_ROWS).round(1), 0, 0.5)
    table = np.column_stack([pressure, mass_index, insulin, rainfall, rng.poisson(4, N_ROWS)])
    table = rng.permuted(table, axis=0)
    assert detect_sentinel_values(table) == [[0], [0], [0], [], []]
    assert detect_sentinel_values(table[:, 1:]) == [[0], [], [], []]
    assert detect_sentinel_values(table[:, 1:], target_index=0) == [[], [], [], []]
