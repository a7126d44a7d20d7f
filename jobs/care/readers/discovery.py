"""From files, folders, globs and S3 prefixes to the objects to read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from wcmatch import glob

from care.readers.interpreter import Recognised
from care.readers.names import plain_name
from care.readers.records import IgnoredFile, Rejection, Slice
from care.readers.settings import ReadSettings
from care.readers.slicing import scan_slice
from care.store.location import Location, StoredObject
from care_model.errors import CareError

_WILDCARD = re.compile(r"[*?\[]")
_PROBED_RECORDS = 20_000
_STRAY_NAMES = {
    "a hidden or marker file": re.compile(r"(^|/)[._]|(^|/)~\$|_\$folder\$$|(^|/)amazon-bedrock-logs-permission-check"),
    "documentation": re.compile(r"(^|/)(readme|licen[cs]e|notice|changelog)(\.(md|txt|rst))?$", re.IGNORECASE),
    "a body that its Bedrock log refers to": re.compile(r"(^|/)data/[\w-]+_(input|output)\.json(\.gz)?$"),
    "not a kind of file that holds logs": re.compile(
        r"\.(png|jpe?g|gif|svg|webp|mp[34]|wav|pdf|html?|css|js|py|sh|ipynb|ya?ml|toml|ini|crc|md5|sha256|lock|tmp)$",
        re.IGNORECASE,
    ),
}
_RUN_PARTS = re.compile(r"/(scores/[^/]+\.parquet$|plan/)")


@dataclass(frozen=True)
class Discovery:
    objects: list[StoredObject]
    """Sorted, each once."""
    ignored: list[IgnoredFile]


def discover(inputs: Sequence[str | Path], settings: ReadSettings) -> Discovery:
    """Folders and globs are only listed. A file that is named is opened, and refused unless it is a log."""
    if not inputs:
        raise CareError("No input was given. Name a file, a folder, a glob or an s3:// URI.")
    objects: dict[str, StoredObject] = {}
    ignored: dict[str, IgnoredFile] = {}
    probed: list[Recognised] = []
    for given in inputs:
        if not str(given).strip():
            raise CareError("An input is empty. Name a file, a folder, a glob or an s3:// URI.")
        location = Location.of(given)
        named = location.stat()
        # The shell expands `logs/*` to every name, the stray ones too.
        if named and not (len(inputs) > 1 and _stray_name(location.name)):
            probed.append(_probe(named, settings))
            objects[named.uri] = named
            continue
        for entry, cause in [(named, _stray_name(location.name))] if named else _listing(location):
            if cause:
                ignored[entry.uri] = IgnoredFile(entry.uri, cause)
            else:
                objects[entry.uri] = entry
    if len(probed) >= len(objects):
        _check_mapped_columns(probed, settings)
    return Discovery(
        [objects[uri] for uri in sorted(objects)], [ignored[uri] for uri in sorted(ignored.keys() - objects.keys())]
    )


def _listing(location: Location) -> list[tuple[StoredObject, str | None]]:
    """Each object, and why it is stray if it is."""
    root, entries = location, list(location.objects())
    runs = _run_folders(entries)
    if not entries and (wildcard := _WILDCARD.search(location.uri)):
        folder, _, prefix = location.uri[: wildcard.start()].rpartition("/")
        if folder == "s3:/":
            raise CareError(f"{location} has a wildcard in the bucket's name. Name one bucket.")
        root = Location(folder or "/")
        listed = list(root.objects(prefix))
        runs, pattern = _run_folders(listed), location.uri[len(folder) + 1 :]
        matcher = glob.compile([pattern, f"{pattern}/**"], flags=glob.GLOBSTAR | glob.FORCEUNIX)
        entries = [entry for entry in listed if matcher.match(entry.uri[len(folder) + 1 :])]
        if not entries:
            raise CareError(f"No file matches {location}. Check the pattern; ** also looks in subfolders.")
    if not entries:
        is_folder = location.is_local and Path(location.uri).is_dir()
        problem = "is an empty folder" if is_folder else "does not exist, or is not a file or a folder"
        raise CareError(f"{location} {problem}. Check the path.")
    return [(entry, _stray(entry, root, runs)) for entry in entries]


def _run_folders(entries: list[StoredObject]) -> tuple[str, ...]:
    manifests = {entry.uri.removesuffix("/manifest.json") for entry in entries if entry.uri.endswith("/manifest.json")}
    if not manifests:
        return ()
    owners = {entry.uri[: part.start()] for entry in entries for part in _RUN_PARTS.finditer(entry.uri)}
    return tuple(f"{folder}/" for folder in manifests & owners)


def _stray(entry: StoredObject, root: Location, runs: tuple[str, ...]) -> str | None:
    if entry.uri.startswith(runs):
        return "part of a CARE run folder"
    return _stray_name(entry.uri[len(root.uri) :]) or (None if entry.size else "the file is empty")


def _stray_name(path: str) -> str | None:
    return next((cause for cause, pattern in _STRAY_NAMES.items() if pattern.search(path)), None)


def _probe(source: StoredObject, settings: ReadSettings) -> Recognised:
    cause = None
    for item in islice(scan_slice(Slice(source), settings), _PROBED_RECORDS):
        if isinstance(item, Recognised):
            return item
        if isinstance(item, IgnoredFile):
            cause = item.cause
        elif isinstance(item, Rejection):
            cause = cause or f"{item.position}: {item.cause}"
    as_format = f" as {settings.format}" if settings.format else ""
    raise CareError(f"Cannot read {source.uri}{as_format}: {cause}. Give a log in a format that docs/inputs.md lists.")


def _check_mapped_columns(probed: list[Recognised], settings: ReadSettings) -> None:
    """In mixed input a --map may be meant for other files, but tables that all lack the column show a typing error."""
    if not probed or any(each.format != "table" or each.container not in ("CSV", "Parquet") for each in probed):
        return
    used = {plain_name(column) for each in probed for _, column in each.mapping}
    for field, column in settings.columns:
        if plain_name(column) not in used:
            raise CareError(f"--map {field}={column}: the input has no such column. Check its header row.")
