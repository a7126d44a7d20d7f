"""Ask a cluster for what a job cannot start without, and wait for it for a limited time."""

import math
import os
import sys
from collections.abc import Mapping

from care_model.errors import CareError

WAIT_VARIABLE = "CARE_WAIT_SECONDS"
_DEFAULT_WAIT_SECONDS = 900
_SILENT_SECONDS = 3


def wait_seconds() -> float:
    try:
        seconds = float(os.environ.get(WAIT_VARIABLE) or _DEFAULT_WAIT_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise CareError(f"{WAIT_VARIABLE} must be a number of seconds, such as {_DEFAULT_WAIT_SECONDS}.")
    return seconds


def wait_for(each: Mapping[str, float], wanted: str, workers: int = 1) -> None:
    """Until `workers` processes that reserve `each` could start together. An autoscaler sees the request."""
    from ray.util import placement_group, remove_placement_group

    seconds, bundle = wait_seconds(), {kind: amount for kind, amount in each.items() if amount}
    group = placement_group([bundle] * workers)
    try:
        if group.wait(_SILENT_SECONDS):
            return
        print(f"Waiting up to {seconds:g} seconds for {wanted}. {_holdings()}", file=sys.stderr)
        if not group.wait(max(1, math.ceil(seconds - _SILENT_SECONDS))):
            raise CareError(
                f"Gave up after {seconds:g} seconds of waiting for {wanted}. {_holdings()} "
                f"Add nodes, check the autoscaler's limits with `ray status`, or raise {WAIT_VARIABLE}."
            )
    finally:
        remove_placement_group(group)


def _holdings() -> str:
    import ray

    total, free = ray.cluster_resources(), ray.available_resources()
    kinds = (f"{total.get(kind, 0):g} {kind}s ({free.get(kind, 0):g} free)" for kind in ("CPU", "GPU"))
    return f"The cluster has {' and '.join(kinds)}."
