"""The `audit` function, which runs the steps of an audit in order."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from steadynet.auditing.cell_scores import compute_cell_scores
from steadynet.auditing.findings import collect_findings
from steadynet.auditing.predictions import predict_columns
from steadynet.auditing.ranking import merge_findings, rank_findings
from steadynet.auditing.result import Audit
from steadynet.auditing.review.decisions import review_findings
from steadynet.auditing.review.findings_file import read_decisions
from steadynet.auditing.row_scores import score_rows
from steadynet.auditing.rule_checks import apply_rule_checks
from steadynet.auditing.summary import build_conclusions, summarize_columns
from steadynet.exceptions import InputError
from steadynet.tables.format import Reading
from steadynet.tables.inputs import read_if_path
from steadynet.tables.schema.roles import USED_KINDS
from steadynet.tables.schema.schema import Schema
from steadynet.utils.dataframes import as_frame, find_columns
from steadynet.utils.parallel import limit_blas_threads
from steadynet.utils.validation import resolve_seed


def audit(
    table: Any,
    target: Hashable | None = None,
    *,
    roles: Mapping[Any, str] | None = None,
    missing_codes: Any = None,
    valid_ranges: Mapping[Any, Any] | None = None,
    decisions: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Audit:
    """Find probable errors in a table, with the expected value and a reason for each.

    Sentinel values, misspellings, wrong formats and violations of learnt constraints are detected
    first. Networks then predict each cell from the rest of its row, out of fold. `table` is not
    modified.

    Parameters
    ----------
    table : pandas or Polars frame, array, Reading or path
        A `Reading` or path adds line numbers to the findings, and reports its unreadable cells.
    target : column name, optional
        The column that a model will predict, which gets a dedicated detector.
    roles : dict of column to kind, optional
        Overrides: "number", "category", "date", "id", "text", or "ignored" to exclude a column.
    missing_codes : list, or dict of column to list, optional
        Known sentinel values. Others are still detected.
    valid_ranges : dict of column to (low, high), optional
        Values outside the range are errors. None means unbounded on that side.
    decisions : path or DataFrame, optional
        Findings whose `decision` is marked accept, reject, blank or with the right value; see
        `Audit.write_findings`. Each decision holds, and a few equal ones decide their whole issue.
    random_state : int, RandomState or None, default 0
    n_jobs : int, optional
        The number of threads, by default one per core. The result does not depend on it.

    Returns
    -------
    Audit

    Examples
    --------
    >>> from steadynet.tables.generated import houses
    >>> sales = houses(1000)
    >>> sales.loc[7, "price"] *= 100
    >>> result = audit(sales, target="price")
    >>> result.findings.loc[0, ["row", "column", "kind"]].tolist()
    [np.int64(7), 'price', 'error']
    """
    decision_table = None if decisions is None else read_decisions(decisions)
    table = read_if_path(table)
    reading = table if isinstance(table, Reading) else None
    frame = as_frame(table).copy()
    options = {"missing_codes": missing_codes, "valid_ranges": valid_ranges}
    options["file_format"] = None if reading is None else reading.format
    schema = Schema.learn(frame, roles=roles, **options)
    if target is not None:
        target = schema.columns[find_columns([target], schema.columns)[0]]
        if schema.roles[target].kind == "id" and frame[target].dtype.kind in "iuf":
            schema = Schema.learn(frame, roles={**(roles or {}), target: "number"}, **options)
        _check_target_role(target, schema)
    seed = resolve_seed(random_state, method="generator")

    features, rule_groups, constraints, key = apply_rule_checks(frame, schema, reading)
    # Values may be near the float64 maximum. BLAS threads would only spin on such small products.
    with np.errstate(over="ignore", invalid="ignore"), limit_blas_threads():
        predictions = predict_columns(features, schema, target, seed, n_jobs, rule_groups)
        groups = merge_findings(collect_findings(rule_groups, predictions, schema))

    scores = compute_cell_scores(frame, predictions, groups)
    ranked = rank_findings(groups, frame, scores.max_score, key)
    source = replace(table, table=frame) if isinstance(table, Reading) else frame
    if isinstance(table, Reading):
        ranked.findings.insert(1, "line", table.line_numbers[ranked.cell_indices[:, 0]])
    ranked, review = review_findings(ranked, decision_table, source, key, constraints, scores)
    findings, cell_indices = ranked
    column_summary = summarize_columns(frame, schema, ranked)
    conclusions = build_conclusions(column_summary, findings, len(frame), target)
    return Audit(
        table=frame,
        target=target,
        findings=findings,
        cells=cell_indices,
        cell_scores=scores.frame.loc[:, _get_numeric_column_mask(frame, schema)],
        columns=column_summary,
        conclusions=[*conclusions, *review.conclusions],
        constraints=constraints,
        key=key,
        source=source,
        _review=review,
        _score_rows=partial(score_rows, features.numeric_features, scores.row_maxima, seed),
    )


def _check_target_role(target: Hashable, schema: Schema) -> None:
    role = schema.roles[target]
    if role.kind not in USED_KINDS:
        raise InputError(
            f"The target {target!r} cannot be checked: its role is {role.kind!r}, as it "
            f"{role.reason}. Choose another target, omit it, or set its role in `roles`."
        )


def _get_numeric_column_mask(frame: pd.DataFrame, schema: Schema) -> list[bool]:
    """Return whether each column has the role "number" or a numeric dtype."""
    return [
        schema.roles[column].kind == "number" or values.dtype.kind in "iufm"
        for column, values in frame.items()
    ]
