"""The stage that appends the number of days between date columns."""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Self

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch, Stage

# With more date columns, only those that are adjacent in time are paired.
MAX_FULLY_PAIRED_DATES = 4


@dataclass(frozen=True, kw_only=True)
class DateDifferences(Stage):
    """Append end minus start for each pair of numeric features. ONNX export traces `transform`."""

    start_indices: list[int]
    end_indices: list[int]

    @classmethod
    def fit(cls, numeric_features: np.ndarray, date_indices: list[int]) -> Self:
        """Pair the features at `date_indices`, which hold days."""
        dates = {index: numeric_features[:, index] for index in date_indices}
        medians = {
            index: np.nanmedian(days) for index, days in dates.items() if np.isfinite(days).any()
        }
        ordered = sorted(medians, key=medians.__getitem__)
        is_fully_paired = len(ordered) <= MAX_FULLY_PAIRED_DATES
        pairs = list(combinations(ordered, 2) if is_fully_paired else pairwise(ordered))
        return cls(
            start_indices=[start for start, _ in pairs], end_indices=[end for _, end in pairs]
        )

    def list_derived_sources(self, n_numeric_features: int) -> list[tuple[int, ...]]:
        return list(zip(self.start_indices, self.end_indices, strict=True))

    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        features = batch.numeric_features
        differences = features[:, self.end_indices] - features[:, self.start_indices]
        return replace(batch, numeric_features=np.hstack([features, differences]))
