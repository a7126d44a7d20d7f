"""Pack the rows and calls of one slice into fragments."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from care.readers import limits
from care.readers.assembly.rows import in_order
from care.readers.formats.parsed import Call, Row, whole_conversation
from care.readers.records import Conversation, Fragment, LoggedMessage, Rejection
from care.store.digest import digest

_FRAGMENT_ROWS = 1_000
_FRAGMENT_CHARACTERS = 1_000_000
_HISTORY_DISCOUNT = 32
_REMEMBERED_CALLS = 100_000
_NO_ID = (
    "with no conversation column the file is one conversation, and it is over the limit of "
    f"{limits.CONVERSATION_MESSAGES:,} messages or {limits.RECORD_BYTES // limits.MIB} MiB; "
    "add --map conversation=COLUMN"
)


class RowPacker:
    """Rows without a conversation are held back, until the `id` column proves to be one or the file ends."""

    def __init__(self) -> None:
        self._run: list[Row] = []
        self._run_name = ""
        self._run_characters = 0
        self._held: list[Row] = []
        self._held_characters = 0
        self._first_by_id: dict[str, LoggedMessage] = {}
        self._ids_repeat = self._overflowed = False

    def add(self, row: Row) -> Iterator[Fragment | Rejection]:
        if name := row.conversation or (row.row_id if self._ids_repeat else None):
            yield from self._extend(name, row)
        elif self._overflowed:
            yield Rejection(row.place.file, row.place.position, _NO_ID)
        else:
            yield from self._hold(row)

    def finish(self) -> Iterator[Fragment | Conversation]:
        if self._held and all(row.user for row in self._held) and self._users_hold_both_sides():
            for row in self._held:
                yield from self._extend(str(row.user), row)
        elif self._held:
            messages = [row.message for row in in_order(self._held)]
            yield whole_conversation(self._held[0].place.file_name, messages)
        yield from self._flush()

    def _users_hold_both_sides(self) -> bool:
        clients = {row.user for row in self._held if row.message.role == "user"}
        return all(row.user in clients for row in self._held)

    def _hold(self, row: Row) -> Iterator[Fragment | Rejection]:
        self._held.append(row)
        self._held_characters += len(row.message.content)
        if row.row_id and not self._ids_repeat and self._first_by_id.setdefault(row.row_id, row.message) != row.message:
            self._ids_repeat = True
        elif len(self._held) > limits.CONVERSATION_MESSAGES or self._held_characters > limits.RECORD_BYTES:
            self._overflowed = True
        else:
            return
        held, self._held, self._held_characters = self._held, [], 0
        for earlier in held:
            yield from self.add(earlier)

    def _extend(self, name: str, row: Row) -> Iterator[Fragment]:
        if name != self._run_name or len(self._run) >= _FRAGMENT_ROWS or self._run_characters >= _FRAGMENT_CHARACTERS:
            yield from self._flush()
        self._run.append(row)
        self._run_name = name
        self._run_characters += len(row.message.content)

    def _flush(self) -> Iterator[Fragment]:
        rows, name, characters = self._run, self._run_name, self._run_characters
        self._run, self._run_characters = [], 0
        if rows:
            details = [(row.order, row.user, row.place.ordinal, row.place.parts) for row in rows]
            state = _state([name, ascii(rows[0].place.file_name), details], [row.message for row in rows])
            replies = sum(row.message.role == "assistant" for row in rows)
            yield Fragment(digest("rows", name), state, replies, characters, len(rows), (name, tuple(rows)))


class CallPacker:
    """Calls belong together by their session or, lacking one, by their user and the client's first message."""

    def __init__(self) -> None:
        self._keys: OrderedDict[str, str] = OrderedDict()

    def fragment(self, call: Call) -> Fragment:
        key = self._key(call) or digest("call", call.identity)
        if call.id and not call.session:
            self._keys[call.id] = key
            if len(self._keys) > _REMEMBERED_CALLS:
                self._keys.popitem(last=False)
        messages = (*call.history, *call.replies)
        origin = [call.id, call.session, call.user, call.previous, call.trace, ascii(call.place.file_name)]
        state = _state([origin, call.time, call.tags, call.is_outer, len(call.replies)], messages)
        # Repeated history is not scored again, but it does take memory until it is merged.
        new, whole = (sum(len(one.content) for one in part) for part in (messages[len(call.history[:-1]) :], messages))
        characters = max(new, whole // _HISTORY_DISCOUNT)
        return Fragment(key, state, len(call.replies), characters, 1, call)

    def _key(self, call: Call) -> str | None:
        if call.session:
            return digest("session", call.session)
        if call.previous:
            return self._keys.get(call.previous) or digest("continues", call.previous)
        opening = next((message.content.strip() for message in call.history if message.role == "user"), None)
        return None if opening is None else digest("opening", call.user or "", opening)


def _state(details: list[Any], messages: Sequence[LoggedMessage]) -> str:
    said = [(message.role, message.content, message.time, message.tags) for message in messages]
    return digest(msgspec.msgpack.encode([details, said]))
