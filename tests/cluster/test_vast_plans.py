import random

from care.pipeline.plan import Plan
from care.readers import ReadSettings
from care.store.location import StoredObject

SETTINGS = ReadSettings.from_options({})


def objects(numbers):
    return [StoredObject(f"s3://logs/{one}", random.Random(one).randint(300_000, 600_000), "v1", 0) for one in numbers]


def test_a_vast_archive_is_packed_whole_and_new_objects_leave_its_tasks_alone():
    archive = objects(range(12_000))
    plan = Plan([]).updated(archive, SETTINGS)
    assert [one.source for task in plan.tasks for one in task.slices] == archive
    assert len(plan.tasks) < 100 and max(task.size for task in plan.tasks) <= 64 << 20

    later = plan.updated(archive + objects(range(12_000, 12_005)), SETTINGS)
    assert later.tasks[:-5] == plan.tasks
