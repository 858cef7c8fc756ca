"""scikit-learn tags and feature name handling for estimators that accept raw tables."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from steadynet.exceptions import InputError


class TableInputMixin:
    """Mixin that tags an estimator as accepting strings, missing values and sparse input."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags


def record_input_features(estimator: Any, columns: list[Any]) -> None:
    """Set `n_features_in_`, and `feature_names_in_` if all of `columns` are strings."""
    estimator.n_features_in_ = len(columns)
    vars(estimator).pop("feature_names_in_", None)
    if all(isinstance(name, str) for name in columns):
        estimator.feature_names_in_ = np.array(columns, dtype=object)


def get_input_feature_names(estimator: Any, input_features: Any) -> list[str]:
    """Validate the argument of `get_feature_names_out`, and return the input names to use."""
    check_is_fitted(estimator)
    n_features = estimator.n_features_in_
    training_names = getattr(estimator, "feature_names_in_", None)
    if input_features is None:
        if training_names is None:
            return [f"x{index}" for index in range(n_features)]
        return list(training_names)
    if len(input_features) != n_features:
        raise InputError(
            f"input_features should have length equal to {n_features}; got {len(input_features)}."
        )
    if training_names is not None and list(training_names) != list(input_features):
        raise InputError("input_features is not equal to feature_names_in_.")
    return list(input_features)
