"""What the driver checks and gathers before any reply is taught."""

from dataclasses import dataclass
from typing import Self

from care.pipeline.cluster import stays_here
from care.pipeline.receipts import read_receipts
from care.pipeline.settings import AuditSettings
from care.pipeline.teaching.settings import TEACHER_SETTINGS, TeachingSettings
from care.store.lock import exclusive
from care.store.models import model_folder
from care.teachers.keys import read_bank, recipe_of
from care.teachers.settings import BANK
from care.teachers.stored import RationaleIndex, earlier_files, rationale_files
from care.teachers.vllm_engine import require_vllm
from care_model.config import ModelConfig
from care_model.errors import CareError


@dataclass(frozen=True)
class PaidFor:
    """The rationales that a run need not ask for."""

    own: RationaleIndex
    earlier: list[RationaleIndex]

    @classmethod
    def find(cls, settings: AuditSettings, teaching: TeachingSettings) -> Self:
        teacher = teaching.teacher
        recipe = recipe_of(teacher, read_bank(model_folder(settings.model.name))) if teacher.generates else ""
        earlier = []
        for run in _earlier_runs(teaching):
            earlier.append(RationaleIndex.of(earlier_files(run), recipe))
            if not len(earlier[-1].hashes):
                raise CareError(
                    f"The rationales in {run} come from another teacher, prompt or set of exemplars, so --reuse "
                    f"would save nothing. Leave it out, or take them as they are with --teacher file:{run}."
                )
        return cls(RationaleIndex.of(rationale_files(settings.run), recipe), earlier)


def check_teaching(settings: AuditSettings) -> None:
    """Refuse what cannot work, before the run folder is touched."""
    if (teaching := settings.teaching) is None:
        return
    ModelConfig.read(model_folder(settings.model.name)).require_live_route()
    if teaching.teacher.kind == "vllm" and stays_here(settings.address):
        require_vllm()
    for run in _earlier_runs(teaching):
        earlier_files(run)
    _replace_silent_teacher(settings)


def _earlier_runs(teaching: TeachingSettings) -> tuple[str, ...]:
    return teaching.reuse if teaching.teacher.generates else (teaching.teacher.source, *teaching.reuse)


def _replace_silent_teacher(settings: AuditSettings) -> None:
    """A mistyped model must not cost the folder: until a teacher has given a rationale, another may take its place."""
    run, now = settings.run, {name: settings.result_settings[name] for name in TEACHER_SETTINGS}
    if not run.manifest_file.stat():
        return
    manifest = run.read_manifest()
    if manifest.settings.get("teacher", BANK) == BANK or manifest.settings | now == manifest.settings:
        return
    if manifest.settings | now == settings.result_settings:
        with exclusive(run.root):
            if not rationale_files(run) and not any(receipt.live for receipt in read_receipts(run).values()):
                manifest.settings |= now
                run.write_manifest(manifest)
