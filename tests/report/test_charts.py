import io

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy.stats import gaussian_kde
from sklearn.metrics import confusion_matrix

from steadynet import charts
from steadynet.outliers.univariate import Limits
from steadynet.report.distributions import (
    HighlightedValues,
    build_distribution_chart,
    estimate_density,
)
from steadynet.report.figures import create_axes, create_category_axes, layout_figure
from steadynet.report.plotting import compute_axis_limits
from steadynet.report.style import use_report_style

MATHTEXT = "$x^2$"
EXPECTED_KEYS = {
    "audit": {"findings", f"scatter: {MATHTEXT}", f"distribution: {MATHTEXT}"},
    "regression": {"scores: rmse", "predicted", "residuals", "residual histogram", "loss"},
    "classes": {"confusion", "calibration"},
    "comparison": {"errors", "differences", "stress"},
    "bias": {"bias and variance"},
    "sensitivity": {"sensitivity", "importance", "response: sold", "response: district"},
    "class sensitivity": {"response: distance_km"},
}


def compute_min_margin(figure):
    """Return the smallest distance in inches from the content to an edge; negative if clipped."""
    bbox = figure.get_tightbbox()
    width, height = figure.get_size_inches()
    return min(bbox.x0, bbox.y0, width - bbox.x1, height - bbox.y1)


@pytest.fixture(scope="module")
def figures(results):
    # `charts` must ignore the user's rcParams, and restore them afterwards.
    with matplotlib.rc_context({"text.usetex": True}):
        figures_by_result = {name: charts(result) for name, result in results.items()}
        assert matplotlib.rcParams["text.usetex"]
    return figures_by_result


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", EXPECTED_KEYS)
def test_charts_have_expected_keys_and_do_not_parse_mathtext(figures, name):
    assert EXPECTED_KEYS[name] <= set(figures[name])
    for figure in figures[name].values():
        figure.savefig(io.BytesIO(), format="raw", dpi=30)
        assert figure.canvas.manager is None
        texts = [text for text in figure.findobj(Text) if "$" in text.get_text()]
        assert not any(text.get_parse_math() for text in texts)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", EXPECTED_KEYS)
def test_labels_are_within_figure_bounds(figures, name):
    for key, figure in figures[name].items():
        assert compute_min_margin(figure) > -0.02, key


def test_confusion_chart_has_actual_classes_in_rows(figures, results):
    predictions = results["classes"].predictions
    (axes,) = figures["classes"]["confusion"].axes
    labels = results["classes"].confusion["actual"].unique()
    expected = confusion_matrix(predictions["actual"], predictions["predicted"], labels=labels)
    actual = {text.get_position()[::-1]: int(text.get_text()) for text in axes.texts}
    assert actual == dict(np.ndenumerate(expected))


def test_extreme_outliers_are_clipped_to_axis_limits(figures, sales):
    (axes,) = figures["audit"][f"scatter: {MATHTEXT}"].axes
    top = axes.get_ylim()[1]
    assert sales[MATHTEXT].quantile(0.99) < top < sales[MATHTEXT].nlargest(2).min() / 5
    clipped_y = [y for line in axes.lines if line.get_marker() == "^" for y in line.get_ydata()]
    assert set(clipped_y) == {top}


def test_distribution_has_tukey_fences_and_counts_every_row():
    values = np.random.default_rng(0).normal(50, 10, 500).round()
    axes = build_distribution_chart("age", values, compute_axis_limits(values)).axes
    first_quartile, third_quartile = np.percentile(values, [25, 75])
    fences = [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == "--"]
    assert_allclose(
        fences,
        [
            first_quartile - 1.5 * (third_quartile - first_quartile),
            third_quartile + 1.5 * (third_quartile - first_quartile),
        ],
    )
    counts, edges, _ = axes.patches[0].get_data()
    assert counts.sum() == 500
    assert_allclose(edges % 1, 0.5)


def test_binned_density_matches_unbinned_estimate():
    values = np.random.default_rng(0).normal(size=1000)
    grid, density = estimate_density(values, Limits(-4, 4), min_bandwidth=0.4)
    # The values are binned first, which moves each by up to 0.02.
    assert_allclose(density, gaussian_kde(values, 0.4 / values.std(ddof=1))(grid), atol=0.002)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.floats() | st.integers(-2, 2), max_size=40), st.sampled_from([0, 1e15]))
def test_distribution_accepts_any_floats(numbers, offset):
    values = np.array(numbers, dtype=float) + offset
    chart = build_distribution_chart(
        "x", values, compute_axis_limits(values), [HighlightedValues("error", "red", values[:2])]
    )
    assert (chart is None) == (not np.isfinite(values).any())
    if chart is not None:
        layout_figure(chart.axes).savefig(io.BytesIO(), format="svg")


def test_figure_has_png_representation_for_notebooks(figures):
    assert figures["bias"]["bias and variance"]._repr_png_().startswith(b"\x89PNG")


def test_density_is_not_biased_at_limits():
    values = np.linspace(0, 1, 10_000)
    curve = estimate_density(values, Limits(0, 1), min_bandwidth=0.05)
    assert_allclose(curve.density, 1, atol=0.01)


def test_density_is_none_if_all_values_are_in_one_bin():
    assert estimate_density(np.linspace(0, 1e-4, 50), Limits(0, 1), min_bandwidth=0.05) is None


@pytest.mark.parametrize(
    ("ticks", "expected"),
    [
        ([0, 5e5, 1.5e6], ["0", "500k", "1.5M"]),
        ([-2e10, 1e-9, 2e10], ["-20B", "0", "20B"]),
        ([1950, 2000], ["1950", "2000"]),
        ([1e-17, 0.1 + 0.2], ["0", "0.3"]),
        ([1_000_001, 1_000_002], ["1000001", "1000002"]),
        ([0, 1e20], ["0", "1e+20"]),
        ([], []),
    ],
)
def test_only_large_ticks_have_suffixes(ticks, expected):
    assert create_axes().xaxis.get_major_formatter().format_ticks(ticks) == expected


def test_long_x_label_fits_beside_wide_category_labels():
    with use_report_style():
        axes = create_category_axes(["a name of 22 letters.."], "change in " + "target " * 6)
        figure = layout_figure(axes)
        assert compute_min_margin(figure) > 0
        assert axes.xaxis.label.get_window_extent().x1 <= figure.bbox.x1


@pytest.mark.parametrize(("label", "expected_rotation"), [("a", 0), ("a long class", 35)])
def test_x_tick_labels_rotate_only_if_they_overlap(label, expected_rotation):
    with use_report_style():
        axes = create_axes()
        axes.set_xticks(range(8), [label] * 8)
        layout_figure(axes)
    assert {text.get_rotation() for text in axes.get_xticklabels()} == {expected_rotation}
