"""The fitted stages of the prediction path, one module per stage.

A stage is a frozen dataclass whose `transform` maps a `FeatureBatch` to a new one. Every type in
`STAGE_TYPES` also needs an entry in `onnx_export.stages.STAGE_EXPORTERS` and in the model file's
table.
"""

from steadynet.ensemble.stages.base import Stage
from steadynet.ensemble.stages.date_differences import DateDifferences
from steadynet.ensemble.stages.derived_features import DerivedFeatures
from steadynet.ensemble.stages.outlier_imputation import OutlierImputer
from steadynet.ensemble.stages.piecewise_linear import PiecewiseLinearStage
from steadynet.ensemble.stages.sentinel_masking import SentinelMasker
from steadynet.ensemble.stages.tail_limiting import TailLimiter
from steadynet.ensemble.stages.target_encoding import TargetEncodingStage
from steadynet.ensemble.stages.text_encoding import TextEncodingStage

STAGE_TYPES: tuple[type[Stage], ...] = (
    SentinelMasker,
    OutlierImputer,
    TailLimiter,
    DerivedFeatures,
    DateDifferences,
    TextEncodingStage,
    TargetEncodingStage,
    PiecewiseLinearStage,
)
