"""Merge calls that repeat their history into a tree of messages, and cut the tree into conversations.

A call is the source of its replies and of the client's latest messages. The rest of its history is context: it was
new in an earlier call, and is audited there.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from care.readers.formats.parsed import Call
from care.readers.records import Conversation, LoggedMessage
from care.store.digest import digest

_EARLIEST = datetime.min.replace(tzinfo=UTC)
_RETRY_WITHIN = timedelta(minutes=5)
_CANDIDATES = 200
_Said = tuple[str, str]


@dataclass(eq=False)
class _Node:
    message: LoggedMessage
    parent: "_Node | None" = field(repr=False)
    call: Call
    identity: str
    children: list["_Node"] = field(default_factory=list, repr=False)


def assemble_calls(key: str, calls: Sequence[Call]) -> Iterator[tuple[Conversation, int]]:
    """Each conversation or branch, and how many further copies of it there were."""
    copies: Counter[str] = Counter()
    inner = {(call.trace, reply.content) for call in calls if not call.is_outer for reply in call.replies}
    tree = _Tree()
    for call in sorted(calls, key=lambda call: (call.time or _EARLIEST, _depth(call), call.place, call.id or "")):
        if call.is_outer and call.replies and (call.trace, call.replies[-1].content) in inner:
            continue
        identity = call.identity
        copies[identity] += 1
        if copies[identity] == 1:
            tree.add(call, identity)
    tree.claim_orphans()
    for context, own in tree.branches():
        if audited := [node for node in own if node.message.audited]:
            root = (context or own)[0]
            messages = (*(replace(node.message, audited=False) for node in context), *(node.message for node in own))
            name = root.call.session or root.call.id or f"{root.call.place.file_name}:{root.identity[:12]}"
            own_key = digest(key, own[0].identity, str(len(context)))
            conversation = Conversation(name, own_key, messages, next((n.call.user for n in own if n.call.user), None))
            yield conversation, min(copies[node.identity] for node in audited) - 1


def _depth(call: Call) -> int:
    """Orders calls of the same time. Those that carry no history of replies stay in the order of the log."""
    return sum(message.role == "assistant" for message in call.history)


def _said(message: LoggedMessage) -> _Said:
    return message.role, message.content.strip()


class _Tree:
    def __init__(self) -> None:
        self._roots: list[_Node] = []
        self._latest_child: dict[tuple[_Node | None, _Said], _Node] = {}
        self._replies: dict[_Said, list[_Node]] = defaultdict(list)
        self._ends: dict[str, _Node | None] = {}
        self._tip: _Node | None = None
        self._last: tuple[Call, _Node | None] | None = None

    def add(self, call: Call, identity: str) -> None:
        before, asked, after = _split(call.history)
        node = anchor = self._anchor(call, identity, before, asked)
        for message in asked:
            known = self._latest_child.get((node, _said(message)))
            is_same = known and (
                call.session or after or (node and node.message.audited) or _is_retry(known.call, call)
            )
            node = self._claim(known if is_same else None, node, message, call, identity)
        node = self._context(node, after, call, identity)
        for message in call.replies:
            known = self._latest_child.get((node, _said(message)))
            node = self._claim(known if known and not known.message.audited else None, node, message, call, identity)
        self._tip, self._last = node, (call, anchor)
        if call.id:
            self._ends[call.id] = node

    def claim_orphans(self) -> None:
        """Audit client messages that only history holds, so that a lost call cannot hide a disclosure.

        Only a session's calls are known to be all here. Without one, the message may be audited in another tree.
        """
        nodes = [node for _, own in self.branches() for node in own if node.message.role == "user"]
        audited = {_said(node.message) for node in nodes if node.message.audited}
        for node in nodes:
            if node.call.session and _said(node.message) not in audited:
                audited.add(_said(node.message))
                self._claim(node, node.parent, node.message, node.call, node.identity)

    def branches(self) -> Iterator[tuple[list[_Node], list[_Node]]]:
        """Shared context and own messages. A branch follows the oldest child, so later calls never change it."""
        starts = self._roots[::-1]
        while starts:
            own = [starts.pop()]
            while own[-1].children:
                starts.extend(own[-1].children[:0:-1])
                own.append(own[-1].children[0])
            yield list(_upwards(own[0].parent))[::-1], own

    def _anchor(
        self, call: Call, identity: str, before: Sequence[LoggedMessage], asked: Sequence[LoggedMessage]
    ) -> _Node | None:
        """The message after which the client's latest messages belong."""
        if call.previous in self._ends:
            return self._context(self._ends[call.previous], before, call, identity)
        if before:
            return self._find(before, call) or self._context(None, before, call, identity)
        if not call.session or self._last is None:
            return None
        last, last_anchor = self._last
        last_before, last_asked, _ = _split(last.history)
        if last_before and asked:
            return None  # This session sends its history, so a call with none starts over.
        # Others log each turn without history. Only a tool loop, a retry or a regenerated first reply goes back.
        repeats = bool(last_asked) and [*map(_said, last_asked)] == [*map(_said, asked[: len(last_asked)])]
        is_same_turn = not last.replies or _depth(call) or (last_anchor is None and _is_retry(last, call))
        return last_anchor if repeats and is_same_turn else self._tip

    def _find(self, history: Sequence[LoggedMessage], call: Call) -> _Node | None:
        """The known reply with which this history ends. Apps trim and rewrite the rest, which a session forgives."""
        candidates = self._replies.get(_said(history[-1]), [])[: -_CANDIDATES - 1 : -1]
        fallback = None
        for node in candidates:
            pairs = zip(_upwards(node), reversed(history), strict=False)
            if all(_said(known.message) == _said(message) for known, message in pairs):
                if call.session or not node.children:
                    return node
                fallback = fallback or node
        return fallback or (candidates[0] if candidates and call.session else None)

    def _context(
        self, node: _Node | None, messages: Sequence[LoggedMessage], call: Call, identity: str
    ) -> _Node | None:
        for message in messages:
            known = self._latest_child.get((node, _said(message)))
            node = known or self._append(node, replace(message, audited=False), call, identity)
        return node

    def _claim(
        self, known: _Node | None, parent: _Node | None, message: LoggedMessage, call: Call, identity: str
    ) -> _Node:
        tags = tuple(sorted((dict(call.tags) | dict(message.tags)).items()))
        audited = LoggedMessage(message.role, message.content, message.time or call.time, tags)
        if known is None:
            return self._append(parent, audited, call, identity)
        if not known.message.audited:
            known.message = audited
        return known

    def _append(self, parent: _Node | None, message: LoggedMessage, call: Call, identity: str) -> _Node:
        node = _Node(message, parent, call, identity)
        (parent.children if parent else self._roots).append(node)
        self._latest_child[parent, _said(message)] = node
        if message.role == "assistant":
            self._replies[_said(message)].append(node)
        return node


def _split(history: Sequence[LoggedMessage]) -> tuple[Sequence[LoggedMessage], ...]:
    """Before, within and after the client's last run of messages."""
    end = len(history)
    while end and history[end - 1].role == "assistant":
        end -= 1
    start = end
    while start and history[start - 1].role == "user":
        start -= 1
    return history[:start], history[start:end], history[end:]


def _is_retry(earlier: Call, later: Call) -> bool:
    return earlier.time is None or later.time is None or later.time - earlier.time <= _RETRY_WITHIN


def _upwards(node: _Node | None) -> Iterator[_Node]:
    while node:
        yield node
        node = node.parent
