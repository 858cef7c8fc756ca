"""The default model for a categorical target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from steadynet.engine.input_matrix import InputMatrix
from steadynet.ensemble.base import SteadyModel
from steadynet.ensemble.calibration import compute_mislabel_log_odds
from steadynet.ensemble.decision_threshold import ThresholdPolicy, select_class_indices
from steadynet.ensemble.distributed import is_dask_frame, predict_partitions
from steadynet.ensemble.prediction import predict_probabilities, predict_weighted_probabilities
from steadynet.ensemble.steps.classification import ClassificationCalibration, ClassificationTask
from steadynet.ensemble.steps.training_set import TrainingTable
from steadynet.preprocessing.target import convert_target


@dataclass(eq=False, repr=False, kw_only=True)
class SteadyClassifier(ClassifierMixin, SteadyModel):
    """An outlier-robust ensemble of small networks that predicts calibrated class probabilities.

    It has the parameters and attributes of `SteadyRegressor`, and the following.

    Parameters
    ----------
    class_weight : "balanced" or dict of label to weight, optional
        Multiplies each class's probability, which is equivalent to weighting its training rows.
    positive_class : label, optional
        For two classes, the one that a threshold applies to. The default is 1 or True, or else
        the rarer class.
    cost_ratio, min_recall, min_precision, threshold : float, optional
        At most one. `predict` returns the positive class from a threshold on its probability,
        which is selected out of fold for the cost of a false negative relative to a false
        positive, for a required recall or for a required precision, or is fixed. The
        probabilities do not change.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    decision_threshold_ : DecisionThreshold or None
        The selected `threshold`, and the `positive_index` in `classes_`.
    label_noise_ : float
        The estimated fraction of training labels that were drawn uniformly at random.

    Examples
    --------
    >>> from steadynet.tables.generated import houses
    >>> model = SteadyClassifier(effort="fast").fit(houses(500), "district")
    >>> model.predict_proba(houses(3, seed=1)).shape
    (3, 5)
    """

    class_weight: Any = None
    positive_class: Any = None
    cost_ratio: float | None = None
    min_recall: float | None = None
    min_precision: float | None = None
    threshold: float | None = None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (n_rows, n_classes) probabilities. Outlier cells are masked or imputed."""
        if is_dask_frame(X):
            return predict_partitions(self, "predict_proba", X)
        return self._predict_rows(X, self._predict_weighted_probabilities)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row, or the one that the threshold selects."""
        if is_dask_frame(X):
            return predict_partitions(self, "predict", X)
        class_indices = select_class_indices(self.predict_proba(X), self.decision_threshold_)
        return self.classes_[class_indices]

    def answer(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Return each row's `prediction`, `confidence`, `probability_<class>` and `warning`.

        `confidence` is the highest probability minus the second highest. `coverage` is ignored.
        """
        if is_dask_frame(X):
            return predict_partitions(self, "answer", X)
        result = self._predict_with_warnings(X, self._predict_weighted_probabilities)
        probabilities = result.predictions
        sorted_probabilities = np.sort(probabilities, axis=1)
        columns: dict[str, Any] = {
            "prediction": self.classes_[
                select_class_indices(probabilities, self.decision_threshold_)
            ],
            "confidence": sorted_probabilities[:, -1] - sorted_probabilities[:, -2],
        }
        for class_index, label in enumerate(self.classes_):
            columns[f"probability_{label}"] = probabilities[:, class_index]
        columns["warning"] = result.warnings
        return pd.DataFrame(columns, index=self.schema_.as_frame(X).index)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy over the rows that have a label. `y` is interpreted as in `fit`."""
        data = self._predict_for_scoring(X, y, sample_weight, self.predict(X))
        is_correct = pd.Index(self.classes_).get_indexer(data.y_pred) == data.y_true
        return float(np.average(is_correct, weights=data.sample_weight))

    def flag_targets(self, X: Any, y: Any) -> np.ndarray:
        """Return a mask of the probably wrong labels in `y`. Rows are scored independently."""
        probabilities = self._predict_rows(X, self._predict_probabilities)
        labels = np.nan_to_num(convert_target(self, X, y), nan=-1).astype(np.intp)
        log_odds = compute_mislabel_log_odds(probabilities, labels, self.label_noise_)
        return (log_odds > 0) & (labels >= 0)

    def _make_task(self) -> ClassificationTask:
        policy = ThresholdPolicy(
            positive_class=self.positive_class,
            cost_ratio=self.cost_ratio,
            min_recall=self.min_recall,
            min_precision=self.min_precision,
            threshold=self.threshold,
        )
        return ClassificationTask(class_weight=self.class_weight, threshold_policy=policy)

    def _set_calibration(
        self, calibration: ClassificationCalibration, table: TrainingTable
    ) -> None:
        self.classes_ = calibration.classes
        self.class_weight_ = calibration.class_weight
        self.inverse_temperature_ = calibration.inverse_temperature
        self.label_noise_ = calibration.label_noise
        self.decision_threshold_ = calibration.decision_threshold

    def _predict_encoded(self, inputs: InputMatrix) -> np.ndarray:
        return self._predict_weighted_probabilities(inputs)

    def _predict_probabilities(self, inputs: InputMatrix) -> np.ndarray:
        return predict_probabilities(inputs, self.members_, self.inverse_temperature_)

    def _predict_weighted_probabilities(self, inputs: InputMatrix) -> np.ndarray:
        return predict_weighted_probabilities(
            inputs, self.members_, self.inverse_temperature_, self.class_weight_
        )
