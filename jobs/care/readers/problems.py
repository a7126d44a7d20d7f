"""What can go wrong while reading. No message here quotes a transcript."""


class BadRecord(Exception):
    """One record cannot be read."""


class DamagedFile(Exception):
    """The rest of the file cannot be read."""


class NotALog(Exception):
    """The file holds something else."""


class StorageError(OSError):
    """The disk or the object store failed. Decoders raise plain OSError for damaged content too."""
