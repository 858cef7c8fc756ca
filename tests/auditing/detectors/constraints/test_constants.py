import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(("low", "high"), [(1400, 1900), (1000, 3000), (2020, 2500)])
def test_scattered_years_are_repaired_with_the_constant(audit_rules, rng, low, high):
    table = pd.DataFrame({"year": 2013, "x": rng.normal(size=1000)})
    table.loc[:19, "year"] = rng.integers(low, high, 20)
    result = audit_rules(table)
    assert (result.repaired()["year"] == 2013).all()
    assert result.constraints[["kind", "support", "violations"]].to_numpy().tolist() == [
        ["constant", 980, 20]
    ]


def test_one_stray_variant_of_a_constant_text_is_repaired(audit_rules):
    table = pd.DataFrame({"state": ["NY"] * 500 + ["zNY"], "x": np.arange(501) % 7})
    assert set(audit_rules(table).repaired()["state"]) == {"NY"}


def test_zero_inflation_minorities_and_predicted_exceptions_are_kept(find_errors, rng):
    is_special = rng.random(1000) < 0.05
    table = pd.DataFrame(
        {
            "rain": np.where(rng.random(1000) < 0.95, 0, rng.exponential(size=1000)),
            "year": np.where(rng.random(1000) < 0.97, 2013, 2014),
            "plan": np.where(is_special, "custom", "standard"),
            "fee": np.where(is_special, rng.uniform(5, 60, 1000), 24.95),
        }
    )
    assert find_errors(table).empty
