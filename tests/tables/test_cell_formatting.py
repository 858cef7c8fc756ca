import pandas as pd
import pytest

from steadynet import read
from steadynet.tables.copying import replace_cells


def replace_first_cell(tmp_path, cells, value):
    path = tmp_path / "in.csv"
    lines = [f"{index};{cell}\n" for index, cell in enumerate(cells * 4)]
    path.write_text("index;x\n" + "".join(lines))
    replacements = pd.DataFrame({"position": [0], "column": ["x"], "value": [value]})
    return replace_cells(read(path), replacements)["x"][0]


@pytest.mark.parametrize(
    ("cells", "value", "expected"),
    [
        (["7:16 a.m.", "10:30 p.m.", "12:05 p.m."], 25_800.0, "7:10 a.m."),
        (["7:16 AM", "10:30 PM", "9:05 AM"], 45_000.0, "12:30 PM"),
        (["07:16", "22:30", "12:05"], 25_800.0, "07:10"),
        (["1h 30m", "2h 5m", "10h 45m"], 11_400.0, "3h 10m"),
        (["90%", "100%", "5%"], 97.0, "97%"),
        (["$1,137.50", "$20.00", "-$3.25"], -2500.0, "-$2,500.00"),
        (["$1,137.50", "($20.00)", "$3.25"], -7.5, "($7.50)"),
        (["1.250,50", "3,75", "12.000,00"], 4321.5, "4.321,50"),
        (["0.50", "1.25", "2.00"], 0.125, "0.125"),
        (["109 min", "96 min", "88 min"], 1200.0, "1200 min"),
        (["6037.0", "12.0", "7.0"], 15.0, "15.0"),
        (["0.1", "0.25", "3"], 0.1 + 0.2, "0.3"),
        (["10/6/2001", "1/26/2002", "3/2/2002"], pd.Timestamp("2003-02-01"), "2/1/2003"),
        (["31.01.21", "02.11.21", "15.06.21"], pd.Timestamp("2020-03-04"), "04.03.20"),
        (["2021-01-01", "2021-02-02", "2021-03-03"], pd.Timestamp("2020-03-04"), "2020-03-04"),
        (["2021-01-31", "2021-02-02"], pd.Timestamp("2020-03-04 10:30"), "2020-03-04 10:30:00"),
        (
            ["08/27/2021 12:00:00 AM", "09/01/2021 12:00:00 AM"],
            pd.Timestamp("2021-01-02 15:04"),
            "01/02/2021 03:04:00 PM",
        ),
        (
            ["Sep 17, 1999", "Jan 3, 2001", "Dec 25, 2010"],
            pd.Timestamp("2005-04-08"),
            "Apr 8, 2005",
        ),
    ],
)
def test_replacement_is_written_in_the_format_of_its_column(tmp_path, cells, value, expected):
    assert replace_first_cell(tmp_path, cells, value) == expected
