"""One-at-a-time feature effects: vary one column and fix the others at reference values."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.exceptions import InputError
from steadynet.inspection.context import InspectionContext
from steadynet.model_selection.metrics import select_outputs
from steadynet.outliers.univariate import compute_column_limits, compute_iqr_limits
from steadynet.preprocessing.sentinels import detect_sentinel_values
from steadynet.tables.schema.schema import Schema
from steadynet.utils.dataframes import factorize_values

# The grids of a larger table are computed from a strided sample of its rows.
MAX_GRID_SAMPLE_CELLS = 20_000_000
TUKEY_FENCE_FACTOR = 1.5


@dataclass(frozen=True, kw_only=True)
class FeatureGrid:
    """The values at which one column is evaluated.

    Attributes
    ----------
    kind : {"number", "date", "category"}
    values : Series of length n_points
        In the representation that the model receives.
    coordinates : ndarray of shape (n_points,), or None
        `values` as numbers or days; None for categories, which have no order.
    reference_value : Series of length 1
        The mean or mode, at which the column is fixed while another column varies.
    """

    column: Hashable
    kind: str
    values: pd.Series
    coordinates: np.ndarray | None
    reference_value: pd.Series

    def get_display_values(self) -> list[Any]:
        """Return `values` as a list, with dates as Timestamps whatever their input format."""
        if self.kind == "date":
            return pd.to_datetime(self.coordinates, unit="D").round("s").tolist()
        return self.values.tolist()


class FeatureEffect(NamedTuple):
    """Statistics of the curve of the output `output_index`. See `Sensitivity.inputs`."""

    output_index: int
    low: Any
    high: Any
    change: float
    slope: float
    output_range: float


class _ValueRange(NamedTuple):
    low: float
    high: float


def build_feature_grids(
    features: pd.DataFrame, schema: Schema, span: Any, n_points: int
) -> list[FeatureGrid]:
    """Return a grid for each column with a valid value. `span` is as in `sensitivity`."""
    stride = features.size // MAX_GRID_SAMPLE_CELLS + 1
    features = features.iloc[::stride]
    arrays = schema.extract(features)
    sentinel_values = None
    if _is_robust_span(span):
        sentinel_values = detect_sentinel_values(arrays.numeric_features)

    grids = []
    for index, feature in enumerate(schema.numeric_features):
        values = arrays.numeric_features[:, index]
        is_valid = np.isfinite(values)
        if sentinel_values is not None:
            is_valid &= ~np.isin(values, sentinel_values[index])
        # The calendar features of a date column vary together with its day count.
        if feature.date_part not in (None, "days") or not is_valid.any():
            continue
        if schema.source_columns.count(feature.column) > 1 and not feature.date_part:
            continue  # A code is also a categorical feature, and gets that one's grid.
        source_dates = features[feature.column][is_valid] if feature.date_part else None
        grids.append(
            _build_numeric_grid(feature.column, values[is_valid], source_dates, span, n_points)
        )
    for index, categorical_feature in enumerate(schema.categorical_features):
        codes = arrays.categorical_features[:, index]
        column = categorical_feature.column
        if column in schema.text_columns:
            texts = arrays.texts[:, schema.text_columns.index(column)]
            codes = np.where(texts == "", -1, pd.factorize(texts)[0])
        if (codes >= 0).any():
            grids.append(_build_categorical_grid(column, features[column], codes, n_points))
    if not grids:
        raise InputError("X has no valid value in any of the model's input columns.")
    return grids


def build_reference_row(features: pd.DataFrame, grids: list[FeatureGrid]) -> pd.DataFrame:
    """Return one row of reference values. A column without a grid has its first value."""
    values_by_column = features.iloc[:1].to_dict("series")
    values_by_column |= {grid.column: grid.reference_value for grid in grids}
    return pd.DataFrame({column: values.array for column, values in values_by_column.items()})


def compute_feature_effects(
    context: InspectionContext, reference_row: pd.DataFrame, grids: list[FeatureGrid]
) -> list[np.ndarray]:
    """Return the model's outputs along each grid, each of shape (n_points, n_outputs)."""
    replacements = [grid.values.rename(grid.column) for grid in grids]
    predictions_by_grid = context.predict_with_replacements(reference_row, replacements)
    return [select_outputs(predictions) for predictions in predictions_by_grid]


def measure_effect(grid: FeatureGrid, outputs: np.ndarray) -> FeatureEffect:
    """Return the effect on the column of `outputs` that has the largest range."""
    output_index = int(np.ptp(outputs, axis=0).argmax())
    curve = outputs[:, output_index]
    if grid.coordinates is None:
        low_index = int(curve.argmin())
        high_index = int(curve.argmax())
        grid_width = 0.0
    else:
        low_index = 0
        high_index = len(curve) - 1
        grid_width = grid.coordinates[-1] - grid.coordinates[0]
    change = curve[high_index] - curve[low_index]
    display_values = grid.get_display_values()
    return FeatureEffect(
        output_index=output_index,
        low=display_values[low_index],
        high=display_values[high_index],
        change=change,
        slope=change / grid_width if grid_width else np.nan,
        output_range=np.ptp(curve),
    )


def _build_numeric_grid(
    column: Hashable, values: np.ndarray, source_dates: pd.Series | None, span: Any, n_points: int
) -> FeatureGrid:
    """Return an evenly spaced grid over the finite `values`.

    For a date column, `values` are days and `source_dates` holds the corresponding input values.
    """
    low, high = _compute_value_range(values, span)
    row_indices = np.arange(len(values))
    if _is_robust_span(span):
        row_indices = row_indices[(values >= low) & (values <= high)]
    coordinates = np.linspace(low, high, n_points)
    mean = np.clip(values[row_indices], low, high).mean()
    if source_dates is None:
        return FeatureGrid(
            column=column,
            kind="number",
            values=pd.Series(coordinates),
            coordinates=coordinates,
            reference_value=pd.Series([mean]),
        )

    # Use the nearest dates in the column, which have the dtype and format that the model expects.
    def find_nearest_row(day: float) -> int:
        return row_indices[np.abs(values[row_indices] - day).argmin()]

    grid_rows = [find_nearest_row(day) for day in coordinates]
    return FeatureGrid(
        column=column,
        kind="date",
        values=source_dates.take(grid_rows),
        coordinates=values[grid_rows],
        reference_value=source_dates.take([find_nearest_row(mean)]),
    )


def _build_categorical_grid(
    column: Hashable, source_values: pd.Series, codes: np.ndarray, n_points: int
) -> FeatureGrid:
    """Return a grid of the `n_points` most frequent categories. Negative `codes` are invalid."""
    # Each category is shown in its most frequent spelling, which its first row may not have.
    spelling_codes = factorize_values(source_values).codes + 1
    rows = np.argsort(-np.bincount(spelling_codes)[spelling_codes], kind="stable")
    unique_codes, indices, counts = np.unique(codes[rows], return_index=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    order = order[unique_codes[order] >= 0][:n_points]
    values = source_values.take(rows[indices[order]])
    return FeatureGrid(
        column=column,
        kind="category",
        values=values,
        coordinates=None,
        reference_value=values.iloc[:1],
    )


def _is_robust_span(span: Any) -> bool:
    return isinstance(span, str) and span == "robust"


def _compute_value_range(values: np.ndarray, span: Any) -> _ValueRange:
    """Return the ends of the grid for the finite `values`."""
    if _is_robust_span(span):
        lower, upper = compute_column_limits(values.copy(), compute_iqr_limits, TUKEY_FENCE_FACTOR)
        inliers = values[(values >= lower) & (values <= upper)]
        return _ValueRange(inliers.min(), inliers.max())
    if isinstance(span, str) and span == "full":
        return _ValueRange(values.min(), values.max())
    if np.shape(span) != (2,) or not 0 <= span[0] < span[1] <= 100:
        raise InputError(
            "span must be 'robust', 'full' or two increasing percentiles in [0, 100], such as "
            f"(5, 95); got {span!r}."
        )
    return _ValueRange(*np.percentile(values, span))
