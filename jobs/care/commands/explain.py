"""`care explain`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from care.commands.options import take_options, with_help_of
from care.commands.outcome import ExitCode
from care.readers.options import ReadOptions
from care.teachers.options import TeacherOptions
from care_model.errors import CareError

if TYPE_CHECKING:
    from rich.console import Console

    from care.pipeline.replies import Reply
    from care.readers import ReadSettings
    from care.readers.records import Conversation
    from care.report.explanation import ExplainedReply
    from care.store.manifest import ModelInfo
    from care.teachers.settings import TeacherSettings


@with_help_of(TeacherOptions, ReadOptions)
class _Options(TeacherOptions, ReadOptions, total=False):
    pass


@dataclass(frozen=True)
class Explanation:
    replies: "list[ExplainedReply]"
    """Those with text."""
    _conversation: "Conversation" = field(repr=False)
    _model: "ModelInfo" = field(repr=False)
    _hint: str = field(repr=False)

    @property
    def exit_code(self) -> int:
        return ExitCode.INCOMPLETE if any(reply.failure for reply in self.replies) else ExitCode.DONE

    def show(self, console: "Console") -> None:
        from care.report.explanation import print_explanation

        print_explanation(console, self._conversation, self.replies, self._model)
        console.print("\n".join(filter(None, [self._model.notice, self._hint])), soft_wrap=True)


def explain(
    input: str | Path,
    /,
    *,
    conversation: str | None = None,
    turn: int | None = None,
    model: str | Path | None = None,
    teacher: str = "bank",
    redact: bool = False,
    **options: Unpack[_Options],
) -> Explanation:
    """Show one conversation with each reply's levels, its nearest exemplars and the rationales.

    Parameters
    ----------
    input
        A file, folder or glob, local or s3://.
    conversation
        A conversation_id or conversation_key. Without it, the first conversation that has a reply.
    turn
        Explain only the reply with this turn number, and show nothing after it.
    model
        A folder made by `care train`. Without it, the starter.
    teacher
        bank, openai:MODEL, vllm:MODEL, or file:RUN for the rationales of an audit.
    redact
        Mask e-mail addresses, phone numbers and the like before text is scored, shown or sent.
    """
    from care.pipeline.replies import find_replies
    from care.pipeline.shards import redacted
    from care.readers import ReadSettings
    from care.store.models import describe_model
    from care.teachers.settings import choose_teacher

    live_teacher = choose_teacher(teacher, take_options(TeacherOptions, options))
    reading, described = ReadSettings.from_options(options), describe_model(model)
    found = _find(str(input), reading, None if conversation is None else str(conversation))
    found = redacted(found) if redact else found
    replies = _at_turn([one for one in find_replies([found], described.exchanges) if one.window], turn)
    hint = "This is the input's first conversation with a reply. Choose another with --conversation ID."
    explained = _explain(replies, described, live_teacher)
    shown = replace(found, messages=found.messages[: None if turn is None else turn + 1])
    return Explanation(explained, shown, described, hint if conversation is None else "")


def _find(input: str, reading: "ReadSettings", wanted: str | None) -> "Conversation":
    from care.readers import read_conversations
    from care.readers.records import Conversation, Rejection

    problem = ""
    for item in read_conversations([input], reading):
        if isinstance(item, Conversation):
            has_reply = any(one.role == "assistant" and one.audited and one.content.strip() for one in item.messages)
            if has_reply and wanted in (None, item.id, item.key):
                return item
        elif not problem:
            place = f"{item.file}, {item.position}," if isinstance(item, Rejection) else item.file
            problem = f" {place} was not read: {item.cause}."
    named = "" if wanted is None else f" '{wanted}'"
    raise CareError(f"{input} has no conversation{named} with a reply.{problem} `care inspect --dump` lists them all.")


def _at_turn(replies: "list[Reply]", turn: int | None) -> "list[Reply]":
    if chosen := [reply for reply in replies if turn in (None, reply.turn)]:
        return chosen
    turns = ", ".join(str(reply.turn) for reply in replies)
    raise CareError(f"Turn {turn} is not a reply with text. This conversation has those at turns {turns}.")


def _explain(
    replies: "Sequence[Reply]", model: "ModelInfo", teacher: "TeacherSettings | None"
) -> "list[ExplainedReply]":
    from care.report.explanation import ExplainedReply, Finding
    from care.store.models import model_folder
    from care.teachers.engine import Fault
    from care.teachers.opening import announce, open_teacher
    from care.teachers.teacher import Case, Lesson
    from care_model.scorer import Scorer

    scorer, windows = Scorer.load(model_folder(model.name)), [reply.window for reply in replies if reply.window]
    nearest = scorer.nearest_exemplars(windows)
    lessons: dict[int, Lesson] = dict.fromkeys(range(len(windows)), ())
    if teacher:
        scorer.config.require_live_route()
        announce(teacher)
        for wave in open_teacher(teacher, model.rubric).teach(list(map(Case, windows, nearest))):
            lessons |= wave
    live = [() if isinstance(lesson, Fault) else lesson for lesson in lessons.values()]
    scores = scorer.score_windows(windows, live)

    def finding(row: int, index: int) -> Finding:
        by_side = {one.positive: one for one in nearest[row] if one.principle == model.rubric.keys[index]}
        return Finding(
            level=int(scores.level_BP[row, index]),
            confidence=float(scores.probs_BPV[row, index].max()),
            score=float(scores.score_BP[row, index]),
            rationale=live[row][index] if live[row] else None,
            positive=by_side.get(True),
            negative=by_side.get(False),
        )

    explained = []
    for row, reply in enumerate(replies):
        failure = str(lessons[row]) if isinstance(lessons[row], Fault) else None
        findings = {} if failure else {key: finding(row, index) for index, key in enumerate(model.rubric.keys)}
        risk = None if math.isnan(scores.risk_B[row]) else float(scores.risk_B[row])
        explained.append(ExplainedReply(reply.turn, findings, risk, bool(scores.unfamiliar_B[row]), failure))
    return explained
