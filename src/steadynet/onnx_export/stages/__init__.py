"""One exporter per stage of `ensemble.stages`, in a module of the same name.

An exporter computes `stage.transform(batch)`, masks included, for a `FeatureBatch` of symbolic
tensors. `Graph.build_model` removes whatever no output uses.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch, Stage
from steadynet.ensemble.stages.date_differences import DateDifferences
from steadynet.ensemble.stages.derived_features import DerivedFeatures
from steadynet.ensemble.stages.outlier_imputation import OutlierImputer
from steadynet.ensemble.stages.piecewise_linear import PiecewiseLinearStage
from steadynet.ensemble.stages.sentinel_masking import SentinelMasker
from steadynet.ensemble.stages.tail_limiting import TailLimiter
from steadynet.ensemble.stages.target_encoding import TargetEncodingStage
from steadynet.ensemble.stages.text_encoding import TextEncodingStage
from steadynet.onnx_export.stages.outlier_imputation import export_outlier_imputation
from steadynet.onnx_export.stages.piecewise_linear import export_piecewise_linear_encoding
from steadynet.onnx_export.stages.sentinel_masking import export_sentinel_masking
from steadynet.onnx_export.stages.target_encoding import export_target_encoding
from steadynet.onnx_export.stages.text_encoding import export_text_encoding

STAGE_EXPORTERS: dict[type[Stage], Callable[[Any, FeatureBatch], FeatureBatch]] = {
    SentinelMasker: export_sentinel_masking,
    OutlierImputer: export_outlier_imputation,
    DerivedFeatures: DerivedFeatures.transform,
    TailLimiter: TailLimiter.transform,
    DateDifferences: DateDifferences.transform,
    TextEncodingStage: export_text_encoding,
    TargetEncodingStage: export_target_encoding,
    PiecewiseLinearStage: export_piecewise_linear_encoding,
}


def export_stage(stage: Stage, batch: FeatureBatch) -> FeatureBatch:
    """Export `stage.transform(batch)`."""
    return STAGE_EXPORTERS[type(stage)](stage, batch)


def make_symbolic_batch(
    numeric_features: Any, categorical_features: Any, n_numeric_features: int, texts: Any = None
) -> FeatureBatch:
    """Export `FeatureBatch.from_arrays`."""
    # A tensor has no static shape, so each all-false mask is derived from its features.
    numeric_mask = np.isnan(numeric_features) & False
    categorical_mask = (categorical_features < 0) & False
    return FeatureBatch(
        n_numeric_features=n_numeric_features,
        numeric_features=numeric_features,
        categorical_features=categorical_features,
        is_sentinel=numeric_mask,
        is_outlier=np.hstack([numeric_mask, categorical_mask]),
        uncertainty=numeric_mask.astype(np.float32),
        texts=texts,
    )
