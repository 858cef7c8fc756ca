"""Check two batches of new house sales for drift, and write the second result to drift.html."""

import steadynet
from steadynet.tables.generated import houses

model = steadynet.SteadyRegressor(effort="fast").fit(houses(2000), "price")
sales = houses(1000, seed=1)
print(*steadynet.detect_drift(model, sales).conclusions, sep="\n")

# The supplier now reports miles, a new district has opened, and prices have risen.
sales["distance_km"] /= 1.609
sales.loc[::20, "district"] = "Harbour"
sales["price"] *= 1.2
drift = steadynet.detect_drift(model, sales)
print("", drift, sep="\n")
steadynet.to_html(drift, "drift.html")
