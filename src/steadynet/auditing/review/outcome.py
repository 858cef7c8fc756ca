"""What a review changed in an audit, and the same changes in the form that `fit` applies."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steadynet.auditing.repairs import list_replacements
from steadynet.auditing.review.generalization import MIN_ISSUE_DECISIONS
from steadynet.auditing.review.matching import NON_CELL_KINDS
from steadynet.tables.copying import replace_cells
from steadynet.tables.format import Reading
from steadynet.utils.dataframes import as_frame


@dataclass(frozen=True, kw_only=True)
class ReviewOutcome:
    """The findings that were decided, or changed by the decisions on their like.

    Attributes
    ----------
    findings : DataFrame
        The columns of `Audit.findings`, `decision` (None if undecided), the row `position` and
        `is_removed`.
    kept_indices : ndarray
        The index of each in `Audit.findings`, or -1 if it was removed.
    conclusions : list of str
    """

    findings: pd.DataFrame
    kept_indices: np.ndarray
    conclusions: list[str]

    def list_reviewed_cells(
        self, index: pd.Index, is_bad: np.ndarray, bad_columns: set[Hashable]
    ) -> "ReviewedCells":
        """Return the settled cells.

        `is_bad` marks the sentinel values and errors among `findings`. `bad_columns` are those in
        which the audit still has one.
        """
        is_removed = self.findings["is_removed"].to_numpy()
        wrong = self.findings[is_bad & ~is_removed]
        replacements = list_replacements(wrong, wrong["position"].to_numpy())
        right = self.findings[is_removed & ~self.findings["kind"].isin(NON_CELL_KINDS)]
        cells = [right, replacements[replacements["value"].notna() & wrong["decision"].notna()]]
        learned = right[(right["detector"] == "learned") & (right["kind"] == "error")]
        rejection_counts = learned["column"][learned["decision"].notna()].value_counts()
        return ReviewedCells(
            index=index,
            replacements=replacements,
            trusted_cells=pd.concat([frame[["position", "column"]] for frame in cells]),
            trusted_columns=[
                column
                for column, count in rejection_counts.items()
                if count >= MIN_ISSUE_DECISIONS and column not in bad_columns
            ],
        )


@dataclass(frozen=True, kw_only=True)
class ReviewedCells:
    """The cells that a review settled. `fit` applies them to any subset of the audited rows.

    Attributes
    ----------
    index : Index
        Of the audited table. Rows of another table are matched by label.
    replacements : DataFrame
        The `position`, `column` and new `value` of the cells that are wrong.
    trusted_cells : DataFrame
        The `position` and `column` of the cells that are right, or were corrected.
    trusted_columns : list
        The columns with several rejected errors of the learned detector, and no bad cell left.
        Their extremes are real, in new rows too.
    """

    index: pd.Index
    replacements: pd.DataFrame
    trusted_cells: pd.DataFrame
    trusted_columns: list[Hashable]

    def apply(self, table: Any) -> Any:
        """Return `table`, a data frame or a `Reading`, with the wrong cells replaced."""
        frame = as_frame(table)
        replacements = self._select_cells(self.replacements, frame)
        frame = replace_cells(frame, replacements)
        if not isinstance(table, Reading):
            return frame
        replaced_cells = {
            *zip(frame.index[replacements["position"]], replacements["column"], strict=True)
        }
        cells = zip(table.unreadable["row"], table.unreadable["column"], strict=True)
        unreadable = table.unreadable.loc[[cell not in replaced_cells for cell in cells]]
        original = replace_cells(table, replacements)
        return replace(table, table=frame, original=original, unreadable=unreadable)

    def mask_trusted_cells(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return whether each cell of `frame` is trusted."""
        cells = self._select_cells(self.trusted_cells, frame)
        mask = np.zeros(frame.shape, bool)
        column_indices = [frame.columns.get_loc(column) for column in cells["column"]]
        mask[cells["position"].to_numpy(np.intp), np.array(column_indices, np.intp)] = True
        return pd.DataFrame(mask, frame.index, frame.columns)

    def _select_cells(self, cells: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the `cells` that `frame` holds, with their positions in `frame`."""
        cells = cells.loc[[column in frame.columns for column in cells["column"]]]
        if frame.index.equals(self.index):
            return cells
        # In a subset of rows with repeated labels, a label does not identify its row.
        cells = cells[~self.index.duplicated(keep=False)[cells["position"]]]
        labels = self.index.to_flat_index()[cells["position"]]
        rows = pd.DataFrame({"label": frame.index.to_flat_index(), "position": range(len(frame))})
        return cells.drop(columns="position").assign(label=labels).merge(rows, on="label")
