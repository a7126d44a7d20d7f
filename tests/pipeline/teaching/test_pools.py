import pytest
from hypothesis import given
from hypothesis import strategies as st

from care.pipeline.teaching.pools import teaching_pools
from care.pipeline.teaching.settings import TeachingSettings
from care.teachers.settings import TeacherSettings
from care_model.errors import CareError

NODES = st.lists(st.fixed_dictionaries({"CPU": st.integers(1, 16), "GPU": st.integers(0, 8)}), min_size=1, max_size=4)


def pools(teacher, nodes, shards=100, precision="auto", large=False, **options):
    teaching = TeachingSettings(TeacherSettings.parse(teacher, options))
    return teaching_pools(shards, precision, teaching, nodes, True, large)


@given(st.sampled_from(["openai:m", "vllm:m"]), NODES, st.integers(1, 100), st.sampled_from(["auto", "int8"]))
def test_the_pools_fit_together_even_with_both_scoring_pools_at_their_limits(teacher, nodes, shards, precision):
    chosen = pools(teacher, nodes, shards, precision)
    scoring = [chosen.retrievers, chosen.scorers]
    for kind, need in (("CPU", "cpus"), ("GPU", "gpus")):
        held = sum(one.limit * getattr(one, need) for one in scoring) + chosen.teachers.size * getattr(
            chosen.teachers, need
        )
        assert held <= sum(node[kind] for node in nodes) + 1e-9
    assert all(1 <= one.size <= one.limit for one in [*scoring, chosen.teachers])


def test_an_engine_and_the_scorers_share_one_gpu_and_a_server_gets_one_caller():
    shared = pools("vllm:m", [{"CPU": 1, "GPU": 1}])
    assert (shared.retrievers.gpus, shared.teachers.gpus, shared.scorers.gpus) == (0.1, 0.8, 0.1)
    assert pools("openai:m", [{"CPU": 64, "GPU": 8}]).teachers.limit == 1


def test_tensor_parallel_engines_get_whole_gpus_of_one_node():
    nodes = [{"CPU": 8, "GPU": 4}, {"CPU": 8, "GPU": 3}]
    wide = pools("vllm:m", nodes, tensor_parallel=2)
    assert (wide.teachers.size, wide.teachers.gpus, wide.scorers.gpus) == (3, 2, 0)
    with pytest.raises(CareError, match="the most on one is 4"):
        pools("vllm:m", nodes, tensor_parallel=6)


def test_a_large_backbone_shares_a_gpu_with_no_engine():
    node = [{"CPU": 8, "GPU": 1}]
    served = pools("openai:m", node, large=True)
    assert (served.retrievers.gpus, served.scorers.gpus) == (0, 1)
    with pytest.raises(CareError, match="too large to share a GPU"):
        pools("vllm:m", node, large=True)


@given(NODES)
def test_copies_of_a_large_backbone_on_cpus_are_few_and_fit_the_nodes(nodes):
    chosen = pools("openai:m", nodes, precision="int8", large=True)
    places = sum(node["CPU"] // chosen.scorers.cpus for node in nodes)
    assert chosen.retrievers.limit + chosen.scorers.limit <= places <= 2 * len(nodes)
