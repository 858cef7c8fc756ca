import csv
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, roc_auc_score

from steadynet import InputError, audit, read
from steadynet.tables.faults import plant_cells
from steadynet.tables.generated import houses

SCALE_ERRORS = {
    (10, "price"): (100, "factor of 100 too large"),
    (11, "area_m2"): (10, "factor of 10 too large"),
    (12, "heating_kwh"): (0.1, "factor of 10 too small"),
    (13, "year_built"): (-1, "sign"),
}


def get_invalid_findings(result):
    return result.findings[result.findings["kind"].isin(["code", "error"])]


def get_finding(result, row, column):
    return result.findings.set_index(["row", "column"]).loc[[(row, column)]].iloc[0]


@pytest.fixture(scope="module")
def sales():
    return houses(1500).astype({"heating_kwh": float})


@pytest.fixture(scope="module")
def corrupted_sales(sales):
    table = sales.copy()
    for cell, (factor, _) in SCALE_ERRORS.items():
        table.loc[cell] *= factor
    table.loc[20:29, "plot_m2"] = -999
    table.loc[30, "district"] = "Rivreside"
    table.loc[31, "sold"] = pd.Timestamp("2202-03-04")
    return table


@pytest.fixture(scope="module")
def result(corrupted_sales):
    return audit(corrupted_sales, "price")


@pytest.mark.parametrize("cell", SCALE_ERRORS)
def test_scale_error_is_reported_with_its_factor_and_no_other_cell_in_row(sales, result, cell):
    finding = get_finding(result, *cell)
    assert finding["kind"] == "error" and SCALE_ERRORS[cell][1] in finding["reason"]
    assert finding["expected"] == pytest.approx(sales.loc[cell], rel=0.4)
    assert (get_invalid_findings(result)["row"] == cell[0]).sum() == 1


def test_sentinels_misspellings_and_dates_have_expected_values(sales, result):
    sentinel_findings = result.findings[result.findings["kind"] == "code"]
    assert sentinel_findings["row"].tolist() == list(range(20, 30))
    assert set(sentinel_findings["value"]) == {-999}
    relative_errors = sentinel_findings["expected"] / sales["plot_m2"][20:30].to_numpy() - 1
    assert relative_errors.abs().median() < 0.3
    assert get_finding(result, 30, "district")["expected"] == "Riverside"
    assert "2202-03-04 is too late" in get_finding(result, 31, "sold")["reason"]


def test_cell_scores_cover_numeric_columns_and_sentinels_have_max_score(corrupted_sales, result):
    numeric = corrupted_sales.select_dtypes("number")
    assert_frame_equal(result.cell_scores.isna(), numeric.isna())
    is_max_score = result.cell_scores == result.cell_scores.max(axis=None)
    assert_frame_equal(is_max_score, numeric == -999)


def test_cleaned_removes_exactly_the_invalid_cells_from_a_copy(corrupted_sales, result):
    is_removed = result.cleaned().isna() & corrupted_sales.notna()
    reported_cells = set(
        get_invalid_findings(result)[["row", "column"]].itertuples(index=False, name=None)
    )
    assert set(is_removed.stack().loc[lambda cells: cells].index) == reported_cells
    invalid_counts = result.columns.set_index("column")[["code", "error"]].sum(axis=1)
    assert invalid_counts.equals(is_removed.sum())
    assert_frame_equal(result.table, corrupted_sales)


def test_input_is_unmodified_and_result_is_independent_of_n_jobs(corrupted_sales, result):
    table = corrupted_sales.copy()
    assert_frame_equal(audit(table, "price", n_jobs=1).findings, result.findings)
    assert_frame_equal(table, corrupted_sales)
    array = np.array([[1.0, 2], [-999, 3], [2, 4], [-999, 5], [3, np.inf], [2, 3]])
    assert len(audit(array).findings) == 3 and array[1, 0] == -999 and np.isinf(array[4, 1])


def test_result_supports_repr_html_json_and_pickle(result):
    assert repr(result).count("-999 looks like a code") == 1
    assert 'The target "price" looks wrong' in result._repr_html_().replace("&quot;", '"')
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert len(document["findings"]) == len(result.findings)
    assert pickle.loads(pickle.dumps(result)).row_scores.equals(result.row_scores)


def test_precision_and_recall_on_injected_errors(sales):
    table, corruption_mask = plant_cells(sales, 0.03, seed=0)
    result = audit(table, "price")
    is_true_positive = [
        corruption_mask.loc[*cell]
        for cell in get_invalid_findings(result)[["row", "column"]].itertuples(False)
    ]
    assert np.mean(is_true_positive) >= 0.85
    assert sum(is_true_positive) >= corruption_mask.to_numpy().sum() / 2
    scores = result.cell_scores.fillna(0)
    y_true = corruption_mask[scores.columns].to_numpy().ravel()
    assert average_precision_score(y_true, scores.to_numpy().ravel()) > 0.75
    assert roc_auc_score(corruption_mask.any(axis=1), result.row_scores) > 0.85


@pytest.mark.parametrize("shape", ["normal", "lognormal", "counts", "mostly zero", "flags"])
def test_false_positive_rate_on_clean_table_is_low(shape):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(1000, 5)) + rng.normal(size=(1000, 1))
    table = {
        "normal": latent,
        "lognormal": np.exp(latent),
        "counts": rng.poisson(np.exp(latent / 2)),
        "mostly zero": np.exp(latent) * (rng.random(latent.shape) < 0.1),
        "flags": (rng.random(latent.shape) < [0.5, 0.2, 0.05, 0.01, 0.003]) * [1, 1, 1, 2, 1],
    }[shape]
    assert len(get_invalid_findings(audit(table))) < 0.001 * table.size


def test_gaussian_noise_has_no_findings():
    result = audit(np.random.default_rng(1).normal(size=(800, 4)), 3)
    assert result.findings.empty
    assert result.conclusions == ["Nothing found in 800 rows and 4 columns."]


def test_valid_extremes_are_kept_and_censoring_is_reported_once(sales):
    cap = sales["heating_kwh"].quantile(0.95)
    table = sales.assign(heating_kwh=sales["heating_kwh"].clip(upper=cap))
    result = audit(table, "price")
    capped_findings = result.findings[result.findings["kind"] == "capped"]
    assert capped_findings[["column", "value"]].to_numpy().tolist() == [["heating_kwh", cap]]
    cleaned = result.cleaned()
    assert (cleaned["heating_kwh"] == cap).sum() == (table["heating_kwh"] == cap).sum()
    highest_prices = table["price"].nlargest(30).astype(cleaned["price"].dtype)
    assert cleaned["price"].nlargest(30).equals(highest_prices)


def test_conditional_outlier_within_marginal_range_is_detected():
    rng = np.random.default_rng(2)
    temperature = rng.normal(10, 10, 3000)
    humidity = rng.uniform(5, 98, 3000).round()
    dew = temperature + 14 * np.log(humidity / 100) + rng.normal(0, 0.1, 3000)
    weather = pd.DataFrame({"temperature": temperature, "humidity": humidity, "dew": dew}).round(1)
    rows = weather.index[humidity > 40][:10]
    weather.loc[rows, "humidity"] = 0
    errors = get_invalid_findings(audit(weather)).set_index("row")
    errors = errors[errors.index.isin(rows)]
    # In sparse regions, it is ambiguous which of the three inconsistent cells is wrong.
    assert len(errors) >= 8 and set(errors["column"]) == {"humidity"}
    np.testing.assert_allclose(errors["expected"], humidity[errors.index], rtol=0.15)


def test_most_mislabeled_rows_are_detected():
    rng = np.random.default_rng(3)
    labels = rng.integers(0, 3, 900)
    table = pd.DataFrame(rng.normal(4 * labels[:, None], 1, (900, 4)), columns=list("abcd"))
    names = np.array(["ash", "elm", "oak"])
    table["tree"] = names[(labels + (np.arange(900) < 30)) % 3]
    errors = get_invalid_findings(audit(table, "tree")).query("column == 'tree'")
    assert len(errors) > 30 / 2 and (errors["row"] < 30).mean() > 0.9
    assert (errors["expected"] == names[labels[errors["row"]]]).mean() > 0.9


def test_unpredictable_minority_class_is_not_flagged():
    rng = np.random.default_rng(5)
    table = pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("abc"))
    table["holiday"] = np.where(rng.random(2000) < 0.03 + 0.1 * (table["a"] > 1), "yes", "no")
    table["country"] = rng.choice(["Peru", "Chad", "Fiji"], 2000, p=[0.96, 0.03, 0.01])
    assert get_invalid_findings(audit(table, "holiday")).empty


def test_single_isolated_outlier_is_detected_and_zero_inflated_tail_is_kept():
    rng = np.random.default_rng(6)
    table = pd.DataFrame(rng.normal(size=(1000, 3)), columns=list("abc"))
    table["rain"] = rng.lognormal(0, 1.3, 1000) * (rng.random(1000) < 0.1)
    table.loc[5, "a"] = 15
    assert get_invalid_findings(audit(table))[["row", "column"]].to_numpy().tolist() == [[5, "a"]]


def test_values_near_float64_max_are_reported_as_errors():
    sizes = np.r_[1e308, -1e308, np.random.default_rng(7).normal(size=200)]
    assert sorted(get_invalid_findings(audit({"size": sizes}))["value"]) == [-1e308, 1e308]


def test_rare_cluster_with_consistent_cells_has_high_row_scores():
    rng = np.random.default_rng(4)
    table = rng.normal(size=(600, 6))
    table[:20] = 3 + table[:20] / 5
    assert roc_auc_score(np.arange(600) < 20, audit(table).row_scores) > 0.99


def test_reading_adds_line_numbers_and_unreadable_cells_and_export_escapes_formulas(tmp_path):
    sizes = [str(50 + index % 23) for index in range(200)]
    sizes[3] = "=SUM(A1)"
    sizes[5] = sizes[6] = "broken"
    rows = "".join(f"{size},@home\n" for size in sizes)
    (tmp_path / "in.csv").write_text(f"size,=place\n{rows}")
    result = audit(read(tmp_path / "in.csv").take(np.arange(2, 200)))
    assert result.findings[["row", "line", "value", "kind"]].to_numpy().tolist() == [
        [5, 7, "broken", "code"],
        [6, 8, "broken", "code"],
        [3, 5, "=SUM(A1)", "error"],
    ]
    assert result.columns["blank"].tolist() == [0, 0]
    for write_output in (result.write_findings, result.write_cleaned):
        write_output(tmp_path / "out.csv")
        cells = [cell for row in csv.reader((tmp_path / "out.csv").open()) for cell in row]
        assert any(cell[:2] in ("'=", "'@") for cell in cells)
        assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_missing_codes_and_valid_ranges_are_reported_with_duplicate_index():
    table = pd.DataFrame(
        {"age": [30, 0, 41, 130, 35, 52], "town": ["Ayr", "Ayr", "x", "Hull", "Ayr", "Hull"]},
        index=list("aabbcc"),
    )
    result = audit(table, missing_codes={"age": 0, "town": "x"}, valid_ranges={"age": (18, 110)})
    assert result.findings["kind"].tolist() == ["code", "code", "error"]
    assert result.findings["row"].tolist() == ["a", "b", "b"]
    assert np.argwhere(result.cleaned().isna()).tolist() == [[1, 0], [2, 1], [3, 0]]


@pytest.mark.parametrize(
    "table",
    [
        {"a": [1.5], "b": ["x"]},
        {"a": [1.5, 2.5], "b": [3, 3]},
        {"town": ["Ayr", "Hull"] * 20},
        {"note": [f"note number {index}" for index in range(30)]},
        {"blank": [np.nan] * 30},
        {"blank": [None] * 30, "same": 7, "flag": True, "a": np.arange(30) / 7},
        {"huge": np.arange(1, 31) * 1e300, "tiny": np.arange(1, 31) * 1e-300},
        {"wait": pd.to_timedelta(np.arange(30), "s"), "day": pd.date_range("2020", periods=30)},
        pd.DataFrame({("a", "x"): {(0, index): index % 7 for index in range(30)}}),
        pl.DataFrame({"a": [1, None, 3], "b": ["x", None, "y"]}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_table_returns_result_without_errors(table):
    result = audit(table)
    assert get_invalid_findings(result).empty and result.conclusions and repr(result)
    assert np.isfinite(result.row_scores).all() and result.cleaned().equals(result.table)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"a": []}, {}, "0 row"),
        ({"price": [1, 2]}, {"target": "prise"}, "Did you mean 'price'"),
        ({"a": [1, 2], "b": [None, None]}, {"target": "b"}, "'b'.*has no values"),
        ({"a": [1, 2]}, {"random_state": -1}, "random_state"),
    ],
)
def test_invalid_input_raises_descriptive_error(table, options, message):
    with pytest.raises(InputError, match=message):
        audit(table, **options)


def test_zero_that_stands_apart_is_a_sentinel_value_and_zero_count_is_not():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"pressure": rng.normal(72, 11, 600).round(), "children": rng.poisson(1.5, 600)}
    )
    table.loc[:29, "pressure"] = 0
    findings = get_invalid_findings(audit(table, n_jobs=1))
    assert findings["row"].tolist() == list(range(30))
    assert set(findings["column"]) == {"pressure"} and set(findings["kind"]) == {"code"}


def test_errors_are_the_same_for_three_seeds_and_exclude_a_real_tail():
    rng = np.random.default_rng(1)
    table = houses(800).assign(lot=rng.lognormal(6, 1.3, 800).round())
    table.loc[[4, 40, 400], "year_built"] *= 10
    for seed in range(3):
        findings = get_invalid_findings(audit(table, random_state=seed, n_jobs=1))
        assert sorted(findings["row"]) == [4, 40, 400]


def test_gross_error_is_among_the_first_issues_with_its_key():
    table = houses(800)
    table.loc[100:199, "plot_m2"] = -999
    table.loc[7, "price"] = 99_999_999_999
    highlights = audit(table, n_jobs=1).highlights().head(20)
    assert highlights.query("row == 7")["key"].tolist() == [str(table.loc[7, "sale_id"])]
