"""The steps of `fit` that are specific to a categorical target."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from steadynet.detection.distributions import FeatureDistributions
from steadynet.detection.targets.labels import fit_label_detector
from steadynet.engine.objectives import TrainingObjective
from steadynet.engine.stacking import aggregate_predictions
from steadynet.ensemble.calibration import (
    MIN_PROBABILITY,
    TemperatureScaling,
    apply_temperature,
    compute_balancing_factors,
    compute_mislabel_log_odds,
    fit_temperature_scaling,
)
from steadynet.ensemble.cross_validation import (
    MAX_RESCORING_ROWS,
    cross_validate_configs,
    measure_stacked_importances,
    select_stacking_weights,
)
from steadynet.ensemble.decision_threshold import DecisionThreshold, ThresholdPolicy
from steadynet.ensemble.prediction import predict_probabilities
from steadynet.ensemble.steps.target_outliers import TargetOutliers, make_detection_problem
from steadynet.ensemble.steps.task import ValidatedTarget
from steadynet.ensemble.steps.training_set import TrainingTarget
from steadynet.ensemble.training import (
    Candidate,
    CrossValidationResult,
    EnsembleProblem,
    TrainedEnsemble,
    train_ensemble,
)
from steadynet.exceptions import InputError
from steadynet.tables.parsing.values import convert_to_numbers

MAX_CLASSES = 1000
# Target encoding adds a feature for each of this many of the most frequent classes.
MAX_ENCODED_CLASSES = 4
# Above this estimated label noise rate, reduce the sample weights of probably mislabeled rows.
# The noise-corrected loss alone does not prevent the network from memorizing them.
LABEL_NOISE_THRESHOLD = 0.05
MAX_LABEL_NOISE = 0.9
# The fraction of the label noise that the loss still corrects for after that filtering.
RESIDUAL_NOISE_FRACTION = 0.4
# The members' labels are filtered differently from the folds', so the folds' temperature is shrunk.
NOISY_TEMPERATURE_EXPONENT = 0.5
# Fewer epochs limit the memorization of noisy labels.
NOISY_LABEL_EPOCH_FACTOR = 0.65
# Masking cells limits memorization too, but needs redundant features: the mask probability grows
# with each column beyond MASKING_MIN_COLUMNS.
MASKING_MIN_COLUMNS = 5
MASK_PROBABILITY_PER_COLUMN = 0.006
MAX_MASK_PROBABILITY = 0.1


@dataclass(frozen=True, kw_only=True)
class LabelNoiseFilter:
    """Sample weights as a function of the log odds that a label is wrong.

    `log_odds_shift` is added before the sigmoid. Rows above `max_log_odds` get zero weight, but
    never more than half of the rows.
    """

    log_odds_shift: float
    max_log_odds: float

    def filter_weights(self, sample_weight: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        weights = sample_weight * expit(-log_odds - self.log_odds_shift)
        return np.where(log_odds <= max(self.max_log_odds, np.median(log_odds)), weights, 0.0)


# One ensemble is trained per filter. The strict filter removes correct labels where the classes
# overlap, so it is used only up to this expected Brier score on correct labels.
STRICT_FILTER = LabelNoiseFilter(log_odds_shift=0.5, max_log_odds=0.5)
LENIENT_FILTER = LabelNoiseFilter(log_odds_shift=-1.0, max_log_odds=3.5)
MAX_STRICT_BRIER_SCORE = 0.11


class ClassificationCalibration(NamedTuple):
    """`classes` and `class_weight` have shape (n_classes,).

    `class_weight` is the user's, times the factors that balance the temperature.
    """

    classes: np.ndarray
    class_weight: np.ndarray
    inverse_temperature: float
    label_noise: float
    decision_threshold: DecisionThreshold | None
    is_target_outlier: np.ndarray


@dataclass(frozen=True, kw_only=True)
class ClassificationTask:
    """The `Task` of `SteadyClassifier`, whose own parameters it holds."""

    class_weight: Any
    threshold_policy: ThresholdPolicy

    def encode_target(self, target: TrainingTarget) -> np.ndarray:
        classes = target.classes or []
        _check_classes(classes)
        self.threshold_policy.validate(classes)
        labels = target.y.astype(np.int32)[:, None]
        class_counts = np.bincount(labels[:, 0])
        # Raises for an invalid class_weight before any training.
        compute_class_weights(self.class_weight, classes, class_counts)
        n_encoded_classes = min(len(class_counts) - 1, MAX_ENCODED_CLASSES)
        encoded_classes = np.argsort(-class_counts, kind="stable")[:n_encoded_classes]
        return (labels == encoded_classes).astype(np.float64)

    def cross_validate(
        self, problem: EnsembleProblem, target: TrainingTarget, *, screen: bool
    ) -> ValidatedTarget:
        outliers = _detect_label_noise(problem) if screen else TargetOutliers.trust_all(problem.y)
        outliers = outliers.keep_rows(target.confirmed_rows, problem.y)
        label_noise = outliers.label_noise
        # A threshold depends on the few rows of a rare class, so it needs all of them.
        use_all_folds = self.threshold_policy.is_requested
        if label_noise <= LABEL_NOISE_THRESHOLD:
            candidates = build_candidates(problem, label_noise)
            validation = _stack_candidates(problem, candidates, use_all_folds=use_all_folds)
            return ValidatedTarget(outliers, validation)

        candidates = build_candidates(problem, RESIDUAL_NOISE_FRACTION * label_noise)
        robust_problem = _regularize_for_label_noise(problem, outliers.discard_probabilities)
        validation = _stack_candidates(
            robust_problem,
            candidates,
            use_all_folds=use_all_folds or len(problem.y) <= MAX_RESCORING_ROWS,
        )
        labels = problem.y.astype(np.intp)
        scaling = _fit_temperature(labels, problem.sample_weight, outliers, validation)
        log_odds = rescore_labels(labels, outliers, validation, scaling)
        log_odds[target.confirmed_rows] = logit(MIN_PROBABILITY)
        filtered_problems = [
            replace(
                robust_problem,
                sample_weight=noise_filter.filter_weights(problem.sample_weight, log_odds),
                seed=problem.seed + filter_index,
            )
            for filter_index, noise_filter in enumerate(_select_noise_filters(validation, scaling))
        ]
        objective = replace(
            candidates[0].objective, loss_parameter=RESIDUAL_NOISE_FRACTION * scaling.label_noise
        )
        candidates = [item._replace(objective=objective) for item in validation.candidates]
        return ValidatedTarget(
            outliers, replace(validation, problems=filtered_problems, candidates=candidates)
        )

    def train_ensemble(self, validation: CrossValidationResult) -> TrainedEnsemble:
        return train_ensemble(validation)

    def calibrate(
        self,
        target: TrainingTarget,
        outliers: TargetOutliers,
        validation: CrossValidationResult,
        ensemble: TrainedEnsemble,
    ) -> ClassificationCalibration:
        labels = target.y.astype(np.intp)
        scaling = _fit_temperature(labels, target.sample_weight, outliers, validation)
        if outliers.label_noise > LABEL_NOISE_THRESHOLD:
            inverse_temperature = scaling.inverse_temperature**NOISY_TEMPERATURE_EXPONENT
            scaling = scaling._replace(inverse_temperature=inverse_temperature)
        inputs = validation.problems[0].inputs
        probabilities = predict_probabilities(inputs, ensemble.members, scaling.inverse_temperature)
        log_odds = compute_mislabel_log_odds(probabilities, labels, scaling.label_noise)
        log_odds[target.confirmed_rows] = -np.inf
        classes = target.classes or []
        class_counts = np.bincount(labels, target.sample_weight)
        class_weight = compute_class_weights(self.class_weight, classes, class_counts)
        class_weight = class_weight * compute_balancing_factors(
            validation.predictions,
            scaling.inverse_temperature,
            target.sample_weight[validation.rows],
        )
        weighted = (
            apply_temperature(validation.predictions, scaling.inverse_temperature) * class_weight
        )
        decision_threshold = self.threshold_policy.fit(
            classes,
            np.bincount(labels[target.row_indices[target.row_indices >= 0]]),
            labels[validation.rows],
            weighted / weighted.sum(axis=1, keepdims=True),
            target.sample_weight[validation.rows],
        )
        return ClassificationCalibration(
            classes=np.array(classes, dtype=object if isinstance(classes[0], str) else None),
            class_weight=class_weight,
            inverse_temperature=scaling.inverse_temperature,
            label_noise=scaling.label_noise,
            decision_threshold=decision_threshold,
            is_target_outlier=log_odds > 0,
        )


def compute_class_weights(
    class_weight: Any, classes: list[Any], class_counts: np.ndarray
) -> np.ndarray:
    """Convert the parameter `class_weight` to an array of shape (n_classes,)."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return class_counts.mean() / class_counts
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        keys = set(class_weight)
        weights = convert_to_numbers(pd.Series([class_weight.get(label, 1.0) for label in classes]))
        # A superset is valid because a cross-validation fold may lack some classes.
        has_valid_keys = keys <= set(classes) or keys > set(classes)
        if has_valid_keys and np.isfinite(weights).all() and weights.min() >= 0 and weights.any():
            return weights
    raise InputError(
        "class_weight must be None, 'balanced' or a dict of non-negative weights whose keys are "
        f"among the classes {classes[:20]}; got {class_weight!r}."
    )


def build_candidates(problem: EnsembleProblem, label_noise: float) -> list[Candidate]:
    """Return a candidate per configuration, with a cross-entropy corrected for `label_noise`."""
    labels = problem.y.astype(np.intp)
    class_counts = np.bincount(labels, problem.sample_weight)
    objective = TrainingObjective(
        loss="softmax",
        link="softmax",
        n_outputs=len(class_counts),
        loss_parameter=label_noise,
        label_type="classes",
    )
    log_priors = np.log(class_counts / class_counts.sum())
    return [Candidate(name, objective, labels, log_priors) for name in problem.budget.config_names]


def rescore_labels(
    labels: np.ndarray,
    outliers: TargetOutliers,
    validation: CrossValidationResult,
    scaling: TemperatureScaling,
) -> np.ndarray:
    """Return each label's outlier log odds: the mean of the detector's and the ensemble's.

    Rows outside `validation.rows` keep the detector's log odds.
    """
    rows = validation.rows
    probabilities = apply_temperature(validation.predictions, scaling.inverse_temperature)
    ensemble_log_odds = compute_mislabel_log_odds(probabilities, labels[rows], scaling.label_noise)
    log_odds = logit(np.clip(outliers.discard_probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    # The ensemble separates the classes better than the detector, so its noise rate is the prior.
    log_odds += logit(min(scaling.label_noise, MAX_LABEL_NOISE)) - logit(outliers.label_noise)
    log_odds[rows] = (log_odds[rows] + ensemble_log_odds) / 2
    return log_odds


def _select_noise_filters(
    validation: CrossValidationResult, scaling: TemperatureScaling
) -> list[LabelNoiseFilter]:
    probabilities = apply_temperature(validation.predictions, scaling.inverse_temperature)
    brier_score = 1 - (probabilities**2).sum(axis=1).mean()
    if brier_score > MAX_STRICT_BRIER_SCORE:
        return [LENIENT_FILTER]
    return [STRICT_FILTER, LENIENT_FILTER]


def _check_classes(classes: list[Any]) -> None:
    for label in classes:
        if isinstance(label, float) and label % 1:
            raise InputError(
                f"Unknown label type: continuous. y contains the non-integer value {label}. "
                "Use SteadyRegressor for a numeric target."
            )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, but the maximum is {MAX_CLASSES:,}. "
            "Merge the rare classes."
        )


def _detect_label_noise(problem: EnsembleProblem) -> TargetOutliers:
    labels = problem.y.astype(np.intp)
    class_counts = np.bincount(labels, problem.sample_weight)
    distributions = FeatureDistributions([], [class_counts / class_counts.sum()])
    fit = fit_label_detector(make_detection_problem(problem), distributions, labels)
    log_odds = fit.scores.log_odds[:, 0].astype(np.float64)
    return replace(
        TargetOutliers.trust_all(problem.y),
        discard_probabilities=expit(log_odds),
        is_error=log_odds > 0,
        label_noise=fit.label_noise,
    )


def _regularize_for_label_noise(
    problem: EnsembleProblem, outlier_probabilities: np.ndarray
) -> EnsembleProblem:
    """Drop the probably mislabeled rows (at most half), shorten training and mask more cells."""
    is_inlier = outlier_probabilities <= max(0.5, np.median(outlier_probabilities))
    n_redundant_columns = problem.coordinates.shape[1] - MASKING_MIN_COLUMNS
    mask_probability = min(MASK_PROBABILITY_PER_COLUMN * n_redundant_columns, MAX_MASK_PROBABILITY)
    return replace(
        problem,
        sample_weight=np.where(is_inlier, problem.sample_weight, 0.0),
        budget=problem.budget.scale_epochs(NOISY_LABEL_EPOCH_FACTOR),
        min_mask_probability=mask_probability,
    )


def _stack_candidates(
    problem: EnsembleProblem, candidates: list[Candidate], *, use_all_folds: bool
) -> CrossValidationResult:
    out_of_fold = cross_validate_configs(problem, candidates, use_all_folds=use_all_folds)
    y_true = candidates[0].objective.to_one_hot(problem.y[out_of_fold.rows, None])
    stacking_weights = select_stacking_weights(problem, out_of_fold, y_true)
    return CrossValidationResult(
        problems=[problem],
        candidates=out_of_fold.select_candidates(candidates),
        stacking_weights=stacking_weights,
        column_importances=measure_stacked_importances(problem, out_of_fold, stacking_weights),
        rows=out_of_fold.rows,
        predictions=aggregate_predictions(out_of_fold.predictions, stacking_weights),
    )


def _fit_temperature(
    labels: np.ndarray,
    sample_weight: np.ndarray,
    outliers: TargetOutliers,
    validation: CrossValidationResult,
) -> TemperatureScaling:
    # `sample_weight` must include the probably mislabeled rows, or the result is overconfident.
    rows = validation.rows
    return fit_temperature_scaling(
        validation.predictions, labels[rows], sample_weight[rows], outliers.label_noise
    )
