"""The content of a report, independent of its rendering as HTML or as figures."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes

# These limits bound a report's file size and rendering time, whatever the size of the table.
MAX_TABLE_ROWS = 1000
MAX_PLOTTED_COLUMNS = 18


class Chart(NamedTuple):
    """One plot. `key` is its name in the result of `charts`, and `note` is its caption."""

    key: str
    title: str
    note: str
    axes: Axes


class RowGroup(NamedTuple):
    """The heading of `row_count` consecutive rows of a table."""

    title: str
    badge: str
    note: str
    row_count: int


class Table(NamedTuple):
    """A data frame to render. `exact_columns` are not rounded; `filter_columns` get a drop-down.

    With `groups`, rows are sorted within their group, and only the first few are shown at first.
    """

    title: str
    frame: pd.DataFrame
    note: str = ""
    is_full_width: bool = True
    exact_columns: Sequence[str] = ()
    filter_columns: Sequence[str] = ()
    groups: Sequence[RowGroup] = ()


class Interval(NamedTuple):
    """A table cell that holds an estimate and the bounds of its confidence interval."""

    value: float
    lower: float
    upper: float


# None stands for a chart or table that does not apply to the result, and is not rendered.
Block = Chart | Table | None


class SummaryMetric(NamedTuple):
    """A formatted number that is shown at the top of the report."""

    label: str
    value: str
    note: str = ""


class Subsection(NamedTuple):
    """The charts and tables under one heading."""

    title: str
    note: str
    blocks: Sequence[Block]


class ResultSection(NamedTuple):
    """The content that one result adds to a report, other than its conclusions and warnings."""

    title: str
    subsections: Sequence[Subsection]
    summary_metrics: Sequence[SummaryMetric] = ()


def format_truncation_note(n_shown: int, n_total: int, item_name: str) -> str:
    """Return a sentence, with a leading space, if `n_shown` is below `n_total`; otherwise ""."""
    return f" Shown are {n_shown:,} of {n_total:,} {item_name}." if n_shown < n_total else ""


def merge_interval_columns(
    frame: pd.DataFrame, value_column: str, lower_column: str, upper_column: str
) -> pd.DataFrame:
    """Return `frame` with `Interval` cells in `value_column`, and without the bound columns."""
    intervals = list(map(Interval, frame[value_column], frame[lower_column], frame[upper_column]))
    merged = frame.drop(columns=[lower_column, upper_column])
    merged[value_column] = pd.Series(intervals, index=frame.index, dtype=object)
    return merged
