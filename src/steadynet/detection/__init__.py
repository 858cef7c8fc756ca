"""The learned cell and target outlier detectors."""
