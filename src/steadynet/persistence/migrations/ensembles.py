"""Migrations of the Steady estimator, member and interval records."""

from steadynet.persistence.migrations.documents import Fields, Record, make_migration
from steadynet.persistence.migrations.networks import make_objective

_LOSS_BY_LINK = {"identity": "squared_error", "exp": "poisson", "softmax": "softmax"}
_ESTIMATOR_DEFAULTS = {"trusted_columns": None, "training_summary_": None}
_NO_EXPOSURE = {"uses_exposure_": False, "exposure_column_": None}
_THRESHOLD_DEFAULTS = dict.fromkeys(
    [
        "positive_class",
        "cost_ratio",
        "min_recall",
        "min_precision",
        "threshold",
        "decision_threshold_",
    ]
)
_ESTIMATOR_KEYS = {"inputs_": "preprocessor_", "target_screen_": "target_detector_"}


def _migrate_member(member: Fields) -> Record:
    """Replace `link`, `offset` and `scale` by an objective."""
    link = member["link"]
    _, biases, _ = member["network"]["network"]
    if link == "softmax":
        fields: Fields = {"label_type": "classes"}
    else:
        fields = {
            "target_offsets": {"tuple": [member["offset"]]},
            "target_scales": {"tuple": [member["scale"]]},
        }
    objective = make_objective(
        loss=_LOSS_BY_LINK[link], link=link, n_outputs=len(biases[-1]), **fields
    )
    return {
        "ensemble_member": {
            "config_name": member["recipe"],
            "network": member["network"],
            "objective": objective,
            "weight": member["weight"],
        }
    }


def _migrate_intervals(intervals: Fields) -> Record:
    """Format 1 has one network, ignores its location output, and never widens an interval."""
    return {
        "conformal_intervals": {
            "networks": [intervals["network"]],
            "residuals": intervals["residuals"],
            "interval_residuals": intervals["residuals"],
            "input_uncertainty": None,
            "location_unit": 0.0,
            "scale_unit": 1.0,
            "zero_threshold": 0.0,
            "min_scale": 0.05,
            "max_log_scale": 10.0,
        }
    }


FORMAT_1_MIGRATIONS = {
    "steady_regressor": make_migration(
        "steady_regressor",
        _ESTIMATOR_DEFAULTS | _NO_EXPOSURE,
        least_="min_prediction_",
        **_ESTIMATOR_KEYS,
    ),
    "steady_classifier": make_migration(
        "steady_classifier",
        _ESTIMATOR_DEFAULTS | _THRESHOLD_DEFAULTS,
        sharpness_="inverse_temperature_",
        **_ESTIMATOR_KEYS,
    ),
    "member": _migrate_member,
    "intervals": _migrate_intervals,
}
