"""Records of the Steady estimators, their members and their intervals."""

from steadynet.persistence.records.record_type import RecordType

STEADY_PARAMETERS = (
    "effort",
    "missing_codes",
    "n_jobs",
    "random_state",
    "roles",
    "screen",
    "trusted_columns",
    "valid_ranges",
)
STEADY_FITTED_KEYS = (
    "format_",
    "loss_curves_",
    "members_",
    "preprocessor_",
    "target_detector_",
    "target_name_",
    "training_summary_",
)
TRAINING_DATA_KEYS = (
    "distrusted_rows_",
    "distrusted_cells_",
)

RECORD_TYPES = (
    RecordType(
        tag="steady_regressor",
        class_path="ensemble.regressor.SteadyRegressor",
        parameters=STEADY_PARAMETERS,
        fitted_keys=(
            *STEADY_FITTED_KEYS,
            "intervals_",
            "min_prediction_",
            "uses_exposure_",
            "exposure_column_",
        ),
        optional_fitted_keys=(*TRAINING_DATA_KEYS, "migrated_from_"),
    ),
    RecordType(
        tag="steady_classifier",
        class_path="ensemble.classifier.SteadyClassifier",
        parameters=(
            *STEADY_PARAMETERS,
            "class_weight",
            "positive_class",
            "cost_ratio",
            "min_recall",
            "min_precision",
            "threshold",
        ),
        fitted_keys=(
            *STEADY_FITTED_KEYS,
            "classes_",
            "class_weight_",
            "inverse_temperature_",
            "label_noise_",
            "decision_threshold_",
        ),
        optional_fitted_keys=(*TRAINING_DATA_KEYS, "migrated_from_"),
    ),
    RecordType(
        tag="decision_threshold",
        class_path="ensemble.decision_threshold.DecisionThreshold",
        keys=("positive_index", "threshold"),
    ),
    RecordType(
        tag="ensemble_member",
        class_path="ensemble.training.EnsembleMember",
        keys=("config_name", "network", "objective", "weight"),
    ),
)
