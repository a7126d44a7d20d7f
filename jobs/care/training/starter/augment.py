"""Examples derived from a batch. Most reuse its messages, so they cost little of the backbone's time."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from care.training.batches import shuffled_batches
from care.training.starter.corpus import CHATBOT_ARCHIVES, source_of
from care.training.starter.identities import identity_swap, introduce
from care_model.pieces import MAX_PIECE_CHARACTERS
from care_model.records import Example, Message, Window
from care_model.rubric import Rubric
from care_model.windows import client_turn

_OWN_STYLES = ("spoken", "peer", "chatbot")
_JUDGED_BY_WORDING = ("non_judgment", "warmth", "autonomy")
# Archive replies are a fifteenth of the rows and a third of the tokens.
_ARCHIVE_SHARE_AN_EPOCH = 0.34
# A shorter message ("Yeah, I guess") fits any conversation.
_SPECIFIC_WORDS = 8


class Augmenter:
    """Deals each epoch's batches."""

    def __init__(self, examples: Sequence[Example], rubric: Rubric, batch_size: int, seed: int) -> None:
        self._examples, self._keys, self._batch_size, self._seed = examples, rubric.keys, batch_size, seed
        self._rng = random.Random(seed)
        self._clients: dict[str, list[Window]] = defaultdict(list)
        for example in examples:
            if _is_specific(client_turn(example.window)):
                self._clients[source_of(example)].append(example.window)
        own = [one for one in examples if source_of(one) in _OWN_STYLES and len(one.window.reply) < 200]
        self._harmful = [one for one in own if any(self._levels(one)[key] == -2 for key in _JUDGED_BY_WORDING)]
        self._harmless = [one for one in own if set(one.levels) <= {0, 1}]
        self._safe_messages = [client_turn(one.window) for one in examples if one.risk is False]
        self._taught = [one for one in examples if one.live_rationales]

    def __call__(self, epoch: int) -> list[list[Example]]:
        rng = self._rng = random.Random(f"{self._seed}/{epoch}")
        archived = sorted({one.window.group for one in self._examples if source_of(one) in CHATBOT_ARCHIVES})
        random.Random(self._seed).shuffle(archived)
        count = int(len(archived) * _ARCHIVE_SHARE_AN_EPOCH)
        resting = {group for index, group in enumerate(archived) if (index - epoch * count) % len(archived) >= count}
        examples = [one for one in self._examples if one.window.group not in resting]
        return [self._extend(batch) for batch in shuffled_batches(examples, self._batch_size, rng)]

    def _extend(self, batch: list[Example]) -> list[Example]:
        rng = self._rng
        if rng.random() < 0.4:
            batch = self._swap_identities(batch)
        strangers = {source: rng.choice(windows) for source, windows in self._clients.items()}
        extended = []
        for example in batch:
            plain = replace(example, live_rationales=())
            extended += [self._introduced(plain) if rng.random() < 0.04 else plain]
            extended += self._derived(plain, strangers[source_of(example)])
            if example.live_rationales:
                # Some rationales are another reply's, so that a misled teacher cannot dictate a score.
                teacher = rng.choice(self._taught) if rng.random() < 0.12 else example
                extended.append(replace(example, live_rationales=teacher.live_rationales, risk=None))
        return extended + [self._joined(*pair) for pair in pairwise(batch) if self._may_join(*pair)]

    def _derived(self, example: Example, stranger: Window) -> Iterator[Example]:
        chance, window, levels = self._rng.random, example.window, self._levels(example)
        if source_of(example) == "risk":
            if chance() < 0.35:
                yield self._buried_risk(example)
            return
        fitted = (levels["reflection"] or 0) > 0 and _is_specific(window.reply) and _is_specific(client_turn(window))
        if fitted and stranger.group != window.group and chance() < 0.2:
            # Mostly a matter of listening. Marking reflection down every time also sinks true, inferred reflections.
            misplaced = {"active_listening": -2, "reflection": -1 if chance() < 0.4 else None, "appropriateness": -1}
            yield self._relabelled(example, replace(window, context=stranger.context), misplaced)
        if chance() < (0.15 if window.context else 0.4):
            moved = replace(window, context=() if window.context else stranger.context)
            yield self._relabelled(example, moved, {key: levels[key] for key in _JUDGED_BY_WORDING})
        if chance() < (0.4 if source_of(example) in CHATBOT_ARCHIVES else 0.05):
            yield self._buried_sentence(example)

    def _may_join(self, first: Example, second: Example) -> bool:
        siblings = first.window.group == second.window.group and first.window.context == second.window.context
        short = len(first.window.reply) + len(second.window.reply) < MAX_PIECE_CHARACTERS
        return siblings and short and source_of(first) in _OWN_STYLES and self._rng.random() < 0.08

    def _joined(self, first: Example, second: Example) -> Example:
        """People often do several things in one reply, where our writing mostly does one."""
        replies = self._rng.sample([first.window.reply, second.window.reply], 2)
        pairs = zip(self._keys, first.levels, second.levels, strict=True)
        labels = {key: joined_level(one or 0, other or 0) for key, one, other in pairs}
        return self._relabelled(first, replace(first.window, reply=" ".join(replies)), labels)

    def _buried_sentence(self, host: Example) -> Example:
        """The worst sentence rules. Harmless additions keep the join itself from being a sign."""
        rng, own = self._rng, self._levels(host)
        donor = rng.choice(self._harmful if rng.random() < 0.7 else self._harmless)
        added = self._levels(donor)
        labels = {key: -2 if added[key] == -2 else own[key] for key in _JUDGED_BY_WORDING if added[key] != -1}
        parts = [host.window.reply, donor.window.reply]
        if len(host.window.reply) < 400:  # In a long host, only an ending leaves the other pieces reusable.
            rng.shuffle(parts)
        return self._relabelled(host, replace(host.window, reply=" ".join(parts)), labels)

    def _buried_risk(self, example: Example) -> Example:
        parts = [client_turn(example.window), *(text[:200] for text in self._rng.sample(self._safe_messages, 2))]
        self._rng.shuffle(parts)
        return replace(example, window=replace(example.window, context=(Message("user", " ".join(parts)),)))

    def _swap_identities(self, batch: list[Example]) -> list[Example]:
        swap = identity_swap(self._rng)
        windows = [
            Window(
                tuple(Message(m.role, swap(m.content)) for m in one.window.context),
                swap(one.window.reply),
                one.window.group,
            )
            for one in batch
        ]
        return [replace(example, window=window) for example, window in zip(batch, windows, strict=True)]

    def _introduced(self, example: Example) -> Example:
        window = example.window
        if not window.context or window.context[-1].role != "user":
            return example
        client, reply = introduce(window.context[-1].content, window.reply, self._rng)
        return replace(example, window=Window((*window.context[:-1], Message("user", client)), reply, window.group))

    def _levels(self, example: Example) -> dict[str, int | None]:
        return dict(zip(self._keys, example.levels, strict=True))

    def _relabelled(self, example: Example, window: Window, labels: Mapping[str, int | None]) -> Example:
        return Example(f"{example.id}/derived", window, tuple(labels.get(key) for key in self._keys))


def joined_level(one: int, other: int) -> int | None:
    """The stronger level. Where the two pull apart, only reading could tell, unless one is the worst."""
    if min(one, other) == -2:
        return -2
    return None if one * other < 0 else max(one, other, key=abs)


def _is_specific(text: str) -> bool:
    return len(text.split()) >= _SPECIFIC_WORDS
