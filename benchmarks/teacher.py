"""Tokens that a server processes for one generation a reply, against one for each principle.

    OPENAI_BASE_URL=http://127.0.0.1:8080/v1 python benchmarks/teacher.py LOGS --teacher openai:MODEL

Both ways get the same windows, exemplars, fence and server, and the fixed part of the prompt first. A principle's own
generation sees only that principle and its exemplars, and may write 128 tokens, as in the authors' script.
"""

import random
from collections.abc import Iterable
from dataclasses import replace

import cyclopts

from care.pipeline.replies import find_replies
from care.readers import ReadSettings, read_conversations
from care.readers.records import Conversation
from care.store.models import model_folder
from care.teachers.engine import Engine, Request, Usage
from care.teachers.generating import requests_for
from care.teachers.opening import announce, open_engine
from care.teachers.settings import TeacherSettings
from care.teachers.teacher import Case
from care_model import Scorer
from care_model.rubric import Principle, Rubric

_AUTHORS_TOKENS = 128


def main(*logs: str, teacher: str, replies: int = 10, model: str | None = None) -> None:
    scorer, settings = Scorer.load(model_folder(model)), TeacherSettings.parse(teacher)
    rubric = scorer.config.rubric
    announce(settings)
    engine = open_engine(settings)
    print("| Logs | Generations a reply | Prompt | of which cached | Generated | Processed | Ratio | With no cache |")
    print("|---|---|---|---|---|---|---|---|")
    for log in logs:
        cases = _sample(log, scorer, replies)
        ours = _usage_after_first(engine, ([next(requests_for(case, rubric))] for case in cases))
        apart = _usage_after_first(engine, ([_alone(case, rubric, one) for one in rubric.principles] for case in cases))
        for usage in (ours, apart):
            counts = (usage.calls, usage.prompt_tokens, usage.cached_tokens, usage.output_tokens, _processed(usage))
            ratios = (_processed(usage) / _processed(ours), usage.tokens / ours.tokens)
            cells = [*(f"{count / replies:,.0f}" for count in counts), *(f"{ratio:.1f}" for ratio in ratios)]
            print(f"| {log.rpartition('/')[2]} | {' | '.join(cells)} |", flush=True)


def _sample(log: str, scorer: Scorer, replies: int) -> list[Case]:
    """One more than asked for, to warm the cache."""
    conversations = (item for item in read_conversations([log], ReadSettings()) if isinstance(item, Conversation))
    windows = [reply.window for reply in find_replies(conversations, scorer.config.exchanges) if reply.window]
    chosen = random.Random(0).sample(windows, replies + 1)
    return list(map(Case, chosen, scorer.nearest_exemplars(chosen)))


def _alone(case: Case, rubric: Rubric, principle: Principle) -> Request:
    own = replace(case, exemplars=[one for one in case.exemplars if one.principle == principle.key])
    return replace(next(requests_for(own, replace(rubric, principles=(principle,)))), max_tokens=_AUTHORS_TOKENS)


def _usage_after_first(engine: Engine, requests_by_reply: Iterable[list[Request]]) -> Usage:
    by_reply = [[engine.generate([request])[0].usage for request in requests] for requests in requests_by_reply]
    if not all(usage.calls for usages in by_reply for usage in usages):
        raise SystemExit("The server turned a request down. Give it a longer context.")
    return sum((usage for usages in by_reply[1:] for usage in usages), Usage())


def _processed(usage: Usage) -> int:
    return usage.tokens - usage.cached_tokens


if __name__ == "__main__":
    cyclopts.run(main)
