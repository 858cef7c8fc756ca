"""Records of the outlier detectors, and of the stages that apply them."""

from steadynet.persistence.records.record_type import RecordType

RECORD_TYPES = (
    RecordType(
        tag="sentinel_masker",
        class_path="ensemble.stages.sentinel_masking.SentinelMasker",
        keys=("sentinel_values",),
    ),
    RecordType(
        tag="outlier_imputer",
        class_path="ensemble.stages.outlier_imputation.OutlierImputer",
        keys=(
            "screen",
            "is_imputable",
            "numeric_threshold",
            "categorical_threshold",
            "max_imputation_scale",
        ),
    ),
    RecordType(
        tag="cell_screen",
        class_path="detection.screening.CellScreen",
        keys=(
            "detector",
            "error_model",
            "min_correction_probability",
            "gate_passes",
            "gate_log_odds",
        ),
    ),
    RecordType(
        tag="error_model",
        class_path="detection.errors.model.ErrorModel",
        keys=(
            "factors",
            "offsets",
            "mechanism_weights",
            "extreme_weights",
            "max_verified_scale",
            "swap_partners",
            "precisions",
            "digit_ratios",
            "error_fractions",
            "supported_range",
            "isolation_limits",
        ),
    ),
    RecordType(
        tag="cell_detector",
        class_path="detection.cell_detector.CellOutlierDetector",
        keys=("distributions", "network", "prior_log_odds", "max_passes", "rescore_log_odds"),
    ),
    RecordType(
        tag="target_detector",
        class_path="detection.targets.detector.TargetOutlierDetector",
        keys=(
            "distributions",
            "network",
            "prior_log_odds",
            "unexplained_error_fraction",
            "components",
            "digits",
            "plausible_range",
            "sentinel_values",
        ),
    ),
    RecordType(
        tag="mechanism_component",
        class_path="detection.targets.detector.MechanismComponent",
        keys=("factor", "offset", "prior_odds", "fidelity"),
    ),
    RecordType(
        tag="digit_model",
        class_path="detection.targets.digits.DigitModel",
        keys=("precision", "heaping", "off_grid_fraction"),
    ),
    RecordType(
        tag="feature_distributions",
        class_path="detection.distributions.FeatureDistributions",
        keys=("numeric_bins", "class_priors", "knots", "min_scale", "tail_thinning"),
    ),
    RecordType(
        tag="feature_bins",
        class_path="detection.binning.FeatureBins",
        keys=("bin_edges", "normal_score_edges", "outlier_log_probability", "bin_medians"),
    ),
)
