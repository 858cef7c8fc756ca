"""From embedding coordinates to predictions, intervals and probabilities.

ONNX export calls the `predict_*` functions of `inputs` on symbolic tensors, so they may use only
the NumPy operations that `onnx_export.tracing` supports.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.stacking import aggregate_predictions
from steadynet.ensemble.calibration import apply_temperature
from steadynet.ensemble.conformal.intervals import ConformalIntervals, PredictionInputs
from steadynet.ensemble.preprocessor import FeaturePreprocessor
from steadynet.ensemble.stages.base import FeatureBatch, compute_batch_size
from steadynet.ensemble.training import EnsembleMember
from steadynet.tables.schema.schema import FeatureArrays
from steadynet.utils.parallel import run_jobs
from steadynet.utils.progress import track_progress

PredictFunction = Callable[[PredictionInputs], np.ndarray]


class PredictionResult(NamedTuple):
    """Predictions of shape (n_rows, n_outputs), and the masks that `FeatureBatch` describes.

    `replacements` has the new value of each numeric cell in `is_outlier`, in row-major order.
    """

    predictions: np.ndarray
    is_sentinel: np.ndarray
    is_outlier: np.ndarray
    replacements: np.ndarray


def predict_in_batches(
    preprocessor: FeaturePreprocessor,
    features: FeatureArrays,
    predict: PredictFunction,
    *,
    screen: bool,
    n_jobs: int | None,
) -> PredictionResult:
    """Apply the preprocessor's stages and then `predict` to `features`, a batch at a time."""
    n_rows = len(features.numeric_features)
    batch_size = compute_batch_size(len(preprocessor.has_missing_values))

    def predict_batch(start: int) -> PredictionResult:
        rows = slice(start, start + batch_size)
        batch = FeatureBatch.from_arrays(
            features.numeric_features[rows],
            features.categorical_features[rows],
            features.texts[rows],
        )
        batch = preprocessor.transform(batch, screen=screen)
        predictions = predict(PredictionInputs(preprocessor, batch))
        numeric = np.s_[:, : batch.n_numeric_features]
        replacements = batch.numeric_features[numeric][batch.is_outlier[numeric]]
        report_progress(len(predictions))
        return PredictionResult(predictions, batch.is_sentinel, batch.is_outlier, replacements)

    # A table without rows runs as one empty batch, which gives results of the right shapes.
    with track_progress("Predicting", n_rows) as report_progress:
        results = run_jobs(predict_batch, range(0, max(n_rows, 1), batch_size), n_jobs)
    if len(results) == 1:
        return results[0]
    return PredictionResult(*map(np.concatenate, zip(*results, strict=True)))


def predict_average(inputs: InputMatrix, members: Sequence[EnsembleMember]) -> np.ndarray:
    """Return the weighted average of the members' predictions, of shape (n_rows, n_outputs)."""
    networks = [member.network for member in members]
    outputs = networks[0].compute_group_outputs(networks, inputs)
    objective = members[0].objective
    if isinstance(outputs, np.ndarray) and all(member.objective == objective for member in members):
        # For a few rows, the overhead of a call per member would exceed the networks' time.
        predictions: Any = objective.predict(outputs.reshape(-1, outputs.shape[2]))
        predictions = predictions.reshape(len(members), inputs.n_rows, -1)
    else:
        predictions = [
            member.objective.predict(member_outputs)
            for member, member_outputs in zip(members, outputs, strict=True)
        ]
    return aggregate_predictions(predictions, [member.weight for member in members])


def predict_mean(
    inputs: InputMatrix, members: Sequence[EnsembleMember], min_prediction: float
) -> np.ndarray:
    """Return the conditional mean of a numeric target, of shape (n_rows, 1)."""
    return np.maximum(predict_average(inputs, members), min_prediction)


def predict_mean_and_interval(
    inputs: PredictionInputs,
    members: Sequence[EnsembleMember],
    min_prediction: float,
    intervals: ConformalIntervals,
    coverage: float,
) -> np.ndarray:
    """Return the mean, the lower bound and the upper bound, of shape (n_rows, 3)."""
    means = predict_mean(inputs, members, min_prediction)
    bounds = means + intervals.predict_interval_offsets(inputs, coverage)
    bounds = np.maximum(bounds, min_prediction)
    return np.hstack([means, intervals.round_to_zero(bounds[:, :1]), bounds[:, 1:]])


def predict_quantile_values(
    inputs: PredictionInputs,
    members: Sequence[EnsembleMember],
    min_prediction: float,
    intervals: ConformalIntervals,
    levels: np.ndarray,
) -> np.ndarray:
    """Return the conditional quantiles at `levels`, of shape (n_rows, len(levels))."""
    means = predict_mean(inputs, members, min_prediction)
    quantiles = means + intervals.predict_quantile_offsets(inputs, levels)
    return intervals.round_to_zero(np.maximum(quantiles, min_prediction))


def predict_probabilities(
    inputs: InputMatrix, members: Sequence[EnsembleMember], inverse_temperature: float
) -> np.ndarray:
    """Return calibrated class probabilities, of shape (n_rows, n_classes)."""
    return apply_temperature(predict_average(inputs, members), inverse_temperature)


def predict_weighted_probabilities(
    inputs: InputMatrix,
    members: Sequence[EnsembleMember],
    inverse_temperature: float,
    class_weight: np.ndarray,
) -> np.ndarray:
    """Return the calibrated probabilities multiplied by `class_weight` and renormalized."""
    weighted = predict_probabilities(inputs, members, inverse_temperature) * class_weight
    return weighted / weighted.sum(axis=1, keepdims=True)
