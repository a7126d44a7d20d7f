"""Find label files, and read their rows whatever the container."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from care.readers.containers import parquet
from care.readers.containers.json_files import document_records, line_records
from care.readers.containers.kinds import Container, container_of
from care.readers.containers.record import Record
from care.readers.containers.streams import open_content, split_lines
from care.readers.discovery import discover
from care.readers.names import plain_name
from care.readers.problems import DamagedFile, NotALog
from care.readers.records import Rejection
from care.readers.settings import ReadSettings
from care.readers.tables import HeaderTest, read_table
from care.store.location import Location
from care.store.reviews import ReviewFolder
from care.store.run import RunFolder
from care_model.errors import CareError

_LABEL_FILE = re.compile(r"\.(csv|tsv|jsonl|ndjson|parquet)(\.gz|\.zst)?$", re.IGNORECASE)
_JSON_LINES = re.compile(rb"\s*\{.*\}\s*([\r\n]|\Z)")
_JSON_DOCUMENT = re.compile(rb"\s*(\[\s*)?\{")


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, Any] = field(repr=False)
    """By the `plain_name` of the column."""

    def get(self, *names: str) -> Any:
        """The first of these cells that is not blank, else `None`."""
        return next((value for name in names if not _is_blank(value := self.cells.get(plain_name(name)))), None)

    def refusal(self, problem: str) -> CareError:
        return CareError(f"{self.place}: {problem}.")


def find_label_files(inputs: Sequence[str]) -> tuple[list[Location], list[str]]:
    """Each file once, and the names of others that lay in the same folders."""
    if not inputs or not all(name.strip() for name in inputs):
        raise CareError("Name the labels: a file, a folder, a glob, or a run folder with an imported review.")
    files: set[str] = set()
    others: set[str] = set()
    for location in map(Location.of, inputs):
        if location.stat():
            files.add(location.uri)
        elif RunFolder(location).manifest_file.stat():
            files.add(_reviewed_labels(RunFolder(location)).uri)
        else:
            listed = {entry.uri for entry in discover([location.uri], ReadSettings()).objects}
            found = set(filter(_LABEL_FILE.search, listed))
            if not found:
                raise CareError(f"{location} holds no .csv, .tsv, .jsonl or .parquet file. Check the path.")
            files, others = files | found, others | listed
    return [Location(uri) for uri in sorted(files)], sorted(others - files)


def read_rows(file: Location, is_header: HeaderTest, expected: str) -> Iterator[Row]:
    """Raises CareError at the first row that cannot be read: labels are too few and too dear to lose any unseen."""
    try:
        for record in _records(file, is_header, expected):
            if record.problem or not isinstance(record.value, dict):
                raise CareError(f"{file}, {record.position}: {record.problem or 'expected a JSON object'}.")
            yield Row(f"{file}, {record.position}", {plain_name(name): cell for name, cell in record.value.items()})
    except (DamagedFile, NotALog) as problem:
        raise CareError(f"{file}: {problem}.") from None


def _records(file: Location, is_header: HeaderTest, expected: str) -> Iterator[Record]:
    content = open_content(file)
    if content.head.startswith(parquet.SIGNATURE):
        with parquet.open_parquet(file, content) as table:
            yield from parquet.parquet_records(table, 0, None)
    elif _JSON_LINES.match(content.head):
        yield from line_records(split_lines(content.chunks))
    elif _JSON_DOCUMENT.match(content.head):
        yield from document_records(content.chunks)
    elif container_of(file.name, content.head) in (Container.JSON_LINES, Container.JSON):
        # It starts with something else, such as a comment, and that line is the one to name.
        yield from line_records(split_lines(content.chunks))
    else:
        for row in read_table(file, is_header, expected).rows:
            if isinstance(row, Rejection):
                yield Record(row.position, 0, problem=row.cause)
            else:
                yield Record(f"line {row.line}", row.line, row.cells)


def _reviewed_labels(run: RunFolder) -> Location:
    file = ReviewFolder.of(run).labels_file
    if file.stat() is None:
        raise CareError(f"{run.root} is a run folder with no labels yet. Add some with `care review import`.")
    return file


def _is_blank(value: Any) -> bool:
    # NaN is how a data frame stores a blank number.
    return value is None or value != value or (isinstance(value, str) and not value.strip())
