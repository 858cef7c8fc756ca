import json
import sys
import warnings

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from onnx_export.sample_data import TEST, TRAIN
from sklearn.linear_model import Ridge

from steadynet import (
    InputError,
    MLPClassifier,
    MLPRegressor,
    SteadyClassifier,
    SteadyRegressor,
    to_onnx,
)
from steadynet.engine.kernels.records import ACTIVATIONS
from steadynet.ensemble.stages.sentinel_masking import SentinelMasker
from steadynet.ensemble.stages.target_encoding import TargetEncodingStage
from steadynet.onnx_export.schema import extract_features
from steadynet.onnx_export.tracing import Graph, GraphOutput
from steadynet.tables.generated import houses
from steadynet.tables.schema.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run_session(session, X):
    """Return the outputs by name, with inputs converted as docs/model-file.md specifies."""
    feeds = {}
    for graph_input in session.get_inputs():
        cells = X[graph_input.name] if isinstance(X, pd.DataFrame) else X
        if graph_input.type == "tensor(string)":
            feeds[graph_input.name] = cells.to_numpy(object)
        elif cells.dtype.kind == "M":
            feeds[graph_input.name] = ((cells - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
        else:
            feeds[graph_input.name] = np.asarray(cells, np.float64)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


@pytest.fixture
def export_session(tmp_path):
    def create_session(model, **options):
        to_onnx(model, tmp_path / "model.onnx", **options)
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        return onnxruntime.InferenceSession(tmp_path / "model.onnx")

    return create_session


def assert_matches(actual, expected, scale=1.0, rtol=0.0):
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=rtol, atol=1e-4 * scale)


def test_regressor_predictions_and_intervals_match_on_corrupted_rows(regressor, export_session):
    preprocessor = regressor.preprocessor_
    assert preprocessor.get_stage(TargetEncodingStage).encodings
    assert -9999 in preprocessor.get_stage(SentinelMasker).sentinel_values
    answers = regressor.answer(TEST, coverage=0.8)
    assert answers["warning"].str.contains("looks wrong").sum() > 100
    outputs = run_session(export_session(regressor, coverage=0.8), TEST)
    assert list(outputs) == ["prediction", "lower", "upper", "replaced"]
    for name in "prediction", "lower", "upper":
        assert_matches(outputs[name], answers[name].to_numpy(), TRAIN["price"].std())


def test_quantiles_match(regressor, export_session):
    session = export_session(regressor, quantiles=[0.1, 0.5, 0.9])
    expected = regressor.predict_quantiles(TEST, [0.1, 0.5, 0.9])
    assert_matches(run_session(session, TEST)["quantiles"], expected, TRAIN["price"].std())
    assert session.get_modelmeta().custom_metadata_map["quantiles"] == "[0.1, 0.5, 0.9]"


def test_replaced_output_marks_sentinel_values_and_errors(regressor, export_session):
    rows = houses(50, seed=5).assign(street="Street 1").astype({"heating_kwh": float})
    rows.loc[3, "heating_kwh"] = -9999
    rows.loc[8, "area_m2"] *= 1000
    session = export_session(regressor)
    columns = json.loads(session.get_modelmeta().custom_metadata_map["replaced"])
    assert columns == [graph_input.name for graph_input in session.get_inputs()]
    is_replaced = pd.DataFrame(run_session(session, rows)["replaced"], columns=columns)
    assert is_replaced.loc[3, "heating_kwh"] and is_replaced.loc[8, "area_m2"]
    warning_texts = regressor.answer(rows)["warning"]
    for row, index in np.argwhere(is_replaced):
        assert columns[index] in warning_texts[row]


def test_declared_sentinels_and_bounds_match_float32_cells(export_session):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.uniform(0, 0.1, 300), "b": rng.normal(size=300)})
    options = {"missing_codes": [-999.9, 1e30], "valid_ranges": {"a": (0, 0.1)}}
    model = SteadyRegressor(effort="fast", screen=False, **options)
    model.fit(table, 30 * table["a"] + table["b"])
    rows = pd.DataFrame({"a": [0.1, 0.05, 0.05], "b": [0, -999.9, 1e30]}, dtype=np.float32)
    predictions = run_session(export_session(model), rows)["prediction"]
    assert_matches(predictions, model.predict(rows), 1.0)


def test_inputs_are_the_used_columns_in_order(regressor, export_session):
    inputs = {
        graph_input.name: graph_input.type for graph_input in export_session(regressor).get_inputs()
    }
    assert list(inputs) == [name for name in TRAIN if name not in ("sale_id", "price")]
    assert [name for name in inputs if inputs[name] != "tensor(double)"] == ["district", "street"]


@pytest.mark.parametrize("n_rows", [0, 1, 2, 997])
def test_predictions_match_for_any_row_count(regressor, export_session, n_rows):
    outputs = run_session(export_session(regressor), TEST[:n_rows])["prediction"]
    assert_matches(outputs, regressor.predict(TEST)[:n_rows], TRAIN["price"].std())


def test_classifier_matches_with_class_weights_and_calibration(export_session):
    table = TRAIN.assign(district=houses(700)["district"])
    model = SteadyClassifier(effort="fast", class_weight="balanced").fit(table, "district")
    session = export_session(model)
    outputs = run_session(session, TEST)
    assert_matches(outputs["probabilities"], model.predict_proba(TEST))
    assert_array_equal(outputs["prediction"], model.predict(TEST))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [*model.classes_]


@pytest.mark.parametrize(
    ("columns", "screen"),
    [
        (["district"], True),
        (["area_m2"], True),
        (["sold", "street"], True),
        (["area_m2", "plot_m2", "district"], False),
    ],
)
def test_predictions_match_for_single_feature_types_and_screen_false(
    export_session, columns, screen
):
    model = SteadyRegressor(effort="fast", screen=screen).fit(TRAIN[columns], TRAIN["price"])
    outputs = run_session(export_session(model), TEST)["prediction"]
    assert_matches(outputs, model.predict(TEST), TRAIN["price"].std())


def test_wide_array_has_one_input_and_masks_several_columns_per_pass(export_session):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3)) @ rng.normal(size=(3, 40)) + 0.1 * rng.normal(size=(600, 40))
    y = X[:, 0] - X[:, 35]
    X[rng.random(X.shape) < 0.02] *= 10
    model = SteadyRegressor(effort="fast").fit(X[:300], y[:300])
    session = export_session(model)
    assert [(graph_input.name, graph_input.shape) for graph_input in session.get_inputs()] == [
        ("X", ["rows", 40])
    ]
    assert_matches(run_session(session, X)["prediction"], model.predict(X), y.std())


def encode_with_graph_and_schema(categories, cells, **options):
    """Return the codes of `cells` from the exported graph and from `Schema.extract`."""
    schema = Schema.learn(pd.DataFrame({"c": categories}), roles={"c": "category"}, **options)
    table = pd.DataFrame({"c": cells})
    graph = Graph(["codes"])
    codes = extract_features(graph, schema).categorical_features
    model = graph.build_model({"codes": GraphOutput(codes, (1,))}, {})
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return run_session(session, table)["codes"], schema.extract(table).categorical_features


def test_categories_match_in_any_case_padding_and_spelling():
    categories = [
        "Straße",
        "İzmir",
        "ΟΔΟΣ",
        "it's",
        "a-b",
        "1",
        "0",
        "-2.5",
        "a.b",
        "(x|",
        "ﬁn",
        "a\nb",
    ]
    cells = [
        *(*categories, "STRASSE", "οδος", "\xa0IT\u2019S\t", "A\u2013B", "+01.0", "TRUE", "false"),
        *("-0.0", "-02.50", "2.5", "10", "axb", "x", "", " ", "?", None, "N/K", "a - b", "FIN"),
    ]
    assert_array_equal(*encode_with_graph_and_schema(categories, cells, missing_codes=["n/k"]))


@given(st.lists(st.text("aAsS01.+- ?'\u2019éÉ\\[*\n", max_size=4), min_size=30, max_size=60))
def test_category_matching_equals_schema_extract(texts):
    assert_array_equal(
        *encode_with_graph_and_schema(["word", *texts[::2]], [*texts, *map(str.swapcase, texts)])
    )


def test_thousands_of_long_categories_match():
    categories = [f"Länge {number} " * 8 for number in range(3000)]
    assert_array_equal(
        *encode_with_graph_and_schema(categories, [*map(str.upper, categories), "other"])
    )


def test_numeric_categories_match():
    cells = [3, -1.5, 1e-5, 0, -0.0, 99, 4, 1e9, -7, np.nan, np.inf]
    assert_array_equal(
        *encode_with_graph_and_schema([3, 3, -1.5, 1e-5, 0], cells, missing_codes=[99])
    )


def test_reserved_and_empty_column_names_get_a_suffix(export_session):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["prediction", "", "é"])
    model = MLPRegressor(max_iter=2, random_state=0).fit(X, X["é"])
    outputs = run_session(export_session(model), X.set_axis(["prediction_", "_", "é"], axis=1))
    assert_matches(outputs["prediction"], model.predict(X))


@pytest.mark.parametrize(
    "options",
    [
        {"hidden_layer_sizes": [12] * len(ACTIVATIONS), "activation": ACTIVATIONS},
        {"hidden_layer_sizes": (), "scaling": "minmax", "output_activation": "logistic"},
        {"loss": "gaussian", "committee": 4, "blend": "median", "output_activation": "softplus"},
        {"loss": "student_t", "committee": 2, "blend": "stack", "n_folds": 2},
        {"loss": "poisson", "committee": [{}, {"activation": "tanh"}]},
        {"output_activation": "relu", "committee": 3, "blend": "median"},
    ],
)
@pytest.mark.parametrize("targets", ["price", ["price", "sale_id"]])
def test_mlp_regressor_predictions_match(export_session, options, targets):
    options = {"scaling": "robust", "beyond": "clamp", "scale_target": True, **options}
    X = TRAIN.drop(columns=["price", "sale_id"])
    y = TRAIN[targets].to_numpy()
    model = MLPRegressor(max_iter=5, random_state=0, **options).fit(X, y)
    outputs = run_session(export_session(model), TEST)
    scale = y.std(axis=0)
    # An exponential output can be thousands of standard deviations, beyond float32's resolution.
    assert_matches(outputs["prediction"] / scale, model.predict(TEST) / scale, rtol=1e-5)
    if options.get("loss") in ("gaussian", "student_t"):
        standard_deviations = model.predict(TEST, return_std=True)[1]
        assert_matches(outputs["std"] / scale, standard_deviations / scale, rtol=1e-5)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([False, True], {"threshold": 0.4}),
        (["a", "b", "c"], {"committee": 3, "blend": "median"}),
        (np.array([3, 5, 9], np.uint8), {"loss": "squared_error"}),
        ([[0, 1], [1, 1], [0, 0]], {}),
    ],
)
def test_mlp_classifier_predictions_match(export_session, labels, options):
    X = np.random.default_rng(0).normal(size=(200, 4))
    y = np.array(labels)[X[:, : len(labels)].argmax(axis=1)]
    model = MLPClassifier(max_iter=20, random_state=0, **options).fit(X, y)
    outputs = run_session(export_session(model), X)
    assert_matches(outputs["probabilities"], model.predict_proba(X))
    assert outputs["prediction"].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("beyond", "value"), [("pass", np.nan), ("pass", 1e300), ("reject", 9.0), ("reject", np.inf)]
)
def test_graph_fails_on_rows_that_predict_rejects(export_session, beyond, value):
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = MLPRegressor(max_iter=2, beyond=beyond, random_state=0).fit(X, X[:, 0])
    session = export_session(model)
    assert_matches(run_session(session, X)["prediction"], model.predict(X))
    X[7, 1] = value
    with pytest.raises(InputError), warnings.catch_warnings(action="ignore"):
        model.predict(X)
    with pytest.raises(Exception, match="refused: a value is"):
        run_session(session, X)


def test_invalid_arguments_write_no_file(regressor, tmp_path):
    with pytest.raises(InputError, match="Ridge cannot be"):
        to_onnx(Ridge(), tmp_path / "m.onnx")
    with pytest.raises(InputError, match="coverage"):
        to_onnx(regressor, tmp_path / "m.onnx", coverage=90)
    assert not list(tmp_path.iterdir())


def test_missing_extra_is_named_in_the_error(regressor, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match=r"pip install '\.\[onnx\]'"):
        to_onnx(regressor, tmp_path / "m.onnx")
