"""Export of `OutlierImputer`. The graph assesses every row, and keeps the candidates' errors."""

from functools import partial
from typing import Any

import numpy as np

from steadynet.detection.distributions import FeatureDistributions
from steadynet.detection.errors.assessment import CANDIDATE_LOG_ODDS, CellAssessment
from steadynet.detection.errors.densities import NumericCells
from steadynet.detection.errors.model import MAX_LOG_ODDS
from steadynet.detection.screening import CellScreen
from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.stages.outlier_imputation import OutlierImputer
from steadynet.onnx_export.cell_detector import digitize_features, score_cells
from steadynet.onnx_export.lookup import gather_by_column, search_sorted


def export_outlier_imputation(stage: OutlierImputer, batch: FeatureBatch) -> FeatureBatch:
    screen = stage.screen
    distributions = screen.detector.distributions
    numeric_features = batch.numeric_features
    bin_indices = digitize_features(distributions, numeric_features, batch.categorical_features)
    assessment = _assess_rows(screen, numeric_features, bin_indices)

    # Without errors in training, only an unsupported value can be one, and its row is a candidate.
    has_errors = screen.error_model.has_errors
    if screen.gate_passes and has_errors.any():
        gate_log_odds = score_cells(screen.gate_detector, bin_indices).log_odds
        is_candidate = np.hstack(
            [
                (gate_log_odds > screen.gate_log_odds) & has_errors,
                screen.error_model.flag_unsupported(numeric_features),
                np.isnan(numeric_features) & stage.is_imputable,
            ]
        )
        is_candidate_row = is_candidate.astype(np.float32).max(axis=1, keepdims=True) > 0
        error_log_odds = np.where(is_candidate_row, assessment.error_log_odds, -np.inf)
        assessment = assessment._replace(error_log_odds=error_log_odds)
    return stage.replace_errors(batch, assessment, partial(_inverse_transform, distributions))


def _assess_rows(screen: CellScreen, numeric_features: Any, bin_indices: Any) -> CellAssessment:
    """Export the fields of `CellScreen.assess_rows` that `OutlierImputer` reads."""
    model = screen.error_model
    distributions = screen.detector.distributions
    n_numeric = distributions.n_numeric_features
    scores = score_cells(screen.detector, bin_indices)
    category_log_odds = model.compute_error_log_odds(
        scores.log_odds[:, n_numeric:], 0.0, False, np.arange(n_numeric, distributions.n_features)
    )
    assessment = CellAssessment._make([None] * len(CellAssessment._fields))
    if not n_numeric:
        return assessment._replace(error_log_odds=category_log_odds)

    location, scale = distributions.compute_location_scale(scores.outputs)
    log_odds = scores.log_odds[:, :n_numeric]
    feature_indices = bin_indices[:, :n_numeric] * 0 + np.arange(n_numeric)
    matrices = feature_indices, numeric_features, log_odds, location, scale
    cells = NumericCells(*(matrix.apply_operator("Flatten", axis=2) for matrix in matrices))
    partners = NumericCells(
        *(matrix[:, model.swap_partners].apply_operator("Flatten", axis=2) for matrix in matrices)
    )
    explanations = model.explain_cells(
        screen.densities, cells, partners, screen.detector.prior_log_odds
    )
    ratio, _, corrected, probability, is_above, is_isolated = (
        values.apply_operator("Reshape", [-1, n_numeric]) for values in explanations
    )
    is_candidate = (log_odds > CANDIDATE_LOG_ODDS) | model.flag_unsupported(numeric_features)
    ratio = np.where(is_candidate, ratio, 0.0)
    error_log_odds = model.compute_error_log_odds(
        log_odds, ratio, is_candidate & is_above, np.arange(n_numeric)
    )
    error_log_odds = np.where(is_candidate & is_isolated, MAX_LOG_ODDS, error_log_odds)
    is_corrected = is_candidate & (probability > screen.min_correction_probability)
    return assessment._replace(
        error_log_odds=np.hstack([error_log_odds, category_log_odds]),
        location=location,
        scale=scale,
        corrected=np.where(is_corrected, corrected, np.nan),
    )


def _inverse_transform(distributions: FeatureDistributions, locations: Any) -> Any:
    """Export `FeatureDistributions.inverse_transform` for the numeric features."""
    inner_edges = [bins.normal_score_edges[1:-1] for bins in distributions.numeric_bins]
    bin_indices = search_sorted(inner_edges, locations.astype(np.float64))
    return gather_by_column([bins.bin_medians for bins in distributions.numeric_bins], bin_indices)
