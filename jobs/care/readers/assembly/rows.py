"""Put together the rows that share a conversation id."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby, pairwise

from care.readers.formats.parsed import Row
from care.readers.records import Conversation
from care.store.digest import digest

_EARLIEST = datetime.min.replace(tzinfo=UTC)
_Identity = tuple[object, str, str, int]


def assemble_rows(name: str, rows: Sequence[Row]) -> Iterator[tuple[Conversation, int]]:
    """Each conversation with this id, and how many further copies of it there were."""
    openings: Counter[str] = Counter()
    for own_rows in _by_user(sorted(rows, key=lambda row: row.place)):
        for thread in _threads(own_rows):
            ordered = in_order(list(thread.rows.values()))
            opening = digest(name, ordered[0].message.role, ordered[0].message.content)
            openings[opening] += 1
            user = next((row.user for row in ordered if row.user and row.message.role == "user"), None)
            messages = tuple(row.message for row in ordered)
            key = digest("rows", opening, str(openings[opening]))
            yield Conversation(name, key, messages, user), min(thread.copies.values()) - 1


def in_order(rows: Sequence[Row]) -> list[Row]:
    """By the order column, the time, then file and position. A row with no time stays after the one before it."""
    numbered = all(row.order is not None for row in rows)
    keyed, time = [], _EARLIEST
    for row in sorted(rows, key=lambda row: row.place):
        time = row.message.time or time
        keyed.append(((row.order if numbered else 0, time), row))
    return [row for _, row in sorted(keyed, key=lambda pair: pair[0])]


class _Thread:
    """One conversation, gathered from runs of rows that may repeat each other."""

    def __init__(self) -> None:
        self.rows: dict[_Identity, Row] = {}
        self.copies: Counter[_Identity] = Counter()

    def add(self, run: dict[_Identity, Row]) -> None:
        self.copies.update(run.keys())
        for identity, row in run.items():
            self.rows.setdefault(identity, row)


def _by_user(rows: list[Row]) -> list[list[Row]]:
    """Split only if the user column names the client on the assistant's rows too."""
    clients = {row.user for row in rows if row.message.role == "user"}
    if None in clients or any(row.user not in clients for row in rows):
        return [rows]
    groups = defaultdict(list)
    for row in rows:
        groups[row.user].append(row)
    return list(groups.values())


def _threads(rows: list[Row]) -> list[_Thread]:
    files = [list(group) for _, group in groupby(rows, key=lambda row: row.place.file)]
    if all(row.order is not None for row in rows):
        return _numbered_threads([run for file in files for run in _numbered_runs(file)])
    thread = _Thread()
    if any(row.message.time for row in rows):
        for run in (run for file in files for run in _repeats(file)):
            thread.add(_identify(run, [row.message.time for row in run]))
        return [thread]
    # With no order and no time, a file continues the conversation unless it starts the way an earlier one did.
    first_with_opening: dict[tuple[tuple[str, str], ...], int] = {}
    said = [[(row.message.role, row.message.content) for row in file] for file in files]
    all_alike = all(each == said[0] for each in said)
    for at, file in enumerate(files):
        earlier = first_with_opening.setdefault(tuple(said[at][:2]), at)
        shared = min(len(said[earlier]), len(file))
        is_copy = all_alike or (shared > 1 and said[earlier][:shared] == said[at][:shared])
        thread.add(_identify(file, [earlier if is_copy else at] * len(file)))
    return [thread]


def _identify(run: list[Row], marks: Sequence[object]) -> dict[_Identity, Row]:
    """Saying the same thing twice is not a copy, so occurrences within a run are numbered."""
    seen: Counter[tuple[object, str, str]] = Counter()
    identified: dict[_Identity, Row] = {}
    for row, mark in zip(run, marks, strict=True):
        said = (mark, row.message.role, row.message.content)
        seen[said] += 1
        identified[(*said, seen[said])] = row
    return identified


def _repeats(file: list[Row]) -> list[list[Row]]:
    """Cut where the rows start over with their first message and time, as after an export was appended twice."""
    runs = [[file[0]]]
    for previous, row in pairwise(file):
        if row.message == file[0].message and previous.message.time != row.message.time:
            runs.append([])
        runs[-1].append(row)
    return runs


def _numbered_runs(file: list[Row]) -> Iterator[dict[_Identity, Row]]:
    """Cut where the numbering starts over."""
    if all(row.message.time for row in file):
        file = sorted(file, key=lambda row: row.message.time or _EARLIEST)
    runs: list[list[Row]] = [[]]
    slots: set[tuple[float | None, str]] = set()
    for row in file:
        run, slot = runs[-1], (row.order, row.message.role)
        if run and row.order != run[-1].order and (slot in slots or (row.order == run[0].order and len(run) > 1)):
            runs.append([])
            slots = set()
        runs[-1].append(row)
        slots.add(slot)
    for run in runs:
        copies = Counter((row.order, row.message) for row in run)
        distinct = list({(row.order, row.message): row for row in reversed(run)}.values())[::-1]
        for _ in range(min(copies.values())):
            yield _identify(distinct, [row.order for row in distinct])


def _numbered_threads(runs: list[dict[_Identity, Row]]) -> list[_Thread]:
    threads: list[_Thread] = []
    by_content: dict[frozenset[_Identity], _Thread] = {}
    for run in runs:
        # Only the latest few are tried, so that one id on thousands of conversations takes linear time.
        fitting = [thread for thread in threads[:-9:-1] if not _conflict(thread.rows, run)]
        best = max(fitting, key=lambda thread: len(thread.rows.keys() & run.keys()), default=None)
        thread = by_content.setdefault(frozenset(run), by_content.get(frozenset(run)) or best or _Thread())
        if not thread.rows:
            threads.append(thread)
        thread.add(run)
    return threads


def _conflict(known: dict[_Identity, Row], run: dict[_Identity, Row]) -> bool:
    """Whether the two give different messages the same number."""
    common = known.keys() & run.keys()
    slots, new_slots = ({identity[:2] for identity in rows} for rows in (known, run))
    if (slots & new_slots) - {identity[:2] for identity in common}:
        return True
    # A client's message and its reply may share a number, but not in two runs that each count every message.
    numbers, new_numbers = ({order for order, _ in each} for each in (slots, new_slots))
    return not common and len(numbers & new_numbers) > 1 and _counts_messages(known) and _counts_messages(run)


def _counts_messages(run: dict[_Identity, Row]) -> bool:
    orders = [row.order or 0 for row in run.values()]
    has_both_sides = len({row.message.role for row in run.values()}) > 1
    return has_both_sides and all(later - earlier == 1 for earlier, later in pairwise(orders))
