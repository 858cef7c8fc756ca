"""Export of a fitted model as one ONNX graph, from raw columns to predictions."""

import json
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from steadynet.ensemble.base import SteadyModel
from steadynet.ensemble.conformal.intervals import check_quantile_levels
from steadynet.exceptions import InputError
from steadynet.onnx_export.labels import convert_class_labels
from steadynet.onnx_export.mlp import export_mlp_classifier, export_mlp_regressor
from steadynet.onnx_export.steady import (
    export_steady_classifier,
    export_steady_regressor,
    list_input_columns,
)
from steadynet.onnx_export.tracing import Graph, GraphOutput
from steadynet.persistence.disclosure import warn_about_training_values
from steadynet.persistence.model_file import check_exportable
from steadynet.utils.files import FilePath, check_output_paths, write_atomically

OUTPUT_NAMES = ("prediction", "lower", "upper", "std", "probabilities", "quantiles", "replaced")


def to_onnx(model: Any, path: FilePath, *, coverage: float = 0.9, quantiles: Any = None) -> None:
    """Write a fitted Steady or MLP estimator, including its preprocessing, as an ONNX file.

    The graph has one input, of shape (n_rows,), for each column that the model uses: numbers as
    float64, text as strings, and dates as float64 days since 1970. NaN and "" are missing. A model
    fitted on a numeric array has the single input "X". docs/model-file.md lists the outputs.

    Parameters
    ----------
    model : SteadyRegressor, SteadyClassifier, MLPRegressor or MLPClassifier
    path : str or path
    coverage : float, default 0.9
        The coverage of the interval between a SteadyRegressor's outputs "lower" and "upper".
    quantiles : list of float, optional
        Adds a SteadyRegressor's output "quantiles", with one column for each.

    Examples
    --------
    >>> import numpy as np, onnxruntime, tempfile
    >>> from steadynet import MLPRegressor
    >>> model = MLPRegressor(solver="lbfgs", random_state=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     to_onnx(model, f"{directory}/line.onnx")
    ...     session = onnxruntime.InferenceSession(f"{directory}/line.onnx")
    >>> session.run(["prediction"], {"X": np.array([[1.0]])})[0].round(1).tolist()
    [3.0]
    """
    check_exportable(model)
    check_output_paths([path])
    graph = Graph(OUTPUT_NAMES)
    is_steady_regressor = isinstance(model, SteadyModel) and not is_classifier(model)
    if quantiles is not None and not is_steady_regressor:
        raise InputError(f"quantiles needs a SteadyRegressor; got {type(model).__name__}.")
    levels = np.zeros(0) if quantiles is None else check_quantile_levels(quantiles)
    outputs = _export_model(graph, model, coverage, levels)
    metadata = {}
    if len(levels):
        metadata["quantiles"] = json.dumps(levels.tolist())
    if isinstance(model, SteadyModel):
        metadata["replaced"] = json.dumps(list(map(str, list_input_columns(model))))
    if is_classifier(model):
        metadata["classes"] = json.dumps(convert_class_labels(model.classes_).tolist())
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(graph.build_model(outputs, metadata).SerializeToString())
    warn_about_training_values(model, path)


def _export_model(
    graph: Graph, model: Any, coverage: float, levels: np.ndarray
) -> dict[str, GraphOutput]:
    if isinstance(model, SteadyModel):
        if is_classifier(model):
            return export_steady_classifier(graph, model)
        return export_steady_regressor(graph, model, coverage, levels)
    if is_classifier(model):
        return export_mlp_classifier(graph, model)
    return export_mlp_regressor(graph, model)
