"""OutlierTreatment: a transformer that replaces flagged cells and keeps every row."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from steadynet.exceptions import InputError
from steadynet.outliers.rules import FlaggedColumn, has_column_names, make_rule
from steadynet.preprocessing.base import (
    TableInputMixin,
    get_input_feature_names,
    record_input_features,
)
from steadynet.utils.dataframes import as_frame, match_training_columns
from steadynet.utils.statistics import (
    compute_center_and_scale,
    compute_weighted_quantiles,
    soft_clip,
)
from steadynet.utils.validation import check_choice

# These actions depend on which limit a value exceeds, so they need per-column limits.
_UNIVARIATE_ACTIONS = ("clip", "squash", "percentile")
ACTIONS = (*_UNIVARIATE_ACTIONS, "mean", "median", "constant", "blank")


class OutlierTreatment(TableInputMixin, TransformerMixin, BaseEstimator):
    """Clip, soft-clip or replace the cells that an `OutlierRule` flags.

    Limits and replacements are computed in `fit`. A DataFrame is returned as a DataFrame with the
    same index and with the training columns in their training order. Text, dates and missing
    values are unchanged. A column with a treated cell is converted to float64.

    Parameters
    ----------
    method : str, detector or OutlierRule, default "iqr"
    action : str, default "clip"
        "clip" replaces a value with the limit (winsorizing). "squash" maps it smoothly and
        monotonically to within one interquartile range beyond the limit. "mean" and "median" use
        the unflagged training values. "percentile" uses `percentiles`, "constant" uses
        `fill_value`, and "blank" writes NaN. A multivariate method treats every tested cell of a
        flagged row, and does not support "clip", "squash" or "percentile".
    threshold, limits, columns : optional
        As in `OutlierRule`.
    percentiles : (float, float), default (5, 95)
        The percentiles of the training column that replace low and high outliers.
    fill_value : float, default 0

    Attributes
    ----------
    rule_ : OutlierRule
    limits_ : DataFrame
        The same as `rule_.limits_`.
    replacements_ : DataFrame
        The replacement for outliers on the "lower" and "upper" side. For "squash", the asymptote.

    Examples
    --------
    >>> table = pd.DataFrame({"age": [31, 35, 38, 40, 440]})
    >>> OutlierTreatment("iqr", "clip").fit_transform(table)["age"].tolist()
    [31.0, 35.0, 38.0, 40.0, 47.5]
    """

    def __init__(
        self,
        method: Any = "iqr",
        action: str = "clip",
        *,
        threshold: float | None = None,
        limits: Any = None,
        columns: Any = None,
        percentiles: tuple[float, float] = (5, 95),
        fill_value: float = 0,
    ) -> None:
        self.method = method
        self.action = action
        self.threshold = threshold
        self.limits = limits
        self.columns = columns
        self.percentiles = percentiles
        self.fill_value = fill_value

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the rule and compute the replacement values."""
        rule = make_rule(self)
        self._check_parameters(rule.is_multivariate)
        frame = as_frame(X)
        self.rule_ = rule.fit(frame)
        self.limits_ = rule.limits_
        self.replacements_ = rule.limits_.copy()
        if self.action != "clip":
            columns = rule.flag_columns(frame)
            self.replacements_[:] = [
                self._compute_replacements(column, limits)
                for column, limits in zip(columns, rule.limits_.to_numpy(), strict=True)
            ]
        record_input_features(self, rule.input_columns_)
        return self

    def transform(self, X: Any) -> Any:
        """Return a copy of X in which `action` is applied to the flagged cells."""
        check_is_fitted(self)
        frame = as_frame(X)
        names = self.rule_.input_columns_
        column_order = match_training_columns(names, names, frame.columns.tolist())
        frame = frame.iloc[:, column_order].set_axis(names, axis=1)
        output_columns = {index: values for index, (_, values) in enumerate(frame.items())}
        for column, limits, replacements in zip(
            self.rule_.flag_columns(frame),
            self.limits_.to_numpy(),
            self.replacements_.to_numpy(),
            strict=True,
        ):
            flagged_rows = np.flatnonzero(column.is_flagged)
            is_text = output_columns[column.column_index].dtype.kind == "O"
            if len(flagged_rows) or is_text:
                treated = column.values.copy()
                outliers = treated[flagged_rows]
                treated[flagged_rows] = self._apply_action(outliers, limits, replacements)
                output_columns[column.column_index] = pd.Series(treated, frame.index, copy=False)
        result = pd.DataFrame(output_columns, copy=False).set_axis(frame.columns, axis=1)
        if not has_column_names(X):
            return result.to_numpy(copy=True)
        is_polars = type(X).__module__.startswith("polars.dataframe")
        return type(X)(result) if is_polars else result

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the output column names, which equal the input column names."""
        return np.array(get_input_feature_names(self, input_features), dtype=object)

    def _compute_replacements(self, column: FlaggedColumn, limits: np.ndarray) -> Any:
        """Return the lower and upper replacement for one training column; shape (2,)."""
        if self.action == "percentile":
            return compute_weighted_quantiles(column.values, np.divide(self.percentiles, 100))
        if self.action == "constant":
            return np.full(2, self.fill_value, dtype=float)
        if self.action == "blank":
            return np.full(2, np.nan)
        inliers = column.values[~column.is_flagged & np.isfinite(column.values)]
        scaling = "standard" if self.action == "mean" else "robust"
        center, scale = compute_center_and_scale(inliers, scaling)
        if self.action == "squash":
            return limits + np.array([-scale, scale])
        return np.full(2, center if len(inliers) else np.nan)

    def _apply_action(
        self, outliers: np.ndarray, limits: np.ndarray, replacements: np.ndarray
    ) -> np.ndarray:
        """Return the treated `outliers`. `limits` and `replacements` are (lower, upper) pairs."""
        side_indices = np.where(outliers > limits[1], 1, 0)
        if self.action != "squash":
            return replacements[side_indices]
        exceeded_limits = limits[side_indices]
        max_excess = abs(replacements[side_indices] - exceeded_limits)
        return exceeded_limits + soft_clip(outliers - exceeded_limits, max_excess)

    def _check_parameters(self, is_multivariate: bool) -> None:
        check_choice("action", self.action, ACTIONS)
        if is_multivariate and self.action in _UNIVARIATE_ACTIONS:
            raise InputError(
                f"action={self.action!r} requires per-column limits, but method={self.method!r} "
                "is multivariate. Set action to 'mean', 'median', 'constant' or 'blank', or drop "
                "the flagged rows with Trimmed."
            )
        if not isinstance(self.fill_value, Real):
            raise InputError(f"fill_value must be a number; got {self.fill_value!r}.")
        percentiles = np.asarray(self.percentiles)
        is_numeric_pair = percentiles.shape == (2,) and percentiles.dtype.kind in "iuf"
        if not is_numeric_pair or not 0 <= percentiles[0] <= percentiles[1] <= 100:
            raise InputError(
                "percentiles must be a pair (low, high) with 0 <= low <= high <= 100; got "
                f"{self.percentiles!r}."
            )
