"""The inputs and results of training one network: data split, resumable state and history."""

import math
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import NDArray

from steadynet.engine.network import Network
from steadynet.engine.objectives import TrainingObjective
from steadynet.engine.trainer import OptimizerState, TrainingData


@dataclass(frozen=True, kw_only=True)
class TrainingSplit:
    """The objective, the rows of `data` to train on, and an optional validation set."""

    objective: TrainingObjective
    data: TrainingData
    training_rows: NDArray[Any]
    validation_data: TrainingData | None = None

    def select_weighted_rows(self) -> NDArray[Any]:
        """Return the training rows with positive weight, so that no subset has total weight 0."""
        if self.data.sample_weight is None:
            return self.training_rows
        return self.training_rows[self.data.sample_weight[self.training_rows] > 0]


@dataclass
class TrainingHistory:
    """The training record of one network.

    The curves and `rows_seen` accumulate over warm starts and `partial_fit` calls. `n_iter` and
    `stop_reason` describe the last call.
    """

    loss_curve: list[float] = field(default_factory=list)
    validation_loss_curve: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    best_validation_score: float | None = None
    loss: float = math.inf
    best_loss: float = math.inf
    n_iter: int = 0
    rows_seen: int = 0
    stop_reason: str = ""

    def __copy__(self) -> Self:
        return type(self)(**{name: copy(value) for name, value in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    """A network and everything that is needed to resume its training.

    `learning_rate_factor` is the cumulative reduction made by the "adaptive" schedule. `solver`
    is that of the last call. `is_initial` marks newly initialized weights, which allow restarts.
    """

    network: Network
    seed: int
    history: TrainingHistory = field(default_factory=TrainingHistory)
    optimizer_state: OptimizerState | None = None
    learning_rate_factor: float = 1.0
    solver: str = ""
    is_initial: bool = False

    def reset_optimizer(self) -> Self:
        """Return this state with zero optimizer moments and the initial learning rate."""
        optimizer_state = self.optimizer_state
        if optimizer_state is not None:
            optimizer_state = optimizer_state.reset_moments()
        return replace(self, optimizer_state=optimizer_state, learning_rate_factor=1.0)
