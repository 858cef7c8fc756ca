"""Warning messages about the rows passed to `predict` and `answer`."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from steadynet.ensemble.prediction import PredictionResult
from steadynet.ensemble.preprocessor import FeaturePreprocessor
from steadynet.tables.schema.schema import MISSING, FeatureArrays, Schema
from steadynet.utils.dataframes import find_columns
from steadynet.utils.formatting import format_number, sanitize_text
from steadynet.utils.splitting import sample_rows

# The keys are the causes in `FeatureArrays.rejected`.
REJECTION_MESSAGES = {
    "unreadable": "cannot be read",
    "infinite": "is infinite",
    "code": "is a code for missing",
    "range": "is outside its valid range",
    "misspelled": "looks like a misspelling",
    "unknown level": "was not seen in training, or too rarely",
}
MAX_CELL_MESSAGES_PER_ROW = 4
MAX_VALUE_LENGTH = 30
MAX_NAMED_COLUMNS = 8
# Drift is reported only for features with this many non-missing values.
MIN_DRIFT_ROWS = 20
MAX_DRIFT_SAMPLE_ROWS = 2000


def detect_feature_drift(
    preprocessor: FeaturePreprocessor, numeric_features: np.ndarray, is_sentinel: np.ndarray
) -> list[str]:
    """Return a message for each non-date feature with most values far from `percentile_range`."""
    if len(numeric_features) < MIN_DRIFT_ROWS:
        return []
    rows = sample_rows(len(numeric_features), MAX_DRIFT_SAMPLE_ROWS)
    sample = np.where(is_sentinel[rows], np.nan, numeric_features[rows])
    lower, upper = preprocessor.percentile_range
    margin = (upper - lower) / 4
    n_valid = (~np.isnan(sample)).sum(axis=0)
    n_outside = ((sample < lower - margin) | (sample > upper + margin)).sum(axis=0)
    # A change to a larger unit moves a positive feature toward 0, often within the margin.
    n_near_zero = ((sample < lower / 2) & (lower > 0)).sum(axis=0)
    has_drifted = np.maximum(n_outside, n_near_zero) > n_valid / 2
    has_drifted &= (n_valid >= MIN_DRIFT_ROWS) & (upper > lower)
    features = preprocessor.schema.numeric_features
    return [
        f"most of column {features[index].name!r} is outside its usual "
        f"{format_number(lower[index])} to {format_number(upper[index])}: check its units"
        for index in np.flatnonzero(has_drifted)
        if features[index].date_part is None
    ]


def describe_replaced_cells(
    preprocessor: FeaturePreprocessor, result: PredictionResult
) -> list[str]:
    """Return one message that counts the replaced cells by column, if there are any."""
    if not (result.is_outlier.any() or result.is_sentinel.any()):
        return []
    counts = result.is_outlier.sum(axis=0)
    counts[: result.is_sentinel.shape[1]] += result.is_sentinel.sum(axis=0)
    indices = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    columns = preprocessor.schema.source_columns
    parts = [f"{counts[index]:,} in {columns[index]!r}" for index in indices[:MAX_NAMED_COLUMNS]]
    if len(indices) > MAX_NAMED_COLUMNS:
        parts.append(f"{counts[indices[MAX_NAMED_COLUMNS:]].sum():,} in other columns")
    return [
        f"Replaced {counts.sum():,} cell(s) that look wrong or hold a code for missing: "
        f"{', '.join(parts)}. answer() names each one. To use a column as it is, fit with it in "
        "trusted_columns."
    ]


def build_row_warnings(
    preprocessor: FeaturePreprocessor, X: Any, features: FeatureArrays, result: PredictionResult
) -> np.ndarray:
    """Return one string per row that names the cells not used unchanged, or "" if there is none."""
    is_missing = np.hstack(
        [np.isnan(features.numeric_features), features.categorical_features == MISSING]
    )
    cell_messages: defaultdict[int, dict[Hashable, str]] = defaultdict(dict)
    for row, column, text in _describe_cells(preprocessor, X, features, result, is_missing):
        cell_messages[row].setdefault(column, f"{column}: {text}")

    is_unused = is_missing | result.is_outlier
    is_unknown = features.categorical_features < 0
    is_unknown[:, preprocessor.schema.text_feature_indices] = False
    is_unused |= np.hstack([result.is_sentinel, is_unknown])
    mostly_missing_rows = set(np.flatnonzero(is_unused.mean(axis=1) > 0.5).tolist())

    drift_messages = detect_feature_drift(
        preprocessor, features.numeric_features, result.is_sentinel
    )
    row_warnings = np.full(len(is_missing), "; ".join(drift_messages), dtype=object)
    for row in cell_messages.keys() | mostly_missing_rows:
        messages = ["most inputs are missing"] if row in mostly_missing_rows else []
        messages += drift_messages
        messages += _truncate_messages(list(cell_messages[row].values()))
        row_warnings[row] = "; ".join(messages)
    return row_warnings


def find_out_of_range_values(
    preprocessor: FeaturePreprocessor, numeric_features: np.ndarray
) -> np.ndarray:
    """Return a mask of the values over halfway from the training range to an extrapolation bound.

    Calendar parts of dates are never flagged.
    """
    features = preprocessor.schema.numeric_features
    outer_knots = [knots[[0, 1, -2, -1]] for knots in preprocessor.encoder.knots[: len(features)]]
    lower, upper = np.reshape(outer_knots, (-1, 2, 2)).mean(axis=2).T
    is_checked = np.array([feature.date_part in (None, "days") for feature in features], bool)
    return ((numeric_features < lower) | (numeric_features > upper)) & is_checked


def _describe_cells(
    preprocessor: FeaturePreprocessor,
    X: Any,
    features: FeatureArrays,
    result: PredictionResult,
    is_missing: np.ndarray,
) -> Iterator[tuple[int, Hashable, str]]:
    """Yield the row index, column and text of each cell warning, in order of precedence."""
    schema = preprocessor.schema
    columns = schema.source_columns
    numeric_features = features.numeric_features
    n_numeric = numeric_features.shape[1]
    for row, column, value, cause in [*_list_unreadable_cells(X, schema), *features.rejected]:
        text = f"{_format_value(value)} {REJECTION_MESSAGES[cause]}"
        if cause == "misspelled":
            index = columns.index(column) - n_numeric
            code = features.categorical_features[row, index]
            category = schema.categorical_features[index].categories[code]
            text += f" and was read as {_format_value(category)}"
        yield row, column, text
    for row, index in np.argwhere(result.is_sentinel).tolist():
        value = numeric_features[row, index]
        yield row, columns[index], f"{_format_value(value)} {REJECTION_MESSAGES['code']}"
    replacements = iter(result.replacements.tolist())
    for row, index in np.argwhere(result.is_outlier).tolist():
        action = "not used"
        if index < n_numeric:
            value = numeric_features[row, index]
            replacement = next(replacements)
            if np.isfinite(replacement):
                action = f"replaced by {format_number(replacement)}"
        else:
            code = features.categorical_features[row, index - n_numeric]
            value = schema.categorical_features[index - n_numeric].categories[code]
        yield row, columns[index], f"{_format_value(value)} looks wrong and was {action}"
    is_out_of_range = find_out_of_range_values(preprocessor, numeric_features)
    for row, index in np.argwhere(is_out_of_range).tolist():
        yield row, columns[index], "far outside the training range"
    for row, index in np.argwhere(is_missing & ~preprocessor.has_missing_values).tolist():
        yield row, columns[index], "blank, which it never was in training"


def _format_value(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value)
    return repr(sanitize_text(value, MAX_VALUE_LENGTH))


def _truncate_messages(messages: list[str]) -> list[str]:
    if len(messages) <= MAX_CELL_MESSAGES_PER_ROW:
        return messages
    n_shown = MAX_CELL_MESSAGES_PER_ROW - 1
    return [*messages[:n_shown], f"{len(messages) - n_shown} more cells not used"]


def _list_unreadable_cells(X: Any, schema: Schema) -> list[tuple[int, Hashable, Any, str]]:
    """Return the cells that a `Reading` failed to parse, like `FeatureArrays.rejected`."""
    if not hasattr(X, "line_numbers") or X.unreadable.empty:
        return []
    input_columns = schema.as_frame(X).columns.tolist()
    used_columns = list(dict.fromkeys(schema.source_columns))
    try:
        matched_columns = [input_columns[i] for i in find_columns(used_columns, input_columns)]
        training_names = dict(zip(matched_columns, used_columns, strict=True))
    except ValueError:  # The columns were matched by position.
        training_names = {column: column for column in input_columns}
    rows = X.table.index.get_indexer(X.unreadable["row"]).tolist()
    cells = zip(rows, X.unreadable["column"], X.unreadable["text"], strict=True)
    return [
        (row, training_names[column], text, "unreadable")
        for row, column, text in cells
        if column in training_names
    ]
