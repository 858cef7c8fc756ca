"""The report section for a `BiasVariance`: the error as noise, squared bias and variance."""

import numpy as np

from steadynet.inspection.results import BiasVariance
from steadynet.report.components import Chart, ResultSection, Subsection, Table
from steadynet.report.figures import add_legend, create_category_axes
from steadynet.report.style import AMBER, BLACK, BLUE, LIGHT_BLUE
from steadynet.utils.formatting import sanitize_text

_TERM_COLORS = {"noise": LIGHT_BLUE, "bias²": BLUE, "variance": AMBER}
_DISPLAY_NAMES = {"bias2": "bias²"}
_NOISE_SOURCE_NOTES = {
    "truth": "The true function was given.",
    "given": "The noise was given.",
    "estimated": "The noise is estimated.",
}


def build_bias_variance_section(result: BiasVariance) -> ResultSection:
    """Return the decomposition in `result` as a chart and a table."""
    table = Table("Terms", result.table().rename(columns=_DISPLAY_NAMES), is_full_width=False)
    note = f"Each fit had {result.n_train:,} rows. {_NOISE_SOURCE_NOTES[result.noise_source]}"
    subsection = Subsection("Bias and variance", note, [_build_decomposition_chart(result), table])
    return ResultSection(f"Where the error in {result.target} comes from", [subsection])


def _build_decomposition_chart(result: BiasVariance) -> Chart:
    """Return one stacked bar for each value of `result.parameter`."""
    terms = result.terms.rename(columns=_DISPLAY_NAMES)
    labels = [str(value).removesuffix(".0") if result.parameter else "" for value in terms["value"]]
    metric_name = "squared error" if result.task == "regression" else "Brier score"
    axes = create_category_axes(labels, metric_name)
    axes.set_ylabel(sanitize_text(result.parameter or "", 20))
    row_indices = np.arange(len(terms))
    offsets = np.zeros(len(terms))
    for term, color in _TERM_COLORS.items():
        axes.barh(row_indices, terms[term], height=0.5, left=offsets, color=color, label=term)
        offsets = offsets + terms[term].to_numpy()
    axes.plot(terms["error"], row_indices, "D", color=BLACK, markersize=5, label="error")
    add_legend(axes)
    note = "Bias is the error of the average fit, variance how fits differ, and noise irreducible."
    return Chart("bias and variance", "The error in three parts", note, axes)
