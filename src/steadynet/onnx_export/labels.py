"""The class labels and the outputs of an exported classifier."""

from typing import Any

import numpy as np

from steadynet.onnx_export.tracing import GraphOutput


def convert_class_labels(classes: np.ndarray) -> np.ndarray:
    """Return `classes` as bool, int64 or float64 where that is lossless, and otherwise as str."""
    kind = classes.dtype.kind
    if kind == "b":
        return classes
    if kind == "f":
        return classes.astype(np.float64)
    if kind == "i" or (kind == "u" and classes.max() < 2**63):
        return classes.astype(np.int64)
    return np.array([str(label) for label in classes], object)


def make_classifier_outputs(
    classes: np.ndarray, probabilities: Any, class_indices: Any
) -> dict[str, GraphOutput]:
    return {
        "prediction": GraphOutput(class_indices.gather(convert_class_labels(classes))),
        "probabilities": GraphOutput(probabilities, (len(classes),)),
    }
