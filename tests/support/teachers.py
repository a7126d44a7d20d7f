"""Servers for the openai teacher: a real llama-server, and a fake one for faults."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from care.store.digest import digest
from care_model.rubric import Rubric

KEYS = Rubric.default().keys
TOKENS_A_CALL = 1100


@dataclass(frozen=True)
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


def rationales_about(reply):
    """Different for each reply, without a word of it."""
    return {key: f"Case {digest(reply)[:8]} shows {key}. Neutral." for key in KEYS}


def completion(content, finish_reason="stop", **message):
    text = json.dumps(content) if isinstance(content, dict) else content
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish_reason}
    return Response({"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}})


def error(status, message, headers=None, **fields):
    # The header spares tests the client's own backoff.
    return Response({"error": {"message": message, **fields}}, status, headers or {"retry-after-ms": "1"})


class FakeServer(ThreadingHTTPServer):
    """`fault` takes a question and gives a `Response`, or `None` for a good answer."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.fault = lambda question: None
        self.bodies, self.questions = [], []
        self.at_once = self.most_at_once = 0
        self.lock = threading.Lock()

    @property
    def replies(self):
        return [question["reply"] for question in self.questions]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        question = json.loads(body["messages"][-1]["content"])
        with server.lock:
            server.bodies.append(body)
            server.questions.append(question)
            server.at_once += 1
            server.most_at_once = max(server.most_at_once, server.at_once)
        response = server.fault(question) or completion(rationales_about(question["reply"]))
        threading.Event().wait(response.delay)
        with server.lock:
            server.at_once -= 1
        content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(content), **response.headers}
        with suppress(ConnectionError):
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def fake_server(monkeypatch):
    with FakeServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server
        server.shutdown()


@contextmanager
def llama_server(*arguments):
    """Gives the base URL."""
    model = os.environ.get("CARE_TEST_GGUF")
    if not (shutil.which("llama-server") and model):
        pytest.skip("needs llama-server on PATH, and $CARE_TEST_GGUF as written by tests/support/gguf.py")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", str(port), "--offline", "--no-webui"]
    with subprocess.Popen([*command, "-t", "1", *arguments], stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_healthy(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None, "llama-server did not start"
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_healthy(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False
