"""Files in a released format must keep loading. Add fixtures here, and never rewrite one.

The models were fitted at commit cfa0ac0 on generated house sales, with narrow layers to keep the
files small. `NAME.csv` holds the outputs of `NAME.steady` for houses.csv or sales.csv.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadynet import load, read_table, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FIXTURES = Path(__file__).parent / "fixtures" / "version-1"
# Another processor may sum float32 products in another order.
TOLERANCE = {"rtol": 1e-4, "atol": 1e-6}


@pytest.fixture(params=["as released", "saved again"])
def load_fixture(request, tmp_path):
    """Return a function that loads a model and its expected outputs by name."""

    def load_model_and_outputs(name):
        model = load(FIXTURES / f"{name}.steady")
        if request.param == "saved again":
            save(model, tmp_path / "migrated.steady")
            model = load(tmp_path / "migrated.steady")
        return model, pd.read_csv(FIXTURES / f"{name}.csv")

    return load_model_and_outputs


@pytest.fixture(scope="module")
def sales():
    return pd.read_csv(FIXTURES / "sales.csv", parse_dates=["sold"])


@pytest.mark.parametrize(
    "name", ["steady_regressor", "steady_classifier", "mlp_regressor", "mlp_classifier"]
)
def test_format_1_model_reads_a_file_and_predicts_its_stored_outputs(name, load_fixture):
    X = read_table(FIXTURES / "houses.csv", like=load(FIXTURES / "steady_regressor.steady"))
    model, expected = load_fixture(name)
    if name == "steady_regressor":
        actual = model.answer(X)[expected.columns]
    elif name == "mlp_regressor":
        actual = np.column_stack(model.predict(X, return_std=True))
    else:
        actual = model.predict_proba(X)
        assert model.classes_.tolist() == expected.columns.tolist()
    assert_allclose(actual, expected, **TOLERANCE)


@pytest.mark.parametrize(
    "name", ["dirty_regressor", "unscreened_regressor", "noisy_classifier", "array_classifier"]
)
def test_format_1_steady_model_gives_its_stored_answers(name, sales, load_fixture):
    """These cover timestamps, 300 categories, missing cells, sentinel values and label noise."""
    model, expected = load_fixture(name)
    X, y = sales, sales["size" if name == "noisy_classifier" else "price"]
    if name == "array_classifier":
        X, y = sales[["area_m2", "plot_m2", "heating_kwh"]].to_numpy(), y > 5e5
    actual = model.answer(X)
    outputs = expected.columns.drop(["warning", "flagged_target"])
    # The current policy on unusual values applies to the rows that were answered with a warning.
    rows = ~expected["warning"]
    assert rows.sum() > 50
    assert_allclose(
        actual.loc[rows, outputs].astype(float),
        expected.loc[rows, outputs].astype(float),
        **TOLERANCE,
    )
    assert np.isfinite(actual[outputs].astype(float)).all(axis=None)
    assert_array_equal(actual["warning"] != "", expected["warning"])
    assert_array_equal(model.flag_targets(X, y)[rows], expected["flagged_target"][rows])


@pytest.mark.parametrize(
    ("name", "method"),
    [("stacked_mlp_regressor", "predict"), ("multilabel_mlp_classifier", "predict_proba")],
)
def test_format_1_mlp_with_a_coder_predicts_its_stored_outputs(name, method, sales, load_fixture):
    model, expected = load_fixture(name)
    assert_allclose(getattr(model, method)(sales), expected, **TOLERANCE)
