"""Trimmed: a meta-estimator that fits without the outlying rows and predicts every row."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from steadynet.exceptions import InputError
from steadynet.outliers.rules import make_rule, select_numeric_columns
from steadynet.preprocessing.target import as_target_frame
from steadynet.utils.dataframes import as_frame, check_not_empty
from steadynet.utils.splitting import find_duplicate_groups
from steadynet.utils.validation import check_choice, check_sample_weight

_MIN_ROWS_PER_CLASS = 2


def _make_delegating_method(name: str) -> Callable[..., Any]:
    """Return a method that calls `estimator_.<name>`, and exists only if the estimator has it."""

    def has_method(self: Any) -> bool:
        return hasattr(getattr(self, "estimator_", self.estimator), name)

    def call_estimator(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, name)(X, *args, **kwargs)

    call_estimator.__name__ = name
    call_estimator.__doc__ = f"Call `estimator_.{name}` on all rows of X."
    return available_if(has_method)(call_estimator)


class Trimmed(MetaEstimatorMixin, BaseEstimator):
    """Drop flagged rows in `fit` only, so that predictions and test scores cover every row.

    Parameters
    ----------
    estimator : regressor or classifier
    method : str, detector or OutlierRule, default "iqr"
    on : {"both", "inputs", "target"}, default "both"
        The columns that the rule tests. Class labels are never tested, and a class that would
        retain fewer than two rows retains all of them. With "both", a multivariate method is
        fitted on the inputs and the target jointly.
    threshold, limits, columns : optional
        As in `OutlierRule`. `columns` selects among the inputs. The key of the target in `limits`
        is its name, or "target" if it is unnamed.

    Attributes
    ----------
    estimator_ : the fitted estimator
    rule_ : OutlierRule
    dropped_ : bool array of shape (n_rows,)
        The mask of the dropped training rows.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = [[1], [2], [3], [4], [5], [6]], [2, 4, 6, 8, 10, 1200]
    >>> Trimmed(LinearRegression()).fit(X, y).predict([[6]]).round(6).tolist()
    [12.0]
    """

    def __init__(
        self,
        estimator: Any,
        method: Any = "iqr",
        on: str = "both",
        *,
        threshold: float | None = None,
        limits: Any = None,
        columns: Any = None,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.on = on
        self.threshold = threshold
        self.limits = limits
        self.columns = columns

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the rule, drop the flagged rows, and fit a clone of `estimator` on the others.

        The rule ignores rows whose `sample_weight` is 0 and is otherwise unweighted. Each value
        in `fit_params` that has one entry per row is restricted to the retained rows.
        """
        check_choice("on", self.on, ("both", "inputs", "target"))
        is_classification = is_classifier(self.estimator)
        if is_classification and self.on == "target":
            raise InputError("on='target' is not supported for class labels. Use on='inputs'.")
        features = as_frame(X)
        check_not_empty(features)
        target = as_target_frame(y, len(features), "Trimmed")
        sample_weight = check_sample_weight(sample_weight, len(features))
        if sample_weight is not None:
            fit_params["sample_weight"] = sample_weight

        rule = make_rule(self)
        parts = [features] if is_classification or self.on == "inputs" else [features, target]
        table = as_frame(pd.concat([part.reset_index(drop=True) for part in parts], axis=1))
        column_indices = list(range(features.shape[1], table.shape[1]))
        if self.on != "target":
            column_indices = select_numeric_columns(features, rule.columns) + column_indices
        if not column_indices:
            raise InputError(
                "X has no numeric column to test for outliers. Fit the estimator without Trimmed."
            )
        rule.set_params(columns=table.columns[column_indices].tolist())
        self.rule_ = rule.fit(table if sample_weight is None else table.loc[sample_weight > 0])

        is_dropped = rule.predict(table) == -1
        if is_classification:
            class_codes = find_duplicate_groups(target)
            retained_counts = np.bincount(class_codes, weights=~is_dropped)
            is_dropped &= retained_counts[class_codes] >= _MIN_ROWS_PER_CLASS
        if is_dropped.all():
            raise InputError(
                f"The rule flags all {len(features)} training rows. Increase threshold, or pass "
                "fewer columns."
            )
        self.dropped_ = is_dropped

        retained_rows = np.flatnonzero(~is_dropped)
        for name, value in fit_params.items():
            if np.shape(value)[:1] == is_dropped.shape:
                fit_params[name] = _take_rows(value, retained_rows)
        self.estimator_ = clone(self.estimator).fit(
            _take_rows(X, retained_rows), _take_rows(y, retained_rows), **fit_params
        )
        return self

    predict = _make_delegating_method("predict")
    predict_proba = _make_delegating_method("predict_proba")
    predict_log_proba = _make_delegating_method("predict_log_proba")
    predict_interval = _make_delegating_method("predict_interval")
    predict_quantiles = _make_delegating_method("predict_quantiles")
    decision_function = _make_delegating_method("decision_function")

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """Return `estimator_.score` on all rows of X."""
        check_is_fitted(self)
        if sample_weight is not None:
            score_params["sample_weight"] = sample_weight
        return self.estimator_.score(X, y, **score_params)

    classes_ = property(lambda self: self.estimator_.classes_)
    n_features_in_ = property(lambda self: self.estimator_.n_features_in_)
    feature_names_in_ = property(lambda self: self.estimator_.feature_names_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        estimator_tags = get_tags(self.estimator)
        tags.estimator_type = estimator_tags.estimator_type
        tags.input_tags = estimator_tags.input_tags
        tags.target_tags = estimator_tags.target_tags
        tags.classifier_tags = estimator_tags.classifier_tags
        tags.regressor_tags = estimator_tags.regressor_tags
        return tags


def _take_rows(data: Any, row_indices: np.ndarray) -> Any:
    """Select rows of a table or a column, preserving its container type where possible."""
    is_reading = hasattr(data, "line_numbers")
    if isinstance(data, pd.DataFrame | pd.Series) or is_reading:
        return data.take(row_indices)
    if isinstance(data, list | tuple):
        return [data[index] for index in row_indices]
    if hasattr(data, "tocsr"):
        return data.tocsr()[row_indices]
    if isinstance(data, dict):
        return as_frame(data).take(row_indices)
    if hasattr(data, "to_pandas"):
        return data[row_indices]
    return np.asarray(data)[row_indices]
