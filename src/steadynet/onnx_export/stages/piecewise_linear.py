"""Export of `PiecewiseLinearStage`."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.stages.piecewise_linear import PiecewiseLinearStage
from steadynet.onnx_export.lookup import gather_by_column, search_sorted
from steadynet.preprocessing.piecewise_linear import (
    FIRST_VALUE_INDEX,
    MASKED_INDEX,
    MISSING_INDEX,
    PiecewiseLinearEncoder,
    encode_categories,
)


def export_piecewise_linear_encoding(
    stage: PiecewiseLinearStage, batch: FeatureBatch
) -> FeatureBatch:
    encoder = stage.encoder
    category_coordinates = encode_categories(batch.categorical_features, encoder.category_counts)
    coordinates = category_coordinates.astype(np.float32)
    if encoder.knots:
        numeric_coordinates = _encode_numeric_features(encoder, batch.numeric_features)
        coordinates = np.hstack([numeric_coordinates, coordinates])
    return replace(batch, coordinates=coordinates)


def _encode_numeric_features(encoder: PiecewiseLinearEncoder, numeric_features: Any) -> Any:
    lower_bounds = np.array([knots[0] for knots in encoder.knots])
    upper_bounds = np.array([knots[-1] for knots in encoder.knots])
    clipped = np.clip(numeric_features, lower_bounds, upper_bounds)
    segment_indices = search_sorted([knots[1:-1] for knots in encoder.knots], clipped)
    left_knots = gather_by_column(encoder.knots, segment_indices)
    right_knots = gather_by_column(encoder.knots, segment_indices + 1)
    fractions = (clipped - left_knots) / (right_knots - left_knots)
    fractions = np.where(right_knots > left_knots, fractions, 0)
    coordinates = segment_indices + FIRST_VALUE_INDEX + fractions
    coordinates = np.where(np.isinf(numeric_features), MASKED_INDEX, coordinates)
    return np.where(np.isnan(numeric_features), MISSING_INDEX, coordinates).astype(np.float32)
