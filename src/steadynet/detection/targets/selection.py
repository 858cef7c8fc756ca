"""The test of which error mechanisms occur in a target.

A mechanism must explain the outliers better than a free real tail does. Its errors are a copy of
the bulk at exactly its factor, often with telling digits; a real tail has no reason to be one.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from steadynet.detection.errors.mechanisms import (
    COMMON_MECHANISMS,
    MECHANISMS,
    UNIT_MECHANISMS,
    Mechanism,
)
from steadynet.detection.errors.mixture import MixtureFit, fit_mixture_weights
from steadynet.detection.targets.densities import TargetDensities
from steadynet.detection.targets.digits import DigitModel

# The bulk is a mixture over these factors on the predicted scale, which errors inflate.
_SCALE_FACTORS = (1.0, 0.55, 0.25, 1.8)
# The real tail is a mixture of log-normal kernels at these log ratios to the predicted median.
_TAIL_LOG_RATIOS = np.outer([-1, 1], [0.15, 0.35, 0.7, 1.1, 1.6, 2.3, 3.1, 4.2, 5.5, 7.0]).ravel()
# A kernel is wider than the bulk, and its width grows with its log ratio up to a limit.
_TAIL_SCALE_FACTOR = 2.0
_TAIL_RELATIVE_WIDTH = 0.35
_MAX_TAIL_WIDTH = 0.8
# The values of `fidelity` that are tried: telling digits, and none.
_DIGIT_FIDELITIES = (0.98, 0.0)
# The required gain in log likelihood, in nats. Unit conversions are more numerous and less common.
_MIN_COMMON_GAIN = 7.0
_MIN_UNIT_GAIN = 12.0
# On a large table, any misfit of the bulk gives some gain, so the requirement grows with the
# number of errors.
_MIN_GAIN_PER_ERROR = 0.05
# The mean posterior probability of a mechanism's own errors. Below it, they overlap the bulk.
_MIN_COMMON_SEPARATION = 0.55
_MIN_UNIT_SEPARATION = 0.72
_MAX_ERROR_FRACTION = 0.45
# Sentinel values in this fraction of the rows show that the column was not validated. A common
# mechanism is then more probable, and needs only this gain and separation.
_MIN_SENTINEL_FRACTION = 0.003
_MIN_UNVALIDATED_GAIN = 3.5
_MIN_UNVALIDATED_SEPARATION = 0.35
# Candidates are ranked by their gain at these weights, with the rest of the mixture fixed.
_SCREENING_WEIGHTS = np.array([0.0005, 0.003, 0.015, 0.06, 0.2])
_MIN_SCREENING_GAIN = 2.0
_MAX_REJECTIONS = 3
# An alternative is a real cluster near the mechanism: shifted by these multiples of the bulk's
# scale, and wider or narrower. It wins with this advantage in nats, in total and per error.
_ALTERNATIVE_SHIFTS = (-1.5, -0.7, 0.0, 0.7, 1.5)
_ALTERNATIVE_SCALE_FACTORS = (0.4, 1.0, 2.2)
_MAX_ALTERNATIVE_ADVANTAGE = 4.0
_MAX_ALTERNATIVE_ADVANTAGE_PER_ERROR = 0.04
# A real cluster is rarely near a power of ten, so its alternative also needs this share of the
# gain.
_MAX_ALTERNATIVE_RELATIVE_ADVANTAGE = 0.15


class Hypothesis(NamedTuple):
    """A mechanism, and the `fidelity` of `DigitModel.compute_likelihood_ratios`."""

    mechanism: Mechanism
    fidelity: float


class _Requirements(NamedTuple):
    gain: float
    separation: float


@dataclass(frozen=True, kw_only=True)
class TargetSample:
    """Observed targets with their out-of-fold distributions, and weights that sum to a count.

    `corrected` are the targets that the distributions were fitted to.
    """

    y: np.ndarray
    corrected: np.ndarray
    weights: np.ndarray
    densities: TargetDensities
    digits: DigitModel
    sentinel_fraction: float


def select_mechanisms(sample: TargetSample, *, is_final: bool) -> list[Hypothesis]:
    """Add mechanisms to the mixture of the bulk and a real tail while they improve it.

    Errors bias and widen the predicted distributions, so the tests of separation and of alternative
    clusters are made only with `is_final`, after the targets have been corrected.
    """
    test = _MixtureTest(sample)
    candidates = {}
    for mechanism in MECHANISMS:
        ratios = test.compute_copy(mechanism)
        for fidelity in _DIGIT_FIDELITIES if sample.digits.precision else (0.0,):
            digit_ratios = sample.digits.compute_likelihood_ratios(sample.y, mechanism, fidelity)
            candidates[Hypothesis(mechanism, fidelity)] = ratios * digit_ratios

    selected: list[Hypothesis] = []
    n_rejections = 0
    while n_rejections < _MAX_REJECTIONS:
        gains = {key: test.screen_component(ratios) for key, ratios in candidates.items()}
        candidates = {
            key: ratios for key, ratios in candidates.items() if gains[key] > _MIN_SCREENING_GAIN
        }
        if not candidates:
            break
        best = max(
            candidates, key=lambda key: gains[key] - _get_requirements(key.mechanism, sample).gain
        )
        if test.try_component(best.mechanism, candidates.pop(best), is_final):
            selected.append(best)
            # A column has at most one unit conversion.
            excluded = UNIT_MECHANISMS if best.mechanism in UNIT_MECHANISMS else (best.mechanism,)
            candidates = {
                key: ratios for key, ratios in candidates.items() if key.mechanism not in excluded
            }
        else:
            n_rejections += 1
    return selected


def _get_requirements(mechanism: Mechanism, sample: TargetSample) -> _Requirements:
    if mechanism not in COMMON_MECHANISMS:
        return _Requirements(_MIN_UNIT_GAIN, _MIN_UNIT_SEPARATION)
    if sample.sentinel_fraction >= _MIN_SENTINEL_FRACTION:
        return _Requirements(_MIN_UNVALIDATED_GAIN, _MIN_UNVALIDATED_SEPARATION)
    return _Requirements(_MIN_COMMON_GAIN, _MIN_COMMON_SEPARATION)


class _MixtureTest:
    """A growing mixture. Each likelihood is relative to that of the outlier distribution."""

    def __init__(self, sample: TargetSample) -> None:
        self.sample = sample
        # The real distribution is that of the corrected targets. Before any correction its tail
        # includes the errors, so only its bulk is copied.
        real_weights = self._fit(self._compute_real_components(sample.corrected)).weights
        self.has_corrections = bool(np.any(sample.corrected != sample.y))
        n_bulk = len(_SCALE_FACTORS)
        bulk_weights = real_weights[:n_bulk] / max(real_weights[:n_bulk].sum(), 1e-12)
        self.copy_weights = real_weights if self.has_corrections else bulk_weights
        components = self._compute_real_components(sample.y)
        self.components = [bulk_weights @ components[:n_bulk], *components[n_bulk:]]
        self._update_mixture(self._fit(self.components))

    def compute_copy(self, mechanism: Mechanism, scale_factor: float = 1.0) -> np.ndarray:
        """Return the likelihoods of the targets if `mechanism` was applied to real values."""
        y = self.sample.y
        components = self._compute_real_components(
            mechanism.undo(y), scale_factor, include_tail=self.has_corrections
        )
        return self.copy_weights @ components * self.sample.densities.compute_jacobian(y, mechanism)

    def _compute_real_components(
        self, values: np.ndarray, scale_factor: float = 1.0, *, include_tail: bool = True
    ) -> list[np.ndarray]:
        bulk = [
            self.sample.densities.widen(scale_factor * factor).compute_outlier_ratios(values)
            for factor in _SCALE_FACTORS
        ]
        if not include_tail:
            return bulk
        return [*bulk, np.ones(len(values)), *self._compute_tail_kernels(values)]

    def screen_component(self, component: np.ndarray) -> float:
        """Return a lower bound on the gain in log likelihood from adding `component`."""
        changes = np.multiply.outer(_SCREENING_WEIGHTS, component / self.mixture - 1)
        return float(np.max(np.log1p(changes) @ self.sample.weights))

    def try_component(self, mechanism: Mechanism, component: np.ndarray, is_final: bool) -> bool:
        """Add `component` to the mixture if it passes all tests, and return whether it did."""
        weights = self.sample.weights
        components = [*self.components, component]
        fit = self._fit(components)
        posteriors = fit.weights[-1] * component / (fit.weights @ components)
        n_errors = weights @ posteriors
        gain = fit.log_likelihood - self.log_likelihood
        required = _get_requirements(mechanism, self.sample)
        if (
            gain < required.gain + _MIN_GAIN_PER_ERROR * n_errors
            or fit.weights[-1] > _MAX_ERROR_FRACTION
        ):
            return False
        if is_final:
            if weights @ posteriors**2 < required.separation * n_errors:
                return False
            advantage = self._fit_best_alternative(mechanism).log_likelihood - fit.log_likelihood
            tolerance = _MAX_ALTERNATIVE_ADVANTAGE + _MAX_ALTERNATIVE_ADVANTAGE_PER_ERROR * n_errors
            if mechanism in COMMON_MECHANISMS:
                tolerance += _MAX_ALTERNATIVE_RELATIVE_ADVANTAGE * gain
            if advantage > tolerance:
                return False
        self.components = components
        self._update_mixture(fit)
        return True

    def _fit_best_alternative(self, mechanism: Mechanism) -> MixtureFit:
        relative_scale = np.median(self.sample.densities.bulk.relative_scales)
        alternatives = (
            self.compute_copy(
                mechanism._replace(factor=mechanism.factor * np.exp(shift * relative_scale)),
                scale_factor,
            )
            for shift, scale_factor in product(_ALTERNATIVE_SHIFTS, _ALTERNATIVE_SCALE_FACTORS)
        )
        return self._fit([*self.components, max(alternatives, key=self.screen_component)])

    def _fit(self, components: list[np.ndarray]) -> MixtureFit:
        return fit_mixture_weights(np.array(components).T, self.sample.weights)

    def _update_mixture(self, fit: MixtureFit) -> None:
        self.log_likelihood = fit.log_likelihood
        self.mixture = fit.weights @ self.components

    def _compute_tail_kernels(self, y: np.ndarray) -> np.ndarray:
        medians, relative_scales = self.sample.densities.bulk
        rows = np.sign(y) * np.sign(medians) > 0
        log_ratios = np.log(np.abs(y[rows])) - np.log(np.abs(medians[rows]))
        centers = _TAIL_LOG_RATIOS[:, None]
        min_widths = np.minimum(_TAIL_RELATIVE_WIDTH * np.abs(centers), _MAX_TAIL_WIDTH)
        widths = np.hypot(min_widths, _TAIL_SCALE_FACTOR * relative_scales[rows])
        log_densities = np.exp(-(((log_ratios - centers) / widths) ** 2) / 2)
        log_densities /= np.sqrt(2 * np.pi) * widths
        outlier_densities = self.sample.densities.compute_outlier_density(y[rows])
        kernels = np.zeros((len(centers), len(y)))
        kernels[:, rows] = log_densities / np.abs(y[rows]) / outlier_densities
        return kernels
