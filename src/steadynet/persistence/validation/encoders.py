"""Consistency checks of a loaded preprocessor and of its stages."""

from typing import Any

from steadynet.persistence.records import get_tag
from steadynet.persistence.validation.checks import check_condition, check_shape, check_sorted
from steadynet.persistence.validation.detectors import check_outlier_imputer, check_sentinel_masker
from steadynet.tables.schema import Schema


def check_preprocessor(preprocessor: Any) -> None:
    schema = preprocessor.schema
    n_numeric_features = len(schema.numeric_features)
    n_features = n_numeric_features + len(schema.categorical_features)
    percentile_range = preprocessor.percentile_range
    check_shape("percentile_range", percentile_range, 2, n_numeric_features, finite=False)
    check_shape("has_missing_values", preprocessor.has_missing_values, n_features)
    n_encoded_features = n_numeric_features
    for stage in preprocessor.stages:
        _STAGE_CHECKS[str(get_tag(stage))](stage, schema)
        n_encoded_features += len(stage.list_derived_sources(n_numeric_features))
    check_condition(len(preprocessor.encoder.knots) == n_encoded_features, "the number of knots")


def _check_tail_limiter(stage: Any, schema: Schema) -> None:
    for values in stage.tail_starts, stage.tail_scales:
        check_shape("the tails", values, len(schema.numeric_features))


def _check_derived_features(stage: Any, schema: Schema) -> None:
    check_shape("the thresholds", stage.thresholds, len(stage.threshold_indices))
    indices = {*stage.threshold_indices, *stage.numerator_indices, *stage.denominator_indices}
    check_condition(indices <= set(range(len(schema.numeric_features))), "a derived feature")


def _check_date_differences(stage: Any, schema: Schema) -> None:
    indices = {*stage.start_indices, *stage.end_indices}
    check_condition(indices <= set(range(len(schema.numeric_features))), "a date difference")


def _check_text_encoding_stage(stage: Any, schema: Schema) -> None:
    check_condition(stage.feature_indices == schema.text_feature_indices, "a text's feature index")
    for encoder in stage.encoders:
        vocabulary = encoder.vocabulary
        n_ngrams = len(vocabulary.keys)
        check_condition("".join(vocabulary.alphabet), "a text's alphabet")
        check_sorted("a text's n-grams", vocabulary.keys, 0)
        check_shape("a text's inverse document frequencies", vocabulary.idf, n_ngrams)
        check_shape("a text's weights", encoder.weights, n_ngrams, encoder.weights.shape[-1])
        for label in encoder.number_labels:
            check_condition(isinstance(label.text, str), "the label of a number")


def _check_target_encoding_stage(stage: Any, schema: Schema) -> None:
    for encoding in stage.encodings:
        category_count = len(schema.categorical_features[encoding.feature_index].categories)
        check_shape("a target encoding", encoding.means, category_count + 2, finite=False)


def _check_piecewise_linear_stage(stage: Any, schema: Schema) -> None:
    encoder = stage.encoder
    for knots, scaled_knots in zip(encoder.knots, encoder.scaled_knots, strict=True):
        check_sorted("a feature's knots", knots, 3)
        check_shape("a feature's scaled knots", scaled_knots, len(knots))
    for count, feature in zip(encoder.category_counts, schema.categorical_features, strict=True):
        check_condition(count in range(len(feature.categories) + 1), "a feature's category count")


_STAGE_CHECKS = {
    "sentinel_masker": check_sentinel_masker,
    "outlier_imputer": check_outlier_imputer,
    "tail_limiter": _check_tail_limiter,
    "derived_features": _check_derived_features,
    "date_differences": _check_date_differences,
    "text_encoding_stage": _check_text_encoding_stage,
    "target_encoding_stage": _check_target_encoding_stage,
    "piecewise_linear_stage": _check_piecewise_linear_stage,
}
