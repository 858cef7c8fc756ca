"""Conversion of tabular inputs to pandas data frames, and lookup of their columns by name."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from steadynet.exceptions import InputError
from steadynet.utils.validation import make_unknown_column_error

# The limit on a sparse matrix, which is converted to a dense one: 2 GB as float64.
MAX_SPARSE_CELLS = 250_000_000


class Factorization(NamedTuple):
    """The unique values of a column, and each cell's index into them (-1 if missing)."""

    codes: np.ndarray
    uniques: list[Any]


def as_frame(X: Any) -> pd.DataFrame:
    """Convert a pandas, Polars, Arrow, NumPy or sparse table, nested lists or a Reading.

    A dict of scalars is one row. Data is copied only where necessary. Unnamed columns are
    numbered from 0, and a duplicate name gets a suffix: ``a``, ``a.1``.

    Examples
    --------
    >>> as_frame([[1, "red"], [2, "blue"]]).shape
    (2, 2)
    """
    if isinstance(X, pd.DataFrame):
        return X if X.columns.is_unique else X.set_axis(deduplicate_names(X.columns), axis=1)
    if isinstance(X, pd.Series):
        return X.to_frame()
    if isinstance(getattr(X, "table", None), pd.DataFrame):
        return as_frame(X.table)
    if hasattr(X, "collect_schema") and hasattr(X, "collect"):
        X = X.collect()
    if hasattr(X, "to_pandas"):
        return _convert_arrow_table(X)
    if hasattr(X, "toarray"):
        if math.prod(X.shape) > MAX_SPARSE_CELLS:
            raise InputError(
                f"The sparse matrix of shape {X.shape} has more than {MAX_SPARSE_CELLS:,} cells, "
                "which is the limit. Reduce its columns, for example with TruncatedSVD."
            )
        X = X.toarray()
    if isinstance(X, dict) and all(map(pd.api.types.is_scalar, X.values())):
        X = [X]
    if isinstance(X, dict) or (isinstance(X, list) and X and isinstance(X[0], dict)):
        return pd.DataFrame(X)
    if isinstance(X, np.ma.MaskedArray):
        return pd.DataFrame(X)
    # Without dtype=object, NumPy converts the numbers of a mixed list to strings.
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.ndim == 1 and array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim != 2:
        raise InputError(
            f"Expected a table with rows of equal length, but got {type(X).__name__} of shape "
            f"{array.shape}. Reshape your data with reshape(-1, 1) for one column or "
            "reshape(1, -1) for one row; read a file with steadynet.read_table."
        )
    frame = pd.DataFrame(array, copy=False)
    return frame.infer_objects() if array.dtype == object else frame


def _convert_arrow_table(X: Any) -> pd.DataFrame:
    """Convert a Polars or Arrow table or column, with the types that pandas lacks as strings."""
    if hasattr(X, "to_frame"):
        X = X.to_frame()
    if hasattr(X, "with_columns"):
        # Arrow has no 128-bit integers. As text, long ones stay exact and short ones are parsed.
        wide_columns = [name for name, dtype in X.schema.items() if "Int128" in str(dtype)]
        X = X.cast(dict.fromkeys(wide_columns, str)) if wide_columns else X
    elif hasattr(X, "column_names"):
        for index, field in enumerate(X.schema):
            if "string_view" in str(field.type):
                X = X.set_column(index, field.name, pa.array(X[index].to_pylist(), pa.string()))
    return as_frame(X.to_pandas())


def deduplicate_names(names: Sequence[Hashable]) -> list[Hashable]:
    """Return `names` with a numeric suffix on each repetition: ``a``, ``a.1``."""
    used_names = set(names)
    last_suffixes: dict[Hashable, int] = {}
    unique_names = []
    for name in names:
        unique_name = name
        while name in last_suffixes and unique_name in used_names:
            last_suffixes[name] += 1
            unique_name = f"{name}.{last_suffixes[name]}"
        last_suffixes.setdefault(name, 0)
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names


def factorize_values(values: Any) -> Factorization:
    """Factorize one column. If a cell is unhashable, such as a list, cells are compared as text.

    Examples
    --------
    >>> factorize_values(pd.Series(["b", None, "a", "b"]))
    Factorization(codes=array([ 0, -1,  1,  0]), uniques=['b', 'a'])
    """
    try:
        codes, uniques = pd.factorize(values)
    except (TypeError, NotImplementedError, UnicodeError):
        texts = [None if pd.isna(cell) is True else _to_valid_text(cell) for cell in values]
        codes, uniques = pd.factorize(np.array(texts, dtype=object))
    return Factorization(codes, uniques.tolist())


def _to_valid_text(cell: Any) -> str:
    return str(cell).encode(errors="replace").decode()


def check_not_empty(frame: pd.DataFrame) -> None:
    """Raise InputError if `frame` has no rows or no columns."""
    for size, noun in zip(frame.shape, ("row(s)", "feature(s)"), strict=True):
        if size == 0:
            raise InputError(
                f"The table has 0 {noun} (shape={frame.shape}) while a minimum of 1 is required."
            )


def check_feature_count(n_features: int, n_features_expected: int) -> None:
    """Raise InputError if a table that is matched by position has the wrong column count."""
    if n_features != n_features_expected:
        raise InputError(
            f"X has {n_features} features, but steadynet is expecting {n_features_expected} "
            "features as input. Columns without names are matched by position: pass all of them, "
            "in the training order."
        )


def normalize_column_name(name: Hashable) -> str:
    """Return the key for inexact matching, which is equal for "Distance Km" and "distance_km"."""
    return " ".join(str(name).casefold().replace("_", " ").split())


def find_columns(requested_columns: Iterable[Hashable], columns: Sequence[Hashable]) -> list[int]:
    """Return the index in `columns` of each requested name, or raise InputError.

    An exact match takes precedence over a match by `normalize_column_name`.
    """
    exact_indices = {name: index for index, name in enumerate(columns)}
    requested_columns = list(requested_columns)
    if all(name in exact_indices for name in requested_columns):
        return [exact_indices[name] for name in requested_columns]
    # A column that matches one name exactly is excluded from inexact matching. The iteration is
    # reversed so that the first of several columns with the same key is used.
    requested_set = set(requested_columns)
    normalized_indices = {
        normalize_column_name(name): index
        for name, index in reversed(exact_indices.items())
        if name not in requested_set
    }
    indices = []
    for name in requested_columns:
        index = exact_indices.get(name)
        if index is None:
            index = normalized_indices.pop(normalize_column_name(name), None)
        if index is None:
            raise make_unknown_column_error(name, columns)
        indices.append(index)
    return indices


def match_training_columns(
    requested_columns: Iterable[Hashable],
    training_columns: list[Hashable],
    input_columns: list[Hashable],
) -> list[int]:
    """Return the index in `input_columns` of each requested training column.

    Columns are matched by position if either table has no column names, and otherwise by name.
    """
    has_training_names = not _is_default_range(training_columns)
    if _is_default_range(input_columns):
        # A file without a header keeps its column numbers after the target column is dropped.
        match_by_name = has_training_names and set(training_columns) <= set(input_columns)
    else:
        match_by_name = has_training_names or any(str(name).isdigit() for name in input_columns)
    if match_by_name:
        return find_columns(requested_columns, input_columns)
    check_feature_count(len(input_columns), len(training_columns))
    return find_columns(requested_columns, training_columns)


def _is_default_range(columns: list[Hashable]) -> bool:
    return columns == list(range(len(columns)))
