"""Export of `SentinelMasker`."""

from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.stages.sentinel_masking import SentinelMasker


def export_sentinel_masking(stage: SentinelMasker, batch: FeatureBatch) -> FeatureBatch:
    # `transform` uses only operations that tensors support, so it is traced directly.
    return stage.transform(batch)
