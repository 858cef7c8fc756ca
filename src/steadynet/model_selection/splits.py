"""Train/test splits that keep duplicate rows and groups on one side."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadynet.exceptions import InputError
from steadynet.model_selection.dataset import Dataset
from steadynet.utils.grouping import find_row_groups, merge_groups
from steadynet.utils.splitting import (
    assign_folds,
    make_holdout_mask,
    make_temporal_holdout_mask,
)
from steadynet.utils.validation import check_integer

DEFAULT_TEST_FRACTION = 0.2
MIN_ROWS = 4
# Cross-validation of a small table is repeated until it has made this many test predictions.
MIN_TEST_PREDICTIONS = 400
MAX_DEFAULT_REPEATS = 5
# The number of contiguous blocks in the bootstrap of a temporal hold-out.
N_TIME_BLOCKS = 20


class Split(NamedTuple):
    """Boolean row masks of shape (n_rows,), and the seed of every estimator fitted on them."""

    train_mask: np.ndarray
    test_mask: np.ndarray
    seed: int


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossValidationSplits:
    """The splits of a study.

    `resampling_groups` has an integer for each row. Rows with equal values are not independent,
    so the bootstrap resamples them together. `description` is shown in the conclusions.
    """

    splits: list[Split]
    resampling_groups: np.ndarray
    description: str

    @property
    def tested_mask(self) -> np.ndarray:
        """The mask of the rows that are in the test set of at least one split."""
        return np.any([split.test_mask for split in self.splits], axis=0)


class RepeatedRows(NamedTuple):
    """Consecutive group IDs of shape (n_rows,). `subjects` also joins the visits of a subject."""

    duplicates: np.ndarray
    subjects: np.ndarray


def find_repeated_rows(dataset: Dataset) -> RepeatedRows:
    """Group the duplicate rows and the repeated visits, as a Steady model does internally.

    Visits are not inferred if `dataset` has groups or times. The former identify the subjects, and
    the latter ask how well the model predicts later rows of the same subjects.
    """
    features = dataset.schema.extract(dataset.X)
    row_groups = find_row_groups(
        features.numeric_features, features.categorical_features, dataset.y_encoded
    )
    duplicates = row_groups.copies if row_groups.has_repeated_visits else row_groups.groups
    has_explicit_split = dataset.groups is not None or dataset.times is not None
    return RepeatedRows(duplicates, duplicates if has_explicit_split else row_groups.groups)


def make_splits(
    dataset: Dataset,
    repeated_rows: RepeatedRows,
    seed: int,
    *,
    folds: int | None,
    repeats: int | None,
    test_share: float | None,
    default_folds: int | None,
) -> CrossValidationSplits:
    """Return the splits specified by the `folds`, `repeats` and `test_share` of `evaluate`.

    `default_folds` applies if `folds` and `test_share` are None; None selects a hold-out.
    """
    check_integer("folds", folds, 2, allow_none=True)
    check_integer("repeats", repeats, 1, allow_none=True)
    n_rows = dataset.n_rows
    if n_rows < MIN_ROWS:
        raise InputError(
            f"Only {n_rows} row(s) have a target. A study requires at least {MIN_ROWS}."
        )
    if folds and test_share is not None:
        raise InputError(
            f"folds={folds} selects cross-validation and test_share={test_share} selects a "
            "hold-out. Pass only one of them."
        )
    groups = repeated_rows.subjects
    if dataset.groups is not None:
        groups = merge_groups(groups, dataset.groups)
    test_fraction = DEFAULT_TEST_FRACTION if test_share is None else test_share
    if dataset.times is not None:
        if folds or repeats:
            raise InputError(
                "time selects a single hold-out, so folds and repeats must be None; got "
                f"folds={folds} and repeats={repeats}."
            )
        return make_temporal_split(dataset.times, groups, test_fraction, seed)

    if test_share is None and not folds and default_folds:
        n_groups = int(groups.max()) + 1
        folds = max(2, min(default_folds, n_groups))
    if repeats is None:
        repeats = min(MAX_DEFAULT_REPEATS, math.ceil(MIN_TEST_PREDICTIONS / n_rows)) if folds else 1

    strata = dataset.y_encoded if dataset.is_classification else None
    test_masks = []
    for repeat in range(repeats):
        repeat_seed = [seed, repeat]
        if folds:
            fold_indices = assign_folds(n_rows, folds, repeat_seed, strata=strata, groups=groups)
            test_masks += [fold_indices == fold for fold in range(folds)]
        else:
            test_masks.append(
                make_holdout_mask(n_rows, test_fraction, repeat_seed, strata=strata, groups=groups)
            )

    if folds:
        description = f"{folds}-fold cross-validation"
    else:
        description = f"a random {test_fraction:.0%} hold-out"
    if repeats > 1:
        description += f", repeated {repeats} times"
    if dataset.groups is not None:
        description += ", with groups kept whole"
    elif groups.max() < repeated_rows.duplicates.max():
        description += (
            f", with the repeated rows of {groups.max() + 1:,} apparent subjects together"
        )
    return CrossValidationSplits(
        splits=[Split(~mask, mask, seed + index) for index, mask in enumerate(test_masks)],
        resampling_groups=groups,
        description=description,
    )


def make_temporal_split(
    times: np.ndarray, groups: np.ndarray, test_fraction: float, seed: int
) -> CrossValidationSplits:
    """Return one split that tests on the latest rows and trains on the rows of other groups."""
    test_mask = make_temporal_holdout_mask(times, test_fraction)
    train_mask = ~np.isin(groups, groups[test_mask])
    if train_mask.sum() < 2:
        raise InputError(
            f"The temporal split has {train_mask.sum()} training row(s), because the other early "
            "rows share a group with a test row. Pass either time or groups, not both."
        )
    # Errors are autocorrelated in time, so the bootstrap resamples contiguous blocks.
    block_indices = np.zeros(len(times), dtype=np.intp)
    test_indices = np.flatnonzero(test_mask)[np.argsort(times[test_mask], kind="stable")]
    block_indices[test_indices] = np.arange(len(test_indices)) * N_TIME_BLOCKS // len(test_indices)
    return CrossValidationSplits(
        splits=[Split(train_mask, test_mask, seed)],
        resampling_groups=block_indices,
        description=f"a hold-out of the last {test_mask.mean():.0%} of rows in time",
    )
