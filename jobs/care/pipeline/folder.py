"""Keep a run folder true to one model, one choice of settings and the current input."""

from collections.abc import Collection
from typing import get_args

from care.pipeline.index import index_folder
from care.pipeline.plan import Plan
from care.pipeline.settings import AuditSettings
from care.store.location import Location
from care.store.manifest import Manifest
from care.store.models import CARD_FILE, model_folder
from care.store.run import RunFolder, Table
from care_model.errors import CareError


def check_folder(settings: AuditSettings) -> None:
    """Refuse a folder that holds other results, or files that are not ours."""
    run = settings.run
    if run.root.stat():
        raise CareError(f"{run.root} is a file. Give --out a folder.")
    if not run.manifest_file.stat():
        for name in (*get_args(Table), "rejected", "plan"):
            if next((run.root / name).objects(), None):
                raise CareError(f"{run.root} has a folder '{name}' but no manifest.json. Give --out a new folder.")
        return
    earlier = run.read_manifest()
    # A setting that an earlier release lacked was at its default, which is empty.
    differences = [
        f"--{name.replace('_', '-')} was {earlier.settings.get(name)}, now {settings.result_settings.get(name)}"
        for name in earlier.settings | settings.result_settings
        if (earlier.settings.get(name) or None) != (settings.result_settings.get(name) or None)
    ]
    if earlier.model.digest != settings.model.digest:
        was, now = (f"{model.name} ({model.digest[:8]})" for model in (earlier.model, settings.model))
        differences.insert(0, f"the model was {was}, now {now}")
    if differences:
        raise CareError(f"{run.root} holds a different audit: {'; '.join(differences)}. Give --out a new folder.")


def begin(settings: AuditSettings) -> Manifest:
    """Mark the folder incomplete before anything in it changes. The caller holds its lock."""
    check_folder(settings)
    run, card = settings.run, model_folder(settings.model.name) / CARD_FILE
    manifest = Manifest(
        fingerprint=settings.fingerprint,
        model=settings.model,
        settings=settings.result_settings,
        inputs=list(settings.inputs),
    )
    run.write_manifest(manifest)
    if card.is_file() and not run.model_card.stat():
        run.model_card.publish(card.read_bytes())
    run.root.delete_partial_files()
    return manifest


def remove_stale(run: RunFolder, plan: Plan, shards: Collection[str]) -> None:
    """Delete what belongs to input that has changed or gone. Rationales stay: they were paid for, and may fit again."""
    tasks = {task.name for task in plan.tasks}
    for table in ("scores", "alerts", "text", "exemplars"):
        _keep_only(run.root / table, shards)
    _keep_only(run.root / "rejected", tasks)
    _keep_only(index_folder(run), tasks)


def _keep_only(folder: Location, names: Collection[str]) -> None:
    for entry in list(folder.objects()):
        if entry.location.name.partition(".")[0] not in names:
            entry.location.delete()
