"""Fit one estimator on one split and predict its test rows."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from steadynet.exceptions import InputError
from steadynet.model_selection.dataset import Dataset, take_rows
from steadynet.model_selection.estimators import RateRegressor
from steadynet.model_selection.fit_parameters import (
    accepts_exposure,
    get_inner_estimator,
    route_fit_parameters,
)
from steadynet.model_selection.splits import Split
from steadynet.preprocessing.column_coder import ColumnCoder
from steadynet.preprocessing.target import SCHEMA_OPTIONS
from steadynet.tables.faults import plant_cells, plant_targets

PREDICTION_BATCH_ROWS = 50_000
INTERVAL_COVERAGE = 0.9


@dataclass(frozen=True, kw_only=True)
class FitJob:
    """One fit of `estimator` on `split`.

    Attributes
    ----------
    max_train_rows : int or None
        If the split has more training rows, a random sample of this size is used.
    ablated_columns : tuple
        Columns that are replaced with a constant in the training and test rows.
    corruption_rate : float
        The fraction of the training values that are corrupted.
    corruption_scope : {"cells", "targets", "both"}
        The training values that `corruption_rate` applies to.
    collect_details : bool
        Whether the result includes `FitDetails`.
    """

    estimator: Any
    split: Split
    max_train_rows: int | None = None
    ablated_columns: tuple[Hashable, ...] = ()
    corruption_rate: float = 0.0
    corruption_scope: str = "cells"
    collect_details: bool = False


@dataclass(frozen=True, kw_only=True)
class FitDetails:
    """Additional outputs of a fit.

    `is_target_outlier` has shape (n_test_rows,) and `intervals` has shape (n_test_rows, 2).
    `distrusted_fraction` is the fraction of the training targets that the model took for errors.
    A field is None, or for `loss_curves` empty, if the model does not provide it.
    """

    is_target_outlier: np.ndarray | None
    distrusted_fraction: float | None
    threshold: float | None
    intervals: np.ndarray | None
    loss_curves: list[list[float]]
    layers: pd.DataFrame | None


@dataclass(frozen=True, kw_only=True)
class FoldResult:
    """The test predictions of a `FitJob`, in the layout of `get_predictions`."""

    predictions: np.ndarray
    fit_seconds: float
    details: FitDetails | None = None


@dataclass(frozen=True)
class FitFailure:
    """The type and first message line of the exception that a `FitJob` raised."""

    message: str


def wrap_with_encoder(estimator: Any, dataset: Dataset, *, expect_missing: bool = False) -> Any:
    """Return a clone of `estimator`, preceded by a `ColumnCoder` if it cannot accept `dataset.X`.

    Set `expect_missing` if an earlier pipeline step can introduce missing values.
    """
    estimator = clone(estimator)
    if hasattr(estimator, "roles"):
        for name in SCHEMA_OPTIONS:
            if dataset.schema_options[name] is not None and hasattr(estimator, name):
                setattr(estimator, name, dataset.schema_options[name])
    if dataset.trusted_columns and hasattr(estimator, "trusted_columns"):
        estimator.trusted_columns = dataset.trusted_columns
    if _accepts_raw_table(estimator):
        return estimator
    has_missing_values = expect_missing or bool(dataset.X.isna().any(axis=None))
    accepts_dataset = (
        all(role.kind == "number" for role in dataset.schema.roles.values())
        and all(dtype.kind in "iuf" for dtype in dataset.X.dtypes)
        and not any(np.isinf(values).any() for _, values in dataset.X.items())
        and (get_tags(estimator).input_tags.allow_nan or not has_missing_values)
    )
    if accepts_dataset:
        return estimator
    encoder = ColumnCoder(scaling=None, **dataset.schema_options)
    return Pipeline([("code", encoder), ("model", estimator)])


def _accepts_raw_table(estimator: Any) -> bool:
    """Return whether `estimator`, or an estimator nested in it, encodes non-numeric columns."""
    if isinstance(estimator, Pipeline):
        return any(_accepts_raw_table(step) for _, step in estimator.steps)
    if hasattr(estimator, "transformers") or hasattr(estimator, "kw_args"):
        return True  # A ColumnTransformer or FunctionTransformer may select columns by name.
    if hasattr(estimator, "action") or not hasattr(estimator, "__sklearn_tags__"):
        return False  # An OutlierTreatment accepts text columns but does not encode them.
    tags = get_tags(estimator).input_tags
    return tags.string or tags.categorical or _accepts_raw_table(get_inner_estimator(estimator))


def _clone_with_seed(estimator: Any, seed: int) -> Any:
    """Return a clone in which every `random_state` parameter that was None is `seed`."""
    estimator = clone(estimator)
    unset_parameters = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unset_parameters, seed % 2**32))


def get_predictions(
    model: Any, X: Any, classes: list[Any] | None, **row_parameters: np.ndarray
) -> np.ndarray:
    """Return the predictions of the fitted `model` as one float array.

    For regression (`classes` is None) the shape is (n_rows, 1). For classification it is
    (n_rows, 1 + n_classes): the index of the predicted class in `classes`, then the probability
    of each class. A classifier without `predict_proba` gets one-hot probabilities.
    `row_parameters` have one value per row, and are passed to `predict`.
    """
    n_rows = len(X)
    if n_rows > PREDICTION_BATCH_ROWS:
        batches = []
        for start in range(0, n_rows, PREDICTION_BATCH_ROWS):
            rows = slice(start, start + PREDICTION_BATCH_ROWS)
            batch_parameters = {name: values[rows] for name, values in row_parameters.items()}
            batches.append(get_predictions(model, X[rows], classes, **batch_parameters))
        return np.vstack(batches)
    y_pred = np.asarray(model.predict(X, **row_parameters)).reshape(n_rows)
    if classes is None:
        predictions = y_pred.astype(np.float64)[:, None]
    else:
        class_labels = pd.Index(classes)
        predicted_indices = class_labels.get_indexer(y_pred)
        predictions = np.zeros((n_rows, 1 + len(classes)))
        predictions[:, 0] = predicted_indices
        if hasattr(model, "predict_proba"):
            predictions[:, 1 + class_labels.get_indexer(model.classes_)] = model.predict_proba(X)
        else:
            predictions[np.arange(n_rows), 1 + predicted_indices] = 1
    if not np.isfinite(predictions).all():
        raise InputError(
            "The model predicts NaN or infinity. Check its feature scaling and hyperparameters."
        )
    return predictions


def fit_and_predict(dataset: Dataset, job: FitJob) -> FoldResult:
    """Fit a clone of `job.estimator` on the training rows only, and predict the test rows."""
    seed = job.split.seed
    train_indices = np.flatnonzero(job.split.train_mask)
    if job.max_train_rows and len(train_indices) > job.max_train_rows:
        rng = np.random.default_rng(seed)
        train_indices = np.sort(rng.choice(train_indices, job.max_train_rows, replace=False))
    features = _ablate_columns(dataset.X, job.ablated_columns)
    X_train = features.take(train_indices)
    y_train = dataset.y.take(train_indices)
    X_test = features.loc[job.split.test_mask]

    if job.corruption_rate and job.corruption_scope != "targets":
        X_train = plant_cells(X_train, job.corruption_rate, [seed, 0]).corrupted
    if job.corruption_rate and job.corruption_scope != "cells":
        y_train = plant_targets(
            y_train, job.corruption_rate, [seed, 1], labels=dataset.is_classification
        ).corrupted
        if dataset.deviance:
            y_train = y_train.clip(lower=0)  # A log link rejects negative targets.

    model = _clone_with_seed(job.estimator, seed)
    if dataset.is_classification and y_train.nunique() == 1:
        model = DummyClassifier()
    elif dataset.deviance and not y_train.any():
        model = DummyRegressor()
    if dataset.exposure is not None and not accepts_exposure(model):
        model = RateRegressor(model)
    if dataset.is_array_input:
        X_train = X_train.to_numpy(copy=True)
        y_train = y_train.to_numpy(copy=True)
        X_test = X_test.to_numpy(copy=True)
    start_time = time.perf_counter()
    fit_model(model, dataset, train_indices, X_train, y_train)
    fit_seconds = time.perf_counter() - start_time

    exposure_argument = _get_exposure_argument(model.predict, dataset, job.split.test_mask)
    predictions = get_predictions(model, X_test, dataset.classes, **exposure_argument)
    details = None
    if job.collect_details:
        details = _collect_details(model, dataset, job.split, X_test)
    return FoldResult(predictions=predictions, fit_seconds=fit_seconds, details=details)


def fit_model(model: Any, dataset: Dataset, row_indices: np.ndarray, X: Any, y: Any) -> None:
    """Fit `model` on the rows `row_indices`, with each per-row array of `dataset` it accepts."""
    weights = take_rows(dataset.sample_weight, row_indices)
    groups = take_rows(dataset.groups, row_indices)
    values = {
        # A mean of 1 keeps the strength of a penalty independent of the unit of the weights.
        "sample_weight": None if weights is None else weights / weights.mean(),
        # A model cannot hold out a group if it is trained on only one.
        "groups": groups if groups is not None and np.ptp(groups) else None,
        "exposure": take_rows(dataset.exposure, row_indices),
        "time": take_rows(dataset.times, row_indices),
        "decisions": dataset.decisions,
    }
    model.fit(X, y, **route_fit_parameters(model, values))


def _get_exposure_argument(
    method: Callable[..., Any], dataset: Dataset, row_mask: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the keyword argument `exposure`, if `dataset` has one and `method` accepts it."""
    if dataset.exposure is None or "exposure" not in signature(method).parameters:
        return {}
    return {"exposure": dataset.exposure[row_mask]}


def try_fit_and_predict(dataset: Dataset, job: FitJob) -> FoldResult | FitFailure:
    """Call `fit_and_predict`, and return any exception except cancellation as a `FitFailure`."""
    try:
        return fit_and_predict(dataset, job)
    except CancelledError:
        raise
    except Exception as error:
        first_line = f"{type(error).__name__}: {error}".partition("\n")[0]
        return FitFailure(first_line)


def _ablate_columns(features: pd.DataFrame, columns: tuple[Hashable, ...]) -> pd.DataFrame:
    """Return `features` with each of `columns` set to its first non-missing value in all rows."""
    if not columns:
        return features
    ablated = features.copy(deep=False)
    for column in columns:
        first_valid_index = features[column].notna().argmax()
        ablated[column] = features[column].take(np.full(len(features), first_valid_index)).array
    return ablated


def _collect_details(model: Any, dataset: Dataset, split: Split, X_test: Any) -> FitDetails:
    """Return the target flags, prediction intervals and training history of `model`."""
    is_target_outlier = None
    distrusted_fraction = None
    intervals = None
    if hasattr(model, "flag_targets") and getattr(model, "screen", True):
        is_target_outlier = model.flag_targets(X_test, dataset.y.loc[split.test_mask])
    if hasattr(model, "distrusted_rows_"):
        distrusted_fraction = len(model.distrusted_rows_) / split.train_mask.sum()
    if hasattr(model, "flag_targets") and not dataset.is_classification:
        exposure_argument = _get_exposure_argument(model.predict_interval, dataset, split.test_mask)
        intervals = model.predict_interval(X_test, coverage=INTERVAL_COVERAGE, **exposure_argument)

    final_estimator = model[-1] if isinstance(model, Pipeline) else model
    loss_curves = getattr(final_estimator, "loss_curves_", None)
    if loss_curves is None and getattr(final_estimator, "loss_curve_", None):
        loss_curves = [final_estimator.loss_curve_]
    layers = None
    if loss_curves is not None and hasattr(final_estimator, "summary"):
        layers = final_estimator.summary()
    decision = getattr(final_estimator, "decision_threshold_", None)
    return FitDetails(
        is_target_outlier=is_target_outlier,
        distrusted_fraction=distrusted_fraction,
        threshold=None if decision is None else decision.threshold,
        intervals=intervals,
        loss_curves=[] if loss_curves is None else loss_curves,
        layers=layers,
    )
