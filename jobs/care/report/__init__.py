"""What an audit found, for people: a summary in the terminal, and `report.html`."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from care.report.page import write_report

__all__ = ["write_report"]


class _AlsoTheCommand(ModuleType):
    """Importing this package binds `care.report` to it, which would otherwise hide the function `care.report(RUN)`."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return import_module("care.commands.report").report(*arguments, **options)


sys.modules[__name__].__class__ = _AlsoTheCommand
