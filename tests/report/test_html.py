import base64
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from steadynet import InputError, audit, to_html
from steadynet.report.distributions import compute_percentiles


def extract_chart_texts(page):
    svg_documents = map(base64.b64decode, re.findall(r'svg\+xml;base64,([^"]+)', page))
    return {text for svg in svg_documents for text in ElementTree.fromstring(svg).itertext()}


def replace_findings(result, table, row_indices, column_indices):
    """Return a copy of `result` with synthetic findings, which avoids auditing a large table."""
    kinds = np.sort(np.resize(["code"] * 98 + ["error", "rare"], len(row_indices)))
    findings = pd.DataFrame(
        {"row": row_indices, "column": table.columns[column_indices], "kind": kinds}
    )
    findings = findings.assign(value=np.pi, expected=np.e, reason="<is too high> " * 20, score=1.5)
    findings = findings.assign(issue=findings["column"], probability=0.95, sure=False, key=None)
    counts = (
        pd.crosstab(findings["column"], kinds)
        .assign(duplicate=0, capped=0, role="number")
        .reset_index()
    )
    cells = np.column_stack([row_indices, column_indices])
    return replace(
        result,
        table=table,
        source=table,
        key=(),
        target=None,
        findings=findings,
        cells=cells,
        columns=counts,
    )


@pytest.mark.parametrize(("n_rows", "n_columns"), [(1_000_000, 6), (3000, 500)])
def test_large_tables_give_small_reports_with_truncation_notes(results, n_rows, n_columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_t(3, (n_rows, n_columns))).add_prefix("a long name " * 5)
    cells = rng.integers(table.shape, size=(200_000, 2))
    predictions = table.iloc[:, :2].set_axis(["actual", "predicted"], axis=1)
    predictions["flagged"] = rng.random(n_rows) < 0.1
    evaluation = replace(results["regression"], predictions=predictions)
    page = to_html([evaluation, replace_findings(results["audit"], table, *cells.T)])
    assert len(page.encode()) < 5e6
    assert "1,000 of 200,000 findings" in page
    assert '<span data-badge="error">' in page, "sentinel findings fill all rows of the table"


def test_charts_contain_names_verbatim(results):
    assert {"<script>alert(1)</script>", "$x^2$", r"$\oops{$ 面积"} <= extract_chart_texts(
        to_html(results["sensitivity"])
    )


@pytest.mark.parametrize(
    "table",
    [
        {"a": [1.5]},
        {"a": ["x", "y", "x"]},
        {"a": [np.nan] * 3, "b": [2, 2, 2]},
        {"a\x00\x1b": [1, np.inf, 3, -1e38, 1e38], "_b\n": ["1", "2", "oops", "2", "4"]},
        pd.DataFrame([[1, 2], [-999, 3], [4, 1], [-999, 2], [3, 5]], index=list("aabbc")),
        pd.DataFrame(np.eye(4), columns=pd.MultiIndex.from_product([["a", "b"], [1, 2]])),
    ],
)
@pytest.mark.filterwarnings("error:::steadynet.report", "error:::matplotlib")
def test_edge_case_tables_render(table):
    result = audit(table)
    page = to_html(result)
    assert result.conclusions[0] in page
    assert not any(re.search("[\x00\x1b]", text) for text in [page, *extract_chart_texts(page)])


def test_percentiles_match_numpy(sales):
    actual = compute_percentiles(sales, ["year_built"]).iloc[0]
    expected = np.nanpercentile(sales["year_built"], [0, 1, 5, 25, 50, 75, 95, 99, 100])
    assert_allclose(actual["min":].astype(float), expected)
    assert actual["values"] == sales["year_built"].count()


def test_output_is_identical_across_threads(results, tmp_path):
    page = to_html(results["comparison"], tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page
    assert "Arms that failed" in page
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(to_html, [results["comparison"]] * 3)) == {page}


@pytest.mark.parametrize(
    ("invalid_result", "message"), [([], "at least one"), (pd.DataFrame(), "a DataFrame")]
)
def test_invalid_result_raises_and_preserves_existing_file(tmp_path, invalid_result, message):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(InputError, match=message):
        to_html(invalid_result, path)
    assert path.read_text() == "old"


def test_notebook_html_is_escaped(results):
    html_by_name = {name: result._repr_html_() for name, result in results.items()}
    assert all("<table" in html and "<script" not in html for html in html_by_name.values())
    assert "&lt;script&gt;" in html_by_name["audit"]
