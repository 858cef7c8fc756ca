"""Table detection in text files: dialects, titles, headers, footers and ragged rows."""

import bz2
import csv
import gzip
import io
import lzma
import sys
import warnings
import zipfile

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadynet import InputError, read, read_table
from steadynet.exceptions import DataLossWarning
from steadynet.tables.generated import houses
from steadynet.tables.reading import limits, read_chunks, sources
from steadynet.tables.reading.blocks import Block
from steadynet.tables.reading.containers import delimited
from steadynet.tables.reading.notes import Notes
from steadynet.tables.reading.options import ReadOptions

HEADER = "town,area,price\n"
BODY = "Köln,50.5,1200\nSt Ives,71.25,980\nAyr,64,15300\n"
PLAIN = HEADER + BODY
EXPECTED = {
    "town": ["Köln", "St Ives", "Ayr"],
    "area": [50.5, 71.25, 64],
    "price": [1200, 980, 15300],
}
ALIGNED = """town       area   price
Köln      50.5     1200
St Ives   71.25     980
Ayr       64      15300
"""


def zip_files(**texts):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in texts.items():
            archive.writestr(f"{name}.csv", text)
    return buffer.getvalue()


EQUIVALENT_FILES = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "spaces": PLAIN.replace("St Ives", '"St Ives"').replace(",", " "),
    "aligned": ALIGNED,
    "aligned and ruled": "Sales by town in 2024\n\n"
    + ALIGNED.replace("\n", "\n-------   -----   -----\n", 1)
    + "\n(3 rows)\n",
    "markdown": "```\n"
    + "".join(
        f"| {line.replace(',', ' | ')} |\n"
        for line in (HEADER + "---,--:,---\n" + BODY).splitlines()
    )
    + "```\n",
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "double spaced": PLAIN.replace("\n", "\r\r\n"),
    "no final newline": PLAIN.strip(),
    "padding": PLAIN.replace(",", " ,  ").replace("St Ives", "St\xa0Ives\0"),
    "quotes after spaces": '"town", "area", "price"\n' + BODY.replace("980", ' "980"'),
    "apostrophes": PLAIN.replace("St Ives", "'St Ives'").replace("Ayr", "'Ayr'"),
    "decomposed": PLAIN.replace("ö", "o\u0308"),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "cp1252": PLAIN.encode("cp1252"),
    "utf-16 without bom": PLAIN.encode("utf-16-le"),
    "utf-32 big-endian": ("\ufeff" + PLAIN).encode("utf-32-be"),
    "zip": zip_files(table=PLAIN, readme="Notes"),
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "json lines": pd.DataFrame(EXPECTED).to_json(orient="records", lines=True),
    "json array": pd.DataFrame(EXPECTED).to_json(orient="records", indent=2),
    "unusual sep line": "sep=^\n" + PLAIN.replace(",", "^"),
    "recased second header": PLAIN.replace("Ayr", f"{HEADER.title()}Ayr"),
    "gzip": gzip.compress(PLAIN.encode()),
    "title": "House sales, 2024\n\n" + PLAIN,
    "title with many commas": "Sales in Köln, St Ives, Ayr, and Hull\n" + PLAIN,
    "export metadata": "Exported,2024-01-05,\nRows,3,\nBy,Ann,\n,,\n" + PLAIN,
    "comments": "# town, area and price\n# by hand\n" + PLAIN.replace("Ayr", "# later\nAyr"),
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "group names": "place,house,house\n" + PLAIN,
    "merged names": "town,House,\n,area,price\n" + BODY,
    "units": HEADER + ",m²,€\n" + BODY,
    "no units": HEADER + "-,-,-\n" + BODY,
    "footer": PLAIN + "\nSource: land registry\nFigures are rounded\n",
    "padded footer": PLAIN + ",,\nFigures are rounded,,\n",
    "total": PLAIN + "Total,185.75,17480\n* provisional\n",
    "empty rows": HEADER + "\n,,\n" + BODY.replace("\nAyr", "\n  \n,,\nAyr") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in PLAIN.splitlines()),
    "separator after rows": HEADER + BODY.replace("\n", ",\n"),
    "separator after header": HEADER.replace("\n", ",\n") + BODY,
    "stacked": "North\n" + PLAIN.replace("Ayr", f"\nSouth\n{HEADER}Ayr"),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_files_give_equal_tables(read_content, name):
    assert read_content(EQUIVALENT_FILES[name]).table.to_dict("list") == EXPECTED
    assert (
        read_content(EQUIVALENT_FILES[name], like=read_content(PLAIN)).table.to_dict("list")
        == EXPECTED
    )


def test_generated_table_round_trips_without_notes(read_content):
    table = houses(300)
    result = read_content(table.to_csv(index=False))
    pd.testing.assert_frame_equal(result.table, table.astype({"sold": "M8[us]"}), check_exact=True)
    assert (result.notes, len(result.unreadable)) == ([], 0)


def test_skipped_lines_are_reported_and_line_numbers_are_preserved(read_content):
    result = read_content('Sales\n\ntown,price\nAyr,1\n,\n"St\nIves",2\n\nRye,3\nTotal,6\n')
    assert result.line_numbers.tolist() == [4, 6, 9]
    notes = " ".join(result.notes)
    for expected in ("line 1 above", "empty row on line 5", "from line 6", "averages on line 10"):
        assert expected in notes


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1,2.5,a\n3,4.5,b\n", ["0", "1", "2"], 2),
        ("1,5;2,5\n3,5;4,25\n7,5;1,0\n", ["0", "1"], 3),
        (" 1.5   20\n12.5    3\n", ["0", "1"], 2),
        ("5,,\n1,2,3\n4,5,6\n", ["0", "1", "2"], 3),
        ("1,oops,3,4\n1,2,3,4\n5,6,7,8\n9,1,2,3\n", ["0", "1", "2", "3"], 4),
        ("1990,2001,a\n1985,1999,b\n1970,1975,c\n", ["0", "1", "2"], 3),
        ("red,big\nblue,big\nred,small\n", ["0", "1"], 3),
        ("colour,size\nblue,big\nred,small\n", ["colour", "size"], 2),
        ("land,2019,2020\nPeru,5,6\nChad,7,8\n", ["land", "2019", "2020"], 2),
        ("land,2019\nPeru,5.5\nChad,7.1\n", ["land", "2019"], 2),
        ("0,1,2\n5,6,7.5\n2,2,2\n", ["0", "1", "2"], 2),
        (
            "kind,400,450,500,fat\na,.1,.2,.3,4\nb,.3,.2,.4,5\n",
            ["kind", "400", "450", "500", "fat"],
            2,
        ),
        (",a\n0,5\n1,6\n", ["column_0", "a"], 2),
        ("a,b\nx,1,2\ny,3,4\n", ["column_0", "a", "b"], 2),
        ('a,a, "b\nc" \n1,2,3\n', ["a", "a_2", "b c"], 1),
        ("#,size\n1,5\n2,6\n", ["#", "size"], 2),
        ("# a b\n1 5\n2 6\n", ["a", "b"], 2),
        ("price\n1\n\n3\n\n", ["price"], 3),
        ("sale price\n1.5\n2.5\n", ["sale price"], 2),
        ("price\n1,5\n2,25\n3\n4,75\n", ["price"], 4),
        ("home town\nSt Ives\nAyr\nNew York\nHull\n", ["home town"], 4),
        ("a,b,c\n1,2,3\n", ["a", "b", "c"], 1),
        ("t,a,b\nAyr,tbd,tbd\nRye,1,2\nHull,3,4\n", ["t", "a", "b"], 3),
        ("t,a,b\nAyr,soon,soon\nAyr,1,2\nHull,3,4\n", ["t", "a", "b"], 3),
        ("t,S,S,C,C\nt,x,y,x,y\nAyr,1,2,3,4\nRye,5,6,7,9\n", ["t", "S x", "S y", "C x", "C y"], 2),
        (",S,,C,\nt,x,y,x,y\nAyr,1,2,3,4\nRye,5,6,7,9\n", ["t", "S x", "S y", "C x", "C y"], 2),
        (
            "t,S,,C,\n,2022,2023,2022,2023\nAyr,1,2,3,4\nRye,5,6,7,9\n",
            ["t", "S 2022", "S 2023", "C 2022", "C 2023"],
            2,
        ),
        ("a,b,c\nask,tbd,3\n1,2,3\n4,5,6\n7,8,9\n", ["a", "b", "c"], 4),
        ("id,a,b\nx1,1,2\nx2,3,4\nx3,,\n", ["id", "a", "b"], 3),
        ("kind,a\nTotal,1\nPart,2\nTotal,3\n", ["kind", "a"], 3),
        ("a,kind\n1,x\n2,y\n4,Total\n", ["a", "kind"], 3),
        ("a,b\n1,2\n3,4\n5,6\nask,\n", ["a", "b"], 4),
        ("at,a\n10:30,1\n11:45,2\n12:00,\n", ["at", "a"], 3),
    ],
)
def test_header_and_data_rows_are_detected(read_content, text, names, n_rows):
    table = read_content(text).table
    assert (table.columns.tolist(), len(table)) == (names, n_rows)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("1,2\n3,4\n", {"header": True}, {"1": [3], "2": [4]}),
        ("a,b\nc,d\n", {"header": False}, {"0": ["a", "c"], "1": ["b", "d"]}),
        ("x,y\n1,2\na,b\n3,4\n", {"skip_rows": 2}, {"a": [3], "b": [4]}),
        ("a,b\nx,1\ny,2\n", {"skip_footer": 1}, {"a": ["x"], "b": [1]}),
        ("a,b\nx,1\nTotal,1\n", {"skip_footer": 0}, {"a": ["x", "Total"], "b": [1, 1]}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": [1], "b": [2]}),
        ('a,b\n"x,1\ny",2\n', {"quote": ""}, {"a": ['"x', 'y"'], "b": [1, 2]}),
        ("a,b\nŁódź,1\n".encode("cp1250"), {"encoding": "cp1250"}, {"a": ["Łódź"], "b": [1]}),
    ],
)
def test_options_override_inference(read_content, content, options, expected):
    assert read_content(content, **options).table.to_dict("list") == expected


def test_ragged_rows_do_not_misalign_columns(read_content):
    rows = "1,2,3,a\n" * 10 + "1,2,000,3,a\n1,2 3,4\n1,2\n"
    result = read_content("w,x,y,z\n" + rows)
    assert result.table.iloc[10:].isna().to_numpy().tolist() == [
        [True, True, True, True],
        [False, True, True, True],
        [False, False, True, True],
    ]
    assert result.unreadable["text"].tolist() == ["1", "2", "000", "3 a", "2 3", "4"]
    assert "line 12" in result.notes[0] and "lines 13, 14" in result.notes[1]


@pytest.mark.parametrize("last_row", ["d,4\n", '"d",4\n'])
def test_unclosed_quote_does_not_consume_later_rows(read_content, last_row):
    result = read_content('name,size\na,1\n"b,2\nc,3\n' + last_row)
    assert result.table["size"].tolist() == [1, 2, 3, 4]
    assert "line 3" in result.notes[0]


def test_fixed_width_table_supports_empty_cells(read_content):
    table = read_content("a     b    c\n1.5   20   3\n2.5        4\n      40   5\n").table
    assert table.fillna(0).to_numpy().tolist() == [[1.5, 20, 3], [2.5, 0, 4], [0, 40, 5]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("£12 a m²", "cp1252"),
        ("Málaga España", "cp1252"),
        ("Kraków Wrocław", "cp1250"),
        ("Москва Київ", "cp1251"),
        ("北京 上海", "gbk"),
        ("東京 大阪", "shift_jis"),
        ("서울 부산", "cp949"),
    ],
)
def test_encoding_is_detected_from_a_late_cell(read_content, text, encoding):
    content = "town,size\n" + "Hull,1\n" * 40_000 + f"{text},2\n"
    assert read_content(content.encode(encoding)).table["town"].iloc[-1] == text


@pytest.mark.parametrize("encoding", ["koi8-r", "utf-8"])
def test_training_encoding_is_reused_unless_the_file_is_unicode(read_content, encoding):
    training = read_content("a,b\nПдж,1\n".encode("koi8-r"), encoding="koi8-r")
    assert read_content("a,b\nЯя,1\n".encode(encoding), like=training).table["a"][0] == "Яя"


def test_escaped_quote_leaves_other_backslashes(read_content):
    table = read_content('path,size\nC:\\tmp,1\n"a \\"b, c\\" d",2\n"D:\\",3\n').table
    assert table["path"].tolist() == ["C:\\tmp", 'a "b, c" d', "D:\\"]


def test_json_after_a_comment_is_not_read_as_csv(read_content):
    for first_line in ("// exported", "# exported", "```jsonl"):
        with pytest.raises(InputError, match="Line 1 is not valid JSON"):
            read_content(first_line + '\n{"a":1,"b":2}\n{"a":3,"b":4}\n')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a":{"0":1,"1":2},"b":{"0":3,"1":4}}', "one JSON object that holds a table"),
        ('{"a":[1,2],"b":[3,4]}', "one JSON object that holds a table"),
        ('{"count":2,"data":[{"a":1},{"a":2}]}', "one JSON object that holds a table"),
        ('["a","b"]\n[1,2]\n[3,4]\n', "line 1 must be a JSON object"),
        ("[[1,2],\n[3,4]]", "line 1 must be a JSON object"),
        ("%PDF-1.4\n1 0 obj\nendobj\n", "is not CSV"),
        ("t.csv".ljust(257, "\0") + "ustar\0\na,b\n1,2\n", "is not CSV"),
    ],
)
def test_other_layouts_are_refused_instead_of_misread(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


def test_json_keys_are_united_and_numbers_are_exact(read_content):
    result = read_content(
        '{"a": 1.234, "b": "1,5"}\n\n{"a": 2, "c": {"d": 9007199254740993}}\n'
        '{"c": {"d": 9007199254740995}}\n'
    )
    assert result.table.fillna({"a": 0, "b": 0, "c.d": ""}).to_dict("list") == {
        "a": [1.234, 2, 0],
        "b": [1.5, 0, 0],
        "c.d": ["", "9007199254740993", "9007199254740995"],
    }
    assert result.line_numbers.tolist() == [1, 3, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,note\n1,5,x\n2,6,\n3,1,250,\n4,8,\n", "surplus separator on line 4"),
        ("a,b\n1,5\n2,ask\n4,7\n9,ask\n" + "1,2\n" * 9, r"2 in 'b' \('ask' on line 3\)"),
        ("a,b\n1,\n2,\n", "empty column 'b'"),
        ("Title\n\na,b\n1,2\n", "line 1 above"),
    ],
)
@pytest.mark.parametrize("reader", [read_table, lambda path: list(read_chunks(path))])
def test_each_loss_warns_once(write_file, reader, content, message):
    with pytest.warns(DataLossWarning, match=rf"table\.csv: .*{message}") as caught:
        reader(write_file(content))
    assert len(caught) == 1


def test_file_without_guess_or_loss_does_not_warn(read_content):
    with warnings.catch_warnings(action="error"):
        assert read_content(PLAIN.replace(",", "\t").encode("utf-16")).notes


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["a", "é", " ", ",", '"', '""', "\n", "\r\n", "x,y\n", ',"\n"\n'])))
def test_pyarrow_splits_like_the_csv_module(tokens):
    decoder = sources.TextDecoder(io.BytesIO(f"l,r\n{''.join(tokens)}\n".encode()), "utf-8", None)
    reader = delimited.DelimitedReader(decoder, ReadOptions(separator=","), Notes())
    if block := reader._split_regular_chunk(reader.head, 2, {}):
        expected = Block.from_rows(reader.iter_head_rows(), 2)
        assert block.columns == expected.columns
        assert block.line_numbers.tolist() == expected.line_numbers.tolist()


@pytest.mark.parametrize(
    "late_rows",
    [
        "1,2.5,1.234,00005,x,\n",
        "x,NA,,ask,NA,\n" * 900,
        '1,"2,5","1,5",5,x,\n' * 900,
        "a,b,c,d,e,f\n",
        "1,2\n",
        "1,2.5,1.234,10000,x,ask\n",
        "1,2.5,1.234,10000,x,2024-01-01T10:00+01:00\n",
        "1,2.5,1.234,10000,x,soon\n" * 900,
        '1,2.5,1.234,10000, "x",2024-01-01\n',
    ],
    ids=[
        *("zero-padded", "text", "decimal commas", "header", "short"),
        *("unreadable date", "zoned date", "text in dates", "padded quotes"),
    ],
)
def test_read_table_equals_read_although_it_discards_text(write_file, small_chunks, late_rows):
    rows = "".join(
        f'{i},{i % 7}.5,{i % 9}.125,{10_000 + i},"é, ""x""",2024-01-1{i % 9}\r\n'
        for i in range(200)
    )
    path = write_file(f"a,b,c,d,e,f\n{rows}{late_rows}{rows}")
    pd.testing.assert_frame_equal(read_table(path), read(path).table)


def test_read_table_equals_read_if_later_rows_exceed_the_estimate(tmp_path, small_chunks):
    path = tmp_path / "table.csv"
    for n_wide_rows in (0, 100):  # Wide first rows make the preallocated columns too short.
        lines = [
            f"{row % 7 or ''},{row % 89 + 0.5},{row % 97},2024-01-{row % 28 + 1:02},"
            + ("é" * 40 if row < n_wide_rows else "é")
            for row in range(3000)
        ]
        path.write_text("\n".join(["a,b,c,d,e", *lines]), "utf-8")
        pd.testing.assert_frame_equal(read_table(path), read(path).table)


@pytest.mark.parametrize("padding", ["", "x", "xx"])
def test_encoding_is_detected_if_a_chunk_ends_inside_a_character(tmp_path, small_chunks, padding):
    path = tmp_path / "table.csv"
    path.write_bytes((f"n,city{padding}\r" + "1,北京市上海市广州市\r" * 500).encode())
    assert read(path).format.encoding == "utf-8"


def test_single_long_key_keeps_its_digits(read_content):
    table = read_content("key,size\n12345678901234567891,1\n,2\n").table
    assert table["key"][0] == "12345678901234567891"


def test_keep_returns_unparsed_columns(read_content):
    result = read_content("id,size\n007,1\n1e3,2\nNA,3\n", keep=["ID"])
    assert result.verbatim.to_dict("list") == {"id": ["007", "1e3", "NA"]}


def test_gzipped_stdin_is_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EQUIVALENT_FILES["gzip"])))
    assert read("-").table.to_dict("list") == EXPECTED


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_concatenated_chunks_equal_full_read(write_file, small_chunks, line_ending):
    # Only the last rows determine the date order and the decimal separator.
    rows = [f'{index},01/02/2024,1.234,"two\nlines é"' for index in range(300)]
    rows += ['300,13/02/2024,"5,5",x', "301,14/02/2024,ask,x", "", "Source: made up"]
    path = write_file(line_ending.join(["id,day,size,text", *rows]))
    full_reading = read(path, keep=["id"])
    chunks = list(read_chunks(path, keep=["id"]))
    assert len(chunks) > 3
    assert full_reading.table.iloc[0].tolist() == [
        0,
        pd.Timestamp("2024-02-01"),
        1234,
        "two\nlines é",
    ]
    assert full_reading.line_numbers.tolist() == [*range(2, 603, 2), 603]
    assert [line for chunk in chunks for line in chunk.line_numbers] == list(
        full_reading.line_numbers
    )
    for attribute in ("table", "verbatim"):
        concatenated = pd.concat([getattr(chunk, attribute) for chunk in chunks])
        pd.testing.assert_frame_equal(concatenated, getattr(full_reading, attribute))
    assert chunks[-1].unreadable.to_numpy().tolist() == [[301, "size", "ask"]]
    assert chunks[0].notes == full_reading.notes[:-1]
    assert chunks[-1].notes == full_reading.notes


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(st.text("ab ,;\t|\"'\\\né#", max_size=8).map("x{}y".format), min_size=1, max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_writer_output_round_trips(tmp_path_factory, texts, separator, quoting):
    path = tmp_path_factory.mktemp("property") / "table.csv"
    table = pd.DataFrame({"n": range(len(texts)), "text": texts, "half": 0.5})
    table.to_csv(path, sep=separator, quoting=quoting, index=False)
    pd.testing.assert_frame_equal(read(path).table, table)


INVALID_FILES = {
    "empty": (b"", "empty"),
    "blank": ("\n ,\n", "empty"),
    "header only": ("a,b\n", "no rows"),
    "png": (b"\x89PNG\r\n\x1a\n" + bytes(range(128)), "not CSV"),
    "html": ("<table><tr><td>1,2</td></tr></table>", "HTML"),
    "invalid json": ('{"a": 1}\n{"a": \n', "Line 2 is not valid JSON"),
    "two zipped tables": (zip_files(a=PLAIN, b=PLAIN), "holds a.csv and b.csv"),
    "recased second table": ("t,a,b\nx,1,2\ny,3,4\nT,B,A\nz,5,6\n", "line 4"),
    "long quoted cell": (
        'a,b\n1,2\n3,"' + "some text\n" * 15_000 + '"\n4,5\n',
        "Line 3 has a cell",
    ),
    "long quoted rows": (
        'a,b\n1,2\n3,"' + "some,text\n" * 15_000 + '"\n4,5\n',
        "Line 3 has a cell",
    ),
    "truncated gzip": (EQUIVALENT_FILES["gzip"][:-10], "truncated"),
    "truncated parquet": (b"PAR1\x15\x04\x15\x00" * 9, "damaged"),
    "truncated workbook": (b"PK\3\4" + bytes(50), "damaged"),
    "unquoted commas": ("a,b\n1,5,2\n1,2,5\n1,5,2,5\n", "Line 2 has 3 cells"),
    "reordered second table": ("a,b\n1,2\n3,4\nb,a\n5,6\n7,8\n", "line 4"),
    "other second table": ("a,b\n1,2\n3,4\n5,6\n\nc,d\n5,6\n", "line 6"),
    "many columns": ("1," * limits.MAX_COLUMNS + "1\n", "10,001 columns"),
    "long cell": ("a,b\n1,2\n3," + "x" * 100_001, "Line 3 has a cell of over 100,000"),
    "late long cell": ("a,b\n" + "1,2\n" * 500 + "3," + "x" * 200_000, "Line 502 has a cell"),
    "oversized line": (gzip.compress(b"x" * (30 << 20), 1), "Line 1 has a cell"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_error_names_the_file_and_the_cause(read_content, name):
    content, cause = INVALID_FILES[name]
    with pytest.raises(InputError, match=rf"table\.csv.*{cause}"):
        read_content(content)


def test_missing_file_or_directory_error_names_the_path(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read(path)


def test_uncompressed_size_limit_does_not_apply_to_chunks(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNCOMPRESSED_BYTES", 1 << 20)
    path = write_file(gzip.compress(b"a,b\n" + b"1,2\n" * 300_000))
    with pytest.raises(InputError, match="limit of 1 MB"):
        read(path)
    assert sum(map(len, read_chunks(path))) == 300_000


def test_short_row_padding_is_limited(read_content, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PADDING_CELLS", 1000)
    with pytest.raises(InputError, match="lack over 1,000 cells"):
        read_content("a,b,c\n" + "1,2,3\n" * 300 + "1\n" * 600)


@pytest.mark.parametrize(
    "options", [{"sep": ";"}, {"decimal": "x"}, {"skip_rows": -1}, {"keep": ["z"]}, {"like": 3}]
)
def test_invalid_option_raises(read_content, options):
    with pytest.raises(InputError, match=r"'sep'|'x'|-1|'z'|`like`"):
        read_content(PLAIN, **options)
