"""`steadynet drift`: compare the rows of a file with the training rows of a saved model."""

from typing import TYPE_CHECKING, Any

import typer

import steadynet
from steadynet.cli.commands.predict import ExposureOption
from steadynet.cli.model_loading import load_model
from steadynet.cli.options import (
    ConfigOption,
    FileArgument,
    JsonOption,
    ModelArgument,
    ReportOption,
)
from steadynet.cli.output import print_result, write_report
from steadynet.cli.progress_display import show_progress
from steadynet.cli.table_file import TableFile
from steadynet.cli.terminal import print_lines, print_section, print_table

if TYPE_CHECKING:
    from steadynet.inspection.results import Drift

# Distinct from the statuses of a traceback (1) and of bad input (2).
EXIT_DRIFT = 3


def run_drift(
    model: ModelArgument,
    file: FileArgument,
    *,
    exposure: ExposureOption = None,
    config: ConfigOption = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    reader_options: dict[str, Any],
    n_jobs: int | None,
) -> None:
    """Compare a file with a model's training rows. The exit status is 3 if it has drifted."""
    table_file = TableFile(file, reader_options, other_input_paths=(config, model))
    with show_progress("Comparing"):
        table_file.check_output_paths(report)
        loaded_model = load_model(model, n_jobs)
        reading = table_file.read_all(loaded_model.like)
        drift = steadynet.detect_drift(loaded_model.estimator, reading, exposure=exposure)
        if report:
            write_report(report, [drift], reading.notes)
    print_result(
        drift,
        _print_drift,
        reader_notes=reading.notes,
        output_paths={"report": report},
        as_json=as_json,
    )
    if drift.drifted:
        raise typer.Exit(EXIT_DRIFT)


def _print_drift(drift: "Drift") -> None:
    print_lines("")
    columns = drift.columns
    print_table(columns.assign(drifted=columns["drifted"].map({True: "yes", False: "no"})))
    print_section("Conclusions", drift.conclusions)
