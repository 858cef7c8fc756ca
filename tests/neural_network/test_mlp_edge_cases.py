"""Degenerate data and invalid parameters give a correct fit or a descriptive error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from steadynet import InputError, MLPClassifier, MLPRegressor
from steadynet.neural_network.regressor import REGRESSION_LOSSES

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
Y = X[:, 0] + abs(X[:, 1]) + 0.1 * RNG.normal(size=len(X))
FAST_PARAMS = {
    "hidden_layer_sizes": 16,
    "learning_rate_init": 0.02,
    "max_iter": 80,
    "random_state": 0,
}


def make_regressor(**params):
    return MLPRegressor(**FAST_PARAMS | params)


@pytest.mark.parametrize(
    ("params", "x_scale", "y_scale"),
    [
        ({"solver": "sgd"}, 1e4, 1e4),
        ({"solver": "sgd", "learning_rate_init": 1e3, "committee": 2}, 1, 1),
        ({}, 1, 1e25),
        ({}, 1e300, 1),
        ({"activation": "tanh"}, 1e300, 1),
        ({"solver": "lbfgs"}, 1e300, 1),
    ],
)
def test_overflow_error_names_cause_and_fix(params, x_scale, y_scale):
    model = make_regressor(**params)
    with pytest.raises(InputError, match=r"overflowed.*large scale.*scaling=.*learning_rate_init"):
        model.fit(X * x_scale, Y * y_scale)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_failed_fit_restores_previous_model():
    model = make_regressor(solver="sgd").fit(X, Y)
    expected_predictions = model.predict(X)
    expected_curve = list(model.loss_curve_)
    with pytest.raises(InputError, match="overflowed"):
        model.partial_fit(X * 1e20, Y)
    with pytest.raises(InputError, match="overflowed"):
        model.fit(X[:, :2] * 1e20, Y)
    assert_array_equal(model.predict(X), expected_predictions)
    assert model.loss_curve_ == expected_curve


def test_prediction_overflow_raises_with_row_index():
    with pytest.raises(InputError, match="row 1 of X overflowed"):
        make_regressor().fit(X, Y).predict([[0, 0, 0], [1e300, -1e300, 0]])


@pytest.mark.parametrize("activation", ["relu", "softplus"])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (300, 100)], ids=["scaled", "unscaled"])
def test_non_negative_output_converges_for_every_seed(activation, offset, scale):
    features = offset + scale * X
    y = 22 + 5 * X[:, 0]
    for seed in range(40):
        model = MLPRegressor(hidden_layer_sizes=(16, 8, 4), batch_size=32, max_iter=100)
        model.set_params(output_activation=activation, random_state=seed).fit(features, y)
        assert model.score(features, y) > 0.3, seed


@pytest.mark.parametrize("model", [MLPRegressor, MLPClassifier])
def test_early_stopping_with_two_rows_raises(model):
    with pytest.raises(InputError, match=r"validation set is too small.*validation_fraction"):
        model(early_stopping=True).fit(X[:2], [0, 1])


@pytest.mark.parametrize("scaling", [None, "standard", "minmax", "robust"])
def test_constant_columns_do_not_degrade_fit(scaling):
    features = np.column_stack([X, np.full(len(X), 2.0), np.zeros(len(X))])
    if scaling:
        features[::3, 3] = np.nan
    assert make_regressor(scaling=scaling, max_iter=200).fit(features, Y).score(features, Y) > 0.9


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_constant_target_is_predicted(loss, early_stopping):
    model = make_regressor(loss=loss, scale_target=True, early_stopping=early_stopping)
    assert_allclose(model.fit(X, np.full(len(X), 7e-6)).predict(X), 7e-6, rtol=0.25)


def test_single_class_and_singleton_class_are_supported():
    model = MLPClassifier(**FAST_PARAMS).fit(X, ["only"] * len(X))
    assert (set(model.predict(X)), model.predict_proba(X[:1]).tolist()) == ({"only"}, [[1.0]])
    y = np.append(X[1:, 0] > 0, 2)
    model.set_params(early_stopping=True, committee=2, blend="stack").fit(X, y)
    assert model.predict_proba(X).shape == (len(X), 3)


LABELS = {
    "text": np.where(X[:, 0] > 0, "high", "low"),
    "boolean": X[:, 0] > 0,
    "nullable": pd.Series(X[:, 0] > 0, dtype="boolean"),
    "objects": pd.Series(X[:, 0] > 0, dtype=object),
    "categorical": pd.Series(pd.cut(X[:, 0], [-9, -0.5, 0.5, 9], labels=["z", "m", "a"])),
    "integer_categorical": pd.Categorical(np.where(X[:, 0] > 0, 10, -3)),
    "list": ["1" if value > 0 else "01" for value in X[:, 0]],
}


@pytest.mark.parametrize("label_type", LABELS)
@pytest.mark.parametrize(
    "params",
    [
        {"early_stopping": True, "n_init": 2, "batch_size": 20},
        {"solver": "lbfgs", "loss": "squared_error"},
        {"committee": 2, "blend": "stack", "n_folds": 2, "label_noise": 0.1},
        {"scaling": "minmax", "loss": "squashing", "warm_start": True, "batch_size": 20},
    ],
    ids=lambda params: next(iter(params)),
)
def test_predict_preserves_label_values_and_types(label_type, params):
    y = LABELS[label_type]
    model = MLPClassifier(**FAST_PARAMS | params)
    predicted = model.fit(X, y).fit(X, y, X_val=X, y_val=y).predict(X).tolist()
    expected = np.asarray(y).tolist()
    assert {(type(label), label) for label in predicted} == {
        (type(label), label) for label in expected
    }
    assert np.mean(np.array(predicted) == np.array(expected)) > 0.9


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_relative_error_is_invariant_to_target_scale(loss):
    y = Y - Y.min()
    errors = []
    for unit in 1e-6, 1, 1e6:
        model = make_regressor(loss=loss, scale_target=True, adam_schedule="linear").fit(
            X, y * unit
        )
        errors.append(np.sqrt(np.mean((model.predict(X) / unit - y) ** 2)))
    assert_allclose(errors, errors[1], rtol=0.02)
    assert errors[1] < 0.2 * y.std()


def test_huber_threshold_scales_with_residuals():
    """The outlier offset is far above the noise scale and far below the target's scale."""
    signal = 1000 * X[:, 0]
    y = signal + 0.1 * X[:, 1] + 50 * (np.arange(len(X)) % 10 == 0)
    linear_params = {"hidden_layer_sizes": (), "scale_target": True, "adam_schedule": "linear"}
    model = make_regressor(loss="huber", batch_size=20, **linear_params).fit(X[:, :1], y)
    assert abs(model.predict(X[:, :1]) - signal).max() < 0.2


def test_sample_weight_applies_to_loss_scaling_and_validation_score():
    is_corrupted = np.arange(len(X)) % 2 == 0
    weights = np.where(is_corrupted, 0, 1 + (X[:, 0] > 0))
    features = np.where(is_corrupted[:, None], 1e4, X)
    y = np.where(is_corrupted, -1e4, Y)
    model = make_regressor(scaling="standard", scale_target=True, early_stopping=True)
    model.fit(features, y, weights)
    assert model.score(X, Y) > 0.9 < model.best_validation_score_
    assert_allclose(model.coder_.center_, np.average(X, 0, weights))
    assert_allclose(model.target_coder_.center_, np.average(Y, 0, weights))
    model.fit(X, Y, X_val=X, y_val=y, sample_weight_val=weights)
    assert model.best_validation_score_ == pytest.approx(model.score(X, y, weights), abs=1e-6)


@pytest.mark.parametrize("model", [MLPRegressor, MLPClassifier])
def test_every_parameter_is_validated_before_the_data(model):
    for name in model().get_params():
        for value in "invalid", np.nan, {"a": 1}, np.array([0.5, 0.5]):
            with pytest.raises(
                InputError, match=f"{name} (cannot be .*Choose one of|must be .*; got)"
            ):
                model(**{name: value}).fit(None, None)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"activation": "sigmoid"}, "'identity', 'relu', 'leaky_relu', 'logistic'"),
        ({"activation": ["relu", "tanh"]}, "2 functions for 1 hidden"),
        ({"hidden_layer_sizes": (4, 0)}, r"an integer in \[1, inf\)"),
        ({"dropout": 1}, r"number in \[0, 1\)"),
        ({"n_jobs": 0}, "n_jobs cannot be 0"),
        ({"solver": "lbfgs", "dropout": 0.1}, "dropout requires solver 'adam'"),
        ({"committee": [{"loss": "huber"}]}, "cannot be 'loss'.*'hidden_layer_sizes'"),
        ({"committee": [{"alpha": -1}]}, "alpha must be .*; got -1"),
        ({"loss": "poisson"}, "at row .*requires y >= 0"),
        ({"loss": "poisson", "output_activation": "relu"}, "exp output"),
        ({"output_activation": "logistic"}, r"y in \[0, 1\]\. Set scale_target"),
    ],
    ids=str,
)
def test_invalid_parameters_raise_descriptive_errors(params, message):
    with pytest.raises(InputError, match=message):
        MLPRegressor(**params).fit(X, Y)


FRAME = pd.DataFrame(X, columns=["a", "b", "c"], index=np.arange(len(X)) + 1000)
FRAME_WITH_NAN = FRAME.assign(b=FRAME["b"].mask(FRAME.index == 1007))
THREE_CLASSES = np.arange(len(X)) % 3


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: make_regressor().fit(FRAME_WITH_NAN, Y), "'b' holds 'nan' at row 1007.*scaling="),
        (
            lambda: make_regressor().fit(FRAME, Y).predict(FRAME_WITH_NAN),
            "'b' holds 'nan' at row 1007",
        ),
        (lambda: make_regressor().fit(FRAME.assign(c="red"), Y), "'c' holds 'red' at row 1000"),
        (lambda: make_regressor().fit(FRAME, Y).predict(FRAME[["b", "a", "c"]]), "same order"),
        (lambda: make_regressor().fit(X, FRAME_WITH_NAN["b"]), "nan at row 1007"),
        (lambda: make_regressor().fit(X, LABELS["text"]), "must be numeric"),
        (lambda: make_regressor().fit(X, np.where(THREE_CLASSES, "1", "nan")), "at row 0"),
        (lambda: make_regressor().fit(FRAME.assign(c=pd.Timestamp(0)), Y), "'c' holds '1970"),
        (
            lambda: make_regressor().fit(X, THREE_CLASSES.astype("M8[D]")),
            "must be numeric; got dtype datetime64",
        ),
        (lambda: make_regressor().fit(X, Y, THREE_CLASSES * 1e-50), "too extreme for float32"),
        (lambda: make_regressor().fit(X, Y * 1e60), "overflows float32"),
        (lambda: make_regressor().fit(X, Y, -THREE_CLASSES), "sample_weight is -1.0 at row 1"),
        (lambda: make_regressor().fit(X, Y, X_val=X), "both X_val and y_val"),
        (lambda: make_regressor().fit(X, Y).predict(X, return_std=True), "loss='gaussian'"),
        (
            lambda: make_regressor().fit(X, Y).set_params(hidden_layer_sizes=3).partial_fit(X, Y),
            "layers",
        ),
        (
            lambda: make_regressor().fit(X, Y).set_params(committee=2).partial_fit(X, Y),
            "1 networks",
        ),
        (lambda: make_regressor(adam_schedule="linear").partial_fit(X, Y), "decays to zero"),
        (lambda: make_regressor(blend="stack").partial_fit(X, Y), "blend='stack' does not support"),
        (lambda: make_regressor(scaling="robust").fit(sparse.csr_array(X), Y), "toarray"),
        (lambda: make_regressor(input_noise=0.1).fit(sparse.csr_array(X), Y), "toarray"),
        (
            lambda: MLPClassifier(threshold=0.3).fit(X, THREE_CLASSES),
            "threshold requires two classes",
        ),
        (lambda: MLPClassifier(label_noise=0.5).fit(X, Y > 0), "less than 0.5 for 2 classes"),
        (lambda: MLPClassifier().fit(X, Y), "continuous"),
        (lambda: MLPClassifier().fit(X, np.column_stack([THREE_CLASSES, THREE_CLASSES])), "0 or 1"),
        (lambda: MLPClassifier().partial_fit(X, THREE_CLASSES), "classes must be passed"),
        (lambda: MLPClassifier().partial_fit(X, THREE_CLASSES, classes=[0, 1]), "'2' at row 2"),
        (
            lambda: MLPClassifier(warm_start=True).fit(X, THREE_CLASSES).fit(X, THREE_CLASSES % 2),
            "same classes",
        ),
    ],
)
def test_invalid_input_raises_descriptive_error(invalid_call, message):
    with pytest.raises(InputError, match=message):
        invalid_call()
