"""`steadynet fit`: evaluate the default model on a file, then train it on all rows and save it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import steadynet
from steadynet.cli.commands.audit import DecisionsOption
from steadynet.cli.options import (
    ConfigOption,
    EffortOption,
    FileArgument,
    JsonOption,
    ReportOption,
    TargetOption,
    TaskOption,
    make_option,
    make_output_option,
)
from steadynet.cli.output import print_result, write_report
from steadynet.cli.progress_display import show_progress
from steadynet.cli.study_options import ExposureOption, TrustedColumnsOption, WeightOption
from steadynet.cli.table_file import TableFile
from steadynet.cli.task_inference import infer_task
from steadynet.cli.terminal import print_heading, print_lines, print_section, print_table
from steadynet.exceptions import InputError

if TYPE_CHECKING:
    from steadynet.model_selection.results import Evaluation
    from steadynet.tables.format import Reading

_MAX_COLUMNS_PER_ROLE = 30
_MAX_COLUMN_NAME_LENGTH = 60
_MAX_CONFUSION_CLASSES = 10


class FitResult(NamedTuple):
    """The result of `fit_file`.

    `estimator` is None unless a model or ONNX file was written, and `audit` unless a report was
    written or decisions were applied.
    """

    reader_notes: list[str]
    evaluation: "Evaluation"
    estimator: Any
    audit: Any


def _make_threshold_option(help_text: str, metavar: str) -> Any:
    return make_option(help_text, metavar, rich_help_panel="Two classes (at most one threshold)")


def run_fit(
    file: FileArgument,
    target: TargetOption,
    *,
    task: TaskOption = None,
    effort: EffortOption = "default",
    screen: Annotated[bool, make_option("Detect codes, wrong cells and wrong targets.")] = True,
    trusted_columns: TrustedColumnsOption = None,
    weight: WeightOption = None,
    exposure: ExposureOption = None,
    positive_class: Annotated[
        str | None, _make_threshold_option("By default 1, true or the rarer class.", "LABEL")
    ] = None,
    threshold: Annotated[
        float | None, _make_threshold_option("Predict it from this probability.", "NUMBER")
    ] = None,
    cost_ratio: Annotated[
        float | None,
        _make_threshold_option("Cost of a false negative, in false positives.", "NUMBER"),
    ] = None,
    min_recall: Annotated[
        float | None, _make_threshold_option("Select the threshold for this recall.", "NUMBER")
    ] = None,
    min_precision: Annotated[
        float | None, _make_threshold_option("Select the threshold for this precision.", "NUMBER")
    ] = None,
    decisions: DecisionsOption = None,
    config: ConfigOption = None,
    model: Annotated[
        Path | None, make_output_option("Train on all rows, and save the model.")
    ] = None,
    onnx: Annotated[Path | None, make_output_option("Save that model as ONNX.")] = None,
    report: ReportOption = None,
    as_json: JsonOption = False,
    column_options: dict[str, Any],
    split_options: dict[str, Any],
    reader_options: dict[str, Any],
    random_state: int,
    n_jobs: int | None,
) -> None:
    """Score a model on held-out rows beside baselines, then train it on all rows and save it."""
    model_options = {"screen": screen, "trusted_columns": trusted_columns or None}
    threshold_options = {
        "positive_class": positive_class,
        "threshold": threshold,
        "cost_ratio": cost_ratio,
        "min_recall": min_recall,
        "min_precision": min_precision,
    }
    with show_progress("Fitting"):
        result = fit_file(
            TableFile(file, reader_options, column_options, other_input_paths=(config, decisions)),
            target,
            task=task,
            effort=effort,
            model_options=model_options,
            threshold_options={
                name: value for name, value in threshold_options.items() if value is not None
            },
            evaluation_options=split_options | {"sample_weight": weight, "exposure": exposure},
            decisions_path=decisions,
            model_path=model,
            onnx_path=onnx,
            report_path=report,
            random_state=random_state,
            n_jobs=n_jobs,
        )
    print_result(
        result.evaluation,
        print_evaluation,
        reader_notes=result.reader_notes,
        output_paths={"model": model, "onnx": onnx, "report": report},
        as_json=as_json,
    )
    if not as_json and result.estimator is None:
        print_lines("", "No model was saved. To keep one, add --model PATH.")


def fit_file(
    table_file: TableFile,
    target: str,
    *,
    task: str | None = None,
    effort: str = "default",
    model_options: dict[str, Any] | None = None,
    threshold_options: dict[str, Any] | None = None,
    evaluation_options: dict[str, Any] | None = None,
    decisions_path: Path | None = None,
    model_path: Path | None = None,
    onnx_path: Path | None = None,
    report_path: Path | None = None,
    random_state: int,
    n_jobs: int | None,
) -> FitResult:
    """Evaluate a Steady model on `table_file`, and write the outputs whose paths are not None.

    The options are keyword arguments for either Steady model, for `SteadyClassifier` only, and for
    `evaluate`.
    """
    from steadynet.utils.dataframes import find_columns
    from steadynet.utils.validation import import_extra

    table_file.check_output_paths(model_path, onnx_path, report_path)
    if onnx_path:
        import_extra("onnx", "onnx")  # Fail before training if the extra is not installed.
    evaluation_options = evaluation_options or {}
    run_options: dict[str, Any] = {"random_state": random_state, "n_jobs": n_jobs}

    reading = table_file.read_all()
    schema_options = table_file.get_schema_options(reading)
    if task is None and evaluation_options.get("exposure"):
        task = "regression"
    task = task or infer_task(reading, target, schema_options)
    estimator = _make_estimator(task, target, threshold_options or {})
    estimator.set_params(effort=effort, **(model_options or {}), **schema_options, **run_options)

    def run_audit() -> Any:
        target_column = reading.table.columns[find_columns([target], list(reading.table))[0]]
        target_role = "number" if task == "regression" else "category"
        audit_options = _add_role(schema_options, target_column, target_role) | run_options
        return steadynet.audit(reading, target, decisions=decisions_path, **audit_options)

    audit = None
    if decisions_path:
        audit = run_audit()
        evaluation_options = evaluation_options | {"decisions": audit.get_reviewed_cells()}
    evaluation = steadynet.evaluate(estimator, reading, target, **evaluation_options, **run_options)

    fitted_estimator = None
    if model_path or onnx_path:
        evaluation = _fit_final_model(estimator, reading, target, evaluation, evaluation_options)
        fitted_estimator = estimator
    if model_path:
        steadynet.save(estimator, model_path)
    if onnx_path:
        steadynet.to_onnx(estimator, onnx_path)

    if report_path:
        audit = run_audit() if audit is None else audit
        write_report(report_path, [evaluation, audit], reading.notes)
    return FitResult(reading.notes, evaluation, fitted_estimator, audit)


def _make_estimator(task: str, target: str, threshold_options: dict[str, Any]) -> Any:
    if task == "classification":
        return steadynet.SteadyClassifier(**threshold_options)
    for name, value in threshold_options.items():
        raise InputError(
            f"--{name.replace('_', '-')} {value} requires a target with two classes, but "
            f"{target!r} is taken as numeric. Omit the option, or pass --task classification."
        )
    return steadynet.SteadyRegressor()


def _fit_final_model(
    estimator: Any,
    reading: "Reading",
    target: str,
    evaluation: "Evaluation",
    evaluation_options: dict[str, Any],
) -> "Evaluation":
    """Fit `estimator` on all rows, and return `evaluation` with the details of that fit."""
    from steadynet.model_selection.fit_parameters import route_fit_parameters
    from steadynet.model_selection.row_options import resolve_times
    from steadynet.utils.formatting import format_number

    values = {
        name: evaluation_options.get(name)
        for name in ("sample_weight", "groups", "exposure", "decisions")
    }
    if time := evaluation_options.get("time"):
        values["time"] = resolve_times(time, reading.table)
    estimator.fit(reading, target, **route_fit_parameters(estimator, values))
    conclusions = list(evaluation.conclusions)
    if decision := getattr(estimator, "decision_threshold_", None):
        conclusions.append(
            f"The saved model predicts {evaluation.positive_class!r} from a probability of "
            f"{format_number(decision.threshold)}."
        )
    return replace(
        evaluation,
        conclusions=conclusions,
        loss_curves=estimator.loss_curves_,
        layers=estimator.summary(),
    )


def _add_role(schema_options: dict[str, Any], column: Any, role: str) -> dict[str, Any]:
    """Return a copy of `schema_options` in which `column` has `role`."""
    roles = schema_options.get("roles") or {}
    return schema_options | {"roles": roles | {column: role}}


def print_evaluation(evaluation: "Evaluation") -> None:
    """Print the column roles, row counts, scores, class results, conclusions and warnings."""
    print_section("Columns", _format_roles(evaluation))
    row_counts = (
        "{read:,} read, {without_target:,} left out for want of a target, {used:,} used. "
        "Each scored fit trained on {trained:,}; {tested:,} were tested."
    )
    print_section("Rows", [row_counts.format(**evaluation.ledger)])
    for title, table in (evaluation.format_score_tables() | evaluation.get_detail_tables()).items():
        print_heading(title)
        print_table(table)
    _print_confusion_matrix(evaluation)
    print_section("Conclusions", evaluation.conclusions)
    print_section("Warnings", evaluation.warnings)


def _format_roles(evaluation: "Evaluation") -> list[str]:
    from steadynet.utils.formatting import sanitize_text

    lines = [f"target: {evaluation.target} ({evaluation.task})"]
    for role, columns in evaluation.columns.groupby("role", sort=False)["column"]:
        names = [
            sanitize_text(column, _MAX_COLUMN_NAME_LENGTH)
            for column in columns.head(_MAX_COLUMNS_PER_ROLE)
        ]
        line = f"{role}: {', '.join(names)}"
        if len(columns) > len(names):
            line += f" and {len(columns) - len(names):,} more"
        lines.append(line)
    return lines


def _print_confusion_matrix(evaluation: "Evaluation") -> None:
    import pandas as pd

    if evaluation.classes is None or evaluation.confusion is None:
        return
    labels = evaluation.classes["label"]
    if len(labels) <= _MAX_CONFUSION_CLASSES:
        print_heading("Confusion: actual classes down, predicted across")
        counts = evaluation.confusion["n_rows"].to_numpy().reshape(len(labels), -1)
        print_table(pd.DataFrame(counts, index=labels.rename(""), columns=labels).reset_index())
