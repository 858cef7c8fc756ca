from sklearn.utils.estimator_checks import parametrize_with_checks

from steadynet import SteadyClassifier, SteadyRegressor


def get_expected_failures(estimator):
    reason = "repeating a row changes the folds, knots and batches, which its weight does not"
    return {
        "check_sample_weight_equivalence_on_dense_data": reason,
        "check_sample_weight_equivalence_on_sparse_data": reason,
    }


@parametrize_with_checks(
    [SteadyRegressor(effort="fast"), SteadyClassifier(effort="fast")],
    expected_failed_checks=get_expected_failures,
    xfail_strict=True,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
