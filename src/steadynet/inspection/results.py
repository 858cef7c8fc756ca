"""The result classes of `bias_variance`, `sensitivity`, `explain_rows` and `detect_drift`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from steadynet.model_selection.results import StudyResult
from steadynet.utils.formatting import to_json_compatible

# The last column of the result of `explain_predictions`.
BASE_VALUE = "base_value"


@dataclass(repr=False, eq=False, kw_only=True)
class BiasVariance(StudyResult):
    """The decomposition of an estimator's expected error, as returned by `bias_variance`.

    Attributes
    ----------
    terms : DataFrame
        `value` (of the parameter; None without one), `bias2`, `variance`, `noise`, and `error`,
        the mean squared error or Brier score measured on held-out rows.
    parameter : str or None
    noise_source : {"truth", "given", "estimated"}
    n_rounds, n_train : int
        The largest number of rounds for one parameter value, and the training rows of each fit.
    bias2, variance, noise, error : float
        The row of `terms` with the lowest error.
    """

    terms: pd.DataFrame
    parameter: str | None
    noise_source: str
    n_rounds: int
    n_train: int
    bias2: float
    variance: float
    noise: float
    error: float

    def table(self) -> pd.DataFrame:
        if self.parameter is None:
            return self.terms.drop(columns="value")
        return self.terms.rename(columns={"value": self.parameter})


@dataclass(repr=False, eq=False, kw_only=True)
class Sensitivity(StudyResult):
    """The effect and importance of each input column, as returned by `sensitivity`.

    Attributes
    ----------
    inputs : DataFrame
        Sorted by descending `swing`: `column`, `kind`, `low` and `high` (the ends of the grid, or
        the categories with the lowest and highest prediction), `change` (the prediction at `high`
        minus that at `low`), `slope` (change per unit or per day), `swing` (the range of the
        curve), `importance` with `importance_low`, `importance_high`, and `output`.
    curves : DataFrame
        `column`, `value` (a number, a Timestamp or a category), `prediction`, and `output`: the
        target's name, or the class whose probability `prediction` is.
    reference : dict
        The value at which each column is fixed while another column varies.
    importance_metric : str
        A description of what `importance` measures.
    """

    inputs: pd.DataFrame
    curves: pd.DataFrame
    reference: dict[Any, Any]
    importance_metric: str

    def table(self) -> pd.DataFrame:
        return self.inputs[["column", "low", "high", "change", "slope", "swing", "importance"]]


@dataclass(repr=False, eq=False, kw_only=True)
class Explanation(StudyResult):
    """The reasons for the predictions of some rows, as returned by `explain_rows`.

    Attributes
    ----------
    contributions : DataFrame
        The result of `explain_predictions`.
    reasons : DataFrame
        `reason_1`, `reason_2`, ...: each row's largest contributions in words.
    columns : DataFrame
        Each `column` with the `mean_absolute`, `minimum` and `maximum` of its contributions.
    inputs, is_replaced : DataFrame
        The cells of the used columns, and a mask of those whose value the model did not use.
    classes : list or None
        The class whose probability each row explains.
    """

    contributions: pd.DataFrame
    reasons: pd.DataFrame
    columns: pd.DataFrame
    inputs: pd.DataFrame
    is_replaced: pd.DataFrame
    classes: list[Any] | None

    def table(self) -> pd.DataFrame:
        return self.columns

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"rows": to_json_compatible(self.contributions.index.tolist())}


@dataclass(repr=False, eq=False, kw_only=True)
class Drift(StudyResult):
    """The differences between new rows and the training rows, as returned by `detect_drift`.

    Attributes
    ----------
    drifted : bool
        Whether any check raised an alarm.
    n_rows : int
    columns : DataFrame
        Each used `column` with `drifted`, `score` and `reason`, by descending score. A score is at
        least 1 if the difference is both large and significant.
    checks : DataFrame
        Every comparison: `column` (None for the whole table), `check`, `drifted`, `score`, the
        `training` and `new` values of its statistic, and `reason`.
    """

    drifted: bool
    n_rows: int
    columns: pd.DataFrame
    checks: pd.DataFrame

    def table(self) -> pd.DataFrame:
        return self.columns
