"""Detect drift along a date column or the row order, which makes random splits optimistic."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from steadynet.model_selection.dataset import Dataset
from steadynet.model_selection.evaluation.diagnostic_sample import (
    MIN_SAMPLE_ROWS,
    DiagnosticSample,
    compute_standardized_ranks,
    standardize_columns,
)

# The probability of detecting drift in randomly ordered rows, over all columns together.
FALSE_POSITIVE_RATE = 0.002
# A weaker correlation is ignored even if it is significant.
MIN_DRIFT_CORRELATION = 0.1
# A date column is a time axis only if at least this fraction of its values is present.
MIN_DATE_COMPLETENESS = 0.9
# Rows are considered sorted by a date above this absolute rank correlation with the row index.
SORTED_CORRELATION_THRESHOLD = 0.9


class TemporalDrift(NamedTuple):
    """The time of each dataset row, and a phrase that names the time axis."""

    times: np.ndarray
    description: str


def detect_temporal_drift(dataset: Dataset, sample: DiagnosticSample) -> TemporalDrift | None:
    """Return the first date column, or else the row order, along which the data drifts."""
    if len(sample.target) < MIN_SAMPLE_ROWS:
        return None
    target_ranks = compute_standardized_ranks(sample.target)
    feature_ranks = compute_standardized_ranks(sample.features)
    # The product of a feature and the target drifts when the feature's effect does.
    interactions = standardize_columns(feature_ranks * target_ranks)

    for column_index in np.flatnonzero(sample.kinds == "date"):
        series = np.hstack([target_ranks, np.delete(interactions, column_index, axis=1)])
        if _is_time_axis(sample.features[:, column_index], series):
            column = sample.columns[column_index]
            source_columns = [feature.column for feature in dataset.schema.numeric_features]
            numeric_features = dataset.schema.extract(dataset.X).numeric_features
            days = numeric_features[:, source_columns.index(column)]
            return TemporalDrift(days, f"along {column!r}")

    # The row order of a table that is sorted by its target does not represent time.
    if _is_sorted_by_target(sample.target, dataset.n_classes):
        return None
    if not _has_drift(np.hstack([target_ranks, feature_ranks, interactions])):
        return None
    return TemporalDrift(np.arange(dataset.n_rows, dtype=float), "from the first row to the last")


def _is_time_axis(days: np.ndarray, series: np.ndarray) -> bool:
    """Return whether the rows are sorted by `days`, or a column of `series` drifts along it."""
    n_valid = np.isfinite(days).sum()
    order = np.argsort(days, kind="stable")[:n_valid]
    if n_valid < MIN_DATE_COMPLETENESS * len(days) or days[order[0]] == days[order[-1]]:
        return False
    row_order_correlation = np.corrcoef(order, np.arange(n_valid))[0, 1]
    if abs(row_order_correlation) > SORTED_CORRELATION_THRESHOLD:
        return True
    return _has_drift(standardize_columns(series[order]))


def _is_sorted_by_target(target: np.ndarray, n_classes: int) -> bool:
    """Return whether `target` is monotonic (`n_classes` is 0) or contiguous by class."""
    differences = np.diff(target)
    if n_classes:
        return bool(np.count_nonzero(differences) < n_classes)
    return bool((differences >= 0).all() or (differences <= 0).all())


def _has_drift(series: np.ndarray) -> bool:
    """Return whether a standardized column of `series` has a trend or lag-1 autocorrelation."""
    n_rows, n_columns = series.shape
    trends = np.abs(standardize_columns(np.arange(n_rows, dtype=float)) @ series) / n_rows
    autocorrelations = np.mean(series[1:] * series[:-1], axis=0)
    # Bonferroni correction for three one-sided tests per column: two of trend, one of lag.
    critical_value = -ndtri(FALSE_POSITIVE_RATE / (3 * n_columns)) / np.sqrt(n_rows)
    max_correlation = max(trends.max(), autocorrelations.max())
    return bool(max_correlation > max(critical_value, MIN_DRIFT_CORRELATION))
