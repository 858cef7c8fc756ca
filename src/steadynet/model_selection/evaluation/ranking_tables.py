"""Tables over the test rows in order of their prediction: thresholds, lift and deciles."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.ensemble.decision_threshold import ThresholdCurve, compute_threshold_curve
from steadynet.model_selection.metrics import compute_predicted_rates

# Dense at the low end, where the probabilities of rare events are.
TABLE_THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
# The curve has this many steps of recall, and as many of the selected fraction.
N_CURVE_STEPS = 100
N_DECILES = 10


class ThresholdTables(NamedTuple):
    """The fields of `Evaluation` with the same names."""

    thresholds: pd.DataFrame
    precision_recall: pd.DataFrame


def build_threshold_tables(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, model_threshold: float | None
) -> ThresholdTables:
    """Return the results of predicting the positive class where `scores` reach a threshold."""
    curve = compute_threshold_curve(scores, is_positive, weights)
    model_thresholds = [] if model_threshold is None else [model_threshold]
    table = _tabulate_thresholds(curve, np.unique([*TABLE_THRESHOLDS, *model_thresholds])[::-1])
    is_redundant = table["selected_fraction"].diff().fillna(table["selected_fraction"]) == 0
    is_redundant &= ~table["threshold"].isin([0.5, *model_thresholds])

    fractions = np.linspace(0, 1, N_CURVE_STEPS + 1)
    curve_indices = np.union1d(
        np.searchsorted(curve.true_positives, fractions * curve.true_positives[-1]),
        np.searchsorted(curve.selected, fractions * curve.selected[-1]),
    )
    return ThresholdTables(
        thresholds=table[~is_redundant].reset_index(drop=True),
        precision_recall=_tabulate_thresholds(curve, curve.thresholds[curve_indices]),
    )


def _tabulate_thresholds(curve: ThresholdCurve, thresholds: np.ndarray) -> pd.DataFrame:
    n_scores_reached = np.searchsorted(-curve.thresholds, -thresholds, side="right")
    true_positives = np.append(0, curve.true_positives)[n_scores_reached]
    selected = np.append(0, curve.selected)[n_scores_reached]
    positives = curve.true_positives[-1]
    precision = true_positives / np.where(selected > 0, selected, np.nan)
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "selected_fraction": selected / curve.selected[-1],
            "precision": precision,
            "recall": true_positives / positives,
            "f1": 2 * true_positives / (selected + positives),
            "lift": precision * curve.selected[-1] / positives,
            "false_positives": selected - true_positives,
            "false_negatives": positives - true_positives,
        }
    )


def build_decile_table(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the actual and expected totals in ten bins of equal exposure, by predicted rate.

    `predictions` is `Evaluation.predictions`. Rows of equal rate share a bin, so one can be absent.
    """
    ones = pd.Series(1.0, index=predictions.index)
    exposure = predictions.get("exposure", ones)
    totals = pd.DataFrame(
        {
            "exposure": exposure,
            "actual": predictions["actual"],
            "expected": predictions["predicted"],
        }
    ).mul(predictions.get("weight", ones), axis=0)
    totals.insert(0, "n_rows", 1)
    rates = compute_predicted_rates(predictions["predicted"].to_numpy(), exposure.to_numpy())
    by_rate = totals.groupby(rates).sum()
    midpoints = by_rate["exposure"].cumsum() - by_rate["exposure"] / 2
    deciles = np.ceil(N_DECILES * midpoints / by_rate["exposure"].sum()).clip(1, N_DECILES)
    table = by_rate.groupby(deciles.astype(int).rename("decile")).sum().reset_index()
    return table.assign(ratio=table["actual"] / table["expected"].where(table["expected"] > 0))
