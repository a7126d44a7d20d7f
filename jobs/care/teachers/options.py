"""The flags that every command which calls a teacher shares."""

from collections.abc import Sequence
from typing import TypedDict


class TeacherOptions(TypedDict, total=False):
    teacher_concurrency: int | None
    """Replies in progress at once: for the whole job with openai (16), for each engine with vllm (256)."""
    teacher_rate: float | None
    """Requests a minute to an openai teacher, for the whole job."""
    teacher_timeout: float | None
    """Seconds to wait for one openai request (120) or one vllm batch (1800)."""
    teacher_arg: Sequence[str]
    """NAME=VALUE: a field of the openai request, or an argument of vllm.LLM. May be repeated."""
    tensor_parallel: int
    """GPUs for each vllm engine."""
