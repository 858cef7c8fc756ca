"""Valid but unusual values are at most "rare"."""

import numpy as np
import pandas as pd
import pytest

from steadynet import audit
from steadynet.auditing.thresholds import (
    ColumnPredictions,
    classify_categorical_cells,
    classify_numeric_cells,
)


def make_mileage_table(other_unit):
    rng = np.random.default_rng(0)
    mileage = [f"{value:.1f} kmpl" for value in rng.normal(20, 3, 300)]
    mileage[:4] = [f"{value} {other_unit}" for value in (17.3, 26.2, 26.6, 20.9)]
    return pd.DataFrame({"mileage": mileage, "weight": rng.normal(1200, 90, 300).round()})


def test_recurring_other_unit_is_rare_and_is_not_blanked(tmp_path):
    table = make_mileage_table("km/kg")
    table.to_csv(tmp_path / "cars.csv", index=False)
    for source in table, tmp_path / "cars.csv":
        result = audit(source, n_jobs=1)
        findings = result.findings[result.findings["issue"].str.contains("km/kg")]
        assert findings["kind"].tolist() == ["rare"] * 4
        assert "error" not in set(result.findings["kind"])
        assert result.repaired()["mileage"][0] == result.cleaned()["mileage"][0] == "17.3 km/kg"


def test_unreadable_cell_keeps_its_text_unless_it_is_an_error(tmp_path):
    table = make_mileage_table("km/kg").astype(object)
    table.loc[9, ["mileage", "weight"]] = ["ask", "heavy"]
    table.to_csv(tmp_path / "cars.csv", index=False)
    result = audit(tmp_path / "cars.csv", roles={"weight": "ignored"}, n_jobs=1)
    repaired = result.repaired()
    assert pd.isna(repaired.loc[9, "mileage"]) and repaired.loc[9, "weight"] == "heavy"
    assert repaired[10:].astype(float).equals(result.table[10:])


def test_recurring_misspelled_unit_is_an_error():
    findings = audit(make_mileage_table("kmxl"), n_jobs=1).findings
    assert sorted(findings.loc[findings["kind"] == "error", "row"]) == [0, 1, 2, 3]


def test_extreme_quotients_are_no_errors_but_a_sentinel_value_is():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 12)) / rng.normal(size=(1500, 12)))
    table.iloc[5, 0] = -999_999_999
    findings = audit(table, n_jobs=1).findings
    assert findings.loc[findings["kind"].isin(["error", "code"]), "row"].tolist() == [5]


@pytest.mark.parametrize(("is_target", "expected_count"), [(False, 0), (True, 40)])
def test_overlap_of_categories_is_no_label_noise_in_an_input(is_target, expected_count):
    labels = np.repeat([0, 1], 2000)
    positions = np.tile(np.arange(2000), 2)
    predicted = (labels ^ (positions < 150)).astype(float)
    zeros = np.zeros(len(labels))
    column = ColumnPredictions(
        labels, 3.0 * (positions < 20), zeros, zeros, zeros, *[predicted] * 3, is_target
    )
    assert classify_categorical_cells(column).is_error.sum() == expected_count


@pytest.mark.parametrize(("n_flips", "expected_count"), [(4, 0), (20, 40)])
def test_label_noise_must_exceed_the_null_flip_rate(n_flips, expected_count):
    labels = np.repeat([0, 1], 2000)
    is_flipped = np.tile(np.arange(2000) < n_flips, 2)
    predicted = (labels ^ is_flipped).astype(float)
    zeros = np.zeros(len(labels))
    column = ColumnPredictions(
        labels, 3.0 * is_flipped, zeros, zeros, zeros, predicted, predicted, predicted
    )
    assert classify_categorical_cells(column).is_error.sum() == expected_count


@pytest.mark.parametrize(("word", "kind"), [("Orthopaedic", "rare"), ("Orthopedci", "error")])
def test_regional_spelling_is_no_error(word, kind):
    names = [f"Orthopedic clinic {index}" for index in range(60)] + [f"{word} clinic 60"]
    findings = audit(pd.DataFrame({"name": names}), n_jobs=1).findings
    assert findings.loc[findings["detector"] == "spelling", "kind"].tolist() == [kind]


@pytest.mark.parametrize(("correction", "is_error"), [(-190.0, False), (19.0, True)])
def test_positive_column_gets_no_negative_correction(correction, is_error):
    values = np.r_[190.0, np.arange(1.0, 30.0)]
    is_flagged = values == 190
    corrected = np.where(is_flagged, correction, np.nan)
    expected = np.full(len(values), 15.0)
    column = ColumnPredictions(
        values, 5.0 * is_flagged, 0.99 * is_flagged, 0, corrected, expected, 0.0, 40.0
    )
    assert classify_numeric_cells(column).is_error[0] == is_error
