"""Predict the rows of one file in chunks, so that memory use is bounded."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import steadynet
from steadynet.cli.model_loading import LoadedModel
from steadynet.cli.table_file import TableFile
from steadynet.exceptions import InputError
from steadynet.utils.progress import track_progress

if TYPE_CHECKING:
    import pandas as pd

    from steadynet.tables.format import Reading

MAX_WARNING_EXAMPLES = 5


@dataclass(frozen=True, kw_only=True)
class PredictionOptions:
    """The options of `steadynet predict` that select the output columns."""

    keep: Sequence[str] = ()
    coverage: float = 0.9
    quantiles: Sequence[float] = ()
    n_reasons: int = 0
    class_label: str | None = None
    exposure: str | None = None

    def validate(self, estimator: Any) -> None:
        """Raise InputError if an option is out of range or does not apply to `estimator`."""
        from steadynet.utils.validation import check_number

        model_name = type(estimator).__name__
        if self.quantiles and not hasattr(estimator, "predict_quantiles"):
            raise InputError(
                f"--quantiles requires a SteadyRegressor; the model is a {model_name}."
            )
        for level in self.quantiles:
            check_number("Each of --quantiles", level, "(0, 1)")
        if self.exposure is not None and not getattr(estimator, "uses_exposure_", False):
            raise InputError(
                f"--exposure {self.exposure} was passed, but the model was fitted without exposure."
            )
        if self.class_label is not None and not self.n_reasons:
            raise InputError(f"--class-label {self.class_label} requires --reasons.")


class PredictionSummary(NamedTuple):
    """The result of `predict_file`. The field names are keys of the JSON output.

    `notes` are the reader's. Each item of `first_warnings` has the keys "line" and "warning".
    """

    n_rows: int
    n_warned: int
    notes: list[str]
    first_warnings: list[dict[str, Any]]


def predict_file(
    model: LoadedModel,
    table_file: TableFile,
    write_predictions: Callable[["pd.DataFrame"], None],
    options: PredictionOptions,
) -> PredictionSummary:
    """Call `write_predictions` for each chunk of `table_file`, with one row per input row."""
    n_rows = 0
    n_warned = 0
    reader_notes: list[str] = []
    first_warnings: list[dict[str, Any]] = []
    with track_progress("Predicting rows") as advance_progress:
        for chunk in table_file.read_chunks(model.like, options.keep):
            predictions = _predict_chunk(model, chunk, options)
            write_predictions(_prepend_kept_columns(predictions, chunk))

            messages = predictions["warning"]
            warned_indices = (messages != "").to_numpy().nonzero()[0]
            for row_index in warned_indices[: MAX_WARNING_EXAMPLES - len(first_warnings)]:
                line_number = int(chunk.line_numbers[row_index])
                first_warnings.append({"line": line_number, "warning": messages.iloc[row_index]})
            n_rows += len(chunk)
            n_warned += len(warned_indices)
            reader_notes = chunk.notes
            advance_progress(len(chunk))
    return PredictionSummary(n_rows, n_warned, reader_notes, first_warnings)


def _predict_chunk(
    model: LoadedModel, chunk: "Reading", options: PredictionOptions
) -> "pd.DataFrame":
    estimator = model.estimator
    arguments: dict[str, Any] = {} if options.exposure is None else {"exposure": options.exposure}
    if model.like is None:
        predictions = _predict_with_mlp(estimator, chunk.table)
    else:
        predictions = estimator.answer(chunk, options.coverage, **arguments)
    added_columns: dict[Any, Any] = {}
    if options.quantiles:
        with warnings.catch_warnings(action="ignore"):  # The column "warning" holds them.
            values = estimator.predict_quantiles(chunk, options.quantiles, **arguments)
        for level, column in zip(options.quantiles, values.T, strict=True):
            added_columns[f"quantile_{level}"] = column
    if options.n_reasons:
        explanation = steadynet.explain_rows(
            estimator,
            chunk,
            n_reasons=options.n_reasons,
            class_label=options.class_label,
            **arguments,
        )
        added_columns.update(explanation.reasons.items())
    for name, column in added_columns.items():
        predictions.insert(predictions.shape[1] - 1, name, column)  # "warning" stays last.
    return predictions


def _prepend_kept_columns(predictions: "pd.DataFrame", chunk: "Reading") -> "pd.DataFrame":
    """Copy the kept columns as they were read. The prefix "input_" resolves a name collision."""
    import pandas as pd

    kept_names = list(chunk.verbatim)
    output_names = []
    for name in kept_names:
        output_name = name
        while output_name in predictions or (output_name != name and output_name in kept_names):
            output_name = f"input_{output_name}"
        output_names.append(output_name)
    kept_columns = chunk.original[kept_names].set_axis(output_names, axis=1)
    return pd.concat([kept_columns, predictions], axis=1)


def _predict_with_mlp(estimator: Any, table: "pd.DataFrame") -> "pd.DataFrame":
    """Return the output columns for an MLP, which has no intervals and an empty "warning"."""
    import pandas as pd

    from steadynet.utils.dataframes import find_columns

    if hasattr(estimator, "feature_names_in_"):
        feature_names = list(estimator.feature_names_in_)
        column_indices = find_columns(feature_names, list(table))
        table = table.iloc[:, column_indices].set_axis(feature_names, axis=1)
    outputs = estimator.predict(table).reshape(len(table), -1)
    columns = {"prediction": outputs[:, 0]}
    for output_index in range(1, outputs.shape[1]):
        columns[f"prediction_{output_index}"] = outputs[:, output_index]
    if hasattr(estimator, "classes_"):
        probabilities = estimator.predict_proba(table)
        for label, class_probabilities in zip(estimator.classes_, probabilities.T, strict=True):
            columns[f"probability_{label}"] = class_probabilities
    columns["warning"] = ""
    return pd.DataFrame(columns, index=table.index)
