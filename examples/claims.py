"""Price motor insurance from claims that are mostly zero. Needs car_claims.csv."""

import pandas as pd
from command import parse_arguments, print_table
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import train_test_split

import steadynet


def main():
    arguments = parse_arguments(__doc__)
    policies = pd.read_csv(arguments.data / "car_claims.csv")
    train, test = train_test_split(policies, test_size=0.25, random_state=0)
    # The count and the cost of the claims each reveal the other.
    for target, other_target in ("numclaims", "claimcst0"), ("claimcst0", "numclaims"):
        model = steadynet.SteadyRegressor()
        model.fit(train.drop(columns=other_target), target, exposure="exposure")
        totals = test[["exposure"]].assign(actual=test[target], expected=model.predict(test))
        annual_rates = model.predict(test, exposure=1)
        quintiles = pd.qcut(annual_rates, 5, labels=False, duplicates="drop") + 1
        print_table(f"{target} by quintile of the predicted rate", totals.groupby(quintiles).sum())

        constant = test["exposure"] * train[target].sum() / train["exposure"].sum()
        for name, predictions in ("model", totals["expected"]), ("constant rate", constant):
            deviance = mean_poisson_deviance(test[target], predictions)
            print(f"Poisson deviance of the {name}: {deviance:.5g}")


if __name__ == "__main__":
    main()
