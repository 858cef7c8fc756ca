"""Sentinel dates and misspelled categories in `fit` and `predict`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadynet import SteadyRegressor, load, save
from steadynet.ensemble.steps.repairs import add_repairs
from steadynet.exceptions import DataLossWarning
from steadynet.preprocessing.privacy import pool_rare_categories
from steadynet.tables.schema.schema import UNKNOWN, Schema

CITY_EFFECTS = {"Manchester": 0.0, "Liverpool": 10.0, "Sheffield": 20.0}


def make_table(n_rows=300):
    rng = np.random.default_rng(0)
    dates = np.datetime64("2021-03-01") + rng.integers(0, 200, n_rows)
    table = pd.DataFrame(
        {
            "city": rng.choice(list(CITY_EFFECTS), n_rows),
            "opened": dates.astype(str),
            "size": rng.normal(size=n_rows),
        }
    )
    return table, table["city"].map(CITY_EFFECTS) + table["size"]


def learn_schema(table, trusted_columns=(), confirmed_cells=None):
    schema = add_repairs(Schema.learn(table), table, trusted_columns, confirmed_cells)
    return pool_rare_categories(schema)


def make_dirty_table():
    table, target = make_table()
    table.loc[table.index[table["city"] == "Liverpool"][:2], "city"] = "Liverpol"
    table.loc[10:12, "opened"] = "1900-01-01"
    return table, target


@pytest.fixture(scope="module")
def model():
    with pytest.warns(DataLossWarning) as records:
        fitted = SteadyRegressor(effort="fast", n_jobs=1).fit(*make_dirty_table())
    text = " ".join(str(record.message) for record in records)
    assert "'Liverpol' as 'Liverpool'" in text
    assert "1900-01-01 (3 cell(s))" in text
    return fitted


def make_rows(cities=("Liverpool",), dates=("2021-05-05",)):
    return pd.DataFrame(
        [(city, date, 0.0) for city in cities for date in dates], columns=["city", "opened", "size"]
    )


def test_seen_and_unseen_misspellings_predict_as_their_category(model):
    answers = model.answer(make_rows(cities=["Liverpool", "Liverpol", "Livrepool", "Bristol"]))
    predictions = answers.iloc[:, 0].to_numpy()
    assert_allclose(predictions[1:3], predictions[0], rtol=1e-6)
    assert "'Livrepool' looks like a misspelling and was read as 'Liverpool'" in answers.warning[2]
    assert "was not seen in training" in answers.warning[3]


def test_seen_and_unseen_sentinel_dates_predict_as_missing(model):
    answers = model.answer(make_rows(dates=[None, "1900-01-01", "9999-12-31"]))
    assert_allclose(answers.iloc[1:, 0], answers.iloc[0, 0], rtol=1e-6)
    assert answers.warning[1:].str.contains("is a code for missing").all()


def test_model_file_keeps_the_repairs_and_no_rare_spelling(model, tmp_path):
    save(model, tmp_path / "model.steady")
    loaded = load(tmp_path / "model.steady")
    rows = make_rows(["Shefield"], ["2021-05-05", "1900-01-01"])
    assert_array_equal(loaded.predict(rows), model.predict(rows))
    assert "'Liverpol'" not in repr(loaded.schema_)


def test_onnx_masks_sentinel_dates(model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    from steadynet import to_onnx

    to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(str(tmp_path / "model.onnx"))
    inputs = {"city": np.array(["Liverpool"], object), "opened": [-25566.5], "size": [0.0]}
    predictions = session.run(None, {name: np.array(value) for name, value in inputs.items()})[0]
    assert_allclose(predictions.ravel()[0], model.predict(make_rows(dates=[None]))[0], rtol=1e-4)


def test_unscreened_model_has_no_repairs():
    model = SteadyRegressor(effort="fast", screen=False, n_jobs=1).fit(*make_dirty_table())
    assert not model.schema_.sentinel_dates
    assert not model.schema_.misspelling_odds


def test_sentinel_dates_add_no_calendar_part():
    expected = Schema.learn(make_table()[0]).numeric_features
    assert learn_schema(make_dirty_table()[0]).numeric_features == expected


def test_clean_table_is_extracted_unchanged():
    table, _ = make_table()
    actual = learn_schema(table).extract(table)
    expected = Schema.learn(table).extract(table)
    assert_array_equal(actual.numeric_features, expected.numeric_features)
    assert_array_equal(actual.categorical_features, expected.categorical_features)


@pytest.mark.parametrize(
    ("categories", "value"),
    [
        (["USA", "GBR", "FRA"], "SAU"),
        (["LX", "VX", "ZX"], "LXI"),
        (["Swift LX", "Swift VX", "Alto"], "Swift LXI"),
        (["Zone 11", "Zone 12", "Zone 13"], "Zone 14"),
        (["active", "closed", "pending"], "inactive"),
        (["Australia", "Germany", "France"], "Austria"),
    ],
)
@pytest.mark.parametrize("n_rare_rows", [0, 2])
def test_similar_valid_values_stay_apart(categories, value, n_rare_rows):
    schema = learn_schema(pd.DataFrame({"name": categories * 50 + [value] * n_rare_rows}))
    assert schema.extract({"name": [value]}).categorical_features[0, 0] == UNKNOWN


def test_trusted_columns_and_confirmed_cells_keep_their_values():
    table, _ = make_dirty_table()
    confirmed_cells = table.isin(["Liverpol", "1900-01-01"])
    rows = make_rows(["Liverpol"], ["1900-01-01"])
    for schema in learn_schema(table, ["city", "opened"]), learn_schema(table, (), confirmed_cells):
        features = schema.extract(rows)
        assert features.categorical_features[0, 0] == UNKNOWN
        assert features.numeric_features[0, 0] == -25567
