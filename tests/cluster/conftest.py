"""A real cluster on loopback. It and its clients run in subprocesses, apart from the session's embedded Ray."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

HERE = Path(__file__).parent
TIMEOUT = 600


class Cluster:
    def __init__(self, process, environment):
        self._process, self.environment, self._workers, self._clients = process, environment, [], []
        self.address, self.url = self._answer()

    def add_node(self, cpus=1, gpus=0):
        self._workers.append(self._order({"num_cpus": cpus, "num_gpus": gpus}))
        return self._workers[-1]

    def kill_node(self, node):
        self._workers.remove(node)
        self._order(node)

    def start(self, *arguments, hiding=None, cwd=None, **variables):
        """Python with `arguments`. Below the folder `hiding` it has a copy of the files, which no node can see."""
        command = [sys.executable, *map(str, arguments)]
        if hiding:
            if not shutil.which("unshare") or subprocess.run(["unshare", "-m", "true"], check=False).returncode:
                pytest.skip("hiding a folder from the nodes needs `unshare -m`")
            own = hiding.rename(hiding.with_name("own"))
            hiding.mkdir()
            command = [
                "unshare",
                "-m",
                "sh",
                "-c",
                'mount --bind "$0" "$1" && shift && exec "$@"',
                own,
                hiding,
                *command,
            ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self._clients.append(subprocess.Popen(command, env=self.environment | variables, cwd=cwd, **pipes))
        return self._clients[-1]

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    @staticmethod
    def finish(client):
        out, err = client.communicate(timeout=TIMEOUT)
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(client.args, client.returncode, out, err)

    @staticmethod
    def read_until(client, text):
        seen = ""
        while text not in seen:
            line = client.stderr.readline()
            assert line, f"{text!r} never came:\n{seen}"
            seen += line
        return seen

    def clear(self):
        while self._clients:
            with self._clients.pop() as client:
                client.kill()
        for node in list(self._workers):
            self.kill_node(node)

    def _order(self, order):
        print(json.dumps(order), file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        return json.loads(next(line for line in self._process.stdout if line.startswith("answer ")).split(" ", 1)[1])


def _environment(home):
    # Without this file, a head asks the clouds' metadata addresses who it is.
    Path(home, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    return os.environ | {
        "HOME": home,
        "RAY_TMPDIR": home,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_worker_niceness": "0",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }


def _stop(process):
    family = psutil.Process(process.pid).children(recursive=True)
    process.stdin.close()
    for survivor in psutil.wait_procs(family, timeout=5)[1]:
        with suppress(psutil.NoSuchProcess):
            survivor.kill()


@pytest.fixture(scope="module")
def head(s3_server):
    with ExitStack() as stack:
        # Not pytest's folder: the path of a Unix socket must be short.
        home = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        environment, pipes = _environment(home), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, HERE / "nodes.py"]
        process = stack.enter_context(subprocess.Popen(command, env=environment, cwd=home, **pipes))
        stack.callback(_stop, process)
        yield Cluster(process, environment)


@pytest.fixture
def cluster(head):
    """A head with no CPUs, and no workers yet."""
    yield head
    head.clear()
