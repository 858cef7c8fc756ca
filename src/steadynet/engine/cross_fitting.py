"""Out-of-fold training: one model for each configuration and fold, as independent jobs.

The caller assigns the folds and derives each job's seed from its `FoldJob`, so the results do not
depend on the number of threads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steadynet.utils.parallel import run_jobs

Config = TypeVar("Config")
Model = TypeVar("Model")


class Fold(NamedTuple):
    """The row indices that a model is trained on, and those that it predicts."""

    training_rows: NDArray[Any]
    validation_rows: NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class FoldJob(Generic[Config]):
    """One model to fit. `index` numbers all jobs by configuration, then fold, then restart."""

    config: Config
    fold: Fold
    config_index: int
    fold_index: int
    restart_index: int
    index: int


@dataclass(frozen=True)
class CrossFitResult(Generic[Model]):
    """Fitted models and their out-of-fold predictions.

    Attributes
    ----------
    models : list of list
        Indexed as ``models[config_index][fold_index]``.
    rows : array of shape (n_validation_rows,)
        The row index of each prediction.
    predictions : array of shape (n_configs, n_validation_rows, n_outputs)
    """

    models: list[list[Model]]
    rows: NDArray[Any]
    predictions: NDArray[Any]


def make_folds(
    fold_ids: NDArray[Any], n_folds: int, rows: NDArray[Any] | None = None
) -> list[Fold]:
    """Return folds 0 to `n_folds - 1`, where fold k validates on ``rows[fold_ids == k]``.

    `rows` defaults to all rows. A fold that contains every row also trains on them.

    Examples
    --------
    >>> make_folds(np.array([0, 1, 0]), n_folds=2)[1]
    Fold(training_rows=array([0, 2]), validation_rows=array([1]))
    """
    if rows is None:
        rows = np.arange(len(fold_ids))
    folds = []
    for fold_id in range(n_folds):
        is_validation = fold_ids == fold_id
        training_rows = rows if is_validation.all() else rows[~is_validation]
        folds.append(Fold(training_rows, rows[is_validation]))
    return folds


def fit_fold_models(
    configs: Sequence[Config],
    folds: Sequence[Fold],
    fit_model: Callable[[FoldJob[Config]], Model],
    *,
    n_jobs: int | None,
    restart_counts: Sequence[int] | None = None,
    compute_selection_loss: Callable[[Model], float] | None = None,
) -> list[list[Model]]:
    """Call `fit_model` for each configuration, fold and restart on the thread pool.

    Parameters
    ----------
    configs : sequence
        Opaque to this function; each is passed on as `FoldJob.config`.
    folds : sequence of Fold
    fit_model : callable
    n_jobs : int or None
        The number of threads.
    restart_counts : sequence of int, optional
        The number of restarts of each (configuration, fold) pair, ordered by configuration and
        then fold; 1 by default.
    compute_selection_loss : callable, optional
        Of several restarts, the first with the lowest value is kept.

    Returns
    -------
    list of list
        The models, indexed as ``[config_index][fold_index]``.
    """
    pairs = list(product(range(len(configs)), range(len(folds))))
    if restart_counts is None:
        restart_counts = [1] * len(pairs)
    if compute_selection_loss is None and max(restart_counts, default=1) > 1:
        raise ValueError(f"restart_counts={restart_counts} requires compute_selection_loss.")
    jobs: list[FoldJob[Config]] = []
    for (config_index, fold_index), n_restarts in zip(pairs, restart_counts, strict=True):
        for restart_index in range(n_restarts):
            job = FoldJob(
                config=configs[config_index],
                fold=folds[fold_index],
                config_index=config_index,
                fold_index=fold_index,
                restart_index=restart_index,
                index=len(jobs),
            )
            jobs.append(job)

    fitted_models = iter(run_jobs(fit_model, jobs, n_jobs))
    models: list[list[Model]] = [[] for _ in configs]
    for (config_index, _), n_restarts in zip(pairs, restart_counts, strict=True):
        restarts = list(islice(fitted_models, n_restarts))
        if compute_selection_loss is None or n_restarts == 1:
            models[config_index].append(restarts[0])
        else:
            models[config_index].append(min(restarts, key=compute_selection_loss))
    return models


def cross_fit(
    configs: Sequence[Config],
    folds: Sequence[Fold],
    fit_model: Callable[[FoldJob[Config]], Model],
    predict_rows: Callable[[Model, NDArray[Any]], NDArray[Any]],
    *,
    n_outputs: int,
    n_jobs: int | None,
    dtype: DTypeLike = np.float64,
    row_order: NDArray[Any] | None = None,
    restart_counts: Sequence[int] | None = None,
    compute_selection_loss: Callable[[Model], float] | None = None,
) -> CrossFitResult[Model]:
    """Fit a model for each configuration and fold, and predict each fold's validation rows.

    Parameters
    ----------
    configs, folds, fit_model, n_jobs, restart_counts, compute_selection_loss
        As in `fit_fold_models`. The folds' validation rows must be disjoint.
    predict_rows : callable
        Takes a model and row indices, and returns an array of shape (n_indices, n_outputs).
    n_outputs : int
    dtype : dtype, default float64
        The dtype of the predictions.
    row_order : array of int, optional
        All validation rows, in the order required for the predictions. By default, they are
        concatenated in the order of `folds`.

    Examples
    --------
    >>> y = np.array([1.0, 2.0, 5.0, 8.0])
    >>> result = cross_fit(
    ...     configs=[np.min, np.max],
    ...     folds=make_folds(np.array([0, 1, 0, 1]), n_folds=2),
    ...     fit_model=lambda job: job.config(y[job.fold.training_rows]),
    ...     predict_rows=lambda model, rows: np.full((len(rows), 1), model),
    ...     n_outputs=1,
    ...     n_jobs=1,
    ...     row_order=np.arange(4),
    ... )
    >>> result.predictions[:, :, 0].tolist()
    [[2.0, 1.0, 2.0, 1.0], [8.0, 5.0, 8.0, 5.0]]
    """
    models = fit_fold_models(
        configs,
        folds,
        fit_model,
        n_jobs=n_jobs,
        restart_counts=restart_counts,
        compute_selection_loss=compute_selection_loss,
    )
    if row_order is None:
        row_order = np.concatenate([fold.validation_rows for fold in folds])
    prediction_indices = np.zeros(row_order.max(initial=0) + 1, np.intp)
    prediction_indices[row_order] = np.arange(len(row_order))
    predictions = np.empty((len(configs), len(row_order), n_outputs), dtype)

    def predict_fold(pair: tuple[int, int]) -> None:
        config_index, fold_index = pair
        rows = folds[fold_index].validation_rows
        model = models[config_index][fold_index]
        predictions[config_index, prediction_indices[rows]] = predict_rows(model, rows)

    run_jobs(predict_fold, product(range(len(configs)), range(len(folds))), n_jobs)
    return CrossFitResult(models, row_order, predictions)
