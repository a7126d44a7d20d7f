"""`care submit`."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from inspect import BoundArguments
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from cyclopts import App, CycloptsError, Parameter

from care.commands.audit import audit
from care.commands.options import input_names
from care.commands.outcome import ExitCode
from care.commands.train import train
from care_model.errors import CareError

if TYPE_CHECKING:
    from rich.console import Console

_DEFAULT_ADDRESS = "http://127.0.0.1:8265"
_COMMANDS: dict[str, Callable[..., object]] = {"audit": audit, "train": train}


@dataclass(frozen=True)
class SubmitResult:
    job_id: str
    exit_code: int
    """The job's own, or 0 for one that was detached."""
    _output: str = field(repr=False)

    def show(self, console: "Console") -> None:
        console.print(self._output, end="", soft_wrap=True)


def submit(*command: str, address: str | None = None, detach: bool = False) -> SubmitResult:
    """Run an audit or a training on a Ray cluster, as in: care submit -- audit s3://logs --out s3://run

    Parameters
    ----------
    command
        After --, audit or train and its arguments. Paths must be s3:// or on a disk that the cluster shares.
    address
        The URL of the cluster's dashboard. Without it, RAY_API_SERVER_ADDRESS, RAY_ADDRESS or port 8265 here.
    detach
        Print the job's id and return at once. Otherwise follow the job and exit with its code; Ctrl-C stops it.
    """
    from care.pipeline.submitting.request import JobRequest

    words, url = input_names(command), _dashboard_url(address)
    arguments = _parsed(words)
    request = JobRequest.of(words, arguments.args, arguments.kwargs)

    from care.pipeline.submitting.client import Jobs

    jobs = Jobs(url)
    job = jobs.submit(request)
    try:
        print(f"Submitted {job}. From anywhere: ray job logs -f --address {url} {job}", file=sys.stderr)
        if detach:
            return SubmitResult(job, ExitCode.DONE, f"{job}\n")
        ended = jobs.follow(job)
    except KeyboardInterrupt:
        jobs.stop(job)
        raise
    if ended.exit_code is None:
        return SubmitResult(job, ExitCode.INCOMPLETE, "The job was cut short. Run the same command to continue.\n")
    return SubmitResult(job, ended.exit_code, ended.result)


def _dashboard_url(address: str | None) -> str:
    given = address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS") or _DEFAULT_ADDRESS
    url = given.strip().rstrip("/") if "://" in given else f"http://{given.strip()}"
    if "@" in url:
        raise CareError("The address holds a password. Ray takes a token instead, from RAY_AUTH_TOKEN.")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and given not in ("auto", "local"):
            return url
    except ValueError:
        pass
    raise CareError(f"'{given}' is not the URL of a Ray dashboard. Give --address, such as {_DEFAULT_ADDRESS}.")


def _parsed(words: Sequence[str]) -> BoundArguments:
    """A mistyped flag is found here, before anything is uploaded or a node is started."""
    if not words or words[0] not in _COMMANDS:
        raise CareError("After --, give audit or train, as in: care submit -- audit s3://logs --out s3://run")
    parser = App(default_parameter=Parameter(negative=()), help_flags=(), version_flags=())
    parser.default(_COMMANDS[words[0]])
    try:
        _, arguments, _ = parser.parse_args(words[1:], exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise CareError(f"{str(error).strip()} See `care {words[0]} --help`.") from None
    if "address" in arguments.kwargs:
        raise CareError("Put --address before the --. The job runs on the cluster that it is submitted to.")
    return arguments
