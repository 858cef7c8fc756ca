import pytest

from steadynet.tables.reading import sources
from steadynet.tables.reading.containers import delimited


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(delimited, "MIN_LAST_CHUNK_BYTES", 100)
