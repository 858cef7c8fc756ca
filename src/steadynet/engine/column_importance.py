"""The effect of each input column on a network's predictions."""

from collections.abc import Callable

import numpy as np

# Each measurement makes about this many predictions in total.
PREDICTION_COUNT = 8000
MIN_SAMPLE_ROWS = 8
MAX_SAMPLE_ROWS = 400
# Relative to the mean importance. No gate starts at 0, so training can restore any column.
MIN_RELATIVE_IMPORTANCE = 0.02

CoordinatePredictor = Callable[[np.ndarray], np.ndarray]


def predict_with_each_column_replaced(
    predict: CoordinatePredictor, coordinates: np.ndarray, replacements: np.ndarray
) -> np.ndarray:
    """Predict each row once for each leading column, with that column replaced.

    `replacements` broadcasts to (n_rows, n_replaced_columns). The result has shape
    (n_rows, n_replaced_columns, n_outputs).
    """
    n_rows, n_columns = coordinates.shape
    indices = np.arange(replacements.shape[-1])
    copies = np.repeat(coordinates[:, None, :], len(indices), axis=1)
    copies[:, indices, indices] = replacements
    predictions = predict(copies.reshape(-1, n_columns))
    return predictions.reshape(n_rows, len(indices), predictions.shape[1])


def measure_column_importances(
    predict: CoordinatePredictor, coordinates: np.ndarray, rows: np.ndarray, seed: list[int]
) -> np.ndarray:
    """Return the root mean square change in `predict` when a column takes another row's value.

    The result has shape (n_columns,), and is measured on a sample of `rows`.
    """
    n_rows = np.clip(PREDICTION_COUNT // coordinates.shape[1], MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS)
    rng = np.random.default_rng(seed)
    sample = coordinates[rng.choice(rows, min(n_rows, len(rows)), replace=False)]
    replaced = predict_with_each_column_replaced(predict, sample, np.roll(sample, 1, axis=0))
    changes = replaced - predict(sample)[:, None]
    unit = np.abs(changes).max() or 1.0
    return unit * np.sqrt(((changes / unit) ** 2).sum(axis=2).mean(axis=0))


def compute_initial_gates(importances: np.ndarray, exponent: float) -> np.ndarray:
    """Return gates that grow as a power of `importances`, with a mean square of 1.

    Examples
    --------
    >>> compute_initial_gates(np.array([3.0, 1.0, 0.0]), exponent=1).round(2).tolist()
    [1.64, 0.56, 0.01]
    """
    gates = (importances / (importances.mean() or 1.0) + MIN_RELATIVE_IMPORTANCE) ** exponent
    return gates / np.sqrt(np.mean(gates**2))
