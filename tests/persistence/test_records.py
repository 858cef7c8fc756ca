"""The key table agrees with the classes, and a file whose keys differ from it is rejected."""

import copy
import inspect
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import safetensors.numpy
from numpy.testing import assert_equal

from steadynet import MLPClassifier, MLPRegressor, SteadyClassifier, SteadyRegressor
from steadynet.persistence.migrations import migrate_format_1
from steadynet.persistence.model_file import _read_document
from steadynet.persistence.records import RECORD_TYPES, get_record_type
from steadynet.persistence.records.record_type import RecordType
from steadynet.persistence.serialization import resolve_arrays
from steadynet.tables.generated import houses

FIXTURES = Path(__file__).parent / "fixtures" / "version-1"


@pytest.mark.parametrize("record_type", RECORD_TYPES.values(), ids=RECORD_TYPES)
def test_keys_are_exactly_the_constructor_arguments(record_type):
    stored = map(record_type.get_attribute_name, record_type.keys + record_type.parameters)
    arguments = set(inspect.signature(record_type.import_class()).parameters)
    # A schema's notes quote training cells, so they are not stored.
    assert set(stored) == arguments - ({"notes"} if record_type.tag == "schema" else set())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (SteadyRegressor(effort="fast"), "price"),
        (SteadyClassifier(effort="fast"), "district"),
        (MLPRegressor(scaling="robust", scale_target=True, max_iter=2), "price"),
        (MLPClassifier(scaling="robust", max_iter=2), "district"),
    ],
)
def test_every_fitted_attribute_has_a_key(model, target):
    table = houses(100)
    model.fit(table.drop(columns=target), table[target])
    for estimator in filter(None, [model, getattr(model, "coder_", None)]):
        record_type = get_record_type(estimator)
        fitted = {name for name in vars(estimator) if name.endswith("_") and name[0] != "_"}
        stored = set(map(record_type.get_attribute_name, record_type.all_keys))
        assert fitted - stored <= {"coefs_", "intercepts_"}


def test_unknown_and_missing_keys_are_rejected():
    role_type = RECORD_TYPES["role"]
    with pytest.raises(ValueError, match=r"unknown keys \['cause'\]"):
        role_type.build_record({"kind": "number", "reason": "", "cause": ""})
    with pytest.raises(ValueError, match=r"lacks the keys \['reason'\]"):
        role_type.build_record({"kind": "number"})


def test_a_renamed_field_keeps_its_key(monkeypatch):
    @dataclass
    class RenamedRole:
        kind: str
        explanation: str

    monkeypatch.setattr(RecordType, "import_class", lambda self: RenamedRole)
    values = {"kind": "id", "reason": "is a counter"}
    with pytest.raises(AttributeError, match="reason"):
        RECORD_TYPES["role"].read_values(RenamedRole(*values.values()))
    role_type = replace(RECORD_TYPES["role"], attribute_names={"reason": "explanation"})
    assert role_type.build_record(values) == RenamedRole("id", "is a counter")
    assert role_type.read_values(role_type.build_record(values)) == values


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.steady")), ids=lambda path: path.stem)
def test_migration_does_not_modify_its_input(path):
    document = _read_document(path)
    document["model"] = resolve_arrays(document["model"], safetensors.numpy.load_file(path))
    original = copy.deepcopy(document)
    assert migrate_format_1(document)["version"] == 2
    assert_equal(document, original)
