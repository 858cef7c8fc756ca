"""The stage that replaces sentinel values, such as -999, with NaN."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch, Stage

# The relative rounding error of float32, in which new rows may hold a value such as -999.9.
_FLOAT32_TOLERANCE = 6e-8


@dataclass(frozen=True, kw_only=True)
class SentinelMasker(Stage):
    """Replace each numeric feature's sentinel values with NaN, and set `is_sentinel`.

    `sentinel_values` has shape (max_sentinel_count, n_numeric_features) and is padded with NaN.
    """

    sentinel_values: np.ndarray

    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        is_sentinel = self.flag_sentinels(batch)
        numeric_features = np.where(is_sentinel, np.nan, batch.numeric_features)
        return replace(batch, numeric_features=numeric_features, is_sentinel=is_sentinel)

    def flag_sentinels(self, batch: FeatureBatch) -> Any:
        """Return `batch.is_sentinel`, extended by the cells that equal a sentinel value."""
        is_sentinel = batch.is_sentinel
        for values in self.sentinel_values:
            is_sentinel = is_sentinel | (
                np.abs(batch.numeric_features - values) <= _FLOAT32_TOLERANCE * np.abs(values)
            )
        return is_sentinel
