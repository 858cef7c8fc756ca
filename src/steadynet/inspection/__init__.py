"""Analyses of a model: bias and variance, sensitivity and importance."""
