"""Checks of one stored part. Each raises a ValueError that names the part."""

from typing import Any

import numpy as np

from steadynet.engine.network import Network
from steadynet.engine.objectives import OUTPUT_ACTIVATIONS, TrainingObjective


def check_condition(condition: Any, name: str) -> None:
    if not condition:
        raise ValueError(f"{name} is inconsistent with the rest of the model")


def check_shape(name: str, values: Any, *shape: int, finite: bool = True) -> None:
    """Check that `values` is numeric, has `shape` and, with `finite`, holds no NaN or infinity."""
    values = np.asarray(values)
    check_condition(values.shape == shape and values.dtype.kind in "biuf", f"the shape of {name}")
    check_condition(not finite or np.isfinite(values).all(), f"a value in {name}")


def check_sorted(name: str, values: np.ndarray, min_length: int) -> None:
    check_shape(name, values, max(len(values), min_length))
    check_condition((values[1:] >= values[:-1]).all(), f"the order of {name}")


def check_network(name: str, network: Network, n_inputs: int, n_outputs: int) -> None:
    actual_shape = network.sizes[0], network.sizes[-1]
    check_condition(actual_shape == (n_inputs, n_outputs), f"the shape of {name}")
    check_condition(np.isfinite(network.parameters).all(), f"a weight in {name}")


def check_objective(objective: TrainingObjective) -> None:
    check_condition(objective.link in OUTPUT_ACTIVATIONS, "an objective's link")
    for values in objective.encoded_scales, objective.target_offsets, objective.target_scales:
        if values:
            check_shape("an objective's target scaling", values, objective.n_outputs)
