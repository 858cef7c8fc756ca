"""The comparisons of new rows with a training summary, each with its minimum effect size."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from steadynet.ensemble.training_summary import (
    FeatureStatistics,
    Moments,
    TrainingSummary,
    compute_moments,
)
from steadynet.inspection.two_sample import (
    Difference,
    compare_cumulative_counts,
    compare_frequencies,
    compare_means,
    compare_rates,
)
from steadynet.preprocessing.privacy import MIN_SUPPORT
from steadynet.tables.schema.schema import Schema
from steadynet.utils.formatting import format_number, sanitize_text

# A shift of half a standard deviation is a distance of 0.14 (uniform) to 0.2 (normal) or more.
MIN_DISTRIBUTION_DISTANCE = 0.1
# Cohen's h. It is 0.28 from 10% to 20%, and 0.2 from 0% to 1% or from 50% to 60%.
MIN_RATE_EFFECT = 0.18
# The replaced rate of training comes from other networks, so small differences are systematic.
MIN_REPLACED_RATE_EFFECT = 0.25
MIN_FACTOR = 1.25
# A change of unit leaves the spread of the logarithms unchanged, up to this ratio.
MAX_LOG_SPREAD_RATIO = 1.15
# In standard deviations of the training predictions.
MIN_PREDICTION_SHIFT = 0.25
MIN_ERROR_RATIO = 1.25
COVERAGE = 0.9
MIN_COVERAGE_LOSS = 0.05
MAX_CATEGORY_LENGTH = 40


class Check(NamedTuple):
    """One comparison. `relative_effect` is the effect size divided by its minimum."""

    column: Hashable
    name: str
    reference: float
    value: float
    relative_effect: float
    p_value: float
    reason: str

    def compute_score(self, significance_level: float) -> float:
        """Return a score that is at least 1 if the effect is both large and significant."""
        relative_z_score = abs(ndtri(self.p_value / 2) / ndtri(significance_level / 2))
        return float(max(min(self.relative_effect, relative_z_score), 0.0))


@dataclass(frozen=True, kw_only=True)
class FeatureComparison:
    """The training summary and the same statistics of new rows.

    `unknown_values` maps a column to its most frequent unknown category and that one's count.
    """

    schema: Schema
    summary: TrainingSummary
    new: FeatureStatistics
    new_medians: np.ndarray
    unknown_values: dict[Hashable, tuple[str, int]]

    def check_features(self) -> Iterator[Check]:
        """Yield the checks that depend on the values of a single column."""
        n_numeric = len(self.schema.numeric_features)
        for index, feature in enumerate(self.schema.numeric_features):
            if feature.date_part is None:
                yield self._check_missing_rate(index)
                yield self._check_distribution(index)
                yield self._check_scale(index)
            elif feature.date_part == "days":
                yield self._check_missing_rate(index)
                yield self._check_dates(index)
        for index in range(len(self.schema.categorical_features)):
            yield self._check_missing_rate(n_numeric + index)
            yield self._check_frequencies(index)
            yield self._check_new_categories(index)

    def check_replaced_rates(self, is_replaced: np.ndarray) -> Iterator[Check]:
        """Yield a check of each feature. `is_replaced` has shape (n_rows, n_features)."""
        for column, reference_rate, rate in zip(
            self.schema.source_columns,
            self.summary.replaced_rates,
            is_replaced.mean(0),
            strict=True,
        ):
            difference = compare_rates(
                reference_rate, self.summary.features.n_rows, rate, len(is_replaced)
            )
            reason = f"{rate:.1%} of the cells are replaced, against {reference_rate:.1%}"
            effect = difference.effect / MIN_REPLACED_RATE_EFFECT
            yield Check(
                column, "replaced", reference_rate, rate, effect, difference.p_value, reason
            )

    def _check_missing_rate(self, index: int) -> Check:
        reference = self.summary.features
        reference_rate = reference.missing_counts[index] / reference.n_rows
        rate = self.new.missing_counts[index] / self.new.n_rows
        difference = compare_rates(reference_rate, reference.n_rows, rate, self.new.n_rows)
        reason = f"{rate:.1%} of the values are missing or invalid, against {reference_rate:.1%}"
        effect = abs(difference.effect) / MIN_RATE_EFFECT
        column = self.schema.source_columns[index]
        return Check(column, "missing", reference_rate, rate, effect, difference.p_value, reason)

    def _check_distribution(self, index: int) -> Check:
        difference = self._compare_distributions(index, only_lower=False)
        edges = self.summary.edges[index]
        reference_median = edges[len(edges) // 2]
        median = self.new_medians[index]
        reason = (
            f"{abs(difference.effect):.0%} of the values have moved "
            f"{'up' if difference.effect > 0 else 'down'}: the median is {format_number(median)}, "
            f"against about {format_number(reference_median)}"
        )
        effect = abs(difference.effect) / MIN_DISTRIBUTION_DISTANCE
        column = self.schema.source_columns[index]
        return Check(
            column, "distribution", reference_median, median, effect, difference.p_value, reason
        )

    def _check_dates(self, index: int) -> Check:
        """New rows are expected to be later, so only dates before the training period count."""
        difference = self._compare_distributions(index, only_lower=True)
        excess = -difference.effect
        reason = f"{excess:.0%} of the dates are earlier than expected from the training period"
        effect = excess / MIN_DISTRIBUTION_DISTANCE
        column = self.schema.source_columns[index]
        return Check(column, "distribution", math.nan, math.nan, effect, difference.p_value, reason)

    def _compare_distributions(self, index: int, *, only_lower: bool) -> Difference:
        reference = self.summary.features
        selection = (index, 0, slice(1)) if only_lower else index
        return compare_cumulative_counts(
            reference.cumulative_counts[selection],
            reference.n_rows - reference.missing_counts[index],
            self.new.cumulative_counts[selection],
            self.new.n_rows - self.new.missing_counts[index],
        )

    def _check_scale(self, index: int) -> Check:
        """Compare the geometric means of the non-zero magnitudes, which a factor multiplies."""
        reference = self.summary.features.log_magnitudes
        new = self.new.log_magnitudes
        difference = compare_means(reference, new, index)
        with np.errstate(over="ignore"):
            factor = np.exp(difference.effect)
        reason = f"the values are about {factor:.3g} times as large"
        effect = abs(difference.effect) / math.log(MIN_FACTOR)
        smaller_std, larger_std = sorted([reference.stds[index], new.stds[index]])
        is_unit_change = larger_std <= MAX_LOG_SPREAD_RATIO * smaller_std + 1e-6
        if is_unit_change:
            reason += ": check the unit"
        name = "unit" if is_unit_change else "scale"
        column = self.schema.source_columns[index]
        return Check(column, name, 1.0, factor, effect, difference.p_value, reason)

    def _check_frequencies(self, index: int) -> Check:
        """Compare the categories that are too frequent in training to owe their rank to chance."""
        feature = self.schema.categorical_features[index]
        n_frequent = sum(count >= 4 * MIN_SUPPORT for count in feature.counts)
        reference_counts, counts = (
            np.append(counts[:n_frequent], counts[n_frequent:].sum())
            for counts in (
                self.summary.features.category_counts[index],
                self.new.category_counts[index],
            )
        )
        difference = compare_frequencies(reference_counts, counts)
        reference_rates = reference_counts / max(reference_counts.sum(), 1)
        rates = counts / max(counts.sum(), 1)
        category_index = np.abs(rates - reference_rates).argmax()
        names = [*map(_quote_category, feature.categories[:n_frequent]), "a rare or new category"]
        reference_rate = reference_rates[category_index]
        rate = rates[category_index]
        reason = (
            f"{rate:.1%} of the values are {names[category_index]}, against {reference_rate:.1%}"
        )
        effect = difference.effect / MIN_DISTRIBUTION_DISTANCE
        return Check(
            feature.column, "distribution", reference_rate, rate, effect, difference.p_value, reason
        )

    def _check_new_categories(self, index: int) -> Check:
        """Compare the rate of all unknown categories, and that of the most frequent one."""
        feature = self.schema.categorical_features[index]
        reference_counts = self.summary.features.category_counts[index]
        counts = self.new.category_counts[index]
        n_reference = int(reference_counts.sum())
        n_new = int(counts.sum())
        # The leave-one-out estimate: without one of its rows, a category of MIN_SUPPORT is unknown.
        n_marginal_rows = MIN_SUPPORT * feature.counts.count(MIN_SUPPORT)
        marginal_fraction = n_marginal_rows / max(sum(feature.counts), 1)
        reference_rate = reference_counts[-1] / max(n_reference, 1)
        reference_rate += (1 - reference_rate) * marginal_fraction
        rate = counts[-1] / max(n_new, 1)
        difference = compare_rates(reference_rate, n_reference, rate, n_new)
        reason = f"{rate:.1%} of the values are new categories, against {reference_rate:.1%}"

        if feature.column in self.unknown_values:
            category, count = self.unknown_values[feature.column]
            reason += f"; {_quote_category(category)} is in {count / n_new:.1%}"
            max_reference_rate = min((MIN_SUPPORT - 1) / max(n_reference, 1), reference_rate)
            single = compare_rates(max_reference_rate, n_reference, count / n_new, n_new)
            difference = max(difference, single, key=lambda item: item.effect)
        effect = difference.effect / MIN_RATE_EFFECT
        return Check(
            feature.column,
            "new categories",
            reference_rate,
            rate,
            effect,
            difference.p_value,
            reason,
        )


def check_replaced_cells(summary: TrainingSummary, is_replaced: np.ndarray) -> Check:
    """Compare the rate of replaced cells over all features."""
    reference_rate = summary.replaced_rates.mean()
    rate = is_replaced.mean()
    # The cells of a row are not independent, so the sample size is the number of rows.
    difference = compare_rates(reference_rate, summary.features.n_rows, rate, len(is_replaced))
    reason = f"{rate:.1%} of all cells are replaced, against {reference_rate:.1%}"
    effect = difference.effect / MIN_RATE_EFFECT
    return Check(None, "replaced", reference_rate, rate, effect, difference.p_value, reason)


def check_predictions(reference: Moments, predictions: np.ndarray, names: list[str]) -> Check:
    """Compare the mean of each output, called `names`, and return the largest shift."""
    new = compute_moments(predictions)
    # The floor keeps rounding errors of a constant prediction from being a shift.
    stds = np.maximum(reference.stds, 1e-6 * np.abs(reference.means) + np.finfo(float).tiny)
    index = int((np.abs(new.means - reference.means) / stds).argmax())
    difference = compare_means(reference, new, index)
    reference_mean = reference.means[index]
    mean = predictions[:, index].mean()
    reason = (
        f"the mean {names[index]} is {format_number(mean)}, against {format_number(reference_mean)}"
    )
    effect = abs(difference.effect) / stds[index] / MIN_PREDICTION_SHIFT
    p_value = min(difference.p_value * max(len(names) - 1, 1), 1.0)
    return Check(None, "predictions", reference_mean, mean, effect, p_value, reason)


def check_errors(summary: TrainingSummary, errors: np.ndarray, metric_name: str) -> Check:
    """Compare the mean of each row's `errors` with the out-of-fold mean."""
    clipped_errors = np.minimum(errors, summary.max_error or np.inf)
    difference = compare_means(summary.errors, compute_moments(clipped_errors[:, None]), 0)
    reference_error = summary.errors.means[0]
    error = clipped_errors.mean()
    reason = f"the {metric_name} is {format_number(error)}"
    if n_clipped := (clipped_errors < errors).sum():
        reason += f" with {n_clipped:,} gross error(s) clipped"
    reason += f", against {format_number(reference_error)}"
    min_increase = (MIN_ERROR_RATIO - 1) * reference_error
    effect = difference.effect / min_increase if min_increase else math.inf
    return Check(None, "error", reference_error, error, effect, difference.p_value, reason)


def check_coverage(summary: TrainingSummary, is_covered: np.ndarray) -> Check:
    """Compare the fraction of targets within their intervals with `COVERAGE`."""
    coverage = is_covered.mean()
    difference = compare_rates(COVERAGE, int(summary.errors.counts[0]), coverage, len(is_covered))
    reason = f"the {COVERAGE:.0%} intervals hold {coverage:.1%} of the targets"
    effect = (COVERAGE - coverage) / MIN_COVERAGE_LOSS
    return Check(None, "coverage", COVERAGE, coverage, effect, difference.p_value, reason)


def _quote_category(category: str) -> str:
    return f'"{sanitize_text(category, MAX_CATEGORY_LENGTH)}"'
