"""Detection of valid numbers in a recurring unit that cannot be converted to their column's."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA

from steadynet.auditing.findings import FindingGroup
from steadynet.auditing.messages import format_column, format_count, format_value
from steadynet.tables.parsing.units import is_known_unit
from steadynet.tables.schema.aligned_table import RejectedCell
from steadynet.tables.schema.schema import Schema
from steadynet.utils.string_edits import compute_distance_limits

# One number with a unit before or after it. A unit may end in an exponent, as in "g/m2".
_QUANTITY = re.compile(r"([^\d]*?)[+-]?\d[\d.,]*\s*((?:[^\d.,]\D*[23]?)?)")
_MIN_REPETITIONS = 3
# Such a value is usually right, although no model can use it.
_ERROR_PROBABILITY = 0.1


class SeparatedCells(NamedTuple):
    """The findings for the cells in another unit, and the remaining rejected cells."""

    groups: list[FindingGroup]
    rejected_cells: list[RejectedCell]


def separate_other_units(rejected_cells: list[RejectedCell], schema: Schema) -> SeparatedCells:
    """Report as "rare" the unreadable cells whose unit recurs in a column with another unit."""
    indices_by_unit = defaultdict(list)
    for index, (_, column, value, cause) in enumerate(rejected_cells):
        has_unit = cause == "unreadable" and column not in schema.date_formats
        if has_unit and (match := _QUANTITY.fullmatch(str(value).strip())):
            prefix, suffix = match.groups()
            if bool(prefix) != bool(suffix):
                indices_by_unit[column, (prefix or suffix).strip()].append(index)

    groups = []
    separated_indices = set()
    for (column, unit), indices in indices_by_unit.items():
        column_unit = getattr(schema.column_formats.get(column), "unit", None)
        if len(indices) < _MIN_REPETITIONS or not _is_other_unit(unit, column_unit):
            continue
        separated_indices.update(indices)
        rows, _, values, _ = zip(*(rejected_cells[index] for index in indices), strict=True)
        description = (
            f"is in {format_value(unit)} ({format_count(len(rows), 'cell')}), which cannot be "
            f"converted to the column's {format_value(column_unit)}."
        )
        groups.append(
            FindingGroup(
                column=column,
                kind="rare",
                rows=np.array(rows),
                detector="rejected",
                issue=f"Values in {format_value(unit)} in {format_column(column)}",
                reason=[f"{format_value(value)} {description}" for value in values],
                probability=_ERROR_PROBABILITY,
                expected=np.nan,
                value=values,
            )
        )
    remaining = [cell for i, cell in enumerate(rejected_cells) if i not in separated_indices]
    return SeparatedCells(groups, remaining)


def _is_other_unit(unit: str, column_unit: str | None) -> bool:
    """Return whether `unit` is neither `column_unit` after a mistyped digit, nor misspelled."""
    if not column_unit or unit.endswith(column_unit):
        return False
    distance = OSA.distance(unit.lower(), column_unit.lower())
    return is_known_unit(unit) or bool(distance > compute_distance_limits([column_unit])[0])
