"""From probabilities to decisions: find fraud in about 3% of generated payments."""

import numpy as np
import pandas as pd
from command import parse_arguments, print_table
from scipy.special import expit
from sklearn.metrics import precision_score, recall_score

import steadynet

# A missed fraud costs as much as this many needless checks.
COST_RATIO = 20


def generate_payments(n_rows, seed):
    rng = np.random.default_rng(seed)
    payments = pd.DataFrame(
        {
            "amount": rng.lognormal(3.5, 1, n_rows).round(2),
            "account_age_days": rng.exponential(400, n_rows).round(),
            "channel": rng.choice(["shop", "web", "phone"], n_rows, p=[0.6, 0.3, 0.1]),
        }
    )
    is_new_on_web = (payments["account_age_days"] < 100) & (payments["channel"] == "web")
    log_odds = 1.4 * np.log(payments["amount"]) + 3 * is_new_on_web - 9.8
    is_fraud = rng.random(n_rows) < expit(log_odds)
    return payments.assign(outcome=np.where(is_fraud, "fraud", "genuine"))


arguments = parse_arguments(__doc__)
history = generate_payments(6000, seed=0)
new_payments = generate_payments(20_000, seed=1)
model = steadynet.SteadyClassifier(effort="fast", positive_class="fraud")

evaluation = steadynet.evaluate(model, history, "outcome")
print("\n".join(evaluation.conclusions))
print_table("Held-out results by threshold", evaluation.thresholds)
figures = steadynet.charts(evaluation)
for name in ("precision-recall", "lift"):
    figures[name].savefig(arguments.out / f"rare_events_{name}.png")

policies = {
    "most probable class": {},
    "lowest cost": {"cost_ratio": COST_RATIO},
    "recall of 0.9": {"min_recall": 0.9},
}
is_fraud = new_payments["outcome"] == "fraud"
results = {}
for name, parameters in policies.items():
    model = steadynet.SteadyClassifier(effort="fast", positive_class="fraud", **parameters)
    is_checked = model.fit(history, "outcome").predict(new_payments) == "fraud"
    results[name] = {
        "threshold": model.decision_threshold_.threshold if parameters else 0.5,
        "recall": recall_score(is_fraud, is_checked),
        "precision": precision_score(is_fraud, is_checked, zero_division=np.nan),
        "cost": COST_RATIO * (is_fraud & ~is_checked).sum() + (is_checked & ~is_fraud).sum(),
    }
print_table("Decisions on new payments", pd.DataFrame(results).T)
