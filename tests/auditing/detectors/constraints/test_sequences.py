import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("frequency", ["D", "h"])
def test_daily_and_hourly_series_are_repaired(audit_rules, rng, direction, frequency):
    times = pd.date_range("2021-01-01", periods=400, freq=frequency, unit="us")[::direction]
    expected = pd.DataFrame({"time": times, "x": rng.normal(size=400)})
    table = expected.copy()
    rows = rng.choice(np.arange(20, 380), 100, replace=False)
    table.loc[rows, "time"] = times[rng.integers(0, 5, 100)]
    pd.testing.assert_frame_equal(audit_rules(table).repaired(), expected)


def test_gaps_swapped_rows_panels_and_random_walks_are_kept(find_errors, rng):
    days = np.delete(np.arange(610), [50, 51, 52, 200, 300, 301, 400, 401, 402, 500])
    days[[100, 140]] = days[[140, 100]]
    table = pd.DataFrame(
        {
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"),
            "period": np.tile(np.arange(60), 10),
            "stock": 100 + rng.choice([-1, 1], 600).cumsum(),
        }
    )
    assert find_errors(table).empty


def test_cell_out_of_order_needs_another_sorted_column(find_errors, rng):
    weeks = np.repeat(np.arange(100), 6)
    table = pd.DataFrame({"week": weeks + 1000, "x": rng.normal(size=600)})
    table.loc[302, "week"] = 1003
    assert find_errors(table).empty
    table["serial"] = rng.integers(1, 9, 600).cumsum()
    errors = find_errors(table)
    assert errors[["row", "expected", "sure"]].to_numpy().tolist() == [[302, 1050, True]]
