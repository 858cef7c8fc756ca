"""The candidate network configurations, and the training budget of each `effort`.

The best amount of regularization varies widely between tables, so the candidates range from almost
none to very strong. Their values come from a search for the set with the lowest stacked error
for its training time. Each comment states the role of a candidate and the values that produce it.
"""

from dataclasses import dataclass, replace
from typing import Self

from steadynet.engine.config import NetworkConfig

# The keys are public: they appear in the `recipe` column of `summary()`.
_DEFAULT_CONFIGS = {
    # For low-noise tables with interactions: the widest layers, long training, and little weight
    # decay or masking. Constant dropout is the main regularizer.
    "free": NetworkConfig(
        hidden_layer_sizes=(128, 128),
        n_increments=48,
        increment_scale=3,
        increment_init_scale=0.5,
        shrink_category_embeddings=False,
    ).replace_training(
        n_epochs=100,
        weight_decay=0.01,
        anneal_dropout=False,
        mask_probabilities=0.002,
        gate_learning_rate_factor=4,
    ),
    # For smooth functions: trained like "free", with a smooth activation and few, large increments.
    "smooth": NetworkConfig(
        activation="silu",
        n_increments=4,
        increment_scale=6,
        linear_init_scale=0.3,
        shrink_category_embeddings=False,
        batch_size_factor=1.3,
    ).replace_training(
        n_epochs=100,
        learning_rate=0.014,
        weight_decay=0.01,
        dropout=0.05,
        mask_probabilities=0.002,
        gate_learning_rate_factor=4,
    ),
    # For sharp effects of single features: an increment per bin, no dropout and fixed gates.
    "fine": NetworkConfig(
        n_increments=128,
        increment_scale=3,
        increment_init_scale=0.5,
        linear_init_scale=0.3,
    ).replace_training(n_epochs=100, dropout=0, gate_learning_rate_factor=0),
    # For moderate noise: a deeper network with an L2 penalty and light dropout.
    "mild": NetworkConfig(
        hidden_layer_sizes=(128, 64, 64),
        n_increments=32,
        increment_scale=1.5,
    ).replace_training(weight_decay=0.01, dropout=0.05, l2=1, gate_learning_rate_factor=4),
    # Between "mild" and "sparse": a narrower "mild" with both penalties.
    "moderate": NetworkConfig(
        hidden_layer_sizes=(128, 32, 32),
        n_increments=32,
        increment_scale=1.5,
        batch_size_factor=1.5,
    ).replace_training(
        n_epochs=60,
        learning_rate=0.014,
        weight_decay=0.01,
        dropout=0.05,
        l1=0.15,
        l2=0.5,
        gate_learning_rate_factor=4,
    ),
    # For tables with irrelevant features: L1 penalties on the weights and on the columns' gates.
    "sparse": NetworkConfig(
        hidden_layer_sizes=(64, 32),
        n_increments=48,
        linear_init_scale=0.3,
        batch_size_factor=1.5,
    ).replace_training(
        n_epochs=60,
        learning_rate=0.018,
        dropout=0.15,
        l1=0.2,
        gate_l1=0.05,
        gate_learning_rate_factor=2,
    ),
    # For a few relevant features with sharp effects: the strongest L1 penalty, many increments, and
    # a high learning rate, which large batches keep stable.
    "sparser": NetworkConfig(
        hidden_layer_sizes=(64, 32),
        n_increments=96,
        linear_init_scale=0.3,
        batch_size_factor=2,
    ).replace_training(n_epochs=70, learning_rate=0.04, weight_decay=0.01, l1=1),
    # For noisy tables with redundant features: like "plain", with 15% of the cells masked.
    "masked": NetworkConfig(
        hidden_layer_sizes=(64, 32),
        activation="silu",
        increment_scale=1,
        linear_init_scale=2,
        importance_exponent=0,
        batch_size_factor=2,
    ).replace_training(
        learning_rate=0.012, weight_decay=0.2, dropout=0.25, l1=0.5, l2=3, mask_probabilities=0.15
    ),
    # For small or noisy tables: nearly linear, with small increments and every penalty.
    "plain": NetworkConfig(
        activation="silu",
        n_increments=4,
        increment_scale=0.7,
        linear_init_scale=2,
        importance_exponent=0,
    ).replace_training(learning_rate=0.005, weight_decay=0.4, dropout=0.25, l1=0.5, l2=3),
    # For many small, additive effects: no penalty, and too few epochs to fit the noise.
    "short": NetworkConfig(
        hidden_layer_sizes=(128, 64),
        activation="silu",
        n_increments=32,
        increment_scale=1.5,
        importance_exponent=0,
    ).replace_training(n_epochs=15, weight_decay=0.01, dropout=0.15, gate_learning_rate_factor=4),
}

# Larger or longer variants, which only effort="best" tries.
CANDIDATE_CONFIGS = _DEFAULT_CONFIGS | {
    "wide": replace(_DEFAULT_CONFIGS["free"], hidden_layer_sizes=(256, 128, 128)).replace_training(
        n_epochs=150, learning_rate=0.006, weight_decay=0.1, dropout=0.15
    ),
    "smooth_deep": replace(
        _DEFAULT_CONFIGS["smooth"], hidden_layer_sizes=(128, 128, 128), n_increments=8
    ).replace_training(n_epochs=200, learning_rate=0.008, weight_decay=0.1, dropout=0.1),
    "sparse_long": replace(
        _DEFAULT_CONFIGS["sparse"], hidden_layer_sizes=(128, 64, 32)
    ).replace_training(n_epochs=160, learning_rate=0.012, dropout=0.1, l1=0.4),
    "decayed": replace(
        _DEFAULT_CONFIGS["free"],
        hidden_layer_sizes=(128, 64, 64),
        n_increments=16,
        increment_scale=2,
    ).replace_training(weight_decay=1, dropout=0.05, anneal_dropout=True, mask_probabilities=0.01),
    "dropout": replace(
        _DEFAULT_CONFIGS["mild"], hidden_layer_sizes=(256, 64), n_increments=16
    ).replace_training(
        n_epochs=80,
        weight_decay=0.3,
        dropout=0.4,
        anneal_dropout=False,
        l2=0,
        mask_probabilities=0.05,
    ),
}
# The network that measures the column importances on each fold. Every budget includes it.
PILOT_CONFIG_NAME = "sparser"

# Members vary less on larger tables, so above this size the budget shrinks as a power of n_rows.
FULL_BUDGET_MAX_ROWS = 8000
BUDGET_DECAY_EXPONENT = 0.35
MIN_BUDGET_FACTOR = 0.7
MIN_MEMBERS = 3


@dataclass(frozen=True, kw_only=True)
class TrainingBudget:
    """The amount of work in each step of `fit`.

    Attributes
    ----------
    config_names : tuple of str
        The keys of `CANDIDATE_CONFIGS` to cross-validate.
    n_members : int
        The size of the final ensemble.
    detector_epoch_factor, cv_epoch_factor, member_epoch_factor : float
        Multipliers on the epochs of the detectors, the cross-validation and the final members.
    sample_factor : float
        A multiplier on the limit of samples per network, which shortens training on long tables.
    min_validation_rows : int
        Folds are trained until their validation sets hold this many rows in total.
    """

    config_names: tuple[str, ...]
    n_members: int
    detector_epoch_factor: float
    cv_epoch_factor: float
    member_epoch_factor: float
    sample_factor: float = 1.0
    min_validation_rows: int

    def scale_to_dataset(self, n_rows: int) -> Self:
        """Return the budget for a table of `n_rows`: fewer members and epochs for a large one."""
        factor = (FULL_BUDGET_MAX_ROWS / n_rows) ** BUDGET_DECAY_EXPONENT
        factor = min(max(factor, MIN_BUDGET_FACTOR), 1)
        n_members = max(round(self.n_members * factor), MIN_MEMBERS)
        return replace(self.scale_epochs(factor), n_members=n_members)

    def scale_epochs(self, factor: float) -> Self:
        """Return the budget with the epochs of cross-validation and members times `factor`."""
        return replace(
            self,
            cv_epoch_factor=self.cv_epoch_factor * factor,
            member_epoch_factor=self.member_epoch_factor * factor,
        )


# Cross-validation only weights and calibrates the candidates, so it gets fewer epochs than the
# members in every budget.
TRAINING_BUDGETS = {
    # Four candidates that span the range of regularization, each trained briefly.
    "fast": TrainingBudget(
        config_names=("fine", "mild", "sparser", "plain"),
        n_members=3,
        detector_epoch_factor=0.3,
        cv_epoch_factor=0.3,
        member_epoch_factor=0.6,
        min_validation_rows=1500,
    ),
    # Members train for the epochs of their configuration.
    "default": TrainingBudget(
        config_names=tuple(_DEFAULT_CONFIGS),
        n_members=8,
        detector_epoch_factor=0.8,
        cv_epoch_factor=0.7,
        member_epoch_factor=1.0,
        min_validation_rows=3000,
    ),
    # Every candidate, and three times the members and validation rows of "default". More epochs
    # would overfit small tables.
    "best": TrainingBudget(
        config_names=tuple(CANDIDATE_CONFIGS),
        n_members=24,
        detector_epoch_factor=2.0,
        cv_epoch_factor=0.8,
        member_epoch_factor=1.0,
        sample_factor=3.0,
        min_validation_rows=10_000,
    ),
}
