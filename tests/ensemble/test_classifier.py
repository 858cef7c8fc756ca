import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from steadynet import InputError, SteadyClassifier

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit_model(X, y, sample_weight=None, **options):
    return SteadyClassifier(effort="fast", **options).fit(X, y, sample_weight)


def make_logistic_data(n_rows, seed=0, slope=1.5, offset=0.0):
    """Return X, binary labels, and the probabilities from which the labels were sampled."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    probabilities = expit(slope * X[:, 0] + offset)
    return X, rng.random(n_rows) < probabilities, probabilities


def make_clustered_data(n_rows, seed=0):
    """Return X and the labels of three nearly separable classes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 3, n_rows)
    return 5 * np.eye(3)[labels] + rng.normal(size=(n_rows, 3)), labels


X, LABELS = make_clustered_data(90)


@pytest.mark.parametrize(("slope", "offset"), [(1.5, 0), (4, 0), (1, -1.2), (1, -2.3), (0, -2)])
def test_probabilities_are_calibrated_including_rare_classes(slope, offset):
    X_train, labels, _ = make_logistic_data(2000, 0, slope, offset)
    X_test, _, expected = make_logistic_data(2000, 1, slope, offset)
    model = fit_model(X_train, labels)
    probabilities = model.predict_proba(X_test)[:, 1]
    assert abs(probabilities - expected).mean() < 0.04
    assert probabilities.mean() == pytest.approx(expected.mean(), rel=0.15)
    assert len(model.distrusted_rows_) <= 20


def test_noisy_labels_are_flagged_without_reducing_confidence():
    X_train, labels = make_clustered_data(1500)
    X_test, expected = make_clustered_data(1000, seed=1)
    labels[:150] = (labels[:150] + 1 + np.arange(150) % 2) % 3
    model = fit_model(X_train, labels)
    assert len(set(model.distrusted_rows_) ^ set(range(150))) <= 10
    # A third of uniformly random labels are correct, so 10% wrong labels mean a noise rate of 15%.
    assert model.label_noise_ == pytest.approx(0.15, abs=0.04)
    assert model.predict_proba(X_test)[np.arange(1000), expected].mean() > 0.96
    assert model.flag_targets(X_test, (expected + 1) % 3).mean() > 0.97
    assert model.flag_targets(X_test, expected).mean() < 0.01
    unscreened_model = fit_model(X_train, labels, screen=False)
    assert unscreened_model.distrusted_rows_.empty and unscreened_model.label_noise_ == 0
    assert unscreened_model.predict_proba(X_test)[np.arange(1000), expected].mean() < 0.93


@pytest.mark.parametrize(
    "y",
    [
        np.array(["red", "None", "Blue sky"])[LABELS],
        [["10", "2", "1.50"][label] for label in LABELS],
        LABELS == 1,
        pd.Series(LABELS == 1, dtype="boolean"),
        np.array([-1, 2**60, 2**60 + 1])[LABELS],
        LABELS * 1.0,
        pd.Categorical.from_codes(LABELS, ["low", "mid", "high", "unused"], ordered=True),
        pd.cut(LABELS, 3),
    ],
    ids=["text", "digits", "bool", "nullable", "integers", "floats", "categorical", "intervals"],
)
def test_predictions_preserve_label_values_and_types(y):
    expected = pd.Series(y).tolist()
    model = fit_model(X, y, np.arange(90) % 2 + 1, class_weight={expected[0]: 1.5})
    predictions = model.predict(X).tolist()
    assert model.classes_.tolist() == sorted(set(expected))
    assert predictions == expected and type(predictions[0]) is type(expected[0])


def test_labels_are_normalized_and_missing_labels_are_ignored():
    y = np.array(["ant", "bee", "cat"], object)[LABELS]
    y[-3:] = y[-3] + " ", None, ""
    model = fit_model(X, y)
    assert model.classes_.tolist() == ["ant", "bee", "cat"]
    assert not model.flag_targets(X[-3:], y[-3:]).any()


def test_class_weights_multiply_the_odds():
    X_train, labels, _ = make_logistic_data(300, offset=-1.5)

    def predict_odds(class_weight):
        return np.divide(
            *fit_model(X_train, labels, class_weight=class_weight).predict_proba(X_train).T
        )

    unweighted_odds = predict_odds(None)
    assert_allclose(predict_odds({False: 3}), 3 * unweighted_odds)
    assert_allclose(predict_odds("balanced"), unweighted_odds * labels.sum() / (~labels).sum())


def test_sample_weights_shift_probabilities_like_repeated_rows():
    X_train, labels, expected = make_logistic_data(1500)
    probabilities = fit_model(X_train, labels, 1 + 3 * labels).predict_proba(X_train)[:, 1]
    assert abs(probabilities - 4 * expected / (1 + 3 * expected)).mean() < 0.05


def test_five_row_class_is_recalled_and_one_row_class_is_retained():
    X_train, labels = make_clustered_data(300)
    X_train[:5] = X_train[:5] / 10 + 4
    labels[:5] = 3
    labels[5] = 4
    model = fit_model(X_train, labels)
    assert model.classes_.tolist() == [0, 1, 2, 3, 4]
    assert_array_equal(model.predict(X_train[:5]), 3)


def test_accuracy_with_ten_training_rows():
    assert fit_model(X[:10], LABELS[:10]).score(X, LABELS) > 0.8


def test_accuracy_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    labels = np.arange(240) % 2
    X_wide = rng.normal(size=(240, 60)) + labels[:, None] * (np.arange(60) < 20) * 1.5
    assert fit_model(X_wide[:40], labels[:40]).score(X_wide[40:], labels[40:]) > 0.85


def test_answer_matches_predict_proba():
    model = fit_model(X, LABELS)
    X_test = pd.DataFrame(X[:20] / 3, index=range(40, 20, -1))
    answers = model.answer(X_test)
    probabilities = model.predict_proba(X_test)
    assert answers.index.equals(X_test.index)
    assert_array_equal(answers[[f"probability_{label}" for label in range(3)]], probabilities)
    assert_array_equal(answers["prediction"], probabilities.argmax(axis=1))
    assert_allclose(
        answers["confidence"], probabilities.max(axis=1) - np.median(probabilities, axis=1)
    )


@pytest.mark.parametrize(
    ("labels", "class_weight", "message"),
    [
        (["cat"] * 90, None, "one class, 'cat'"),
        ([None] * 90, None, "no label"),
        (X[:, 0], None, "SteadyRegressor"),
        (LABELS, "equal", "'balanced'"),
        (LABELS, {7: 2}, r"\[0, 1, 2\]"),
        (LABELS, {0: -1}, "class_weight"),
    ],
)
def test_invalid_labels_and_class_weights_raise(labels, class_weight, message):
    with pytest.raises(InputError, match=message):
        fit_model(X, labels, class_weight=class_weight)
