"""BaseMLP: the fit procedure, fitted attributes and ensemble prediction of both MLP estimators."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from operator import is_
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.network import Network
from steadynet.engine.objectives import TrainingObjective
from steadynet.engine.stacking import aggregate_predictions
from steadynet.engine.summary import summarize_networks
from steadynet.engine.trainer import TrainingData
from steadynet.exceptions import InputError
from steadynet.neural_network.ensemble import (
    TrainedEnsemble,
    initialize_state,
    repeat_members_by_fold,
    train_ensemble,
)
from steadynet.neural_network.parameters import (
    BLENDS,
    MLPParameters,
    get_hidden_layers,
    has_fixed_schedule,
    resolve_member_parameters,
)
from steadynet.neural_network.state import TrainingSplit, TrainingState
from steadynet.neural_network.validation import (
    fit_feature_coder,
    validate_features,
    validate_sample_weight,
)
from steadynet.preprocessing.column_coder import ColumnCoder
from steadynet.preprocessing.target import as_target_array
from steadynet.utils.parallel import effective_n_jobs
from steadynet.utils.splitting import make_holdout_mask
from steadynet.utils.validation import check_choice

_PRIVATE_FITTED_ATTRIBUTES = ("_networks", "_training_states", "_parameter_views")


class Samples(NamedTuple):
    """Features, targets and weights as the caller passed them, before validation."""

    X: Any
    y: Any
    sample_weight: Any


def supports_partial_fit(model: MLPParameters) -> bool:
    """The `available_if` condition of `partial_fit`."""
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit requires solver 'adam', 'adamw' or 'sgd'; got 'lbfgs'.")
    return True


class BaseMLP(MLPParameters, BaseEstimator):
    """Subclasses define the targets by implementing `_fit_objective` and `_encode_targets`."""

    objective_: TrainingObjective
    coder_: ColumnCoder | None
    member_weights_: NDArray[np.float64] | None
    _networks: Sequence[Network] = ()
    _training_states: Sequence[TrainingState] = ()
    # The arrays last assigned to `coefs_` and `intercepts_`, to detect their replacement.
    _parameter_views: tuple[Any, ...] = ()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on X and y.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_rows, n_columns)
            Must be numeric and finite, unless `scaling` is set.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array of shape (n_rows,), optional
            Applies to the loss, the scaling and the validation score.
        X_val, y_val, sample_weight_val : optional
            A validation set. It is scored after each epoch and selects among restarts. With
            `early_stopping`, it is used instead of splitting off `validation_fraction` of X.
        """
        validation_samples = None
        if X_val is not None and y_val is not None:
            validation_samples = Samples(X_val, y_val, sample_weight_val)
        elif any(value is not None for value in (X_val, y_val, sample_weight_val)):
            raise InputError("A validation set requires both X_val and y_val.")
        return self._fit_atomically(Samples(X, y, sample_weight), validation_samples)

    def summary(self) -> pd.DataFrame:
        """Return one row per layer: network, layer, inputs, units, activation and parameters."""
        objective = self._get_objective()
        return summarize_networks(self.networks_, objective.link)

    @property
    def networks_(self) -> list[Network]:
        """All networks of the ensemble. The first has the current `coefs_` and `intercepts_`."""
        arrays = (*self.coefs_, *self.intercepts_)
        views = self._parameter_views
        if len(arrays) == len(views) and all(map(is_, arrays, views)):
            return list(self._networks)
        activations: Sequence[str]
        if self._networks:
            activations = self._networks[0].activations
        else:
            activations = get_hidden_layers(self).activations
        first_network = Network.from_layers(self.coefs_, self.intercepts_, activations)
        return [first_network, *self._networks[1:]]

    @networks_.setter
    def networks_(self, networks: Sequence[Network]) -> None:
        self.coefs_, self.intercepts_ = networks[0].split_parameters(networks[0].parameters)
        self._networks = networks
        self._parameter_views = (*self.coefs_, *self.intercepts_)

    def __getstate__(self) -> dict[str, Any]:
        """Store `coefs_` and `intercepts_` in the networks, because pickling copies array views."""
        state = dict(super().__getstate__())
        if state.pop("_parameter_views", None):
            state["_networks"] = self.networks_
            del state["coefs_"], state["intercepts_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._networks:
            self.networks_ = self._networks

    def __sklearn_is_fitted__(self) -> bool:
        return "objective_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        uses_coder = self._uses_coder()
        tags.input_tags.sparse = not uses_coder
        tags.input_tags.allow_nan = uses_coder
        tags.input_tags.string = uses_coder
        return tags

    def _fit_objective(
        self, y: NDArray[Any], sample_weight: Any, previous_objective: TrainingObjective | None
    ) -> TrainingObjective:
        """Return the objective for `y`. `previous_objective` is set when training is resumed."""
        raise NotImplementedError

    def _encode_targets(self, y: NDArray[Any], objective: TrainingObjective) -> NDArray[Any]:
        """Return one column of targets per loss term of `objective`."""
        raise NotImplementedError

    def _uses_coder(self) -> bool:
        return self.scaling is not None or self.beyond != "pass"

    def _get_objective(self) -> TrainingObjective:
        # `check_is_fitted` is slow relative to predicting one row, so call it only to raise.
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.objective_

    def _fit_atomically(
        self, samples: Samples, validation_samples: Samples | None = None, incremental: bool = False
    ) -> Self:
        """Fit the estimator. On any exception, restore all of its attributes."""
        previous_attributes = dict(vars(self))
        try:
            members = resolve_member_parameters(self)
            is_resumed = hasattr(self, "coefs_") and (incremental or self.warm_start)
            self._check_fit_mode(members, is_resumed, incremental)
            if not (is_resumed or incremental):
                self._delete_fitted_attributes()
            self._fit_networks(members, samples, validation_samples, is_resumed, incremental)
        except BaseException:
            self.__dict__ = previous_attributes
            raise
        self._warn_if_not_converged(members)
        return self

    def _check_fit_mode(
        self, members: Sequence[MLPParameters], is_resumed: bool, incremental: bool
    ) -> None:
        if self.n_jobs is not None:
            effective_n_jobs(self.n_jobs)  # Raises for n_jobs=0.
        if self.blend == "stack" and (is_resumed or incremental):
            raise InputError(
                "blend='stack' does not support partial_fit or warm_start. Call fit with "
                "warm_start=False."
            )
        if not incremental:
            return
        if self.early_stopping:
            raise InputError("partial_fit does not support early_stopping=True. Use fit.")
        if any(has_fixed_schedule(member) or member.solver == "lbfgs" for member in members):
            raise InputError(
                "partial_fit does not support solver='lbfgs', or a learning rate that decays to "
                "zero at max_iter. Use the schedule 'constant', 'invscaling' or 'adaptive', or "
                "call fit."
            )

    def _delete_fitted_attributes(self) -> None:
        for name in list(vars(self)):
            if name.endswith("_") or name in _PRIVATE_FITTED_ATTRIBUTES:
                delattr(self, name)

    def _fit_networks(
        self,
        members: Sequence[MLPParameters],
        samples: Samples,
        validation_samples: Samples | None,
        is_resumed: bool,
        incremental: bool,
    ) -> None:
        previous_objective = getattr(self, "objective_", None)
        if previous_objective is None:
            self.coder_ = None
            if self._uses_coder():
                self.coder_ = fit_feature_coder(self, samples.X, samples.sample_weight)
        X = validate_features(self, samples.X, self.coder_, reset=previous_objective is None)
        n_rows = X.shape[0]
        y = as_target_array(samples.y, n_rows, type(self).__name__, stacklevel=4)
        sample_weight = validate_sample_weight(samples.sample_weight, n_rows)

        objective = self._fit_objective(y, sample_weight, previous_objective)
        targets = self._encode_targets(y, objective)
        data = TrainingData(InputMatrix(X), targets, objective.build_loss_terms(), sample_weight)
        split = TrainingSplit(objective=objective, data=data, training_rows=np.arange(n_rows))
        strata = y if objective.label_type == "classes" else None

        rng = None
        if not (is_resumed and self._training_states):
            rng = check_random_state(self.random_state)
        if is_resumed:
            states = self._resume_states(members, split, rng, incremental)
        else:
            states = [initialize_state(members[0], split, rng)]

        if validation_samples is not None:
            validation_data = self._encode_validation_set(validation_samples, objective)
            split = replace(split, validation_data=validation_data)
        elif self.early_stopping and any(member.solver != "lbfgs" for member in members):
            split = self._split_validation_set(split, X, strata, states[0].seed)

        ensemble = train_ensemble(
            members, split, states, rng=rng, strata=strata, incremental=incremental
        )
        self._set_fitted_attributes(ensemble, objective)

    def _resume_states(
        self, members: Sequence[MLPParameters], split: TrainingSplit, rng: Any, incremental: bool
    ) -> list[TrainingState]:
        """Return the states from which a warm start or `partial_fit` continues."""
        networks = self.networks_
        if self._networks and len(networks) != len(members):
            raise InputError(
                f"committee specifies {len(members)} members, but the fitted model has "
                f"{len(networks)} networks. To change the size, call fit with warm_start=False."
            )
        # A loaded model, or one with assigned `coefs_`, has networks but no training states.
        previous_states = self._training_states or [
            TrainingState(network=network, seed=int(rng.randint(2**31))) for network in networks
        ]
        states = []
        for member, state, network in zip(members, previous_states, networks, strict=False):
            _check_architecture(network, member, split)
            if not (incremental and member.solver == state.solver):
                state = state.reset_optimizer()
            states.append(replace(state, network=network))
        return states

    def _encode_validation_set(
        self, samples: Samples, objective: TrainingObjective
    ) -> TrainingData:
        inputs = InputMatrix(validate_features(self, samples.X, self.coder_))
        y = as_target_array(samples.y, inputs.n_rows, type(self).__name__, stacklevel=5)
        targets = self._encode_targets(y, objective)
        sample_weight = validate_sample_weight(samples.sample_weight, inputs.n_rows)
        return TrainingData(inputs, targets, objective.build_loss_terms(), sample_weight)

    def _split_validation_set(
        self, split: TrainingSplit, X: Any, strata: Any, seed: int
    ) -> TrainingSplit:
        """Move `validation_fraction` of the rows with positive weight into a validation set."""
        rows = split.select_weighted_rows()
        n_validation_rows = int(np.ceil(self.validation_fraction * len(rows)))
        if not 2 <= n_validation_rows < len(rows):
            raise InputError(
                f"The validation set is too small or too large: {n_validation_rows} of "
                f"n_samples={len(rows)} rows. Change validation_fraction, pass more rows, or set "
                "early_stopping=False."
            )
        row_strata = None if strata is None else strata[rows]
        is_validation = make_holdout_mask(
            len(rows), n_validation_rows / len(rows), seed, strata=row_strata
        )
        validation_rows = rows[is_validation]
        data = split.data
        validation_data = TrainingData(
            InputMatrix(X[validation_rows]),
            data.targets[validation_rows],
            data.loss_terms,
            None if data.sample_weight is None else data.sample_weight[validation_rows],
        )
        return replace(split, training_rows=rows[~is_validation], validation_data=validation_data)

    def _set_fitted_attributes(
        self, ensemble: TrainedEnsemble, objective: TrainingObjective
    ) -> None:
        self._training_states = ensemble.states
        self.networks_ = [state.network for state in ensemble.states]
        self.histories_ = [state.history for state in ensemble.states]
        self.member_weights_ = ensemble.member_weights
        self.objective_ = objective
        self.n_outputs_ = objective.n_outputs
        self.out_activation_ = objective.link

        # The remaining attributes describe the first network.
        history = self.histories_[0]
        self.n_layers_ = len(self.coefs_) + 1
        self.loss_ = history.loss
        self.loss_curve_ = history.loss_curve
        self.best_loss_ = None if self.early_stopping else min(history.best_loss, history.loss)
        self.n_iter_ = history.n_iter
        self.t_ = history.rows_seen
        self.stop_reason_ = history.stop_reason
        self.validation_scores_ = history.validation_scores or None
        self.validation_loss_curve_ = history.validation_loss_curve or None
        self.best_validation_score_ = history.best_validation_score

    def _warn_if_not_converged(self, members: Sequence[MLPParameters]) -> None:
        for member, history in zip(repeat_members_by_fold(members), self.histories_, strict=True):
            # With warm_start, the warning tells the caller that another fit would make progress.
            has_no_criterion = member.n_iter_no_change == np.inf and not self.warm_start
            runs_to_limit = has_fixed_schedule(member) or has_no_criterion
            if history.stop_reason in ("max_iter", "max_fun") and not runs_to_limit:
                limit_name = history.stop_reason
                warnings.warn(
                    f"Maximum iterations reached ({limit_name}={getattr(member, limit_name)}) "
                    f"before convergence. Increase {limit_name}.",
                    ConvergenceWarning,
                    stacklevel=4,
                )
                return

    def _predict_ensemble(self, X: Any, objective: TrainingObjective) -> NDArray[np.float64]:
        """Aggregate `objective.apply_output_activation` over the networks, in encoded units."""
        inputs = InputMatrix(validate_features(self, X, getattr(self, "coder_", None)))
        predictions = []
        for network in self.networks_:
            outputs = network.compute_outputs(inputs, self.n_jobs)
            if not np.isfinite(outputs).all():
                row_index = np.flatnonzero(~np.isfinite(outputs).all(axis=1))[0]
                raise InputError(
                    f"The prediction for row {row_index} of X overflowed, probably because of an "
                    "extremely large value. Correct the value, or fit with beyond='clamp'."
                )
            predictions.append(objective.apply_output_activation(outputs))
        if len(predictions) == 1:
            return predictions[0]
        check_choice("blend", self.blend, BLENDS)
        method = "median" if self.blend == "median" else "average"
        return aggregate_predictions(np.stack(predictions), self.member_weights_, method)


def _check_architecture(network: Network, parameters: MLPParameters, split: TrainingSplit) -> None:
    hidden_layers = get_hidden_layers(parameters)
    sizes = (split.data.inputs.fan_in, *hidden_layers.sizes, split.objective.n_output_units)
    activations = tuple(hidden_layers.activations)
    if network.sizes != sizes or network.activations != activations:
        raise InputError(
            f"coefs_ has layers of sizes {network.sizes} with activations {network.activations}, "
            f"but the parameters and data require sizes {sizes} with activations {activations}. "
            "Call fit with warm_start=False to reinitialize the weights."
        )
