"""Consistency checks of loaded outlier detectors, and of the stages that apply them."""

from typing import Any

import numpy as np

from steadynet.persistence.validation.checks import (
    check_condition,
    check_network,
    check_shape,
    check_sorted,
)
from steadynet.tables.schema import Schema


def check_sentinel_masker(stage: Any, schema: Schema) -> None:
    shape = len(stage.sentinel_values), len(schema.numeric_features)
    check_shape("the sentinel values", stage.sentinel_values, *shape, finite=False)


def check_outlier_imputer(stage: Any, schema: Schema) -> None:
    n_numeric_features = len(schema.numeric_features)
    detector = stage.screen.detector
    check_shape("is_imputable", stage.is_imputable, n_numeric_features)
    check_condition(detector.max_passes >= 1, "max_passes")
    check_condition(stage.screen.gate_passes >= 0, "gate_passes")
    distributions = detector.distributions
    check_condition(len(distributions.numeric_bins) == n_numeric_features, "a detector's bins")
    n_features = n_numeric_features + len(schema.categorical_features)
    check_detector(detector, n_features, distributions.layout.embedding_counts.sum())
    _check_error_model(stage.screen.error_model, n_numeric_features, n_features)


def _check_error_model(model: Any, n_numeric_features: int, n_features: int) -> None:
    n_mechanisms = max(len(model.factors), 1)
    for values in model.factors, model.offsets:
        check_shape("the error mechanisms", values, n_mechanisms)
    for weights in model.mechanism_weights, model.extreme_weights:
        check_shape("the mechanism weights", weights, n_numeric_features, n_mechanisms + 1)
    check_shape("the swap partners", model.swap_partners, n_numeric_features)
    is_feature = np.isin(model.swap_partners, np.arange(n_numeric_features))
    check_condition(model.swap_partners.dtype.kind == "i" and is_feature.all(), "the swap partners")
    check_shape("the precisions", model.precisions, n_numeric_features)
    check_shape("the digit ratios", model.digit_ratios, n_numeric_features, n_mechanisms)
    check_shape("the error fractions", model.error_fractions, 2, n_features)
    for limits in model.supported_range, model.isolation_limits:
        check_shape("the value limits", limits, 2, n_numeric_features, finite=False)


def check_detector(detector: Any, n_features: int, n_inputs: int) -> None:
    """Check a detector that scores `n_features` with a network of `n_inputs` embeddings."""
    distributions = detector.distributions
    check_condition(distributions.n_features == n_features, "a detector's number of features")
    check_shape("a detector's priors", detector.prior_log_odds, n_features)
    check_sorted("a detector's knots", distributions.knots, 3)
    check_condition(np.diff(distributions.knots).all(), "a repeated knot of a detector")
    for bins in distributions.numeric_bins:
        n_bins = len(bins.bin_edges) + 1
        check_sorted("a detector's bin edges", bins.bin_edges, 0)
        check_shape("a detector's bins", bins.normal_score_edges, n_bins + 1)
        for values in bins.outlier_log_probability, bins.bin_medians:
            check_shape("a detector's bins", values, n_bins, finite=False)
    for class_priors in distributions.class_priors:
        check_shape("a detector's class priors", class_priors, max(len(class_priors), 1))
    n_outputs = len(distributions.output_feature_indices)
    check_network("a detector's network", detector.network, n_inputs, n_outputs)
