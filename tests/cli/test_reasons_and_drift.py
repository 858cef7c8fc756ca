import io
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import steadynet
from steadynet.tables.generated import houses


@pytest.fixture
def rows_path(tmp_path):
    houses(5, seed=1).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_predict_adds_quantiles_and_reasons(cli, model_path, rows_path):
    result = cli("predict", model_path, rows_path, "--reasons 2 --quantiles 0.1,0.9")
    output = pd.read_csv(io.StringIO(result.stdout))
    added_columns = ["quantile_0.1", "quantile_0.9", "reason_1", "reason_2"]
    assert list(output) == ["prediction", "lower", "upper", *added_columns, "warning"]
    model = steadynet.load(model_path)
    rows = houses(5, seed=1)
    assert_allclose(output[added_columns[:2]], model.predict_quantiles(rows, [0.1, 0.9]))
    largest = steadynet.explain_predictions(model, rows).iloc[:, :-1].abs().idxmax(axis=1)
    assert output["reason_1"].str.split(" = ").str[0].tolist() == largest.tolist()


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--quantiles 0.5,1.5", "1.5"),
        ("--quantiles half", "half"),
        ("--reasons -1", "--reasons"),
        ("--reasons 1 --class-label yes", "yes"),
        ("--exposure years", "years"),
    ],
)
def test_invalid_option_is_named_and_nothing_is_written(
    cli, model_path, rows_path, option, expected
):
    result = cli("predict", model_path, rows_path, "-o out.csv", option)
    assert result.exit_status == 2
    assert expected in result.stderr
    assert list(Path().iterdir()) == [Path("rows.csv")]


def test_exposure_column_scales_predictions_and_must_not_be_negative(cli):
    table = houses(150)[["area_m2", "bedrooms"]].assign(years=0.5)
    model = steadynet.SteadyRegressor(effort="fast", n_jobs=1)
    steadynet.save(model.fit(table, "bedrooms", exposure="years"), "model.steady")
    table[:3].assign(doubled=1.0, refund=[1, -2, 1]).to_csv("rows.csv", index=False)
    single, doubled = (
        pd.DataFrame(
            cli("predict model.steady rows.csv --json", option).parse_json()["predictions"]
        )
        for option in ("", "--exposure doubled")
    )
    assert_allclose(doubled["prediction"], 2 * single["prediction"])
    result = cli("predict model.steady rows.csv --exposure refund -o out.csv")
    assert "-2" in result.stderr
    assert not Path("out.csv").exists()


def test_kept_parquet_columns_retain_their_types_and_values(cli, model_path):
    keys = pa.array([2**62 + 1, None], pa.int64())
    table = pa.Table.from_pandas(houses(2)).append_column("key", keys)
    table = table.append_column("lower", [["01", "1.10"]]).append_column("input_lower", [[1, 2]])
    pq.write_table(table, "in.parquet")
    options = "--keep key --keep lower --keep input_lower -o out.parquet"
    assert cli("predict", model_path, "in.parquet", options).exit_status == 0
    output = pq.read_table("out.parquet")
    assert output["key"].combine_chunks().equals(keys)
    assert output["input_input_lower"].to_pylist() == ["01", "1.10"]


def test_explain_gives_the_reasons_for_a_line(cli, model_path, rows_path):
    command = "explain", model_path, rows_path, "--points 2 --shuffles 1"
    explanation = cli(*command, "--line 3 --json").parse_json()["explanation"]
    assert explanation["rows"] == [3]
    expected = steadynet.load(model_path).predict(houses(5, seed=1))[1]
    assert sum(explanation["contributions"][0].values()) == pytest.approx(expected)
    assert explanation["reasons"][0]["reason_1"] in cli(*command, "--line 3").stdout
    assert "--line 99" in cli(*command, "--line 99").stderr


def test_drift_exit_status_tells_no_drift_from_drift_and_from_bad_input(cli, model_path):
    rows = houses(400, seed=1)
    rows.to_csv("same.csv", index=False)
    rows.assign(area_m2=rows["area_m2"] * 10.76).to_csv("feet.csv", index=False)
    rows.drop(columns="area_m2").to_csv("other.csv", index=False)
    result = cli("drift", model_path, "same.csv")
    assert (result.exit_status, "No drift" in result.stdout) == (0, True)

    result = cli("drift", model_path, "feet.csv --json --report feet.html")
    assert result.exit_status == 3
    columns = json.loads(result.stdout)["columns"]
    assert [column["column"] for column in columns if column["drifted"]] == ["area_m2"]
    assert "check the unit" in Path("feet.html").read_text(encoding="utf-8")

    result = cli("drift", model_path, "other.csv --report other.html")
    assert (result.exit_status, "area_m2" in result.stderr) == (2, True)
    assert not Path("other.html").exists()
