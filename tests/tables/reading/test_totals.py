"""Totals are recognized by their arithmetic, and data rows that resemble them stay."""

import numpy as np
import pandas as pd
import pytest

from steadynet import read, read_table
from steadynet.tables.reading import read_chunks, totals

HEADER = "town,area,price\n"
BODY = "Ayr,40,1037\nHull,43,2074\nRye,46,911\nEly,52,1480\n"
SUMS = "181,5502\n"


@pytest.mark.parametrize(
    "footer",
    [
        f"Total sales,{SUMS}",
        f"Yhteensä,{SUMS}",
        f",{SUMS}",
        "Total,,5502\n",
        "Total,45.25,5502\n",
        'Total,181,"5,502"\n',
        f"Total,{SUMS}Average,45.25,1375.5\nMax,52,2074\n",
        f"Average,45.25,1375.5\nTotal,{SUMS}",
        f"Yhteensä,{SUMS}Keskiarvo,45.25,1375.5\n",
    ],
)
def test_footer_totals_are_skipped(read_content, footer):
    pd.testing.assert_frame_equal(
        read_content(HEADER + BODY + footer).table, read_content(HEADER + BODY).table
    )


def test_total_above_the_rows_is_skipped(read_content):
    assert read_content(f"{HEADER}All towns,{SUMS}{BODY}").line_numbers.tolist() == [3, 4, 5, 6]


@pytest.mark.parametrize("label", ["Subtotal", "Välisumma", ""])
def test_nested_subtotals_are_skipped_across_chunks(write_file, small_chunks, label):
    region = f"{BODY}{label},{SUMS}" * 20 + f"{label},3620,110040\n"
    path = write_file(HEADER + region * 3 + "Kaikki,10860,330120\n")
    assert read(path).table["price"].tolist() == [1037, 2074, 911, 1480] * 60
    assert sum(map(len, read_chunks(path))) == 240


@pytest.mark.parametrize(
    "text",
    [
        HEADER + BODY + "Total,61,1999\n",
        HEADER + BODY + "Average,61,1999\n",
        HEADER + "".join(f"t{index},{37 * index},{1111 * index}\n" for index in range(4)),
        "id,note\n1,x\n2,y\n3,\n",
    ],
)
def test_data_rows_that_resemble_totals_stay(read_content, text):
    assert len(read_content(text)) == text.count("\n") - 1


def test_final_total_of_a_long_file_is_skipped(write_file, small_chunks, monkeypatch):
    monkeypatch.setattr(totals, "_MAX_GROUP_ROWS", 50)
    assert len(read_table(write_file(HEADER + BODY * 200 + ",36200,1100400\n"))) == 800


def test_labelled_total_that_does_not_add_up_is_kept_with_a_note(read_content):
    result = read_content(HEADER + BODY * 2 + "Total,500,20000\n")
    assert len(result) == 9 and "Kept line 10" in result.notes[0]


def test_random_tables_lose_no_row(read_content):
    rng = np.random.default_rng(0)
    for _ in range(40):
        shape = (rng.integers(3, 40), rng.integers(1, 4))
        values = rng.choice(
            [rng.poisson(0.7, shape), rng.normal(0, 30, shape), 9 * rng.pareto(1, shape)]
        )
        table = pd.DataFrame(values.round()).add_prefix("x")
        assert len(read_content(table.to_csv(index=False))) == len(table)
