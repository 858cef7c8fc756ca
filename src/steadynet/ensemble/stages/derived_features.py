"""The stage that appends threshold indicators and ratios to the numeric features."""

from dataclasses import dataclass, replace

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch, Stage
from steadynet.preprocessing.feature_search import compute_relative_differences
from steadynet.preprocessing.value_counts import MAX_MAGNITUDE


@dataclass(frozen=True, kw_only=True)
class DerivedFeatures(Stage):
    """Append an indicator for each of `thresholds`, then a ratio for each pair of features.

    A derived feature is missing or masked where one of its sources is. ONNX export calls
    `transform` on symbolic tensors.
    """

    threshold_indices: list[int]
    thresholds: np.ndarray
    numerator_indices: list[int]
    denominator_indices: list[int]

    def list_derived_sources(self, n_numeric_features: int) -> list[tuple[int, ...]]:
        pairs = zip(self.numerator_indices, self.denominator_indices, strict=True)
        return [*((index,) for index in self.threshold_indices), *pairs]

    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        features = batch.numeric_features
        parts = [features]
        if self.threshold_indices:
            values = features[:, self.threshold_indices]
            indicators = (values > self.thresholds).astype(np.float64)
            parts.append(np.where(np.isnan(values) | np.isinf(values), values, indicators))
        if self.numerator_indices:
            numerators = features[:, self.numerator_indices]
            denominators = features[:, self.denominator_indices]
            ratios = compute_relative_differences(
                np.clip(numerators, -MAX_MAGNITUDE, MAX_MAGNITUDE),
                np.clip(denominators, -MAX_MAGNITUDE, MAX_MAGNITUDE),
            )
            parts.append(np.where(np.isinf(numerators) | np.isinf(denominators), np.inf, ratios))
        return replace(batch, numeric_features=np.hstack(parts))
