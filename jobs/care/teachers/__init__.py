"""Teachers write a rationale on each principle for a reply: `openai:MODEL`, `vllm:MODEL` or `file:RUN`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from care.teachers.plain import ask_json, rationales_for

__all__ = ["ask_json", "rationales_for"]


def __getattr__(name: str) -> Any:
    # The command line imports this package for its flags, and must not wait for pyarrow.
    if name in __all__:
        from care.teachers import plain

        return getattr(plain, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
