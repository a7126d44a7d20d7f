"""What is sent to the Jobs API. Anyone who may list the cluster's jobs can read all of it."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, Self

from care.pipeline.capacity import WAIT_VARIABLE, wait_seconds
from care.pipeline.submitting import entry
from care.store.location import Location
from care.store.models import STARTER_NAME
from care_model.errors import CareError

DISTRIBUTION = "care-audit"

_SECRET_NAME = r"(?:api[_-]?key|access[_-]?key|secret|password|authorization|(?<![a-z])token(?![a-z_-]))"
_SECRET_SETTING = re.compile(rf"{_SECRET_NAME}[\"']?\s*[=:]", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/@\s]*:[^@\s]*@")
_SHORTEST_SECRET = 16


@dataclass(frozen=True)
class JobRequest:
    entrypoint: str
    variables: dict[str, str]

    @classmethod
    def of(cls, command: Sequence[str], paths: Sequence[str], options: Mapping[str, Any]) -> Self:
        """`paths` and `options` are the positional and the named arguments of `command`, parsed."""
        variables = {WAIT_VARIABLE: f"{wait_seconds():g}"} if os.environ.get(WAIT_VARIABLE) else {}
        # Left behind, it would let transcripts that were meant for a private server go to OpenAI.
        if options.get("teacher", "").startswith("openai:") and (url := os.environ.get("OPENAI_BASE_URL")):
            variables["OPENAI_BASE_URL"] = url
        _refuse_secrets([*options.get("teacher_arg", ()), *variables.values()], command)
        package = metadata.metadata(DISTRIBUTION)
        expected = entry.Expectations(
            python=package["Requires-Python"],
            requirements=[line for line in package.get_all("Requires-Dist", []) if "extra ==" not in line],
            paths=sorted({_existing_part(one) for one in _locations(paths, options) if one.is_local}),
            folder=str(Path.cwd()),
        )
        variables[entry.EXPECTATIONS_VARIABLE] = json.dumps(asdict(expected))
        return cls(shlex.join(["python", "-m", entry.__name__, *command]), variables)

    @property
    def runtime_env(self) -> dict[str, Any]:
        """Not `working_dir`, which would upload whatever lies in the folder, transcripts included."""
        packages = [import_module(name).__path__[0] for name in ("care", "care_model")]
        # Ray also matches the package's own folder, as ".", so ".*" would leave out everything.
        return {"py_modules": packages, "excludes": ["__pycache__", ".?*"], "env_vars": self.variables}


def _locations(paths: Sequence[str], options: Mapping[str, Any]) -> Iterator[Location]:
    yield from map(Location.of, [*paths, options["out"], *options.get("reuse", ())])
    if options.get("model") not in (None, STARTER_NAME):
        yield Location.of(options["model"])
    kind, _, source = options.get("teacher", "").partition(":")
    if kind == "file":
        yield Location.of(source)
    # Anything else is the name of a shipped recipe, or a file that only the cluster has.
    if options.get("config") and (recipe := Location.of(options["config"])).is_local and recipe.stat():
        yield recipe


def _existing_part(location: Location) -> str:
    """Of a glob, or of a folder that is still to be made, the nearest folder that exists."""
    path = Path(location.uri)
    return str(next(one for one in (path, *path.parents) if one.exists()))


def _refuse_secrets(settings: Sequence[str], command: Sequence[str]) -> None:
    known = [
        value
        for name, value in os.environ.items()
        if re.search(rf"{_SECRET_NAME}$", name, re.IGNORECASE) and len(value) >= _SHORTEST_SECRET
    ]
    if any(map(_SECRET_SETTING.search, settings)) or any(
        _PASSWORD_IN_URL.search(text) or any(secret in text for secret in known) for text in (*settings, *command)
    ):
        raise CareError(
            "The command or OPENAI_BASE_URL holds a key, token or password, and `ray job list` would show it to "
            "everyone. Put it in the environment of the cluster's nodes."
        )
