"""Cache completed fits in a directory, so that an interrupted comparison can resume."""

import pickle
from pathlib import Path
from zipfile import BadZipFile

import joblib
import numpy as np
import pandas as pd

from steadynet import __version__
from steadynet.exceptions import InputError
from steadynet.model_selection.dataset import Dataset
from steadynet.model_selection.execution import JobExecutor
from steadynet.model_selection.fitting import FitFailure, FitJob, FoldResult, try_fit_and_predict
from steadynet.utils.files import FilePath, write_atomically


def run_with_checkpoints(
    executor: JobExecutor, jobs: list[FitJob], directory: FilePath | None
) -> list[FoldResult | FitFailure]:
    """Return the result of each job, loaded from `directory` or else computed and saved there.

    Failures are not saved. If `directory` is None, every job runs and nothing is saved.
    """
    paths: dict[int, Path] = {}
    if directory is not None:
        _create_directory(Path(directory))
        paths = _compute_checkpoint_paths(executor.shared_data, jobs, Path(directory))

    results: dict[int, FoldResult | FitFailure] = {}
    for job_index, path in paths.items():
        if cached_result := _load_checkpoint(path):
            results[job_index] = cached_result
    pending_indices = [index for index in range(len(jobs)) if index not in results]

    def record_result(pending_index: int, result: FoldResult | FitFailure) -> None:
        job_index = pending_indices[pending_index]
        results[job_index] = result
        if job_index in paths and isinstance(result, FoldResult):
            _save_checkpoint(paths[job_index], result)

    pending_jobs = [jobs[index] for index in pending_indices]
    executor.run_jobs("Comparing", try_fit_and_predict, pending_jobs, record_result)
    return [results[index] for index in range(len(jobs))]


def _create_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {directory} for checkpoints: {error.strerror}.") from error


def _compute_checkpoint_paths(
    dataset: Dataset, jobs: list[FitJob], directory: Path
) -> dict[int, Path]:
    """Return paths by job index. Each name hashes all inputs of the fit, so none can be stale."""
    row_hashes = pd.util.hash_pandas_object(dataset.X).to_numpy()
    metadata = repr(
        [*dataset.X.dtypes.items(), dataset.classes, dataset.target_name, dataset.is_array_input]
    )
    row_options = [dataset.sample_weight, dataset.exposure, dataset.groups, dataset.times]
    dataset_hash = joblib.hash([__version__, row_hashes, metadata, dataset.y_encoded, row_options])
    paths = {}
    for job_index, job in enumerate(jobs):
        try:
            job_hash = joblib.hash([dataset_hash, job])
        except (pickle.PicklingError, TypeError, AttributeError):
            continue  # An unpicklable estimator, such as one with a lambda, is always refitted.
        paths[job_index] = directory / f"{job_hash}.npz"
    return paths


def _save_checkpoint(path: Path, result: FoldResult) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, predictions=result.predictions, fit_seconds=result.fit_seconds)


def _load_checkpoint(path: Path) -> FoldResult | None:
    """Return the result saved at `path`, or None if the file is missing or corrupt."""
    if not path.exists():
        return None
    try:
        with np.load(path) as arrays:
            return FoldResult(
                predictions=arrays["predictions"], fit_seconds=float(arrays["fit_seconds"])
            )
    except (BadZipFile, EOFError, KeyError, ValueError):
        return None
