"""The detection step for features: sentinel values, then cell outliers."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from steadynet.detection.errors.policies import MODEL_POLICY
from steadynet.detection.screening import CellScreen, ScreenFit, ScreeningTable, fit_cell_screen
from steadynet.ensemble.stages.base import FeatureBatch, Stage, compute_batch_size
from steadynet.ensemble.stages.outlier_imputation import OutlierImputer
from steadynet.ensemble.stages.sentinel_masking import SentinelMasker
from steadynet.preprocessing.privacy import MIN_SUPPORT
from steadynet.preprocessing.sentinels import detect_sentinel_values
from steadynet.tables.schema.schema import Schema
from steadynet.utils.parallel import run_jobs
from steadynet.utils.progress import track_progress

# More frequent missing values may be informative, so they are left for the networks to learn.
MAX_IMPUTABLE_MISSING_RATE = 0.02
# Rare missing values are informative too if the mean target of their rows has this z-score.
INFORMATIVE_MISSINGNESS_Z_SCORE = 3.5


class FeatureOutliers(NamedTuple):
    """The result of `detect_feature_outliers`.

    Attributes
    ----------
    stages : list of Stage
        The fitted stages that treat new rows in the same way.
    features : FeatureBatch
        The training features after those stages, scored out of fold.
    has_missing_values : bool ndarray of shape (n_features,)
        Whether each feature had a missing cell or a sentinel value, before imputation.
    contamination : float
        The median estimated error rate of the numeric features.
    """

    stages: list[Stage]
    features: FeatureBatch
    has_missing_values: np.ndarray
    contamination: float


def detect_feature_outliers(
    schema: Schema,
    features: FeatureBatch,
    encoded_targets: np.ndarray,
    *,
    screen: bool,
    epoch_factor: float,
    seed: int,
    n_jobs: int | None,
    trusted_columns: Collection[Hashable] = (),
    trusted_cells: np.ndarray | None = None,
    sample_weight: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> FeatureOutliers:
    """Fit the sentinel and outlier stages, and apply them to the training `features`.

    The result reuses and overwrites the arrays of `features`, because a copy would double the peak
    memory of `fit`. `encoded_targets` has shape (n_rows, n_target_columns). `trusted_cells`, a
    mask of shape (n_rows, n_features), keep their values.
    """
    if not screen:
        return FeatureOutliers([], features, _find_features_with_missing_values(features), 0.0)
    n_numeric = features.n_numeric_features
    is_date = np.array([feature.date_part is not None for feature in schema.numeric_features], bool)
    # A rare value of a free text is no error.
    trusted_columns = [*trusted_columns, *schema.list_free_text_columns()]
    is_trusted = np.array([column in trusted_columns for column in schema.source_columns], bool)
    # Dates are not screened, because new rows are expected to have later ones.
    is_trusted[:n_numeric] |= is_date
    if trusted_cells is None:
        trusted_cells = np.broadcast_to(False, features.is_outlier.shape)

    masker = _mask_sentinels(features, ~is_trusted[:n_numeric], trusted_cells)
    has_missing_values = _find_features_with_missing_values(features)
    is_ignorable = find_ignorable_missingness(features.numeric_features, encoded_targets)
    table = ScreeningTable(
        numeric_features=features.numeric_features,
        categorical_features=features.categorical_features,
        category_counts=[len(feature.categories) for feature in schema.categorical_features],
        is_date=is_date,
        sentinel_rates=features.is_sentinel.mean(axis=0),
        is_trusted=is_trusted,
        targets=encoded_targets,
        sample_weight=sample_weight,
        groups=groups,
    )
    fit = fit_cell_screen(table, MODEL_POLICY, seed=seed, n_jobs=n_jobs, epoch_factor=epoch_factor)
    imputer = OutlierImputer(screen=fit.screen, is_imputable=is_ignorable & ~is_trusted[:n_numeric])
    _overwrite_errors(imputer, fit, features, trusted_cells, n_jobs)

    stages: list[Stage] = [masker, imputer] if len(masker.sentinel_values) else [imputer]
    return FeatureOutliers(stages, features, has_missing_values, _estimate_error_rate(fit.screen))


def find_ignorable_missingness(
    numeric_features: np.ndarray, encoded_targets: np.ndarray
) -> np.ndarray:
    """Return a mask of the features whose missing values are rare and unrelated to the target."""
    centered_targets = encoded_targets - encoded_targets.mean(axis=0)
    standardized_targets = centered_targets / (encoded_targets.std(axis=0) + 1e-12)
    is_missing = np.isnan(numeric_features)
    is_ignorable = is_missing.mean(axis=0) < MAX_IMPUTABLE_MISSING_RATE
    for feature_index in np.flatnonzero(is_ignorable & is_missing.any(axis=0)):
        targets = standardized_targets[is_missing[:, feature_index]]
        max_sum = INFORMATIVE_MISSINGNESS_Z_SCORE * len(targets) ** 0.5
        is_ignorable[feature_index] = np.abs(targets.sum(axis=0)).max() < max_sum
    return is_ignorable


def _find_features_with_missing_values(features: FeatureBatch) -> np.ndarray:
    return np.r_[
        np.isnan(features.numeric_features).any(axis=0),
        (features.categorical_features < 0).any(axis=0),
    ]


def _mask_sentinels(
    features: FeatureBatch, is_screened: np.ndarray, trusted_cells: np.ndarray
) -> SentinelMasker:
    """Overwrite the sentinel values of `features`, and return the stage for new rows."""
    numeric_features = features.numeric_features
    values_by_feature = detect_sentinel_values(numeric_features, features.categorical_features)
    max_count = max(map(len, values_by_feature), default=0)
    sentinel_values = np.full((max_count, numeric_features.shape[1]), np.nan)
    rows_by_value: defaultdict[float, set[int]] = defaultdict(set)
    for feature_index in np.flatnonzero(is_screened):
        column = numeric_features[:, feature_index]
        for value_index, value in enumerate(values_by_feature[feature_index]):
            has_value = column == value
            if not trusted_cells[has_value, feature_index].any():
                sentinel_values[value_index, feature_index] = value
                rows_by_value[value].update(np.flatnonzero(has_value)[:MIN_SUPPORT].tolist())
                features.is_sentinel[has_value, feature_index] = True
    numeric_features[features.is_sentinel] = np.nan

    # The stage stores only the values that enough rows of the table support.
    for value, rows in rows_by_value.items():
        if len(rows) < MIN_SUPPORT:
            sentinel_values[sentinel_values == value] = np.nan
    return SentinelMasker(sentinel_values=sentinel_values[~np.isnan(sentinel_values).all(axis=1)])


def _overwrite_errors(
    imputer: OutlierImputer,
    fit: ScreenFit,
    features: FeatureBatch,
    trusted_cells: np.ndarray,
    n_jobs: int | None,
) -> None:
    """Overwrite `features` with their transform by `imputer`, except for the `trusted_cells`."""
    n_rows, n_features = features.is_outlier.shape
    n_numeric = features.n_numeric_features
    confirmed_rows = np.flatnonzero(trusted_cells.any(axis=1))
    confirmed = features.select_rows(confirmed_rows)

    # The detector was trained on the sample, so those rows use their out-of-fold assessment.
    sample = imputer.replace_errors(features.select_rows(fit.sampled_rows), fit.assessment)
    features.assign_rows(fit.sampled_rows, sample)
    other_rows = np.delete(np.arange(n_rows), fit.sampled_rows)
    if len(other_rows):
        batch_size = compute_batch_size(n_features)
        with track_progress("Screening the other rows", len(other_rows)) as report_progress:

            def impute_batch(start: int) -> None:
                rows = other_rows[start : start + batch_size]
                features.assign_rows(rows, imputer.transform(features.select_rows(rows)))
                report_progress(len(rows))

            run_jobs(impute_batch, range(0, len(other_rows), batch_size), n_jobs)

    imputed = features.select_rows(confirmed_rows)
    is_trusted = trusted_cells[confirmed_rows]
    is_trusted_number = is_trusted[:, :n_numeric]
    np.copyto(imputed.numeric_features, confirmed.numeric_features, where=is_trusted_number)
    np.copyto(
        imputed.categorical_features,
        confirmed.categorical_features,
        where=is_trusted[:, n_numeric:],
    )
    imputed.uncertainty[is_trusted_number] = 0
    imputed.is_outlier[is_trusted] = False
    features.assign_rows(confirmed_rows, imputed)


def _estimate_error_rate(screen: CellScreen) -> float:
    """Return the median error rate of the numeric features, or 0 if there is none."""
    n_numeric = len(screen.error_model.precisions)
    rates = expit(screen.detector.prior_log_odds) * screen.error_model.error_fractions.mean(axis=0)
    return float(np.median(rates[:n_numeric])) if n_numeric else 0.0
