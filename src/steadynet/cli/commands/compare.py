"""`steadynet compare`: evaluate a grid of models and outlier treatments on the same splits."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import steadynet
from steadynet.cli.options import (
    ConfigOption,
    FileArgument,
    JsonOption,
    RepeatedValues,
    ReportOption,
    TargetOption,
    TaskOption,
    make_option,
    make_output_option,
    parse_list,
)
from steadynet.cli.output import print_result, write_report
from steadynet.cli.progress_display import show_progress
from steadynet.cli.study_options import ExposureOption, TrustedColumnsOption, WeightOption
from steadynet.cli.table_file import TableFile
from steadynet.cli.task_inference import infer_task
from steadynet.cli.terminal import print_heading, print_lines, print_section, print_table

if TYPE_CHECKING:
    from steadynet.model_selection.results import Comparison


def _make_grid_option(help_text: str, metavar: str = "NAMES") -> Any:
    return make_option(help_text, metavar, rich_help_panel="The grid (join values with commas)")


def run_compare(
    file: FileArgument,
    target: TargetOption,
    *,
    task: TaskOption = None,
    metric: Annotated[
        str | None,
        make_option(
            "rmse, mae, poisson_deviance, tweedie_deviance; brier, log_loss, error_rate.", "NAME"
        ),
    ] = None,
    stress: Annotated[
        bool, make_option("Inject 2, 5, 10 and 20% of faults.", None, "--stress")
    ] = False,
    shares: Annotated[
        RepeatedValues, make_option("Inject these fractions instead.", "SHARES")
    ] = None,
    faults: Annotated[
        Literal["cells", "targets", "both"], make_option("What to corrupt.")
    ] = "cells",
    weight: WeightOption = None,
    exposure: ExposureOption = None,
    trusted_columns: TrustedColumnsOption = None,
    config: ConfigOption = None,
    models: Annotated[
        RepeatedValues,
        _make_grid_option("steady, network, linear, svm, neighbours, forest, boosting, adaboost."),
    ] = None,
    rules: Annotated[
        RepeatedValues, _make_grid_option("Such as iqr, zscore, mad, percentile, gap, esd.")
    ] = None,
    treatments: Annotated[
        RepeatedValues, _make_grid_option("Such as none, drop, clip, median, blank, squash.")
    ] = None,
    activations: Annotated[
        RepeatedValues, _make_grid_option("Such as relu, tanh, logistic, silu.")
    ] = None,
    depths: Annotated[
        RepeatedValues, _make_grid_option("Numbers of hidden layers.", "NUMBERS")
    ] = None,
    losses: Annotated[
        RepeatedValues, _make_grid_option("Such as squared_error, absolute_error, huber.")
    ] = None,
    resume: Annotated[
        Path | None, make_output_option("Keep finished fits here, and reuse them.", "FOLDER")
    ] = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    column_options: dict[str, Any],
    split_options: dict[str, Any],
    reader_options: dict[str, Any],
    random_state: int,
    n_jobs: int | None,
) -> None:
    """Try models and outlier treatments on the same rows, and say which differences are real."""
    grid_options: dict[str, Any] = {
        "models": parse_list(models),
        "rules": parse_list(rules),
        "treatments": parse_list(treatments),
        "activations": parse_list(activations),
        "losses": parse_list(losses),
        "depths": parse_list(depths, int),
    }
    fault_fractions = parse_list(shares, float)
    table_file = TableFile(file, reader_options, column_options, other_input_paths=(config,))
    with show_progress("Running the study"):
        table_file.check_output_paths(report)
        reading = table_file.read_all()
        schema_options = table_file.get_schema_options(reading)
        comparison = steadynet.compare(
            reading,
            target,
            task=task
            or ("regression" if exposure else infer_task(reading, target, schema_options)),
            metric=metric,
            stress=fault_fractions or stress,
            faults=faults,
            sample_weight=weight,
            exposure=exposure,
            trusted_columns=trusted_columns or None,
            checkpoint=resume,
            random_state=random_state,
            n_jobs=n_jobs,
            **grid_options,
            **split_options,
            **schema_options,
        )
        if report:
            write_report(report, [comparison], reading.notes)
    print_result(
        comparison,
        _print_comparison,
        reader_notes=reading.notes,
        output_paths={"report": report},
        as_json=as_json,
    )


def _print_comparison(comparison: "Comparison") -> None:
    """Print the ranking, the stress test's errors if there are any, and the conclusions."""
    print_lines("")
    print_table(comparison.table().rename(columns=lambda name: name.removeprefix("difference_")))
    for title, table in comparison.get_detail_tables().items():
        print_heading(title)
        print_table(table)
    print_section("Conclusions", comparison.conclusions)
