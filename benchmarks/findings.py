"""Precision and recall of the audit's `code` and `error` findings on corrupted and real tables.

Usage: python benchmarks/findings.py DIRECTORY [planted] [clean] [real] [--seed N]

DIRECTORY holds yardstick/tasks.py, which corrupts the tables, and data/.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from steadynet import audit, read

REAL_TARGETS = {
    "wild/AirQualityUCI.csv": "C6H6(GT)",
    "wild/SeoulBikeData.csv": "Rented Bike Count",
    "wild/GLB.Ts+dSST.csv": "J-D",
    "california.csv": "MedHouseVal",
    "suite/king_county.csv": "price",
    "suite/bike_hourly.csv": "cnt",
    "suite/cpu_act.csv": "usr",
}


def get_flagged_cells(result):
    return result.cleaned().isna() & result.table.notna()


def score_injected_faults(directory, seed):
    sys.path.insert(0, str(directory / "yardstick"))
    from tasks import suite_tasks

    scores = {}
    for task in suite_tasks(["both"], seed=seed):
        if task.kind == "regression":
            corruption_mask = task.bad_cells.assign(target=task.bad_targets)
            table = task.X_train.assign(target=task.y_train)
            flagged = get_flagged_cells(audit(table, "target", random_state=seed))
            true_positive_count = (flagged[corruption_mask.columns] & corruption_mask).sum(
                axis=None
            )
            scores[task.table] = (
                true_positive_count / flagged.sum(axis=None),
                true_positive_count / corruption_mask.sum(axis=None),
            )
    table = pd.DataFrame(scores, index=["precision", "recall"]).T
    table.loc["mean"] = table.mean()
    print(table.round(3))


def count_false_positives(directory, seed):
    rng, rates = np.random.default_rng(seed), {}
    for n_rows in (100, 1000, 10_000):
        for correlation in (0, 1):
            z = (rng.normal(size=(n_rows, 8)) + correlation * rng.normal(size=(n_rows, 1))) / 1.2
            tables = {
                "normal": z,
                "lognormal": np.exp(z),
                "counts": rng.poisson(np.geomspace(0.3, 30, 8) * np.exp(correlation * z / 2)),
                "mostly zero": np.exp(z) * (rng.random(z.shape) < 0.1),
            }
            rates[n_rows, ("independent", "correlated")[correlation]] = {
                name: 100 * get_flagged_cells(audit(table, 7, random_state=seed)).mean(axis=None)
                for name, table in tables.items()
            }
    print(f"Percent of clean cells flagged\n{pd.DataFrame(rates).T.round(3)}")


def audit_real_tables(directory, seed):
    for name, target in REAL_TARGETS.items():
        result = audit(read(directory / "data" / name), target, random_state=seed)
        errors = result.findings.query("kind == 'error' and column == @target")
        top_error_count = (errors["value"] >= result.table[target].quantile(0.99)).sum()
        print(name, *result.conclusions, sep="\n  ")
        print(f"  Errors among the highest 1% of targets: {top_error_count}.")


if __name__ == "__main__":
    parts = {
        "planted": score_injected_faults,
        "clean": count_false_positives,
        "real": audit_real_tables,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.directory, options.seed)
