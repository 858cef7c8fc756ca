"""Rank the candidates of a comparison, with confidence bounds on their paired differences."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from steadynet.model_selection.bootstrap import TAIL_PROBABILITY, ClusterBootstrap, Estimate
from steadynet.model_selection.dataset import Dataset, take_rows
from steadynet.model_selection.fitting import FoldResult
from steadynet.model_selection.metrics import (
    average_over_splits,
    compute_dataset_losses,
    finalize_metric,
)
from steadynet.model_selection.splits import CrossValidationSplits

# Row loss differences are winsorized at this quantile of their absolute values.
WINSORIZATION_QUANTILE = 0.99
# A relative difference in error below this is rounding error, and never significant.
RELATIVE_TOLERANCE = 1e-9


class Trial(NamedTuple):
    """One candidate, trained with `corruption_rate` of its training values corrupted."""

    name: str
    corruption_rate: float = 0.0


class PairedComparison:
    """The errors, by `metric`, of trials that were evaluated on the same splits `cv`.

    `fold_results` has one result per split for each trial.
    """

    def __init__(
        self,
        dataset: Dataset,
        cv: CrossValidationSplits,
        fold_results: Mapping[Trial, list[FoldResult]],
        metric: str,
    ) -> None:
        self.dataset = dataset
        self.cv = cv
        self.fold_results = fold_results
        self.metric = metric
        self.candidate_names = [trial.name for trial in fold_results if trial.corruption_rate == 0]
        self._bootstrap = ClusterBootstrap(
            cv.resampling_groups, cv.tested_mask, dataset.sample_weight
        )
        self._losses_by_split = {
            trial: [
                compute_dataset_losses(
                    metric, dataset, np.flatnonzero(split.test_mask), result.predictions
                )
                for split, result in zip(cv.splits, results, strict=True)
            ]
            for trial, results in fold_results.items()
        }
        self._row_losses = {
            trial: average_over_splits(cv, losses)
            for trial, losses in self._losses_by_split.items()
        }

    def exclude_rows(self, is_excluded: np.ndarray) -> "PairedComparison":
        """Return the comparison without the rows `is_excluded`, unless that empties a test set."""
        splits = [
            split._replace(test_mask=split.test_mask & ~is_excluded) for split in self.cv.splits
        ]
        if not is_excluded.any() or not all(split.test_mask.any() for split in splits):
            return self
        fold_results = {
            trial: [
                replace(result, predictions=result.predictions[~is_excluded[split.test_mask]])
                for split, result in zip(self.cv.splits, results, strict=True)
            ]
            for trial, results in self.fold_results.items()
        }
        cv = replace(self.cv, splits=splits)
        return PairedComparison(self.dataset, cv, fold_results, self.metric)

    def estimate_total_bias(self, name: str) -> Estimate:
        """Return the relative bias of the total that the regressor `name` predicts."""
        predictions = [result.predictions[:, 0] for result in self.fold_results[Trial(name)]]
        y_pred = average_over_splits(self.cv, predictions)
        return self._bootstrap.estimate_total_bias(self.dataset.y_encoded, y_pred)

    def get_test_losses(self, trial: Trial) -> np.ndarray:
        """Return the loss of each tested row, averaged over the splits."""
        return self._row_losses[trial][self._bootstrap.row_mask]

    def compute_split_errors(self, trial: Trial) -> np.ndarray:
        """Return the error on each split, with shape (n_splits,)."""
        return self._reduce_split_losses(self._losses_by_split[trial])

    def estimate_error(self, trial: Trial) -> Estimate:
        """Return the error over all tested rows, with its 95% interval."""
        return self._bootstrap.estimate_metric(
            self.metric, self._row_losses[trial], self.dataset.y_encoded
        )

    def estimate_difference(self, name: str, reference_name: str) -> Estimate:
        """Return the error of `name` minus that of `reference_name`, without corruption.

        The 95% interval is Bonferroni-corrected for the number of candidates.
        """
        trial = Trial(name)
        reference = Trial(reference_name)
        error = self.estimate_error(trial).value
        reference_error = self.estimate_error(reference).value
        losses = self._losses_by_split[trial]
        reference_losses = self._losses_by_split[reference]
        tolerance = 0.0 if name == reference_name else RELATIVE_TOLERANCE * reference_error
        return Estimate(
            value=float(error - reference_error),
            low=float(self._compute_difference_lower_bound(losses, reference_losses) - tolerance),
            high=float(tolerance - self._compute_difference_lower_bound(reference_losses, losses)),
        )

    def rank_candidates(self) -> pd.DataFrame:
        """Return the candidates by ascending error, compared with the best and the constant."""
        errors = {name: self.estimate_error(Trial(name)) for name in self.candidate_names}
        ranked_names = sorted(errors, key=lambda name: errors[name].value)
        best_name = ranked_names[0]
        records = []
        for name in ranked_names:
            difference = self.estimate_difference(name, best_name)
            if name == best_name:
                standing = "best"
            elif difference.low > 0:
                standing = "worse"
            else:
                standing = "tied"
            fit_seconds = [result.fit_seconds for result in self.fold_results[Trial(name)]]
            records.append(
                {
                    "arm": name,
                    "error": errors[name].value,
                    "low": errors[name].low,
                    "high": errors[name].high,
                    "difference": difference.value,
                    "difference_low": difference.low,
                    "difference_high": difference.high,
                    "standing": standing,
                    "beats_constant": self.estimate_difference(name, "constant").high < 0,
                    "fit_seconds": np.mean(fit_seconds),
                }
            )
        ranking = pd.DataFrame(records)
        if not self.dataset.is_classification:
            ranking["total_bias"] = [self.estimate_total_bias(name).value for name in ranked_names]
        return ranking

    def _reduce_split_losses(self, losses_by_split: list[np.ndarray]) -> np.ndarray:
        mean_losses = [
            np.average(losses, weights=take_rows(self.dataset.sample_weight, split.test_mask))
            for split, losses in zip(self.cv.splits, losses_by_split, strict=True)
        ]
        return finalize_metric(self.metric, np.array(mean_losses))

    def _compute_resampled_errors(self, losses_by_split: list[np.ndarray]) -> np.ndarray:
        """Return the error over all tested rows, followed by that of each bootstrap resample."""
        row_losses = average_over_splits(self.cv, losses_by_split)
        return finalize_metric(self.metric, self._bootstrap.compute_means(row_losses))

    def _compute_difference_lower_bound(
        self, losses: list[np.ndarray], reference_losses: list[np.ndarray]
    ) -> float:
        """Return a lower confidence bound on the error of `losses` minus the reference's.

        A few extreme losses inflate the variance, and would make a worse candidate appear tied.
        Winsorizing them can only reduce the difference, so the winsorized bound is valid too.
        """
        absolute_differences = np.abs(np.concatenate(losses) - np.concatenate(reference_losses))
        max_difference = np.quantile(absolute_differences, WINSORIZATION_QUANTILE, method="lower")
        winsorized_losses = [
            np.minimum(split_losses, split_reference + max_difference)
            for split_losses, split_reference in zip(losses, reference_losses, strict=True)
        ]
        return max(
            self._compute_student_t_bound(losses, reference_losses),
            self._compute_student_t_bound(winsorized_losses, reference_losses),
        )

    def _compute_student_t_bound(
        self, losses: list[np.ndarray], reference_losses: list[np.ndarray]
    ) -> float:
        """Return the lower Student's t bound on the difference, with a bootstrap variance."""
        n_groups = self._bootstrap.n_groups
        if n_groups < 2:
            return -np.inf
        errors = self._compute_resampled_errors(losses)
        differences = errors - self._compute_resampled_errors(reference_losses)
        variance = np.var(differences[1:]) * n_groups / (n_groups - 1)
        n_splits = len(self.cv.splits)
        if n_splits > 1:
            # Each row also trains the models of the other folds, which can double the variance
            # (Bengio and Grandvalet, 2004). Training randomness appears only between splits.
            split_errors = self._reduce_split_losses(losses)
            split_differences = split_errors - self._reduce_split_losses(reference_losses)
            variance = max(2 * variance, np.var(split_differences, ddof=1) / n_splits)
        # Bonferroni correction: the best candidate is tested against each of the others.
        tail_probability = TAIL_PROBABILITY / (len(self.candidate_names) - 1)
        return differences[0] + stdtrit(n_groups - 1, tail_probability) * np.sqrt(variance)
