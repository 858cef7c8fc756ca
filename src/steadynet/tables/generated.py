"""A synthetic table of house sales, for the demo, the examples and the tests."""

from typing import Any

import numpy as np
import pandas as pd

from steadynet.exceptions import InputError

# Fraction of sales, median distance from the center in km, mean year built, price factor.
_DISTRICTS = {
    "Old Town": (0.15, 1.5, 1935, 1.25),
    "Riverside": (0.20, 4.0, 1975, 1.15),
    "Northfield": (0.30, 7.0, 1985, 0.90),
    "Mill End": (0.20, 9.0, 1960, 0.80),
    "Hillcrest": (0.15, 13.0, 2000, 1.20),
}


def houses(n_rows: int = 2000, seed: Any = 0) -> pd.DataFrame:
    """Generate `n_rows` error-free house sales. The target, "price", is skewed, with 8% noise.

    The table has an ID, a date, a category, counts, correlated areas, a column that is
    mostly zero, and a few missing values in "plot_m2" and "year_built".

    Examples
    --------
    >>> houses(100, seed=1).shape
    (100, 12)
    """
    if n_rows < 1:
        raise InputError(f"n_rows must be at least 1; got {n_rows}.")
    rng = np.random.default_rng(seed)

    def sample_noise(sigma: float) -> np.ndarray:
        return rng.lognormal(0, sigma, n_rows)

    sale_fractions, median_distances, mean_years, price_factors = np.array(
        list(_DISTRICTS.values())
    ).T
    district = rng.choice(len(sale_fractions), n_rows, p=sale_fractions)
    distance = median_distances[district] * sample_noise(0.25)
    area = 95 * distance**0.12 * sample_noise(0.33)
    plot = area * (1.6 + 0.25 * distance) * sample_noise(0.15)
    bedrooms = np.clip(np.rint(area / 38 * sample_noise(0.13)), 1, None)
    bathrooms = np.clip(np.rint(area / 75 * sample_noise(0.18)), 1, None)
    year_built = np.minimum(
        np.rint(rng.normal(mean_years[district], 11)), 2020 - rng.integers(0, 9, n_rows)
    )
    basement = (rng.random(n_rows) < 0.2) * area * 0.35 * sample_noise(0.2)
    heating = area * (70 + 1.1 * (2020 - year_built)) * sample_noise(0.07)
    day = rng.integers(0, 4 * 365, n_rows)

    price = 3400 * (area + 0.4 * basement) ** 0.85 * plot**0.1 * price_factors[district]
    price *= 1 + 0.5 * np.exp(-distance / 4)
    price *= 1 + ((year_built - 1965) / 110) ** 2 + 0.03 * bathrooms
    price *= (
        1.04 ** (day / 365) * (1 - 0.03 * np.cos(2 * np.pi * day / 365.25)) * sample_noise(0.08)
    )
    plot[rng.random(n_rows) < 0.02] = np.nan
    year_built[rng.random(n_rows) < 0.01] = np.nan
    return pd.DataFrame(
        {
            "sale_id": 10_001 + np.arange(n_rows),
            "sold": np.datetime64("2021-01-01", "s") + day * np.timedelta64(1, "D"),
            "district": np.array(list(_DISTRICTS))[district],
            "distance_km": distance.round(1),
            "area_m2": area.round(1),
            "plot_m2": plot.round(),
            "basement_m2": basement.round(1),
            "bedrooms": bedrooms.astype(np.int64),
            "bathrooms": bathrooms.astype(np.int64),
            "year_built": year_built,
            "heating_kwh": heating.round(-1).astype(np.int64),
            "price": price.round(-2).astype(np.int64),
        }
    )
