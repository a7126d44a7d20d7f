"""Errors that are safe to show."""

import traceback

from care_model.errors import CareError


class Crash(RuntimeError):
    """A fault of ours or of a library, known only by its type and place."""


def without_text(error: Exception) -> Exception:
    if isinstance(error, CareError | Crash):
        return error
    if isinstance(error, OSError):
        return OSError(str(error))
    # Any other message might quote a transcript, so only the place is kept.
    place = "".join(traceback.format_tb(error.__traceback__))
    return Crash(f"Unexpected {type(error).__name__} at:\n{place}")
