"""CARE's commands as Python functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from care_model.errors import CareError

if TYPE_CHECKING:
    from care.commands.audit import audit
    from care.commands.compare import compare
    from care.commands.evaluate import evaluate
    from care.commands.explain import explain
    from care.commands.inspect import inspect
    from care.commands.report import report
    from care.commands.review import review_export, review_import
    from care.commands.submit import submit
    from care.commands.train import train

__all__ = [
    "CareError",
    "audit",
    "compare",
    "evaluate",
    "explain",
    "inspect",
    "report",
    "review_export",
    "review_import",
    "submit",
    "train",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"care.commands.{name.partition('_')[0]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
