"""What a language model is to a teacher: requests in, one generation each out."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from enum import StrEnum
from operator import add, sub
from typing import Any, Protocol


class Fault(StrEnum):
    """Why there is no answer. These fixed words become a row's `reason`; a server's own might quote a transcript."""

    CUT_OFF = "the teacher's answer was cut off at the token limit"
    WHITESPACE = "the teacher wrote only whitespace"
    NOT_JSON = "the teacher's answer was not a JSON object"
    INCOMPLETE = "the teacher's answer left out a principle"
    OFF_SCHEMA = "the teacher's answer did not fit the schema"
    COPIED = "the teacher's rationale copied the transcript"
    REFUSED = "the teacher refused to answer"
    FILTERED = "the teacher's content filter blocked the answer"
    EMPTY = "the teacher's server sent no answer"
    REJECTED = "the teacher's server rejected the request"
    UNAVAILABLE = "the teacher's server kept failing or timing out"
    TOO_LONG = "the reply is too long for the teacher, even with its context trimmed"
    NOT_STORED = "no stored rationale was found for this reply"


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Those of `prompt_tokens` that the engine did not have to process again."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*map(sub, astuple(self), astuple(other)))

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens


@dataclass(frozen=True)
class Request:
    instructions: str = field(repr=False)
    question: str = field(repr=False)
    schema: dict[str, Any] = field(repr=False)
    max_tokens: int
    temperature: float = 0

    @property
    def messages(self) -> list[Any]:
        return [{"role": "system", "content": self.instructions}, {"role": "user", "content": self.question}]

    @property
    def prompt_bytes(self) -> int:
        return len((self.instructions + self.question).encode("utf-8", "replace"))

    @property
    def worst_usage(self) -> Usage:
        """English takes over four bytes a token, and few scripts take under three."""
        return Usage(1, self.prompt_bytes // 3, self.max_tokens)


@dataclass(frozen=True)
class Generation:
    text: str = field(default="", repr=False)
    fault: Fault | None = None
    usage: Usage = Usage()


class Engine(Protocol):
    batch_size: int
    """Requests in one call of `generate`."""
    lanes: int
    """Calls of `generate` that may run at once, in threads."""

    def generate(self, requests: Sequence[Request]) -> list[Generation]:
        """Raises only for what ends the job: `CareError` for a user's mistake, `OSError` for an outage."""
