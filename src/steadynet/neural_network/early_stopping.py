"""Evaluate a network on a validation set, for early stopping and for selecting among restarts."""

import math
from dataclasses import replace
from typing import NamedTuple

from steadynet.engine.network import Network
from steadynet.engine.objectives import TrainingObjective
from steadynet.engine.trainer import LossEvaluator, TrainingData
from steadynet.neural_network.state import TrainingSplit


class ValidationResult(NamedTuple):
    """`score` is accuracy or R². `selection_loss` is `-score` where that applies, else `loss`."""

    selection_loss: float
    loss: float
    score: float


class EarlyStopping:
    """Track the best parameters of `network` on `validation_data` while it is trained in place."""

    def __init__(
        self, network: Network, objective: TrainingObjective, validation_data: TrainingData
    ) -> None:
        self._network = network
        self._objective = objective
        self._data = replace(validation_data, loss_terms=objective.build_validation_loss_terms())
        self._loss_evaluator = LossEvaluator(network, self._data, with_gradient=False)
        self._selects_by_score = objective.selects_by_score(self._data.targets)
        self.best_selection_loss = math.inf
        self.best_score: float | None = None
        self.best_parameters = network.parameters.copy()
        self.no_improvement_count = 0

    def evaluate_validation_set(self) -> ValidationResult:
        """Evaluate the network's current parameters, without recording the result."""
        objective = self._objective
        loss = self._loss_evaluator.evaluate().loss * objective.loss_scale
        outputs = self._network.compute_outputs(self._data.inputs)
        predictions = objective.apply_output_activation(outputs)
        score = objective.compute_score(predictions, self._data.targets, self._data.sample_weight)
        return ValidationResult(-score if self._selects_by_score else loss, loss, score)

    def record_baseline(self) -> None:
        """Take the starting parameters as the best so far, when training is resumed."""
        result = self.evaluate_validation_set()
        self.best_selection_loss = result.selection_loss
        self.best_score = result.score

    def record_epoch(self, tolerance: float) -> ValidationResult:
        """Evaluate a finished epoch. A gain below `tolerance` counts as no improvement."""
        result = self.evaluate_validation_set()
        if result.selection_loss > self.best_selection_loss - tolerance:
            self.no_improvement_count += 1
        else:
            self.no_improvement_count = 0
        if result.selection_loss < self.best_selection_loss:
            self.best_selection_loss = result.selection_loss
            self.best_score = result.score
            self.best_parameters[:] = self._network.parameters
        return result


def compute_selection_loss(network: Network, split: TrainingSplit) -> float:
    """Return the loss that ranks restarts: on the validation set, or else on the training rows."""
    if split.validation_data is not None:
        early_stopping = EarlyStopping(network, split.objective, split.validation_data)
        return early_stopping.evaluate_validation_set().selection_loss
    data = replace(split.data, loss_terms=split.objective.build_validation_loss_terms())
    return LossEvaluator(network, data, split.training_rows, with_gradient=False).evaluate().loss
