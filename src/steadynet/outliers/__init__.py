"""Classical outlier rules, and the estimators that treat or drop the values they flag."""
