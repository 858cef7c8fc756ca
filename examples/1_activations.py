"""Do outliers hurt ReLU networks more than sigmoid ones? Needs california.csv."""

import time
from itertools import product

import numpy as np
import pandas as pd
from command import make_subplots, parse_arguments, print_table
from joblib import Parallel, delayed
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import train_test_split

import steadynet

LIMITS = {"AveRooms": 12, "AveOccup": 6, "AveBedrms": 3, "Population": 5810}
SIZES = {"deep": (64, 32, 16), "shallow": (1,)}
ACTIVATIONS = ("relu", "logistic")


def make_network(depth, activation, **options):
    published = {"batch_size": 32, "max_iter": 600, "n_iter_no_change": np.inf, "alpha": 0}
    return steadynet.MLPRegressor(
        hidden_layer_sizes=SIZES[depth], activation=activation, scaling="standard", **published
    ).set_params(**options)


def run_published_design(X, y, depth, activation, rows):
    """Rows are dropped before the split, and only the first layer has an activation."""
    is_inlier = (X[list(LIMITS)] < pd.Series(LIMITS)).all(axis=1) | (rows == "all")
    X_train, X_test, y_train, y_test = train_test_split(
        X[is_inlier], y[is_inlier], test_size=0.3, random_state=0
    )
    layers = [activation, "identity", "identity"][: len(SIZES[depth])]
    model = make_network(depth, layers, random_state=0).fit(X_train, y_train)
    pairs = (X_train, y_train), (X_test, y_test)
    return is_inlier.sum(), *(mean_squared_error(y, model.predict(X)) for X, y in pairs)


def run_fair_design(X, y, depth):
    """Every layer has an activation, and every arm the same five seeds and untouched test rows."""
    limits = {column: (None, np.nextafter(limit, 0)) for column, limit in LIMITS.items()}
    models = {name: make_network(depth, name) for name in ACTIVATIONS}
    models |= {
        f"{n} trimmed": steadynet.Trimmed(models[n], "limits", limits=limits) for n in models
    }
    return steadynet.compare(X, y, models=models, test_share=0.3, repeats=5)


def draw_training(X, y, path, n_epochs=100):
    """The deep network's loss, and how far each layer's weights move in an epoch."""
    figure, (losses, *update_axes) = make_subplots(1, 3)
    for activation, axes in zip(ACTIVATIONS, update_axes, strict=True):
        model, weights = make_network("deep", activation, random_state=0), []
        for _ in range(n_epochs):
            weights.append([layer.copy() for layer in model.partial_fit(X, y).coefs_])
        layers = enumerate(zip(*weights, strict=True), start=1)
        steps = pd.DataFrame(
            {layer_index: np.abs(np.diff(w, axis=0)).mean(axis=(1, 2)) for layer_index, w in layers}
        )
        steps.add_prefix("layer ").plot(
            ax=axes, logy=True, ylim=(5e-4, 0.1), title=f"Updates, {activation}"
        )
        curve = 2 * pd.Series(model.loss_curve_, name=activation)
        curve.plot(ax=losses, title="Training MSE", xlabel="epoch", ylim=(0.2, 0.6), legend=True)
        print(f"\n{activation}: MSE after 10 and 100 epochs {curve[9]:.3f}, {curve[99]:.3f}")
        print_table("Mean change of a weight in an epoch, by layer", steps.mean().to_frame("").T)
    figure.savefig(path)


arguments = parse_arguments(__doc__, fair="repair the design, instead of running it as published")
X = steadynet.read_table(arguments.data / "california.csv")
y = X.pop("MedHouseVal")
if arguments.fair:
    for depth in SIZES:
        result = run_fair_design(X, y, depth)
        errors = (result.runs.set_index("arm")["error"] ** 2).groupby("arm")
        print(f"\n{result}")
        print_table(
            f"Test MSE over five splits, {depth}", errors.agg(["mean", "median", "min", "max"])
        )
    draw_training(X, y, arguments.out / "1_training.png")
else:
    cases, start = list(product(SIZES, ACTIVATIONS, ("all", "trimmed"))), time.perf_counter()
    results = Parallel(-1, prefer="threads")(
        delayed(run_published_design)(X, y, *case) for case in cases
    )
    errors = pd.DataFrame(results, pd.MultiIndex.from_tuples(cases), ["rows", "train", "test"])
    print_table(f"MSE of eight fits, in {time.perf_counter() - start:.1f} s", errors)
