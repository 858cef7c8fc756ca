"""The driver that owns the buffers of one training run and calls the kernel in short chunks."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadynet.engine.buffers import allocate_aligned_zeros, compute_stride, get_address
from steadynet.engine.config import MAX_COUNT, TrainingConfig
from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.kernels import records
from steadynet.engine.kernels.bfloat16 import get_packing_buffer_size
from steadynet.engine.kernels.steps import run_kernel
from steadynet.engine.network import MAX_MULTIPLICATIONS_PER_CALL, Network, Workspace
from steadynet.engine.objectives import LossTerm
from steadynet.exceptions import InputError
from steadynet.utils.parallel import check_cancelled

# The fields of records.TRAINING_STATE that an OptimizerState carries to the next run.
_RESUMED_COUNTERS = (
    "beta_1_power",
    "beta_2_power",
    "n_samples_seen",
    "best_loss",
    "no_improvement_count",
    "random_state",
)


@dataclass(frozen=True)
class TrainingData:
    """Inputs and targets, with the loss terms that compare them.

    Attributes
    ----------
    targets : array of shape (n_rows, len(loss_terms))
        Converted to float32. A NaN target contributes no loss.
    sample_weight : array of shape (n_rows,), optional
    bin_edges : array, optional
        The boundaries of the bins that the targets of "ordinal" terms index.
    """

    inputs: InputMatrix
    targets: NDArray[Any]
    loss_terms: Sequence[LossTerm]
    sample_weight: NDArray[Any] | None = None
    bin_edges: NDArray[np.float64] | None = None

    def __post_init__(self) -> None:
        n_rows = self.inputs.n_rows
        targets = np.ascontiguousarray(self.targets, np.float32)
        object.__setattr__(self, "targets", targets.reshape(n_rows, len(self.loss_terms)))
        if self.sample_weight is not None:
            sample_weight = np.ascontiguousarray(self.sample_weight, np.float32)
            object.__setattr__(self, "sample_weight", sample_weight.reshape(n_rows))
        n_bins = 0 if self.bin_edges is None else len(self.bin_edges) - 1
        for term, labels in zip(self.loss_terms, self.targets.T, strict=True):
            if term.loss.startswith("softmax"):
                _check_label_range(labels, term.n_outputs, term.loss)
            elif term.loss == "ordinal":
                _check_label_range(labels, n_bins, term.loss)


@dataclass(frozen=True)
class EmbeddingParametrization:
    """The linear map from the first layer's weights and gates to an embedding table.

    Attributes
    ----------
    recurrences : array of dtype records.RECURRENCE
        One for each table row, ordered by column, with parents before their children. A parent is
        in the same column, or is the zero row with index len(recurrences).
    gate_starts : array of shape (n_gates + 1,)
        Gate i multiplies the weight rows [gate_starts[i], gate_starts[i + 1]).
    first_gates : array of shape (n_columns + 1,)
        Column i uses only the weight rows of the gates [first_gates[i], first_gates[i + 1]).
    """

    recurrences: NDArray[Any]
    gate_starts: NDArray[np.int32]
    first_gates: NDArray[np.int32]

    @property
    def n_gates(self) -> int:
        return len(self.gate_starts) - 1

    @cached_property
    def gate_indices(self) -> NDArray[np.int32]:
        """The gate of each weight row."""
        return np.repeat(np.arange(self.n_gates, dtype=np.int32), np.diff(self.gate_starts))

    def compute_chain_lengths(self) -> NDArray[np.int32]:
        """Return the length of each recurrence's chain, whose sum the kernels keep in registers.

        In a chain, each recurrence is the next one's parent, and all share their linear row and
        the gate of their increments.
        """
        recurrences = self.recurrences
        is_start = recurrences["parent_index"][1:] != recurrences["index"][:-1]
        is_start |= np.diff(recurrences["linear_row"]) != 0
        is_start |= np.diff(self.gate_indices[recurrences["increment_row"]]) != 0
        lengths = np.diff(np.flatnonzero(np.r_[True, is_start, True]))
        return np.repeat(lengths, lengths).astype(np.int32)


@dataclass(frozen=True)
class OptimizerState:
    """The state from which a later Trainer resumes.

    Attributes
    ----------
    moments : array of shape (2, n_parameters), or None for zeros
    counters : dict
        Values of fields of records.TRAINING_STATE.
    residual_scales : array of shape (n_loss_terms,), optional
        The running Huber scales.
    """

    moments: NDArray[np.float32] | None
    counters: dict[str, float] = field(default_factory=dict)
    residual_scales: NDArray[np.float64] | None = None

    def reset_moments(self) -> "OptimizerState":
        """Return a copy with only the counters, for a new optimizer on the same weights."""
        return OptimizerState(None, self.counters | {"beta_1_power": 1.0, "beta_2_power": 1.0})


class LossAndGradient(NamedTuple):
    """A loss, and its gradient in the layout of `Network.parameters`."""

    loss: float
    gradient: NDArray[np.float32]


def compile_kernels() -> None:
    """Load or compile the kernels now, so that a time limit does not include that work."""
    run_kernel.ensure_compiled()


class Trainer:
    """Train `network` in place.

    Parameters
    ----------
    network : Network
    data : TrainingData
    config : TrainingConfig
    seed : int, default 0
        Seeds shuffling, dropout and input noise, unless `optimizer_state` is given.
    rows : array of int, optional
        The indices of the training rows; all rows by default.
    parametrization : EmbeddingParametrization, optional
        If given, the inputs index `embedding_table` rather than the first layer's weights.
    optimizer_state : OptimizerState, optional
        The state of an earlier run to resume from.
    """

    def __init__(
        self,
        network: Network,
        data: TrainingData,
        config: TrainingConfig,
        *,
        seed: int = 0,
        rows: NDArray[Any] | None = None,
        parametrization: EmbeddingParametrization | None = None,
        optimizer_state: OptimizerState | None = None,
    ) -> None:
        self.network = network
        self.data = data
        inputs = data.inputs
        # The kernel shuffles `row_order` in place, so it is always a copy.
        if rows is None:
            row_order = np.arange(inputs.n_rows, dtype=np.int32)
        else:
            row_order = rows.astype(np.int32)
        _check_shapes(network, data, row_order, parametrization)
        if config.input_noise and inputs.kind >= records.SPARSE_CSR:
            raise InputError("input_noise needs dense input. Call X.toarray(), or set it to 0.")

        self._batch_size = min(config.batch_size, len(row_order))
        self._n_epochs = max(1, round(config.n_epochs))
        self.steps_per_epoch = math.ceil(len(row_order) / self._batch_size)
        # The table has one extra zero row, which is the root of the recurrences.
        table_size = (inputs.fan_in + 1) * network.layers["stride"][0] if parametrization else 0
        self._table = allocate_aligned_zeros(table_size)
        self._workspace = self._allocate_workspace(config)
        self._buffers = self._allocate_buffers(config, row_order, parametrization)
        self._record = self._build_state_record(config, seed, parametrization)
        self._state = self._record[0]
        self._state_address = get_address(self._record)
        if optimizer_state:
            self._restore_optimizer_state(optimizer_state)

        # In multiplications: forward and backward passes, the update, and a fixed overhead.
        pass_cost = 3 * self._batch_size * network.estimate_row_cost(inputs)
        update_cost = 20 * (len(network.parameters) + table_size)
        step_cost = pass_cost + update_cost + 20_000
        self._steps_per_call = max(1, MAX_MULTIPLICATIONS_PER_CALL // step_cost)

    def _allocate_workspace(self, config: TrainingConfig) -> Workspace:
        network = self.network
        inputs = self.data.inputs
        table_address = get_address(self._table) if self._table.size else network.parameters_address
        packing_address = 0
        if config.bfloat16:
            n_dense_inputs = inputs.n_columns if inputs.kind < records.SPARSE_CSR else 0
            max_width = max(n_dense_inputs, *network.layers["padded_width"])
            packing_size = get_packing_buffer_size(self._batch_size, max_width)
            self._packing_buffer = allocate_aligned_zeros(packing_size)
            packing_address = get_address(self._packing_buffer)
        return Workspace(network, inputs, self._batch_size, table_address, packing_address)

    def _allocate_buffers(
        self,
        config: TrainingConfig,
        row_order: NDArray[np.int32],
        parametrization: EmbeddingParametrization | None,
    ) -> dict[str, NDArray[Any]]:
        """Return the arrays that the TRAINING_STATE record points to, by field name."""
        network = self.network
        data = self.data
        n_parameters = len(network.parameters)
        n_batch_units = self._batch_size * network.n_padded_units
        transposed_sizes = network.layers["padded_width"][1:] * network.layers["stride"][:-1]
        buffers: dict[str, NDArray[Any]] = {
            "targets": data.targets,
            "row_order": row_order,
            "loss_terms": np.array(
                [term.to_record() for term in data.loss_terms], records.LOSS_TERM
            ),
            "derivatives": allocate_aligned_zeros(n_batch_units),
            "deltas": allocate_aligned_zeros(n_batch_units),
            "transposed_weights": allocate_aligned_zeros(transposed_sizes.max(initial=0)),
            "batch_weights": allocate_aligned_zeros(self._batch_size),
            "gradient": allocate_aligned_zeros(n_parameters),
            "first_moment": allocate_aligned_zeros(n_parameters),
            "second_moment": allocate_aligned_zeros(n_parameters),
            "table_gradient": allocate_aligned_zeros(self._table.size),
            "epoch_losses": np.empty(min(self._n_epochs, 1024)),
        }
        if data.sample_weight is not None:
            buffers["sample_weight"] = data.sample_weight
        if data.bin_edges is not None:
            buffers["bin_edges"] = np.ascontiguousarray(data.bin_edges, np.float64)
        if config.input_noise:
            buffers["normal_quantiles"] = _compute_normal_quantiles()
        if data.inputs.kind == records.EMBEDDING_COORDINATES:
            n_columns = data.inputs.n_columns
            stride = compute_stride(n_columns)
            buffers["mask_probabilities"] = allocate_aligned_zeros(stride)
            buffers["mask_probabilities"][:n_columns] = config.mask_probabilities
            buffers["is_masked"] = allocate_aligned_zeros(self._batch_size * stride)
        if parametrization:
            buffers["gate_indices"] = parametrization.gate_indices
            buffers["chain_lengths"] = parametrization.compute_chain_lengths()
            buffers["gate_starts"] = parametrization.gate_starts
            buffers["first_gates"] = parametrization.first_gates
            buffers["recurrences"] = parametrization.recurrences
        return buffers

    def _build_state_record(
        self, config: TrainingConfig, seed: int, parametrization: EmbeddingParametrization | None
    ) -> NDArray[Any]:
        """Return a one-element TRAINING_STATE array. Fields that are not set here are 0."""
        values = {option.name: getattr(config, option.name) for option in fields(config)}
        values |= {
            "optimizer": records.OPTIMIZERS.index(config.optimizer),
            "schedule": records.SCHEDULES.index(config.schedule),
            # In the record, this field is the address of a buffer.
            "mask_probabilities": 0,
            "batch_size": self._batch_size,
            "n_rows": len(self._buffers["row_order"]),
            "n_loss_terms": len(self.data.loss_terms),
            "n_parameters": len(self.network.parameters),
            "n_recurrences": len(parametrization.recurrences) if parametrization else 0,
            "gate_offset": self.network.gate_offset,
            "n_gates": self.network.n_gates,
            "n_epochs": min(self._n_epochs, MAX_COUNT),
            "total_steps": min(self._n_epochs * self.steps_per_epoch, MAX_COUNT),
            "random_state": seed,
            "best_loss": math.inf,
            "beta_1_power": 1.0,
            "beta_2_power": 1.0,
        }
        values |= {name: get_address(array) for name, array in self._buffers.items()}
        record = allocate_aligned_zeros(1, records.TRAINING_STATE)
        record[0] = tuple(values.get(name, 0) for name in records.TRAINING_STATE.names)
        return record

    def _restore_optimizer_state(self, optimizer_state: OptimizerState) -> None:
        for name, value in optimizer_state.counters.items():
            self._state[name] = value
        if optimizer_state.moments is not None:
            self._buffers["first_moment"][:] = optimizer_state.moments[0]
            self._buffers["second_moment"][:] = optimizer_state.moments[1]
        if optimizer_state.residual_scales is not None:
            self._buffers["loss_terms"]["residual_scale"] = optimizer_state.residual_scales

    def train(
        self,
        n_epochs: int | None = None,
        deadline: float = math.inf,
        report_progress: Callable[[float], None] | None = None,
    ) -> int:
        """Train for `n_epochs` more epochs (None: all remaining), or until a criterion stops it.

        `deadline` is a `time.monotonic` value. `report_progress` receives increments that sum to
        1 over the whole run. Returns `records.RUNNING`, `NO_IMPROVEMENT` or `TARGET_LOSS_REACHED`,
        and raises InputError if training diverges.
        """
        state = self._state
        step = int(state["step"])
        total_steps = int(state["total_steps"])
        last_step = total_steps
        if n_epochs is not None:
            last_step = min(total_steps, step + n_epochs * self.steps_per_epoch)
        while step < last_step and state["status"] == records.RUNNING:
            check_cancelled()
            n_steps = min(self._steps_per_call, last_step - step)
            self._grow_loss_buffer((step + n_steps) // self.steps_per_epoch)
            inputs_address = self.data.inputs.address
            run_kernel(inputs_address, self._workspace.address, self._state_address, 0, n_steps, 0)
            previous_step = step
            step = int(state["step"])
            if report_progress:
                report_progress((step - previous_step) / total_steps)
            if time.monotonic() >= deadline:
                break
        self._check_divergence()
        return int(state["status"])

    def _check_divergence(self) -> None:
        # An infinite second moment makes Adam's updates zero while the loss stays finite.
        arrays = self.network.parameters, self._buffers["second_moment"]
        is_finite = all(np.isfinite(array).all() for array in arrays)
        if self._state["status"] == records.DIVERGED or not is_finite:
            raise InputError(
                # The first two sentences match scikit-learn's, which callers may search for.
                "Solver produced non-finite parameter weights. The input data may contain large "
                "values and need to be preprocessed. The loss overflowed in epoch "
                f"{self._state['epoch'] + 1}: scale inputs or targets that are on a large scale "
                "(scaling='standard', scale_target=True), or lower learning_rate_init."
            )

    def _grow_loss_buffer(self, n_epochs: int) -> None:
        """Grow the buffer on demand: under a time limit, config.n_epochs may be unbounded."""
        if n_epochs > len(self._buffers["epoch_losses"]):
            epoch_losses = np.resize(self._buffers["epoch_losses"], 2 * n_epochs)
            self._buffers["epoch_losses"] = epoch_losses
            self._state["epoch_losses"] = get_address(epoch_losses)

    def set_learning_rate(self, learning_rate: float) -> None:
        """Replace the base learning rate, to which the schedule applies."""
        self._state["learning_rate"] = learning_rate

    def reset_no_improvement_count(self) -> None:
        """Allow training to continue after the status NO_IMPROVEMENT."""
        self._state["status"] = records.RUNNING
        self._state["no_improvement_count"] = 0

    @property
    def loss_curve(self) -> list[float]:
        """The mean loss of each finished epoch."""
        return self.get_losses_since(0)

    def get_losses_since(self, epoch: int) -> list[float]:
        """Return loss_curve[epoch:]."""
        return self._buffers["epoch_losses"][epoch : self._state["epoch"]].tolist()

    @property
    def partial_epoch_loss(self) -> float:
        """The mean loss so far of an epoch that the deadline interrupted."""
        return float(self._state["loss_sum"] / self._state["position"])

    @property
    def n_samples_seen(self) -> int:
        """The number of rows in all finished epochs, including those of resumed runs."""
        return int(self._state["n_samples_seen"])

    @property
    def embedding_table(self) -> NDArray[np.float32]:
        """A view of the table that the parametrization defines, (n_embeddings, sizes[1])."""
        padded_table = self._table.reshape(self.data.inputs.fan_in + 1, -1)
        return padded_table[:-1, : self.network.sizes[1]]

    def get_optimizer_state(self) -> OptimizerState:
        """Return a copy of the state that another Trainer needs to resume this run."""
        return OptimizerState(
            moments=np.stack([self._buffers["first_moment"], self._buffers["second_moment"]]),
            counters={name: self._state[name].item() for name in _RESUMED_COUNTERS},
            residual_scales=self._buffers["loss_terms"]["residual_scale"].copy(),
        )


class LossEvaluator:
    """Evaluate the weighted mean loss, without penalties, of a network's current parameters."""

    def __init__(
        self,
        network: Network,
        data: TrainingData,
        rows: NDArray[Any] | None = None,
        *,
        parametrization: EmbeddingParametrization | None = None,
        with_gradient: bool = True,
    ) -> None:
        optimizer = "gradient" if with_gradient else "loss"
        config = TrainingConfig(n_epochs=1, batch_size=256, shuffle=False, optimizer=optimizer)
        self._trainer = Trainer(network, data, config, rows=rows, parametrization=parametrization)
        row_order = self._trainer._buffers["row_order"]
        self.total_weight: float = len(row_order)
        if data.sample_weight is not None:
            self.total_weight = data.sample_weight[row_order].sum(dtype=float)

    def evaluate(self) -> LossAndGradient:
        """Return the loss and its gradient, which is zero if `with_gradient` is false."""
        state = self._trainer._state
        for name in "epoch", "step", "position", "status", "loss_sum":
            state[name] = 0
        # The "gradient" optimizer accumulates into the first moment.
        gradient_sum = self._trainer._buffers["first_moment"]
        gradient_sum[:] = 0
        self._trainer.train()
        loss = self._trainer.loss_curve[0] * int(state["n_rows"]) / self.total_weight
        return LossAndGradient(float(loss), gradient_sum / np.float32(self.total_weight))


@cache
def _compute_normal_quantiles() -> NDArray[np.float32]:
    probabilities = (np.arange(records.N_NORMAL_QUANTILES) + 0.5) / records.N_NORMAL_QUANTILES
    return np.array(list(map(NormalDist().inv_cdf, probabilities)), np.float32)


def _check_label_range(labels: NDArray[Any], n_labels: int, loss: str) -> None:
    is_invalid = (labels < 0) | (labels >= n_labels)
    if is_invalid.any():
        raise ValueError(
            f"The target {labels[is_invalid][0]:g} is outside [0, {n_labels}), the range of "
            f"labels of its {loss!r} loss term."
        )


def _check_shapes(
    network: Network,
    data: TrainingData,
    rows: NDArray[Any],
    parametrization: EmbeddingParametrization | None,
) -> None:
    """Raise ValueError for any mismatch that would make the kernels access out of bounds."""
    inputs = data.inputs
    if inputs.substitutions is not None:
        raise ValueError("Training inputs cannot have substitutions.")
    if len(rows) == 0 or rows.min() < 0 or rows.max() >= inputs.n_rows:
        raise ValueError(f"rows is empty or has an index outside [0, {inputs.n_rows}).")
    n_inputs = parametrization.gate_starts[-1] if parametrization else inputs.fan_in
    n_gates = parametrization.n_gates if parametrization else 0
    if network.sizes[0] != n_inputs or network.n_gates != n_gates:
        raise ValueError(
            f"The network takes {network.sizes[0]} inputs and has {network.n_gates} gates; the "
            f"data require {n_inputs} and {n_gates}."
        )
    if parametrization and (
        len(parametrization.recurrences) != inputs.fan_in
        or len(parametrization.first_gates) != inputs.n_columns + 1
    ):
        raise ValueError(
            f"parametrization does not describe {inputs.fan_in} embeddings in "
            f"{inputs.n_columns} columns."
        )
    n_maskable_columns = inputs.n_columns if inputs.kind == records.EMBEDDING_COORDINATES else 0
    for term in data.loss_terms:
        n_required_outputs = max(term.output_index + term.n_outputs, term.scale_index + 1)
        if n_required_outputs > network.sizes[-1] or term.masked_column >= n_maskable_columns:
            raise ValueError(
                f"{term} has an index outside the network's {network.sizes[-1]} outputs or the "
                f"{n_maskable_columns} maskable input columns."
            )
