"""The steps of `fit` that are specific to a numeric target."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steadynet.detection.targets.densities import digitize_target
from steadynet.detection.targets.fitting import (
    TargetDetectorFit,
    fit_target_detector,
    fit_target_distributions,
)
from steadynet.engine.embedding import EmbeddingLayout
from steadynet.engine.stacking import aggregate_predictions
from steadynet.ensemble.conformal.intervals import ConformalIntervals
from steadynet.ensemble.cross_validation import (
    MAX_RESCORING_ROWS,
    OutOfFoldPredictions,
    select_stacking_weights,
)
from steadynet.ensemble.steps.regression_objectives import (
    balance_members,
    build_candidates,
    cross_validate_candidates,
    predict_training_rows,
    stack_candidates,
)
from steadynet.ensemble.steps.target_outliers import (
    TargetOutliers,
    make_detection_problem,
)
from steadynet.ensemble.steps.task import ValidatedTarget
from steadynet.ensemble.steps.training_set import TrainingTarget
from steadynet.ensemble.training import (
    CrossValidationResult,
    EnsembleProblem,
    TrainedEnsemble,
    train_ensemble,
)
from steadynet.preprocessing.piecewise_linear import PiecewiseLinearEncoder
from steadynet.preprocessing.privacy import MIN_SUPPORT

# Below 0.5, because keeping an erroneous target costs more than dropping a correct one.
OUTLIER_PROBABILITY_THRESHOLD = 0.3
MIN_INLIER_WEIGHT = 0.1
# Above this mean outlier probability, rescoring the targets is worth its training time.
RESCORING_CONTAMINATION_THRESHOLD = 0.015
# The rescoring detector gets the stacked prediction as a feature, so it needs fewer epochs.
RESCORING_EPOCH_FACTOR = 0.5
RESCORING_PREDICTION_BINS = 24
N_PERIODS = 4
# Half of the gap between held-out and training squared error is estimation error. The members have
# a third more rows than the folds, and more epochs, which removes about 40% of that half.
REMOVED_GAP_FRACTION = 0.2
# Clipping the normal scores bounds the influence of target outliers on target encodings.
MAX_NORMAL_SCORE = 3


class RegressionCalibration(NamedTuple):
    """`min_prediction` is 0 if no inlier target is negative, and -inf otherwise."""

    intervals: ConformalIntervals
    min_prediction: float
    is_target_outlier: np.ndarray


@dataclass(frozen=True, kw_only=True)
class RegressionTask:
    """The `Task` of `SteadyRegressor`."""

    def encode_target(self, target: TrainingTarget) -> np.ndarray:
        rates = target.convert_to_rates(target.y)
        distributions = fit_target_distributions(rates)
        normal_scores = distributions.numeric_bins[0].compute_center_scores()
        normal_scores = np.clip(normal_scores, -MAX_NORMAL_SCORE, MAX_NORMAL_SCORE)
        return normal_scores[digitize_target(distributions, rates)]

    def cross_validate(
        self, problem: EnsembleProblem, target: TrainingTarget, *, screen: bool
    ) -> ValidatedTarget:
        fit = None
        outliers = TargetOutliers.trust_all(target.y)
        if screen:
            fit = fit_target_detector(
                make_detection_problem(problem),
                target.y,
                sentinel_fraction=target.sentinel_fraction,
            )
            outliers = _summarize_fit(fit, target)
        should_rescore = (
            outliers.discard_probabilities.mean() > RESCORING_CONTAMINATION_THRESHOLD
            and len(problem.y) <= MAX_RESCORING_ROWS
        )
        robust_problem = _apply_verdict(problem, target, outliers)
        candidates = build_candidates(robust_problem)
        out_of_fold = cross_validate_candidates(
            robust_problem, candidates, use_all_folds=should_rescore
        )
        # Folds in time order leave the earliest rows without a prediction.
        if fit is not None and should_rescore and len(out_of_fold.rows) == len(problem.y):
            rescored = _summarize_fit(
                rescore_targets(robust_problem, target, fit, out_of_fold), target
            )
            outliers = replace(rescored, detector=outliers.detector)
            robust_problem = _apply_verdict(problem, target, outliers)
            candidates = build_candidates(robust_problem)
        return ValidatedTarget(outliers, stack_candidates(robust_problem, candidates, out_of_fold))

    def train_ensemble(self, validation: CrossValidationResult) -> TrainedEnsemble:
        ensemble = train_ensemble(validation)
        return ensemble._replace(members=balance_members(validation, ensemble.members))

    def calibrate(
        self,
        target: TrainingTarget,
        outliers: TargetOutliers,
        validation: CrossValidationResult,
        ensemble: TrainedEnsemble,
    ) -> RegressionCalibration:
        (problem,) = validation.problems
        rates = target.convert_to_rates(outliers.corrected)
        min_prediction = 0.0 if rates[problem.sample_weight > 0].min() >= 0 else -np.inf
        is_discarded = outliers.is_error & (outliers.corrected == target.y)
        is_calibration_row = ~is_discarded[validation.rows]
        rows = validation.rows[is_calibration_row]
        predictions = np.maximum(validation.predictions[is_calibration_row, 0], min_prediction)
        main_member = max(ensemble.members, key=lambda member: member.weight)
        # Every row counts toward the coverage, whatever its exposure.
        problem = replace(problem, sample_weight=target.sample_weight)
        if target.time_ranks is None:
            fitted = predict_training_rows(problem, rows, ensemble.members)
            if validation.memorization_factor is not None and predictions.any():
                # The members are balanced, so give the folds' predictions the same total.
                predictions *= fitted.sum() / validation.memorization_factor / predictions.sum()
            residuals = rates[rows] - predictions
            residuals *= estimate_error_ratio(residuals, rates[rows] - fitted)
        else:
            residuals = rates[rows] - predictions
            # Errors are correlated in time, so the residual model is validated on whole periods.
            edges = np.quantile(target.time_ranks[rows], np.arange(1, N_PERIODS) / N_PERIODS)
            problem = replace(problem, groups=np.digitize(target.time_ranks, edges))
        intervals = ConformalIntervals.fit(problem, rows, residuals, main_member.predict)
        return RegressionCalibration(intervals, min_prediction, outliers.is_error)


def estimate_error_ratio(held_out_residuals: np.ndarray, training_residuals: np.ndarray) -> float:
    """Return the ensemble's error on new rows, relative to that of the folds' networks.

    The gap between the two kinds of residual measures the error that more rows would remove.

    Examples
    --------
    >>> estimate_error_ratio(np.array([1.0, -3.0]), np.array([-2.0, 2.0]))
    1.0
    """
    held_out_error = np.abs(held_out_residuals).mean()
    training_error = np.abs(training_residuals).mean()
    if training_error >= held_out_error:
        return 1.0
    gap = 1 - (training_error / held_out_error) ** 2
    return float(np.sqrt(1 - REMOVED_GAP_FRACTION * gap))


def compute_robust_weights(outlier_probabilities: np.ndarray) -> np.ndarray:
    """Return a factor on each row's sample weight: 0 for an outlier. At most half are 0."""
    threshold = max(OUTLIER_PROBABILITY_THRESHOLD, np.median(outlier_probabilities))
    inlier_weights = np.maximum(1 - outlier_probabilities, MIN_INLIER_WEIGHT)
    return np.where(outlier_probabilities > threshold, 0, inlier_weights)


def rescore_targets(
    problem: EnsembleProblem,
    target: TrainingTarget,
    fit: TargetDetectorFit,
    out_of_fold: OutOfFoldPredictions,
) -> TargetDetectorFit:
    """Refit the detector, with the stacked prediction as an additional feature.

    `out_of_fold` must cover every row.
    """
    n_rows = len(problem.y)
    y_true = problem.y[out_of_fold.rows, None]
    stacking_weights = select_stacking_weights(problem, out_of_fold, y_true)
    predictions = np.empty((n_rows, 1))
    predictions[out_of_fold.rows] = aggregate_predictions(out_of_fold.predictions, stacking_weights)
    if target.exposure is not None:
        predictions *= target.exposure[:, None]

    encoder = PiecewiseLinearEncoder.fit(predictions, [], RESCORING_PREDICTION_BINS)
    prediction_coordinates = encoder.transform(predictions, np.empty((n_rows, 0), np.int32))
    scaled_knots = [*encoder.scaled_knots, *problem.layout.scaled_knots]
    detection_problem = replace(
        make_detection_problem(problem),
        layout=EmbeddingLayout(scaled_knots, problem.layout.category_counts),
        coordinates=np.hstack([prediction_coordinates, problem.coordinates]),
        sample_weight=target.sample_weight,
        epoch_factor=RESCORING_EPOCH_FACTOR,
        seed=problem.seed + 1,
    )
    return fit_target_detector(
        detection_problem, target.y, sentinel_fraction=target.sentinel_fraction, previous_fit=fit
    )


def _summarize_fit(fit: TargetDetectorFit, target: TrainingTarget) -> TargetOutliers:
    sentinel_values = tuple(
        value for value, count in target.sentinel_counts.items() if count >= MIN_SUPPORT
    )
    return TargetOutliers(
        discard_probabilities=fit.discard_probabilities,
        is_error=fit.is_error,
        corrected=fit.corrected,
        detector=replace(fit.detector, sentinel_values=sentinel_values),
    ).keep_rows(target.confirmed_rows, target.y)


def _apply_verdict(
    problem: EnsembleProblem, target: TrainingTarget, outliers: TargetOutliers
) -> EnsembleProblem:
    """Return the problem of predicting the corrected rates, without the uncorrectable errors."""
    sample_weight = target.sample_weight * compute_robust_weights(outliers.discard_probabilities)
    if target.exposure is not None:
        # With these weights, the Poisson loss of the rates is that of the targets with an offset.
        sample_weight *= target.exposure / np.average(target.exposure, weights=target.sample_weight)
    return replace(
        problem, y=target.convert_to_rates(outliers.corrected), sample_weight=sample_weight
    )
