"""Yearly knots for a date column whose effect is a trend plus a yearly season.

With dense knots, the date can mimic the season, and the month can absorb the trend within each
year. Both fit the training period, and neither continues past it. So the date gets one knot per
year, and the month is scaled by its effect instead of by its number.
"""

from typing import NamedTuple

import numpy as np

from steadynet.preprocessing.privacy import MIN_SUPPORT
from steadynet.tables.schema.calendar import compute_calendar_part
from steadynet.utils.splitting import sample_rows

DAYS_PER_YEAR = 365
MAX_SAMPLE_ROWS = 20_000
MIN_ROWS_PER_KNOT = 3
# The trend must explain this fraction of the variance that the months leave.
MIN_TREND_FRACTION = 0.2
# The threshold of the F-tests for a trend, a season, and an effect that needs dense knots.
MIN_Z_SCORE = 4.0
# Targets beyond this many interdecile ranges from a decile are left out.
FENCE_FACTOR = 1.5


class DateTrend(NamedTuple):
    """The encoding of a date under which its trend continues.

    Attributes
    ----------
    knot_indices : ndarray
        The knots to keep: one per year, and the extrapolation bounds.
    month_effects : ndarray of shape (12,), or None
        The standardized effect of each month, if there is a season.
    """

    knot_indices: np.ndarray
    month_effects: np.ndarray | None


class _LinearFit(NamedTuple):
    coefficients: np.ndarray
    squared_error: float
    degrees_of_freedom: int


def fit_date_trend(days: np.ndarray, y: np.ndarray, knots: np.ndarray) -> DateTrend | None:
    """Return None unless `y` has a trend, which yearly knots and months fit as well as `knots`."""
    lower, upper = np.quantile(y, [0.1, 0.9])
    margin = FENCE_FACTOR * (upper - lower)
    rows = np.flatnonzero(np.isfinite(days) & (y >= lower - margin) & (y <= upper + margin))
    rows = rows[sample_rows(len(rows), MAX_SAMPLE_ROWS)]
    if len(knots) <= 4 or len(rows) < MIN_ROWS_PER_KNOT * len(knots):
        return None
    days = days[rows]
    y = y[rows]
    n_years = int(np.clip(np.rint((knots[-2] - knots[1]) / DAYS_PER_YEAR), 1, len(knots)))
    year_ends = np.linspace(knots[1], knots[-2], n_years + 1)
    yearly_indices = np.unique(np.abs(knots[:, None] - year_ends).argmin(axis=0))

    season = np.ones((len(days), 1))
    if n_years > 1:
        season = np.equal.outer(compute_calendar_part(days, "month"), np.arange(1, 13))
    yearly_basis = _build_spline_basis(days, knots[yearly_indices])
    dense_basis = _build_spline_basis(days, knots[1:-1])
    # The logarithm suits a season that is proportional to the trend.
    for target in (y, np.log(y)) if y.min() > 0 else (y,):
        yearly = _fit_linear_model(np.hstack([season, yearly_basis]), target)
        without_trend = _fit_linear_model(season, target)
        if (
            yearly.squared_error > (1 - MIN_TREND_FRACTION) * without_trend.squared_error
            or _compare_fits(without_trend, yearly) < MIN_Z_SCORE
            or _compare_fits(yearly, _fit_linear_model(np.hstack([season, dense_basis]), target))
            > MIN_Z_SCORE
        ):
            continue
        knot_indices = np.union1d(yearly_indices, [0, 1, len(knots) - 2, len(knots) - 1])
        if _compare_fits(_fit_linear_model(yearly_basis, target), yearly) < MIN_Z_SCORE:
            return DateTrend(knot_indices, None)
        effects = yearly.coefficients[: season.shape[1]]
        row_effects = season @ effects
        effects = (effects - row_effects.mean()) / row_effects.std()
        return DateTrend(knot_indices, np.where(season.sum(axis=0) >= MIN_SUPPORT, effects, 0))
    return None


def _build_spline_basis(days: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(days, knots, values) for values in np.eye(len(knots))])


def _fit_linear_model(design: np.ndarray, y: np.ndarray) -> _LinearFit:
    coefficients, _, rank, _ = np.linalg.lstsq(design.astype(np.float64), y, rcond=None)
    squared_error = float(((y - design @ coefficients) ** 2).sum())
    return _LinearFit(coefficients, squared_error, len(y) - int(rank))


def _compare_fits(restricted: _LinearFit, full: _LinearFit) -> float:
    """Return the F statistic of two nested models as an approximate z-score."""
    n_constraints = restricted.degrees_of_freedom - full.degrees_of_freedom
    if min(n_constraints, full.degrees_of_freedom) <= 0 or not restricted.squared_error:
        return 0.0
    # The floor keeps the rounding errors of a noiseless target from counting as a misfit.
    variance = full.squared_error / full.degrees_of_freedom + 1e-12
    gain = (restricted.squared_error - full.squared_error) / variance
    return float((gain - n_constraints) / np.sqrt(2 * n_constraints))
