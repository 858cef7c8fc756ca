"""What a network's outputs mean: the loss, the output activation and the scale of the target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from steadynet.engine.kernels import records
from steadynet.engine.kernels.losses import MAX_LOG

# These losses learn a log scale for each output as well as its location.
LOCATION_SCALE_LOSSES = ("gaussian", "student_t")
# The default of `TrainingObjective.min_scale_fraction`, by loss; 0 for the other losses.
MIN_SCALE_FRACTIONS = {"gaussian": 1e-3, "student_t": 1e-3, "huber": 1e-6}


def _apply_softmax(logits: NDArray[Any]) -> NDArray[Any]:
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


OUTPUT_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "softplus": lambda z: np.logaddexp(z, 0),
    "logistic": lambda z: 1 / (1 + np.exp(np.minimum(-z, 700))),
    "exp": lambda z: np.exp(np.minimum(z, MAX_LOG)),
    "softmax": _apply_softmax,
}


@dataclass(frozen=True, kw_only=True)
class LossTerm:
    """One additive term of the training loss. Term i is compared with column i of the targets.

    Attributes
    ----------
    loss : str
        One of `records.LOSSES`. The target of "ordinal" is an index into the bins that
        `TrainingData.bin_edges` delimits.
    output_index, n_outputs : int
        The first output unit that the term reads, and their number (above 1 only for a softmax).
    scale_index : int
        The output unit that holds the log scale, for "gaussian", "student_t" and "ordinal".
    masked_column : int
        The term applies only to rows in which this input column is masked; -1 for all rows.
    activation : str
        One of `records.ACTIVATIONS`, applied to the output before the loss.
    loss_parameter : float
        The Huber threshold in units of `residual_scale`, the quantile, the degrees of freedom,
        or the label noise rate.
    residual_scale : float
        For "huber", the initial value of the running median absolute residual.
    min_scale : float
        The lower bound of the learned scale, or of `residual_scale`.
    """

    loss: str = "squared_error"
    output_index: int = 0
    n_outputs: int = 1
    scale_index: int = 0
    masked_column: int = -1
    activation: str = "identity"
    loss_parameter: float = 0.0
    residual_scale: float = 1.0
    min_scale: float = 0.0

    def to_record(self) -> tuple[float, ...]:
        """Return the fields in the order of `records.LOSS_TERM`."""
        return (
            records.LOSSES.index(self.loss),
            self.output_index,
            self.n_outputs,
            self.scale_index,
            self.masked_column,
            records.ACTIVATIONS.index(self.activation),
            self.loss_parameter,
            self.residual_scale,
            self.min_scale,
        )


@dataclass(frozen=True, kw_only=True)
class TrainingObjective:
    """The loss, output activation and target scaling of a supervised network.

    A network is trained on encoded targets, ``(y - target_offsets) / target_scales``. Every field
    is stored in the model file.

    Attributes
    ----------
    loss : str
        One of `records.LOSSES`.
    link : str
        The key in `OUTPUT_ACTIVATIONS` of the function from outputs to encoded predictions.
    n_outputs : int
        The number of target columns, or of class probabilities.
    loss_parameter : float
        As in `LossTerm`.
    label_type : {"", "classes", "multilabel"}
        Empty for regression.
    encoded_centers, encoded_scales : tuple of float
        The location and scale of each encoded target column. They initialize the output layer
        and the Huber scale, and set the minimum scale. Empty if they are not needed.
    target_offsets, target_scales : tuple of float
        One for each target column; empty if the targets are not scaled. A scale of 0 marks a
        constant target, whose prediction is its offset.
    min_scale_fraction : float
        The lower bound of the learned scale or the Huber scale, as a fraction of
        `encoded_scales`. None is replaced by the loss's entry in `MIN_SCALE_FRACTIONS`.
    max_exponent : float or None
        Above this output, `predict` continues the "exp" link along its tangent, so that a row
        unlike any in training does not get an exponentially large prediction.

    Examples
    --------
    >>> objective = TrainingObjective(
    ...     loss="poisson", link="exp", n_outputs=1, target_offsets=(0.0,), target_scales=(50.0,)
    ... )
    >>> objective.encode_targets(np.array([100.0])).tolist()
    [2.0]
    >>> objective.predict(np.zeros((1, 1), np.float32)).tolist()
    [[50.0]]
    """

    loss: str
    link: str
    n_outputs: int
    loss_parameter: float = 0.0
    label_type: str = ""
    encoded_centers: tuple[float, ...] = ()
    encoded_scales: tuple[float, ...] = ()
    target_offsets: tuple[float, ...] = ()
    target_scales: tuple[float, ...] = ()
    min_scale_fraction: float = cast(float, None)
    max_exponent: float | None = None

    def __post_init__(self) -> None:
        if self.min_scale_fraction is None:
            object.__setattr__(self, "min_scale_fraction", MIN_SCALE_FRACTIONS.get(self.loss, 0.0))

    @property
    def n_output_units(self) -> int:
        """The width of the last layer: the outputs, then their log scales if those are learned."""
        return 2 * self.n_outputs if self.loss in LOCATION_SCALE_LOSSES else self.n_outputs

    @property
    def loss_scale(self) -> float:
        """The factor on the reported loss. scikit-learn averages squared error over outputs."""
        return 1 / self.n_outputs if self.loss == "squared_error" else 1.0

    def build_loss_terms(self) -> list[LossTerm]:
        """Return one term for a softmax, and otherwise one for each output."""
        if self.link == "softmax":
            return [
                LossTerm(
                    loss=self.loss, n_outputs=self.n_outputs, loss_parameter=self.loss_parameter
                )
            ]
        # The binary and Poisson kernels apply their own activation.
        activation = "identity" if self.loss in ("binary", "poisson") else self.link
        first_scale_index = self.n_output_units - self.n_outputs
        return [
            LossTerm(
                loss=self.loss,
                output_index=index,
                scale_index=first_scale_index + index,
                activation=activation,
                loss_parameter=self.loss_parameter,
                residual_scale=scale / 2,
                min_scale=scale * self.min_scale_fraction,
            )
            for index, scale in enumerate(self.encoded_scales or [1.0] * self.n_outputs)
        ]

    def build_validation_loss_terms(self) -> list[LossTerm]:
        """Return terms whose loss is comparable across epochs and networks.

        The Huber threshold changes during training, so the absolute error replaces that loss.
        """
        objective = replace(self, loss="absolute_error") if self.loss == "huber" else self
        return objective.build_loss_terms()

    def encode_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        """Scale `y`, of shape (n_rows, n_outputs) or, for one output, (n_rows,)."""
        if not self.target_scales:
            return y
        divisors = np.array([scale or 1.0 for scale in self.target_scales])
        return (y - np.array(self.target_offsets)) / divisors

    def decode_predictions(self, predictions: Any) -> Any:
        """Convert encoded predictions, of shape (n_rows, n_outputs), to the units of the target."""
        if not self.target_scales:
            return predictions
        return predictions * np.array(self.target_scales) + np.array(self.target_offsets)

    def decode_scales(self, scales: Any) -> Any:
        """Convert learned scales, of shape (n_rows, n_outputs), to the units of the target."""
        return scales * np.array(self.target_scales) if self.target_scales else scales

    def apply_output_activation(self, outputs: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return encoded predictions or probabilities, followed by any learned scales.

        `outputs` and the result have shape (n_rows, n_output_units).
        """
        values = outputs.astype(np.float64)
        activation = OUTPUT_ACTIVATIONS[self.link]
        if self.loss not in LOCATION_SCALE_LOSSES:
            return activation(values)
        min_scales = self.min_scale_fraction * np.array(self.encoded_scales or 1.0)
        scales = min_scales + OUTPUT_ACTIVATIONS["exp"](values[:, self.n_outputs :])
        return np.hstack([activation(values[:, : self.n_outputs]), scales])

    def predict(self, outputs: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return predictions in the units of the target, or probabilities; (n_rows, n_outputs)."""
        if self.max_exponent is None:
            return self.decode_predictions(
                self.apply_output_activation(outputs)[:, : self.n_outputs]
            )
        exponents = np.minimum(outputs, self.max_exponent)
        tangent_factors = 1 + (outputs - exponents)
        return self.decode_predictions(self.apply_output_activation(exponents) * tangent_factors)

    def to_one_hot(self, targets: NDArray[Any]) -> NDArray[Any]:
        """One-hot encode the (n_rows, 1) labels of a softmax; return other targets unchanged."""
        return targets == np.arange(self.n_outputs) if self.link == "softmax" else targets

    def selects_by_score(self, targets: NDArray[Any]) -> bool:
        """Return whether model selection uses `compute_score` rather than the loss.

        R² is suitable only if the loss estimates just the mean and the targets are not constant.
        """
        if self.label_type:
            return True
        estimates_mean = self.loss in ("squared_error", "poisson")
        return estimates_mean and bool(np.ptp(targets, axis=0).any())

    def compute_score(
        self, predictions: NDArray[Any], targets: NDArray[Any], sample_weight: Any
    ) -> float:
        """Return the accuracy or R² of the result of `apply_output_activation`.

        On a small table, scikit-learn's metrics would take longer than an epoch.
        """
        y_pred = predictions[:, : self.n_outputs]
        y_true = self.to_one_hot(targets)
        if not self.label_type:
            return _compute_r2(y_true.astype(np.float64), y_pred, sample_weight)
        if self.label_type == "classes" and self.n_outputs > 1:
            is_correct = y_pred.argmax(axis=1) == y_true.argmax(axis=1)
        else:
            is_correct = ((y_pred > 0.5) == y_true).all(axis=1)
        return float(np.average(is_correct, weights=sample_weight))


def _compute_r2(y_true: NDArray[Any], y_pred: NDArray[Any], sample_weight: Any) -> float:
    """Return the mean R² over columns. A constant column scores 1 if it is exact, and else 0."""
    mean_squared_error = np.average((y_pred - y_true) ** 2, axis=0, weights=sample_weight)
    mean = np.average(y_true, axis=0, weights=sample_weight)
    variance = np.average((y_true - mean) ** 2, axis=0, weights=sample_weight)
    has_variance = (y_true.min(axis=0) < y_true.max(axis=0)) & (variance > 0)
    unexplained_fraction = np.divide(
        mean_squared_error, variance, out=np.sign(mean_squared_error), where=has_variance
    )
    return float(1 - unexplained_fraction.mean())
