"""The step of `fit` that applies a reviewer's decisions to the training table."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.preprocessing.target import split_features_and_target
from steadynet.tables.format import Reading
from steadynet.utils.dataframes import as_frame

# The name under which a separate `y` is audited, if it has none or an input column has its name.
_DEFAULT_TARGET_NAME = "target"


class ReviewedTable(NamedTuple):
    """The arguments of `fit` with the wrong cells replaced, and the cells that must be kept.

    `confirmed_cells` is a mask of the columns of `X` that have such a cell.
    """

    X: Any
    y: Any
    confirmed_cells: pd.DataFrame | None = None
    confirmed_targets: np.ndarray | None = None
    trusted_columns: tuple[Hashable, ...] = ()
    is_target_trusted: bool = False


def apply_review(X: Any, y: Any, decisions: Any, audit_options: dict[str, Any]) -> ReviewedTable:
    """Apply `decisions`: None, a `ReviewedCells`, or what `audit` takes, which is then run."""
    if decisions is None:
        return ReviewedTable(X, y)
    # Imported here, so that a process that only predicts does not load the audit.
    from steadynet.auditing.api import audit
    from steadynet.auditing.review.outcome import ReviewedCells

    split = split_features_and_target(X, y)
    name = split.target.name
    if split.dropped_columns:
        table = X if isinstance(X, Reading) else as_frame(X)
    else:
        name = _DEFAULT_TARGET_NAME if name is None else name
        while name in split.features.columns:
            name = f"{name}_"
        table = _append_column(X, split.target.rename(name))
    if not isinstance(decisions, ReviewedCells):
        decisions = audit(table, name, decisions=decisions, **audit_options).get_reviewed_cells()

    frame = as_frame(decisions.apply(table))
    mask = decisions.mask_trusted_cells(frame)
    confirmed_targets = mask.pop(name).to_numpy()
    return ReviewedTable(
        X=frame if split.dropped_columns else frame.drop(columns=[name]),
        y=frame[name].rename(split.target.name),
        confirmed_cells=mask.loc[:, mask.any().to_numpy()],
        confirmed_targets=confirmed_targets,
        trusted_columns=tuple(
            column for column in decisions.trusted_columns if column in mask.columns
        ),
        is_target_trusted=name in decisions.trusted_columns,
    )


def _append_column(X: Any, column: pd.Series) -> Reading | pd.DataFrame:
    frame = pd.concat([as_frame(X), column], axis=1)
    if not isinstance(X, Reading):
        return frame
    original = X.original
    if original.shape[1] and column.name not in original:
        original = pd.concat([original, column], axis=1)
    return replace(X, table=frame, original=original)
