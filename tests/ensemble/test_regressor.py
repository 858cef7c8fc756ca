import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadynet import InputError, SteadyRegressor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit_model(X, y, sample_weight=None, **options):
    return SteadyRegressor(effort="fast", **options).fit(X, y, sample_weight)


def compute_rmse(predictions, true_mean):
    return np.sqrt(np.mean(np.square(predictions - true_mean)))


def make_linear_data(n_rows, seed=0):
    """Return X, y with unit noise, and the conditional mean, whose standard deviation is 3.2."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    true_mean = 20 + 3 * X["a"] + X["b"]
    return X, true_mean + rng.normal(size=n_rows), true_mean


def make_heteroscedastic_data(n_rows, seed):
    """Return X, y, and the noise scale, which grows by a factor of 4 along X[:, 1]."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 2))
    noise = 0.5 * 4 ** X[:, 1]
    return X, 20 + 10 * X[:, 0] + noise * rng.normal(size=n_rows), noise


def compute_coverage(bounds, y):
    return ((bounds[:, 0] <= y) & (y <= bounds[:, 1])).mean()


X, Y, _ = make_linear_data(500)
X_TEST, Y_TEST, TEST_MEAN = make_linear_data(1000, seed=1)


@pytest.fixture(scope="module")
def model():
    return fit_model(X, Y)


@pytest.fixture(scope="module")
def heteroscedastic_model():
    return fit_model(*make_heteroscedastic_data(3000, 0)[:2])


def test_clean_table_is_fitted_without_flagging_outliers(model):
    assert compute_rmse(model.predict(X_TEST), TEST_MEAN) < 0.4
    assert model.distrusted_rows_.empty and model.distrusted_cells_.empty
    assert list(model.distrusted_cells_) == ["row", "column", "value"]


def test_default_effort_fits_a_nonlinear_function():
    def compute_target(X):
        return X["a"] * X["b"] + np.sin(2 * X["c"])

    model = SteadyRegressor().fit(X, compute_target(X))
    assert (
        compute_rmse(model.predict(X_TEST), compute_target(X_TEST))
        < 0.3 * compute_target(X_TEST).std()
    )
    assert model.summary().groupby("network")["weight"].first().sum() == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_predictions_are_equivariant_to_target_scale(model, unit):
    scaled = fit_model(X, Y * unit)
    assert compute_rmse(scaled.predict(X_TEST) / unit, model.predict(X_TEST)) < 0.1
    assert (
        compute_rmse(scaled.predict_interval(X_TEST) / unit, model.predict_interval(X_TEST)) < 0.2
    )


@pytest.mark.parametrize("n_rows", [10, 30, 500])
def test_single_target_scale_error_is_flagged_and_ignored(n_rows):
    table = X.assign(y=Y).head(n_rows).rename(index="sale {}".format)
    reference_rmse = compute_rmse(
        fit_model(table.drop(index="sale 4"), "y").predict(X_TEST), TEST_MEAN
    )
    table.loc["sale 4", "y"] *= 100
    model = fit_model(table, "y")
    assert model.distrusted_rows_.tolist() == ["sale 4"]
    assert compute_rmse(model.predict(X_TEST), TEST_MEAN) < 1.5 * reference_rmse


def test_screen_false_flags_no_outliers():
    model = fit_model(
        X.assign(c=X["c"].mask(X.index < 30, -999)), Y.mask(X.index == 4, 2000), screen=False
    )
    assert model.distrusted_rows_.empty and model.distrusted_cells_.empty
    assert compute_rmse(model.predict(X_TEST), TEST_MEAN) > 1
    assert not model.flag_targets(X_TEST, Y_TEST * 100).any()


def test_flag_targets_scores_rows_independently(model):
    corrupted_targets = Y_TEST.mask(X_TEST.index < 700, Y_TEST * 100).mask(X_TEST.index == 0)
    assert np.flatnonzero(model.flag_targets(X_TEST, corrupted_targets)).tolist() == list(
        range(1, 700)
    )


def test_sentinel_values_are_missing_in_features_and_target():
    table = X.assign(y=Y)
    table.loc[:369, "c"] = table.loc[400:419, "a"] = table.loc[450:479, "y"] = -200
    model = fit_model(table, "y")
    reference_model = fit_model(table.replace(-200, np.nan), "y")
    assert model.distrusted_rows_.tolist() == list(range(450, 480))
    cells = model.distrusted_cells_
    assert cells.value_counts(["column", "value"]).to_dict() == {("c", -200): 370, ("a", -200): 20}
    # Sentinel values are evidence of other errors, so the sample weights differ slightly.
    expected = reference_model.predict(table.replace(-200, np.nan))
    assert_allclose(model.predict(table), expected, rtol=0.01)


def test_cell_outliers_are_flagged_in_fit_and_replaced_in_predict():
    rng = np.random.default_rng(0)
    size = rng.normal(10, 1, 900)
    table = pd.DataFrame({name: size + rng.normal(0, 0.1, 900) for name in "abcd"})
    table.index += 100
    is_corrupted = table.index % 30 == 0
    table.loc[is_corrupted, "b"] *= 10
    model = fit_model(table[:600], size[:600])
    expected = [[row, "b", table.loc[row, "b"]] for row in range(120, 700, 30)]
    assert model.distrusted_cells_.to_numpy().tolist() == expected
    answers = model.answer(table[600:])
    assert_array_equal(answers["warning"].str.contains("b: "), is_corrupted[600:])
    assert compute_rmse(answers["prediction"], size[600:]) < 0.15
    assert abs(answers["prediction"] - size[600:])[is_corrupted[600:]].max() < 0.4


def test_lognormal_target_mean_is_unbiased():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(20_000, 2))
    y = np.exp(0.5 * features[:, 0] + rng.normal(size=20_000))
    predictions = fit_model(features, y).predict(features)
    true_mean = np.exp(0.5 * features[:, 0] + 0.5)
    assert predictions.mean() == pytest.approx(np.exp(0.625), rel=0.03)
    assert np.median(abs(predictions / true_mean - 1)) < 0.05


def test_tail_of_a_zero_inflated_feature_is_used():
    rng = np.random.default_rng(0)
    features, y, true_mean = make_linear_data(1500)
    rain = (rng.random(1500) < 0.08) * rng.exponential(3, 1500)
    model = fit_model(features.assign(rain=rain), y - 2 * rain)
    assert model.distrusted_cells_.empty and len(model.distrusted_rows_) <= 1
    errors = model.predict(features.assign(rain=rain)) - (true_mean - 2 * rain)
    assert compute_rmse(errors[rain > 0], 0) < 1.2


def test_censored_targets_are_not_flagged():
    cap = Y.quantile(0.9)
    model = fit_model(X, Y.clip(upper=cap))
    assert model.distrusted_rows_.empty
    # Linear extrapolation would exceed `cap` by over 2. A smooth fit also overshoots, hence abs=1.
    assert model.predict(X_TEST[cap + 2 < TEST_MEAN]).mean() == pytest.approx(cap, abs=1)


def test_zero_inflated_target_is_unbiased_and_non_negative():
    rng = np.random.default_rng(0)
    claims = (rng.random(500) < 0.2 * (X["a"] > 0)) * rng.lognormal(5, 0.5, 500)
    model = fit_model(X, claims)
    assert model.predict(X).mean() == pytest.approx(claims.mean(), rel=0.1)
    assert model.predict_interval(X_TEST, 0.99).min() == 0 <= model.predict(X_TEST).min()


def test_sign_error_does_not_allow_negative_predictions():
    y = (Y - 18).clip(lower=0) + 0.1
    y[y.idxmax()] *= -1
    assert fit_model(X, y).predict_interval(X_TEST).min() >= 0


@pytest.mark.parametrize(
    ("rare_value", "common_values"), [(1, [0]), ("castle", ["flat", "house", "farm"])]
)
def test_small_group_with_a_large_effect_is_not_flagged(rare_value, common_values):
    features, y, _ = make_linear_data(2000)
    is_rare = features.index < 15
    model = fit_model(
        features.assign(kind=np.where(is_rare, rare_value, np.resize(common_values, 2000))),
        y + 30 * is_rare,
    )
    assert len(model.distrusted_rows_) <= 2
    assert np.mean(model.predict(X_TEST.assign(kind=rare_value)) - TEST_MEAN) == pytest.approx(
        30, abs=4
    )


def test_trend_is_extrapolated_near_the_training_range():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 500)
    answers = fit_model(x[:, None], 2 * x + 100 + rng.normal(size=500)).answer(
        [[-10], [110], [120]]
    )
    assert_allclose(answers["prediction"], [80, 320, 340], atol=8)
    assert (answers["warning"] == "").all()


def test_dates_provide_weekday_effect_and_extrapolated_trend():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=850)})
    true_mean = 0.1 * np.arange(850) + 5 * (days["day"].dt.day_name() == "Sunday")
    model = fit_model(days[:800], true_mean[:800] + np.random.default_rng(0).normal(0, 0.5, 800))
    errors = model.predict(days) - true_mean
    assert_array_equal(model.predict(days.astype(str)), model.predict(days))
    assert compute_rmse(errors[:800], 0) < 0.7
    # Without extrapolation past the last training date, the mean error would be -4.
    assert abs(errors[830:].mean()) < 2


def test_high_cardinality_category_effects_are_fitted():
    rng = np.random.default_rng(0)
    effects = rng.normal(size=600)
    shops = rng.integers(0, 600, 8000)
    table = pd.DataFrame({"shop": [f"shop {shop}" for shop in shops]})
    model = fit_model(table, effects[shops] + rng.normal(0, 0.3, 8000))
    assert compute_rmse(model.predict(table), effects[shops]) < 0.35
    assert abs(model.predict(pd.DataFrame({"shop": ["new", None]}))).max() < 0.4


def test_sample_weight_gives_the_weighted_mean():
    is_odd_row = X.index % 2
    model = fit_model(X, Y + 4 * is_odd_row, 1 + 8 * is_odd_row)
    assert np.mean(model.predict(X_TEST) - TEST_MEAN) == pytest.approx(0.9 * 4, abs=0.3)


def test_rows_with_zero_weight_or_missing_target_are_ignored(model):
    features = pd.concat([X_TEST[:50], X])
    y = np.r_[np.full(50, 1e6), Y]
    assert_array_equal(
        fit_model(features, y, 8.0 * (y < 1e6)).predict(X_TEST), model.predict(X_TEST)
    )
    y[:50] = np.nan
    assert_array_equal(fit_model(features, y).predict(X_TEST), model.predict(X_TEST))


@pytest.mark.parametrize("value", [0, 7.5, -1e9])
def test_constant_target_is_predicted_exactly(value):
    answers = fit_model(X[:50], np.full(50, value)).answer(X_TEST)
    assert_allclose(answers[["prediction", "lower", "upper"]], value, atol=1e-9)


def test_single_training_row_predicts_its_target():
    assert_allclose(fit_model(X[:1], Y[:1]).predict(X_TEST), Y[0])


@pytest.mark.filterwarnings("ignore:.*check its units")
@pytest.mark.parametrize("n_rows", [2, 3, 10])
def test_small_sample_rmse_is_near_mean_baseline(n_rows):
    model = fit_model(X[:n_rows], Y[:n_rows])
    assert compute_rmse(model.predict(X_TEST), TEST_MEAN) < 1.1 * compute_rmse(
        Y[:n_rows].mean(), TEST_MEAN
    )


@pytest.mark.filterwarnings("ignore:.*check its units")
def test_mean_interval_coverage_with_ten_training_rows():
    bounds = [
        fit_model(*make_linear_data(10, seed)[:2]).predict_interval(X_TEST) for seed in range(2, 6)
    ]
    assert np.mean([compute_coverage(seed_bounds, Y_TEST) for seed_bounds in bounds]) > 0.85


def test_rmse_with_more_columns_than_rows_is_below_mean_baseline():
    X_wide = np.random.default_rng(0).normal(size=(360, 80))
    assert (
        compute_rmse(fit_model(X_wide[:60], X_wide[:60, 0]).predict(X_wide[60:]), X_wide[60:, 0])
        < 0.7
    )


def test_constant_and_missing_columns_do_not_increase_rmse():
    constant_columns = {"one": 1, "empty": np.nan, "word": "x", "day": pd.Timestamp("2020-01-01")}
    model = fit_model(X.assign(**constant_columns, gaps=np.where(X.index % 2, 5, np.nan)), Y)
    assert compute_rmse(model.predict(X_TEST.assign(**constant_columns, gaps=5)), TEST_MEAN) < 0.45


def test_only_constant_columns_predict_the_mean():
    assert_allclose(fit_model(X * 0, Y).predict(X_TEST), Y.mean(), atol=0.2)


@pytest.mark.parametrize(("coverage", "tolerance"), [(0.5, 0.04), (0.9, 0.03), (0.99, 0.008)])
def test_interval_coverage_matches_nominal_coverage(heteroscedastic_model, coverage, tolerance):
    features, y, _ = make_heteroscedastic_data(5000, 1)
    empirical_coverage = compute_coverage(
        heteroscedastic_model.predict_interval(features, coverage), y
    )
    assert empirical_coverage == pytest.approx(coverage, abs=tolerance)


def test_interval_width_follows_the_noise_scale(heteroscedastic_model):
    features, _, noise = make_heteroscedastic_data(5000, 1)
    ratios = np.diff(heteroscedastic_model.predict_interval(features))[:, 0] / (2 * 1.645 * noise)
    assert_allclose([ratios[noise < 0.7].mean(), ratios[noise > 1.5].mean()], 1, atol=0.2)


def test_target_outliers_do_not_widen_intervals(heteroscedastic_model):
    features, y, _ = make_heteroscedastic_data(3000, 0)
    y[:300] *= np.tile([10, 100, 0.1, -1], 75)
    model = fit_model(features, y)
    features, y, _ = make_heteroscedastic_data(5000, 1)
    bounds = model.predict_interval(features)
    assert 0.87 <= compute_coverage(bounds, y) <= 0.93
    assert (
        np.diff(bounds).mean()
        < 1.1 * np.diff(heteroscedastic_model.predict_interval(features)).mean()
    )
    assert len(set(model.distrusted_rows_) ^ set(range(300))) <= 15


def test_answer_matches_predict_and_predict_interval(model):
    rows = X_TEST.iloc[::-7]
    answers = model.answer(rows, 0.02)
    assert answers.index.equals(rows.index)
    assert_array_equal(answers["prediction"], model.predict(rows))
    assert_array_equal(answers[["lower", "upper"]], model.predict_interval(rows, 0.02))
    assert answers["prediction"].between(answers["lower"], answers["upper"]).all()


def test_unit_change_warns_and_predictions_stay_bounded(model):
    with pytest.warns(UserWarning, match="'a'.*units"):
        predictions = model.predict(X_TEST.assign(a=X_TEST["a"] * 1000))
    assert abs(predictions - Y.mean()).max() < 2 * np.ptp(Y)


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan])
def test_coverage_outside_the_unit_interval_raises(model, coverage):
    with pytest.raises(InputError, match="coverage"):
        model.predict_interval(X_TEST, coverage)


def test_out_of_range_value_or_date_gets_a_warning():
    x, day = np.random.default_rng(0).uniform(0, 100, (2, 500))
    start = pd.Timestamp("2020-01-01")
    model = fit_model(
        pd.DataFrame({"x": x, "day": start + pd.to_timedelta(day.round(), "D")}), x + day
    )
    new = pd.DataFrame({"x": [105, 170, 50], "day": start + pd.to_timedelta([105, 50, 900], "D")})
    near, far, late = model.answer(new)["warning"]
    assert near == "" and far.startswith("x: ") and late == "day: far outside the training range"


def test_contaminated_table_masks_out_of_range_values():
    rng = np.random.default_rng(0)
    features = rng.lognormal(0, 0.5, (3000, 2))
    y = features.sum(axis=1) + rng.normal(0, 0.1, 3000)
    features[rng.random(3000) < 0.04, 1] *= -100
    answers = fit_model(features, y).answer([[1, -20]])
    assert "not used" in answers["warning"][0] and answers["prediction"][0] > 1.5


def test_rare_informative_missing_values_are_not_imputed():
    features, y, _ = make_linear_data(2000)
    is_missing = features.index < 20
    model = fit_model(
        features.assign(d=features["a"].round(1).mask(is_missing)), y + 10 * is_missing
    )
    assert np.mean(model.predict(X_TEST.assign(d=np.nan)) - TEST_MEAN) == pytest.approx(10, abs=3)


def test_target_column_in_X_is_not_a_feature():
    table = X.assign(price=Y)
    assert list(fit_model(table, table["price"]).feature_names_in_) == list(X)
