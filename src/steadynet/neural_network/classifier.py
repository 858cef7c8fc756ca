"""MLPClassifier: a multi-layer perceptron for binary, multiclass and multilabel targets."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from steadynet.engine.objectives import TrainingObjective
from steadynet.exceptions import InputError
from steadynet.neural_network.base import BaseMLP, Samples, supports_partial_fit
from steadynet.neural_network.constraints import declare_choice, declare_number
from steadynet.neural_network.docstring import insert_shared_docstring
from steadynet.neural_network.validation import check_target_values
from steadynet.utils.validation import check_number

# The engine's loss for each value of `loss`, on sigmoid outputs and on softmax outputs.
_SIGMOID_LOSSES = {
    "log_loss": "binary",
    "squared_error": "squared_error",
    "squashing": "absolute_error",
}
_SOFTMAX_LOSSES = {"log_loss": "softmax", "squashing": "softmax_error"}
_THRESHOLD_INTERVAL = "[0, 1]"


@insert_shared_docstring
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):
    """A multi-layer perceptron classifier, with a superset of scikit-learn's parameters.

    Parameters
    ----------
    loss : {"log_loss", "squared_error", "squashing"}, default "log_loss"
        "squared_error" is computed on sigmoid outputs. "squashing" is 1 minus the probability of
        the true class (minus its square root, for three or more classes), so that the loss of a
        row is at most 1.
    label_noise : float, default 0
        The fraction of labels that "log_loss" assumes to be wrong, distributed uniformly over the
        other classes.
    threshold : float, default 0.5
        For binary and multilabel targets, the probability above which `predict` returns the
        positive class.
    (shared)
    classes_ : array

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> MLPClassifier(solver="lbfgs", random_state=0).fit(X, y).predict([[1, 0]]).tolist()
    ['differ']
    """

    loss: str = declare_choice("log_loss", ("log_loss", "squared_error", "squashing"))
    label_noise: float = declare_number(0.0, "[0, 1)")
    threshold: float = declare_number(0.5, _THRESHOLD_INTERVAL)

    @available_if(supports_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on X and y. The first call must pass all labels in `classes`."""
        self.classes_: NDArray[Any]
        if hasattr(self, "classes_"):
            if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise InputError(
                    f"classes={classes} is not the same as in the previous call: {self.classes_}."
                )
        elif classes is None:
            raise InputError("classes must be passed on the first call to partial_fit.")
        else:
            self.classes_ = np.unique(classes)
        try:
            return self._fit_atomically(Samples(X, y, sample_weight), incremental=True)
        finally:
            if not self.__sklearn_is_fitted__():
                del self.classes_

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return one column per class in `classes_`. Rows sum to 1, unless y was multilabel."""
        objective = self._get_objective()
        probabilities = self._predict_ensemble(X, objective)
        if objective.label_type == "multilabel":
            return probabilities
        if len(self.classes_) == 2:
            return np.hstack([1 - probabilities, probabilities])
        # Median aggregation and one-vs-rest sigmoids give unnormalized rows, possibly all zero.
        probabilities += np.finfo(np.float64).tiny
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class. Binary and multilabel targets use `threshold`."""
        probabilities = self.predict_proba(X)
        # `threshold` may be changed after `fit`.
        check_number("threshold", self.threshold, _THRESHOLD_INTERVAL)
        if self.objective_.label_type == "multilabel":
            return (probabilities > self.threshold).astype(int)
        if len(self.classes_) == 2:
            return self.classes_[(probabilities[:, 1] > self.threshold).astype(int)]
        return self.classes_[probabilities.argmax(axis=1)]

    def confidence(self, X: Any) -> NDArray[np.float64]:
        """Return the margin between the two highest probabilities, in [0, 1].

        The shape is (n_rows,), or (n_rows, n_labels) for a multilabel target.
        """
        probabilities = self.predict_proba(X)
        if self.objective_.label_type == "multilabel":
            return np.abs(2 * probabilities - 1)
        sorted_probabilities = np.sort(probabilities, axis=1)
        second_highest = sorted_probabilities[:, -2] if probabilities.shape[1] > 1 else 0
        return sorted_probabilities[:, -1] - second_highest

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.label_noise and self.loss != "log_loss":
            raise InputError(f"label_noise requires loss='log_loss'; got {self.loss!r}.")

    def _fit_objective(
        self, y: NDArray[Any], sample_weight: Any, previous_objective: TrainingObjective | None
    ) -> TrainingObjective:
        self._fit_classes(y, is_resumed=previous_objective is not None)
        if previous_objective is not None:
            label_type = previous_objective.label_type
        else:
            label_type = "multilabel" if y.ndim == 2 else "classes"
        n_classes = len(self.classes_)
        n_label_values = 2 if label_type == "multilabel" else max(n_classes, 2)
        if self.threshold != 0.5 and n_label_values > 2:
            raise InputError(f"threshold requires two classes; got {n_classes}. Use confidence(X).")
        # The engine models noise as resampling from all classes, including the correct one.
        resampling_probability = self.label_noise * n_label_values / (n_label_values - 1)
        if resampling_probability >= 1:
            limit = (n_label_values - 1) / n_label_values
            raise InputError(
                f"label_noise must be less than {limit:.3g} for {n_label_values} classes; got "
                f"{self.label_noise}."
            )
        is_binary = label_type == "classes" and n_classes == 2
        uses_softmax = label_type == "classes" and not is_binary and self.loss in _SOFTMAX_LOSSES
        return TrainingObjective(
            loss=_SOFTMAX_LOSSES[self.loss] if uses_softmax else _SIGMOID_LOSSES[self.loss],
            link="softmax" if uses_softmax else "logistic",
            n_outputs=1 if is_binary else n_classes,
            loss_parameter=resampling_probability,
            label_type=label_type,
        )

    def _fit_classes(self, y: NDArray[Any], is_resumed: bool) -> None:
        """Set `classes_` from `y`, unless `partial_fit` has set it. A warm start must match it."""
        if hasattr(self, "classes_") and not (self.warm_start and is_resumed):
            return
        classes = _find_classes(y)
        if is_resumed and not np.array_equal(classes, self.classes_):
            raise InputError(
                "warm_start can only be used where `y` has the same classes as in the "
                f"previous call to fit. Previously got {self.classes_}, `y` has {classes}"
            )
        self.classes_ = classes

    def _encode_targets(self, y: NDArray[Any], objective: TrainingObjective) -> NDArray[Any]:
        is_multilabel = objective.label_type == "multilabel"
        expected_shape = (len(y), objective.n_outputs) if is_multilabel else (len(y),)
        if y.shape != expected_shape:
            raise InputError(
                f"y must have shape {expected_shape} for the fitted classes; got {y.shape}."
            )
        if is_multilabel:
            check_target_values(y, (y != 0) & (y != 1), "Multilabel targets must be 0 or 1.")
            return y
        codes = pd.Index(self.classes_).get_indexer(y)
        check_target_values(
            y, codes < 0, f"`y` has classes not in `self.classes_`: {self.classes_}."
        )
        if objective.link == "softmax":
            return codes
        # One indicator column per class, or for a binary target only that of the second class.
        output_codes = np.arange(len(self.classes_))[-objective.n_outputs :]
        return codes[:, None] == output_codes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _find_classes(y: NDArray[Any]) -> NDArray[Any]:
    """Return the sorted unique labels, or the column indices of a multilabel target."""
    if y.ndim == 2:
        return np.arange(y.shape[1])
    labels = pd.unique(y).astype(y.dtype)
    if y.dtype == object and not all(isinstance(label, str) for label in labels):
        labels = pd.Series(labels).infer_objects().to_numpy()
    if labels.dtype.kind == "f":
        check_target_values(
            y, y % 1 != 0, "Unknown label type: continuous. For a numeric target, use a regressor."
        )
    try:
        return np.sort(labels)
    except TypeError as error:
        raise InputError("y mixes strings with other types. Pass labels of one type.") from error
