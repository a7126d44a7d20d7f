"""JSON Lines, and JSON documents of any size."""

import codecs
import re
from collections.abc import Iterable, Iterator

from care.readers import limits
from care.readers.containers.json_values import decode_json
from care.readers.containers.record import Record
from care.readers.containers.streams import Line
from care.readers.problems import BadRecord, DamagedFile

_STRING_BODY = rb'"(?:[^"\\]++|\\.)*+'
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING_BODY + rb'")*+', re.DOTALL)
_OPEN_STRING = re.compile(_STRING_BODY, re.DOTALL)
_BETWEEN_RECORDS = b" \t\r\n," + codecs.BOM_UTF8


def line_records(lines: Iterable[Line], *, numbered: bool = True) -> Iterator[Record]:
    """A slice that starts inside a file cannot know its line numbers, and gives byte offsets."""
    for number, offset, content in lines:
        if content is None or content.removeprefix(codecs.BOM_UTF8).strip():
            yield _record(f"line {number}" if numbered else f"byte {offset}", offset, content)


def document_records(chunks: Iterable[bytes]) -> Iterator[Record]:
    """The items of a top-level array, or top-level objects one after another.

    Records are cut out at their brackets and decoded one by one. A streaming parser would build a record of any
    size, and stop for good at the first bad one.
    """
    depth = index = size = 0
    line = first_line = 1
    in_array = stray = False
    pieces: list[bytes] = []
    for piece, bracket in _up_to_brackets(chunks):
        line += piece.count(b"\n")
        if depth:
            size += len(piece)
            if size <= limits.RECORD_BYTES:
                pieces.append(piece)
            depth += (bracket in (b"{", b"[")) - (bracket in (b"}", b"]"))
            if depth > limits.RECORD_VALUES:
                raise DamagedFile(limits.TOO_DEEP)
            if not depth:
                index += 1
                content = b"".join(pieces) if size <= limits.RECORD_BYTES else None
                yield _record(f"record {index} (line {first_line})", index, content)
            continue
        if not stray and (bracket == b"}" or piece.removesuffix(bracket).strip(_BETWEEN_RECORDS)):
            stray = True
            yield Record(f"line {line}", index, problem="expected a JSON object")
        if bracket == b"{" or (bracket == b"[" and in_array):
            depth, size, first_line, pieces, stray = 1, 1, line, [bracket], False
        elif bracket in (b"[", b"]"):
            in_array = bracket == b"["
    if depth > limits.NESTING:
        raise DamagedFile(limits.TOO_DEEP)
    if depth or in_array:
        raise DamagedFile("the JSON is cut off, or a quote or bracket is not closed")


def _up_to_brackets(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """All the bytes, in pieces that end with a bracket outside any string, or with a chunk."""
    reopen = b""
    for chunk in chunks:
        text, start, at = reopen + chunk, len(reopen), 0
        while True:
            at = _end_of(_UP_TO_BRACKET, text, at)
            stop = text[at : at + 1]
            if stop in (b"", b'"'):
                break
            at += 1
            yield text[start:at], stop
            start = at
        # A string that goes on in the next chunk is opened again there, with its backslash if one is pending.
        reopen = stop and stop + text[_end_of(_OPEN_STRING, text, at) :]
        yield text[start:], b""


def _end_of(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _record(position: str, index: int, content: bytes | None) -> Record:
    if content is None:
        return Record(position, index, problem=f"{limits.RECORD_TOO_LARGE}; write one conversation or call a record")
    try:
        return Record(position, index, decode_json(content))
    except BadRecord as problem:
        return Record(position, index, problem=str(problem))
