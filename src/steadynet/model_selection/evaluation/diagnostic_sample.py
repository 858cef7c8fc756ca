"""The row sample, and its transformations, on which drift and leakage detection run."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.model_selection.dataset import Dataset

# Limits on the sample size. The cell limit never reduces the row limit below MIN_ROW_LIMIT.
MAX_SAMPLE_ROWS = 20_000
MAX_SAMPLE_CELLS = 1_000_000
MIN_ROW_LIMIT = 500
# The diagnostics are skipped on a sample with fewer rows.
MIN_SAMPLE_ROWS = 15


class DiagnosticSample(NamedTuple):
    """Evenly spaced rows without duplicates, in their original order.

    `features` has shape (n_rows, n_columns) and holds numbers, dates as days, and category codes.
    `columns` and `kinds` give the name and role of each of its columns.
    """

    features: np.ndarray
    columns: list[Hashable]
    kinds: np.ndarray
    target: np.ndarray


def take_diagnostic_sample(dataset: Dataset, duplicate_groups: np.ndarray) -> DiagnosticSample:
    """Return a strided sample of the first row of each duplicate group."""
    _, first_indices = np.unique(duplicate_groups, return_index=True)
    max_rows = min(MAX_SAMPLE_ROWS, MAX_SAMPLE_CELLS // max(1, len(dataset.get_columns())))
    stride = len(first_indices) // max(max_rows, MIN_ROW_LIMIT) + 1
    row_indices = np.sort(first_indices)[::stride]

    schema = dataset.schema
    arrays = schema.extract(dataset.X.take(row_indices))
    # A date is represented by its day count only, without the calendar features derived from it.
    numeric_indices = [
        index
        for index, feature in enumerate(schema.numeric_features)
        if feature.date_part in (None, "days")
    ]
    columns = [schema.numeric_features[index].column for index in numeric_indices]
    columns += [feature.column for feature in schema.categorical_features]
    numeric_features = arrays.numeric_features[:, numeric_indices]
    return DiagnosticSample(
        features=np.hstack([numeric_features, arrays.categorical_features]),
        columns=columns,
        kinds=np.array([schema.roles[column].kind for column in columns], dtype=str),
        target=dataset.y_encoded[row_indices],
    )


def standardize_columns(values: np.ndarray) -> np.ndarray:
    """Scale each column to mean 0 and variance 1. A constant column becomes 0."""
    centered = values - values.mean(axis=0)
    scale = centered.std(axis=0)
    return centered / np.where(scale > 0, scale, 1)


def compute_standardized_ranks(values: np.ndarray) -> np.ndarray:
    """Return the standardized ranks of each column as a 2D array, with NaN ranked last.

    Ranks prevent a single outlier from determining the result of a diagnostic.
    """
    return standardize_columns(pd.DataFrame(values).rank(na_option="bottom").to_numpy())
