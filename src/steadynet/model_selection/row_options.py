"""The per-row options of a study: time, groups, sample weights and exposure."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steadynet.ensemble.exposure import check_exposure_of_target, resolve_exposure
from steadynet.exceptions import InputError
from steadynet.preprocessing.target import is_column_name, resolve_column
from steadynet.tables.parsing.values import convert_to_numbers
from steadynet.tables.schema.schema import Schema
from steadynet.utils.validation import check_sample_weight


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """One value per input row, or None. `source_columns` hold these values and are no features."""

    times: np.ndarray | None
    groups: np.ndarray | None
    sample_weight: np.ndarray | None
    exposure: np.ndarray | None
    source_columns: list[Hashable]

    def find_zero_weight_rows(self, target: pd.Series) -> np.ndarray:
        """Return the mask of the rows with a numeric `target` and a weight or exposure of 0."""
        has_target = target.notna().to_numpy()
        has_weight = (
            has_target if self.sample_weight is None else has_target & (self.sample_weight > 0)
        )
        if not has_weight.any():
            raise InputError("sample_weight is 0 in every row that has a target. Correct it.")
        if self.exposure is not None:
            check_exposure_of_target(self.exposure, target, has_weight)
            has_weight = has_weight & (self.exposure > 0)
        return has_target & ~has_weight


def resolve_row_options(
    frame: pd.DataFrame, *, time: Any, groups: Any, sample_weight: Any, exposure: Any
) -> RowOptions:
    """Convert each option, a column name of `frame` or one value per row, to an array."""
    options = {"groups": groups, "sample_weight": sample_weight, "exposure": exposure}
    columns = {
        name: resolve_column(name, option, frame)
        for name, option in options.items()
        if option is not None
    }
    if groups is not None:
        groups = pd.factorize(columns["groups"], use_na_sentinel=False)[0]
    if sample_weight is not None:
        sample_weight = convert_to_numbers(columns["sample_weight"])
    return RowOptions(
        times=None if time is None else resolve_times(time, frame),
        groups=groups,
        sample_weight=check_sample_weight(sample_weight, len(frame)),
        exposure=None if exposure is None else resolve_exposure(columns["exposure"], frame),
        source_columns=[
            columns[name].name for name in columns if is_column_name(options[name], frame)
        ],
    )


def resolve_times(time: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return a float for each row: the value of `time`, or the row index if `time` is True."""
    if time is True:
        return np.arange(len(frame), dtype=np.float64)
    time_column = resolve_column("time", time, frame)
    time_frame = pd.DataFrame({0: time_column})
    schema = Schema.learn(time_frame)
    if not schema.numeric_features:
        raise InputError(
            f"The time column {time_column.name!r} contains neither dates nor numbers. Pass a date "
            "or numeric column, or time=True to use the row order."
        )
    return schema.extract(time_frame).numeric_features[:, 0]
