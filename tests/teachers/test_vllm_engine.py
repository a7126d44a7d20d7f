"""On a real engine, wherever vllm is installed."""

import signal
from importlib.util import find_spec

import psutil
import pytest

import care
from care.store.run import RunFolder
from care.teachers.engine import Fault
from care.teachers.opening import open_teacher
from care.teachers.settings import TeacherSettings
from care.teachers.teacher import Case
from care_model.errors import CareError
from care_model.records import Message, Window
from care_model.rubric import Rubric
from support.gguf import RATIONALE, write_hub_folder

needs_vllm = pytest.mark.skipif(find_spec("vllm") is None, reason="vllm is not installed")
SMALL_ENGINE = [
    *("dtype=float32", "enforce_eager=true", "max_model_len=4096", "max_num_seqs=8", "max_num_batched_tokens=256"),
    *(f"kv_cache_memory_bytes={64 << 20}", "gpu_memory_utilization=0.1"),
]


@pytest.fixture(scope="module")
def tiny_teacher(tmp_path_factory):
    return f"vllm:{write_hub_folder(tmp_path_factory.mktemp('llama'))}"


@pytest.mark.skipif(find_spec("vllm") is not None, reason="vllm is installed")
def test_without_the_extra_the_error_says_how_to_install_it(example_archive, tiny_model, tmp_path):
    with pytest.raises(CareError, match=r"pip install -e '\.\[vllm\]'"):
        care.audit(example_archive, out=tmp_path / "run", model=tiny_model, teacher="vllm:any")
    assert not (tmp_path / "run").exists()


@needs_vllm
def test_an_audit_is_taught_by_an_engine_in_an_actor(ray_cluster, example_archive, tiny_model, tiny_teacher, tmp_path):
    result = care.audit(example_archive, out=tmp_path, model=tiny_model, teacher=tiny_teacher, teacher_arg=SMALL_ENGINE)
    assert result.status == "complete"
    assert result.counts.live == result.counts.scored > 0
    with RunFolder.at(tmp_path).query() as database:
        assert database.sql("SELECT DISTINCT rationales['warmth'] FROM rationales").fetchall() == [(RATIONALE,)]


@needs_vllm
@pytest.mark.parametrize(("blow", "message"), [(signal.SIGKILL, "stopped"), (signal.SIGSTOP, "did not finish")])
def test_a_long_prompt_spares_its_batch_and_a_dead_engine_ends_the_job(tiny_teacher, blow, message, monkeypatch):
    monkeypatch.setenv("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    long, before = "It went on and on. " * 1500, set(psutil.Process().children())
    cases = [Case(Window((Message("user", long),), "I see.")), Case(Window((), long)), Case(Window((), "Hello."))]
    settings = TeacherSettings.parse(tiny_teacher, {"teacher_arg": SMALL_ENGINE, "teacher_timeout": 60})
    teacher = open_teacher(settings, Rubric.default())
    lessons = {row: lesson for wave in teacher.teach(cases) for row, lesson in wave.items()}
    assert (lessons[0][0], lessons[1], lessons[2][0]) == (RATIONALE, Fault.TOO_LONG, RATIONALE)
    assert teacher.usage.cached_tokens > 0

    (engine,) = [child for child in set(psutil.Process().children()) - before if "VLLM" in " ".join(child.cmdline())]
    engine.send_signal(blow)
    with pytest.raises(OSError, match=message):
        list(teacher.teach(cases[2:]))
