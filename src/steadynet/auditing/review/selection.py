"""The order in which a review of the findings changes the most."""

import numpy as np
import pandas as pd

from steadynet.auditing.review.generalization import MIN_ISSUE_DECISIONS

# A rule can be wrong as a whole, so no error counts as more certain than this.
_MIN_ERROR_RISK = 0.02
# The probability of a `rare` finding is low for want of evidence, which a review supplies.
_MIN_RARE_RISK = 0.2
# Most false errors are scattered among true ones, where a few decisions cannot withdraw them.
_WITHDRAWABLE_FRACTION = 0.25
# The expected gain of each further batch of one issue, relative to the previous batch.
_BATCH_DECAY = 0.05
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def order_for_review(findings: pd.DataFrame, is_bad: np.ndarray) -> np.ndarray:
    """Return the indices of the ranked `findings`, those with the highest expected gain first.

    Findings come in batches that are just large enough to decide an issue. The gain of a batch is
    the expected number of cells that the audit misclassifies in its issue, per decision.
    """
    probabilities = findings["probability"].fillna(0).to_numpy()
    min_risks = np.where(is_bad, _MIN_ERROR_RISK, _MIN_RARE_RISK)
    risks = np.maximum(np.where(is_bad, 1 - probabilities, probabilities), min_risks)
    # Decisions on duplicates and caps change no cell.
    risks[~is_bad & (findings["kind"] != "rare").to_numpy()] = 0
    frame = pd.DataFrame({"issue": findings["issue"].to_numpy(), "is_bad": is_bad, "risk": risks})
    groups = frame.groupby(["issue", "is_bad"], sort=False)["risk"]
    sizes = groups.transform("size").to_numpy()
    group_indices = groups.ngroup().to_numpy()
    # A low-discrepancy sequence spreads each batch over the scores of its issue.
    sequence = pd.Series(groups.cumcount().to_numpy() * _GOLDEN_RATIO % 1)
    ranks = sequence.groupby(group_indices).rank(method="first").to_numpy(int) - 1
    batches = ranks // MIN_ISSUE_DECISIONS
    gains = groups.transform("sum").to_numpy() / np.minimum(sizes, MIN_ISSUE_DECISIONS)
    gains = np.where(is_bad, np.maximum(_WITHDRAWABLE_FRACTION * gains, risks), gains)
    gains = np.where(
        batches == 0, gains, np.maximum(gains * _BATCH_DECAY**batches, risks - min_risks)
    )
    return np.lexsort((ranks, group_indices, -gains))
