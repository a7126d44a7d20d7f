"""Tell the container from an object's first bytes and, where they leave doubt, from its name."""

import re
from enum import StrEnum
from pathlib import PurePosixPath

from care.readers.containers import parquet
from care.readers.problems import DamagedFile, NotALog


class Container(StrEnum):
    JSON_LINES = "JSONL"
    JSON = "JSON"
    PARQUET = "Parquet"
    DELIMITED = "CSV"
    TEXT = "text"


_COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd)$", re.IGNORECASE)
_LINE_SUFFIXES = (".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[\]{])')
_ARCHIVES = {
    b"PK\x03\x04": "it is a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"BZh9": "it is compressed with bzip2; use gzip or zstd",
    b"\xfd7zX": "it is compressed with xz; use gzip or zstd",
}


def uncompressed_name(name: str) -> str:
    return _COMPRESSED.sub("", name)


def container_of(name: str, head: bytes) -> Container:
    suffix = PurePosixPath(uncompressed_name(name)).suffix.lower()
    if head.startswith(parquet.SIGNATURE):
        return Container.PARQUET
    if not head or (head.isspace() and len(head) < 4096):
        raise NotALog("the file is empty")
    if head[:4] in _ARCHIVES:
        raise NotALog(_ARCHIVES[head[:4]])
    if head[257:263] == b"ustar\0" or head[257:265] == b"ustar  \0":
        raise NotALog("it is a tar archive; unpack it")
    if _JSON_START.match(head) or suffix in (*_LINE_SUFFIXES, ".json"):
        return Container.JSON_LINES if _is_one_a_line(head, suffix) else Container.JSON
    if suffix == ".parquet":
        raise DamagedFile("the Parquet file is damaged; copy it again")
    if suffix in _TABLE_SUFFIXES:
        return Container.DELIMITED
    # A rotated log may start in the middle of a line.
    return Container.JSON_LINES if all(map(_JSON_START.match, head.splitlines()[1:4] or [b""])) else Container.TEXT


def _is_one_a_line(head: bytes, suffix: str) -> bool:
    first, *others = [line.rstrip() for line in head.splitlines() if line.strip()] or [b""]
    if first.strip() == b"{":
        return suffix in _LINE_SUFFIXES and bool(others) and others[0].startswith(b"{")
    if first.lstrip().startswith(b"["):
        return first.endswith(b"]") and bool(others)
    return suffix in _LINE_SUFFIXES or any(line.startswith(b"{") for line in others)
