"""The Steady models keep real extreme inputs, and say so when they replace a wrong one."""

import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from steadynet import SteadyClassifier, SteadyRegressor, to_onnx

OPTIONS = {"effort": "fast", "n_jobs": 1}


def make_flats(seed, n_rows=1500):
    rng = np.random.default_rng(seed)
    size = rng.lognormal(0, 0.3, n_rows)
    noise = rng.lognormal(0, 0.05, (3, n_rows))
    table = pd.DataFrame({"area": 80 * size * noise[0], "heating": 900 * size * noise[1]}).round(1)
    return table.assign(rent=(10 * table["area"] * noise[2]).round())


@pytest.fixture(scope="module")
def flat_model():
    return SteadyRegressor(**OPTIONS).fit(make_flats(0), "rent")


@pytest.mark.parametrize("has_other_errors", [False, True])
def test_amount_far_above_the_usual_one_identifies_fraud(has_other_errors):
    def make_payments(seed):
        rng = np.random.default_rng(seed)
        usual = rng.lognormal(4, 0.6, 3000)
        is_fraud = rng.random(3000) < 0.03
        factors = np.where(is_fraud, rng.uniform(8, 12, 3000), rng.lognormal(0, 0.2, 3000))
        income = 500 * usual * rng.lognormal(0, 0.2, 3000)
        return pd.DataFrame({"usual": usual, "income": income, "amount": usual * factors}), is_fraud

    table, is_fraud = make_payments(0)
    if has_other_errors:
        table = table.mask(np.random.default_rng(2).random(table.shape) < 0.01, -999)
    model = SteadyClassifier(**OPTIONS).fit(table, is_fraud)
    table, is_fraud = make_payments(1)
    assert model.predict(table[is_fraud]).mean() > 0.9


def test_small_class_far_out_in_one_column_is_recalled():
    def make_patients(seed, n_healthy, n_ill):
        rng = np.random.default_rng(seed)
        is_ill = np.arange(n_healthy + n_ill) >= n_healthy
        values = rng.normal(size=(len(is_ill), 1)) + 0.4 * rng.normal(size=(len(is_ill), 3))
        values[is_ill, 0] += 9
        return values, is_ill

    model = SteadyClassifier(n_jobs=1).fit(*make_patients(0, 500, 8))
    assert model.predict(make_patients(1, 0, 100)[0]).mean() > 0.8


def test_flight_that_leaves_very_late_arrives_late():
    rng = np.random.default_rng(0)
    delay = np.where(rng.random(3000) < 0.25, rng.exponential(50, 3000), rng.normal(-2, 4, 3000))
    flights = pd.DataFrame({"delay": delay, "distance": rng.uniform(200, 2500, 3000)}).round()
    model = SteadyRegressor(**OPTIONS).fit(flights, delay + rng.normal(0, 12, 3000))
    answers = model.answer(pd.DataFrame({"delay": [849, 850], "distance": 900}))
    assert (answers["prediction"] > delay.max()).all()
    assert ((answers["lower"] < 849) & (answers["upper"] > 850)).all()


def test_partial_dependence_follows_a_column_that_another_one_predicts(flat_model):
    flats = make_flats(1, 200)
    with warnings.catch_warnings(action="error"):
        rents = [flat_model.predict(flats.assign(area=area)).mean() for area in (60, 110)]
    assert (rents[1] - rents[0]) / 50 == pytest.approx(10, rel=0.15)


def test_predict_warns_of_unreadable_cells_but_not_of_missing_tokens(flat_model):
    flats = pd.DataFrame({"area": ["81.5", "large", "n/a"], "heating": 900.0})
    with pytest.warns(UserWarning, match=r"count as missing: 1 in 'area' \(such as 'large'\)"):
        flat_model.predict(flats)


def test_typo_in_a_new_row_is_corrected_with_a_warning(flat_model):
    flats = pd.DataFrame({"area": [81.5, 815.0, 8150.0], "heating": 900.0})
    with pytest.warns(UserWarning, match="Replaced 2 cell.*2 in 'area'") as record:
        predictions = flat_model.predict(flats)
    assert len(record) == 1
    assert_allclose(predictions, predictions[0], rtol=1e-5)
    assert flat_model.answer(flats)["warning"].tolist() == [
        "",
        "area: 815 looks wrong and was replaced by 81.5",
        "area: 8,150 looks wrong and was replaced by 81.5",
    ]


def test_sentinel_value_is_recognized_in_float32_rows():
    flats = make_flats(0, 400)
    flats.loc[:19, "area"] = -999.9
    model = SteadyRegressor(**OPTIONS).fit(flats, "rent")
    assert "code for missing" in model.answer(flats[:1].astype(np.float32))["warning"][0]


def test_graph_matches_the_gate_and_the_corrections(tmp_path):
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 0.3, (1200, 1))
    clean = (size * rng.lognormal(0, 0.05, (1200, 12)) * 40 * np.arange(1, 13)).round(1)
    table = pd.DataFrame(clean.copy(), columns=list("abcdefghijkl"))
    table.iloc[::25, 1] *= 10
    table.iloc[1::25, [0, 3]] = clean[1::25][:, [3, 0]]
    model = SteadyRegressor(**OPTIONS).fit(table, clean[:, :4].sum(axis=1))
    to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    feeds = {name: values.to_numpy() for name, values in table.items()}
    answers = model.answer(table)
    assert answers["warning"].str.contains("replaced by").sum() >= 90
    assert_allclose(session.run(["prediction"], feeds)[0], answers["prediction"], rtol=1e-4)
