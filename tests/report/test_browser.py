import shutil
from typing import Any, NamedTuple

import pytest

from steadynet import to_html

SCRIPT_TAG = "<script>alert(1)</script>"
MATHTEXT = "$x^2$"
# Playwright adds the flags that keep the browser itself off the network.
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic"]


class BrowserSession(NamedTuple):
    page: Any
    unexpected_events: list
    request_urls: list[str]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the dev extra")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="module")
def report_url(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    to_html(list(results.values()), path, title=SCRIPT_TAG)
    return path.as_uri()


@pytest.fixture(scope="module")
def browser_session(browser, report_url):
    page = browser.new_page()
    unexpected_events = []
    request_urls = []
    for event_name in ("console", "pageerror", "dialog"):
        page.on(event_name, lambda event: unexpected_events.append(event))
    page.on("request", lambda request: request_urls.append(request.url))
    page.goto(report_url)
    return BrowserSession(page, unexpected_events, request_urls)


@pytest.fixture
def page(browser_session, report_url):
    """The open report. Every test also fails on a console message, a dialog or a request."""
    yield browser_session.page
    assert browser_session.unexpected_events == []
    assert [url for url in browser_session.request_urls if not url.startswith("data:")] == [
        report_url
    ]


def get_findings_card(page):
    return page.locator(".table", has=page.get_by_role("table", name="Findings by issue"))


def get_column_texts(card, header):
    column_number = card.locator("thead th").all_text_contents().index(header) + 1
    return card.locator(f"tbody tr:not([hidden]) td:nth-child({column_number})").all_text_contents()


def test_report_starts_with_conclusions(page, results):
    list_items = page.locator("main > :first-child li").all_text_contents()
    for result in results.values():
        assert {*result.conclusions, *getattr(result, "warnings", ())} <= set(list_items)


def test_html_and_mathtext_in_names_are_escaped(page):
    assert page.title() == page.inner_text("h1") == SCRIPT_TAG
    assert page.locator("script").count() == 1
    assert {SCRIPT_TAG, MATHTEXT} <= set(get_column_texts(get_findings_card(page), "column"))
    assert {SCRIPT_TAG, MATHTEXT} <= set(page.locator("figure h3").all_text_contents())


def test_every_chart_image_loads(page):
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 30
    assert min(widths) > 0


def set_groups_expanded(card, is_expanded):
    toggles = card.locator(f".group button[aria-expanded={str(not is_expanded).lower()}]")
    toggles.evaluate_all("buttons => buttons.forEach(button => button.click())")


def test_findings_are_grouped_by_issue_and_expand(page, results):
    card = get_findings_card(page)
    issues = results["audit"].issues
    assert card.locator(".group strong").all_text_contents() == issues["issue"].tolist()
    group = card.locator("tbody").nth(int(issues["count"].idxmax()))
    assert f"{issues['count'].max()} found" in group.locator(".group").inner_text()
    assert group.locator("tr:not(.group):visible").count() == 3
    group.get_by_role("button", name="Show").click()
    assert group.locator("tr:not(.group):visible").count() == issues["count"].max()


def test_findings_sort_numerically_within_each_issue(page, results):
    card = get_findings_card(page)
    set_groups_expanded(card, True)
    audit = results["audit"]
    groups = audit.findings["row"].groupby(audit.issue_groups.issue_indices)
    for is_descending in (False, True):
        card.get_by_role("button", name="row").click()
        expected = [row for _, rows in groups for row in sorted(rows, reverse=is_descending)]
        assert list(map(int, get_column_texts(card, "row"))) == expected


def test_findings_filter_by_text_column_and_kind(page, results):
    card = get_findings_card(page)
    set_groups_expanded(card, True)
    all_findings = results["audit"].findings
    card.get_by_label("kind").select_option("error")
    card.get_by_label("column").select_option(SCRIPT_TAG)
    expected = all_findings[
        (all_findings["kind"] == "error") & (all_findings["column"] == SCRIPT_TAG)
    ]
    assert {"7", "100"} <= set(get_column_texts(card, "row")) == set(map(str, expected["row"]))
    assert card.locator("output").inner_text() == f"{len(expected)} of {len(all_findings)}"
    for name in ("kind", "column"):
        card.get_by_label(name).select_option(index=0)
    card.get_by_role("searchbox").fill("-999")
    card.get_by_role("searchbox").press("Enter")
    assert get_column_texts(card, "value") == ["-999"] * 10
    card.get_by_role("searchbox").clear()
    assert len(get_column_texts(card, "row")) == len(all_findings)


@pytest.mark.parametrize("width", [340, 700, 1280])
def test_page_has_no_horizontal_overflow(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
