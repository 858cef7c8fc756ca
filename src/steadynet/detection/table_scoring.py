"""The verdict on every cell of a table, for the audit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from steadynet.detection.errors.assessment import CellAssessment
from steadynet.detection.errors.mechanisms import MECHANISMS, NO_MECHANISM, SWAP_INDEX
from steadynet.detection.errors.model import INTERVAL_HALF_WIDTH
from steadynet.detection.errors.policies import AUDIT_POLICY
from steadynet.detection.screening import CellScreen, ScreeningTable, fit_cell_screen
from steadynet.detection.targets.fitting import fit_target_detector
from steadynet.detection.targets.labels import fit_label_detector
from steadynet.detection.targets.network import DetectionProblem
from steadynet.engine.embedding import EmbeddingLayout
from steadynet.preprocessing.piecewise_linear import MASKED_INDEX, PiecewiseLinearEncoder
from steadynet.preprocessing.value_counts import MAX_MAGNITUDE
from steadynet.utils.parallel import run_jobs

# The number of bins for each numeric input of the target detector.
_N_INPUT_BINS = 32
# Limits the float64 temporaries of an assessment.
_BATCH_CELLS = 100_000


class FeaturePredictions(NamedTuple):
    """The results for one feature, each of shape (n_rows,).

    Attributes
    ----------
    outlier_log_odds, error_log_odds, mechanism, corrected
        As in `CellAssessment`.
    expected
        The value or class that is predicted from the rest of the row.
    lower, upper
        The 99% prediction interval of a numeric cell.
    """

    outlier_log_odds: np.ndarray
    error_log_odds: np.ndarray
    mechanism: np.ndarray
    corrected: np.ndarray
    expected: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, kw_only=True)
class TablePredictions:
    """The assessment of a table in 11 bytes a cell, from which one feature is expanded at a time.

    The arrays have shape (n_rows, n_features), and are as in `CellAssessment`. `target` overrides
    the feature `target_index`.
    """

    screen: CellScreen
    numeric_features: np.ndarray
    outlier_log_odds: np.ndarray
    error_log_odds: np.ndarray
    location: np.ndarray
    scale: np.ndarray
    mechanism: np.ndarray
    target_index: int | None = None
    target: FeaturePredictions | None = None

    def assign(self, rows: np.ndarray, assessment: CellAssessment) -> None:
        """Store the `assessment` of `rows`."""
        self.outlier_log_odds[rows] = assessment.outlier_log_odds
        self.error_log_odds[rows] = assessment.error_log_odds
        self.location[rows] = assessment.location
        self.scale[rows] = assessment.scale
        self.mechanism[rows, : assessment.mechanism.shape[1]] = assessment.mechanism

    def expand_feature(self, feature_index: int) -> FeaturePredictions:
        """Return the results for one feature, in its own units."""
        if self.target is not None and feature_index == self.target_index:
            return self.target
        distributions = self.screen.detector.distributions.select_feature(feature_index)
        location = self.location[:, [feature_index]].astype(np.float32)
        half_width = INTERVAL_HALF_WIDTH * self.scale[:, [feature_index]]
        return FeaturePredictions(
            outlier_log_odds=self.outlier_log_odds[:, feature_index],
            error_log_odds=self.error_log_odds[:, feature_index].astype(np.float32),
            mechanism=self.mechanism[:, feature_index],
            corrected=self._undo_mechanisms(feature_index),
            expected=distributions.inverse_transform(location)[:, 0],
            lower=distributions.inverse_transform(location - half_width)[:, 0],
            upper=distributions.inverse_transform(location + half_width)[:, 0],
        )

    def _undo_mechanisms(self, feature_index: int) -> np.ndarray:
        mechanism = self.mechanism[:, feature_index]
        corrected = np.full(len(mechanism), np.nan)
        for mechanism_index in np.unique(mechanism[mechanism != NO_MECHANISM]):
            rows = mechanism == mechanism_index
            if mechanism_index == SWAP_INDEX:
                partner_index = self.screen.error_model.swap_partners[feature_index]
                corrected[rows] = self.numeric_features[rows, partner_index]
            else:
                values = self.numeric_features[rows, feature_index]
                corrected[rows] = MECHANISMS[mechanism_index].undo(values)
        return corrected


def score_table(
    table: ScreeningTable,
    *,
    target_index: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> TablePredictions:
    """Assess every cell out of fold. The feature at `target_index` gets a target detector."""
    numeric_features = table.numeric_features
    if any((np.abs(column) > MAX_MAGNITUDE).any() for column in numeric_features.T):
        numeric_features = np.clip(numeric_features, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        table = replace(table, numeric_features=numeric_features)
    fit = fit_cell_screen(table, AUDIT_POLICY, seed=seed, n_jobs=n_jobs)
    shape = len(numeric_features), fit.screen.detector.distributions.n_features
    # Column-major, because features are read one at a time. Only the ranking needs float32.
    predictions = TablePredictions(
        screen=fit.screen,
        numeric_features=numeric_features,
        outlier_log_odds=np.empty(shape, np.float32, order="F"),
        error_log_odds=np.empty(shape, np.float16, order="F"),
        location=np.empty(shape, np.float16, order="F"),
        scale=np.empty(shape, np.float16, order="F"),
        mechanism=np.full(shape, NO_MECHANISM, np.int8, order="F"),
    )
    predictions.assign(fit.sampled_rows, fit.assessment)
    _assess_rows(predictions, table, np.delete(np.arange(shape[0]), fit.sampled_rows), n_jobs)
    if target_index is None or shape[1] == 1:
        return predictions

    # In rows with an outlier target, assess the inputs again with the target set to missing.
    rows = np.flatnonzero(predictions.outlier_log_odds[:, target_index] > 0)
    _assess_rows(predictions, table, rows, n_jobs, missing_index=target_index)
    target = _score_target(predictions, table, target_index, seed, n_jobs)
    return replace(predictions, target_index=target_index, target=target)


def _assess_rows(
    predictions: TablePredictions,
    table: ScreeningTable,
    rows: np.ndarray,
    n_jobs: int | None,
    missing_index: int | None = None,
) -> None:
    """Store the assessment of `rows`, in which the feature `missing_index` counts as missing."""
    n_numeric = table.numeric_features.shape[1]
    batch_size = _BATCH_CELLS // predictions.scale.shape[1] + 1

    def assess_batch(start: int) -> None:
        batch_rows = rows[start : start + batch_size]
        numeric_features = table.numeric_features[batch_rows]
        categorical_features = table.categorical_features[batch_rows]
        if missing_index is not None and missing_index < n_numeric:
            numeric_features[:, missing_index] = np.nan
        elif missing_index is not None:
            categorical_features[:, missing_index - n_numeric] = -1
        assessment = predictions.screen.assess_rows(numeric_features, categorical_features)
        predictions.assign(batch_rows, assessment)

    run_jobs(assess_batch, range(0, len(rows), batch_size), n_jobs)


def _score_target(
    predictions: TablePredictions,
    table: ScreeningTable,
    target_index: int,
    seed: int,
    n_jobs: int | None,
) -> FeaturePredictions:
    """Score the feature `target_index` with a target detector that reads the other features."""
    numeric_features = table.numeric_features
    is_error = predictions.error_log_odds > 0
    inliers = np.where(is_error[:, : numeric_features.shape[1]], np.nan, numeric_features)
    encoder = PiecewiseLinearEncoder.fit(inliers, table.category_counts, _N_INPUT_BINS)
    del inliers
    coordinates = encoder.transform(numeric_features, table.categorical_features)
    coordinates[is_error] = MASKED_INDEX
    coordinates[:, target_index] = MASKED_INDEX
    layout = EmbeddingLayout(encoder.scaled_knots, encoder.category_counts)
    problem = DetectionProblem(
        layout=layout, coordinates=coordinates, seed=seed, n_jobs=n_jobs, groups=table.groups
    )
    n_numeric = numeric_features.shape[1]
    if target_index < n_numeric:
        sentinel_rates = table.sentinel_rates
        sentinel_fraction = 0.0 if sentinel_rates is None else float(sentinel_rates[target_index])
        return _score_numeric_target(problem, numeric_features[:, target_index], sentinel_fraction)

    distributions = predictions.screen.detector.distributions.select_feature(target_index)
    codes = table.categorical_features[:, [target_index - n_numeric]]
    labels = distributions.digitize(np.empty((len(codes), 0)), codes)[:, 0]
    scores = fit_label_detector(problem, distributions, labels).scores
    expected = scores.predicted.location[:, 0].astype(np.float64)
    return FeaturePredictions(
        outlier_log_odds=scores.log_odds[:, 0],
        error_log_odds=scores.log_odds[:, 0],
        mechanism=np.full(len(labels), NO_MECHANISM, np.int8),
        corrected=np.full(len(labels), np.nan),
        expected=expected,
        lower=expected,
        upper=expected,
    )


def _score_numeric_target(
    problem: DetectionProblem, y: np.ndarray, sentinel_fraction: float
) -> FeaturePredictions:
    fit = fit_target_detector(problem, y.astype(np.float64), sentinel_fraction=sentinel_fraction)
    distributions = fit.detector.distributions
    location = fit.predicted.location
    half_width = INTERVAL_HALF_WIDTH * fit.predicted.scale
    # The mixture cannot tell the bulk from a real tail if there is only one value.
    is_constant = np.fmin.reduce(y) == np.fmax.reduce(y)
    return FeaturePredictions(
        outlier_log_odds=fit.posterior.error_log_odds
        if is_constant
        else fit.posterior.outlier_log_odds,
        error_log_odds=fit.posterior.error_log_odds,
        mechanism=fit.mechanism_indices,
        corrected=np.where(fit.mechanism_indices == NO_MECHANISM, np.nan, fit.corrected),
        expected=distributions.inverse_transform(location)[:, 0],
        lower=distributions.inverse_transform(location - half_width)[:, 0],
        upper=distributions.inverse_transform(location + half_width)[:, 0],
    )
