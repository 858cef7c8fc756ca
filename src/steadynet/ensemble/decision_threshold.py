"""The probability threshold at which a binary classifier predicts its positive class."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from steadynet.exceptions import InputError
from steadynet.utils.formatting import format_number, join_words

# The exclusive upper bound of each parameter that selects a threshold. The lower bound is 0.
UPPER_BOUND_BY_CRITERION = {
    "threshold": 1.0,
    "cost_ratio": math.inf,
    "min_recall": 1.0,
    "min_precision": 1.0,
}
# Keeps the log odds of a saturated probability finite.
PROBABILITY_MARGIN = 1e-7


@dataclass(frozen=True, kw_only=True)
class DecisionThreshold:
    """Predict `classes_[positive_index]` where its probability is at least `threshold`."""

    positive_index: int
    threshold: float


class ThresholdCurve(NamedTuple):
    """The cumulative weights of the rows at or above each distinct score, highest score first."""

    thresholds: np.ndarray
    true_positives: np.ndarray
    selected: np.ndarray


@dataclass(frozen=True, kw_only=True)
class ThresholdPolicy:
    """The parameters of `SteadyClassifier` that select a `DecisionThreshold`."""

    positive_class: Any = None
    threshold: float | None = None
    cost_ratio: float | None = None
    min_recall: float | None = None
    min_precision: float | None = None

    @property
    def is_requested(self) -> bool:
        return bool(self._get_criteria())

    def validate(self, classes: Sequence[Any]) -> None:
        """Raise InputError if the parameters are out of range, conflict or do not fit `classes`."""
        criteria = self._get_criteria()
        assignments = join_words([f"{name}={value!r}" for name, value in criteria.items()])
        if len(criteria) > 1:
            raise InputError(f"{assignments} each select a threshold. Pass only one of them.")
        for name, value in criteria.items():
            upper_bound = UPPER_BOUND_BY_CRITERION[name]
            if not isinstance(value, Real) or not 0 < float(value) < upper_bound:
                raise InputError(f"{name} must be a number in (0, {upper_bound:g}); got {value!r}.")
        if criteria and len(classes) != 2:
            raise InputError(
                f"{assignments} requires a target with two classes, but it has {len(classes)}. "
                "Merge the classes into two, or omit the threshold."
            )
        if self.positive_class is not None:
            find_positive_index(self.positive_class, classes)

    def fit(
        self,
        classes: Sequence[Any],
        class_counts: np.ndarray,
        labels: np.ndarray,
        probabilities: np.ndarray,
        sample_weight: np.ndarray,
    ) -> DecisionThreshold | None:
        """Select the threshold on out-of-fold `probabilities`, of shape (n_rows, 2).

        `labels` are indices into `classes`, and `class_counts` are the row counts of the whole
        training set. Returns None if no threshold is requested.
        """
        if not self.is_requested:
            return None
        positive_index = select_positive_index(self.positive_class, classes, class_counts)
        if self.threshold is not None:
            return DecisionThreshold(positive_index=positive_index, threshold=float(self.threshold))

        has_weight = sample_weight > 0
        scores = probabilities[has_weight, positive_index].astype(np.float64)
        is_positive = labels[has_weight] == positive_index
        weights = sample_weight[has_weight] / sample_weight[has_weight].mean()
        if is_positive.all() or not is_positive.any():
            raise InputError(
                "A threshold cannot be selected, because the validation rows hold only one of the "
                f"classes {list(classes)}. Add rows of the other class, or pass a fixed threshold."
            )
        curve = compute_threshold_curve(scores, is_positive, weights)
        if self.cost_ratio is not None:
            threshold = _select_by_cost(scores, is_positive, weights, self.cost_ratio)
        elif self.min_recall is not None:
            threshold = _select_by_recall(curve, int(is_positive.sum()), self.min_recall)
        else:
            threshold = _select_by_precision(curve, self._get_criteria()["min_precision"])
        return DecisionThreshold(positive_index=positive_index, threshold=threshold)

    def _get_criteria(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in UPPER_BOUND_BY_CRITERION}
        return {name: value for name, value in values.items() if value is not None}


def select_class_indices(probabilities: Any, decision: DecisionThreshold | None) -> Any:
    """Return each row's predicted class index. ONNX export traces this on a symbolic tensor."""
    if decision is None:
        return probabilities.argmax(axis=1)
    is_positive = probabilities[:, decision.positive_index] >= decision.threshold
    return np.where(is_positive, decision.positive_index, 1 - decision.positive_index)


def select_positive_index(
    positive_class: Any, classes: Sequence[Any], class_counts: np.ndarray
) -> int:
    """Return the index of `positive_class`. The default is 1 or True, or else the rarer class."""
    if positive_class is not None:
        return find_positive_index(positive_class, classes)
    if list(classes) == [0, 1]:
        return 1
    return int(class_counts[1] <= class_counts[0])


def find_positive_index(positive_class: Any, classes: Sequence[Any]) -> int:
    """Return the index of the label `positive_class`, which may be spelled as command-line text."""
    text = str(positive_class).strip().casefold()
    number = None
    with suppress(ValueError):
        number = float(text)
    exact_matches = [label == positive_class for label in classes]
    text_matches = [str(label).strip().casefold() == text or label == number for label in classes]
    for matches in (exact_matches, text_matches):
        if sum(matches) == 1:
            return matches.index(True)
    raise InputError(
        f"positive_class={positive_class!r} is not a class of the target. Pass one of "
        f"{join_words([repr(label) for label in classes])}."
    )


def compute_threshold_curve(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> ThresholdCurve:
    """Return the weighted counts of true positives and selected rows at each distinct score."""
    negated_thresholds, threshold_indices = np.unique(-scores, return_inverse=True)
    return ThresholdCurve(
        thresholds=-negated_thresholds,
        true_positives=np.bincount(threshold_indices, weights * is_positive).cumsum(),
        selected=np.bincount(threshold_indices, weights).cumsum(),
    )


def _select_by_cost(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, cost_ratio: float
) -> float:
    """Return the score at which the Platt-scaled probability is ``1 / (1 + cost_ratio)``.

    That minimizes the expected cost, with less variance than the minimum of the observed cost.
    Platt scaling undoes `class_weight` and any remaining miscalibration.
    """
    from sklearn.linear_model import LogisticRegression

    log_odds = logit(scores.clip(PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN))
    scaling = LogisticRegression().fit(log_odds[:, None], is_positive, sample_weight=weights)
    slope = scaling.coef_[0, 0]
    if slope <= 0:  # The scores are uninformative, so every row gets the cheaper class.
        is_positive_cheaper = cost_ratio * weights[is_positive].sum() > weights[~is_positive].sum()
        return 0.0 if is_positive_cheaper else 1.0
    return float(expit((-math.log(cost_ratio) - scaling.intercept_[0]) / slope))


def _select_by_recall(curve: ThresholdCurve, n_positives: int, min_recall: float) -> float:
    """Return the highest threshold whose expected recall on new rows is at least `min_recall`."""
    # A new positive exceeds the k-th highest of n positive scores with probability k / (n + 1).
    recall = curve.true_positives / curve.true_positives[-1]
    required_recall = min(1.0, min_recall * (n_positives + 1) / n_positives)
    return _get_midpoint_threshold(curve, int(np.argmax(recall >= required_recall)))


def _select_by_precision(curve: ThresholdCurve, min_precision: float) -> float:
    """Return the threshold of highest recall whose precision is at least `min_precision`."""
    # One additional false positive prevents a few top-ranked rows from qualifying by chance.
    precision = curve.true_positives / (curve.selected + 1)
    if precision.max() < min_precision:
        raise InputError(
            f"min_precision={min_precision} is not attainable: the highest out-of-fold precision "
            f"is {format_number(precision.max())}. Pass a lower value."
        )
    true_positives = np.where(precision >= min_precision, curve.true_positives, 0)
    return _get_midpoint_threshold(curve, int(true_positives.argmax()))


def _get_midpoint_threshold(curve: ThresholdCurve, index: int) -> float:
    """Return a threshold between two scores, so that rounding errors cannot change a decision."""
    next_score = curve.thresholds[index + 1] if index + 1 < len(curve.thresholds) else 0.0
    return float((curve.thresholds[index] + next_score) / 2)
