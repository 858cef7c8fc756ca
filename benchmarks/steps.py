"""Time one Adam step of shallow and deep networks beside JAX, on one core.

Usage: python benchmarks/steps.py [--repeats N]

A time is that of a whole fit, the best of several interleaved ones, divided by its steps. JAX runs
all epochs as one compiled call on batches that are already shuffled, and its compilation is not
counted.
"""

import argparse
import os
import warnings
from functools import partial
from itertools import pairwise

import numpy as np
from timing import clear_blas_settings, measure_best_seconds
from training import ROWS, get_step_factor, make_data, make_fit_function

from steadynet import MLPRegressor

# Inputs, hidden layers and batch size.
SHAPES = [
    (21, (100,), 128),
    (8, (100,), 200),
    (50, (64,), 64),
    (13, (200,), 32),
    (100, (50,), 256),
    (30, (64, 64), 128),
]
N_EPOCHS = 5


def make_jax_fit_function(X, y, hidden_layer_sizes, batch_size):
    import jax
    import optax

    rng = np.random.default_rng(0)
    optimizer = optax.adam(1e-3)
    sizes = X.shape[1], *hidden_layer_sizes, 1
    initial_parameters = {
        "weights": [
            np.float32(rng.normal(size=shape) / shape[0] ** 0.5) for shape in pairwise(sizes)
        ],
        "biases": [np.zeros(size, np.float32) for size in sizes[1:]],
    }

    def compute_loss(parameters, rows):
        values = jax.numpy.asarray(X)[rows]
        for index, weights in enumerate(parameters["weights"]):
            values = jax.numpy.maximum(values, 0) if index else values
            values = values @ weights + parameters["biases"][index]
        return optax.l2_loss(values[:, 0], jax.numpy.asarray(y)[rows]).mean()

    @jax.jit
    def train(parameters, batches):
        def apply_step(index, state):
            gradient = jax.grad(compute_loss)(state[0], batches[index])
            updates, optimizer_state = optimizer.update(gradient, state[1])
            return optax.apply_updates(state[0], updates), optimizer_state

        initial_state = parameters, optimizer.init(parameters)
        return jax.lax.fori_loop(0, len(batches), apply_step, initial_state)[0]

    n_rows = len(X) // batch_size * batch_size
    orders = [rng.permutation(len(X))[:n_rows] for _ in range(N_EPOCHS)]
    fit = partial(train, initial_parameters, np.reshape(orders, (-1, batch_size)))
    return lambda: jax.block_until_ready(fit())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    clear_blas_settings()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    warnings.simplefilter("ignore")
    print(f"{'Inputs, layers, batch':<24}{'steadynet µs':>14}{'JAX µs':>10}{'Speed-up':>10}")
    for shape in SHAPES:
        n_inputs, hidden_layer_sizes, batch_size = shape
        X, y = make_data(n_inputs)
        fits = [
            make_fit_function(MLPRegressor, X, y, hidden_layer_sizes, batch_size, N_EPOCHS),
            make_jax_fit_function(X, y, hidden_layer_sizes, batch_size),
        ]
        step_factor = get_step_factor(ROWS, batch_size, N_EPOCHS)
        duration, jax_duration = measure_best_seconds(fits, repeats) * step_factor
        print(
            f"{shape!s:<24}{duration:>14.1f}{jax_duration:>10.1f}{jax_duration / duration:>10.2f}"
        )
