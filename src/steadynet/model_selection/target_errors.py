"""Find the proven errors in a numeric target, independently of the model that is being scored."""

from collections.abc import Sequence

import numpy as np

from steadynet.model_selection.baselines import make_baseline
from steadynet.model_selection.dataset import Dataset
from steadynet.model_selection.fitting import FoldResult, fit_model
from steadynet.model_selection.metrics import average_over_splits
from steadynet.model_selection.splits import CrossValidationSplits
from steadynet.utils.splitting import sample_rows

# Detection costs one fit, so it runs only if an absolute residual exceeds this multiple of the
# median. That is 4.7 standard deviations of Gaussian noise; a smaller error cannot alter a score.
RESIDUAL_RATIO_THRESHOLD = 7
# Error mechanisms are estimated well from this many rows.
MAX_TRAINING_ROWS = 20_000


def find_target_errors(
    dataset: Dataset,
    cv: CrossValidationSplits,
    results_by_model: Sequence[Sequence[FoldResult]],
    n_jobs: int | None,
) -> np.ndarray:
    """Return the mask of the tested rows whose target a fast `SteadyRegressor` flags as an error.

    `results_by_model` only decides whether the detection is necessary. No class label is ever a
    proven error, because the only evidence against it is that a model disagrees.
    """
    is_exempt = dataset.is_classification or dataset.y.name in dataset.trusted_columns
    if is_exempt or not _has_outlying_residual(dataset, cv, results_by_model):
        return np.zeros(dataset.n_rows, dtype=bool)
    detector = make_baseline("steady", dataset)
    detector.set_params(effort="fast", random_state=0, n_jobs=n_jobs)
    rows = np.arange(dataset.n_rows)[sample_rows(dataset.n_rows, MAX_TRAINING_ROWS)]
    fit_model(detector, dataset, rows, dataset.X.take(rows), dataset.y.take(rows))
    tested_mask = cv.tested_mask
    is_error = np.zeros(dataset.n_rows, dtype=bool)
    is_error[tested_mask] = detector.flag_targets(
        dataset.X.loc[tested_mask], dataset.y.loc[tested_mask]
    )
    return is_error


def _has_outlying_residual(
    dataset: Dataset, cv: CrossValidationSplits, results_by_model: Sequence[Sequence[FoldResult]]
) -> bool:
    """Return whether the model with the lowest median absolute residual has an outlying one."""
    residuals_by_model = []
    for fold_results in results_by_model:
        y_pred = average_over_splits(cv, [result.predictions[:, 0] for result in fold_results])
        residuals_by_model.append(np.abs(dataset.y_encoded - y_pred)[cv.tested_mask])
    residuals = min(residuals_by_model, key=np.median)
    return bool(residuals.max() > RESIDUAL_RATIO_THRESHOLD * np.median(residuals))
