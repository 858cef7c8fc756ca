"""Train one network with a stochastic solver (SGD, Adam, AdamW) or with L-BFGS."""

import time
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadynet.engine.kernels.records import NO_IMPROVEMENT, TARGET_LOSS_REACHED
from steadynet.engine.network import Network
from steadynet.engine.trainer import LossEvaluator, Trainer, TrainingData
from steadynet.exceptions import InputError
from steadynet.neural_network.early_stopping import EarlyStopping
from steadynet.neural_network.parameters import (
    MLPParameters,
    build_training_config,
    get_schedule,
    has_fixed_schedule,
)
from steadynet.neural_network.state import TrainingSplit, TrainingState
from steadynet.utils.parallel import limit_blas_threads
from steadynet.utils.statistics import compute_weighted_quantiles

# The constants of scikit-learn's "adaptive" schedule.
LEARNING_RATE_DIVISOR = 5.0
MIN_LEARNING_RATE = 1e-6
# L-BFGS requires a fixed objective, so the Huber scales are updated only at this interval.
HUBER_UPDATE_ITERATIONS = 25
# The Huber scales have converged when an update changes each by at most this fraction.
HUBER_RELATIVE_TOLERANCE = 0.02


def train_network(
    initial_state: TrainingState,
    parameters: MLPParameters,
    split: TrainingSplit,
    *,
    incremental: bool,
    deadline: float,
    report_progress: Callable[[float], None],
) -> TrainingState:
    """Train a copy of `initial_state` with `parameters.solver`, and return the new state.

    `incremental` limits training to one epoch. `deadline` is a `time.monotonic` value.
    `report_progress` receives each completed fraction of the run.
    """
    state = replace(
        initial_state,
        network=copy(initial_state.network),
        history=copy(initial_state.history),
        solver=parameters.solver,
        is_initial=False,
    )
    if parameters.solver == "lbfgs":
        state = _LBFGSRun(state, parameters, split, deadline, report_progress).train()
    else:
        run = _StochasticRun(state, parameters, split, deadline, report_progress)
        state = run.train(incremental)
    if parameters.verbose:
        print(f"Stopped after {state.history.n_iter} iterations: {state.history.stop_reason}")
    return state


class _SolverRun:
    """One call of a solver. It updates `state.network` and `state.history` in place."""

    def __init__(
        self,
        state: TrainingState,
        parameters: MLPParameters,
        split: TrainingSplit,
        deadline: float,
        report_progress: Callable[[float], None],
    ) -> None:
        self.state = state
        self.network = state.network
        self.history = state.history
        self.parameters = parameters
        self.split = split
        self.deadline = deadline
        self.report_progress = report_progress
        self.history.n_iter = 0
        self.validation_monitor: EarlyStopping | None = None
        if split.validation_data is not None:
            monitor = EarlyStopping(self.network, split.objective, split.validation_data)
            if self.history.validation_scores:
                monitor.record_baseline()
                self.history.best_validation_score = monitor.best_score
            self.validation_monitor = monitor

    def record_epochs(self, losses: list[float]) -> None:
        """Append to the history. With a validation set or `verbose`, `losses` has one entry."""
        history = self.history
        history.loss_curve += losses
        history.n_iter += len(losses)
        history.loss = losses[-1]
        history.best_loss = min(history.best_loss, *losses)
        if self.validation_monitor is not None:
            result = self.validation_monitor.record_epoch(self.parameters.tol)
            history.validation_loss_curve.append(result.loss)
            history.validation_scores.append(result.score)
            history.best_validation_score = self.validation_monitor.best_score
        if self.parameters.verbose:
            print(f"Iteration {history.n_iter}, loss = {history.loss:.8f}")
            if self.validation_monitor is not None:
                print(f"Validation score: {history.validation_scores[-1]:f}")


class _StochasticRun(_SolverRun):
    """Minibatch training, with scikit-learn's stopping rules and "adaptive" schedule."""

    def train(self, incremental: bool) -> TrainingState:
        parameters = self.parameters
        history = self.history
        n_epochs = 1 if incremental else parameters.max_iter
        early_stopping = self.validation_monitor if parameters.early_stopping else None
        config = build_training_config(
            parameters,
            n_epochs=n_epochs,
            loss_scale=self.split.objective.loss_scale,
            stop_on_plateau=early_stopping is None and not has_fixed_schedule(parameters),
        )
        trainer = Trainer(
            self.network,
            self.split.data,
            config,
            seed=self.state.seed,
            rows=self.split.training_rows,
            optimizer_state=self.state.optimizer_state,
        )
        records_each_epoch = self.validation_monitor is not None or parameters.verbose
        epochs_per_call = 1 if records_each_epoch else None
        is_adaptive = get_schedule(parameters) == "adaptive"
        learning_rate_factor = self.state.learning_rate_factor

        stop_reason = ""
        while not stop_reason:
            learning_rate = config.learning_rate * learning_rate_factor
            trainer.set_learning_rate(learning_rate)
            status = trainer.train(epochs_per_call, self.deadline, self.report_progress)
            if losses := trainer.get_losses_since(history.n_iter):
                self.record_epochs(losses)
            if early_stopping is None:
                has_plateaued = status == NO_IMPROVEMENT
            else:
                has_plateaued = early_stopping.no_improvement_count > parameters.n_iter_no_change
            if has_plateaued and is_adaptive and learning_rate > MIN_LEARNING_RATE:
                learning_rate_factor /= LEARNING_RATE_DIVISOR
                has_plateaued = False
                trainer.reset_no_improvement_count()
                if early_stopping is not None:
                    early_stopping.no_improvement_count = 0
            if status == TARGET_LOSS_REACHED:
                stop_reason = "target_loss"
            elif has_plateaued:
                stop_reason = "no_improvement" if early_stopping is None else "validation"
            elif history.n_iter == n_epochs:
                stop_reason = "partial_fit" if incremental else "max_iter"
            elif time.monotonic() >= self.deadline:
                stop_reason = "max_time"

        if not history.n_iter:
            history.loss = trainer.partial_epoch_loss
        elif early_stopping is not None:
            self.network.parameters[:] = early_stopping.best_parameters
        history.rows_seen = trainer.n_samples_seen
        history.stop_reason = stop_reason
        return replace(
            self.state,
            optimizer_state=trainer.get_optimizer_state(),
            learning_rate_factor=learning_rate_factor,
        )


class _PenalizedLoss:
    """The loss plus the L2 penalty, as a function of a float64 vector of weights, then biases."""

    def __init__(
        self, network: Network, data: TrainingData, rows: NDArray[Any], alpha: float
    ) -> None:
        self._network = network
        self._evaluator = LossEvaluator(network, data, rows)
        # `network.parameters` is padded; these indices select the entries that are in use.
        weights, biases = network.split_parameters(np.arange(len(network.parameters)))
        self._parameter_indices = np.concatenate([part.ravel() for part in weights + biases])
        self._n_weights = sum(part.size for part in weights)
        self._l2 = alpha / self._evaluator.total_weight
        self.initial_vector = network.parameters[self._parameter_indices].astype(np.float64)
        # Larger than the initial penalized loss, so that a line search never accepts it.
        initial_loss = self._evaluator.evaluate().loss
        self._overflow_loss = (
            abs(initial_loss) * 10 + 10 + self.compute_penalty(self.initial_vector)
        )

    def set_parameters(self, vector: NDArray[Any]) -> None:
        self._network.parameters[self._parameter_indices] = vector

    def compute_penalty(self, vector: NDArray[Any]) -> float:
        return 0.5 * self._l2 * float(np.square(vector[: self._n_weights]).sum())

    def compute_loss_and_gradient(self, vector: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        """Write `vector` into the network, and return the pair that SciPy's `minimize` expects."""
        self.set_parameters(vector)
        try:
            loss, padded_gradient = self._evaluator.evaluate()
        except InputError:
            # The trial step overflowed. A large finite loss makes the line search backtrack.
            return self._overflow_loss + self.compute_penalty(vector), np.zeros_like(vector)
        gradient = padded_gradient[self._parameter_indices].astype(np.float64)
        gradient[: self._n_weights] += self._l2 * vector[: self._n_weights]
        return loss + self.compute_penalty(vector), gradient


class _MinimizationResult(NamedTuple):
    stop_reason: str
    n_evaluations: int


class _LBFGSRun(_SolverRun):
    """Full-batch training with SciPy's L-BFGS-B."""

    def train(self) -> TrainingState:
        if self.split.objective.loss == "huber":
            self.history.stop_reason = self._minimize_huber_loss()
        else:
            self.history.stop_reason = self._minimize_loss(
                self.split.data, self.parameters.max_iter, self.parameters.max_fun
            ).stop_reason
        return self.state

    def _minimize_huber_loss(self) -> str:
        """Alternate between L-BFGS and updating the Huber scales. Return the stop reason."""
        max_iter = self.parameters.max_iter
        remaining_evaluations = self.parameters.max_fun
        data = self._update_huber_scales(self.split.data)
        while True:
            previous_scales = [term.residual_scale for term in data.loss_terms]
            previous_n_iter = self.history.n_iter
            n_iterations = min(HUBER_UPDATE_ITERATIONS, max_iter - previous_n_iter)
            stop_reason, n_evaluations = self._minimize_loss(
                data, n_iterations, remaining_evaluations
            )
            remaining_evaluations -= n_evaluations
            data = self._update_huber_scales(data)
            scales = [term.residual_scale for term in data.loss_terms]
            scales_converged = np.allclose(
                scales, previous_scales, rtol=HUBER_RELATIVE_TOLERANCE, atol=0
            )
            is_unfinished = stop_reason == "max_iter" or (
                stop_reason == "converged" and not scales_converged
            )
            if not is_unfinished or self.history.n_iter in (previous_n_iter, max_iter):
                return stop_reason

    def _update_huber_scales(self, data: TrainingData) -> TrainingData:
        """Return `data` with each `residual_scale` set to the current median absolute residual."""
        rows = self.split.training_rows
        outputs = self.network.compute_outputs(data.inputs)
        predictions = self.split.objective.apply_output_activation(outputs)
        absolute_residuals = abs(predictions - data.targets)[rows]
        sample_weight = None if data.sample_weight is None else data.sample_weight[rows]
        loss_terms = []
        for term, residuals in zip(data.loss_terms, absolute_residuals.T, strict=True):
            median = float(compute_weighted_quantiles(residuals, 0.5, sample_weight))
            loss_terms.append(replace(term, residual_scale=max(median, term.min_scale)))
        return replace(data, loss_terms=loss_terms)

    def _minimize_loss(
        self, data: TrainingData, max_iterations: int, max_evaluations: int
    ) -> _MinimizationResult:
        from scipy.optimize import minimize

        parameters = self.parameters
        penalized_loss = _PenalizedLoss(
            self.network, data, self.split.training_rows, parameters.alpha
        )
        stop_reason = ""

        def compute_reported_loss(vector: NDArray[Any], total_loss: float) -> float:
            """Apply `loss_scale` to the data term only, as scikit-learn does."""
            penalty = penalized_loss.compute_penalty(vector)
            return float(total_loss - penalty) * self.split.objective.loss_scale + penalty

        # SciPy passes an OptimizeResult only if the parameter is named `intermediate_result`.
        def record_iteration(intermediate_result: Any) -> None:
            nonlocal stop_reason
            penalized_loss.set_parameters(intermediate_result.x)
            loss = compute_reported_loss(intermediate_result.x, intermediate_result.fun)
            self.record_epochs([loss])
            self.report_progress(1 / parameters.max_iter)
            if parameters.target_loss is not None and loss <= parameters.target_loss:
                stop_reason = "target_loss"
            elif time.monotonic() >= self.deadline:
                stop_reason = "max_time"
            if stop_reason:
                raise StopIteration

        # Under CPU contention, BLAS thread synchronization costs more than the vector operations.
        with limit_blas_threads():
            result = minimize(
                penalized_loss.compute_loss_and_gradient,
                penalized_loss.initial_vector,
                method="L-BFGS-B",
                jac=True,
                callback=record_iteration,
                options={
                    "maxiter": max_iterations,
                    "maxfun": max_evaluations,
                    "gtol": parameters.tol,
                },
            )
        # After a failed line search, `result.fun` is not the loss at `result.x`. Evaluating again
        # also leaves `result.x` in the network.
        total_loss, _ = penalized_loss.compute_loss_and_gradient(result.x)
        self.history.loss = compute_reported_loss(result.x, total_loss)
        if not stop_reason:
            stop_reason = "converged"
            if result.status == 1:  # An iteration or evaluation limit was reached.
                stop_reason = "max_iter" if result.nit >= max_iterations else "max_fun"
        return _MinimizationResult(stop_reason, result.nfev)
