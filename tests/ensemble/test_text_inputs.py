"""Steady models use text, codes and date differences, also after saving and in ONNX."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steadynet
from steadynet import SteadyClassifier, SteadyRegressor
from steadynet.ensemble.stages.text_encoding import TextEncodingStage
from steadynet.exceptions import DataLossWarning, InputError
from steadynet.tables.reading.limits import MAX_CELL_CHARACTERS

pytestmark = pytest.mark.filterwarnings("ignore:Replaced .* cell")

N_TRAINING_ROWS = 900
TRIM_EFFECTS = {"base": -2.0, "Sport": 0.0, "luxury": 3.0, "Ökö": 1.0}


def generate_words(rng, n_words, letters="abcdefghijklmnopqrstuvwxyz", length=6):
    return ["".join(word) for word in rng.choice(list(letters), (n_words, length))]


def fit_regressor(X, y, **parameters):
    model = SteadyRegressor(**{"effort": "fast", "screen": False, "n_jobs": 1} | parameters)
    return model.fit(X[:N_TRAINING_ROWS], y[:N_TRAINING_ROWS])


def score_new_rows(model, X, y):
    return model.score(X[N_TRAINING_ROWS:], y[N_TRAINING_ROWS:])


def run_onnx(model, X, directory):
    steadynet.to_onnx(model, directory / "model.onnx")
    session = onnxruntime.InferenceSession(directory / "model.onnx")
    inputs = {}
    for item in session.get_inputs():
        values = X[item.name]
        if values.dtype.kind == "M":
            values = (values - pd.Timestamp(0)) / pd.Timedelta(days=1)
        is_text = item.type == "tensor(string)"
        inputs[item.name] = (
            values.fillna("").to_numpy(object) if is_text else values.to_numpy(float)
        )
    return session.run(["prediction"], inputs)[0]


@pytest.fixture(scope="module")
def cars():
    rng = np.random.default_rng(0)
    n_rows = 1200
    trims = rng.choice(list(TRIM_EFFECTS), n_rows)
    powers = rng.integers(80, 1400, n_rows)
    liters = rng.integers(10, 60, n_rows) / 10
    names = generate_words(rng, n_rows)
    descriptions = [
        f"{name} {trim} {volume}L {power:,} HP"
        for name, trim, volume, power in zip(names, trims, liters, powers, strict=True)
    ]
    X = pd.DataFrame({"description": descriptions, "age": rng.normal(size=n_rows)})
    y = pd.Series(trims).map(TRIM_EFFECTS).to_numpy() + powers / 200 + liters + X["age"].to_numpy()
    return X, y + rng.normal(0, 0.2, n_rows)


@pytest.fixture(scope="module")
def car_model(cars):
    return fit_regressor(*cars, screen=True)


def test_words_and_numbers_of_a_text_predict(car_model, cars):
    (encoder,) = car_model.preprocessor_.get_stage(TextEncodingStage).encoders
    assert car_model.schema_.text_columns == ["description"]
    assert len(encoder.number_labels) == 2
    assert score_new_rows(car_model, *cars) > 0.95


def test_new_text_gets_no_row_warning(car_model, cars):
    warnings = car_model.answer(cars[0][N_TRAINING_ROWS:]).filter(like="warning").iloc[:, 0]
    assert not warnings.str.contains("description|most inputs").any()


def test_saved_model_predicts_the_same(car_model, cars, tmp_path):
    steadynet.save(car_model, tmp_path / "model.steady")
    loaded = steadynet.load(tmp_path / "model.steady")
    assert_allclose(loaded.predict(cars[0]), car_model.predict(cars[0]))


@pytest.mark.parametrize("rows", [slice(0), slice(1), slice(1, 2), slice(None)])
def test_onnx_matches_predict(car_model, cars, tmp_path, rows):
    X = cars[0][N_TRAINING_ROWS:].copy()
    texts = ["", "no number", None, "N/A", " LUXURY  2,5 l 300hp ", "ÖKÖ 日本 😀", "base " * 900]
    X.iloc[: len(texts), 0] = texts
    X = X[rows]
    expected = car_model.predict(X) if len(X) else []
    assert_allclose(run_onnx(car_model, X, tmp_path), expected, atol=2e-3)


def test_inspection_names_the_text_column(car_model, cars):
    X, y = (values[N_TRAINING_ROWS:] for values in cars)
    contributions = steadynet.explain_predictions(car_model, X[:20])
    assert contributions["description"].std() > contributions["age"].std() > 0
    assert "description" in steadynet.sensitivity(car_model, X, y).inputs.to_csv().splitlines()[1]
    assert not steadynet.detect_drift(car_model, X).drifted


def test_unusual_cells_stop_neither_fit_nor_predict(cars):
    X = cars[0].astype({"description": object})
    X.iloc[:6, 0] = ["", None, "a\ud800b", "a\0b", "x" * MAX_CELL_CHARACTERS, 12.5]
    assert np.isfinite(fit_regressor(X, cars[1]).predict(X[:6])).all()


def test_cell_over_the_limit_is_refused(car_model, cars):
    X = cars[0].copy()
    X.loc[7, "description"] = "x" * (MAX_CELL_CHARACTERS + 1)
    message = "'description' has 100,001 characters in row 7, and the limit is 100,000"
    with pytest.raises(InputError, match=message):
        fit_regressor(X, cars[1])
    with pytest.raises(InputError, match=message):
        car_model.predict(X[5:10])


def test_table_of_only_text_in_a_script_without_spaces():
    rng = np.random.default_rng(1)
    labels = rng.integers(0, 3, 600)
    keywords = np.array(["最高", "普通", "最悪"])[labels]
    prefixes = generate_words(rng, 600, "あいうえおかきくけこ商品配送")
    X = pd.DataFrame({"review": np.char.add(prefixes, keywords)})
    model = SteadyClassifier(effort="fast", n_jobs=1).fit(X[:400], labels[:400])
    assert model.score(X[400:], labels[400:]) > 0.97


def test_evaluation_of_a_table_of_only_text(cars):
    model = SteadyRegressor(effort="fast", screen=False)
    result = steadynet.evaluate(model, cars[0][["description"]][:500], cars[1][:500], n_jobs=1)
    assert result.ledger["tested"] > 0
    assert "Not used as inputs" not in str(result)


def test_text_carries_the_pooled_categories():
    rng = np.random.default_rng(2)
    is_senior = rng.random(500) < 0.5
    titles = np.char.add(np.where(is_senior, "Senior ", "Junior "), generate_words(rng, 500))
    indices = rng.integers(0, 500, 1200)
    X = pd.DataFrame({"title": titles[indices]})
    y = is_senior[indices] + rng.normal(0, 0.1, 1200)
    model = fit_regressor(X, y)
    assert model.schema_.roles["title"].kind == "category"
    assert score_new_rows(model, X, y) > 0.9


def test_random_and_serial_identifiers_are_not_used():
    rng = np.random.default_rng(3)
    x = rng.normal(size=N_TRAINING_ROWS)
    y = x + rng.normal(size=N_TRAINING_ROWS)
    X = pd.DataFrame({"x": x})
    with_identifiers = X.assign(
        token=generate_words(rng, len(X), length=12),
        invoice=[f"INV-{rank:05}" for rank in y.argsort().argsort()],
    )
    with pytest.warns(DataLossWarning, match="Not used as inputs: 'token'.*'invoice'"):
        model = fit_regressor(with_identifiers, y)
    assert_allclose(model.predict(X), fit_regressor(X, y).predict(X))


def test_role_text_is_used_without_any_frequent_character(tmp_path):
    X = pd.DataFrame(
        {"note": [chr(0x4E00 + index) for index in range(40)], "x": np.arange(40.0) / 3}
    )
    model = fit_regressor(X, X["x"].to_numpy(), roles={"note": "text"})
    assert model.schema_.text_columns == ["note"]
    assert_allclose(run_onnx(model, X, tmp_path), model.predict(X), atol=2e-3)


def test_codes_and_date_differences(tmp_path):
    rng = np.random.default_rng(4)
    n_rows = 1200
    store_indices = rng.integers(0, 80, n_rows)
    ordered = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 3000, n_rows), "D")
    delays = rng.integers(0, 10, n_rows)
    X = pd.DataFrame(
        {
            "store": rng.choice(9000, 80, replace=False)[store_indices],
            "age": rng.integers(20, 70, n_rows),
            "ordered": ordered,
            "shipped": ordered + pd.to_timedelta(delays, "D"),
        }
    )
    y = rng.normal(0, 3, 80)[store_indices] + X["age"].to_numpy() / 5 + delays
    model = fit_regressor(X, y)
    assert [feature.column for feature in model.schema_.categorical_features] == ["store"]
    assert score_new_rows(model, X, y) > 0.9
    assert_allclose(run_onnx(model, X, tmp_path), model.predict(X), atol=2e-3)
    steadynet.save(model, tmp_path / "model.steady")
    assert_allclose(steadynet.load(tmp_path / "model.steady").predict(X), model.predict(X))
    assert_allclose(
        steadynet.explain_predictions(model, X[:2]).sum(axis=1), model.predict(X[:2]), 1e-4
    )
    assert not steadynet.detect_drift(model, X).drifted
    assert len(steadynet.sensitivity(model, X).inputs) == 4
