from pathlib import Path

import pandas as pd
import pytest

HEADER = "code,fee,share,town"


@pytest.fixture
def lines(cli):
    towns = ["Riverside"] * 80
    towns[7] = "Rivreside"
    lines = [
        f'{1000 + index:06},"${1000 + index**3 * 37 % 499:,}.10",{50 + index**3 % 43}%,{town}'
        for index, town in enumerate(towns)
    ]
    lines[3] = '001003,"$1,111.10",970%,Riverside'
    lines[5] = "001005,=1+\x1b[2J,55%,Riverside"
    Path("in.csv").write_text("\n".join([HEADER, *lines]) + "\n")
    return lines


def test_review_and_repair_change_only_the_findings(cli, lines):
    first = cli("audit in.csv --valid-ranges share=0..100 --findings findings.csv")
    assert "line 9 (code 001007), town" in first.stdout and "\x1b" not in first.stdout
    findings = pd.read_csv("findings.csv", dtype=str)
    assert {"970%", "'=1+\x1b[2J", "Rivreside"} <= set(findings["value"])
    findings.loc[findings["value"] == "970%", "decision"] = "97"
    findings.to_csv("findings.csv", index=False)

    document = cli("audit in.csv --decisions findings.csv --repaired out.csv --json").parse_json()
    lines[3] = lines[3].replace("970%", "97%")
    lines[5] = "001005,,55%,Riverside"
    lines[7] = lines[7].replace("Rivreside", "Riverside")
    assert Path("out.csv").read_text().splitlines() == [HEADER, *lines]
    log = pd.read_csv(document["files"]["changes"], dtype=str, keep_default_na=False)
    assert log[["line", "new_value"]].to_numpy().tolist() == [
        ["5", "97%"],
        ["7", ""],
        ["9", "Riverside"],
    ]
    assert [change["action"] for change in document["changes"]] == log["action"].tolist()
    assert sum(issue["count"] for issue in document["issues"]) == len(document["findings"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--repaired in.csv", "is an input"),
        ("--repaired out.xlsx", "out.xlsx"),
        ("--decisions absent.csv --repaired out.csv", "absent.csv"),
        ("--limit 5", "--findings"),
    ],
)
def test_bad_options_write_nothing(cli, lines, options, message):
    result = cli(f"audit in.csv {options}")
    assert result.exit_status != 0 and message in result.stderr
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
