"""`steadynet predict`: predict the rows of a file, or of many files on a Dask cluster."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from steadynet.cli.model_loading import load_model
from steadynet.cli.options import (
    ConfigOption,
    FileArgument,
    JsonOption,
    ModelArgument,
    RepeatedValues,
    make_option,
    make_output_option,
    parse_list,
)
from steadynet.cli.prediction.many_files import is_multiple_input, list_file_jobs, predict_files
from steadynet.cli.prediction.single_file import PredictionOptions, PredictionSummary, predict_file
from steadynet.cli.progress_display import ProgressDisplay, show_progress
from steadynet.cli.table_file import TableFile, is_standard_output
from steadynet.cli.terminal import convert_options_to_flags, format_json, print_lines

if TYPE_CHECKING:
    import pandas as pd

ExposureOption = Annotated[
    str | None, make_option("The time at risk; by default, the column that fit used.", "COLUMN")
]
ClassLabelOption = Annotated[
    str | None, make_option("The class whose probability is explained.", "LABEL")
]


def run_predict(
    model: ModelArgument,
    file: FileArgument,
    *,
    keep: Annotated[
        RepeatedValues, make_option("Copy a column, such as an ID. Repeatable.", "COLUMN")
    ] = None,
    coverage: Annotated[
        float, make_option("The fraction of targets within intervals.", "SHARE")
    ] = 0.9,
    quantiles: Annotated[
        RepeatedValues, make_option("Add quantiles, such as 0.1,0.9.", "LEVELS")
    ] = None,
    reasons: Annotated[int, make_option("Add each row's main reasons in words.", "N", min=0)] = 0,
    class_label: ClassLabelOption = None,
    exposure: ExposureOption = None,
    scheduler: Annotated[
        str | None,
        make_option("Predict a directory or a pattern of files on a Dask cluster.", "ADDRESS"),
    ] = None,
    config: ConfigOption = None,
    output_path: Annotated[
        Path | None,
        make_output_option(
            "CSV or Parquet; by default, standard output. For many files, a directory.",
            "PATH",
            "--output",
            "-o",
        ),
    ] = None,
    as_json: JsonOption = False,
    reader_options: dict[str, Any],
    n_jobs: int | None,
) -> None:
    """Predict every row of a file, with an interval or probabilities, reasons and warnings."""
    if is_standard_output(output_path):
        output_path = None
    options = PredictionOptions(
        keep=keep or (),
        coverage=coverage,
        quantiles=parse_list(quantiles, float) or (),
        n_reasons=reasons,
        class_label=class_label,
        exposure=exposure,
    )
    table_file = TableFile(file, reader_options, other_input_paths=(config, model))
    files: dict[str, Any] = {"output": str(output_path)} if output_path else {}
    with show_progress("Loading") as display:
        loaded_model = load_model(model, n_jobs)
        options.validate(loaded_model.estimator)
        if is_multiple_input(file) or scheduler is not None:
            jobs = list_file_jobs(table_file, output_path)
            summary = predict_files(loaded_model, jobs, options, scheduler=scheduler, n_jobs=n_jobs)
            files["outputs"] = {
                str(job.table_file.path): str(job.output_path)
                for job in jobs
                if job.output_path.exists()
            }
        else:
            table_file.check_output_paths(output_path)
            with _open_prediction_writer(output_path, as_json, display) as write_predictions:
                summary = predict_file(loaded_model, table_file, write_predictions, options)
    if as_json:
        _print_json_summary(summary, files)
    else:
        _print_text_summary(summary, output_path)


@contextmanager
def _open_prediction_writer(
    output_path: Path | None, as_json: bool, display: ProgressDisplay
) -> Iterator[Callable[["pd.DataFrame"], None]]:
    """Yield a function that writes one chunk to `output_path`, or to standard output if None.

    JSON on standard output is streamed: this opens the object and its "predictions" array, and
    `_print_json_summary` closes both.
    """
    from steadynet.tables.writing import table_writer

    json_prefix = '{"predictions": ['
    with table_writer(output_path) as write_table:

        def write_predictions(frame: "pd.DataFrame") -> None:
            nonlocal json_prefix
            if output_path is None and sys.stdout.isatty():
                display.close()
                frame = frame.map(_escape_control_characters)
                frame = frame.rename(columns=_escape_control_characters)
            if output_path is None and as_json:
                records = format_json(frame).removeprefix("[").removesuffix("]")
                print(json_prefix, records, sep="", end="")
                json_prefix = ", "
            else:
                write_table(frame)

        yield write_predictions


def _escape_control_characters(value: Any) -> Any:
    from steadynet.utils.formatting import sanitize_text

    return sanitize_text(value) if isinstance(value, str) else value


def _print_json_summary(summary: PredictionSummary, files: dict[str, Any]) -> None:
    document = summary._asdict()
    document["notes"] = [convert_options_to_flags(note) for note in summary.notes]
    document["files"] = files
    text = format_json(document)
    if not files:
        # Continue the object that `_open_prediction_writer` opened.
        text = "], " + text.removeprefix("{")
    print(text)


def _print_text_summary(summary: PredictionSummary, output_path: Path | None) -> None:
    """Print to standard error, because standard output may hold the predictions."""
    headline = f"Predicted {summary.n_rows:,} row(s)"
    if output_path:
        headline += f" into {output_path}"
    headline += f"; {summary.n_warned:,} have a warning:" if summary.n_warned else "."
    examples = []
    for example in summary.first_warnings:
        location = " {file}, line {line}" if "file" in example else " line {line}"
        examples.append((location + ": {warning}").format(**example))
    print_lines(*summary.notes, headline, *examples, file=sys.stderr)
