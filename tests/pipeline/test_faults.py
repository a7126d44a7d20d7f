"""Kill the job, its actors or its storage, and check that the same command ends with the same rows."""

import errno
import ipaddress
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

import care
from care.cli import main
from care.pipeline.flow import Flow
from care.store import location
from care.store.location import Location
from support.audits import chat, parts, rows, write_chats
from support.waiting import wait_until

MARKER = "zqxj-private-marker"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """One file of many shards."""
    path = tmp_path_factory.mktemp("faults") / "logs.jsonl"
    write_chats(path, (chat(number, topic=MARKER) for number in range(2500)), extra=f'{{"id": {MARKER}\n'.encode())
    return path


@pytest.fixture(scope="module")
def undisturbed(ray_cluster, archive, tiny_model):
    return rows(care.audit(archive, out=archive.with_name("run"), model=tiny_model).out)


def assert_same_rows(run, expected):
    found = rows(run)
    assert [row["reply_id"] for row in found] == [row["reply_id"] for row in expected]
    assert [row["warmth_score"] for row in found] == pytest.approx([row["warmth_score"] for row in expected], abs=2e-3)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def audit_process(archive, run, model):
    """The command with an embedded Ray of its own, whose logs go to the folder that this yields too."""
    with tempfile.TemporaryDirectory(dir="/tmp") as logs, Path(logs, "output").open("wb") as output:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        command = [sys.executable, "-m", "care", "audit", archive, "--out", run, "--model", model]
        job = psutil.Popen(command, env=environment | {"RAY_TMPDIR": logs}, stdout=output, stderr=subprocess.STDOUT)
        try:
            yield job, Path(logs)
        finally:
            with suppress(psutil.NoSuchProcess):
                job.kill()


@pytest.mark.parametrize(("store", "seed"), [("disk", 1), ("s3", 2)])
def test_a_killed_job_resumes_without_rewriting(store, seed, undisturbed, archive, tiny_model, tmp_path, bucket):
    run = f"{bucket if store == 's3' else tmp_path}/run"
    with audit_process(archive, run, tiny_model) as (job, _):
        kill_after = random.Random(seed).randint(1, 4)
        wait_until(lambda: len(parts(run)) >= kill_after)
        started = job.children(recursive=True)
        job.kill()
        wait_until(lambda: all(map(is_gone, started)))
    finished = parts(run)

    assert care.audit(archive, out=run, model=tiny_model).status == "complete"
    assert finished < parts(run)
    assert_same_rows(run, undisturbed)


def test_a_killed_actor_loses_and_doubles_nothing(undisturbed, archive, tiny_model, tmp_path):
    def kill_an_actor():
        wait_until(lambda: parts(tmp_path / "run"))
        actor = next(one for one in psutil.Process().children(recursive=True) if "ray::MapWorker" in one.name())
        actor.kill()

    with ThreadPoolExecutor() as threads:
        killing = threads.submit(kill_an_actor)
        assert care.audit(archive, out=tmp_path / "run", model=tiny_model).status == "complete"
        killing.result()
    assert_same_rows(tmp_path / "run", undisturbed)


def test_an_embedded_ray_stays_on_loopback_logs_no_text_and_ends_with_ctrl_c(archive, tiny_model, tmp_path):
    with audit_process(archive, tmp_path / "run", tiny_model) as (job, logs):
        wait_until(lambda: parts(tmp_path / "run"))
        started = job.children(recursive=True)
        own = {process.pid for process in [job, *started]}
        hosts = {end.ip for one in psutil.net_connections() if one.pid in own for end in (one.laddr, one.raddr) if end}
        job.send_signal(signal.SIGINT)
        assert job.wait(120) == 130
        wait_until(lambda: all(map(is_gone, started)))

        assert hosts
        assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
        assert "Traceback" not in (logs / "output").read_text()
        written = [path for path in [*logs.rglob("*"), *(tmp_path / "run").rglob("*.json*")] if path.is_file()]
        assert len(written) > 10
        assert [path for path in written if MARKER.encode() in path.read_bytes()] == []


def test_a_workers_error_arrives_without_its_text(ray_cluster):
    def step(record):
        raise KeyError(record)

    with pytest.raises(RuntimeError, match="KeyError") as failure:
        list(Flow.of([MARKER]).through_tasks(step, 1).results())
    assert MARKER not in str(failure.value)


def test_a_full_disk_exits_3_and_a_rerun_finishes(ray_cluster, tiny_model, tmp_path, monkeypatch, capsys):
    write_chats(tmp_path / "logs.jsonl", [chat(1)])
    command = ["audit", str(tmp_path / "logs.jsonl"), "--out", str(tmp_path / "run"), "--model", str(tiny_model)]
    writes = iter(range(2))

    def fsync(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as fault:
        fault.setattr(location.os, "fsync", fsync)
        assert main(command) == 3
    assert "No space left" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "run").rglob("*") if path.is_file()] == ["manifest.json"]
    assert main(command) == 0
    assert len(rows(tmp_path / "run")) == 3


@contextmanager
def failing_s3(fails, monkeypatch):
    """Another door to the same store, which answers 503 whenever `fails()` says so."""
    store = DomainDispatcherApplication(create_backend_app)

    def application(request, respond):
        if not fails():
            return store(request, respond)
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond("503 Slow Down", [("Content-Type", "application/xml")])
        return [b"<Error><Code>SlowDown</Code></Error>"]

    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    yield
    server.shutdown()


def test_s3_errors_are_waited_out(bucket, monkeypatch):
    requests = iter(range(1000))
    with failing_s3(lambda: next(requests) % 2 == 0, monkeypatch):
        part = Location(f"{bucket}/part")
        part.publish(b"whole")
        assert part.read_bytes() == b"whole"
    assert next(requests) >= 4


def test_lasting_s3_errors_publish_nothing(bucket, monkeypatch):
    with monkeypatch.context() as fault, failing_s3(lambda: True, fault):
        fault.setattr(location, "_S3_ATTEMPTS", 2)
        with pytest.raises(OSError, match="SlowDown"):
            Location(f"{bucket}/part").publish(b"whole")
    assert list(Location(bucket).objects()) == []
