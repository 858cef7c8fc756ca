"""The last stage, which maps features to embedding coordinates."""

from dataclasses import dataclass, replace

from steadynet.ensemble.stages.base import FeatureBatch, Stage
from steadynet.preprocessing.piecewise_linear import PiecewiseLinearEncoder


@dataclass(frozen=True, kw_only=True)
class PiecewiseLinearStage(Stage):
    """Set `coordinates`."""

    encoder: PiecewiseLinearEncoder

    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        coordinates = self.encoder.transform(batch.numeric_features, batch.categorical_features)
        return replace(batch, coordinates=coordinates)
