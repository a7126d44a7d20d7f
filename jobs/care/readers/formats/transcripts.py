"""Plain text in which each message starts with its speaker's name and a colon. A file is one conversation."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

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
    r"(?:[\[(](?P<before>\d[^\])]{3,40})[\])] *)?(?P<bold>\*\*)?(?P<name>\w[\w .-]{0,30}?)"
    r"(?: *[\[(](?P<after>\d[^\])]{3,40})[\])])?(?(bold)(?:\*\*:|:\*\*)| ?:)[ \t]*"
)
_TITLE_LINES = 30
_UNKNOWN = (
    "it is not JSON, Parquet, a table with columns for role and text, or a transcript with speakers such as 'user:'; "
    "name other columns or speakers with --map"
)


@dataclass
class _Turn:
    speaker: Speaker
    time: str | None
    lines: list[str] = field(repr=False)


def read_transcript(file: str, chunks: Iterable[bytes], settings: ReadSettings) -> Iterator[Conversation | Rejection]:
    turns = _Turns(settings)
    try:
        try:
            for line in split_lines(chunks, keep_blank=True):
                if line.content is None or line.offset > limits.RECORD_BYTES:
                    raise BadRecord(limits.RECORD_TOO_LARGE) if turns.turns else NotALog(_UNKNOWN)
                if line.number > 10 * limits.CONVERSATION_MESSAGES:
                    raise BadRecord(f"the transcript is over the limit of {line.number - 1:,} lines")
                turns.add(to_text(line.content).rstrip("\r\n"))
        except DamagedFile as damage:
            yield Rejection(file, "end of file", str(damage))
            if not turns.turns:
                return
        yield whole_conversation(Place(file, 0, "").file_name, turns.messages())
    except BadRecord as problem:
        yield Rejection(file, "whole file", str(problem))


class _Turns:
    """Replies quote scripts ("Patient: ..."), so each side keeps the first name that it used, and --map's names."""

    def __init__(self, settings: ReadSettings) -> None:
        self.turns: list[_Turn] = []
        self._settings = settings
        self._names: dict[Speaker, str] = {"ignore": "system"}
        self._unknown: Counter[str] = Counter()
        self._title_lines = 0

    def add(self, line: str) -> None:
        prefix = _PREFIX.match(line)
        if prefix and (speaker := self._speaker(prefix["name"].strip())):
            self.turns.append(_Turn(speaker, prefix["before"] or prefix["after"], [line[prefix.end() :]]))
        elif self.turns:
            self.turns[-1].lines.append(line)
        elif line.strip():
            self._title_lines += 1
            if self._title_lines > _TITLE_LINES:
                raise NotALog(_UNKNOWN)

    def messages(self) -> list[LoggedMessage]:
        sides = {turn.speaker for turn in self.turns} - {"ignore"}
        if not sides:
            raise NotALog(_UNKNOWN)
        if len(sides) == 1 and self._unknown:
            raise BadRecord(unknown_role(self._unknown.most_common(1)[0][0]))
        order = self._settings.date_order
        return [
            LoggedMessage(turn.speaker, within_limit("\n".join(turn.lines).strip()), read_time(turn.time, order))
            for turn in self.turns
            if turn.speaker != "ignore"
        ]

    def _speaker(self, name: str) -> Speaker | None:
        speaker, plain = self._settings.speaker(name), plain_name(name)
        if speaker is None:
            self._unknown[name] += 1
            return None
        first_name = self._names.setdefault(speaker, plain)
        return speaker if plain == first_name or (plain, speaker) in self._settings.roles else None
