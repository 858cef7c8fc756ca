"""Give the reasons for the predicted prices of new houses, and write them to reasons.html."""

import steadynet
from steadynet.tables.generated import houses

with steadynet.show_progress():
    model = steadynet.SteadyRegressor(effort="fast").fit(houses(2000), "price")
    new_houses = houses(100, seed=1).set_index("sale_id", drop=False)
    explanation = steadynet.explain_rows(model, new_houses, n_reasons=2)

print(explanation)
prices = explanation.contributions.sum(axis=1)
for sale_id, *reasons in explanation.reasons.head(3).itertuples():
    print(f"\nSale {sale_id}: {prices[sale_id]:,.0f}", *reasons, sep="\n  ")
steadynet.to_html(explanation, "reasons.html")
