"""Operations on the document of a model file, whose arrays have been read but nothing built."""

from collections.abc import Callable, Mapping
from typing import Any

Fields = dict[str, Any]
# A record is {tag: fields}.
Record = dict[str, Fields]
RecordMigration = Callable[[Fields], Record]


def migrate_records(node: Any, migrations: Mapping[str, RecordMigration]) -> Any:
    """Return a copy of `node` with each record replaced by its migration, innermost first."""
    if isinstance(node, list):
        return [migrate_records(item, migrations) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if not isinstance(content, dict):
        return {tag: migrate_records(content, migrations)}
    if tag not in migrations:
        raise ValueError(f"{tag!r} is not a record type of this format version")
    return migrations[tag](
        {key: migrate_records(item, migrations) for key, item in content.items()}
    )


def get_fields(record: Record) -> Fields:
    (fields,) = record.values()
    return fields


def rename_keys(fields: Fields, /, **new_keys: str) -> Fields:
    """Return `fields` with each key named in `new_keys` replaced by its value there."""
    return {new_keys.get(key, key): value for key, value in fields.items()}


def make_migration(
    tag: str, added_fields: Fields | None = None, /, **new_keys: str
) -> RecordMigration:
    """Return a migration that sets `tag`, renames keys and adds constant fields."""
    return lambda fields: {tag: rename_keys(fields, **new_keys) | (added_fields or {})}
