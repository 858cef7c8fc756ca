"""Open a path or standard input as bytes, and decode the bytes to chunks of UTF-8."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from steadynet.exceptions import InputError
from steadynet.tables.reading import limits
from steadynet.utils.files import FilePath
from steadynet.utils.formatting import join_words

CHUNK_BYTES = 4 << 20
_UNICODE_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
]
# More candidates, such as Big5, make the detection of these less reliable.
_REGIONAL_ENCODINGS = ["cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949"]
# Added to the confidence. A lone symbol such as £ is no evidence, and cp1252 is the most common.
_PRIORS: dict[str | None, float] = {"Windows-1252": 0.007}
_SAMPLE_BYTES = 1 << 16
_WORD = re.compile(rb"[0-9@-~\x80-\xff]+")
_WIDE_START = re.compile(rb"\xff\xfe|\xfe\xff|.?\0")  # UTF-16 or UTF-32.
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# Patterns for the first bytes of a file. A text header may start with PAR1 too.
_SIGNATURES = {
    "parquet": rb"PAR1[^ -~\t\r\n]",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
}
_DAMAGE_ERRORS = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)

Source = IO[bytes] | Path


@contextmanager
def open_input(path: FilePath, *, in_memory: bool) -> Iterator[Source]:
    """Yield a seekable, decompressed stream, or the path of a directory.

    Errors in the block are prefixed with `path`. `in_memory` limits the decompressed size.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a str or an os.PathLike; got {type(path).__name__}.")
    prefix = f"Cannot read {describe_path(path)}."
    try:
        with ExitStack() as stack:
            directory = Path(path).expanduser()
            is_directory = os.fspath(path) not in ("-", "") and directory.is_dir()
            yield directory if is_directory else _open_stream(path, stack, in_memory)
    except InputError as error:
        raise InputError(f"{prefix} {error}") from None
    except (*_DAMAGE_ERRORS, pa.ArrowInvalid) as error:
        raise InputError(f"{prefix} The file is truncated or damaged: {error}.") from None
    except OSError as error:
        raise InputError(f"{prefix} {error.strerror or error}.") from None


def describe_path(path: FilePath) -> str:
    """Return the name of an input for messages."""
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def _open_stream(path: FilePath, stack: ExitStack, in_memory: bool) -> IO[bytes]:
    is_stdin = os.fspath(path) == "-"
    stream: Any = sys.stdin.buffer if is_stdin else Path(path).expanduser().open("rb")
    if not is_stdin:
        stack.enter_context(stream)
    if is_stdin or not stream.seekable():
        pipe = stream
        stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, stream)
    file = stream
    for signature, decompress in _DECOMPRESSORS.items():
        if _read_signature(stream).startswith(signature):
            stream = stack.enter_context(decompress(stream))
    if _read_signature(stream).startswith(b"PK\3\4"):
        stream = _open_archive_member(stream, stack)
    if in_memory and stream is not file:
        # Seeking decompresses without buffering, and stops at the end of the data.
        max_bytes = limits.MAX_UNCOMPRESSED_BYTES
        limits.check_uncompressed_size(stream.seek(max_bytes + 1), max_bytes)
    return stream


def _open_archive_member(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Return the only file in a zip archive, or `stream` itself if the archive is a workbook."""
    archive = stack.enter_context(zipfile.ZipFile(stream))
    names = archive.namelist()
    if {"[Content_Types].xml", "xl/workbook.xml", "mimetype"} & set(names):
        return stream
    names = [name for name in names if not re.search(r"/$|^__MACOSX/|(^|/)\.\w", name)]
    tables = [name for name in names if not re.search(r"(?i)readme|licen[cs]e|\.(md|pdf)$", name)]
    if len(tables) != 1:
        raise InputError(
            f"The zip archive must hold one table, but holds {join_words(names) or 'no file'}. "
            "Extract the file to read."
        )
    try:
        return stack.enter_context(archive.open(tables[0]))
    except RuntimeError as error:  # The member is encrypted, or its compression is unsupported.
        raise InputError(f"{error}. Extract the file to read.") from None


def _read_signature(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    return start


def detect_file_type(stream: IO[bytes]) -> str:
    """Return "text", "workbook" or "parquet" from the magic number; suffixes are unreliable."""
    start = _read_signature(stream)
    return next((name for name, magic in _SIGNATURES.items() if re.match(magic, start)), "text")


class TextDecoder:
    """Transcodes a stream to UTF-8. The encoding is detected at the first non-ASCII chunk.

    A regional `training_encoding` replaces the regional candidates of the detection.
    """

    def __init__(
        self, stream: IO[bytes], encoding: str | None, training_encoding: str | None
    ) -> None:
        self.stream = stream
        self.encoding = encoding
        is_regional = training_encoding not in (None, *_UNICODE_ENCODINGS)
        self.training_encoding = training_encoding if is_regional else None

    def iter_byte_chunks(self, size: int) -> Iterator[bytes]:
        """Yield the text from the start of the file, about `size` bytes at a time."""
        self.stream.seek(0)
        decoder = None
        while True:
            # A chunk that ends with a line need not be copied again to complete its last row.
            chunk: Any = bytearray(size + _SAMPLE_BYTES)
            n_bytes = self.stream.readinto(memoryview(chunk)[:size])  # type: ignore[attr-defined]
            chunk[n_bytes:] = self.stream.readline(min(size, _SAMPLE_BYTES))
            is_end = not chunk
            if self.encoding is None and (not chunk.isascii() or _WIDE_START.match(chunk)):
                # If lines end in CR, the chunk may end inside a character.
                max_length = len(chunk) + _SAMPLE_BYTES
                while chunk[-1] > 127 and len(chunk) < max_length and (byte := self.stream.read(1)):
                    chunk += byte
                self.encoding = self._detect_encoding(bytes(chunk))
            # Valid UTF-8 needs no transcoding. Python's decoder reports anything else.
            is_utf8 = self.encoding == "utf-8" and not (decoder and decoder.getstate()[0])
            if self.encoding is not None and not (is_utf8 and _is_plain_utf8(chunk)):
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                try:
                    chunk = decoder.decode(chunk, final=is_end).removeprefix("\ufeff").encode()
                except UnicodeError:
                    raise make_file_type_error(f", and is not valid {self.encoding}") from None
            if is_end:
                return
            yield chunk

    def _detect_encoding(self, chunk: bytes) -> str:
        import chardet

        # A table's digits and ASCII words would dilute the statistics, so the sample omits them.
        sample = chunk[:_SAMPLE_BYTES]
        if not _WIDE_START.match(chunk):
            start = max(int(np.argmax(np.frombuffer(chunk, np.int8) < 0)) - 20, 0)
            words = islice(_WORD.finditer(chunk, start), _SAMPLE_BYTES)
            sample = b"".join({word[0] + b" ": 0 for word in words if not word[0].isascii()})
        candidates = _UNICODE_ENCODINGS + ([] if self.training_encoding else _REGIONAL_ENCODINGS)
        if all(re.search(b"[A-Za-z]", word) for word in sample.split()):
            candidates = [name for name in candidates if name != "cp1251"]  # Every word is Latin.
        results = chardet.detect_all(
            sample, ignore_threshold=True, include_encodings=candidates, no_match_encoding=None
        )
        best = max(results, key=lambda item: item["confidence"] + _PRIORS.get(item["encoding"], 0))
        name = codecs.lookup(best["encoding"] or self.training_encoding or "utf-8").name
        return name.removesuffix("-sig")


def _is_plain_utf8(data: bytes) -> bool:
    """Return whether `data` is valid UTF-8 without a byte-order mark. This releases the GIL."""
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    try:
        pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)]).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return not data.startswith(codecs.BOM_UTF8)


def make_file_type_error(detail: str = "") -> InputError:
    """Return the error for a file of an unsupported type or encoding."""
    return InputError(
        f"The file is not CSV, JSON Lines, Excel or Parquet{detail}. If it is text in another "
        "encoding, set the option `encoding`; otherwise convert it to one of these formats."
    )
