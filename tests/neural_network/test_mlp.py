"""Features of the MLP estimators that scikit-learn's lack."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge

from steadynet import InputError, MLPClassifier, MLPRegressor
from steadynet.engine.kernels import bfloat16

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (2000, 3))
SIGNAL = np.sin(2 * X[:, 0]) + X[:, 1]
NOISE = RNG.normal(size=len(X))
Y = SIGNAL + 0.3 * NOISE
CLASSES = np.digitize(SIGNAL, [-0.6, 0, 0.6])
FAST_PARAMS = {
    "hidden_layer_sizes": 24,
    "learning_rate_init": 0.02,
    "adam_schedule": "linear",
    "max_iter": 60,
    "random_state": 0,
}
UNLIMITED_PARAMS = {"adam_schedule": "constant", "max_iter": 10**12, "n_iter_no_change": np.inf}


def make_regressor(**params):
    return MLPRegressor(**FAST_PARAMS | params)


def make_classifier(**params):
    return MLPClassifier(**FAST_PARAMS | params)


def compute_rms(errors):
    return np.sqrt(np.mean(errors**2))


def test_sgd_step_matches_textbook_example():
    """The example in Larose, Discovering Knowledge in Data, recomputed in float64."""
    model = MLPRegressor(
        hidden_layer_sizes=2,
        activation="logistic",
        output_activation="logistic",
        solver="sgd",
        learning_rate_init=0.1,
        momentum=0,
        alpha=0,
    )
    model.coefs_ = [np.array([[0.6, 0.9], [0.8, 0.8], [0.6, 0.4]]), np.array([[0.9], [0.9]])]
    model.intercepts_ = [np.array([0.5, 0.7]), np.array([0.5])]
    row = [[0.4, 0.2, 0.7]]
    assert model.predict(row) == pytest.approx(0.8750186, abs=1e-6)
    model.partial_fit(row, [0.8])
    hidden = np.vstack([model.intercepts_[0], model.coefs_[0]]).T
    output = np.vstack([model.intercepts_[1], model.coefs_[1]]).T
    expected_hidden = [
        [0.49987715, 0.59995086, 0.79997543, 0.59991401],
        [0.69988987, 0.89995595, 0.79997797, 0.39992291],
    ]
    assert_allclose(hidden, expected_hidden, rtol=0, atol=1e-6)
    assert_allclose(output, [[0.49917959, 0.89935255, 0.89932925]], rtol=0, atol=1e-6)


def test_summary_lists_layers_and_counts_401_parameters():
    names = ["relu", "tanh", "silu"]
    model = make_regressor(
        hidden_layer_sizes=(16, 8, 4), activation=names, output_activation="relu"
    )
    layers = model.fit(np.eye(13), np.arange(13)).summary()
    assert layers["parameters"].tolist() == [224, 136, 36, 5]
    assert layers["parameters"].sum() == 401
    assert layers["activation"].tolist() == [*names, "relu"]


def test_no_hidden_layers_matches_ridge_and_logistic_regression():
    linear_params = {"hidden_layer_sizes": (), "solver": "lbfgs", "alpha": 5, "tol": 1e-7}
    assert_allclose(
        make_regressor(**linear_params).fit(X, Y).coefs_[0][:, 0],
        Ridge(5).fit(X, Y).coef_,
        atol=1e-3,
    )
    reference = LogisticRegression(C=1 / 5, tol=1e-7).fit(X, Y > 0)
    assert_allclose(
        make_classifier(**linear_params).fit(X, Y > 0).predict_proba(X),
        reference.predict_proba(X),
        atol=1e-3,
    )


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("loss", ["absolute_error", "huber", "student_t"])
def test_robust_losses_resist_target_outliers(loss, solver):
    y_corrupted = np.where(np.arange(len(Y)) % 20, Y, 999)
    model = make_regressor(loss=loss, solver=solver, max_iter=100).fit(X, y_corrupted)
    assert compute_rms(model.predict(X) - SIGNAL) < 0.1


@pytest.mark.parametrize("params", [{}, {"early_stopping": True, "adam_schedule": "adaptive"}])
def test_quantile_loss_has_nominal_coverage(params):
    model = make_regressor(loss="quantile", quantile=0.9, **params).fit(X, Y)
    assert np.mean(model.predict(X) > Y) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("loss", ["gaussian", "student_t"])
@pytest.mark.parametrize("params", [{}, {"committee": 2, "blend": "stack", "n_folds": 2}])
def test_return_std_recovers_heteroscedastic_noise(loss, params):
    noise_std = 0.3 + 0.2 * X[:, 2]
    noise = NOISE if loss == "gaussian" else np.random.default_rng(1).standard_t(4, len(X)) / 2**0.5
    y = np.column_stack([1000 * (SIGNAL + noise_std * noise), 0.01 * noise])
    model = make_regressor(loss=loss, scale_target=True, **params).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert compute_rms(mean[:, 0] / 1000 - SIGNAL) < 0.07
    assert compute_rms(std[:, 0] / 1000 / noise_std - 1) < 0.15
    assert np.median(std[:, 1]) == pytest.approx(0.01, rel=0.1)
    assert_array_equal(model.predict(X), mean)


@pytest.mark.parametrize(
    "params",
    [
        {"loss": "poisson"},
        *({"output_activation": name} for name in ("relu", "softplus", "logistic")),
    ],
)
def test_non_negative_output_stays_non_negative_with_scale_target(params):
    y = 500 * np.maximum(SIGNAL, 0)
    model = make_regressor(scale_target=True, **params).fit(X, y)
    assert model.score(X, y) > 0.97
    assert model.predict(50 * X).min() >= 0


@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "squashing"])
@pytest.mark.parametrize("y", [SIGNAL > 0, CLASSES, X > 0], ids=["two", "four", "multilabel"])
def test_every_classification_loss_fits_every_label_type(loss, y):
    model = make_classifier(loss=loss).fit(X, y)
    assert model.score(X, y) > 0.93
    if y.ndim == 1:
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_leverage_points_bias_log_loss_but_not_squashing_loss():
    features = np.vstack([X[:300, :2], np.tile([-30.0, 30.0], (15, 1))])
    y = np.append(X[:300, 0] > 0, [True] * 15)
    scores = {
        loss: make_classifier(loss=loss, hidden_layer_sizes=(), learning_rate_init=0.3, n_init=4)
        .fit(features, y)
        .score(features[:300], y[:300])
        for loss in ("log_loss", "squashing")
    }
    assert scores["squashing"] > 0.97 > 0.85 > scores["log_loss"]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_label_noise_is_fraction_of_incorrect_labels(n_classes):
    """60% of identical rows have label 0. With 20% label noise, recover its true probability."""
    y = np.append(np.zeros(180, int), 1 + np.arange(120) % (n_classes - 1))
    model = make_classifier(label_noise=0.2, solver="lbfgs", tol=1e-6).fit(np.zeros((300, 1)), y)
    flip_probability = 0.2 / (n_classes - 1)
    assert model.predict_proba([[0]])[0, 0] == pytest.approx(
        (0.6 - flip_probability) / (0.8 - flip_probability), abs=0.005
    )


def test_threshold_changes_predictions_without_refitting():
    model = make_classifier().fit(X, Y > 0)
    assert_array_equal(
        model.set_params(threshold=0.9).predict(X), model.predict_proba(X)[:, 1] > 0.9
    )
    with pytest.raises(InputError, match=r"threshold must be a number in \[0, 1\]; got 90"):
        model.set_params(threshold=90).predict(X)


@pytest.mark.parametrize("edges", [[0], [-0.6, 0, 0.6]])
def test_confidence_is_margin_between_top_two_probabilities(edges):
    y = np.digitize(Y, edges)
    model = make_classifier().fit(X, y)
    sorted_probabilities = np.sort(model.predict_proba(X))
    is_confident = model.confidence(X) > 0.5
    assert_allclose(model.confidence(X), sorted_probabilities[:, -1] - sorted_probabilities[:, -2])
    assert (
        model.score(X[is_confident], y[is_confident])
        > model.score(X[~is_confident], y[~is_confident]) + 0.2
    )


def test_target_loss_stops_at_first_epoch_below_it():
    model = make_regressor(target_loss=0.06, **UNLIMITED_PARAMS).fit(X, Y)
    assert model.stop_reason_ == "target_loss"
    assert model.loss_curve_[-1] <= 0.06 < min(model.loss_curve_[:-1])
    model.set_params(solver="lbfgs").fit(X, Y)
    assert (model.stop_reason_, model.loss_ <= 0.06) == ("target_loss", True)


@pytest.mark.parametrize("params", [{}, {"committee": 3}, {"solver": "lbfgs", "max_time": 1e-6}])
def test_max_time_stops_fit_without_iteration_limit(params):
    model = make_regressor(**UNLIMITED_PARAMS | {"max_time": 0.1} | params).fit(X[:20], Y[:20])
    assert {history.stop_reason for history in model.histories_} == {"max_time"}
    assert len(model.loss_curve_) == model.n_iter_ > 0


def test_max_time_within_first_epoch_returns_fitted_model():
    wide_params = {"hidden_layer_sizes": (300, 300), "batch_size": 1, "learning_rate_init": 1e-4}
    model = make_regressor(max_time=1e-6, early_stopping=True, **wide_params).fit(X, Y)
    assert (model.stop_reason_, model.n_iter_) == ("max_time", 0)
    assert np.isfinite(model.loss_)
    assert model.score(X, Y) > 0.3


@pytest.mark.parametrize(
    ("make_model", "y"), [(make_regressor, Y), (make_classifier, np.digitize(Y, [0, 1]))]
)
def test_explicit_validation_set_stops_early_and_restores_best_weights(make_model, y):
    model = make_model(early_stopping=True, adam_schedule="constant", max_iter=5000)
    model.fit(X[:30], y[:30], X_val=X[30:], y_val=y[30:])
    scores = model.validation_scores_
    assert (model.stop_reason_, model.t_) == ("validation", 30 * model.n_iter_)
    assert len(scores) == len(model.validation_loss_curve_) == len(model.loss_curve_)
    assert model.score(X[30:], y[30:]) == pytest.approx(max(scores), abs=1e-6)
    assert model.best_validation_score_ == max(scores) > scores[-1]


def test_validation_set_does_not_affect_fit_without_early_stopping():
    model = make_regressor().fit(X[:500], Y[:500], X_val=X[500:], y_val=Y[500:])
    assert_array_equal(model.predict(X), make_regressor().fit(X[:500], Y[:500]).predict(X))
    expected = compute_rms(model.predict(X[500:]) - Y[500:]) ** 2 / 2
    assert model.validation_loss_curve_[-1] == pytest.approx(expected, rel=1e-5)


def test_warm_start_reuses_validation_split():
    model = make_regressor(early_stopping=True, warm_start=True, random_state=None, max_iter=3).fit(
        X, Y
    )
    previous_score = model.best_validation_score_
    model.set_params(learning_rate_init=1e-12).fit(X, Y)
    assert model.validation_scores_[-1] == pytest.approx(previous_score)


def test_adaptive_adam_schedule_continues_after_plateau():
    constant = make_regressor(adam_schedule="constant", max_iter=1000).fit(X, Y)
    adaptive = make_regressor(adam_schedule="adaptive", max_iter=1000).fit(X, Y)
    assert adaptive.loss_curve_[: constant.n_iter_] == constant.loss_curve_
    assert constant.stop_reason_ == adaptive.stop_reason_ == "no_improvement"
    assert adaptive.loss_ < constant.best_loss_


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("schedule", ["linear", "warmup_decay"])
def test_fixed_schedule_runs_to_max_iter_without_warning(schedule):
    assert (
        make_regressor(adam_schedule=schedule, tol=10).fit(X, Y).n_iter_ == FAST_PARAMS["max_iter"]
    )


def test_restarts_escape_local_minima_and_never_lower_score():
    features = X[:200, :1]
    y = abs(X[:200, 0])

    def compute_score(n_init, seed):
        model = make_regressor(
            hidden_layer_sizes=2, solver="lbfgs", n_init=n_init, random_state=seed
        )
        return model.fit(features, y).score(features, y)

    single_start_scores = np.array([compute_score(1, seed) for seed in range(4)])
    restart_scores = np.array([compute_score(10, seed) for seed in range(4)])
    assert single_start_scores.min() < 0.5 < 0.99 < restart_scores.min()
    assert (restart_scores >= single_start_scores - 1e-9).all()


@pytest.mark.parametrize(
    "regularization",
    [
        {"alpha": 10},
        {"l1": 1},
        {"weight_decay": 1},
        {"solver": "adamw"},
        {"max_norm": 0.3},
        {"input_noise": 0.5},
    ],
    ids=str,
)
def test_regularizers_shrink_linear_model_weights(regularization):
    baseline = make_regressor(hidden_layer_sizes=()).fit(X, 3 * Y).coefs_[0]
    regularized = make_regressor(hidden_layer_sizes=(), **regularization).fit(X, 3 * Y).coefs_[0]
    assert np.linalg.norm(regularized) < 0.999 * np.linalg.norm(baseline)


def test_input_noise_equals_ridge_penalty_for_linear_model():
    coefficients = make_regressor(hidden_layer_sizes=(), input_noise=0.5).fit(X, Y).coefs_[0][:, 0]
    assert_allclose(coefficients, Ridge(0.25 * len(X)).fit(X, Y).coef_, atol=0.02)


def test_dropout_applies_only_during_training():
    model = make_regressor(dropout=0.5).fit(X, Y)
    assert model.loss_ > 1.3 * compute_rms(model.predict(X) - Y) ** 2 / 2
    assert model.score(X, SIGNAL) > 0.95


@pytest.mark.parametrize(("blend", "aggregate"), [("average", np.mean), ("median", np.median)])
def test_ensemble_aggregates_distinct_members(blend, aggregate):
    model = make_regressor(committee=3, blend=blend, max_iter=3).fit(X, Y)
    member_predictions = []
    for network in model.networks_:
        hidden = np.maximum(X @ network.weights[0] + network.biases[0], 0)
        member_predictions.append((hidden @ network.weights[1] + network.biases[1])[:, 0])
    assert np.std(member_predictions, axis=0).mean() > 0.01
    assert_allclose(model.predict(X), aggregate(member_predictions, axis=0), atol=1e-5)


def test_stacking_weights_use_out_of_fold_predictions():
    features = np.random.default_rng(1).normal(size=(120, 8))
    overfitting_params = {"hidden_layer_sizes": 200, "solver": "lbfgs", "max_iter": 100}
    model = make_regressor(
        committee=[overfitting_params, overfitting_params | {"hidden_layer_sizes": ()}],
        blend="stack",
        n_folds=4,
    )
    model.fit(features, features[:, 0] + NOISE[:120])
    assert model.histories_[0].loss < 0.1 * model.histories_[-1].loss
    assert model.member_weights_.sum() == pytest.approx(1)
    assert model.member_weights_[4:].sum() > 0.7


@pytest.mark.parametrize("blend", ["average", "median", "stack"])
def test_ensemble_probabilities_sum_to_one(blend):
    model = make_classifier(committee=3, blend=blend, n_folds=2, max_iter=20).fit(X, CLASSES)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, CLASSES) > 0.9


def test_repeated_partial_fit_equals_fit_for_ensemble():
    params = {"committee": 2, "loss": "huber", "dropout": 0.1, "shuffle": False, "max_iter": 3}
    batch_model = make_regressor(adam_schedule="constant", **params)
    incremental_model = make_regressor(adam_schedule="constant", **params)
    for _ in range(3):
        incremental_model.partial_fit(X, Y)
    assert_array_equal(incremental_model.predict(X), batch_model.fit(X, Y).predict(X))


TABLE = pd.DataFrame({"size": 1000 + 50 * X[:, 0], "town": np.where(X[:, 1] > 0, "Ayr", "Hull")})
PRICE = 1e5 * (X[:, 0] + (X[:, 1] > 0))


@pytest.mark.parametrize("scaling", ["standard", "minmax", "robust"])
def test_scaling_accepts_mixed_table_and_matches_columns_by_name(scaling):
    model = make_regressor(scaling=scaling, scale_target=scaling).fit(TABLE, PRICE)
    assert model.score(TABLE[["town", "size"]], PRICE) > 0.999
    assert model.feature_names_in_.tolist() == ["size", "town"]


def test_out_of_range_values_are_passed_clipped_or_rejected():
    row_ids = np.arange(200)[:, None]
    model = make_regressor(
        scaling="minmax", scale_target=True, hidden_layer_sizes=(), solver="lbfgs"
    )
    assert model.fit(row_ids, row_ids[:, 0]).predict([[400]]) == pytest.approx(400, rel=0.01)
    model.set_params(beyond="clamp").fit(row_ids, row_ids[:, 0])
    assert model.predict([[400]]) == model.predict([[199]])
    with pytest.raises(InputError, match=r"400.0 at row 0, beyond"):
        model.set_params(beyond="reject").fit(row_ids, row_ids[:, 0]).predict([[400]])


@pytest.mark.parametrize("loss", ["squared_error", "squashing"])
def test_bounded_loss_fits_all_classes_on_unscaled_inputs(loss):
    pixels, digits = load_digits(return_X_y=True)
    model = MLPClassifier(loss=loss, max_iter=40, random_state=0).fit(pixels, digits)
    assert model.score(pixels, digits) > 0.97


def test_bfloat16_matches_float32_loss_and_predicts_in_float32():
    wide_params = {"hidden_layer_sizes": (64, 64), "batch_size": 64, "max_iter": 20}
    float32_model = make_regressor(bfloat16=False, **wide_params).fit(X, Y)
    bfloat16_model = make_regressor(bfloat16=True, **wide_params).fit(X, Y)
    assert bfloat16_model.loss_ == pytest.approx(float32_model.loss_, rel=0.01)
    assert (bfloat16_model.loss_ != float32_model.loss_) == bfloat16.AVAILABLE
    assert bfloat16_model.predict(X)[0] == bfloat16_model.predict(X[:1])
