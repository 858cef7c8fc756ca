import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from steadynet.tables.schema import Schema

RNG = np.random.default_rng(0)
N_ROWS = 200
DAYS = pd.date_range("2020-01-01", periods=N_ROWS)
MEASUREMENTS = RNG.normal(50, 10, N_ROWS).round(1)

CASES = {
    "counter": ("a", np.arange(N_ROWS), "id"),
    "counter after a split": ("a", RNG.permutation(300)[:N_ROWS] + 1, "id"),
    "saved index": ("Unnamed: 0", np.arange(10), "id"),
    "sparse key": ("customerId", RNG.choice(10**9, N_ROWS, replace=False), "id"),
    "text key": ("a", [f"K-{row}" for row in range(N_ROWS)], "id"),
    "names": ("a", [f"Ann {row} Lee" for row in range(N_ROWS)], "text"),
    "sorted measurement": ("a", np.sort(MEASUREMENTS), "number"),
    "years": ("a", np.arange(1820, 2020), "number"),
    "ages": ("age", np.arange(N_ROWS), "number"),
    "distinct prices": ("a", RNG.choice(np.arange(9000, 99000), N_ROWS, replace=False), "number"),
    "ten rows": ("a", np.arange(10), "number"),
    "no names": (0, np.arange(N_ROWS), "number"),
    "invalid tokens": ("a", ["?", "broken", *MEASUREMENTS.astype(str)], "number"),
    "decimals": ("a", [Decimal("1.5"), Decimal(2), None], "number"),
    "nullable": ("a", pd.array([1, None, 3], "Int64"), "number"),
    "arrow": ("a", pd.array([1.5, None, 3], "float64[pyarrow]"), "number"),
    "durations": ("a", pd.to_timedelta([1, 2, None], unit="h"), "number"),
    "mostly numeric categories": ("a", ["2", "3", "4", "5more"] * 50, "category"),
    "postcodes": ("a", ["02134", "10001"] * 50, "category"),
    "categorical dtype": ("a", pd.Categorical([1, 2, 3] * 5), "category"),
    "booleans": ("a", [True, None, False], "category"),
    "nullable booleans": ("a", pd.array([True, None, False], "boolean"), "category"),
    "arrow text": ("a", pd.array(["x", None, "y"], "string[pyarrow]"), "category"),
    "month names": ("a", ["May", "June"] * 9, "category"),
    "lists": ("a", [[1], [2], [1]], "category"),
    "high cardinality": ("a", [f"z{k}" for k in RNG.integers(20_000, size=40_000)], "category"),
    "dates": ("a", DAYS, "date"),
    "zoned": ("a", DAYS.tz_localize("Asia/Seoul"), "date"),
    "arrow dates": ("a", pd.array([*DAYS.date, None], "date32[pyarrow]"), "date"),
    "periods": ("a", DAYS.to_period("D"), "date"),
    "date objects": ("a", [datetime.date(2020, 1, 2), None], "date"),
    "date text": ("a", DAYS.strftime("%d/%m/%Y"), "date"),
    "all missing": ("a", [None, " ", ""], "empty"),
}


@pytest.mark.parametrize(("name", "values", "kind"), CASES.values(), ids=CASES)
def test_role_is_inferred_and_single_row_extraction_matches_batch(name, values, kind):
    table = pd.DataFrame({name: values, "other": 0.5})
    schema = Schema.learn(table)
    assert schema.roles[name].kind == kind
    batch = schema.extract(table.iloc[np.arange(50) % len(table)])
    for row in range(2):
        single_row = schema.extract(table.iloc[[row]])
        np.testing.assert_array_equal(single_row.numeric_features[0], batch.numeric_features[row])
        np.testing.assert_array_equal(
            single_row.categorical_features[0], batch.categorical_features[row]
        )


def test_counter_is_numeric_if_it_is_the_only_feature():
    assert Schema.learn({"a": np.arange(N_ROWS)}).roles["a"].kind == "number"


@pytest.mark.parametrize("is_label", [False, True])
@pytest.mark.parametrize(
    ("name", "is_predictive", "kind"),
    [
        ("charge_cycles", True, "number"),
        ("cycle_number", True, "number"),
        ("charge_cycles", False, "id"),
        ("customer_id", True, "id"),
    ],
)
def test_counter_is_used_if_it_predicts_the_target(name, is_predictive, kind, is_label):
    rng = np.random.default_rng(1)
    counter = rng.permutation(N_ROWS)
    target = pd.Series(is_predictive * counter + rng.normal(0, 40, N_ROWS))
    if is_label:
        target = (target > target.median()).map({True: "high", False: "low"})
    schema = Schema.learn({name: counter, "other": MEASUREMENTS}, target=target)
    assert schema.roles[name].kind == kind
