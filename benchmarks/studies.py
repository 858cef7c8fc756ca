"""Time bias_variance beside mlxtend, and the default compare and evaluate on real tables.

Usage: python benchmarks/studies.py [--rounds N] [--data DIRECTORY]

DIRECTORY holds california.csv and california_raw.csv.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from mlxtend.evaluate import bias_variance_decomp
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from timing import clear_blas_settings, time_call

import steadynet

NETWORK = {"hidden_layer_sizes": (32, 16), "batch_size": 32, "max_iter": 100}
NETWORK |= {"n_iter_no_change": 100}


def time_mlxtend(n_rounds):
    """Both make as many fits of the same network, for 100 epochs on 800 rows, and test on 400."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 4))
    y = 2 * np.cos(np.pi * X[:, 0]) + X[:, 1:].sum(axis=1) + rng.normal(size=2000)
    model = steadynet.MLPRegressor(**NETWORK)
    steadynet.bias_variance(model, X, y, noise=1, n_rounds=1)
    split = X[:800], y[:800], X[-400:], y[-400:]
    (error, _, variance), peer_seconds = time_call(
        bias_variance_decomp, MLPRegressor(**NETWORK), *split, "mse", 2 * n_rounds, random_seed=0
    )
    print(
        f"{2 * n_rounds} fits\nmlxtend: {peer_seconds:.2f} s, "
        f"error {error:.3f}, variance {variance:.3f}"
    )
    cases = {
        "noise given, one thread": {"noise": 1, "n_jobs": 1},
        "noise given": {"noise": 1},
        "noise estimated": {},
    }
    for case, options in cases.items():
        result, seconds = time_call(
            steadynet.bias_variance, model, X, y, n_rounds=n_rounds, **options
        )
        print(
            f"steadynet, {case}: {seconds:.2f} s, error {result.error:.3f}, "
            f"variance {result.variance:.3f}, {peer_seconds / seconds:.1f}x"
        )


def time_defaults(data_directory):
    table = steadynet.read_table(data_directory / "california_raw.csv")
    result, seconds = time_call(
        steadynet.evaluate, steadynet.SteadyRegressor(), table, "median_house_value"
    )
    print(f"\nevaluate on california_raw.csv: {seconds:.1f} s\n{result}")
    table = steadynet.read_table(data_directory / "california.csv")
    result, seconds = time_call(steadynet.compare, table, "MedHouseVal")
    print(f"\ncompare on california.csv: {seconds:.1f} s\n{result}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=25, help="pairs of fits; 0 skips mlxtend")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    clear_blas_settings()
    warnings.simplefilter("ignore", ConvergenceWarning)
    if arguments.rounds:
        time_mlxtend(arguments.rounds)
    if arguments.data:
        time_defaults(arguments.data)
