"""Drivers that tests run on their cluster: `drivers.py NAME ARGUMENT...` prints what NAME found, as JSON."""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from care.pipeline.cluster import ray_session


def place():
    import ray

    context = ray.get_runtime_context()
    return {"node": context.get_node_id(), "gpus": context.get_assigned_resources().get("GPU", 0)}


def placements():
    """Where the real pools put their actors. The steps are stand-ins, because the GPUs are only logical."""
    import ray
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    from care.pipeline.flow import Flow
    from care.pipeline.pools import scoring_pool
    from care.pipeline.teaching.pools import teaching_pools
    from care.pipeline.teaching.settings import TeachingSettings
    from care.teachers.settings import TeacherSettings
    from care.training.ray_train import scaling_for
    from care.training.recipe import Recipe

    def through(**pools):
        flow = Flow.of([{}])
        for name, pool in pools.items():
            flow = flow.through_actors(partial(partial, lambda key, seen: [seen | {key: place()}], name), pool)
        return next(iter(list(flow.results())))

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    taught = teaching_pools(1, "auto", TeachingSettings(TeacherSettings.parse("vllm:m")), nodes, True)
    found = through(scorer=scoring_pool(1, "auto"), int8_scorer=scoring_pool(1, "int8"))
    found |= through(retriever=taught.retrievers, teacher=taught.teachers, taught_scorer=taught.scorers)

    def train():
        Path(f"{folder}/trainer.json").write_text(json.dumps(place()))

    folder = Path.cwd()
    run = ray.train.RunConfig(storage_path=str(folder))
    DataParallelTrainer(
        train, scaling_config=scaling_for(SimpleNamespace(recipe=Recipe.load()), 1), run_config=run
    ).fit()
    return found | {"trainer": json.loads((folder / "trainer.json").read_text())}


def growth():
    """Works until two actors have taken part, and two tasks have run at once."""
    from care.pipeline.flow import Flow
    from care.pipeline.pools import reader_count, scoring_pool

    def read(number):
        started = time.time()
        time.sleep(0.3)
        return [(started, time.time())] * 2

    def score(span):
        time.sleep(0.3)
        return [(span, place()["node"])]

    spans, nodes, joined_at = set(), set(), None
    flow = Flow.of(range(300)).through_tasks(read, reader_count())
    for span, node in flow.through_actors(lambda: score, scoring_pool(600, "auto")).results():
        if joined_at is None:
            joined_at = time.time()
            print("working", file=sys.stderr, flush=True)
        spans.add(span)
        nodes.add(node)
        overlaps = [one[0] for one in spans for other in spans if other[0] < one[0] < other[1]]
        if len(nodes) == 2 and overlaps:
            return {"nodes": sorted(nodes), "overlapped_early": min(overlaps) < joined_at}
    return {"nodes": sorted(nodes)}


if __name__ == "__main__":
    with ray_session(os.environ["RAY_ADDRESS"]):
        found = globals()[sys.argv[1]](*sys.argv[2:])
    print("\nfound", json.dumps(found))
