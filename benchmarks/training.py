"""Time the MLP estimators: whole fits, each option, online updates, threads and predictions.

Usage: python benchmarks/training.py [steps] [options] [online] [threads] [predict]

Every time is the best of several interleaved calls. Libraries run on one thread, except in
`threads` and in the last line of `predict`.
"""

import argparse
import os
import warnings
from functools import partial

import numpy as np
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from timing import clear_blas_settings, measure_best_seconds

from steadynet import MLPClassifier, MLPRegressor
from steadynet.engine.kernels.records import ACTIVATIONS
from steadynet.neural_network.parameters import SCHEDULES
from steadynet.neural_network.regressor import OUTPUT_ACTIVATIONS, REGRESSION_LOSSES

ROWS = 16_384
SMALL = (64, 32, 16)
# Inputs, hidden layers, batch size, epochs.
SHAPES = {
    "small": (8, SMALL, 32, 10),
    "medium": (32, (128, 128, 128), 64, 3),
    "wide": (64, (256, 256, 256), 256, 3),
}
OPTIONS = [
    *({"activation": name} for name in ACTIVATIONS if name != "relu"),
    *({"output_activation": name} for name in OUTPUT_ACTIVATIONS[1:]),
    *({"loss": name} for name in REGRESSION_LOSSES[1:]),
    *({"adam_schedule": name} for name in SCHEDULES[1:]),
    {"solver": "adamw"},
    {"solver": "sgd"},
    {"solver": "sgd", "nesterovs_momentum": False},
    {"alpha": 0.01},
    {"l1": 0.01},
    {"weight_decay": 0.1},
    {"max_norm": 1.0},
    {"dropout": 0.2},
    {"input_noise": 0.1},
]
CLASS_OPTIONS = [{}, {"loss": "squared_error"}, {"loss": "squashing"}, {"label_noise": 0.1}]


def make_data(n_inputs, n_rows=ROWS):
    """Inputs, and a target from 0 to 1 that suits every loss and output activation."""
    X = np.random.default_rng(0).normal(size=(n_rows, n_inputs)).astype(np.float32)
    return X, 1 / (1 + np.exp(-(X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + X[:, 3])))


def make_fit_function(estimator_class, X, y, hidden, batch, epochs, **options):
    """A function that fits for exactly `epochs`."""
    fixed = {"batch_size": batch, "max_iter": epochs, "n_iter_no_change": epochs, "alpha": 0.0}
    model = estimator_class(hidden_layer_sizes=hidden, random_state=0, **fixed | options)
    return partial(model.fit, X, y)


def print_result(label, duration, peer_duration):
    print(f"  {label:<28}{duration:>10.2f}{peer_duration:>14.1f}{peer_duration / duration:>8.1f}x")


def print_heading(text):
    print(f"{text:<30}{'steadynet':>10}{'scikit-learn':>14}")


def get_step_factor(n_rows, batch, epochs):
    """The factor from a fit's seconds to a step's microseconds."""
    return 1e6 * batch / (epochs * n_rows)


def compare_with_sklearn(label, X, y, hidden, batch, epochs, **options):
    estimator_classes = MLPRegressor, neural_network.MLPRegressor
    fits = [
        make_fit_function(estimator_class, X, y, hidden, batch, epochs, **options)
        for estimator_class in estimator_classes
    ]
    print_result(label, *measure_best_seconds(fits, 3) * get_step_factor(len(X), batch, epochs))


def time_steps():
    print_heading("Microseconds a step")
    for name, (n_inputs, *shape) in SHAPES.items():
        compare_with_sklearn(name, *make_data(n_inputs), *shape)
        rounded = make_fit_function(MLPRegressor, *make_data(n_inputs), *shape, bfloat16=True)
        microseconds = measure_best_seconds([rounded])[0] * get_step_factor(ROWS, *shape[1:])
        print(f"  {'  with bfloat16':<28}{microseconds:>10.2f}")


def time_options(shape="small"):
    n_inputs, *fit_arguments = SHAPES[shape]
    X, y = make_data(n_inputs)
    fit_functions = {"plain": make_fit_function(MLPRegressor, X, y, *fit_arguments)}
    fit_functions |= {
        str(option): make_fit_function(MLPRegressor, X, y, *fit_arguments, **option)
        for option in OPTIONS
    }
    for n_classes in 2, 5:
        labels = np.minimum(y * n_classes, n_classes - 1).astype(int)
        for option in CLASS_OPTIONS:
            fit_functions[f"{n_classes} classes {option}"] = make_fit_function(
                MLPClassifier, X, labels, *fit_arguments, **option
            )
    seconds = measure_best_seconds(list(fit_functions.values()))
    print(f"Whole fits of the {shape} network, in plain fits of {1e3 * seconds[0]:.1f} ms")
    for name, ratio in list(zip(fit_functions, seconds / seconds[0], strict=True))[1:]:
        print(f"  {name:<50}{ratio:.2f}")


def time_online_updates():
    print_heading("Microseconds a batch of one")
    for hidden in SMALL, (100,):
        for solver in "sgd", "adam":
            compare_with_sklearn(
                f"{solver} {hidden}", *make_data(8, 4096), hidden, 1, 1, solver=solver
            )


def time_threads():
    X, y = make_data(8)
    fits = [
        make_fit_function(MLPRegressor, X, y, SMALL, 32, 20, committee=8, n_jobs=n) for n in (1, 2)
    ]
    one, two = measure_best_seconds(fits)
    print(f"Eight small networks: {one:.3f} s on one thread, {two:.3f} s on two, {one / two:.2f}x")


def time_predictions():
    print_heading("Microseconds to predict")
    X, y = make_data(8, 1_000_000)
    X, estimator_classes = X.astype(np.float64), (MLPRegressor, neural_network.MLPRegressor)
    for hidden in SMALL, (100,):
        models = [
            make_fit_function(estimator_class, X[:1000], y[:1000], hidden, 32, 1)()
            for estimator_class in estimator_classes
        ]
        for n_rows, n_threads, repeats in (1, 1, 2000), (len(X), 1, 3), (len(X), os.cpu_count(), 3):
            models[0].set_params(n_jobs=n_threads)
            with threadpool_limits(n_threads):
                seconds = measure_best_seconds(
                    [partial(m.predict, X[:n_rows]) for m in models], repeats
                )
            print_result(f"{hidden} {n_rows:,} on {n_threads}", *seconds * 1e6)


if __name__ == "__main__":
    parts = {
        "steps": time_steps,
        "options": time_options,
        "online": time_online_updates,
        "threads": time_threads,
        "predict": time_predictions,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    clear_blas_settings()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        for name in parser.parse_args().parts:
            parts[name]()
