"""The factor by which unknown or extrapolated inputs widen a prediction interval."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steadynet.engine.column_importance import predict_with_each_column_replaced
from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.preprocessing.piecewise_linear import FIRST_VALUE_INDEX, MASKED_INDEX, MISSING_INDEX
from steadynet.utils.splitting import sample_rows

# The effect of masking each column is measured with about this many predictions in total.
MASKED_PREDICTION_COUNT = 12_000
MIN_SAMPLE_ROWS = 6
MAX_SAMPLE_ROWS = 600
MAX_COMPONENTS = 24
# With this many missing cells in a column, the residuals themselves show half of their effect.
HALF_WEIGHT_MISSING_COUNT = 20
# A training range is about this many standard deviations wide.
RANGE_IN_SIGMAS = 3.5
# The relative error of a trend that is continued. Beyond the extrapolation bounds the prediction
# is constant, so the error is the whole trend.
SLOPE_ERROR = 0.25
# One training range outside it, an interval is about this many times as wide, even without a trend.
EXTRAPOLATION_RATE = 2.0
# In training ranges. Keeps the squares finite.
MAX_DISTANCE = 1e6


@dataclass(frozen=True, kw_only=True)
class InputUncertainty:
    """The change in the prediction that each column accounts for, relative to the residual scale.

    Attributes
    ----------
    shift_components : ndarray of shape (n_components, n_columns)
        `shift_components.T @ shift_components` is the second moment matrix of the changes in the
        prediction when single columns are masked.
    range_effects : ndarray of shape (n_numeric_columns,)
        The change in the prediction from one end of a column's training range to the other.
    missing_weights : ndarray of shape (n_columns,)
        From 0 to 1: how far a missing cell counts as masked. Low where training had many.
    extrapolation_rate : float
    """

    shift_components: np.ndarray
    range_effects: np.ndarray
    missing_weights: np.ndarray
    extrapolation_rate: float = EXTRAPOLATION_RATE

    @classmethod
    def fit(
        cls,
        predict: Callable[[np.ndarray], np.ndarray],
        coordinates: np.ndarray,
        knot_counts: np.ndarray,
        residual_scale: float,
    ) -> Self:
        """Measure the shifts with `predict`, which maps coordinates to shape (n_rows, 1)."""
        n_columns = coordinates.shape[1]
        n_rows = np.clip(MASKED_PREDICTION_COUNT // n_columns, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
        sample = coordinates[sample_rows(len(coordinates), int(n_rows))]

        def predict_with_each_column_set(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
            return predict_with_each_column_replaced(predict, rows, values)[..., 0]

        # The first and last knots are the extrapolation bounds.
        few_rows = sample[: len(sample) // 4 + 1]
        at_minimum = predict_with_each_column_set(
            few_rows, np.full(len(knot_counts), FIRST_VALUE_INDEX + 1)
        )
        at_maximum = predict_with_each_column_set(few_rows, FIRST_VALUE_INDEX + knot_counts - 2)
        range_effects = np.sqrt(np.mean((at_maximum - at_minimum) ** 2, axis=0)) / residual_scale

        masked_predictions = predict_with_each_column_set(sample, np.full(n_columns, MASKED_INDEX))
        shifts = (predict(sample) - masked_predictions) / (residual_scale * len(sample) ** 0.5)
        _, singular_values, directions = np.linalg.svd(shifts, full_matrices=False)
        missing_counts = (coordinates == MISSING_INDEX).sum(axis=0)
        return cls(
            shift_components=(singular_values[:, None] * directions)[:MAX_COMPONENTS],
            range_effects=range_effects,
            missing_weights=HALF_WEIGHT_MISSING_COUNT
            / (HALF_WEIGHT_MISSING_COUNT + missing_counts),
        )

    def compute_factors(self, batch: FeatureBatch, limits: np.ndarray) -> Any:
        """Return the factor on each row's residual scale, of shape (n_rows, 1).

        `limits` is `PiecewiseLinearEncoder.limits`.
        """
        variances = self.compute_unknown_variances(batch.coordinates)
        if batch.n_numeric_features:
            variances = variances + self._compute_numeric_variances(batch, limits)
        return np.sqrt(1 + variances)

    def compute_unknown_variances(self, coordinates: Any) -> Any:
        """Return the relative variance due to masked and missing cells, of shape (n_rows, 1)."""
        weights = np.where(coordinates == MISSING_INDEX, self.missing_weights, 0.0)
        weights = np.where(coordinates == MASKED_INDEX, 1.0, weights)
        return _sum_squares(weights @ self.shift_components.T)

    def _compute_numeric_variances(self, batch: FeatureBatch, limits: np.ndarray) -> Any:
        """Return the relative variance due to imputed cells and to those outside the range."""
        n_features = batch.n_numeric_features
        lower_bound, minimum, maximum, upper_bound = limits[:, :n_features]
        values = batch.numeric_features[:, :n_features]
        values = np.where(np.isnan(values) | np.isinf(values), minimum, values)
        ranges = np.where(maximum > minimum, maximum - minimum, np.inf)

        def compute_distances(lower: np.ndarray, upper: np.ndarray) -> Any:
            excess = np.maximum(np.maximum(lower - values, values - upper), 0.0)
            return np.minimum(excess, MAX_DISTANCE * ranges) / ranges

        distances = compute_distances(minimum, maximum)
        clipped_distances = compute_distances(lower_bound, upper_bound)
        trend_errors = SLOPE_ERROR * distances + (1 - SLOPE_ERROR) * clipped_distances
        shift_scales = np.linalg.norm(self.shift_components[:, :n_features], axis=0)
        # An effect that is not monotonic can be the same at both ends of the range.
        range_effects = np.maximum(self.range_effects[:n_features], RANGE_IN_SIGMAS * shift_scales)
        errors = batch.uncertainty * shift_scales + trend_errors * range_effects
        return _sum_squares(errors) + _sum_squares(self.extrapolation_rate * distances)


def _sum_squares(values: Any) -> Any:
    return (values * values).sum(axis=1, keepdims=True)
