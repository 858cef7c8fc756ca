"""Encoding of each cell as a fractional index into its feature's embedding table."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from steadynet.preprocessing.kernels.search import SortedEdges
from steadynet.preprocessing.privacy import round_range, round_rare_values
from steadynet.preprocessing.value_counts import (
    MAX_SAMPLE_ROWS,
    cap_counts,
    compute_quantiles_from_counts,
    count_unique_values,
)
from steadynet.utils.statistics import soft_clip

# The rows of a feature's embedding table. Saved weights depend on this order.
MASKED_INDEX = 0  # A value masked in training, flagged as an outlier, or an unknown category.
MISSING_INDEX = 1
FIRST_VALUE_INDEX = 2  # The first knot or category.
# Categories are ordered by frequency, and those after this many are encoded as missing.
MAX_CATEGORIES = 256
# With these knots, every value has the same embedding.
CONSTANT_KNOTS = (-1e300, 0.0, 1e300)
# A slope is extrapolated over at most this multiple of the interval on which it was measured.
_MAX_EXTRAPOLATION_RATIO = 4.0
# The central range of a column lies between these quantiles. For a normal distribution it is 3.5
# standard deviations wide.
_CENTRAL_QUANTILES = np.array([0.04, 0.96])
_CENTRAL_RANGE_IN_SIGMAS = 3.5
# Scaled knots are soft-clipped at this many standard deviations, to bound the effect of a tail.
_SOFT_CLIP_SIGMAS = 6.0


class _FeatureKnots(NamedTuple):
    knots: np.ndarray
    scaled_knots: np.ndarray


@dataclass
class PiecewiseLinearEncoder:
    """Map numeric values to fractional knot indices, and category codes to integer indices.

    Attributes
    ----------
    knots : list of arrays, one per numeric feature
        In increasing order. The first and last are extrapolation bounds, outside the training
        range, up to which a trend continues.
    scaled_knots : list of arrays of the same shapes
        The knots after robust scaling and soft clipping.
    category_counts : list of int
        The number of encoded categories of each categorical feature.
    """

    knots: list[np.ndarray]
    scaled_knots: list[np.ndarray]
    category_counts: list[int]

    @classmethod
    def fit(
        cls,
        numeric_features: np.ndarray,
        category_counts: list[int],
        n_bins: int,
    ) -> Self:
        """Compute about `n_bins` quantile knots per column, ignoring non-finite values.

        The distance from the training range to an extrapolation bound is the length of the
        column's central range or of its tail, whichever is longer.
        """
        features = [_compute_feature_knots(column, n_bins) for column in numeric_features.T]
        return cls(
            knots=[feature.knots for feature in features],
            scaled_knots=[feature.scaled_knots for feature in features],
            category_counts=[min(count, MAX_CATEGORIES) for count in category_counts],
        )

    @cached_property
    def limits(self) -> np.ndarray:
        """The lower bound, training range and upper bound, of shape (4, n_numeric_features)."""
        return np.reshape([knots[[0, 1, -2, -1]] for knots in self.knots], (-1, 4)).T

    @cached_property
    def _sorted_knots(self) -> SortedEdges:
        return SortedEdges(self.knots)

    def transform(
        self, numeric_features: np.ndarray, categorical_features: np.ndarray
    ) -> np.ndarray:
        """Return float32 indices of shape (n_rows, n_features), numeric features first.

        The fractional part of an index is the interpolation weight between two adjacent knots.
        A finite value is clipped to the extrapolation bounds, and an infinite one is masked.
        """
        n_numeric = len(self.knots)
        n_features = n_numeric + len(self.category_counts)
        encoded = np.empty((len(numeric_features), n_features), np.float32)
        self._sorted_knots.interpolate(
            numeric_features, encoded, FIRST_VALUE_INDEX, nan=MISSING_INDEX, infinity=MASKED_INDEX
        )
        if self.category_counts:
            encoded[:, n_numeric:] = encode_categories(categorical_features, self.category_counts)
        return encoded


def encode_categories(categorical_features: np.ndarray, category_counts: list[int]) -> np.ndarray:
    """Return the embedding index of each category code.

    The offset maps the unknown code (-2) to `MASKED_INDEX` and the missing code (-1) to
    `MISSING_INDEX`. Codes of at least `category_counts` also get `MISSING_INDEX`.
    """
    has_embedding = categorical_features < category_counts
    return np.where(has_embedding, categorical_features + FIRST_VALUE_INDEX, MISSING_INDEX)


def extrapolate_linearly(knots: np.ndarray, knot_values: np.ndarray) -> None:
    """Overwrite the first and last of `knot_values`, using the slope over the outer thirds."""
    n_segments = max((len(knots) - 3) // 3, 1)
    for bound, outer, inner in (0, 1, 1 + n_segments), (-1, -2, -2 - n_segments):
        interval = knots[outer] - knots[inner]
        if interval:
            ratio = min((knots[bound] - knots[outer]) / interval, _MAX_EXTRAPOLATION_RATIO)
            difference = knot_values[outer] - knot_values[inner]
            knot_values[bound] = knot_values[outer] + ratio * difference


def _compute_feature_knots(column: np.ndarray, n_bins: int) -> _FeatureKnots:
    value_counts = count_unique_values(column)
    values, counts = value_counts
    if len(values) < 2:
        return _FeatureKnots(np.array(CONSTANT_KNOTS), np.zeros(3))
    capped_counts = cap_counts(counts, n_bins)
    # One additional knot subdivides each outermost bin.
    quantiles = np.r_[0.25 / n_bins, 1 - 0.25 / n_bins, np.linspace(0, 1, n_bins + 1)]
    # The sample of a long column may omit its extremes.
    finite_values = column[np.isfinite(column)] if len(column) >= MAX_SAMPLE_ROWS else values
    minimum, maximum = round_range([finite_values.min(), finite_values.max()], value_counts)
    quantile_knots = compute_quantiles_from_counts(values, capped_counts, quantiles)
    is_interior = (quantile_knots > finite_values.min()) & (quantile_knots < finite_values.max())
    interior_knots = round_rare_values(quantile_knots[is_interior], value_counts)
    inner_knots = np.union1d(np.clip(interior_knots, minimum, maximum), [minimum, maximum])
    central_limits = compute_quantiles_from_counts(values, capped_counts, _CENTRAL_QUANTILES)
    lower, upper = round_range(central_limits, value_counts)
    central_range = upper - lower if upper > lower else maximum - minimum
    # New rows exceed the training range by more on the side of a long tail.
    lower_margin = max(central_range, lower - minimum)
    upper_margin = max(central_range, maximum - upper)
    knots = np.r_[minimum - lower_margin, inner_knots, maximum + upper_margin]

    median = compute_quantiles_from_counts(values, counts, np.array([0.5]))
    median = round_rare_values(median, value_counts)
    scale = central_range / _CENTRAL_RANGE_IN_SIGMAS
    scaled_knots = soft_clip((knots - median) / scale, _SOFT_CLIP_SIGMAS)
    extrapolate_linearly(knots, scaled_knots)
    return _FeatureKnots(knots, scaled_knots)
