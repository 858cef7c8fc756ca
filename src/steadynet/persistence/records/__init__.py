"""The key table of the current model format: each record's tag, class and keys."""

from typing import Any

from steadynet.persistence.records import (
    detectors,
    encoders,
    ensembles,
    intervals,
    networks,
    summary,
    tables,
)
from steadynet.persistence.records.record_type import RecordType

MODEL_TAGS = ("steady_regressor", "steady_classifier", "mlp_regressor", "mlp_classifier")
RECORD_TYPES = {
    record_type.tag: record_type
    for module in (tables, networks, detectors, encoders, ensembles, intervals, summary)
    for record_type in module.RECORD_TYPES
}
_BY_CLASS_PATH = {f"steadynet.{item.class_path}": item for item in RECORD_TYPES.values()}


def get_tag(value: Any) -> str | None:
    """Return the tag of a record, or None for any other value."""
    record_type = get_record_type(value)
    return record_type.tag if record_type else None


def get_record_type(value: Any) -> RecordType | None:
    """Return the record type of `value`. A subclass has none, since it could not be rebuilt."""
    return _BY_CLASS_PATH.get(f"{type(value).__module__}.{type(value).__qualname__}")
