"""The stage that limits how extreme a row can be in several features at once."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch, Stage
from steadynet.preprocessing.privacy import round_range, round_rare_values
from steadynet.preprocessing.value_counts import (
    MAX_MAGNITUDE,
    compute_quantiles_from_counts,
    count_unique_values,
)

# A tail begins at the second quantile. Its unit is the distance from the median to the third.
QUANTILES = np.array([0.5, 0.95, 0.998])
# New rows that are not larger in kind exceed the training maximum only a little.
BUDGET_MARGIN = 1.1
# In a short table, the largest training row says little about the budget.
MIN_BUDGET = 0.5
FIT_BATCH_SIZE = 50_000


@dataclass(frozen=True, kw_only=True)
class TailLimiter(Stage):
    """Shrink the upper tails of a row that is larger in several features than any training row.

    Correlated features, such as the areas of a house, each carry a part of one effect. Where all
    are extreme, the parts compound into a prediction that no training row supports. The excess of
    a cell is its distance beyond `tail_starts`, in `tail_scales`. A row's largest excess is kept,
    so that a trend continues; the others shrink until they sum to `budget`. No training row is
    changed. ONNX export calls `transform` on symbolic tensors.
    """

    tail_starts: np.ndarray
    tail_scales: np.ndarray
    budget: float

    @classmethod
    def fit(cls, numeric_features: np.ndarray, is_limited: np.ndarray) -> Self:
        """Fit the tails of the `is_limited` features, and the budget of the training rows."""
        tail_starts = np.full(len(is_limited), MAX_MAGNITUDE)
        tail_scales = np.ones(len(is_limited))
        for index in np.flatnonzero(is_limited):
            value_counts = count_unique_values(numeric_features[:, index])
            if len(value_counts.values):
                quantiles = compute_quantiles_from_counts(*value_counts, QUANTILES)
                if quantiles[2] > quantiles[0]:
                    tail_starts[index] = round_rare_values(quantiles[[1]], value_counts)[0]
                    tail_scales[index] = np.ptp(round_range(quantiles[[0, 2]], value_counts))
        limiter = cls(tail_starts=tail_starts, tail_scales=tail_scales, budget=0.0)
        budget = MIN_BUDGET
        for start in range(0, len(numeric_features), FIT_BATCH_SIZE):
            excess = limiter._compute_excess(numeric_features[start : start + FIT_BATCH_SIZE])
            budget = max(budget, BUDGET_MARGIN * (excess.sum(axis=1) - excess.max(axis=1)).max())
        return replace(limiter, budget=float(budget))

    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        values = batch.numeric_features
        excess = self._compute_excess(values)
        largest = excess.max(axis=1, keepdims=True)
        others = excess.sum(axis=1, keepdims=True) - largest
        if isinstance(others, np.ndarray) and not (others > self.budget).any():
            return batch
        factors = self.budget / np.maximum(others, self.budget)
        # Features near the largest shrink less, so that the result is continuous where two swap.
        closeness = (excess / np.maximum(largest, self.budget)) ** 8
        limited = (
            self.tail_starts + excess * (factors + (1 - factors) * closeness) * self.tail_scales
        )
        is_limited = (excess > 0) & (others > self.budget)
        return replace(batch, numeric_features=np.where(is_limited, limited, values))

    def _compute_excess(self, values: Any) -> Any:
        is_in_tail = (values > self.tail_starts) & (values <= MAX_MAGNITUDE)
        return (
            np.where(is_in_tail, values, self.tail_starts) - self.tail_starts
        ) / self.tail_scales
