"""GPT-4o, or any server with OpenAI's chat API. The client itself waits out 429, 5xx and time-outs."""

import os
import re
import threading
import time
from collections.abc import Sequence
from typing import Any

import openai

from care.teachers.engine import Fault, Generation, Request, Usage
from care.teachers.settings import TeacherSettings
from care_model.errors import CareError

RETRIES = 8
_UNANSWERED_IN_AN_OUTAGE = 16
# Servers agree on no code for these, so their words are searched, and never shown.
_TOO_LONG = re.compile(r"context.(length|size|window)|maximum model length|above_max_length|too long", re.IGNORECASE)
_FILTERED = re.compile(r"content.(filter|policy|management)|invalid_prompt", re.IGNORECASE)
_NO_MODEL = re.compile(r"model_not_found|(invalid|unknown) model|model.{0,80}(not found|not exist)", re.IGNORECASE)
_FINISH_FAULTS = {"length": Fault.CUT_OFF, "content_filter": Fault.FILTERED}


class OpenAIEngine:
    batch_size = 1

    def __init__(self, settings: TeacherSettings) -> None:
        self.lanes = settings.concurrency
        self._settings = settings
        self._has_answered, self._unanswered = False, 0
        self._turn, self._last_sent = threading.Lock(), -float("inf")
        self._client = openai.OpenAI(
            base_url=settings.base_url,
            # A local server needs no key, but the client insists on one.
            api_key=os.environ.get("OPENAI_API_KEY", "").strip() or "none",
            timeout=settings.timeout,
            max_retries=RETRIES,
            # As a hook, the rate limit also covers the client's own retries. A redirect could lead to another host.
            http_client=openai.DefaultHttpxClient(event_hooks={"request": [self._keep_rate]}, follow_redirects=False),
        )

    def generate(self, requests: Sequence[Request]) -> list[Generation]:
        return [self._generate(request) for request in requests]

    def _generate(self, request: Request) -> Generation:
        # Errors are raised outside the handlers, so that none carries a response as its context.
        outcome: Generation | Exception
        try:
            outcome = _read(self._client.post("/chat/completions", body=self._body(request), cast_to=object), request)
        except openai.APIStatusError as error:
            outcome = self._refusal(error, request)
        except openai.APIConnectionError as error:
            is_wrong_address = not self._has_answered and not isinstance(error, openai.APITimeoutError)
            outcome = self._outage() if is_wrong_address else Generation(fault=Fault.UNAVAILABLE)
        except ValueError:
            outcome = Generation(fault=Fault.EMPTY, usage=request.worst_usage)
        if isinstance(outcome, Exception):
            raise outcome
        self._has_answered = True
        self._unanswered = self._unanswered + 1 if outcome.fault is Fault.UNAVAILABLE else 0
        if self._unanswered >= _UNANSWERED_IN_AN_OUTAGE:
            raise self._outage()
        return outcome

    def _body(self, request: Request) -> dict[str, Any]:
        schema = {"name": "answer", "strict": True, "schema": request.schema}
        body = {
            "model": self._settings.source,
            "messages": request.messages,
            "response_format": {"type": "json_schema", "json_schema": schema},
            "max_completion_tokens": request.max_tokens,
            "temperature": request.temperature,
        }
        return {name: value for name, value in (body | self._settings.arguments).items() if value is not None}

    def _refusal(self, error: openai.APIStatusError, request: Request) -> Generation | Exception:
        host, status, words = self._settings.host, error.status_code, str(error.body)
        if status == 402 or error.code == "insufficient_quota":
            return CareError(f"The account at {host} is out of credit. Add some, and run the same command again.")
        if status in (408, 409, 429) or (status >= 500 and not _TOO_LONG.search(words)):
            return Generation(fault=Fault.UNAVAILABLE)
        if status != 401 and _FILTERED.search(words):
            return Generation(fault=Fault.FILTERED)
        if status in (401, 403):
            problem = "Check" if os.environ.get("OPENAI_API_KEY") else "Set"
            return CareError(
                f"{host} denied access to '{self._settings.source}' (HTTP {status}). "
                f"{problem} OPENAI_API_KEY; on a cluster, in the environment of the workers."
            )
        if status == 413 or _TOO_LONG.search(words):
            return Generation(fault=Fault.TOO_LONG)
        if status < 400 or status in (404, 405) or error.param == "model" or _NO_MODEL.search(words):
            return CareError(
                f"{host} does not serve the model '{self._settings.source}' (HTTP {status}). "
                "Check the name, and OPENAI_BASE_URL, which usually ends in /v1."
            )
        if error.param != "messages" and error.param in self._body(request):
            return CareError(
                f"{host} does not accept this request's '{error.param}' for '{self._settings.source}'. Choose a model "
                f"with structured outputs, or change the field: --teacher-arg {error.param}=null leaves it out."
            )
        return Generation(fault=Fault.REJECTED)

    def _outage(self) -> OSError:
        return OSError(
            f"The teacher at {self._settings.host} does not answer. "
            "Check the server and OPENAI_BASE_URL, and run the same command again to continue."
        )

    def _keep_rate(self, _request: object) -> None:
        if self._settings.rate:
            with self._turn:
                time.sleep(max(0, self._last_sent + 60 / self._settings.rate - time.monotonic()))
                self._last_sent = time.monotonic()


def _read(response: Any, request: Request) -> Generation:
    """By pattern, because compatible servers leave out, or set to null, what OpenAI always sends."""
    match response:
        case {"usage": {"prompt_tokens": int(prompt), "completion_tokens": int(output)} as counts}:
            usage = Usage(1, prompt, output, (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
        case _:
            usage = request.worst_usage
    match response:
        case {"choices": [{"message": {"refusal": str(refusal)}}, *_]} if refusal:
            return Generation(fault=Fault.REFUSED, usage=usage)
        case {"choices": [{"message": {"content": str(text)}} as choice, *_]}:
            return Generation(text, _FINISH_FAULTS.get(choice.get("finish_reason")), usage)
        case {"choices": [{"finish_reason": str(reason)}, *_]} if reason in _FINISH_FAULTS:
            return Generation(fault=_FINISH_FAULTS[reason], usage=usage)
    return Generation(fault=Fault.EMPTY, usage=usage)
