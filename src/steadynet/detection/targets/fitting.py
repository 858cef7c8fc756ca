"""Fitting of the target detector: predict, find the error mechanisms, correct, and repeat."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadynet.detection.contamination import MIN_CONTAMINATION
from steadynet.detection.distributions import CellDistributions, FeatureDistributions
from steadynet.detection.errors.mechanisms import COMMON_MECHANISMS, MECHANISMS, NO_MECHANISM
from steadynet.detection.errors.mixture import fit_mixture_weights
from steadynet.detection.targets.densities import TargetDensities, digitize_target
from steadynet.detection.targets.detector import (
    MechanismComponent,
    TargetOutlierDetector,
    TargetPosterior,
)
from steadynet.detection.targets.digits import DigitModel
from steadynet.detection.targets.isolation import find_plausible_range
from steadynet.detection.targets.network import (
    DetectionProblem,
    TargetNetworks,
    fit_target_networks,
)
from steadynet.detection.targets.selection import Hypothesis, TargetSample, select_mechanisms
from steadynet.detection.targets.systematic_groups import unflag_systematic_groups
from steadynet.utils.splitting import sample_rows

MAX_PASSES = 6
# The passes stop when fewer than this fraction of the corrections, and of the spread, change.
_CONVERGED_FRACTION = 0.06
_MAX_SAMPLE_ROWS = 12_000
# Fewer errors than this fraction do not bias the network, so they need no second pass.
_MIN_REFIT_FRACTION = 0.005
# Targets within this log ratio of their predicted median show how correct values are rounded.
_MAX_BULK_LOG_RATIO = 0.4
# A common mechanism that was not selected can still explain a lone value. Its prior is this many
# rows, in a table of at most this size.
_LONE_ERROR_COUNT = 0.03
_LONE_ERROR_MAX_ROWS = 5000
_LONE_ERROR_FIDELITY = 0.8
# A real tail rarely mirrors the bulk, so a lone lost sign needs less evidence.
_LONE_SIGN_FACTOR = 10
# The unexplained errors for each explained one. Several kinds of error point to careless entry,
# which also leaves errors of no known kind. The most frequent kind may be one systematic fault.
_UNEXPLAINED_PER_MAIN_ERROR = 0.01
_UNEXPLAINED_PER_OTHER_ERROR = 4.0
# A target that may be off by the factor of a frequent mechanism costs more to keep than to drop.
# Above these prior odds, the odds of that doubt are multiplied by this cost.
_FREQUENT_ODDS = 0.05
_AMBIGUITY_COST = 4.0
# Once this fraction of the targets is corrected, a pass clips this fraction of each tail.
_FREQUENT_FRACTION = 0.05
_CLIPPED_FRACTION = 0.003
# The outlier probability of the targets of a small group with a real effect.
_SYSTEMATIC_OUTLIER_PROBABILITY = 0.02


@dataclass(frozen=True, kw_only=True)
class TargetDetectorFit:
    """A detector for new rows, and the out-of-fold results for the training targets `y`.

    `predicted` has shape (n_rows, 1), in the normal scores of `detector.distributions`.
    """

    detector: TargetOutlierDetector
    y: np.ndarray
    posterior: TargetPosterior
    predicted: CellDistributions

    @cached_property
    def is_error(self) -> np.ndarray:
        return self.posterior.error_log_odds > 0

    @cached_property
    def mechanism_indices(self) -> np.ndarray:
        """The index into `MECHANISMS` of what explains each target, or `NO_MECHANISM`."""
        keys = [(mechanism.factor, mechanism.offset) for mechanism in MECHANISMS]
        indices = np.full(len(self.y), NO_MECHANISM, np.int8)
        for component, probabilities in self._iterate_components():
            indices[probabilities > 0.5] = keys.index((component.factor, component.offset))
        return indices

    @cached_property
    def corrected(self) -> np.ndarray:
        """The targets, with a mechanism undone wherever it is the probable explanation."""
        corrected = self.y.copy()
        for component, probabilities in self._iterate_components():
            rows = probabilities > 0.5
            corrected[rows] = component.mechanism.undo(self.y[rows])
        return corrected

    @property
    def discard_probabilities(self) -> np.ndarray:
        """The probability that each of `corrected` is still wrong, weighted by its cost."""
        most_probable = self.posterior.mechanisms.max(axis=0, initial=0)
        wrong = np.where(most_probable > 0.5, 1 - most_probable, self.posterior.error_probabilities)
        is_frequent = [item.prior_odds > _FREQUENT_ODDS for item in self.detector.components]
        frequent = self.posterior.mechanisms[is_frequent].sum(axis=0)
        weighted = wrong + (_AMBIGUITY_COST - 1) * np.minimum(frequent, 1 - frequent)
        return weighted / (1 - wrong + weighted)

    def _iterate_components(self) -> "zip[tuple[MechanismComponent, np.ndarray]]":
        return zip(self.detector.components, self.posterior.mechanisms, strict=True)


def fit_target_detector(
    problem: DetectionProblem,
    y: np.ndarray,
    *,
    sentinel_fraction: float = 0.0,
    previous_fit: TargetDetectorFit | None = None,
) -> TargetDetectorFit:
    """Fit a detector to the numeric targets `y`, and score them out of fold.

    Parameters
    ----------
    problem : DetectionProblem
    y : float64 ndarray of shape (n_rows,)
        NaN for a missing target or a sentinel value.
    sentinel_fraction : float
        The fraction of the targets that were sentinel values. They count as explained errors.
    previous_fit : TargetDetectorFit, optional
        If given, one pass is made, starting from its corrections.
    """
    if previous_fit is not None:
        last_pass = _DetectionPass(problem, y, previous_fit.corrected, sentinel_fraction)
        return last_pass.score_targets(last_pass.select_mechanisms(is_final=True))

    first_pass = current_pass = _DetectionPass(problem, y, y, sentinel_fraction)
    for _ in range(MAX_PASSES - 1):
        hypotheses = current_pass.select_mechanisms(is_final=False)
        if not hypotheses:
            return first_pass.score_targets([])
        corrected = current_pass.score_targets(hypotheses).corrected
        n_changed = np.count_nonzero(np.abs(corrected - current_pass.corrected) > 0)
        n_corrected = np.count_nonzero(np.abs(corrected - y) > 0)
        max_changed = max(_CONVERGED_FRACTION * n_corrected, _MIN_REFIT_FRACTION * len(y))
        # Even a few frequent errors that remain can dominate the spread.
        is_spread_stable = n_corrected < _FREQUENT_FRACTION * len(y) or (
            np.nanstd(corrected) >= (1 - _CONVERGED_FRACTION) * np.nanstd(current_pass.corrected)
        )
        if n_changed <= max_changed and is_spread_stable:
            break
        current_pass = _DetectionPass(problem, y, corrected, sentinel_fraction)
    hypotheses = current_pass.select_mechanisms(is_final=True)
    return (current_pass if hypotheses else first_pass).score_targets(hypotheses)


def fit_target_distributions(y: np.ndarray) -> FeatureDistributions:
    """Return the marginal distribution of the numeric target `y`."""
    return FeatureDistributions.fit(y[:, None], np.empty((len(y), 0), np.int32), [])


def _clip_remaining_errors(y: np.ndarray, corrected: np.ndarray) -> np.ndarray:
    """Clip the few most extreme of `corrected`, if many targets were corrected.

    An error that a pass has missed would otherwise stretch the distribution, and so explain itself.
    """
    if np.mean(np.abs(corrected - y) > 0) < _FREQUENT_FRACTION:
        return corrected
    limits = np.nanquantile(corrected, [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION], method="nearest")
    return np.clip(corrected, *limits)


class _DetectionPass:
    """Networks that are trained on `corrected` targets, and the mixture that they imply for `y`."""

    def __init__(
        self,
        problem: DetectionProblem,
        y: np.ndarray,
        corrected: np.ndarray,
        sentinel_fraction: float,
    ) -> None:
        self.problem = problem
        self.y = y
        self.corrected = corrected
        self.sentinel_fraction = sentinel_fraction
        training_targets = _clip_remaining_errors(y, corrected)
        distributions = fit_target_distributions(training_targets)
        bin_indices = digitize_target(distributions, training_targets)
        self.networks: TargetNetworks = fit_target_networks(problem, distributions, bin_indices)
        self.densities = TargetDensities(distributions, self.networks.outputs)
        self.sample = self._draw_sample()

    def select_mechanisms(self, *, is_final: bool) -> list[Hypothesis]:
        if not len(self.densities.distributions.numeric_bins[0].bin_edges):
            return []
        return select_mechanisms(self.sample, is_final=is_final)

    def score_targets(self, hypotheses: list[Hypothesis]) -> TargetDetectorFit:
        """Fit the mixture with the mechanisms of `hypotheses`, and apply it to all rows."""
        fit = self._apply_detector(self._fit_mixture(hypotheses))
        # The predictable targets and the groups with a real effect are never isolated.
        is_outlier = fit.posterior.outlier_log_odds > 0
        values = fit.corrected
        lower, upper = find_plausible_range(values[~np.isnan(values)])
        predictable_values = values[~is_outlier & ~np.isnan(values)]
        if np.any(predictable_values < lower):
            lower = -np.inf
        if np.any(predictable_values > upper):
            upper = np.inf
        detector = replace(fit.detector, plausible_range=(float(lower), float(upper)))
        if np.any((self.y < lower) | (self.y > upper)):
            return self._apply_detector(detector)
        return replace(fit, detector=detector)

    def _draw_sample(self) -> TargetSample:
        rows = np.flatnonzero(~np.isnan(self.y))
        rows = rows[sample_rows(len(rows), _MAX_SAMPLE_ROWS)]
        y = self.y[rows]
        densities = self.densities.select_rows(rows)
        sample_weight = self.problem.sample_weight
        weights = np.ones(len(rows)) if sample_weight is None else sample_weight[rows]
        medians = densities.bulk.medians
        is_bulk = np.abs(y - medians) <= _MAX_BULK_LOG_RATIO * np.abs(y + medians) / 2
        return TargetSample(
            y=y,
            corrected=self.corrected[rows],
            # The weights sum to the effective sample size, so that they do not inflate evidence.
            weights=weights * weights.sum() / max(weights @ weights, 1e-300),
            densities=densities,
            digits=DigitModel.fit(y[is_bulk]),
            sentinel_fraction=self.sentinel_fraction,
        )

    def _fit_mixture(self, hypotheses: list[Hypothesis]) -> TargetOutlierDetector:
        sample = self.sample
        likelihoods = [sample.densities.compute_outlier_ratios(sample.y), np.ones(len(sample.y))]
        real_likelihoods = [
            sample.densities.compute_outlier_ratios(sample.corrected),
            likelihoods[1],
        ]
        real_weights = fit_mixture_weights(np.array(real_likelihoods).T, sample.weights).weights
        tail_odds = real_weights[1] / max(real_weights[0], MIN_CONTAMINATION)
        for mechanism, fidelity in hypotheses:
            digit_ratios = sample.digits.compute_likelihood_ratios(sample.y, mechanism, fidelity)
            ratios = sample.densities.compute_mechanism_ratios(sample.y, mechanism, tail_odds)
            likelihoods.append(ratios * digit_ratios)
        weights = fit_mixture_weights(np.array(likelihoods).T, sample.weights).weights
        bulk_weight, outlier_weight, *mechanism_weights = np.maximum(weights, MIN_CONTAMINATION)

        lone_weight = _LONE_ERROR_COUNT / np.clip(len(sample.y), 1, _LONE_ERROR_MAX_ROWS)
        selected = {hypothesis.mechanism for hypothesis in hypotheses}
        weight_by_hypothesis = dict(zip(hypotheses, mechanism_weights, strict=True))
        for mechanism in COMMON_MECHANISMS:
            if mechanism not in selected:
                weight = lone_weight * (_LONE_SIGN_FACTOR if mechanism.factor < 0 else 1)
                weight_by_hypothesis[Hypothesis(mechanism, _LONE_ERROR_FIDELITY)] = weight
        components = [
            MechanismComponent(
                factor=float(mechanism.factor),
                offset=float(mechanism.offset),
                prior_odds=float(weight / bulk_weight),
                fidelity=fidelity,
            )
            for (mechanism, fidelity), weight in weight_by_hypothesis.items()
        ]

        *other_weights, main_weight = sorted([self.sentinel_fraction, *mechanism_weights])
        error_weight = _UNEXPLAINED_PER_MAIN_ERROR * main_weight
        error_weight += _UNEXPLAINED_PER_OTHER_ERROR * sum(other_weights)
        return TargetOutlierDetector(
            distributions=self.densities.distributions,
            network=self.networks.calibrated.networks[0],
            prior_log_odds=np.log([outlier_weight / bulk_weight]),
            unexplained_error_fraction=float(min(error_weight / outlier_weight, 1)),
            components=components,
            digits=sample.digits,
        )

    def _apply_detector(self, detector: TargetOutlierDetector) -> TargetDetectorFit:
        posterior = detector.compute_posterior(self.networks.outputs, self.y)
        log_odds = posterior.outlier_log_odds
        is_systematic = self._unflag_groups(log_odds) < log_odds
        posterior.bulk[is_systematic] = 1 - _SYSTEMATIC_OUTLIER_PROBABILITY
        posterior.real_tail[is_systematic] = _SYSTEMATIC_OUTLIER_PROBABILITY
        posterior.uncorrectable[is_systematic] = 0
        posterior.mechanisms[:, is_systematic] = 0
        predicted = self.networks.calibrated.predicted
        return TargetDetectorFit(
            detector=detector, y=self.y, posterior=posterior, predicted=predicted
        )

    def _unflag_groups(self, log_odds: np.ndarray) -> np.ndarray:
        is_above_median = self.y > self.densities.bulk.medians
        return unflag_systematic_groups(
            log_odds, is_above_median.astype(np.intp), self.problem.layout, self.problem.coordinates
        )
