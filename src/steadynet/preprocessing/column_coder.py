"""Invertible encoding of a table as scaled numeric features and one-hot categories."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from steadynet.exceptions import InputError
from steadynet.preprocessing.base import (
    TableInputMixin,
    get_input_feature_names,
    record_input_features,
)
from steadynet.tables.format import Reading
from steadynet.tables.inputs import read_if_path
from steadynet.tables.parsing.times import SECONDS_PER_DAY
from steadynet.tables.schema.schema import FeatureArrays, Schema
from steadynet.utils.dataframes import as_frame, check_feature_count, deduplicate_names
from steadynet.utils.statistics import compute_center_and_scale
from steadynet.utils.validation import check_choice, check_integer, check_sample_weight


class ColumnCoder(TableInputMixin, TransformerMixin, BaseEstimator):
    """Encode a raw table as a float64 matrix: scaled numbers and dates, then one-hot categories.

    ID and free-text columns are dropped. A missing number is imputed with its column's training
    mean (median for "robust"). A missing or unknown category is encoded as all zeros. To scale a
    target, pass it as a series or as a table of one column.

    Parameters
    ----------
    scaling : {"standard", "minmax", "robust", None}, default "standard"
        By mean and standard deviation, to the range 0 to 1, or by median and interquartile range.
    beyond : {"pass", "clamp", "reject"}, default "pass"
        How `transform` handles a number outside the training range. "reject" raises InputError,
        also for an unknown category.
    max_levels : int, default 100
        The maximum number of one-hot features per column. The most frequent categories are kept.
    roles, missing_codes, valid_ranges : optional
        As in `Schema.learn`.

    Attributes
    ----------
    schema_ : Schema
    center_, scale_ : arrays with one entry for each of ``schema_.numeric_features``
        A number is encoded as ``(value - center_) / scale_``.
    fill_values_, data_min_, data_max_ : arrays of the same shape
        The imputed value and the training range of each numeric feature.

    Examples
    --------
    >>> table = {"size": [10, 20, 30], "town": ["Ayr", "Hull", "Hull"]}
    >>> ColumnCoder("minmax").fit_transform(table).tolist()
    [[0.0, 0.0, 1.0], [0.5, 1.0, 0.0], [1.0, 1.0, 0.0]]
    """

    center_: np.ndarray
    scale_: np.ndarray
    n_features_in_: int

    def __init__(
        self,
        scaling: str | None = "standard",
        beyond: str = "pass",
        *,
        max_levels: int = 100,
        roles: Mapping[Any, str] | None = None,
        missing_codes: Any = None,
        valid_ranges: Mapping[Any, Any] | None = None,
    ) -> None:
        self.scaling = scaling
        self.beyond = beyond
        self.max_levels = max_levels
        self.roles = roles
        self.missing_codes = missing_codes
        self.valid_ranges = valid_ranges

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Infer the schema and compute the scaling. Rows with zero weight are ignored."""
        check_choice("beyond", self.beyond, ("pass", "clamp", "reject"))
        check_integer("max_levels", self.max_levels, 1)
        X = read_if_path(X)
        frame = as_frame(X)
        weights = check_sample_weight(sample_weight, len(frame))
        y = np.asarray(y)
        target = pd.Series(y) if y.shape == (len(frame),) else None
        if weights is not None and not weights.all():
            frame = frame.loc[weights > 0]
            target = None if target is None else target[weights > 0]
            weights = weights[weights > 0]
        schema = Schema.learn(
            frame,
            roles=self.roles,
            missing_codes=self.missing_codes,
            valid_ranges=self.valid_ranges,
            target=target,
            file_format=X.format if isinstance(X, Reading) else None,
        )
        if not schema.numeric_features and not schema.categorical_features:
            column, role = next(iter(schema.roles.items()))
            raise InputError(
                f"No column can be used as an input: for example, {column!r} {role.reason}. "
                "Add a column of numbers, categories or dates, or set a column's role in `roles`."
            )
        features = schema.extract(frame)
        schema.warn_about_losses(features.rejected)
        values = np.asfortranarray(features.numeric_features)
        self.center_, self.scale_ = compute_center_and_scale(values, self.scaling, weights)
        if self.scaling in ("minmax", None):
            self.fill_values_ = compute_center_and_scale(values, "standard", weights).center
        else:
            self.fill_values_ = self.center_
        self.data_min_ = np.nan_to_num(np.fmin.reduce(values))
        self.data_max_ = np.nan_to_num(np.fmax.reduce(values))
        self.schema_ = schema
        record_input_features(self, schema.columns)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the encoded table, of shape (n_rows, n_features_out)."""
        check_is_fitted(self)
        features = self.schema_.extract(X)
        values = features.numeric_features
        if self.beyond == "reject":
            self._check_training_range(features, self.schema_.as_frame(X).index)
        elif self.beyond == "clamp":
            values = np.clip(values, self.data_min_, self.data_max_)
        np.copyto(values, self.fill_values_, where=np.isnan(values))
        values -= self.center_
        values /= self.scale_
        if not self.schema_.categorical_features:
            return values
        offsets = self.get_one_hot_offsets()
        encoded = np.zeros((len(values), offsets[-1]))
        encoded[:, : offsets[0]] = values
        codes = features.categorical_features
        rows, columns = np.nonzero((codes >= 0) & (codes < self.max_levels))
        encoded[rows, offsets[columns] + codes[rows, columns]] = 1
        return encoded

    def inverse_transform(self, X: Any) -> Any:
        """Decode rows: to an array if all input columns are numbers, otherwise to a data frame.

        A categorical column is decoded as the category with the largest one-hot value, as text,
        or as missing if none is positive.
        """
        check_is_fitted(self)
        schema = self.schema_
        encoded = as_frame(X).to_numpy(np.float64)
        offsets = self.get_one_hot_offsets()
        check_feature_count(encoded.shape[1], offsets[-1])
        values = encoded[:, : offsets[0]] * self.scale_ + self.center_
        if not schema.categorical_features and not schema.date_formats:
            return values
        columns = {}
        for feature, feature_values in zip(schema.numeric_features, values.T, strict=True):
            if feature.date_part is None:
                columns[feature.column] = feature_values
            elif feature.date_part == "days":
                columns[feature.column] = _convert_to_datetimes(feature_values)
        bounds = pairwise(offsets)
        for categorical, (start, stop) in zip(schema.categorical_features, bounds, strict=True):
            scores = np.column_stack([np.zeros(len(encoded)), encoded[:, start:stop]])
            labels = np.array([None, *categorical.categories])
            columns[categorical.column] = labels[scores.argmax(axis=1)]
        return pd.DataFrame(columns)[[name for name in schema.columns if name in columns]]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the output feature names, such as ``size``, ``sold (month)`` and ``town=Ayr``."""
        input_names = get_input_feature_names(self, input_features)
        names_by_column = dict(zip(self.schema_.columns, input_names, strict=True))
        numeric_names = [
            names_by_column[feature.column] + feature.name.removeprefix(str(feature.column))
            for feature in self.schema_.numeric_features
        ]
        one_hot_names = [
            f"{names_by_column[feature.column]}={category}"
            for feature in self.schema_.categorical_features
            for category in feature.categories[: self.max_levels]
        ]
        return np.array(deduplicate_names(numeric_names + one_hot_names), dtype=object)

    def get_one_hot_offsets(self) -> np.ndarray:
        """Return the first output index of each categorical feature, then `n_features_out`."""
        widths = [
            min(len(feature.categories), self.max_levels)
            for feature in self.schema_.categorical_features
        ]
        return np.cumsum([len(self.schema_.numeric_features), *widths])

    def _check_training_range(self, features: FeatureArrays, row_labels: pd.Index) -> None:
        """Raise InputError for the first unknown category or out-of-range number."""
        remedy = "Correct it, or set beyond to 'clamp' or 'pass'."
        for row_index, column, value, cause in features.rejected:
            if cause in ("unknown level", "infinite"):
                raise InputError(
                    f"Column {column!r} holds {value!r} at row {row_labels[row_index]}, which is "
                    f"not in the training data. {remedy}"
                )
        values = features.numeric_features
        is_out_of_range = (values < self.data_min_) | (values > self.data_max_)
        if not is_out_of_range.any():
            return
        row_index, index = np.argwhere(is_out_of_range)[0]
        feature = self.schema_.numeric_features[index]
        reported = np.array(
            [values[row_index, index], self.data_min_[index], self.data_max_[index]]
        )
        if feature.date_part == "days":
            reported = _convert_to_datetimes(reported)
        value, minimum, maximum = reported
        raise InputError(
            f"Column {feature.name!r} holds {value} at row {row_labels[row_index]}, beyond the "
            f"training range of {minimum} to {maximum}. {remedy}"
        )


def _convert_to_datetimes(days: np.ndarray) -> np.ndarray:
    """Convert days since the Unix epoch to datetime64, rounded to milliseconds."""
    return np.rint(days * (SECONDS_PER_DAY * 1000)).astype("M8[ms]")
