"""Load the model file of a command."""

from pathlib import Path
from typing import Any, NamedTuple

import steadynet


class LoadedModel(NamedTuple):
    """An estimator, and the `like` argument with which to read its input files.

    `like` is the estimator itself for a Steady model, and None for an MLP, which has no `format_`.
    """

    estimator: Any
    like: Any


def load_model(path: Path, n_jobs: int | None) -> LoadedModel:
    """Load the estimator in `path`, and set it to use `n_jobs` threads."""
    estimator = steadynet.load(path)
    estimator.n_jobs = n_jobs
    return LoadedModel(estimator, like=estimator if hasattr(estimator, "format_") else None)
