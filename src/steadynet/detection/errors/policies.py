"""The two threshold policies of the cell detector: one for the models, and one for the audit."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ErrorPolicy:
    """How much evidence makes an unusual cell an error.

    Attributes
    ----------
    isolation_factor : float
        An isolated value is at least this many times as far from the median as the tail's end.
    min_mechanism_weight : float
        The weight of a common mechanism that the table gives no evidence for.
    extreme_weight : float
        The same for a value outside the supported range whose row can verify a correction.
    max_constraint_scale : float
        If the rows predict a column with a median scale below this, in normal scores, the
        relation is a constraint, and its violations are errors.
    min_correction_probability : float
        The probability that a mechanism needs for its correction to be used.
    heavy_tail_factor : float or None
        In a heavy-tailed column, an isolated value is this many times the supported range beyond
        it, and a mechanism must be proven. None treats such a column like any other.
    is_private : bool
        Whether the fitted detector may hold no value that few rows support.
    """

    isolation_factor: float
    min_mechanism_weight: float
    extreme_weight: float
    max_constraint_scale: float
    min_correction_probability: float
    heavy_tail_factor: float | None
    is_private: bool


# A model acts without review, and its encoder clips a far value, so keeping one costs little. An
# order of 10 times the largest one in training is still an order.
MODEL_POLICY = ErrorPolicy(
    isolation_factor=30.0,
    min_mechanism_weight=0.0,
    extreme_weight=0.2,
    max_constraint_scale=0.0,
    min_correction_probability=0.6,
    heavy_tail_factor=None,
    is_private=True,
)
# The audit must find a single error in a table, and a wrong repair is worse than a blank.
AUDIT_POLICY = ErrorPolicy(
    isolation_factor=3.0,
    min_mechanism_weight=0.01,
    extreme_weight=0.2,
    max_constraint_scale=0.1,
    min_correction_probability=0.9,
    heavy_tail_factor=1000.0,
    is_private=False,
)
