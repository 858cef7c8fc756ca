"""Estimation of an `ErrorModel` from the out-of-fold scores of a table.

The outliers of each column are a mixture of the mechanisms and of a free real tail. The tail
includes other factors, and a blurred copy of each mechanism without trailing zeros. So a mechanism
is accepted only if it fits more sharply, or explains more digits, than real values would.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steadynet.detection.distributions import CellScores
from steadynet.detection.errors.assessment import CANDIDATE_LOG_ODDS, select_cells
from steadynet.detection.errors.densities import CellDensities
from steadynet.detection.errors.mechanisms import (
    COMMON_MECHANISMS,
    MECHANISMS,
    SWAP_INDEX,
    is_multiple,
)
from steadynet.detection.errors.mixture import fit_mixture_weights
from steadynet.detection.errors.model import MAX_LOG_ODDS, ErrorModel, compute_swap_ratios
from steadynet.detection.errors.policies import ErrorPolicy
from steadynet.detection.errors.ranges import compute_value_limits, flag_heavy_tails
from steadynet.detection.errors.swaps import find_swap_partners
from steadynet.utils.splitting import sample_rows
from steadynet.utils.statistics import compute_center_and_scale

_N_COMMON = len(COMMON_MECHANISMS)
# The gain in log likelihood, in nats, that proves a mechanism in one column. Real subpopulations
# can lie at any small factor, so units and swaps need more.
_MIN_GAINS = np.r_[np.full(_N_COMMON, 8.0), np.full(SWAP_INDEX + 1 - _N_COMMON, 20.0)]
# So do all mechanisms in a heavy-tailed column, whose real values lie at every factor.
_HEAVY_TAIL_MIN_GAINS = np.full_like(_MIN_GAINS, _MIN_GAINS.max())
# A common mechanism that is proven in this fraction of the columns needs less in the others.
_WIDESPREAD_FRACTION = 0.25
_WIDESPREAD_MIN_GAIN = 1.0
_MIN_MECHANISM_CELLS = 2
# Any small misfit of the tail gains enough in a long table, so each cell must add this many nats.
_MIN_GAIN_PER_CELL = 0.25
# A unit conversion or a swap must also cause this fraction of its column's outliers.
_MIN_UNCOMMON_FRACTION = 0.3
# The real tail has a scale of `_BLUR_FACTOR * scale + _BLUR_OFFSET`, in normal scores.
_BLUR_FACTOR = 2.0
_BLUR_OFFSET = 0.3
# The real tail also has a sharp component at each of these factors, which are no mechanisms.
_TAIL_MAGNITUDES = np.array([1.4, 2.0, 3.0, 4.5, 7.0, 15.0, 25.0, 50.0, 200.0, 500.0, 2000.0])
_TAIL_FACTORS = np.r_[_TAIL_MAGNITUDES, 1 / _TAIL_MAGNITUDES, -0.5, -0.75, -1.33, -2.0]
# If more of the largest values end in 0, a column is rounded to significant digits, or by people.
_MAX_ROUND_FRACTION = 0.35
_MIN_UNROUNDED_FRACTION = 0.02
# Up to this many unexplained outliers count as errors for each explained error.
_UNEXPLAINED_PER_EXPLAINED = 3.0
# Added to the unexplained rate, so that a few explained errors do not condemn all other outliers.
_PRIOR_UNEXPLAINED_RATE = 0.004
# In a column with errors, the weight of a common mechanism that has too few cells to be proven.
_UNPROVEN_WEIGHT = 0.02
# More frequent sentinel values are a convention for missing values, and no sign of carelessness.
_MAX_ERRONEOUS_SENTINEL_RATE = 0.03
# A relation that fails in more of the rows is no constraint: those rows are a real subpopulation.
_MAX_VIOLATION_RATE = 0.005
# Nor is one of a column that spans more interquartile ranges, whose tail the network cannot learn.
_MAX_CONSTRAINED_WIDTH = 20.0
# Up to this predicted scale, in normal scores, the rest of a row can verify a correction.
_MAX_VERIFIED_SCALE = 0.7
# A mechanism whose cells mostly hold one value is a code, such as 90 beside the codes 1 to 9.
_MAX_SINGLE_VALUE_FRACTION = 0.7
# Without evidence from digits, the tail also has the factor 10 at these offsets in normal scores.
_TAIL_OFFSETS = (-0.6, 0.6)
_MAX_MIXTURE_CELLS = 2000
# A column with this many negative values has a real negative tail.
_MIN_SIGNED_VALUES = 5


@dataclass(frozen=True, kw_only=True)
class ScoredTable:
    """Rows with their out-of-fold scores, and what is known about each numeric feature.

    Attributes
    ----------
    numeric_features : array of shape (n_rows, n_numeric_features)
    scores : CellScores
    prior_log_odds : array of shape (n_features,)
    sample_weight : array of shape (n_rows,)
    is_date : bool array of shape (n_numeric_features,)
        No mechanism applies to a date.
    sentinel_rates : array of shape (n_numeric_features,)
        The fraction of cells that held a sentinel value.
    """

    numeric_features: np.ndarray
    scores: CellScores
    prior_log_odds: np.ndarray
    sample_weight: np.ndarray
    is_date: np.ndarray
    sentinel_rates: np.ndarray


class _ColumnMixture(NamedTuple):
    """The likelihoods of a column's candidate outliers, over the outlier distribution's."""

    value_codes: np.ndarray  # (n_cells,), equal for equal values
    real: np.ndarray  # (n_cells, n_real_components); the inlier distribution is first
    mechanisms: np.ndarray  # (n_cells, n_mechanisms + 1)
    weights: np.ndarray
    n_inliers: float


class _ColumnRates(NamedTuple):
    """The fraction of a column's cells that each mechanism causes, and that of other outliers."""

    mechanisms: np.ndarray
    unexplained: float


@np.errstate(over="ignore", invalid="ignore")  # Values may be near the float64 maximum.
def fit_error_model(
    table: ScoredTable, densities: CellDensities, all_rows: np.ndarray, policy: ErrorPolicy
) -> ErrorModel:
    """Fit the model to `table`, a sample of the numeric features `all_rows`."""
    model = _initialize_model(table, densities.precisions, all_rows, policy)
    n_numeric = all_rows.shape[1]
    if not n_numeric:
        return model
    prior_odds = np.exp(table.prior_log_odds)
    mixtures = [_build_mixture(model, densities, table, index) for index in range(n_numeric)]
    rates = [_select_mechanisms(mixture, _MIN_GAINS) for mixture in mixtures]
    n_proven = np.count_nonzero([column.mechanisms for column in rates], axis=0)
    is_widespread = n_proven >= max(_WIDESPREAD_FRACTION * n_numeric, 2)
    is_widespread[_N_COMMON:] = False
    if is_widespread.any():
        min_gains = np.where(is_widespread, _WIDESPREAD_MIN_GAIN, _MIN_GAINS)
        rates = [_select_mechanisms(mixture, min_gains) for mixture in mixtures]
    is_heavy = np.zeros(n_numeric, bool)
    # Frequent errors make tails look heavy too.
    if policy.heavy_tail_factor is not None and not is_widespread.any():
        is_heavy = flag_heavy_tails(table.numeric_features)
    for index in np.flatnonzero(is_heavy):
        if rates[index].mechanisms.any():
            rates[index] = _select_mechanisms(mixtures[index], _HEAVY_TAIL_MIN_GAINS)
    mechanism_rates = np.array([column.mechanisms for column in rates])

    is_rare_sentinel = table.sentinel_rates <= _MAX_ERRONEOUS_SENTINEL_RATE
    explained_rates = mechanism_rates.sum(axis=1) + table.sentinel_rates * is_rare_sentinel
    unexplained_rates = np.r_[[column.unexplained for column in rates], prior_odds[n_numeric:]]
    error_fractions = _compute_error_fractions(explained_rates, unexplained_rates, table.is_date)
    is_heavy &= error_fractions[:n_numeric] == 0
    if policy.heavy_tail_factor is not None:
        model = _relax_heavy_tails(model, table, is_heavy, policy.heavy_tail_factor)
    median_scales = np.median(table.scores.predicted.scale[:, :n_numeric], axis=0)
    is_constrained = (median_scales < policy.max_constraint_scale) & ~table.is_date & ~is_heavy
    is_constrained &= unexplained_rates[:n_numeric] < _MAX_VIOLATION_RATE
    if is_constrained.any():
        widths = np.ptp(model.supported_range, axis=0)
        is_constrained &= (
            widths < _MAX_CONSTRAINED_WIDTH * compute_center_and_scale(table.numeric_features).scale
        )
        error_fractions[:n_numeric][is_constrained] = 1

    weights = mechanism_rates / prior_odds[:n_numeric, None]
    return replace(
        model, mechanism_weights=weights, error_fractions=np.tile(error_fractions, (2, 1))
    )


def add_unproven_mechanisms(model: ErrorModel, policy: ErrorPolicy) -> ErrorModel:
    """Return `model` with a minimum weight on the common mechanisms of each eligible feature."""
    error_fractions = model.error_fractions[:, : len(model.precisions)].min(axis=0)
    min_weights = np.maximum(_UNPROVEN_WEIGHT * error_fractions, policy.min_mechanism_weight)
    min_weights = min_weights[:, None] * (model.extreme_weights > 0)
    return replace(model, mechanism_weights=np.maximum(model.mechanism_weights, min_weights))


def _relax_heavy_tails(
    model: ErrorModel, table: ScoredTable, is_heavy: np.ndarray, factor: float
) -> ErrorModel:
    """Return `model` with wide isolation limits, and no unproven mechanism, where `is_heavy`."""
    margins = factor * np.ptp(model.supported_range, axis=0)
    lower = np.minimum(model.isolation_limits[0], model.supported_range[0] - margins)
    upper = np.maximum(model.isolation_limits[1], model.supported_range[1] + margins)
    # A heavy upper tail does not explain a few negative values.
    is_signed = (table.numeric_features < 0).sum(axis=0) >= _MIN_SIGNED_VALUES
    is_relaxed = np.array([is_heavy & is_signed, is_heavy])
    is_excluded = is_heavy[:, None] & (is_signed[:, None] | (np.r_[model.factors, 1] > 0))
    return replace(
        model,
        isolation_limits=np.where(is_relaxed, [lower, upper], model.isolation_limits),
        extreme_weights=np.where(is_excluded, 0.0, model.extreme_weights),
    )


def _initialize_model(
    table: ScoredTable, precisions: np.ndarray, all_rows: np.ndarray, policy: ErrorPolicy
) -> ErrorModel:
    """Return the model of a table without evidence of errors."""
    n_numeric = all_rows.shape[1]
    limits = [compute_value_limits(column, policy.isolation_factor) for column in all_rows.T]
    extreme_weights = np.zeros((n_numeric, SWAP_INDEX + 1))
    extreme_weights[~table.is_date, :_N_COMMON] = policy.extreme_weight
    is_outlier = table.scores.log_odds[:, :n_numeric] > 0
    digit_ratios = [
        _estimate_digit_ratios(column[~is_column_outlier], precision)
        for column, is_column_outlier, precision in zip(
            table.numeric_features.T, is_outlier.T, precisions, strict=True
        )
    ]
    return ErrorModel(
        factors=np.array([mechanism.factor for mechanism in MECHANISMS]),
        offsets=np.array([mechanism.offset for mechanism in MECHANISMS]),
        mechanism_weights=np.zeros_like(extreme_weights),
        extreme_weights=extreme_weights,
        max_verified_scale=_MAX_VERIFIED_SCALE,
        swap_partners=find_swap_partners(table.numeric_features, is_outlier & ~table.is_date),
        precisions=precisions,
        digit_ratios=np.reshape(digit_ratios, (n_numeric, SWAP_INDEX)),
        error_fractions=np.zeros((2, len(table.prior_log_odds))),
        supported_range=np.reshape([column.supported for column in limits], (-1, 2)).T,
        isolation_limits=np.reshape([column.isolated for column in limits], (-1, 2)).T,
    )


def _estimate_digit_ratios(inliers: np.ndarray, precision: float) -> np.ndarray:
    """Return, for each mechanism, 1 over the probability of its last digits in a real value."""
    ratios = np.ones(SWAP_INDEX)
    magnitudes = np.sort(np.abs(inliers[np.isfinite(inliers) & (inliers != 0)]))
    if not precision or not len(magnitudes):
        return ratios
    n_tail_values = max(len(magnitudes) // 5, 20)
    largest = magnitudes[-n_tail_values:]
    if is_multiple(largest, 10 * precision).mean() > _MAX_ROUND_FRACTION:
        return ratios
    for index, mechanism in enumerate(COMMON_MECHANISMS):
        if mechanism.factor > 1:
            round_fraction = is_multiple(largest, precision * mechanism.factor).mean()
            ratios[index] = 1 / max(round_fraction, 1 / mechanism.factor)
        elif mechanism.factor > 0:
            unrounded_fraction = 1 - is_multiple(magnitudes[:n_tail_values], precision).mean()
            ratios[index] = 1 / (unrounded_fraction + _MIN_UNROUNDED_FRACTION)
    return ratios


def _build_mixture(
    model: ErrorModel, densities: CellDensities, table: ScoredTable, feature_index: int
) -> _ColumnMixture | None:
    """Return the likelihoods of a feature's candidate outliers, or None if it has too few."""
    log_odds = table.scores.log_odds[:, feature_index]
    rows = np.flatnonzero(log_odds > CANDIDATE_LOG_ODDS)
    if len(rows) < _MIN_MECHANISM_CELLS or table.is_date[feature_index]:
        return None
    n_inliers = table.sample_weight[log_odds <= CANDIDATE_LOG_ODDS].sum()
    sampled_rows = rows[sample_rows(len(rows), _MAX_MIXTURE_CELLS)]
    features = np.full(len(sampled_rows), feature_index)
    cells = select_cells(table.numeric_features, table.scores, sampled_rows, features)
    partners = select_cells(
        table.numeric_features, table.scores, sampled_rows, model.swap_partners[features]
    )
    blurred_cells = cells._replace(scale=_BLUR_FACTOR * cells.scale + _BLUR_OFFSET)
    blurred_partners = partners._replace(scale=_BLUR_FACTOR * partners.scale + _BLUR_OFFSET)

    sharp_ratios = model.compute_mechanism_ratios(densities, cells, model.factors, model.offsets)
    sharp_ratios *= model.compute_digit_ratios(cells, np.arange(SWAP_INDEX))
    swap_ratios = compute_swap_ratios(densities, cells, partners, table.prior_log_odds)
    inlier_log_ratios = table.prior_log_odds[feature_index] - np.minimum(
        cells.log_odds, MAX_LOG_ODDS
    )
    tail_density = densities.compute_inlier_density(blurred_cells, cells.values)
    real_ratios = [
        np.exp(inlier_log_ratios, dtype=np.float64),
        np.ones_like(cells.values),
        tail_density / densities.compute_outlier_density(cells),
        model.compute_mechanism_ratios(densities, blurred_cells, model.factors, model.offsets),
        model.compute_mechanism_ratios(densities, cells, _TAIL_FACTORS, 0.0),
        compute_swap_ratios(densities, blurred_cells, blurred_partners, table.prior_log_odds),
    ]
    if model.precisions[feature_index] and model.digit_ratios[feature_index, 0] == 1:
        # Only a factor of 10 maps a real value of few significant digits onto a frequent one.
        for offset in _TAIL_OFFSETS:
            shifted_cells = cells._replace(location=cells.location + offset)
            real_ratios.append(
                model.compute_mechanism_ratios(densities, shifted_cells, np.array([10, 0.1]), 0.0)
            )
    return _ColumnMixture(
        value_codes=np.unique(cells.values[:, 0], return_inverse=True)[1],
        real=np.nan_to_num(np.hstack(real_ratios), posinf=0),
        mechanisms=np.nan_to_num(np.hstack([sharp_ratios, swap_ratios]), posinf=0),
        weights=table.sample_weight[sampled_rows],
        n_inliers=n_inliers * len(sampled_rows) / len(rows),
    )


def _select_mechanisms(mixture: _ColumnMixture | None, min_gains: np.ndarray) -> _ColumnRates:
    """Add each mechanism, in order, that raises the log likelihood by its entry of `min_gains`."""
    rates = np.zeros(len(min_gains))
    if mixture is None:
        return _ColumnRates(rates, 0.0)
    likelihoods = mixture.real
    fit = fit_mixture_weights(likelihoods, mixture.weights, mixture.n_inliers)
    # Only a mechanism whose weight would grow from zero in several cells can add likelihood.
    total_weight = mixture.weights.sum() + mixture.n_inliers
    growth = mixture.mechanisms / (total_weight * (likelihoods @ fit.weights))[:, None]
    is_promising = mixture.weights @ np.minimum(growth, 1) > 1.2
    selected = []
    for mechanism_index in np.flatnonzero(is_promising).tolist():
        extended = np.column_stack([likelihoods, mixture.mechanisms[:, mechanism_index]])
        extended_fit = fit_mixture_weights(extended, mixture.weights, mixture.n_inliers)
        gain = extended_fit.log_likelihood - fit.log_likelihood
        if gain > min_gains[mechanism_index] and (
            min_gains[mechanism_index] == _WIDESPREAD_MIN_GAIN
            or _is_distinct(mixture, extended, extended_fit.weights, gain, mechanism_index)
        ):
            likelihoods = extended
            fit = extended_fit
            selected.append(mechanism_index)
    n_real = mixture.real.shape[1]
    rates[selected] = fit.weights[n_real:]
    return _ColumnRates(rates, float(fit.weights[1:n_real].sum()))


def _is_distinct(
    mixture: _ColumnMixture,
    likelihoods: np.ndarray,
    weights: np.ndarray,
    gain: float,
    mechanism_index: int,
) -> bool:
    """Return whether the last component, a mechanism, is more than a detail of the real tail."""
    responsibilities = mixture.weights * weights[-1] * likelihoods[:, -1] / (likelihoods @ weights)
    n_cells = responsibilities.sum()
    if (
        np.bincount(mixture.value_codes, responsibilities).max()
        > _MAX_SINGLE_VALUE_FRACTION * n_cells
    ):
        return False
    if gain < _MIN_GAIN_PER_CELL * n_cells:
        return False
    return mechanism_index < _N_COMMON or weights[-1] > _MIN_UNCOMMON_FRACTION * (1 - weights[0])


def _compute_error_fractions(
    explained_rates: np.ndarray, unexplained_rates: np.ndarray, is_date: np.ndarray
) -> np.ndarray:
    """Return the erroneous fraction of each feature's unexplained outliers.

    It is proportional to the explained errors of the feature, or of a typical numeric feature.
    """
    sorted_rates = np.sort(explained_rates[~is_date])
    typical_rate = sorted_rates[(len(sorted_rates) - 1) // 2] if len(sorted_rates) > 1 else 0.0
    rates = np.full(len(unexplained_rates), typical_rate)
    rates[: len(explained_rates)] = np.maximum(explained_rates, typical_rate)
    fractions = _UNEXPLAINED_PER_EXPLAINED * rates / (unexplained_rates + _PRIOR_UNEXPLAINED_RATE)
    # Below a half, no unexplained outlier is more probably wrong than right.
    return np.where(fractions < 0.5, 0.0, np.minimum(fractions, 1))
