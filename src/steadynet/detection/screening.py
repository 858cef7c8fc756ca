"""The screen that the audit and the models share: a cell detector and its error model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadynet.detection.cell_detector import CellOutlierDetector, fit_cell_detector
from steadynet.detection.distributions import CellScores, FeatureDistributions
from steadynet.detection.errors.assessment import CellAssessment, assess_cells
from steadynet.detection.errors.densities import CellDensities
from steadynet.detection.errors.fitting import ScoredTable, add_unproven_mechanisms, fit_error_model
from steadynet.detection.errors.mechanisms import estimate_precision
from steadynet.detection.errors.model import ErrorModel
from steadynet.detection.errors.policies import ErrorPolicy
from steadynet.detection.errors.signal import apply_target_evidence
from steadynet.detection.errors.swaps import flag_possible_swaps
from steadynet.utils.parallel import limit_blas_threads

# The detector is trained on a random sample of at most this many rows.
MAX_DETECTOR_ROWS = 60_000
# The gate masks every fourth feature at a time, about as many as training does. It saves time
# only if the full scoring takes several times as many passes.
_GATE_PASSES = 4
_MIN_GATED_FEATURES = 12
# Masking more features widens the predictions, so the gate's threshold is lower than a decision's.
GATE_LOG_ODDS = -2.5


@dataclass(frozen=True, kw_only=True)
class CellScreen:
    """A fitted cell detector, and the error model that interprets its scores.

    Attributes
    ----------
    detector : CellOutlierDetector
    error_model : ErrorModel
    min_correction_probability : float
        As in `ErrorPolicy`.
    gate_passes : int
        The number of forward passes that select the candidate rows of a table with errors. With 0,
        all of its rows are candidates.
    gate_log_odds : float
        A row is a candidate if those passes give a feature with errors higher outlier log odds.
    """

    detector: CellOutlierDetector
    error_model: ErrorModel
    min_correction_probability: float
    gate_passes: int
    gate_log_odds: float = GATE_LOG_ODDS

    @cached_property
    def densities(self) -> CellDensities:
        return CellDensities(self.detector.distributions, self.error_model.precisions)

    @cached_property
    def gate_detector(self) -> CellOutlierDetector:
        return replace(self.detector, max_passes=self.gate_passes, rescore_log_odds=np.inf)

    def flag_candidate_rows(
        self, numeric_features: np.ndarray, categorical_features: np.ndarray, is_forced: np.ndarray
    ) -> np.ndarray:
        """Return a mask of the rows that may hold an error. Rows are independent.

        `is_forced` marks the rows that are known to be candidates, which must include those with
        an unsupported value. After training on a table without errors, there are no others.
        """
        has_errors = self.error_model.has_errors
        if not has_errors.any() or is_forced.all():
            return is_forced
        if not self.gate_passes:
            return np.ones_like(is_forced)
        rows = np.flatnonzero(~is_forced)
        distributions = self.detector.distributions
        bin_indices = distributions.digitize(numeric_features[rows], categorical_features[rows])
        log_odds = self.gate_detector.score_cells(bin_indices).log_odds
        is_candidate = is_forced.copy()
        is_candidate[rows] = ((log_odds > self.gate_log_odds) & has_errors).any(axis=1)
        return is_candidate

    def assess_rows(
        self, numeric_features: np.ndarray, categorical_features: np.ndarray
    ) -> CellAssessment:
        """Score and assess every cell. Rows are independent."""
        scores = self.score_rows(numeric_features, categorical_features)
        return self.assess_scores(numeric_features, scores)

    def score_rows(
        self, numeric_features: np.ndarray, categorical_features: np.ndarray
    ) -> CellScores:
        """Return the detector's scores of every cell."""
        bin_indices = self.detector.distributions.digitize(numeric_features, categorical_features)
        return self.detector.score_cells(bin_indices)

    def assess_scores(self, numeric_features: np.ndarray, scores: CellScores) -> CellAssessment:
        """Assess every cell, given the detector's `scores`."""
        return assess_cells(
            self.error_model,
            self.densities,
            numeric_features,
            scores,
            prior_log_odds=self.detector.prior_log_odds,
            min_correction_probability=self.min_correction_probability,
        )


@dataclass(frozen=True, kw_only=True)
class ScreeningTable:
    """The features to screen, numeric ones first, and the optional evidence about them.

    Attributes
    ----------
    numeric_features, categorical_features : arrays of shape (n_rows, n_features of that type)
    category_counts : list of int
    is_date : bool array of shape (n_numeric_features,), optional
    sentinel_rates : array of shape (n_numeric_features,), optional
        The fraction of cells that held a sentinel value, and are now NaN.
    is_trusted : bool array of shape (n_features,), optional
        The features in which no cell is an error.
    targets : array of shape (n_rows, n_targets), optional
        Outliers that predict these are real.
    sample_weight, groups : arrays of shape (n_rows,), optional
    """

    numeric_features: np.ndarray
    categorical_features: np.ndarray
    category_counts: list[int]
    is_date: np.ndarray | None = None
    sentinel_rates: np.ndarray | None = None
    is_trusted: np.ndarray | None = None
    targets: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None


class ScreenFit(NamedTuple):
    """A screen, the rows that it was trained on, and their out-of-fold assessment."""

    screen: CellScreen
    sampled_rows: np.ndarray
    assessment: CellAssessment


def fit_cell_screen(
    table: ScreeningTable,
    policy: ErrorPolicy,
    *,
    seed: int,
    n_jobs: int | None,
    epoch_factor: float = 1.0,
) -> ScreenFit:
    """Fit a screen to a sample of the rows of `table`."""
    n_rows, n_numeric = table.numeric_features.shape
    rows = np.sort(np.random.default_rng(seed).permutation(n_rows)[:MAX_DETECTOR_ROWS])
    numeric_features = table.numeric_features[rows]
    sample_weight = np.ones(len(rows))
    if table.sample_weight is not None:
        sample_weight = table.sample_weight[rows] / table.sample_weight[rows].mean()

    distributions = FeatureDistributions.fit(
        table.numeric_features,
        table.categorical_features,
        table.category_counts,
        is_private=policy.is_private,
    )
    bin_indices = distributions.digitize(numeric_features, table.categorical_features[rows])
    detector, scores = fit_cell_detector(
        distributions,
        bin_indices,
        seed=seed,
        n_jobs=n_jobs,
        epoch_factor=epoch_factor,
        sample_weight=sample_weight,
        is_withheld=flag_possible_swaps(numeric_features),
        groups=None if table.groups is None else table.groups[rows],
    )
    scored_table = ScoredTable(
        numeric_features=numeric_features,
        scores=scores,
        prior_log_odds=detector.prior_log_odds,
        sample_weight=sample_weight,
        is_date=np.zeros(n_numeric, bool) if table.is_date is None else table.is_date,
        sentinel_rates=np.zeros(n_numeric)
        if table.sentinel_rates is None
        else table.sentinel_rates,
    )
    precisions = np.array([estimate_precision(column) for column in numeric_features.T])
    densities = CellDensities(distributions, precisions)
    # Its many small products would only wake BLAS threads, which then spin.
    with limit_blas_threads():
        error_model = fit_error_model(scored_table, densities, table.numeric_features, policy)
    screen = CellScreen(
        detector=detector,
        error_model=error_model,
        min_correction_probability=policy.min_correction_probability,
        gate_passes=_GATE_PASSES if distributions.n_features >= _MIN_GATED_FEATURES else 0,
    )
    if table.targets is not None:
        assessment = screen.assess_scores(numeric_features, scores)
        error_model = apply_target_evidence(
            error_model, distributions, bin_indices, assessment, table.targets[rows], sample_weight
        )
    if table.is_trusted is not None:
        error_model = _exempt_features(error_model, table.is_trusted)
    screen = replace(screen, error_model=add_unproven_mechanisms(error_model, policy))
    return ScreenFit(screen, rows, screen.assess_scores(numeric_features, scores))


def _exempt_features(model: ErrorModel, is_trusted: np.ndarray) -> ErrorModel:
    """Return `model` with an error probability of 0 in the features `is_trusted`."""
    is_screened = ~is_trusted[: len(model.precisions)]
    unbounded = np.array([[-np.inf], [np.inf]])
    return replace(
        model,
        mechanism_weights=model.mechanism_weights * is_screened[:, None],
        extreme_weights=model.extreme_weights * is_screened[:, None],
        error_fractions=model.error_fractions * ~is_trusted,
        supported_range=np.where(is_screened, model.supported_range, unbounded),
        isolation_limits=np.where(is_screened, model.isolation_limits, unbounded),
    )
