"""The validated features and target on which a study runs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from steadynet.ensemble.decision_threshold import select_positive_index
from steadynet.ensemble.steps.decisions import apply_review
from steadynet.exceptions import InputError
from steadynet.model_selection.row_options import resolve_row_options
from steadynet.preprocessing.target import (
    encode_target,
    is_column_name,
    split_features_and_target,
    split_schema_options,
)
from steadynet.tables.inputs import read_if_path
from steadynet.tables.parsing.values import convert_to_numbers
from steadynet.tables.schema.roles import USED_KINDS, infer_role
from steadynet.tables.schema.schema import Schema
from steadynet.utils.dataframes import as_frame, find_columns
from steadynet.utils.formatting import format_number, join_words
from steadynet.utils.validation import check_choice

# A numeric target of more consecutive integers than this is a count, not a class label.
MAX_INTEGER_CLASSES = 10
# Approximates the limit of `ColumnCoder` on the one-hot columns of one categorical feature.
MAX_ONE_HOT_COLUMNS = 100
# Without an exposure, integers are counts if at least this fraction is zero, and if the median of
# the others is at most MAX_MEDIAN_COUNT. Larger integers are amounts, such as sales or costs.
MIN_COUNT_ZERO_FRACTION = 0.05
MAX_MEDIAN_COUNT = 20
TASK_BY_TARGET_ROLE = {"number": "regression", "category": "classification"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """The input rows that have a target value, and a positive weight and exposure.

    Attributes
    ----------
    X, y : DataFrame and Series of n_rows rows
    y_encoded : ndarray of shape (n_rows,)
        The target as floats, or as indices into `classes`.
    classes : list or None
        The sorted class labels; None for regression.
    schema : Schema
        Inferred from `X`.
    schema_options : dict
        `roles`, `missing_codes` and `valid_ranges` for the estimators fitted on `X`.
    trusted_columns : list
        The features, and possibly the target, that a Steady model must not screen.
    decisions : ReviewedCells or None
        Already applied to `X` and `y`. A Steady model needs them to keep the confirmed cells.
    is_target_confirmed : bool ndarray of shape (n_rows,), or None
        The targets that `decisions` confirm, which are never taken for errors.
    has_target : bool ndarray of shape (n_input_rows,)
        The mask that selects the rows of `X` from the input table.
    groups, times : ndarray of shape (n_rows,), or None
        Integer group codes, and numeric time values.
    sample_weight, exposure : ndarray of shape (n_rows,), or None
    n_zero_weight_rows : int
        The number of input rows with a target that were dropped for a weight or exposure of 0.
    positive_index : int
        The index in `classes` of the positive class; meaningful only if there are two.
    deviance : {"poisson_deviance", "tweedie_deviance"} or None
        The metric that suits the target, if it is a count or a mostly zero amount.
    is_array_input : bool
        Whether estimators receive NumPy arrays instead of pandas objects.
    notes : list of str
        Messages about excluded rows and columns.
    """

    X: pd.DataFrame
    y: pd.Series
    y_encoded: np.ndarray
    classes: list[Any] | None
    schema: Schema
    schema_options: dict[str, Any]
    trusted_columns: list[Hashable]
    decisions: Any
    is_target_confirmed: np.ndarray | None
    has_target: np.ndarray
    groups: np.ndarray | None
    times: np.ndarray | None
    sample_weight: np.ndarray | None
    exposure: np.ndarray | None
    n_zero_weight_rows: int
    positive_index: int
    deviance: str | None
    is_array_input: bool
    notes: list[str]

    @property
    def is_classification(self) -> bool:
        return self.classes is not None

    @property
    def task(self) -> str:
        return "classification" if self.is_classification else "regression"

    @property
    def target_name(self) -> str:
        return str(self.y.name)

    @property
    def n_rows(self) -> int:
        return len(self.X)

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def positive_class(self) -> Any:
        """The label of the positive class; None unless there are two classes."""
        return self.classes[self.positive_index] if self.classes and self.n_classes == 2 else None

    @property
    def n_encoded_features(self) -> int:
        """The approximate number of columns that a `ColumnCoder` produces from `X`."""
        n_one_hot_columns = sum(
            min(len(feature.categories), MAX_ONE_HOT_COLUMNS)
            for feature in self.schema.categorical_features
        )
        return len(self.schema.numeric_features) + n_one_hot_columns

    def get_columns(self, kinds: tuple[str, ...] = USED_KINDS) -> list[Hashable]:
        """Return the columns whose role is one of `kinds`; by default, all feature columns."""
        return [column for column, role in self.schema.roles.items() if role.kind in kinds]


def take_rows(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """Return ``values[rows]``, or None if `values` is None."""
    return None if values is None else values[rows]


def infer_task(y: Any) -> str:
    """Return "classification" or "regression" for the target values `y`.

    A target is classified if it is not numeric, has two distinct values, or consists of at most
    `MAX_INTEGER_CLASSES` consecutive integers that start at 0 or 1.

    Examples
    --------
    >>> infer_task([0, 2, 1, 0, 1, 2]), infer_task([3.5, 1.25, 9.0])
    ('classification', 'regression')
    """
    target = pd.Series(y)
    if infer_role(None, target).kind != "number":
        return "classification"
    values = convert_to_numbers(target)
    unique_values = np.unique(values[np.isfinite(values)])
    is_label_sequence = (
        len(unique_values) <= MAX_INTEGER_CLASSES
        and unique_values[0] in (0, 1)
        and (np.diff(unique_values) == 1).all()
    )
    return "classification" if is_label_sequence or len(unique_values) == 2 else "regression"


def get_estimator_task(estimator: Any) -> str:
    """Return "classification" or "regression" from the scikit-learn tags of `estimator`."""
    if hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        if is_classifier(estimator):
            return "classification"
        if is_regressor(estimator):
            return "regression"
    raise InputError(
        f"{estimator!r} is neither a regressor nor a classifier. Pass an instance of a "
        "scikit-learn compatible estimator, such as SteadyRegressor()."
    )


def prepare_dataset(
    X: Any,
    y: Any,
    *,
    task: str | None,
    schema_options: Mapping[str, Any],
    time: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    positive_class: Any = None,
    trusted_columns: Any = None,
    decisions: Any = None,
) -> Dataset:
    """Split the target and the per-row options from `X`, and drop the rows that cannot be scored.

    If `task` is None, it is inferred from the target's role or values.
    """
    reviewed = apply_review(as_frame(read_if_path(X)), y, decisions, {})
    frame = reviewed.X
    features, target, dropped_columns = split_features_and_target(frame, reviewed.y)
    if target.name is None:
        target = target.rename("target")
    row_options = resolve_row_options(
        frame, time=time, groups=groups, sample_weight=sample_weight, exposure=exposure
    )
    if target.name in dropped_columns and target.name in row_options.source_columns:
        raise InputError(
            f"Column {target.name!r} is the target, so it cannot also be the groups, sample_weight "
            "or exposure. Name another column."
        )
    dropped_columns = [*dropped_columns, *row_options.source_columns]
    features = features.drop(columns=row_options.source_columns)

    excluded_columns = {*dropped_columns, target.name} - {*features.columns}
    options = split_schema_options(schema_options, target.name, excluded_columns)
    trusted_columns = _resolve_trusted_columns(trusted_columns, frame, features, target)
    if reviewed.is_target_trusted:
        trusted_columns.append(target.name)
    schema = _infer_schema(features, target, options.features)
    features = _mask_invalid_values(features, schema)

    if task is None and exposure is not None:
        task = "regression"  # A count of 0 to 4 claims would be inferred as class labels.
    task = _resolve_task(task, target, options.target)
    is_classification = task == "classification"
    detect_sentinels = not is_classification and target.name not in trusted_columns
    arrays = schema.extract(features) if detect_sentinels else None
    encoded_target = encode_target(
        target,
        is_classification=is_classification,
        schema_options=options.target,
        numeric_features=arrays.numeric_features if arrays else None,
        categorical_features=arrays.categorical_features if arrays else None,
        is_confirmed=reviewed.confirmed_targets,
    )
    notes = [
        f"{format_number(value)} in {target.name!r} was taken as a code for a missing target."
        for value in encoded_target.sentinel_values
    ]
    if decisions is not None:
        notes.append(f"The review corrected or blanked {len(decisions.replacements):,} cell(s).")
    y_encoded = encoded_target.values
    has_target = ~np.isnan(y_encoded)
    if not has_target.all():
        notes.append(
            f"{np.sum(~has_target):,} of {len(has_target):,} rows have no target and were left out."
        )
    if is_classification and row_options.exposure is not None:
        raise InputError(
            f"exposure requires a numeric target, but {target.name!r} is taken as class labels. "
            "Pass task='regression' if it is a count, or omit exposure."
        )
    has_zero_weight = row_options.find_zero_weight_rows(pd.Series(y_encoded, index=frame.index))
    if has_zero_weight.any():
        notes.append(f"{has_zero_weight.sum():,} row(s) of zero weight or exposure were left out.")
        has_target &= ~has_zero_weight
    if not has_target.all():
        features = features.loc[has_target]
        y_encoded = y_encoded[has_target]

    positive_index = 1
    deviance = None
    if is_classification:
        y_encoded = y_encoded.astype(np.intp)
        class_labels = pd.Series(encoded_target.classes, name=target.name)
        target = class_labels.take(y_encoded).set_axis(features.index)
        class_counts = np.bincount(y_encoded, minlength=len(class_labels))
        positive_index = select_positive_index(positive_class, class_labels.tolist(), class_counts)
    else:
        if positive_class is not None:
            raise InputError(
                f"positive_class={positive_class!r} requires class labels, but {target.name!r} is "
                "taken as numeric. Pass task='classification', or omit positive_class."
            )
        deviance = select_deviance(y_encoded, has_exposure=row_options.exposure is not None)
        target = pd.Series(y_encoded, index=features.index, name=target.name)

    unused_columns = [
        f"{column!r} ({role.reason})"
        for column, role in schema.roles.items()
        if role.kind not in (*USED_KINDS, "text")
    ]
    if unused_columns:
        notes.append(f"Not used as inputs: {join_words(unused_columns)}.")
    text_columns = [repr(column) for column, role in schema.roles.items() if role.kind == "text"]
    if text_columns:
        notes.append(f"Only a Steady model reads the text of {join_words(text_columns)}.")

    group_codes = take_rows(row_options.groups, has_target)
    has_column_names = isinstance(features.columns[0], str)
    return Dataset(
        X=features,
        y=target,
        y_encoded=y_encoded,
        classes=encoded_target.classes,
        schema=schema,
        schema_options=_fix_inferred_roles(options.features, schema),
        trusted_columns=trusted_columns,
        decisions=decisions,
        is_target_confirmed=take_rows(reviewed.confirmed_targets, has_target),
        has_target=has_target,
        groups=None if group_codes is None else pd.factorize(group_codes)[0],
        times=take_rows(row_options.times, has_target),
        sample_weight=take_rows(row_options.sample_weight, has_target),
        exposure=take_rows(row_options.exposure, has_target),
        n_zero_weight_rows=int(has_zero_weight.sum()),
        positive_index=positive_index,
        deviance=deviance,
        is_array_input=isinstance(X, np.ndarray | list) and not has_column_names,
        notes=notes,
    )


def select_deviance(y: np.ndarray, *, has_exposure: bool) -> str | None:
    """Return the deviance for a count or a mostly zero amount `y`, and None for other targets."""
    if not y.any() or y.min() < 0:
        return None
    zero_fraction = np.mean(y == 0)
    is_mostly_zero = zero_fraction >= 0.5
    is_integer = not np.mod(y, 1).any()
    if is_integer and np.median(y[y > 0]) <= MAX_MEDIAN_COUNT:
        is_count = has_exposure or zero_fraction >= MIN_COUNT_ZERO_FRACTION
    else:
        is_count = is_integer and has_exposure and not is_mostly_zero
    if is_count:
        return "poisson_deviance"
    return "tweedie_deviance" if has_exposure or is_mostly_zero else None


def _resolve_trusted_columns(
    names: Any, frame: pd.DataFrame, features: pd.DataFrame, target: pd.Series
) -> list[Hashable]:
    """Return the features and target among `names`. Raises InputError for an unknown column."""
    if names is None:
        return []
    columns = list(dict.fromkeys([*frame.columns, target.name]))
    indices = find_columns([names] if is_column_name(names, frame) else list(names), columns)
    used_columns = {*features.columns, target.name}
    return [columns[index] for index in indices if columns[index] in used_columns]


def _infer_schema(
    features: pd.DataFrame, target: pd.Series, schema_options: Mapping[str, Any]
) -> Schema:
    """Return the schema of `features`, which must have at least one usable column."""
    schema = Schema.learn(features, target=target, **schema_options)
    if not schema.source_columns:
        # A Steady model reads these as text. As categories, they identify the duplicate rows.
        text_columns = [column for column, role in schema.roles.items() if role.kind == "text"]
        schema = schema.add_categories(features, text_columns)
    if not schema.source_columns:
        reasons = [f"{column!r} {role.reason}" for column, role in schema.roles.items()]
        raise InputError(f"No column can be an input: {join_words(reasons)}. Set a column's role.")
    return schema


def _fix_inferred_roles(schema_options: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    """Return `schema_options` with the roles that a fit would infer differently from `schema`.

    A subset of a row counter no longer resembles an ID, and a `ColumnCoder` without the target
    cannot tell that a counter predicts it.
    """
    roles = {}
    text_columns = schema.list_free_text_columns()
    for column, role in schema.roles.items():
        if role.kind not in USED_KINDS and column not in text_columns:
            roles[column] = "ignored"
        elif role.reason.startswith("looks like a counter"):
            roles[column] = role.kind
    roles |= schema_options["roles"] or {}
    return {**schema_options, "roles": roles or None}


def _resolve_task(task: str | None, target: pd.Series, target_options: Mapping[str, Any]) -> str:
    """Return `task`, or else the task implied by the target's explicit role or by its values."""
    if task is None:
        target_role = (target_options["roles"] or {}).get(target.name)
        task = TASK_BY_TARGET_ROLE.get(target_role or "")
    task = task or infer_task(target)
    check_choice("task", task, ("regression", "classification"))
    return task


def _mask_invalid_values(features: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Return `features` with NaN for the numbers excluded by `missing_codes` or `valid_ranges`.

    This precedes outlier treatment, which could otherwise clip such a value into the valid range.
    """
    restricted_columns = {*schema.missing_codes, *schema.valid_ranges}
    if not restricted_columns:
        return features
    masked = features.copy(deep=False)
    numeric_features = schema.extract(features).numeric_features
    for feature, values in zip(schema.numeric_features, numeric_features.T, strict=True):
        if feature.date_part is None and feature.column in restricted_columns:
            masked[feature.column] = values
    return masked
