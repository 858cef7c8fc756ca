"""The outlier score of every cell, from the learned detectors and the rule checks."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing.findings import FindingGroup
from steadynet.auditing.result import BAD_KINDS
from steadynet.auditing.thresholds import ColumnPredictions

_MIN_CERTAIN_SCORE = 20.0


class TableScores(NamedTuple):
    """The score of each cell, the maximum of each row, and the score of certain findings."""

    frame: pd.DataFrame
    row_maxima: np.ndarray
    max_score: float


def compute_cell_scores(
    table: pd.DataFrame,
    predictions_by_column: Mapping[Hashable, ColumnPredictions],
    groups: list[FindingGroup],
) -> TableScores:
    """Score each cell of `table`. Certain findings get a score above all of the detectors'."""
    scores: dict[Hashable, np.ndarray] = {}
    row_maxima = np.zeros(len(table))
    for column, values in table.items():
        if column in predictions_by_column:
            scores[column] = predictions_by_column[column].scores
        else:
            scores[column] = np.where(values.isna(), np.nan, 0)
        np.fmax(row_maxima, scores[column], out=row_maxima)
    max_score = max(float(np.floor(row_maxima.max())) + 1, _MIN_CERTAIN_SCORE)
    for group in groups:
        if group.score is None and group.kind in BAD_KINDS and len(group.rows):
            scores[group.column][group.rows] = np.minimum(group.compute_scores(), max_score)
            # Rows use the negative log frequency: a common sentinel value does not make them rare.
            negative_log_frequency = np.log(len(table) / len(group.rows))
            row_maxima[group.rows] = np.maximum(row_maxima[group.rows], negative_log_frequency)
    frame = pd.DataFrame(dict(enumerate(scores.values())), index=table.index, copy=False)
    return TableScores(frame.set_axis(table.columns, axis=1), row_maxima, max_score)
