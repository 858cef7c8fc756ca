"""Time the default Steady model's predictions and a wide fit beside CatBoost's, on one thread.

Usage: python benchmarks/prediction.py [predict] [process] [wide]

`predict` times 100,000 rows and one row of a data frame. `process` times `steadynet predict` on
1,000 rows against a script that loads and applies a CatBoost model. `wide` times a fit of 1,000
rows by 1,000 columns, which takes CatBoost minutes. Every ratio is steadynet's time over
CatBoost's, so lower is better.
"""

import argparse
import os
import tempfile
import warnings
from functools import partial
from pathlib import Path

import peers
from samples import TARGET, Shape, generate_table
from threadpoolctl import threadpool_limits
from timing import clear_blas_settings, measure_best_seconds, measure_python

import steadynet
from steadynet.tables.faults import plant_cells
from steadynet.tables.generated import houses

TRAINING_ROWS = 5000
CATBOOST_SCRIPT = """
import sys, catboost, pandas
model = catboost.CatBoostRegressor().load_model(sys.argv[1])
table = pandas.read_csv(sys.argv[2])[model.feature_names_]
pandas.DataFrame({"prediction": model.predict(table)}).to_csv(sys.argv[3], index=False)
"""


def generate_tables():
    """Yield a name and a table whose last column is the target."""
    n_rows = TRAINING_ROWS + 100_000
    sales = houses(n_rows).drop(columns=["sale_id", "sold"])
    yield "houses, clean", sales
    yield "houses, 1% faults", plant_cells(sales, 0.01, seed=0).corrupted
    yield "20 numbers, 1% faults", generate_table(Shape(n_rows))


def fit_models(table):
    X = table.iloc[:TRAINING_ROWS, :-1]
    y = table.iloc[:TRAINING_ROWS, -1]
    model = steadynet.SteadyRegressor().fit(X, y).set_params(n_jobs=1)
    return model, peers.make_catboost(X).fit(X, y)


def print_ratio(label, seconds, peer_seconds):
    times = f"{1e3 * seconds:>12,.2f}{1e3 * peer_seconds:>14,.2f}"
    print(f"{label:<42}{times}{seconds / peer_seconds:>8.2f}", flush=True)


def time_predictions():
    for name, table in generate_tables():
        model, peer = fit_models(table)
        X = table.iloc[TRAINING_ROWS:, :-1]
        for label, rows, repeats in ("100,000 rows", X, 3), ("one row", X.iloc[:1], 300):
            calls = [partial(model.predict, rows), partial(peer.predict, rows, thread_count=1)]
            print_ratio(f"predict, {label}: {name}"[:41], *measure_best_seconds(calls, repeats))


def time_process():
    _, table = next(generate_tables())
    model, peer = fit_models(table)
    with tempfile.TemporaryDirectory() as directory:
        model_path, peer_path, csv, output = (
            Path(directory, name) for name in ("model", "peer", "rows.csv", "output.csv")
        )
        # Both programs get the bytecode cache of a normal installation, which the first run fills.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(directory, "bytecode"))
        steadynet.save(model, model_path)
        peer.save_model(str(peer_path))
        table.iloc[-1000:, :-1].to_csv(csv, index=False)
        calls = [
            partial(measure_python, ["-m", "steadynet", "predict", model_path, csv, "-o", output]),
            partial(measure_python, ["-c", CATBOOST_SCRIPT, peer_path, csv, output]),
        ]
        print_ratio("whole process, 1,000 rows", *measure_best_seconds(calls, 4))


def time_wide_fit():
    X = generate_table(Shape(1000, 1000))
    y = X.pop(TARGET)
    models = steadynet.SteadyRegressor(n_jobs=1), peers.make_catboost(X, thread_count=1)
    with threadpool_limits(1):
        seconds = measure_best_seconds([partial(model.fit, X, y) for model in models], 1)
    print_ratio("fit, 1,000 rows by 1,000 columns", *seconds)


if __name__ == "__main__":
    parts = {"predict": time_predictions, "process": time_process, "wide": time_wide_fit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    clear_blas_settings()
    warnings.simplefilter("ignore")
    print(f"{'':<42}{'steadynet ms':>12}{'CatBoost ms':>14}{'Ratio':>8}")
    for part in parser.parse_args().parts:
        parts[part]()
