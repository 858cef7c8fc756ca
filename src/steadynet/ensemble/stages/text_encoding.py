"""The stage that appends the features of text columns to the numeric features."""

from dataclasses import dataclass, replace

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch, Stage
from steadynet.preprocessing.text.encoder import TextEncoder


@dataclass(frozen=True, kw_only=True)
class TextEncodingStage(Stage):
    """Apply one encoder to each column of `texts`.

    `feature_indices` is the schema's `text_feature_indices`: each column's categorical feature.
    """

    encoders: list[TextEncoder]
    feature_indices: list[int]

    def list_derived_sources(self, n_numeric_features: int) -> list[tuple[int, ...]]:
        return [
            (n_numeric_features + feature_index,)
            for encoder, feature_index in zip(self.encoders, self.feature_indices, strict=True)
            for _ in range(encoder.n_features)
        ]

    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        derived_features = [
            encoder.transform(texts)
            for encoder, texts in zip(self.encoders, batch.texts.T, strict=True)
        ]
        numeric_features = np.hstack([batch.numeric_features, *derived_features])
        return replace(batch, numeric_features=numeric_features)
