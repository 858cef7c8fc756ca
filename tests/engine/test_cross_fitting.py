import numpy as np
import pytest
from numpy.testing import assert_array_equal

from steadynet.engine.cross_fitting import Fold, cross_fit, fit_fold_models, make_folds

FOLD_IDS = np.array([1, 0, 2, 0, 1, 2, 0])


def test_folds_partition_the_given_rows():
    rows = np.array([9, 3, 5, 8, 1, 0, 4])
    folds = make_folds(FOLD_IDS, 3, rows)
    assert [fold.validation_rows.tolist() for fold in folds] == [[3, 8, 4], [9, 1], [5, 0]]
    for fold in folds:
        assert sorted([*fold.training_rows, *fold.validation_rows]) == sorted(rows)


def test_single_fold_trains_on_its_validation_rows():
    (fold,) = make_folds(np.zeros(1, int), 1)
    assert fold.training_rows.tolist() == fold.validation_rows.tolist() == [0]


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("row_order", [None, np.arange(7)[::-1]])
def test_each_row_is_predicted_by_the_model_of_its_fold(n_jobs, row_order):
    def predict_rows(job, rows):
        assert not np.isin(rows, job.fold.training_rows).any()
        return np.column_stack([rows, np.full(len(rows), job.config + job.fold_index)])

    result = cross_fit(
        [10, 20],
        make_folds(FOLD_IDS, 3),
        lambda job: job,
        predict_rows,
        n_outputs=2,
        n_jobs=n_jobs,
        dtype=np.float32,
        row_order=row_order,
    )
    assert_array_equal(result.rows, [1, 3, 6, 0, 4, 2, 5] if row_order is None else row_order)
    assert result.predictions.dtype == np.float32
    assert_array_equal(result.predictions[:, :, 0], [result.rows] * 2)
    assert_array_equal(result.predictions[:, :, 1], np.add.outer([10, 20], FOLD_IDS[result.rows]))
    assert [[job.index for job in jobs] for jobs in result.models] == [[0, 1, 2], [3, 4, 5]]


def test_first_restart_with_the_lowest_loss_is_selected():
    def compute_selection_loss(job):
        assert job.config == "restarted"
        return [5, 1, 1][job.restart_index]

    models = fit_fold_models(
        ["single", "restarted"],
        [Fold(np.arange(3), np.arange(0))],
        lambda job: job,
        n_jobs=2,
        restart_counts=[1, 3],
        compute_selection_loss=compute_selection_loss,
    )
    assert [(job.index, job.restart_index) for (job,) in models] == [(0, 0), (2, 1)]


def test_restarts_require_a_selection_loss():
    with pytest.raises(ValueError, match="compute_selection_loss"):
        fit_fold_models([0], make_folds(FOLD_IDS, 1), lambda job: job, n_jobs=1, restart_counts=[2])
