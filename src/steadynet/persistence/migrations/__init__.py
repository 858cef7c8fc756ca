"""Pure functions from the document of a released format to that of the current one.

A migration states the constants of the old format as literals, and imports no model code, so that
later changes to defaults cannot alter an old model.
"""

from typing import Any

from steadynet.persistence.migrations import detectors, encoders, ensembles, networks, tables
from steadynet.persistence.migrations.documents import migrate_records

_FORMAT_1_MIGRATIONS = {
    tag: migration
    for module in (tables, networks, detectors, encoders, ensembles)
    for tag, migration in module.FORMAT_1_MIGRATIONS.items()
}


def migrate_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Return the format 2 equivalent of a format 1 `document`, which is not modified."""
    ((tag, fields),) = migrate_records(document["model"], _FORMAT_1_MIGRATIONS).items()
    return document | {
        "version": 2,
        "embedding_indices": [0, 1, 2],
        "model": {tag: fields | {"migrated_from_": 1}},
    }


# For each released version but the current one, the migration to the next.
MIGRATIONS = {1: migrate_format_1}
