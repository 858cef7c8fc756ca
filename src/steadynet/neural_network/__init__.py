"""Multi-layer perceptrons with scikit-learn's interface, on the compiled engine."""

from steadynet.neural_network.classifier import MLPClassifier
from steadynet.neural_network.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
