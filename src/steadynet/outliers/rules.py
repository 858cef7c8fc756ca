"""OutlierRule: flag outlying cells or rows with a classical rule fitted on training data."""

import math
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.utils.validation import check_is_fitted

from steadynet.exceptions import InputError
from steadynet.outliers import univariate
from steadynet.outliers.multivariate import ExternalDetector, RobustMahalanobisDetector
from steadynet.outliers.univariate import LimitFunction, Limits
from steadynet.preprocessing.base import TableInputMixin, record_input_features
from steadynet.tables.parsing.values import convert_to_numbers
from steadynet.tables.schema.roles import infer_role
from steadynet.tables.schema.schema import parse_valid_range
from steadynet.utils.dataframes import (
    as_frame,
    check_not_empty,
    find_columns,
    match_training_columns,
)
from steadynet.utils.splitting import sample_rows
from steadynet.utils.statistics import select_finite_values
from steadynet.utils.validation import check_choice, check_integer, check_number


class _ThresholdRange(NamedTuple):
    """A method's default `threshold`, and the exclusive upper bound of valid ones."""

    default: float
    upper_bound: float = math.inf


_THRESHOLD_RANGES = {
    "iqr": _ThresholdRange(default=1.5),
    "zscore": _ThresholdRange(default=3.0),
    "mad": _ThresholdRange(default=3.29),
    "percentile": _ThresholdRange(default=1.0, upper_bound=50),
    "gap": _ThresholdRange(default=1.0),
    "esd": _ThresholdRange(default=0.05, upper_bound=1),
    "adjusted": _ThresholdRange(default=1.5),
    "mahalanobis": _ThresholdRange(default=0.999, upper_bound=1),
}
_LIMIT_FUNCTIONS: dict[str, LimitFunction] = {
    "iqr": univariate.compute_iqr_limits,
    "zscore": univariate.compute_zscore_limits,
    "mad": univariate.compute_mad_limits,
    "percentile": univariate.compute_percentile_limits,
    "gap": univariate.compute_gap_limits,
    "esd": univariate.compute_esd_limits,
    "adjusted": univariate.compute_adjusted_limits,
}
METHODS = (*_THRESHOLD_RANGES, "limits")
# Whether a text column holds numbers is inferred from a sample of at most this many rows.
_MAX_TYPE_INFERENCE_ROWS = 1000


class FlaggedColumn(NamedTuple):
    """One column of a table: its index, its values as float64, and its outlier mask."""

    column_index: int
    values: np.ndarray
    is_flagged: np.ndarray


class _NumericColumns(NamedTuple):
    indices: list[int]
    values: list[np.ndarray]


class OutlierRule(TableInputMixin, OutlierMixin, BaseEstimator):
    """Fit outlier limits on training data, and flag the cells or rows that lie outside them.

    Only numeric columns are tested, and a missing value is never outside the limits. If one value
    makes up at least half of a column, the limits are fitted on the other values and extended to
    include it.

    Parameters
    ----------
    method : str or detector, default "iqr"
        Univariate methods flag cells: "iqr" (Tukey's fences), "zscore", "mad", "percentile",
        "gap" (the 1st or 99th percentile, if the extreme value lies far beyond it), "esd"
        (Rosner, 1983), "adjusted" (the skewness-adjusted box plot of Hubert and Vandervieren,
        2008), or "limits" (only those in `limits`). Multivariate methods flag rows:
        "mahalanobis", or a scikit-learn or PyOD detector.
    threshold : float, optional
        Interquartile ranges for "iqr" and "adjusted" (1.5), standard deviations for "zscore" (3)
        and "mad" (3.29), the percentage in each tail for "percentile" (1), multiples of the range
        from the 1st to the 99th percentile for "gap" (1), the significance level for "esd"
        (0.05), and the fraction of normally distributed rows that "mahalanobis" accepts (0.999).
    limits : (low, high), or dict of column to (low, high), optional
        Fixed limits that override the fitted ones. None leaves a side unbounded.
    columns : list, optional
        The columns to test. By default, all numeric columns.
    tail : {"both", "lower", "upper"}, default "both"
        The sides on which limits are fitted.
    max_outliers : int, optional
        The maximum number of outliers per column for "esd". By default, the larger of 10 and 2%
        of the values, capped at 25% of the values.
    random_state : int, RandomState or None, default 0
        The seed for "mahalanobis".

    Attributes
    ----------
    columns_ : list
        The tested columns.
    input_columns_ : list
        All columns of the training data.
    limits_ : DataFrame
        The "lower" and "upper" limit of each of `columns_`. Infinite on an unbounded side, and
        on both sides for a multivariate method.
    row_detector_ : RobustMahalanobisDetector, ExternalDetector or None
        The fitted detector of a multivariate method.

    Examples
    --------
    >>> rule = OutlierRule("iqr").fit({"age": [31, 35, 38, 40, 44]})
    >>> rule.limits_.loc["age"].tolist()
    [27.5, 47.5]
    >>> rule.predict({"age": [36, 360]}).tolist()
    [1, -1]
    """

    def __init__(
        self,
        method: Any = "iqr",
        threshold: float | None = None,
        *,
        limits: Any = None,
        columns: Any = None,
        tail: str = "both",
        max_outliers: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.threshold = threshold
        self.limits = limits
        self.columns = columns
        self.tail = tail
        self.max_outliers = max_outliers
        self.random_state = random_state

    @property
    def is_multivariate(self) -> bool:
        """Whether `method` scores whole rows, and therefore has no per-column limits."""
        return not isinstance(self.method, str) or self.method == "mahalanobis"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the limits or the row detector. Missing and infinite values are ignored."""
        self._check_parameters()
        threshold = self._resolve_threshold()
        frame = as_frame(X)
        check_not_empty(frame)
        self.input_columns_ = frame.columns.tolist()
        limits_by_name = self.limits if isinstance(self.limits, Mapping) else {}
        limited_indices = find_columns(limits_by_name, self.input_columns_)
        fixed_limits = dict(zip(limited_indices, limits_by_name.values(), strict=True))
        column_indices = sorted({*select_numeric_columns(frame, self.columns), *limited_indices})
        if not column_indices:
            raise InputError(
                "X has no numeric column to test for outliers. Pass numeric columns in columns, "
                "or use steadynet.audit, which also tests categorical columns."
            )
        if self.limits is not None and not isinstance(self.limits, Mapping):
            fixed_limits = dict.fromkeys(column_indices, self.limits)
        self.columns_ = [self.input_columns_[index] for index in column_indices]
        columns = [convert_to_numbers(frame.iloc[:, index]) for index in column_indices]

        self.row_detector_ = self._fit_row_detector(columns, threshold)
        limits = [
            _parse_fixed_limits(self.input_columns_[index], fixed_limits[index])
            if index in fixed_limits
            else self._fit_limits(values, threshold)
            for index, values in zip(column_indices, columns, strict=True)
        ]
        self.limits_ = pd.DataFrame(
            np.array(limits, dtype=np.float64),
            index=frame.columns[column_indices],
            columns=["lower", "upper"],
        )
        self.offset_ = 0.0
        record_input_features(self, self.input_columns_)
        return self

    def flags(self, X: Any) -> Any:
        """Return a Boolean mask with the shape of X: an array for an array, else a DataFrame.

        A multivariate method flags every tested cell of an outlying row.
        """
        frame = as_frame(X)
        mask = np.zeros(frame.shape, dtype=bool, order="F")
        for column in self.flag_columns(frame):
            mask[:, column.column_index] = column.is_flagged
        if not has_column_names(X):
            return mask
        return pd.DataFrame(mask, index=frame.index, columns=frame.columns, copy=False)

    def predict(self, X: Any) -> np.ndarray:
        """Return -1 for rows with a flagged cell and 1 for the others, as scikit-learn does."""
        is_outlier = np.any([column.is_flagged for column in self.flag_columns(X)], axis=0)
        return np.where(is_outlier, -1, 1)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a score for each row: negative for outliers, and lower for more extreme rows.

        For a univariate method, it is the smallest signed distance from a cell to a limit,
        divided by the distance between the two limits of that column.
        """
        columns = self._extract_columns(X).values
        if self.row_detector_ is not None:
            return -self.row_detector_.score_margin(np.column_stack(columns))
        scores = np.ones(len(columns[0]))
        for values, (lower, upper) in zip(columns, self.limits_.to_numpy(), strict=True):
            width = upper - lower if 0 < upper - lower < np.inf else 1
            with np.errstate(invalid="ignore"):
                scores = np.fmin(scores, np.fmin(values - lower, upper - values) / width)
        return scores

    def score_samples(self, X: Any) -> np.ndarray:
        """Return `decision_function(X)`; the two are equal because `offset_` is 0."""
        return self.decision_function(X)

    def flag_columns(self, X: Any) -> list[FlaggedColumn]:
        """Return the index in X, the values and the outlier mask of each of `columns_`."""
        column_indices, columns = self._extract_columns(X)
        if self.row_detector_ is not None and len(columns[0]):
            is_outlier = self.row_detector_.score_margin(np.column_stack(columns)) > 0
            masks = [is_outlier for _ in columns]
        else:
            masks = [
                (values < lower) | (values > upper)
                for values, (lower, upper) in zip(columns, self.limits_.to_numpy(), strict=True)
            ]
        return [
            FlaggedColumn(index, values, mask)
            for index, values, mask in zip(column_indices, columns, masks, strict=True)
        ]

    def _extract_columns(self, X: Any) -> _NumericColumns:
        check_is_fitted(self, "limits_")
        frame = as_frame(X)
        indices = match_training_columns(self.columns_, self.input_columns_, frame.columns.tolist())
        values = [convert_to_numbers(frame.iloc[:, index]) for index in indices]
        return _NumericColumns(indices, values)

    def _fit_row_detector(
        self, columns: list[np.ndarray], threshold: float
    ) -> RobustMahalanobisDetector | ExternalDetector | None:
        if not self.is_multivariate:
            return None
        matrix = np.column_stack(columns)
        if isinstance(self.method, str):
            return RobustMahalanobisDetector(matrix, threshold, self.random_state)
        return ExternalDetector(self.method, matrix)

    def _fit_limits(self, values: np.ndarray, threshold: float) -> Limits:
        if self.is_multivariate or self.method == "limits":
            return univariate.UNBOUNDED
        rule = _LIMIT_FUNCTIONS[self.method]
        if self.method == "esd":
            rule = partial(univariate.compute_esd_limits, max_outliers=self.max_outliers)
        finite_values = select_finite_values(values).values
        limits = univariate.compute_column_limits(finite_values, rule, threshold)
        return Limits(
            -math.inf if self.tail == "upper" else limits.lower,
            math.inf if self.tail == "lower" else limits.upper,
        )

    def _check_parameters(self) -> None:
        is_estimator = hasattr(self.method, "fit") and hasattr(self.method, "get_params")
        if not is_estimator:
            check_choice("method", self.method, METHODS)
        check_choice("tail", self.tail, ("both", "lower", "upper"))
        if self.method == "limits" and self.limits is None:
            raise InputError("method='limits' requires limits, such as {'age': (0, 120)}.")
        if self.is_multivariate and (self.limits is not None or self.tail != "both"):
            raise InputError(
                f"limits and tail require a univariate method, but method={self.method!r} is "
                "multivariate. Leave both at their defaults."
            )
        check_integer("max_outliers", self.max_outliers, 1, allow_none=True)

    def _resolve_threshold(self) -> float:
        """Return the validated `threshold` or its default; NaN for a method that has none."""
        if not isinstance(self.method, str) or self.method == "limits":
            if self.threshold is not None:
                raise InputError(
                    f"threshold must be None for method={self.method!r}; got {self.threshold!r}."
                )
            return math.nan
        default, upper_bound = _THRESHOLD_RANGES[self.method]
        if self.threshold is None:
            return default
        check_number(f"threshold for method={self.method!r}", self.threshold, f"(0, {upper_bound})")
        return float(self.threshold)


def _parse_fixed_limits(column: Hashable, bounds: Any) -> Limits:
    lower, upper = parse_valid_range(column, "number", bounds)
    return Limits(-math.inf if lower is None else lower, math.inf if upper is None else upper)


def select_numeric_columns(frame: pd.DataFrame, columns: Any) -> list[int]:
    """Return the indices of `columns`, or if it is None of all numeric and numeric-text columns."""
    if columns is None:
        return [index for index, (_, values) in enumerate(frame.items()) if _is_numeric(values)]
    names: list[Hashable] = [columns] if isinstance(columns, str | int) else list(columns)
    column_indices = find_columns(names, frame.columns.tolist())
    for name, index in zip(names, column_indices, strict=True):
        values = frame.iloc[:, index]
        if values.notna().any() and np.isnan(convert_to_numbers(values)).all():
            raise InputError(f"Column {name!r} contains no numbers. Remove it from columns.")
    return column_indices


def _is_numeric(values: pd.Series) -> bool:
    if values.dtype.kind in "iufc":
        return True
    if values.dtype.kind in "bmM":
        return False
    sample = values.iloc[sample_rows(len(values), _MAX_TYPE_INFERENCE_ROWS)]
    return infer_role(None, sample).kind == "number"


def has_column_names(X: Any) -> bool:
    """Return whether X is a container with column names, as opposed to an array or a list."""
    return type(X) in (pd.Series, dict) or hasattr(X, "columns") or hasattr(X, "table")


def make_rule(estimator: Any) -> OutlierRule:
    """Build an unfitted rule from `estimator.method`, `.threshold`, `.limits` and `.columns`.

    If `method` is an `OutlierRule`, it is cloned, and the other three override it unless None.
    """
    method = estimator.method
    rule = clone(method) if isinstance(method, OutlierRule) else OutlierRule(method)
    for name in "threshold", "limits", "columns":
        value = getattr(estimator, name)
        if value is not None:
            rule.set_params(**{name: value})
    return rule
