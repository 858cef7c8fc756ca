import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from steadynet import ColumnCoder, InputError, Trimmed


@pytest.fixture
def sales():
    """Linear data with an input outlier in row 0 and a target outlier in row 1."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.uniform(0, 10, 80)}, index=rng.permutation(80))
    y = (2 * X["size"] + rng.normal(0, 0.1, 80)).rename("price")
    X.iloc[0, 0] = 500
    y.iloc[1] = 900
    return X, y


@pytest.mark.parametrize("method", ["iqr", "mahalanobis"])
@pytest.mark.parametrize(
    ("on", "outlier_rows"), [("inputs", [0]), ("target", [1]), ("both", [0, 1])]
)
def test_fit_equals_weighted_fit_without_outlier_rows(sales, method, on, outlier_rows):
    X, y = sales
    weights = np.linspace(1, 3, 80)
    model = Trimmed(LinearRegression(), method, on).fit(X, y, sample_weight=weights)
    assert np.flatnonzero(model.dropped_).tolist() == outlier_rows
    weights[outlier_rows] = 0
    assert_allclose(model.predict(X), LinearRegression().fit(X, y, weights).predict(X))


def test_limits_can_name_the_target(sales):
    model = Trimmed(LinearRegression(), "limits", limits={"price": (None, 100)}).fit(*sales)
    assert np.flatnonzero(model.dropped_).tolist() == [1]


def test_class_with_only_outlier_rows_is_retained():
    X = np.r_[np.linspace(0, 1, 40), 50, 51, -70][:, None]
    model = Trimmed(LogisticRegression()).fit(X, ["low"] * 40 + ["high", "high", "low"])
    assert np.flatnonzero(model.dropped_).tolist() == [42]
    assert model.classes_.tolist() == ["high", "low"]
    assert model.predict_proba(X).shape == (43, 2)


def test_text_columns_and_polars_frames_are_passed_to_estimator(sales):
    features, target = sales
    X = pl.from_pandas(features.assign(town=["a", "b"] * 40))
    y = pl.from_pandas(target)
    model = Trimmed(make_pipeline(ColumnCoder(), LinearRegression())).fit(X, y)
    assert model.score(X[2:], y[2:]) > 0.99


def test_grid_search_selects_threshold_that_drops_outliers(sales):
    search = GridSearchCV(
        Trimmed(LinearRegression()), {"threshold": [1e6, 3]}, scoring="neg_median_absolute_error"
    )
    assert search.fit(*sales).best_params_ == {"threshold": 3}


def test_dropping_all_rows_or_testing_class_labels_raises(sales):
    X, y = sales
    with pytest.raises(InputError, match="flags all 80"):
        Trimmed(LinearRegression(), "limits", limits=(-2, -1)).fit(X, y)
    with pytest.raises(InputError, match="class labels"):
        Trimmed(LogisticRegression(), on="target").fit(X, y > 10)


def test_search_scores_with_sample_weight():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(60, 1))
    y = X[:, 0] + rng.uniform(size=60)
    sample_weight = rng.exponential(size=60)
    # No row is flagged, so both estimators give the same predictions.
    scores = [
        GridSearchCV(estimator, {}, cv=3).fit(X, y, sample_weight=sample_weight).best_score_
        for estimator in (Trimmed(LinearRegression()), LinearRegression())
    ]
    assert scores[0] == pytest.approx(scores[1])
