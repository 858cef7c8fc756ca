"""Validation of output paths, and atomic file writes."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from steadynet.exceptions import InputError

FilePath = str | os.PathLike[str]


def check_output_paths(
    output_paths: Iterable[FilePath | None], input_paths: Iterable[FilePath] = ()
) -> None:
    """Raise InputError if an output path is unwritable, repeated or one of `input_paths`.

    None entries of `output_paths` are skipped.
    """
    existing_inputs = [Path(path) for path in input_paths if Path(path).exists()]
    resolved_paths: set[Path] = set()
    for output_path in output_paths:
        if output_path is None:
            continue
        path = Path(output_path)
        resolved_path = path.resolve()
        # The resolved path is the one written: "absent/../in.csv" does not exist, but is "in.csv".
        if any(
            (resolved_path.exists() and resolved_path.samefile(input_path))
            or input_path.resolve() in resolved_path.parents
            for input_path in existing_inputs
        ):
            raise InputError(f"{path} is an input, so it is not overwritten. Choose another path.")
        if resolved_path in resolved_paths:
            raise InputError(f"{path} is the path of two outputs. Use a different path for each.")
        if any(target.exists() and not target.is_file() for target in (path, resolved_path)):
            raise InputError(f"{path} is a directory or a device. Pass the path of a file.")
        if not os.access(resolved_path.parent, os.W_OK):
            raise InputError(f"Cannot write {path}: its directory is missing or read-only.")
        resolved_paths.add(resolved_path)


@contextmanager
def write_atomically(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` only if the block raises no exception.

    An OSError in the block, such as a full disk, becomes an InputError that names `path`.
    """
    check_output_paths([path])
    destination = Path(path).resolve()
    # The name is truncated from the left, to fit the file name limit and keep the extension.
    temporary_path = destination.with_name(f".{secrets.token_hex(4)}.{destination.name[-100:]}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if destination.exists():
            shutil.copymode(destination, temporary_path)
        temporary_path.replace(destination)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}. {error.strerror or error}.") from error
    finally:
        temporary_path.unlink(missing_ok=True)
