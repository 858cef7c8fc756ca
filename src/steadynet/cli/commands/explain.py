"""`steadynet explain`: the response curves, importances and reasons of a saved model."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import steadynet
from steadynet.cli.commands.predict import ClassLabelOption
from steadynet.cli.model_loading import LoadedModel, load_model
from steadynet.cli.options import (
    ConfigOption,
    FileArgument,
    JsonOption,
    ModelArgument,
    RepeatedValues,
    ReportOption,
    make_option,
    parse_list,
    parse_range,
)
from steadynet.cli.output import print_result, write_report
from steadynet.cli.progress_display import show_progress
from steadynet.cli.table_file import TableFile
from steadynet.cli.terminal import print_lines, print_section, print_table
from steadynet.exceptions import InputError

if TYPE_CHECKING:
    from steadynet.inspection.results import Explanation, Sensitivity
    from steadynet.tables.format import Reading

# By default, reasons are computed for a sample of about this many cells.
EXPLAINED_CELL_COUNT = 4000
MIN_EXPLAINED_ROWS = 10
MAX_EXPLAINED_ROWS = 200


def run_explain(
    model: ModelArgument,
    file: FileArgument,
    *,
    span: Annotated[
        str, make_option("robust, full, or percentiles LOW..HIGH.", "RANGE")
    ] = "robust",
    points: Annotated[int, make_option("Points on each curve.", "N", min=2)] = 21,
    shuffles: Annotated[int, make_option("Shuffles of each column.", "N", min=1)] = 5,
    line: Annotated[
        RepeatedValues, make_option("Give the reasons for the row on a line. Repeatable.", "N")
    ] = None,
    class_label: ClassLabelOption = None,
    scheduler: Annotated[str | None, make_option("Run on a Dask cluster.", "ADDRESS")] = None,
    config: ConfigOption = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    reader_options: dict[str, Any],
    random_state: int,
    n_jobs: int | None,
) -> None:
    """Show how a model's prediction depends on each column, and the reasons for single rows."""
    parsed_span = _parse_span(span)
    line_numbers = parse_list(line, int)
    table_file = TableFile(file, reader_options, other_input_paths=(config, model))
    with show_progress("Explaining"):
        table_file.check_output_paths(report)
        loaded_model = load_model(model, n_jobs)
        reading = table_file.read_all(loaded_model.like)
        explanation = None
        if line_numbers or (loaded_model.like is not None and (report or as_json)):
            explanation = _explain_lines(loaded_model, reading, line_numbers, class_label)
        sensitivity = steadynet.sensitivity(
            loaded_model.estimator,
            reading,
            span=parsed_span,
            n_points=points,
            n_repeats=shuffles,
            scheduler=scheduler,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        if report:
            write_report(report, list(filter(None, [sensitivity, explanation])), reading.notes)
    print_result(
        sensitivity,
        partial(_print_results, explanation=explanation if line_numbers else None),
        reader_notes=reading.notes,
        output_paths={"report": report},
        as_json=as_json,
        extra_json={"explanation": explanation and explanation.to_dict()},
    )


def _explain_lines(
    model: LoadedModel, reading: "Reading", line_numbers: list[int] | None, class_label: str | None
) -> "Explanation":
    """Explain the rows on `line_numbers`, or a sample of rows, and index them by line."""
    import pandas as pd

    from steadynet.utils.splitting import sample_rows

    estimator = model.estimator
    table = reading.table if model.like is None else estimator.schema_.as_frame(reading)
    table = table.set_axis(pd.Index(reading.line_numbers, name="line"))
    if line_numbers is None:
        n_rows = max(EXPLAINED_CELL_COUNT // table.shape[1], MIN_EXPLAINED_ROWS)
        rows = table.iloc[sample_rows(len(table), min(n_rows, MAX_EXPLAINED_ROWS))]
    elif absent_lines := [number for number in line_numbers if number not in table.index]:
        raise InputError(
            f"--line {absent_lines[0]} is not the line of a row. The rows are on lines "
            f"{table.index[0]} to {table.index[-1]}."
        )
    else:
        rows = table.loc[list(dict.fromkeys(line_numbers))]
    return steadynet.explain_rows(estimator, rows, class_label=class_label)


def _parse_span(span: str) -> Any:
    """Return "LOW..HIGH" as two percentiles, by default 0 and 100, and other text unchanged."""
    if ".." not in span:
        return span
    lower, upper = parse_range(span)
    return parse_list([lower or "0", upper or "100"], float)


def _print_results(sensitivity: "Sensitivity", explanation: "Explanation | None") -> None:
    print_lines("")
    print_table(sensitivity.table())
    print_section("Conclusions", sensitivity.conclusions)
    if explanation is not None:
        for line_number, *reasons in explanation.reasons.itertuples():
            print_section(f"Line {line_number}", list(filter(None, reasons)))
