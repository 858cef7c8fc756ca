import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from steadynet.tables.generated import houses

_VALUE_POOLS = [
    [0.0, 1.5, -2.25, 1e308, -1e308, np.inf, np.nan, 1e-320],
    [2**62, 2**62 + 1, 7, 0, -3],
    ["Leeds", "Leesd", "İstanbul", "Istanbul", "ß", "", " ", None, "A-1", "a\nb"],
    [
        pd.Timestamp("2020-01-01"),
        pd.Timestamp("1900-01-01"),
        pd.Timestamp("2020-03-05 10:00"),
        None,
    ],
    [pd.Timestamp(day, tz="Europe/Berlin") for day in ("2020-03-29", "2020-10-25", "1970-01-01")],
    [datetime.timedelta(seconds=seconds) for seconds in (1, 61, 3601)],
    [True, False, None],
    [decimal.Decimal("1.10"), 3, "three", (1, 2), None],
    list(range(90)),
    [f"AB{number:05d}" for number in range(90)],
]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(
    max_examples=40,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    pools=st.lists(st.sampled_from(_VALUE_POOLS), min_size=1, max_size=5),
    n_rows=st.sampled_from([1, 2, 25, 120]),
    skew=st.sampled_from([0.05, 0.3, 10.0]),
    seed=st.integers(0, 1000),
)
def test_findings_of_any_table_are_consistent(audit_rules, pools, n_rows, skew, seed):
    rng = np.random.default_rng(seed)
    columns = {}
    for index, pool in enumerate(pools):
        choices = rng.choice(len(pool), n_rows, p=rng.dirichlet([skew] * len(pool)))
        columns[f"c{index}"] = pd.Series([pool[choice] for choice in choices])
    result = audit_rules(pd.DataFrame(columns))
    errors = result.findings[result.findings["kind"].isin(["error", "code"])]
    assert not errors.duplicated(["row", "column"]).any()
    assert (errors["probability"] >= 0.9).all()
    assert errors.loc[errors["sure"], "expected"].notna().all()
    assert result.repaired().shape == (n_rows, len(pools))


def test_clean_table_has_no_violations_and_a_key(audit_rules):
    result = audit_rules(houses(2000))
    assert result.findings.empty
    assert result.key == ("sale_id",)


def test_ignored_column_is_not_checked(audit_rules):
    table = pd.DataFrame({"town": ["Riverside"] * 60 + ["Rivreside"], "x": np.arange(61) % 5})
    assert len(audit_rules(table).findings) == 1
    assert audit_rules(table, roles={"town": "ignored"}).findings.empty
