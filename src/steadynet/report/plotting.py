"""Outlier-resistant axis limits, and the point and interval plots that several results share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from steadynet.outliers.univariate import Limits, compute_column_limits, compute_iqr_limits
from steadynet.report.figures import create_category_axes
from steadynet.report.style import BLUE, GRAY, RED
from steadynet.utils.statistics import compute_quantiles_inplace

MAX_POINTS = 2000
MAX_BARS = 25
POINTS_NOTE = (
    f"A chart draws up to {MAX_POINTS:,} rows at random, and flagged ones besides. "
    "A triangle on its edge lies beyond."
)

# Larger values are clipped, so that differences between them do not overflow.
_MAX_MAGNITUDE = 1e300
_AXIS_MARGIN_FRACTION = 0.05
# With fewer points than this, overlap is rare, so the markers are larger and more opaque.
_SPARSE_POINT_THRESHOLD = 200
# Above this many points, an embedded bitmap is smaller than SVG markers.
_RASTERIZATION_THRESHOLD = 150


def select_plottable_values(values: np.ndarray) -> np.ndarray:
    """Return a copy of the finite `values`, clipped to ±1e300."""
    return values[np.isfinite(values)].clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)


def compute_axis_limits(values: np.ndarray) -> Limits:
    """Return the range of `values` without extreme outliers. Its width is always positive.

    A value is excluded if it is more than 6 IQR beyond a quartile, or if it is beyond the central
    99.8% range by more than half the width of that range.
    """
    values = select_plottable_values(values)
    if not len(values):
        return Limits(0, 1)
    low_quantile, median, high_quantile = compute_quantiles_inplace(values, [0.001, 0.5, 0.999])
    fences = compute_column_limits(values.copy(), compute_iqr_limits, 6)
    lower_cutoff = max(fences.lower, low_quantile - (high_quantile - low_quantile) / 2)
    lower = values.min(where=values >= lower_cutoff, initial=median)
    upper_cutoff = min(fences.upper, high_quantile + (high_quantile - lower) / 2)
    upper = values.max(where=values <= upper_cutoff, initial=median)
    if upper - lower > 1e-9 * abs(upper):
        return Limits(lower, upper)
    half_width = abs(lower) / 100 or 1
    return Limits(lower - half_width, upper + half_width)


def set_axis_limits(axes: Axes, x_limits: Limits, y_limits: Limits | None = None) -> None:
    """Set the limits of `axes` with a 5% margin, which separates clipped points from the rest."""
    axes.set_xlim(_add_margin(x_limits))
    if y_limits is not None:
        axes.set_ylim(_add_margin(y_limits))


def _add_margin(limits: Limits) -> Limits:
    margin = (limits.upper - limits.lower) * _AXIS_MARGIN_FRACTION
    return Limits(limits.lower - margin, limits.upper + margin)


def sample_indices(indices: np.ndarray, max_size: int) -> np.ndarray:
    """Return at most `max_size` of `indices`, drawn at random with a fixed seed."""
    if len(indices) <= max_size:
        return indices
    return np.random.default_rng(0).choice(indices, max_size, replace=False)


def plot_points(
    axes: Axes, x: np.ndarray, y: np.ndarray, color: str = BLUE, label: str = ""
) -> None:
    """Plot at most `MAX_POINTS` of the points without NaN. Set the axis limits first.

    A point outside the limits is clipped to them and drawn as a triangle. `BLUE` points are
    translucent, to show density; any other `color` highlights the points and is nearly opaque.
    """
    indices = sample_indices(np.flatnonzero(~np.isnan(x) & ~np.isnan(y)), MAX_POINTS)
    x = x[indices]
    y = y[indices]
    left, right = axes.get_xlim()
    bottom, top = axes.get_ylim()
    markers = np.select([y > top, y < bottom, x > right, x < left], ["^", "v", ">", "<"], "o")
    x = x.clip(left, right)
    y = y.clip(bottom, top)

    is_highlighted = color != BLUE
    if is_highlighted:
        # Opaque markers hide each other, so keep one per cell of a 70 by 50 grid.
        grid_columns = np.rint((x - left) / (right - left) * 70)
        grid_rows = np.rint((y - bottom) / (top - bottom) * 50)
        _, indices = np.unique(grid_columns * 100 + grid_rows, return_index=True)
        x = x[indices]
        y = y[indices]
        markers = markers[indices]
    if not len(x):
        return

    is_sparse = len(x) < _SPARSE_POINT_THRESHOLD
    circle_size = 4 if is_sparse else 3.2
    alpha = 0.6 if is_sparse else 0.28
    if label:
        circle_size = 5
    if is_highlighted:
        alpha = 0.9
    # The circle series carries the legend label, so it is plotted even when it is empty.
    for marker in sorted({"o", *markers}):
        has_marker = markers == marker
        axes.plot(
            x[has_marker],
            y[has_marker],
            marker,
            color=color,
            markersize=circle_size if marker == "o" else 6,
            alpha=alpha,
            label=label if marker == "o" else "",
            zorder=2.8 if color == RED else 2.7,  # The spines are at 2.5.
            clip_on=False,
            in_layout=False,
            rasterized=bool(has_marker.sum() > _RASTERIZATION_THRESHOLD),
        )


def plot_intervals(
    categories: Any, values: Any, lower: Any, upper: Any, *, x_label: str, is_highlighted: Any
) -> Axes:
    """Return new axes with a point and an interval per category, blue where `is_highlighted`."""
    axes = create_category_axes(list(categories), x_label)
    row_indices = np.arange(len(values))
    colors = np.where(is_highlighted, BLUE, GRAY).tolist()
    axes.hlines(row_indices, lower, upper, colors=colors, linewidth=2.5, alpha=0.5)
    axes.scatter(values, row_indices, s=36, c=colors, zorder=3)
    return axes
