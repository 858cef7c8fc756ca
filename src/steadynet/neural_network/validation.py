"""Validate and encode the inputs of an MLP. Finite float arrays bypass scikit-learn's checks."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from steadynet.exceptions import InputError
from steadynet.preprocessing.column_coder import ColumnCoder
from steadynet.preprocessing.privacy import needs_exact_range, round_coder_statistics
from steadynet.utils.dataframes import as_frame
from steadynet.utils.validation import check_sample_weight

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
# From this array size, finiteness is tested on the sum, which needs no temporary mask.
_SUM_TEST_SIZE_THRESHOLD = 100_000


def fit_coder(table: Any, scaling: str | None, beyond: str, sample_weight: Any) -> ColumnCoder:
    """Fit a `ColumnCoder` that keeps every numeric column, even one that resembles a row ID."""
    dtypes = as_frame(table).dtypes
    roles = {name: "number" for name, dtype in dtypes.items() if dtype.kind in "iuf"}
    coder = ColumnCoder(scaling, beyond, roles=roles).set_output(transform="default")
    coder.fit(table, sample_weight=sample_weight)
    if not needs_exact_range(coder):
        round_coder_statistics(coder, table)
    return coder


def fit_feature_coder(model: Any, X: Any, sample_weight: Any) -> ColumnCoder:
    """Fit the coder for X, and copy its `n_features_in_` and `feature_names_in_` to `model`."""
    if issparse(X):
        raise InputError("scaling and beyond do not support sparse input. Call X.toarray() first.")
    coder = fit_coder(X, model.scaling, model.beyond, sample_weight)
    for name in "n_features_in_", "feature_names_in_":
        if hasattr(coder, name):
            setattr(model, name, getattr(coder, name))
    return coder


def validate_features(model: Any, X: Any, coder: ColumnCoder | None, reset: bool = False) -> Any:
    """Return X as a finite float array or CSR matrix. `reset` records its columns on `model`."""
    if coder is not None:
        return coder.transform(X)
    array = _get_float_array(X, getattr(model, "feature_names_in_", None))
    if array is not None:
        if reset:
            model.n_features_in_ = array.shape[1]
        if array.shape[1] == getattr(model, "n_features_in_", None) and _is_finite(array):
            return array
    if isinstance(getattr(X, "table", None), pd.DataFrame):
        X = X.table
    try:
        return validate_data(model, X, reset=reset, accept_sparse="csr", dtype=list(_FLOAT_DTYPES))
    except (ValueError, np.exceptions.DTypePromotionError) as error:
        # Omit scikit-learn's advice on other estimators, which starts with the class name.
        reason = str(error).split("\nMLP")[0]
        raise InputError(_describe_first_invalid_cell(X) + reason) from error


def _get_float_array(X: Any, feature_names: Any) -> NDArray[Any] | None:
    """Return the values of X if they are a non-empty float matrix with the expected columns."""
    if feature_names is None and type(X) is np.ndarray:
        array = X
    elif feature_names is not None and isinstance(X, pd.DataFrame):
        if X.columns.tolist() != list(feature_names):
            return None
        array = X.to_numpy()
    else:
        return None
    return array if array.ndim == 2 and array.size and array.dtype in _FLOAT_DTYPES else None


def _is_finite(array: NDArray[Any]) -> bool:
    """Test for NaN and infinity. May return False for finite values whose sum overflows."""
    if array.size < _SUM_TEST_SIZE_THRESHOLD:
        return bool(np.isfinite(array).all())
    with np.errstate(over="ignore", invalid="ignore"):
        return math.isfinite(array.sum())


def _describe_first_invalid_cell(X: Any) -> str:
    """Return a message on the first cell of a dense X that is not a finite number, or ""."""
    if not isinstance(X, pd.DataFrame | np.ndarray) or X.ndim != 2:
        return ""
    for name, column in as_frame(X).items():
        numeric_values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy()
        invalid_cells = column[~np.isfinite(numeric_values)]
        if len(invalid_cells):
            return (
                f"Column {name!r} holds {str(invalid_cells.iloc[0])!r} at row "
                f"{invalid_cells.index[0]}. Correct the value, or fit with scaling='standard', "
                "which encodes text and imputes missing values. "
            )
    return ""


def validate_sample_weight(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    """Check that the weights fit float32. They are not normalized: their sum divides `alpha`."""
    weights = check_sample_weight(sample_weight, n_rows)
    if weights is not None and not 1e-30 < weights.max() < 1e30:
        raise InputError(
            f"The maximum of sample_weight is {weights.max()}, too extreme for float32. Divide "
            "sample_weight by its mean."
        )
    return weights


def check_target_values(y: NDArray[Any], is_invalid: NDArray[np.bool_], reason: str) -> None:
    """Raise an InputError that names the first entry of `y` where `is_invalid` is true."""
    if is_invalid.any():
        index = tuple(np.argwhere(is_invalid)[0])
        raise InputError(f"y holds {str(y[index])!r} at row {index[0]}. {reason}")
