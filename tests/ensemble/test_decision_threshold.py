"""Tests of threshold selection, on scores whose true probabilities are known."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import precision_score, recall_score

from steadynet import InputError
from steadynet.ensemble.decision_threshold import (
    ThresholdPolicy,
    select_class_indices,
    select_positive_index,
)

CLASSES = ["fraud", "genuine"]


def sample_predictions(n_rows, seed, log_odds_shift=0.0):
    """Return labels, and probabilities that are calibrated if `log_odds_shift` is 0."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-4, 2, n_rows)
    labels = (rng.random(n_rows) > expit(log_odds)).astype(int)
    scores = expit(log_odds + log_odds_shift)
    return labels, np.column_stack([scores, 1 - scores])


def fit_policy(labels, probabilities, sample_weight=None, **parameters):
    weights = np.ones(len(labels)) if sample_weight is None else sample_weight
    policy = ThresholdPolicy(**parameters)
    return policy.fit(CLASSES, np.bincount(labels), labels, probabilities, weights)


@pytest.mark.parametrize("log_odds_shift", [0, 2])
def test_cost_ratio_gives_the_bayes_threshold(log_odds_shift):
    decision = fit_policy(*sample_predictions(20_000, 0, log_odds_shift), cost_ratio=9)
    assert decision.positive_index == 0
    assert decision.threshold == pytest.approx(expit(-np.log(9) + log_odds_shift), rel=0.1)


@pytest.mark.parametrize(
    ("name", "metric", "required"),
    [("min_recall", recall_score, 0.8), ("min_precision", precision_score, 0.4)],
)
def test_required_rate_holds_on_new_rows(name, metric, required):
    test_labels, test_probabilities = sample_predictions(20_000, 100)
    rates = []
    for seed in range(10):
        decision = fit_policy(*sample_predictions(2000, seed), **{name: required})
        y_pred = select_class_indices(test_probabilities, decision)
        rates.append(metric(test_labels, y_pred, pos_label=0))
    # The selection is conservative, and the mean of ten rates has a standard error of about 0.01.
    assert required - 0.02 < np.mean(rates) < required + 0.06


def test_weights_shift_the_cost_threshold():
    labels, probabilities = sample_predictions(20_000, 0)
    decision = fit_policy(labels, probabilities, np.where(labels == 0, 9.0, 1.0), cost_ratio=1)
    assert decision.threshold == pytest.approx(0.1, rel=0.1)


def test_no_threshold_is_selected_by_default():
    labels, probabilities = sample_predictions(100, 0)
    assert fit_policy(labels, probabilities, positive_class="fraud") is None


def test_unattainable_precision_raises():
    labels, probabilities = sample_predictions(2000, 0)
    with pytest.raises(InputError, match=r"min_precision=0\.9 is not attainable"):
        fit_policy(labels, probabilities[::-1], min_precision=0.9)


@pytest.mark.parametrize(
    ("positive_class", "classes", "expected"),
    [
        (None, [0, 1], 1),
        (None, [False, True], 1),
        (None, ["churned", "stayed"], 0),
        ("0", [0.0, 1.0], 0),
        ("true", [False, True], 1),
        ("aa", ["AA", "aa"], 1),
        ("1", ["01", "1"], 1),
    ],
)
def test_positive_class_is_resolved(positive_class, classes, expected):
    assert select_positive_index(positive_class, classes, np.array([10, 90])) == expected


@pytest.mark.parametrize(
    ("parameters", "classes", "message"),
    [
        ({"positive_class": "spam"}, CLASSES, "'spam' is not a class"),
        ({"cost_ratio": -1}, CLASSES, "cost_ratio must be .* got -1"),
        ({"min_recall": 90}, CLASSES, "min_recall must be .* got 90"),
        ({"threshold": "high"}, CLASSES, "got 'high'"),
        ({"min_recall": 0.9, "cost_ratio": 5}, CLASSES, "only one"),
        ({"cost_ratio": 5}, ["a", "b", "c"], "two classes, but it has 3"),
    ],
)
def test_invalid_parameters_name_the_value(parameters, classes, message):
    with pytest.raises(InputError, match=message):
        ThresholdPolicy(**parameters).validate(classes)
