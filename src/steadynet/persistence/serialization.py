"""Convert a fitted model to JSON values and named arrays, and back. See docs/model-file.md.

A value that JSON cannot represent is an object with one key: a tag of `RECORD_TYPES` or
`VALUE_TYPES`, or "array". Nothing else can be built from a file.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from steadynet.exceptions import InputError
from steadynet.persistence.records import RECORD_TYPES, get_record_type
from steadynet.persistence.value_types import VALUE_TYPES


def encode_value(
    value: Any, arrays: dict[str, np.ndarray], path: str, stringify_unknown: bool = False
) -> Any:
    """Return `value` in strict JSON types, and add its numeric arrays to `arrays`.

    `path` is the value's dotted location in the model, from which arrays are named. With
    `stringify_unknown`, a value of an unsupported type is stored as a string.
    """
    if value is None or type(value) in (bool, int, str, np.str_):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [
            encode_value(item, arrays, f"{path}.{index}", stringify_unknown)
            for index, item in enumerate(value)
        ]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufMm":
        # safetensors writes an array's buffer without regard to strides, and has no date types.
        tensor = value.view(np.int64) if value.dtype.kind in "Mm" else value
        arrays[path] = np.asarray(tensor, order="C")
        return {"array": [path, value.dtype.name]}
    if record_type := get_record_type(value):
        fields = {
            key: encode_value(item, arrays, f"{path}.{key}")
            for key, item in record_type.read_values(value).items()
        }
        return {record_type.tag: fields}
    for tag, value_type in VALUE_TYPES.items():
        if isinstance(value, value_type.python_type) and not isinstance(value, str):
            # Row labels and cells are only displayed, so a string can replace them.
            stringify_unknown = stringify_unknown or isinstance(value, pd.Index | pd.DataFrame)
            parts = list(value_type.decompose(value))
            return {tag: encode_value(parts, arrays, path, stringify_unknown)}
    if stringify_unknown:
        return str(value)
    raise InputError(
        f"{path} is of type {type(value).__name__}, which a model file cannot hold. Convert it to "
        "a string, a number or a date, and fit again."
    )


def resolve_arrays(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return `node` with each array reference replaced by its array, which leaves `arrays`.

    An array can be referenced only once, so that a small file cannot exhaust the memory.
    """
    if isinstance(node, list):
        return [resolve_arrays(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "array":
        name, dtype_name = content
        array = arrays.pop(name)
        dtype = np.dtype(dtype_name)
        if array.dtype != (np.int64 if dtype.kind in "Mm" else dtype):
            raise ValueError(f"array {name!r} is not of type {dtype}")
        return array.view(dtype)
    if isinstance(content, dict):
        return {tag: {key: resolve_arrays(item, arrays) for key, item in content.items()}}
    return {tag: resolve_arrays(content, arrays)}


def decode_value(node: Any) -> Any:
    """Return the value that `encode_value` described, from a node whose arrays are resolved."""
    if isinstance(node, list):
        return [decode_value(item) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag in VALUE_TYPES:
        return VALUE_TYPES[tag].build(*decode_value(content))
    if tag not in RECORD_TYPES:
        raise ValueError(f"{tag!r} is not a known tag")
    record = RECORD_TYPES[tag].build_record(
        {key: decode_value(item) for key, item in content.items()}
    )
    # An MLP needs arrays from its coders, whatever scikit-learn's global output setting is.
    return record.set_output(transform="default") if tag == "column_coder" else record
