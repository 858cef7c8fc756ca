"""`evaluate`: score one model on held-out rows, with baselines and diagnostics."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from steadynet.exceptions import InputError
from steadynet.model_selection.baselines import get_estimator_name, make_baseline
from steadynet.model_selection.dataset import Dataset, get_estimator_task, prepare_dataset
from steadynet.model_selection.evaluation.diagnostic_sample import take_diagnostic_sample
from steadynet.model_selection.evaluation.experiments import (
    Experiment,
    ExperimentResult,
    compute_robust_error,
    run_experiments,
    score_experiment,
)
from steadynet.model_selection.evaluation.headline import measure_headline
from steadynet.model_selection.evaluation.leakage import LeakageCandidate, detect_target_leakage
from steadynet.model_selection.evaluation.prediction_tables import build_prediction_tables
from steadynet.model_selection.evaluation.summaries import summarize_evaluation
from steadynet.model_selection.evaluation.temporal_drift import detect_temporal_drift
from steadynet.model_selection.execution import open_executor
from steadynet.model_selection.fit_parameters import describe_weights
from steadynet.model_selection.fitting import FitDetails, wrap_with_encoder
from steadynet.model_selection.metrics import average_over_splits
from steadynet.model_selection.results import ALL_ROWS, LAST_ROWS, UNFLAGGED_ROWS, Evaluation
from steadynet.model_selection.splits import (
    DEFAULT_TEST_FRACTION,
    CrossValidationSplits,
    find_repeated_rows,
    make_splits,
    make_temporal_split,
)
from steadynet.model_selection.target_errors import find_target_errors
from steadynet.preprocessing.target import get_schema_options
from steadynet.utils.formatting import join_words
from steadynet.utils.validation import resolve_seed

BASELINE_NAMES = ("constant", "linear", "boosting")
# From this row count, the default is a hold-out instead of 5-fold cross-validation.
HOLDOUT_THRESHOLD = 5000
# Limits on the training set of a baseline or diagnostic fit, which bound its cost.
MAX_AUXILIARY_ROWS = 100_000
MAX_AUXILIARY_CELLS = 4_000_000
# A possible leak is confirmed if its ablation multiplies the squared error by more than this.
LEAKAGE_ERROR_RATIO = 4
# Below this rate of the positive class, a constant is already at least 85% accurate.
RARE_EVENT_RATE = 0.15


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    folds: int | None = None,
    repeats: int | None = None,
    test_share: float | None = None,
    time: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    positive_class: Any = None,
    decisions: Any = None,
    baselines: bool = True,
    checks: bool = True,
    random_state: Any = 0,
    n_jobs: int | None = None,
    scheduler: Any = None,
) -> Evaluation:
    """Estimate the performance of a model on held-out rows.

    Clones of the model are fitted on training rows only. Rows without a target value are dropped,
    and duplicates and the repeated visits of a subject stay on one side of every split.

    Parameters
    ----------
    model : regressor or classifier
        It is preceded by a `ColumnCoder` if it cannot accept the column types of `X`.
    X : table
    y : array-like of shape (n_rows,), or the name of a column of X
    folds, repeats, test_share : optional
        The default is 5-fold cross-validation below 5,000 rows, repeated below 400 rows, and
        otherwise a 20% hold-out. `folds` selects cross-validation, and `test_share` a hold-out.
    time : column name, array-like of shape (n_rows,), or True for the row order, optional
        Test on the latest rows.
    groups : column name or array-like of shape (n_rows,), optional
        The rows of a group stay on one side of every split. The column is not used as a feature.
    sample_weight : column name or array-like of shape (n_rows,), optional
        Weights the scores, and the fit of each model that accepts it. The column is not a feature.
    exposure : column name or array-like of shape (n_rows,), optional
        The time at risk, to which every model's prediction is proportional. Not a feature.
    positive_class : label, optional
        The class of the precision-recall and lift curves. The default is the model's
        `positive_class`, or else 1 or True, or else the rarer class.
    decisions : the result of `Audit.get_reviewed_cells`, optional
        Wrong cells are corrected or blanked for every model. A Steady model keeps the confirmed
        cells, and a confirmed target is always scored.
    baselines : bool, default True
        Also score a constant, a linear model and gradient boosting.
    checks : bool, default True
        Detect temporal drift and target leakage. If detected, also score a temporal hold-out, or
        the model without the leaking columns.
    random_state : int, default 0
        Seeds the splits, and every `random_state` of the model that is None.
    n_jobs : int, optional
        The number of threads; by default one for each core.
    scheduler : str or distributed.Client, optional
        A Dask cluster to use instead of local threads.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from steadynet.tables.generated import houses
    >>> result = evaluate(Ridge(), houses(500), "price")
    >>> result.score("rmse") < result.score("rmse", model="constant") / 2
    True
    """
    if decisions is not None and not hasattr(decisions, "mask_trusted_cells"):
        raise InputError(
            "decisions must be the result of audit(X, decisions=...).get_reviewed_cells(); got a "
            f"{type(decisions).__name__}."
        )
    dataset = prepare_dataset(
        X,
        y,
        task=get_estimator_task(model),
        schema_options=get_schema_options(model),
        time=time,
        groups=groups,
        sample_weight=sample_weight,
        exposure=exposure,
        decisions=decisions,
        trusted_columns=getattr(model, "trusted_columns", None),
        positive_class=_get_positive_class(model, positive_class),
    )
    model = _set_positive_class(model, dataset)
    seed = resolve_seed(random_state, method="identity")
    repeated_rows = find_repeated_rows(dataset)
    duplicate_groups = repeated_rows.duplicates
    cv = make_splits(
        dataset,
        repeated_rows,
        seed,
        folds=folds,
        repeats=repeats,
        test_share=test_share,
        default_folds=5 if dataset.n_rows < HOLDOUT_THRESHOLD else None,
    )

    drift = None
    leakage_candidates = {}
    if checks:
        sample = take_diagnostic_sample(dataset, duplicate_groups)
        if time is None:
            drift = detect_temporal_drift(dataset, sample)
        for candidate in detect_target_leakage(sample, is_classification=dataset.is_classification):
            column_names = [repr(column) for column in candidate.columns]
            leakage_candidates[f"without {join_words(column_names, max_words=3)}"] = candidate

    model_name = get_estimator_name(model)
    estimators = {model_name: wrap_with_encoder(model, dataset)}
    if baselines:
        # Only a Steady model reads text, which can be the only input.
        names = BASELINE_NAMES if dataset.get_columns() else ("constant",)
        estimators |= {name: make_baseline(name, dataset) for name in names}
    experiments = {ALL_ROWS: Experiment(cv=cv, estimators=estimators)}
    if drift is not None:
        temporal_cv = make_temporal_split(
            drift.times, duplicate_groups, DEFAULT_TEST_FRACTION, seed
        )
        experiments[LAST_ROWS] = Experiment(cv=temporal_cv, estimators=estimators)
    for label, candidate in leakage_candidates.items():
        experiments[label] = _make_ablation(dataset, experiments[ALL_ROWS], model_name, candidate)

    cell_limited_rows = MAX_AUXILIARY_CELLS // dataset.n_encoded_features
    max_train_rows = int(np.clip(cell_limited_rows, HOLDOUT_THRESHOLD, MAX_AUXILIARY_ROWS))
    with open_executor(dataset, n_jobs, scheduler) as executor:
        results = run_experiments(executor, experiments, model_name, max_train_rows)
        primary_results = results[ALL_ROWS].fold_results[model_name]
        details = [result.details for result in primary_results if result.details is not None]
        is_target_outlier = _aggregate_outlier_flags(cv, details)
        if is_target_outlier is None:
            results_by_model = list(results[ALL_ROWS].fold_results.values())
            is_target_outlier = find_target_errors(dataset, cv, results_by_model, n_jobs)
    if dataset.is_target_confirmed is not None:
        is_target_outlier &= ~dataset.is_target_confirmed

    leaks = _confirm_leaks(dataset, results, model_name, leakage_candidates, ~is_target_outlier)
    rejected_labels = leakage_candidates.keys() - leaks.keys()
    results = {label: result for label, result in results.items() if label not in rejected_labels}

    metrics = _select_metrics(dataset, model)
    threshold = _aggregate_values([fit.threshold for fit in details], np.median)
    tables = build_prediction_tables(
        dataset,
        cv,
        primary_results,
        is_target_outlier,
        has_probabilities="auc" in metrics,
        threshold=threshold,
    )
    headline = measure_headline(dataset, cv, primary_results, is_target_outlier)
    evaluation = Evaluation(
        task=dataset.task,
        target=dataset.target_name,
        conclusions=[],
        model=model_name,
        split=cv.description,
        headline=headline.test,
        metric=_select_primary_metric(dataset, metrics, has_threshold=threshold is not None),
        scores=_build_score_table(dataset, results, metrics, is_target_outlier),
        ledger=_count_rows(dataset, cv, duplicate_groups, is_target_outlier),
        columns=pd.DataFrame(
            [(column, role.kind, role.reason) for column, role in dataset.schema.roles.items()],
            columns=["column", "role", "reason"],
        ),
        **tables._asdict(),
        discarded_fraction=headline.discarded_fraction,
        distrusted_fraction=_aggregate_values(
            [fit.distrusted_fraction for fit in details], np.mean
        ),
        total_bias=headline.total_bias and float(headline.total_bias.value),
        coverage=headline.coverage and float(headline.coverage.value),
        positive_class=dataset.positive_class,
        threshold=threshold,
        leaks=[column for leak in leaks.values() for column in leak.columns],
        loss_curves=details[0].loss_curves,
        layers=details[0].layers,
    )

    drift_description = None if drift is None else drift.description
    summary = summarize_evaluation(evaluation, headline, drift_description, list(leaks))
    conclusions = [*summary.conclusions, *describe_weights(dataset, estimators), *dataset.notes]
    has_auxiliary_fits = baselines or len(results) > 1
    if has_auxiliary_fits and evaluation.ledger["trained"] > max_train_rows:
        conclusions.append(
            f"Baselines and checks were trained on a sample of {max_train_rows:,} rows."
        )
    return replace(evaluation, conclusions=conclusions, warnings=list(summary.warnings))


def _get_positive_class(model: Any, positive_class: Any) -> Any:
    """Return the parameter `positive_class` of `evaluate`, or else that of `model`."""
    model_class = getattr(model, "positive_class", None)
    if positive_class is None:
        return model_class
    if model_class is not None and str(model_class) != str(positive_class):
        raise InputError(
            f"positive_class={positive_class!r} conflicts with the model's {model_class!r}. Set it "
            "in one of the two."
        )
    return positive_class


def _set_positive_class(model: Any, dataset: Dataset) -> Any:
    """Return `model` with an explicit positive class, because the rarer one can differ by fold."""
    if dataset.positive_class is None or not hasattr(model, "positive_class"):
        return model
    return clone(model).set_params(positive_class=dataset.positive_class)


def _make_ablation(
    dataset: Dataset, primary: Experiment, model_name: str, candidate: LeakageCandidate
) -> Experiment:
    """Return the experiment that fits the evaluated model without `candidate.columns`."""
    if len(candidate.columns) == len(dataset.get_columns()):
        estimator = make_baseline("constant", dataset)  # No feature remains.
    else:
        estimator = primary.estimators[model_name]
    return Experiment(
        cv=primary.cv, estimators={model_name: estimator}, ablated_columns=candidate.columns
    )


def _aggregate_outlier_flags(
    cv: CrossValidationSplits, details: list[FitDetails]
) -> np.ndarray | None:
    """Return the mask of the targets that half of their test splits flag; None without flags."""
    if any(fit.is_target_outlier is None for fit in details):
        return None
    flags_by_split = [np.asarray(fit.is_target_outlier, dtype=float) for fit in details]
    return average_over_splits(cv, flags_by_split) >= 0.5


def _aggregate_values(values: list[float | None], aggregate: Callable[..., Any]) -> float | None:
    """Return `aggregate` of the `values` that are not None, or None if there are none."""
    present_values = [value for value in values if value is not None]
    return float(aggregate(present_values)) if present_values else None


def _confirm_leaks(
    dataset: Dataset,
    results: dict[str, ExperimentResult],
    model_name: str,
    candidates: dict[str, LeakageCandidate],
    row_mask: np.ndarray,
) -> dict[str, LeakageCandidate]:
    """Return the candidates that are certain, or whose ablation greatly increases the error."""
    leaks = {}
    for label, candidate in candidates.items():
        error = compute_robust_error(dataset, results[ALL_ROWS], model_name, row_mask)
        ablated_error = compute_robust_error(dataset, results[label], model_name, row_mask)
        if candidate.is_certain or ablated_error > LEAKAGE_ERROR_RATIO * error:
            leaks[label] = candidate
    return leaks


def _select_metrics(dataset: Dataset, model: Any) -> list[str]:
    if dataset.deviance:
        return [dataset.deviance, "gini", "rmse", "mae", "r2"]
    if not dataset.is_classification:
        return ["rmse", "mae", "r2"]
    if not hasattr(model, "predict_proba"):
        return ["accuracy"]
    metrics = ["accuracy", "log_loss", "auc"]
    return [*metrics, "average_precision"] if dataset.n_classes == 2 else metrics


def _select_primary_metric(dataset: Dataset, metrics: list[str], *, has_threshold: bool) -> str:
    """Return the metric that ranks the model against the baselines.

    Accuracy rewards ignoring a rare class, and penalizes a threshold that the baselines lack.
    """
    if "average_precision" not in metrics:
        return metrics[0]
    positive_rate = np.mean(dataset.y_encoded == dataset.positive_index)
    return "average_precision" if has_threshold or positive_rate < RARE_EVENT_RATE else metrics[0]


def _build_score_table(
    dataset: Dataset,
    results: dict[str, ExperimentResult],
    metrics: list[str],
    is_target_outlier: np.ndarray,
) -> pd.DataFrame:
    """Return `Evaluation.scores`. `ALL_ROWS` is scored with and without the flagged targets."""
    primary = results[ALL_ROWS]
    records = score_experiment(dataset, ALL_ROWS, primary, metrics)
    is_unflagged = ~is_target_outlier
    if is_target_outlier.any() and (primary.cv.tested_mask & is_unflagged).any():
        records += score_experiment(dataset, UNFLAGGED_ROWS, primary, metrics, is_unflagged)
    for label, result in results.items():
        if label != ALL_ROWS:
            records += score_experiment(dataset, label, result, metrics)
    return pd.DataFrame(records)


def _count_rows(
    dataset: Dataset,
    cv: CrossValidationSplits,
    duplicate_groups: np.ndarray,
    is_target_outlier: np.ndarray,
) -> dict[str, int]:
    """Return `Evaluation.ledger`."""
    n_input_rows = len(dataset.has_target)
    n_distinct_rows = int(duplicate_groups.max()) + 1
    return {
        "read": n_input_rows,
        "without_target": n_input_rows - dataset.n_rows - dataset.n_zero_weight_rows,
        **({"zero_weight": dataset.n_zero_weight_rows} if dataset.n_zero_weight_rows else {}),
        "used": dataset.n_rows,
        "duplicates": dataset.n_rows - n_distinct_rows,
        "trained": round(np.mean([split.train_mask.sum() for split in cv.splits])),
        "tested": int(cv.tested_mask.sum()),
        "flagged": int(is_target_outlier.sum()),
    }
