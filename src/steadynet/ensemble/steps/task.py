"""The steps of `fit` that differ between regression and classification."""

from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from steadynet.ensemble.steps.target_outliers import TargetOutliers
from steadynet.ensemble.steps.training_set import TrainingTarget
from steadynet.ensemble.training import CrossValidationResult, EnsembleProblem, TrainedEnsemble


class ValidatedTarget(NamedTuple):
    """The result of `Task.cross_validate`."""

    outliers: TargetOutliers
    validation: CrossValidationResult


class Calibration(Protocol):
    """The result of `Task.calibrate`. Each task adds the fields that its estimator stores."""

    @property
    def is_target_outlier(self) -> np.ndarray:
        """The final mask of the training targets treated as errors, of shape (n_rows,)."""


CalibrationT = TypeVar("CalibrationT", bound=Calibration, covariant=True)


class Task(Protocol[CalibrationT]):
    """Implemented by `RegressionTask` and `ClassificationTask`."""

    def encode_target(self, target: TrainingTarget) -> np.ndarray:
        """Validate the target, and return it as bounded columns, (n_rows, n_target_columns).

        They serve target encoding and the tests of which feature values are informative.
        """

    def cross_validate(
        self, problem: EnsembleProblem, target: TrainingTarget, *, screen: bool
    ) -> ValidatedTarget:
        """Detect wrong targets, and choose the objectives, sample weights and stacking weights."""

    def train_ensemble(self, validation: CrossValidationResult) -> TrainedEnsemble:
        """Train the members on all rows."""

    def calibrate(
        self,
        target: TrainingTarget,
        outliers: TargetOutliers,
        validation: CrossValidationResult,
        ensemble: TrainedEnsemble,
    ) -> CalibrationT:
        """Fit the intervals or the temperature to the out-of-fold predictions."""
