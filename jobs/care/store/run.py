"""A run folder: where each part lies, and how to query it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from tempfile import TemporaryDirectory
from typing import Literal, Self

import duckdb
import msgspec
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from care.store import schemas
from care.store.location import Location
from care.store.manifest import FORMAT_VERSION, Manifest
from care.store.versioned import read_versioned
from care_model.errors import CareError

Table = Literal["scores", "alerts", "text", "exemplars", "rationales"]
_QUERY_MEMORY = "256MB"


@dataclass(frozen=True)
class RunFolder:
    root: Location

    @classmethod
    def at(cls, where: str | os.PathLike[str]) -> Self:
        return cls(Location.of(where))

    @property
    def manifest_file(self) -> Location:
        return self.root / "manifest.json"

    @property
    def model_card(self) -> Location:
        """A copy of the card of the model that scored the run, if it had one."""
        return self.root / "model-card.md"

    def part(self, table: Table, shard: str) -> Location:
        return self.root / table / f"{shard}.parquet"

    def read_manifest(self) -> Manifest:
        if self.manifest_file.stat() is None:
            raise CareError(f"{self.root} is not a run folder: it has no manifest.json. Give the --out of an audit.")
        return read_versioned(
            self.manifest_file,
            Manifest,
            FORMAT_VERSION,
            format_of=f"{self.root} has run format",
            damaged="is damaged or is not CARE's. Use another folder.",
        )

    def write_manifest(self, manifest: Manifest) -> None:
        manifest.updated = datetime.now(UTC).isoformat(timespec="seconds")
        self.manifest_file.publish(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")

    @contextmanager
    def query(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A database with a view for each `Table`. A withheld table is empty."""
        tables = {
            "scores": schemas.scores_schema(self.read_manifest().model.rubric),
            "alerts": schemas.ALERTS,
            "text": schemas.TEXT,
            "exemplars": schemas.EXEMPLARS,
            "rationales": schemas.RATIONALES,
        }
        with self.naming_damage(), open_database() as database:
            for name, schema in tables.items():
                database.register(name, parquet_dataset(self.root / name, schema))
            yield database

    @contextmanager
    def naming_damage(self) -> Iterator[None]:
        """Where a read fails, say which part is at fault."""
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError):
            for part in parquet_files(self.root):
                _require_whole(part)
            raise


def _require_whole(part: Location) -> None:
    try:
        with part.open() as file:
            pq.read_metadata(file)
    except pa.ArrowInvalid:
        raise CareError(f"{part} is damaged. Copy the run folder again, or audit into a new one.") from None


def parquet_files(folder: Location, name_prefix: str = "") -> list[Location]:
    return [entry.location for entry in folder.objects(name_prefix) if entry.uri.endswith(".parquet")]


def parquet_dataset(folder: Location, schema: pa.Schema) -> ds.Dataset:
    paths = [file.path for file in parquet_files(folder)]
    return ds.dataset(paths, schema=schema, format="parquet", filesystem=folder.filesystem)


@contextmanager
def open_database() -> Iterator[duckdb.DuckDBPyConnection]:
    """In bounded memory, spilling to a private folder, and never downloading an extension."""
    with TemporaryDirectory(prefix="care-") as spill:
        settings: dict = {"memory_limit": _QUERY_MEMORY, "temp_directory": spill, "autoinstall_known_extensions": False}
        with duckdb.connect(config=settings | {"threads": min(4, os.cpu_count() or 1)}) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield database
