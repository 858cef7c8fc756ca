"""Time, peak memory and R² of a default fit on generated reviews of 200 characters each."""

import argparse
import resource
import time

import numpy as np
import pandas as pd

import steadynet

N_WORDS = 20_000
N_CHARACTERS = 200
WORDS_PER_REVIEW = 40
N_TEST_ROWS = 5000


def generate_reviews(n_rows, rng):
    """Return reviews of Zipf-distributed words. A tenth of the words affect the rating."""
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = np.array(
        ["".join(rng.choice(letters, rng.integers(4, 9))) for _ in range(N_WORDS)], object
    )
    effects = rng.normal(size=N_WORDS) * (rng.random(N_WORDS) < 0.1)
    frequencies = 1 / np.arange(10, N_WORDS + 10)
    indices = rng.choice(N_WORDS, (n_rows, WORDS_PER_REVIEW), p=frequencies / frequencies.sum())
    is_included = np.cumsum(np.array([len(word) + 1 for word in words])[indices], 1) <= N_CHARACTERS
    prices = rng.normal(size=n_rows)
    ratings = (effects[indices] * is_included).sum(axis=1) + prices + rng.normal(0, 0.5, n_rows)
    reviews = [" ".join(words[row])[:N_CHARACTERS] for row in indices]
    return pd.DataFrame({"review": reviews, "price": prices, "rating": ratings})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--effort", default="default")
    arguments = parser.parse_args()
    table = generate_reviews(arguments.rows + N_TEST_ROWS, np.random.default_rng(0))
    model = steadynet.SteadyRegressor(effort=arguments.effort, n_jobs=1)
    start_time = time.process_time()
    model.fit(table[N_TEST_ROWS:], "rating")
    fit_time = time.process_time()
    r2 = model.score(table[:N_TEST_ROWS], "rating")
    print(f"fit: {fit_time - start_time:.1f} s of processor time")
    print(f"predict: {1e6 * (time.process_time() - fit_time) / N_TEST_ROWS:.0f} µs a row")
    print(f"R²: {r2:.3f}")
    # Linux reports kilobytes.
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
