"""Records of the training file's format and of the schema."""

from steadynet.persistence.records.record_type import RecordType

RECORD_TYPES = (
    RecordType(
        tag="format",
        class_path="tables.format.Format",
        keys=("file_type", "encoding", "separator", "sheet", "header", "columns", "missing"),
    ),
    RecordType(
        tag="column_format",
        class_path="tables.format.ColumnFormat",
        keys=(
            "name",
            "kind",
            "decimal",
            "date_order",
            "unit",
            "na_is_text",
            "is_fraction",
            "time_zone",
            "max_year",
        ),
    ),
    RecordType(
        tag="schema",
        class_path="tables.schema.schema.Schema",
        keys=(
            "columns",
            "roles",
            "numeric_features",
            "categorical_features",
            "missing_codes",
            "valid_ranges",
            "column_formats",
            "target_format",
            "text_columns",
            "sentinel_dates",
            "misspelling_odds",
        ),
    ),
    RecordType(
        tag="role",
        class_path="tables.schema.roles.Role",
        keys=("kind", "reason"),
    ),
    RecordType(
        tag="numeric_feature",
        class_path="tables.schema.schema.NumericFeature",
        keys=("name", "column", "date_part"),
    ),
    RecordType(
        tag="categorical_feature",
        class_path="tables.schema.schema.CategoricalFeature",
        keys=("column", "categories", "counts"),
    ),
)
