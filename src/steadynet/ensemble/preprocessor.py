"""The fitted prediction path from a schema's feature arrays to embedding coordinates."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from steadynet.engine.embedding import EmbeddingLayout
from steadynet.ensemble.stages.base import FeatureBatch, Stage
from steadynet.ensemble.stages.outlier_imputation import OutlierImputer
from steadynet.ensemble.stages.piecewise_linear import PiecewiseLinearStage
from steadynet.preprocessing.piecewise_linear import PiecewiseLinearEncoder
from steadynet.tables.schema.schema import Schema

StageT = TypeVar("StageT", bound=Stage)


@dataclass(frozen=True, kw_only=True)
class FeaturePreprocessor:
    """A schema, the fitted stages, and the training statistics that prediction warnings use.

    Attributes
    ----------
    schema : Schema
    stages : list of Stage
        Applied in order. The last one is a `PiecewiseLinearStage`.
    percentile_range : ndarray of shape (2, n_numeric_features)
        The 1st and 99th percentiles of the training values.
    has_missing_values : bool ndarray of shape (n_features,)
        Whether each feature had a missing cell in training.
    """

    schema: Schema
    stages: list[Stage]
    percentile_range: np.ndarray
    has_missing_values: np.ndarray

    @property
    def encoder(self) -> PiecewiseLinearEncoder:
        last_stage = self.stages[-1]
        if not isinstance(last_stage, PiecewiseLinearStage):
            raise ValueError(
                f"stages must end with a PiecewiseLinearStage; got {type(last_stage).__name__}"
            )
        return last_stage.encoder

    @cached_property
    def layout(self) -> EmbeddingLayout:
        return EmbeddingLayout(self.encoder.scaled_knots, self.encoder.category_counts)

    def list_coordinate_sources(self) -> list[tuple[int, ...]]:
        """Return the indices of the schema's features from which each coordinate derives."""
        n_numeric = len(self.schema.numeric_features)
        sources: list[tuple[int, ...]] = [
            (index,) for index in range(len(self.schema.source_columns))
        ]
        derived_sources = [
            indices for stage in self.stages for indices in stage.list_derived_sources(n_numeric)
        ]
        return sources[:n_numeric] + derived_sources + sources[n_numeric:]

    def get_stage(self, stage_type: type[StageT]) -> StageT | None:
        """Return the first stage of `stage_type`, or None."""
        return next((stage for stage in self.stages if isinstance(stage, stage_type)), None)

    def select_stages(self, *, screen: bool) -> list[Stage]:
        """Return the stages to apply. `screen=False` skips the `OutlierImputer`."""
        if screen:
            return self.stages
        return [stage for stage in self.stages if not isinstance(stage, OutlierImputer)]

    def transform(self, batch: FeatureBatch, *, screen: bool = True) -> FeatureBatch:
        """Apply the stages to `batch`. The result has `coordinates`."""
        for stage in self.select_stages(screen=screen):
            batch = stage.transform(batch)
        return batch
