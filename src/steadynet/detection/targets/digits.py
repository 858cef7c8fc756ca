"""The evidence for an error mechanism in the last digits of a target."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from steadynet.detection.errors.mechanisms import Mechanism, estimate_precision, is_multiple


@dataclass(frozen=True, kw_only=True)
class DigitModel:
    """How correct values are rounded.

    Attributes
    ----------
    precision : float
        The power of ten that they are multiples of, or 0 if they are not rounded.
    heaping : float
        The fraction that is rounded further, as asking prices are. Their zeros prove nothing.
    off_grid_fraction : float
        The fraction that is no multiple of `precision`.
    """

    precision: float = 0.0
    heaping: float = 0.0
    off_grid_fraction: float = 1.0

    @classmethod
    def fit(cls, correct_values: np.ndarray) -> Self:
        values = correct_values[correct_values != 0]
        precision = estimate_precision(values)
        if not precision:
            return cls()
        # Rounding grows with magnitude, so the largest values are the reference for the tail.
        large_values = values[np.abs(values) >= np.quantile(np.abs(values), 0.75)]
        round_fraction = is_multiple(large_values, 10 * precision).mean()
        n_off_grid = np.count_nonzero(~is_multiple(values, precision))
        return cls(
            precision=precision,
            heaping=float(max(round_fraction - 0.1, 0) / 0.9),
            off_grid_fraction=(n_off_grid + 1) / (len(values) + 1),
        )

    def compute_likelihood_ratios(
        self, values: np.ndarray, mechanism: Mechanism, fidelity: float
    ) -> np.ndarray:
        """Compare the digits of `values` under `mechanism` with those of a correct value.

        `fidelity` is the probability that the mechanism was applied to a value that was already
        rounded, so that undoing it gives a multiple of `precision`.
        """
        if not self.precision or not fidelity:
            return np.ones(len(values))
        factor = abs(mechanism.factor)
        on_grid_ratio = 1 / (self.heaping + (1 - self.heaping) / factor)
        is_on_grid = is_multiple(values, self.precision)
        ratios = np.where(is_on_grid, on_grid_ratio, 1 / self.off_grid_fraction)
        true_values = mechanism.undo(values)
        is_restored = is_multiple(true_values, self.precision)
        if factor > 1:
            # Even if it is rounded again, the result reaches only one in `factor` grid points.
            steps = true_values / self.precision
            is_restored |= is_on_grid & (np.abs(steps - np.rint(steps)) < 0.5 / factor)
        if max(factor, 1 / factor) % 1 > 1e-6:
            # A conversion leaves the grid, and its factor is often approximate, so that undoing
            # it restores no multiple.
            is_restored |= ~is_on_grid
            # It is a multiple of 10 * precision only at random, unlike a heaped correct value.
            is_heaped = is_multiple(values, 10 * self.precision)
            ratios = np.where(is_heaped, ratios / (1 + 9 * self.heaping), ratios)
        return 1 - fidelity + fidelity * ratios * is_restored
