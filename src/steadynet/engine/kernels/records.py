"""The structured dtypes and enumeration codes shared by the Python drivers and the kernels.

A field prefixed with `@` holds the address of a contiguous array. The Python object that owns
the record must keep that array alive.
"""

from typing import Any

import numpy as np

Record = Any

# The number of float32 values in one SIMD vector.
LANES = 16
# The size of the lookup table that Gaussian input noise is sampled from; a power of two.
N_NORMAL_QUANTILES = 4096

ACTIVATIONS = ("identity", "relu", "leaky_relu", "logistic", "tanh", "arctan", "silu", "softplus")
IDENTITY, RELU, LEAKY_RELU, LOGISTIC, TANH, ARCTAN, SILU, SOFTPLUS = range(len(ACTIVATIONS))

# "softmax" is the cross-entropy, and "softmax_error" is 1 - sqrt(probability of the label).
LOSSES = (
    *("squared_error", "absolute_error", "huber", "quantile", "poisson", "gaussian", "student_t"),
    *("ordinal", "binary", "softmax", "softmax_error"),
)
SQUARED, ABSOLUTE, HUBER, QUANTILE, POISSON, GAUSSIAN, STUDENT = range(7)
ORDINAL, BINARY, SOFTMAX, SOFTMAX_ERROR = range(7, len(LOSSES))

# "gradient" accumulates the loss and its gradient, "loss" only the loss. Neither updates weights.
OPTIMIZERS = ("adam", "sgd", "nesterov", "gradient", "loss")
ADAM, SGD, NESTEROV, SUM_GRADIENT, SUM_LOSS = range(len(OPTIMIZERS))

SCHEDULES = ("constant", "invscaling", "warmup_decay")
CONSTANT, INVSCALING, WARMUP_DECAY = range(len(SCHEDULES))

# Input kinds. From SPARSE_CSR upward, the first layer is a sparse product.
DENSE_FLOAT32, DENSE_FLOAT64, SPARSE_CSR, EMBEDDING_COORDINATES = range(4)

# Training statuses.
RUNNING, NO_IMPROVEMENT, TARGET_LOSS_REACHED, DIVERGED = range(4)


def _make_record_dtype(integer_fields: str, float_fields: str = "", float_type: str = "f8") -> Any:
    integers = [(name.lstrip("@"), "i8") for name in integer_fields.split()]
    floats = [(name, float_type) for name in float_fields.split()]
    return np.dtype(integers + floats, align=True)


# One dense layer. Its weights have shape (fan_in, stride) and start at `weight_offset` in the flat
# parameters. `padded_width` is `width` rounded up to a multiple of LANES. Its part of a per-unit
# batch buffer starts at `unit_offset * capacity`.
LAYER = _make_record_dtype(
    "fan_in width padded_width stride weight_offset bias_offset unit_offset activation"
)

# See `engine.input_matrix.InputMatrix`. `first_indices` is each column's first embedding row,
# followed by the number of rows.
# `n_passes` is 0 without substitutions, whose arrays follow it.
INPUT_MATRIX = _make_record_dtype(
    "kind n_columns @values @indices @row_starts @first_indices @zero_indices "
    "n_passes @pass_starts @pass_columns @pass_coordinates @is_cumulative @output_starts"
)

# See `engine.objectives.LossTerm`.
LOSS_TERM = _make_record_dtype(
    "loss output_index n_outputs scale_index masked_column activation",
    "loss_parameter residual_scale min_scale",
)

# One row of an embedding table, where `weights` are the first layer's weights times their gates:
# table[index] = table[parent_index] + increment_scale * weights[increment_row]
#                                    + linear_scale * weights[linear_row]
RECURRENCE = _make_record_dtype(
    "index parent_index increment_row linear_row", "increment_scale linear_scale", "f4"
)

# A network with buffers for `capacity` rows. `table` is the first layer's matrix: its weights, or
# the embedding table computed from them. `packing_buffer` holds bfloat16 operands; 0 disables them.
# The `entry_*` arrays are the batch as a sparse matrix, for a sparse first layer. With embedding
# coordinates, each block of columns has its own entry range for each row.
# With substitutions, `preactivations` holds those of the unchanged rows and of the last pass.
WORKSPACE = _make_record_dtype(
    "@layers n_layers @parameters @table @packing_buffer capacity @rows @inputs input_stride "
    "@outputs @preactivations @entry_starts @entry_stops @entry_indices @entry_values"
)

# The buffers, counters and hyperparameters (see `engine.config.TrainingConfig`) of one training
# run. `position` is the start of the current batch in `row_order`. `deltas` is the gradient of the
# loss with respect to each unit's preactivation.
TRAINING_STATE = _make_record_dtype(
    "@targets @bin_edges @sample_weight @row_order n_rows batch_size shuffle "
    "@loss_terms n_loss_terms "
    "@derivatives @deltas @transposed_weights @is_masked @batch_weights @gradient @table_gradient "
    "@first_moment @second_moment n_parameters "
    "@recurrences n_recurrences @chain_lengths "
    "@gate_indices @gate_starts @first_gates gate_offset n_gates "
    "@mask_probabilities @normal_quantiles optimizer schedule total_steps anneal_dropout "
    "n_iter_no_change @epoch_losses n_epochs epoch position step n_samples_seen "
    "no_improvement_count status random_state",
    "learning_rate beta_1 beta_2 epsilon momentum power_t warmup_fraction l1 l2 weight_decay "
    "max_norm dropout input_noise swap_noise_probability gate_learning_rate_factor gate_l1 "
    "loss_scale tolerance target_loss best_loss loss_sum beta_1_power beta_2_power "
    "current_learning_rate step_size",
)
