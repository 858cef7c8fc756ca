import numpy as np
import pandas as pd

from steadynet.auditing.review.generalization import generalize_decisions


def generalize(values, votes, is_bad, issues="x"):
    findings = pd.DataFrame(
        {"issue": issues, "column": "x", "value": values, "detector": "learned"}
    )
    contexts = np.full(len(values), -1)
    return generalize_decisions(findings, np.array(votes), np.array(is_bad, bool), contexts)


def test_three_acceptances_promote_the_issue():
    assert generalize(range(5), [1, 1, 1, 0, 0], [0] * 5).is_promoted.tolist() == [0, 0, 0, 1, 1]
    assert not generalize(range(5), [1, 1, 0, 0, 0], [0] * 5).is_promoted.any()


def test_mixed_decisions_change_no_other_finding():
    result = generalize(range(7), [1, 1, -1, -1, -1, 0, 0], [1] * 6 + [0])
    assert not result.is_promoted.any() and not result.is_withdrawn.any()


def test_rejected_rare_values_do_not_withdraw_errors():
    result = generalize(range(5), [0, -1, -1, -1, 0], [1, 0, 0, 0, 0])
    assert result.is_withdrawn.tolist() == [0, 0, 0, 0, 1]


def test_rejected_outliers_do_not_withdraw_a_gross_error():
    result = generalize([1e11, 900, 800, 700, 950], [0, -1, -1, -1, 0], [1] * 5)
    assert result.is_withdrawn.tolist() == [0, 0, 0, 0, 1]


def test_rejections_of_learned_issues_are_pooled_by_column():
    issues = ["outlier", "outlier", "times 10", "outlier", "times 10", "lost sign"]
    result = generalize(range(1, 7), [-1, -1, -1, 0, 0, 0], [1] * 6, issues)
    assert result.is_withdrawn.tolist() == [0, 0, 0, 1, 1, 0]
