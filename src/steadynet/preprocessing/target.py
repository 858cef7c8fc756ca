"""Separation of the target from the features, and its validation and encoding."""

import warnings
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from steadynet.exceptions import IndexMismatchWarning, InputError
from steadynet.preprocessing.sentinels import detect_sentinel_values
from steadynet.preprocessing.value_counts import MAX_MAGNITUDE
from steadynet.tables.format import ColumnFormat
from steadynet.tables.inputs import read_if_path
from steadynet.tables.parsing.categories import get_spelling, normalize_category
from steadynet.tables.schema.options import parse_missing_codes
from steadynet.tables.schema.schema import Schema
from steadynet.utils.dataframes import (
    Factorization,
    as_frame,
    check_not_empty,
    factorize_values,
    find_columns,
)
from steadynet.utils.splitting import sample_rows

# The estimator parameters that are passed to `Schema.learn`.
SCHEMA_OPTIONS = ("roles", "missing_codes", "valid_ranges")
# Sentinel detection for the target samples at most about this many feature cells.
_MAX_SENTINEL_SAMPLE_CELLS = 2_000_000


class FeaturesAndTarget(NamedTuple):
    """Features and a target with the same index, and the columns that were dropped from X."""

    features: pd.DataFrame
    target: pd.Series
    dropped_columns: list[Hashable]


class SchemaOptions(NamedTuple):
    """Keyword arguments of `Schema.learn` for the target and for the features."""

    target: dict[str, Any]
    features: dict[str, Any]


class EncodedTarget(NamedTuple):
    """A target as float64 `values`: numbers, or indices into `classes`. NaN means missing."""

    values: np.ndarray
    classes: list[Any] | None
    sentinel_values: list[float]


def is_column_name(column: Any, frame: pd.DataFrame) -> bool:
    """Return whether `column` is a name rather than values. A tuple is one if `frame` has it."""
    if isinstance(column, tuple):
        return any(column == name for name in frame.columns if isinstance(name, tuple))
    return np.isscalar(column)


def resolve_column(parameter_name: str, column: Any, frame: pd.DataFrame) -> pd.Series:
    """Return `column`, a column name or one value per row, as a series with the index of `frame`.

    Values are matched to rows by position. `parameter_name` is used in error messages.
    """
    if is_column_name(column, frame):
        [column_index] = find_columns([column], frame.columns.tolist())
        return frame.iloc[:, column_index]
    if hasattr(column, "to_pandas"):
        column = as_frame(column) if hasattr(column, "to_frame") else column.to_pandas()
    if not isinstance(column, list | pd.Series | pd.DataFrame):
        column = np.asarray(column)
    if np.shape(column)[1:] == (1,):
        name = column.columns[0] if isinstance(column, pd.DataFrame) else None
        column = as_frame(column).iloc[:, 0].rename(name)
    if np.shape(column) != (len(frame),):
        raise InputError(
            f"{parameter_name} should be a 1d array of {len(frame):,} values, but has shape "
            f"{np.shape(column)}. Pass one value per row, or the name of a column."
        )
    return pd.Series(column).set_axis(frame.index)


def split_features_and_target(X: Any, y: Any) -> FeaturesAndTarget:
    """Convert `X` to a data frame and `y` to a series. If `y` names a column, drop it from `X`.

    A column with the same name and values as `y` is dropped too. This prevents target leakage in
    ``fit(table, table["price"])``.

    Examples
    --------
    >>> split = split_features_and_target({"area": [50, 80], "price": [1, 2]}, "price")
    >>> list(split.features), split.target.tolist()
    (['area'], [1, 2])
    """
    frame = as_frame(read_if_path(X))
    check_not_empty(frame)
    _check_target_is_not_none(y, "The model")
    target = resolve_column("y", y, frame)
    warn_if_index_is_permuted(X, y)
    if is_column_name(y, frame) or _contains_column(frame, target):
        return FeaturesAndTarget(frame.drop(columns=[target.name]), target, [target.name])
    return FeaturesAndTarget(frame, target, [])


def _contains_column(frame: pd.DataFrame, column: pd.Series) -> bool:
    if column.name is None or column.name not in frame.columns.tolist():
        return False
    candidate = frame[column.name]
    # The dtypes differ after `astype`, or between libraries.
    return candidate.equals(column) or candidate.astype(object).equals(column.astype(object))


def warn_if_index_is_permuted(X: Any, y: Any) -> None:
    """Warn if the pandas objects `X` and `y` have the same row labels in different orders."""
    if not isinstance(X, pd.DataFrame) or not isinstance(y, pd.Series | pd.DataFrame):
        return
    if len(X) == len(y) and not X.index.equals(y.index) and X.index.isin(y.index).all():
        position = int(np.argmax(X.index != y.index))
        warnings.warn(
            f"The index of y is a permutation of the index of X: at position {position}, X has "
            f"{X.index[position]} and y has {y.index[position]}. Rows are matched by position. "
            "Pass y.loc[X.index] to match them by label, or y.to_numpy() to keep the order.",
            IndexMismatchWarning,
            stacklevel=4,
        )


def drop_trailing_target(X: Any, feature_columns: list[Hashable], target_name: Hashable) -> Any:
    """Drop the last column of `X` if its columns are `feature_columns` and then `target_name`.

    Numbered columns are matched by position, so the target would count as an extra feature.
    """
    has_extra_column = isinstance(X, pd.DataFrame) and X.shape[1] == len(feature_columns) + 1
    if has_extra_column and X.columns.tolist() == [*feature_columns, target_name]:
        return X.iloc[:, :-1]
    return X


def as_target_frame(y: Any, n_rows: int, estimator_name: str) -> pd.DataFrame:
    """Convert `y`, of one or more columns, to a data frame. Unnamed columns are named "target"."""
    _check_target_is_not_none(y, estimator_name)
    if hasattr(y, "columns"):
        targets = as_frame(y)
    elif (values := np.asarray(y)).ndim == 1:
        targets = pd.DataFrame({getattr(y, "name", None) or "target": values})
    else:
        targets = as_frame(y).add_prefix("target ")
    if len(targets) != n_rows:
        raise InputError(f"X has {n_rows} rows but y has {len(targets)}. Pass one target per row.")
    return targets


def as_target_array(y: Any, n_rows: int, estimator_name: str, *, stacklevel: int) -> np.ndarray:
    """Convert `y` to an array of shape (n_rows,) or (n_rows, n_outputs) with no missing values.

    A single column is flattened with a warning; see `warn_if_column_vector` for `stacklevel`.
    """
    _check_target_is_not_none(y, estimator_name)
    values = y.toarray() if issparse(y) else np.asarray(y)
    if values.ndim not in (1, 2) or len(values) != n_rows or not values.size:
        raise InputError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, and y has shape "
            f"{values.shape}. Pass one target, or one row of targets, per row of X."
        )
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported in y. Pass real numbers.")
    is_invalid = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if is_invalid.any():
        index = tuple(np.argwhere(is_invalid)[0])
        row_label = y.index[index[0]] if isinstance(y, pd.Series | pd.DataFrame) else index[0]
        raise InputError(
            f"Input y contains NaN or infinity: {values[index]} at row {row_label}. Correct the "
            "value or drop the row."
        )
    warn_if_column_vector(values, stacklevel + 1)
    return values[:, 0] if values.shape[1:] == (1,) else values


def warn_if_column_vector(y: Any, stacklevel: int) -> None:
    """Emit scikit-learn's DataConversionWarning if `y` is an array of shape (n_rows, 1).

    `stacklevel` is relative to the caller, as if the caller had called `warnings.warn`.
    """
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=stacklevel + 1)


def _check_target_is_not_none(y: Any, estimator_name: str) -> None:
    if y is None:
        raise InputError(f"{estimator_name} requires y to be passed, but the target y is None.")


def get_schema_options(estimator: Any) -> dict[str, Any]:
    """Return the `SCHEMA_OPTIONS` parameters of `estimator`, with None for those that it lacks."""
    return {name: getattr(estimator, name, None) for name in SCHEMA_OPTIONS}


def split_schema_options(
    options: Mapping[str, Any], target_name: Hashable, excluded_columns: Collection[Hashable]
) -> SchemaOptions:
    """Split per-column `options` into the target's entries and those not in `excluded_columns`.

    An option that is not a mapping applies to every column, so both results contain it.
    """
    return SchemaOptions(
        target=_filter_options(options, lambda column: column == target_name),
        features=_filter_options(options, lambda column: column not in excluded_columns),
    )


def _filter_options(
    options: Mapping[str, Any], is_selected: Callable[[Hashable], bool]
) -> dict[str, Any]:
    filtered = {}
    for name in SCHEMA_OPTIONS:
        option = options.get(name)
        if isinstance(option, Mapping):
            option = {column: value for column, value in option.items() if is_selected(column)}
        filtered[name] = option
    return filtered


def encode_target(
    target: pd.Series,
    *,
    is_classification: bool,
    schema_options: Mapping[str, Any],
    numeric_features: np.ndarray | None,
    categorical_features: np.ndarray | None = None,
    is_confirmed: np.ndarray | None = None,
) -> EncodedTarget:
    """Encode `target` as class indices or numbers, using the target's `schema_options`.

    Labels that differ in more than surrounding whitespace are different classes. In a regression
    target, sentinel values are detected and replaced by NaN, unless `numeric_features` is None or
    `missing_codes` has an entry for the target. A value is kept if a feature predicts it, or if it
    occurs in the mask `is_confirmed`.
    """
    if is_classification:
        return _encode_labels(target, schema_options)
    values = _convert_numeric_target(target, schema_options, None)
    sentinel_values: list[float] = []
    missing_codes = schema_options["missing_codes"]
    has_declared_sentinels = isinstance(missing_codes, Mapping) and len(missing_codes) > 0
    if numeric_features is not None and not has_declared_sentinels:
        # The features add evidence, because a sentinel value usually occurs in several columns.
        max_rows = _MAX_SENTINEL_SAMPLE_CELLS // max(numeric_features.shape[1], 1)
        rows = sample_rows(len(numeric_features), max_rows)
        sample = np.column_stack([values[rows], numeric_features[rows]])
        categories = None if categorical_features is None else categorical_features[rows]
        sentinel_values = detect_sentinel_values(sample, categories, target_index=0)[0]
        if is_confirmed is not None:
            sentinel_values = [
                value for value in sentinel_values if value not in values[is_confirmed]
            ]
        values[np.isin(values, sentinel_values)] = np.nan
    if np.isnan(values).all():
        raise InputError(f"Target {target.name!r} holds no number. Check the column and the task.")
    return EncodedTarget(values, None, sentinel_values)


def convert_target(model: Any, X: Any, y: Any) -> np.ndarray:
    """Convert `y`, values or a column name of `X`, as `model.fit` did.

    Returns float64 numbers, or indices into `model.classes_`, with -1 for an unknown label. NaN
    is a missing or unreadable value, or one that `missing_codes` or `valid_ranges` excludes.
    """
    schema = getattr(model, "schema_", None)
    target = resolve_column("y", y, schema.as_frame(X) if schema else as_frame(X))
    warn_if_index_is_permuted(X, y)
    target = target.rename(getattr(model, "target_name_", target.name))
    options = split_schema_options(get_schema_options(model), target.name, ()).target
    if not hasattr(model, "classes_"):
        return _convert_numeric_target(target, options, schema.target_format if schema else None)
    classes = np.asarray(model.classes_).tolist()
    indices = {get_spelling(label): index for index, label in enumerate(classes)}
    # Another container may turn the label 1 into "1.0", or True into "TRUE".
    typed_indices = {
        normalize_category(label): index
        for index, label in enumerate(classes)
        if not isinstance(label, str) or label.casefold() in ("true", "false")
    }
    codes, labels = _factorize_labels(target, options)
    label_indices = [
        indices.get(get_spelling(label), typed_indices.get(normalize_category(label), -1))
        for label in labels
    ]
    return np.array([*label_indices, np.nan])[codes]


def _convert_numeric_target(
    target: pd.Series, schema_options: Mapping[str, Any], target_format: ColumnFormat | None
) -> np.ndarray:
    table = target.to_frame()
    column = table.columns[0]
    schema = Schema.learn(table, **{**schema_options, "roles": {column: "number"}})
    if target_format is not None and target_format.kind == "number":
        schema = replace(schema, column_formats={column: target_format})
    arrays = schema.extract(table)
    schema.warn_about_losses(arrays.rejected)
    values = arrays.numeric_features[:, 0].copy()
    if (is_too_large := np.abs(values) > MAX_MAGNITUDE).any():
        position = int(np.argmax(is_too_large))
        raise InputError(
            f"Target {target.name!r} holds {values[position]:g} at row {target.index[position]}, "
            f"beyond the limit of {MAX_MAGNITUDE:g}. Rescale the target, or list the value in "
            "missing_codes."
        )
    return values


def _factorize_labels(target: pd.Series, schema_options: Mapping[str, Any]) -> Factorization:
    """Return the first cell with each spelling, and the code -1 for each missing label."""
    sentinel_values = parse_missing_codes(schema_options.get("missing_codes"), [target.name])
    missing_keys = {"", *map(normalize_category, sentinel_values.get(target.name, ()))}
    codes, uniques = factorize_values(target)
    spellings = [
        None if normalize_category(label) in missing_keys else get_spelling(label)
        for label in uniques
    ]
    label_codes = pd.factorize(np.array([*spellings, None], dtype=object))[0]
    first_indices = np.unique(label_codes, return_index=True)[1][1:]
    return Factorization(label_codes[codes], [uniques[index] for index in first_indices])


def _encode_labels(target: pd.Series, schema_options: Mapping[str, Any]) -> EncodedTarget:
    """Convert `target` to indices into the sorted classes."""
    codes, labels = _factorize_labels(target, schema_options)
    if not labels:
        raise InputError(f"Target {target.name!r} holds no label. Check the column and the task.")
    if len(labels) < 2:
        raise InputError(
            f"Target {target.name!r} has one class, {labels[0]!r}. Classification needs at least 2."
        )
    if any(isinstance(label, str) for label in labels):
        labels = list(map(str, labels))
    class_indices, classes = pd.factorize(pd.Series(labels), sort=True)
    return EncodedTarget(np.append(class_indices, np.nan)[codes], classes.tolist(), [])
