"""Interval coverage, the bias of the total, and pinball loss on real regression tables.

Usage: python benchmarks/calibration.py DIRECTORY [--tables NAME ...] [--folds N]

DIRECTORY holds real_tables/index.csv and the tables that it lists, with the target last. Rows with
equal inputs are dropped, and the others are split into three folds. The pinball loss, at 0.1, 0.5
and 0.9, is divided by that of CatBoost's MultiQuantile loss on the first fold.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold

from steadynet import SteadyRegressor

LEVELS = [0.1, 0.5, 0.9]
COVERAGES = [0.9, 0.99]


def compute_pinball_loss(y, quantiles):
    losses = [mean_pinball_loss(y, quantiles[:, i], alpha=level) for i, level in enumerate(LEVELS)]
    return np.mean(losses)


def predict_rows(model, X):
    """Return the prediction, the bounds of each interval, and the quantiles, as columns."""
    intervals = [model.predict_interval(X, coverage) for coverage in COVERAGES]
    return np.column_stack([model.predict(X), *intervals, model.predict_quantiles(X, LEVELS)])


def predict_catboost_quantiles(X_train, y_train, X_test):
    def fill_categories(X):
        return X.assign(**X.select_dtypes(exclude="number").fillna("missing").astype(object))

    loss = "MultiQuantile:alpha=" + ",".join(map(str, LEVELS))
    model = peers.make_catboost(X_train, loss_function=loss).fit(fill_categories(X_train), y_train)
    return model.predict(fill_categories(X_test))


def summarize_predictions(y, outputs):
    """Return the coverage of each interval, the total's bias and the worst quantile coverage."""
    summary = {"rows": len(y), "total": outputs[:, 0].sum() / y.sum()}
    for index, coverage in enumerate(COVERAGES):
        lower, upper = outputs[:, 1 + 2 * index : 3 + 2 * index].T
        summary[f"covers {coverage}"] = np.mean((lower <= y) & (y <= upper))
    # Where many targets equal a quantile, any level between these two fractions is correct.
    below = (y[:, None] < outputs[:, -3:]).mean(axis=0)
    at_most = (y[:, None] <= outputs[:, -3:]).mean(axis=0)
    errors = np.abs(np.clip(LEVELS, below, at_most) - LEVELS)
    return summary | {"quantile coverage error": errors.max()}


def measure_table(path, n_folds):
    table = pd.read_csv(path)
    table = table.drop_duplicates(list(table.columns[:-1]), ignore_index=True)
    X = table.iloc[:, :-1]
    y = table.iloc[:, -1].to_numpy(float)
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))[:n_folds]
    outputs = [
        predict_rows(SteadyRegressor().fit(X.iloc[train], y[train]), X.iloc[test])
        for train, test in folds
    ]
    train, test = folds[0]
    peer_quantiles = predict_catboost_quantiles(X.iloc[train], y[train], X.iloc[test])
    loss = compute_pinball_loss(y[test], outputs[0][:, -3:])
    summary = summarize_predictions(
        np.concatenate([y[rows] for _, rows in folds]), np.vstack(outputs)
    )
    return summary | {"pinball": loss / compute_pinball_loss(y[test], peer_quantiles)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--folds", type=int, default=3, help="the number of folds to run")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    directory = options.directory / "real_tables"
    index = pd.read_csv(directory / "index.csv").query("kind == 'regression'")
    names = options.tables or index["name"]
    results = pd.DataFrame(
        {name: measure_table(directory / f"{name}.csv", options.folds) for name in names}
    ).T
    print(results.round(3).to_string())
    print(f"Geometric mean of the pinball ratios: {np.exp(np.log(results['pinball']).mean()):.3f}")
