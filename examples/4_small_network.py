"""A small regression network beside the default model and the baselines. Needs boston.csv."""

import numpy as np
import pandas as pd
from command import make_subplots, parse_arguments, print_table
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

import steadynet

METRICS = {
    "RMSE": metrics.root_mean_squared_error,
    "MAE": metrics.mean_absolute_error,
    "R²": metrics.r2_score,
}


def make_published_network(seed, **options):
    return steadynet.MLPRegressor(
        hidden_layer_sizes=(16, 8, 4), output_activation="relu", batch_size=32, max_iter=40,
        n_iter_no_change=np.inf, alpha=0, random_state=seed, **options,
    )  # fmt: skip


def compute_scores(model):
    predicted = model.fit(X_train, y_train).predict(X_test)
    return pd.Series({name: metric(y_test, predicted) for name, metric in METRICS.items()})


arguments = parse_arguments(__doc__)
X = steadynet.read_table(arguments.data / "boston.csv")
y = X.pop("PRICE")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=42)

network = make_published_network(0).fit(X_train, y_train, X_val=X_test, y_val=y_test)
print_table(f"{network.summary()['parameters'].sum()} parameters", network.summary())
figure, (target, losses) = make_subplots(1, 2)
y.plot.hist(ax=target, bins=30, density=True, title="PRICE")
y.plot.density(ax=target)
curves = {"training": network.loss_curve_, "validation": network.validation_loss_curve_}
(2 * pd.DataFrame(curves)).plot(ax=losses, title="Mean squared error", xlabel="epoch")
figure.savefig(arguments.out / "4_small_network.png")

for title, options in {"As published": {}, "With scaled inputs": {"scaling": "standard"}}.items():
    seeds = pd.DataFrame(
        [compute_scores(make_published_network(seed, **options)) for seed in range(20)]
    )
    print_table(f"{title}, over 20 seeds", seeds.agg(["min", "median", "max"]))
baselines = {
    "constant": DummyRegressor(),
    "linear": LinearRegression(),
    "boosting": HistGradientBoostingRegressor(),
    "steady": steadynet.SteadyRegressor(),
}
print_table(
    "On the same rows",
    pd.DataFrame({name: compute_scores(model) for name, model in baselines.items()}).T,
)
