"""Datasets and estimators shared by the tests of model_selection and inspection."""

import time
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge


def make_linear_data(n_rows, seed=0, noise=0.5):
    """Return X and y = 3a - 2b + Gaussian noise. Column c has no effect."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    return X, (3 * X["a"] - 2 * X["b"] + noise * rng.normal(size=n_rows)).rename("y")


class FitLoggingRegressor(RegressorMixin, BaseEstimator):
    """Ridge regression that creates one file in `log_directory` for each fit.

    If a file named "stop" exists there, the fifth fit raises KeyboardInterrupt.
    """

    def __init__(self, log_directory, alpha=1.0, delay_seconds=0.0):
        self.log_directory = log_directory
        self.alpha = alpha
        self.delay_seconds = delay_seconds

    def fit(self, X, y):
        log_directory = Path(self.log_directory)
        if (log_directory / "stop").exists() and count_fits(log_directory) >= 4:
            raise KeyboardInterrupt
        (log_directory / f"{uuid4().hex}.fit").touch()
        time.sleep(self.delay_seconds)
        self.model_ = Ridge(self.alpha).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def count_fits(log_directory):
    return len(list(log_directory.glob("*.fit")))
