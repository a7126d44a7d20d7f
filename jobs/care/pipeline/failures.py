"""Errors that are safe to show."""

import traceback

from care_model.errors import CareError


def without_text(error: Exception) -> Exception:
    if isinstance(error, CareError):
        return error
    if isinstance(error, OSError):
        return OSError(str(error))
    # Any other message might quote a transcript, so only the place is kept.
    place = "".join(traceback.format_tb(error.__traceback__))
    return RuntimeError(f"A worker raised {type(error).__name__} at:\n{place}")
