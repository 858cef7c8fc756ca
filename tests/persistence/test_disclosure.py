"""Model files and ONNX graphs hold no row label and no value of fewer than five rows."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from steadynet import MLPRegressor, SteadyClassifier, SteadyRegressor, load, save, to_onnx

FIXTURES = Path(__file__).parent / "fixtures" / "version-1"
NUMERIC_COLUMNS = ["phone", "income", "balance", "spend"]


def make_customers(n_rows=600):
    """Every number is unique. Some incomes and targets have a shifted decimal point."""
    rng = np.random.default_rng(0)
    income = rng.lognormal(10, 0.4, n_rows)
    table = pd.DataFrame(
        {
            "phone": rng.integers(4.4e11, 4.5e11, n_rows) + 0.5,
            "income": income,
            "balance": income * rng.lognormal(0, 0.1, n_rows),
            "customer": [f"Person{index // 2:03d}x" for index in range(n_rows)],
            "town": ["Lonelyville"] * 4 + list(rng.choice(["Ayr", "Hull"], n_rows - 4)),
            "spend": income * rng.lognormal(-2, 0.1, n_rows),
        },
        index=[f"user{index}@example.org" for index in range(n_rows)],
    )
    table.iloc[::60, 1] *= 100
    table.iloc[30::60, 5] *= 100
    return table


CUSTOMERS = make_customers()


def assert_no_rare_value(path, arrays):
    content = path.read_bytes().lower()
    for text in b"example.org", b"person0", b"lonelyville":
        assert text not in content
    cells = CUSTOMERS[NUMERIC_COLUMNS].to_numpy().ravel()
    stored = np.concatenate([array.ravel() for array in arrays if array.dtype == np.float64])
    assert len(stored) > 5
    assert not np.isin(stored, cells).any()


def read_stored_arrays(path):
    """Return the tensors of a model file, and the numbers of its JSON document."""
    with safetensors.safe_open(path, "numpy") as file:
        numbers = []
        json.loads(file.metadata()["steadynet"], parse_float=numbers.append)
    return [*safetensors.numpy.load_file(path).values(), np.array(numbers, np.float64)]


@pytest.fixture(scope="module", params=["regressor", "classifier"])
def model(request):
    options = {"effort": "fast", "roles": {"customer": "category"}}
    if request.param == "regressor":
        return SteadyRegressor(**options).fit(CUSTOMERS, "spend")
    return SteadyClassifier(**options).fit(CUSTOMERS, CUSTOMERS["income"].to_numpy() > 2e4)


def test_default_model_file_holds_no_rare_value_and_predicts_the_same(model, tmp_path):
    with warnings.catch_warnings(action="error"):
        save(model, tmp_path / "model")
        loaded = load(tmp_path / "model")
    assert_no_rare_value(tmp_path / "model", read_stored_arrays(tmp_path / "model"))
    assert loaded.answer(CUSTOMERS).equals(model.answer(CUSTOMERS))
    assert hasattr(model, "distrusted_cells_") and not hasattr(loaded, "distrusted_cells_")


def test_onnx_graph_holds_no_rare_value(model, tmp_path):
    to_onnx(model, tmp_path / "model")
    constants = onnx.load(tmp_path / "model").graph.initializer
    assert_no_rare_value(tmp_path / "model", map(onnx.numpy_helper.to_array, constants))


def test_include_training_data_keeps_the_distrusted_lists(model, tmp_path):
    save(model, tmp_path / "model", include_training_data=True)
    loaded = load(tmp_path / "model")
    assert len(model.distrusted_cells_) >= 5
    assert loaded.distrusted_cells_.equals(model.distrusted_cells_)
    assert_array_equal(loaded.distrusted_rows_, model.distrusted_rows_)


def fit_mlp(columns=("phone", "income"), **options):
    with warnings.catch_warnings(action="ignore"):
        mlp = MLPRegressor(hidden_layer_sizes=(2,), max_iter=2, **options)
        # With an odd number of rows, a median is a cell value.
        return mlp.fit(CUSTOMERS[list(columns)][1:], CUSTOMERS["spend"][1:])


@pytest.mark.parametrize("scaling", ["standard", "robust"])
def test_mlp_with_standard_or_robust_scaling_holds_no_rare_value(scaling, tmp_path):
    mlp = fit_mlp(scaling=scaling, scale_target=scaling)
    with warnings.catch_warnings(action="error"):
        save(mlp, tmp_path / "model")
    assert_no_rare_value(tmp_path / "model", read_stored_arrays(tmp_path / "model"))


@pytest.mark.parametrize("write", [save, to_onnx])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scaling": "minmax"}, "minimum and maximum of each numeric column of X"),
        ({"scaling": "standard", "beyond": "clamp"}, "minimum and maximum .* of X"),
        ({"scale_target": "minmax", "scaling": "standard"}, "minimum and maximum .* of y"),
        ({"scaling": "standard", "columns": ["town"]}, "fewer than 5 rows in 'town'"),
    ],
)
def test_mlp_that_cannot_meet_the_rule_warns(write, options, message, tmp_path):
    with pytest.warns(UserWarning, match=f"{re.escape(str(tmp_path))}.* holds .*{message}"):
        write(fit_mlp(**options), tmp_path / "model")


def test_format_1_model_advises_a_refit_and_warns_when_saved_until_it_is_refitted(tmp_path):
    with pytest.warns(UserWarning, match="Refit the model"):
        model = load(FIXTURES / "dirty_regressor.steady")
    assert len(model.distrusted_rows_) > 10
    with pytest.warns(UserWarning, match="as knots.*fewer than 5 rows in 'agent'"):
        save(model, tmp_path / "model")
    model.fit(CUSTOMERS[NUMERIC_COLUMNS], "spend")
    with warnings.catch_warnings(action="error"):
        save(model, tmp_path / "model")
