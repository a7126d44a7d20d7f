"""Stop glibc from handing every batch's activations back to the system, only to fault them in again."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From malloc.h.


def keep_freed_memory() -> None:
    """It holds for the whole process, so audits and training call it, and `Scorer` does not."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 256 << 20)
