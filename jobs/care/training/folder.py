"""The folder that `care train` writes."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from care.store.location import Location
from care.store.models import CARD_FILE, STARTER_NAME
from care.training.card import model_card
from care.training.record import FORMAT_VERSION, RECORD_FILE, TrainingRecord
from care_model import checkpoint
from care_model.config import CONFIG_FILE, STARTER
from care_model.errors import CareError
from care_model.model import CareModel
from care_model.seen import SeenReplies

_CHECKPOINT_FILE = re.compile(r"/[0-9a-f]{32}/[^/]+")


@dataclass(frozen=True)
class ModelFolder:
    root: Location

    @property
    def checkpoints(self) -> Location:
        return self.root / "checkpoints"

    @property
    def is_locked(self) -> bool:
        return any((self.root / "locks").objects())

    def refuse_unless_ours(self, start: str | None) -> None:
        """Training replaces an earlier result of its own, and nothing else."""
        if self.root.uri == (str(STARTER) if start == STARTER_NAME else start):
            raise CareError(f"{self.root} is the model that training starts from. Give another --out.")
        holds_another_model = (self.root / CONFIG_FILE).stat() and not (self.root / RECORD_FILE).stat()
        if self.root.stat() or holds_another_model or (self.root / "manifest.json").stat():
            raise CareError(f"{self.root} holds something that `care train` did not write. Give another --out.")

    def finished(self) -> TrainingRecord | None:
        file = self.root / RECORD_FILE
        if not ((self.root / CONFIG_FILE).stat() and file.stat()):
            return None
        with suppress(msgspec.DecodeError):
            record = msgspec.json.decode(file.read_bytes(), type=TrainingRecord)
            if record.format_version <= FORMAT_VERSION:
                return record
        raise CareError(f"{file} is damaged, or from a newer CARE. Give another --out.")

    def publish(self, model: CareModel, seen: SeenReplies, record: TrainingRecord, *, writes: bool) -> None:
        """`config.json` goes first and comes last, so that a half-written model never loads."""
        with TemporaryDirectory(prefix="care-model-") as name:
            staged = Path(name)
            checkpoint.save(model, staged)
            if not writes:
                return
            seen.write(staged)
            (staged / RECORD_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")
            (staged / CARD_FILE).write_text(model_card(model.config, record), encoding="utf-8")
            (self.root / CONFIG_FILE).delete()
            for file in sorted(staged.iterdir(), key=lambda file: file.name == CONFIG_FILE):
                (self.root / file.name).publish(file.read_bytes())

    def remove_checkpoints(self) -> None:
        """Only what a run wrote: the folder may be one that the user already had."""
        for entry in list(self.checkpoints.objects()):
            if _CHECKPOINT_FILE.fullmatch(entry.uri.removeprefix(self.checkpoints.uri)):
                entry.location.delete()
        if self.root.is_local:
            self.checkpoints.delete_partial_files()
            checkpoints = Path(self.checkpoints.path)
            for folder in [*checkpoints.glob("*"), checkpoints, Path((self.root / "locks").path)]:
                with suppress(OSError):
                    folder.rmdir()
