"""Shapley values in words, for each row and for a whole table."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from steadynet.inspection.results import BASE_VALUE, Explanation
from steadynet.utils.formatting import format_number, join_words, sanitize_text

MAX_VALUE_LENGTH = 40
MAX_LISTED_COLUMNS = 3


def is_contribution_frame(value: object) -> bool:
    """Return whether `value` has the form of a result of `explain_predictions`."""
    return isinstance(value, pd.DataFrame) and not value.empty and value.columns[-1] == BASE_VALUE


def build_explanation(
    contributions: pd.DataFrame,
    *,
    inputs: pd.DataFrame | None = None,
    is_replaced: pd.DataFrame | None = None,
    classes: np.ndarray | None = None,
    n_reasons: int = 3,
) -> Explanation:
    """Describe a result of `explain_predictions`. Without `inputs`, reasons omit the values."""
    index = contributions.index
    inputs = pd.DataFrame(index=index) if inputs is None else inputs
    is_replaced = pd.DataFrame(index=index) if is_replaced is None else is_replaced
    input_names = {BASE_VALUE: f"input_{BASE_VALUE}"}
    values = contributions.iloc[:, :-1]
    magnitudes = values.abs().mean().sort_values(ascending=False, kind="stable")
    explanation = Explanation(
        task=contributions.attrs.get("task", "regression"),
        target=contributions.attrs.get("target", "the target"),
        conclusions=[],
        contributions=contributions,
        inputs=inputs.rename(columns=input_names),
        is_replaced=is_replaced.rename(columns=input_names),
        classes=None if classes is None else classes.tolist(),
        reasons=pd.DataFrame(index=index),
        columns=pd.DataFrame(
            {
                "column": magnitudes.index,
                "mean_absolute": magnitudes.to_numpy(),
                "minimum": values.min()[magnitudes.index].to_numpy(),
                "maximum": values.max()[magnitudes.index].to_numpy(),
            }
        ),
    )
    explanation.reasons = _list_reasons(explanation, n_reasons)
    explanation.conclusions = _build_conclusions(explanation)
    return explanation


def describe_output(explanation: Explanation, row_index: int | None = None) -> str:
    """Return the name of the quantity that one row explains, or that all rows explain."""
    classes = explanation.classes
    if classes is None:
        return "the prediction" if explanation.task == "regression" else "the probability"
    if row_index is None and len(set(classes)) > 1:
        return "the probability of the predicted class"
    return f"the probability of {sanitize_text(classes[row_index or 0], MAX_VALUE_LENGTH)}"


def describe_cells(explanation: Explanation, column: Any, row_indices: Any) -> list[str]:
    """Return a text such as "age = 34" for each of `row_indices` in `column`."""
    if column not in explanation.inputs:
        return [str(column)] * len(row_indices)
    values = explanation.inputs[column].iloc[row_indices]
    flags = explanation.is_replaced[column].iloc[row_indices]
    return [
        f"{column} = {_format_value(value)}" + (" (replaced)" if is_replaced else "")
        for value, is_replaced in zip(values, flags, strict=True)
    ]


def _list_reasons(explanation: Explanation, n_reasons: int) -> pd.DataFrame:
    """Return a column of text for each of the `n_reasons` largest contributions; "" for a zero."""
    contributions = explanation.contributions
    values = contributions.to_numpy()[:, :-1]
    column_indices = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :n_reasons]
    reasons = np.full(column_indices.shape, "", object)
    for column_index in np.unique(column_indices):
        is_reason = (column_indices == column_index) & (values[:, [column_index]] != 0)
        row_indices = np.flatnonzero(is_reason.any(axis=1))
        cells = describe_cells(explanation, contributions.columns[column_index], row_indices)
        reasons[is_reason] = [
            f"{cell} {'raises' if value > 0 else 'lowers'} {describe_output(explanation, row)} "
            f"by {format_number(abs(value))}"
            for cell, row, value in zip(
                cells, row_indices.tolist(), values[row_indices, column_index], strict=True
            )
        ]
    names = [f"reason_{rank + 1}" for rank in range(min(n_reasons, values.shape[1]))]
    return pd.DataFrame(reasons, contributions.index, names, dtype="str")


def _build_conclusions(explanation: Explanation) -> list[str]:
    largest = explanation.columns.head(MAX_LISTED_COLUMNS)
    effects = [
        f"{column} ({format_number(magnitude)})"
        for column, magnitude in zip(largest["column"], largest["mean_absolute"], strict=True)
    ]
    conclusions = [
        f"Over {len(explanation.contributions):,} row(s), the largest mean contributions to "
        f"{describe_output(explanation)} come from {join_words(effects)}."
    ]
    if n_replaced := int(explanation.is_replaced.to_numpy().sum()):
        conclusions.append(
            f"{n_replaced:,} cell(s) were replaced. Their contributions are those of the "
            "replacements."
        )
    return conclusions


def _format_value(value: Any) -> str:
    if pd.isna(value) is True:
        return "missing"
    if isinstance(value, float | np.floating):
        number = float(value)
        return f"{number:.6g}" if abs(number) < 1e6 else format_number(number)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return sanitize_text(value, MAX_VALUE_LENGTH)
