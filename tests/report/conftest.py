import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import steadynet
from steadynet.tables.generated import houses

SCRIPT_TAG = "<script>alert(1)</script>"
MATHTEXT = "$x^2$"
INVALID_MATHTEXT = r"$\oops{$ 面积"


@pytest.fixture(scope="session")
def sales():
    """House sales with HTML and mathtext in names, sentinel values and scale errors."""
    table = houses(400).drop(columns=["sale_id", "basement_m2", "bathrooms", "heating_kwh"])
    table.loc[::40, "plot_m2"] = -999
    table.loc[[7, 100], "area_m2"] *= 100
    table.loc[[9, 33], "price"] *= 100
    table["district"] = table["district"].replace(
        {"Old Town": SCRIPT_TAG, "Mill End": INVALID_MATHTEXT}
    )
    return table.rename(
        columns={"area_m2": SCRIPT_TAG, "price": MATHTEXT, "plot_m2": INVALID_MATHTEXT}
    )


@pytest.fixture(scope="session")
def results(sales):
    """One result of each type, by name."""
    X = sales.drop(columns=MATHTEXT)
    y = sales[MATHTEXT]
    labels = sales["district"]
    numeric_features = X[[SCRIPT_TAG, "distance_km"]].clip(upper=300)
    network = steadynet.MLPRegressor(hidden_layer_sizes=(8,), max_iter=5, random_state=0)
    linear = make_pipeline(steadynet.ColumnCoder(), Ridge())
    logistic = make_pipeline(steadynet.ColumnCoder(), LogisticRegression())
    candidates = {
        SCRIPT_TAG: linear,
        INVALID_MATHTEXT: Ridge(),
        "failing": DummyRegressor(strategy="quantile"),
    }
    split_options = {"folds": 2, "repeats": 1}
    with pytest.warns(UserWarning, match="Maximum iterations"):
        regression = steadynet.evaluate(network, numeric_features, np.log(y), **split_options)
    return {
        "audit": steadynet.audit(sales, target=MATHTEXT),
        "regression": regression,
        "classes": steadynet.evaluate(
            logistic, numeric_features, labels, baselines=False, **split_options
        ),
        "comparison": steadynet.compare(
            numeric_features,
            y,
            models=candidates,
            treatments=["none"],
            stress=[0.1],
            **split_options,
        ),
        "bias": steadynet.bias_variance(
            Ridge(), numeric_features, y, noise=1.0, parameter="alpha", values=[1, 1e6], n_rounds=4
        ),
        "sensitivity": steadynet.sensitivity(linear.fit(X, y), X, y),
        "class sensitivity": steadynet.sensitivity(
            logistic.fit(numeric_features, labels), numeric_features
        ),
    }
