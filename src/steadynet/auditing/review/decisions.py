"""Apply a reviewer's decisions to the ranked findings of an audit."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing.cell_scores import TableScores
from steadynet.auditing.findings import ERROR_PROBABILITY
from steadynet.auditing.ranking import RankedFindings
from steadynet.auditing.result import BAD_KINDS, KINDS
from steadynet.auditing.review.findings_file import DecisionTable
from steadynet.auditing.review.generalization import generalize_decisions
from steadynet.auditing.review.matching import (
    NON_CELL_KINDS,
    Decision,
    MatchedDecisions,
    match_decisions,
)
from steadynet.auditing.review.outcome import ReviewOutcome
from steadynet.tables.copying import get_cell_text
from steadynet.tables.format import Reading
from steadynet.utils.dataframes import as_frame

_REVIEW_ISSUE = "Marked in review"


class ReviewedFindings(NamedTuple):
    """The findings that remain after a review, and what the review changed."""

    ranked: RankedFindings
    outcome: ReviewOutcome


def review_findings(
    ranked: RankedFindings,
    decisions: DecisionTable | None,
    source: Reading | pd.DataFrame,
    key: tuple[Hashable, ...],
    constraints: pd.DataFrame,
    scores: TableScores,
) -> ReviewedFindings:
    """Apply `decisions`, if there are any, and overwrite the `scores` of the decided cells."""
    if decisions is None:
        no_findings = ranked.findings[:0].assign(decision=None, position=0, is_removed=False)
        outcome = ReviewOutcome(findings=no_findings, kept_indices=np.arange(0), conclusions=[])
        return ReviewedFindings(ranked, outcome)
    matched = match_decisions(decisions, source, key)
    for decision in matched.decisions:
        if decision.is_about_cell:
            score = 0 if decision.action == "reject" else scores.max_score
            scores.frame.iat[decision.position, scores.frame.columns.get_loc(decision.column)] = (
                score
            )
    return apply_decisions(ranked, matched, source, key, constraints, scores.max_score)


def apply_decisions(
    ranked: RankedFindings,
    matched: MatchedDecisions,
    source: Reading | pd.DataFrame,
    key: tuple[Hashable, ...],
    constraints: pd.DataFrame,
    max_score: float,
) -> ReviewedFindings:
    """Confirm, correct or remove the decided findings, and then the findings that are like them."""
    findings = _add_decisions(ranked, matched.decisions, source, key)
    actions = findings["action"].to_numpy(object)
    votes = np.select([actions == "", actions == "reject"], [0, -1], 1)
    is_bad = findings["kind"].isin(BAD_KINDS).to_numpy()
    is_about_cell = ~findings["kind"].isin(NON_CELL_KINDS).to_numpy()
    contexts = _identify_contexts(findings, as_frame(source), constraints)
    similar = generalize_decisions(findings, votes, is_bad, contexts)
    is_withdrawn = similar.is_withdrawn & (findings["issue"] != _REVIEW_ISSUE).to_numpy()
    is_confirmed = (votes > 0) & is_about_cell
    is_promoted = similar.is_promoted & is_about_cell

    # An accepted finding without a recorded correction keeps that of the audit.
    is_corrected = findings["correction"].notna().to_numpy()
    is_overridden = is_corrected | (actions == "blank")
    sources = np.where(is_promoted, similar.copied_indices, -1)
    sources[is_overridden] = np.flatnonzero(is_overridden)
    targets = np.flatnonzero((sources >= 0) & is_overridden[sources])
    expected = findings["expected"].to_numpy(object).copy()
    expected[targets] = findings["correction"].to_numpy(object)[sources[targets]]
    findings["expected"] = pd.Series(expected, dtype=object).infer_objects()
    findings.loc[targets, "sure"] = is_corrected[sources[targets]]

    is_raised = is_promoted & ~is_bad
    findings.loc[is_raised | (is_confirmed & ~is_bad), "kind"] = "error"
    findings.loc[is_raised, "probability"] = ERROR_PROBABILITY
    findings.loc[is_raised, "score"] = -np.log1p(-ERROR_PROBABILITY)
    findings.loc[is_raised, "reason"] += " Findings like this one were accepted in review."
    findings.loc[is_confirmed, ["probability", "score"]] = [1.0, max_score]
    findings.loc[is_confirmed, "other_columns"] = pd.Series([()] * len(findings), dtype=object)

    findings = findings.assign(
        is_removed=is_withdrawn | (votes < 0),
        is_reviewed=(votes != 0) | is_withdrawn | is_promoted,
        kind_rank=findings["kind"].map(KINDS.index),
    ).sort_values(["kind_rank", "score"], ascending=[True, False], kind="stable")
    public_columns = list(ranked.findings.columns)
    kept = findings[~findings["is_removed"]]
    reviewed = findings[findings["is_reviewed"]]
    summary = (
        f"Review: {np.sum(votes > 0):,} accepted or corrected, and {np.sum(votes < 0):,} rejected. "
        f"Of the findings like them, {is_withdrawn.sum():,} are withdrawn and "
        f"{is_raised.sum():,} promoted to errors."
    )
    outcome = ReviewOutcome(
        findings=reviewed[[*public_columns, "decision", "position", "is_removed"]],
        kept_indices=kept.index.get_indexer(reviewed.index),
        conclusions=[summary, *matched.stale_messages],
    )
    cell_indices = kept[["position", "column_index"]].to_numpy(np.intp)
    remaining = RankedFindings(kept[public_columns].reset_index(drop=True), cell_indices)
    return ReviewedFindings(remaining, outcome)


def _add_decisions(
    ranked: RankedFindings,
    decisions: list[Decision],
    source: Reading | pd.DataFrame,
    key: tuple[Hashable, ...],
) -> pd.DataFrame:
    """Return the findings with their `action`, `decision` and `correction`.

    A decided cell without a finding gets one, so that the decision holds and is carried over.
    """
    table = as_frame(source)
    positions, column_indices = ranked.cell_indices.T
    findings = ranked.findings.assign(position=positions, column_index=column_indices)
    subjects = findings["kind"].where(findings["kind"].isin(NON_CELL_KINDS), "")
    # A cap is listed at the first row that holds it, which depends on the order of the rows.
    locations = np.where(subjects == "capped", findings["issue"], positions)
    decision_indices = {
        _locate_decision(decision, table): index for index, decision in enumerate(decisions)
    }
    indices = [
        decision_indices.get(location, -1)
        for location in zip(locations, column_indices.tolist(), subjects, strict=True)
    ]
    new_indices = [
        index
        for index in sorted({*range(len(decisions))} - {*indices})
        if decisions[index].is_about_cell
    ]
    if new_indices:
        new_findings = _build_findings([decisions[index] for index in new_indices], source, key)
        frames = [findings, new_findings] if len(findings) else [new_findings]
        findings = pd.concat(frames, ignore_index=True)
    fields = [(decision.action, decision.text, decision.value) for decision in decisions]
    columns = ["action", "decision", "correction"]
    frame = pd.DataFrame([*fields, ("", None, None)], columns=columns, dtype=object)
    return findings.join(frame.iloc[indices + new_indices].reset_index(drop=True))


def _locate_decision(decision: Decision, table: pd.DataFrame) -> tuple[object, int, str]:
    subject = "" if decision.is_about_cell else decision.kind
    location = decision.issue if subject == "capped" else decision.position
    return location, table.columns.get_loc(decision.column), subject


def _build_findings(
    decisions: list[Decision], source: Reading | pd.DataFrame, key: tuple[Hashable, ...]
) -> pd.DataFrame:
    table = as_frame(source)
    positions = [decision.position for decision in decisions]
    column_indices = [table.columns.get_loc(decision.column) for decision in decisions]
    values = [table.iat[cell] for cell in zip(positions, column_indices, strict=True)]
    findings = pd.DataFrame(
        {
            "row": table.index[positions].to_flat_index(),
            "key": get_cell_text(source, key[0]).iloc[positions].to_numpy() if key else None,
            "column": table.columns[column_indices].to_flat_index(),
            "value": pd.Series(values, dtype=object),
            "expected": np.nan,
            "kind": "error",
            "reason": "Marked in review.",
            "score": 0.0,
            "issue": [
                decision.issue
                if decision.issue and decision.kind not in NON_CELL_KINDS
                else _REVIEW_ISSUE
                for decision in decisions
            ],
            "detector": "review",
            "probability": 0.0,
            "sure": False,
            "other_columns": [()] * len(decisions),
            "position": positions,
            "column_index": column_indices,
        }
    )
    if isinstance(source, Reading):
        findings["line"] = source.line_numbers[positions]
    return findings


def _identify_contexts(
    findings: pd.DataFrame, table: pd.DataFrame, constraints: pd.DataFrame
) -> np.ndarray:
    """Return an ID of the other values of the dependency that each finding violates, or -1."""
    contexts = np.full(len(findings), -1)
    dependencies = constraints[constraints["kind"] == "dependency"]
    for rule, columns in zip(dependencies["rule"], dependencies["columns"], strict=True):
        is_violation = (findings["issue"] == rule).to_numpy()
        if is_violation.any():
            rows = table[list(columns)].iloc[findings["position"][is_violation]]
            groups = rows.groupby(list(columns), dropna=False, observed=True)
            contexts[is_violation] = groups.ngroup()
    return contexts
