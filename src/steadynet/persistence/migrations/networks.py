"""Migrations of the MLP, column coder and objective records."""

from steadynet.persistence.migrations.documents import (
    Fields,
    Record,
    get_fields,
    make_migration,
    rename_keys,
)

_MIN_SCALE_FRACTIONS = {"gaussian": 1e-3, "student_t": 1e-3, "huber": 1e-6}


def make_objective(*, loss: str, link: str, n_outputs: int, **fields: object) -> Record:
    """Return an objective record. Fields that are not passed describe an unscaled target."""
    defaults = {
        "loss_parameter": 0.0,
        "label_type": "",
        "encoded_centers": {"tuple": []},
        "encoded_scales": {"tuple": []},
        "target_offsets": {"tuple": []},
        "target_scales": {"tuple": []},
        "min_scale_fraction": _MIN_SCALE_FRACTIONS.get(loss, 0.0),
        "max_exponent": None,
    }
    return {"objective": {"loss": loss, "link": link, "n_outputs": n_outputs} | defaults | fields}


def _migrate_goal(fields: Fields) -> Record:
    renamed = rename_keys(
        fields,
        shape="loss_parameter",
        labels="label_type",
        centres="encoded_centers",
        spreads="encoded_scales",
    )
    return make_objective(**renamed)


def _migrate_mlp_regressor(fields: Fields) -> Record:
    """Copy the target coder's center and scale into the objective."""
    fields = rename_keys(fields, goal_="objective_")
    if fields["target_coder_"] is not None:
        coder = get_fields(fields["target_coder_"])
        target_scaling = {
            "target_offsets": {"tuple": coder["center_"].tolist()},
            "target_scales": {"tuple": coder["scale_"].tolist()},
        }
        fields["objective_"] = {"objective": get_fields(fields["objective_"]) | target_scaling}
    return {"mlp_regressor": fields}


FORMAT_1_MIGRATIONS = {
    "mlp_regressor": _migrate_mlp_regressor,
    "mlp_classifier": make_migration("mlp_classifier", goal_="objective_"),
    "history": make_migration("training_history"),
    "goal": _migrate_goal,
    "coder": make_migration(
        "column_coder",
        centre_="center_",
        spread_="scale_",
        fill_="fill_values_",
        low_="data_min_",
        high_="data_max_",
    ),
}
