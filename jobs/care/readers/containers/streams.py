"""An object's content as chunks and lines, in bounded memory."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from bs4.dammit import UnicodeDammit

from care.readers import limits
from care.readers.problems import DamagedFile, StorageError
from care.store.location import Location

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_FETCH_BYTES = 4 * limits.MIB
_CHUNK_BYTES = 256 * 1024
_HEAD_BYTES = 64 * 1024
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # A skippable frame, with which pzstd starts.
}


class Line(NamedTuple):
    number: int
    offset: int
    content: bytes | None
    """With its line end. `None` if it is over the size limit."""


@dataclass(frozen=True)
class Content:
    head: bytes
    """The start, to recognise the content by."""
    chunks: Iterator[bytes]
    """All of it. Raises DamagedFile after the last good byte."""
    is_plain: bool
    """Whether its offsets are those of the stored object."""


class StoredFile(io.RawIOBase):
    """Raises StorageError, so that a failing store is never mistaken for a damaged file."""

    def __init__(self, location: Location) -> None:
        self._location = location
        with self._storage():
            self._file = location.open()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with self._storage():
            return self._file.readinto(buffer)

    @contextmanager
    def _storage(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"Cannot read {self._location}: {error}") from None


def open_content(location: Location) -> Content:
    """Decompressed, and with UTF-16 turned into UTF-8, whatever the file's name says."""
    file = io.BufferedReader(StoredFile(location), _FETCH_BYTES)
    signature = file.peek()[:4]
    decompressor = _DECOMPRESSORS.get(signature[:2]) or _DECOMPRESSORS.get(signature)
    head, chunks = _peek(_decompressed(file, decompressor) if decompressor else _chunks(file))
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head, chunks = _peek(text.encode() for text in codecs.iterdecode(chunks, "utf-16", "replace"))
        return Content(head, chunks, is_plain=False)
    return Content(head.removeprefix(codecs.BOM_UTF8), chunks, is_plain=decompressor is None)


def lines_between(location: Location, start: int, end: int | None) -> Iterator[Line]:
    """The lines of a plain file that begin in this range of bytes."""
    file = io.BufferedReader(StoredFile(location), _FETCH_BYTES)
    # From the byte before, the first line read is always the end of one that belongs to an earlier range.
    offset = file.seek(max(start - 1, 0))
    for line in split_lines(_chunks(file), offset):
        if end is not None and line.offset >= end:
            return
        if line.offset >= start:
            yield line


def split_lines(chunks: Iterable[bytes], offset: int = 0, *, keep_blank: bool = False) -> Iterator[Line]:
    """Only CR and LF end a line. A last line that damage cut short is not given."""
    number, dropped = 1, 0
    pending = b""
    for chunk in chunks:
        if b"\n" not in chunk and b"\r" not in chunk and not pending.endswith(b"\r"):
            pending += chunk
            if len(pending) > limits.RECORD_BYTES or dropped:
                dropped, pending = dropped + len(pending), b""
            continue
        text = pending + chunk
        if not (keep_blank or dropped) and text.isspace() and text.endswith(b"\n"):
            number, offset, pending = number + text.count(b"\n"), offset + len(text), b""
            continue
        pieces = text.splitlines(keepends=True)
        pending = b"" if pieces[-1].endswith(b"\n") else pieces.pop()
        for piece in pieces:
            size = dropped + len(piece)
            if size > limits.RECORD_BYTES:
                yield Line(number, offset, None)
            elif keep_blank or not piece.isspace():
                yield Line(number, offset, piece)
            number, offset, dropped = number + 1, offset + size, 0
    if dropped or len(pending) > limits.RECORD_BYTES:
        yield Line(number, offset, None)
    elif pending.strip():
        yield Line(number, offset, pending)


def to_text(content: bytes) -> str:
    return UnicodeDammit(content, ["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""


def _chunks(file: io.BufferedIOBase) -> Iterator[bytes]:
    # Unlike `read`, `read1` hands over what was decoded before it meets the damage.
    while chunk := file.read1(_CHUNK_BYTES):
        yield chunk


def _decompressed(file: io.BufferedIOBase, decompressor: Callable[[Any], Any]) -> Iterator[bytes]:
    size = 0
    try:
        for chunk in _chunks(decompressor(file)):
            size += len(chunk)
            if size > limits.DECOMPRESSED_BYTES + limits.DECOMPRESSION_RATIO * file.tell():
                raise DamagedFile(
                    f"the file grows past the limit on decompressed size ({limits.DECOMPRESSED_BYTES // limits.MIB} "
                    f"MiB plus {limits.DECOMPRESSION_RATIO} times its own); decompress it first if it is a real log"
                )
            yield chunk
    except EOFError:
        raise DamagedFile("the compressed file is truncated; copy it again") from None
    except (gzip.BadGzipFile, zlib.error, zstd.ZstdError):
        raise DamagedFile("the compressed file is damaged; copy it again") from None


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    try:
        while len(head) < _HEAD_BYTES and (chunk := next(chunks, None)) is not None:
            head += chunk
    except DamagedFile as damage:
        if not head:
            raise
        chunks = _raising(damage)
    return head[:_HEAD_BYTES], chain([head], chunks)


def _raising(damage: DamagedFile) -> Iterator[bytes]:
    yield from ()
    raise damage
