"""Everything that an audit was asked to do."""

import json
from dataclasses import dataclass
from typing import Any, get_args

from care.pipeline.teaching.settings import TeachingSettings
from care.readers import ReadSettings
from care.store.digest import digest
from care.store.manifest import ModelInfo
from care.store.run import RunFolder
from care_model.config import Precision
from care_model.errors import CareError


@dataclass(frozen=True)
class AuditSettings:
    inputs: tuple[str, ...]
    run: RunFolder
    model: ModelInfo
    reading: ReadSettings
    precision: Precision = "auto"
    no_text: bool = False
    redact: bool = False
    error_budget: float = 0.01
    address: str | None = None
    teaching: TeachingSettings | None = None
    """`None` for the bank."""

    def __post_init__(self) -> None:
        if not self.inputs:
            raise CareError("Name at least one file, folder or glob to audit.")
        if self.precision not in get_args(Precision):
            raise CareError(f"Unknown precision '{self.precision}'. Use one of {', '.join(get_args(Precision))}.")
        if not 0 <= self.error_budget <= 1:
            raise CareError("--error-budget is a share, from 0 to 1.")
        if self.no_text and self.teaching and self.teaching.token_budget is not None:
            raise CareError("--token-budget resumes from stored rationales, and --no-text stores none. Leave one out.")

    @property
    def result_settings(self) -> dict[str, Any]:
        """Those that change what is stored, by flag name. A run folder holds results for one choice of them."""
        own = {"precision": self.precision, "teacher": "bank", "no_text": self.no_text, "redact": self.redact}
        teaching = self.teaching.result_settings if self.teaching else {}
        return json.loads(json.dumps(own | teaching | self.reading.as_json()))

    @property
    def fingerprint(self) -> str:
        return digest(self.model.digest, json.dumps(self.result_settings, sort_keys=True))
