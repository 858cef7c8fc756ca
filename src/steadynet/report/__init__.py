"""HTML reports and Matplotlib charts for the results of the audit and the studies."""
