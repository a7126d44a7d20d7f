"""Arguments that commands share: input names, and groups of flags, each a TypedDict."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from docstring_parser import parse_from_object

T = TypeVar("T", bound=type)


def input_names(inputs: Sequence[object]) -> tuple[str, ...]:
    """Python callers may also give paths, or one list."""
    return tuple(str(name) for one in inputs for name in (one if isinstance(one, list | tuple) else [one]))


def with_help_of(*groups: type) -> Callable[[T], T]:
    """A TypedDict forgets its bases, so the command line would not find the help of inherited flags."""

    def describe(joined: T) -> T:
        flags = (flag for group in groups for flag in parse_from_object(group).params)
        joined.__doc__ = "Flags.\n\nParameters\n----------\n" + "".join(
            f"{flag.arg_name}\n    {flag.description}\n" for flag in flags
        )
        return joined

    return describe


def take_options(group: type, options: Any) -> Any:
    """Remove from `options`, and return, those that belong to `group`."""
    return {name: options.pop(name) for name in group.__annotations__ if name in options}
