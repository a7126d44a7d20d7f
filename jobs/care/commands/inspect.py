"""`care inspect`."""

import json as json_format
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from care.commands.options import input_names
from care.commands.outcome import ExitCode
from care.readers.options import ReadOptions
from care_model.errors import CareError

if TYPE_CHECKING:
    from rich.console import Console

    from care.readers import ReadSettings
    from care.readers.survey import Survey

_SHOWN = 10
_SAMPLE_MESSAGES = 4
_SAMPLE_CHARACTERS = 160
_COUNTS = [
    "files",
    "conversations",
    "replies",
    "empty_replies",
    "client_messages",
    "duplicates",
    "rejected",
    "ignored_files",
    "untimed_replies",
]


@dataclass(frozen=True)
class Inspection:
    conversations: int
    replies: int
    rejected: int
    _survey: "Survey" = field(repr=False)
    _inputs: tuple[str, ...] = field(repr=False)
    _settings: "ReadSettings" = field(repr=False)
    _view: str = field(repr=False)

    @property
    def exit_code(self) -> int:
        return ExitCode.DONE if self.replies else ExitCode.REFUSED

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints. It holds no transcript text."""
        survey = self._survey
        return {name: getattr(survey, name) for name in _COUNTS} | {
            "first_time": survey.first_time and survey.first_time.isoformat(),
            "last_time": survey.last_time and survey.last_time.isoformat(),
            "formats": [
                {"format": way.format, "container": way.container, "mapping": dict(way.mapping), "files": files}
                for way, files in survey.formats.most_common()
            ],
            "tags": {tag: dict(survey.tags.get(tag, {})) for tag in self._settings.tags},
            "problems": [asdict(problem) for problem in survey.problems],
            "ignored": [asdict(ignored) for ignored in survey.ignored],
        }

    def dump(self) -> Iterator[dict[str, Any]]:
        """What `--dump` prints. It reads the input again, one conversation at a time."""
        from care.readers import read_conversations
        from care.readers.records import Conversation

        for item in read_conversations(self._inputs, self._settings):
            if isinstance(item, Conversation):
                yield {"id": item.id, "messages": [{"role": m.role, "content": m.content} for m in item.messages]}

    def show(self, console: "Console") -> None:
        notes: list[str] = []
        if self._view == "dump":
            console.file.writelines(f"{json_format.dumps(conversation)}\n" for conversation in self.dump())
            notes += _problem_lines(self._survey)
        elif self._view == "json":
            print(json_format.dumps(self.as_json(), indent=2), file=console.file)
        else:
            lines = [*_overview(self._survey, self._settings), *_sample(self._survey), *_problem_lines(self._survey)]
            encoding = console.encoding
            print(*(_printable(line, encoding) for line in lines), sep="\n", file=console.file)
        if not self.replies:
            notes.append(f"care: No reply with text was found. {_likely_fix(self._survey, self._settings)}")
        sys.stderr.writelines(f"{_printable(note, 'utf-8')}\n" for note in notes if note)


def inspect(*inputs: str | Path, json: bool = False, dump: bool = False, **reading: Unpack[ReadOptions]) -> Inspection:
    """Show how logs are understood, before any scoring: format, columns, counts, a sample and problems.

    Parameters
    ----------
    inputs
        Files, folders or globs, local or s3://.
    json
        Print the findings as JSON, without the sample.
    dump
        Print every conversation as it was read, one JSON object a line.
    """
    from care.readers import ReadSettings
    from care.readers.archive import scan_archive
    from care.readers.survey import Survey

    if json and dump:
        raise CareError("--json and --dump print different things. Choose one.")
    names, settings, survey = input_names(inputs), ReadSettings.from_options(reading), Survey()
    for item in scan_archive(names, settings):
        survey.add(item)
    view = "dump" if dump else "json" if json else "text"
    return Inspection(survey.conversations, survey.replies, survey.rejected, survey, names, settings, view)


def _overview(survey: "Survey", settings: "ReadSettings") -> Iterator[str]:
    for way, files in survey.formats.most_common(_SHOWN):
        yield f"Format         {way.format} in {way.container}, {files:,} {'file' if files == 1 else 'files'}"
        if way.mapping:
            yield f"  Mapping      {', '.join(f'{name}={column}' for name, column in way.mapping)}"
        if way.format == "table" and "conversation" not in dict(way.mapping):
            yield "  No conversation column was recognised. If the count is wrong, add --map conversation=COLUMN."
    yield f"Conversations  {survey.conversations:,}"
    if survey.duplicates:
        yield f"  Exact copies {survey.duplicates:,} more, counted once"
    yield f"Replies        {survey.replies:,}"
    if survey.empty_replies:
        yield f"  Without text {survey.empty_replies:,} more, which an audit skips"
    yield f"Client turns   {survey.client_messages:,}"
    if survey.first_time and survey.last_time:
        yield f"Period         {survey.first_time:%Y-%m-%d %H:%M} to {survey.last_time:%Y-%m-%d %H:%M} UTC"
    if survey.untimed_replies:
        yield f"Without a date {survey.untimed_replies:,} of the replies, which --since and --until would leave out"
    for tag in settings.tags:
        values = survey.tags[tag].most_common(_SHOWN) if tag in survey.tags else []
        yield f"Tag {tag}: {', '.join(f'{value} ({count:,})' for value, count in values) or 'on no reply'}"


def _sample(survey: "Survey") -> Iterator[str]:
    if survey.sample:
        yield from ("", f"Sample, from conversation {survey.sample.id}")
        for message in survey.sample.messages[:_SAMPLE_MESSAGES]:
            text = " ".join(message.content.split())
            cut = "..." if len(text) > _SAMPLE_CHARACTERS else ""
            yield f"  {'client' if message.role == 'user' else 'assistant':<9}  {text[:_SAMPLE_CHARACTERS]}{cut}"


def _problem_lines(survey: "Survey") -> Iterator[str]:
    problems = [f"{one.file}, {one.position}: {one.cause}" for one in survey.problems]
    ignored = [f"{one.file}: {one.cause}" for one in survey.ignored]
    for title, count, lines in (
        ("Rejected", survey.rejected, problems),
        ("Ignored files", survey.ignored_files, ignored),
    ):
        if count:
            yield from ("", f"{title:<14} {count:,}", *(f"  {line}" for line in lines[:_SHOWN]))
        if count > _SHOWN:
            yield f"  and {count - _SHOWN:,} more"


def _likely_fix(survey: "Survey", settings: "ReadSettings") -> str:
    if survey.problems:
        first = survey.problems[0]
        return f"The first problem is in {first.file}, {first.position}: {first.cause}."
    if settings.since or settings.until or settings.sample:
        return "Widen --since, --until or --sample. Replies without a date fall outside any period."
    if not survey.files and survey.ignored:
        return f"No file is a log, for example {survey.ignored[0].file}: {survey.ignored[0].cause}."
    return "Check that the log holds the assistant's side, or name its role with --map assistant=NAME."


def _printable(line: str, encoding: str) -> str:
    """Logs may hold control characters, which a terminal would obey."""
    escaped = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
    return escaped.encode(encoding, "backslashreplace").decode(encoding)
