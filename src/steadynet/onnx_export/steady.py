"""Export of `SteadyRegressor` and `SteadyClassifier`.

The functions of `ensemble.prediction` are traced on members whose networks are symbolic.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steadynet.ensemble.decision_threshold import select_class_indices
from steadynet.ensemble.prediction import (
    predict_mean_and_interval,
    predict_quantile_values,
    predict_weighted_probabilities,
)
from steadynet.ensemble.preprocessor import FeaturePreprocessor
from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.onnx_export.labels import make_classifier_outputs
from steadynet.onnx_export.networks import (
    SymbolicInputs,
    SymbolicNetwork,
    compute_max_batch_size,
    get_max_layer_width,
)
from steadynet.onnx_export.schema import extract_features
from steadynet.onnx_export.stages import export_stage, make_symbolic_batch
from steadynet.onnx_export.tracing import Graph, GraphOutput


class _SymbolicPredictionInputs(SymbolicInputs):
    """The counterpart of `PredictionInputs`."""

    def __init__(self, preprocessor: FeaturePreprocessor, batch: FeatureBatch) -> None:
        super().__init__(preprocessor.layout, batch.coordinates)
        self.batch = batch
        self.limits = preprocessor.encoder.limits


class _ExportedPath(NamedTuple):
    predictions: Any
    is_replaced: GraphOutput


def list_input_columns(model: Any) -> list[Hashable]:
    """Return the columns of the output "replaced": those that `model` uses, in training order."""
    source_columns = set(model.schema_.source_columns)
    return [column for column in model.schema_.columns if column in source_columns]


def export_steady_regressor(
    graph: Graph, model: Any, coverage: float, levels: np.ndarray
) -> dict[str, GraphOutput]:
    members = _use_symbolic_networks(model.members_)
    networks: list[Any] = [SymbolicNetwork(network) for network in model.intervals_.networks]
    intervals = replace(model.intervals_, networks=networks)

    def predict(inputs: Any) -> Any:
        arguments = inputs, members, model.min_prediction_, intervals
        outputs = predict_mean_and_interval(*arguments, coverage)
        if len(levels):
            outputs = np.hstack([outputs, predict_quantile_values(*arguments, levels)])
        return outputs

    path = _export_prediction_path(graph, model, predict)
    if model.uses_exposure_:
        name = "exposure" if model.exposure_column_ is None else str(model.exposure_column_)
        exposure = graph.add_input(name, np.float64, "The exposure; a negative one gives NaN.")
        exposure = np.where(exposure >= 0, exposure, np.nan)
        path = path._replace(predictions=path.predictions * exposure[:, None])
    outputs = {
        "prediction": GraphOutput(path.predictions[:, 0]),
        "lower": GraphOutput(path.predictions[:, 1]),
        "upper": GraphOutput(path.predictions[:, 2]),
        "replaced": path.is_replaced,
    }
    if len(levels):
        outputs["quantiles"] = GraphOutput(path.predictions[:, 3:], (len(levels),))
    return outputs


def export_steady_classifier(graph: Graph, model: Any) -> dict[str, GraphOutput]:
    predict = partial(
        predict_weighted_probabilities,
        members=_use_symbolic_networks(model.members_),
        inverse_temperature=model.inverse_temperature_,
        class_weight=model.class_weight_,
    )
    path = _export_prediction_path(graph, model, predict)
    probabilities = path.predictions
    class_indices = select_class_indices(probabilities, model.decision_threshold_)
    outputs = make_classifier_outputs(model.classes_, probabilities, class_indices)
    return outputs | {"replaced": path.is_replaced}


def _use_symbolic_networks(members: list[Any]) -> list[Any]:
    return [replace(member, network=SymbolicNetwork(member.network)) for member in members]


def _export_prediction_path(
    graph: Graph, model: Any, predict: Callable[[Any], Any]
) -> _ExportedPath:
    """Export `Schema.extract` and `predict_in_batches`."""
    preprocessor = model.preprocessor_
    n_numeric_features = len(preprocessor.schema.numeric_features)
    input_columns = list_input_columns(model)
    column_indices = list(map(input_columns.index, preprocessor.schema.source_columns))
    feature_to_column = np.eye(len(input_columns))[column_indices]

    def predict_batch(numeric_features: Any, categorical_features: Any, texts: Any = None) -> Any:
        batch = make_symbolic_batch(
            numeric_features, categorical_features, n_numeric_features, texts
        )
        for stage in preprocessor.select_stages(screen=model.screen):
            batch = export_stage(stage, batch)
        is_numeric_replaced = batch.is_outlier[:, :n_numeric_features] | batch.is_sentinel
        is_replaced = np.hstack([is_numeric_replaced, batch.is_outlier[:, n_numeric_features:]])
        predictions = predict(_SymbolicPredictionInputs(preprocessor, batch))
        # A loop has one output, so the counts of replaced features precede the predictions.
        return np.hstack([is_replaced @ feature_to_column, predictions])

    features = extract_features(graph, preprocessor.schema)
    matrices = [features.numeric_features, features.categorical_features]
    if features.texts:
        matrices.append(np.hstack(features.texts))
    # The largest tensor holds two embedding vectors per column.
    n_columns = len(preprocessor.layout.embedding_counts)
    layer_width = get_max_layer_width(member.network for member in model.members_)
    outputs = graph.map_batches(
        predict_batch,
        matrices,
        compute_max_batch_size(2 * n_columns * layer_width),
    )
    n_inputs = len(input_columns)
    return _ExportedPath(outputs[:, n_inputs:], GraphOutput(outputs[:, :n_inputs] > 0, (n_inputs,)))
