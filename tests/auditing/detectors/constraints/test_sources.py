import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def reports(rng):
    """Five independent sources, and six copies of one that is often wrong."""
    truth = rng.integers(0, 1400, (80, 3))
    shared_errors = rng.integers(1, 40, truth.shape) * (rng.random(truth.shape) < 0.5)
    tables = []
    for index, source in enumerate("abcdefghijk"):
        own_errors = rng.integers(1, 40, truth.shape) * (rng.random(truth.shape) < 0.1)
        errors = own_errors if index < 5 else shared_errors
        table = pd.DataFrame(truth + errors, columns=["departure", "arrival", "boarding"])
        flights = [f"F{number}" for number in range(100, 180)]
        tables.append(table.assign(flight=flights, source=f"site {source}"))
    return pd.concat(tables, ignore_index=True), np.tile(truth, (11, 1))


def test_copied_sources_do_not_outvote_independent_ones(audit_rules, reports):
    table, truth = reports
    result = audit_rules(table)
    assert (table.iloc[:, :3] == truth).mean(axis=None) < 0.75
    assert (result.repaired().iloc[:, :3] == truth).mean(axis=None) > 0.97
    assert '"flight" determines "arrival"' in set(result.findings["issue"])


def test_values_that_change_between_periods_are_kept(find_errors, reports):
    table, _ = reports
    table["source"] = "week " + (table.index // 80).astype(str)
    assert find_errors(table).empty
