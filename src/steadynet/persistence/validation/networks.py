"""Consistency checks of a loaded MLP estimator."""

from typing import Any

from steadynet.persistence.validation.checks import (
    check_condition,
    check_network,
    check_objective,
    check_shape,
)


def check_mlp(model: Any) -> None:
    objective = model.objective_
    check_objective(objective)
    n_inputs = model.n_features_in_
    if model.coder_:
        _check_column_coder(model.coder_)
        n_inputs = model.coder_.get_one_hot_offsets()[-1]
    if target_coder := getattr(model, "target_coder_", None):
        _check_column_coder(target_coder)
        check_shape("target_coder_", target_coder.center_, objective.n_outputs, finite=False)
    for network in model.networks_:
        check_network("a network", network, n_inputs, objective.n_output_units)
    if model.member_weights_ is not None:
        check_shape("member_weights_", model.member_weights_, len(model.networks_))
    if objective.label_type:
        class_counts = {objective.n_outputs}
        if (objective.label_type, objective.link, objective.n_outputs) == (
            "classes",
            "logistic",
            1,
        ):
            class_counts.add(2)
        classes = model.classes_
        check_condition(classes.ndim == 1 and len(classes) in class_counts, "classes_")


def _check_column_coder(coder: Any) -> None:
    n_numeric_features = len(coder.schema_.numeric_features)
    for values in coder.center_, coder.scale_, coder.fill_values_, coder.data_min_, coder.data_max_:
        check_shape("a column coder's statistics", values, n_numeric_features, finite=False)
