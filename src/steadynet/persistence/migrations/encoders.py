"""Migrations of the preprocessor and encoding records."""

from steadynet.persistence.migrations.detectors import make_detection_stages
from steadynet.persistence.migrations.documents import Fields, Record, get_fields, make_migration


def _migrate_inputs(inputs: Fields) -> Record:
    """Express format 1's fixed prediction path as a list of stages."""
    numeric_features = get_fields(inputs["schema"])["numeric_features"]
    is_date = [get_fields(feature)["date_part"] is not None for feature in numeric_features]
    stages = [
        *make_detection_stages(inputs, is_date),
        {"target_encoding_stage": {"encodings": inputs["effects"]}},
        {"piecewise_linear_stage": {"encoder": inputs["knots"]}},
    ]
    preprocessor = {
        "schema": inputs["schema"],
        "stages": stages,
        "percentile_range": inputs["usual"],
        "has_missing_values": inputs["had_blanks"],
    }
    return {"preprocessor": preprocessor}


def _migrate_knots(fields: Fields) -> Record:
    """Drop `hide_far`: values beyond the bounds, which format 1 masked, are now clipped."""
    return {
        "piecewise_linear_encoder": {
            "knots": fields["values"],
            "scaled_knots": fields["coordinates"],
            "category_counts": fields["n_levels"],
        }
    }


FORMAT_1_MIGRATIONS = {
    "inputs": _migrate_inputs,
    "effect": make_migration("target_encoding", category="feature_index"),
    "knots": _migrate_knots,
}
