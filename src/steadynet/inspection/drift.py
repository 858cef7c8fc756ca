"""Detection of drift: differences between new rows and the rows that a model was trained on."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from steadynet.ensemble.training_summary import (
    compute_feature_statistics,
    compute_row_errors,
    mask_sentinels,
)
from steadynet.exceptions import InputError
from steadynet.inspection.context import mask_invalid_targets
from steadynet.inspection.drift_checks import (
    COVERAGE,
    Check,
    FeatureComparison,
    check_coverage,
    check_errors,
    check_predictions,
    check_replaced_cells,
)
from steadynet.inspection.encoded_rows import (
    EncodedRows,
    check_steady_model,
    encode_rows,
    get_exposure,
)
from steadynet.inspection.results import Drift
from steadynet.preprocessing.target import convert_target, resolve_column
from steadynet.tables.schema.schema import RejectedCell
from steadynet.utils.dataframes import check_not_empty
from steadynet.utils.formatting import join_words
from steadynet.utils.splitting import sample_rows
from steadynet.utils.statistics import compute_weighted_quantiles

# The probability of any alarm on rows like the training rows, shared by all checks (Bonferroni).
FALSE_ALARM_RATE = 0.02
# More rows would not improve on the precision of the training summary.
MAX_ROWS = 100_000
# With fewer rows, a shift of half a standard deviation is likely to go undetected.
MIN_SENSITIVE_ROWS = 200
MAX_DESCRIBED_COLUMNS = 10
# The reason of a column is that of its first drifted check in this order: the most specific one.
CHECK_PRECEDENCE = ("unit", "new categories", "missing", "distribution", "scale", "replaced")


def detect_drift(model: Any, X: Any, y: Any = None, *, exposure: Any = None) -> Drift:
    """Compare the rows of `X` with the summary of the training rows that `model` stores.

    Each column's distribution, missing rate, categories, unit and rate of replaced cells are
    compared, and so are the predictions. Targets add the error and the coverage of intervals. A
    difference counts only if it is both large and statistically significant.

    Parameters
    ----------
    model : fitted SteadyRegressor or SteadyClassifier
    X : table
    y : array-like of shape (n_rows,), or the name of a column, optional
        By default, the model's target column if `X` has it. Missing targets are ignored.
    exposure : array-like, number or column name, optional
        As in `predict`. It is needed only with targets.

    Examples
    --------
    >>> from steadynet import SteadyRegressor
    >>> from steadynet.tables.generated import houses
    >>> model = SteadyRegressor(effort="fast").fit(houses(500), "price")
    >>> rows = houses(500, seed=1)
    >>> columns = detect_drift(model, rows.assign(heating_kwh=rows["heating_kwh"] * 3.6)).columns
    >>> columns.loc[columns["drifted"], "column"].tolist()
    ['heating_kwh']
    """
    check_steady_model(model, "Drift detection")
    if model.training_summary_ is None:
        raise InputError(
            "This model was saved in format 1, which has no summary of the training rows to "
            "compare with. Refit the model to detect drift."
        )
    frame = model.schema_.as_frame(X)
    check_not_empty(frame)
    rows = sample_rows(len(frame), MAX_ROWS)
    sample = frame.iloc[rows]
    encoded = encode_rows(model, sample)
    comparison = _compare_features(model, encoded)
    predictions = model._predict_coordinates(encoded.coordinates)
    checks = [
        *comparison.check_features(),
        *comparison.check_replaced_rates(encoded.is_replaced),
        check_replaced_cells(model.training_summary_, encoded.is_replaced),
        check_predictions(model.training_summary_.predictions, predictions, _name_outputs(model)),
    ]
    y_true = _get_targets(model, frame, y)
    if y_true is not None and not np.isnan(y_true[rows]).all():
        exposure_factors = get_exposure(model, frame, exposure)[rows]
        checks += _check_targets(model, sample, encoded, y_true[rows], exposure_factors)

    check_table = _score_checks(checks)
    columns = _summarize_columns(check_table)
    return Drift(
        task="classification" if is_classifier(model) else "regression",
        target="the target" if model.target_name_ is None else str(model.target_name_),
        conclusions=_build_conclusions(columns, check_table, len(frame), model),
        drifted=bool(check_table["drifted"].any()),
        n_rows=len(frame),
        columns=columns,
        checks=check_table,
    )


def _compare_features(model: Any, encoded: EncodedRows) -> FeatureComparison:
    features = mask_sentinels(model.preprocessor_, encoded.features)
    summary = model.training_summary_
    medians = [compute_weighted_quantiles(values, [0.5]) for values in features.numeric_features.T]
    return FeatureComparison(
        schema=model.schema_,
        summary=summary,
        new=compute_feature_statistics(model.preprocessor_, features, summary.edges),
        new_medians=np.ravel(medians),
        unknown_values=_find_frequent_unknown_values(features.rejected),
    )


def _find_frequent_unknown_values(cells: list[RejectedCell]) -> dict[Hashable, tuple[str, int]]:
    counters: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
    for _, column, value, cause in cells:
        if cause == "unknown level":
            counters[column][str(value).strip()] += 1
    return {column: counter.most_common(1)[0] for column, counter in counters.items()}


def _name_outputs(model: Any) -> list[str]:
    if is_classifier(model):
        return [f"probability of {label}" for label in model.classes_]
    return ["predicted rate" if getattr(model, "uses_exposure_", False) else "prediction"]


def _get_targets(model: Any, frame: pd.DataFrame, y: Any) -> np.ndarray | None:
    """Return target values or class indices (-1 if unknown, NaN if missing), or None."""
    target = y
    name = model.target_name_
    if y is None and name is not None and name not in model.schema_.columns:
        with suppress(InputError):  # The table has no such column.
            target = resolve_column("y", name, frame)
    if target is None:
        return None
    values = convert_target(model, frame, target)
    return values if is_classifier(model) else mask_invalid_targets(values, None)


def _check_targets(
    model: Any, X: Any, encoded: EncodedRows, y_true: np.ndarray, exposure_factors: np.ndarray
) -> Iterator[Check]:
    summary = model.training_summary_
    has_target = ~np.isnan(y_true)
    y_true = y_true[has_target]
    coordinates = encoded.coordinates[has_target]
    if is_classifier(model):
        # The out-of-fold reference is without class weights too.
        inputs = model.preprocessor_.layout.make_inputs(coordinates)
        errors = compute_row_errors(y_true, model._predict_probabilities(inputs))
        yield check_errors(summary, errors, "Brier score")
        return
    predictions = model._predict_coordinates(coordinates) * exposure_factors[has_target]
    errors = compute_row_errors(y_true, predictions)
    yield check_errors(summary, errors, "mean absolute error")
    arguments = (
        {"exposure": exposure_factors[:, 0]} if getattr(model, "uses_exposure_", False) else {}
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The checks report these.
        lower, upper = model.predict_interval(X, COVERAGE, **arguments)[has_target].T
    is_covered = (lower <= y_true) & (y_true <= upper)
    # Intervals are not meant to hold erroneous targets. An excess of them raises the error.
    is_plausible = errors < summary.max_error
    yield check_coverage(summary, is_covered[is_plausible] if is_plausible.any() else is_covered)


def _score_checks(checks: list[Check]) -> pd.DataFrame:
    scores = np.array([check.compute_score(FALSE_ALARM_RATE / len(checks)) for check in checks])
    table = pd.DataFrame(
        {
            "column": pd.Series([check.column for check in checks], dtype=object),
            "check": [check.name for check in checks],
            "drifted": scores >= 1,
            "score": scores,
            "training": [check.reference for check in checks],
            "new": [check.value for check in checks],
            "reason": [check.reason for check in checks],
        }
    )
    # A drifted column makes the detector replace cells of the columns that it predicts too. Their
    # rates are then no evidence against those columns, and only the overall rate is kept.
    has_column = table["column"].notna()
    is_replaced_rate = has_column & (table["check"] == "replaced")
    drifted_columns = table.loc[has_column & ~is_replaced_rate & table["drifted"], "column"]
    if len(drifted_columns):
        table = table[~is_replaced_rate | table["column"].isin(drifted_columns)]
    return table.reset_index(drop=True)


def _summarize_columns(checks: pd.DataFrame) -> pd.DataFrame:
    """Return one row per column, with its highest score and its most specific reason."""
    checks = checks[checks["column"].notna()]
    scores = checks.groupby("column", sort=False)["score"].max()
    alarms = checks[checks["drifted"]]
    alarms = alarms.sort_values("check", key=lambda names: names.map(CHECK_PRECEDENCE.index))
    reasons = alarms.groupby("column", sort=False)["reason"].first()
    columns = pd.DataFrame(
        {
            "column": scores.index,
            "drifted": scores.to_numpy() >= 1,
            "score": scores.to_numpy(),
            "reason": [reasons.get(column, "") for column in scores.index],
        }
    )
    return columns.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _build_conclusions(
    columns: pd.DataFrame, checks: pd.DataFrame, n_rows: int, model: Any
) -> list[str]:
    drifted = columns[columns["drifted"]]
    if len(drifted):
        names = join_words([str(column) for column in drifted["column"]])
        headline = (
            f"{len(drifted):,} of {len(columns):,} columns drifted in {n_rows:,} rows: {names}."
        )
    elif checks["drifted"].any():
        headline = f"No column drifted in {n_rows:,} rows, but the model's results did."
    else:
        headline = f"No drift: the {n_rows:,} row(s) resemble the training rows."
    conclusions = [headline]
    for row in drifted.head(MAX_DESCRIBED_COLUMNS).itertuples():
        conclusions.append(f"{row.column}: {row.reason}.")
    for check in checks[checks["column"].isna()].itertuples():
        if check.drifted or check.check in ("error", "coverage"):
            conclusions.append(f"{'Drift' if check.drifted else 'As expected'}: {check.reason}.")
    if min(n_rows, model.training_summary_.features.n_rows) < MIN_SENSITIVE_ROWS:
        conclusions.append(
            f"With fewer than {MIN_SENSITIVE_ROWS} new or training rows, only large changes are "
            "detected."
        )
    return conclusions
