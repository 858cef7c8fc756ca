"""The text of the verdict and conclusions of a comparison."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.model_selection.comparison.candidates import Candidate
from steadynet.model_selection.comparison.ranking import PairedComparison, Trial
from steadynet.model_selection.results import METRIC_NAMES
from steadynet.utils.formatting import format_number, join_words


class Verdict(NamedTuple):
    """The candidate that is significantly better than all others, or None, and a sentence."""

    winner: str | None
    message: str


def determine_verdict(ranking: pd.DataFrame, metric: str) -> Verdict:
    """Return the verdict on `ranking`, the result of `PairedComparison.rank_candidates`."""
    if not ranking["beats_constant"].any():
        return Verdict(None, "There is no clear winner: no arm is clearly better than a constant.")
    best = ranking.iloc[0]
    best_text = (
        f"{best['arm']} has the lowest {METRIC_NAMES[metric]}, {format_number(best['error'])}"
    )
    tied_names = ranking["arm"][ranking["standing"] == "tied"].tolist()
    if tied_names:
        return Verdict(
            None,
            f"There is no clear winner: {best_text}, but these rows cannot tell it apart from "
            f"{join_words(tied_names)}.",
        )
    second = ranking.iloc[1]
    return Verdict(
        best["arm"],
        f"{best_text}, and is clearly better than every other arm. Next is {second['arm']}, "
        f"at {format_number(second['error'])}.",
    )


def summarize_test_rows(
    comparison: PairedComparison, all_rows: PairedComparison, n_candidates: int
) -> list[str]:
    """State the test rows of `comparison`, and the verdict on `all_rows` if it has more."""
    n_scored = comparison.cv.tested_mask.sum()
    n_tested = all_rows.cv.tested_mask.sum()
    messages = [
        f"All {n_candidates} arms were scored on the same {n_scored:,} untouched rows, by "
        f"{comparison.cv.description}."
    ]
    if n_scored == n_tested:
        return [*messages, "No test row was discarded."]
    verdict = determine_verdict(all_rows.rank_candidates(), all_rows.metric)
    messages.append(
        f"That discards {n_tested - n_scored:,} test row(s) ({1 - n_scored / n_tested:.1%}) whose "
        f"target is a proven error. With those rows: {verdict.message}"
    )
    return messages


def summarize_total_bias(ranking: pd.DataFrame) -> list[str]:
    """State the bias of the total that the best regressor predicts."""
    best = ranking.iloc[0]
    if pd.isna(best.get("total_bias")):
        return []
    return [f"The bias of the total that {best['arm']} predicts is {best['total_bias']:+.1%}."]


def summarize_treatments(
    comparison: PairedComparison, candidates: Mapping[str, Candidate]
) -> list[str]:
    """Name the treatments that significantly change the error of the same model untreated."""
    differences = {
        name: comparison.estimate_difference(name, candidates[name].model_name)
        for name in comparison.candidate_names
        if candidates[name].rule_name and candidates[name].model_name in comparison.candidate_names
    }
    if not differences:
        return []

    def format_effects(names: list[str]) -> str:
        effect_sizes = {name: abs(differences[name].value) for name in names}
        largest_first = sorted(names, key=lambda name: -effect_sizes[name])
        return join_words(
            [f"{name} (by {format_number(effect_sizes[name])})" for name in largest_first]
        )

    metric_name = METRIC_NAMES[comparison.metric]
    improved = [name for name, (_, low, high) in differences.items() if max(low, high) < 0]
    degraded = [name for name, (_, low, high) in differences.items() if min(low, high) > 0]
    messages = []
    if improved:
        messages.append(
            f"Treating outliers clearly lowers the {metric_name} of {format_effects(improved)}."
        )
    else:
        messages.append(f"No treatment of outliers clearly lowers any model's {metric_name}.")
    if degraded:
        messages.append(
            f"Treating outliers clearly raises the {metric_name} of {format_effects(degraded)}."
        )
    return messages


def summarize_dominant_rows(comparison: PairedComparison, best_name: str) -> list[str]:
    """Return the verdict by MAE if 1% of the test rows cause over half of the squared error."""
    if comparison.metric != "rmse":
        return []
    squared_errors = np.sort(comparison.get_test_losses(Trial(best_name)))
    n_largest = max(1, len(squared_errors) // 100)
    rows_dominate_error = squared_errors[-n_largest:].sum() > squared_errors.sum() / 2
    if not rows_dominate_error:
        return []
    by_mae = PairedComparison(comparison.dataset, comparison.cv, comparison.fold_results, "mae")
    verdict = determine_verdict(by_mae.rank_candidates(), "mae")
    return [
        "A few test rows make over half of the squared error, so absolute error is the steadier "
        f"guide. {verdict.message}"
    ]


def summarize_stress_test(stress: pd.DataFrame, faults: str, metric: str) -> str:
    """Name the candidates with the lowest and highest error at the highest corruption rate."""
    max_rate = stress["share"].max()
    rows = stress[(stress["share"] == max_rate) & (stress["arm"] != "constant")]
    entries = [
        f"{row.arm} ({format_number(row.error)})" for row in rows.sort_values("error").itertuples()
    ]
    if len(entries) > 1:
        ranking_text = f"lowest for {entries[0]} and highest for {entries[-1]}"
    else:
        ranking_text = entries[0]
    scope = "cells and targets" if faults == "both" else faults
    return (
        f"With {max_rate:.0%} of training {scope} spoilt, the {METRIC_NAMES[metric]} is "
        f"{ranking_text}."
    )
