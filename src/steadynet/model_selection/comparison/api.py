"""`compare`: evaluate a grid of candidates on shared splits and test their differences."""

from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.exceptions import InputError
from steadynet.model_selection.comparison.candidates import Candidate, build_candidates
from steadynet.model_selection.comparison.checkpoints import run_with_checkpoints
from steadynet.model_selection.comparison.ranking import PairedComparison, Trial
from steadynet.model_selection.comparison.summaries import (
    determine_verdict,
    summarize_dominant_rows,
    summarize_stress_test,
    summarize_test_rows,
    summarize_total_bias,
    summarize_treatments,
)
from steadynet.model_selection.dataset import Dataset, get_estimator_task, prepare_dataset
from steadynet.model_selection.execution import open_executor
from steadynet.model_selection.fit_parameters import describe_weights
from steadynet.model_selection.fitting import FitFailure, FitJob, FoldResult
from steadynet.model_selection.metrics import POWER_BY_DEVIANCE
from steadynet.model_selection.results import Comparison
from steadynet.model_selection.splits import find_repeated_rows, make_splits
from steadynet.model_selection.target_errors import find_target_errors
from steadynet.utils.files import FilePath
from steadynet.utils.validation import check_choice, resolve_seed

DEFAULT_CORRUPTION_RATES = (0.02, 0.05, 0.1, 0.2)
# The first metric of each task is its default, unless the target has a `Dataset.deviance`.
METRICS_BY_TASK = {
    "regression": ("rmse", "mae", *POWER_BY_DEVIANCE),
    "classification": ("brier", "log_loss", "error_rate"),
}
# Row counts from which the default changes from 5 folds to 3 folds, and then to a hold-out.
THREE_FOLD_THRESHOLD = 5000
HOLDOUT_THRESHOLD = 100_000


class _TrialResults(NamedTuple):
    """The results of the successful trials, and the first error of each candidate that failed."""

    fold_results: dict[Trial, list[FoldResult]]
    failures: dict[str, str]


def compare(
    X: Any,
    y: Any,
    *,
    models: Any = None,
    rules: Any = None,
    treatments: Any = None,
    activations: Any = None,
    depths: Any = None,
    losses: Any = None,
    stress: Any = None,
    faults: str = "cells",
    metric: str | None = None,
    task: str | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    test_share: float | None = None,
    time: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    trusted_columns: Any = None,
    roles: Mapping[Any, str] | None = None,
    missing_codes: Any = None,
    valid_ranges: Mapping[Any, Any] | None = None,
    checkpoint: FilePath | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    scheduler: Any = None,
) -> Comparison:
    """Score a grid of models and outlier treatments on shared splits, seeds and test rows.

    The default grid has the Steady model, and an MLP (with squared error and Huber loss), a linear
    model and gradient boosting, each untreated, clipped and trimmed at Tukey's fences. A constant
    baseline is always included. A candidate (arm) that fails is reported, and the others continue.

    Parameters
    ----------
    X : table
    y : array-like of shape (n_rows,), or the name of a column of X
    models : list of names and estimators, or dict of label to either, optional
        The names are "steady", "network", "linear", "svm", "neighbours", "forest", "boosting"
        and "adaboost".
    rules, treatments : list, optional
        Methods of `OutlierRule`; and "none", "drop" or actions of `OutlierTreatment`. Every model
        except "steady" is evaluated with each pair. "drop" also applies the rule to the target.
    activations, depths, losses : list, optional
        Each combination is a "network". A depth is a number of layers of 64 units, or their sizes.
    stress : True or list of float, optional
        Refit every candidate with these fractions of the training values corrupted. True selects
        0.02, 0.05, 0.1 and 0.2.
    faults : {"cells", "targets", "both"}, default "cells"
        The training values that `stress` corrupts.
    metric : str, optional
        "rmse" (the default), "mae", "poisson_deviance" (the default for counts) or
        "tweedie_deviance" (the default for mostly zero amounts); "brier" (the default),
        "log_loss" or "error_rate".
    task : {"regression", "classification"}, optional
        By default the task of the first estimator in `models`, or else inferred from the target.
    folds, repeats, test_share, time, groups : optional
        As in `evaluate`, but the default is 3 folds from 5,000 rows and a hold-out from 100,000.
    sample_weight, exposure : optional
        As in `evaluate`.
    trusted_columns : list of column names, optional
        The model "steady" does not screen them. With the target, no test row is discarded.
    roles, missing_codes, valid_ranges : optional
        As in `Schema.learn`.
    checkpoint : path, optional
        A directory in which each completed fit is saved. An identical call resumes from it.
    random_state, n_jobs, scheduler
        As in `evaluate`.

    Examples
    --------
    >>> from steadynet.tables.generated import houses
    >>> result = compare(houses(500), "price", models=["linear", "neighbours"])
    >>> result.winner
    'linear'
    """
    dataset = prepare_dataset(
        X,
        y,
        task=task or _infer_task_from_models(models),
        schema_options={
            "roles": roles,
            "missing_codes": missing_codes,
            "valid_ranges": valid_ranges,
        },
        time=time,
        groups=groups,
        sample_weight=sample_weight,
        exposure=exposure,
        trusted_columns=trusted_columns,
    )
    metric = _resolve_metric(metric, dataset)
    check_choice("faults", faults, ("cells", "targets", "both"))
    corruption_rates = _resolve_corruption_rates(stress)
    candidates = build_candidates(
        dataset,
        models=models,
        rules=rules,
        treatments=treatments,
        activations=activations,
        depths=depths,
        losses=losses,
        metric=metric,
    )
    cv = make_splits(
        dataset,
        find_repeated_rows(dataset),
        resolve_seed(random_state, method="identity"),
        folds=folds,
        repeats=repeats,
        test_share=test_share,
        default_folds=_get_default_folds(dataset.n_rows),
    )

    trials = [Trial(name, rate) for rate in corruption_rates for name in candidates]
    jobs = [
        FitJob(
            estimator=candidates[trial.name].estimator,
            split=split,
            corruption_rate=trial.corruption_rate,
            # The checkpoint hash of an uncorrupted fit must not depend on `faults`.
            corruption_scope=faults if trial.corruption_rate else "cells",
        )
        for trial in trials
        for split in cv.splits
    ]
    with open_executor(dataset, n_jobs, scheduler) as executor:
        job_results = run_with_checkpoints(executor, jobs, checkpoint)
        trial_results = _group_by_trial(job_results, trials, len(cv.splits))
        results_by_model = list(trial_results.fold_results.values())
        is_target_error = find_target_errors(dataset, cv, results_by_model, n_jobs)
    all_rows = PairedComparison(dataset, cv, trial_results.fold_results, metric)
    return _build_result(all_rows, is_target_error, candidates, trial_results.failures, faults)


def _resolve_metric(metric: str | None, dataset: Dataset) -> str:
    """Return `metric` if it is valid for the target of `dataset`, or the default if it is None."""
    metric = metric or dataset.deviance or METRICS_BY_TASK[dataset.task][0]
    check_choice(f"The metric for {dataset.task}", metric, METRICS_BY_TASK[dataset.task])
    if metric in POWER_BY_DEVIANCE and dataset.y.min() < 0:
        raise InputError(
            f"metric={metric!r} requires a non-negative target, but {dataset.target_name!r} is "
            f"{dataset.y.min():g} at row {dataset.y.idxmin()}. Correct it, or pass metric='rmse'."
        )
    return metric


def _infer_task_from_models(models: Any) -> str | None:
    """Return the task of the first estimator in `models`, or None if it has only names."""
    if isinstance(models, Mapping):
        models = list(models.values())
    elif not isinstance(models, list | tuple):
        models = [models]
    return next((get_estimator_task(model) for model in models if hasattr(model, "fit")), None)


def _resolve_corruption_rates(stress: Any) -> list[float]:
    """Return the sorted corruption rates that `stress` specifies, always starting with 0."""
    if stress is None or stress is False:
        return [0.0]
    rates = np.ravel(DEFAULT_CORRUPTION_RATES if stress is True else stress)
    if rates.dtype.kind not in "iuf" or not ((rates >= 0) & (rates <= 1)).all():
        raise InputError(
            f"stress must be True or a list of fractions in [0, 1], such as [0.05]; got {stress!r}."
        )
    return sorted({0.0, *map(float, rates)})


def _get_default_folds(n_rows: int) -> int | None:
    """Return the default number of folds, or None for a hold-out."""
    if n_rows < THREE_FOLD_THRESHOLD:
        return 5
    return 3 if n_rows < HOLDOUT_THRESHOLD else None


def _group_by_trial(
    job_results: list[FoldResult | FitFailure], trials: list[Trial], n_splits: int
) -> _TrialResults:
    """Assign `n_splits` consecutive results to each trial. A trial fails if any split does."""
    fold_results = {}
    failures: dict[str, str] = {}
    result_iterator = iter(job_results)
    for trial in trials:
        results = list(islice(result_iterator, n_splits))
        errors = [result.message for result in results if isinstance(result, FitFailure)]
        if errors:
            prefix = f"With {trial.corruption_rate:.0%} faults, " if trial.corruption_rate else ""
            failures.setdefault(trial.name, prefix + errors[0])
        else:
            fold_results[trial] = [result for result in results if isinstance(result, FoldResult)]
    # The constant baseline and at least one other candidate must have succeeded.
    if sum(trial.corruption_rate == 0 for trial in fold_results) < 2:
        name, message = next(iter(failures.items()))
        raise InputError(f"Every arm failed. The first, {name}, with {message}")
    return _TrialResults(fold_results, failures)


def _build_result(
    all_rows: PairedComparison,
    is_target_error: np.ndarray,
    candidates: dict[str, Candidate],
    failures: dict[str, str],
    faults: str,
) -> Comparison:
    dataset = all_rows.dataset
    comparison = all_rows.exclude_rows(is_target_error)
    ranking = comparison.rank_candidates()
    verdict = determine_verdict(ranking, comparison.metric)
    stress_table = _build_stress_table(comparison)

    conclusions = [verdict.message]
    conclusions += summarize_treatments(comparison, candidates)
    conclusions += summarize_dominant_rows(comparison, best_name=ranking["arm"][0])
    if stress_table is not None:
        conclusions.append(summarize_stress_test(stress_table, faults, comparison.metric))
    conclusions += [f"{name} failed. {message}" for name, message in failures.items()]
    conclusions += summarize_total_bias(ranking)
    conclusions += summarize_test_rows(comparison, all_rows, len(candidates))
    estimators = {name: candidate.estimator for name, candidate in candidates.items()}
    conclusions += describe_weights(dataset, estimators)
    return Comparison(
        task=dataset.task,
        target=dataset.target_name,
        conclusions=conclusions + dataset.notes,
        metric=comparison.metric,
        split=comparison.cv.description,
        arms=_build_arms_table(ranking, candidates),
        runs=_build_runs_table(comparison),
        winner=verdict.winner,
        verdict=verdict.message,
        stress=stress_table,
        faults=None if stress_table is None else faults,
        discarded_fraction=float(1 - comparison.cv.tested_mask[all_rows.cv.tested_mask].mean()),
        failures=failures,
    )


def _build_arms_table(ranking: pd.DataFrame, candidates: dict[str, Candidate]) -> pd.DataFrame:
    """Return `Comparison.arms`: `ranking`, then the failed candidates, with grid coordinates."""
    ranked_names = set(ranking["arm"])
    failed_records = [
        {"arm": name, "standing": "failed", "beats_constant": False}
        for name in candidates
        if name not in ranked_names
    ]
    table = pd.DataFrame([*ranking.to_dict("records"), *failed_records])
    ordered_candidates = [candidates[name] for name in table["arm"]]
    table[["model", "rule", "treatment"]] = [
        (candidate.model_name, candidate.rule_name, candidate.treatment)
        for candidate in ordered_candidates
    ]
    return table


def _build_runs_table(comparison: PairedComparison) -> pd.DataFrame:
    """Return `Comparison.runs`, with one row for each fit."""
    records = [
        (trial.name, trial.corruption_rate, split_index, error, results[split_index].fit_seconds)
        for trial, results in comparison.fold_results.items()
        for split_index, error in enumerate(comparison.compute_split_errors(trial))
    ]
    return pd.DataFrame(records, columns=["arm", "share", "split", "error", "fit_seconds"])


def _build_stress_table(comparison: PairedComparison) -> pd.DataFrame | None:
    """Return `Comparison.stress`, or None if no model has a result with corrupted data."""
    trials = list(comparison.fold_results)
    if not any(trial.corruption_rate and trial.name != "constant" for trial in trials):
        return None
    records = [
        (trial.name, trial.corruption_rate, *comparison.estimate_error(trial)) for trial in trials
    ]
    return pd.DataFrame(records, columns=["arm", "share", "error", "low", "high"])
