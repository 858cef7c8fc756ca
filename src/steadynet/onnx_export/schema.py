"""Export of `Schema.extract`: from one graph input per raw column to feature tensors."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from steadynet.onnx_export.categories import (
    has_numeric_categories,
    match_numeric_categories,
    match_text_categories,
)
from steadynet.onnx_export.lookup import pad_rows
from steadynet.onnx_export.tracing import Graph
from steadynet.tables.schema.calendar import compute_calendar_part
from steadynet.tables.schema.float32 import add_float32_values, widen_to_float32
from steadynet.tables.schema.schema import Schema


class FeatureTensors(NamedTuple):
    """The counterparts of `FeatureArrays`, and a mask of the numeric cells that were infinite.

    `texts` has one tensor of shape (n_rows, 1) per text column.
    """

    numeric_features: Any
    categorical_features: Any
    is_infinite: Any
    texts: list[Any]


def add_numeric_inputs(graph: Graph, columns: Sequence[Hashable]) -> Any:
    """Return a float64 matrix from one input per column, or from "X" if they are unnamed."""
    if _are_unnamed(columns):
        return graph.add_input("X", np.float64, "number", (len(columns),))
    inputs = [graph.add_input(str(column), np.float64, "number") for column in columns]
    return np.hstack([values[:, None] for values in inputs])


def extract_features(graph: Graph, schema: Schema) -> FeatureTensors:
    """Add the inputs that `schema` uses, in the training table's order, and convert them."""
    columns = _add_column_inputs(graph, schema)
    # Concat needs at least one input, so both matrices start from one of shape (n_rows, 0).
    n_rows = next(iter(columns.values())).apply_operator("Shape", dtype=np.int64, end=1)
    empty_shape = n_rows.apply_operator("Concat", [0], axis=0)
    empty_matrix = empty_shape.apply_operator("ConstantOfShape", dtype=np.float32)

    numeric_columns = [columns[feature.column] for feature in schema.numeric_features]
    raw_values = np.hstack([empty_matrix.astype(np.float64), *numeric_columns])
    numeric_features = _compute_calendar_parts(schema, _mask_invalid_values(schema, raw_values))

    code_columns = [empty_matrix.astype(np.int64)]
    for feature, lookup in zip(schema.categorical_features, schema.category_lookups, strict=True):
        cells = columns[feature.column]
        if cells.dtype == np.float64:
            code_columns.append(match_numeric_categories(cells, lookup))
        else:
            code_columns.append(match_text_categories(cells, lookup))
    texts = [columns[column] for column in schema.text_columns]
    return FeatureTensors(numeric_features, np.hstack(code_columns), np.isinf(raw_values), texts)


def _are_unnamed(columns: Sequence[Hashable]) -> bool:
    return list(columns) == list(range(len(columns)))


def _add_column_inputs(graph: Graph, schema: Schema) -> dict[Hashable, Any]:
    """Return a tensor of shape (n_rows, 1) for each column that `schema` uses."""
    source_columns = set(schema.source_columns)
    used_columns = [column for column in schema.columns if column in source_columns]
    text_columns = set(schema.text_columns) | {
        feature.column
        for feature in schema.categorical_features
        if not has_numeric_categories(feature) and schema.roles[feature.column].kind != "number"
    }
    if not text_columns and _are_unnamed(schema.columns):
        matrix = add_numeric_inputs(graph, schema.columns)
        return {column: matrix[:, [column]] for column in used_columns}
    tensors = {}
    for column in used_columns:
        if column in text_columns:
            values = graph.add_input(str(column), object, "text")
        else:
            doc_string = "days" if column in schema.date_formats else "number"
            values = graph.add_input(str(column), np.float64, doc_string)
        tensors[column] = values[:, None]
    return tensors


def _mask_invalid_values(schema: Schema, values: Any) -> Any:
    """Replace with NaN the values that are infinite, outside `valid_ranges` or sentinel values."""
    columns = [feature.column for feature in schema.numeric_features]
    ranges = [schema.valid_ranges.get(column, (None, None)) for column in columns]
    lower, upper = np.array(ranges, np.float64).reshape(-1, 2).T  # None becomes NaN.
    lower, upper = widen_to_float32(lower, upper)
    max_float = np.finfo(np.float64).max
    is_valid = (values >= np.fmax(lower, -max_float)) & (values <= np.fmin(upper, max_float))
    values = np.where(is_valid, values, np.nan)
    sentinels = [add_float32_values(schema.convert_missing_codes(name)) for name in columns]
    for sentinel_values in pad_rows(sentinels).T:
        values = np.where(values == sentinel_values, np.nan, values)
    if schema.sentinel_dates:
        days = np.floor(values)
        for sentinel_days in pad_rows([schema.sentinel_dates.get(name, []) for name in columns]).T:
            values = np.where(days == sentinel_days, np.nan, values)
    return values


def _compute_calendar_parts(schema: Schema, values: Any) -> Any:
    """Replace the days in the column of each calendar feature with its `date_part`."""
    date_parts = [feature.date_part for feature in schema.numeric_features]
    if set(date_parts) <= {None, "days"}:
        return values
    columns = []
    for index, date_part in enumerate(date_parts):
        column = values[:, index : index + 1]
        if date_part is not None and date_part != "days":
            column = compute_calendar_part(column, date_part)
        columns.append(column)
    return np.hstack(columns)
