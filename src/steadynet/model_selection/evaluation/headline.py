"""The test rows on which an evaluation gives its verdict, and the bias and coverage on them."""

from typing import NamedTuple

import numpy as np

from steadynet.model_selection.bootstrap import ClusterBootstrap, Estimate
from steadynet.model_selection.dataset import Dataset
from steadynet.model_selection.fitting import FoldResult
from steadynet.model_selection.metrics import average_over_splits
from steadynet.model_selection.results import ALL_ROWS, UNFLAGGED_ROWS
from steadynet.model_selection.splits import CrossValidationSplits


class Headline(NamedTuple):
    """The value of `test` in the scores, and the fields of `Evaluation` with the same names."""

    test: str
    discarded_fraction: float = 0.0
    total_bias: Estimate | None = None
    coverage: Estimate | None = None


def measure_headline(
    dataset: Dataset,
    cv: CrossValidationSplits,
    fold_results: list[FoldResult],
    is_flagged: np.ndarray,
) -> Headline:
    """Measure the evaluated model on every tested row whose target is not a proven error.

    A flagged class label is no proven error: it is one that the model confidently contradicts.
    """
    if dataset.is_classification:
        return Headline(ALL_ROWS)
    scored_mask = cv.tested_mask & ~is_flagged
    if not scored_mask.any():
        scored_mask = cv.tested_mask
    discarded_fraction = float(np.mean(~scored_mask[cv.tested_mask]))
    bootstrap = ClusterBootstrap(cv.resampling_groups, scored_mask, dataset.sample_weight)
    y_pred = average_over_splits(cv, [result.predictions[:, 0] for result in fold_results])
    is_covered = _compute_row_coverage(dataset, cv, fold_results)
    return Headline(
        test=UNFLAGGED_ROWS if discarded_fraction else ALL_ROWS,
        discarded_fraction=discarded_fraction,
        total_bias=bootstrap.estimate_total_bias(dataset.y_encoded, y_pred),
        coverage=None if is_covered is None else bootstrap.estimate_mean(is_covered),
    )


def _compute_row_coverage(
    dataset: Dataset, cv: CrossValidationSplits, fold_results: list[FoldResult]
) -> np.ndarray | None:
    """Return the fraction of each row's intervals that hold its target; None without intervals."""
    is_covered_by_split = []
    for split, result in zip(cv.splits, fold_results, strict=True):
        if result.details is None or result.details.intervals is None:
            return None
        lower, upper = result.details.intervals.T
        y_true = dataset.y_encoded[split.test_mask]
        is_covered_by_split.append(((lower <= y_true) & (y_true <= upper)).astype(np.float64))
    return average_over_splits(cv, is_covered_by_split)
