"""Time the audit beside out-of-fold LightGBM residuals, and see how it grows with the table.

Usage: python benchmarks/audit.py [peer] [scaling] [memory] [seeds] [--data DIRECTORY] [--threads N]

DIRECTORY holds california.csv; without it a generated table of as many rows is used. `seeds` audits
each file of DIRECTORY/real_tables with three seeds. Run `memory` alone, because it reads the
process's peak.
"""

import argparse
import resource
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from peers import compute_tree_residuals
from timing import clear_blas_settings, measure_best_seconds

from steadynet import audit, read
from steadynet.tables.faults import plant_cells
from steadynet.tables.generated import houses


def time_peer(data_directory, n_threads):
    if data_directory:
        table = pd.read_csv(data_directory / "california.csv")
    else:
        table = houses(20_640).drop(columns="sale_id").select_dtypes("number").dropna()
    (peer_seconds,) = measure_best_seconds([partial(compute_tree_residuals, table, n_threads)], 2)
    print(
        f"{len(table):,} rows by {table.shape[1]}, {n_threads} threads: trees {peer_seconds:.2f} s"
    )
    for target in (None, table.columns[-1]):
        (seconds,) = measure_best_seconds([partial(audit, table, target, n_jobs=n_threads)], 2)
        print(f"audit with target {target}: {seconds:.2f} s, {peer_seconds / seconds:.1f}x")


def make_table(n_rows, n_columns):
    """Return correlated columns with 1% injected errors, of which the last is a sum of two."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(n_rows, 3))
    columns = {}
    for index in range(n_columns - 1):
        columns[f"x{index}"] = factors @ rng.normal(size=3) + rng.normal(0, 0.3, n_rows)
    columns["total"] = columns["x0"] + columns["x1"]
    for name, values in columns.items():
        corrupted = plant_cells(values[:, None], 0.01, seed=int(rng.integers(2**31)))[0]
        columns[name] = np.asarray(corrupted)[:, 0]
    return pd.DataFrame(columns, copy=False)


def measure_memory(n_threads):
    table = make_table(1_000_000, 20)
    peak_before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    audit(table, n_jobs=n_threads)
    added_kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_before
    print(f"1,000,000 rows by 20: the audit adds {added_kilobytes / 2**20:.2f} GB")


def measure_seed_agreement(data_directory, n_threads):
    """Print the share of the errors, of any of three seeds, that all three report."""
    n_common = 0
    n_total = 0
    for path in sorted((data_directory / "real_tables").glob("*.csv")):
        if path.stem in ("index", "peers"):
            continue
        reading = read(path)
        error_cells = []
        for seed in range(3):
            result = audit(reading, random_state=seed, n_jobs=n_threads)
            cells = result.cells[result.findings["kind"] == "error"]
            error_cells.append(set(map(tuple, cells.tolist())))
        common_cells = set.intersection(*error_cells)
        all_cells = set.union(*error_cells)
        print(f"{path.stem}: {len(common_cells)} of {len(all_cells)} errors", flush=True)
        n_common += len(common_cells)
        n_total += len(all_cells)
    print(f"Three seeds agree on {n_common / max(n_total, 1):.1%} of {n_total:,} errors")


def time_scaling(n_threads):
    def time_shape(n_rows, n_columns):
        table = make_table(n_rows, n_columns)
        n_repeats = 1 + (table.size < 1e6)
        return measure_best_seconds([partial(audit, table, n_jobs=n_threads)], n_repeats)[0]

    for shapes in (
        [(2000, 10), (20_000, 10), (200_000, 10)],
        [(2000, 20), (2000, 200)],
        [(20_000, 20), (20_000, 200)],
    ):
        previous = None
        for shape in shapes:
            seconds = time_shape(*shape)
            growth = f", {seconds / previous:.1f} times as long" if previous else ""
            print(f"{shape[0]:,} rows by {shape[1]}: {seconds:.2f} s{growth}", flush=True)
            previous = seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peer", "scaling"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    clear_blas_settings()
    audit(houses(200), "price")  # Loads the compiled kernels.
    if "peer" in options.parts:
        time_peer(options.data, options.threads)
    if "scaling" in options.parts:
        time_scaling(options.threads)
    if "memory" in options.parts:
        measure_memory(options.threads)
    if "seeds" in options.parts:
        if options.data is None:
            parser.error("seeds requires --data")
        measure_seed_agreement(options.data, options.threads)
