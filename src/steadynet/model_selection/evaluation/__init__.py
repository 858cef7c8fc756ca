"""Evaluation of one model on held-out rows, with baselines and diagnostics."""

from steadynet.model_selection.evaluation.api import evaluate

__all__ = ["evaluate"]
