"""The interface of a stage, and the record that stages transform."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

# With about this many cells per batch, the temporary arrays of the stages fit in the CPU cache.
CELLS_PER_BATCH = 60_000
# On very wide tables, this many rows amortize the per-batch overhead.
MIN_BATCH_SIZE = 100
_ROW_FIELDS = (
    "numeric_features",
    "categorical_features",
    "is_sentinel",
    "is_outlier",
    "uncertainty",
)


@dataclass(frozen=True, kw_only=True)
class FeatureBatch:
    """The feature arrays and masks of some rows: NumPy arrays, or symbolic tensors in ONNX export.

    Attributes
    ----------
    n_numeric_features : int
        The number of numeric features in the schema.
    numeric_features : float64 of shape (n_rows, n_numeric_features + n_derived_features)
        NaN is missing. Stages append derived features after those of the schema.
    categorical_features : int of shape (n_rows, n_categorical_features)
        Category codes, `MISSING` or `UNKNOWN`.
    is_sentinel : bool of shape (n_rows, n_numeric_features)
        The cells that held a detected sentinel value.
    is_outlier : bool of shape (n_rows, n_numeric_features + n_categorical_features)
        The cells that were corrected, imputed or masked as errors.
    uncertainty : float32 of shape (n_rows, n_numeric_features)
        The standard deviation of an imputed cell, relative to that of its feature; otherwise 0.
    texts : object of shape (n_rows, n_text_columns), or None
        As in `FeatureArrays`. No stage modifies them.
    coordinates : float32 of shape (n_rows, n_columns), or None
        The embedding coordinates that the networks read. The last stage sets them.
    """

    n_numeric_features: int
    numeric_features: Any
    categorical_features: Any
    is_sentinel: Any
    is_outlier: Any
    uncertainty: Any
    texts: Any = None
    coordinates: Any = None

    @classmethod
    def from_arrays(
        cls,
        numeric_features: np.ndarray,
        categorical_features: np.ndarray,
        texts: np.ndarray | None = None,
    ) -> Self:
        """Return a batch in which no cell is flagged. The arrays are not copied."""
        n_rows, n_numeric_features = numeric_features.shape
        n_features = n_numeric_features + categorical_features.shape[1]
        return cls(
            n_numeric_features=n_numeric_features,
            numeric_features=numeric_features,
            categorical_features=categorical_features,
            is_sentinel=np.zeros((n_rows, n_numeric_features), bool),
            is_outlier=np.zeros((n_rows, n_features), bool),
            uncertainty=np.zeros((n_rows, n_numeric_features), np.float32),
            texts=texts,
        )

    def select_rows(self, rows: slice | np.ndarray) -> Self:
        """Return the `rows` of a batch of NumPy arrays that has no `coordinates`."""
        texts = None if self.texts is None else self.texts[rows]
        return replace(
            self, texts=texts, **{name: getattr(self, name)[rows] for name in _ROW_FIELDS}
        )

    def copy(self) -> Self:
        """Return such a batch with copies of the arrays that `assign_rows` overwrites."""
        return replace(self, **{name: getattr(self, name).copy("K") for name in _ROW_FIELDS})

    def assign_rows(self, rows: slice | np.ndarray, source: "FeatureBatch") -> None:
        """Overwrite the `rows` of such a batch with `source`."""
        for name in _ROW_FIELDS:
            getattr(self, name)[rows] = getattr(source, name)


class Stage(ABC):
    """A fitted transformation of features."""

    @abstractmethod
    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        """Return a new batch, without modifying `batch`. Rows are transformed independently."""

    def list_derived_sources(self, n_numeric_features: int) -> list[tuple[int, ...]]:
        """Return, for each numeric feature that the stage appends, the features it derives from.

        Indices count the schema's `n_numeric_features`, and then its categorical features.
        """
        return []


def compute_batch_size(n_features: int) -> int:
    """Return the number of rows to pass through the stages at a time."""
    return CELLS_PER_BATCH // n_features + MIN_BATCH_SIZE
