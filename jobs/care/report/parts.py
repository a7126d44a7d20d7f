"""Read a run's bulky tables a batch at a time. A scan through DuckDB reads ahead, by hundreds of megabytes of text."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from care.store.run import RunFolder, Table, parquet_files

_BATCH_ROWS = 8192


def batches(run: RunFolder, table: Table, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    for part in parquet_files(run.root / table):
        with part.open() as file:
            yield from pq.ParquetFile(file).iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)


def matching(run: RunFolder, table: Table, column: str, wanted: Collection[str]) -> Iterator[pa.RecordBatch]:
    """The rows whose `column` is among `wanted`. Of a part that has none, only that column is read."""
    ids = pa.array(list(wanted), pa.string())
    for part in parquet_files(run.root / table) if wanted else ():
        with part.open() as file:
            reader = pq.ParquetFile(file)
            if pc.any(pc.is_in(reader.read([column])[column], ids)).as_py():
                for batch in reader.iter_batches(_BATCH_ROWS, use_threads=False):
                    yield batch.filter(pc.is_in(batch[column], ids))


def rows(run: RunFolder, table: Table, column: str, wanted: Collection[str]) -> Iterator[dict[str, Any]]:
    return (row for batch in matching(run, table, column, wanted) for row in batch.to_pylist())
