import random

import pyarrow as pa
import pytest

from care.pipeline.settings import AuditSettings
from care.pipeline.teaching.choice import FIRST_PASS_SCHEMA, Choice, first_pass_part
from care.pipeline.teaching.settings import TeachingSettings
from care.readers import ReadSettings
from care.store.manifest import Counts
from care.store.models import describe_model
from care.store.run import RunFolder
from care.teachers.settings import TeacherSettings

SHARDS = ("a", "b", "c", "d")


@pytest.mark.parametrize(("share", "count", "limit"), [(0.29, None, 29), (0.5, 3, 3), (0, None, 0), (None, 999, 100)])
def test_risk_cases_then_the_least_certain_of_the_whole_run_also_after_a_crash(
    tiny_model, tmp_path, share, count, limit
):
    teaching = TeachingSettings(TeacherSettings.parse("openai:m"), True, share, count)
    settings = AuditSettings(("logs",), RunFolder.at(tmp_path), describe_model(tiny_model), ReadSettings())
    dice, replies = random.Random(0), []
    for shard in SHARDS:
        risks = [dice.choice([None, 0.1, 0.2, 0.3, 0.4, 0.49, 0.5, 0.9]) for _ in range(25)]
        some = [(f"{shard}{number}", dice.randrange(11) / 10, risk) for number, risk in enumerate(risks)]
        table = pa.table(list(map(list, zip(*some, strict=True))), schema=FIRST_PASS_SCHEMA)
        first_pass_part(settings.run, shard).publish_table(table)
        replies += some
    at_risk = sorted(((risk, name) for name, _, risk in replies if risk and risk >= 0.5), reverse=True)
    others = sorted(((doubt, name) for name, doubt, risk in replies if not risk or risk < 0.5), reverse=True)
    expected = {name for _, name in (at_risk + others)[:limit]}

    whole = Choice.make(settings, teaching, SHARDS, Counts())
    assert set().union(*map(whole.reply_ids, SHARDS)) == expected
    first = whole.reply_ids(SHARDS[0])
    resumed = Choice.make(settings, teaching, SHARDS[1:], Counts(scored=25, live=len(first)))
    assert first.union(*map(resumed.reply_ids, SHARDS[1:])) == expected
