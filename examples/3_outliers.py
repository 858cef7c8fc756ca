"""Find outliers by the classical rules, treat them, and see who needs it. Needs boston.csv."""

import numpy as np
import pandas as pd
from command import make_subplots, parse_arguments, print_table
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import steadynet

PLOTTED_COLUMNS = ["CRIM", "NOX", "DIS", "INDUS", "LSTAT"]
MODELS = ["linear", "svm", "neighbours", "forest", "boosting", "adaboost"]


class ClusterMeans(RegressorMixin, BaseEstimator):
    """k-means as a predictor: the mean target of the nearest of 20 clusters."""

    def fit(self, X, y):
        self.clusters_ = KMeans(20, random_state=0).fit(X)
        self.means_ = pd.Series(np.asarray(y)).groupby(self.clusters_.labels_).mean()
        return self

    def predict(self, X):
        return self.means_[self.clusters_.predict(X)].to_numpy()


def run_stress_test(title, y, models, metric=None):
    """Each arm's error on clean test rows, with no faults in training and with 10%."""
    errors = {}
    for faults in ("cells", "targets"):
        result = steadynet.compare(X, y, stress=[0.1], faults=faults, models=models, metric=metric)
        for arm, message in result.failures.items():
            print(f"{arm} failed. {message}")
        errors_by_fraction = result.stress.pivot(index="arm", columns="share", values="error")
        errors |= {"clean": errors_by_fraction[0], f"bad {faults}": errors_by_fraction[0.1]}
    print_table(f"{title}. {result.verdict}", pd.DataFrame(errors))


arguments = parse_arguments(__doc__)
X = steadynet.read_table(arguments.data / "boston.csv")
price = X.pop("PRICE")

rules = {name: steadynet.OutlierRule(name).fit(X) for name in ("iqr", "zscore", "percentile")}
print_table(
    "Cells flagged", pd.DataFrame({name: rule.flags(X).sum() for name, rule in rules.items()}).T
)
print_table(
    "Limits of DIS", pd.DataFrame({name: rule.limits_.loc["DIS"] for name, rule in rules.items()})
)
figure, (histograms, boxes) = make_subplots(2, 6)
for column, histogram_axes, box_axes in zip(PLOTTED_COLUMNS, histograms, boxes, strict=False):
    X[column].plot.hist(ax=histogram_axes, bins=30, title=column)
    X[column].plot.box(ax=box_axes)
    box_axes.hlines(rules["iqr"].limits_.loc[column], 0.6, 1.4, "C3", "dashed")
X.plot.scatter("INDUS", "TAX", ax=histograms[-1])
boxes[-1].remove()
figure.savefig(arguments.out / "3_outliers.png")

absolute = steadynet.MLPRegressor(
    "absolute_error", (), solver="lbfgs", scaling="robust", scale_target=True
)
linear = LinearRegression()
treated = {"none": linear, "drop": steadynet.Trimmed(linear)}
for action in ("clip", "mean", "median", "percentile"):
    treatment = steadynet.OutlierTreatment("iqr", action, percentiles=(5, 90))
    treated[action] = make_pipeline(treatment, linear)
run_stress_test("RMSE of least squares by treatment", price, models=treated)
clusters = make_pipeline(steadynet.ColumnCoder(), ClusterMeans())
others = {"k-means": clusters, "linear, absolute error": absolute, "steady": "steady"}
run_stress_test("RMSE by model", price, models=dict(zip(MODELS, MODELS, strict=True)) | others)
run_stress_test("Error rate for a price above the median", price > price.median(), models=MODELS,
       metric="error_rate")  # fmt: skip
