"""Have a teacher write the rationales for a user's labels. It never sees the label of the reply it is asked about."""

import gc
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from care.store.run import RunFolder
from care.teachers.engine import Fault
from care.teachers.keys import recipe_of, subject_of
from care.teachers.opening import announce, open_teacher
from care.teachers.settings import TeacherSettings
from care.teachers.stored import RationaleIndex, StoredRationales, publish, rationale_files
from care.teachers.teacher import Case
from care.training.job import Job
from care_model.config import ModelConfig
from care_model.errors import CareError
from care_model.exemplars import choose_exemplars
from care_model.records import Example, Exemplar, Window
from care_model.scorer import exemplar_finder


def taught(job: Job, teacher: TeacherSettings) -> Job:
    """A rationale trains the live route, and enters the bank where the labels bring none of their own."""
    config, splits = job.origin.config, job.splits
    if not config.use_rationales:
        raise CareError("model.use_rationales is false, so a teacher would be paid for nothing. Leave --teacher out.")
    windows = {subject_of(one.window, config.rubric): one.window for one in (*splits.train, *splits.validation)}
    lessons = _lessons(job, teacher, windows)
    gc.collect()  # A vLLM engine holds the GPU until it is collected.
    if not lessons:
        raise CareError(f"{teacher.name} gave no rationale for any of these replies. Check it, or leave --teacher out.")

    def with_lesson(example: Example) -> Example:
        if not (lesson := lessons.get(subject_of(example.window, config.rubric))):
            return example
        bank = tuple(own or new for own, new in zip(example.bank_rationales, lesson, strict=True))
        return replace(example, live_rationales=lesson, bank_rationales=bank)

    train, validation = (list(map(with_lesson, part)) for part in (splits.train, splits.validation))
    return replace(job, splits=replace(splits, train=train, validation=validation), teacher=teacher.name)


def _lessons(job: Job, teacher: TeacherSettings, windows: dict[str, Window]) -> dict[str, tuple[str, ...]]:
    """By subject. They are stored beside the model as they arrive, so that a rerun pays for none twice."""
    config, store = job.origin.config, RunFolder(job.out)
    exemplars = choose_exemplars(job.splits.train, config.rubric)
    recipe = recipe_of(teacher, exemplars, config.retriever, str(config.label_exclusive))
    stored = RationaleIndex.of(rationale_files(store), recipe).find((subject, subject) for subject in windows)
    lessons = {row.subject: row.texts for row in stored if row}
    wanted = [subject for subject in windows if subject not in lessons]
    if not wanted:
        return lessons

    announce(teacher)
    cases = _cases([windows[subject] for subject in wanted], exemplars if teacher.generates else [], config)
    faults: Counter[Fault] = Counter()
    print(f"Asking {teacher.name} about {len(wanted):,} replies", file=sys.stderr)
    for wave in open_teacher(teacher, config.rubric).teach(cases):
        faults.update(lesson for lesson in wave.values() if isinstance(lesson, Fault))
        new = {wanted[row]: lesson for row, lesson in wave.items() if not isinstance(lesson, Fault)}
        rows = [StoredRationales.of(one, one, recipe, teacher.name, config.rubric, texts) for one, texts in new.items()]
        publish(store, recipe, rows)
        lessons |= new
    for fault, count in faults.most_common():
        print(f"{count:,} of {len(windows):,} replies are trained on without a rationale: {fault}.", file=sys.stderr)
    return lessons


def _cases(windows: Sequence[Window], exemplars: Sequence[Exemplar], config: ModelConfig) -> list[Case]:
    nearest = exemplar_finder(config, exemplars).nearest_exemplars(windows) if exemplars else [[] for _ in windows]
    return list(map(Case, windows, nearest))
