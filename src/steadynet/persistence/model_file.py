"""The model file: safetensors, with one JSON document as its metadata. No pickle is involved."""

import copy
import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import safe_open
from sklearn.utils.validation import check_is_fitted

import steadynet
from steadynet.exceptions import InputError
from steadynet.persistence.disclosure import warn_about_training_values
from steadynet.persistence.migrations import MIGRATIONS
from steadynet.persistence.records import MODEL_TAGS, get_tag
from steadynet.persistence.records.ensembles import TRAINING_DATA_KEYS
from steadynet.persistence.serialization import decode_value, encode_value, resolve_arrays
from steadynet.persistence.validation import check_model
from steadynet.preprocessing.piecewise_linear import FIRST_VALUE_INDEX, MASKED_INDEX, MISSING_INDEX
from steadynet.utils.files import FilePath, write_atomically

# Increase this, and add a migration, whenever a released version could misread a new file.
FORMAT_VERSION = 2
METADATA_KEY = "steadynet"
CHECKSUM_PLACEHOLDER = b"0" * 64
# The meaning of the first rows of each feature's embedding table, which the weights depend on.
EMBEDDING_INDICES = [MASKED_INDEX, MISSING_INDEX, FIRST_VALUE_INDEX]
_RECOVERY_ADVICE = "Copy it again from its source, or fit and save the model again."


def check_exportable(model: Any) -> None:
    """Raise unless `model` is a fitted instance of one of the four estimators."""
    if get_tag(model) not in MODEL_TAGS:
        raise InputError(
            f"{type(model).__name__} cannot be saved or exported. Pass a fitted SteadyRegressor, "
            "SteadyClassifier, MLPRegressor or MLPClassifier."
        )
    check_is_fitted(model)


def save(model: Any, path: FilePath, include_training_data: bool = False) -> None:
    """Write a fitted Steady or MLP estimator to one file. A failed write keeps the old file.

    By default the file holds no row label, and no cell value or category of fewer than five
    training rows. If the model cannot meet that rule, a warning names what the file holds.

    Parameters
    ----------
    model : SteadyRegressor, SteadyClassifier, MLPRegressor or MLPClassifier
    path : str or path
    include_training_data : bool, default=False
        Whether to store a Steady model's `distrusted_rows_` and `distrusted_cells_`.

    Examples
    --------
    >>> import tempfile
    >>> from steadynet import MLPRegressor
    >>> model = MLPRegressor(solver="lbfgs", random_state=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(model, f"{directory}/line.steady")
    ...     load(f"{directory}/line.steady").predict([[1]]).round(1).tolist()
    [3.0]
    """
    check_exportable(model)
    if not include_training_data:
        model = copy.copy(model)
        for name in TRAINING_DATA_KEYS:
            vars(model).pop(name, None)
    arrays: dict[str, np.ndarray] = {}
    document = {
        "version": FORMAT_VERSION,
        "sha256": CHECKSUM_PLACEHOLDER.decode(),
        "written_by": steadynet.__version__,
        "embedding_indices": EMBEDDING_INDICES,
        "model": encode_value(model, arrays, "model"),
    }
    metadata = json.dumps(document, allow_nan=False, separators=(",", ":"))
    try:
        content = safetensors.numpy.save(arrays, {METADATA_KEY: metadata})
        # A file that would fail to load must not replace a valid one.
        _build_model(json.loads(metadata), arrays)
    except Exception as error:
        raise InputError(f"The model cannot be saved: {error}. Fit it again.") from error
    content = content.replace(CHECKSUM_PLACEHOLDER, _compute_checksum(content), 1)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    warn_about_training_values(model, path)


def load(path: FilePath) -> Any:
    """Return the estimator that `save` wrote. No code from the file is executed.

    A file in an earlier format is migrated in memory, and is not modified. For a Steady model, a
    warning says what a refit would improve.

    Raises
    ------
    InputError
        If the file is not a model file, is truncated or altered, or has a newer format version.

    Examples
    --------
    >>> load("absent.steady")
    Traceback (most recent call last):
    steadynet.exceptions.InputError: Cannot read absent.steady: No such file or directory.
    """
    try:
        document = _read_document(Path(path))
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    if document["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} is in version {document['version']} of the model format, which is newer than "
            f"this steadynet can read ({FORMAT_VERSION}). Upgrade steadynet."
        )
    if not _has_valid_checksum(document, content):
        raise InputError(
            f"{path} was altered or damaged: its checksum does not match. {_RECOVERY_ADVICE}"
        )
    try:
        model = _build_model(document, safetensors.numpy.load(content))
    # Anyone can compute a checksum, so the document may hold any type and fail in any way.
    except Exception as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        message = f"{path} is not a valid model file: {cause}. {_RECOVERY_ADVICE}"
        raise InputError(message) from error
    if hasattr(model, "migrated_from_") and hasattr(model, "preprocessor_"):
        warnings.warn(
            f"{path} was fitted by an earlier steadynet, which could take real extreme values for "
            "errors and give intervals that are too narrow. Refit the model to get these fixes.",
            stacklevel=2,
        )
    return model


def _read_document(path: Path) -> dict[str, Any]:
    """Return the JSON document. A file of another type is rejected by its first 64 bytes."""
    with path.open("rb") as file:
        prefix = file.read(64)
    if f'"{METADATA_KEY}"'.encode() not in prefix[8:]:
        raise InputError(
            f"{path} is not a steadynet model file, or its header is missing. Pass a file "
            "written by `steadynet fit` or steadynet.save."
        )
    try:
        with safe_open(path, "numpy") as tensor_file:
            document = json.loads(tensor_file.metadata()[METADATA_KEY])
        return document | {"version": int(document["version"])}
    except Exception as error:
        raise InputError(f"{path} is cut short or damaged. {_RECOVERY_ADVICE}") from error


def _compute_checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _has_valid_checksum(document: dict[str, Any], content: bytes) -> bool:
    checksum = str(document.get("sha256")).encode(errors="replace")
    unsigned_content = content.replace(checksum, CHECKSUM_PLACEHOLDER, 1)
    return _compute_checksum(unsigned_content) == checksum


def _build_model(document: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    """Migrate `document` to the current format, build its estimator and validate it."""
    document = document | {"model": resolve_arrays(document["model"], arrays)}
    while document["version"] < FORMAT_VERSION:
        document = MIGRATIONS[document["version"]](document)
    if document["embedding_indices"] != EMBEDDING_INDICES:
        raise ValueError(f"embedding_indices is not {EMBEDDING_INDICES}")
    model = decode_value(document["model"])
    check_exportable(model)
    check_model(model)
    return model
