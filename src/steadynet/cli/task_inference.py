"""Infer regression or classification from the target, when --task is absent."""

from typing import TYPE_CHECKING, Any

from steadynet.exceptions import InputError

if TYPE_CHECKING:
    from steadynet.tables.format import Reading

# Up to this many classes are accepted, whatever the number of rows.
_CLASS_COUNT_THRESHOLD = 10


def infer_task(reading: "Reading", target: str, schema_options: dict[str, Any]) -> str:
    """Return "regression" or "classification" for the column `target` of `reading`.

    Raises InputError if the target is not numeric and has fewer than two rows per distinct value,
    as a column of names or dates does.
    """
    from steadynet.model_selection.dataset import prepare_dataset

    dataset = prepare_dataset(reading, target, task=None, schema_options=schema_options)
    n_rows = len(dataset.y)
    if dataset.n_classes > max(_CLASS_COUNT_THRESHOLD, n_rows / 2):
        raise InputError(
            f"Target {dataset.target_name!r} is not numeric, and has {dataset.n_classes:,} "
            f"distinct values in {n_rows:,} rows. Choose another --target, or pass "
            "--task classification if the values are class labels."
        )
    return dataset.task
