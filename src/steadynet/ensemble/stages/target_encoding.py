"""The stage that appends target encodings to the numeric features."""

from dataclasses import dataclass, replace

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch, Stage
from steadynet.preprocessing.target_encoding import TargetEncoding


@dataclass(frozen=True, kw_only=True)
class TargetEncodingStage(Stage):
    """Append one numeric feature per encoding. A missing or unknown category gives NaN."""

    encodings: list[TargetEncoding]

    def list_derived_sources(self, n_numeric_features: int) -> list[tuple[int, ...]]:
        return [(n_numeric_features + encoding.feature_index,) for encoding in self.encodings]

    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        derived_features = [
            encoding.means[batch.categorical_features[:, encoding.feature_index]]
            for encoding in self.encodings
        ]
        numeric_features = np.column_stack([batch.numeric_features, *derived_features])
        return replace(batch, numeric_features=numeric_features)
