"""Train the networks of an MLP ensemble in parallel: one job per member, fold and restart."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadynet.engine.cross_fitting import Fold, FoldJob, cross_fit, fit_fold_models, make_folds
from steadynet.engine.stacking import fit_stacking_weights
from steadynet.engine.trainer import compile_kernels
from steadynet.neural_network.early_stopping import compute_selection_loss
from steadynet.neural_network.initialization import initialize_network
from steadynet.neural_network.parameters import MLPParameters
from steadynet.neural_network.solvers import train_network
from steadynet.neural_network.state import TrainingSplit, TrainingState
from steadynet.utils.parallel import effective_n_jobs
from steadynet.utils.progress import track_progress
from steadynet.utils.splitting import assign_folds


class TrainedEnsemble(NamedTuple):
    """One state per network, ordered by member and then fold, and their stacking weights."""

    states: list[TrainingState]
    member_weights: NDArray[np.float64] | None


class _FoldModel(NamedTuple):
    state: TrainingState
    split: TrainingSplit


def initialize_state(parameters: MLPParameters, split: TrainingSplit, rng: Any) -> TrainingState:
    """Draw initial weights, then a training seed, from the RandomState `rng`."""
    network = initialize_network(parameters, split.data, split.objective, rng)
    return TrainingState(network=network, seed=int(rng.randint(2**31)), is_initial=True)


def repeat_members_by_fold(members: Sequence[MLPParameters]) -> list[MLPParameters]:
    """Return the parameters of each network. A stacked member has one network per fold."""
    n_folds = members[0].n_folds if members[0].blend == "stack" else 1
    return [member for member in members for _ in range(n_folds)]


def train_ensemble(
    members: Sequence[MLPParameters],
    split: TrainingSplit,
    starting_states: Sequence[TrainingState],
    *,
    rng: np.random.RandomState | None,
    strata: NDArray[Any] | None,
    incremental: bool,
) -> TrainedEnsemble:
    """Train every network, keep the best restart of each, and fit any stacking weights.

    The first networks start from `starting_states`; the others are initialized from `rng`. With
    `blend="stack"`, the fold models are the ensemble, so the weights are fitted on out-of-fold
    predictions of the same networks that they will weight.
    """
    shared = members[0]
    restarts = _initialize_restarts(members, split, starting_states, rng)
    restart_counts = [len(states) for states in restarts]
    job_states = [state for states in restarts for state in states]

    def fit_model(job: FoldJob[MLPParameters]) -> _FoldModel:
        fold_split = replace(split, training_rows=job.fold.training_rows)
        state = train_network(
            job_states[job.index],
            job.config,
            fold_split,
            incremental=incremental,
            deadline=time.monotonic() + job_timeout,
            report_progress=report_progress,
        )
        return _FoldModel(state, fold_split)

    def predict_rows(model: _FoldModel, rows: NDArray[Any]) -> NDArray[np.float64]:
        outputs = model.state.network.compute_outputs(split.data.inputs)[rows]
        return split.objective.apply_output_activation(outputs)[:, : split.objective.n_outputs]

    # Compile first, so that compilation does not count against `max_time`.
    compile_kernels()
    job_timeout = _compute_job_timeout(shared, len(job_states))
    with track_progress("Training", len(job_states)) as report_progress:
        if shared.blend != "stack":
            models = fit_fold_models(
                members,
                [Fold(split.training_rows, validation_rows=np.empty(0, dtype=np.intp))],
                fit_model,
                n_jobs=shared.n_jobs,
                restart_counts=restart_counts,
                compute_selection_loss=_compute_model_loss,
            )
            return TrainedEnsemble(_collect_states(models), member_weights=None)

        rows = split.select_weighted_rows()
        row_strata = None if strata is None else strata[rows]
        seed = starting_states[0].seed
        fold_ids = assign_folds(len(rows), shared.n_folds, seed, strata=row_strata)
        result = cross_fit(
            members,
            make_folds(fold_ids, shared.n_folds, rows),
            fit_model,
            predict_rows,
            n_outputs=split.objective.n_outputs,
            n_jobs=shared.n_jobs,
            row_order=rows,
            restart_counts=restart_counts,
            compute_selection_loss=_compute_model_loss,
        )
    weights = _fit_network_weights(result.predictions, split, rows, shared.n_folds)
    return TrainedEnsemble(_collect_states(result.models), weights)


def _initialize_restarts(
    members: Sequence[MLPParameters],
    split: TrainingSplit,
    starting_states: Sequence[TrainingState],
    rng: np.random.RandomState | None,
) -> list[list[TrainingState]]:
    """Return `n_init` initial states per network, or just one where training is resumed.

    All are drawn before any job starts, so that results do not depend on `n_jobs`.
    """
    restarts = []
    for index, parameters in enumerate(repeat_members_by_fold(members)):
        states = [starting_states[index]] if index < len(starting_states) else []
        if all(state.is_initial for state in states):
            while len(states) < parameters.n_init:
                states.append(initialize_state(parameters, split, rng))
        restarts.append(states)
    return restarts


def _compute_job_timeout(parameters: MLPParameters, job_count: int) -> float:
    """Divide `max_time` equally among the jobs that one thread runs in sequence."""
    if parameters.max_time is None:
        return math.inf
    jobs_per_thread = math.ceil(job_count / effective_n_jobs(parameters.n_jobs))
    return parameters.max_time / jobs_per_thread


def _compute_model_loss(model: _FoldModel) -> float:
    return compute_selection_loss(model.state.network, model.split)


def _collect_states(models: Sequence[Sequence[_FoldModel]]) -> list[TrainingState]:
    return [model.state for fold_models in models for model in fold_models]


def _fit_network_weights(
    out_of_fold_predictions: NDArray[Any], split: TrainingSplit, rows: NDArray[Any], n_folds: int
) -> NDArray[np.float64]:
    """Fit one stacking weight per member, and divide it equally among the member's fold models."""
    data = split.data
    targets = split.objective.to_one_hot(data.targets[rows]).astype(np.float64)
    sample_weight = None if data.sample_weight is None else data.sample_weight[rows]
    member_weights = fit_stacking_weights(out_of_fold_predictions, targets, sample_weight)
    return np.repeat(member_weights, n_folds) / n_folds
