"""Export of `MLPRegressor` and `MLPClassifier`."""

from typing import Any

import numpy as np

from steadynet.engine.stacking import aggregate_predictions
from steadynet.onnx_export.labels import make_classifier_outputs
from steadynet.onnx_export.networks import (
    compute_dense_outputs,
    compute_max_batch_size,
    get_max_layer_width,
)
from steadynet.onnx_export.schema import add_numeric_inputs, extract_features
from steadynet.onnx_export.tracing import Graph, GraphOutput
from steadynet.preprocessing.column_coder import ColumnCoder
from steadynet.tables.schema.schema import UNKNOWN


def export_mlp_regressor(graph: Graph, model: Any) -> dict[str, GraphOutput]:
    """Export `MLPRegressor.predict`, with "std" if the loss has a finite variance."""
    objective = model.objective_
    n_outputs = objective.n_outputs
    outputs = _export_networks(graph, model)
    tensors = {"prediction": objective.decode_predictions(outputs[:, :n_outputs])}
    if objective.loss == "gaussian":
        tensors["std"] = objective.decode_scales(outputs[:, n_outputs:])
    elif objective.loss == "student_t" and objective.loss_parameter > 2:
        degrees_of_freedom = objective.loss_parameter
        std_per_scale = (degrees_of_freedom / (degrees_of_freedom - 2)) ** 0.5
        tensors["std"] = objective.decode_scales(outputs[:, n_outputs:]) * std_per_scale
    if n_outputs == 1:
        return {name: GraphOutput(tensor[:, 0]) for name, tensor in tensors.items()}
    return {name: GraphOutput(tensor, (n_outputs,)) for name, tensor in tensors.items()}


def export_mlp_classifier(graph: Graph, model: Any) -> dict[str, GraphOutput]:
    """Export `MLPClassifier.predict` and `predict_proba`."""
    classes = model.classes_
    outputs = _export_networks(graph, model)
    if model.objective_.label_type == "multilabel":
        indicators = (outputs > model.threshold).astype(np.int64)
        return {
            "prediction": GraphOutput(indicators, (len(classes),)),
            "probabilities": GraphOutput(outputs, (len(classes),)),
        }
    if len(classes) == 2:
        class_indices = (outputs[:, 0] > model.threshold).astype(np.int64)
        return make_classifier_outputs(classes, np.hstack([1 - outputs, outputs]), class_indices)
    positive_outputs = outputs + np.finfo(np.float64).tiny
    probabilities = positive_outputs / positive_outputs.sum(axis=1, keepdims=True)
    return make_classifier_outputs(classes, probabilities, probabilities.argmax(axis=1))


def _export_networks(graph: Graph, model: Any) -> Any:
    """Return the networks' aggregated outputs, after the output activation."""
    coder = model.coder_
    networks = model.networks_

    def predict_batch(*matrices: Any) -> Any:
        X = _export_column_coder(coder, *matrices) if coder else matrices[0]
        X = _check_finite(X.astype(np.float32))
        predictions = []
        for network in networks:
            outputs = _check_finite(compute_dense_outputs(network, X))
            predictions.append(model.objective_.apply_output_activation(outputs))
        if model.blend == "median":
            return _compute_median(predictions)
        return aggregate_predictions(predictions, model.member_weights_)

    if coder:
        features = extract_features(graph, coder.schema_)
        matrices = [features.numeric_features, features.categorical_features, features.is_infinite]
    else:
        columns = getattr(model, "feature_names_in_", range(model.n_features_in_))
        matrices = [add_numeric_inputs(graph, columns)]
    elements_per_row = max(get_max_layer_width(networks), networks[0].sizes[0])
    return graph.map_batches(predict_batch, matrices, compute_max_batch_size(elements_per_row))


def _export_column_coder(
    coder: ColumnCoder, numeric_features: Any, categorical_features: Any, is_infinite: Any
) -> Any:
    """Export `ColumnCoder.transform`."""
    if coder.beyond == "reject":
        is_out_of_range = (numeric_features < coder.data_min_) | (
            numeric_features > coder.data_max_
        )
        is_invalid = np.hstack([is_infinite | is_out_of_range, categorical_features == UNKNOWN])
        numeric_features = _check_rows(numeric_features, is_invalid, "beyond training")
    elif coder.beyond == "clamp":
        numeric_features = np.clip(numeric_features, coder.data_min_, coder.data_max_)
    imputed = np.where(np.isnan(numeric_features), coder.fill_values_, numeric_features)
    scaled = (imputed - coder.center_) / coder.scale_
    one_hot_blocks = [
        categorical_features[:, [feature_index]] == np.arange(width)
        for feature_index, width in enumerate(np.diff(coder.get_one_hot_offsets()))
    ]
    return np.hstack([scaled, *one_hot_blocks])


def _check_finite(values: Any) -> Any:
    return _check_rows(values, ~(np.abs(values) < np.inf), "missing, infinite or too large")


def _check_rows(values: Any, is_invalid: Any, reason: str) -> Any:
    """Return `values`, and make the graph fail at run time if any of `is_invalid` is true.

    ONNX has no assertion, so this adds a Gather whose index is out of bounds for an invalid row.
    The runtime's error quotes the name of the node, which holds `reason`.
    """
    invalid_counts = is_invalid.astype(np.float32).sum(axis=1, keepdims=True).astype(np.int64)
    node_name = f"refused: a value is {reason} ({invalid_counts.name})"
    zeros = values.graph.add_node(
        "Gather", values.dtype, np.zeros(1, values.dtype), invalid_counts, name=node_name
    )
    return values + zeros


def _compute_median(predictions: list[Any]) -> Any:
    n_members = len(predictions)
    stacked: Any = np.hstack([prediction[:, None] for prediction in predictions])
    ordered = stacked.apply_operator("TopK", [n_members], axis=1)
    return (ordered[:, (n_members - 1) // 2] + ordered[:, n_members // 2]) / 2
