"""The objectives of a regressor's members, and the corrections that keep their mean unbiased."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steadynet.engine.objectives import TrainingObjective
from steadynet.engine.stacking import aggregate_predictions
from steadynet.ensemble.cross_validation import (
    OutOfFoldPredictions,
    cross_validate_configs,
    measure_stacked_importances,
    select_stacking_weights,
)
from steadynet.ensemble.prediction import predict_average
from steadynet.ensemble.training import (
    Candidate,
    CrossValidationResult,
    EnsembleMember,
    EnsembleProblem,
)
from steadynet.preprocessing.privacy import MIN_SUPPORT
from steadynet.utils.splitting import sample_rows
from steadynet.utils.statistics import compute_center_and_scale

# The other configurations use a log link if the target is non-negative and its skewness is high.
IDENTITY_LINK_CONFIG_NAMES = ("free", "fine", "sparse", "wide", "sparse_long", "decayed")
LOG_LINK_SKEWNESS_THRESHOLD = 0.7
# A sparse target, such as claims, is mostly zero and has a long tail. All its configurations use
# the log link, because a linear prediction near zero has a large relative error.
SPARSE_MIN_ZERO_FRACTION = 0.5
SPARSE_MIN_SKEWNESS = 2.0
# These train on a sparse target that is capped at a quantile of its positive values and rescaled
# to the same mean. The largest values are mostly noise, so stacking ignores them too,
# unless the other configurations predict them better by this z-score.
CAPPED_CONFIG_NAMES = ("mild", "moderate", "sparse", "sparser", "masked", "plain", "short")
CAP_QUANTILE = 0.85
MIN_TAIL_Z_SCORE = 1.5
# If capping reduces the standard deviation to this ratio, uncapped members would mostly fit noise.
MAX_CAPPED_STD_RATIO = 0.8
# Predictions of a sparse target are shrunk toward the mean by their out-of-fold regression slope.
# The slope is noisy, so it has this lower bound.
MIN_SLOPE = 0.3
MAX_BALANCE_ROWS = 100_000
PREDICTION_BATCH_ROWS = 10_000
# A few rows decide the estimate, so it has these bounds.
MEMORIZATION_FACTOR_RANGE = (0.98, 1.08)


class _TargetShape(NamedTuple):
    mean: float
    std: float
    is_constant: bool
    is_skewed: bool
    is_sparse: bool


def build_candidates(problem: EnsembleProblem) -> list[Candidate]:
    """Return a candidate per configuration, with a squared error or a Poisson objective.

    The conditional mean minimizes both losses, whatever the skewness of the target.
    """
    shape = _describe_target(problem)
    y = np.where(problem.sample_weight > 0, problem.y, shape.mean)
    config_names = problem.budget.config_names
    candidates = dict.fromkeys(config_names, _make_identity_link_candidate(y, shape))
    if shape.is_skewed:
        names = [
            name
            for name in config_names
            if shape.is_sparse or name not in IDENTITY_LINK_CONFIG_NAMES
        ]
        candidates |= dict.fromkeys(names, _make_log_link_candidate(y, problem.sample_weight))
    if shape.is_sparse:
        capped_candidate = _make_log_link_candidate(_cap_targets(problem), problem.sample_weight)
        candidates |= dict.fromkeys(CAPPED_CONFIG_NAMES, capped_candidate)
    return [candidates[name]._replace(config_name=name) for name in config_names]


def cross_validate_candidates(
    problem: EnsembleProblem, candidates: list[Candidate], *, use_all_folds: bool
) -> OutOfFoldPredictions:
    """Call `cross_validate_configs`. One fold of a sparse target is too noisy to eliminate any."""
    is_sparse = _describe_target(problem).is_sparse
    return cross_validate_configs(
        problem, candidates, use_all_folds=use_all_folds, keep_all_candidates=is_sparse
    )


def stack_candidates(
    problem: EnsembleProblem, candidates: list[Candidate], out_of_fold: OutOfFoldPredictions
) -> CrossValidationResult:
    """Choose the stacking weights, and shrink the predictions of a sparse target."""
    shape = _describe_target(problem)
    candidates = out_of_fold.select_candidates(candidates)
    y_true = problem.y[out_of_fold.rows]
    # Rescoring can make a target sparse after its first fold has eliminated candidates.
    can_cap = shape.is_sparse and len(candidates) == len(problem.budget.config_names)
    if can_cap and not _is_tail_predictable(problem, candidates, out_of_fold):
        capped = _cap_targets(problem)
        y_true = capped[out_of_fold.rows]
        if _describe_target(replace(problem, y=capped)).std < MAX_CAPPED_STD_RATIO * shape.std:
            is_capped = [candidate.config_name in CAPPED_CONFIG_NAMES for candidate in candidates]
            out_of_fold = out_of_fold.select_configs(is_capped)
            candidates = out_of_fold.select_candidates(candidates)
    stacking_weights = select_stacking_weights(problem, out_of_fold, y_true[:, None])
    predictions = aggregate_predictions(out_of_fold.predictions, stacking_weights)
    memorization_factor = None
    if shape.is_sparse:
        weights = problem.sample_weight[out_of_fold.rows]
        slope = _estimate_slope(predictions[:, 0] / shape.mean, y_true / shape.mean, weights)
        offset = (1 - slope) * shape.mean
        predictions = slope * predictions + offset
        candidates = [
            candidate._replace(objective=_transform_objective(candidate.objective, slope, offset))
            for candidate in candidates
        ]
    elif shape.is_skewed:
        memorization_factor = _estimate_memorization_factor(problem, out_of_fold, stacking_weights)
    return CrossValidationResult(
        problems=[problem],
        candidates=candidates,
        stacking_weights=stacking_weights,
        column_importances=measure_stacked_importances(problem, out_of_fold, stacking_weights),
        rows=out_of_fold.rows,
        predictions=predictions,
        memorization_factor=memorization_factor,
    )


def balance_members(
    validation: CrossValidationResult, members: list[EnsembleMember]
) -> list[EnsembleMember]:
    """Rescale `members` so that they predict the total of a skewed target on new rows.

    Dropout and a short training bias a log link by several percent. The part of the training total
    that the members reach by memorizing its largest values is also missing on new rows.
    """
    (problem,) = validation.problems
    shape = _describe_target(problem)
    if not shape.is_skewed:
        return members
    rows = np.flatnonzero(problem.sample_weight)
    rows = rows[sample_rows(len(rows), MAX_BALANCE_ROWS)]
    predictions = np.maximum(predict_training_rows(problem, rows, members), 0)
    predicted_mean = float(np.average(predictions, weights=problem.sample_weight[rows]))
    expected_mean = shape.mean * (validation.memorization_factor or 1.0)
    factor = expected_mean / predicted_mean if predicted_mean else 1.0
    return [
        replace(member, objective=_transform_objective(member.objective, factor, 0.0))
        for member in members
    ]


def predict_training_rows(
    problem: EnsembleProblem, rows: np.ndarray, members: list[EnsembleMember]
) -> np.ndarray:
    """Return the average prediction of `members` for `problem`'s `rows`, of shape (n_rows,)."""
    predictions = [
        predict_average(problem.layout.make_inputs(problem.coordinates[batch]), members)[:, 0]
        for batch in np.array_split(rows, len(rows) // PREDICTION_BATCH_ROWS + 1)
    ]
    return np.concatenate(predictions)


def _estimate_memorization_factor(
    problem: EnsembleProblem, out_of_fold: OutOfFoldPredictions, stacking_weights: np.ndarray
) -> float:
    """Compare each validation row's own fold with the other folds, which trained on that row."""
    n_folds = len(out_of_fold.models[0])
    if n_folds < 2 or problem.time_ranks is not None:
        return 1.0
    weights = problem.sample_weight[out_of_fold.rows]
    models = out_of_fold.list_weighted_models(stacking_weights)
    mean_total = weights @ predict_training_rows(problem, out_of_fold.rows, models)
    held_out_total = stacking_weights @ out_of_fold.predictions[:, :, 0] @ weights
    trained_total = (n_folds * mean_total - held_out_total) / (n_folds - 1)
    if held_out_total <= 0:
        return 1.0
    return float(np.clip(trained_total / held_out_total, *MEMORIZATION_FACTOR_RANGE))


def _describe_target(problem: EnsembleProblem) -> _TargetShape:
    y = problem.y[problem.sample_weight > 0]
    moments = compute_center_and_scale(problem.y, "standard", problem.sample_weight)
    mean = float(moments.center)
    std = float(moments.scale)
    skewness = np.mean(((y - mean) / std) ** 3)
    is_skewed = bool(y.min() >= 0 and skewness > LOG_LINK_SKEWNESS_THRESHOLD)
    is_mostly_zero = np.mean(y == 0) > SPARSE_MIN_ZERO_FRACTION
    is_sparse = bool(is_skewed and is_mostly_zero and skewness > SPARSE_MIN_SKEWNESS)
    return _TargetShape(mean, std, not np.ptp(y), is_skewed, is_sparse)


def _make_identity_link_candidate(y: np.ndarray, shape: _TargetShape) -> Candidate:
    objective = TrainingObjective(
        loss="squared_error",
        link="identity",
        n_outputs=1,
        target_offsets=(shape.mean,),
        # A scale of 0 makes the members predict a constant target exactly.
        target_scales=(0.0 if shape.is_constant else shape.std,),
    )
    return Candidate("", objective, objective.encode_targets(y), np.zeros(1))


def _make_log_link_candidate(y: np.ndarray, sample_weight: np.ndarray) -> Candidate:
    moments = compute_center_and_scale(y, "standard", sample_weight)
    mean = float(moments.center)
    std = float(moments.scale)
    # In this unit, the Poisson loss has the curvature of the squared error of a z-score.
    unit = std * (std / mean)
    largest_targets = np.sort(y[sample_weight > 0])[-MIN_SUPPORT:]
    objective = TrainingObjective(
        loss="poisson",
        link="exp",
        n_outputs=1,
        target_offsets=(0.0,),
        target_scales=(unit,),
        max_exponent=float(np.log(largest_targets.mean() / unit)),
    )
    return Candidate("", objective, objective.encode_targets(y), np.log([mean / unit]))


def _cap_targets(problem: EnsembleProblem) -> np.ndarray:
    """Return the targets capped at `CAP_QUANTILE`, and rescaled to their original mean."""
    weights = problem.sample_weight
    y = np.where(weights > 0, problem.y, 0)
    capped = np.minimum(y, np.quantile(y[y > 0], CAP_QUANTILE))
    return capped * (weights @ y) / (weights @ capped)


def _is_tail_predictable(
    problem: EnsembleProblem, candidates: list[Candidate], out_of_fold: OutOfFoldPredictions
) -> bool:
    """Return whether the uncapped candidates have a significantly lower squared error."""
    is_capped = np.array([candidate.config_name in CAPPED_CONFIG_NAMES for candidate in candidates])
    y_true = problem.y[out_of_fold.rows]
    capped_errors = out_of_fold.predictions[is_capped, :, 0].mean(axis=0) - y_true
    uncapped_errors = out_of_fold.predictions[~is_capped, :, 0].mean(axis=0) - y_true
    unit = np.abs(capped_errors).max() or 1.0
    gains = (capped_errors / unit) ** 2 - (uncapped_errors / unit) ** 2
    gains *= problem.sample_weight[out_of_fold.rows]
    return bool(gains.sum() > MIN_TAIL_Z_SCORE * np.linalg.norm(gains))


def _estimate_slope(predictions: np.ndarray, y_true: np.ndarray, weights: np.ndarray) -> float:
    """Return the slope of `y_true` on `predictions`, raised by half a standard error."""
    deviations = predictions - predictions @ weights / max(weights.sum(), 1e-12)
    variance = weights @ deviations**2
    if variance < 1e-12:
        return 1.0
    slope = weights @ (deviations * y_true) / variance
    standard_error = np.linalg.norm(weights * deviations * (y_true - predictions)) / variance
    return float(np.clip(slope + standard_error / 2, MIN_SLOPE, 1))


def _transform_objective(
    objective: TrainingObjective, factor: float, offset: float
) -> TrainingObjective:
    """Return an objective that decodes to ``factor * prediction + offset``."""
    return replace(
        objective,
        target_offsets=(factor * objective.target_offsets[0] + offset,),
        target_scales=(factor * objective.target_scales[0],),
    )
