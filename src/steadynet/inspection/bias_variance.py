"""Decompose an estimator's expected error into squared bias, variance and noise."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from steadynet.exceptions import InputError
from steadynet.inspection.results import BiasVariance
from steadynet.model_selection.baselines import make_baseline
from steadynet.model_selection.dataset import Dataset, get_estimator_task, prepare_dataset
from steadynet.model_selection.execution import JobExecutor, open_executor
from steadynet.model_selection.fitting import FitJob, fit_and_predict, wrap_with_encoder
from steadynet.model_selection.metrics import encode_class_outputs, select_outputs
from steadynet.model_selection.splits import Split, find_repeated_rows
from steadynet.preprocessing.target import (
    get_schema_options,
    is_column_name,
    split_features_and_target,
)
from steadynet.utils.dataframes import as_frame
from steadynet.utils.formatting import format_number
from steadynet.utils.splitting import assign_folds, make_holdout_mask
from steadynet.utils.validation import check_integer, resolve_seed

N_FOLDS = 5
MIN_DEFAULT_REPETITIONS = 10
MAX_DEFAULT_REPETITIONS = 500
# Repetitions are added until the variance estimate has this relative standard error, or until the
# repetition count times the row count reaches MAX_TOTAL_ROWS.
TARGET_RELATIVE_ERROR = 0.03
MAX_TOTAL_ROWS = 2_000_000
# The lowest bias² plus noise among these models and the estimator is an upper bound on the noise.
NOISE_REFERENCE_MODELS = ("linear", "network", "neighbours")
NOISE_SOURCE_MESSAGES = {
    "truth": "The noise was measured against the true function.",
    "given": "The noise was given.",
    "estimated": "The noise was estimated, as the least that several flexible models leave "
    "unexplained. That errs upward, and so bias² errs downward.",
}


@dataclass(frozen=True, kw_only=True)
class _DecompositionData:
    """The data that all repetitions share.

    Both output arrays have shape (n_rows, n_outputs), with the columns of `select_outputs`.
    `reference_outputs` is the noise-free target if `truth` was passed, else `observed_outputs`.
    """

    dataset: Dataset
    row_groups: np.ndarray
    observed_outputs: np.ndarray
    reference_outputs: np.ndarray
    seed: int


class _RepetitionJob(NamedTuple):
    estimator: Any
    repetition_index: int


class _ErrorTerms(NamedTuple):
    """The estimates from one pair of fits, or their mean over repetitions.

    `systematic_error` is the mean product of the two fits' residuals from `reference_outputs`.
    It estimates bias² if those are noise-free, and bias² plus noise otherwise.
    """

    systematic_error: float
    variance: float
    error: float
    n_train: float


class _Repetitions(NamedTuple):
    """The terms of every repetition, for each estimator and each noise reference model."""

    by_estimator: list[list[_ErrorTerms]]
    by_reference_model: list[list[_ErrorTerms]]


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    truth: Any = None,
    noise: float | None = None,
    parameter: str | None = None,
    values: Any = None,
    n_rounds: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    scheduler: Any = None,
) -> BiasVariance:
    """Decompose the mean squared error, or the Brier score, into bias², variance and noise.

    Each round holds out a fifth of the rows and fits the estimator on two halves of the others.
    The fits are independent, so half their squared difference is an unbiased estimate of the
    variance, and the product of their residuals estimates bias² plus noise. A bootstrap would
    count the variance twice. The terms describe a fit on 40% of the rows.

    Parameters
    ----------
    estimator : regressor or classifier
    X : table
    y : array-like of shape (n_rows,), or the name of a column of X
    truth : function of X, or array-like of n_rows rows, optional
        The noise-free target. For classification, the probabilities of the sorted classes; for two
        classes, the probability of the second is sufficient.
    noise : float, optional
        The variance of the noise, not its standard deviation. It is estimated if both `noise` and
        `truth` are None.
    parameter, values : str and list, optional
        Repeat on the same rows for each value of a parameter, such as "alpha" or "committee".
    n_rounds : int, optional
        By default from 10 to 500, until the variance has a relative standard error of about 3%.
    random_state, n_jobs, scheduler
        As in `evaluate`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = X[:, 0] ** 2 + rng.normal(size=2000)
    >>> result = bias_variance(LinearRegression(), X, y, truth=X[:, 0] ** 2, n_rounds=20)
    >>> round(result.bias2), round(result.noise)
    (2, 1)
    """
    dataset = prepare_dataset(
        X, y, task=get_estimator_task(estimator), schema_options=get_schema_options(estimator)
    )
    check_integer("n_rounds", n_rounds, 1, allow_none=True)
    if noise is not None and not (np.ndim(noise) == 0 and 0 <= noise < math.inf):
        raise InputError(f"noise must be a variance: one number in [0, inf); got {noise!r}.")
    values = [None] if values is None else list(values)
    estimators = [
        wrap_with_encoder(variant, dataset)
        for variant in _make_parameter_variants(estimator, parameter, values)
    ]
    if dataset.is_classification:
        observed_outputs = encode_class_outputs(dataset.y_encoded, dataset.n_classes)
    else:
        observed_outputs = dataset.y_encoded[:, None]
    reference_outputs = observed_outputs
    if truth is not None:
        reference_outputs = _resolve_truth(truth, X, y, dataset, observed_outputs.shape)
    reference_models = []
    if noise is None and truth is None:
        reference_models = [make_baseline(name, dataset) for name in NOISE_REFERENCE_MODELS]

    data = _DecompositionData(
        dataset=dataset,
        row_groups=find_repeated_rows(dataset).subjects,
        observed_outputs=observed_outputs,
        reference_outputs=reference_outputs,
        seed=resolve_seed(random_state, method="identity"),
    )
    with open_executor(data, n_jobs, scheduler) as executor:
        repetitions = _run_adaptive_repetitions(executor, estimators, reference_models, n_rounds)
    means = pd.DataFrame([_average_terms(terms) for terms in repetitions.by_estimator])

    if noise is not None:
        noise_source = "given"
    elif truth is not None:
        noise_source = "truth"
        noise = np.sum((observed_outputs - reference_outputs) ** 2, axis=1).mean()
    else:
        noise_source = "estimated"
        reference_errors = [
            _average_terms(terms).systematic_error for terms in repetitions.by_reference_model
        ]
        noise = max(0, min(*means["systematic_error"], *reference_errors))
    squared_bias = means["systematic_error"]
    if truth is None:
        squared_bias = squared_bias - noise

    terms = pd.DataFrame(
        {
            "bias2": np.maximum(squared_bias, 0),
            "variance": means["variance"],
            "noise": noise,
            "error": means["error"],
        }
    )
    best_index = terms["error"].argmin()
    best_terms = terms.iloc[best_index]
    terms.insert(0, "value", pd.Series(values, dtype=object).infer_objects())
    n_train = means["n_train"].iloc[0]
    terms_message = _describe_terms(best_terms, n_train, dataset.is_classification)
    if parameter:
        terms_message += f" That is the lowest, at {parameter} = {values[best_index]}."
    return BiasVariance(
        task=dataset.task,
        target=dataset.target_name,
        conclusions=[
            terms_message,
            _recommend_remedy(best_terms),
            NOISE_SOURCE_MESSAGES[noise_source],
            *dataset.notes,
        ],
        terms=terms,
        parameter=parameter,
        noise_source=noise_source,
        n_rounds=max(map(len, repetitions.by_estimator)),
        n_train=round(n_train),
        bias2=best_terms["bias2"],
        variance=best_terms["variance"],
        noise=best_terms["noise"],
        error=best_terms["error"],
    )


def _make_parameter_variants(estimator: Any, parameter: str | None, values: list[Any]) -> list[Any]:
    """Return a clone of `estimator` for each of the `values` of `parameter`."""
    if parameter is None and values == [None]:
        return [estimator]
    if parameter not in estimator.get_params() or values in ([], [None]):
        raise InputError(
            f"Cannot vary parameter={parameter!r} over values={values}. Pass a list of values, and "
            f"one of the estimator's parameters: {', '.join(estimator.get_params())}."
        )
    return [clone(estimator).set_params(**{str(parameter): value}) for value in values]


def _resolve_truth(
    truth: Any, X: Any, y: Any, dataset: Dataset, expected_shape: tuple[int, ...]
) -> np.ndarray:
    """Return the noise-free outputs of the rows of `dataset`, with `expected_shape`."""
    if callable(truth):
        features = split_features_and_target(X, y).features if is_column_name(y, as_frame(X)) else X
        truth = truth(features)
    outputs = np.asarray(truth, dtype=np.float64)
    if outputs.shape[:1] == dataset.has_target.shape:
        outputs = outputs.reshape(len(outputs), -1)[dataset.has_target]
        if dataset.n_classes == 2 and outputs.shape[1] == 2:
            outputs = outputs[:, 1:]
    if outputs.shape != expected_shape or not np.isfinite(outputs).all():
        raise InputError(
            f"truth has shape {np.shape(truth)}, or contains a non-finite value. Pass a number for "
            "each row, or a probability for each row and class."
        )
    return outputs


def _run_adaptive_repetitions(
    executor: JobExecutor, estimators: list[Any], reference_models: list[Any], n_rounds: int | None
) -> _Repetitions:
    """Run `n_rounds` repetitions of each estimator or, if None, as many as its variance needs."""
    n_initial = n_rounds or MIN_DEFAULT_REPETITIONS
    initial_ranges = [range(n_initial) for _ in estimators]
    initial_ranges += [range(N_FOLDS) for _ in reference_models]
    all_initial_terms = _run_repetitions(executor, estimators + reference_models, initial_ranges)
    initial_terms = all_initial_terms[: len(estimators)]

    n_rows = executor.shared_data.dataset.n_rows
    max_repetitions = min(MAX_DEFAULT_REPETITIONS, MAX_TOTAL_ROWS // n_rows)
    additional_ranges = []
    for terms in initial_terms:
        n_total = n_rounds or min(max_repetitions, _estimate_required_repetitions(terms))
        additional_ranges.append(range(n_initial, n_total))
    additional_terms = _run_repetitions(executor, estimators, additional_ranges)
    return _Repetitions(
        by_estimator=[
            initial + additional
            for initial, additional in zip(initial_terms, additional_terms, strict=True)
        ],
        by_reference_model=all_initial_terms[len(estimators) :],
    )


def _run_repetitions(
    executor: JobExecutor, estimators: list[Any], index_ranges: list[range]
) -> list[list[_ErrorTerms]]:
    """Return, for each estimator, the terms of the repetitions in its range of indices."""
    jobs = [
        _RepetitionJob(estimator, index)
        for estimator, indices in zip(estimators, index_ranges, strict=True)
        for index in indices
    ]
    results = iter(executor.run_jobs("Refitting", _run_repetition, jobs))
    return [list(islice(results, len(indices))) for indices in index_ranges]


def _run_repetition(data: _DecompositionData, job: _RepetitionJob) -> _ErrorTerms:
    """Fit the estimator on two disjoint halves of the training rows, and compare the fits."""
    groups = data.row_groups
    # Cycling through the folds tests every row equally often.
    cycle_index, fold_index = divmod(job.repetition_index, N_FOLDS)
    fold_indices = assign_folds(len(groups), N_FOLDS, [data.seed, cycle_index], groups=groups)
    test_mask = fold_indices == fold_index
    train_mask = ~test_mask
    n_train = int(train_mask.sum())
    first_half = np.zeros(len(groups), dtype=bool)
    first_half[train_mask] = make_holdout_mask(
        n_train, 0.5, [data.seed, job.repetition_index, 1], groups=groups[train_mask]
    )
    second_half = train_mask & ~first_half

    outputs = []
    for half_index, half_mask in enumerate((first_half, second_half)):
        split = Split(half_mask, test_mask, data.seed + 2 * job.repetition_index + half_index)
        result = fit_and_predict(data.dataset, FitJob(estimator=job.estimator, split=split))
        outputs.append(select_outputs(result.predictions))
    first, second = outputs

    reference = data.reference_outputs[test_mask]
    observed = data.observed_outputs[test_mask]
    n_test = test_mask.sum()
    return _ErrorTerms(
        systematic_error=np.sum((first - reference) * (second - reference)) / n_test,
        variance=np.sum((first - second) ** 2 / 2) / n_test,
        error=np.sum(((first - observed) ** 2 + (second - observed) ** 2) / 2) / n_test,
        n_train=n_train / 2,
    )


def _average_terms(repetitions: list[_ErrorTerms]) -> _ErrorTerms:
    return _ErrorTerms(*np.mean(repetitions, axis=0))


def _estimate_required_repetitions(repetitions: list[_ErrorTerms]) -> int:
    """Return the multiple of `N_FOLDS` at which the variance reaches `TARGET_RELATIVE_ERROR`."""
    variances = np.array([terms.variance for terms in repetitions])
    if not variances.any():
        return 0
    n_required = (variances.std(ddof=1) / variances.mean() / TARGET_RELATIVE_ERROR) ** 2
    return N_FOLDS * math.ceil(n_required / N_FOLDS)


def _describe_terms(terms: pd.Series, n_train: float, is_classification: bool) -> str:
    metric_name = "Brier score" if is_classification else "mean squared error"
    return (
        f"Fitted on {n_train:,.0f} rows, the estimator has a {metric_name} of "
        f"{format_number(terms['error'])}: bias² {format_number(terms['bias2'])}, variance "
        f"{format_number(terms['variance'])} and noise {format_number(terms['noise'])}."
    )


def _recommend_remedy(terms: pd.Series) -> str:
    if terms["bias2"] > terms["variance"]:
        return "Bias outweighs variance, so try a more flexible model."
    return "Variance outweighs bias, so try more rows, a stronger penalty or a committee."
