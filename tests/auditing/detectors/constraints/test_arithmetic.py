import numpy as np
import pandas as pd
import pytest

ROWS = [5, 50, 500]


@pytest.fixture
def orders(rng):
    table = pd.DataFrame(
        {"quantity": rng.integers(1, 30, 800), "price": rng.uniform(2, 90, 800).round(2)}
    )
    return table.assign(amount=(table["quantity"] * table["price"]).round(2))


@pytest.mark.parametrize("n_terms", [2, 3, 12])
def test_violated_sum_names_all_its_cells(audit_rules, rng, n_terms):
    table = pd.DataFrame(rng.integers(100, 900, (800, n_terms))).add_prefix("part ")
    table["total"] = table.sum(axis=1)
    table["noise"] = rng.normal(size=800)
    table.loc[ROWS, "total"] += [27, -90, 1]
    result = audit_rules(table)
    assert result.constraints[["kind", "support", "violations"]].to_numpy().tolist() == [
        ["sum", 797, 3]
    ]
    assert result.findings["row"].tolist() == ROWS and set(result.findings["kind"]) == {"error"}
    assert set(result.findings["other_columns"].map(len)) == {n_terms}
    assert not result.findings["sure"].any()


def test_cell_shared_by_two_violated_sums_is_repaired(audit_rules, rng):
    table = pd.DataFrame(rng.integers(100, 900, (800, 3)), columns=["men", "women", "children"])
    table["adults"] = table["men"] + table["women"]
    table["total"] = table["adults"] + table["children"]
    expected = table.copy()
    table.loc[ROWS, "adults"] += 11
    pd.testing.assert_frame_equal(audit_rules(table).repaired(), expected)


def test_product_repairs_the_cell_that_is_out_of_range(audit_rules, orders):
    expected = orders.copy()
    orders.loc[ROWS, "amount"] += 50_000.01
    orders.loc[7, "price"] *= 100
    result = audit_rules(orders)
    assert result.constraints["rule"].tolist() == ['"amount" = "quantity" * "price"']
    pd.testing.assert_frame_equal(result.repaired(), expected)


def test_rounded_ratios_hold_and_their_violations_are_found(audit_rules, rng):
    table = pd.DataFrame(
        {
            "cases": rng.integers(5, 200, 800),
            "patients": rng.integers(300, 5000, 800),
            "weight": rng.normal(75, 12, 800).round(1),
            "height": rng.normal(1.7, 0.1, 800).round(2),
        }
    )
    table["percent"] = (100 * table["cases"] / table["patients"]).round(2)
    table["bmi"] = (table["weight"] / table["height"] ** 2).round(1)
    table.loc[5, "percent"] += 1
    table.loc[50, "bmi"] += 2
    result = audit_rules(table)
    assert result.constraints["violations"].tolist() == [1, 1]
    assert sorted(result.findings["row"]) == [5, 50]


def test_term_that_is_mostly_zero_belongs_to_the_sum(audit_rules, rng):
    table = pd.DataFrame(rng.uniform(1, 90, (800, 2)).round(2), columns=["net", "tax"])
    table["fee"] = np.where(rng.random(800) < 0.03, rng.integers(1, 9, 800), 0)
    table["total"] = table.sum(axis=1).round(2)
    result = audit_rules(table)
    assert result.findings.empty
    assert result.constraints["columns"].tolist() == [("net", "tax", "fee", "total")]


def test_discount_of_one_customer_and_approximate_relations_are_kept(find_errors, orders, rng):
    orders["customer"] = rng.choice(list("abcdefghijklmnopqrst"), 800)
    orders.loc[orders["customer"] == "a", "amount"] *= 0.9
    orders["estimate"] = (orders["price"] + orders["quantity"] + rng.standard_t(2, 800) / 50).round(
        2
    )
    assert find_errors(orders).empty


def test_sum_is_found_among_many_columns_with_missing_values(find_errors, rng):
    table = pd.DataFrame(rng.normal(50, 10, (1000, 100)).round(1)).add_prefix("x")
    table["x7"] = (table["x20"] + table["x90"]).round(1)
    table = table.mask((rng.random(table.shape) < 0.005) & ~table.index.isin(ROWS)[:, None])
    table.loc[ROWS, "x7"] += 3
    assert find_errors(table)["row"].tolist() == ROWS


def test_error_below_half_a_unit_of_the_quantity_is_found(audit_rules, orders):
    orders.loc[::40, "amount"] += 0.75
    assert sorted(audit_rules(orders).findings["row"]) == list(range(0, 800, 40))


def test_scattered_violations_of_a_fixed_rate_are_errors_but_a_second_rule_is_not(audit_rules, rng):
    net = rng.uniform(2, 900, 1000).round(2)
    is_exception = np.arange(1000) % 40 == 0

    def list_rows(tax):
        findings = audit_rules(pd.DataFrame({"net": net, "tax": tax.round(2)})).findings
        return sorted(findings["row"][findings["kind"] == "error"])

    assert list_rows(0.19 * net + 3 * is_exception) == list(range(0, 1000, 40))
    assert not list_rows(net * np.where(is_exception, 0.07, 0.19))
    assert not list_rows(np.maximum(0.19 * net, 5))
    assert not list_rows(0.19 * net + 0.2 * np.maximum(net - 870, 0))
