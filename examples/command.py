"""The command line that the six examples share, and how they show their results."""

import argparse
import warnings
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning


def parse_arguments(description, **flags):
    """Parse `data` (input directory), `out` (figure directory) and the boolean `flags`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", type=Path, nargs="?", default="data", help="the directory of tables"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("figures"), help="the directory for figures"
    )
    for flag, help_text in flags.items():
        parser.add_argument(f"--{flag}", action="store_true", help=help_text)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    # The experiments train for a set number of epochs on purpose.
    warnings.simplefilter("ignore", ConvergenceWarning)
    return arguments


def make_subplots(n_rows, n_columns, **options):
    """A figure and its axes."""
    figure = Figure((4 * n_columns, 3 * n_rows), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, **options)


def print_table(title, frame):
    print(f"\n{title}\n{frame.to_string(float_format='{:.4g}'.format)}")
