"""Tests of the metrics and tables for rare events, counts and amounts, against scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from steadynet import InputError, charts, compare, evaluate
from steadynet.model_selection.dataset import select_deviance
from steadynet.model_selection.metrics import compute_row_losses

HOLDOUT = {"test_share": 0.5, "checks": False, "n_jobs": 1}


@pytest.fixture(scope="module")
def portfolio():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=3000), "years": rng.uniform(0.1, 1, 3000)})
    table["weight"] = rng.integers(1, 4, 3000)
    table["claims"] = rng.poisson(table["years"] * np.exp(table["age"] - 2))
    table["cost"] = rng.gamma(table["claims"], 1000)
    return table


@pytest.fixture(scope="module")
def binary_result(portfolio):
    labels = np.where(portfolio["claims"] > 0, "<claim>", "none")
    # Rounding creates tied scores.
    X = portfolio[["age", "weight"]].round(1)
    return evaluate(LogisticRegression(), X, labels, sample_weight="weight", **HOLDOUT)


def test_binary_scores_match_sklearn(binary_result):
    predictions = binary_result.predictions
    arguments = (predictions["actual"] == "<claim>", predictions["probability"])
    assert (binary_result.positive_class, binary_result.metric) == ("<claim>", "average_precision")
    references = {
        "average_precision": metrics.average_precision_score,
        "auc": metrics.roc_auc_score,
        "log_loss": metrics.log_loss,
    }
    for name, reference in references.items():
        expected = reference(*arguments, sample_weight=predictions["weight"])
        assert binary_result.score(name) == pytest.approx(expected)


def test_threshold_tables_match_sklearn(binary_result):
    predictions = binary_result.predictions
    is_positive = predictions["actual"] == "<claim>"
    weights = predictions["weight"]
    for row in binary_result.thresholds.itertuples():
        is_selected = predictions["probability"] >= row.threshold
        expected = metrics.precision_recall_fscore_support(
            is_positive, is_selected, average="binary", sample_weight=weights, zero_division=np.nan
        )
        assert_allclose([row.precision, row.recall, row.f1], expected[:3])
        assert_allclose(row.lift, expected[0] / np.average(is_positive, weights=weights))
        assert row.false_negatives == pytest.approx(weights[is_positive & ~is_selected].sum())

    precision, recall, thresholds = metrics.precision_recall_curve(
        is_positive, predictions["probability"], sample_weight=weights
    )
    curve = binary_result.precision_recall
    indices = np.searchsorted(thresholds, curve["threshold"])
    assert_allclose(curve[["precision", "recall"]].T, [precision[indices], recall[indices]])
    assert curve["lift"].iloc[-1] == pytest.approx(1)


def test_binary_result_has_charts_json_and_escaped_notebook_html(binary_result):
    assert {"precision-recall", "lift"} <= charts(binary_result).keys()
    assert json.loads(json.dumps(binary_result.to_dict(), allow_nan=False))["thresholds"]
    html = binary_result._repr_html_()
    assert "Thresholds" in html and "&lt;claim&gt;" in html and "<claim>" not in html


@pytest.mark.parametrize("metric", ["average_precision", "auc"])
def test_row_values_are_the_influence_function(metric):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=60)
    scores = (y / 4 + rng.random(60) / 2).round(1)
    values = compute_row_losses(metric, y, np.column_stack([y, 1 - scores, scores]))
    reference = metrics.roc_auc_score if metric == "auc" else metrics.average_precision_score
    step = 1e-6
    for row in range(0, 60, 6):
        perturbed = reference(y, scores, sample_weight=1 + step * (np.arange(60) == row))
        derivative = (perturbed - reference(y, scores)) / step
        assert values[row] - values.mean() == pytest.approx(60 * derivative, abs=1e-4)


@pytest.mark.parametrize(
    ("target", "metric", "power"),
    [("claims", "poisson_deviance", 1), ("cost", "tweedie_deviance", 1.5)],
)
def test_exposure_scores_match_sklearn(portfolio, target, metric, power):
    model = PoissonRegressor(alpha=0)
    table = portfolio[["age", "years", target]]
    result = evaluate(model, table, target, exposure="years", **HOLDOUT)
    test = table.loc[result.predictions["row"]]
    train = table.drop(index=test.index)
    model.fit(train[["age"]], train[target] / train["years"], sample_weight=train["years"])
    rates = model.predict(test[["age"]])
    y_pred = rates * test["years"]
    assert result.metric == metric
    expected = metrics.mean_tweedie_deviance(test[target], y_pred, power=power)
    assert result.score(metric) == pytest.approx(expected, rel=1e-4)

    ordered = test.iloc[np.argsort(rates)]
    lorenz = np.vstack(
        [[0, 0], ordered[["years", target]].cumsum() / test[["years", target]].sum()]
    )
    assert result.score("gini") == pytest.approx(1 - 2 * metrics.auc(*lorenz.T), abs=1e-4)
    deciles = result.deciles
    assert_allclose(deciles[["actual", "expected"]].sum(), [test[target].sum(), y_pred.sum()], 1e-4)
    assert_allclose(deciles["exposure"], test["years"].sum() / 10, atol=1)
    assert (deciles["expected"] / deciles["exposure"]).is_monotonic_increasing
    assert "deciles" in charts(result)

    constant = train[target].sum() / train["years"].sum() * test["years"]
    expected = metrics.mean_tweedie_deviance(test[target], constant, power=power)
    assert result.score(metric, model="constant") == pytest.approx(expected)
    assert result.score("gini", model="constant") == pytest.approx(0)
    assert result.score(metric, model="linear") == pytest.approx(result.score(metric), rel=0.03)
    assert result.score(metric, model="boosting") < 1.05 * expected


def test_compare_ranks_counts_by_deviance(portfolio):
    table = portfolio[["age", "years", "claims"]]
    result = compare(table, "claims", models=["linear"], exposure="years", folds=2, n_jobs=1)
    assert (result.task, result.metric, result.winner) == (
        "regression",
        "poisson_deviance",
        "linear",
    )
    assert abs(result.arms["total_bias"][0]) < 0.1
    assert "Poisson deviance" in result._repr_html_()


@pytest.mark.parametrize(
    ("values", "has_exposure", "expected"),
    [
        ([0, 0, 1, 3], False, "poisson_deviance"),
        ([310, 120, 450], True, "poisson_deviance"),
        ([0, 0, 0, 1500], False, "tweedie_deviance"),
        ([0, 0, 0, 1500], True, "tweedie_deviance"),
        ([3, 5, 6, 9], False, None),
        ([0, 5200, 4800, 6100], False, None),
        ([0, 0, 0, -1], True, None),
    ],
)
def test_deviance_is_selected_from_the_target(values, has_exposure, expected):
    assert select_deviance(np.array(values, dtype=float), has_exposure=has_exposure) == expected


def test_invalid_options_name_the_value(portfolio):
    with pytest.raises(InputError, match=r"'fraud' is not a class.* False and True"):
        evaluate(LogisticRegression(), portfolio, portfolio["age"] > 0, positive_class="fraud")
    row = portfolio["claims"].idxmax()
    exposure = portfolio["years"].mask(portfolio.index == row, 0)
    with pytest.raises(InputError, match=f"exposure is 0 at row {row}"):
        evaluate(PoissonRegressor(), portfolio, "claims", exposure=exposure)
    with pytest.raises(InputError, match="non-negative target, but 'age' is -"):
        compare(portfolio, "age", metric="poisson_deviance")
