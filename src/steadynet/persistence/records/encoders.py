"""Records of a Steady model's preprocessor and of its encoding stages."""

from steadynet.persistence.records.record_type import RecordType

RECORD_TYPES = (
    RecordType(
        tag="preprocessor",
        class_path="ensemble.preprocessor.FeaturePreprocessor",
        keys=("schema", "stages", "percentile_range", "has_missing_values"),
    ),
    RecordType(
        tag="tail_limiter",
        class_path="ensemble.stages.tail_limiting.TailLimiter",
        keys=("tail_starts", "tail_scales", "budget"),
    ),
    RecordType(
        tag="derived_features",
        class_path="ensemble.stages.derived_features.DerivedFeatures",
        keys=("threshold_indices", "thresholds", "numerator_indices", "denominator_indices"),
    ),
    RecordType(
        tag="date_differences",
        class_path="ensemble.stages.date_differences.DateDifferences",
        keys=("start_indices", "end_indices"),
    ),
    RecordType(
        tag="text_encoding_stage",
        class_path="ensemble.stages.text_encoding.TextEncodingStage",
        keys=("encoders", "feature_indices"),
    ),
    RecordType(
        tag="text_encoder",
        class_path="preprocessing.text.encoder.TextEncoder",
        keys=("vocabulary", "weights", "number_labels"),
    ),
    RecordType(
        tag="ngram_vocabulary",
        class_path="preprocessing.text.ngrams.NgramVocabulary",
        keys=("alphabet", "keys", "idf"),
    ),
    RecordType(
        tag="number_label",
        class_path="preprocessing.text.numbers.NumberLabel",
        keys=("text", "is_suffix"),
    ),
    RecordType(
        tag="target_encoding_stage",
        class_path="ensemble.stages.target_encoding.TargetEncodingStage",
        keys=("encodings",),
    ),
    RecordType(
        tag="target_encoding",
        class_path="preprocessing.target_encoding.TargetEncoding",
        keys=("feature_index", "means"),
    ),
    RecordType(
        tag="piecewise_linear_stage",
        class_path="ensemble.stages.piecewise_linear.PiecewiseLinearStage",
        keys=("encoder",),
    ),
    RecordType(
        tag="piecewise_linear_encoder",
        class_path="preprocessing.piecewise_linear.PiecewiseLinearEncoder",
        keys=("knots", "scaled_knots", "category_counts"),
    ),
)
