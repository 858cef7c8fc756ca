"""`sensitivity`: the feature effects and permutation importances of a fitted model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.inspection.context import InspectionContext, prepare_inspection
from steadynet.inspection.feature_effects import (
    FeatureGrid,
    build_feature_grids,
    build_reference_row,
    compute_feature_effects,
    measure_effect,
)
from steadynet.inspection.permutation_importance import (
    PermutationSample,
    compute_permutation_importances,
    describe_importance_metric,
    draw_permutation_sample,
)
from steadynet.inspection.results import Sensitivity
from steadynet.model_selection.bootstrap import Estimate
from steadynet.model_selection.execution import open_executor
from steadynet.utils.formatting import format_number, join_words
from steadynet.utils.validation import check_integer, resolve_seed

# Bounds the memory of one job, which predicts the permutations of several columns in one call.
MAX_CELLS_PER_JOB = 5_000_000
# The columns are divided into at least this many jobs, so that threads can share the work.
MIN_JOBS = 4
MAX_SUMMARIZED_COLUMNS = 3
# A curve is reported as non-monotonic if its range exceeds its net change by this factor.
NON_MONOTONIC_RATIO = 1.2


class _SharedData(NamedTuple):
    context: InspectionContext
    reference_row: pd.DataFrame
    permutation_sample: PermutationSample


class _ColumnResult(NamedTuple):
    """The outputs along `grid`, of shape (n_points, n_outputs), and the column's importance."""

    grid: FeatureGrid
    outputs: np.ndarray
    importance: Estimate


def sensitivity(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    span: Any = "robust",
    n_points: int = 21,
    n_repeats: int = 5,
    roles: Mapping[Any, str] | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    scheduler: Any = None,
) -> Sensitivity:
    """Compute the one-at-a-time effect and the permutation importance of each column.

    Each column varies from low to high while the others are fixed at their means, as in Larose's
    *Discovering Knowledge in Data*. A categorical column varies over its most frequent categories,
    and is otherwise fixed at its mode.

    Parameters
    ----------
    model : a fitted regressor or classifier
    X : table
    y : array-like of shape (n_rows,), or the name of a column of X, optional
        By default the model's target column, if X contains it. With a target, importance is the
        increase in error when a column is permuted; without one, the mean change in prediction.
    span : "robust", "full" or (low, high), default "robust"
        The values that determine each range and mean: those within Tukey's fences that are not
        sentinel values, all values, or all values clipped at two percentiles.
    n_points : int, default 21
        The number of points on a curve, and the maximum number of categories.
    n_repeats : int, default 5
        The number of permutations of each column, in a sample of up to 2,000 rows.
    roles : dict, optional
        As in `Schema.learn`, for a model without a schema.
    random_state, n_jobs, scheduler
        As in `evaluate`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = pd.DataFrame({"rooms": [1, 2, 3, 4, 2], "age": [30, 10, 20, 50, 40]})
    >>> model = LinearRegression().fit(X, 40 * X["rooms"] - 2 * X["age"])
    >>> sensitivity(model, X).inputs["slope"].round(6).tolist()
    [40.0, -2.0]
    """
    check_integer("n_points", n_points, 2)
    check_integer("n_repeats", n_repeats, 1)
    context, data = prepare_inspection(model, X, y, roles)
    rng = np.random.default_rng(resolve_seed(random_state, method="identity"))
    grids = build_feature_grids(data.features, data.schema, span, n_points)
    sample = draw_permutation_sample(data.features, data.y_true, n_repeats, rng)
    shared_data = _SharedData(context, build_reference_row(data.features, grids), sample)

    cells_per_column = n_repeats * sample.rows.size
    batch_size = max(1, min(MAX_CELLS_PER_JOB // cells_per_column, len(grids) // MIN_JOBS))
    jobs = [grids[start : start + batch_size] for start in range(0, len(grids), batch_size)]
    with open_executor(shared_data, n_jobs, scheduler) as executor:
        batches = executor.run_jobs("Moving each column", _inspect_columns, jobs)
    results = [result for batch in batches for result in batch]

    output_names = _get_output_names(context.classes, data.target_name)
    inputs = _build_inputs_table(results, output_names)
    importance_metric = describe_importance_metric(context, sample)
    return Sensitivity(
        task=context.task,
        target=data.target_name,
        conclusions=[
            *_summarize_effects(inputs, context.is_classification),
            _summarize_importances(inputs, importance_metric),
            "This describes the model. It does not show that a column causes the target.",
        ],
        inputs=inputs,
        curves=_build_curves_table(results, output_names),
        reference={grid.column: grid.reference_value.tolist()[0] for grid in grids},
        importance_metric=f"{importance_metric} when the column is shuffled",
    )


def _inspect_columns(shared_data: _SharedData, grids: list[FeatureGrid]) -> list[_ColumnResult]:
    """Return the effect curve and the importance of the column of each grid."""
    context = shared_data.context
    effects = compute_feature_effects(context, shared_data.reference_row, grids)
    columns = [grid.column for grid in grids]
    importances = compute_permutation_importances(context, shared_data.permutation_sample, columns)
    return [
        _ColumnResult(grid, outputs, importance)
        for grid, outputs, importance in zip(grids, effects, importances, strict=True)
    ]


def _get_output_names(classes: list[Any] | None, target_name: str) -> list[Any]:
    """Return the name of each column of `select_outputs`."""
    if classes is None:
        return [target_name]
    return classes[1:] if len(classes) == 2 else classes


def _build_inputs_table(results: list[_ColumnResult], output_names: list[Any]) -> pd.DataFrame:
    """Return `Sensitivity.inputs`."""
    records = []
    for result in results:
        effect = measure_effect(result.grid, result.outputs)
        records.append(
            {
                "column": result.grid.column,
                "kind": result.grid.kind,
                "low": effect.low,
                "high": effect.high,
                "change": effect.change,
                "slope": effect.slope,
                "swing": effect.output_range,
                "importance": result.importance.value,
                "importance_low": result.importance.low,
                "importance_high": result.importance.high,
                "output": output_names[effect.output_index],
            }
        )
    table = pd.DataFrame(records)
    return table.sort_values("swing", ascending=False, kind="stable", ignore_index=True)


def _build_curves_table(results: list[_ColumnResult], output_names: list[Any]) -> pd.DataFrame:
    """Return `Sensitivity.curves`."""
    records = [
        (result.grid.column, value, prediction, output_name)
        for result in results
        for output_name, curve in zip(output_names, result.outputs.T, strict=True)
        for value, prediction in zip(result.grid.get_display_values(), curve, strict=True)
    ]
    return pd.DataFrame(records, columns=["column", "value", "prediction", "output"])


def _summarize_effects(inputs: pd.DataFrame, is_classification: bool) -> list[str]:
    """Return a sentence for each of the columns with the largest effects."""
    messages = []
    for row in inputs[inputs["swing"] > 0].head(MAX_SUMMARIZED_COLUMNS).itertuples():
        output = f"probability of {row.output!r}" if is_classification else "prediction"
        direction = "falls" if row.change < 0 else "rises"
        message = (
            f"As {row.column!r} goes from {_format_value(row.low)} to {_format_value(row.high)} "
            f"with the other columns held, the {output} {direction} by "
            f"{format_number(abs(row.change))}"
        )
        if row.swing > NON_MONOTONIC_RATIO * abs(row.change):
            message += f", and varies by {format_number(row.swing)} on the way"
        messages.append(f"{message}.")
    return messages


def _summarize_importances(inputs: pd.DataFrame, importance_metric: str) -> str:
    """Name the most important columns among those whose interval excludes 0."""
    significant = inputs[inputs["importance_low"] > 0]
    entries = [
        f"{row.column!r} ({format_number(row.importance)})"
        for row in significant.nlargest(MAX_SUMMARIZED_COLUMNS, "importance").itertuples()
    ]
    if not entries:
        return f"Shuffling no column gives a clear {importance_metric}."
    return f"The largest {importance_metric} comes from shuffling {join_words(entries)}."


def _format_value(value: Any) -> str:
    """Format a number, a category or a timestamp, omitting a time of midnight."""
    if isinstance(value, float):
        return format_number(value)
    return str(value).removesuffix(" 00:00:00")
