"""Render results as one self-contained HTML page."""

import base64
import io
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from steadynet import __version__
from steadynet.exceptions import InputError
from steadynet.report.components import Block, Chart, Table
from steadynet.report.figures import layout_figure
from steadynet.report.sections.dispatch import build_result_section, convert_to_result
from steadynet.report.style import use_report_style
from steadynet.report.table_formatting import format_table
from steadynet.utils.files import FilePath, check_output_paths, write_atomically
from steadynet.utils.formatting import sanitize_text
from steadynet.utils.progress import track_progress


def to_html(result: Any, path: FilePath | None = None, title: str | None = None) -> str:
    """Return a report as one HTML page that starts with the conclusions and works offline.

    The page contains values from the table: the findings, percentiles and a sample of points.

    Parameters
    ----------
    result : Audit, Evaluation, Comparison, BiasVariance, Sensitivity, Explanation, Drift, or a list
        The results of a list are shown in order.
    path : str or path, optional
        A file to which the page is also written. If writing fails, an existing file is unchanged.
    title : str, optional
        By default, the title of the first result's section.

    Returns
    -------
    str
        The HTML document.

    Examples
    --------
    >>> from steadynet import audit
    >>> from steadynet.tables.generated import houses
    >>> "<h1>Sales</h1>" in to_html(audit(houses(100)), title="Sales")
    True
    """
    results = list(result) if isinstance(result, list | tuple) else [result]
    results = [convert_to_result(item) for item in results]
    if not results:
        raise InputError(f"result must contain at least one audit or study result; got {result!r}.")
    check_output_paths([path])
    with track_progress("Drawing the report"), use_report_style():
        sections = [build_result_section(item) for item in results]
        page = _load_template().render(
            title=title or sections[0].title,
            results=results,
            sections=sections,
            version=__version__,
        )
    if path is not None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8")
    return page


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader("steadynet.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["to_data_uri"] = _to_data_uri
    environment.filters["format_table"] = format_table
    environment.filters["sanitize_text"] = sanitize_text
    environment.tests["chart"] = _is_chart
    environment.tests["visible"] = _is_visible
    return environment.get_template("report.html")


def _is_chart(block: Block) -> bool:
    return isinstance(block, Chart)


def _is_visible(block: Block) -> bool:
    return len(block.frame) > 0 if isinstance(block, Table) else block is not None


def _to_data_uri(chart: Chart) -> str:
    """Return `chart` as an SVG data URI. In an <img>, its text is isolated from the page's DOM."""
    buffer = io.BytesIO()
    layout_figure(chart.axes).savefig(buffer, format="svg", dpi=170, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
