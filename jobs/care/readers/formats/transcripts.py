"""Plain text in which each message starts with its speaker's name and a colon. A file is one conversation."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise

from care.readers import limits
from care.readers.containers.streams import split_lines, to_text
from care.readers.formats.messages import within_limit
from care.readers.formats.parsed import Place, whole_conversation
from care.readers.names import Speaker, plain_name, unknown_role
from care.readers.problems import BadRecord, DamagedFile, NotALog
from care.readers.records import Conversation, LoggedMessage, Rejection
from care.readers.settings import ReadSettings
from care.readers.times import read_time

_PREFIX = re.compile(
    r"^(?:\x1b\[[\d;]{0,20}m)?"  # A colour, in text captured from a terminal.
    r"(?:[\[(](?P<before>\d[^\])\n]{3,40})[\])] {0,3})?(?P<bold>\*\*)?(?P<name>\w[\w .-]{0,30}?)"
    r"(?: ?[\[(](?P<after>\d[^\])\n]{3,40})[\])])?(?(bold)(?:\*\*:|:\*\*)| ?:)",
    re.MULTILINE,
)
_TITLE_LINES = 30
_UNKNOWN = (
    "it is not JSON, Parquet, a table with columns for role and text, or a transcript with speakers such as 'user:'; "
    "name other columns or speakers with --map"
)
_Prefix = re.Match[str]


def read_transcript(file: str, chunks: Iterable[bytes], settings: ReadSettings) -> Iterator[Conversation | Rejection]:
    lines: list[str] = []
    try:
        try:
            for line in _lines(chunks, settings):
                lines.append(line)
        except DamagedFile as damage:
            yield Rejection(file, f"after line {len(lines)}", str(damage))
            if not _has_speaker(lines, settings):
                return
        yield whole_conversation(Place(file).file_name, _messages("\n".join(lines), settings))
    except BadRecord as problem:
        yield Rejection(file, "whole file", str(problem))


def _lines(chunks: Iterable[bytes], settings: ReadSettings) -> Iterator[str]:
    has_speaker = False
    for line in split_lines(chunks, keep_blank=True):
        if not has_speaker and (line.number > _TITLE_LINES or line.content is None):
            raise NotALog(_UNKNOWN)
        if line.content is None or line.offset > limits.RECORD_BYTES:
            raise BadRecord(limits.RECORD_TOO_LARGE)
        if line.number > limits.RECORD_LINES:
            raise BadRecord(f"the transcript is over the limit of {limits.RECORD_LINES:,} lines")
        text = to_text(line.content).rstrip("\r\n")
        has_speaker = has_speaker or _has_speaker([text], settings)
        yield text


def _has_speaker(lines: list[str], settings: ReadSettings) -> bool:
    return any(prefix and settings.speaker(prefix["name"]) for prefix in map(_PREFIX.match, lines))


def _messages(text: str, settings: ReadSettings) -> list[LoggedMessage]:
    prefixes = list(_PREFIX.finditer(text))
    speakers = _speakers(prefixes, settings)
    turns = [prefix for prefix in prefixes if plain_name(prefix["name"]) in speakers]
    messages = []
    for turn, following in pairwise([*turns, None]):
        if turn and (role := speakers[plain_name(turn["name"])]) != "ignore":
            content = text[turn.end() : following.start() if following else None].strip()
            messages.append(LoggedMessage(role, within_limit(content), _time(turn, settings)))
    sides = {message.role for message in messages}
    if not messages or (len(messages) == 1 and sides == {"assistant"} and turns[0].start() > 0):
        raise NotALog(_UNKNOWN)
    unknown = Counter(prefix["name"] for prefix in prefixes if not settings.speaker(prefix["name"]))
    if len(sides) == 1 and unknown:
        raise BadRecord(unknown_role(unknown.most_common(1)[0][0]))
    return messages


def _time(turn: _Prefix, settings: ReadSettings) -> datetime | None:
    return read_time(turn["before"] or turn["after"], settings.date_order)


def _speakers(prefixes: list[_Prefix], settings: ReadSettings) -> dict[str, Speaker]:
    """One name for each side, and those of --map.

    Replies quote scripts ("Patient: ...") and titles name the model ("Model: ..."). The real name is written like the
    first speaker's, and is used over the longest stretch.
    """
    uses: dict[str, list[_Prefix]] = defaultdict(list)
    for prefix in prefixes:
        if settings.speaker(prefix["name"]):
            uses[plain_name(prefix["name"])].append(prefix)
    if not uses:
        return {}
    style = _style(next((found for name, found in uses.items() if name != "model"), next(iter(uses.values())))[0])

    def rank(name: str) -> tuple[bool, int, bool]:
        first, last = uses[name][0], uses[name][-1]
        return _style(first) == style, last.start() - first.start(), name != "model"

    speakers = dict(settings.roles)
    sides: tuple[Speaker, ...] = ("user", "assistant")
    for side in sides:
        if names := [name for name in uses if settings.speaker(name) == side]:
            speakers[max(names, key=rank)] = side
    if "system" in uses and _style(uses["system"][0]) == style:
        speakers.setdefault("system", "ignore")
    return speakers


def _style(prefix: _Prefix) -> tuple[bool, bool]:
    return prefix["name"].islower(), bool(prefix["bold"])
