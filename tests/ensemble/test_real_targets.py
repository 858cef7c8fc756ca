"""Real extreme targets are kept, proven errors are corrected, and repeats do not leak."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from steadynet import InputError, SteadyClassifier, SteadyRegressor, audit, load, save
from steadynet.ensemble.calibration import apply_temperature, compute_balancing_factors
from steadynet.tables.generated import houses


def make_regressor(**options):
    return SteadyRegressor(effort="fast", n_jobs=1, **options)


def compute_coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


def make_visits(n_subjects, n_visits, seed, jitter=0.03):
    """Return features, a target with a subject effect, and the subject of each row."""
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(n_subjects), n_visits)
    features = rng.normal(size=(n_subjects, 6))[subjects]
    y = 2 * features[:, 0] + rng.normal(size=n_subjects)[subjects]
    features += jitter * rng.normal(size=features.shape)
    y += jitter * rng.normal(size=len(y))
    return pd.DataFrame(features, columns=list("abcdef")), y, subjects


def test_total_losses_count_toward_the_predicted_total():
    rng = np.random.default_rng(0)
    values = rng.lognormal(9, 0.5, 3000)
    loss_ratios = np.where(rng.random(3000) < 0.04, 1, rng.lognormal(-3, 0.4, 3000))
    claims = (values * loss_ratios).round()
    model = make_regressor().fit(values[:, None], claims)
    assert model.predict(values[:, None]).sum() == pytest.approx(claims.sum(), rel=0.02)
    assert model.distrusted_rows_.empty
    assert not model.flag_targets(values[:, None], claims).any()


@pytest.mark.parametrize(("value", "base"), [(0, 4000), (999, 40)])
def test_a_sentinel_like_target_that_a_category_predicts_is_real(value, base):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"kind": rng.choice(list("abcdefgh"), 600), "size": rng.random(600)})
    is_special = (table["kind"] == "c").to_numpy()
    y = np.where(is_special, value, base * (1 + 0.1 * table["size"])).round(1)
    model = make_regressor().fit(table, y)
    assert model.predict(table[is_special]).mean() == pytest.approx(value, abs=0.05 * np.ptp(y))
    assert model.distrusted_rows_.empty and not model.flag_targets(table, y).any()


def test_prices_in_cents_are_corrected_unless_the_target_is_trusted(tmp_path):
    table = houses(800).drop(columns="sale_id")
    test_table = houses(500, seed=1)
    clean_score = make_regressor().fit(table, "price").score(test_table, "price")
    is_error = table.index % 5 == 0
    table.loc[is_error, "price"] *= 100
    model = make_regressor().fit(table, "price")
    assert model.score(test_table, "price") == pytest.approx(clean_score, abs=0.005)
    assert model.distrusted_rows_.equals(table.index[is_error])
    save(model, tmp_path / "model.steady")
    assert (load(tmp_path / "model.steady").flag_targets(table, "price") == is_error).all()
    assert make_regressor(trusted_columns=["price"]).fit(table, "price").distrusted_rows_.empty


def test_a_unit_conversion_in_a_fifth_of_round_prices_costs_under_3_percent():
    table = houses(2000).drop(columns="sale_id")
    table["price"] = table["price"].round(-3).astype(float)
    test_table = houses(2000, seed=1)
    clean_score = make_regressor().fit(table, "price").score(test_table, "price")
    table.loc[table.index % 5 == 0, "price"] *= 2.2
    score = make_regressor().fit(table, "price").score(test_table, "price")
    assert np.sqrt((1 - score) / (1 - clean_score)) < 1.03


def test_scale_errors_at_the_cap_of_a_censored_target_are_not_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = np.minimum(rng.lognormal(0.6 + 0.5 * X[:, 0], 0.3).round(3), 5.00001)
    recorded = np.where(rng.random(3000) < 0.2, (10 * y).round(3), y)
    assert make_regressor().fit(X, recorded).predict(X).max() < 6


@pytest.mark.parametrize("has_errors", [False, True])
def test_sentinel_values_are_evidence_of_other_errors_but_no_proof(has_errors):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = rng.gamma(0.6, 12 * np.exp(0.3 * X[:, 0])).round(1)
    kinds = rng.integers(80, size=4000)
    recorded = np.where(kinds == 0, 9999, y)
    if has_errors:
        recorded = np.select([kinds == 1, kinds == 2], [100 * y, -y], recorded)
    mean = make_regressor().fit(X, recorded).predict(X).mean()
    # The errors double the mean. Those of small values stay within the column's range.
    assert mean == pytest.approx(y.mean(), rel=0.4 if has_errors else 0.03)


def test_audit_finds_a_scale_error_in_30_percent_of_the_targets():
    table = houses(600)
    is_error = table.index % 10 < 3
    table.loc[is_error, "price"] *= 100
    findings = audit(table, target="price", n_jobs=1).findings
    errors = findings[(findings["column"] == "price") & (findings["kind"] == "error")]
    assert set(errors["row"]) == set(table.index[is_error])


def test_an_unpredictable_rare_class_keeps_its_probability():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(2000, 3))
    labels = np.where(rng.random(2000) < 0.03, 2, X[:, 0] > 0)
    model = SteadyClassifier(effort="fast", n_jobs=1).fit(X, labels)
    assert model.predict_proba(X)[:, 2].mean() == pytest.approx(np.mean(labels == 2), rel=0.25)
    assert model.distrusted_rows_.empty


@pytest.mark.parametrize("inverse_temperature", [0.8, 1.25])
def test_temperature_keeps_the_mean_probability_of_a_rare_class(inverse_temperature):
    probabilities = np.random.default_rng(0).dirichlet([3, 3, 0.2], 1000)
    weighted = apply_temperature(probabilities, inverse_temperature)
    weighted *= compute_balancing_factors(probabilities, inverse_temperature, np.ones(1000))
    balanced = weighted / weighted.sum(axis=1, keepdims=True)
    assert_allclose(balanced.mean(axis=0), probabilities.mean(axis=0), rtol=0.01)


def test_an_oversampled_class_is_no_noise_and_is_not_memorized():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(2000, 4))
    labels = rng.random(2000) < 0.1
    rows = np.repeat(np.arange(1000), np.where(labels[:1000], 9, 1))
    model = SteadyClassifier(effort="fast", n_jobs=1).fit(X[rows], labels[rows])
    assert model.label_noise_ == 0
    assert (model.answer(X[1000:])["warning"] != "").mean() < 0.02
    assert model.predict_proba(X[1000:])[:, 1].mean() == pytest.approx(0.5, abs=0.1)


def test_repeating_every_row_changes_nothing():
    X, y, _ = make_visits(300, 1, seed=0)
    rows = np.repeat(np.arange(300), 5)
    expected = make_regressor().fit(X, y).predict_interval(X)
    assert_allclose(make_regressor().fit(X.iloc[rows], y[rows]).predict_interval(X), expected)


def test_intervals_cover_new_subjects_without_groups():
    X, y, _ = make_visits(300, 5, seed=0)
    X_test, y_test, _ = make_visits(1000, 1, seed=1)
    model = make_regressor().fit(X, y)
    assert compute_coverage(model, X_test, y_test) > 0.85
    assert np.std(model.predict(X_test) - y_test) < 1.15


def test_groups_and_weights_may_name_columns():
    # With this jitter, the subjects cannot be inferred from the features.
    X, y, subjects = make_visits(200, 8, seed=0, jitter=0.3)
    weights = 1 + subjects % 3
    model = make_regressor().fit(X.assign(id=subjects, w=weights), y, "w", groups="id")
    assert list(model.feature_names_in_) == list(X)
    assert_allclose(model.predict(X), make_regressor().fit(X, y, weights, subjects).predict(X))
    assert compute_coverage(model, *make_visits(1000, 1, seed=1, jitter=0.3)[:2]) > 0.85


def test_time_calibrates_on_the_latest_rows():
    rng = np.random.default_rng(4)
    table = pd.DataFrame({"day": np.arange(1200), "x": rng.normal(size=1200)})
    y = table["x"] + np.repeat(rng.normal(0, 1, 60), 20) + rng.normal(0, 0.1, 1200)
    model = make_regressor().fit(table[:900], y[:900], time="day")
    assert "day" in model.feature_names_in_
    # The level of a new period has a standard deviation of 1, which a random split does not see.
    lower, upper = model.predict_interval(table[900:920]).T
    assert np.mean(upper - lower) > 2
    lower, upper = make_regressor().fit(table[:900], y[:900]).predict_interval(table[880:900]).T
    assert np.mean(upper - lower) < 2


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"trusted_columns": ["typo"]}, {}, "typo"),
        ({}, {"groups": "typo"}, "typo"),
        ({}, {"groups": [1] * 20}, "groups has the same value"),
        ({}, {"groups": [1, 2]}, "groups should be a 1d array of 20"),
        ({}, {"time": [1] * 20}, "time needs at least two"),
    ],
)
def test_invalid_arguments_are_named(options, arguments, message):
    X, y, _ = make_visits(20, 1, seed=0)
    with pytest.raises(InputError, match=message):
        make_regressor(**options).fit(X, y, **arguments)
