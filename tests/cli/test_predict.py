import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steadynet
from steadynet.tables.generated import houses
from steadynet.tables.reading import sources
from steadynet.tables.reading.api import read_chunks

FAST_OPTIONS = "--effort fast --test-share 0.2 --model custom.steady"


@pytest.fixture
def predict(cli, model_path):
    def run_predict(table, *options, model_path=model_path):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        Path("new.csv").write_text(text)
        result = cli("predict", Path(model_path), "new.csv", *options)
        assert result.exit_status == 0, result.stderr
        text_columns = {"warning": str, "sale_id": str}
        return pd.read_csv(io.StringIO(result.stdout), dtype=text_columns, keep_default_na=False)

    return run_predict


@pytest.fixture
def new_rows():
    return houses(60, seed=1).dropna().reset_index(drop=True)


def test_predictions_match_library(predict, model_path, new_rows):
    predictions = predict(new_rows)
    assert list(predictions) == ["prediction", "lower", "upper", "warning"]
    assert_allclose(
        predictions["prediction"], steadynet.load(model_path).predict(new_rows), rtol=1e-12
    )
    assert np.median(abs(predictions["prediction"] / new_rows["price"] - 1)) < 0.15
    narrow_intervals = predict(new_rows, "--coverage 0.5")
    assert (
        narrow_intervals["upper"] - narrow_intervals["lower"]
        < predictions["upper"] - predictions["lower"]
    ).all()


def test_columns_are_matched_by_name(predict, new_rows):
    modified_rows = new_rows.drop(columns=["price", "sale_id"]).iloc[:, ::-1].assign(agent="Ann")
    pd.testing.assert_frame_equal(predict(modified_rows), predict(new_rows))


def test_missing_column_is_reported_and_existing_output_preserved(cli, model_path, new_rows):
    new_rows.drop(columns="area_m2").to_csv("new.csv", index=False)
    Path("out.csv").write_text("old")
    result = cli("predict", model_path, "new.csv --output out.csv")
    assert (result.exit_status, "'area_m2'" in result.stderr) == (2, True)
    assert sorted(path.name for path in Path().iterdir()) == ["new.csv", "out.csv"]
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("cell", ["?", "", "ask"])
def test_missing_cell_warns_only_on_its_row(predict, model_path, new_rows, cell):
    original_predictions = predict(new_rows)
    modified_rows = new_rows.astype({"area_m2": object})
    modified_rows.loc[3, "area_m2"] = cell
    modified_predictions = predict(modified_rows)
    assert "area_m2" in modified_predictions.loc[3, "warning"]
    expected = steadynet.load(model_path).predict(new_rows.loc[[3]].assign(area_m2=np.nan))
    assert modified_predictions.loc[3, "prediction"] == pytest.approx(expected[0])
    pd.testing.assert_frame_equal(
        modified_predictions.drop(index=3), original_predictions.drop(index=3)
    )


def test_all_missing_column_drops_no_row(predict, new_rows):
    predictions = predict(new_rows.assign(area_m2=np.nan))
    assert predictions["warning"].str.contains("area_m2").sum() == len(new_rows)


def test_categories_match_case_insensitively_and_unseen_category_warns(predict, new_rows):
    uppercase_rows = new_rows.assign(district=" " + new_rows["district"].str.upper() + " ")
    pd.testing.assert_frame_equal(predict(uppercase_rows), predict(new_rows))
    new_rows.loc[2, "district"] = "Atlantis"
    assert "'Atlantis' was not seen" in predict(new_rows).loc[2, "warning"]


@pytest.mark.parametrize("n_rows", [1, 50])
def test_rescaled_column_warns_and_predictions_stay_bounded(predict, new_rows, n_rows):
    predictions = predict(new_rows.assign(area_m2=new_rows["area_m2"] * 10_000).head(n_rows))
    assert predictions["warning"].str.contains("area_m2").all()
    assert predictions["prediction"].between(0, 2 * new_rows["price"].max()).all()


def test_row_with_most_inputs_missing_warns(predict, new_rows):
    new_rows = new_rows.astype(object)
    new_rows.iloc[5, 2:10] = None
    predictions = predict(new_rows)
    assert "most inputs are missing" in predictions.loc[5, "warning"]
    assert new_rows["price"].min() < predictions.loc[5, "prediction"] < new_rows["price"].max()


def test_ambiguous_file_is_parsed_with_training_format(cli, predict):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 365, 300)
    size = rng.integers(500, 5000, 300)
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")
    table = pd.DataFrame({"day": dates.strftime("%m/%d/%Y"), "y": days + size / 10})
    table.insert(1, "size", [f"{value:,}".replace(",", ".") + ",5" for value in size])
    table.to_csv("train.csv", index=False)
    assert cli("fit train.csv --target y", FAST_OPTIONS).exit_status == 0
    predictions = predict(
        "day,size\n02/11/2023,1.234\n11/02/2023,4.321\n", model_path="custom.steady"
    )
    assert_allclose(predictions["prediction"], [41 + 123.4, 305 + 432.1], atol=30)


def test_trend_extrapolates_and_positive_target_stays_non_negative(cli, predict):
    x = np.random.default_rng(0).uniform(0, 100, 400).round(2)
    pd.DataFrame({"x": x, "y": 3 * x + np.sin(1000 * x) ** 2}).to_csv("train.csv", index=False)
    assert cli("fit train.csv --target y", FAST_OPTIONS).exit_status == 0
    predictions = predict("x\n100\n108\n-8\n", model_path="custom.steady")
    assert predictions.loc[1, "prediction"] - predictions.loc[0, "prediction"] > 12
    assert predictions.loc[1, "warning"] == ""
    assert (predictions.loc[2, ["prediction", "lower"]] >= 0).all()


def test_keep_columns_are_copied_verbatim(predict, new_rows):
    ids = ["007", "1e5", "12345678901234567890", " a,b ", "NA", "1.50"]
    predictions = predict(
        new_rows[:6].assign(sale_id=ids, lower="x"), "--keep sale_id --keep lower"
    )
    assert predictions["sale_id"].tolist() == ids
    assert list(predictions)[:4] == ["sale_id", "input_lower", "prediction", "lower"]


def test_large_file_is_streamed_in_order(cli, model_path, monkeypatch):
    table = houses(4000, seed=2)
    table.to_csv("long.csv", index=False)
    monkeypatch.setattr(sources, "CHUNK_BYTES", 1 << 16)
    assert len(list(read_chunks("long.csv"))) > 2
    expected = steadynet.load(model_path).predict(table)
    streamed = cli("predict", model_path, "long.csv --keep sale_id --json").parse_json()
    summary = cli(
        "predict", model_path, "long.csv --keep sale_id -o out.parquet --json"
    ).parse_json()
    for predictions in (pd.DataFrame(streamed.pop("predictions")), pd.read_parquet("out.parquet")):
        assert_array_equal(predictions["sale_id"].astype(int), table["sale_id"])
        assert_allclose(predictions["prediction"], expected, rtol=1e-12)
    assert summary == streamed | {"files": {"output": "out.parquet"}}
    assert (summary["n_rows"], summary["n_warned"]) == (4000, (predictions["warning"] != "").sum())


def test_reads_standard_input(cli, model_path, new_rows, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(new_rows.to_csv().encode())))
    assert len(cli("predict", model_path, "- -o -").stdout.splitlines()) == 1 + len(new_rows)


def test_classifier_outputs_probabilities_and_confidence(cli, predict, new_rows):
    table = houses(300)
    table.assign(price=np.where(table["price"] > 3.5e5, "expensive", "cheap")).to_csv("t.csv")
    assert "Confusion" in cli("fit t.csv --target price", FAST_OPTIONS).stdout
    predictions = predict(new_rows, model_path="custom.steady")
    cheap_probability = predictions["probability_cheap"]
    expensive_probability = predictions["probability_expensive"]
    assert_allclose(cheap_probability + expensive_probability, 1)
    assert_allclose(
        predictions["confidence"], abs(cheap_probability - expensive_probability), atol=1e-12
    )
    assert ((predictions["prediction"] == "expensive") == (new_rows["price"] > 3.5e5)).mean() > 0.8


@pytest.mark.filterwarnings("ignore:.*max_iter")
def test_mlp_predictions_match_library(predict, new_rows):
    inputs = new_rows[["area_m2", "bedrooms"]]
    network = steadynet.MLPRegressor(max_iter=3, random_state=0).fit(inputs, new_rows["bathrooms"])
    steadynet.save(network, "custom.steady")
    assert_allclose(
        predict(new_rows, model_path="custom.steady")["prediction"], network.predict(inputs)
    )
