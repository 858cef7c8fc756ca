"""Read a Parquet file or a directory of them, whose columns are already named and typed."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from steadynet.exceptions import InputError
from steadynet.tables.format import Format
from steadynet.tables.reading import limits
from steadynet.tables.reading.blocks import Block, BlockLoader, Row
from steadynet.tables.reading.sources import Source
from steadynet.tables.writing import convert_to_text

_BLOCK_CELLS = 1_000_000
# In nanoseconds, which is the default, 9999-12-31 overflows.
_INT96_OPTIONS = {"coerce_int96_timestamp_unit": "us"}


class ParquetReader:
    """The `FileReader` for Parquet. Line numbers are 1-based row numbers."""

    format = Format(file_type="parquet")

    def __init__(self, source: Source, *, in_memory: bool) -> None:
        pa.array(pd.array([], "period[D]"))  # This registers pandas' Arrow extension types.
        self.iter_batches: Callable[..., Iterator[pa.RecordBatch]]
        if isinstance(source, Path):
            dataset = _open_directory(source)
            self.schema = dataset.schema
            self.iter_batches = partial(dataset.to_batches, use_threads=False)
            n_rows = dataset.count_rows()
        else:
            file = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False, **_INT96_OPTIONS)
            self.schema = file.schema_arrow
            self.iter_batches = file.iter_batches
            n_rows = file.metadata.num_rows
        limits.check_column_count(len(self.schema))
        if in_memory:
            n_bytes = n_rows * len(self.schema) * 8
            limits.check_uncompressed_size(n_bytes, limits.MAX_UNCOMPRESSED_BYTES)
        # pandas stores an unnamed index as a column. If it is an integer, it holds row numbers.
        self.column_indices = [
            index
            for index, field in enumerate(self.schema)
            if not (field.name.startswith("__index_level_") and pa.types.is_integer(field.type))
        ]

    def iter_head_rows(self) -> Iterator[Row]:
        yield Row(0, [self.schema.field(index).name for index in self.column_indices])

    def iter_block_loaders(self, first_line: int, n_columns: int) -> Iterator[BlockLoader]:
        for batch in self.iter_batches(batch_size=min(_BLOCK_CELLS // n_columns, 65_536)):
            yield partial(_load_block, batch.select(self.column_indices), first_line)
            first_line += len(batch)


def _open_directory(directory: Path) -> Any:
    """Return the dataset of all files, with the union of their columns and the Hive keys."""
    import pyarrow.dataset as ds

    paths = [
        path
        for path in sorted(directory.rglob("*"))
        if not any(part[0] in "._" for part in path.relative_to(directory).parts) and path.is_file()
    ]
    schemas = []
    for path in paths or [directory]:
        try:
            schemas.append(pq.ParquetFile(path, **_INT96_OPTIONS).schema_arrow)
        except (pa.ArrowInvalid, OSError):
            raise InputError(
                f"A directory must hold only Parquet files, and {path} is not one. Pass the path "
                "of a file."
            ) from None
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowTypeError as error:
        raise InputError(f"The files have different column types: {error}.") from None
    # The keys are read as strings, so that 01 stays 01.
    parts = [part for path in paths for part in path.parent.relative_to(directory).parts]
    keys = dict.fromkeys(part.partition("=")[0] for part in parts if "=" in part)
    key_schema = pa.schema([(key, pa.string()) for key in keys if key not in schema.names])
    return ds.dataset(
        list(map(str, paths)),
        schema=pa.unify_schemas([schema, key_schema]),
        format=ds.ParquetFileFormat(read_options=_INT96_OPTIONS),
        partitioning=ds.partitioning(key_schema, flavor="hive"),
        partition_base_dir=str(directory),
    )


def _load_block(batch: pa.RecordBatch, first_line: int) -> Block:
    line_numbers = np.arange(first_line, first_line + len(batch))
    columns = list(map(_cast_to_supported_type, batch.columns))
    return Block(batch.columns, line_numbers, np.full(len(batch), batch.num_columns), columns)


def _cast_to_supported_type(cells: pa.Array) -> pa.Array:
    """Convert periods to their start, and the types that the parser lacks to strings."""
    if getattr(cells.type, "extension_name", None) == "pandas.period":
        return pa.array(cells.to_pandas().dt.to_timestamp())
    is_supported = pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type)
    return cells if is_supported and cells.type != pa.null() else convert_to_text(cells)
