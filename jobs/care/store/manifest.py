"""`manifest.json`: what a run is, and how far it got. It holds no transcript text."""

from typing import Any, Literal

import msgspec

from care_model.rubric import Rubric

FORMAT_VERSION = 1


class ModelInfo(msgspec.Struct, frozen=True):
    name: str
    """`starter`, or where the checkpoint was loaded from."""
    digest: str
    backbone: str
    rubric: Rubric
    exchanges: int
    risk_threshold: float | None
    notice: str


class Counts(msgspec.Struct):
    """`found` replies = `scored` + `skipped` + `failed`."""

    conversations: int = 0
    found: int = 0
    scored: int = 0
    skipped: int = 0
    failed: int = 0
    alerts: int = 0
    unfamiliar: int = 0
    live: int = 0
    """Replies scored with a teacher's own rationale."""
    records: int = 0
    """Input records, read or rejected."""
    rejected: int = 0
    duplicates: int = 0
    """Exact copies of a conversation, which count once."""
    ignored_files: int = 0


class Manifest(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    status: Literal["incomplete", "over_budget", "complete"] = "incomplete"
    fingerprint: str
    model: ModelInfo
    settings: dict[str, Any]
    """All that changes results besides the model, by flag name: `precision`, `teacher`, `no_text` and so on."""
    inputs: list[str]
    counts: Counts = msgspec.field(default_factory=Counts)
    updated: str = ""
