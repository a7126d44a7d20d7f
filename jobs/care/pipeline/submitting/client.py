"""The Ray Jobs API, with time limits and plain errors."""

import logging
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from typing import Any

import requests
from packaging.requirements import Requirement
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from care.pipeline.cluster import environment
from care.pipeline.submitting.entry import RESULT_FOLLOWS
from care.pipeline.submitting.request import DISTRIBUTION, JobRequest
from care_model.errors import CareError

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 120
_RECONNECT_SECONDS = 120
_LONGEST_PAUSE_SECONDS = 5


@dataclass(frozen=True)
class Ended:
    exit_code: int | None
    """`None` where the job was stopped or killed, or never ran."""
    result: str


class _Client(JobSubmissionClient):
    def _do_request(self, *arguments: Any, **options: Any) -> requests.Response:
        """Ray's client would wait for ever."""
        return super()._do_request(*arguments, timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS), **options)


class Jobs:
    def __init__(self, url: str) -> None:
        self.url = url
        if find_spec("aiohttp") is None:
            raise CareError("Submitting needs Ray's job client. In CARE's folder, run: pip install -e '.[cluster]'")
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.ERROR)
        # Ray's client lets this variable, or else RAY_ADDRESS, win over the address that it is given.
        with self._plain_errors(), environment({"RAY_API_SERVER_ADDRESS": url}):
            # First without the token, since Ray misses one before it notices that nothing is there.
            answer = requests.get(f"{url}/api/version", timeout=_CONNECT_SECONDS)
            if answer.status_code not in (401, 403):
                self._check_version(answer)
            self._client = _Client(url)
            self._check_version(self._client._do_request("GET", "/api/version"))

    def submit(self, request: JobRequest) -> str:
        with self._plain_errors():
            return self._client.submit_job(
                entrypoint=request.entrypoint,
                runtime_env=request.runtime_env,
                submission_id=f"care-{uuid.uuid4().hex[:12]}",
            )

    def follow(self, job: str) -> Ended:
        """Copies the job's progress to stderr until it ends."""
        shown, started = 0, time.monotonic()
        while True:
            details, log = self._look_at(job)
            progress, _, result = log.partition(RESULT_FOLLOWS)
            whole_lines = len(progress) if details.status.is_terminal() else progress.rfind("\n") + 1
            print(progress[shown:whole_lines], end="", file=sys.stderr, flush=True)
            shown = max(shown, whole_lines)
            if details.status.is_terminal():
                break
            time.sleep(min(_LONGEST_PAUSE_SECONDS, 0.5 + (time.monotonic() - started) / 100))
        if details.driver_exit_code is None and details.message:
            print(details.message, file=sys.stderr)
        # A shell reports a signal as 128 plus its number, and Python as a negative number.
        return Ended(details.driver_exit_code if details.driver_exit_code in range(128) else None, result)

    def stop(self, job: str) -> None:
        try:
            self._client.stop_job(job)
        except (OSError, RuntimeError):
            raise OSError(f"Could not stop the job. Try: ray job stop --address {self.url} {job}") from None

    def _look_at(self, job: str) -> tuple[Any, str]:
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while time.monotonic() < deadline:
            with suppress(OSError, RuntimeError, AuthenticationError):
                # In this order, so that the log of a job that has ended is whole.
                return self._client.get_job_info(job), self._client.get_job_logs(job)
            time.sleep(1)
        raise OSError(
            f"Lost contact with {self.url}. The job may still be running: ray job logs -f --address {self.url} {job}"
        )

    def _check_version(self, answer: requests.Response) -> None:
        try:
            version = str(answer.json()["ray_version"])
        except (ValueError, KeyError, TypeError):
            raise CareError(
                f"{self.url} answers (HTTP {answer.status_code}), but not as Ray's Jobs API. "
                "Give the dashboard's address, usually on port 8265."
            ) from None
        wanted = next(one for one in map(Requirement, metadata.requires(DISTRIBUTION) or ()) if one.name == "ray")
        if not wanted.specifier.contains(version, prereleases=True):
            raise CareError(
                f"The cluster at {self.url} runs Ray {version}, and this CARE needs a version {wanted.specifier}. "
                "Upgrade the cluster."
            )

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError as error:
            raise CareError(f"{self.url} did not let us in. {error}") from None
        except (requests.RequestException, ConnectionError) as error:
            raise CareError(
                f"Cannot reach Ray's Jobs API at {self.url} ({type(error).__name__}). "
                "Give the dashboard's address, usually on port 8265, and check any port-forward."
            ) from None
        except RuntimeError as error:
            raise CareError(f"{self.url} refused the job. {str(error).strip().splitlines()[-1]}") from None
