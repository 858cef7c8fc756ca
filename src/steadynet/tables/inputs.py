"""Accept the path of a file wherever a user passes a table."""

import os
from typing import Any

from steadynet.tables.format import Format


def read_if_path(X: Any, like: Format | None = None) -> Any:
    """Return the `Reading` of `X` if it is a path, and otherwise `X` itself."""
    if not isinstance(X, str | os.PathLike):
        return X
    from steadynet.tables.reading import read  # Its imports are slow, and unused for frames.

    return read(X, like=like)
