"""The encoding step: fit the remaining stages and compute the training coordinates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steadynet.ensemble.preprocessor import FeaturePreprocessor
from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.stages.date_differences import DateDifferences
from steadynet.ensemble.stages.derived_features import DerivedFeatures
from steadynet.ensemble.stages.piecewise_linear import PiecewiseLinearStage
from steadynet.ensemble.stages.tail_limiting import TailLimiter
from steadynet.ensemble.stages.target_encoding import TargetEncodingStage
from steadynet.ensemble.steps.feature_outliers import FeatureOutliers
from steadynet.ensemble.steps.text_and_codes import fit_text_stage
from steadynet.preprocessing.feature_search import search_features
from steadynet.preprocessing.piecewise_linear import CONSTANT_KNOTS, PiecewiseLinearEncoder
from steadynet.preprocessing.privacy import round_range
from steadynet.preprocessing.target_encoding import fit_target_encodings
from steadynet.preprocessing.trend import fit_date_trend
from steadynet.tables.schema.schema import Schema
from steadynet.utils.splitting import sample_rows
from steadynet.utils.statistics import compute_weighted_quantiles

# Limits on the knots of all features together. Every training step updates each knot's embedding.
MAX_TOTAL_KNOTS = 1500
MAX_TOTAL_KNOTS_PER_ROW = 0.5
MIN_BINS = 6
MAX_BINS = 128
MAX_PERCENTILE_SAMPLE_ROWS = 20_000


class EncodedFeatures(NamedTuple):
    """The result of `encode_features`.

    Attributes
    ----------
    preprocessor : FeaturePreprocessor
    coordinates : float32 ndarray of shape (n_rows, n_columns)
        The embedding coordinates of the training rows, computed out of fold.
    is_flagged : bool ndarray of shape (n_rows, n_features)
        The training cells that held a sentinel value or an outlier.
    contamination : float
        As in `FeatureOutliers`.
    """

    preprocessor: FeaturePreprocessor
    coordinates: np.ndarray
    is_flagged: np.ndarray
    contamination: float


def encode_features(
    schema: Schema,
    outliers: FeatureOutliers,
    encoded_targets: np.ndarray,
    *,
    numeric_target: np.ndarray | None,
    groups: np.ndarray,
    seed: int,
) -> EncodedFeatures:
    """Fit the encoding stages to `outliers.features`, and append them to `outliers.stages`.

    Rows with equal `groups` stay in one fold of the target and text encodings.
    `numeric_target` is None for classes. Otherwise it selects the knots of dates, and a
    `TailLimiter` is added, which an unbounded prediction needs.
    """
    features = outliers.features
    stages = list(outliers.stages)
    is_number = np.array([feature.date_part is None for feature in schema.numeric_features], bool)
    if numeric_target is not None and is_number.sum() > 1:
        stages.append(TailLimiter.fit(features.numeric_features, is_number))
    derived = _fit_derived_features(features, is_number, encoded_targets, seed)
    numeric_features = features.numeric_features
    if derived.threshold_indices or derived.numerator_indices:
        stages.append(derived)
        numeric_features = derived.transform(features).numeric_features
    date_indices = [
        index for index, item in enumerate(schema.numeric_features) if item.date_part == "days"
    ]
    differences = DateDifferences.fit(features.numeric_features, date_indices)
    if differences.start_indices:
        stages.append(differences)
        batch = replace(features, numeric_features=numeric_features)
        numeric_features = differences.transform(batch).numeric_features
    if schema.text_columns:
        text_fit = fit_text_stage(schema, features, encoded_targets, groups, seed)
        stages.append(text_fit.stage)
        numeric_features = np.hstack([numeric_features, text_fit.features])
    category_counts = [len(feature.categories) for feature in schema.categorical_features]

    target_encoding = fit_target_encodings(
        features.categorical_features, category_counts, encoded_targets, seed, groups
    )
    if target_encoding.encodings:
        derived_features = target_encoding.out_of_fold_encodings
        numeric_features = np.column_stack([numeric_features, *derived_features])

    encoder = PiecewiseLinearEncoder.fit(
        numeric_features,
        category_counts,
        _compute_bin_count(*numeric_features.shape),
    )
    if numeric_target is not None:
        for index in date_indices:
            _encode_trend(encoder, schema, index, numeric_features[:, index], numeric_target)

    if target_encoding.encodings:
        stages.append(TargetEncodingStage(encodings=target_encoding.encodings))
    stages.append(PiecewiseLinearStage(encoder=encoder))
    preprocessor = FeaturePreprocessor(
        schema=schema,
        stages=stages,
        percentile_range=_compute_percentile_range(features.numeric_features),
        has_missing_values=outliers.has_missing_values,
    )

    coordinates = encoder.transform(numeric_features, features.categorical_features)
    is_flagged = features.is_outlier.copy()
    is_flagged[:, : features.n_numeric_features] |= features.is_sentinel
    return EncodedFeatures(preprocessor, coordinates, is_flagged, outliers.contamination)


def _fit_derived_features(
    features: FeatureBatch, is_number: np.ndarray, encoded_targets: np.ndarray, seed: int
) -> DerivedFeatures:
    result = search_features(
        features.numeric_features, features.categorical_features, encoded_targets, is_number, seed
    )
    return DerivedFeatures(
        threshold_indices=[threshold.feature_index for threshold in result.thresholds],
        thresholds=np.array([threshold.value for threshold in result.thresholds]),
        numerator_indices=[pair.first_index for pair in result.pairs],
        denominator_indices=[pair.second_index for pair in result.pairs],
    )


def _encode_trend(
    encoder: PiecewiseLinearEncoder, schema: Schema, index: int, days: np.ndarray, y: np.ndarray
) -> None:
    """Overwrite the knots of the date feature `index` and of its month, if `y` has a trend."""
    trend = fit_date_trend(days, y, encoder.knots[index])
    if trend is None:
        return
    encoder.knots[index] = encoder.knots[index][trend.knot_indices]
    encoder.scaled_knots[index] = encoder.scaled_knots[index][trend.knot_indices]
    for month_index, feature in enumerate(schema.numeric_features):
        if feature.date_part != "month" or feature.column != schema.source_columns[index]:
            continue
        if trend.month_effects is None:
            encoder.knots[month_index] = np.array(CONSTANT_KNOTS)
            encoder.scaled_knots[month_index] = np.zeros(len(CONSTANT_KNOTS))
        else:
            encoder.knots[month_index] = np.arange(14.0)  # The months, and the two bounds.
            encoder.scaled_knots[month_index] = np.pad(trend.month_effects, 1, "edge")


def _compute_bin_count(n_rows: int, n_columns: int) -> int:
    total_knots = min(MAX_TOTAL_KNOTS, MAX_TOTAL_KNOTS_PER_ROW * n_rows)
    n_bins = min(n_rows**0.5, total_knots / max(n_columns, 1))
    return int(np.clip(n_bins, MIN_BINS, MAX_BINS))


def _compute_percentile_range(numeric_features: np.ndarray) -> np.ndarray:
    """Return each feature's 1st and 99th percentiles, of shape (2, n_numeric_features)."""
    rows = sample_rows(len(numeric_features), MAX_PERCENTILE_SAMPLE_ROWS)
    percentiles = [
        round_range(compute_weighted_quantiles(column, [0.01, 0.99]), column)
        for column in numeric_features[rows].T
    ]
    return np.array(percentiles).reshape(-1, 2).T
