"""Run and score the experiments of an evaluation: one for each `test` in its scores."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.model_selection.bootstrap import ClusterBootstrap
from steadynet.model_selection.dataset import Dataset
from steadynet.model_selection.execution import JobExecutor
from steadynet.model_selection.fitting import FitJob, FoldResult, fit_and_predict
from steadynet.model_selection.metrics import compute_out_of_fold_losses
from steadynet.model_selection.results import ALL_ROWS
from steadynet.model_selection.splits import CrossValidationSplits


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Estimators, by name, to fit on the splits `cv` with `ablated_columns` made constant."""

    cv: CrossValidationSplits
    estimators: dict[str, Any]
    ablated_columns: tuple[Hashable, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ExperimentResult:
    """For each estimator name, one `FoldResult` for each split of `cv`."""

    cv: CrossValidationSplits
    fold_results: dict[str, list[FoldResult]]


class ScoreRecord(NamedTuple):
    """One row of `Evaluation.scores`."""

    test: str
    model: str
    metric: str
    value: float
    low: float
    high: float
    n_rows: int


def run_experiments(
    executor: JobExecutor,
    experiments: Mapping[str, Experiment],
    model_name: str,
    max_train_rows: int,
) -> dict[str, ExperimentResult]:
    """Fit every estimator of every experiment, and return the results under the same labels.

    The primary fits, those of `model_name` in the experiment `ALL_ROWS`, use all training rows
    and collect details. Every other fit uses at most `max_train_rows`.
    """
    # The evaluated model is scheduled first, so that the shorter baseline fits fill idle threads.
    schedule = [(label, model_name) for label in experiments]
    schedule += [
        (label, name)
        for label, experiment in experiments.items()
        for name in experiment.estimators
        if name != model_name
    ]
    jobs = []
    for label, name in schedule:
        experiment = experiments[label]
        is_primary = label == ALL_ROWS and name == model_name
        jobs += [
            FitJob(
                estimator=experiment.estimators[name],
                split=split,
                max_train_rows=None if is_primary else max_train_rows,
                ablated_columns=experiment.ablated_columns,
                collect_details=is_primary,
            )
            for split in experiment.cv.splits
        ]

    n_sequential = _count_sequential_jobs(executor, experiments, jobs[0], max_train_rows)
    job_results = [fit_and_predict(executor.shared_data, job) for job in jobs[:n_sequential]]
    job_results += executor.run_jobs(
        "Scoring on held-out rows", fit_and_predict, jobs[n_sequential:]
    )

    fold_results: dict[str, dict[str, list[FoldResult]]] = {label: {} for label in experiments}
    result_iterator = iter(job_results)
    for label, name in schedule:
        n_splits = len(experiments[label].cv.splits)
        fold_results[label][name] = list(islice(result_iterator, n_splits))
    return {
        label: ExperimentResult(cv=experiment.cv, fold_results=fold_results[label])
        for label, experiment in experiments.items()
    }


def _count_sequential_jobs(
    executor: JobExecutor,
    experiments: Mapping[str, Experiment],
    primary_job: FitJob,
    max_train_rows: int,
) -> int:
    """Return how many leading jobs run one at a time, each with the estimator's own threads.

    With one thread per fit, a few long fits would leave most of the cores idle.
    """
    if executor.is_distributed or "n_jobs" not in primary_job.estimator.get_params(deep=False):
        return 0
    if primary_job.split.train_mask.sum() > 2 * max_train_rows:
        n_long_jobs = len(experiments[ALL_ROWS].cv.splits)
    else:
        n_long_jobs = sum(len(experiment.cv.splits) for experiment in experiments.values())
    return n_long_jobs if 2 * n_long_jobs <= executor.n_threads else 0


def score_experiment(
    dataset: Dataset,
    label: str,
    result: ExperimentResult,
    metrics: list[str],
    row_mask: np.ndarray | None = None,
) -> list[ScoreRecord]:
    """Return each metric of each estimator, over the tested rows that are in `row_mask`."""
    scored_mask = result.cv.tested_mask
    if row_mask is not None:
        scored_mask = scored_mask & row_mask
    n_rows = int(scored_mask.sum())
    bootstrap = ClusterBootstrap(result.cv.resampling_groups, scored_mask, dataset.sample_weight)
    records = []
    for name in result.fold_results:
        for metric in metrics:
            losses = _compute_losses(dataset, result, name, metric, row_mask)
            estimate = bootstrap.estimate_metric(metric, losses, dataset.y_encoded)
            records.append(ScoreRecord(label, name, metric, *estimate, n_rows))
    return records


def compute_robust_error(
    dataset: Dataset, result: ExperimentResult, model_name: str, row_mask: np.ndarray
) -> float:
    """Return the Brier score or the squared MAE: squared-scale errors that resist outliers."""
    metric = "brier" if dataset.is_classification else "mae"
    mean_loss = pd.Series(_compute_losses(dataset, result, model_name, metric, row_mask)).mean()
    return float(mean_loss if dataset.is_classification else mean_loss**2)


def _compute_losses(
    dataset: Dataset, result: ExperimentResult, name: str, metric: str, row_mask: np.ndarray | None
) -> np.ndarray:
    predictions = [fold_result.predictions for fold_result in result.fold_results[name]]
    return compute_out_of_fold_losses(metric, dataset, result.cv, predictions, row_mask)
