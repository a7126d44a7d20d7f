"""Connect to a running cluster, and say quickly why where that cannot work."""

import logging
import socket
from urllib.parse import urlsplit

from care_model.errors import CareError

_CONNECT_SECONDS = 10


def join(address: str) -> None:
    if address != "auto":
        _require_listener(address)
    import ray
    from ray.exceptions import AuthenticationError

    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
    except Exception as error:  # Ray's have no common base, and it wraps a version mismatch in a ConnectionError.
        cause = error if isinstance(error, AuthenticationError) else error.__cause__ or error
        raise CareError(
            f"Cannot join the cluster at {address}. {str(cause).strip()}\n"
            "Give the head's HOST:PORT on one of the cluster's own nodes, or use `care submit`."
        ) from None


def _require_listener(address: str) -> None:
    """Ray itself tries a dead address for minutes."""
    if "://" in address:
        raise CareError(
            "--address and RAY_ADDRESS take the head's HOST:PORT here, such as head:6379. "
            "To send a job to a URL, use `care submit --address http://HOST:8265 -- ...`."
        )
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError:
        raise CareError(f"'{address}' is not a cluster's address. Write HOST:PORT, such as head:6379.") from None
    except OSError:
        raise CareError(
            f"No Ray cluster answers at {address}. Check the address, or leave it out to run here."
        ) from None
