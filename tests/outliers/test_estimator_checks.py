from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadynet import OutlierRule, OutlierTreatment, Trimmed


def get_expected_failures(estimator):
    if isinstance(estimator, Trimmed):
        reason = "duplicating a row changes the limits, but its sample weight does not"
        return {
            "check_sample_weight_equivalence_on_dense_data": reason,
            "check_sample_weight_equivalence_on_sparse_data": reason,
            "check_estimators_nan_inf": "a training row with an infinite value is dropped",
        }
    if isinstance(estimator, OutlierRule) and estimator.method == "iqr":
        reason = "the check expects outliers in clean data; this rule has no contamination rate"
        return {"check_outliers_train": reason, "check_outliers_fit_predict": reason}
    return {}


@parametrize_with_checks(
    [
        OutlierRule("percentile"),
        OutlierRule(),
        OutlierTreatment(),
        Trimmed(Ridge()),
        Trimmed(LogisticRegression()),
    ],
    expected_failed_checks=get_expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
