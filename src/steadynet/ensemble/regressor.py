"""The default model for a numeric target."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from steadynet.engine.input_matrix import InputMatrix
from steadynet.ensemble.base import SteadyModel
from steadynet.ensemble.conformal.intervals import PredictionInputs, check_quantile_levels
from steadynet.ensemble.distributed import is_dask_frame, predict_partitions
from steadynet.ensemble.exposure import resolve_exposure
from steadynet.ensemble.prediction import (
    predict_mean,
    predict_mean_and_interval,
    predict_quantile_values,
)
from steadynet.ensemble.steps.regression import (
    RegressionCalibration,
    RegressionTask,
)
from steadynet.ensemble.steps.training_set import TrainingTable
from steadynet.exceptions import InputError
from steadynet.preprocessing.target import convert_target


@dataclass(eq=False, repr=False, kw_only=True)
class SteadyRegressor(RegressorMixin, SteadyModel):
    """An outlier-robust ensemble of small networks that predicts the mean of a numeric target.

    `X` may be a raw table with categories, dates, missing values and erroneous cells.

    Parameters
    ----------
    effort : {"fast", "default", "best"}, default="default"
        The training budget. A larger one is slower and more accurate.
    screen : bool, default=True
        Whether to detect sentinel values, cell outliers and target outliers.
    roles, missing_codes, valid_ranges : optional
        Column options, as for `Schema.learn`.
    trusted_columns : list of column names, optional
        Columns whose values are never discarded or corrected. May include the target.
    random_state : int, RandomState or None, default=0
    n_jobs : int, optional
        The number of threads; by default, one per core. Results do not depend on it.

    Attributes
    ----------
    distrusted_rows_ : Index
        The labels of the training rows whose target was a proven error, corrected or not.
    distrusted_cells_ : DataFrame
        The `row`, `column` and `value` of each training cell that was an outlier or a sentinel
        value.
    uses_exposure_ : bool
        Whether `fit` got `exposure`.
    exposure_column_ : str or None
        The column that `exposure` named in `fit`.
    loss_curves_ : list of list of float
        Each member's training loss by epoch.

    Examples
    --------
    >>> from steadynet.tables.generated import houses
    >>> model = SteadyRegressor(effort="fast").fit(houses(500), "price")
    >>> model.predict_interval(houses(3, seed=1)).shape
    (3, 2)
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        time: Any = None,
        exposure: Any = None,
        decisions: Any = None,
    ) -> Self:
        """Detect errors and train the ensemble. `SteadyModel.fit` describes the other parameters.

        Parameters
        ----------
        exposure : array-like of shape (n_rows,), or the name of a column, optional
            The non-negative time at risk. Predictions and intervals are proportional to it. A
            named column is not an input, and is the default `exposure` of the prediction
            methods. After a fit with values, their default is 1.
        """
        return self._fit(
            X,
            y,
            sample_weight=sample_weight,
            groups=groups,
            time=time,
            exposure=exposure,
            decisions=decisions,
        )

    def predict(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """Return the conditional mean, of shape (n_rows,). Outlier cells are masked or imputed."""
        if is_dask_frame(X):
            return predict_partitions(self, "predict", X, exposure=exposure)
        return (self._predict_rows(X, self._predict_mean) * self._get_exposure(X, exposure))[:, 0]

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, exposure: Any = None
    ) -> np.ndarray:
        """Return (n_rows, 2) bounds that contain a fraction `coverage` of the true targets."""
        predict = partial(self._predict_mean_and_interval, coverage=coverage)
        return self._predict_rows(X, predict)[:, 1:] * self._get_exposure(X, exposure)

    def predict_quantiles(
        self, X: Any, quantiles: Any = (0.1, 0.5, 0.9), *, exposure: Any = None
    ) -> np.ndarray:
        """Return the conditional `quantiles`, of shape (n_rows, len(quantiles)). None cross."""
        predict = partial(self._predict_quantiles, levels=check_quantile_levels(quantiles))
        return self._predict_rows(X, predict) * self._get_exposure(X, exposure)

    def answer(self, X: Any, coverage: float = 0.9, *, exposure: Any = None) -> pd.DataFrame:
        """Return each row's `prediction`, interval bounds `lower` and `upper`, and `warning`."""
        if is_dask_frame(X):
            return predict_partitions(self, "answer", X, coverage=coverage, exposure=exposure)
        predict = partial(self._predict_mean_and_interval, coverage=coverage)
        result = self._predict_with_warnings(X, predict)
        frame = pd.DataFrame(
            result.predictions * self._get_exposure(X, exposure),
            index=self.schema_.as_frame(X).index,
            columns=["prediction", "lower", "upper"],
        )
        return frame.assign(warning=result.warnings)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """Return R² over the rows that have a target. `y` is interpreted as in `fit`."""
        from sklearn.metrics import r2_score

        data = self._predict_for_scoring(X, y, sample_weight, self.predict(X, exposure=exposure))
        return float(r2_score(data.y_true, data.y_pred, sample_weight=data.sample_weight))

    def flag_targets(self, X: Any, y: Any) -> np.ndarray:
        """Return a mask of the proven errors in `y`. Each row is scored independently."""
        check_is_fitted(self)
        targets = convert_target(self, X, y)
        detector = self.target_detector_
        if detector is None:
            return np.zeros(len(targets), bool)
        outputs = self._predict_rows(X, detector.network.compute_outputs)
        return detector.flag_targets(outputs, targets)

    def _make_task(self) -> RegressionTask:
        return RegressionTask()

    def _set_calibration(self, calibration: RegressionCalibration, table: TrainingTable) -> None:
        self.uses_exposure_ = table.exposure is not None
        self.exposure_column_ = table.exposure_column
        self.intervals_ = calibration.intervals
        self.min_prediction_ = calibration.min_prediction

    def _predict_encoded(self, inputs: InputMatrix) -> np.ndarray:
        return self._predict_mean(inputs)

    def _get_exposure(self, X: Any, exposure: Any) -> np.ndarray | float:
        """Return the factor on predicted rates: of shape (n_rows, 1), or 1 without exposure."""
        if exposure is None:
            exposure = self.exposure_column_
        if exposure is None:
            return 1.0
        if not self.uses_exposure_:
            raise InputError("exposure was passed, but the model was fitted without exposure.")
        return resolve_exposure(exposure, self.schema_.as_frame(X))[:, None]

    def _predict_mean(self, inputs: InputMatrix) -> np.ndarray:
        return predict_mean(inputs, self.members_, self.min_prediction_)

    def _predict_quantiles(self, inputs: PredictionInputs, levels: np.ndarray) -> np.ndarray:
        return predict_quantile_values(
            inputs, self.members_, self.min_prediction_, self.intervals_, levels
        )

    def _predict_mean_and_interval(self, inputs: PredictionInputs, coverage: float) -> np.ndarray:
        return predict_mean_and_interval(
            inputs, self.members_, self.min_prediction_, self.intervals_, coverage
        )
