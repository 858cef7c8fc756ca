"""Records of a Steady model's training summary."""

from steadynet.persistence.records.record_type import RecordType

RECORD_TYPES = (
    RecordType(
        tag="training_summary",
        class_path="ensemble.training_summary.TrainingSummary",
        keys=(
            "background",
            "edges",
            "features",
            "replaced_rates",
            "predictions",
            "errors",
            "max_error",
        ),
    ),
    RecordType(
        tag="feature_statistics",
        class_path="ensemble.training_summary.FeatureStatistics",
        keys=("n_rows", "missing_counts", "cumulative_counts", "log_magnitudes", "category_counts"),
    ),
    RecordType(
        tag="moments",
        class_path="ensemble.training_summary.Moments",
        keys=("counts", "means", "stds"),
    ),
)
