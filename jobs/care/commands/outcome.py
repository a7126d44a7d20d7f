"""What a command returns: a result for Python callers, which the command line shows."""

from enum import IntEnum
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from rich.console import Console


class ExitCode(IntEnum):
    DONE = 0
    GATE_FAILED = 1
    REFUSED = 2
    INCOMPLETE = 3
    INCONCLUSIVE = 4
    INTERRUPTED = 130


class Outcome(Protocol):
    @property
    def exit_code(self) -> int: ...

    def show(self, console: "Console") -> None: ...
