import numpy as np
import pandas as pd
import pytest

from steadynet import SteadyClassifier, SteadyRegressor, audit


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    area = rng.uniform(50, 150, 400)
    table = pd.DataFrame({"area": area, "rooms": area / 25 + rng.normal(0, 0.2, 400)})
    table["age"] = rng.integers(1, 80, 400)
    table["price"] = 3 * area + rng.normal(0, 5, 400)
    table.loc[[5, 6], "area"] *= 1000
    table.loc[[7, 8], "price"] *= 1000
    table.loc[20:29, "age"] = -999
    return table.set_axis(table.index + 1000)


def make_decisions(*lines):
    return pd.DataFrame(lines, columns=["row", "column", "decision"])


def get_distrusted_rows(model, column):
    return set(model.distrusted_cells_.query("column == @column")["row"])


def test_screen_keeps_rejected_cells_and_still_flags_the_others(table):
    decisions = make_decisions(
        (1005, "area", "reject"), (1007, "price", "reject"), (1020, "age", "reject")
    )
    model = SteadyRegressor(effort="fast", n_jobs=1).fit(table, "price", decisions=decisions)
    assert get_distrusted_rows(model, "area") & {1005, 1006} == {1006}
    assert set(model.distrusted_rows_) & {1007, 1008} == {1008}
    assert 1020 not in get_distrusted_rows(model, "age")


def test_corrections_apply_to_a_subset_of_rows_with_a_separate_target(table):
    decisions = make_decisions((1005, "area", "90"), (1007, "price", "blank"), (1001, "age", "3"))
    cells = audit(table, decisions=decisions, n_jobs=1).get_reviewed_cells()
    edited = table.copy()
    edited.loc[1005, "area"] = 90
    edited.loc[1007, "price"] = np.nan
    X = table.drop(columns="price")[:3:-1]
    model = SteadyRegressor(effort="fast", screen=False, n_jobs=1)
    expected = model.fit(edited[:3:-1], "price").predict(X)
    actual = model.fit(X, table["price"][:3:-1], decisions=cells).predict(X)
    np.testing.assert_array_equal(actual, expected)


def test_classifier_keeps_a_confirmed_label(table):
    X = table[["rooms"]]
    y = pd.Series(np.where(X["rooms"] > 4, "large", "small"), X.index, name="size")
    flipped = (X["rooms"] - 4).abs().nlargest(240).index[::8]
    y[flipped] = y[flipped].map({"large": "small", "small": "large"})
    decisions = make_decisions((flipped[9], "size", "reject"))
    model = SteadyClassifier(effort="fast", n_jobs=1).fit(X, y, decisions=decisions)
    assert flipped[9] not in model.distrusted_rows_
    assert flipped.isin(model.distrusted_rows_).mean() > 0.8
