"""Read JSON Lines, or a JSON array of objects."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from steadynet.exceptions import InputError
from steadynet.tables.format import Format
from steadynet.tables.reading import limits, sources
from steadynet.tables.reading.blocks import Block, BlockLoader, Row
from steadynet.tables.reading.containers.delimited import iter_lines, iter_row_chunks

_BLOCK_CELLS = 1_000_000
_LAYOUT_ADVICE = "Write one object on each line, or one array of objects."


class JsonReader:
    """The `FileReader` for JSON. A nested key is named "outer.inner".

    The line numbers of an array are its 1-based positions.
    """

    def __init__(self, decoder: sources.TextDecoder, *, is_array: bool) -> None:
        self.decoder = decoder
        self.is_array = is_array
        self.column_names: dict[str, None] = {}  # An ordered set.
        records = self._iter_records()
        head = list(islice(records, 2))
        if len(head) == 1 and _is_whole_table(head[0][1]):
            raise InputError(f"The file is one JSON object that holds a table. {_LAYOUT_ADVICE}")
        for _, record in chain(head, records):
            self.column_names.update(dict.fromkeys(record))
            limits.check_column_count(len(self.column_names))
        self.format = Format(file_type="json", encoding=decoder.encoding or "utf-8")

    def iter_head_rows(self) -> Iterator[Row]:
        yield Row(0, list(self.column_names))

    def iter_block_loaders(self, first_line: int, n_columns: int) -> Iterator[BlockLoader]:
        records = {}
        for line_number, record in self._iter_records():
            records[line_number] = record
            if len(records) * n_columns >= _BLOCK_CELLS:
                yield partial(self._load_block, records)
                records = {}
        if records:
            yield partial(self._load_block, records)

    def _load_block(self, records: dict[int, dict[str, Any]]) -> Block:
        values = [list(map(record.get, self.column_names)) for record in records.values()]
        rows = map(Row, records, (list(map(_format_value, row)) for row in values))
        block = Block.from_rows(rows, len(self.column_names))
        block.protect_decimal_points(
            np.array([[type(x) is _Number for x in row] for row in values])
        )
        return block

    def _iter_records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        if self.is_array:
            text = b"".join(self.decoder.iter_byte_chunks(sources.CHUNK_BYTES)).decode()
            for position, value in enumerate(_parse_json(text, 1), 1):
                yield position, _flatten_record(value, position)
            return
        for chunk in iter_row_chunks(self.decoder, 1):
            for line_number, line in enumerate(iter_lines(chunk.data), chunk.first_line):
                if line := line.strip():
                    yield line_number, _flatten_record(_parse_json(line, line_number), line_number)


class _Number(str):
    """The literal of a JSON number, which a float would round."""


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number)


def _parse_json(text: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except (json.JSONDecodeError, RecursionError) as error:
        line_number = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(f"Line {line_number} is not valid JSON. {_LAYOUT_ADVICE}") from None


def _is_whole_table(record: dict[str, Any]) -> bool:
    """Return whether `record` wraps rows, or holds columns as lists or as objects by row number."""
    lists = [value for value in record.values() if isinstance(value, list) and value]
    has_row_keys = all(key.rpartition(".")[2].isdecimal() and "." in key for key in record)
    has_rows = any(isinstance(value[0], dict | list) for value in lists)
    return has_row_keys or has_rows or len(lists) == len(record)


def _flatten_record(value: Any, line_number: int, prefix: str = "") -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"The record on line {line_number} must be a JSON object.")
    record = {}
    for key, item in value.items():
        if isinstance(item, dict):
            record.update(_flatten_record(item, line_number, f"{prefix}{key}."))
        else:
            record[prefix + key] = item
    return record


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return text.encode(errors="backslashreplace").decode()  # Arrow rejects lone surrogates.
