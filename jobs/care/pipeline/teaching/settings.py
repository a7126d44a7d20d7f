"""Which replies a live teacher is asked about, and what may be spent on it."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from care.pipeline.teaching.options import TeachingOptions
from care.teachers.engine import Usage
from care.teachers.settings import TeacherSettings
from care_model.errors import CareError
from care_model.prompt import PROMPT_VERSION

TEACHER_SETTINGS = ("teacher", "teacher_arg", "prompt_version")
"""Those of `result_settings` that matter only once a teacher has answered."""

_DEFAULT_SHARE = 0.2


@dataclass(frozen=True)
class Spending:
    """What one call of the command spent on its teacher."""

    usage: Usage
    cost: float | None
    out_of_budget: bool = False


@dataclass(frozen=True)
class TeachingSettings:
    teacher: TeacherSettings
    only_uncertain: bool = False
    share: float | None = None
    count: int | None = None
    reuse: tuple[str, ...] = ()
    token_budget: int | None = None
    input_price: float | None = None
    output_price: float | None = None

    @classmethod
    def parse(cls, teacher: TeacherSettings | None, teach: str, options: TeachingOptions) -> Self | None:
        """`None` for the bank."""
        if teach not in ("all", "uncertain"):
            raise CareError(f"Unknown --teach '{teach}'. Use all or uncertain.")
        given = {f"--{name.replace('_', '-')}": value for name, value in options.items() if value not in (None, (), [])}
        if teacher is None:
            if unused := [*given, *(["--teach uncertain"] if teach == "uncertain" else [])]:
                raise CareError(f"{unused[0]} needs a live teacher. Add --teacher openai:MODEL or vllm:MODEL.")
            return None
        for flag, value in given.items():
            if isinstance(value, int | float) and not 0 <= value < math.inf:
                raise CareError(f"{flag} must be a number, 0 or more.")
            if flag.startswith("--teach-") and teach == "all":
                raise CareError(f"{flag} needs --teach uncertain.")
        share, count, reuse = options.get("teach_share"), options.get("teach_count"), options.get("reuse") or ()
        if share and share > 1:
            raise CareError("--teach-share is a share, from 0 to 1. For a number of replies, use --teach-count.")
        if ("--input-price" in given) != ("--output-price" in given):
            raise CareError("Give both --input-price and --output-price, or neither.")
        return cls(
            teacher,
            only_uncertain=teach == "uncertain",
            share=_DEFAULT_SHARE if teach == "uncertain" and share is None and count is None else share,
            count=count,
            reuse=tuple(map(str, reuse if isinstance(reuse, list | tuple) else [reuse])),
            token_budget=options.get("token_budget"),
            input_price=options.get("input_price"),
            output_price=options.get("output_price"),
        )

    @property
    def result_settings(self) -> dict[str, Any]:
        return {
            "teacher": self.teacher.name,
            "teacher_arg": self.teacher.result_arguments,
            "prompt_version": PROMPT_VERSION,
            "teach": "uncertain" if self.only_uncertain else "all",
            "teach_share": self.share,
            "teach_count": self.count,
        }

    def limit(self, replies: int) -> int:
        """How many of a run's replies may go to the teacher."""
        # As a decimal, because 0.29 * 100 is just under 29 in binary.
        by_share = replies if self.share is None else int(Fraction(str(self.share)) * replies)
        return by_share if self.count is None else min(by_share, self.count)

    def cost(self, usage: Usage) -> float | None:
        if self.input_price is None or self.output_price is None:
            return None
        return (usage.prompt_tokens * self.input_price + usage.output_tokens * self.output_price) / 1e6
