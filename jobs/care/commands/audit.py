from typing import Unpack
from care.readers.options import ReadOptions


def audit(*inputs: str, out: str, **reading: Unpack[ReadOptions]) -> None:
    """Audit."""
    print(inputs, out, reading)
