import numpy as np
import pytest

import steadynet
from steadynet.auditing import api


@pytest.fixture
def audit_rules(monkeypatch):
    """`steadynet.audit` without the learned detectors, which take most of its time."""
    monkeypatch.setattr(api, "predict_columns", lambda *arguments: {})
    return steadynet.audit


@pytest.fixture
def find_errors(audit_rules):
    """A function that returns the "error" and "code" findings of a table, in row order."""

    def find_table_errors(table):
        findings = audit_rules(table).findings
        return findings[findings["kind"].isin(["error", "code"])].sort_values("row")

    return find_table_errors


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_names(rng):
    """A function that returns distinct pronounceable names."""
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]

    def make_distinct_names(n_names):
        names = ("".join(rng.choice(syllables, 4)).title() for _ in range(2 * n_names))
        return np.array(list(dict.fromkeys(names))[:n_names], dtype=object)

    return make_distinct_names
