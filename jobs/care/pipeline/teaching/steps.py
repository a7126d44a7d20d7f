"""A shard's way to its scores with a live teacher: fetch, retrieve, teach, score."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from care.pipeline.pools import Pool
from care.pipeline.replies import find_replies
from care.pipeline.scoring import ShardDone, ShardScorer, load_scorer, take_hardware
from care.pipeline.settings import AuditSettings
from care.pipeline.shards import Shard
from care.pipeline.teaching.choice import Choice
from care.pipeline.teaching.preparing import PaidFor
from care.pipeline.teaching.settings import TeachingSettings
from care.store.models import model_folder
from care.teachers.engine import Fault, Usage
from care.teachers.keys import read_bank, subject_of
from care.teachers.opening import open_teacher
from care.teachers.stored import RationaleIndex, StoredRationales, publish, rationale_files
from care.teachers.teacher import Case, Lesson, Teacher
from care_model.config import ModelConfig

if TYPE_CHECKING:
    from care_model.scorer import Scorer

# Enough for an archive's stock replies, in some tens of megabytes.
_REMEMBERED_LESSONS = 20_000


@dataclass
class Assignment:
    """The dictionaries are keyed by reply id. A reply in neither is scored with the bank."""

    shard: Shard
    wanted: dict[str, Case] = field(repr=False)
    lessons: dict[str, Lesson] = field(default_factory=dict, repr=False)
    usage: Usage = field(default_factory=Usage)

    def fetch(self, index: RationaleIndex, settings: AuditSettings) -> dict[str, StoredRationales]:
        """Take what `index` has. A row that is returned may be that of another reply with the same window."""
        subjects = {reply_id: subject_of(case.window, settings.model.rubric) for reply_id, case in self.wanted.items()}
        rows = index.find((subject, reply_id) for reply_id, subject in subjects.items())
        found = {reply_id: row for reply_id, row in zip(subjects, rows, strict=True) if row}
        for reply_id, row in found.items():
            self.learn(reply_id, row.texts)
        return found

    def learn(self, reply_id: str, lesson: Lesson) -> None:
        self.lessons[reply_id] = lesson
        del self.wanted[reply_id]


@dataclass(frozen=True)
class Fetcher:
    """Picks the replies to teach, and takes the rationales that are already paid for."""

    settings: AuditSettings
    paid_for: PaidFor
    choice: Choice | None

    def __call__(self, shard: Shard) -> list[Assignment]:
        chosen = self.choice.reply_ids(shard.name) if self.choice else None
        replies = find_replies(shard.conversations, self.settings.model.exchanges)
        cases = {one.id: Case(one.window) for one in replies if one.window and (chosen is None or one.id in chosen)}
        assignment = Assignment(shard, cases)
        own = assignment.fetch(self.paid_for.own, self.settings)
        borrowed = {reply_id: row for reply_id, row in own.items() if row.reply_id != reply_id}
        for index in self.paid_for.earlier:
            borrowed |= assignment.fetch(index, self.settings)
        _store(self.settings, shard, (replace(row, reply_id=reply_id) for reply_id, row in borrowed.items()))
        return [assignment]


def report_missing(assignment: Assignment) -> list[Assignment]:
    """In a teacher's place, for `file:RUN`."""
    for reply_id in list(assignment.wanted):
        assignment.learn(reply_id, Fault.NOT_STORED)
    return [assignment]


class Retriever:
    def __init__(self, settings: AuditSettings, pool: Pool) -> None:
        self._settings, self._pool = settings, pool

    def __call__(self, assignment: Assignment) -> list[Assignment]:
        if cases := assignment.wanted:
            nearest = self._scorer.nearest_exemplars([case.window for case in cases.values()])
            for reply_id, exemplars in zip(cases, nearest, strict=True):
                cases[reply_id] = Case(cases[reply_id].window, exemplars)
        return [assignment]

    @cached_property
    def _scorer(self) -> "Scorer":
        from care_model.scorer import exemplar_finder

        folder = model_folder(self._settings.model.name)
        config = ModelConfig.read(folder)
        if config.retriever == config.backbone:
            return load_scorer(self._settings, self._pool)
        return exemplar_finder(config, read_bank(folder), take_hardware(self._pool))


class ShardTeacher:
    """Publishes rationales as they come. Replies that the token budget does not cover stay in `wanted`."""

    def __init__(self, settings: AuditSettings, teaching: TeachingSettings, recipe: str, token_budget: float) -> None:
        self._settings, self._teaching, self._recipe, self._token_budget = settings, teaching, recipe, token_budget
        self._remembered: dict[str, Lesson] = {}
        self._is_spent = False
        self._error: Exception | None = None

    def __call__(self, assignment: Assignment) -> list[Assignment]:
        # Ray has queued more shards by the time the driver learns that the job is over. They must cost nothing.
        if self._error:
            raise self._error
        try:
            if assignment.wanted and not self._is_spent:
                self._teach(assignment)
                self._is_spent = bool(assignment.wanted)
        except Exception as error:
            self._error = error
            raise
        return [assignment]

    def _teach(self, assignment: Assignment) -> None:
        settings = self._settings
        # If Ray is running this shard again after an actor died, part of it is already paid for.
        assignment.fetch(
            RationaleIndex.of(rationale_files(settings.run, assignment.shard.name), self._recipe), settings
        )
        alike: dict[str, list[str]] = defaultdict(list)
        for reply_id, case in assignment.wanted.items():
            alike[subject_of(case.window, settings.model.rubric)].append(reply_id)
        known = {subject: self._remembered[subject] for subject in alike if subject in self._remembered}
        self._record(assignment, alike, known)
        if new := [subject for subject in alike if subject not in known]:
            before = self._teacher.usage
            for wave in self._teacher.teach([assignment.wanted[alike[subject][0]] for subject in new]):
                self._record(assignment, alike, {new[row]: lesson for row, lesson in wave.items()})
            assignment.usage = self._teacher.usage - before

    def _record(self, assignment: Assignment, alike: dict[str, list[str]], lessons: dict[str, Lesson]) -> None:
        rows, origin = [], (self._recipe, self._teaching.teacher.name, self._settings.model.rubric)
        for subject, lesson in lessons.items():
            for reply_id in alike[subject]:
                assignment.learn(reply_id, lesson)
            if not isinstance(lesson, Fault):
                rows += [StoredRationales.of(one, subject, *origin, lesson) for one in alike[subject]]
                if len(self._remembered) < _REMEMBERED_LESSONS:
                    self._remembered[subject] = lesson
        _store(self._settings, assignment.shard, rows)

    @cached_property
    def _teacher(self) -> Teacher:
        """Opened on first use, so that a run with nothing left to ask starts no engine."""
        return open_teacher(self._teaching.teacher, self._settings.model.rubric, self._token_budget)


@dataclass(frozen=True)
class Taught:
    done: ShardDone | None
    """`None` where the token budget ran out."""
    usage: Usage


class TaughtScorer:
    def __init__(self, settings: AuditSettings, pool: Pool) -> None:
        self._score = ShardScorer(settings, pool)

    def __call__(self, assignment: Assignment) -> list[Taught]:
        if assignment.wanted:
            return [Taught(None, assignment.usage)]
        return [Taught(done, assignment.usage) for done in self._score(assignment.shard, assignment.lessons)]


def _store(settings: AuditSettings, shard: Shard, rows: Iterable[StoredRationales]) -> None:
    if not settings.no_text:
        publish(settings.run, shard.name, list(rows))
