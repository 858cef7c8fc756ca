"""The cell replacements that repair or clean a table, and their log."""

import numpy as np
import pandas as pd

_LOCATION_COLUMNS = ["row", "line", "key", "column"]


def get_location_columns(findings: pd.DataFrame) -> list[str]:
    """Return the columns of `findings` that locate a cell. Only a `Reading` has `line`."""
    return [name for name in _LOCATION_COLUMNS if name in findings]


def list_replacements(findings: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """Return the `position`, `column` and `value` of each finding, as `replace_cells` takes them.

    `value` is the expected value if it is sure, and otherwise None.
    """
    is_sure = (findings["sure"] & findings["expected"].notna()).to_numpy()
    values = np.where(is_sure, findings["expected"].to_numpy(object), None)
    replacements = findings[["column"]].assign(position=positions)
    return replacements.assign(value=pd.Series(values, index=findings.index, dtype=object))


def log_changes(findings: pd.DataFrame, replacements: pd.DataFrame) -> pd.DataFrame:
    """Return the log of `replacements`, which share their index with `findings`, in row order."""
    replacements = replacements.sort_values("position", kind="stable")
    findings = findings.loc[replacements.index]
    changes = findings[get_location_columns(findings)].assign(
        old_value=findings["value"],
        new_value=replacements["value"],
        action=np.where(replacements["value"].isna(), "blanked", "corrected"),
        issue=findings["issue"],
        reason=findings["reason"],
    )
    return changes.reset_index(drop=True)
