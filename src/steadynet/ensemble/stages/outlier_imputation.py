"""The stage that corrects, imputes or masks the cells that the screen finds to be errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadynet.detection.errors.assessment import CANDIDATE_LOG_ODDS, CellAssessment
from steadynet.detection.screening import CellScreen
from steadynet.ensemble.stages.base import FeatureBatch, Stage
from steadynet.tables.schema.schema import UNKNOWN

# A numeric cell is replaced if it is more likely an error than not.
NUMERIC_THRESHOLD = 0.0
# A category needs odds of about 7 to 1: an unusual one, such as a holiday, is more often correct.
CATEGORICAL_THRESHOLD = 2.0
# On the normal-score scale, where the marginal distribution has a scale of 1.
MAX_IMPUTATION_SCALE = 0.5


@dataclass(frozen=True, kw_only=True)
class OutlierImputer(Stage):
    """Replace the cells whose error log odds exceed a threshold, and set `is_outlier`.

    An erroneous category becomes `UNKNOWN`. An erroneous number gets its corrected value if a
    mechanism explains it. Otherwise it becomes the detector's prediction, as does a missing number
    in an `is_imputable` feature, if the predicted scale is below `max_imputation_scale`. Any other
    erroneous number becomes `inf`, which the encoder masks.
    """

    screen: CellScreen
    is_imputable: np.ndarray
    numeric_threshold: float = NUMERIC_THRESHOLD
    categorical_threshold: float = CATEGORICAL_THRESHOLD
    max_imputation_scale: float = MAX_IMPUTATION_SCALE

    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        numeric_features = batch.numeric_features
        categorical_features = batch.categorical_features
        screen = self.screen
        # These rows are assessed whatever their scores are.
        is_unusual = screen.error_model.flag_unsupported(numeric_features)
        is_unusual |= np.isnan(numeric_features) & self.is_imputable
        is_forced = is_unusual.any(axis=1)
        rows = np.flatnonzero(
            screen.flag_candidate_rows(numeric_features, categorical_features, is_forced)
        )
        if not len(rows):
            return batch
        scores = screen.score_rows(numeric_features[rows], categorical_features[rows])
        # Below CANDIDATE_LOG_ODDS, a cell's error odds are at most its outlier odds.
        min_log_odds = min(CANDIDATE_LOG_ODDS, self.numeric_threshold, self.categorical_threshold)
        is_possible_error = (scores.log_odds > min_log_odds) & screen.error_model.has_errors
        is_assessed = is_forced[rows] | is_possible_error.any(axis=1)
        rows = rows[is_assessed]
        if not len(rows):
            return batch
        candidate = batch.select_rows(rows)
        assessment = screen.assess_scores(candidate.numeric_features, scores.select(is_assessed))
        batch = batch.copy()
        batch.assign_rows(rows, self.replace_errors(candidate, assessment))
        return batch

    def replace_errors(
        self,
        batch: FeatureBatch,
        assessment: CellAssessment,
        inverse_transform: Callable[[Any], Any] | None = None,
    ) -> FeatureBatch:
        """Transform `batch` with a precomputed `assessment`, such as the out-of-fold one of `fit`.

        ONNX export passes symbolic tensors, and its form of the distributions' `inverse_transform`.
        """
        n_numeric = batch.n_numeric_features
        is_numeric_error = assessment.error_log_odds[:, :n_numeric] > self.numeric_threshold
        is_category_error = assessment.error_log_odds[:, n_numeric:] > self.categorical_threshold
        is_error = np.hstack([is_numeric_error, is_category_error])
        batch = replace(
            batch,
            categorical_features=np.where(is_category_error, UNKNOWN, batch.categorical_features),
            is_outlier=batch.is_outlier | is_error,
        )
        if not n_numeric:
            return batch

        inverse_transform = (
            inverse_transform or self.screen.detector.distributions.inverse_transform
        )
        scale = assessment.scale[:, :n_numeric]
        is_corrected = is_numeric_error & ~np.isnan(assessment.corrected)
        is_unknown = is_numeric_error & ~is_corrected
        is_unknown = is_unknown | (np.isnan(batch.numeric_features) & self.is_imputable)
        is_imputed = is_unknown & (scale < self.max_imputation_scale)
        values = np.where(is_numeric_error, np.inf, batch.numeric_features)
        values = np.where(is_corrected, assessment.corrected, values)
        estimates = inverse_transform(assessment.location[:, :n_numeric])
        return replace(
            batch,
            numeric_features=np.where(is_imputed, estimates, values),
            uncertainty=np.where(is_imputed, scale, batch.uncertainty),
        )
