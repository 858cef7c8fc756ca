"""Estimators that let any model take part in a study of probabilities, counts or exposure."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

from steadynet.model_selection.fit_parameters import route_fit_parameters
from steadynet.utils.splitting import assign_folds

# Each fold costs one fit, and Platt scaling has only two parameters per class.
N_CALIBRATION_FOLDS = 3
# The standard deviation of the normal prior on a coefficient. With 1, rare categories overfit.
COEFFICIENT_PRIOR_SCALE = 0.3


@dataclass(eq=False, repr=False)
class CalibratedClassifier(ClassifierMixin, BaseEstimator):
    """`CalibratedClassifierCV` on folds that allow a class with fewer rows than folds."""

    estimator: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from sklearn.calibration import CalibratedClassifierCV

        labels = pd.factorize(y)[0]
        fold_indices = assign_folds(len(labels), N_CALIBRATION_FOLDS, 0, strata=labels)
        # The only row of a class must be in every training set.
        fold_indices = np.where(np.bincount(labels)[labels] == 1, -1, fold_indices)
        splits = [
            (np.flatnonzero(fold_indices != fold), np.flatnonzero(fold_indices == fold))
            for fold in np.unique(fold_indices[fold_indices >= 0])
        ]
        self.calibrated_ = CalibratedClassifierCV(self.estimator, cv=splits, ensemble=True)
        self.calibrated_.fit(X, y, sample_weight=sample_weight)
        self.classes_ = self.calibrated_.classes_
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.calibrated_.predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.calibrated_.predict(X)


@dataclass(eq=False, repr=False)
class RateRegressor(RegressorMixin, BaseEstimator):
    """Fits `estimator` to the target per unit of exposure, weighted by the exposure.

    For a Poisson loss with a log link, this equals an offset of ``log(exposure)``.
    """

    estimator: Any

    def fit(
        self, X: Any, y: Any, exposure: np.ndarray, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        weights = exposure if sample_weight is None else exposure * sample_weight
        # A mean of 1 keeps the strength of a penalty independent of the unit of exposure.
        values = {"sample_weight": weights / weights.mean(), "groups": groups}
        self.estimator_ = clone(self.estimator)
        self.estimator_.fit(X, y / exposure, **route_fit_parameters(self.estimator, values))
        return self

    def predict(self, X: Any, exposure: np.ndarray) -> np.ndarray:
        return np.ravel(self.estimator_.predict(X)) * exposure


@dataclass(eq=False, repr=False)
class LogLinearRegressor(RegressorMixin, BaseEstimator):
    """A Tweedie GLM with a log link, whose penalty is independent of the unit of the target."""

    power: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from sklearn.linear_model import TweedieRegressor

        self.target_mean_ = np.average(y, weights=sample_weight)
        self.target_max_ = np.max(y)
        scaled_target = y / self.target_mean_
        dispersion = np.average((scaled_target - 1) ** 2, weights=sample_weight)
        alpha = dispersion / (len(y) * COEFFICIENT_PRIOR_SCALE**2)
        self.glm_ = TweedieRegressor(
            power=self.power, link="log", alpha=alpha, max_iter=1000, tol=1e-3
        )
        self.glm_.fit(X, scaled_target, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return at most the largest training target; an outlying input would overflow the link."""
        with np.errstate(over="ignore"):
            return np.minimum(self.target_mean_ * self.glm_.predict(X), self.target_max_)
