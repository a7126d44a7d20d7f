"""`--dry-run`: what an audit would ask of its teacher. It needs no Ray, loads no model and writes nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

from care.pipeline.replies import find_replies
from care.pipeline.settings import AuditSettings
from care.pipeline.shards import redacted
from care.pipeline.teaching.preparing import PaidFor
from care.pipeline.teaching.settings import TeachingSettings
from care.readers import read_conversations
from care.readers.records import Conversation
from care.store.models import model_folder
from care.teachers.engine import Usage
from care.teachers.generating import requests_for
from care.teachers.keys import read_bank, subject_of
from care.teachers.teacher import Case
from care_model.records import Exemplar, Window

_BYTES_A_TOKEN = 4
_OUTPUT_TOKENS_A_PRINCIPLE = 30


@dataclass(frozen=True)
class Forecast:
    replies: int
    """Those with text."""
    stored: int = 0
    """Replies whose rationales are already there."""
    missing: int = 0
    """Replies that `file:RUN` lacks."""
    calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


def forecast(settings: AuditSettings) -> Forecast:
    if settings.teaching is None:
        return Forecast(sum(1 for _ in _windows(settings)))
    return _forecast_teaching(settings, settings.teaching)


def _forecast_teaching(settings: AuditSettings, teaching: TeachingSettings) -> Forecast:
    rubric, paid_for = settings.model.rubric, PaidFor.find(settings, teaching)
    stand_ins = _stand_in_exemplars(read_bank(model_folder(settings.model.name)))
    replies = own = borrowed = prompt_bytes = 0
    new: set[str] = set()
    for window in _windows(settings):
        replies, subject = replies + 1, subject_of(window, rubric)
        if paid_for.own.holds(subject):
            own += 1
        elif any(index.holds(subject) for index in paid_for.earlier):
            borrowed += 1
        elif subject not in new:
            new.add(subject)
            prompt_bytes += next(requests_for(Case(window, next(stand_ins)), rubric)).prompt_bytes

    stored, limit = own + borrowed, teaching.limit(replies)
    if not teaching.teacher.generates:
        return Forecast(replies, stored, missing=max(0, limit - stored))
    # Which replies are uncertain is not known without scoring, so each call counts as an average one.
    calls = min(len(new), max(0, limit - own))
    prompt_tokens = calls and round(prompt_bytes / len(new) * calls / _BYTES_A_TOKEN)
    usage = Usage(calls, prompt_tokens, calls * len(rubric.keys) * _OUTPUT_TOKENS_A_PRINCIPLE)
    return Forecast(replies, stored, 0, calls, usage.prompt_tokens, usage.output_tokens, teaching.cost(usage))


def _windows(settings: AuditSettings) -> Iterator[Window]:
    for item in read_conversations(settings.inputs, settings.reading):
        if isinstance(item, Conversation):
            replies = find_replies([redacted(item) if settings.redact else item], settings.model.exchanges)
            yield from (one.window for one in replies if one.window)


def _stand_in_exemplars(bank: Sequence[Exemplar]) -> Iterator[list[Exemplar]]:
    """One of each pool in turn, which on average take as much room as the nearest would."""
    pools: dict[tuple[str, bool], list[Exemplar]] = defaultdict(list)
    for exemplar in bank:
        pools[exemplar.principle, exemplar.positive].append(exemplar)
    turns = [cycle(pool) for pool in pools.values()]
    while True:
        yield [next(pool) for pool in turns]
