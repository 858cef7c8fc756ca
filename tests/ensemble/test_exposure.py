import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from steadynet import InputError, SteadyRegressor, load, save, to_onnx


def make_policies(n_rows, seed):
    """Return a table with Poisson claim counts, and the true rate per year."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"risk": rng.normal(size=n_rows), "years": rng.uniform(0.02, 1, n_rows)})
    rates = 0.3 * np.exp(0.6 * table["risk"].to_numpy())
    return table.assign(claims=rng.poisson(rates * table["years"])), rates


def fit_model(table, exposure="years"):
    return SteadyRegressor(effort="fast", n_jobs=1).fit(table, "claims", exposure=exposure)


TABLE, _ = make_policies(5000, 0)
NEW, NEW_RATES = make_policies(500, 1)


@pytest.fixture(scope="module")
def model():
    return fit_model(TABLE)


def test_rates_and_total_are_estimated(model):
    assert list(model.feature_names_in_) == ["risk"]
    assert np.median(np.abs(model.predict(NEW, exposure=1) / NEW_RATES - 1)) < 0.12
    assert model.predict(TABLE).sum() == pytest.approx(TABLE["claims"].sum(), rel=0.01)
    assert model.distrusted_rows_.empty


@pytest.mark.parametrize("method", ["predict", "predict_interval", "predict_quantiles"])
def test_results_are_proportional_to_exposure(model, method):
    predict = getattr(model, method)
    expected = 2 * predict(NEW)
    assert_allclose(predict(NEW.assign(years=2 * NEW["years"])), expected)
    assert_allclose(predict(NEW[["risk"]], exposure=2 * NEW["years"]), expected)
    assert not predict(NEW, exposure=0).any()


def test_values_are_equivalent_to_a_column_name(model):
    from_values = fit_model(TABLE.drop(columns="years"), TABLE["years"].to_numpy())
    assert_allclose(from_values.predict(NEW, exposure=NEW["years"]), model.predict(NEW))
    assert_allclose(from_values.predict(NEW), model.predict(NEW, exposure=1))


def test_exposure_is_saved_and_exported(model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    save(model, tmp_path / "model.steady")
    pd.testing.assert_frame_equal(load(tmp_path / "model.steady").answer(NEW), model.answer(NEW))
    to_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    inputs = {name: NEW[name].to_numpy() for name in ("risk", "years")}
    outputs = np.column_stack(session.run(["prediction", "lower", "upper"], inputs))
    assert_allclose(outputs, model.answer(NEW).iloc[:, :3], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("value", [-0.5, np.nan, np.inf])
def test_invalid_exposure_names_the_value_and_row(model, value):
    table = NEW.assign(years=NEW["years"].mask(NEW.index == 7, value))
    for call in model.predict, fit_model:
        with pytest.raises(InputError, match=f"exposure is {value} at row 7"):
            call(table)


def test_a_claim_without_exposure_is_rejected():
    row = TABLE["claims"].idxmax()
    with pytest.raises(InputError, match=f"exposure is 0 at row {row}"):
        fit_model(TABLE.assign(years=TABLE["years"].mask(TABLE.index == row, 0)))


def test_missing_or_unexpected_exposure_is_rejected(model):
    with pytest.raises(InputError, match="years"):
        model.predict(NEW[["risk"]])
    with pytest.raises(InputError, match="fitted without exposure"):
        fit_model(NEW, None).predict(NEW, exposure=1)
