"""Detection of dates that stand for a missing value, such as 1900-01-01 and 9999-12-31."""

import numpy as np
import pandas as pd

from steadynet.auditing.detectors.encoded_table import EncodedColumn, EncodedTable
from steadynet.auditing.findings import FindingGroup
from steadynet.auditing.messages import format_count

# The epochs and limits of common databases, spreadsheets and operating systems.
CONVENTIONAL_DAYS = np.array(
    [
        *("0001-01-01", "1111-11-11", "1601-01-01", "1753-01-01", "1800-01-01", "1899-12-30"),
        *("1899-12-31", "1900-01-01", "1901-01-01", "1904-01-01", "1960-01-01", "1969-12-31"),
        *("1970-01-01", "2038-01-19", "2079-06-06", "2099-01-01", "2099-12-31", "2100-01-01"),
        *("2262-04-11", "2999-12-31", "4712-12-31", "9999-01-01", "9999-09-09", "9999-12-31"),
    ],
    dtype="M8[D]",
).astype(np.float64)
_MIN_REPETITIONS = 3
_MAX_CANDIDATES = 10
_N_NEIGHBORS = 20
_MIN_GAP_DAYS = 365


def detect_sentinel_dates(table: EncodedTable) -> None:
    """Report conventional or repeated dates that a gap or their count sets apart."""
    for column in table.columns:
        if column.kind != "date":
            continue
        days = np.floor(column.get_numbers())
        for day in find_sentinel_days(days[~np.isnan(days)]):
            _report_sentinel(table, column, np.flatnonzero(days == day), day)


def find_sentinel_days(days: np.ndarray) -> list[float]:
    """Return the sentinel values among `days`, which are whole days since 1970.

    Examples
    --------
    >>> find_sentinel_days(np.append(np.arange(19000.0, 19100.0), 0.0))
    [0.0]
    """
    uniques, counts = np.unique(days, return_counts=True)
    dates = pd.DatetimeIndex(np.clip(uniques, -1e6, 3e6).astype("M8[D]"))
    is_conventional = np.isin(uniques, CONVENTIONAL_DAYS)
    is_year_boundary = np.asarray(dates.is_year_start | dates.is_year_end)
    is_candidate = is_conventional | (is_year_boundary & (counts >= _MIN_REPETITIONS))
    if is_candidate.sum() > _MAX_CANDIDATES or is_candidate.mean() > 0.5:
        is_candidate = is_conventional  # Many dates are known only to the year.
    other_days = uniques[~is_candidate]
    if not len(other_days):
        return []
    low, high = np.quantile(other_days, [0.01, 0.99])
    sentinel_days = []
    for index in np.flatnonzero(is_candidate):
        distances = np.abs(other_days - uniques[index])
        nearest = np.argsort(distances)[:_N_NEIGHBORS]
        neighbor_count = counts[~is_candidate][nearest].max()
        gap = max(low - uniques[index], uniques[index] - high)
        min_gap = max((0.25 if is_conventional[index] else 1) * (high - low), _MIN_GAP_DAYS)
        is_isolated = gap > min_gap and distances.min() > _MIN_GAP_DAYS
        boundary_count = np.median(counts[is_year_boundary & ~is_conventional].tolist() or [0])
        is_spike = counts[index] >= 3 * max(neighbor_count, boundary_count) + _MIN_REPETITIONS
        if is_isolated or (is_conventional[index] and is_spike):
            sentinel_days.append(float(uniques[index]))
    return sentinel_days


def _report_sentinel(
    table: EncodedTable, column: EncodedColumn, rows: np.ndarray, day: float
) -> None:
    date = np.datetime64(int(day), "D")
    group = FindingGroup(
        column=column.name,
        kind="code",
        rows=rows,
        detector="sentinel",
        issue=f"{date} in {column.label}",
        reason=f"{date} looks like a code for a missing value "
        f"({format_count(len(rows), 'cell')} in this column).",
    )
    table.groups.append(group)
    column.codes[rows] = -1
