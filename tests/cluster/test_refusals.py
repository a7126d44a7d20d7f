"""What is refused before any cluster is at work."""

import json
import shlex
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

import care
from care.pipeline.capacity import wait_seconds
from care.pipeline.joining import join
from care.pipeline.submitting.entry import EXPECTATIONS_VARIABLE, Expectations
from care.pipeline.submitting.request import JobRequest

AUDIT = "audit", "s3://logs", "--out", "s3://run"


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def answering():
    """Gives the URL of a server that answers every GET with one text."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.text.encode())

    def serve(text):
        server.text = text
        return f"http://127.0.0.1:{server.server_port}"

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield serve
        server.shutdown()


def expectations(request):
    return Expectations(**json.loads(request.variables[EXPECTATIONS_VARIABLE]))


def test_an_unreachable_address_is_named(closed_port):
    with pytest.raises(care.CareError, match=f"Cannot reach Ray's Jobs API at http://{closed_port}"):
        care.submit(*AUDIT, address=closed_port)
    with pytest.raises(care.CareError, match=f"No Ray cluster answers at {closed_port}"):
        join(closed_port)


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"ray_version": "2.9.3"}', r"runs Ray 2\.9\.3, and this CARE needs"), ("<html>", "not as Ray's Jobs API")],
)
def test_an_old_ray_or_another_server_is_named(answering, text, message):
    with pytest.raises(care.CareError, match=message):
        care.submit(*AUDIT, address=answering(text))


@pytest.mark.parametrize(
    "address", ["auto", "ray://127.0.0.1:9", "127.0.0.1:port", "http://", "http://me:pw@127.0.0.1:9"]
)
def test_submit_wants_a_dashboards_url(address):
    with pytest.raises(care.CareError, match=r"not the URL of a Ray dashboard|holds a password") as refusal:
        care.submit(*AUDIT, address=address)
    assert "pw@" not in str(refusal.value)


@pytest.mark.parametrize("address", ["http://127.0.0.1:9", "ray://127.0.0.1:9", "head", "127.0.0.1:port"])
def test_a_plain_command_wants_host_and_port(address):
    with pytest.raises(care.CareError, match="HOST:PORT"):
        join(address)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ((), "give audit or train"),
        (("report", "s3://run"), "give audit or train"),
        (AUDIT[:2], "--out"),
        ((*AUDIT, "--precison", "int8"), "--precison"),
        ((*AUDIT, "--address", "127.0.0.1:9"), "Put --address before"),
        ((*AUDIT, "--teacher-arg", "hf_token=hunter2"), "key, token or password"),
        ((*AUDIT, '--teacher-arg=extra_headers={"Authorization": "hunter2"}'), "key, token or password"),
        ((*AUDIT, "--model", "s3://me:hunter2@models"), "key, token or password"),
        ((*AUDIT, "--tag", "hunter2" * 3), "key, token or password"),
    ],
)
def test_a_wrong_command_or_a_secret_never_leaves_this_machine(command, message, closed_port, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2" * 3)
    with pytest.raises(care.CareError, match=message) as refusal:
        care.submit(*command, address=closed_port)
    assert "hunter2" not in str(refusal.value)


def test_only_an_openai_teacher_takes_its_servers_url_along():
    options = {"out": "s3://run", "teacher_arg": ["max_tokens=9", "tokenizer=t", "eos_token_id=2"]}
    assert JobRequest.of(AUDIT, [], options).variables.keys() == {EXPECTATIONS_VARIABLE}
    taught = JobRequest.of(AUDIT, [], options | {"teacher": "openai:m"})
    assert taught.variables.keys() == {EXPECTATIONS_VARIABLE, "OPENAI_BASE_URL"}


@given(st.lists(st.text("ab *$'\"\\;`é\n"), max_size=4))
def test_the_heads_shell_gets_every_word_as_it_was(words):
    assert shlex.split(JobRequest.of(words, [], {"out": "s3://run"}).entrypoint)[3:] == words


def test_every_local_path_is_expected_on_the_cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["earlier", "logs", "model", "runs", "stored"]
    for name in names:
        (tmp_path / name).mkdir()
    options = {"out": "runs/new", "model": "model", "reuse": ["earlier"], "teacher": "file:stored", "config": "encoder"}
    expected = expectations(JobRequest.of(AUDIT, ["logs/*.jsonl", "s3://logs"], options))
    assert expected.paths == [str(tmp_path / name) for name in names]
    assert not list(expected.unmet())


def test_a_cluster_with_other_packages_is_told_what_it_needs():
    requirements = ["ray>=99", "care-absent", "care-unneeded; python_version < '3'", "pytest"]
    (problem,) = Expectations(">=4", requirements, [], "/").unmet()
    assert all(part in problem for part in ("Python>=4 (has 3.", "ray>=99 (has 2.", "care-absent (has none)"))
    assert "unneeded" not in problem and "pytest" not in problem


@pytest.mark.parametrize("value", ["soon", "-1", "nan", "inf"])
def test_the_time_to_wait_must_be_a_number(value, monkeypatch):
    monkeypatch.setenv("CARE_WAIT_SECONDS", value)
    with pytest.raises(care.CareError, match="CARE_WAIT_SECONDS must be a number"):
        wait_seconds()
