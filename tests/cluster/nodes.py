"""A cluster in a process of its own. It prints its addresses, then obeys one JSON line at a time."""

import json
import socket
import sys
import time
from contextlib import suppress

from ray._private import services
from ray.cluster_utils import Cluster

from care.pipeline.cluster import _minimal_agent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answer(value):
    print("answer", json.dumps(value), flush=True)


def start_jobs_api_only(command, kind, start=services.start_ray_process, **options):
    """The dashboard's other parts are a process each, and one of them reports usage."""
    return start([*command, "--modules-to-load=JobHead,NodeHead"] if kind == "dashboard" else command, kind, **options)


def get_node_patiently(*arguments, get_node=services.get_node):
    """Ray gives a new node 30 seconds, which a busy machine can miss."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(RuntimeError):
            return get_node(*arguments)
    return get_node(*arguments)


def main():
    services.start_ray_process, services.get_node = start_jobs_api_only, get_node_patiently
    # As in cluster/, the head takes no work. The health check is quick, so that a lost node is missed soon.
    head = {
        "num_cpus": 0,
        "include_dashboard": True,
        "dashboard_host": "127.0.0.1",
        "dashboard_port": free_port(),
        "dashboard_agent_listen_port": free_port(),
        "_system_config": {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0},
    }
    cluster, workers = Cluster(initialize_head=True, head_node_args=head), {}
    try:
        answer([cluster.address, f"http://127.0.0.1:{head['dashboard_port']}"])
        for order in map(json.loads, sys.stdin):
            if isinstance(order, dict):
                with _minimal_agent():
                    node = cluster.add_node(**order)
                workers[node.node_id] = node
                answer(node.node_id)
            else:
                answer(cluster.remove_node(workers.pop(order), allow_graceful=False))
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
