"""Rows as a Steady model encodes them, and the input column from which each coordinate derives."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from steadynet.engine.input_matrix import InputMatrix
from steadynet.ensemble.base import SteadyModel
from steadynet.ensemble.prediction import predict_in_batches
from steadynet.ensemble.preprocessor import FeaturePreprocessor
from steadynet.exceptions import InputError
from steadynet.preprocessing.target import drop_trailing_target
from steadynet.tables.schema.schema import FeatureArrays
from steadynet.utils.dataframes import match_training_columns


class EncodedRows(NamedTuple):
    """`is_replaced`, of shape (n_rows, n_features), marks the sentinel values and the outliers."""

    features: FeatureArrays
    coordinates: np.ndarray
    is_replaced: np.ndarray


def check_steady_model(model: Any, purpose: str) -> None:
    """Raise unless `model` is a fitted Steady model, which `purpose` requires."""
    if not isinstance(model, SteadyModel):
        raise InputError(
            f"{purpose} requires a SteadyRegressor or a SteadyClassifier; got a "
            f"{type(model).__name__}."
        )
    check_is_fitted(model)


def encode_rows(model: Any, X: Any) -> EncodedRows:
    """Apply the stages of `model` to `X`, as `predict` does."""
    features = model._extract_features(X)
    result = predict_in_batches(
        model.preprocessor_, features, get_coordinates, screen=model.screen, n_jobs=model.n_jobs
    )
    is_replaced = result.is_outlier.copy()
    is_replaced[:, : result.is_sentinel.shape[1]] |= result.is_sentinel
    return EncodedRows(features, result.predictions, is_replaced)


def get_coordinates(inputs: InputMatrix) -> np.ndarray:
    """A `PredictFunction` that returns the embedding coordinates."""
    return inputs.values


def get_exposure(model: Any, X: pd.DataFrame, exposure: Any) -> np.ndarray:
    """Return the factor on each row's prediction, of shape (n_rows, 1)."""
    factors = np.ones((len(X), 1))
    if hasattr(model, "_get_exposure"):
        return factors * model._get_exposure(X, exposure)
    if exposure is not None:
        raise InputError("exposure applies only to a SteadyRegressor. Omit it for a classifier.")
    return factors


def list_used_columns(preprocessor: FeaturePreprocessor) -> list[Hashable]:
    """Return the columns from which a coordinate derives, in training order."""
    used_columns = frozenset().union(*list_coordinate_columns(preprocessor))
    return [column for column in preprocessor.schema.columns if column in used_columns]


def list_coordinate_columns(preprocessor: FeaturePreprocessor) -> list[frozenset[Hashable]]:
    """Return the input columns of each embedding coordinate: one, or two for a ratio."""
    columns = preprocessor.schema.source_columns
    return [
        frozenset(columns[index] for index in indices)
        for indices in preprocessor.list_coordinate_sources()
    ]


def select_used_columns(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `X` that `model` uses, under their training names."""
    training_columns = model.schema_.columns
    frame = drop_trailing_target(X, training_columns, model.target_name_)
    used_columns = list_used_columns(model.preprocessor_)
    indices = match_training_columns(used_columns, training_columns, frame.columns.tolist())
    return frame.iloc[:, indices].set_axis(used_columns, axis=1)
