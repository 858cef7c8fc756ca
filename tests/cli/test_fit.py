"""Tests of the options of `steadynet fit` for thresholds, weights, exposure and trusted columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steadynet

FIT = "fit policies.csv --effort fast --test-share 0.4 --jobs 1 --model m.steady"


@pytest.fixture
def policies(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=1500), "years": rng.uniform(0.1, 1, 1500)})
    table["weight"] = rng.integers(1, 4, 1500)
    table["claims"] = rng.poisson(table["years"] * np.exp(table["age"] - 2))
    table["outcome"] = np.where(table["claims"] > 0, "claim", "none")
    table.to_csv("policies.csv", index=False)
    return table


def test_threshold_is_stored_and_used_by_every_prediction_method(cli, policies):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = "--target outcome --ignore claims --min-recall 0.8 --onnx m.onnx --json"
    result = cli(FIT, options).parse_json()
    assert result["positive_class"] == "claim"
    # The recall of about 60 test positives has a standard error of 0.05, as has its selection.
    assert result["classes"][0]["recall"] == pytest.approx(0.8, abs=0.15)
    assert result["threshold"] in [row["threshold"] for row in result["thresholds"]]

    model = steadynet.load("m.steady")
    probabilities = model.predict_proba(policies)[:, 0]
    assert model.decision_threshold_.threshold < 0.25
    expected = np.where(probabilities >= model.decision_threshold_.threshold, "claim", "none")
    assert_array_equal(model.predict(policies), expected)
    assert_array_equal(model.answer(policies)["prediction"], expected)
    session = onnxruntime.InferenceSession("m.onnx")
    feeds = {column.name: policies[column.name].to_numpy(float) for column in session.get_inputs()}
    assert_array_equal(session.run(["prediction"], feeds)[0], expected)


def test_exposure_and_weight_reach_the_scores_and_the_saved_model(cli, policies):
    options = "--target claims --ignore outcome --exposure years --weight weight --ordered --json"
    result = cli(FIT, options, "--trusted-columns age --trusted-columns years").parse_json()
    assert (result["task"], result["metric"]) == ("regression", "poisson_deviance")
    assert {row["column"] for row in result["columns"]} == {"age", "outcome"}
    test_rows = policies.tail(600)
    actual_total = sum(row["actual"] for row in result["deciles"])
    assert actual_total == test_rows["claims"] @ test_rows["weight"]

    model = steadynet.load("m.steady")
    assert list(model.trusted_columns) == ["age", "years"]
    doubled = policies.assign(years=2 * policies["years"])
    assert_allclose(model.predict(doubled), 2 * model.predict(policies))


def test_decisions_correct_and_confirm_targets(cli, policies):
    table = policies[["age", "years"]].head(400)
    table = table.assign(cost=(100 + 10 * table["age"] + table["years"]).round(2))
    table.loc[[390, 395], "cost"] *= 1000
    table.to_csv("policies.csv", index=False)
    assert cli("audit policies.csv --target cost --findings findings.csv --jobs 1").exit_status == 0
    findings = pd.read_csv("findings.csv", dtype=str)
    findings = findings[pd.to_numeric(findings["value"]) > 10_000].sort_values("row")
    findings.assign(decision=["blank", "reject"]).to_csv("findings.csv", index=False)

    result = cli(FIT, "--target cost --decisions findings.csv --ordered --json").parse_json()
    assert (result["ledger"]["without_target"], result["ledger"]["flagged"]) == (1, 0)
    assert result["scores"][0]["value"] > 1000
    assert (
        cli(
            "fit policies.csv --target cost --decisions findings.csv --model findings.csv"
        ).exit_status
        == 2
    )


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("--target outcome --positive-class fraud", "'fraud' is not a class"),
        ("--target outcome --min-recall 80", "got 80"),
        ("--target outcome --cost-ratio 5 --threshold 0.2", "only one"),
        ("--target age --cost-ratio 5", "--cost-ratio 5"),
        ("--target claims --exposure age", "exposure is -0.13"),
        ("--target claims --weight age", "sample_weight is -0.13"),
        ("--target claims --exposure claims", "'claims' is the target"),
        ("--target claims --trusted-columns amount", "'amount'"),
    ],
)
def test_invalid_option_names_the_value_and_writes_nothing(cli, policies, options, expected_text):
    result = cli(FIT, options)
    assert result.exit_status == 2
    assert expected_text in result.stderr
    assert not Path("m.steady").exists()
