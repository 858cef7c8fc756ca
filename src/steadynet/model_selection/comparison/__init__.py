"""Paired comparison of models and outlier treatments on shared splits."""

from steadynet.model_selection.comparison.api import compare

__all__ = ["compare"]
