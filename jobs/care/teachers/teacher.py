"""What every teacher does: cases in, one lesson each out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from care.teachers.engine import Fault, Usage
from care_model.records import Exemplar, Window

Lesson = tuple[str, ...] | Fault
"""A rationale for each principle, in the rubric's order, or why there are none."""


@dataclass(frozen=True)
class Case:
    """All that a teacher sees. It has no place for the reply's label."""

    window: Window
    exemplars: Sequence[Exemplar] = field(default=(), repr=False)


class Teacher(Protocol):
    @property
    def usage(self) -> Usage: ...

    def teach(self, cases: Sequence[Case]) -> Iterator[dict[int, Lesson]]:
        """Lessons by row, in waves as they become ready. Rows that a token budget cannot cover are left out."""
