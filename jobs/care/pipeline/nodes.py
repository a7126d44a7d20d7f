"""Check that every node has the driver's code and sees the driver's files."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from care.store.location import Location
from care.store.models import STARTER_NAME
from care_model.errors import CareError

Answer = TypeVar("Answer")

_PATHS_CHECKED = 1000


def require_same_code() -> None:
    # Nested, so that Ray sends it by value: a node may have no CARE to import it from.
    def source_digest() -> str | None:
        state = hashlib.sha256()
        for package in map(find_spec, ("care", "care_model")):
            if package is None or package.origin is None:
                return None
            for file in sorted(Path(package.origin).parent.rglob("*.py")):
                state.update(file.read_bytes())
        return state.hexdigest()

    for node, theirs in _on_every_node(source_digest):
        if theirs != source_digest():
            raise CareError(
                f"The node {node} has {'another version of' if theirs else 'no'} CARE. "
                "Install this version on every node, or use `care submit`, which ships it."
            )


def require_shared(out: Location, model: str | None, inputs: Iterable[Location] = ()) -> None:
    """A node that has a folder of the same name on its own disk would take results that nobody sees again."""
    read = chain([Location(model)] if model and model != STARTER_NAME else [], inputs)
    paths = {one.uri: one.uri for one in islice((one for one in read if one.is_local), _PATHS_CHECKED)}
    if not out.is_local:
        _require_visible(paths)
        return
    marker = out / f".{uuid.uuid4().hex}"
    marker.publish(b"")
    try:
        _require_visible(paths | {marker.uri: out.uri})
    finally:
        marker.delete()


def _require_visible(names_by_path: dict[str, str]) -> None:
    def first_missing() -> str | None:
        return next((name for path, name in names_by_path.items() if not Path(path).exists()), None)

    for node, missing in _on_every_node(first_missing) if names_by_path else ():
        if missing:
            raise CareError(
                f"The node {node} cannot see {missing}. Put it on S3, or on a disk that every node mounts there."
            )


def _on_every_node(question: Callable[[], Answer]) -> Iterator[tuple[str, Answer]]:
    import ray
    from ray.exceptions import RayError

    ask = ray.remote(num_cpus=0, max_retries=0)(question)
    strategy = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    answers = [
        (node["NodeManagerAddress"], ask.options(scheduling_strategy=strategy(node["NodeID"], soft=False)).remote())
        for node in ray.nodes()
        if node["Alive"]
    ]
    for address, answer in answers:
        with suppress(RayError):  # A spot node may leave at any moment.
            yield address, ray.get(answer)
