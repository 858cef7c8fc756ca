import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import steadynet
from steadynet import InputError, detect_drift
from steadynet.inspection.two_sample import compare_cumulative_counts, compare_rates

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def generate_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    level = rng.normal(size=n_rows)
    table = pd.DataFrame(
        {
            "level": level,
            "twin": rng.normal(level, 0.1),
            "flat": rng.uniform(10, 20, n_rows).round(1),
            "amount": rng.lognormal(3, 1.5, n_rows) * (rng.random(n_rows) < 0.6),
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(18, 80, n_rows)),
            "plan": rng.choice(["basic", "plus", "gold"], n_rows, p=[0.6, 0.3, 0.1]),
            "town": [f"town {index}" for index in rng.zipf(1.3, n_rows) % 500],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, n_rows), "D"),
        }
    )
    return table.assign(y=rng.normal(3 * level + table["flat"] / 5, 1))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model.steady"
    estimator = steadynet.SteadyRegressor(effort="fast", n_jobs=1, roles={"town": "category"})
    steadynet.save(estimator.fit(generate_table(2000, 0), "y"), path)
    return steadynet.load(path)


def replace_rows(values, rate, replacement):
    return values.mask(np.random.default_rng(0).random(len(values)) < rate, replacement)


def list_drifted_checks(drift):
    checks = drift.checks
    return checks.loc[checks["drifted"] & checks["column"].isna(), "check"].tolist()


@pytest.mark.parametrize("n_rows", [1, 30, 300, 2000])
def test_rows_from_the_training_distribution_raise_no_alarm(model, n_rows):
    drift = detect_drift(model, generate_table(n_rows, n_rows))
    assert not drift.drifted, drift
    assert list(drift.columns) == ["column", "drifted", "score", "reason"]
    assert len(drift.columns) == 8


def test_small_shift_of_many_rows_float32_and_later_dates_raise_no_alarm(model):
    rows = generate_table(30_000, 1).astype({"flat": np.float32}).drop(columns="y")
    rows[["level", "twin"]] += 0.1
    rows["day"] += pd.Timedelta(days=365)
    drift = detect_drift(model, rows)
    assert not drift.drifted, drift


@pytest.mark.parametrize(
    ("column", "change", "expected_reason"),
    [
        ("level", lambda values: values + 0.5, "moved up"),
        ("flat", lambda values: values - values.std() / 2, "moved down"),
        ("level", lambda values: values * 1.6, "check the unit"),
        ("amount", lambda values: values * 1.6, "check the unit"),
        ("age", lambda values: replace_rows(values, 1 / 9, np.nan), "missing"),
        ("age", lambda values: values * np.nan, "100.0% of the values are missing"),
        ("plan", lambda values: replace_rows(values, 0.05, "trial"), '"trial"'),
        ("town", lambda values: replace_rows(values, 0.05, "Ayr"), '"Ayr"'),
        ("plan", lambda values: replace_rows(values, 0.25, "gold"), '"gold"'),
        ("day", lambda values: values - pd.Timedelta(days=365), "earlier"),
    ],
)
def test_change_is_found_in_its_column_only(model, column, change, expected_reason):
    rows = generate_table(2000, 1).drop(columns="y")
    columns = detect_drift(model, rows.assign(**{column: change(rows[column])})).columns
    assert columns.loc[columns["drifted"], "column"].tolist() == [column]
    assert columns["score"][0] >= 1
    assert expected_reason in columns["reason"][0]


def test_shifted_inputs_shift_the_predictions(model):
    rows = generate_table(500, 1).drop(columns="y")
    rows[["level", "twin"]] += 1
    assert list_drifted_checks(detect_drift(model, rows)) == ["predictions"]


def test_changed_target_raises_error_and_coverage_but_one_typo_does_not(model):
    rows = generate_table(500, 1)
    drift = detect_drift(model, rows.assign(y=rows["y"] + 2))
    assert list_drifted_checks(drift) == ["error", "coverage"]
    assert drift.drifted
    assert not drift.columns["drifted"].any()
    error = drift.checks.set_index("check").loc["error", "new"]
    assert error == pytest.approx(np.abs(rows["y"] + 2 - model.predict(rows)).mean(), rel=0.01)
    rows.loc[0, "y"] = 1e9
    assert not detect_drift(model, rows).drifted
    assert "error" not in detect_drift(model, rows.assign(y=np.nan)).checks["check"].tolist()


def test_wrong_labels_raise_the_error_of_a_classifier():
    table = generate_table(900, 0)
    table = table[["level", "flat"]].assign(y=np.where(table["y"] > 3, "yes", "no"))
    model = steadynet.SteadyClassifier(effort="fast", n_jobs=1).fit(table[:500], "y")
    rows = table[500:]
    assert not detect_drift(model, rows).drifted
    assert list_drifted_checks(detect_drift(model, rows, rows["y"].to_numpy()[::-1])) == ["error"]


def test_result_is_rendered_as_json_notebook_html_and_report(model):
    drift = detect_drift(model, generate_table(300, 1).assign(plan="<i>new"))
    document = json.loads(json.dumps(drift.to_dict(), allow_nan=False))
    assert document["drifted"] is True
    assert document["columns"][0]["column"] == "plan"
    for page in drift._repr_html_(), steadynet.to_html(drift):
        assert "&lt;i&gt;new" in page


def test_summary_holds_no_rare_cell_value_and_no_training_row(model):
    summary = model.training_summary_
    features = model.schema_.extract(generate_table(2000, 0))
    for edges, column in zip(summary.edges, features.numeric_features.T, strict=True):
        supports = (column[:, None] == edges).sum(axis=0)
        assert ((supports == 0) | (supports >= 5)).all()
    # An integer coordinate is a knot or a category, which the model stores in any case.
    assert (summary.background % 1 == 0).all()


def test_format_1_model_and_other_columns_are_refused(model):
    fixtures = Path(__file__).parents[1] / "persistence" / "fixtures" / "version-1"
    with pytest.raises(InputError, match="Refit"):
        detect_drift(steadynet.load(fixtures / "steady_regressor.steady"), generate_table(5, 1))
    with pytest.raises(InputError, match="plan"):
        detect_drift(model, generate_table(5, 1).drop(columns="plan"))


def test_p_values_match_scipy():
    expected = stats.fisher_exact([[40, 160], [50, 450]], alternative="greater").pvalue
    assert compare_rates(0.1, 500, 0.2, 200).p_value == pytest.approx(2 * expected)
    rng = np.random.default_rng(0)
    first = np.sort(rng.normal(size=3000))
    second = np.sort(rng.normal(0.08, size=2000))
    edges = np.r_[first, second]
    difference = compare_cumulative_counts(
        first.searchsorted(edges, "right"), 3000, second.searchsorted(edges, "right"), 2000
    )
    expected = stats.ks_2samp(first, second)
    assert difference.effect == pytest.approx(expected.statistic)
    assert difference.p_value == pytest.approx(expected.pvalue, rel=0.1)  # It is asymptotic.
