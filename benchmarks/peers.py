"""Peer implementations of steadynet's features that take more than one library call."""

import catboost
import numpy as np
import pandas as pd
from feature_engine.outliers import Winsorizer
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    ShuffleSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

# feature-engine's names and thresholds for steadynet's rules.
RULES = {
    "iqr": ("iqr", 1.5),
    "zscore": ("gaussian", 3),
    "mad": ("mad", 3.29),
    "percentile": ("quantiles", 0.01),
}


def make_winsorizer(method):
    name, fold = RULES[method]
    return Winsorizer(name, tail="both", fold=fold)


def compute_tree_residuals(table, n_threads):
    """Each column predicted from the others by 100 trees, in three folds."""
    tree_model = LGBMRegressor(objective="l1", n_estimators=100, n_jobs=n_threads, verbose=-1)
    folds = KFold(3, shuffle=True, random_state=0)
    return [
        values - cross_val_predict(tree_model, table.drop(columns=name), values, cv=folds)
        for name, values in table.items()
    ]


def make_catboost(X, estimator_class=catboost.CatBoostRegressor, **options):
    """CatBoost with its defaults, and the non-numeric columns as `cat_features`."""
    categories = list(X.select_dtypes(exclude="number")) or None
    return estimator_class(cat_features=categories, verbose=0, allow_writing_files=False, **options)


class CleanedModel:
    """A model behind a fixed cleaning routine that is fitted on the training rows only.

    Numbers far outside the middle 90% become NaN. A row is dropped if its out-of-fold LightGBM
    error exceeds ten times the median error, or its label has a probability below 0.1.
    """

    def __init__(self, model, is_classifier):
        self.model, self.is_classifier = model, is_classifier

    def mask_outliers(self, X):
        numbers = X[self.low.index]
        return X.assign(**numbers.mask(numbers.lt(self.low) | numbers.gt(self.high)))

    def fit(self, X, y):
        low, high = X.quantile(0.05, numeric_only=True), X.quantile(0.95, numeric_only=True)
        margin = 3 * (high - low).where(high > low)
        self.low, self.high = low - margin, high + margin
        X, folds = self.mask_outliers(X), KFold(5, shuffle=True, random_state=0)
        encoded = pd.get_dummies(X).to_numpy(float)
        if self.is_classifier:
            tree_model = LGBMClassifier(learning_rate=0.03, n_jobs=1, verbose=-1)
            probabilities = cross_val_predict(
                tree_model, encoded, y, cv=folds, method="predict_proba"
            )
            is_inlier = probabilities[np.arange(len(y)), y] >= 0.1
        else:
            tree_model = LGBMRegressor(objective="l1", n_jobs=1, verbose=-1)
            absolute_errors = np.abs(y - cross_val_predict(tree_model, encoded, y, cv=folds))
            is_inlier = absolute_errors <= 10 * np.median(absolute_errors)
        self.model.fit(X[is_inlier], y[is_inlier])

    def predict(self, X):
        return self.model.predict(self.mask_outliers(X))

    def predict_proba(self, X):
        return self.model.predict_proba(self.mask_outliers(X))


def make_encoder():
    return make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(max_categories=100),
    )


def score_on_holdout(X, y):
    return cross_validate(make_catboost(X), X, y, cv=ShuffleSplit(1, test_size=0.2, random_state=0))


def run_grid_search(X, y):
    """A linear model and boosting, untreated and clipped, in three folds."""
    grid = {
        "treatment": ["passthrough", make_winsorizer("iqr")],
        "model": [Ridge(), HistGradientBoostingRegressor()],
    }
    steps = Pipeline([(name, choices[0]) for name, choices in grid.items()])
    return GridSearchCV(steps, grid, cv=3, refit=False).fit(X, y)


def inspect_model(model, X, y):
    """As in `sensitivity`: 21 points a column from one row, and five shuffles of 2,000 rows."""
    for column, values in X.items():
        grid = {column: values.quantile([(index + 1) / 22 for index in range(21)]).to_numpy()}
        partial_dependence(model, X.iloc[:1], [column], custom_values=grid)
    return permutation_importance(model, X.iloc[:2000], y.iloc[:2000], n_repeats=5)
