"""Read delimited text: detect the dialect, and split lines into cells.

PyArrow splits a regular chunk. One with ragged rows or stray quotes needs Python's `csv` module.
"""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from steadynet.tables.format import Format
from steadynet.tables.parsing.column_chunk import infer_cell_types
from steadynet.tables.reading import limits, sources
from steadynet.tables.reading.blocks import Block, BlockLoader, Row
from steadynet.tables.reading.containers.fixed_width import FixedWidthSplitter
from steadynet.tables.reading.notes import Notes
from steadynet.tables.reading.options import ReadOptions
from steadynet.tables.writing import unescape_formulas

# A shorter final chunk is merged with the previous one, so that a footer is within one block.
MIN_LAST_CHUNK_BYTES = 1 << 16
# The first block, from which column types are inferred, is this fraction of a chunk.
_TYPE_SAMPLE_FRACTION = 1 / 4
_COUNT_SLICE_BYTES = 1 << 18
_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 1000
_SEPARATOR_LINE = re.compile(r'(?i)"?sep=([^\w"\x80-\U0010ffff])"?[,;\t]*')
# Control bytes, or the signature of a PDF file or a tar archive.
_BINARY_START = re.compile(rb"[\x01-\x08].*[\x01-\x08]|^%PDF-\d|\0ustar", re.DOTALL)
_MULTILINE_NOTE = "Read a quoted cell over several lines, from {} (option `quote`)."
_UNCLOSED_QUOTE_NOTE = "Read an unclosed quotation mark on {} as text (option `quote`)."


class RowChunk(NamedTuple):
    """Complete rows as UTF-8 bytes, which span `n_lines` lines from `first_line`."""

    data: bytes
    first_line: int
    n_lines: int
    is_last: bool


class ColumnType(NamedTuple):
    """The type to parse a column as. A block with a value below `min_value` keeps its text."""

    data_type: pa.DataType
    min_value: int | None = None


class DelimitedReader:
    """The `FileReader` for CSV and other delimited or whitespace-aligned text.

    The caller may set `column_types`, by column index, to a dict that it fills after the first
    block. Later blocks then hold those columns typed, which is faster but discards their text.
    """

    def __init__(self, decoder: sources.TextDecoder, options: ReadOptions, notes: Notes) -> None:
        self.decoder = decoder
        self.column_types: dict[int, ColumnType] | None = None
        self.head = next(
            iter_row_chunks(decoder, (options.skip_rows or 0) + 1), RowChunk(b"", 1, 0, True)
        )
        if _BINARY_START.search(self.head.data[:4096]):
            raise sources.make_file_type_error()
        sample = [line.rstrip("\r\n") for line in islice(iter_lines(self.head.data), _SAMPLE_LINES)]
        declaration = _SEPARATOR_LINE.fullmatch(sample[0]) if sample else None
        self.has_separator_line = declaration is not None
        separator = options.separator or (declaration[1] if declaration else None)
        self.delimiter, self.quote = _detect_dialect(sample, separator, options.quote)
        self.splitter = FixedWidthSplitter(sample, self.quote) if self.delimiter == " " else None
        if self.delimiter != "," and separator is None:
            description = {" ": "blanks", "\t": "tabs"}.get(self.delimiter, repr(self.delimiter))
            message = f"Split the lines at {description} (option `separator`)."
            notes.add_message(message, is_warning=False)
        if self.quote == "'" and options.quote is None:
            notes.add_message("Took ' as the quotation mark (option `quote`).")

    @property
    def format(self) -> Format:
        encoding = self.decoder.encoding or "utf-8"
        return Format(file_type="text", encoding=encoding, separator=self.delimiter)

    def estimate_row_count(self, n_bytes: int, n_columns: int) -> int:
        """Return a likely upper bound on the number of rows in `n_bytes` of this file."""
        return int(1.1 * n_bytes / max(len(self.head.data) / self.head.n_lines, n_columns))

    def iter_head_rows(self) -> Iterator[Row]:
        for row in islice(self._parse_rows(self.head, Notes()), self.has_separator_line, None):
            if "'" in "".join(row.cells):
                row = Row(row.line_number, unescape_formulas(pa.array(row.cells)).to_pylist())
            yield row

    def iter_block_loaders(self, first_line: int, n_columns: int) -> Iterator[BlockLoader]:
        # Each column of each block has a fixed overhead, so blocks are larger for wide tables.
        size_factor = min(1 + n_columns // 64, 4)
        for chunk in iter_row_chunks(self.decoder, first_line, self.quote, size_factor):
            if self.column_types == {} and chunk.first_line == first_line and not chunk.is_last:
                # The first block is split as text while other threads wait, so it is short.
                n_bytes = int(sources.CHUNK_BYTES * _TYPE_SAMPLE_FRACTION)
                end = _find_last_row_end(chunk.data[:n_bytes], self.quote, b"")
                if n_lines := _count_lines(chunk.data[:end]):
                    sample = RowChunk(chunk.data[:end], first_line, n_lines, is_last=False)
                    yield partial(self._load_block, sample, n_columns)
                    n_remaining = chunk.n_lines - n_lines
                    chunk = RowChunk(chunk.data[end:], first_line + n_lines, n_remaining, False)
            yield partial(self._load_block, chunk, n_columns)

    def _load_block(self, chunk: RowChunk, n_columns: int) -> Block:
        notes = Notes()
        block = None
        if not self.splitter:
            block = self._split_regular_chunk(chunk, n_columns, self.column_types or {})
        if block is None:
            block = Block.from_rows(self._parse_rows(chunk, notes), n_columns)
        if b"'" in chunk.data:
            block.original = list(map(unescape_formulas, block.original))
            block.columns = list(map(unescape_formulas, block.columns))
        block.is_last = chunk.is_last
        block.notes.merge(notes)
        return block

    def _split_regular_chunk(
        self, chunk: RowChunk, n_columns: int, column_types: dict[int, ColumnType]
    ) -> Block | None:
        """Return None unless each line is one row of `n_columns` cells, or lines are blank."""
        data = chunk.data
        has_quotes = bool(self.quote) and self.quote.encode() in data
        types = dict.fromkeys(map(str, range(n_columns)), pa.string())
        types.update((str(index), column.data_type) for index, column in column_types.items())
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=list(types)
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char=has_quotes and self.quote,
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=n_columns > 1,
                ),
                arrow_csv.ConvertOptions(check_utf8=False, column_types=types, null_values=[""]),
            )
        except pa.ArrowInvalid:
            return self._split_regular_chunk(chunk, n_columns, {}) if column_types else None
        valid_types = {
            index: column
            for index, column in column_types.items()
            if not (column.min_value and pc.any(pc.less(table[index], column.min_value)).as_py())
        }
        if len(valid_types) < len(column_types):
            return self._split_regular_chunk(chunk, n_columns, valid_types)
        # PyArrow misreads a quote after a backslash, or after the spaces that start a cell.
        needs_quote_check = has_quotes and (
            len(table) != chunk.n_lines
            or (b"\\" in data and f"\\{self.quote}".encode() in data)
            or any(map(_has_leading_space, table.columns))
        )
        if needs_quote_check and not self._has_valid_quotes(data):
            return None
        line_indices = np.arange(chunk.n_lines)
        multiline_rows = line_indices[:0]
        if len(table) != chunk.n_lines:
            lines = data.splitlines()
            quote_counts = np.array(
                [has_quotes and line.count(self.quote.encode()) for line in lines]
            )
            is_open = np.cumsum(quote_counts) % 2 == 1
            is_blank = np.array([n_columns > 1 and not line for line in lines], bool)
            line_indices = np.flatnonzero(~is_blank & ~np.append(False, is_open[:-1]))
            multiline_rows = line_indices[is_open[line_indices]]
            if len(table) != len(line_indices):
                return None
        elif has_quotes and str(table[-1][-1].as_py()).endswith(("\n", "\r")):
            return None  # A quote on the last line is unclosed.
        columns = [
            cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table
        ]
        block = Block(
            columns, line_indices + chunk.first_line, np.broadcast_to(n_columns, len(table))
        )
        block.notes.add_occurrences(
            multiline_rows + chunk.first_line, _MULTILINE_NOTE, is_warning=False
        )
        return block

    def _has_valid_quotes(self, data: bytes, padding: str = "") -> bool:
        """Return whether every quote that starts a cell also ends one, apart from `padding`."""
        quote = self.quote
        boundary = rf"\x{ord(self.delimiter):02x}\r\n"
        quoted = f"{padding}{quote}(?:[^{quote}]|{quote}{quote})*{quote}{padding}"
        cell = f"(?:{quoted}| *(?:[^ {quote}{boundary}][^{boundary}]*)?)"
        pattern = f"^{cell}(?:[{boundary}]{cell})*$"
        return pc.match_substring_regex(pa.scalar(data), pattern).as_py()

    def _parse_rows(self, chunk: RowChunk, notes: Notes) -> Iterator[Row]:
        lines = iter_lines(chunk.data)
        line_number = chunk.first_line
        if self.splitter:
            for line_number, line in enumerate(lines, chunk.first_line):
                yield Row(line_number, self.splitter.split_line(line))
            return
        # The lines of the current row, and a stack of the lines to parse again.
        row_lines: list[str] = []
        pushback_lines: list[str] = []

        def consume_lines() -> Iterator[str]:
            while line := pushback_lines.pop() if pushback_lines else next(lines, ""):
                if not row_lines and '\\"' in line and not self._has_valid_quotes(line.encode()):
                    line = line.replace('\\"', '""')
                row_lines.append(line)
                yield line

        padded_quote = f"{re.escape(self.delimiter)} +{self.quote}".encode()
        has_padded_quotes = self.quote.encode() in chunk.data and re.search(
            padded_quote, chunk.data
        )
        while True:
            try:
                for cells in csv.reader(
                    consume_lines(),
                    delimiter=self.delimiter,
                    quotechar=self.quote or None,
                    quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
                    skipinitialspace=bool(self.quote and has_padded_quotes),
                ):
                    # Multiline cells are reported because two unrelated quotes produce one too.
                    if len(row_lines) > 1 or (cells and cells[-1].endswith(("\n", "\r"))):
                        if not self._has_valid_quotes("".join(row_lines).encode(), " *"):
                            break
                        notes.add_occurrences([line_number], _MULTILINE_NOTE, is_warning=False)
                    yield Row(line_number, cells)
                    line_number += len(row_lines)
                    row_lines.clear()
            except csv.Error:
                # The cell is too long, unless its quote is unclosed and the later lines are rows.
                counts = np.array([line.count(self.delimiter) for line in row_lines])
                is_row = counts[1:] >= max(counts[0], 1)
                if is_row.sum() <= len(is_row) / 2 or self._has_valid_quotes(chunk.data):
                    raise limits.make_long_cell_error(line_number) from None
            if not row_lines:
                return
            # An unclosed quote would consume the following rows, so it is treated as a literal.
            notes.add_occurrences([line_number], _UNCLOSED_QUOTE_NOTE)
            yield Row(line_number, row_lines[0].rstrip("\r\n").split(self.delimiter))
            line_number += 1
            pushback_lines.extend(reversed(row_lines[1:]))
            row_lines.clear()


def _has_leading_space(cells: pa.ChunkedArray) -> bool:
    return cells.type == pa.string() and bool(pc.any(pc.starts_with(cells, " ")).as_py())


class _Dialect(NamedTuple):
    delimiter: str
    quote: str


def _detect_dialect(sample: list[str], separator: str | None, quote: str | None) -> _Dialect:
    # Comments and padding carry no information about the dialect, and 30 lines suffice.
    lines = [line for line in sample if line.strip() and not line.startswith(("# ", "##", "sep="))]
    lines = [line[:1000] for line in lines[:30]]
    text = "\n".join(re.sub("[ \0]+", " ", line).strip(" ") for line in lines)
    candidates = separator or _find_delimiter_candidates(lines)
    dialect = _Dialect(candidates[0], '"')
    # An apostrophe before a formula is an escape, and one after a letter is punctuation.
    may_have_single_quotes = re.search(r"(?<![\w'])'[^-+=@']", text)
    # Importing CleverCSV takes longer than reading a small file, so it only resolves ambiguity.
    if text and (len(candidates) > 1 or may_have_single_quotes):
        from clevercsv import Detector

        if detected := Detector().detect(text.replace("\\", ""), list(candidates)):
            is_single = may_have_single_quotes and detected.quotechar == "'"
            dialect = _Dialect(detected.delimiter or candidates[0], "'" if is_single else '"')
    return dialect if quote is None else dialect._replace(quote=quote)


def _find_delimiter_candidates(lines: list[str]) -> str:
    """Return the plausible delimiters of `lines`. The first is the default."""
    first_cells = [re.split(f"[{_DELIMITERS}]", line, maxsplit=1)[0] for line in lines]
    if (
        sum("  " in cell.strip() and not re.search(r"[^\W\d]", cell) for cell in first_cells)
        > len(lines) / 2
    ):
        return " "  # Aligned numbers, perhaps followed by text that contains a delimiter.
    present = "".join(mark for mark in _DELIMITERS if any(mark in line for line in lines))
    if len(present) == 1 and all(present in line for line in lines) and present != "\t":
        return present
    # A single column with decimal commas must not be split at them.
    if present == "," and set(infer_cell_types(lines[1:])) == {"number"} and " " not in lines[-1]:
        return ";" if "," not in lines[0] and not lines[0][0].isdigit() else ","
    has_numbers_between_blanks = [bool(re.search(r"\d.* | .*\d|  ", line)) for line in lines]
    return _DELIMITERS + " " * (sum(has_numbers_between_blanks) > len(lines) / 2)


def iter_lines(data: bytes) -> Iterator[str]:
    """Yield the lines of UTF-8 `data`, with their line endings."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def iter_row_chunks(
    decoder: sources.TextDecoder, first_line: int, quote: str = "", size_factor: int = 1
) -> Iterator[RowChunk]:
    """Yield the rows from `first_line` on, in about `size_factor` times `CHUNK_BYTES`."""
    line_number = 1
    data = b""
    remainder = b""
    byte_chunks = decoder.iter_byte_chunks(sources.CHUNK_BYTES * size_factor)
    while True:
        following = next(byte_chunks, None)
        if following is not None and (not data or len(following) < MIN_LAST_CHUNK_BYTES):
            data = data + following if data else following
            continue
        end = len(data) if following is None else _find_last_row_end(data, quote, remainder)
        if not end and following is not None:
            raise limits.make_long_cell_error(line_number)
        rows = remainder + data[:end] if remainder or end < len(data) else data
        start = 0
        for ending in islice(re.finditer(rb"\r\n?|\n", rows), max(first_line - line_number, 0)):
            start = ending.end()
            line_number += 1
        if line_number >= first_line:
            rows = rows[start:] if start else rows
            n_lines = _count_lines(rows)
            yield RowChunk(rows, line_number, n_lines, is_last=following is None)
            line_number += n_lines
        if following is None:
            return
        remainder = data[end:]
        data = following


def _count_byte(data: bytes, byte: bytes) -> int:
    """Unlike `bytes.count`, this is vectorized and releases the GIL."""
    codes = np.frombuffer(data if byte in data else b"", np.uint8)
    # The mask of a slice fits in the cache, and needs no new memory pages.
    slices = np.array_split(codes, len(codes) // _COUNT_SLICE_BYTES + 1)
    return sum(int(np.count_nonzero(part == ord(byte))) for part in slices)


def _count_lines(data: bytes) -> int:
    n_endings = _count_byte(data, b"\n")
    if b"\r" in data:
        codes = np.frombuffer(data, np.uint8)
        n_endings += int(np.count_nonzero((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))))
    return n_endings + (data[-1:] not in (b"\n", b""))


def _find_last_row_end(data: bytes, quote: str, preceding: bytes) -> int:
    """Return the offset after the last line ending in `data` that is outside quotes, or 0."""

    def find_line_start(stop: int) -> int:
        line_feed = data.rfind(b"\n", 0, stop - 1)
        return max(line_feed, data.rfind(b"\r", line_feed + 1, max(stop - 2, 0))) + 1

    last_line_start = end = len(data) if data.endswith(b"\n") else find_line_start(len(data))
    if not quote:
        return end
    mark = quote.encode()
    n_quotes = preceding.count(mark) + _count_byte(data, mark) - data.count(mark, end)
    # An odd count of preceding quotes means that `end` is inside a quoted cell.
    while n_quotes % 2 and end > max(last_line_start - 4 * limits.MAX_CELL_CHARACTERS, 0):
        line_start = find_line_start(end)
        n_quotes -= data.count(mark, line_start, end)
        end = line_start
    return last_line_start if n_quotes % 2 or not end else end
