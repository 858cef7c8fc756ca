"""Cross-validation of the candidate configurations, and their stacking weights."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from steadynet.engine.column_importance import measure_column_importances
from steadynet.engine.cross_fitting import Fold, FoldJob, cross_fit
from steadynet.engine.stacking import fit_bootstrap_stacking_weights
from steadynet.ensemble.hyperparameters import PILOT_CONFIG_NAME
from steadynet.ensemble.training import (
    Candidate,
    EnsembleMember,
    EnsembleProblem,
    allocate_member_counts,
    make_member,
    train_candidate,
)
from steadynet.utils.parallel import run_jobs
from steadynet.utils.progress import track_progress
from steadynet.utils.splitting import assign_folds, sample_rows

# The maximum number of samples that one network trains on, at an epoch factor of 1.
MAX_CV_SAMPLES = 1.4e6
# Up to this size, every row of a contaminated table is predicted out of fold and rescored.
MAX_RESCORING_ROWS = 40_000
# No fold is truncated on a table that is small enough to be rescored.
MAX_VALIDATION_ROWS_PER_FOLD = MAX_RESCORING_ROWS // 2
# Smaller tables use three folds instead of four.
FOUR_FOLD_MIN_ROWS = 1500
# With times, the validation sets lie between these quantiles of the time.
FORWARD_FOLD_QUANTILES = (0.55, 0.7, 0.85)
# The mean stacking weight on the first fold that keeps a candidate. On 16 tables, values from
# 0.02 to 0.07 changed the error by under 0.1%. Below 1 / n_candidates, so one always remains.
MIN_BOOTSTRAP_WEIGHT = 0.05
# The epochs of a fold's pilot network, relative to those of its candidates.
PILOT_EPOCH_FACTOR = 0.7
# These differ from the members' stream, so that all random numbers are independent.
CV_SEED_STREAM = 0
LATER_FOLDS_SEED_STREAM = 2
IMPORTANCE_SEED_STREAM = 3


class OutOfFoldPredictions(NamedTuple):
    """Validation row indices, and predictions of shape (n_configs, len(rows), n_outputs).

    `models` is indexed as ``[config_index][fold_index]``.
    """

    config_names: list[str]
    rows: np.ndarray
    predictions: np.ndarray
    models: list[list[EnsembleMember]]

    def select_configs(self, is_selected: Sequence[bool]) -> "OutOfFoldPredictions":
        """Return the predictions and models of the configurations in the mask `is_selected`."""
        return self._replace(
            config_names=list(compress(self.config_names, is_selected)),
            predictions=self.predictions[is_selected],
            models=list(compress(self.models, is_selected)),
        )

    def list_weighted_models(self, stacking_weights: np.ndarray) -> list[EnsembleMember]:
        """Return the models of all folds that have a stacking weight. Their weights sum to 1."""
        return [
            replace(model, weight=weight / len(fold_models))
            for weight, fold_models in zip(stacking_weights, self.models, strict=True)
            for model in fold_models
            if weight > 0
        ]

    def select_candidates(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Return those of `candidates` that have predictions."""
        return [candidate for candidate in candidates if candidate.config_name in self.config_names]


def cross_validate_configs(
    problem: EnsembleProblem,
    candidates: Sequence[Candidate],
    *,
    use_all_folds: bool,
    keep_all_candidates: bool = False,
) -> OutOfFoldPredictions:
    """Predict `budget.min_validation_rows` rows out of fold, or all rows with `use_all_folds`.

    Unless `keep_all_candidates` is set, the first fold eliminates the candidates that are
    unlikely to get a stacking weight, and the result omits them.
    """
    folds = _make_validation_folds(problem, use_all_folds)
    pilot = next(item for item in candidates if item.config_name == PILOT_CONFIG_NAME)
    with track_progress("Trying recipes", len(candidates) * len(folds)) as report_progress:
        if keep_all_candidates or len(folds) == 1:
            return _predict_folds(
                problem, pilot, candidates, folds, CV_SEED_STREAM, report_progress
            )
        first = _predict_folds(
            problem, pilot, candidates, folds[:1], CV_SEED_STREAM, report_progress
        )
        bootstrap_weights = fit_bootstrap_stacking_weights(
            first.predictions,
            candidates[0].objective.to_one_hot(problem.y[first.rows, None]),
            problem.sample_weight[first.rows],
            seed=problem.seed,
        )
        is_kept = (bootstrap_weights >= MIN_BOOTSTRAP_WEIGHT).tolist()
        first = first.select_configs(is_kept)
        kept = first.select_candidates(candidates)
        report_progress((len(candidates) - len(kept)) * len(folds[1:]))
        later = _predict_folds(
            problem, pilot, kept, folds[1:], LATER_FOLDS_SEED_STREAM, report_progress
        )
    return OutOfFoldPredictions(
        config_names=later.config_names,
        rows=np.concatenate([first.rows, later.rows]),
        predictions=np.concatenate([first.predictions, later.predictions], axis=1),
        models=list(map(operator.add, first.models, later.models)),
    )


def _predict_folds(
    problem: EnsembleProblem,
    pilot: Candidate,
    candidates: Sequence[Candidate],
    folds: Sequence[Fold],
    seed_stream: int,
    report_progress: Callable[[float], None],
) -> OutOfFoldPredictions:
    """Train `pilot` on each fold, and then `candidates` with the pilot's column importances."""

    def measure_fold_importances(fold_index: int) -> np.ndarray | None:
        if not problem.importance_strength:
            return None
        seed = [problem.seed, IMPORTANCE_SEED_STREAM, seed_stream, fold_index]
        trained = train_candidate(
            problem,
            pilot,
            folds[fold_index].training_rows,
            column_importances=None,
            epoch_factor=PILOT_EPOCH_FACTOR * problem.budget.cv_epoch_factor,
            max_samples=MAX_CV_SAMPLES,
            seed=seed,
        )
        member = make_member(pilot, trained.network, weight=1.0)
        return _measure_importances(problem, member, folds[fold_index].training_rows, seed)

    fold_importances = run_jobs(measure_fold_importances, range(len(folds)), problem.n_jobs)

    def fit_model(job: FoldJob[Candidate]) -> EnsembleMember:
        trained = train_candidate(
            problem,
            job.config,
            job.fold.training_rows,
            column_importances=fold_importances[job.fold_index],
            epoch_factor=problem.budget.cv_epoch_factor,
            max_samples=MAX_CV_SAMPLES,
            seed=[problem.seed, seed_stream, job.index],
            report_progress=report_progress,
        )
        return make_member(job.config, trained.network, weight=1.0)

    def predict_rows(member: EnsembleMember, rows: np.ndarray) -> np.ndarray:
        return member.predict(problem.layout.make_inputs(problem.coordinates[rows]))

    result = cross_fit(
        candidates,
        folds,
        fit_model,
        predict_rows,
        n_outputs=candidates[0].objective.n_outputs,
        n_jobs=problem.n_jobs,
    )
    config_names = [candidate.config_name for candidate in candidates]
    return OutOfFoldPredictions(config_names, result.rows, result.predictions, result.models)


def measure_stacked_importances(
    problem: EnsembleProblem, out_of_fold: OutOfFoldPredictions, stacking_weights: np.ndarray
) -> np.ndarray | None:
    """Return the column importances of the folds' models, averaged with `stacking_weights`."""
    if not problem.importance_strength:
        return None
    rows = np.flatnonzero(problem.sample_weight)
    models = out_of_fold.list_weighted_models(stacking_weights)

    def measure_model(index: int) -> np.ndarray:
        seed = [problem.seed, IMPORTANCE_SEED_STREAM, index]
        return _measure_importances(problem, models[index], rows, seed)

    importances = run_jobs(measure_model, range(len(models)), problem.n_jobs)
    return np.average(importances, axis=0, weights=[model.weight for model in models])


def _measure_importances(
    problem: EnsembleProblem, model: EnsembleMember, rows: np.ndarray, seed: list[int]
) -> np.ndarray:
    def predict(coordinates: np.ndarray) -> np.ndarray:
        return model.predict(problem.layout.make_inputs(coordinates))

    return measure_column_importances(predict, problem.coordinates, rows, seed)


def select_stacking_weights(
    problem: EnsembleProblem, out_of_fold: OutOfFoldPredictions, y_true: np.ndarray
) -> np.ndarray:
    """Return the candidates' stacking weights, with zero for those that would get no member.

    `y_true` has shape (len(out_of_fold.rows), n_outputs).
    """
    sample_weight = problem.sample_weight[out_of_fold.rows]
    weights = fit_bootstrap_stacking_weights(
        out_of_fold.predictions, y_true, sample_weight, seed=problem.seed
    )
    member_counts = allocate_member_counts(weights, problem.budget.n_members)
    weights = np.where(member_counts > 0, weights, 0.0)
    return weights / weights.sum()


def _make_validation_folds(problem: EnsembleProblem, use_all_folds: bool) -> list[Fold]:
    if problem.time_ranks is not None and (
        folds := _make_forward_folds(problem, problem.time_ranks)
    ):
        return folds
    n_rows = len(problem.coordinates)
    n_folds = min(len(np.unique(problem.groups)), 3 if n_rows < FOUR_FOLD_MIN_ROWS else 4)
    if n_folds > 1:
        fold_ids = assign_folds(n_rows, n_folds, problem.seed, groups=problem.groups)
    else:
        fold_ids = np.zeros(n_rows, np.intp)
    n_required_folds = math.ceil(problem.budget.min_validation_rows * n_folds / n_rows)
    n_used_folds = n_folds if use_all_folds else min(n_folds, n_required_folds)

    has_weight = problem.sample_weight > 0
    folds = []
    for fold_id in range(n_used_folds):
        is_training = (fold_ids != fold_id) & has_weight
        training_rows = np.flatnonzero(is_training if is_training.any() else has_weight)
        validation_rows = np.flatnonzero(fold_ids == fold_id)[:MAX_VALIDATION_ROWS_PER_FOLD]
        folds.append(Fold(training_rows, validation_rows))
    return folds


def _make_forward_folds(problem: EnsembleProblem, time_ranks: np.ndarray) -> list[Fold]:
    """Return consecutive periods, each validated on a model of the earlier rows."""
    has_weight = problem.sample_weight > 0
    starts = np.unique(np.quantile(time_ranks, FORWARD_FOLD_QUANTILES, method="higher"))
    folds = []
    for start, stop in pairwise([*starts, np.inf]):
        validation_rows = np.flatnonzero((start <= time_ranks) & (time_ranks < stop))
        is_earlier = has_weight & (time_ranks < start)
        is_other_group = is_earlier & ~np.isin(problem.groups, problem.groups[validation_rows])
        # In a panel, every group occurs in every period, and only the time can separate the rows.
        is_training = is_other_group if 2 * is_other_group.sum() > is_earlier.sum() else is_earlier
        if is_training.any():
            sample = sample_rows(len(validation_rows), MAX_VALIDATION_ROWS_PER_FOLD)
            folds.append(Fold(np.flatnonzero(is_training), validation_rows[sample]))
    return folds
