"""What can go wrong while reading. No message here quotes a transcript."""

MISSING_BODY = "copy it into data/ beside this log"
"""Ends the one cause of rejection that can go away while the log stays the same."""


class BadRecord(Exception):
    """One record cannot be read."""


class DamagedFile(Exception):
    """The rest of the file cannot be read."""


class NotALog(Exception):
    """The file holds something else."""


class StorageError(OSError):
    """The disk or the object store failed. Decoders raise plain OSError for damaged content too."""
