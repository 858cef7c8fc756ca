"""The extension of decisions to the similar findings that nobody reviewed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.tables.parsing.values import convert_to_numbers

# An issue is decided by this many equal decisions, if they are this fraction of its decisions.
MIN_ISSUE_DECISIONS = 3
_MIN_AGREEMENT = 0.75
# Rejections say nothing about an outlier of this many times the largest rejected magnitude.
_MAX_MAGNITUDE_RATIO = 10
# These detectors judge a value by itself, so one decision covers each occurrence in its column.
_VALUE_DETECTORS = ("spelling", "format", "constant")


class Generalization(NamedTuple):
    """Masks of the undecided findings, and the index of the finding that each copies, or -1."""

    is_withdrawn: np.ndarray
    is_promoted: np.ndarray
    copied_indices: np.ndarray


def generalize_decisions(
    findings: pd.DataFrame, votes: np.ndarray, is_bad: np.ndarray, contexts: np.ndarray
) -> Generalization:
    """Extend `votes`, which are 1 for accepted findings, -1 for rejected ones and otherwise 0.

    `contexts` identifies the determining values of a violated dependency, and is -1 elsewhere.
    """
    copied_indices = _find_decided_copies(findings, votes, contexts)
    verdicts = np.where(copied_indices >= 0, votes[copied_indices], 0)
    for indices in findings.groupby(_identify_voting_groups(findings, votes)).indices.values():
        if votes[indices].any():
            issue_verdicts = _decide_issue(findings.iloc[indices], votes[indices], is_bad[indices])
            verdicts[indices] = np.where(verdicts[indices], verdicts[indices], issue_verdicts)
    verdicts[votes != 0] = 0
    return Generalization(verdicts < 0, verdicts > 0, np.where(votes, -1, copied_indices))


def _identify_voting_groups(findings: pd.DataFrame, votes: np.ndarray) -> np.ndarray:
    """Return an ID for each issue. Rejected issues of the learned detector share one by column.

    That detector splits the real extremes of a column among the mechanisms that they resemble.
    """
    issue_ids = pd.factorize(findings["issue"])[0]
    is_rejected = np.isin(issue_ids, issue_ids[votes < 0]) & ~np.isin(
        issue_ids, issue_ids[votes > 0]
    )
    is_pooled = is_rejected & (findings["detector"] == "learned").to_numpy()
    return np.where(is_pooled, -1 - pd.factorize(findings["column"])[0], issue_ids)


def _find_decided_copies(
    findings: pd.DataFrame, votes: np.ndarray, contexts: np.ndarray
) -> np.ndarray:
    """Return the index of a decided finding with the same issue, column, value and context."""
    is_eligible = findings["detector"].isin(_VALUE_DETECTORS).to_numpy() | (contexts >= 0)
    cases = findings[["issue", "column", "value"]].astype(str).assign(context=contexts)
    case_ids = cases.groupby(list(cases), sort=False, dropna=False).ngroup().to_numpy()
    decided_indices = np.flatnonzero(is_eligible & (votes != 0))
    decided = pd.DataFrame({"index": decided_indices, "vote": votes[decided_indices]})
    by_case = decided.groupby(case_ids[decided_indices])
    unanimous = by_case["index"].first()[by_case["vote"].nunique() == 1]
    return unanimous.reindex(case_ids, fill_value=-1).to_numpy()


def _decide_issue(findings: pd.DataFrame, votes: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
    """Return a vote for each finding of one issue, or 0 where the decisions do not settle it.

    Rejected `rare` findings say nothing about the errors of the issue, which are stronger, and
    accepted errors yield to any rejection among the `rare` ones.
    """
    verdicts = np.zeros(len(votes), int)
    if _is_consensus(votes, 1) and votes[~is_bad].sum() >= np.count_nonzero(votes[~is_bad]) / 2:
        verdicts[:] = 1
    elif _is_consensus(votes[~is_bad], 1):
        verdicts[~is_bad] = 1
    elif _is_consensus(votes[~is_bad], -1):
        verdicts[~is_bad] = -1
    if _is_consensus(votes, -1) and votes[is_bad].sum() < 0:
        verdicts[:] = -1
    if (verdicts < 0).any() and findings["detector"].iloc[0] == "learned":
        magnitudes = np.abs(convert_to_numbers(findings["value"]))
        is_gross = magnitudes > _MAX_MAGNITUDE_RATIO * magnitudes[votes < 0].max()
        verdicts[is_gross & is_bad & (magnitudes[votes < 0].max() > 0)] = 0
    return verdicts


def _is_consensus(votes: np.ndarray, vote: int) -> bool:
    count = int(np.count_nonzero(votes == vote))
    return count >= max(MIN_ISSUE_DECISIONS, _MIN_AGREEMENT * int(np.count_nonzero(votes)))
