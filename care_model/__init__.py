"""The CARE model. `Scorer.load().score(messages)` needs no Ray."""

from typing import TYPE_CHECKING, Any

from care_model.errors import CareError

if TYPE_CHECKING:
    from care_model.scorer import Scorer

__all__ = ["CareError", "Scorer"]


def __getattr__(name: str) -> Any:
    # Readers and the command line use this package's records, and must not wait for torch.
    if name == "Scorer":
        from care_model.scorer import Scorer

        return Scorer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
