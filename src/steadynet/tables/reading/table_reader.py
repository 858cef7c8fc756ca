"""The steps from an open file to a `Reading`: locate the table, infer formats, convert values."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steadynet.exceptions import InputError
from steadynet.tables.format import ColumnFormat, Origin, Reading, make_unreadable_frame
from steadynet.tables.parsing.column_chunk import ColumnChunk, ConvertedColumn
from steadynet.tables.parsing.dates import TIMESTAMP
from steadynet.tables.parsing.inference import FormatHints, InferredFormat, infer_column_formats
from steadynet.tables.reading import sources
from steadynet.tables.reading.blocks import Block, BlockLoader, FileReader
from steadynet.tables.reading.column_buffers import ColumnBuffers
from steadynet.tables.reading.containers.delimited import ColumnType, DelimitedReader
from steadynet.tables.reading.containers.json_lines import JsonReader
from steadynet.tables.reading.header_detection import (
    TableRegion,
    detect_table_region,
    make_column_names,
)
from steadynet.tables.reading.notes import Notes
from steadynet.tables.reading.options import ReadOptions
from steadynet.tables.reading.row_filter import RowFilter
from steadynet.tables.reading.totals import TotalDetector
from steadynet.tables.writing import convert_to_text
from steadynet.utils.dataframes import find_columns
from steadynet.utils.files import FilePath
from steadynet.utils.formatting import join_words, sanitize_text
from steadynet.utils.parallel import map_with_prefetch

# Each thread holds one block in memory, and more threads gain little speed.
_MAX_THREADS = 4
_MARKUP = re.compile(
    rb"(?i)\s*(<(\?xml|!doctype|html|head|body|meta|table|style|div)\b|MIME-Version:)"
)
# An object or an array, even after a comment: the JSON reader names the line that is no record.
_JSON_START = re.compile(
    rb"\s*(?:(?://|#|```).*\n\s*)*(\[\s*)?"
    rb'(?:\{\s*"(?:[^"\\]|\\.)*"\s*:|\[\s*(?:-?[\d.]+|"[^"]*")\s*,[^\t;\]]*\](?![\t;]))'
)
_LONG_ROWS_NOTE = (
    "Left {} unread: the cells do not fit the columns (option `separator` or `quote`)."
)
_SHORT_ROWS_NOTE = (
    "Found too few cells on {}; the last are missing (option `separator` or `quote`)."
)


@dataclass
class RecordBatch:
    """The data rows of a block, with a chunk for each column.

    `conversions` caches the values of a column in a format. `numbers` holds the numeric
    columns in the formats that the block alone suggests, until totals are removed.
    """

    block: Block
    chunks: list[ColumnChunk]
    conversions: dict[ColumnFormat, ConvertedColumn]
    numbers: list[np.ndarray] | None = None


class _UnreadableCell(NamedTuple):
    row: int
    line_number: int
    column: str
    text: str


class TableReader:
    """Reads the table in `source`. Construction detects the header.

    Pass all record batches to `infer_formats`, then any consecutive ones to `build_reading`.
    `in_memory` says whether the whole table will be held in memory at once.
    """

    def __init__(
        self, path: FilePath, source: sources.Source, options: ReadOptions, *, in_memory: bool
    ) -> None:
        self.options = options
        self.notes = Notes()
        self.file_reader = _create_file_reader(source, options, self.notes, in_memory)
        self.format = self.file_reader.format
        # Only a table that people lay out can have titles, footers and totals.
        self.has_layout = self.format.file_type in ("text", "workbook")
        head_rows = self.file_reader.iter_head_rows()
        if self.has_layout:
            self.region = detect_table_region(head_rows, options, self.notes)
        elif header := next(head_rows).cells:
            self.region = TableRegion(header=header, first_line=1, n_columns=len(header))
        else:
            raise InputError("The file has no columns. Export the table again.")
        self.column_names = make_column_names(self.region, options, self.notes)
        self.verbatim_indices = find_columns(options.keep, self.column_names)
        kind_names = [self.column_names[i] for i in find_columns(options.kinds, self.column_names)]
        self.hints = FormatHints(
            kinds=dict(zip(kind_names, options.kinds.values(), strict=True)),
            decimal=options.decimal,
            date_order=options.date_order,
            separator=self.format.separator,
            training_formats=options.training_formats,
            has_custom_missing_tokens=options.missing is not None,
        )
        self.origin = Origin(
            path="/dev/stdin" if path == "-" else os.path.abspath(os.path.expanduser(path)),
            header=dict(zip(self.column_names, self.region.header or (), strict=False)),
            parquet_metadata=getattr(self.file_reader, "schema", pa.schema([])).metadata,
        )
        self.n_bytes = 0 if os.fspath(path) == "-" else os.path.getsize(self.origin.path)
        self.column_types: dict[int, ColumnType] = {}
        self.buffers = ColumnBuffers({}, 0)
        self.dtypes: dict[int, str] = {}  # By column index, without the empty columns.
        self.unreadable_counts: Counter[str] = Counter()
        self.first_unreadable_cells: dict[str, _UnreadableCell] = {}

    def iter_record_batches(self, *, keep_text: bool = True) -> Iterator[RecordBatch]:
        """Yield the data rows from the start of the table, one block at a time.

        Without `keep_text`, columns of plain numbers or ISO dates in the first block are typed in
        later ones. `infer_formats` then reports whether that was valid.
        """
        loaders = self.file_reader.iter_block_loaders(self.region.first_line, self.region.n_columns)
        total_detector = TotalDetector(self.region.n_columns)
        first_batches = []
        self.column_types.clear()
        self.buffers = ColumnBuffers({}, 0)
        needs_text = keep_text or self.options.keep or self.options.missing is not None
        if isinstance(self.file_reader, DelimitedReader):
            self.file_reader.column_types = None if needs_text else self.column_types
            if not needs_text:
                first_batches = [self._load_batch(next(loaders))]
                self._select_column_types(first_batches[0])
                data_types = {index: item.data_type for index, item in self.column_types.items()}
                capacity = self.file_reader.estimate_row_count(self.n_bytes, self.region.n_columns)
                self.buffers = ColumnBuffers(data_types, capacity)
        n_rows = 0
        later_batches = map_with_prefetch(self._load_batch, loaders, _get_thread_count())
        for batch in chain(first_batches, later_batches):
            block = batch.block
            if batch.numbers is not None:
                if total_rows := total_detector.find_total_rows(block, batch.numbers):
                    block.notes.add_occurrences(
                        block.line_numbers[total_rows],
                        "Skipped the totals or averages on {} (option `skip_footer`).",
                    )
                    block.filter_rows(~np.isin(np.arange(block.n_rows), total_rows))
                    batch = self._make_batch(block)
                batch.numbers = None
            for index in self.buffers.arrays:
                if (chunk := batch.chunks[index]).cells.type != pa.string():
                    cells = self.buffers.store_cells(index, n_rows, chunk.cells)
                    chunk.cells = chunk.typed_values = cells
                    block.columns[index] = block.original[index] = cells
            n_rows += block.n_rows
            yield batch

    def _infer_text_formats(self, batch: RecordBatch) -> dict[str, InferredFormat]:
        """Return the formats that `batch` alone suggests for its untyped columns."""
        type_counts = {
            name: chunk.type_counts
            for name, chunk in zip(self.column_names, batch.chunks, strict=True)
            if chunk.cells.type == pa.string()
        }
        return infer_column_formats(type_counts, self.hints)

    def _select_column_types(self, batch: RecordBatch) -> None:
        formats = () if batch.block.is_last else self._infer_text_formats(batch).values()
        for index, (chunk, inferred) in enumerate(zip(batch.chunks, formats, strict=False)):
            values = chunk.typed_values
            if values is not None and _accepts_type(inferred.format, values.type):
                # Integers of one length may be codes, with leading zeros only in later rows.
                lengths = [int(key[7:]) for key in chunk.type_counts if key.startswith("length ")]
                min_value = 10 ** (lengths[0] - 1) if len(lengths) == 1 and lengths[0] > 2 else None
                self.column_types[index] = ColumnType(values.type, min_value)

    def _load_batch(self, load_block: BlockLoader) -> RecordBatch:
        block = load_block()
        if not self.has_layout:
            return self._make_batch(block)
        n_columns = self.region.n_columns
        is_data = RowFilter(block, self.region).select_data_rows(self.options.skip_footer)
        if not is_data.all():
            block.filter_rows(is_data)
        if self.format.separator == " ":
            # Whitespace does not show which cell of a short row is absent, so none can be used.
            block.cell_counts[block.cell_counts < n_columns] = n_columns + 1
        is_long = block.cell_counts > n_columns
        is_short = block.cell_counts < n_columns
        block.notes.add_occurrences(block.line_numbers[is_long], _LONG_ROWS_NOTE)
        block.notes.add_occurrences(block.line_numbers[is_short], _SHORT_ROWS_NOTE)
        for index in range(n_columns) if is_long.any() else ():
            block.invalid_masks[index] = block.invalid_masks.get(index, False) | is_long
        batch = self._make_batch(block)
        if self.options.skip_footer is None:
            self._convert_numbers(batch)
        return batch

    def _make_batch(self, block: Block) -> RecordBatch:
        has_short_rows = bool((block.cell_counts < self.region.n_columns).any())
        chunks = []
        for index, cells in enumerate(block.columns):
            if index in block.invalid_masks:
                cells = pc.if_else(block.invalid_masks[index], None, cells)
            chunks.append(ColumnChunk(cells, self.options.missing, is_trimmed=True))
            chunks[-1].type_counts["short rows"] = int(has_short_rows)
            chunks[-1].type_counts["invalid"] = cells.null_count - block.columns[index].null_count
        return RecordBatch(block, chunks, conversions={})

    def _convert_numbers(self, batch: RecordBatch) -> None:
        """Set `batch.numbers`. The formats of the whole file usually reuse the conversions."""
        formats = self._infer_text_formats(batch)
        batch.numbers = []
        for name, chunk in zip(self.column_names, batch.chunks, strict=True):
            values = chunk.cells
            if name in formats and (column := formats[name].format).kind == "number":
                batch.conversions[column] = chunk.convert_values(column)
                values = batch.conversions[column].values
            if values.type in (pa.string(), TIMESTAMP):
                batch.numbers.append(np.zeros(batch.block.n_rows, np.int8))
            else:
                numbers = values.to_numpy(zero_copy_only=False)
                batch.numbers.append(
                    np.where(np.isfinite(numbers), numbers, 0) if values.null_count else numbers
                )

    def infer_formats(self, batches: Iterable[RecordBatch]) -> bool:
        """Set `format` and `dtypes` from all `batches` of the file.

        Returns False, and changes nothing, if the batches lack the text of a column that needs it.
        """
        type_counts: dict[str, Counter[str]] = {name: Counter() for name in self.column_names}
        row_notes = Notes()
        for batch in batches:
            row_notes.merge(batch.block.notes)
            for counts, chunk in zip(type_counts.values(), batch.chunks, strict=True):
                counts.update(chunk.type_counts)
        if not any(counts["non-null"] for counts in type_counts.values()):
            raise InputError(
                "The file has no rows that match its header. Check the option `separator`."
            )
        # A column of error values is not empty: its cells must be listed as unreadable.
        error_kinds = {
            name: "number"
            for name, counts in type_counts.items()
            if counts["invalid"]
            and not counts["non-null"]
            and name not in self.hints.training_formats
        }
        hints = replace(self.hints, kinds={**error_kinds, **self.hints.kinds})
        inferred_formats = infer_column_formats(type_counts, hints)
        columns = tuple(inferred.format for inferred in inferred_formats.values())
        if not all(_accepts_type(columns[i], x.data_type) for i, x in self.column_types.items()):
            return False
        self.notes.merge(row_notes)
        file_format = self.file_reader.format
        header = self.region.header
        encoding = file_format.encoding
        if encoding not in (None, "utf-8") and self.options.encoding is None:
            is_known = "utf" in encoding or encoding == getattr(self.options.like, "encoding", None)
            message = f"Read the text as {encoding} (option `encoding`)."
            self.notes.add_message(message, is_warning=not is_known)
        for index, (name, inferred) in enumerate(inferred_formats.items()):
            for note in inferred.notes:
                self.notes.add_occurrences([name], note.template, is_warning=note.is_warning)
            if inferred.format.kind != "empty":
                self.dtypes[index] = inferred.dtype
            elif not header or header[index]:
                self.notes.add_occurrences([name], "Left out the empty {} (option `kinds`).")
        self.format = replace(
            file_format, header=header is not None, columns=columns, missing=self.options.missing
        )
        return True

    def build_reading(
        self, batches: list[RecordBatch], first_row: int, *, keep_original: bool
    ) -> Reading:
        """Convert consecutive `batches`, freeing their cells. The index starts at `first_row`."""
        batches = [batch for batch in batches if batch.block.n_rows]
        line_numbers = np.concatenate([batch.block.line_numbers for batch in batches])
        row_index = pd.RangeIndex(first_row, first_row + len(line_numbers))
        offsets = np.cumsum([0, *(batch.block.n_rows for batch in batches[:-1])])
        original = {
            name: pa.chunked_array([batch.block.original[index] for batch in batches])
            for index, name in enumerate(self.column_names if keep_original else ())
        }
        verbatim = {
            self.column_names[index]: _concatenate_strings(
                convert_to_text(batch.block.original[index]) for batch in batches
            )
            for index in self.verbatim_indices
        }
        # A text column is a dict of string arrays by row offset.
        outputs: dict[int, Any] = {
            index: {} if dtype == "str" else self.buffers.get_output(index, len(row_index), dtype)
            for index, dtype in self.dtypes.items()
        }
        unreadable_by_batch = map_with_prefetch(
            lambda index: self._convert_batch(batches[index], offsets[index], outputs),
            range(len(batches)),
            _get_thread_count(),
        )
        unreadable = [cell for cells in unreadable_by_batch for cell in cells]
        for cell in unreadable:
            self.unreadable_counts[cell.column] += 1
            self.first_unreadable_cells.setdefault(cell.column, cell)
        columns = {}
        for index, output in outputs.items():
            if isinstance(output, dict):
                output = _concatenate_strings(output[offset] for offset in sorted(output))
            elif time_zone := self.format.columns[index].time_zone:
                output = pd.array(output).tz_localize("UTC").tz_convert(time_zone)
            columns[self.column_names[index]] = output
        original_arrays = {key: pd.arrays.ArrowExtensionArray(x) for key, x in original.items()}
        return Reading(
            table=pd.DataFrame(columns, row_index, copy=False),
            format=self.format,
            line_numbers=line_numbers,
            notes=self.notes.to_list() + self.describe_unreadable_cells(),
            unreadable=make_unreadable_frame(
                rows=[first_row + cell.row for cell in unreadable],
                columns=[cell.column for cell in unreadable],
                texts=[cell.text for cell in unreadable],
            ),
            verbatim=pd.DataFrame(verbatim, row_index),
            original=pd.DataFrame(original_arrays, row_index, copy=False),
            origin=self.origin,
        )

    def describe_unreadable_cells(self) -> list[str]:
        """Return one message about the unreadable cells so far, or none."""
        examples = [
            f"{self.unreadable_counts[name]:,} in {name!r} ({sanitize_text(cell.text, 30)!r} on "
            f"line {cell.line_number})"
            for name, cell in self.first_unreadable_cells.items()
        ]
        message = f"Read unreadable cells as missing: {join_words(examples)} (option `kinds`)."
        return [message] if examples else []

    def _convert_batch(
        self, batch: RecordBatch, offset: int, outputs: dict[int, Any]
    ) -> list[_UnreadableCell]:
        """Write `batch` to `outputs` from row `offset`, and return its unreadable cells by row."""
        block = batch.block
        is_short = block.cell_counts < self.region.n_columns
        is_misaligned = np.zeros(block.n_rows, bool)
        has_short_rows = is_short.any()
        unreadable = []
        for index, output in outputs.items():
            column = self.format.columns[index]
            converted = batch.conversions.get(column) or batch.chunks[index].convert_values(column)
            values, failed_rows = converted
            if (
                len(failed_rows)
                or (has_short_rows and is_misaligned.any())
                or index in block.invalid_masks
            ):
                # In a short row, the first parse failure marks where the cells become misaligned.
                is_misaligned[failed_rows] |= is_short[failed_rows]
                values = pc.if_else(is_misaligned, None, values)
                is_invalid = is_misaligned | block.invalid_masks.get(index, False)
                rows = np.union1d(failed_rows, np.flatnonzero(is_invalid))
                texts = convert_to_text(block.original[index].take(rows)).fill_null("").to_pylist()
                unreadable += [
                    _UnreadableCell(
                        offset + row, block.line_numbers[row], column.name, text.strip()
                    )
                    for row, text in zip(rows, texts, strict=True)
                    if text.strip()
                ]
            if isinstance(output, dict):
                output[offset] = values.cast(pa.large_string())
            else:
                output[offset : offset + len(values)] = values.to_numpy(zero_copy_only=False)
        # Free the cells now, so that peak memory is not input plus output.
        for cells in (batch.chunks, batch.conversions, block.columns, block.original):
            cells.clear()
        return sorted(unreadable, key=attrgetter("row"))


def _accepts_type(column: ColumnFormat, data_type: pa.DataType) -> bool:
    """Return whether cells parsed as `data_type` have the values that `column` gives their text."""
    kind = "date" if data_type == TIMESTAMP else "number"
    return column.kind == kind and column.decimal != ","


def _get_thread_count() -> int:
    return min(pa.cpu_count(), _MAX_THREADS)


def _concatenate_strings(arrays: Iterable[pa.Array]) -> Any:
    return pa.chunked_array(list(arrays)).to_pandas().array


def _create_file_reader(
    source: sources.Source, options: ReadOptions, notes: Notes, in_memory: bool
) -> FileReader:
    """Return the reader for the file's type. Two are imported lazily, with their libraries."""
    if isinstance(source, Path) or (file_type := sources.detect_file_type(source)) == "parquet":
        from steadynet.tables.reading.containers.parquet import ParquetReader

        return ParquetReader(source, in_memory=in_memory)
    if file_type == "workbook":
        from steadynet.tables.reading.containers.workbooks import WorksheetReader

        return WorksheetReader(source, options, notes)
    decoder = sources.TextDecoder(source, options.encoding, getattr(options.like, "encoding", None))
    start = next(decoder.iter_byte_chunks(sources.CHUNK_BYTES), b"")
    if _MARKUP.match(start):
        raise InputError(
            "The file is HTML or XML, whatever its suffix. Open it in a spreadsheet program, and "
            "save it as xlsx or CSV."
        )
    if json_start := _JSON_START.match(start):
        return JsonReader(decoder, is_array=json_start[1] is not None)
    return DelimitedReader(decoder, options, notes)
