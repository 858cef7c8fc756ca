"""Consistency checks of a loaded training summary."""

from typing import Any

from steadynet.ensemble.training_summary import N_EDGES
from steadynet.persistence.validation.checks import check_condition, check_shape


def check_training_summary(summary: Any, preprocessor: Any, n_outputs: int) -> None:
    """Check `summary`, which is None in a model that was saved in format 1."""
    if summary is None:
        return
    embedding_counts = preprocessor.layout.embedding_counts
    background = summary.background
    check_shape("the background", background, max(len(background), 1), len(embedding_counts))
    is_in_range = (background >= 0) & (background <= embedding_counts - 1)
    check_condition(is_in_range.all(), "a value in the background")

    schema = preprocessor.schema
    n_numeric = len(schema.numeric_features)
    n_features = len(schema.source_columns)
    features = summary.features
    check_shape("the summary's edges", summary.edges, n_numeric, N_EDGES)
    check_shape("the summary's counts", features.cumulative_counts, n_numeric, 2, N_EDGES)
    check_shape("the summary's missing counts", features.missing_counts, n_features)
    check_shape("the summary's replaced rates", summary.replaced_rates, n_features)
    check_shape("the summary's maximum error", summary.max_error)
    check_condition(features.n_rows > 0, "the summary's row count")
    for counts, feature in zip(features.category_counts, schema.categorical_features, strict=True):
        check_shape("the summary's category counts", counts, len(feature.categories) + 1)
    _check_moments("the summary's magnitudes", features.log_magnitudes, n_numeric)
    _check_moments("the summary's predictions", summary.predictions, n_outputs)
    _check_moments("the summary's errors", summary.errors, 1)


def _check_moments(name: str, moments: Any, n_columns: int) -> None:
    for values in moments.counts, moments.means, moments.stds:
        check_shape(name, values, n_columns)
