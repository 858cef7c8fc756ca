"""The warning that a model file or an ONNX graph holds values of single training rows."""

import warnings
from typing import Any

from steadynet.preprocessing.privacy import MIN_SUPPORT, needs_exact_range
from steadynet.utils.files import FilePath
from steadynet.utils.formatting import join_words


def warn_about_training_values(model: Any, path: FilePath) -> None:
    """Warn the caller's caller if `model` holds a value of fewer than `MIN_SUPPORT` rows."""
    if disclosures := list_disclosures(model):
        message = f"{path} holds values of single training rows: {'; '.join(disclosures)}."
        warnings.warn(message, stacklevel=3)


def list_disclosures(model: Any) -> list[str]:
    """Return a description of each kind of rare training value in `model`, with its remedy."""
    is_migrated = hasattr(model, "migrated_from_")
    disclosures = []
    if hasattr(model, "preprocessor_"):
        if not is_migrated:
            return []
        schemas = [model.schema_]
        disclosures.append(
            f"exact numbers and dates as knots, because it was fitted in format "
            f"{model.migrated_from_} (a refit rounds them)"
        )
    else:
        coders = {"X": model.coder_, "y": getattr(model, "target_coder_", None)}
        coders = {name: coder for name, coder in coders.items() if coder is not None}
        schemas = [coder.schema_ for coder in coders.values()]
        for name, coder in coders.items():
            if coder.schema_.numeric_features and (is_migrated or needs_exact_range(coder)):
                disclosures.append(
                    f"the minimum and maximum of each numeric column of {name} (a fit with "
                    '"standard" or "robust" scaling and beyond="pass" rounds them)'
                )
    columns = [
        repr(feature.column)
        for schema in schemas
        for feature in schema.categorical_features
        if min(feature.counts, default=MIN_SUPPORT) < MIN_SUPPORT
    ]
    if columns:
        disclosures.append(
            f"categories of fewer than {MIN_SUPPORT} rows in {join_words(columns)} (a new Steady "
            "model pools them)"
        )
    return disclosures
