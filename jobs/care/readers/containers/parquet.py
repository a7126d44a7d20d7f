"""Parquet rows, by row group."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from care.readers import limits
from care.readers.containers.record import Record
from care.readers.containers.streams import Content, StoredFile
from care.readers.problems import DamagedFile, StorageError
from care.store.location import Location

SIGNATURE = b"PAR1"
_BATCH_ROWS = 256
_BATCH_BYTES = 8 * limits.MIB


@contextmanager
def open_parquet(location: Location, content: Content) -> Iterator[pq.ParquetFile]:
    if content.is_plain:
        yield _parquet_file(StoredFile(location))
        return
    # Parquet is read from its end, which a compressed stream cannot offer.
    with TemporaryFile() as copy:
        copy.writelines(content.chunks)
        yield _parquet_file(copy)


def row_group_sizes(file: pq.ParquetFile) -> list[int]:
    return [file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups)]


def parquet_records(file: pq.ParquetFile, start: int, end: int | None) -> Iterator[Record]:
    first = 1
    for group in range(file.num_row_groups)[:end]:
        rows = file.metadata.row_group(group).num_rows
        if group >= start and rows > 0:
            yield from _group_records(file, group, range(first, first + rows))
        first += rows


def _parquet_file(file: Any) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(file, buffer_size=limits.MIB, pre_buffer=False)
    except StorageError:
        raise
    except (pa.ArrowException, OSError, ValueError):
        raise DamagedFile("the Parquet file is truncated or damaged; copy it again") from None


def _group_records(file: pq.ParquetFile, group: int, rows: range) -> Iterator[Record]:
    metadata = file.metadata.row_group(group)
    size, row = metadata.total_byte_size, rows.start
    stored = sum(metadata.column(at).total_compressed_size for at in range(metadata.num_columns))
    expected = limits.DECOMPRESSION_RATIO * stored
    if size > min(limits.DECOMPRESSED_BYTES + expected, len(rows) * limits.RECORD_BYTES):
        cause = f"the row group is past the limit on decompressed size, or {limits.RECORD_TOO_LARGE}"
        yield Record(f"rows {row} to {rows[-1]}", row, problem=cause)
        return
    # A dictionary can repeat one huge value in every row, which the sizes do not show.
    batch_rows = 1 if size > expected else max(1, min(_BATCH_ROWS, _BATCH_BYTES * len(rows) // max(size, 1)))
    try:
        for batch in file.iter_batches(batch_rows, row_groups=[group], use_threads=False):
            yield from _batch_records(batch, row)
            row += len(batch)
    except StorageError:
        raise
    except (pa.ArrowException, OSError, ValueError):
        yield Record(f"rows {row} to {rows[-1]}", row, problem="the row group is damaged; copy the file again")


def _batch_records(batch: pa.RecordBatch, first: int) -> Iterable[Record]:
    try:
        values = batch.to_pylist(maps_as_pydicts="strict")
    except (ValueError, OverflowError, KeyError):
        if len(batch) == 1:
            return [Record(f"row {first}", first, problem="the row holds invalid UTF-8, time or map keys")]
        return [record for at in range(len(batch)) for record in _batch_records(batch.slice(at, 1), first + at)]
    return [Record(f"row {row}", row, value) for row, value in enumerate(values, first)]
