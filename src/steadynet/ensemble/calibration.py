"""Temperature scaling of class probabilities, under uniform label noise."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from steadynet.engine.objectives import OUTPUT_ACTIVATIONS

# Keeps logarithms and logits of probabilities finite.
MIN_PROBABILITY = 1e-12
# The search grids: inverse temperatures from 0.5 to 2, and factors on the detector's noise rate.
INVERSE_TEMPERATURE_GRID = 2 ** np.linspace(-1, 1, 21)
LABEL_NOISE_FACTOR_GRID = np.linspace(0.5, 1.5, 11)
# Bounds the influence of a single row on the log likelihood.
LIKELIHOOD_OFFSET = 1e-4
# A Gaussian prior on the log temperature, which keeps it near 0 on small validation sets.
LOG_TEMPERATURE_PENALTY = 8
# Few iterations keep the factors near 1 where the classes are separable, and totals hardly respond.
N_BALANCING_ITERATIONS = 3


class TemperatureScaling(NamedTuple):
    """The exponent on the probabilities, and the fraction of labels drawn uniformly at random."""

    inverse_temperature: float
    label_noise: float


def apply_temperature(probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Raise (n_rows, n_classes) probabilities to `inverse_temperature` and renormalize them."""
    log_probabilities = np.log(np.maximum(probabilities, MIN_PROBABILITY))
    return OUTPUT_ACTIVATIONS["softmax"](inverse_temperature * log_probabilities)


def fit_temperature_scaling(
    probabilities: np.ndarray,
    labels: np.ndarray,
    sample_weight: np.ndarray,
    initial_label_noise: float,
) -> TemperatureScaling:
    """Maximize the penalized likelihood of `labels` given out-of-fold `probabilities`."""
    n_rows, n_classes = probabilities.shape
    noise_rates = LABEL_NOISE_FACTOR_GRID * initial_label_noise
    label_probabilities = np.array(
        [
            apply_temperature(probabilities, inverse_temperature)[np.arange(n_rows), labels]
            for inverse_temperature in INVERSE_TEMPERATURE_GRID
        ]
    )
    log_likelihoods = np.empty((len(noise_rates), len(INVERSE_TEMPERATURE_GRID)))
    for noise_index, noise_rate in enumerate(noise_rates):
        likelihoods = (1 - noise_rate) * label_probabilities + noise_rate / n_classes
        log_likelihoods[noise_index] = np.log(likelihoods + LIKELIHOOD_OFFSET) @ sample_weight
    scores = log_likelihoods - LOG_TEMPERATURE_PENALTY * np.log(INVERSE_TEMPERATURE_GRID) ** 2
    best_noise_index, best_temperature_index = np.unravel_index(np.argmax(scores), scores.shape)
    return TemperatureScaling(
        inverse_temperature=float(INVERSE_TEMPERATURE_GRID[best_temperature_index]),
        label_noise=float(noise_rates[best_noise_index]),
    )


def compute_balancing_factors(
    probabilities: np.ndarray, inverse_temperature: float, sample_weight: np.ndarray
) -> np.ndarray:
    """Return class factors that restore each class's mean probability after the temperature.

    An inverse temperature of 0.93 alone would turn a probability of 0.03 into 0.038.
    """
    expected_totals = sample_weight @ probabilities + MIN_PROBABILITY
    tempered = apply_temperature(probabilities, inverse_temperature)
    factors = np.ones(probabilities.shape[1])
    for _ in range(N_BALANCING_ITERATIONS):
        totals = (sample_weight / (tempered @ factors)) @ tempered * factors
        factors *= expected_totals / (totals + MIN_PROBABILITY)
    return factors


def compute_mislabel_log_odds(
    probabilities: np.ndarray, labels: np.ndarray, label_noise: float
) -> np.ndarray:
    """Return the posterior log odds that each row's true class differs from its label."""
    n_rows, n_classes = probabilities.shape
    label_probabilities = probabilities[np.arange(n_rows), labels]
    label_probabilities = np.clip(label_probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    random_label_probability = label_noise / n_classes
    likelihood_ratio = random_label_probability / (1 - label_noise + random_label_probability)
    with np.errstate(divide="ignore"):
        return np.log(likelihood_ratio) - logit(label_probabilities)
