"""The one-sentence reason of each finding."""

import math
from typing import Any

import numpy as np

from steadynet.auditing.detectors.censoring import CensoringLimit
from steadynet.detection.distributions import MAX_CLASSES
from steadynet.detection.errors.mechanisms import COMMON_MECHANISMS, MECHANISM_NAMES, MECHANISMS
from steadynet.tables.faults import count_decimals
from steadynet.utils.formatting import sanitize_text
from steadynet.utils.statistics import compute_center_and_scale

_MAX_TEXT_LENGTH = 40
# Rounding to more decimals than this overflows float64.
_MAX_DECIMALS = 300


def format_value(value: Any) -> str:
    """Format a cell for a message. Anything but a number is sanitized, truncated and quoted."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.number):
        return f'"{sanitize_text(value, _MAX_TEXT_LENGTH)}"'
    magnitude = abs(float(value))
    if 1e6 <= magnitude < 1e15:
        return f"{value:,.0f}"
    if magnitude >= 1e4:
        return f"{value:,.8g}"
    return f"{value:.7g}"


def format_column(column: Any) -> str:
    """Format a column name for a message, in quotes even if it is a number."""
    return format_value(str(column))


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 cell" or "1,200 cells"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _convert_to_date(days: float) -> np.datetime64:
    """Convert days since 1970 to a date, or to NaT if `days` is NaN or out of range."""
    return np.datetime64(math.floor(days) if abs(days) < 1e8 else "NaT", "D")


class NumericMessageFormatter:
    """Formats the findings of a numeric column, or of a date column given as days since 1970.

    In the methods, `lower` and `upper` are the cell's prediction interval.
    """

    def __init__(self, values: np.ndarray, *, is_date: bool = False) -> None:
        observed = values[~np.isnan(values)]
        self.is_date = is_date
        self._minimum = float(observed.min()) if len(observed) else np.nan
        self._maximum = float(observed.max()) if len(observed) else np.nan
        self._column_decimals = count_decimals(observed, 1e-7)
        # Round estimates to the column's decimals, or to 4 significant digits of its scale.
        scale_decimals = 0
        if not is_date:
            scale = compute_center_and_scale(observed).scale
            scale_decimals = max(3 - math.floor(math.log10(scale)), 0)
        max_decimals = _MAX_DECIMALS if self._column_decimals is None else self._column_decimals
        self._estimate_decimals = min(scale_decimals, max_decimals)

    @property
    def precision(self) -> float:
        """The power of ten that the column is rounded to, or 0."""
        return 0.0 if self._column_decimals is None else 10.0**-self._column_decimals

    def round_values(self, values: np.ndarray) -> np.ndarray:
        """Return `values` with the decimals of the column."""
        return values if self._column_decimals is None else values.round(self._column_decimals)

    def convert_estimates(self, estimates: np.ndarray) -> Any:
        """Return `estimates` clipped to the column's range, as rounded numbers or as dates."""
        clipped = np.clip(estimates, self._minimum, self._maximum)
        rounded = np.round(clipped, self._estimate_decimals) + 0.0  # Converts -0.0 to 0.0.
        if self.is_date:
            return [_convert_to_date(days).item() for days in rounded]
        return rounded

    def describe_error(self, value: float, expected: float, lower: float, upper: float) -> str:
        """Return the reason of an "error" finding that no mechanism explains."""
        if self.is_date:
            direction = "late" if value > expected else "early"
        else:
            direction = "high" if value > expected else "low"
        lower_text = self._format_estimate(lower)
        upper_text = self._format_estimate(upper)
        suffix = f" ({lower_text} to {upper_text})" if lower_text != upper_text else ""
        return (
            f"{self._format_cell(value)} is too {direction} for this row, which suggests about "
            f"{self._format_estimate(expected)}{suffix}."
        )

    def describe_correction(
        self, mechanism: int, value: float, expected: float, corrected: float
    ) -> str:
        """Return the reason of an error that ``MECHANISM_NAMES[mechanism]`` explains."""
        factor = MECHANISMS[mechanism].factor if mechanism < len(COMMON_MECHANISMS) else None
        if factor is None:
            cause = f"it may be {MECHANISM_NAMES[mechanism]}"
        elif factor < 0:
            cause = "its sign may have been lost or added"
        else:
            size = "large" if factor > 1 else "small"
            cause = f"it may be a factor of {max(factor, 1 / factor):,.0f} too {size}"
        return (
            f"{self._format_cell(value)} is too {'high' if value > corrected else 'low'} for this "
            f"row, which suggests about {self._format_estimate(expected)}; {cause}, as "
            f"{self._format_cell(corrected)} would fit."
        )

    def describe_rare_value(self, value: float, expected: float, lower: float, upper: float) -> str:
        """Return the reason of a "rare" finding."""
        value_text = self._format_cell(value)
        if lower <= value <= upper:
            return f"{value_text} is extreme for this column, but fits the rest of its row."
        return (
            f"{value_text} is unusual where the row suggests about "
            f"{self._format_estimate(expected)}, but may well be real."
        )

    def _format_cell(self, value: float) -> str:
        return str(_convert_to_date(value)) if self.is_date else format_value(value)

    def _format_estimate(self, estimate: float) -> str:
        clipped = min(max(estimate, self._minimum), self._maximum)
        return self._format_cell(round(clipped, self._estimate_decimals) + 0.0)


class CategoricalMessageFormatter:
    """Formats the findings of a categorical column, whose values are indices into `categories`.

    The methods have the signatures of `NumericMessageFormatter`, and ignore `lower` and `upper`.
    """

    def __init__(self, categories: list[str]) -> None:
        self._categories = categories
        # With more than MAX_CLASSES categories, the detector's last class merges the rarest ones.
        self._n_unmerged = len(categories) if len(categories) <= MAX_CLASSES else MAX_CLASSES - 1

    def convert_estimates(self, estimates: Any) -> list[str | None]:
        """Return the category of each predicted class, or None for the merged class."""
        return [
            self._categories[int(code)] if code < self._n_unmerged else None for code in estimates
        ]

    def describe_error(self, code: int, expected: float, lower: float, upper: float) -> str:
        """Return the reason of an "error" finding."""
        category = self.convert_estimates([expected])[0]
        suggestion = "one of the rarer levels" if category is None else format_value(category)
        value_text = format_value(self._categories[code])
        return f"{value_text} is unlikely for this row, which suggests {suggestion}."

    def describe_rare_value(self, code: int, expected: float, lower: float, upper: float) -> str:
        """Return the reason of a "rare" finding."""
        value_text = format_value(self._categories[code])
        return f"{value_text} is unusual for this row, but may well be real."


def describe_misspelling(category: str, count: int, correction: str, correction_count: int) -> str:
    """Return the reason for a `category` that is a misspelling of `correction`."""
    return (
        f"{format_value(category)} ({format_count(count, 'cell')}) looks like a misspelling of "
        f"{format_value(correction)} ({format_count(correction_count, 'cell')})."
    )


def name_sentinel_issue(value: Any, column: Any) -> str:
    """Return the issue of the cells of `column` that hold the sentinel `value`."""
    return f"{format_value(value)} in {format_column(column)}"


def describe_sentinel(value: Any, count: int) -> str:
    """Return the reason for a detected sentinel value that occurs `count` times."""
    return (
        f"{format_value(value)} looks like a code for a missing value "
        f"({format_count(count, 'cell')} in this column)."
    )


def describe_censoring(limit: CensoringLimit) -> str:
    """Return the reason of a "capped" finding."""
    side = "top" if limit.is_upper else "bottom"
    direction = "higher" if limit.is_upper else "lower"
    return (
        f"{format_count(limit.n_cells, 'cell')} pile up at {format_value(limit.value)}, the {side} "
        f"of the column, so {direction} values were probably cut off there."
    )


def describe_rejected_cell(value: Any, cause: str, *, is_date: bool, valid_range: Any) -> str:
    """Return the reason for a rejected cell. `cause` is as in `FeatureArrays.rejected`."""
    value_text = format_value(value)
    if cause == "code":
        return f"{value_text} was given as a code for a missing value."
    if cause == "infinite":
        return f"{value_text} is not a finite number, perhaps from a division by zero."
    if cause == "range":
        format_bound: Any = _convert_to_date if is_date else format_value
        lower, upper = ("any" if bound is None else format_bound(bound) for bound in valid_range)
        return f"{value_text} is outside the valid range given ({lower} to {upper})."
    return f"{value_text} cannot be read as a {'date' if is_date else 'number'}."
