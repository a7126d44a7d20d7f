"""The rule for a prompt that is too long for the engine. The reply under review is never cut."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from care_model.records import Exemplar, Message, Window
from care_model.windows import turn_distances

_SHORTEST_MESSAGE = 200


def ever_shorter(window: Window, exemplars: Sequence[Exemplar]) -> Iterator[tuple[Window, Sequence[Exemplar]]]:
    """All of it; then without the oldest exchange, one at a time; without exemplars; with the context's middles cut."""
    yield window, exemplars
    distances = turn_distances(window.context)
    for furthest in reversed(range(1, max(distances, default=0), 2)):
        window = replace(window, context=window.context[-sum(distance <= furthest for distance in distances) :])
        yield window, exemplars
    if exemplars:
        yield window, ()
    size = max((len(message.content) for message in window.context), default=0)
    while size > _SHORTEST_MESSAGE:
        size = max(_SHORTEST_MESSAGE, size // 2)
        yield replace(window, context=tuple(_ends(message, size) for message in window.context)), ()


def _ends(message: Message, size: int) -> Message:
    text = message.content
    return message if len(text) <= size else Message(message.role, f"{text[: size // 2 - 1]}…{text[-size // 2 :]}")
