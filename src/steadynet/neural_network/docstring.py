"""The docstring sections that `MLPRegressor` and `MLPClassifier` share."""

from inspect import cleandoc
from typing import TypeVar

Estimator = TypeVar("Estimator", bound=type)

_SHARED_SECTIONS = """
    hidden_layer_sizes : int or sequence of int, default (100,)
        `()` gives a linear model.
    activation : str or sequence of str, default "relu"
        One name for all hidden layers, or one per layer: "identity", "relu", "leaky_relu",
        "logistic", "tanh", "arctan", "silu" or "softplus".
    solver : {"adam", "adamw", "sgd", "lbfgs"}, default "adam"
    alpha, batch_size, learning_rate_init, power_t, max_iter, shuffle, random_state, tol, verbose
        As in scikit-learn, with the same defaults.
    warm_start, momentum, nesterovs_momentum, early_stopping, validation_fraction
        As in scikit-learn, with the same defaults.
    beta_1, beta_2, epsilon, n_iter_no_change, max_fun
        As in scikit-learn, with the same defaults.
    learning_rate, adam_schedule : str, default "constant"
        The learning rate schedule for "sgd", and for "adam" and "adamw", respectively: "constant",
        "invscaling", "adaptive", "linear" (decays to zero at `max_iter`) or "warmup_decay"
        (warms up, then decays to zero).
    warmup_fraction : float, default 0.1
        The fraction of training steps that "warmup_decay" spends on warmup.
    max_time, target_loss : float, optional
        Stop after this many seconds, or when the training loss reaches this value.
    n_init : int, default 1
        The number of random restarts. The best one on the validation set is kept, or without a
        validation set the best one on the training rows.
    l1 : float, default 0
        The strength of the L1 penalty on the weights, scaled like `alpha`.
    weight_decay : float, optional
        Decoupled weight decay, multiplied by the learning rate. By default 0.01 for "adamw" and
        0 for the other solvers.
    max_norm : float, optional
        The maximum Euclidean norm of each unit's incoming weights.
    dropout, input_noise : float, default 0
        The dropout probability of hidden units, and the standard deviation of Gaussian noise
        added to the encoded inputs.
    bfloat16 : bool, default False
        Round the operands of large matrix products to bfloat16 during training, on processors
        where that is faster.
    committee : int or list of dict, default 1
        The number of ensemble members, or one dict of parameter overrides per member.
    blend : {"average", "median", "stack"}, default "average"
        How members are combined. "stack" trains each member on `n_folds` cross-validation folds,
        and fits the member weights on the out-of-fold predictions.
    n_folds : int, default 5
    scaling : {"standard", "minmax", "robust"}, optional
        Encode X with a `ColumnCoder`, which also accepts text, dates and missing values.
    beyond : {"pass", "clamp", "reject"}, default "pass"
        How the `ColumnCoder` handles values outside the training range.
    n_jobs : int, optional
        The number of threads; by default one per core. Results do not depend on it.

    Attributes
    ----------
    coefs_, intercepts_ : list of float32 arrays
        May be assigned before `partial_fit` or a warm start, and modified before `predict`.
    loss_, best_loss_, loss_curve_, validation_scores_, best_validation_score_, n_iter_, t_
        As in scikit-learn. In an ensemble these, like `coefs_`, describe the first network.
    n_layers_, n_outputs_, out_activation_, n_features_in_, feature_names_in_
        As in scikit-learn.
    validation_loss_curve_ : list of float, or None without a validation set
    stop_reason_ : str
        "max_iter", "no_improvement", "validation", "target_loss", "max_time", "partial_fit",
        or for "lbfgs" also "converged" and "max_fun".
    networks_, histories_, member_weights_
        Each network, its training history, and its stacking weight (None unless stacked).
    coder_ : ColumnCoder or None
"""


def insert_shared_docstring(estimator_class: Estimator) -> Estimator:
    """Replace the placeholder "(shared)" in the class docstring with the shared sections."""
    template = cleandoc(estimator_class.__doc__ or "")
    estimator_class.__doc__ = template.replace("(shared)", cleandoc(_SHARED_SECTIONS))
    return estimator_class
