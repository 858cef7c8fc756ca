"""The first steps of `fit`: split the target, infer the schema and extract the arrays."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.ensemble.exposure import check_exposure_of_target, resolve_exposure
from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.steps.decisions import ReviewedTable
from steadynet.ensemble.steps.repairs import add_repairs
from steadynet.ensemble.steps.text_and_codes import add_texts_and_codes
from steadynet.exceptions import InputError
from steadynet.preprocessing.privacy import pool_rare_categories
from steadynet.preprocessing.target import (
    SchemaOptions,
    encode_target,
    resolve_column,
    split_features_and_target,
    split_schema_options,
)
from steadynet.preprocessing.value_counts import MAX_MAGNITUDE
from steadynet.tables.format import Format
from steadynet.tables.parsing.values import convert_to_numbers
from steadynet.tables.schema.schema import Schema
from steadynet.utils.dataframes import find_columns
from steadynet.utils.grouping import RowGroups, find_row_groups, merge_groups
from steadynet.utils.validation import check_sample_weight


class TrainingTable(NamedTuple):
    """The arguments of `fit`, without the rows of zero weight or zero exposure.

    `groups` holds consecutive integer IDs. `exposure_column` is None unless `exposure` named one.
    The `confirmed` masks are None without `decisions`.
    """

    features: pd.DataFrame
    target: pd.Series
    sample_weight: np.ndarray
    groups: np.ndarray | None
    time_ranks: np.ndarray | None
    exposure: np.ndarray | None
    exposure_column: Hashable
    trusted_columns: list[Hashable]
    is_target_trusted: bool
    confirmed_cells: pd.DataFrame | None
    confirmed_targets: np.ndarray | None
    schema_options: SchemaOptions


class TrainingTarget(NamedTuple):
    """The target of the training rows: the distinct rows of a `TrainingTable` that have one.

    Attributes
    ----------
    y : float64 ndarray of shape (n_rows,)
        Target values, or indices into `classes`.
    sample_weight : ndarray of shape (n_rows,)
        Summed over the copies of a row, and normalized to a mean of 1.
    exposure : ndarray of shape (n_rows,) or None
    groups : ndarray of shape (n_rows,)
        The IDs of the groups of rows that no split may divide.
    time_ranks : ndarray of shape (n_rows,) or None
        The order of the rows in time, with -1 for a missing time.
    repeat_factor : float
        The mean number of rows per subject if the table holds repeated visits, and otherwise 1.
    row_indices : ndarray of shape (n_table_rows,)
        The training row that represents each row of the table, or -1 for none.
    classes : list or None
    sentinel_counts : dict of float to int
        The row count of each sentinel value in the target. Those rows are not training rows.
    confirmed_rows : int ndarray
        The rows whose target a reviewer confirmed, which no detector may discard.
    """

    y: np.ndarray
    sample_weight: np.ndarray
    exposure: np.ndarray | None
    groups: np.ndarray
    time_ranks: np.ndarray | None
    repeat_factor: float
    row_indices: np.ndarray
    classes: list[Any] | None
    sentinel_counts: dict[float, int]
    confirmed_rows: np.ndarray

    @property
    def sentinel_fraction(self) -> float:
        n_sentinels = sum(self.sentinel_counts.values())
        return n_sentinels / (n_sentinels + int(np.count_nonzero(self.row_indices >= 0)))

    def convert_to_rates(self, y: np.ndarray) -> np.ndarray:
        """Return `y`, with one value per training row, per unit of exposure."""
        return y if self.exposure is None else y / self.exposure

    def expand_mask(self, mask: np.ndarray) -> np.ndarray:
        """Convert a mask of the training rows to a mask of the table's rows."""
        return mask[self.row_indices] & (self.row_indices >= 0)


class TrainingSet(NamedTuple):
    schema: Schema
    features: FeatureBatch
    target: TrainingTarget


def split_training_table(
    reviewed: ReviewedTable,
    *,
    sample_weight: Any,
    groups: Any,
    time: Any,
    exposure: Any,
    trusted_columns: Any,
    schema_options: dict[str, Any],
) -> TrainingTable:
    """Separate the features from the target and from the columns that the other arguments name."""
    split = split_features_and_target(reviewed.X, reviewed.y)
    frame = split.features
    target = split.target
    arguments = {"sample_weight": sample_weight, "groups": groups, "exposure": exposure}
    named_columns = {
        parameter_name: resolve_column(parameter_name, value, frame).name
        for parameter_name, value in arguments.items()
        if isinstance(value, str)
    }
    features = frame.drop(columns=list(named_columns.values())) if named_columns else frame
    excluded_columns = {target.name, *named_columns.values()} - {*features.columns}
    trusted = _resolve_trusted_columns(trusted_columns, [*frame.columns, target.name])

    weights = resolve_sample_weight(sample_weight, frame)
    is_kept = weights > 0
    if exposure is not None:
        exposure = resolve_exposure(exposure, frame)
        check_exposure_of_target(exposure, target, is_kept)
        is_kept &= exposure > 0
    rows = slice(None) if is_kept.all() else is_kept
    return TrainingTable(
        features=features.iloc[rows],
        target=target.iloc[rows],
        sample_weight=weights[rows],
        groups=None if groups is None else _resolve_groups(groups, frame, rows),
        time_ranks=None if time is None else _rank_times(time, frame)[rows],
        exposure=None if exposure is None else exposure[rows],
        exposure_column=named_columns.get("exposure"),
        trusted_columns=[*trusted, *reviewed.trusted_columns],
        is_target_trusted=target.name in trusted or reviewed.is_target_trusted,
        confirmed_cells=None
        if reviewed.confirmed_cells is None
        else reviewed.confirmed_cells.iloc[rows],
        confirmed_targets=None
        if reviewed.confirmed_targets is None
        else reviewed.confirmed_targets[rows],
        schema_options=split_schema_options(schema_options, target.name, excluded_columns),
    )


def resolve_sample_weight(sample_weight: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return one weight per row of `frame`, given None, values or the name of a column."""
    if isinstance(sample_weight, str):
        sample_weight = convert_to_numbers(resolve_column("sample_weight", sample_weight, frame))
    weights = check_sample_weight(sample_weight, len(frame))
    return np.ones(len(frame)) if weights is None else weights


def infer_schema(table: TrainingTable, file_format: Format | None, *, screen: bool) -> Schema:
    """Return the schema of `table.features`, which must have at least one usable column.

    With `screen`, it masks sentinel dates and corrects misspelled categories.
    """
    schema = Schema.learn(
        table.features,
        target=table.target,
        file_format=file_format,
        **table.schema_options.features,
    )
    _check_inputs([*schema.source_columns, *schema.list_free_text_columns()])
    if screen:
        schema = add_repairs(schema, table.features, table.trusted_columns, table.confirmed_cells)
    return pool_rare_categories(schema)


def _check_inputs(input_columns: list[Hashable]) -> None:
    if not input_columns:
        raise InputError(
            "No column can serve as an input: each column of X is empty or an ID. Pass "
            "roles={column: 'number'}, or 'category' or 'text', to use one."
        )


def extract_training_set(
    table: TrainingTable, schema: Schema, *, is_classification: bool, screen: bool, seed: int
) -> TrainingSet:
    """Convert the rows that have a target to new arrays, with one weighted row for all its copies.

    With `screen`, sentinel values in a numeric target count as missing. The returned schema is
    `schema` with the text and code columns that predict the target.
    """
    arrays = schema.extract(table.features)
    encoded = encode_target(
        table.target,
        is_classification=is_classification,
        schema_options=table.schema_options.target,
        numeric_features=arrays.numeric_features if screen else None,
        categorical_features=arrays.categorical_features,
        is_confirmed=table.confirmed_targets,
    )
    extended_schema = add_texts_and_codes(
        schema,
        table.features,
        arrays,
        encoded.values,
        is_classification=is_classification,
        seed=seed,
    )
    if extended_schema is not schema:
        schema = extended_schema
        arrays = schema.extract(table.features)
    _check_inputs(schema.source_columns)
    schema.warn_about_losses(arrays.rejected)
    numeric_features = arrays.numeric_features
    categorical_features = arrays.categorical_features
    rows = np.flatnonzero(~np.isnan(encoded.values))
    if len(rows) < len(table.features):
        numeric_features = numeric_features[rows]
        categorical_features = categorical_features[rows]
    np.clip(numeric_features, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=numeric_features)
    y = encoded.values[rows]

    # Copies of a row must agree in their exposure too.
    outcomes = y if table.exposure is None else y + 1j * table.exposure[rows]
    texts = arrays.texts[rows]
    value_ids = _identify_values(schema, categorical_features, texts)
    row_groups = find_row_groups(numeric_features, value_ids, outcomes)
    distinct_rows = np.unique(row_groups.copies, return_index=True)[1]
    if len(distinct_rows) < len(rows):
        numeric_features = numeric_features[distinct_rows]
        categorical_features = categorical_features[distinct_rows]
    n_subjects = row_groups.groups.max() + 1
    user_groups = None if table.groups is None else table.groups[rows]
    row_indices = np.full(len(table.features), -1)
    row_indices[rows] = row_groups.copies
    target = TrainingTarget(
        y=y[distinct_rows],
        sample_weight=_sum_weights(table.sample_weight[rows], row_groups.copies),
        exposure=None if table.exposure is None else table.exposure[rows[distinct_rows]],
        groups=_combine_groups(row_groups, user_groups)[distinct_rows],
        time_ranks=None if table.time_ranks is None else table.time_ranks[rows[distinct_rows]],
        repeat_factor=len(distinct_rows) / n_subjects if row_groups.has_repeated_visits else 1.0,
        row_indices=row_indices,
        classes=encoded.classes,
        confirmed_rows=_find_training_rows(row_indices, table.confirmed_targets),
        sentinel_counts={
            value: int((table.target == value).sum()) for value in encoded.sentinel_values
        },
    )
    features = FeatureBatch.from_arrays(
        numeric_features, categorical_features, texts[distinct_rows]
    )
    return TrainingSet(schema, features, target)


def _identify_values(schema: Schema, codes: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Return the category `codes` with one code for each distinct text, and none of a number."""
    is_number = [schema.roles[item.column].kind == "number" for item in schema.categorical_features]
    if not schema.text_columns and not any(is_number):
        return codes
    value_ids = codes.copy()
    for index, column in zip(schema.text_feature_indices, texts.T, strict=True):
        value_ids[:, index] = pd.factorize(column)[0]
    return value_ids[:, ~np.array(is_number)]


def mask_confirmed_features(
    table: TrainingTable, target: TrainingTarget, schema: Schema
) -> np.ndarray | None:
    """Return the (n_rows, n_features) mask of the cells that a reviewer confirmed, or None."""
    if table.confirmed_cells is None:
        return None
    features = [*schema.numeric_features, *schema.categorical_features]
    mask = np.zeros((len(target.y), len(features)), bool)
    for index, column in enumerate(schema.source_columns[: len(features)]):
        if column in table.confirmed_cells.columns:
            is_confirmed = table.confirmed_cells[column].to_numpy()
            mask[_find_training_rows(target.row_indices, is_confirmed), index] = True
    return mask


def _find_training_rows(row_indices: np.ndarray, table_mask: np.ndarray | None) -> np.ndarray:
    """Return the training rows that represent the rows of `table_mask`. None selects no row."""
    return row_indices[:0] if table_mask is None else row_indices[table_mask & (row_indices >= 0)]


def list_distrusted_rows(
    table: TrainingTable, target: TrainingTarget, is_target_outlier: np.ndarray
) -> pd.Index:
    """Return the labels of the rows whose target is an outlier or a sentinel value."""
    is_sentinel = table.target.isin(list(target.sentinel_counts)).to_numpy()
    return table.features.index[target.expand_mask(is_target_outlier) | is_sentinel]


def list_distrusted_cells(
    table: TrainingTable, target: TrainingTarget, schema: Schema, is_flagged: np.ndarray
) -> pd.DataFrame:
    """Return the `row`, `column` and `value` of the cells in `is_flagged`, (n_rows, n_features)."""
    frames = []
    for feature_index in np.flatnonzero(is_flagged.any(axis=0)):
        column = schema.source_columns[feature_index]
        cells = table.features[column].iloc[target.expand_mask(is_flagged[:, feature_index])]
        data = {"row": cells.index, "column": [column] * len(cells), "value": cells.to_numpy()}
        frames.append(pd.DataFrame(data))
    if not frames:
        no_rows = table.features.index[:0]
        frames.append(pd.DataFrame({"row": no_rows, "column": [], "value": []}, dtype=object))
    return pd.concat(frames, ignore_index=True)


def _resolve_trusted_columns(trusted_columns: Any, columns: list[Hashable]) -> list[Hashable]:
    if trusted_columns is None:
        return []
    names = [trusted_columns] if np.isscalar(trusted_columns) else trusted_columns
    return [columns[index] for index in find_columns(names, columns)]


def _resolve_groups(groups: Any, frame: pd.DataFrame, rows: slice | np.ndarray) -> np.ndarray:
    """Return an ID for each of `rows`. A row without a label is a group by itself."""
    ids = pd.factorize(resolve_column("groups", groups, frame).iloc[rows])[0]
    ids = pd.factorize(np.where(ids < 0, -1 - np.arange(len(ids)), ids))[0]
    if len(ids) > 1 and not ids.any():
        raise InputError(
            "groups has the same value in every row, so no group can be held out. Pass at least "
            "two groups, or groups=None."
        )
    return ids


def _rank_times(time: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return the rank of each row's time, which is a number or a date; -1 if it is missing."""
    column = resolve_column("time", time, frame)
    if column.dtype.kind not in "iufM":
        table = column.to_frame("time")
        schema = Schema.learn(table)
        times = schema.extract(table).numeric_features
        column = pd.Series(times[:, 0] if times.shape[1] else np.nan, index=column.index)
    ranks, unique_times = pd.factorize(column, sort=True)
    if len(unique_times) < 2:
        raise InputError(
            f"time needs at least two different numbers or dates; got {len(unique_times)}. Pass "
            "another column, or time=None."
        )
    return ranks


def _combine_groups(row_groups: RowGroups, user_groups: np.ndarray | None) -> np.ndarray:
    if user_groups is None:
        return row_groups.groups
    merged = merge_groups(row_groups.groups, user_groups)
    # Duplicates in different groups can chain most of the table together, which leaves no split.
    if 2 * merged.max() < user_groups.max():
        return user_groups
    return merged


def _sum_weights(sample_weight: np.ndarray, copies: np.ndarray) -> np.ndarray:
    # Dividing by the maximum first keeps the sum from overflowing.
    sums = np.bincount(copies, sample_weight / sample_weight.max())
    return sums / sums.mean()
