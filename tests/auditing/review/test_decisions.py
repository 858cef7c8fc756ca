import csv
import warnings
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from steadynet import InputError, audit, read
from steadynet.exceptions import StaleDecisionWarning

ROW_COUNT = 90
SENTINEL_ROWS = list(range(10, 18))
RANGE_ROWS = [3, 40]
MISSPELLED_ROWS = [30, 60]


def make_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "order_id": [f"A-{number}" for number in range(1000, 1000 + ROW_COUNT)],
            "weight": rng.uniform(20, 60, ROW_COUNT).round(2),
            "age": rng.integers(20, 70, ROW_COUNT),
            "town": "Riverside",
        }
    )
    table.loc[1::5, "town"] = "Mill End"
    table.loc[SENTINEL_ROWS, "age"] = -999
    table.loc[RANGE_ROWS, "weight"] = [312.5, 4.25]
    table.loc[MISSPELLED_ROWS, "town"] = "Rivreside"
    return table


def run_audit(table, decisions=None):
    return audit(table, decisions=decisions, valid_ranges={"weight": (10, 100)}, n_jobs=1)


def get_bad_rows(result, column):
    findings = result.findings
    is_selected = findings["kind"].isin(["code", "error"]) & (findings["column"] == column)
    return sorted(findings["row"][is_selected])


def mark(findings, decisions):
    cells = zip(findings["row"], findings["column"], strict=True)
    return findings.assign(decision=[decisions.get(cell) for cell in cells])


@pytest.fixture(scope="module")
def table():
    return make_table()


@pytest.fixture(scope="module")
def result(table):
    return run_audit(table)


def test_repaired_corrects_or_blanks_and_logs_each_change(table, result):
    expected = table.astype({"age": float})
    expected.loc[SENTINEL_ROWS, "age"] = np.nan
    expected.loc[RANGE_ROWS, "weight"] = np.nan
    expected.loc[MISSPELLED_ROWS, "town"] = "Riverside"
    pd.testing.assert_frame_equal(result.repaired(), expected)
    changes = result.changes.set_index("row")
    assert changes.index.tolist() == sorted(SENTINEL_ROWS + RANGE_ROWS + MISSPELLED_ROWS)
    fields = ["key", "old_value", "new_value", "action"]
    assert changes.loc[30, fields].tolist() == ["A-1030", "Rivreside", "Riverside", "corrected"]
    assert changes.loc[3, "action"] == "blanked"


def test_each_action_holds_for_its_cell(table, result):
    decisions = {
        (3, "weight"): "31.25",
        (40, "weight"): " Reject ",
        (10, "age"): "reject",
        (30, "town"): "blank",
        (60, "town"): "accept",
    }
    reviewed = run_audit(table, mark(result.to_review(), decisions))
    repaired = reviewed.repaired()
    assert repaired.loc[RANGE_ROWS, "weight"].tolist() == [31.25, 4.25]
    assert repaired.loc[MISSPELLED_ROWS, "town"].fillna("").tolist() == ["", "Riverside"]
    assert get_bad_rows(reviewed, "age") == SENTINEL_ROWS[1:]
    assert sorted(reviewed.withdrawn["row"]) == [10, 40]
    assert reviewed.cell_scores.loc[10, "age"] == 0
    assert reviewed.columns.set_index("column").loc["age", "code"] == 7


def test_decision_holds_for_a_cell_without_a_finding(table):
    decisions = pd.DataFrame(
        {"key": ["A-1005", "A-1006"], "column": "age", "decision": [44, "blank"]}
    )
    ages = run_audit(table, decisions).repaired()["age"]
    assert ages[5] == 44 and np.isnan(ages[6])


def test_three_rejections_withdraw_the_issue_and_no_other(table, result):
    decisions = dict.fromkeys([(10, "age"), (12, "age"), (14, "age")], "reject")
    reviewed = run_audit(table, mark(result.findings, decisions))
    assert get_bad_rows(reviewed, "age") == []
    assert get_bad_rows(reviewed, "weight") == RANGE_ROWS
    assert sorted(reviewed.withdrawn["row"]) == SENTINEL_ROWS
    assert "3 rejected. Of the findings like them, 5 are withdrawn" in reviewed.conclusions[-1]


@pytest.mark.parametrize(
    ("decision", "expected"), [("reject", "Rivreside"), ("Riviera", "Riviera")]
)
def test_decision_on_a_spelling_covers_its_other_occurrences(table, result, decision, expected):
    reviewed = run_audit(table, mark(result.to_review(), {(30, "town"): decision}))
    assert reviewed.repaired().loc[MISSPELLED_ROWS, "town"].tolist() == [expected] * 2


@pytest.mark.parametrize("has_key", [True, False])
def test_decisions_survive_sorting_and_appended_rows(table, has_key):
    table = table if has_key else table.drop(columns="order_id")
    decisions = mark(run_audit(table).to_review(), {(11, "age"): "reject", (12, "age"): "33"})
    new_rows = table[50:55].assign(age=[25.5, 31, np.nan, 40, 52])
    changed = pd.concat([table, new_rows.set_axis(range(100, 105))]).sort_values("weight")
    if has_key:
        changed["order_id"] = [f"A-{1000 + label}" for label in changed.index]
        changed.loc[12, "town"] = "Mill End"
    ages = run_audit(changed.reset_index(drop=True), decisions).repaired()["age"]
    assert ages.set_axis(changed.index)[[10, 11, 12]].fillna(0).tolist() == [0, -999, 33]


def write_marked_file(tmp_path, table, decisions):
    table.to_csv(tmp_path / "in.csv", index=False)
    reading = read(tmp_path / "in.csv")
    run_audit(reading).write_findings(tmp_path / "findings.csv")
    lines = mark(pd.read_csv(tmp_path / "findings.csv", dtype={"value": str}), decisions)
    lines.to_csv(tmp_path / "findings.csv", index=False)
    return reading, lines


@pytest.mark.parametrize("file_name", ["german.csv", "marked.xlsx"])
def test_file_saved_by_a_spreadsheet(tmp_path, table, file_name):
    table = table.assign(order_id=[f"{7 * number:07}" for number in range(ROW_COUNT)])
    reading, lines = write_marked_file(tmp_path, table, {(40, "weight"): "reject"})
    reading.table.loc[40, "age"] += 1  # Only the key can identify the row now.
    workbook = openpyxl.Workbook()
    workbook.active.append(list(lines))
    lines.loc[lines["row"] == 3, "decision"] = "31.25"
    for line in lines[::-1].astype(object).where(lines.notna(), None).itertuples(index=False):
        numbers = pd.to_numeric(pd.Series(line, dtype=object), errors="coerce")
        workbook.active.append(
            numbers.astype(object).fillna(pd.Series(line, dtype=object)).tolist()
        )
    workbook.save(tmp_path / "marked.xlsx")
    with open(tmp_path / "german.csv", "w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [f"{cell:g}".replace(".", ",") if isinstance(cell, float) else cell for cell in row]
            for row in workbook.active.values
        )
    with warnings.catch_warnings(action="error", category=StaleDecisionWarning):
        repaired = run_audit(reading, tmp_path / file_name).repaired()
    assert repaired.loc[RANGE_ROWS, "weight"].tolist() == [31.25, 4.25]


@pytest.mark.parametrize(
    ("cell", "decision"),
    [((3, "weight"), "heavy"), ((30, "town"), "acept"), ((30, "town"), "yes")],
)
def test_malformed_decision_names_its_line(tmp_path, table, cell, decision):
    reading, lines = write_marked_file(tmp_path, table, {cell: decision})
    line_number = lines["decision"].first_valid_index() + 2
    with pytest.raises(InputError, match=f"findings.csv, line {line_number}: '{decision}'"):
        run_audit(reading, tmp_path / "findings.csv")


def test_stale_decisions_name_their_lines_and_the_others_apply(tmp_path, table):
    decisions = dict.fromkeys([(3, "weight"), (40, "weight"), (10, "age")], "reject")
    _, lines = write_marked_file(tmp_path, table, decisions)
    changed = table.drop(index=40)
    changed.loc[3, "weight"] = 500
    with pytest.warns(StaleDecisionWarning) as caught:
        reviewed = run_audit(changed, tmp_path / "findings.csv")
    line_numbers = dict(zip(lines["row"], lines.index + 2, strict=True))
    for text in (str(caught.pop(StaleDecisionWarning).message), " ".join(reviewed.conclusions)):
        assert f"line {line_numbers[3]}: the decision is ignored, because 'weight'" in text
        assert f"line {line_numbers[40]}: the decision is ignored, because the table has no" in text
    assert get_bad_rows(reviewed, "weight") == [3]
    assert 10 not in get_bad_rows(reviewed, "age")


def test_contradicting_decisions_and_wrong_inputs_are_refused(table):
    decisions = pd.DataFrame({"row": 3, "column": "weight", "decision": ["accept", "reject"]})
    with pytest.raises(InputError, match="row 1: it contradicts decisions, row 0"):
        run_audit(table, decisions)
    with pytest.raises(InputError, match="must have the columns 'decision'"):
        run_audit(table, table)
    with pytest.raises(InputError, match="path of a findings file, or a DataFrame; got 3"):
        run_audit(table, 3)


def test_decisions_are_carried_over_and_never_overwritten(tmp_path, table):
    decisions = {(10, "age"): "reject", (3, "weight"): "31.25"}
    reading, _ = write_marked_file(tmp_path, table, decisions)
    with pytest.raises(InputError, match="holds 2 decisions"):
        run_audit(reading).write_findings(tmp_path / "findings.csv")
    first = run_audit(reading, tmp_path / "findings.csv")
    with pytest.raises(InputError, match="is an input"):
        first.write_findings(tmp_path / "in.csv")
    first.write_findings(tmp_path / "second.csv", limit=4)
    assert pd.read_csv(tmp_path / "second.csv")["decision"].notna().tolist() == [0] * 4 + [1] * 2
    second = run_audit(reading, tmp_path / "second.csv")
    pd.testing.assert_frame_equal(second.repaired(), first.repaired())


def test_first_findings_to_review_cover_every_issue(result):
    assert set(result.to_review(7)["issue"]) == set(result.issues["issue"])


def test_gross_error_is_the_first_issue_in_every_view(table):
    table = table.rename(columns={"weight": "<b>salary</b>"})
    table.loc[5, "<b>salary</b>"] = 99_999_999_999
    result = audit(table, valid_ranges={"<b>salary</b>": (0, 1000)}, n_jobs=1)
    assert "salary" in result.issues["issue"][0]
    assert result.issues["count"].sum() == len(result.findings)
    assert "row 5 (order_id A-1005)" in repr(result)
    assert "&lt;b&gt;salary" in result._repr_html_() and "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("keys", "saved_key"),
    [
        (pd.date_range("2021-01-01", periods=ROW_COUNT).strftime("%m/%d/%Y"), "02/01/2021"),
        ([str(10**18 + 7 * number) for number in range(ROW_COUNT)], "1E+18"),
    ],
    ids=["date", "long integer"],
)
def test_key_rewritten_by_a_spreadsheet_still_finds_its_row(tmp_path, table, keys, saved_key):
    table = table.assign(order_id=keys)
    table.loc[1, "age"] = -999
    reading, lines = write_marked_file(tmp_path, table, {(1, "age"): "reject"})
    lines = lines.assign(key=saved_key, key_column="order_id").drop(columns=["row", "line"])
    assert run_audit(reading, lines).withdrawn["row"].tolist() == [1]


def test_correction_takes_the_type_of_its_column(tmp_path):
    table = pd.DataFrame(
        {
            "zoned": pd.date_range("2021-01-01", periods=6, tz="Europe/Paris"),
            "duration": pd.to_timedelta(range(6), "min"),
            "flag": [False, True] * 3,
            "small": np.arange(6, dtype=np.int8),
            "amount": [Decimal(number) for number in range(6)],
            "town": pd.Categorical(["Bern", "Genf"] * 3),
        }
    )
    texts = ["2020-05-06 10:00", "01:00:00", "TRUE", "300", "2,5", "Zürich"]
    result = audit(
        table, decisions=pd.DataFrame({"row": 2, "column": list(table), "decision": texts})
    )
    expected = [
        pd.Timestamp("2020-05-06 08:00Z"),
        pd.Timedelta(hours=1),
        True,
        300,
        Decimal("2.5"),
        "Zürich",
    ]
    assert result.repaired().loc[2].tolist() == expected
    result.write_findings(tmp_path / "findings.csv")
    assert (tmp_path / "findings.csv").read_bytes().startswith(b"\xef\xbb\xbfrow,")
    assert audit(table, decisions=tmp_path / "findings.csv").repaired().loc[2].tolist() == expected


def test_file_without_findings_holds_no_decisions(tmp_path):
    table = {"age": [31, 38, 40, 35]}
    audit(table).write_findings(tmp_path / "findings.csv")
    result = audit(table, decisions=tmp_path / "findings.csv")
    assert result.decisions.empty and result.findings.empty
