"""Prediction intervals and quantiles by normalized conformal prediction (Lei and others, 2018).

ONNX export calls the `predict_*` methods on symbolic tensors.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from steadynet.engine.config import NetworkConfig
from steadynet.engine.cross_fitting import FoldJob, cross_fit, make_folds
from steadynet.engine.embedding import train_embedding_network
from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.network import Network
from steadynet.engine.objectives import LossTerm
from steadynet.engine.trainer import TrainingData
from steadynet.ensemble.conformal.input_uncertainty import InputUncertainty
from steadynet.ensemble.preprocessor import FeaturePreprocessor
from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.training import EnsembleProblem
from steadynet.exceptions import InputError
from steadynet.preprocessing.privacy import round_rare_values
from steadynet.utils.splitting import assign_folds
from steadynet.utils.validation import check_number

# Small and strongly penalized, because a few thousand residuals say little about their scale. No
# cell is masked, so that the embeddings of masked and missing cells describe real ones.
RESIDUAL_NETWORK_CONFIG = NetworkConfig(
    hidden_layer_sizes=(32, 32),
    n_increments=8,
    increment_scale=1,
).replace_training(n_epochs=20, dropout=0.1, l1=0.7, l2=4.0, mask_probabilities=0.0)
MAX_TRAINING_SAMPLES = 1e5
# Each residual is normalized by a network that has not seen it. Otherwise the tails are too short.
N_FOLDS = 3
# A Student's t loss limits the influence of a few large residuals on the scale.
DEGREES_OF_FREEDOM = 4.0
# Bounds on the predicted scale, in units of the mean absolute residual.
MIN_SCALE = 0.05
MAX_LOG_SCALE = 10.0
# A non-negative target with this fraction of zeros has a point mass. Its `zero_threshold` is half
# the value that has this further fraction of the rows, or a quarter of the positive ones, below it.
MIN_ZERO_FRACTION = 0.02
NEAR_ZERO_FRACTION = 0.04


class PredictionInputs(InputMatrix):
    """The networks' inputs, with the `batch` that they encode and the encoder's `limits`."""

    def __init__(self, preprocessor: FeaturePreprocessor, batch: FeatureBatch) -> None:
        layout = preprocessor.layout
        super().__init__(batch.coordinates, layout.embedding_counts, layout.zero_indices)
        self.batch = batch
        self.limits = preprocessor.encoder.limits


class ResidualDistribution(NamedTuple):
    """The location and scale of each row's residual, of shape (n_rows, 1)."""

    location: Any
    scale: Any


@dataclass(frozen=True, kw_only=True)
class ConformalIntervals:
    """A location-scale model of the residuals, and the residuals that it has normalized.

    Attributes
    ----------
    networks : list of Network
        Their mean outputs are a location, in units of `location_unit`, and a log scale.
    residuals : ndarray of shape (n_rows,)
        The sorted, normalized out-of-fold residuals.
    interval_residuals : ndarray of shape (n_rows,)
        The same, moved inwards where one bound cannot miss its fraction of the rows.
    input_uncertainty : InputUncertainty or None
    location_unit, scale_unit : float
        The size of the networks' units in those of the target.
    zero_threshold : float
        A lower bound or quantile between 0 and this value is rounded to 0.
    """

    networks: list[Network]
    residuals: np.ndarray
    interval_residuals: np.ndarray
    input_uncertainty: InputUncertainty | None
    location_unit: float
    scale_unit: float
    zero_threshold: float
    min_scale: float = MIN_SCALE
    max_log_scale: float = MAX_LOG_SCALE

    @classmethod
    def fit(
        cls,
        problem: EnsembleProblem,
        rows: np.ndarray,
        residuals: np.ndarray,
        predict: Callable[[InputMatrix], np.ndarray],
    ) -> Self:
        """Fit to the out-of-fold `residuals` of `problem`'s `rows`. `predict` is a member."""
        unit = float(np.abs(residuals).mean()) or 1.0
        # The standard deviation of a normal distribution with the same 90% interval.
        residual_scale = float(np.quantile(np.abs(residuals), 0.9) / ndtri(0.95))
        input_uncertainty = InputUncertainty.fit(
            lambda coordinates: predict(problem.layout.make_inputs(coordinates)),
            problem.coordinates,
            np.array([len(knots) for knots in problem.layout.scaled_knots], np.intp),
            max(residual_scale, unit / 2),
        )
        variances = input_uncertainty.compute_unknown_variances(problem.coordinates[rows])
        widening = np.sqrt(1 + variances)
        adjusted_residuals = residuals[:, None] / widening
        zero_threshold = _compute_zero_threshold(problem.y[problem.sample_weight > 0])
        fitted = _cross_fit_networks(problem, rows, adjusted_residuals / unit)
        intervals = cls(
            networks=fitted.networks,
            residuals=residuals,
            interval_residuals=residuals,
            input_uncertainty=input_uncertainty,
            location_unit=unit,
            scale_unit=unit,
            zero_threshold=zero_threshold,
        )
        location, scale = intervals._decode_outputs(fitted.outputs)
        normalized = ((adjusted_residuals - location) / scale)[:, 0]
        # An interval contains the prediction, and its lower bound is 0 below the threshold.
        shortfalls = np.maximum(zero_threshold - problem.y[rows], 0) if zero_threshold else 0.0
        raised_residuals = residuals + shortfalls
        raised = ((raised_residuals[:, None] / widening - location) / scale)[:, 0]
        return replace(
            intervals,
            residuals=np.sort(normalized),
            interval_residuals=_calibrate_tails(
                normalized, raised[raised_residuals < 0], normalized[residuals > 0]
            ),
        )

    def predict_interval_offsets(self, inputs: PredictionInputs, coverage: float) -> Any:
        """Return the bounds relative to the prediction, of shape (n_rows, 2). They enclose 0."""
        check_number("coverage", coverage, "(0, 1)")
        levels = np.array([1 - coverage, 1 + coverage]) / 2
        quantiles = _select_quantiles(self.interval_residuals, levels)
        offsets = self._predict_offsets(inputs, quantiles)
        return np.hstack([np.minimum(offsets[:, :1], 0), np.maximum(offsets[:, 1:], 0)])

    def predict_quantile_offsets(self, inputs: PredictionInputs, levels: np.ndarray) -> Any:
        """Return the quantiles relative to the prediction, of shape (n_rows, len(levels))."""
        return self._predict_offsets(inputs, _select_quantiles(self.residuals, levels))

    def round_to_zero(self, values: Any) -> Any:
        """Round small positive `values` to 0, because they would exceed every target that is 0."""
        return np.where((values > 0) & (values < self.zero_threshold), 0.0, values)

    def _predict_offsets(self, inputs: PredictionInputs, quantiles: Any) -> Any:
        outputs = sum(network.compute_outputs(inputs) for network in self.networks)
        location, scale = self._decode_outputs(outputs / len(self.networks))
        offsets = location + scale * quantiles
        if self.input_uncertainty is None:
            return offsets
        return offsets * self.input_uncertainty.compute_factors(inputs.batch, inputs.limits)

    def _decode_outputs(self, outputs: Any) -> ResidualDistribution:
        outputs = outputs.astype(np.float64)
        scale = self.min_scale + np.exp(np.minimum(outputs[:, 1:], self.max_log_scale))
        return ResidualDistribution(self.location_unit * outputs[:, :1], self.scale_unit * scale)


def check_quantile_levels(quantiles: Any) -> np.ndarray:
    """Return the user's `quantiles`, one number or several, as a 1-d array."""
    levels = np.atleast_1d(np.asarray(quantiles, object))
    if levels.ndim != 1 or not len(levels):
        raise InputError(f"quantiles must be a list of numbers in (0, 1); got {quantiles!r}.")
    for level in levels:
        check_number("Each quantile", level, "(0, 1)")
    return levels.astype(np.float64)


def _calibrate_tails(
    residuals: np.ndarray, missable_below: np.ndarray, missable_above: np.ndarray
) -> np.ndarray:
    """Return sorted values whose k-th smallest and k-th largest together miss 2 * k rows.

    A lower bound misses the `missable_below` under it, and an upper bound the `missable_above`
    over it. Both bounds have the same rank in `residuals`, of at least k.
    """
    residuals = np.sort(residuals)
    n_rows = len(residuals)
    ranks = np.arange(1, (n_rows + 1) // 2 + 1)
    miss_counts = np.searchsorted(np.sort(missable_below), residuals[ranks - 1], "right")
    miss_counts += np.searchsorted(np.sort(-missable_above), -residuals[-ranks], "right")
    calibrated = np.maximum(np.searchsorted(miss_counts, 2 * ranks, "right"), ranks)
    return np.r_[residuals[calibrated[: n_rows // 2] - 1], residuals[-calibrated[::-1]]]


def _compute_zero_threshold(y: np.ndarray) -> float:
    positive = y[y > 0]
    if not len(positive) or y.min() < 0 or np.mean(y == 0) < MIN_ZERO_FRACTION:
        return 0.0
    level = min(NEAR_ZERO_FRACTION * len(y) / len(positive), 0.25)
    return float(round_rare_values(np.quantile(positive, [level]), positive)[0]) / 2


def _select_quantiles(residuals: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the conformal quantiles of sorted `residuals`, rounding each rank outwards."""
    tail_probabilities = np.minimum(levels, 1 - levels)
    # The epsilon keeps a product that is an integer from being rounded down.
    ranks = ((len(residuals) + 1) * tail_probabilities + 1e-9).astype(int)
    is_lower = levels <= 0.5
    quantiles = np.where(is_lower, residuals[np.maximum(ranks - 1, 0)], residuals[-ranks])
    # With too few residuals for a level, extrapolate the largest with a Laplace tail.
    extremes = np.abs(residuals).max() * np.log(tail_probabilities) / -np.log(len(residuals) + 1)
    return np.where(ranks > 0, quantiles, np.where(is_lower, -extremes, extremes))


class _CrossFittedNetworks(NamedTuple):
    networks: list[Network]
    outputs: np.ndarray


def _cross_fit_networks(
    problem: EnsembleProblem, rows: np.ndarray, residuals: np.ndarray
) -> _CrossFittedNetworks:
    """Train a network without each fold of `rows`, and compute its outputs for that fold."""
    layout = problem.layout
    coordinates = problem.coordinates[rows]
    loss_term = LossTerm(
        loss="student_t", scale_index=1, loss_parameter=DEGREES_OF_FREEDOM, min_scale=MIN_SCALE
    )
    data = TrainingData(
        layout.make_inputs(coordinates), residuals, [loss_term], problem.sample_weight[rows]
    )
    groups = problem.groups[rows]
    n_folds = min(N_FOLDS, len(np.unique(groups)))
    fold_ids = np.zeros(len(rows), np.intp)
    if n_folds > 1:
        fold_ids = assign_folds(len(rows), n_folds, problem.seed, groups=groups)

    def fit_network(job: FoldJob[NetworkConfig]) -> Network:
        training_rows = job.fold.training_rows
        config = job.config.scale_to_dataset(
            len(training_rows), coordinates.shape[1], 1.0, MAX_TRAINING_SAMPLES
        )
        seed = [problem.seed, job.index]
        return train_embedding_network(
            layout, data, config, np.zeros(2), seed, training_rows
        ).network

    result = cross_fit(
        [RESIDUAL_NETWORK_CONFIG],
        make_folds(fold_ids, n_folds),
        fit_network,
        lambda network, fold_rows: network.compute_outputs(
            layout.make_inputs(coordinates[fold_rows])
        ),
        n_outputs=2,
        n_jobs=problem.n_jobs,
        row_order=np.arange(len(rows)),
    )
    return _CrossFittedNetworks(result.models[0], result.predictions[0])
