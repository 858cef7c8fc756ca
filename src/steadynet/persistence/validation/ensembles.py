"""Consistency checks of a loaded Steady estimator."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from steadynet.persistence.validation.checks import (
    check_condition,
    check_network,
    check_objective,
    check_shape,
    check_sorted,
)
from steadynet.persistence.validation.detectors import check_detector
from steadynet.persistence.validation.encoders import check_preprocessor
from steadynet.persistence.validation.summary import check_training_summary


def check_steady_model(model: Any) -> None:
    check_preprocessor(model.preprocessor_)
    n_inputs = model.preprocessor_.layout.embedding_counts.sum()
    if is_classifier(model):
        (n_outputs,) = model.classes_.shape
        check_shape("class_weight_", model.class_weight_, n_outputs)
        check_shape("the calibration", [model.inverse_temperature_, model.label_noise_], 2)
        if decision := model.decision_threshold_:
            is_binary = n_outputs == 2 and decision.positive_index in (0, 1)
            check_condition(is_binary and 0 <= decision.threshold <= 1, "decision_threshold_")
    else:
        n_outputs = 1
        _check_intervals(model.intervals_, model.preprocessor_.layout)
        check_condition(model.min_prediction_ < np.inf, "min_prediction_")
    check_condition(model.members_, "the number of members")
    for member in model.members_:
        check_network("a member", member.network, n_inputs, n_outputs)
        check_shape("a member's weight", member.weight)
        check_objective(member.objective)
        check_condition(member.objective.n_outputs == n_outputs, "a member's objective")
    check_training_summary(model.training_summary_, model.preprocessor_, n_outputs)
    if model.target_detector_:
        _check_target_detector(model.target_detector_, n_inputs)


def _check_target_detector(detector: Any, n_inputs: int) -> None:
    check_detector(detector, 1, n_inputs)
    check_condition(0 <= detector.unexplained_error_fraction <= 1, "unexplained_error_fraction")
    check_shape("plausible_range", detector.plausible_range, 2, finite=False)
    check_shape(
        "the target's sentinel values", detector.sentinel_values, len(detector.sentinel_values)
    )
    digits = detector.digits
    check_condition(digits.precision >= 0 and 0 <= digits.heaping <= 1, "the target's precision")
    check_condition(0 < digits.off_grid_fraction <= 1, "off_grid_fraction")
    for component in detector.components:
        check_shape(
            "an error mechanism", [component.factor, component.offset, component.prior_odds], 3
        )
        check_condition(component.factor and 0 <= component.fidelity <= 1, "an error mechanism")


def _check_intervals(intervals: Any, layout: Any) -> None:
    embedding_counts = layout.embedding_counts
    check_condition(intervals.networks, "the number of interval networks")
    for network in intervals.networks:
        check_network("an interval network", network, embedding_counts.sum(), 2)
    for residuals in intervals.residuals, intervals.interval_residuals:
        check_sorted("the intervals' residuals", residuals, 1)
    if uncertainty := intervals.input_uncertainty:
        components = uncertainty.shift_components
        check_shape("shift_components", components, len(components), len(embedding_counts))
        check_shape("range_effects", uncertainty.range_effects, len(layout.scaled_knots))
        check_shape("missing_weights", uncertainty.missing_weights, len(embedding_counts))
