import numpy as np
import pandas as pd
import pytest


def make_dates(rng, start, n_days):
    return (np.datetime64(start) + rng.integers(0, n_days, 800)).astype("M8[us]")


@pytest.mark.parametrize("sentinel", ["1900-01-01", "1970-01-01", "9999-12-31", "2222-12-31"])
def test_distant_placeholder_date_is_a_sentinel_value(find_errors, rng, sentinel):
    dates = make_dates(rng, "2020-01-01", 900)
    dates[:40] = np.datetime64(sentinel)
    errors = find_errors(pd.DataFrame({"date": dates}))
    assert errors["row"].tolist() == list(range(40)) and set(errors["kind"]) == {"code"}


def test_epoch_among_birth_dates_is_a_sentinel_value_only_if_it_is_frequent(find_errors, rng):
    dates = make_dates(rng, "1940-01-01", 20_000)
    dates[0] = np.datetime64("1970-01-01")
    assert find_errors(pd.DataFrame({"born": dates})).empty
    dates[:40] = np.datetime64("1970-01-01")
    assert len(find_errors(pd.DataFrame({"born": dates}))) == 40


def test_dates_known_only_to_the_year_are_kept(find_errors, rng):
    years = pd.to_datetime(rng.integers(1890, 2000, 800).astype(str), format="%Y")
    assert find_errors(pd.DataFrame({"built": years})).empty
