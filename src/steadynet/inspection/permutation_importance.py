"""Permutation importance, with a bootstrap interval over the rows."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadynet.inspection.context import InspectionContext
from steadynet.model_selection.bootstrap import ClusterBootstrap, Estimate
from steadynet.model_selection.metrics import compute_row_losses, select_outputs

# The sample size is chosen, within these row limits, so that the permutations of all columns
# together contain about PREDICTION_CELL_BUDGET cells.
MIN_SAMPLE_ROWS = 100
MAX_SAMPLE_ROWS = 2000
PREDICTION_CELL_BUDGET = 200_000_000


@dataclass(frozen=True, kw_only=True)
class PermutationSample:
    """Sampled rows, their targets or None, and row permutations of shape (n_repeats, n_rows)."""

    rows: pd.DataFrame
    y_true: np.ndarray | None
    permutations: np.ndarray


def draw_permutation_sample(
    features: pd.DataFrame, y_true: np.ndarray | None, n_repeats: int, rng: np.random.Generator
) -> PermutationSample:
    """Sample the rows whose `y_true` is not NaN, and draw the permutations that columns share."""
    if y_true is None:
        eligible_indices = np.arange(len(features))
    else:
        eligible_indices = np.flatnonzero(~np.isnan(y_true))
    cells_per_row = n_repeats * features.shape[1] ** 2
    max_rows = np.clip(PREDICTION_CELL_BUDGET // cells_per_row, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
    row_indices = rng.permutation(eligible_indices)[:max_rows]
    return PermutationSample(
        rows=features.take(row_indices).copy(),
        y_true=None if y_true is None else y_true[row_indices],
        permutations=np.array([rng.permutation(len(row_indices)) for _ in range(n_repeats)]),
    )


def compute_permutation_importances(
    context: InspectionContext, sample: PermutationSample, columns: list[Hashable]
) -> list[Estimate]:
    """Return the importance of each column, in the metric of `describe_importance_metric`."""
    n_repeats, n_rows = sample.permutations.shape
    # Replacing a column with itself yields the unpermuted predictions in the same call.
    replacements = [sample.rows.iloc[:, 0]]
    replacements += [sample.rows[column].take(sample.permutations.ravel()) for column in columns]
    original, *permuted_by_column = context.predict_with_replacements(sample.rows, replacements)
    original = np.tile(original, (n_repeats, 1))
    y_true = None if sample.y_true is None else np.tile(sample.y_true, n_repeats)

    bootstrap = ClusterBootstrap(groups=np.arange(n_rows), row_mask=np.ones(n_rows, dtype=bool))
    importances = []
    for permuted in permuted_by_column:
        if y_true is None:
            changes = np.abs(select_outputs(permuted) - select_outputs(original)).mean(axis=1)
        else:
            metric = "brier" if context.is_classification else "mae"
            original_losses = compute_row_losses(metric, y_true, original)
            changes = compute_row_losses(metric, y_true, permuted) - original_losses
        row_changes = changes.reshape(n_repeats, n_rows).mean(axis=0)
        importances.append(bootstrap.estimate_mean(row_changes))
    return importances


def describe_importance_metric(context: InspectionContext, sample: PermutationSample) -> str:
    """Return the name of the quantity that `compute_permutation_importances` estimates."""
    if sample.y_true is None:
        output = "probability" if context.is_classification else "prediction"
        return f"mean change in {output}"
    return "rise in Brier score" if context.is_classification else "rise in mean absolute error"
