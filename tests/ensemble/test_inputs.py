"""Input types, parameters and threading of both Steady models."""

import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from steadynet import InputError, SteadyClassifier, SteadyRegressor
from steadynet.tables.faults import plant_cells
from steadynet.tables.generated import houses

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PRICES = houses(250)["price"]
X = plant_cells(houses(250).drop(columns="price"), 0.03, seed=0)[0]
X_TEST = plant_cells(houses(60, seed=1).drop(columns="price"), 0.05, seed=1)[0]
X_NUMERIC = X[["area_m2", "distance_km", "plot_m2"]]


def predict_numeric_outputs(model, table=X_TEST):
    """Return the numeric columns of `model.answer(table)`."""
    return model.answer(table).select_dtypes("number").to_numpy()


def fit_clone(model, X, y, **options):
    return clone(model).set_params(**options).fit(X, y)


@pytest.fixture(scope="module", params=[SteadyRegressor, SteadyClassifier])
def estimator(request):
    return request.param(effort="fast", n_jobs=1)


@pytest.fixture(scope="module")
def y(estimator):
    return (
        (PRICES.median() < PRICES).map({True: "expensive", False: "cheap"})
        if is_classifier(estimator)
        else PRICES
    )


@pytest.fixture(scope="module")
def model(estimator, y):
    return fit_clone(estimator, X, y)


def test_n_jobs_does_not_change_results_or_modify_inputs(model, y):
    table = X.copy()
    target = y.copy()
    other_model = fit_clone(model, table, target, n_jobs=3)
    assert_array_equal(predict_numeric_outputs(other_model), predict_numeric_outputs(model))
    pd.testing.assert_frame_equal(other_model.distrusted_cells_, model.distrusted_cells_)
    assert table.equals(X) and target.equals(y)


def test_random_state_changes_predictions(model, y):
    assert not np.allclose(
        predict_numeric_outputs(fit_clone(model, X, y, random_state=1)),
        predict_numeric_outputs(model),
    )


def test_prediction_is_thread_safe(model):
    with ThreadPoolExecutor(3) as pool:
        for outputs in pool.map(predict_numeric_outputs, [model] * 6):
            assert_array_equal(outputs, predict_numeric_outputs(model))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="os.fork is unavailable")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_worker_fits_an_identical_model(model, y):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        other_model = pool.apply_async(fit_clone, [model, X, y], {"n_jobs": 2}).get(120)
    assert_array_equal(predict_numeric_outputs(other_model), predict_numeric_outputs(model))


def test_pickle_round_trip_preserves_answers(model):
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(model)).answer(X_TEST), model.answer(X_TEST)
    )


@pytest.mark.parametrize("method", ["answer", "flag_targets"])
def test_unfitted_clone_raises_not_fitted_error(model, y, method):
    with pytest.raises(NotFittedError):
        getattr(clone(model), method)(*([X] if method == "answer" else [X, y]))


def test_rows_are_predicted_independently(model):
    expected = predict_numeric_outputs(model)
    for row in range(0, 60, 4):
        assert_allclose(
            predict_numeric_outputs(model, X_TEST[row : row + 1])[0], expected[row], rtol=1e-7
        )
    large_table = pd.concat(
        [X_TEST.assign(area_m2=-1e9, district="Atlantis")] * 120 + [X_TEST[::-1]]
    )
    assert_allclose(predict_numeric_outputs(model, large_table)[:-61:-1], expected, rtol=1e-7)


def test_empty_input_gives_empty_output(model):
    assert model.predict(X_TEST[:0]).shape == (0,)
    assert list(model.answer(X_TEST[:0])) == list(model.answer(X_TEST))


def test_single_row_can_be_a_dict(model):
    row = X_TEST.iloc[0].to_dict()
    expected = predict_numeric_outputs(model, X_TEST[:1])
    assert_array_equal(predict_numeric_outputs(model, [row]), expected)
    assert_array_equal(predict_numeric_outputs(model, row), expected)


def test_infinite_and_huge_cells_give_finite_answers_and_a_warning(model):
    table = X_TEST[:4].assign(area_m2=[np.inf, -np.inf, 1e308, -1e308])
    assert np.isfinite(predict_numeric_outputs(model, table)).all()
    assert model.answer(table)["warning"].str.contains("area_m2").all()


def test_polars_input_matches_pandas_input(model, y):
    polars = pytest.importorskip("polars")
    other_model = fit_clone(model, polars.from_pandas(X), polars.from_pandas(y))
    assert_array_equal(
        predict_numeric_outputs(other_model, polars.from_pandas(X_TEST)),
        predict_numeric_outputs(model),
    )


def test_nullable_dtypes_and_named_target_give_identical_results(model, y):
    other_model = fit_clone(model, X.assign(price=y).convert_dtypes(), "price")
    assert other_model.feature_names_in_.tolist() == list(X)
    assert_array_equal(
        predict_numeric_outputs(other_model, X_TEST.convert_dtypes()),
        predict_numeric_outputs(model),
    )


def test_array_input_matches_frame_input_and_is_not_modified(estimator, y):
    array = np.ascontiguousarray(X_NUMERIC).copy()
    other_model = fit_clone(estimator, array, y.to_numpy())
    assert_array_equal(
        predict_numeric_outputs(other_model, array),
        predict_numeric_outputs(fit_clone(estimator, X_NUMERIC, y), X_NUMERIC),
    )
    assert_array_equal(array, X_NUMERIC)


def test_tuple_column_names_appear_in_distrusted_cells(estimator, y):
    table = X_NUMERIC.set_axis(pd.MultiIndex.from_product([["mean"], list(X_NUMERIC)]), axis=1)
    assert set(fit_clone(estimator, table, y).distrusted_cells_["column"]) == set(table.columns)


def test_predict_ignores_trailing_target_of_unnamed_table(estimator, y):
    table = X_NUMERIC.assign(y=y).set_axis(range(4), axis=1)
    other_model = fit_clone(estimator, table, 3)
    assert_array_equal(other_model.predict(table), other_model.predict(table[[0, 1, 2]]))


def test_score_accepts_named_and_missing_targets(model, y):
    expected = model.score(X[5:], y[5:])
    assert model.score(X.assign(price=y)[5:], "price") == pytest.approx(expected)
    assert model.score(X, y.mask(X.index < 5)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"missing_codes": np.array([-7, -8])},
        {"missing_codes": {"area_m2": np.array([-7, -8])}},
        {"valid_ranges": {"area_m2": np.array([-5, 1e9])}},
    ],
    ids=["codes", "codes by column", "range"],
)
def test_options_can_be_arrays(estimator, y, options):
    table = houses(80)[["area_m2", "distance_km"]]
    table.loc[:9, "area_m2"] = [-7, -8] * 5
    reference_model = fit_clone(estimator, table.where(table > 0), y[:80], screen=False)
    other_model = fit_clone(estimator, table, y[:80], screen=np.False_, **options)
    assert_array_equal(other_model.predict(table), reference_model.predict(table.where(table > 0)))


def test_ignored_role_excludes_a_column(estimator, y):
    other_model = fit_clone(estimator, X[:80], y[:80], roles={"area_m2": "ignored"})
    assert_array_equal(
        predict_numeric_outputs(other_model, X_TEST.drop(columns=["area_m2", "sale_id"])),
        predict_numeric_outputs(other_model),
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "quick"}, "'fast', 'default', 'best'"),
        ({"screen": "no"}, "screen"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"roles": {"aera_m2": "number"}}, "Did you mean 'area_m2'"),
    ],
)
def test_invalid_parameter_is_named_in_the_error(estimator, y, options, message):
    with pytest.raises(InputError, match=message):
        fit_clone(estimator, X, y, **options)


def test_invalid_training_data_raises(estimator, y):
    for table, target, message in [
        (X[:0], y[:0], "0 row"),
        (X_NUMERIC * np.nan, y, "No column"),
        (X, y[1:], "250 values"),
        (X, y.mask(y.notna()), "'price' holds no"),
        (X.assign(price=y), "prise", "Did you mean 'price'"),
    ]:
        with pytest.raises(InputError, match=message):
            fit_clone(estimator, table, target)
