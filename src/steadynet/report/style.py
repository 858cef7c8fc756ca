"""The colors and Matplotlib settings of every chart."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style

BLACK = "#1d2733"
GRAY = "#7b8794"
LIGHT_BLUE = "#bcd3ea"
BLUE = "#2563a8"
RED = "#c93a36"
AMBER = "#d98a0b"
PURPLE = "#7d55b8"
GREEN = "#1f8a70"
COLOR_CYCLE = [BLUE, AMBER, GREEN, RED, PURPLE, "#58aede", "#8a5a3c", "#d86fa8", GRAY, BLACK]

_RC_PARAMS = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#c5ccd4",
    "axes.labelcolor": "#4a5664",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titley": 1,  # Automatic title placement would measure every label.
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "grid.color": "#e9edf1",
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "lines.markeredgewidth": 0,
    "svg.fonttype": "none",  # The browser renders the text: its fonts cover more scripts.
    "svg.hashsalt": "steadynet",  # Makes element IDs, and therefore the file, deterministic.
    "text.color": BLACK,
    "text.parse_math": False,
    "xtick.color": "#c5ccd4",
    "xtick.labelcolor": "#4a5664",
    "ytick.labelcolor": "#4a5664",
    "ytick.major.size": 0,
}
_RC_PARAMS_LOCK = threading.Lock()


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the report's rcParams within the block, under a lock because rcParams are global."""
    with (
        _RC_PARAMS_LOCK,
        matplotlib.style.context(["default", _RC_PARAMS]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield
