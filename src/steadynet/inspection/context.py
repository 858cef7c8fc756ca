"""A fitted model and its input table, prepared for predictions on modified columns."""

from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from steadynet.model_selection.dataset import get_estimator_task
from steadynet.model_selection.fitting import get_predictions
from steadynet.preprocessing.sentinels import detect_sentinel_values
from steadynet.preprocessing.target import convert_target, split_features_and_target
from steadynet.tables.schema.schema import Schema
from steadynet.utils.dataframes import as_frame, check_not_empty, match_training_columns


@dataclass(frozen=True, kw_only=True)
class InspectionContext:
    """A fitted model, its class labels (None for regression) and the input type it expects."""

    model: Any
    classes: list[Any] | None
    is_array_input: bool

    @property
    def is_classification(self) -> bool:
        return self.classes is not None

    @property
    def task(self) -> str:
        return "classification" if self.is_classification else "regression"

    def predict_with_replacements(
        self, rows: pd.DataFrame, replacements: list[pd.Series]
    ) -> list[np.ndarray]:
        """Return, for each replacement, the predictions with it as the column of its name.

        `rows` is tiled to the length of each replacement, which must be a multiple of its own.
        All are predicted in one call, because a call on a wide table has a high fixed cost.
        """
        end_offsets = np.cumsum([len(replacement) for replacement in replacements])
        batch = rows.take(np.arange(end_offsets[-1]) % len(rows)).reset_index(drop=True)
        for replacement, end in zip(replacements, end_offsets, strict=True):
            start = end - len(replacement)
            original = batch[replacement.name]
            # Concatenation promotes the dtype, where assigning floats to integers would raise.
            column = pd.concat([original[:start], replacement, original[end:]])
            batch[replacement.name] = column.array
        X = batch.to_numpy() if self.is_array_input else batch
        return np.split(get_predictions(self.model, X, self.classes), end_offsets[:-1])


@dataclass(frozen=True, kw_only=True)
class InspectionData:
    """The table on which a model is inspected.

    `features` has the model's training columns, in training order. `y_true` holds target values
    or class indices as floats, with NaN where invalid; it is None if no row has a valid target.
    """

    features: pd.DataFrame
    schema: Schema
    y_true: np.ndarray | None
    target_name: str


class Inspection(NamedTuple):
    """The model, which is sent to every worker, and the full table, which is not."""

    context: InspectionContext
    data: InspectionData


def prepare_inspection(model: Any, X: Any, y: Any, roles: Mapping[Any, str] | None) -> Inspection:
    """Validate `model` and align `X` with it. The parameters are those of `sensitivity`."""
    task = get_estimator_task(model)
    features = as_frame(X)
    check_is_fitted(model)
    check_not_empty(features)
    classes = np.asarray(model.classes_).tolist() if task == "classification" else None

    target_name = getattr(model, "target_name_", None)
    if y is None and target_name in features:
        y = target_name
    y_true = None
    if y is not None:
        features, target, _ = split_features_and_target(features, y)
        target_name = target.name
        y_true = mask_invalid_targets(convert_target(model, features, target), classes)

    model_schema = _get_model_schema(model)
    features = _align_features(features, model, model_schema)
    data = InspectionData(
        features=features,
        schema=model_schema or _infer_schema(features, roles),
        y_true=y_true,
        target_name="prediction" if target_name is None else str(target_name),
    )

    if hasattr(model, "flag_targets"):
        # The outlier detector would mask a modified value that contradicts the rest of its row.
        model = copy(model).set_params(screen=False)
    is_array_input = isinstance(features.columns[0], int) and not hasattr(model, "schema_")
    context = InspectionContext(model=model, classes=classes, is_array_input=is_array_input)
    return Inspection(context, data)


def _get_model_schema(model: Any) -> Schema | None:
    """Return the fitted schema of `model`, of its first pipeline step or of its encoder."""
    first_step = model[0] if hasattr(model, "steps") else getattr(model, "coder_", None) or model
    return getattr(first_step, "schema_", None)


def _align_features(features: pd.DataFrame, model: Any, schema: Schema | None) -> pd.DataFrame:
    """Return `features` with the training columns. Those that `schema` ignores become NaN."""
    training_columns: list[Hashable]
    if schema:
        training_columns = schema.columns
    elif hasattr(model, "feature_names_in_"):
        training_columns = list(model.feature_names_in_)
    else:
        training_columns = list(range(features.shape[1]))
    used_columns = set(schema.source_columns if schema else training_columns)
    required_columns = [column for column in training_columns if column in used_columns]
    indices = match_training_columns(required_columns, training_columns, features.columns.tolist())
    selected = features.iloc[:, indices].set_axis(required_columns, axis=1)
    return selected.reindex(columns=training_columns)


def _infer_schema(features: pd.DataFrame, roles: Mapping[Any, str] | None) -> Schema:
    """Infer a schema for a model without one, which uses even numeric columns that resemble IDs."""
    numeric_roles = {
        column: "number" for column, dtype in features.dtypes.items() if dtype.kind in "iuf"
    }
    return Schema.learn(features, roles=numeric_roles | dict(roles or {}))


def mask_invalid_targets(values: np.ndarray, classes: list[Any] | None) -> np.ndarray | None:
    """Return `InspectionData.y_true`. Sentinel values and labels not in `classes` are invalid."""
    if classes:
        is_valid = values >= 0
    else:
        sentinel_values = detect_sentinel_values(values[:, None], target_index=0)[0]
        is_valid = np.isfinite(values) & ~np.isin(values, sentinel_values)
    # A file of new rows can contain the target column without any values.
    return np.where(is_valid, values, np.nan) if is_valid.any() else None
