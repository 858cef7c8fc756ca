"""Noise, bias and variance on generated functions, where the truth is known."""

import numpy as np
import pandas as pd
from command import make_subplots, parse_arguments, print_table
from sklearn.linear_model import LinearRegression, Ridge

import steadynet


def compute_true_mean(X):
    return 2 * np.cos(np.pi * X[:, 0]) + X[:, 1:].sum(axis=1)


def generate_sample(n_rows):
    X = rng.uniform(-1, 1, (n_rows, 4))
    return X, compute_true_mean(X) + rng.normal(size=n_rows)


arguments, rng = parse_arguments(__doc__), np.random.default_rng(0)
X, y = generate_sample(4000)
cases = {"truth given": {"truth": compute_true_mean}, "noise given": {"noise": 1}, "neither": {}}
results = {n: steadynet.bias_variance(LinearRegression(), X, y, **cases[n]) for n in cases}
terms = pd.DataFrame({name: result.table().iloc[0] for name, result in results.items()}).T
# A plane misses the cosine, of mean square 2, and each of its five weights adds variance.
variance = (5 * 3 + 3 / np.pi**2) / results["neither"].n_train
terms.loc["known"] = 2, variance, 1, 3 + variance
print_table("The three terms of least squares", terms)

linear_schedule = {
    "adam_schedule": "linear",
    "learning_rate_init": 0.01,
    "batch_size": 32,
    "alpha": 0,
}
noisy = steadynet.MLPRegressor(
    hidden_layer_sizes=(), input_noise=0.5, random_state=0, **linear_schedule
)
weights = {
    "input noise of 0.5": noisy.fit(X, y).coefs_[0][:, 0],
    "L2 of 0.5² a row": Ridge(0.5**2 * len(X)).fit(X, y).coef_,
    "neither": LinearRegression().fit(X, y).coef_,
}
print_table("A linear model's weights", pd.DataFrame(weights).T)

X, y = generate_sample(500)
network = steadynet.MLPRegressor(hidden_layer_sizes=(32, 32), **linear_schedule)
figure, row = make_subplots(1, 4)
sweeps = {"input_noise": [0, 0.1, 0.2, 0.4], "alpha": [0, 0.03, 0.1, 1], "committee": [1, 3, 10]}
for (parameter, values), axes in zip(sweeps.items(), row, strict=False):
    options = {"truth": compute_true_mean, "parameter": parameter, "values": values, "n_rounds": 20}
    table = steadynet.bias_variance(network, X, y, **options).table().set_index(parameter)
    table[["bias2", "variance"]].plot(ax=axes, marker="o")
    print_table(f"A network along {parameter}", table)

x = np.linspace(-1, 1, 4000)
noise_scale = 0.1 + 0.4 * x**2
y = np.sin(3 * x) + rng.normal(0, noise_scale)
network.set_params(loss="gaussian", activation="tanh", random_state=0)
mean, predicted_scale = network.fit(x[:, None], y).predict(x[:, None], return_std=True)
relative_error = np.abs(predicted_scale / noise_scale - 1).mean()
print(f"\nThe learnt size of the noise is off by {relative_error:.1%} on average.")
row[-1].scatter(x, y, s=1, color="silver")
row[-1].plot(x, mean, x, mean - 2 * predicted_scale, "C1", x, mean + 2 * predicted_scale, "C1")
figure.savefig(arguments.out / "5_bias_variance.png")
