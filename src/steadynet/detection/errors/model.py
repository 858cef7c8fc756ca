"""The probability that an unusual cell is an error, and the mechanism that would explain it.

The cell detector gives the odds that a cell is not what its row predicts. Those odds are divided
here between the error mechanisms and an unexplained remainder, of which only a fraction, often
zero, is erroneous. ONNX export calls `explain_cells` and `compute_error_log_odds` on symbolic
tensors.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steadynet.detection.errors.densities import CellDensities, NumericCells, gather
from steadynet.detection.errors.mechanisms import is_multiple

# Log odds are clipped to this magnitude, which an isolated value reaches.
MAX_LOG_ODDS = 60.0
# The likelihood ratio of a value that lacks the trailing zeros that a mechanism leaves.
_MISSING_ZEROS_RATIO = 0.001
# Dividing a rounded value loses digits. With fewer steps of its precision, too little remains.
_MIN_DIVIDED_STEPS = 2.5
# The predicted 99% interval, in scales. An isolated value must lie outside it.
INTERVAL_HALF_WIDTH = 4.0
# Unseen sentinel values, which are errors far outside the supported range.
_NINES = np.array([sign * (10.0**digits - 1) for sign in (-1, 1) for digits in range(3, 10)])


class Explanations(NamedTuple):
    """The evidence for the mechanisms in some cells. Each field has shape (n_cells, 1).

    Attributes
    ----------
    ratio
        The weighted likelihood of all mechanisms, relative to the outlier distribution's.
    mechanism, corrected
        The most probable mechanism, and the value with that mechanism undone.
    probability
        The probability of `mechanism`, given that the cell is an outlier.
    is_above
        Whether the value is above its prediction.
    is_isolated
        Whether the value is far beyond any tail, or an unseen sentinel value.
    """

    ratio: Any
    mechanism: Any
    corrected: Any
    probability: Any
    is_above: Any
    is_isolated: Any


@dataclass(frozen=True, kw_only=True)
class ErrorModel:
    """The error mechanisms of each feature, and the erroneous fraction of its other outliers.

    Attributes
    ----------
    factors, offsets : arrays of shape (n_mechanisms,)
        The parameters of each `Mechanism`.
    mechanism_weights : array of shape (n_numeric_features, n_mechanisms + 1)
        The prior probability of each mechanism in an outlier. The last one is a swap.
    extreme_weights : array of the same shape
        Lower bounds on those weights for a value outside `supported_range`, if it is isolated or
        its predicted scale is below `max_verified_scale`.
    swap_partners : int array of shape (n_numeric_features,)
        The feature that each feature is swapped with.
    precisions : array of shape (n_numeric_features,)
        The power of ten that each feature is rounded to, or 0.
    digit_ratios : array of shape (n_numeric_features, n_mechanisms)
        The likelihood ratio of the trailing zeros or extra decimals that a mechanism leaves, or 1.
    error_fractions : array of shape (2, n_features)
        The erroneous fraction of the outliers that no mechanism explains, below and above their
        predictions. A categorical feature uses the first.
    supported_range, isolation_limits : arrays of shape (2, n_numeric_features)
    """

    factors: np.ndarray
    offsets: np.ndarray
    mechanism_weights: np.ndarray
    extreme_weights: np.ndarray
    max_verified_scale: float
    swap_partners: np.ndarray
    precisions: np.ndarray
    digit_ratios: np.ndarray
    error_fractions: np.ndarray
    supported_range: np.ndarray
    isolation_limits: np.ndarray

    @cached_property
    def unexplained_weights(self) -> np.ndarray:
        """The prior probability that no mechanism causes an outlier, of shape (n_features,)."""
        weights = np.ones(self.error_fractions.shape[1])
        # Another feature's mechanisms, or new ones, can occur in new rows.
        weights[: len(self.precisions)] = np.maximum(1 - self.mechanism_weights.sum(axis=1), 0.3)
        return weights

    @cached_property
    def has_errors(self) -> np.ndarray:
        """Whether a value inside `supported_range` can be an error, of shape (n_features,)."""
        has_errors = self.error_fractions.max(axis=0) > 0
        has_errors[: len(self.precisions)] |= self.mechanism_weights.any(axis=1)
        return has_errors

    @cached_property
    def _active_mechanisms(self) -> np.ndarray:
        """The mechanisms with a weight in some feature, and the first one, without the swap."""
        is_active = (self.mechanism_weights + self.extreme_weights)[:, :-1].any(axis=0)
        is_active[0] = True
        return np.flatnonzero(is_active)

    def flag_unsupported(self, numeric_features: Any) -> Any:
        """Return a mask of the values outside `supported_range`."""
        lower, upper = self.supported_range
        return (numeric_features < lower) | (numeric_features > upper)

    def compute_mechanism_ratios(
        self, densities: CellDensities, cells: NumericCells, factors: np.ndarray, offsets: Any
    ) -> Any:
        """Return each mechanism's likelihood over the outlier distribution's, without digits."""
        density = densities.compute_inlier_density(cells, (cells.values - offsets) / factors)
        ratios = density / np.abs(factors) / densities.compute_outlier_density(cells)
        precisions = gather(self.precisions, cells.feature_indices)
        min_magnitudes = np.where(np.abs(factors) < 1, _MIN_DIVIDED_STEPS, 0.0)
        # This also excludes 0, which no factor changes.
        return np.where(np.abs(cells.values) > min_magnitudes * precisions, ratios, 0.0)

    def compute_digit_ratios(self, cells: NumericCells, mechanisms: np.ndarray) -> Any:
        """Return the likelihood ratio of each value's last digits under each mechanism."""
        ratios = gather(self.digit_ratios[:, mechanisms], cells.feature_indices[:, 0])
        precisions = gather(
            np.where(self.precisions > 0, self.precisions, 1), cells.feature_indices
        )
        factors = self.factors[mechanisms]
        has_digits = is_multiple(cells.values, precisions * factors)
        # A divided value may have been rounded again, and then has no extra decimals.
        has_digits = has_digits & ((factors > 1) | ~is_multiple(cells.values, precisions))
        other_ratios = np.where(factors > 1, _MISSING_ZEROS_RATIO, 1.0)
        return np.where(has_digits | (ratios == 1), ratios, other_ratios)

    def explain_cells(
        self,
        densities: CellDensities,
        cells: NumericCells,
        partners: NumericCells,
        prior_log_odds: np.ndarray,
    ) -> Explanations:
        """Weigh the mechanisms in `cells`, whose `swap_partners` in their rows are `partners`."""
        mechanisms = self._active_mechanisms
        factors = self.factors[mechanisms]
        offsets = self.offsets[mechanisms]
        ratios = self.compute_mechanism_ratios(densities, cells, factors, offsets)
        ratios = ratios * self.compute_digit_ratios(cells, mechanisms)
        corrected = (cells.values - offsets) / factors
        if self.mechanism_weights[:, -1].any():
            swap_ratios = compute_swap_ratios(densities, cells, partners, prior_log_odds)
            ratios = np.hstack([ratios, swap_ratios])
            corrected = np.hstack([corrected, partners.values])
            mechanisms = np.r_[mechanisms, len(self.factors)]

        residuals = densities.compute_residuals(cells)
        is_isolated = self._flag_isolated(cells, residuals)
        is_verifiable = _flag_outside(cells, self.supported_range) & (
            cells.scale < self.max_verified_scale
        )
        feature_indices = cells.feature_indices[:, 0]
        weights = gather(self.mechanism_weights[:, mechanisms], feature_indices)
        min_weights = gather(self.extreme_weights[:, mechanisms], feature_indices)
        weights = np.where(is_isolated | is_verifiable, np.maximum(weights, min_weights), weights)
        ratios = ratios * weights
        total_ratio = ratios.sum(axis=1, keepdims=True)
        best_indices = ratios.argmax(axis=1, keepdims=True)
        normalizer = total_ratio + gather(self.unexplained_weights, cells.feature_indices)
        return Explanations(
            ratio=total_ratio,
            mechanism=gather(mechanisms, best_indices),
            corrected=np.take_along_axis(corrected, best_indices, 1),
            probability=ratios.max(axis=1, keepdims=True) / normalizer,
            is_above=residuals > 0,
            is_isolated=is_isolated,
        )

    def compute_outlier_odds(self, log_odds: Any, ratio: Any, feature_indices: Any) -> Any:
        """Return the detector's outlier odds, updated by the `Explanations.ratio` of each cell."""
        odds = np.exp(np.minimum(log_odds, MAX_LOG_ODDS), dtype=np.float64)
        return odds * (ratio + gather(self.unexplained_weights, feature_indices))

    def compute_error_log_odds(
        self, log_odds: Any, ratio: Any, is_above: Any, feature_indices: Any
    ) -> Any:
        """Return the log odds that each cell is an error, and not typical or a real outlier."""
        odds = np.exp(np.minimum(log_odds, MAX_LOG_ODDS), dtype=np.float64)
        unexplained_odds = odds * gather(self.unexplained_weights, feature_indices)
        fractions_below, fractions_above = self.error_fractions[:, feature_indices]
        error_fractions: Any = np.where(is_above, fractions_above, fractions_below)
        error_odds = odds * ratio + unexplained_odds * error_fractions
        error_odds = error_odds / (1 + unexplained_odds * (1 - error_fractions))
        return np.log(error_odds + np.exp(-MAX_LOG_ODDS))

    def _flag_isolated(self, cells: NumericCells, residuals: Any) -> Any:
        is_nines = np.abs(cells.values - _NINES) <= 1e-7 * np.abs(_NINES)
        is_sentinel = is_nines.astype(np.float32).max(axis=1, keepdims=True) > 0
        lower, upper = self.supported_range
        is_sentinel &= _flag_outside(
            cells, np.array([np.minimum(2 * lower, 0), np.maximum(2 * upper, 0)])
        )
        is_unpredicted = np.abs(residuals) > INTERVAL_HALF_WIDTH
        return is_sentinel | (_flag_outside(cells, self.isolation_limits) & is_unpredicted)


def compute_swap_ratios(
    densities: CellDensities,
    cells: NumericCells,
    partners: NumericCells,
    prior_log_odds: np.ndarray,
) -> Any:
    """Return the likelihood that `cells` and `partners` were exchanged, over that of an outlier."""
    swapped_density = densities.compute_inlier_density(cells, partners.values)
    swapped_density = swapped_density / densities.compute_outlier_density(cells)
    prior_odds = gather(np.exp(prior_log_odds), partners.feature_indices)
    partner_density = densities.compute_inlier_density(partners, partners.values)
    partner_density = partner_density + prior_odds * densities.compute_outlier_density(partners)
    ratios = swapped_density * densities.compute_inlier_density(partners, cells.values)
    # The comparison is false for a missing partner too.
    return np.where(np.abs(cells.values - partners.values) > 0, ratios / partner_density, 0.0)


def _flag_outside(cells: NumericCells, limits: np.ndarray) -> Any:
    is_below = cells.values < gather(limits[0], cells.feature_indices)
    return is_below | (cells.values > gather(limits[1], cells.feature_indices))
