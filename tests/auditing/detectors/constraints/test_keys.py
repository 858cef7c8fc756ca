import pandas as pd
import pytest


@pytest.fixture
def customers(rng):
    table = pd.DataFrame(rng.normal(size=(500, 6)).round(3), columns=list("abcdef"))
    table.insert(0, "code", [f"K{number}" for number in rng.choice(9000, 500, False) + 1000])
    return table


def test_unique_column_is_the_key_of_the_findings(audit_rules, customers):
    customers.insert(0, "index", range(500))
    customers.loc[:9, "a"] = -999
    result = audit_rules(customers)
    assert result.key == ("code",)
    assert result.findings["key"].tolist() == customers["code"][:10].tolist()


def test_two_records_of_one_key_that_differ_in_one_cell_conflict(find_errors, customers):
    table = pd.concat([customers, customers.iloc[[7]].assign(c=0.5)], ignore_index=True)
    errors = find_errors(table)
    assert errors[["row", "column", "other_columns"]].to_numpy().tolist() == [[500, "c", ("code",)]]
    assert "row 7" in errors["reason"].item()


def test_unrelated_rows_with_one_key_conflict(find_errors, customers):
    customers.loc[400, "code"] = customers.loc[3, "code"]
    customers.loc[100:119, "code"] = "K1000"
    assert find_errors(customers)["row"].tolist() == [*range(100, 120), 400]


def test_resales_of_one_house_are_duplicates_and_not_errors(audit_rules, customers):
    resales = customers.iloc[:8].assign(e=1.25, f=-0.75)
    findings = audit_rules(pd.concat([customers, resales], ignore_index=True)).findings
    assert findings["row"].tolist() == list(range(500, 508))
    assert set(findings["kind"]) == {"duplicate"}
