"""The learned detectors' predictions and outlier scores, by table column."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
from scipy.special import expit

from steadynet.auditing.findings import FindingGroup
from steadynet.auditing.thresholds import ColumnPredictions
from steadynet.detection.screening import ScreeningTable
from steadynet.detection.table_scoring import TablePredictions, score_table
from steadynet.tables.schema.schema import FeatureArrays, Schema


class _PredictionsByColumn(Mapping[Hashable, ColumnPredictions]):
    """Builds a column's predictions on access, because all together would take much memory.

    The cells of `reported_groups` get NaN scores, so that each is reported once.
    """

    def __init__(
        self,
        predictions: TablePredictions,
        features: FeatureArrays,
        schema: Schema,
        reported_groups: Sequence[FindingGroup],
    ) -> None:
        self._predictions = predictions
        self._values = [*features.numeric_features.T, *features.categorical_features.T]
        self._reported_groups = reported_groups
        self._feature_indices: dict[Hashable, int] = {}
        for feature_index, column in enumerate(schema.source_columns):
            # The later features of a date column are its calendar parts.
            self._feature_indices.setdefault(column, feature_index)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._feature_indices)

    def __len__(self) -> int:
        return len(self._feature_indices)

    def __contains__(self, column: object) -> bool:
        return column in self._feature_indices

    def __getitem__(self, column: Hashable) -> ColumnPredictions:
        feature_index = self._feature_indices[column]
        feature = self._predictions.expand_feature(feature_index)
        with np.errstate(invalid="ignore"):  # A missing cell has NaN log odds.
            # softplus(log odds) = -log(probability that the row predicts the cell).
            scores = np.logaddexp(0, feature.outlier_log_odds, dtype=np.float64)
        for group in self._reported_groups:
            if group.column == column and group.is_conclusive:
                scores[group.rows] = np.nan
        return ColumnPredictions(
            values=np.ascontiguousarray(self._values[feature_index]),
            scores=scores,
            error_probability=np.where(np.isnan(scores), np.nan, expit(feature.error_log_odds)),
            mechanism=feature.mechanism,
            corrected=feature.corrected,
            expected=feature.expected,
            lower=feature.lower,
            upper=feature.upper,
            is_target=feature_index == self._predictions.target_index,
        )


def predict_columns(
    features: FeatureArrays,
    schema: Schema,
    target: Hashable | None,
    seed: int,
    n_jobs: int | None,
    reported_groups: Sequence[FindingGroup] = (),
) -> Mapping[Hashable, ColumnPredictions]:
    """Return out-of-fold predictions for each numeric, date and categorical column.

    The cells of `reported_groups` get no score. Their sentinel values are evidence of other errors.
    """
    if not schema.source_columns:
        return {}
    columns = [feature.column for feature in schema.numeric_features]
    sentinel_counts = dict.fromkeys(columns, 0)
    for group in reported_groups:
        if group.kind == "code" and group.column in sentinel_counts:
            sentinel_counts[group.column] += len(group.rows)
    table = ScreeningTable(
        numeric_features=features.numeric_features,
        categorical_features=features.categorical_features,
        category_counts=[len(feature.categories) for feature in schema.categorical_features],
        is_date=np.array([column in schema.date_formats for column in columns], bool),
        sentinel_rates=np.array([sentinel_counts[column] for column in columns])
        / len(features.numeric_features),
    )
    target_index = None if target is None else schema.source_columns.index(target)
    predictions = score_table(table, target_index=target_index, seed=seed, n_jobs=n_jobs)
    return _PredictionsByColumn(predictions, features, schema, reported_groups)
