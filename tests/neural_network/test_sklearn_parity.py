"""Parity of the MLP estimators with scikit-learn's, and compatibility with its tools."""

import copy
import inspect
import pickle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import steadynet
from steadynet import MLPClassifier, MLPRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 4))
Y = X[:, 0] * X[:, 1] + X[:, 2]
WEIGHTS = RNG.uniform(0.2, 3, len(X))
TARGETS = {
    "one output": ("MLPRegressor", Y, {}),
    "two outputs": ("MLPRegressor", np.column_stack([Y, X[:, 3]]), {}),
    "counts": ("MLPRegressor", RNG.poisson(np.exp(X[:, :2] / 2)), {"loss": "poisson"}),
    "two classes": ("MLPClassifier", np.where(Y > 0, "yes", "no"), {}),
    "three classes": ("MLPClassifier", np.digitize(Y, [-0.5, 0.5]), {}),
    "multilabel": ("MLPClassifier", (X[:, :3] > 0).astype(int), {}),
}
SMALL_MODEL_PARAMS = {
    "hidden_layer_sizes": (9, 5),
    "max_iter": 15,
    "batch_size": 32,
    "shuffle": False,
}


class ModelPair(NamedTuple):
    model: Any
    reference: Any
    y: np.ndarray


def make_model_pair(target_type, **params):
    """Return a steadynet and a scikit-learn model with equal initial weights, and their target."""
    name, y, required_params = TARGETS[target_type]
    params = SMALL_MODEL_PARAMS | required_params | {"random_state": 0} | params
    model = getattr(steadynet, name)(**params)
    reference = getattr(neural_network, name)(**params)
    return ModelPair(model, reference, y)


def get_predictions(model):
    return getattr(model, "predict_proba", model.predict)(X)


def assert_models_match(model, reference):
    assert_allclose(model.loss_curve_, reference.loss_curve_, rtol=1e-4)
    assert_allclose(get_predictions(model), get_predictions(reference), atol=1e-3)
    for name in "n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_":
        assert getattr(model, name) == getattr(reference, name)
    assert (model.loss_, model.best_loss_) == pytest.approx(
        (reference.loss_, reference.best_loss_), 1e-4
    )


def get_expected_failures(estimator):
    reason = "float32 sums differ by more than the check's 1e-7; tested below at 1e-4"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


FAST_PARAMS = {"hidden_layer_sizes": 12, "max_iter": 60, "learning_rate_init": 0.02, "n_jobs": 1}


@parametrize_with_checks(
    [
        MLPRegressor(),
        MLPClassifier(),
        MLPRegressor("student_t", committee=2, blend="median", **FAST_PARAMS),
        MLPClassifier(solver="lbfgs", label_noise=0.05, alpha=1.0, **FAST_PARAMS),
    ],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["MLPRegressor", "MLPClassifier"])
def test_parameter_defaults_and_positions_match_scikit_learn(name):
    actual = inspect.signature(getattr(steadynet, name)).parameters
    expected = inspect.signature(getattr(neural_network, name)).parameters
    for key, parameter in expected.items():
        assert (actual[key].default, actual[key].kind) == (parameter.default, parameter.kind)
    assert list(actual)[:3] == list(expected)[:3]
    assert all(key in getattr(steadynet, name).__doc__ for key in actual)


@pytest.mark.parametrize("target_type", ["one output", "three classes"])
@pytest.mark.parametrize("params", [{}, {"early_stopping": True}, {"solver": "lbfgs"}])
def test_all_scikit_learn_methods_and_attributes_exist(target_type, params):
    model, reference, y = make_model_pair(target_type, **params)
    frame = pd.DataFrame(X).add_prefix("x")
    model.fit(frame, y)
    reference.fit(frame, y)
    missing = {name for name in dir(reference) if not name.startswith("_")} - set(dir(model))
    # scikit-learn's regressor exposes partial_fit with lbfgs, but its classifier does not.
    assert missing <= ({"partial_fit"} if model.solver == "lbfgs" else set())
    for name in "best_loss_", "validation_scores_", "best_validation_score_":
        if hasattr(reference, name):
            assert (getattr(model, name) is None) == (getattr(reference, name) is None)


@pytest.mark.parametrize("target_type", TARGETS)
@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
def test_loss_curves_match_scikit_learn(target_type, solver, weights):
    model, reference, y = make_model_pair(
        target_type, solver=solver, alpha=0.1, learning_rate_init=0.005
    )
    assert_models_match(model.fit(X, y, weights), reference.fit(X, y, weights))
    assert model.score(X, y) == pytest.approx(reference.score(X, y), abs=1e-3)


@pytest.mark.parametrize(
    "params",
    [
        {"activation": "logistic"},
        {"activation": "tanh", "beta_1": 0.5, "beta_2": 0.9, "epsilon": 0.01},
        {"activation": "identity", "batch_size": "auto"},
        {"hidden_layer_sizes": ()},
        {"learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
        {"solver": "sgd", "nesterovs_momentum": False, "momentum": 0.5},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.05, "n_iter_no_change": 1},
        {"tol": 0.05, "n_iter_no_change": 3},
    ],
    ids=str,
)
def test_parameter_semantics_match_scikit_learn(params):
    model, reference, y = make_model_pair("one output", max_iter=30, **params)
    assert_models_match(model.fit(X, y), reference.fit(X, y))


@pytest.mark.parametrize("sparse_format", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input_matches_scikit_learn(sparse_format):
    model, reference, y = make_model_pair("three classes")
    X_sparse = sparse_format(np.maximum(X, 0))
    assert_models_match(model.fit(X_sparse, y), reference.fit(X_sparse, y))
    assert_allclose(
        model.predict_log_proba(X_sparse), reference.predict_log_proba(X_sparse), atol=1e-4
    )


@pytest.mark.parametrize("target_type", ["two outputs", "three classes", "multilabel"])
@pytest.mark.parametrize("params", [{}, {"solver": "sgd", "learning_rate": "invscaling"}])
@pytest.mark.filterwarnings("ignore:Got `batch_size`")
def test_partial_fit_matches_scikit_learn_after_pickling(target_type, params):
    model, reference, y = make_model_pair(target_type, **params)
    classes = {} if target_type == "two outputs" else {"classes": [0, 1, 2]}
    for rows in [slice(0, 70), slice(70, 71), slice(71, None)] * 2:
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], **classes)))
        reference.partial_fit(X[rows], y[rows], **classes)
    assert_models_match(model, reference)


def test_warm_start_matches_scikit_learn():
    model, reference, y = make_model_pair("two classes", warm_start=True, max_iter=4)
    for _ in range(3):
        assert_models_match(model.fit(X, y), reference.fit(X, y))


@pytest.mark.parametrize("target_type", ["one output", "counts", "three classes"])
def test_lbfgs_iterations_match_scikit_learn(target_type):
    model, reference, y = make_model_pair(
        target_type, solver="lbfgs", activation="tanh", alpha=0.5, max_iter=8
    )
    model.fit(X, y, WEIGHTS)
    reference.fit(X, y, WEIGHTS)
    assert (model.loss_, model.n_iter_) == pytest.approx(
        (reference.loss_, reference.n_iter_), rel=1e-4
    )
    assert not hasattr(model, "partial_fit")


@pytest.mark.parametrize("target_type", ["one output", "three classes"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_integer_sample_weights_equal_repeated_rows(target_type, container):
    model, _, y = make_model_pair(target_type, batch_size=1000)
    counts = np.arange(len(X)) % 3
    repeated = clone(model).fit(container(X.repeat(counts, axis=0)), y.repeat(counts))
    assert_allclose(
        get_predictions(model.fit(container(X), y, counts)), get_predictions(repeated), atol=1e-4
    )


def test_grid_search_over_pipeline_selects_hidden_layer():
    pipeline = make_pipeline(StandardScaler(), MLPRegressor(solver="lbfgs", random_state=0))
    search = GridSearchCV(pipeline, {"mlpregressor__hidden_layer_sizes": [(), (16,)]}, cv=3)
    assert search.fit(X, Y).best_params_ == {"mlpregressor__hidden_layer_sizes": (16,)}
    assert search.best_score_ > 0.9


def test_global_transform_output_does_not_affect_coders():
    model = MLPRegressor(scaling="robust", scale_target=True, random_state=0, **SMALL_MODEL_PARAMS)
    with config_context(transform_output="pandas"):
        predictions = model.fit(X, Y).predict(X)
    assert_array_equal(predictions, model.fit(X, Y).predict(X))


@pytest.mark.parametrize(
    "copy_model", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_modified_coefs_affect_predictions_before_and_after_copying(copy_model):
    model = MLPRegressor(**SMALL_MODEL_PARAMS).fit(X, Y)
    model.coefs_[-1] = np.zeros((5, 1))
    model.intercepts_[-1][:] = 3
    model_copy = copy_model(model)
    assert model_copy.predict(X[:1]) == 3
    model_copy.intercepts_[-1] += 1
    assert (model.predict(X[:1]), model_copy.predict(X[:1])) == (3, 4)


def test_reaching_max_iter_warns_and_verbose_prints(capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        MLPRegressor(max_iter=2, verbose=True, early_stopping=True).fit(X, Y)
    first_words = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert first_words == ["Iteration", "Validation"] * 2 + ["Stopped"]


@pytest.mark.parametrize("solver", ["sgd", "adam", "lbfgs"])
def test_each_warm_start_that_reaches_max_iter_warns(solver):
    model = MLPRegressor(solver=solver, warm_start=True, n_iter_no_change=np.inf, random_state=0)
    for max_iter in 3, 5:
        with pytest.warns(ConvergenceWarning):
            model.set_params(max_iter=max_iter).fit(X, Y)
        assert model.n_iter_ == max_iter
