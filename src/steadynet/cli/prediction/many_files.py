"""Predict a directory or a pattern of files into one output each, on threads or a Dask cluster.

Each output is written atomically by one job, and depends only on its input. So a job that runs
again, after a worker is lost or in a second run, loses and repeats no row.
"""

import glob
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from steadynet.cli.model_loading import LoadedModel
from steadynet.cli.prediction.single_file import (
    MAX_WARNING_EXAMPLES,
    PredictionOptions,
    PredictionSummary,
    predict_file,
)
from steadynet.cli.table_file import TableFile
from steadynet.exceptions import InputError

TABLE_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", ".csv.gz", ".tsv.gz")
# With its prefix, the name of a staging directory is within the usual limit of 255.
MAX_STAGING_NAME_LENGTH = 240


class FileJob(NamedTuple):
    """An input and its output. The paths are absolute, because workers resolve them."""

    table_file: TableFile
    output_path: Path


class _SharedData(NamedTuple):
    model: LoadedModel
    options: PredictionOptions


def is_multiple_input(path: str) -> bool:
    """Return whether `path` is a directory, or a pattern that is not itself a file's name."""
    path = os.path.expanduser(path)
    return os.path.isdir(path) or (_is_pattern(path) and not os.path.exists(path))


def list_file_jobs(table_file: TableFile, output_path: Path | None) -> list[FileJob]:
    """Pair each file that `table_file.path` names with its relative path under `output_path`.

    For a single file, `output_path` is the output file unless it is a directory.
    """
    if output_path is None or table_file.path == "-":
        raise InputError(
            "A directory, a pattern or --scheduler requires input files and --output; standard "
            "input and output are not supported. Pass --output DIRECTORY."
        )
    source = Path(table_file.path).expanduser().absolute()
    output_path = output_path.resolve()
    if not is_multiple_input(str(table_file.path)):
        output_path = output_path / source.name if output_path.is_dir() else output_path
        table_file.check_output_paths(output_path)
        return [FileJob(replace(table_file, path=source), output_path)]
    if output_path.is_file() or output_path.name.lower().endswith(TABLE_SUFFIXES[2:]):
        raise InputError(f"--output must be a directory, for one output each; got {output_path}.")

    root, relative_paths = _find_input_files(Path(table_file.path).expanduser())
    if root in output_path.parents:  # The outputs of an earlier run are not inputs.
        relative_paths = [
            path for path in relative_paths if output_path not in (root / path).parents
        ]
    if not relative_paths:
        raise InputError(
            f"{table_file.path} matches no file ending in {', '.join(TABLE_SUFFIXES)}."
        )
    jobs = [
        FileJob(replace(table_file, path=root / path), output_path / path)
        for path in relative_paths
    ]
    input_paths = [*(root / path for path in relative_paths), *table_file.other_input_paths]
    resolved_inputs = {path.resolve() for path in input_paths if path is not None}
    for job in jobs:
        if job.output_path.resolve() in resolved_inputs:
            raise InputError(
                f"{job.output_path} is an input, so it is not overwritten. Choose another --output."
            )
    return jobs


def predict_files(
    model: LoadedModel,
    jobs: list[FileJob],
    options: PredictionOptions,
    *,
    scheduler: str | None,
    n_jobs: int | None,
) -> PredictionSummary:
    """Run `jobs`, and return the totals. Each of `first_warnings` also has the key "file"."""
    from steadynet.model_selection.execution import open_executor

    with open_executor(_SharedData(model, options), n_jobs, scheduler) as executor:
        summaries = executor.run_jobs("Predicting files", _run_file_job, jobs)
    examples = [
        {"file": str(job.table_file.path), **example}
        for job, summary in zip(jobs, summaries, strict=True)
        for example in summary.first_warnings
    ]
    return PredictionSummary(
        n_rows=sum(summary.n_rows for summary in summaries),
        n_warned=sum(summary.n_warned for summary in summaries),
        notes=list(dict.fromkeys(note for summary in summaries for note in summary.notes)),
        first_warnings=examples[:MAX_WARNING_EXAMPLES],
    )


def _run_file_job(shared_data: _SharedData, job: FileJob) -> PredictionSummary:
    from steadynet.tables.writing import table_writer

    # A killed worker leaves its partial file in this directory, which the next attempt removes.
    name = job.output_path.name
    staging_directory = job.output_path.with_name(f".incomplete-{name[:MAX_STAGING_NAME_LENGTH]}")
    staging_directory.mkdir(parents=True, exist_ok=True)
    try:
        with table_writer(staging_directory / name) as write:
            summary = predict_file(shared_data.model, job.table_file, write, shared_data.options)
        (staging_directory / name).replace(job.output_path)
    except InputError as error:
        if _is_empty_table(job.table_file, error):
            job.output_path.unlink(missing_ok=True)
            return PredictionSummary(
                0, 0, [f"{job.table_file.path} has no rows, so no output."], []
            )
        if str(job.table_file.path) in str(error):
            raise
        raise InputError(f"Cannot predict {job.table_file.path}. {error}") from None
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    return summary


def _is_empty_table(table_file: TableFile, error: InputError) -> bool:
    """Return whether `error` is due to a file without rows, such as an empty partition."""
    import pyarrow.parquet as pq

    from steadynet.tables.writing import is_parquet

    if not is_parquet(table_file.path):
        return "has a header but no rows" in str(error)
    try:
        return pq.read_metadata(table_file.path).num_rows == 0
    except (OSError, ValueError):
        return False


class _InputFiles(NamedTuple):
    root: Path
    relative_paths: list[Path]


def _find_input_files(source: Path) -> _InputFiles:
    """Return the table files in the directory `source`, at any depth, or those that it matches.

    As in Spark and Arrow, a name that starts with "." or "_" is not part of a data set.
    """
    root = source
    while not root.is_dir() and _is_pattern(str(root)):
        root = root.parent
    pattern = "**/*" if root == source else str(source.relative_to(root))
    paths = map(Path, sorted(glob.glob(pattern, root_dir=root, recursive=True)))
    relative_paths = [
        path
        for path in paths
        if path.name.lower().endswith(TABLE_SUFFIXES)
        and not any(part.startswith("_") for part in path.parts)
        and (root / path).is_file()
    ]
    return _InputFiles(root.resolve(), relative_paths)


def _is_pattern(path: str) -> bool:
    return any(character in path for character in "*?[")
