"""The tables of an `Evaluation` that are computed from one prediction for each tested row."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from steadynet.model_selection.dataset import Dataset, take_rows
from steadynet.model_selection.evaluation.ranking_tables import (
    build_decile_table,
    build_threshold_tables,
)
from steadynet.model_selection.fitting import FoldResult
from steadynet.model_selection.splits import CrossValidationSplits

N_CALIBRATION_BINS = 10


class PredictionTables(NamedTuple):
    """The fields of `Evaluation` with the same names."""

    predictions: pd.DataFrame
    classes: pd.DataFrame | None = None
    confusion: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    thresholds: pd.DataFrame | None = None
    precision_recall: pd.DataFrame | None = None
    deciles: pd.DataFrame | None = None


def build_prediction_tables(
    dataset: Dataset,
    cv: CrossValidationSplits,
    fold_results: list[FoldResult],
    is_target_outlier: np.ndarray,
    *,
    has_probabilities: bool,
    threshold: float | None,
) -> PredictionTables:
    """Return the tables, using for each row the prediction of the first split that tests it.

    `threshold` is the model's own, which gets a row in the table of thresholds.
    """
    test_indices = np.concatenate([np.flatnonzero(split.test_mask) for split in cv.splits])
    row_indices, first_occurrences = np.unique(test_indices, return_index=True)
    predictions = np.vstack([result.predictions for result in fold_results])[first_occurrences]
    table = pd.DataFrame(
        {
            "row": dataset.X.index[row_indices].to_flat_index(),
            "actual": dataset.y.array[row_indices],
            "predicted": predictions[:, 0],
            "flagged": is_target_outlier[row_indices],
        }
    )
    intervals = [
        result.details.intervals
        for result in fold_results
        if result.details is not None and result.details.intervals is not None
    ]
    if intervals:
        table[["lower", "upper"]] = np.vstack(intervals)[first_occurrences]
    weights = take_rows(dataset.sample_weight, row_indices)
    if weights is not None:
        table["weight"] = weights
    if dataset.exposure is not None:
        table["exposure"] = dataset.exposure[row_indices]
    if not dataset.is_classification:
        deciles = build_decile_table(table[~table["flagged"]]) if dataset.deviance else None
        return PredictionTables(table, deciles=deciles)

    labels = pd.Index(dataset.classes)
    y_true = dataset.y_encoded[row_indices]
    y_pred = predictions[:, 0].astype(np.intp)
    table["predicted"] = labels[y_pred]
    tables = PredictionTables(
        predictions=table,
        classes=_build_class_table(labels, y_true, y_pred, weights),
        confusion=_build_confusion_table(labels, y_true, y_pred),
    )
    if not has_probabilities:
        return tables

    probabilities = predictions[:, 1:]
    sorted_probabilities = np.sort(probabilities, axis=1)
    table["confidence"] = sorted_probabilities[:, -1] - sorted_probabilities[:, -2]
    if weights is None:
        weights = np.ones(len(table))
    if dataset.n_classes > 2:
        stated = probabilities[np.arange(len(y_pred)), y_pred]
        return tables._replace(
            calibration=_build_calibration_table(stated, y_true == y_pred, weights)
        )

    scores = probabilities[:, dataset.positive_index]
    is_positive = y_true == dataset.positive_index
    table["probability"] = scores
    tables = tables._replace(calibration=_build_calibration_table(scores, is_positive, weights))
    if not is_positive.any():
        return tables
    return tables._replace(
        **build_threshold_tables(scores, is_positive, weights, threshold)._asdict()
    )


def _build_class_table(
    labels: pd.Index, y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None
) -> pd.DataFrame:
    """Return the support, precision, recall and F1 score of each class; NaN where undefined."""
    precision, recall, f1, _ = precision_recall_fscore_support(
        y_true, y_pred, labels=np.arange(len(labels)), sample_weight=weights, zero_division=np.nan
    )
    return pd.DataFrame(
        {
            "label": labels,
            "n_rows": np.bincount(y_true, minlength=len(labels)),
            "precision": precision,
            "recall": recall,
            "f1": f1,
        }
    )


def _build_confusion_table(
    labels: pd.Index, y_true: np.ndarray, y_pred: np.ndarray
) -> pd.DataFrame:
    """Return the confusion matrix in long format."""
    counts = confusion_matrix(y_true, y_pred, labels=np.arange(len(labels)))
    label_pairs = pd.MultiIndex.from_product([labels, labels], names=["actual", "predicted"])
    return label_pairs.to_frame(index=False).assign(n_rows=counts.ravel())


def _build_calibration_table(
    probabilities: np.ndarray, event_occurred: np.ndarray, weights: np.ndarray
) -> pd.DataFrame:
    """Return the calibration curve of the event: the positive class, or a correct prediction.

    scikit-learn's `calibration_curve` takes no weights, returns no bin sizes, and assigns a
    probability on a bin edge, which is common for forests, to a different bin.
    """
    bin_width = 1 / N_CALIBRATION_BINS
    bin_indices = np.minimum(probabilities // bin_width, N_CALIBRATION_BINS - 1)
    events = pd.DataFrame({"stated": probabilities, "observed": event_occurred})
    bin_weights = pd.Series(weights).groupby(bin_indices)
    means = events.mul(weights, axis=0).groupby(bin_indices).sum().div(bin_weights.sum(), axis=0)
    return means.assign(n_rows=bin_weights.size()).reset_index(drop=True)
