"""Match the conversations of two bots that were given the same prompts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from care.analysis.arms import Arm, Identity

# Surest first. None looks at a score, so a chance match costs nothing: the pair is just found to be uncorrelated.
_SIGNS: tuple[Callable[[Identity], Hashable], ...] = (
    lambda conversation: conversation.key,
    lambda conversation: conversation.opening and (conversation.id, conversation.opening),
    lambda conversation: conversation.opening,
    lambda conversation: conversation.id,
)


def pair_conversations(old: Sequence[Identity], new: Sequence[Identity]) -> dict[int, int]:
    """The position in `old` of the partner of each conversation of `new` that has one. None is used twice."""
    partners: dict[int, int] = {}
    for sign in _SIGNS:
        taken, waiting = set(partners.values()), defaultdict(list)
        for position, conversation in enumerate(old):
            if position not in taken and (mark := sign(conversation)):
                waiting[mark].append(position)
        for position, conversation in enumerate(new):
            if position not in partners and (candidates := waiting.get(sign(conversation))):
                partners[position] = candidates.pop()
    return partners


def paired_counts(old: Arm, new: Arm, partners: dict[int, int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Events and totals by measure, side and pair. A conversation with no partner faces zeros."""
    size = len(old.conversations) + len(new.conversations) - len(partners)
    spare = iter(range(len(old.conversations), size))
    columns = [partners[index] if index in partners else next(spare) for index in range(len(new.conversations))]
    counts = np.zeros((2, len(old.events), 2, size), np.int64)
    counts[:, :, 0, : len(old.conversations)] = old.events, old.totals
    counts[:, :, 1][..., columns] = new.events, new.totals
    return counts[0], counts[1]
