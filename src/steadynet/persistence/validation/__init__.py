"""Check that the parts of a loaded model are consistent, before any kernel reads them."""

from typing import Any

from steadynet.persistence.records import get_tag
from steadynet.persistence.validation.ensembles import check_steady_model
from steadynet.persistence.validation.networks import check_mlp

_MODEL_CHECKS = {
    "steady_regressor": check_steady_model,
    "steady_classifier": check_steady_model,
    "mlp_regressor": check_mlp,
    "mlp_classifier": check_mlp,
}


def check_model(model: Any) -> None:
    """Raise a ValueError naming the first part that has a wrong shape or an invalid value."""
    _MODEL_CHECKS[str(get_tag(model))](model)
