"""Back-propagation by hand, then Larose's whole procedure. Needs suite/churn.csv, cereals.csv."""

import numpy as np
import pandas as pd
from command import make_subplots, parse_arguments, print_table
from sklearn.base import clone

import steadynet

arguments = parse_arguments(__doc__)
ONLINE = {"activation": "logistic", "solver": "sgd", "batch_size": 1, "nesterovs_momentum": False}
ONLINE |= {"alpha": 0, "random_state": 0, "learning_rate_init": 0.1}

step = steadynet.MLPRegressor(
    hidden_layer_sizes=2, output_activation="logistic", momentum=0, **ONLINE
)
step.coefs_ = [np.array([[0.6, 0.9], [0.8, 0.8], [0.6, 0.4]]), np.array([[0.9], [0.9]])]
step.intercepts_ = [np.array([0.5, 0.7]), np.array([0.5])]
print(f"The output before the step is {step.predict([[0.4, 0.2, 0.7]])[0]:.7f}. After it:")
step.partial_fit([[0.4, 0.2, 0.7]], [0.8])
layers = zip(step.intercepts_, step.coefs_, strict=True)
for unit, weights in zip("ABZ", (w for layer in layers for w in np.vstack(layer).T), strict=True):
    print(unit, *(f"{weight:.8f}" for weight in weights))

# Min-max coding and flag variables, momentum, a falling rate, a hold-out set and restarts.
TEXTBOOK = ONLINE | {"scaling": "minmax", "momentum": 0.9, "learning_rate": "linear", "n_init": 3}
TEXTBOOK |= {"early_stopping": True, "validation_fraction": 0.2, "n_iter_no_change": 50}
classifier = steadynet.MLPClassifier(hidden_layer_sizes=8, loss="squared_error", **TEXTBOOK)
regressor = steadynet.MLPRegressor(
    hidden_layer_sizes=3, output_activation="logistic", scale_target="minmax", **TEXTBOOK
)
churn = steadynet.read_table(arguments.data / "suite" / "churn.csv")
# The last seven columns are flags already, which the coder makes for itself.
cereals = steadynet.read_table(arguments.data / "cereals.csv").iloc[:, :-7]
for model, table, target in (classifier, churn, "churn"), (regressor, cereals, "Rating"):
    print(f"\n{steadynet.evaluate(model, table, target, checks=False)}")
    model.fit(table.drop(columns=target), table[target])
    effects = steadynet.sensitivity(model, table, target, span="full")
    print_table(f"Sensitivity of {target}", effects.table().head(5))

figure, row = make_subplots(1, 3, sharey=True)
losses = {}
for momentum, axes in zip((0, 0.9, 0.99), row, strict=True):
    for rate in (0.001, 0.01, 0.1, 1, 10):
        model = clone(classifier).set_params(
            learning_rate_init=rate, momentum=momentum, learning_rate="constant", n_init=1,
            early_stopping=False, max_iter=50,
        ).fit(churn.drop(columns="churn"), churn["churn"])  # fmt: skip
        axes.plot(model.loss_curve_, label=f"rate {rate}")
        losses[momentum, rate] = model.loss_
    axes.set(title=f"Momentum {momentum}", xlabel="epoch")
row[0].legend()
figure.savefig(arguments.out / "6_rates.png")
print_table("Training loss after 50 epochs, by momentum and rate", pd.Series(losses).unstack())
