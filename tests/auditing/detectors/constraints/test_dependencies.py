import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def addresses(rng, make_names):
    areas = rng.integers(0, 60, 1000)
    cities = make_names(20)
    postcodes = np.array([f"X{code}" for code in rng.choice(np.arange(1000, 9999), 60, False)])
    return pd.DataFrame({"postcode": postcodes[areas], "city": cities[areas % 20]})


def replace_city(table, row):
    table.loc[row, "city"] = table["city"][table["city"] != table.loc[row, "city"]].iloc[row]


def test_city_that_contradicts_its_postcode_names_the_rule_and_both_cells(audit_rules, addresses):
    for row in (5, 50, 500):
        replace_city(addresses, row)
    result = audit_rules(addresses)
    errors = result.findings.query("kind == 'error'")
    assert errors["row"].tolist() == [5, 50, 500] and set(errors["column"]) == {"city"}
    assert set(errors["other_columns"]) == {("postcode",)} and not errors["sure"].any()
    assert errors["reason"].str.contains('"postcode" determines "city"').all()
    assert result.constraints.iloc[0].tolist() == [
        *("dependency", ("postcode", "city"), '"postcode" determines "city"', 997, 3)
    ]


def test_second_dependency_singles_out_the_cell(audit_rules, addresses):
    addresses["office"] = addresses["postcode"].map(lambda code: f"office {code[::-1]}")
    expected = addresses.copy()
    replace_city(addresses, 5)
    addresses.loc[9, "postcode"] = addresses.loc[10, "postcode"]
    pd.testing.assert_frame_equal(audit_rules(addresses).repaired(), expected)


def test_postcodes_that_span_two_cities_are_kept(find_errors, addresses):
    for index, postcode in enumerate(addresses["postcode"].unique()[:12]):
        rows = addresses.index[addresses["postcode"] == postcode][: 1 + index % 3]
        addresses.loc[rows, "city"] = addresses["city"].unique()[-1 - index % 3]
    assert find_errors(addresses).empty


def test_two_columns_determine_a_third(find_errors, rng):
    products = rng.integers(0, 12, 1500)
    regions = rng.integers(0, 6, 1500)
    prices = rng.uniform(10, 90, (12, 6)).round(2)
    table = pd.DataFrame(
        {
            "product": np.char.add("item ", products.astype(str)),
            "region": np.char.add("zone ", regions.astype(str)),
            "price": prices[products, regions],
        }
    )
    expected_price = table.loc[8, "price"]
    table.loc[8, "price"] = 51.111
    errors = find_errors(table)
    assert errors[["row", "column", "expected"]].to_numpy().tolist() == [
        [8, "price", expected_price]
    ]


def test_unreadable_cell_gets_the_value_of_its_group(find_errors, addresses):
    addresses["phone"] = addresses["postcode"].str[1:] + "551"
    expected_phone = int(addresses.loc[3, "phone"])
    addresses.loc[3, "phone"] = "4x1x551"
    errors = find_errors(addresses)
    assert errors[["row", "expected", "sure"]].to_numpy().tolist() == [[3, expected_phone, True]]


def test_exception_to_an_association_of_few_categories_is_kept(find_errors, rng):
    titles = rng.choice(["Mr", "Mrs", "Miss", "Master", "Dr"], 900, p=[0.5, 0.2, 0.2, 0.08, 0.02])
    sexes = np.where(np.isin(titles, ["Mrs", "Miss"]), "female", "male")
    sexes[np.flatnonzero(titles == "Dr")[0]] = "female"
    assert find_errors(pd.DataFrame({"title": titles, "sex": sexes})).empty


def test_errors_that_coincide_at_random_are_not_taken_for_a_valid_exception(find_errors):
    groups = np.arange(1500) % 60
    cities = np.array(["Leeds", "Hull", "York", "Bath", "Derby", "Exeter"])
    shifts = np.zeros(1500, int)
    shifts[:25] = 1 + np.arange(25) % 5
    shifts[60] = shifts[0]
    table = pd.DataFrame(
        {"zip": 10_000 + 37 * groups, "city": cities[(groups + shifts) % 6], "id": range(1500)}
    )
    assert sorted(find_errors(table)["row"]) == [*range(25), 60]
