"""Application of an `ErrorModel` to the scored cells of some rows."""

from typing import Any, NamedTuple

import numpy as np

from steadynet.detection.distributions import CellScores
from steadynet.detection.errors.densities import CellDensities, NumericCells
from steadynet.detection.errors.mechanisms import NO_MECHANISM
from steadynet.detection.errors.model import MAX_LOG_ODDS, ErrorModel

# The mechanisms are evaluated only for cells with higher outlier log odds, or an unsupported value.
CANDIDATE_LOG_ODDS = -3.0


class CellAssessment(NamedTuple):
    """The verdict on each cell of some rows.

    Attributes
    ----------
    outlier_log_odds, error_log_odds : arrays of shape (n_rows, n_features)
        That the row does not predict the cell, and that the cell is wrong. NaN if it is missing.
    location, scale : arrays of shape (n_rows, n_features)
        As in `CellDistributions`.
    mechanism : int8 array of shape (n_rows, n_numeric_features)
        An index into `MECHANISM_NAMES`, or `NO_MECHANISM` if none is probable enough.
    corrected : array of shape (n_rows, n_numeric_features)
        The value with `mechanism` undone, or NaN.
    is_isolated : bool array of shape (n_rows, n_numeric_features)
    """

    outlier_log_odds: Any
    error_log_odds: Any
    location: Any
    scale: Any
    mechanism: Any
    corrected: Any
    is_isolated: Any


def select_cells(
    numeric_features: np.ndarray, scores: CellScores, rows: np.ndarray, features: np.ndarray
) -> NumericCells:
    """Return the cells at the index arrays `rows` and `features`."""
    key = rows[:, None], features[:, None]
    return NumericCells(
        feature_indices=features[:, None],
        values=numeric_features[key],
        log_odds=scores.log_odds[key],
        location=scores.predicted.location[key],
        scale=scores.predicted.scale[key],
    )


@np.errstate(over="ignore", invalid="ignore")  # Values may be near the float64 maximum.
def assess_cells(
    model: ErrorModel,
    densities: CellDensities,
    numeric_features: np.ndarray,
    scores: CellScores,
    *,
    prior_log_odds: np.ndarray,
    min_correction_probability: float,
) -> CellAssessment:
    """Return the verdict on each cell, given the detector's `scores`."""
    shape = numeric_features.shape
    n_numeric = shape[1]
    ratios = np.zeros(scores.log_odds.shape)
    is_above = np.zeros(ratios.shape, bool)
    mechanism = np.full(shape, NO_MECHANISM, np.int8)
    corrected = np.full(shape, np.nan)
    is_isolated = np.zeros(shape, bool)
    is_candidate = scores.log_odds[:, :n_numeric] > CANDIDATE_LOG_ODDS
    rows, features = np.nonzero(is_candidate | model.flag_unsupported(numeric_features))
    if len(rows):
        cells = select_cells(numeric_features, scores, rows, features)
        partners = select_cells(numeric_features, scores, rows, model.swap_partners[features])
        explanations = model.explain_cells(densities, cells, partners, prior_log_odds)
        is_corrected = explanations.probability > min_correction_probability
        key = rows[:, None], features[:, None]
        ratios[key] = explanations.ratio
        mechanism[key] = np.where(is_corrected, explanations.mechanism, NO_MECHANISM)
        corrected[key] = np.where(is_corrected, explanations.corrected, np.nan)
        is_above[key] = explanations.is_above
        is_isolated[key] = explanations.is_isolated

    feature_indices = np.arange(scores.log_odds.shape[1])
    outlier_odds = model.compute_outlier_odds(scores.log_odds, ratios, feature_indices)
    outlier_log_odds = np.log(outlier_odds + np.exp(-MAX_LOG_ODDS))
    error_log_odds = model.compute_error_log_odds(
        scores.log_odds, ratios, is_above, feature_indices
    )
    error_log_odds[:, :n_numeric][is_isolated] = MAX_LOG_ODDS
    return CellAssessment(
        outlier_log_odds=np.maximum(outlier_log_odds, error_log_odds),
        error_log_odds=error_log_odds,
        location=scores.predicted.location,
        scale=scores.predicted.scale,
        mechanism=mechanism,
        corrected=corrected,
        is_isolated=is_isolated,
    )
