"""Move Python records through Ray Data, one record a row, so that a stage is a plain callable."""

import gc
import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import ray
from ray.data import ActorPoolStrategy, DataContext, Dataset, TaskPoolStrategy
from ray.data.context import ShuffleStrategy
from ray.exceptions import RayError

from care.pipeline.capacity import wait_for
from care.pipeline.cluster import can_grow
from care.pipeline.failures import without_text
from care.pipeline.pools import Pool

Step = Callable[[Any], Iterable[Any]]
"""Takes a record and gives any number of records."""

# A block is what Ray hands to an actor, so each record gets its own. A shuffle wants few and large ones.
_ONE_RECORD_A_BLOCK = 1
_SHUFFLE_BLOCK_BYTES = 16 << 20
_SCHEMA = pa.schema([("group", pa.string()), ("record", pa.large_binary())])


@dataclass(frozen=True)
class _Stopped:
    """Stands in for the records of a step that raised. As a record, the error stays out of Ray's logs."""

    error: Exception


@dataclass(frozen=True)
class Flow:
    dataset: Dataset

    @classmethod
    def of(cls, records: Sequence[Any]) -> Self:
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        warnings.filterwarnings("ignore", "The maximum number of concurrent tasks")
        context = DataContext.get_current().copy()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.target_max_block_size = _ONE_RECORD_A_BLOCK
        context.shuffle_strategy = ShuffleStrategy.SORT_SHUFFLE_PULL_BASED
        with DataContext.current(context):
            return cls(ray.data.from_blocks([_row(record) for record in records]))

    def through_tasks(
        self, step: Step, at_once: int | None = None, group_of: Callable[[Any], str] | None = None
    ) -> "Flow":
        """One task on each free CPU. Beside actors that hold every core, give `at_once`: those tasks reserve none."""

        def run(batch: pa.Table) -> Iterator[pa.Table]:
            return _apply(step, _records(batch), group_of)

        compute = TaskPoolStrategy(size=at_once)
        if at_once and can_grow():
            from care.pipeline.elastic import growing_tasks

            compute = growing_tasks(at_once, self.dataset.context)
        return Flow(self.dataset.map_batches(run, batch_format="pyarrow", compute=compute, num_cpus=int(not at_once)))

    def gathered(self, merge: Step) -> "Flow":
        """Give `merge` each group as a list. This runs at once, because a shuffle needs the cores that actors hold."""

        def run(batch: pa.Table) -> pa.Table:
            records = list(_records(batch))
            if isinstance(records[0], _Stopped):
                return batch
            return pa.concat_tables([_SCHEMA.empty_table(), *_apply(merge, [records])])

        self.dataset.context.target_max_block_size = _SHUFFLE_BLOCK_BYTES
        merged = self.dataset.groupby("group").map_groups(run, batch_format="pyarrow")
        with _resumable():
            ready = merged.repartition(target_num_rows_per_block=1).materialize()
        ready.context.target_max_block_size = _ONE_RECORD_A_BLOCK
        return Flow(ready)

    def joined_with(self, other: "Flow") -> "Flow":
        return Flow(self.dataset.union(other.dataset))

    def through_actors(self, make_step: Callable[[], Step], pool: Pool) -> "Flow":
        if pool.gpus and can_grow():
            wait_for({"CPU": pool.cpus, "GPU": pool.gpus}, f"a node with {pool.gpus:g} GPUs free")
        compute = ActorPoolStrategy(
            min_size=pool.size if pool.size == pool.limit else 1,
            initial_size=pool.size,
            max_size=pool.limit,
            max_tasks_in_flight_per_actor=2,
        )
        return Flow(
            self.dataset.map_batches(
                _Actor,
                fn_constructor_args=(make_step,),
                batch_size=1,  # Ray refuses a GPU stage that has none.
                batch_format="pyarrow",
                compute=compute,
                num_cpus=pool.cpus,
                num_gpus=pool.gpus,
            )
        )

    def results(self) -> Iterator[Any]:
        with _resumable():
            for batch in self.dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for record in _records(batch):
                    if isinstance(record, _Stopped):
                        raise record.error
                    yield record


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except RayError as error:
        raise OSError(f"Ray gave up ({type(error).__name__}). Run the same command again to continue.") from error


class _Actor:
    def __init__(self, make_step: Callable[[], Step]) -> None:
        # Loading torch makes a million lasting objects, which the collector would walk again and again.
        gc.disable()
        try:
            self._step = make_step()
        except Exception as error:
            stopped = _Stopped(without_text(error))
            self._step = lambda record: [stopped]
        gc.freeze()
        gc.enable()

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        yield from _apply(self._step, _records(batch))


def _apply(step: Step, records: Iterable[Any], group_of: Callable[[Any], str] | None = None) -> Iterator[pa.Table]:
    for record in records:
        try:
            for result in [record] if isinstance(record, _Stopped) else step(record):
                yield _row(result, group_of(result) if group_of else "")
        except Exception as error:
            yield _row(_Stopped(without_text(error)))


def _row(record: Any, group: str = "") -> pa.Table:
    return pa.table([[group], [pickle.dumps(record)]], schema=_SCHEMA)


def _records(batch: pa.Table) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in (batch["record"] if batch.num_rows else ()))
