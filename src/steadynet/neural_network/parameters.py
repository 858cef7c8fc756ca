"""The constructor parameters of both MLP estimators, and the engine configuration they imply."""

# The `declare_*` functions return dataclass fields, which ruff cannot detect.
# ruff: noqa: RUF009

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from steadynet.engine.config import MAX_COUNT, TrainingConfig
from steadynet.engine.kernels.records import ACTIVATIONS
from steadynet.exceptions import InputError
from steadynet.neural_network.constraints import (
    declare_boolean,
    declare_choice,
    declare_integer,
    declare_number,
    declare_parameter,
    get_constraints,
)
from steadynet.utils.statistics import SCALINGS
from steadynet.utils.validation import check_choice, check_integer, check_number

SCHEDULES = ("constant", "invscaling", "adaptive", "linear", "warmup_decay")
BLENDS = ("average", "median", "stack")
# PyTorch's default for AdamW.
ADAMW_WEIGHT_DECAY = 0.01
# scikit-learn's batch size for batch_size="auto".
AUTO_BATCH_SIZE = 200
# "adaptive" is a constant rate that the solver lowers; "linear" is "warmup_decay" without warmup.
_ENGINE_SCHEDULES = {"adaptive": "constant", "linear": "warmup_decay"}
_STOCHASTIC_SOLVER_PARAMETERS = (
    "l1",
    "weight_decay",
    "max_norm",
    "dropout",
    "input_noise",
    "bfloat16",
)


def _as_list(value: Any) -> list[Any]:
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def _check_layer_sizes(name: str, sizes: Any) -> None:
    for size in _as_list(sizes):
        check_integer(f"Each size in {name}", size, 1)


def _check_activations(name: str, activations: Any) -> None:
    for activation in _as_list(activations):
        check_choice(name, activation, ACTIVATIONS)


def _check_random_state(name: str, random_state: Any) -> None:
    if not isinstance(random_state, np.random.RandomState):
        check_number(name, random_state, "[0, 4294967295]", integer=True, alternatives=(None,))


def _check_committee(name: str, committee: Any) -> None:
    if isinstance(committee, list | tuple):
        is_valid = len(committee) > 0 and all(isinstance(item, Mapping) for item in committee)
    else:
        is_valid = isinstance(committee, Integral) and int(committee) > 0
    if not is_valid:
        raise InputError(
            f"{name} must be a positive integer, or a list with one dict of parameters per "
            f"member; got {committee!r}."
        )


@dataclass(eq=False, repr=False)
class MLPParameters:
    """The constructor only stores these. `resolve_member_parameters` validates them in `fit`."""

    # scikit-learn's parameters, with its defaults.
    hidden_layer_sizes: Any = declare_parameter((100,), _check_layer_sizes, positional=True)
    activation: Any = declare_parameter("relu", _check_activations, positional=True)
    solver: str = declare_choice("adam", ("adam", "adamw", "sgd", "lbfgs"))
    alpha: float = declare_number(1e-4, "[0, inf)")
    batch_size: Any = declare_integer("auto", "[1, inf)", "auto")
    learning_rate: str = declare_choice("constant", SCHEDULES)
    learning_rate_init: float = declare_number(1e-3, "(0, inf)")
    power_t: float = declare_number(0.5, "[0, inf)")
    max_iter: int = declare_integer(200, "[1, inf)")
    shuffle: bool = declare_boolean(True)
    random_state: Any = declare_parameter(None, _check_random_state, shared=True)
    tol: float = declare_number(1e-4, "[0, inf)")
    verbose: Any = declare_integer(False, "[0, inf)", True, False)
    warm_start: bool = declare_boolean(False, shared=True)
    momentum: float = declare_number(0.9, "[0, 1]")
    nesterovs_momentum: bool = declare_boolean(True)
    early_stopping: bool = declare_boolean(False, shared=True)
    validation_fraction: float = declare_number(0.1, "[0, 1)", shared=True)
    beta_1: float = declare_number(0.9, "[0, 1)")
    beta_2: float = declare_number(0.999, "[0, 1)")
    epsilon: float = declare_number(1e-8, "(0, inf)")
    n_iter_no_change: Any = declare_integer(10, "[1, inf)", math.inf)
    max_fun: int = declare_integer(15000, "[1, inf)")

    # Additional parameters. With these defaults, training matches scikit-learn's.
    adam_schedule: str = declare_choice("constant", SCHEDULES)
    warmup_fraction: float = declare_number(0.1, "[0, 1)")
    max_time: float | None = declare_number(None, "(0, inf]", None, shared=True)
    target_loss: float | None = declare_number(None, "(-inf, inf)", None)
    n_init: int = declare_integer(1, "[1, inf)")
    l1: float = declare_number(0.0, "[0, inf)")
    weight_decay: float | None = declare_number(None, "[0, inf)", None)
    max_norm: float | None = declare_number(None, "(0, inf)", None)
    dropout: float = declare_number(0.0, "[0, 1)")
    input_noise: float = declare_number(0.0, "[0, inf)")
    bfloat16: bool = declare_boolean(False)
    committee: Any = declare_parameter(1, _check_committee, shared=True)
    blend: str = declare_choice("average", BLENDS, shared=True)
    n_folds: int = declare_integer(5, "[2, inf)", shared=True)
    scaling: str | None = declare_choice(None, SCALINGS, shared=True)
    beyond: str = declare_choice("pass", ("pass", "clamp", "reject"), shared=True)
    n_jobs: int | None = declare_integer(None, "(-inf, inf)", None, shared=True)

    def validate_parameters(self) -> None:
        """Raise InputError for an invalid parameter or combination. `fit` calls this first."""
        for name, constraint in get_constraints(type(self)).items():  # type: ignore[arg-type]
            value = getattr(self, name)
            # Defaults are valid. Skipping them lowers the overhead of each `partial_fit` call.
            if value is not constraint.default:
                constraint.validate(name, value)
        sizes, activations = get_hidden_layers(self)
        if len(sizes) != len(activations):
            raise InputError(
                f"activation lists {len(activations)} functions for {len(sizes)} hidden layers. "
                "Pass one name, or one name per layer."
            )
        if self.solver == "lbfgs":
            for name in _STOCHASTIC_SOLVER_PARAMETERS:
                if getattr(self, name):
                    raise InputError(
                        f"{name} requires solver 'adam', 'adamw' or 'sgd'; got 'lbfgs'."
                    )


def resolve_member_parameters(parameters: MLPParameters) -> list[MLPParameters]:
    """Return the validated parameters of each ensemble member that `committee` describes."""
    parameters.validate_parameters()
    if isinstance(parameters.committee, Integral):
        return [parameters for _ in range(parameters.committee)]
    constraints = get_constraints(MLPParameters)
    overridable_names = [name for name in constraints if not constraints[name].is_shared]
    members = []
    for overrides in parameters.committee:
        member = copy(parameters)
        for name, value in overrides.items():
            check_choice("A committee member's parameter", name, overridable_names)
            setattr(member, name, value)
        member.validate_parameters()
        members.append(member)
    return members


class HiddenLayers(NamedTuple):
    """The number of units and the activation function of each hidden layer."""

    sizes: list[int]
    activations: list[str]


def get_hidden_layers(parameters: MLPParameters) -> HiddenLayers:
    """Normalize `hidden_layer_sizes` and `activation` to one entry per layer."""
    sizes = _as_list(parameters.hidden_layer_sizes)
    if isinstance(parameters.activation, str):
        return HiddenLayers(sizes, [parameters.activation for _ in sizes])
    return HiddenLayers(sizes, list(parameters.activation))


def get_schedule(parameters: MLPParameters) -> str:
    """Return the learning rate schedule that applies to `parameters.solver`."""
    return parameters.learning_rate if parameters.solver == "sgd" else parameters.adam_schedule


def has_fixed_schedule(parameters: MLPParameters) -> bool:
    """Return whether the learning rate is scheduled to reach zero at `max_iter`."""
    return parameters.solver != "lbfgs" and get_schedule(parameters) in ("linear", "warmup_decay")


def build_training_config(
    parameters: MLPParameters, *, n_epochs: int, loss_scale: float, stop_on_plateau: bool
) -> TrainingConfig:
    """Return the engine configuration for a stochastic solver.

    `n_iter_no_change` applies to the training loss only if `stop_on_plateau` is true.
    """
    optimizer = "adam"
    if parameters.solver == "sgd":
        optimizer = "nesterov" if parameters.nesterovs_momentum else "sgd"
    weight_decay = parameters.weight_decay
    if weight_decay is None:
        weight_decay = ADAMW_WEIGHT_DECAY if parameters.solver == "adamw" else 0.0
    n_iter_no_change = MAX_COUNT
    if stop_on_plateau:
        n_iter_no_change = int(min(parameters.n_iter_no_change, MAX_COUNT))
    schedule = get_schedule(parameters)
    return TrainingConfig(
        n_epochs=int(n_epochs),
        batch_size=AUTO_BATCH_SIZE
        if parameters.batch_size == "auto"
        else int(parameters.batch_size),
        shuffle=parameters.shuffle,
        optimizer=optimizer,
        schedule=_ENGINE_SCHEDULES.get(schedule, schedule),
        learning_rate=parameters.learning_rate_init,
        beta_1=parameters.beta_1,
        beta_2=parameters.beta_2,
        epsilon=parameters.epsilon,
        momentum=parameters.momentum,
        power_t=parameters.power_t,
        warmup_fraction=0.0 if schedule == "linear" else parameters.warmup_fraction,
        l1=parameters.l1,
        l2=parameters.alpha,
        weight_decay=weight_decay,
        max_norm=parameters.max_norm or 0.0,
        dropout=parameters.dropout,
        input_noise=parameters.input_noise,
        bfloat16=parameters.bfloat16,
        loss_scale=loss_scale,
        tolerance=parameters.tol,
        n_iter_no_change=n_iter_no_change,
        target_loss=-math.inf if parameters.target_loss is None else parameters.target_loss,
    )
