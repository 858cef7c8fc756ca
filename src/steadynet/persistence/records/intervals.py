"""Records of a Steady regressor's intervals."""

from steadynet.persistence.records.record_type import RecordType

RECORD_TYPES = (
    RecordType(
        tag="conformal_intervals",
        class_path="ensemble.conformal.intervals.ConformalIntervals",
        keys=(
            "networks",
            "residuals",
            "interval_residuals",
            "input_uncertainty",
            "location_unit",
            "scale_unit",
            "zero_threshold",
            "min_scale",
            "max_log_scale",
        ),
    ),
    RecordType(
        tag="input_uncertainty",
        class_path="ensemble.conformal.input_uncertainty.InputUncertainty",
        keys=("shift_components", "range_effects", "missing_weights", "extrapolation_rate"),
    ),
)
