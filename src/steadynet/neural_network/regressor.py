"""MLPRegressor: a multi-layer perceptron for numeric targets."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from steadynet.engine.objectives import LOCATION_SCALE_LOSSES, TrainingObjective
from steadynet.exceptions import InputError
from steadynet.neural_network.base import BaseMLP, Samples, supports_partial_fit
from steadynet.neural_network.constraints import declare_choice, declare_number
from steadynet.neural_network.docstring import insert_shared_docstring
from steadynet.neural_network.validation import check_target_values, fit_coder
from steadynet.preprocessing.column_coder import ColumnCoder
from steadynet.utils.statistics import compute_center_and_scale

ROBUST_LOSSES = ("absolute_error", "huber", "quantile", "student_t")
REGRESSION_LOSSES = ("squared_error", "poisson", "gaussian", *ROBUST_LOSSES)
OUTPUT_ACTIVATIONS = ("identity", "relu", "softplus", "logistic")
_TARGET_SCALINGS = (False, True, "standard", "minmax", "robust")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(eq=False, repr=False)
class _LossParameter:
    """A base class that makes `loss` the first positional parameter, as in scikit-learn."""

    loss: str = declare_choice("squared_error", REGRESSION_LOSSES, positional=True)


@insert_shared_docstring
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP, _LossParameter):
    """A multi-layer perceptron regressor, with a superset of scikit-learn's parameters.

    Parameters
    ----------
    loss : str, default "squared_error"
        Or "absolute_error", "huber", "quantile", "poisson", "gaussian" or "student_t". The last
        two also predict the noise scale, for ``predict(X, return_std=True)``.
    output_activation : {"identity", "relu", "softplus", "logistic"}, default "identity"
    quantile : float, default 0.5
    huber_threshold : float, default 2
        In multiples of the median absolute residual, which is re-estimated during training.
    degrees_of_freedom : float, default 4
        The degrees of freedom of "student_t".
    scale_target : bool or {"standard", "minmax", "robust"}, default False
        Train on scaled targets, and invert the scaling in `predict`. True selects "robust" for a
        robust loss, "minmax" for a logistic output, and "standard" otherwise.
    (shared)
    target_coder_ : ColumnCoder or None
        The fitted target scaling, if `scale_target` is set.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> model = MLPRegressor(activation="tanh", solver="lbfgs", random_state=0).fit(X, X[:, 0] ** 2)
    >>> model.predict([[-0.9], [0.7]]).round(1).tolist()
    [0.8, 0.5]
    """

    output_activation: str = declare_choice("identity", OUTPUT_ACTIVATIONS)
    quantile: float = declare_number(0.5, "(0, 1)")
    huber_threshold: float = declare_number(2.0, "(0, inf)")
    degrees_of_freedom: float = declare_number(4.0, "(0, inf)")
    scale_target: Any = declare_choice(False, _TARGET_SCALINGS)  # noqa: RUF009

    @available_if(supports_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on X and y, from the current weights and optimizer state."""
        return self._fit_atomically(Samples(X, y, sample_weight), incremental=True)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return float64 predictions of shape (n_rows,) or (n_rows, n_outputs).

        With `return_std`, return a pair: the predictions, and the predicted standard deviations
        of the noise, of the same shape.
        """
        objective = self._get_objective()
        n_outputs = objective.n_outputs
        if return_std and not _has_standard_deviation(objective):
            raise InputError(
                "return_std requires a model fitted with loss='gaussian', or with "
                "loss='student_t' and degrees_of_freedom > 2."
            )
        outputs = self._predict_ensemble(X, objective)
        predictions = objective.decode_predictions(outputs[:, :n_outputs])
        if not return_std:
            return _squeeze_single_output(predictions)
        standard_deviations = objective.decode_scales(outputs[:, n_outputs:])
        if objective.loss == "student_t":
            degrees_of_freedom = objective.loss_parameter
            standard_deviations *= (degrees_of_freedom / (degrees_of_freedom - 2)) ** 0.5
        return _squeeze_single_output(predictions), _squeeze_single_output(standard_deviations)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        if self.loss == "poisson" and self.output_activation != "identity":
            raise InputError(
                "loss='poisson' has an exp output, so output_activation must be 'identity'; got "
                f"{self.output_activation!r}."
            )
        if self.output_activation == "logistic" and self.scale_target in ("standard", "robust"):
            raise InputError(
                "output_activation='logistic' has the range [0, 1], so scale_target must be "
                f"'minmax', True or False; got {self.scale_target!r}."
            )

    def _get_objective(self) -> TrainingObjective:
        if hasattr(self, "objective_") or not hasattr(self, "coefs_"):
            return super()._get_objective()
        # `coefs_` was assigned without a fit, so the parameters alone define the objective.
        n_units = self.networks_[0].sizes[-1]
        n_outputs = n_units // 2 if self.loss in LOCATION_SCALE_LOSSES else n_units
        return self._build_unscaled_objective(n_outputs)

    def _build_unscaled_objective(self, n_outputs: int) -> TrainingObjective:
        loss_parameters = {
            "huber": self.huber_threshold,
            "quantile": self.quantile,
            "student_t": self.degrees_of_freedom,
        }
        return TrainingObjective(
            loss=self.loss,
            link="exp" if self.loss == "poisson" else self.output_activation,
            n_outputs=n_outputs,
            loss_parameter=float(loss_parameters.get(self.loss, 0)),
        )

    def _fit_objective(
        self, y: NDArray[Any], sample_weight: Any, previous_objective: TrainingObjective | None
    ) -> TrainingObjective:
        targets = _as_float_matrix(y)
        objective = self._build_unscaled_objective(targets.shape[1])
        if previous_objective is None:
            self.target_coder_ = None
            if self.scale_target:
                self.target_coder_ = self._fit_target_coder(targets, sample_weight, objective.link)
                objective = replace(
                    objective,
                    target_offsets=tuple(self.target_coder_.center_.tolist()),
                    target_scales=tuple(self.target_coder_.scale_.tolist()),
                )
        else:
            objective = _inherit_target_scaling(objective, previous_objective)

        # Without encoded centers, the output layer is initialized as in scikit-learn.
        has_sklearn_loss = self.loss in ("squared_error", "poisson")
        matches_sklearn = has_sklearn_loss and objective.link not in ("relu", "softplus")
        if objective.encoded_centers or matches_sklearn:
            return objective
        centers, scales = compute_center_and_scale(
            self._encode_targets(targets, objective), self._get_default_scaling(), sample_weight
        )
        return replace(
            objective,
            encoded_centers=tuple(centers.tolist()),
            encoded_scales=tuple(scales.tolist()),
        )

    def _get_default_scaling(self) -> str:
        return "robust" if self.loss in ROBUST_LOSSES else "standard"

    def _fit_target_coder(self, targets: Any, sample_weight: Any, link: str) -> ColumnCoder:
        if link == "logistic":
            scaling = "minmax"
        elif isinstance(self.scale_target, str):
            scaling = self.scale_target
        else:
            scaling = self._get_default_scaling()
        coder = fit_coder(targets, scaling, "pass", sample_weight)
        # Scale a nonzero constant target by its magnitude, so that errors are relative to it.
        is_constant = (coder.data_min_ == coder.data_max_) & (coder.data_min_ != 0)
        coder.scale_[is_constant] = np.abs(coder.data_min_[is_constant])
        if link in ("relu", "softplus", "exp"):
            # Do not center, so that a non-negative output decodes to a non-negative prediction.
            coder.scale_ = np.maximum(coder.scale_, np.abs(coder.center_))
            coder.center_ = np.zeros_like(coder.center_)
        return coder

    def _encode_targets(self, y: NDArray[Any], objective: TrainingObjective) -> NDArray[Any]:
        targets = _as_float_matrix(y)
        if targets.shape[1] != objective.n_outputs:
            raise InputError(
                f"y_val has {targets.shape[1]} columns, but y has {objective.n_outputs}."
            )
        if objective.link == "exp":
            check_target_values(targets, targets < 0, "loss='poisson' requires y >= 0.")
        if objective.target_scales:
            return objective.encode_targets(targets)
        if objective.link == "logistic":
            check_target_values(
                targets,
                (targets < 0) | (targets > 1),
                "output_activation='logistic' requires y in [0, 1]. Set scale_target=True.",
            )
        check_target_values(
            targets,
            np.abs(targets) > _FLOAT32_MAX,
            "This value overflows float32. Set scale_target=True.",
        )
        return targets

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


def _inherit_target_scaling(
    objective: TrainingObjective, previous_objective: TrainingObjective
) -> TrainingObjective:
    """Return `objective` with the target statistics of the fit that is being resumed."""
    if objective.n_outputs != previous_objective.n_outputs:
        raise InputError(
            f"y has {objective.n_outputs} columns, but the model was fitted on "
            f"{previous_objective.n_outputs}. To change the number, call fit with warm_start=False."
        )
    return replace(
        objective,
        target_offsets=previous_objective.target_offsets,
        target_scales=previous_objective.target_scales,
        encoded_centers=previous_objective.encoded_centers,
        encoded_scales=previous_objective.encoded_scales,
    )


def _has_standard_deviation(objective: TrainingObjective) -> bool:
    """Student's t distribution has finite variance only above 2 degrees of freedom."""
    if objective.loss == "student_t":
        return objective.loss_parameter > 2
    return objective.loss == "gaussian"


def _squeeze_single_output(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[:, 0] if values.shape[1] == 1 else values


def _as_float_matrix(y: NDArray[Any]) -> NDArray[np.float64]:
    """Convert `y` to float64 of shape (n_rows, n_outputs)."""
    if y.dtype.kind in "mM":
        raise InputError(
            f"y must be numeric; got dtype {y.dtype}. Convert it to a number of days or seconds."
        )
    try:
        targets = y.astype(np.float64, copy=False).reshape(len(y), -1)
    except ValueError as error:
        raise InputError(f"y must be numeric ({error}). For labels, use a classifier.") from error
    if y.dtype.kind in "OSU":
        check_target_values(targets, ~np.isfinite(targets), "Correct the value or drop the row.")
    return targets
