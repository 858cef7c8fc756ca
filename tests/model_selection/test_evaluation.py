"""Tests of `evaluate`: parity with scikit-learn's metrics, splits, drift and leakage."""

import json

import numpy as np
import pandas as pd
import pytest
from model_selection.sample_data import make_linear_data
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from steadynet import InputError, SteadyClassifier, SteadyRegressor, Trimmed, evaluate
from steadynet.tables.generated import houses

MODEL_ONLY = {"baselines": False, "checks": False}


def evaluate_without_baselines(model, X, y, **options):
    return evaluate(model, X, y, baselines=False, **options)


def test_regression_scores_match_sklearn():
    result = evaluate(LinearRegression(), *make_linear_data(400), **MODEL_ONLY)
    y_true = result.predictions["actual"]
    y_pred = result.predictions["predicted"]
    assert result.score("rmse") == pytest.approx(metrics.root_mean_squared_error(y_true, y_pred))
    assert result.score("mae") == pytest.approx(metrics.mean_absolute_error(y_true, y_pred))
    assert result.score("r2") == pytest.approx(metrics.r2_score(y_true, y_pred))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_scores_match_sklearn(n_classes):
    X, y = make_linear_data(400, noise=2)
    y = pd.qcut(y, n_classes, labels=list("cab"[:n_classes])).astype(str)
    result = evaluate(LogisticRegression(), X, y, test_share=0.3, **MODEL_ONLY)
    test_index = result.predictions["row"]
    model = LogisticRegression().fit(X.drop(index=test_index), y.drop(index=test_index))
    actual = y[test_index]
    predicted = model.predict(X.loc[test_index])
    probabilities = model.predict_proba(X.loc[test_index])
    auc = metrics.roc_auc_score(
        actual, probabilities if n_classes > 2 else probabilities[:, 1], multi_class="ovr"
    )
    assert result.score("auc") == pytest.approx(auc)
    assert result.score("log_loss") == pytest.approx(metrics.log_loss(actual, probabilities))
    assert result.score("accuracy") == pytest.approx(metrics.accuracy_score(actual, predicted))
    expected = np.transpose(metrics.precision_recall_fscore_support(actual, predicted))
    assert_allclose(result.classes[["precision", "recall", "f1", "n_rows"]], expected)
    assert_allclose(result.confusion["n_rows"], metrics.confusion_matrix(actual, predicted).ravel())
    assert result.calibration["n_rows"].sum() == len(test_index)


def test_confidence_interval_has_nominal_coverage():
    n_covered = 0
    for seed in range(40):
        table = make_linear_data(200, seed, noise=1)
        score = evaluate(LinearRegression(), *table, folds=2, repeats=1, **MODEL_ONLY).scores.iloc[
            0
        ]
        n_covered += score["low"] <= np.sqrt(1 + 4 / 95) <= score["high"]
        assert score["high"] - score["low"] < 0.3
    assert n_covered >= 34


def test_trimmed_model_is_scored_on_every_row():
    X, y = make_linear_data(300)
    X.iloc[::30, 0] *= 50
    untrimmed = evaluate(LinearRegression(), X, y, **MODEL_ONLY)
    trimmed = evaluate(Trimmed(LinearRegression()), X, y, **MODEL_ONLY)
    assert (
        trimmed.predictions["row"].tolist()
        == untrimmed.predictions["row"].tolist()
        == list(X.index)
    )


@pytest.mark.parametrize("model", [LinearRegression(), SteadyRegressor(effort="fast")], ids=repr)
def test_target_outlier_is_scored_with_and_without(model):
    X, y = make_linear_data(400)
    outlier_row = evaluate(LinearRegression(), X, y, test_share=0.2, **MODEL_ONLY).predictions[
        "row"
    ][3]
    y[outlier_row] = 1234.5
    result = evaluate(model, X, y, test_share=0.2, **MODEL_ONLY)
    assert result.predictions.set_index("row")["flagged"][outlier_row]
    assert result.score("rmse") > 100 > 1 > result.score("rmse", "without flagged targets")
    assert f"discards {result.ledger['flagged']} test row" in repr(result)


@pytest.mark.parametrize("time_axis", ["none", "year", "shuffled dates", "newest first"])
def test_temporal_drift_adds_temporal_holdout_score(time_axis):
    X, y = make_linear_data(400)
    step = np.arange(400)
    X["wear"] = step / 40 + np.random.default_rng(1).normal(size=400) / 5
    y += X["wear"] ** 2 / 3
    rows = step
    if time_axis == "year":
        X["year"] = 1970 + step // 30
    elif time_axis != "none":
        X["day"] = pd.date_range("2020-01-01", periods=400)
        rows = (
            step[::-1] if time_axis == "newest first" else np.random.default_rng(0).permutation(400)
        )
    model = ExtraTreesRegressor(10)
    result = evaluate_without_baselines(model, X.iloc[rows], y.iloc[rows])
    assert result.score("r2") > 0.9 > 0.5 > result.score("r2", "last rows")
    assert any("last 80" in warning for warning in result.warnings)


def test_concept_drift_is_detected_without_feature_drift():
    X, y = make_linear_data(600)
    y += X["c"] * np.linspace(-3, 3, 600)
    result = evaluate_without_baselines(LinearRegression(), X, y)
    assert result.score("rmse", "last rows") > 1.3 * result.score("rmse")


def test_shuffled_or_target_sorted_rows_have_no_drift():
    X, y = make_linear_data(400)
    rows = y.argsort()
    for table in (X, y), (X.iloc[rows], y.iloc[rows]):
        result = evaluate_without_baselines(LinearRegression(), *table)
        assert set(result.scores["test"]) == {"all test rows"}
        assert not result.warnings


def test_time_split_tests_latest_rows():
    table = houses(300).assign(sold=lambda frame: frame["sold"].dt.strftime("%d/%m/%Y"))
    result = evaluate_without_baselines(LinearRegression(), table, "price", time="sold")
    is_tested = table.index.isin(result.predictions["row"])
    sold = houses(300)["sold"]
    assert sold[is_tested].min() > sold[~is_tested].max()
    assert 55 <= is_tested.sum() <= 65


def test_groups_do_not_cross_splits():
    rng = np.random.default_rng(0)
    site = rng.integers(40, size=400)
    X = pd.DataFrame({"x": rng.normal(size=40)[site] + rng.normal(size=400) / 1e4, "site": site})
    y = rng.normal(size=40)[site]
    model = KNeighborsRegressor(1)
    assert evaluate(model, X[["x"]], y, **MODEL_ONLY).score("r2") > 0.9
    grouped = evaluate(model, X, y, groups="site", **MODEL_ONLY)
    assert grouped.score("r2") < 0
    assert grouped.columns["column"].tolist() == ["x"]


@pytest.mark.parametrize("n_columns", [1, 3])
def test_duplicates_with_distinct_ids_share_a_fold(n_columns):
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.tile(np.arange(150), 2))
    X = pd.DataFrame(rng.normal(size=(150, n_columns))[rows]).add_prefix("x").assign(id=range(300))
    result = evaluate(KNeighborsRegressor(1), X, rng.normal(size=150)[rows], **MODEL_ONLY)
    assert result.score("r2") < 0
    assert result.ledger["duplicates"] == 150


def test_coincidentally_equal_rows_are_not_duplicates():
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 2)), columns=["a", "b"])
    result = evaluate(DecisionTreeClassifier(), X, X["a"] ^ X["b"], **MODEL_ONLY)
    assert result.ledger["duplicates"] == 0
    assert result.score("accuracy") == 1
    assert result.scores["low"][0] < 1


LEAK_GENERATORS = {
    "copy with outliers": lambda X, y: y.mask(y.index % 50 == 0, 1e6),
    "hashed number": lambda X, y: (y.round() * 7) % 101,
    "binned category": lambda X, y: y.round().map("band {}".format),
    "sum with suppressor": lambda X, y: y + 100 * X["c"],
    "ratio": lambda X, y: y / X["size"],
}


@pytest.mark.parametrize("kind", LEAK_GENERATORS)
def test_leaking_column_is_reported_and_ablated(kind):
    X, y = make_linear_data(400, noise=2)
    X["size"] = np.random.default_rng(1).lognormal(size=400)
    y = y + 50
    model = DecisionTreeRegressor(min_samples_leaf=3, random_state=0)
    without_leak = evaluate(model, X, y, **MODEL_ONLY)
    result = evaluate_without_baselines(model, X.assign(after=LEAK_GENERATORS[kind](X, y)), y)
    assert "after" in result.leaks
    assert any("'after' may give the target away" in warning for warning in result.warnings)
    # The tree breaks ties by column, so an additional column changes its score slightly.
    assert result.score("rmse", "without 'after'") == pytest.approx(
        without_leak.score("rmse"), rel=0.05
    )


def test_class_dependent_missingness_is_leakage():
    X, y = make_linear_data(300, noise=4)
    dates = pd.Series(pd.date_range("2020-01-01", periods=300)).sample(frac=1, random_state=0)
    result = evaluate_without_baselines(
        DecisionTreeClassifier(), X.assign(left=np.where(y > 0, dates, pd.NaT)), y > 0
    )
    assert result.leaks == ["left"]
    assert result.score("accuracy") > 0.95 > 0.8 > result.score("accuracy", "without 'left'")


def test_strong_predictors_are_not_leakage():
    assert not evaluate_without_baselines(
        LinearRegression(), *make_linear_data(400, noise=0.1)
    ).leaks
    assert not evaluate_without_baselines(LinearRegression(), houses(400), "price").leaks


def test_id_and_text_columns_are_excluded_and_reported():
    X, y = make_linear_data(200)
    y = y.sort_values(ignore_index=True)
    X = X.assign(row=range(200), name=[f"Ann Lee {index}" for index in range(200)])
    result = evaluate(make_pipeline(StandardScaler(), LinearRegression()), X, y, **MODEL_ONLY)
    assert result.score("r2") < 0.1
    assert result.columns.set_index("column")["role"][["row", "name"]].tolist() == ["id", "text"]
    assert any("Not used as inputs: 'row'" in text for text in result.conclusions)
    assert any("Only a Steady model reads the text of 'name'" in t for t in result.conclusions)


def test_small_sample_gets_repeats_and_wide_interval():
    result = evaluate(LinearRegression(), *make_linear_data(30, noise=2))
    score = result.scores.query("metric == 'r2'").iloc[0]
    assert result.split == "5-fold cross-validation, repeated 5 times"
    assert score["high"] - score["low"] > 0.2
    assert "no clear winner" in repr(result)


def test_rare_and_singleton_classes_are_reported():
    X = make_linear_data(100)[0]
    y = np.random.default_rng(0).permutation(["usual"] * 94 + ["rare"] * 5 + ["lone"])
    result = evaluate(LogisticRegression(), X, y, repeats=1)
    assert result.score("accuracy") > 0.9
    assert result.classes["recall"].tolist() == [0, 0, 1]
    assert "Never predicted rightly: class 'lone' and 'rare'." in result.warnings
    binary_result = evaluate(LogisticRegression(), X, y == "lone", repeats=1, **MODEL_ONLY)
    assert binary_result.classes["label"].tolist() == [False, True]


def test_only_rows_without_target_are_dropped():
    X, y = make_linear_data(200)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.4)
    y = y.astype(object)
    y[:9] = np.arange(9.0)
    y[10:29] = -999
    y[30] = None
    y[31] = "?"
    result = evaluate(LinearRegression(), X, y, **MODEL_ONLY)
    counts = [result.ledger[name] for name in ("read", "without_target", "used", "tested")]
    assert counts == [200, 21, 179, 179]
    assert result.ledger["trained"] == round(179 * 0.8)
    assert "-999 in 'y' was taken as a code" in repr(result)


def test_baselines_are_scored_and_better_baseline_is_reported():
    result = evaluate(KNeighborsRegressor(), *make_linear_data(200), repeats=1)
    assert result.scores["model"].unique().tolist()[1:] == ["constant", "linear", "boosting"]
    assert "The linear baseline does better than the model on this table." in result.warnings


def test_baseline_comparison_excludes_dominant_target_outliers():
    X, y = make_linear_data(400)
    y[[7, 99]] = 1234.5, -2100
    result = evaluate(Trimmed(LinearRegression()), X, y, checks=False)
    assert result.headline == "without flagged targets"
    assert "(on all test rows: constant" in repr(result)
    assert "no clear winner" not in repr(result)


def test_large_table_uses_holdout_and_subsampled_baselines(monkeypatch):
    monkeypatch.setattr("steadynet.model_selection.evaluation.api.MAX_AUXILIARY_ROWS", 1000)
    result = evaluate(LinearRegression(), *make_linear_data(6000))
    assert (result.ledger["trained"], result.ledger["tested"]) == (4800, 1200)
    assert "trained on a sample of 1,000 rows" in result.conclusions[-1]


def test_column_transformer_pipeline_receives_raw_table():
    encoder = make_column_transformer((OneHotEncoder(), ["district"]), ("passthrough", ["area_m2"]))
    assert (
        evaluate_without_baselines(
            make_pipeline(encoder, LinearRegression()), houses(200), "price"
        ).score("r2")
        > 0.7
    )


def test_infinite_value_is_treated_as_missing():
    X, y = make_linear_data(100)
    X.loc[3, "c"] = np.inf
    assert evaluate(LinearRegression(), X, y, **MODEL_ONLY).score("r2") > 0.9


def test_classifier_without_predict_proba_gets_only_accuracy():
    X, y = make_linear_data(100)
    result = evaluate(SVC(), X.to_numpy(), (y > 0).tolist(), **MODEL_ONLY)
    assert result.scores["metric"].tolist() == ["accuracy"]


def test_steady_models_provide_intervals_loss_curves_and_strict_json():
    table = houses(300)
    result = evaluate(
        SteadyRegressor(effort="fast"), table, "price", folds=2, repeats=1, **MODEL_ONLY
    )
    assert (result.predictions["lower"] < result.predictions["upper"]).all()
    assert result.loss_curves and len(result.layers)
    classification = evaluate(
        SteadyClassifier(effort="fast"), table, "district", test_share=0.3, **MODEL_ONLY
    )
    assert classification.score("accuracy") > 0.6
    for evaluation in (result, classification):
        assert (
            json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))["ledger"]["read"] == 300
        )


def test_column_names_are_escaped_in_text_and_html():
    X, y = make_linear_data(50)
    result = evaluate_without_baselines(LinearRegression(), X.assign(**{"<b>\x1b[2J": y}), y)
    assert "\x1b" not in repr(result) and "<b>" in repr(result)
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"y": "nope"}, "no column 'nope'"),
        ({"y": [1, 2]}, "of 50 values"),
        ({"y": ["x"] * 50}, "holds no number"),
        ({"y": [1.0, 2.0] + [None] * 48}, "Only 2 row"),
        (
            {"X": pd.DataFrame({"id": range(50)}).astype(str) + " a b"},
            "No column can be used as an input: .* .id.",
        ),
        ({"folds": 1}, "folds must be an integer .* got 1"),
        ({"folds": 3, "test_share": 0.2}, "only one of them"),
        ({"time": ["a", "b"] * 25}, "neither dates nor numbers"),
        ({"time": True, "groups": [0, 1] * 25}, "has 0 training row"),
        ({"model": StandardScaler()}, "neither a regressor nor a classifier"),
        ({"model": SVC(), "y": ["x"] * 50}, "one class"),
    ],
)
def test_invalid_input_raises_with_cause(options, expected_message):
    X, y = make_linear_data(50)
    with pytest.raises(InputError, match=expected_message):
        evaluate(**{"model": LinearRegression(), "X": X, "y": y} | options)
