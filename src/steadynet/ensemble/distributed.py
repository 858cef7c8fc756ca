"""Lazy prediction on a Dask data frame. Dask is imported only when one is passed."""

from copy import copy
from typing import Any
from uuid import uuid4

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from steadynet.exceptions import InputError


def is_dask_frame(X: Any) -> bool:
    """Return whether `X` is a Dask data frame."""
    return type(X).__module__.startswith("dask") and hasattr(X, "map_partitions")


def predict_partitions(model: Any, method_name: str, X: Any, **arguments: Any) -> Any:
    """Return the lazy result of `model.<method_name>(partition, **arguments)` on each partition.

    The result has the index of `X`. It is a Dask series named "prediction" if the method returns
    a vector, and otherwise a Dask data frame. Invalid columns and arguments raise immediately.
    """
    from dask import delayed
    from dask.dataframe.utils import make_meta

    check_is_fitted(model)
    exposure = arguments.get("exposure")
    if exposure is not None and not pd.api.types.is_scalar(exposure):
        raise InputError(
            "With a Dask data frame, exposure must be a column name or one number; got a "
            f"{type(exposure).__name__}. Assign it to a column, and pass the column's name."
        )
    # The copy is unaffected by a later fit. Dask runs one task per core, so it uses one thread.
    snapshot = copy(model).set_params(n_jobs=1)
    meta = _predict_partition(make_meta(X), snapshot, method_name, arguments)
    # As one task of the graph, the model is sent once to each worker.
    shared_model = delayed(snapshot, name=f"steadynet-model-{uuid4().hex}", traverse=False)
    return X.map_partitions(_predict_partition, shared_model, method_name, arguments, meta=meta)


def _predict_partition(
    partition: pd.DataFrame, model: Any, method_name: str, arguments: dict[str, Any]
) -> pd.Series | pd.DataFrame:
    result = getattr(model, method_name)(partition, **arguments)
    if isinstance(result, pd.DataFrame):
        return result
    if result.ndim == 1:
        return pd.Series(result, index=partition.index, name="prediction")
    return pd.DataFrame(result, index=partition.index, columns=getattr(model, "classes_", None))
