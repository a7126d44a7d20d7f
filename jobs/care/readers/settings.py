"""The reading flags, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, Self, cast, get_args

from care.readers.names import FIELD_NAMES, SPEAKERS, Field, Speaker, plain_name
from care.readers.options import ReadOptions
from care.readers.times import DateOrder, read_time
from care_model.errors import CareError

FORMAT_NAMES = ("chat", "table", "transcript", "gateway", "litellm", "bedrock", "otel", "langfuse", "chatgpt", "claude")
_ROLE_FIELDS: dict[str, Speaker] = {"client": "user", "assistant": "assistant", "ignore": "ignore"}
_TEXT_FIELDS: tuple[Field, ...] = ("text", "messages", "request", "response")


@dataclass(frozen=True)
class ReadSettings:
    format: str | None = None
    columns: tuple[tuple[Field, str], ...] = ()
    roles: tuple[tuple[str, Speaker], ...] = ()
    tags: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    """Inclusive."""
    sample: float | None = None
    seed: int = 0
    date_order: DateOrder | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMAT_NAMES):
            raise CareError(f"--format {self.format} is unknown. Leave it out, or choose {', '.join(FORMAT_NAMES)}.")
        if self.date_order not in (None, *get_args(DateOrder)):
            raise CareError(f"--date-order {self.date_order} is unknown. Choose dmy or mdy.")
        if self.sample is not None and not (isinstance(self.sample, int | float) and 0 < self.sample <= 1):
            raise CareError(f"--sample {self.sample} is not a share. Give a number above 0 and up to 1, such as 0.1.")
        if not isinstance(self.seed, int):
            raise CareError(f"--seed {self.seed} is not a whole number.")
        if self.since and self.until and self.since > self.until:
            raise CareError("--since is later than --until. Swap them.")
        holds_text = {name for field in _TEXT_FIELDS for name in FIELD_NAMES[field]} - {*FIELD_NAMES["conversation"]}
        holds_text |= {plain_name(column) for field, column in self.columns if field in _TEXT_FIELDS}
        holds_text |= {"input", "output", "inputtext", "outputtext"}
        for tag in self.tags:
            if not plain_name(tag) or holds_text & {plain_name(tag), plain_name(tag.rpartition(".")[2])}:
                raise CareError(f"--tag '{tag}' is empty or holds transcript text. Name a field such as bot_version.")

    @classmethod
    def from_options(cls, options: ReadOptions) -> Self:
        if unknown := sorted(options.keys() - ReadOptions.__annotations__.keys()):
            raise CareError(f"Unknown option '{unknown[0]}'. Reading takes {', '.join(ReadOptions.__annotations__)}.")
        columns, roles = _mappings(_items(options.get("map")))
        return cls(
            format=options.get("format"),
            columns=tuple(sorted(columns.items())),
            roles=tuple(sorted(roles.items())),
            tags=tuple(sorted(set(_items(options.get("tag"))))),
            since=_bound("--since", options.get("since"), time.min),
            until=_bound("--until", options.get("until"), time.max),
            sample=options.get("sample"),
            seed=options.get("seed") or 0,
            date_order=cast(DateOrder | None, options.get("date_order")),
        )

    def as_json(self) -> dict[str, Any]:
        role_fields = {speaker: field for field, speaker in _ROLE_FIELDS.items()}
        pairs = [*self.columns, *((role_fields[speaker], name) for name, speaker in self.roles)]
        sampled = self.sample is not None and self.sample < 1
        return {
            "format": self.format,
            "map": sorted(f"{field}={name}" for field, name in pairs),
            "tag": list(self.tags),
            "since": self.since and self.since.isoformat(),
            "until": self.until and self.until.isoformat(),
            "sample": self.sample if sampled else None,
            "seed": self.seed if sampled else 0,
            "date_order": self.date_order,
        }

    def speaker(self, name: str) -> Speaker | None:
        plain = plain_name(name)
        for mapped, speaker in self.roles:
            if mapped == plain:
                return speaker
        return SPEAKERS.get(plain)


def _items(given: Sequence[str] | None) -> list[str]:
    return [str(item).strip() for item in ([given] if isinstance(given, str) else given or ())]


def _mappings(items: list[str]) -> tuple[dict[Field, str], dict[str, Speaker]]:
    columns: dict[Field, str] = {}
    roles: dict[str, Speaker] = {}
    for item in items:
        field, _, name = (part.strip() for part in item.partition("="))
        if not plain_name(name):
            raise CareError(f"--map {item} needs the form FIELD=COLUMN, such as --map text=Said.")
        if speaker := _ROLE_FIELDS.get(plain_name(field)):
            agrees = roles.setdefault(plain_name(name), speaker) == speaker
        else:
            agrees = columns.setdefault(_field(field), name) == name
        if not agrees:
            raise CareError(f"--map {item} contradicts an earlier --map. Keep one of them.")
    return columns, roles


def _field(name: str) -> Field:
    plain = "conversation" if plain_name(name) == "id" else plain_name(name)
    for field, usual in FIELD_NAMES.items():
        if plain in usual:
            return field
    raise CareError(f"--map has no field '{name}'. Choose {', '.join([*FIELD_NAMES, *_ROLE_FIELDS])}.")


def _bound(flag: str, given: str | None, time_of_day: time) -> datetime | None:
    if given is None:
        return None
    try:
        return datetime.combine(date.fromisoformat(str(given)), time_of_day, UTC)
    except ValueError:
        pass
    try:
        return read_time(datetime.fromisoformat(str(given)))
    except ValueError:
        raise CareError(f"{flag} {given} is not a date. Write 2026-11-30 or 2026-11-30T18:00:00Z.") from None
