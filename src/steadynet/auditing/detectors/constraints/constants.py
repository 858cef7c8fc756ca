"""Detection of wrong numbers and dates in a column that holds one value."""

import numpy as np
from rapidfuzz.distance import OSA

from steadynet.auditing.detectors.encoded_table import Constraint, EncodedColumn, EncodedTable
from steadynet.auditing.detectors.grouping import (
    compute_collision_rate,
    is_predicted_by_another_column,
)

_MIN_ROWS = 20
_MIN_SHARE = 0.75
# Longer text is left to the detector of misspellings.
_MAX_CODE_LENGTH = 3
# Exceptions on one side only may be a real tail, so the constant must then fill more of the column.
_MIN_ONE_SIDED_SHARE = 0.85
# Valid minorities repeat their values; errors hardly do.
_MAX_EXCEPTION_COLLISION_RATE = 0.1


def detect_constant_violations(table: EncodedTable) -> None:
    """Learn the constant columns, and report the scattered values that differ from the constant.

    Misspellings of a constant text have been corrected before, and are counted as violations.
    """
    for column in table.columns:
        counts = column.count_values()
        mode = int(counts.argmax())
        if counts.sum() < _MIN_ROWS or counts[mode] < _MIN_SHARE * counts.sum():
            continue
        is_exception = (column.codes >= 0) & (column.codes != mode)
        rows = np.flatnonzero(is_exception)
        if len(rows) and (
            not _has_scattered_exceptions(column, counts, mode)
            or is_predicted_by_another_column(table, is_exception, [column])
        ):
            continue
        (constant,) = column.format_values(column.values[[mode]])
        rule = f"{column.label} is always {constant}"
        support = int((column.original_codes == mode).sum())
        n_violations = int(counts.sum() + column.is_uncorrected.sum()) - support
        table.constraints.append(
            Constraint("constant", (column.name,), rule, support, n_violations)
        )
        uncorrected_rows = np.flatnonzero(column.is_uncorrected)
        corrections = np.repeat(column.values[[mode]], len(uncorrected_rows))
        table.correct_cells(column, uncorrected_rows, corrections, rule)
        table.report_cells(
            column,
            rows,
            detector="constant",
            issue=rule,
            reasons=[
                f"{text} differs from {constant}, which {support:,} other rows hold."
                for text in column.format_cells(rows)
            ],
            probability=0.9 + 0.08 * counts[mode] / counts.sum(),
            expected=np.repeat(column.values[[mode]], len(rows)),
            is_sure=True,
        )


def _has_scattered_exceptions(column: EncodedColumn, counts: np.ndarray, mode: int) -> bool:
    """Return whether the other values look like errors, and not like a real minority."""
    constant = column.values[mode]
    is_exception = counts > 0
    is_exception[mode] = False
    if column.kind == "text":
        is_dominant = counts[mode] >= _MIN_ONE_SIDED_SHARE * counts.sum()
        return is_dominant and all(
            _is_mistyped_code(text, constant) for text in column.values[is_exception]
        )
    # A number with two significant digits, such as 0, 12 or 500, is a default that others exceed.
    if column.kind == "number" and float(f"{constant:.1e}") == constant:
        return False
    if compute_collision_rate(counts[is_exception]) > _MAX_EXCEPTION_COLLISION_RATE:
        return False
    deviations = column.values[is_exception] - constant
    if 0.1 <= np.mean(deviations > 0) <= 0.9:
        return True
    # A floor or a cap has real values next to it, and fewer with increasing distance.
    distances = np.abs(deviations)
    is_limit = len(distances) >= 5 and distances.min() < 0.1 * np.median(distances)
    is_limit &= np.mean(distances) > 1.15 * np.median(distances)
    return not is_limit and counts[mode] >= _MIN_ONE_SIDED_SHARE * counts.sum()


def _is_mistyped_code(text: str, code: str) -> bool:
    """Return whether `text` is one edit from the short `code`, and unlike another valid code.

    "NJ" and "NYC" are valid beside "NY". "zNY", "YN" and "Nq" are not.
    """
    if not 2 <= len(code) <= _MAX_CODE_LENGTH or OSA.distance(text, code) != 1:
        return False
    if text.lower() != code.lower() and code.isupper() and not text.isupper():
        return True
    is_substitution = len(text) == len(code) and sorted(text) != sorted(code)
    is_extension = text.startswith(code) or code.startswith(text)
    return text.isalpha() and not is_substitution and not is_extension
