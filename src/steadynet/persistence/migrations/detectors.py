"""Migrations of the outlier detector records."""

import numpy as np

from steadynet.persistence.migrations.documents import Fields, Record, make_migration

_KNOTS = np.array([-9, -4.5, -3.2, -2.4, -1.8, -1.2, -0.6, 0, 0.6, 1.2, 1.8, 2.4, 3.2, 4.5, 9])


def make_detection_stages(inputs: Fields, is_date: list[bool]) -> list[Record]:
    """Return the stages that mask sentinel values and outliers, from an `inputs` record's fields.

    `is_date` marks the numeric features that are derived from a date.
    """
    stages = [{"sentinel_masker": {"sentinel_values": inputs["codes"]}}]
    if inputs["screen"] is not None:
        imputer = {
            "screen": _make_screen(inputs["screen"], is_date, len(inputs["had_blanks"])),
            "is_imputable": inputs["fillable"],
            "numeric_threshold": 0.0,
            "categorical_threshold": 2.0,
            "max_imputation_scale": 0.5,
        }
        stages.append({"outlier_imputer": imputer})
    return stages


def _make_screen(detector: Record, is_date: list[bool], n_features: int) -> Record:
    """Return a screen that knows no mechanism, and takes each outlier but a date for an error."""
    n_numeric = len(is_date)
    unbounded = np.repeat([[-np.inf], [np.inf]], n_numeric, axis=1)
    error_fractions = np.ones((2, n_features))
    error_fractions[:, np.flatnonzero(is_date)] = 0
    error_model = {
        "factors": np.ones(1),
        "offsets": np.zeros(1),
        "mechanism_weights": np.zeros((n_numeric, 2)),
        "extreme_weights": np.zeros((n_numeric, 2)),
        "max_verified_scale": 0.0,
        "swap_partners": np.arange(n_numeric),
        "precisions": np.zeros(n_numeric),
        "digit_ratios": np.ones((n_numeric, 1)),
        "error_fractions": error_fractions,
        "supported_range": unbounded,
        "isolation_limits": unbounded,
    }
    screen = {
        "detector": detector,
        "error_model": {"error_model": error_model},
        "min_correction_probability": 1.0,
        "gate_passes": 0,
        "gate_log_odds": 0.0,
    }
    return {"cell_screen": screen}


# In format 1, no mechanism is modeled and every outlier is an error.
_TARGET_MIXTURE = {
    "unexplained_error_fraction": 1.0,
    "components": [],
    "digits": {"digit_model": {"precision": 0.0, "heaping": 0.0, "off_grid_fraction": 1.0}},
    "plausible_range": {"tuple": [0.0, 0.0]},
    "sentinel_values": {"tuple": []},
}

FORMAT_1_MIGRATIONS = {
    "screen": make_migration(
        "cell_detector",
        {"max_passes": 32, "rescore_log_odds": -1.5},
        fields="distributions",
        priors="prior_log_odds",
    ),
    "target_screen": make_migration(
        "target_detector", _TARGET_MIXTURE, fields="distributions", priors="prior_log_odds"
    ),
    "fields": make_migration(
        "feature_distributions",
        {"knots": _KNOTS, "min_scale": 0.02, "tail_thinning": 7.0},
        bins="numeric_bins",
        class_shares="class_priors",
    ),
    "bins": make_migration(
        "feature_bins",
        cuts="bin_edges",
        edges="normal_score_edges",
        log_fault="outlier_log_probability",
        typical="bin_medians",
    ),
}
