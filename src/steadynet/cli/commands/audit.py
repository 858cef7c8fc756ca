"""`steadynet audit`: list the cells of a file that are probably wrong."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import steadynet
from steadynet.cli.options import (
    ConfigOption,
    FileArgument,
    JsonOption,
    ReportOption,
    make_option,
    make_output_option,
)
from steadynet.cli.output import print_result, write_report
from steadynet.cli.progress_display import show_progress
from steadynet.cli.table_file import TableFile
from steadynet.cli.terminal import print_heading, print_section, print_table
from steadynet.exceptions import InputError

if TYPE_CHECKING:
    from steadynet.auditing.result import Audit

_MAX_PRINTED_ISSUES = 20
_MAX_PRINTED_EXAMPLES = 2
_MAX_PRINTED_CONSTRAINTS = 10

DecisionsOption = Annotated[
    Path | None, make_option("Apply a findings file whose decision column is marked.", "PATH")
]


def run_audit(
    file: FileArgument,
    *,
    target: Annotated[
        str | None, make_option("The column to be predicted, if any.", "COLUMN")
    ] = None,
    config: ConfigOption = None,
    decisions: DecisionsOption = None,
    findings: Annotated[
        Path | None, make_output_option("Write every finding, as CSV or Parquet.")
    ] = None,
    limit: Annotated[
        int | None, make_option("Write only the N findings to review first.", "N", min=1)
    ] = None,
    cleaned: Annotated[
        Path | None, make_output_option("Write the table with bad cells blanked.")
    ] = None,
    repaired: Annotated[
        Path | None, make_output_option("Write the table with bad cells corrected or blanked.")
    ] = None,
    changes: Annotated[
        Path | None, make_output_option("The log of --repaired; by default, NAME.changes.csv.")
    ] = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    column_options: dict[str, Any],
    reader_options: dict[str, Any],
    random_state: int,
    n_jobs: int | None,
) -> None:
    """List the cells that look wrong, what each should probably be, and why."""
    if limit and not findings:
        raise InputError("--limit shortens the findings file. Add --findings PATH.")
    if repaired and not changes:
        name = Path(repaired.name.removesuffix(".gz")).stem
        changes = repaired.parent / f"{name}.changes.csv"
    table_paths = {
        "findings": findings,
        "cleaned": cleaned,
        "repaired": repaired,
        "changes": changes,
    }
    table_file = TableFile(
        file, reader_options, column_options, other_input_paths=(config, decisions)
    )
    with show_progress("Auditing"):
        from steadynet.tables.writing import check_table_path

        table_file.check_output_paths(*table_paths.values(), report)
        for path in filter(None, table_paths.values()):
            check_table_path(path)
        reading = table_file.read_all()
        audit = steadynet.audit(
            reading,
            target,
            **table_file.get_schema_options(reading),
            decisions=decisions,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        if findings:
            audit.write_findings(findings, limit)
        if cleaned:
            audit.write_cleaned(cleaned)
        if changes:
            audit.write_changes(changes)
        if repaired:
            audit.write_repaired(repaired)
        if report:
            write_report(report, [audit], reading.notes)
    print_result(
        audit,
        partial(_print_audit, is_repaired=bool(repaired), has_findings_file=bool(findings)),
        reader_notes=reading.notes,
        output_paths={**table_paths, "report": report},
        as_json=as_json,
    )


def _print_audit(audit: "Audit", *, is_repaired: bool, has_findings_file: bool) -> None:
    """Print the issues with their first findings, the counts by column, rules and conclusions."""
    from steadynet.auditing.result import KINDS

    if len(audit.findings):
        lines = audit.describe_issues(_MAX_PRINTED_ISSUES, _MAX_PRINTED_EXAMPLES)
        if not has_findings_file:
            lines.append(f"To review all {len(audit.findings):,}, add --findings PATH.")
        print_section("Findings by issue, worst first", lines)
        print_heading("Cells of each kind")
        print_table(audit.columns[audit.columns[list(KINDS)].any(axis=1)])
    constraints = audit.constraints.sort_values("violations", ascending=False, kind="stable")
    lines = [
        f"{rule.rule}: holds in {rule.support:,} rows, violated in {rule.violations:,}"
        for rule in constraints.head(_MAX_PRINTED_CONSTRAINTS).itertuples()
    ]
    if len(constraints) > len(lines):
        lines.append(f"... and {len(constraints) - len(lines):,} more")
    print_section("Rules learnt from the table", lines)
    conclusions = list(audit.conclusions)
    if is_repaired:
        corrected_count = audit.issues["corrections"].sum()
        blanked_count = len(audit.changes) - corrected_count
        conclusions.append(f"Repairs: {corrected_count:,} corrected and {blanked_count:,} blanked.")
    print_section("Conclusions", conclusions)
