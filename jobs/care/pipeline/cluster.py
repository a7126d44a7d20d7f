"""Join a Ray cluster, or start a private one that stays on loopback."""

import logging
import os
import secrets
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from care.pipeline.capacity import wait_for
from care.pipeline.joining import join
from care.pipeline.nodes import require_same_code

# Ray reads these when it is imported, and every process that it starts inherits them.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    # Ray's core prints an error about every Ray Data actor pool that is no fault.
    "RAY_BACKEND_LOG_LEVEL": os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal"),
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
}
# Despite its name, the first keeps Ray on 127.0.0.1 on every system, and stops it looking for a route outwards.
_EMBEDDED = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "VLLM_HOST_IP": "127.0.0.1"}
# Something that is not Ray may listen at the address, and Ray would try it twenty times.
_JOINED = {"RAY_gcs_server_port_wait_time_s": "2"}
_EMBEDDED_LABEL = "care-embedded"
_OBJECT_STORE_BYTES_A_CORE = 256 << 20


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Use the Ray that the caller started, else the cluster at `address` or $RAY_ADDRESS, else an embedded one."""
    if ray_is_running():
        yield
        return
    embedded = stays_here(address)
    own = _EMBEDDED | {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _process_token} if embedded else _JOINED
    with ExitStack() as stack:
        stack.enter_context(environment(_QUIET | own))
        import ray

        stack.callback(ray.shutdown)
        with warnings.catch_warnings(action="ignore"), _muted_stderr():
            if embedded:
                _start_embedded(stack.enter_context(TemporaryDirectory(prefix="care-ray-")))
            else:
                join(named_ray(address))
        if not embedded:
            wait_for({"CPU": 1}, "a free CPU")
            require_same_code()
        yield


def ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def named_ray(address: str | None) -> str:
    """Empty if the user named none."""
    return address or os.environ.get("RAY_ADDRESS", "")


def stays_here(address: str | None) -> bool:
    """Whether the job's Ray is an embedded one, so that its workers have this machine's packages."""
    return not can_grow() if ray_is_running() else named_ray(address) in ("", "local")


def can_grow() -> bool:
    """Whether nodes may join."""
    import ray

    return not any(_EMBEDDED_LABEL in node["Labels"] for node in ray.nodes())


# Ray keeps the first token that it sees, so every embedded cluster of one process shares it.
_process_token = secrets.token_hex(32)


def _start_embedded(home: str) -> None:
    import ray
    from ray._private import ray_constants

    # If the caller imported Ray first, it has already read the environment.
    ray_constants.ENABLE_RAY_CLUSTER = False
    # A head node asks the clouds' metadata addresses who it is, unless it finds this file in its home.
    Path(home, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
    real_home = str(Path.home())
    with environment({"HOME": home}), _minimal_agent():
        try:
            ray.init(
                "local",
                include_dashboard=False,
                labels={_EMBEDDED_LABEL: "true"},
                logging_level=logging.CRITICAL,
                log_to_driver=False,
                object_store_memory=_OBJECT_STORE_BYTES_A_CORE * min(16, os.cpu_count() or 1),
                runtime_env={"env_vars": {"HOME": real_home}},
            )
        except Exception as error:  # Ray reports a slow start as a bare Exception.
            raise OSError(f"Ray did not start: {error}") from error


@contextmanager
def _minimal_agent() -> Iterator[None]:
    """Where Ray can import this module, a node starts a metrics agent, and waits seconds for it."""
    name = "ray.dashboard.optional_deps"
    loaded, sys.modules[name] = sys.modules.get(name), None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]
        if loaded:
            sys.modules[name] = loaded


@contextmanager
def environment(changes: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _muted_stderr() -> Iterator[None]:
    """Ray's core greets from C++, past `sys.stderr`. Failures to start still arrive as exceptions."""
    original = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
