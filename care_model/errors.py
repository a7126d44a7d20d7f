"""The error for whatever a user can put right."""


class CareError(ValueError):
    """Wrong usage or refused input. The message names the cause and the fix, and never quotes a transcript."""
