"""Corrupted tables that exercise every stage of a Steady model."""

import numpy as np
import pandas as pd

from steadynet.tables.generated import houses

OPTIONS = {
    "roles": {"bathrooms": "category", "street": "category"},
    "missing_codes": {"year_built": [0], "district": ["n/k"], "sold": ["1900-01-01"]},
    "valid_ranges": {"bedrooms": (1, 12), "sold": ("2000-01-01", None)},
}


def make_corrupted_houses(n_rows, seed, corruption_rate):
    """Return houses with every type of invalid cell, and a feature of 90 categories."""
    table = houses(n_rows, seed)
    rng = np.random.default_rng(seed)
    table["street"] = [f"Street {number}" for number in rng.integers(0, 90, n_rows)]
    table["sold"] += pd.to_timedelta(rng.integers(0, 24, n_rows), "h")

    # A jump at a threshold and an effect of a ratio make `fit` derive features.
    table["price"] *= 1 + (table["year_built"] > 1975) + (table["plot_m2"] / table["area_m2"] > 3.5)

    def corrupt_column(column, values):
        table[column] = table[column].mask(rng.random(n_rows) < corruption_rate, values)

    for column in "area_m2", "plot_m2", "heating_kwh", "distance_km", "bedrooms", "bathrooms":
        factors = rng.choice([10, 100, -1, 0.1, np.nan, np.inf], n_rows)
        with np.errstate(invalid="ignore"):
            corrupt_column(column, table[column] * factors)
        corrupt_column(column, rng.permutation(table[column]))
    for column, value in [
        ("heating_kwh", -9999),
        ("plot_m2", -9999),
        ("year_built", 0),
        ("district", "N/K"),
        ("district", None),
        ("district", f"New {seed}"),
        ("street", None),
        ("sold", pd.NaT),
        ("sold", pd.Timestamp("1900-01-01")),
        ("sold", pd.Timestamp(f"{2030 + seed}-02-28")),
    ]:
        corrupt_column(column, value)
    corrupt_column("district", " " + table["district"].str.upper())
    return table


TRAIN = make_corrupted_houses(700, 0, 0.015)
TEST = make_corrupted_houses(1500, 1, 0.04)
