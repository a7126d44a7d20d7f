"""What every container yields."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Record:
    position: str
    """As a person would look for it: `line 12`, `row 3`."""
    index: int
    """Grows through the file, wherever its slices were cut."""
    value: Any = field(default=None, repr=False)
    problem: str | None = None
    """Why there is no value."""
