"""The order in which the rule-based detectors run. Each sees the corrections of those before it."""

import numpy as np

from steadynet.auditing.detectors.constraints.arithmetic import check_arithmetic
from steadynet.auditing.detectors.constraints.constants import detect_constant_violations
from steadynet.auditing.detectors.constraints.dependencies import (
    check_dependencies,
    screen_dependencies,
)
from steadynet.auditing.detectors.constraints.keys import detect_key_violations
from steadynet.auditing.detectors.constraints.orderings import check_orderings
from steadynet.auditing.detectors.constraints.sequences import detect_sequence_violations
from steadynet.auditing.detectors.constraints.sources import detect_source_conflicts
from steadynet.auditing.detectors.constraints.violations import report_violations
from steadynet.auditing.detectors.duplicates import find_duplicate_rows, report_duplicate_rows
from steadynet.auditing.detectors.encoded_table import EncodedColumn, EncodedTable
from steadynet.auditing.detectors.sentinel_dates import detect_sentinel_dates
from steadynet.auditing.detectors.text.formats import detect_format_errors
from steadynet.auditing.detectors.text.spelling import detect_misspellings
from steadynet.utils.parallel import limit_blas_threads


def run_detectors(table: EncodedTable) -> EncodedColumn | None:
    """Add all findings and constraints to `table`, and return its key column."""
    first_rows = find_duplicate_rows(table)
    is_duplicate = first_rows != np.arange(table.n_rows)
    # Missing cells and values near the float64 maximum give NaN, which fails each comparison.
    with np.errstate(all="ignore"), limit_blas_threads():
        detect_sentinel_dates(table)
        detect_misspellings(table)
        detect_format_errors(table)
        detect_constant_violations(table)
        detect_sequence_violations(table)

        candidates = screen_dependencies(table)
        resolved_columns = detect_source_conflicts(table, candidates)
        candidates = [
            candidate
            for candidate in candidates
            if {*candidate.determinants, candidate.dependent}.isdisjoint(resolved_columns)
        ]
        checks = [*check_arithmetic(table)]
        checks += check_dependencies(table, candidates, is_duplicate)
        checks += list(check_orderings(table, checks))
        report_violations(table, checks)
        key = detect_key_violations(table, is_duplicate)
    report_duplicate_rows(table, first_rows, key)
    return key
