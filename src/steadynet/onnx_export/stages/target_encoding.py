"""Export of `TargetEncodingStage`."""

from dataclasses import replace

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.stages.target_encoding import TargetEncodingStage


def export_target_encoding(stage: TargetEncodingStage, batch: FeatureBatch) -> FeatureBatch:
    derived_features = [
        batch.categorical_features[:, [encoding.feature_index]].gather(encoding.means)
        for encoding in stage.encodings
    ]
    return replace(batch, numeric_features=np.hstack([batch.numeric_features, *derived_features]))
