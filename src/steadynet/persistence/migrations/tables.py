"""Migrations of the file format and schema records."""

import re
from typing import Any

from steadynet.persistence.migrations.documents import Fields, Record, make_migration, rename_keys

_COLUMN_DEFAULTS: Fields = {"decimal": None, "date_order": None, "unit": None, "na_is_text": False}
_COLUMN_DEFAULTS |= {"is_fraction": False, "time_zone": None, "max_year": None}


def _migrate_column_format(fields: Fields) -> Record:
    """Format 1 read zoned times from files as UTC, and two-digit years as 1969 to 2068."""
    date_fields = {"time_zone": "UTC", "max_year": 2068} if fields["kind"] == "date" else {}
    return {"column_format": _COLUMN_DEFAULTS | fields | date_fields}


def _migrate_date_style(column: Any, pattern: str | None, time_zone: str | None) -> Record:
    """Keep the field order of a strptime `pattern`. Format 1 took numbers for days since 1970."""
    order = "".join(re.findall(r"%([dm])", pattern or ""))
    fields: Fields = {
        "name": column if isinstance(column, str) else "",
        "kind": "date",
        "unit": "days",
    }
    fields |= {"date_order": {"dm": "dmy", "md": "mdy"}.get(order), "time_zone": time_zone}
    return {"column_format": _COLUMN_DEFAULTS | fields}


def _migrate_schema(fields: Fields) -> Record:
    fields = rename_keys(fields, numbers="numeric_features", categories="categorical_features")
    date_styles = fields.pop("date_styles")["dict"]
    formats = [[column, _migrate_date_style(column, *style)] for column, style in date_styles]
    added_fields: Fields = {
        "column_formats": {"dict": formats},
        "target_format": None,
        "text_columns": [],
    }
    added_fields |= {"sentinel_dates": {"dict": []}, "misspelling_odds": {"dict": []}}
    return {"schema": fields | added_fields}


FORMAT_1_MIGRATIONS = {
    "format": make_migration("format", container="file_type"),
    "column_format": _migrate_column_format,
    "schema": _migrate_schema,
    "role": make_migration("role"),
    "number_field": make_migration("numeric_feature", part="date_part"),
    "category_field": make_migration("categorical_feature", levels="categories"),
}
