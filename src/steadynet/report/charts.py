"""The report's charts as Matplotlib figures."""

from matplotlib.figure import Figure

from steadynet.report.components import Chart
from steadynet.report.figures import layout_figure
from steadynet.report.sections.dispatch import build_result_section
from steadynet.report.style import use_report_style


def charts(result: object) -> dict[str, Figure]:
    """Return the charts of an audit or a study by key, in the order of its report.

    pyplot does not manage the figures, so they need not be closed. Column names and categories are
    drawn literally, and never parsed as mathtext.

    Parameters
    ----------
    result : Audit, Evaluation, Comparison, BiasVariance or Sensitivity

    Returns
    -------
    dict of str to matplotlib.figure.Figure

    Examples
    --------
    >>> from steadynet import audit
    >>> from steadynet.tables.generated import houses
    >>> "distribution: price" in charts(audit(houses(100)))
    True
    """
    with use_report_style():
        return {
            block.key: layout_figure(block.axes, block.title)
            for subsection in build_result_section(result).subsections
            for block in subsection.blocks
            if isinstance(block, Chart)
        }
