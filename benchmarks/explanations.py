"""The error and time of `explain_predictions`, beside exact enumeration and the `shap` package.

An error is the root mean square difference from a reference, divided by the reference's standard
deviation. `shap` gets the same model and background, and the number of permutations that gives it
the same error. It is timed twice: on the model's public prediction method, and on encoded rows,
where it skips the parsing and the outlier detector. `shap` explains one row at a time, so it is
timed on `--shap-rows` rows and its time is scaled to `--rows`.
"""

import argparse
import math
import time
import warnings

import numpy as np
import pandas as pd
import shap
from scipy.special import expit
from threadpoolctl import threadpool_limits

import steadynet
from steadynet.inspection.encoded_rows import encode_rows
from steadynet.inspection.explanations import get_background
from steadynet.preprocessing.piecewise_linear import FIRST_VALUE_INDEX

N_TRAINING_ROWS = 3000
REFERENCE_PERMUTATIONS = 60


def fit_model(n_columns, is_classification, effort):
    """Return a model of correlated columns with interactions up to third order, and new rows."""
    rng = np.random.default_rng(n_columns)
    X = (
        rng.normal(size=(2 * N_TRAINING_ROWS, n_columns))
        + rng.normal(size=(2 * N_TRAINING_ROWS, 1)) / 2
    )
    y = X @ np.linspace(1, 0, n_columns) / 2 + X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2])
    y += np.maximum(X[:, 3], X[:, 4]) * X[:, 5]
    y = rng.random(len(y)) < expit(2 * y) if is_classification else rng.normal(y, 0.3)
    estimator = steadynet.SteadyClassifier if is_classification else steadynet.SteadyRegressor
    model = estimator(effort=effort, n_jobs=1).fit(X[:N_TRAINING_ROWS], y[:N_TRAINING_ROWS])
    return model, X[N_TRAINING_ROWS:]


def explain_with_shap(model, X, n_permutations=None):
    """Return the values of shap's permutation explainer, or by default of its exact one."""

    # A cell is the index of its row in `table`, so that a column's derived coordinates follow it.
    background = get_background(model)
    table = np.vstack([background, encode_rows(model, X).coordinates])
    owners = [min(sources) for sources in model.preprocessor_.list_coordinate_sources()]
    cells = np.arange(len(table), dtype=float)[:, None].repeat(X.shape[1], axis=1)

    def predict(row_indices):
        coordinates = np.take_along_axis(table, row_indices.astype(int)[:, owners], axis=0)
        return model._predict_coordinates(np.ascontiguousarray(coordinates))[:, -1]

    rows = cells[len(background) :]
    masker = shap.maskers.Independent(cells[: len(background)])
    if n_permutations is None:
        return shap.ExactExplainer(predict, masker)(rows, silent=True).values
    explainer = shap.PermutationExplainer(predict, masker, seed=n_permutations)
    max_evals = n_permutations * (2 * X.shape[1] + 1)
    return explainer(rows, max_evals=max_evals, batch_size=max_evals, silent=True).values


def time_shap_on_public_method(model, X, n_permutations):
    predict = getattr(model, "predict_proba", model.predict)
    knot_indices = get_background(model)[:, : X.shape[1]].astype(int) - FIRST_VALUE_INDEX
    knots = model.preprocessor_.encoder.knots[: X.shape[1]]
    background = np.transpose([values[i] for values, i in zip(knots, knot_indices.T, strict=True)])
    explainer = shap.PermutationExplainer(
        lambda rows: predict(rows).reshape(len(rows), -1)[:, -1], background, seed=0
    )
    max_evals = n_permutations * (2 * X.shape[1] + 1)
    start = time.process_time()
    explainer(X, max_evals=max_evals, batch_size=max_evals, silent=True)
    return time.process_time() - start


def compute_error(values, reference):
    return np.sqrt(np.mean((values - reference) ** 2)) / reference.std()


def measure_exact_error(is_classification, effort):
    model, X = fit_model(8, is_classification, effort)
    values = steadynet.explain_predictions(model, X[:50]).to_numpy()[:, :-1]
    exact = explain_with_shap(model, X[:50])
    return {
        "error": compute_error(values, exact),
        "largest error / range": np.abs(values - exact).max() / np.ptp(exact),
    }


def measure_speed(is_classification, effort, n_rows, n_shap_rows, n_reference_rows):
    """Time both on `n_rows`, with shap at the number of permutations that gives the same error."""
    model, X = fit_model(20, is_classification, effort)
    start = time.process_time()
    values = steadynet.explain_predictions(model, X[:n_rows]).to_numpy()[:, :-1]
    seconds = time.process_time() - start

    # Two independent runs give the variance of one permutation, and their mean is the reference.
    rows = X[:n_reference_rows]
    first, second = (explain_with_shap(model, rows, REFERENCE_PERMUTATIONS + i) for i in (0, 1))
    reference = (first + second) / 2
    reference_variance = compute_error(first, reference) ** 2
    error = math.sqrt(compute_error(values[:n_reference_rows], reference) ** 2 - reference_variance)
    n_permutations = max(int(2 * REFERENCE_PERMUTATIONS * reference_variance / error**2), 1)
    shap_rows = X[: max(n_shap_rows, n_reference_rows)]
    equivalent_seconds = seconds * len(shap_rows) / n_rows
    start = time.process_time()
    shap_values = explain_with_shap(model, shap_rows, n_permutations)[:n_reference_rows]
    shap_seconds = time.process_time() - start
    shap_error = math.sqrt(compute_error(shap_values, reference) ** 2 - reference_variance)
    return {
        "error": error,
        "seconds": seconds,
        "shap error": shap_error,
        "shap permutations": n_permutations,
        "speedup": time_shap_on_public_method(model, shap_rows, n_permutations)
        / equivalent_seconds,
        "speedup, shap on encoded rows": shap_seconds / equivalent_seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="default")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--shap-rows", type=int, default=50)
    parser.add_argument("--reference-rows", type=int, default=20)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks = {"regression": False, "classification": True}
    with threadpool_limits(1):
        errors = {name: measure_exact_error(flag, arguments.effort) for name, flag in tasks.items()}
        print("8 columns, against exact enumeration", pd.DataFrame(errors).round(4), sep="\n")
        speeds = {
            name: measure_speed(
                flag,
                arguments.effort,
                arguments.rows,
                arguments.shap_rows,
                arguments.reference_rows,
            )
            for name, flag in tasks.items()
        }
    print(f"\n{arguments.rows:,} rows by 20 columns", pd.DataFrame(speeds).round(4), sep="\n")


if __name__ == "__main__":
    main()
