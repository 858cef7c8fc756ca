import itertools
import math
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steadynet
from steadynet import InputError, explain_predictions, explain_rows
from steadynet.inspection.encoded_rows import encode_rows, list_coordinate_columns
from steadynet.inspection.explanations import get_background

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FORMAT_1_FIXTURES = Path(__file__).parents[1] / "persistence" / "fixtures" / "version-1"


def generate_table(n_rows, seed):
    """Return 8 features and "y", in which "a" is linear with slope 3 and "h" has no effect."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 7)), columns=list("abcdefh"))
    table["shop"] = [f"shop {index}" for index in rng.integers(0, 70, n_rows)]
    signal = table.eval("3 * a + b * c + b * d * e / 2 + abs(f)") + (table["shop"] < "shop 3")
    return table.assign(y=rng.normal(signal, 0.3))


@pytest.fixture(scope="module")
def regressor():
    return steadynet.SteadyRegressor(effort="fast", n_jobs=1).fit(generate_table(1000, 0), "y")


@pytest.fixture(scope="module")
def classifier():
    table = generate_table(600, 0)
    table["y"] = pd.cut(table["y"], [-np.inf, 0, 3, np.inf], labels=["low", "middle", "high"])
    return steadynet.SteadyClassifier(effort="fast", n_jobs=1).fit(table, "y")


def enumerate_shapley_values(model, rows):
    """Apply the definition to the last output, over all coalitions of the user's columns."""
    columns = model.schema_.columns
    n_players = len(columns)
    coordinates = encode_rows(model, rows).coordinates
    background = get_background(model)
    owners = [column for (column,) in list_coordinate_columns(model.preprocessor_)]
    values = pd.DataFrame(0.0, rows.index, columns)
    for size in range(n_players + 1):
        for coalition in itertools.combinations(columns, size):
            mixed = np.where(np.isin(owners, coalition), coordinates[:, None], background)
            outputs = model._predict_coordinates(mixed.reshape(-1, len(owners)))[:, -1]
            worth = outputs.reshape(len(rows), -1).mean(axis=1)
            for column in columns:
                is_member = column in coalition
                weight = 1 / (n_players * math.comb(n_players - 1, size - is_member))
                values[column] += weight * worth if is_member else -weight * worth
    return values.to_numpy()


@pytest.mark.parametrize("model_name", ["regressor", "classifier"])
def test_values_match_exact_enumeration(model_name, request):
    model = request.getfixturevalue(model_name)
    rows = generate_table(12, 1)
    class_label = getattr(model, "classes_", [None])[-1]
    values = explain_predictions(model, rows, class_label=class_label).to_numpy()[:, :-1]
    expected = enumerate_shapley_values(model, rows)
    assert np.sqrt(np.mean((values - expected) ** 2)) < 0.05 * expected.std()
    assert np.abs(values - expected).max() < 0.05 * np.ptp(expected)


def test_values_sum_to_the_prediction_and_recover_a_linear_effect(regressor):
    rows = generate_table(40, 1).set_axis(range(100, 140))
    values = explain_predictions(regressor, rows)
    assert list(values) == [*"abcdefh", "shop", "base_value"]
    assert values.index.equals(rows.index)
    assert_allclose(values.sum(axis=1), regressor.predict(rows), atol=1e-9)
    assert np.abs(values["a"] - 3 * rows["a"]).mean() < 0.35
    assert values["h"].abs().mean() < 0.1
    assert values["base_value"].iloc[0] == pytest.approx(
        generate_table(1000, 0)["y"].mean(), abs=0.1
    )


def test_values_sum_to_the_probability_of_the_explained_class(classifier):
    rows = generate_table(5, 1)
    probabilities = pd.DataFrame(classifier.predict_proba(rows), columns=classifier.classes_)
    assert_allclose(explain_predictions(classifier, rows).sum(axis=1), probabilities.max(axis=1))
    values = explain_predictions(classifier, rows, class_label="low")
    assert_allclose(values.sum(axis=1), probabilities["low"], atol=1e-9)
    with pytest.raises(InputError, match=r"class_label='huge'.*'middle'"):
        explain_predictions(classifier, rows, class_label="huge")


def test_values_are_independent_of_other_rows_threads_and_saving(regressor, tmp_path):
    rows = generate_table(30, 1)
    expected = explain_predictions(regressor, rows)
    assert_allclose(explain_predictions(regressor, rows[7:8]), expected[7:8], atol=1e-12)
    steadynet.save(copy(regressor).set_params(n_jobs=2), tmp_path / "model.steady")
    assert_array_equal(
        explain_predictions(steadynet.load(tmp_path / "model.steady"), rows), expected
    )
    assert explain_predictions(regressor, rows[:0]).shape == (0, 9)


def test_exposure_multiplies_the_values_of_a_single_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"base_value": rng.normal(size=200), "years": rng.uniform(1, 2, 200)})
    table["claims"] = rng.poisson(table["years"] * np.exp(table["base_value"]))
    model = steadynet.SteadyRegressor(effort="fast", n_jobs=1).fit(
        table, "claims", exposure="years"
    )
    values = explain_predictions(model, table)
    assert list(values) == ["input_base_value", "base_value"]
    assert_allclose(values.sum(axis=1), model.predict(table), atol=1e-9)
    assert_allclose(explain_predictions(model, table, exposure=2 * table["years"]), 2 * values)


def test_format_1_model_is_explained_against_its_knots():
    model = steadynet.load(FORMAT_1_FIXTURES / "steady_regressor.steady")
    rows = steadynet.read_table(FORMAT_1_FIXTURES / "houses.csv", like=model)
    values = explain_predictions(model, rows[:3])
    assert_allclose(values.sum(axis=1), model.predict(rows[:3]))
    assert (values["sale_id"] == 0).all()
    mean_prediction = model.predict(rows).mean()
    assert values["base_value"].iloc[0] == pytest.approx(mean_prediction, rel=0.25)


def test_reasons_name_the_value_the_direction_and_a_replacement(regressor):
    rows = generate_table(3, 1).astype({"a": object}).assign(b=0.0)
    rows["a"] = [2.5, -2.5, "broken"]
    explanation = explain_rows(regressor, rows, n_reasons=20)
    reasons = explanation.reasons
    assert reasons.shape == (3, 8)
    assert reasons["reason_1"][0].startswith("a = 2.5 raises the prediction by ")
    assert reasons["reason_1"][1].startswith("a = -2.5 lowers the prediction by ")
    assert reasons.iloc[2].str.startswith("a = broken (replaced)").any()
    assert explanation.columns["column"][0] == "a"


def test_report_draws_a_summary_and_single_rows(regressor):
    rows = generate_table(2, 1).assign(shop="<b>$x$")
    page = steadynet.to_html(explain_rows(regressor, rows, n_reasons=8))
    assert "shop = &lt;b&gt;$x$" in page
    keys = list(steadynet.charts(explain_predictions(regressor, rows[:1])))
    assert keys == ["contributions", "contributions by row", "reasons: 0"]


def test_invalid_input_is_named(regressor):
    rows = generate_table(3, 1)
    with pytest.raises(InputError, match="shop"):
        explain_predictions(regressor, rows.drop(columns="shop"))
    with pytest.raises(InputError, match=r"'yes'.*regressor"):
        explain_predictions(regressor, rows, class_label="yes")
    with pytest.raises(InputError, match="got a MLPRegressor"):
        explain_predictions(steadynet.MLPRegressor(), rows)
