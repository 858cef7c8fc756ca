"""The fitted detector of wrong numeric targets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadynet.detection.distributions import FeatureDistributions
from steadynet.detection.errors.mechanisms import Mechanism
from steadynet.detection.targets.densities import TargetDensities
from steadynet.detection.targets.digits import DigitModel
from steadynet.engine.network import Network
from steadynet.preprocessing.value_counts import MAX_MAGNITUDE

# Keeps log odds finite.
_MIN_PROBABILITY = 1e-300


@dataclass(frozen=True, kw_only=True)
class MechanismComponent:
    """A mixture component for the error ``recorded = factor * true + offset``.

    `prior_odds` is its weight relative to the bulk's. `DigitModel` explains `fidelity`.
    """

    factor: float
    offset: float
    prior_odds: float
    fidelity: float

    @property
    def mechanism(self) -> Mechanism:
        return Mechanism("", self.factor, self.offset)


class TargetPosterior(NamedTuple):
    """The probabilities of what each target is. They sum to 1, or are NaN for a missing target.

    Attributes
    ----------
    bulk, real_tail : ndarray of shape (n_rows,)
        A correct value that the inputs predict, and one that they do not.
    uncorrectable : ndarray of shape (n_rows,)
        An error whose true value is unknown.
    mechanisms : ndarray of shape (n_components, n_rows)
    """

    bulk: np.ndarray
    real_tail: np.ndarray
    uncorrectable: np.ndarray
    mechanisms: np.ndarray

    @property
    def error_probabilities(self) -> np.ndarray:
        return self.uncorrectable + self.mechanisms.sum(axis=0)

    @property
    def error_log_odds(self) -> np.ndarray:
        return _compute_log_ratio(self.error_probabilities, self.bulk + self.real_tail)

    @property
    def outlier_log_odds(self) -> np.ndarray:
        """The log odds that a target is an error or belongs to the real tail."""
        return _compute_log_ratio(self.error_probabilities + self.real_tail, self.bulk)


@dataclass(frozen=True, kw_only=True)
class TargetOutlierDetector:
    """A mixture of the predicted bulk, of error mechanisms and of unexplained outliers.

    Attributes
    ----------
    distributions : FeatureDistributions
        Has one feature, the target.
    network : Network
        Predicts the bulk from the model's encoded inputs.
    prior_log_odds : array of shape (1,)
        The weight of the unexplained outliers relative to the bulk's.
    unexplained_error_fraction : float
        The fraction of the unexplained outliers that are errors. The others are the real tail.
    components : list of MechanismComponent
    digits : DigitModel
    plausible_range : tuple of two floats
        An unexplained outlier beyond it is an error.
    sentinel_values : tuple of float
    """

    distributions: FeatureDistributions
    network: Network
    prior_log_odds: np.ndarray
    unexplained_error_fraction: float
    components: list[MechanismComponent]
    digits: DigitModel
    plausible_range: tuple[float, float] = (-np.inf, np.inf)
    sentinel_values: tuple[float, ...] = ()

    def flag_targets(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return a mask of the errors in `y`, given the `outputs` of `network` for its rows."""
        is_error = self.compute_posterior(outputs, y).error_log_odds > 0
        return is_error | np.isin(y, self.sentinel_values)

    def compute_posterior(self, outputs: np.ndarray, y: np.ndarray) -> TargetPosterior:
        """Score each target independently of the others."""
        y = np.clip(y, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        densities = TargetDensities(self.distributions, outputs)
        bulk = densities.compute_outlier_ratios(y)
        unexplained = np.exp(float(self.prior_log_odds[0]))
        mechanisms = np.empty((len(self.components), len(y)))
        for likelihoods, component in zip(mechanisms, self.components, strict=True):
            mechanism = component.mechanism
            likelihoods[:] = densities.compute_mechanism_ratios(y, mechanism, unexplained)
            likelihoods *= component.prior_odds
            likelihoods *= self.digits.compute_likelihood_ratios(y, mechanism, component.fidelity)
        total = bulk + unexplained + mechanisms.sum(axis=0)
        lower, upper = self.plausible_range
        error_fractions = np.where((y < lower) | (y > upper), 1, self.unexplained_error_fraction)
        return TargetPosterior(
            bulk=bulk / total,
            real_tail=(1 - error_fractions) * unexplained / total,
            uncorrectable=error_fractions * unexplained / total,
            mechanisms=mechanisms / total,
        )


def _compute_log_ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return np.log(numerators + _MIN_PROBABILITY) - np.log(denominators + _MIN_PROBABILITY)
