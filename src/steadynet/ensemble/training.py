"""The training problem, and the training of its candidates and of the final members."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadynet.engine.embedding import EmbeddingLayout, TrainedNetwork, train_embedding_network
from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.network import Network
from steadynet.engine.objectives import TrainingObjective
from steadynet.engine.trainer import TrainingData
from steadynet.ensemble.hyperparameters import CANDIDATE_CONFIGS, TrainingBudget
from steadynet.utils.parallel import run_jobs
from steadynet.utils.progress import track_progress

# The maximum number of samples that one network trains on, at an epoch factor of 1.
MAX_MEMBER_SAMPLES = 4e6
# Importances help by suppressing irrelevant columns. They are unused up to the first number of
# columns, where they only add variance, and have their full exponent from the second.
IMPORTANCE_COLUMN_COUNTS = (12, 22)
# Cross-validation uses other streams, so its random numbers are independent.
MEMBER_SEED_STREAM = 1


@dataclass(frozen=True, kw_only=True)
class EnsembleMember:
    """A trained network, the objective that decodes its outputs, and its weight in the average."""

    config_name: str
    network: Network
    objective: TrainingObjective
    weight: float

    def predict(self, inputs: InputMatrix) -> np.ndarray:
        """Return predictions in the target's units, of shape (n_rows, n_outputs)."""
        return self.objective.predict(self.network.compute_outputs(inputs))


@dataclass(frozen=True, kw_only=True)
class EnsembleProblem:
    """The encoded training rows, and the settings shared by all networks trained on them.

    Attributes
    ----------
    layout : EmbeddingLayout
    coordinates : float32 ndarray of shape (n_rows, n_columns)
    y : ndarray of shape (n_rows,)
        Target values, or class indices.
    sample_weight : ndarray of shape (n_rows,)
        Rows of zero weight are not trained on.
    groups : ndarray of shape (n_rows,)
        Rows with the same ID stay on one side of every split.
    time_ranks : ndarray of shape (n_rows,), optional
        If given, validation predicts the latest rows from earlier ones.
    repeat_factor : float
        The mean number of rows per subject. Near-duplicates add little information, so training
        is regularized as for a table that is shorter by this factor.
    budget : TrainingBudget
    seed : int
    n_jobs : int or None
    swap_noise_probability : float
        The probability that training replaces a cell with that of another row.
    min_mask_probability : float
        A lower bound on each configuration's `mask_probabilities`.
    """

    layout: EmbeddingLayout
    coordinates: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray
    groups: np.ndarray
    time_ranks: np.ndarray | None = None
    repeat_factor: float = 1.0
    budget: TrainingBudget
    seed: int
    n_jobs: int | None
    swap_noise_probability: float = 0.0
    min_mask_probability: float = 0.0

    @cached_property
    def inputs(self) -> InputMatrix:
        return self.layout.make_inputs(self.coordinates)

    @property
    def importance_strength(self) -> float:
        """The factor, from 0 to 1, on each configuration's `importance_exponent`."""
        return float(np.interp(self.coordinates.shape[1], IMPORTANCE_COLUMN_COUNTS, (0, 1)))


class Candidate(NamedTuple):
    """A key of `CANDIDATE_CONFIGS`, with the objective and encoded targets that it trains on."""

    config_name: str
    objective: TrainingObjective
    encoded_targets: np.ndarray
    initial_bias: np.ndarray


@dataclass(frozen=True, kw_only=True)
class CrossValidationResult:
    """What cross-validation determines for training and calibration.

    Attributes
    ----------
    problems : list of EnsembleProblem
        One ensemble is trained on each, and the ensembles are averaged. Their `sample_weight`
        accounts for target outliers.
    candidates : list of Candidate
    stacking_weights : ndarray of shape (n_candidates,)
    column_importances : ndarray of shape (n_columns,), or None
        They set the members' initial gates.
    rows : ndarray of shape (n_validation_rows,)
    predictions : ndarray of shape (n_validation_rows, n_outputs)
        The stacked out-of-fold predictions for `rows`.
    memorization_factor : float or None
        For a skewed target, the predicted total of rows that were trained on, over that of the
        same rows when they are held out. None for other targets, and for mostly zero ones.
    """

    problems: list[EnsembleProblem]
    candidates: list[Candidate]
    stacking_weights: np.ndarray
    column_importances: np.ndarray | None
    rows: np.ndarray
    predictions: np.ndarray
    memorization_factor: float | None = None


class TrainedEnsemble(NamedTuple):
    """Members whose weights sum to 1, and each one's training loss by epoch."""

    members: list[EnsembleMember]
    loss_curves: list[list[float]]


def allocate_member_counts(stacking_weights: np.ndarray, n_members: int) -> np.ndarray:
    """Return the number of ensemble members to train for each configuration.

    The counts sum to `n_members` and are proportional to `stacking_weights`, of shape
    (n_configs,), with Sainte-Laguë rounding.
    """
    counts = np.zeros(len(stacking_weights), np.intp)
    for _ in range(n_members):
        counts[np.argmax(stacking_weights / (2 * counts + 1))] += 1
    return counts


def train_ensemble(validation: CrossValidationResult) -> TrainedEnsemble:
    """Train members on all rows of each of `validation.problems`, with equal weight per problem."""
    members = []
    loss_curves = []
    for problem in validation.problems:
        ensemble = _train_members(problem, validation)
        for member in ensemble.members:
            members.append(replace(member, weight=member.weight / len(validation.problems)))
        loss_curves.extend(ensemble.loss_curves)
    return TrainedEnsemble(members, loss_curves)


def _train_members(problem: EnsembleProblem, validation: CrossValidationResult) -> TrainedEnsemble:
    candidates = validation.candidates
    stacking_weights = validation.stacking_weights
    member_counts = allocate_member_counts(stacking_weights, problem.budget.n_members)
    candidate_indices = np.repeat(np.arange(len(candidates)), member_counts).tolist()
    rows = np.flatnonzero(problem.sample_weight)
    with track_progress("Training", len(candidate_indices)) as report_progress:

        def train_member(member_index: int) -> TrainedNetwork:
            return train_candidate(
                problem,
                candidates[candidate_indices[member_index]],
                rows,
                column_importances=validation.column_importances,
                epoch_factor=problem.budget.member_epoch_factor,
                max_samples=MAX_MEMBER_SAMPLES,
                seed=[problem.seed, MEMBER_SEED_STREAM, member_index],
                report_progress=report_progress,
            )

        results = run_jobs(train_member, range(len(candidate_indices)), problem.n_jobs)
    total_weight = stacking_weights[member_counts > 0].sum()
    members = []
    for index, trained in zip(candidate_indices, results, strict=True):
        weight = float(stacking_weights[index] / member_counts[index] / total_weight)
        members.append(make_member(candidates[index], trained.network, weight))
    return TrainedEnsemble(members, [trained.loss_curve for trained in results])


def make_member(candidate: Candidate, network: Network, weight: float) -> EnsembleMember:
    return EnsembleMember(
        config_name=candidate.config_name,
        network=network,
        objective=candidate.objective,
        weight=weight,
    )


def train_candidate(
    problem: EnsembleProblem,
    candidate: Candidate,
    rows: np.ndarray,
    *,
    column_importances: np.ndarray | None,
    epoch_factor: float,
    max_samples: float,
    seed: list[int],
    report_progress: Callable[[float], None] | None = None,
) -> TrainedNetwork:
    inputs = problem.inputs
    config = CANDIDATE_CONFIGS[candidate.config_name]
    config = replace(
        config,
        column_importances=column_importances,
        importance_exponent=config.importance_exponent * problem.importance_strength,
    )
    max_samples *= problem.budget.sample_factor
    n_subjects = math.ceil(len(rows) / problem.repeat_factor)
    config = config.scale_to_dataset(n_subjects, inputs.n_columns, epoch_factor, max_samples)
    config = config.replace_training(
        n_epochs=config.training.n_epochs / problem.repeat_factor,
        l1=config.training.l1 * problem.repeat_factor,
        l2=config.training.l2 * problem.repeat_factor,
        swap_noise_probability=problem.swap_noise_probability,
        mask_probabilities=max(config.training.mask_probabilities, problem.min_mask_probability),
    )
    loss_terms = candidate.objective.build_loss_terms()
    data = TrainingData(inputs, candidate.encoded_targets, loss_terms, problem.sample_weight)
    return train_embedding_network(
        problem.layout, data, config, candidate.initial_bias, seed, rows, report_progress
    )
