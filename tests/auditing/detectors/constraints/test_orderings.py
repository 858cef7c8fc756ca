import pandas as pd
import pytest


@pytest.mark.parametrize(("min_delay", "max_delay"), [(0, 60), (1, 8), (0, 3)])
@pytest.mark.parametrize("n_errors", [1, 20])
def test_shipped_before_ordered_is_an_error(find_errors, rng, min_delay, max_delay, n_errors):
    ordered = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 700, 800), "D")
    delays = rng.integers(min_delay, max_delay, 800)
    delays[:n_errors] = -rng.integers(1, 10, n_errors)
    table = pd.DataFrame({"ordered": ordered, "shipped": ordered + pd.to_timedelta(delays, "D")})
    errors = find_errors(table)
    assert errors["row"].tolist() == list(range(n_errors))
    assert set(errors["issue"]) == {'"ordered" <= "shipped"'} and not errors["sure"].any()


def test_swapped_minimum_and_maximum_are_an_error(find_errors, rng):
    low = rng.normal(10, 6, 800).round(1)
    table = pd.DataFrame({"low": low, "high": low + rng.uniform(0.5, 12, 800).round(1)})
    table.loc[[3, 30], ["low", "high"]] = table.loc[[3, 30], ["high", "low"]].to_numpy()
    assert find_errors(table)["row"].tolist() == [3, 30]


def test_tail_of_a_difference_is_kept(find_errors, rng):
    before = rng.normal(100, 15, 2000)
    promised = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 700, 2000), "D")
    table = pd.DataFrame(
        {
            "before": before,
            "after": before + rng.normal(7, 3, 2000),
            "promised": promised,
            "delivered": promised - pd.to_timedelta(rng.normal(8, 4, 2000).round(), "D"),
        }
    )
    assert (table["after"] < table["before"]).any()
    assert (table["promised"] < table["delivered"]).any()
    assert find_errors(table).empty
