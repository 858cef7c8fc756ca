"""Parity of each stage's exporter with its NumPy `transform`.

The tests are parametrized over `STAGE_TYPES`. A new stage needs training data in `sample_data.py`
or in `text_table` that makes `fit` include it.
"""

import importlib
import pkgutil
from copy import deepcopy
from dataclasses import fields, replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_export.sample_data import TEST

from steadynet import SteadyRegressor
from steadynet.ensemble import stages
from steadynet.ensemble.stages import STAGE_TYPES
from steadynet.ensemble.stages.base import FeatureBatch, Stage
from steadynet.ensemble.stages.outlier_imputation import OutlierImputer
from steadynet.ensemble.stages.text_encoding import TextEncodingStage
from steadynet.onnx_export.stages import STAGE_EXPORTERS, export_stage
from steadynet.onnx_export.tracing import Graph, GraphOutput

parametrize_stage_types = pytest.mark.parametrize(
    "stage_type", STAGE_TYPES, ids=lambda stage_type: stage_type.__name__
)


@pytest.fixture(scope="module")
def text_table():
    """TEST with a text column and a second date column."""
    delays = np.arange(len(TEST)) % 30
    notes = [f"Listed for {delay} days" for delay in delays]
    listed = pd.Timestamp("2020-01-01") + pd.to_timedelta(delays, "D")
    return TEST.assign(note=notes, listed=listed, delay=delays)


@pytest.fixture(scope="module")
def text_regressor(text_table):
    model = SteadyRegressor(effort="fast", screen=False, roles={"note": "text"}, n_jobs=1)
    return model.fit(text_table[["sold", "listed", "note", "delay"]], "delay")


@pytest.fixture
def stage_and_input(regressor, text_regressor, text_table, stage_type):
    has_stage = regressor.preprocessor_.get_stage(stage_type) is not None
    model, table = (regressor, TEST) if has_stage else (text_regressor, text_table)
    stage = model.preprocessor_.get_stage(stage_type)
    return stage, compute_stage_input(model.preprocessor_, stage, table)


def get_arrays(batch):
    """Return the array or tensor fields of `batch` by name."""
    values = {field.name: getattr(batch, field.name) for field in fields(batch)}
    return {name: value for name, value in values.items() if hasattr(value, "dtype")}


def compute_stage_input(preprocessor, stage, table=TEST):
    """Return `table`, ten rows with out-of-range dates, after the stages before `stage`."""
    table = table.copy()
    table.loc[:9, "sold"] = pd.Timestamp("2200-01-01")
    features = preprocessor.schema.extract(table)
    # The exported schema produces int64 codes.
    codes = features.categorical_features.astype(np.int64)
    texts = features.texts if preprocessor.schema.text_columns else None
    batch = FeatureBatch.from_arrays(features.numeric_features, codes, texts)
    for preceding_stage in preprocessor.stages:
        if preceding_stage is stage:
            break
        batch = preceding_stage.transform(batch)
    return batch


def assert_parity(stage, batch):
    """Assert that the graph of `stage` alone computes every array of `stage.transform(batch)`."""
    expected = get_arrays(stage.transform(batch))
    feeds = {f"input_{name}": array for name, array in get_arrays(batch).items()}
    graph = Graph(list(expected))
    input_tensors = {
        name: graph.add_input(f"input_{name}", array.dtype, "", array.shape[1:])
        for name, array in get_arrays(batch).items()
    }
    output_tensors = get_arrays(export_stage(stage, replace(batch, **input_tensors)))
    assert list(output_tensors) == list(expected)
    outputs = {
        name: GraphOutput(tensor, expected[name].shape[1:])
        for name, tensor in output_tensors.items()
    }
    session = onnxruntime.InferenceSession(graph.build_model(outputs, {}).SerializeToString())
    for name, actual in zip(outputs, session.run(None, feeds), strict=True):
        assert actual.dtype == expected[name].dtype, name
        if actual.dtype == np.float32:
            # np.interp and the graph order their operations differently: one float32 rounding.
            # A predicted scale comes from float32 products, which it also sums in another order.
            tolerance = 1e-4 if name == "uncertainty" else 2e-7
            assert_allclose(actual, expected[name], rtol=tolerance, err_msg=name)
        elif actual.dtype == np.float64 and isinstance(stage, TextEncodingStage):
            # The projections of n-grams are float32 sums.
            assert_allclose(actual, expected[name], rtol=1e-5, atol=1e-5, err_msg=name)
        elif actual.dtype == np.float64:
            # The graph sums a row in another order.
            assert_allclose(actual, expected[name], rtol=1e-14, err_msg=name)
        else:
            assert_array_equal(actual, expected[name], err_msg=name)


def test_every_stage_is_registered_and_has_an_exporter():
    for module in pkgutil.iter_modules(stages.__path__):
        importlib.import_module(f"{stages.__name__}.{module.name}")
    assert set(Stage.__subclasses__()) == set(STAGE_TYPES)
    assert set(STAGE_EXPORTERS) == set(STAGE_TYPES)


@parametrize_stage_types
def test_exporter_matches_transform(stage_and_input):
    assert_parity(*stage_and_input)


@parametrize_stage_types
def test_transform_changes_the_batch_without_modifying_its_input(stage_and_input):
    stage, batch = stage_and_input
    original = deepcopy(get_arrays(batch))
    transformed = get_arrays(stage.transform(batch))
    np.testing.assert_equal(get_arrays(batch), original)
    # An identity transform would make the parity test vacuous.
    with pytest.raises(AssertionError):
        np.testing.assert_equal(transformed, original)


@pytest.mark.parametrize(
    "changes",
    [{"numeric_threshold": 3.0}, {"categorical_threshold": -3.0}, {"max_imputation_scale": 0.0}],
)
def test_imputer_thresholds_apply_to_transform_and_exporter(regressor, changes):
    imputer = regressor.preprocessor_.get_stage(OutlierImputer)
    model = imputer.screen.error_model
    model = replace(model, error_fractions=np.ones_like(model.error_fractions))
    batch = compute_stage_input(regressor.preprocessor_, imputer)
    imputer = replace(imputer, screen=replace(imputer.screen, error_model=model))
    modified_imputer = replace(imputer, **changes)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(
            get_arrays(modified_imputer.transform(batch)), get_arrays(imputer.transform(batch))
        )
    assert_parity(modified_imputer, batch)
