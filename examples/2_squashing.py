"""Far points tilt a boundary unless their pull is squashed. The data is generated."""

import numpy as np
import pandas as pd
from command import make_subplots, parse_arguments, print_table
from scipy.special import expit

import steadynet

OBJECTIVES = {"distance": lambda d: d, "ReLU": lambda d: np.maximum(d, 0), "sigmoid": expit}


def fit_boundary(objective, X, sign):
    """Weights and a bias. The three sums take the best line of unit weights through the origin.

    With a free bias the first two would have no maximum.
    """
    if objective not in OBJECTIVES:
        model = steadynet.MLPClassifier(
            hidden_layer_sizes=(), loss=objective, solver="lbfgs", alpha=1, random_state=0
        ).fit(X, sign)
        return model.coefs_[0][:, 0], model.intercepts_[0][0]
    angles = np.linspace(0, 2 * np.pi, 3600)
    weights = np.array([np.cos(angles), np.sin(angles)])
    return weights[:, OBJECTIVES[objective](sign[:, None] * X @ weights).sum(axis=0).argmax()], 0


arguments, rng = parse_arguments(__doc__), np.random.default_rng(0)
sign = np.repeat([-1, 1], 50)
X = rng.normal(size=(100, 2)) * [0.7, 1.5] + np.outer(sign, [1.5, 0])
outliers = rng.normal([-15, 40], 1, (3, 2))
tables = {"before": (X, sign), "after": (np.vstack([X, outliers]), np.r_[sign, 1, 1, 1])}

figure, (boundaries, curves) = make_subplots(2, 2)
results = {}
for (stage, table), axes in zip(tables.items(), boundaries, strict=True):
    axes.scatter(*X.T, c=sign, s=10, cmap="coolwarm")
    axes.set(title=f"{stage.title()} three points near (-15, 40)", xlim=(-5, 5), ylim=(-5, 5))
    for index, objective in enumerate([*OBJECTIVES, "log_loss", "squashing"]):
        weights, bias = fit_boundary(objective, *table)
        point = -bias * weights / (weights @ weights)
        axes.axline(point, point + weights[::-1] * [-1, 1], color=f"C{index}", label=objective)
        results.setdefault(objective, {})[f"angle {stage}"] = np.angle(complex(*weights), deg=True)
        results[objective][f"wrong {stage}"] = np.sum(np.sign(X @ weights + bias) != sign)
boundaries[0].legend(fontsize=7)
print_table(
    "Each boundary's angle in degrees, and its errors on the 100 usual points",
    pd.DataFrame(results).T,
)

x = np.linspace(-3, 3, 60)
y, shift_summaries = np.tanh(x) + rng.normal(0, 0.1, 60), {}
for activation, axes in zip(("relu", "logistic"), curves, strict=True):
    axes.scatter(x, y, s=10, color="grey")
    shifts = []
    for seed in range(20):
        model = steadynet.MLPRegressor(
            hidden_layer_sizes=2, activation=activation, solver="lbfgs", random_state=seed
        )
        before = model.fit(x[:, None], y).predict(x[:, None])
        after = model.fit(np.r_[x, 30, 35, 40][:, None], np.r_[y, 0, 0, 0]).predict(x[:, None])
        shifts.append(np.sqrt(np.mean((after - before) ** 2)))
        axes.plot(x, before, "C0", x, after, "C1", alpha=0.3)
    axes.legend(
        axes.lines[:2], ["without far points", "with three at x = 30 to 40"], title=activation
    )
    shift_summaries[activation] = pd.Series(shifts).describe()[["min", "50%", "max"]]
print_table(
    "How far the curve moves (root mean square) over 20 seeds", pd.DataFrame(shift_summaries).T
)
figure.savefig(arguments.out / "2_squashing.png")
