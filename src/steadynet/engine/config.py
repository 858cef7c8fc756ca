"""Hyperparameters: `TrainingConfig` for the optimizer, and `NetworkConfig`, which holds one."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

# Stands for "unlimited" in the kernels' int64 counters.
MAX_COUNT = 2**62


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The optimizer, schedule, regularization and stopping criteria of one training run.

    Each field is copied to the field of the same name in `records.TRAINING_STATE`.

    Attributes
    ----------
    n_epochs : float
        Rounded to the nearest integer, and at least 1.
    optimizer, schedule : str
        One of `records.OPTIMIZERS`, and one of `records.SCHEDULES`.
    power_t : float
        The exponent of the "invscaling" schedule.
    warmup_fraction : float
        The fraction of steps in which the "warmup_decay" schedule increases the learning rate.
    l1, l2 : float
        Penalties on the weights, divided by the batch's total weight like scikit-learn's `alpha`.
    weight_decay : float
        Decoupled weight decay, as in AdamW.
    max_norm : float
        The maximum Euclidean norm of a unit's incoming weights; 0 disables the constraint.
    anneal_dropout : bool
        Whether `dropout` decreases linearly to 0 over the run.
    input_noise : float
        The standard deviation of Gaussian noise on the inputs. Requires dense inputs.
    mask_probabilities : float or array of shape (n_columns,)
        The probability of masking a cell. Applies only to embedding coordinates.
    swap_noise_probability : float
        The probability of replacing a cell with that of a random training row. Applies only to
        embedding coordinates.
    gate_learning_rate_factor, gate_l1 : float
        The gates' learning rate relative to `learning_rate`, and their proximal L1 penalty.
    bfloat16 : bool
        Whether large matrix products may round their operands, on processors where it is faster.
    loss_scale : float
        A factor on the reported loss, but not on its gradient.
    tolerance, n_iter_no_change, target_loss : float, int, float
        Training stops after more than `n_iter_no_change` consecutive epochs that improve the loss
        by less than `tolerance`, or once the loss is at most `target_loss`.
    """

    # The optimizer's defaults are those of scikit-learn's MLP; all regularization is off.
    n_epochs: float = 1
    batch_size: int = 200
    shuffle: bool = True
    optimizer: str = "adam"
    schedule: str = "constant"
    learning_rate: float = 1e-3
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    momentum: float = 0.0
    power_t: float = 0.5
    warmup_fraction: float = 0.1
    l1: float = 0.0
    l2: float = 0.0
    weight_decay: float = 0.0
    max_norm: float = 0.0
    dropout: float = 0.0
    anneal_dropout: bool = False
    input_noise: float = 0.0
    mask_probabilities: Any = 0.0
    swap_noise_probability: float = 0.0
    gate_learning_rate_factor: float = 1.0
    gate_l1: float = 0.0
    bfloat16: bool = False
    loss_scale: float = 1.0
    tolerance: float = 0.0
    n_iter_no_change: int = MAX_COUNT
    target_loss: float = -math.inf


# The table length that the `n_epochs` of a NetworkConfig refers to.
REFERENCE_ROW_COUNT = 4000

EMBEDDING_TRAINING_CONFIG = TrainingConfig(
    # `NetworkConfig.scale_to_dataset` adapts these three to the table.
    n_epochs=40,
    batch_size=128,
    learning_rate=0.01,
    # The learning rate reaches 0 at the last step, so no validation set is needed for stopping.
    schedule="warmup_decay",
    # Runs are short, so the second moment averages over about 20 steps rather than 1,000.
    beta_2=0.95,
    weight_decay=0.1,
    dropout=0.1,
    # The last steps then train the network in the form that is used for prediction.
    anneal_dropout=True,
    # Trains the embedding of a masked cell, which prediction uses for discarded values.
    mask_probabilities=0.02,
)


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The architecture, initialization and training of a network with an embedding layer.

    Attributes
    ----------
    n_increments : int
        The maximum number of learned increments in a numeric column's embedding. With 0, the
        embedding is linear.
    increment_scale : float
        The total magnitude of a column's increments relative to its linear term.
    increment_init_scale, linear_init_scale : float
        Factors on the standard deviation of the initial increments and linear terms.
    shrink_category_embeddings : bool
        Whether the embeddings of a column with many categories are scaled down.
    column_importances : array of shape (n_columns,), optional
        The effect of each column in an earlier network.
    importance_exponent : float
        A column's gates start at this power of its importance. That scales its initial weights
        and their learning rate, and weakens their penalty. With 0, all gates start at 1.
    batch_size_factor : float
        Multiplies the batch size that `scale_to_dataset` chooses, but not the learning rate.
    training : TrainingConfig
        Three fields have a special meaning for `train_embedding_network`. An `n_epochs` below 1
        is one epoch on that fraction of the rows. `l1` and `l2` are relative to the loss summed
        over all rows, so their effect decreases as the table grows.
    """

    hidden_layer_sizes: tuple[int, ...] = (64, 64)
    activation: str = "relu"
    n_increments: int = 16
    increment_scale: float = 2.0
    increment_init_scale: float = 0.0
    linear_init_scale: float = 1.0
    shrink_category_embeddings: bool = True
    column_importances: np.ndarray | None = None
    importance_exponent: float = 0.75
    batch_size_factor: float = 1.0
    training: TrainingConfig = EMBEDDING_TRAINING_CONFIG

    def replace_training(self, **changes: Any) -> Self:
        """Return a copy with the given fields of `training` replaced."""
        return replace(self, training=replace(self.training, **changes))

    def scale_to_dataset(
        self, n_rows: int, n_columns: int, epoch_factor: float, max_samples: float
    ) -> Self:
        """Return a copy whose epochs, batch size and learning rate suit a table of this shape.

        Training processes at most about `epoch_factor * max_samples` rows in total, and fewer if
        the table has more than 30 columns.
        """
        base_batch_size = np.clip(1.5 * n_rows**0.5, 16, 256)
        # Every step updates all embeddings, so a wide table needs large batches to amortize that.
        wide_batch_size = min(max(n_columns, 64), n_rows / 4)
        batch_size = int(np.clip(wide_batch_size, base_batch_size, 256))
        learning_rate = self.training.learning_rate * min(batch_size / base_batch_size, 2) ** 0.5

        # Very short tables gain little from more epochs, and cross-validation repeats their fits.
        length_factor = min(REFERENCE_ROW_COUNT / n_rows, np.clip(n_rows / 500, 1, 2)) ** 0.4
        n_epochs = self.training.n_epochs * max(length_factor, 4 * batch_size / n_rows)
        max_epochs = max_samples * min(1, 30 / n_columns) ** 0.75 / n_rows
        max_batch_size = max(batch_size, n_rows / 4)
        return self.replace_training(
            n_epochs=epoch_factor * min(n_epochs, max_epochs),
            batch_size=int(min(self.batch_size_factor * batch_size, max_batch_size)),
            learning_rate=learning_rate,
        )
