import pytest

from steadynet import read


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to a temporary file and returns its path."""

    def write_content(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def read_content(write_file):
    """Return a function that writes text or bytes to a temporary file and calls `read` on it."""
    return lambda content, **options: read(write_file(content), **options)
