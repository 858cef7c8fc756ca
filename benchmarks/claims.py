"""Out-of-fold Poisson deviance and predicted totals on insurance portfolios with exposure.

Run as `python benchmarks/claims.py DATA_DIRECTORY`, where the directory holds car_claims.csv (the
`dataCar` table of de Jong and Heller, 2008). Without it, only the generated portfolio is used.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance
from sklearn.model_selection import KFold

from steadynet import SteadyRegressor

TWEEDIE_POWER = 1.5


class Portfolio(NamedTuple):
    features: pd.DataFrame
    exposure: np.ndarray
    counts: np.ndarray
    costs: np.ndarray


class Split(NamedTuple):
    features: pd.DataFrame
    exposure: np.ndarray
    y: np.ndarray
    training_rows: np.ndarray
    test_rows: np.ndarray


def generate_portfolio(n_rows: int, seed: int = 0) -> Portfolio:
    """Generate policies whose claim rate has interactions, and whose costs are log-normal."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 85, n_rows)
    power = rng.lognormal(4.4, 0.35, n_rows).round()
    region = rng.choice(["city", "suburb", "town", "country"], n_rows)
    annual_distance = rng.gamma(4, 3000, n_rows).round(-2)
    exposure = np.minimum(rng.uniform(0.05, 1.5, n_rows), 1).round(3)
    log_rate = -2.3 + 0.8 * np.exp(-(age - 18) / 8) + 0.3 * np.log(annual_distance / 12_000)
    log_rate += 0.9 * (age < 30) * (power > 100) + 0.6 * (region == "city") * (age > 65)
    counts = rng.poisson(exposure * np.exp(log_rate))
    costs = counts * power * rng.lognormal(2.5, 1.1, n_rows)
    columns = {"age": age, "power": power, "region": region, "annual_distance": annual_distance}
    return Portfolio(pd.DataFrame(columns), exposure, counts, costs.round(2))


def read_car_claims(data_directory: Path) -> Portfolio:
    table = pd.read_csv(data_directory / "car_claims.csv")
    exposure, counts, costs = (
        table.pop(name).to_numpy(float) for name in ("exposure", "numclaims", "claimcst0")
    )
    return Portfolio(table, exposure, counts, costs)


def predict_with_steadynet(split: Split) -> np.ndarray:
    features, exposure, y, train, test = split
    model = SteadyRegressor(n_jobs=1).fit(features.iloc[train], y[train], exposure=exposure[train])
    return model.predict(features.iloc[test], exposure=exposure[test])


def predict_with_glm(split: Split) -> np.ndarray:
    features, exposure, y, train, test = split
    design = pd.get_dummies(features, drop_first=True, dtype=float)
    design = (design - design.mean()) / design.std()
    # Fitting the rates with the exposure as weight is equivalent to a log-exposure offset.
    model = PoissonRegressor(alpha=1e-8, solver="newton-cholesky")
    model.fit(design.iloc[train], y[train] / exposure[train], sample_weight=exposure[train])
    return model.predict(design.iloc[test]) * exposure[test]


def predict_with_catboost(split: Split) -> np.ndarray:
    from catboost import CatBoostRegressor, Pool

    features, exposure, y, train, test = split
    categorical_columns = list(features.select_dtypes(exclude="number"))
    # CatBoost's Poisson loss diverges on large targets, so they are scaled to a mean of at most 1.
    unit = max(y[train].mean(), 1)
    offsets = np.log(exposure * y[train].sum() / exposure[train].sum() / unit)
    pool = Pool(features.iloc[train], y[train] / unit, categorical_columns, baseline=offsets[train])
    model = CatBoostRegressor(
        loss_function="Poisson", thread_count=1, verbose=0, allow_writing_files=False
    ).fit(pool)
    scores = model.predict(features.iloc[test], prediction_type="RawFormulaVal")
    return unit * np.exp(scores + offsets[test])


MODELS: dict[str, Callable[[Split], np.ndarray]] = {
    "steadynet": predict_with_steadynet,
    "glm": predict_with_glm,
    "catboost": predict_with_catboost,
}


def score_model(model_name: str, portfolio: Portfolio, y: np.ndarray, n_folds: int) -> str:
    predictions = np.empty(len(y))
    for train, test in KFold(n_folds, shuffle=True, random_state=0).split(y):
        split = Split(portfolio.features, portfolio.exposure, y, train, test)
        predictions[test] = MODELS[model_name](split)
    return (
        f"Poisson deviance {mean_poisson_deviance(y, predictions):.5f}, "
        f"Tweedie deviance {mean_tweedie_deviance(y, predictions, power=TWEEDIE_POWER):.4f}, "
        f"predicted / actual total {predictions.sum() / y.sum():.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", nargs="?", type=Path)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--folds", type=int, default=3)
    arguments = parser.parse_args()
    portfolios = {"generated": generate_portfolio(40_000)}
    if arguments.data_directory:
        portfolios["car_claims"] = read_car_claims(arguments.data_directory)
    for name, portfolio in portfolios.items():
        for target_name, y in ("counts", portfolio.counts), ("costs", portfolio.costs):
            for model_name in arguments.models:
                scores = score_model(model_name, portfolio, y, arguments.folds)
                print(f"{name:11}{target_name:7}{model_name:10}{scores}", flush=True)


if __name__ == "__main__":
    main()
