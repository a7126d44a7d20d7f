"""CARE's commands as Python functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from care_model.errors import CareError

if TYPE_CHECKING:
    from care.commands.audit import audit
    from care.commands.report import report

__all__ = ["CareError", "audit", "report"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"care.commands.{name}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
