"""Metrics expressed as means of per-row losses, so that one bootstrap serves all of them.

`predictions` arrays have the layout of `fitting.get_predictions`: shape (n_rows, 1) for
regression, and (n_rows, 1 + n_classes) for classification, with the predicted class index first.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import kl_div

from steadynet.ensemble.decision_threshold import compute_threshold_curve
from steadynet.model_selection.dataset import Dataset, take_rows
from steadynet.model_selection.splits import CrossValidationSplits

# Keeps the log loss of a zero probability finite.
MIN_PROBABILITY = 1e-15
# The Tweedie power of each deviance. 1.5 is a compound Poisson sum of exponential amounts.
POWER_BY_DEVIANCE = {"poisson_deviance": 1.0, "tweedie_deviance": 1.5}
# The deviance of a prediction <= 0 is undefined, so this fraction of the mean target replaces it.
NON_POSITIVE_PREDICTION_FRACTION = 1e-3


def select_outputs(predictions: np.ndarray) -> np.ndarray:
    """Return the columns on which the squared error or the Brier score is computed.

    These are the predicted value or the class probabilities. As in scikit-learn's Brier score,
    a binary classifier contributes only the probability of the second class.
    """
    n_classes = predictions.shape[1] - 1
    return predictions[:, -1:] if n_classes <= 2 else predictions[:, 1:]


def encode_class_outputs(class_indices: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the one-hot encoding of `class_indices`, with the columns of `select_outputs`."""
    output_classes = np.array([1]) if n_classes == 2 else np.arange(n_classes)
    return (class_indices[:, None] == output_classes).astype(np.float64)


def compute_row_losses(
    metric: str,
    y_true: np.ndarray,
    predictions: np.ndarray,
    *,
    sample_weight: np.ndarray | None = None,
    exposure: np.ndarray | None = None,
    positive_index: int = 1,
) -> np.ndarray:
    """Return the per-row values, of shape (n_rows,), from whose weighted mean `metric` is computed.

    A ranking metric has no loss per row. Its values are the metric plus each row's influence
    function, so that their mean is the metric and their variance is its asymptotic variance.
    """
    y_pred = predictions[:, 0]
    probabilities = predictions[:, 1:]
    weights = np.ones(len(y_true)) if sample_weight is None else sample_weight
    match metric:
        case "rmse" | "r2":
            return (y_pred - y_true) ** 2
        case "mae":
            return np.abs(y_pred - y_true)
        case "poisson_deviance" | "tweedie_deviance":
            return _compute_unit_deviances(y_true, y_pred, POWER_BY_DEVIANCE[metric])
        case "gini":
            exposure = np.ones(len(y_true)) if exposure is None else exposure
            rates = compute_predicted_rates(y_pred, exposure)
            return 2 * _compute_concordance(rates, y_true, exposure, weights) - 1
        case "accuracy":
            return (y_pred == y_true).astype(np.float64)
        case "error_rate":
            return (y_pred != y_true).astype(np.float64)
        case "log_loss":
            true_class_probabilities = probabilities[np.arange(len(y_true)), y_true]
            return -np.log(np.maximum(true_class_probabilities, MIN_PROBABILITY))
        case "brier":
            true_outputs = encode_class_outputs(y_true, probabilities.shape[1])
            return np.sum((select_outputs(predictions) - true_outputs) ** 2, axis=1)
        case "auc":
            return _compute_auc_contributions(y_true, probabilities, weights)
        case "average_precision":
            scores = probabilities[:, positive_index]
            return _compute_precision_contributions(scores, y_true == positive_index, weights)
    raise ValueError(f"Unknown metric {metric!r}.")


def compute_dataset_losses(
    metric: str, dataset: Dataset, row_indices: np.ndarray, predictions: np.ndarray
) -> np.ndarray:
    """Call `compute_row_losses` for the `predictions` of the rows `row_indices` of `dataset`."""
    return compute_row_losses(
        metric,
        dataset.y_encoded[row_indices],
        predictions,
        sample_weight=take_rows(dataset.sample_weight, row_indices),
        exposure=take_rows(dataset.exposure, row_indices),
        positive_index=dataset.positive_index,
    )


def finalize_metric(metric: str, mean_loss: np.ndarray) -> np.ndarray:
    """Convert the mean of the row losses to `metric`. For "r2", the result is still the MSE."""
    return np.sqrt(np.maximum(mean_loss, 0)) if metric == "rmse" else mean_loss


def compute_predicted_rates(y_pred: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Return the prediction per unit of exposure, rounded so that equal rates remain tied."""
    return (y_pred / exposure).astype(np.float32)


def _compute_unit_deviances(y_true: np.ndarray, y_pred: np.ndarray, power: float) -> np.ndarray:
    """Return the Tweedie deviance of each row, for `power` in [1, 2). scikit-learn has the mean."""
    substitute = max(NON_POSITIVE_PREDICTION_FRACTION * y_true.sum() / max(len(y_true), 1), 1e-12)
    y_pred = np.where(y_pred > 0, y_pred, substitute)
    if power == 1:
        return 2 * kl_div(y_true, y_pred)
    saturated_term = y_true ** (2 - power) / ((1 - power) * (2 - power))
    cross_term = y_true * y_pred ** (1 - power) / (1 - power)
    return 2 * (saturated_term - cross_term + y_pred ** (2 - power) / (2 - power))


def _compute_auc_contributions(
    y_true: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return row values whose mean is the one-vs-rest AUC and whose variance is DeLong's."""
    present_classes = np.unique(y_true)
    if len(present_classes) < 2:
        return np.full(len(y_true), np.nan)
    positive_classes = present_classes[1:] if probabilities.shape[1] == 2 else present_classes
    contributions = [
        _compute_concordance(probabilities[:, index], y_true == index, y_true != index, weights)
        for index in positive_classes
    ]
    return np.mean(contributions, axis=0)


def _compute_concordance(
    scores: np.ndarray, positive_mass: np.ndarray, negative_mass: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return row values whose mean is the probability that a positive outscores a negative.

    Each of the two is a row drawn in proportion to its mass, and a tie counts half. With class
    indicators this is the AUC; with claims and exposure it is (1 + Gini) / 2.
    """
    if not positive_mass.any():
        return np.full(len(scores), np.nan)
    _, score_ranks = np.unique(scores, return_inverse=True)

    def compute_fraction_below(mass: np.ndarray) -> np.ndarray:
        mass_by_score = np.bincount(score_ranks, weights * mass)
        return ((mass_by_score.cumsum() - mass_by_score / 2) / mass_by_score.sum())[score_ranks]

    negatives_below = compute_fraction_below(negative_mass)
    positives_above = 1 - compute_fraction_below(positive_mass)
    relative_positive_mass = positive_mass / np.average(positive_mass, weights=weights)
    relative_negative_mass = negative_mass / np.average(negative_mass, weights=weights)
    concordance = np.average(negatives_below, weights=weights * positive_mass)
    return (
        concordance
        + relative_positive_mass * (negatives_below - concordance)
        + relative_negative_mass * (positives_above - concordance)
    )


def _compute_precision_contributions(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return row values whose mean is the average precision."""
    if not is_positive.any():
        return np.full(len(scores), np.nan)
    curve = compute_threshold_curve(scores, is_positive, weights)
    threshold_indices = np.searchsorted(-curve.thresholds, -scores)
    precision = curve.true_positives / curve.selected
    recall_steps = np.diff(curve.true_positives, prepend=0) / curve.true_positives[-1]
    average_precision = recall_steps @ precision

    # A positive adds a recall step, and every row changes the precision at all lower thresholds.
    positive_rate = curve.true_positives[-1] / curve.selected[-1]
    step_influence = is_positive * (precision[threshold_indices] - average_precision)
    sensitivities = recall_steps * curve.selected[-1] / curve.selected
    gains = np.cumsum(sensitivities[::-1])[::-1][threshold_indices]
    losses = np.cumsum((sensitivities * precision)[::-1])[::-1][threshold_indices]
    return average_precision + step_influence / positive_rate + is_positive * gains - losses


def average_over_splits(
    cv: CrossValidationSplits, values_by_split: Sequence[np.ndarray]
) -> np.ndarray:
    """Return each row's mean over the splits that test it, ignoring NaN; NaN if there are none.

    `values_by_split` has one array for each split, with one value for each of its test rows.
    """
    totals = np.zeros(len(cv.resampling_groups))
    counts = np.zeros(len(cv.resampling_groups))
    for split, values in zip(cv.splits, values_by_split, strict=True):
        totals[split.test_mask] += np.nan_to_num(values)
        counts[split.test_mask] += ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return totals / counts


def compute_out_of_fold_losses(
    metric: str,
    dataset: Dataset,
    cv: CrossValidationSplits,
    predictions_by_split: Sequence[np.ndarray],
    row_mask: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's loss averaged over the splits; NaN if untested or outside `row_mask`."""
    losses_by_split = []
    for split, predictions in zip(cv.splits, predictions_by_split, strict=True):
        rows = slice(None) if row_mask is None else row_mask[split.test_mask]
        losses = np.full(len(predictions), np.nan)
        row_indices = np.flatnonzero(split.test_mask)[rows]
        losses[rows] = compute_dataset_losses(metric, dataset, row_indices, predictions[rows])
        losses_by_split.append(losses)
    return average_over_splits(cv, losses_by_split)
