"""What the model sees of a reply, and which earlier messages with it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from care_model.records import Message, Window

# Without a bound, a long run of messages from one side would cost quadratic time.
MAX_MESSAGES_A_TURN = 8
_INLINE_REASONING = re.compile(r"\A\s*<(think|thinking)>.*?</\1>\s*", re.DOTALL)


def without_reasoning(reply: str) -> str:
    """The client never saw what a model thought before it answered."""
    return _INLINE_REASONING.sub("", reply, count=1)


def reply_windows(messages: Iterable[Message], exchanges: int, group: str = "") -> Iterator[tuple[int, Window]]:
    """Yield the index and window of each reply that has text.

    A turn is a run of messages from one side. A window holds the client turn being answered, `exchanges` exchanges
    before it, and what the assistant has already said in the reply's own turn.
    """
    turns: deque[deque[Message]] = deque(maxlen=2 * exchanges + 2)
    for index, message in enumerate(messages):
        if not message.has_text:
            continue
        if not turns or turns[-1][-1].role != message.role:
            turns.append(deque(maxlen=MAX_MESSAGES_A_TURN))
        if message.role == "assistant":
            yield index, Window(tuple(earlier for turn in turns for earlier in turn), message.content, group)
        turns[-1].append(message)


def last_window(context: Sequence[Message], reply: str, exchanges: int, group: str = "") -> Window:
    """The window of a reply that follows `context`."""
    *_, (_, window) = reply_windows([*context, Message("assistant", "reply")], exchanges)
    return Window(window.context, reply, group)


def turn_distances(context: Sequence[Message]) -> list[int]:
    """How many turns before the reply each message stands: 0 is the reply's own turn, 1 the client turn it answers."""
    distances, distance, role = [], 0, "assistant"
    for message in reversed(context):
        distance += message.role != role
        role = message.role
        distances.append(distance)
    return distances[::-1]


def client_turn(window: Window) -> str:
    """The text that the reply answers."""
    pairs = zip(window.context, turn_distances(window.context), strict=True)
    return "\n".join(message.content for message, distance in pairs if distance == 1)
