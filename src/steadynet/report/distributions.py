"""The distribution of a numeric column: histogram, kernel density, box plot and percentiles."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtr
from scipy.stats import gaussian_kde

from steadynet.outliers.univariate import (
    Limits,
    compute_column_limits,
    compute_iqr_limits,
    find_dominant_value,
)
from steadynet.report.components import Chart
from steadynet.report.figures import add_legend, create_axes
from steadynet.report.plotting import (
    plot_points,
    sample_indices,
    select_plottable_values,
    set_axis_limits,
)
from steadynet.report.style import BLACK, BLUE, GRAY, LIGHT_BLUE
from steadynet.tables.parsing.values import convert_to_numbers
from steadynet.utils.formatting import format_number
from steadynet.utils.statistics import compute_quantiles_inplace

_PERCENTILES = {
    "min": 0,
    "1%": 1,
    "5%": 5,
    "25%": 25,
    "median": 50,
    "75%": 75,
    "95%": 95,
    "99%": 99,
    "max": 100,
}
# A column with at most this many distinct values is treated as discrete, and gets no density curve.
_MAX_DISCRETE_VALUES = 12
# The number of values from which the distinct values and their spacing are estimated.
_MAX_SAMPLE_SIZE = 5000
_DENSITY_GRID_SIZE = 200


class HighlightedValues(NamedTuple):
    """Values to mark on a box plot, with their legend label and color."""

    label: str
    color: str
    values: np.ndarray


class DensityCurve(NamedTuple):
    """A probability density and the points at which it was evaluated."""

    grid: np.ndarray
    density: np.ndarray


def compute_percentiles(table: pd.DataFrame, columns: list[Hashable]) -> pd.DataFrame:
    """Return the count and the percentiles of the finite values, in one row per column."""
    quantiles = np.array(list(_PERCENTILES.values())) / 100
    rows = []
    for column in columns:
        values = convert_to_numbers(table[column])
        values = values[np.isfinite(values)]
        if len(values):
            percentiles = compute_quantiles_inplace(values, quantiles)
        else:
            percentiles = np.full(len(quantiles), np.nan)
        rows.append([str(column), len(values), *percentiles])
    return pd.DataFrame(rows, columns=["column", "values", *_PERCENTILES])


def build_distribution_chart(
    column: Hashable,
    values: np.ndarray,
    limits: Limits,
    highlights: Sequence[HighlightedValues] = (),
) -> Chart | None:
    """Return a histogram of `values` within `limits` above a box plot; None if none is finite."""
    values = select_plottable_values(values)
    if not len(values):
        return None
    notes = []
    fences = compute_column_limits(values.copy(), compute_iqr_limits, 1.5)
    if np.isfinite(fences).all():
        n_outside = np.count_nonzero((values < fences.lower) | (values > fences.upper))
        lower_text, upper_text = map(format_number, fences)
        notes.append(f"Fences {lower_text} and {upper_text}: {n_outside:,} outside.")
    dominant_value = find_dominant_value(values)
    if dominant_value is not None:
        other_values = values[values != dominant_value]
        if len(np.unique(other_values)) > _MAX_DISCRETE_VALUES:
            fraction = 1 - len(other_values) / len(values)
            notes.append(f"{fraction:.0%} are {format_number(dominant_value)} and not drawn.")
            values = other_values
    if values.min() < limits.lower or values.max() > limits.upper:
        notes.append(
            f"Values run from {format_number(values.min())} to {format_number(values.max())}."
        )

    axes = create_axes(column, "rows", height=1.9)
    max_height = plot_histogram(axes, values, limits)
    # The box plot is drawn at negative y, where the count axis must have no ticks.
    axes.set_yticks(axes.yaxis.get_major_locator().tick_values(0, 1.05 * max_height))
    axes.set_ylim(-0.3 * max_height, 1.05 * max_height)
    box_y = -0.15 * max_height
    _plot_box(axes, values, fences, box_y)
    for highlight in highlights:
        y = np.full(len(highlight.values), box_y)
        plot_points(axes, highlight.values, y, highlight.color, highlight.label)
    add_legend(axes)
    return Chart(f"distribution: {column}", str(column), " ".join(notes), axes)


def plot_histogram(axes: Axes, values: np.ndarray, limits: Limits) -> float:
    """Plot the counts and density of the `values` within `limits`; return the maximum height."""
    values = values[(values >= limits.lower) & (values <= limits.upper)]
    unique_values = np.unique(values[sample_indices(np.arange(len(values)), _MAX_SAMPLE_SIZE)])
    first_edge = limits.lower
    bin_width = (limits.upper - limits.lower) / np.clip(2 * len(values) ** 0.4, 8, 40)
    spacing = np.diff(unique_values).min() if len(unique_values) > 1 else 0
    if spacing > bin_width / 20:
        # Rounded values alias with the bins, unless each bin spans the same number of steps.
        bin_width = spacing * max(1, round(bin_width / spacing))
        n_steps = math.floor((unique_values[0] - limits.lower) / spacing)
        first_edge = unique_values[0] - spacing * (n_steps + 0.5)
    n_bins = math.floor((limits.upper - first_edge) / bin_width) + 1
    bin_range = Limits(first_edge, first_edge + n_bins * bin_width)
    counts, bin_edges = np.histogram(values, n_bins, bin_range)
    axes.stairs(counts, bin_edges, fill=True, color=LIGHT_BLUE)
    set_axis_limits(axes, bin_range)

    max_height = max(1, counts.max())
    if len(unique_values) <= _MAX_DISCRETE_VALUES:
        return max_height
    curve = estimate_density(values, bin_range, min_bandwidth=0.6 * bin_width)
    if curve is None:
        return max_height
    expected_counts = curve.density * len(values) * bin_width
    axes.plot(curve.grid, expected_counts, color=BLUE)
    return max(max_height, expected_counts.max())


def estimate_density(
    values: np.ndarray, limits: Limits, min_bandwidth: float
) -> DensityCurve | None:
    """Return a Gaussian kernel density estimate of `values`, which must lie within `limits`.

    The values are binned first, so that the cost is linear in their number. The bandwidth is
    Silverman's, but at least `min_bandwidth`. Returns None if all values fall in one bin.
    """
    # On the unit interval, variances cannot overflow or underflow.
    width = limits.upper - limits.lower
    scaled_values = (values - limits.lower) / width
    counts, bin_edges = np.histogram(scaled_values, _DENSITY_GRID_SIZE, (0, 1))
    if np.count_nonzero(counts) < 2:
        return None
    grid = (bin_edges[:-1] + bin_edges[1:]) / 2
    # SciPy's bandwidth rules would use the effective number of bins as the sample size.
    iqr = np.ptp(compute_quantiles_inplace(scaled_values, [0.25, 0.75]))
    scale = min(scaled_values.std(), iqr / 1.34)
    bandwidth = max(0.9 * scale * len(values) ** -0.2, min_bandwidth / width)
    # `bw_method` is relative to the weighted standard deviation.
    bandwidth_factor = bandwidth / math.sqrt(np.cov(grid, aweights=counts))
    density = gaussian_kde(grid, bw_method=bandwidth_factor, weights=counts)(grid)
    # Boundary correction: divide by the kernel's mass within the limits.
    density /= ndtr((1 - grid) / bandwidth) - ndtr(-grid / bandwidth)
    return DensityCurve(limits.lower + grid * width, density / width)


def _plot_box(axes: Axes, values: np.ndarray, fences: Limits, y: float) -> None:
    """Plot a horizontal box at the negative position `y`, the `fences`, and the values outside."""
    first_quartile, median, third_quartile = compute_quantiles_inplace(values, [0.25, 0.5, 0.75])
    is_inside = (values >= fences.lower) & (values <= fences.upper)
    statistics = {
        "q1": first_quartile,
        "med": median,
        "q3": third_quartile,
        "whislo": values.min(where=is_inside, initial=first_quartile),
        "whishi": values.max(where=is_inside, initial=third_quartile),
    }
    axes.bxp(
        [statistics],
        positions=[y],
        widths=0.9 * abs(y),
        orientation="horizontal",
        manage_ticks=False,
        patch_artist=True,
        showcaps=False,
        showfliers=False,  # `plot_points` samples the outliers and clips them to the axis limits.
        boxprops={"facecolor": "white", "edgecolor": GRAY},
        whiskerprops={"color": GRAY},
        medianprops={"color": BLACK, "linewidth": 1.5},
    )
    for fence in fences:
        axes.plot([fence, fence], axes.get_ylim(), "--", color=GRAY, linewidth=0.9)
    outliers = values[~is_inside]
    plot_points(axes, outliers, np.full(len(outliers), y), GRAY)
