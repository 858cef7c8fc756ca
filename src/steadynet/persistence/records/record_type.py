"""The description of one type of record in a model file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any


@dataclass(frozen=True, kw_only=True)
class RecordType:
    """A class, the tag that identifies it in a file, and the keys that the file stores for it.

    The tag and the keys belong to the format. When a class moves or a field is renamed, change
    `class_path` or add the field to `attribute_names`; the file stays the same.

    Attributes
    ----------
    tag : str
    class_path : str
        Relative to `steadynet`. The class is imported only when a file contains its tag.
    keys : tuple of str
        Constructor arguments that a file must contain.
    parameters : tuple of str
        An estimator's constructor arguments. One that a file lacks takes its default.
    fitted_keys : tuple of str
        Attributes that a file must contain, and that are set after construction.
    optional_fitted_keys : tuple of str
        Attributes that only some fitted estimators have.
    attribute_names : mapping of str to str
        The Python name of each key that differs from it.
    """

    tag: str
    class_path: str
    keys: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    fitted_keys: tuple[str, ...] = ()
    optional_fitted_keys: tuple[str, ...] = ()
    attribute_names: Mapping[str, str] = field(default_factory=dict)

    @property
    def all_keys(self) -> tuple[str, ...]:
        return self.keys + self.parameters + self.fitted_keys + self.optional_fitted_keys

    def get_attribute_name(self, key: str) -> str:
        return self.attribute_names.get(key, key)

    def import_class(self) -> type:
        module_name, _, class_name = self.class_path.rpartition(".")
        return getattr(import_module(f"steadynet.{module_name}"), class_name)

    def read_values(self, record: Any) -> dict[str, Any]:
        """Return the value of each key in `record`. A missing required attribute raises."""
        return {
            key: getattr(record, self.get_attribute_name(key))
            for key in self.all_keys
            if key not in self.optional_fitted_keys or hasattr(record, self.get_attribute_name(key))
        }

    def build_record(self, values: Mapping[str, Any]) -> Any:
        """Return an instance from the decoded `values`, or raise ValueError if the keys differ."""
        if unknown_keys := values.keys() - set(self.all_keys):
            raise ValueError(f"record {self.tag!r} has unknown keys {sorted(unknown_keys)}")
        if missing_keys := {*self.keys, *self.fitted_keys} - values.keys():
            raise ValueError(f"record {self.tag!r} lacks the keys {sorted(missing_keys)}")
        record = self.import_class()(**self._select(values, self.keys + self.parameters))
        fitted_values = self._select(values, self.fitted_keys + self.optional_fitted_keys)
        for name, value in fitted_values.items():
            setattr(record, name, value)
        return record

    def _select(self, values: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
        return {self.get_attribute_name(key): values[key] for key in keys if key in values}
