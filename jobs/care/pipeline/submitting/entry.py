"""What a submitted job runs first. The cluster may have an old Python or lack our packages, so this imports little."""

import io
import json
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

EXPECTATIONS_VARIABLE = "CARE_SUBMISSION"
RESULT_FOLLOWS = "--- Result ---\n"
"""Ray merges a job's stdout and stderr into one log. This line parts them again."""

_REFUSED = 2


@dataclass(frozen=True)
class Expectations:
    python: str
    requirements: list[str]
    paths: list[str]
    """What the submitter sees of the local paths in the command."""
    folder: str
    """Where relative paths start."""

    def unmet(self) -> Iterator[str]:
        if find_spec("packaging") is None:
            yield f"`python` on the cluster is {sys.executable}, which has no Ray. Start Ray with its folder on PATH."
            return
        if wrong := list(self._wrong_versions()):
            yield (
                f"The cluster's {sys.executable} does not fit this CARE: it needs {'; '.join(wrong)}. "
                "Install CARE with its `cluster` extra on every node, or build the image in cluster/Dockerfile."
            )
        for path in self.paths:
            if not Path(path).exists():
                yield f"The cluster cannot see {path}. Put your files on S3, or on a disk that every node mounts there."

    def _wrong_versions(self) -> Iterator[str]:
        from packaging.requirements import Requirement
        from packaging.specifiers import SpecifierSet

        python = "{}.{}.{}".format(*sys.version_info)
        if python not in SpecifierSet(self.python):
            yield f"Python{self.python} (has {python})"
        for wanted in map(Requirement, self.requirements):
            if wanted.marker and not wanted.marker.evaluate({"extra": ""}):
                continue
            found = next((one.version for one in metadata.distributions(name=wanted.name)), None)
            if found is None or not wanted.specifier.contains(found, prereleases=True):
                yield f"{wanted.name}{wanted.specifier} (has {found or 'none'})"


def main() -> None:
    expected = Expectations(**json.loads(os.environ[EXPECTATIONS_VARIABLE]))
    if problem := next(expected.unmet(), None):
        print(f"care: {problem}", file=sys.stderr)
        sys.exit(_REFUSED)
    if Path(expected.folder).is_dir():
        os.chdir(expected.folder)
    result = io.StringIO()
    try:
        with redirect_stdout(result):
            runpy.run_module("care", run_name="__main__")
    finally:
        if result.getvalue():
            print(RESULT_FOLLOWS + result.getvalue(), end="")


if __name__ == "__main__":
    main()
