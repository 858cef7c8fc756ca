"""SteadyRegressor and SteadyClassifier."""
