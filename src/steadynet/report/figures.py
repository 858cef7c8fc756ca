"""Create figures, with their axes, ticks and legends, and lay them out."""

import io
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import EngFormatter, MaxNLocator
from matplotlib.transforms import blended_transform_factory

from steadynet.utils.formatting import sanitize_text

# Sizes are in inches. The width is that of a phone screen, so that text is never scaled far down.
_FIGURE_WIDTH = 4.2
_X_AXIS_HEIGHT = 0.58
_ROTATED_LABELS_HEIGHT = 0.35
_TITLE_HEIGHT = 0.3
_LEGEND_ROW_HEIGHT = 0.2
_PADDING = 0.08
# The number of characters that fit in one legend row, and the width of a handle in characters.
_LEGEND_ROW_LENGTH = 58
_LEGEND_HANDLE_LENGTH = 5
# A longer category name is drawn above its row, because beside it the plot would be too narrow.
_MAX_TICK_LABEL_LENGTH = 22


class _NotebookFigure(Figure):
    """A figure that a notebook can display although pyplot does not manage it."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=130)
        return buffer.getvalue()


class _VisibleTickLocator(MaxNLocator):
    """Omits the ticks outside the axis limits, because ticks dominate the rendering time."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(vmin, vmax))
        return ticks[(ticks >= min(vmin, vmax)) & (ticks <= max(vmin, vmax))]


class _TickFormatter(EngFormatter):
    """Formats large ticks as 250k or 1.5M. Years and fractions keep their digits: not 2k, 500m."""

    ENG_PREFIXES = {0: "", 3: "k", 6: "M", 9: "B", 12: "T"}  # noqa: RUF012

    def format_ticks(self, values: Any) -> list[str]:
        magnitude = np.abs(values).max(initial=0)
        # Rounding in the locator can leave a tick such as 1e-17 in place of 0.
        ticks = np.where(np.abs(values) <= 1e-12 * magnitude, 0.0, values)
        # EngFormatter keeps 6 significant digits, too few to distinguish closely spaced ticks.
        is_closely_spaced = np.any(np.abs(np.diff(ticks)) < 1e-5 * magnitude)
        if 1e4 <= magnitude < 1e15 and not is_closely_spaced:
            return [self.format_eng(tick) for tick in ticks]
        return [f"{tick:.12g}" for tick in ticks]


def create_axes(x_label: object = "", y_label: object = "", height: float = 2.1) -> Axes:
    """Return empty axes, about `height` inches high, on a new figure."""
    axes = _NotebookFigure(figsize=(_FIGURE_WIDTH, height + _X_AXIS_HEIGHT)).add_subplot()
    axes.set_xlabel(sanitize_text(x_label, 55))
    axes.set_ylabel(sanitize_text(y_label, 32))
    for axis in (axes.xaxis, axes.yaxis):
        locator = _VisibleTickLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=3)
        axis.set_major_locator(locator)
        axis.set_major_formatter(_TickFormatter(sep=""))
    axes.grid(axis="y")
    return axes


def create_category_axes(categories: Sequence[object], x_label: object) -> Axes:
    """Return axes on which `categories[i]` labels the row y = i, with row 0 at the top."""
    labels = [sanitize_text(category, 60) for category in categories]
    has_long_labels = any(len(label) > _MAX_TICK_LABEL_LENGTH for label in labels)
    row_height = 0.36 if has_long_labels else 0.24
    axes = create_axes(x_label, height=max(0.9, len(labels) * row_height))
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    axes.set_yticks(range(len(labels)), [""] * len(labels) if has_long_labels else labels)
    axes.set_ylim(len(labels) - 0.5, -0.8 if has_long_labels else -0.5)
    if has_long_labels:
        transform = axes.get_yaxis_transform()
        for row_index, label in enumerate(labels):
            axes.text(0, row_index - 0.3, label, transform=transform, size=9, in_layout=False)
    return axes


def add_legend(axes: Axes, line_labels: Sequence[object] | None = None) -> None:
    """Add a legend above `axes`, for its labeled artists or for its lines as `line_labels`."""
    handles, labels = (
        axes.get_legend_handles_labels() if line_labels is None else (axes.lines, line_labels)
    )
    texts = [sanitize_text(label, 50) for label in labels]
    if not texts:
        return
    n_columns = _LEGEND_ROW_LENGTH // (max(map(len, texts)) + _LEGEND_HANDLE_LENGTH)
    figure = _get_figure(axes)
    # Anchor x to the figure, so that wide y tick labels do not push the legend off its right edge.
    axes.legend(
        handles,
        texts,
        ncols=n_columns,
        loc="lower left",
        bbox_to_anchor=(0.03, 1.02),
        bbox_transform=blended_transform_factory(figure.transFigure, axes.transAxes),
    )
    _increase_height(figure, _LEGEND_ROW_HEIGHT * math.ceil(len(texts) / n_columns))


def layout_figure(axes: Axes, title: str = "") -> Figure:
    """Add `title` to the figure of `axes`, apply constrained layout, and return the figure."""
    figure = _get_figure(axes)
    if title:
        figure.suptitle(sanitize_text(title, 50), x=0.02, ha="left", weight="bold")
        _increase_height(figure, _TITLE_HEIGHT)
    # The engine is not attached to the figure: `savefig` would then draw everything twice.
    engine = ConstrainedLayoutEngine(w_pad=_PADDING, h_pad=_PADDING)
    engine.execute(figure)

    tick_labels = axes.get_xticklabels()
    extents = [label.get_window_extent().padded(2) for label in tick_labels]
    if any(left.overlaps(right) for left, right in pairwise(extents)):
        for label in tick_labels:
            label.set(rotation=35, rotation_mode="anchor", horizontalalignment="right")
        _increase_height(figure, _ROTATED_LABELS_HEIGHT)
        engine.execute(figure)
    # Constrained layout ignores the width of the x label.
    if axes.xaxis.label.get_window_extent().x1 > figure.bbox.x1:
        axes.xaxis.label.set(x=1, horizontalalignment="right")
    return figure


def _get_figure(axes: Axes) -> Figure:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return figure


def _increase_height(figure: Figure, inches: float) -> None:
    figure.set_figheight(figure.get_figheight() + inches)
