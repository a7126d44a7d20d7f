"""Logs to conversations, or to rejections that say where and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from care.readers.archive import read_conversations
    from care.readers.assembly.merge import Assembled, assemble
    from care.readers.discovery import Discovery, discover
    from care.readers.settings import ReadSettings
    from care.readers.slicing import read_slice, slices

__all__ = [
    "Assembled",
    "Discovery",
    "ReadSettings",
    "assemble",
    "discover",
    "read_conversations",
    "read_slice",
    "slices",
]
_MODULES = ("settings", "slicing", "discovery", "assembly.merge", "archive")


def __getattr__(name: str) -> Any:
    # `care --help` imports this package for its options, and must not wait for pyarrow.
    if name in __all__:
        modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
