"""False alarms of `detect_drift` on random splits of real tables, and its detection of changes.

DIRECTORY holds CSV files and an index.csv with the columns name, kind ("regression" or
"classification") and target. Each table is split at random into training rows and up to 2,000
new rows. A change counts as found only if its column, and no other, is reported.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import steadynet

MAX_NEW_ROWS = 2000
MISSING_RATE = 0.1
NEW_CATEGORY_RATE = 0.05


def replace_at_random(values, rate, replacement, rng):
    values = values if replacement is np.nan else values.astype(object)
    return values.mask(rng.random(len(values)) < rate, replacement)


def generate_changes(model, rows, incomplete_column, n_columns, rng):
    """Yield the name of a change, its column, and the changed values."""
    kinds = pd.Series({column: role.kind for column, role in model.schema_.roles.items()})
    is_numeric = rows[kinds.index].dtypes.map(pd.api.types.is_numeric_dtype)
    for column in rng.permutation(kinds.index[(kinds == "number") & is_numeric])[:n_columns]:
        yield "shift of 0.5 sd", column, rows[column] + rows[column].std() / 2
        yield "factor of 1.6", column, rows[column] * 1.6
    for column in rng.permutation(kinds.index[kinds == "category"])[:n_columns]:
        yield "new category", column, replace_at_random(rows[column], NEW_CATEGORY_RATE, "new", rng)
    if incomplete_column in model.schema_.source_columns:
        rate = MISSING_RATE / (1 - MISSING_RATE)
        values = replace_at_random(rows[incomplete_column], rate, np.nan, rng)
        yield "doubled missing rate", incomplete_column, values


def measure_split(table, entry, seed, arguments):
    """Yield one record for the unchanged new rows, and one for each change."""
    rng = np.random.default_rng(seed)
    table = table.sample(frac=1, random_state=seed, ignore_index=True)
    features = table.drop(columns=entry.target)
    complete_columns = features.columns[features.notna().all() & (features.nunique() > 1)]
    incomplete_column = rng.choice(complete_columns) if len(complete_columns) else None
    if incomplete_column is not None:
        values = replace_at_random(table[incomplete_column], MISSING_RATE, np.nan, rng)
        table[incomplete_column] = values
    n_new = min(len(table) // 2, MAX_NEW_ROWS)
    rows = table[:n_new]
    is_regression = entry.kind == "regression"
    estimator = steadynet.SteadyRegressor if is_regression else steadynet.SteadyClassifier
    model = estimator(effort=arguments.effort, n_jobs=1, random_state=seed)
    model.fit(table[n_new : n_new + arguments.training_rows], entry.target)

    record = {"table": entry.name, "seed": seed, "new rows": n_new}
    drift = steadynet.detect_drift(model, rows)
    alarms = " ".join(drift.conclusions) if drift.drifted else ""
    yield record | {"change": "none", "correct": not drift.drifted, "reported": alarms}
    for change, column, values in generate_changes(
        model, rows, incomplete_column, arguments.columns, rng
    ):
        changed_rows = rows.drop(columns=entry.target).assign(**{column: values})
        columns = steadynet.detect_drift(model, changed_rows).columns
        reported = columns.loc[columns["drifted"], "column"].tolist()
        is_correct = reported == [column]
        yield record | {
            "change": change,
            "column": column,
            "correct": is_correct,
            "reported": reported,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tables", nargs="*")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--columns", type=int, default=2, help="changed columns of each kind")
    parser.add_argument("--training-rows", type=int, default=3000)
    parser.add_argument("--effort", default="fast")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    records = []
    for entry in pd.read_csv(arguments.directory / "index.csv").itertuples():
        if not arguments.tables or entry.name in arguments.tables:
            table = steadynet.read_table(arguments.directory / f"{entry.name}.csv")
            for seed in range(arguments.splits):
                records += measure_split(table, entry, seed, arguments)
    results = pd.DataFrame(records)
    print(results.groupby("change")["correct"].agg(correct="sum", cases="size"))
    print("\nMisses and false alarms", results[~results["correct"]].to_string(), sep="\n")


if __name__ == "__main__":
    main()
