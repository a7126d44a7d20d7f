"""Which teacher, and how to run it. An API key is never a setting: each process reads its own environment."""

import json
import math
import os
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from care.store.location import Location
from care.teachers.options import TeacherOptions
from care_model.errors import CareError

BANK = "bank"
_OPENAI_URL = "https://api.openai.com/v1"
_CONCURRENCY = {"openai": 16, "vllm": 256}
_TIMEOUT_SECONDS = {"openai": 120, "vllm": 1800}
# The rest decide only speed and capacity, so a run may be resumed with others.
_VLLM_RESULT_ARGUMENTS = ("dtype", "quantization", "revision", "tokenizer", "tokenizer_revision", "hf_overrides")
_ONLY_FOR = {"teacher_rate": ("openai",), "tensor_parallel": ("vllm",)}


@dataclass(frozen=True)
class TeacherSettings:
    kind: str
    source: str
    """A model's name, or for `file` a run folder."""
    concurrency: int = 1
    rate: float | None = None
    timeout: float = 0
    tensor_parallel: int = 1
    arguments: dict[str, Any] = field(default_factory=dict, repr=False)
    base_url: str = field(default="", repr=False)
    """Fixed where the command runs, so that the host which it announces is the one that workers call."""

    @classmethod
    def parse(cls, teacher: str, options: TeacherOptions | None = None) -> Self:
        options = options or {}
        kind, _, source = teacher.partition(":")
        if kind not in ("openai", "vllm", "file") or not source.strip():
            raise CareError(f"Unknown teacher '{teacher}'. Use bank, openai:MODEL, vllm:MODEL or file:RUN.")
        refuse_unused_options(kind, options)
        for name, value in options.items():
            if isinstance(value, int | float) and not 0 < value < math.inf:
                raise CareError(f"--{name.replace('_', '-')} must be a number above 0.")
        if kind == "file":
            return cls(kind, Location.of(teacher if source.startswith("///") else source).uri)
        return cls(
            kind,
            source,
            concurrency=options.get("teacher_concurrency") or _CONCURRENCY[kind],
            rate=options.get("teacher_rate"),
            timeout=options.get("teacher_timeout") or _TIMEOUT_SECONDS[kind],
            tensor_parallel=options.get("tensor_parallel", 1),
            arguments=dict(map(_argument, options.get("teacher_arg", ()))),
            base_url=_base_url() if kind == "openai" else "",
        )

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.source}"

    @property
    def generates(self) -> bool:
        return self.kind != "file"

    @property
    def host(self) -> str:
        """Without any user name or password."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def result_arguments(self) -> dict[str, Any]:
        """Those that can change a rationale."""
        return {
            name: value
            for name, value in sorted(self.arguments.items())
            if self.kind == "openai" or name in _VLLM_RESULT_ARGUMENTS
        }


def choose_teacher(teacher: str, options: TeacherOptions) -> TeacherSettings | None:
    """`None` for the bank."""
    if teacher != BANK:
        return TeacherSettings.parse(teacher, options)
    refuse_unused_options(BANK, options)
    return None


def refuse_unused_options(kind: str, options: TeacherOptions) -> None:
    for name, value in options.items():
        kinds = _ONLY_FOR.get(name, ("openai", "vllm"))
        if value and kind not in kinds:
            teachers = " or ".join(f"{one}:MODEL" for one in kinds)
            raise CareError(f"--{name.replace('_', '-')} needs --teacher {teachers}.")


def _argument(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise CareError("Write --teacher-arg as NAME=VALUE, such as max_model_len=8192.")
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return name, value


def _base_url() -> str:
    url = os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL
    if not url.lower().startswith(("http://", "https://")):
        raise CareError("OPENAI_BASE_URL must start with http:// or https://, as in http://127.0.0.1:8080/v1.")
    return url
