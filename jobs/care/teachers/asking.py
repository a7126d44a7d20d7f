"""Put many questions to an engine, with bounded retries and within a token budget."""

import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any

from care.teachers.engine import Engine, Fault, Generation, Request, Usage

ATTEMPTS = 3
_RETRY_TEMPERATURE = 0.7
_SECONDS_A_WAVE = 2.0
_WHITESPACE_LOOP_CHARACTERS = 40

Answer = dict[str, Any] | Fault


@dataclass(frozen=True)
class Question:
    requests: Iterator[Request]
    """The whole request, then ever shorter ones for an engine that finds it too long."""
    find_fault: Callable[[dict[str, Any]], Fault | None]


@dataclass(frozen=True)
class _Attempt:
    row: int
    request: Request | None = field(default=None, repr=False)
    """Built only when it is about to be sent."""
    number: int = 1


class Asker:
    def __init__(self, engine: Engine, token_budget: float = math.inf) -> None:
        self.usage = Usage()
        self._engine, self._budget, self._reserved = engine, token_budget, 0

    def ask(self, questions: Sequence[Question]) -> Iterator[dict[int, Answer]]:
        """Gives answers by row, in waves a few seconds apart. A row that the budget cannot cover is never given."""
        waiting = deque(_Attempt(row) for row in range(len(questions)))
        running: dict[Future[list[Generation]], list[tuple[_Attempt, Request]]] = {}
        wave: dict[int, Answer] = {}
        last_wave, error = time.monotonic(), None
        threads = ThreadPoolExecutor(self._engine.lanes)
        try:
            while not error:
                while len(running) < self._engine.lanes and (batch := self._reserve(waiting, questions)):
                    running[threads.submit(self._engine.generate, [request for _, request in batch])] = batch
                if not running:
                    break
                for future in wait(running, _SECONDS_A_WAVE, FIRST_COMPLETED).done:
                    batch = running.pop(future)
                    if future.exception():
                        error = future.exception()
                        continue
                    for (attempt, request), generation in zip(batch, future.result(), strict=True):
                        step = self._settle(attempt, request, generation, questions[attempt.row])
                        if isinstance(step, _Attempt):
                            waiting.appendleft(step)
                        else:
                            wave[attempt.row] = step
                if wave and time.monotonic() - last_wave >= _SECONDS_A_WAVE:
                    yield wave
                    wave, last_wave = {}, time.monotonic()
        finally:
            threads.shutdown(wait=False)
        # Answers that have arrived are handed over even when the job is about to end.
        if wave:
            yield wave
        if error:
            raise error

    def _reserve(self, waiting: deque[_Attempt], questions: Sequence[Question]) -> list[tuple[_Attempt, Request]]:
        """The next batch, as far as the budget covers its worst case."""
        batch: list[tuple[_Attempt, Request]] = []
        while waiting and len(batch) < self._engine.batch_size:
            request = waiting[0].request or next(questions[waiting[0].row].requests)
            waiting[0] = replace(waiting[0], request=request)
            if self.usage.tokens + self._reserved + request.worst_usage.tokens > self._budget:
                break
            self._reserved += request.worst_usage.tokens
            batch.append((waiting.popleft(), request))
        return batch

    def _settle(
        self, attempt: _Attempt, request: Request, generation: Generation, question: Question
    ) -> Answer | _Attempt:
        self._reserved -= request.worst_usage.tokens
        self.usage += generation.usage
        answer = _read(generation, question)
        if answer is Fault.TOO_LONG:
            shorter = next(question.requests, None)
            return replace(attempt, request=shorter) if shorter else answer
        # An unavailable server has had its retries from the client.
        if not isinstance(answer, Fault) or answer is Fault.UNAVAILABLE or attempt.number == ATTEMPTS:
            return answer
        if answer is Fault.CUT_OFF and generation.usage.output_tokens < request.max_tokens:
            # Stopped short of our limit: the prompt left too little of the server's context.
            request = next(question.requests, request)
        return _Attempt(attempt.row, replace(request, temperature=_RETRY_TEMPERATURE), attempt.number + 1)


def _read(generation: Generation, question: Question) -> Answer:
    text = generation.text
    is_loop = text[-_WHITESPACE_LOOP_CHARACTERS:].isspace()
    if generation.fault:
        return Fault.WHITESPACE if generation.fault is Fault.CUT_OFF and is_loop else generation.fault
    try:
        answer = json.loads(text)
    except (ValueError, RecursionError):
        return Fault.WHITESPACE if is_loop else Fault.NOT_JSON if text else Fault.EMPTY
    return (question.find_fault(answer) or answer) if isinstance(answer, dict) else Fault.NOT_JSON
