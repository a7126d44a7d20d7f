"""One job at a time in a folder, also on S3, without a killed job blocking the next."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from care.store.location import Location, StoredObject
from care_model.errors import CareError

_HEARTBEAT_SECONDS = 15
LEASE_SECONDS = 90


@contextmanager
def exclusive(folder: Location) -> Iterator[None]:
    """Locks are numbered, and the highest counts. Creating the next is atomic, so one job wins a takeover."""
    locks = folder / "locks"
    earlier = _locks(locks)
    busy = CareError(
        f"Another job is working in {folder}. Wait for it, or use another folder. "
        f"If it was killed on another machine, its lock ends within {LEASE_SECONDS} seconds."
    )
    if earlier and _is_held(earlier[-1]):
        raise busy
    mine = locks / str(int(earlier[-1].location.name) + 1 if earlier else 1)
    holder = json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "started": psutil.Process().create_time()})
    if not mine.publish(holder.encode(), overwrite=False):
        raise busy
    stop = threading.Event()
    heartbeat = threading.Thread(target=_renew, args=(mine, holder.encode(), stop), daemon=True)
    heartbeat.start()
    try:
        # Numbers start again once a folder is free, so a job that listed long ago may have taken a different one.
        others = [lock for lock in _locks(locks) if lock.uri != mine.uri]
        if any(map(_is_held, others)):
            raise busy
        for lock in others:
            lock.location.delete()
        yield
    finally:
        stop.set()
        heartbeat.join()
        with suppress(OSError):
            mine.delete()


def _locks(folder: Location) -> list[StoredObject]:
    numbered = [entry for entry in folder.objects() if entry.location.name.isdigit()]
    return sorted(numbered, key=lambda entry: int(entry.location.name))


def _is_held(lock: StoredObject) -> bool:
    try:
        holder = json.loads(lock.location.read_bytes())
        if holder["host"] != socket.gethostname():
            return time.time() - lock.modified < LEASE_SECONDS
        process = psutil.Process(holder["pid"])
        return abs(process.create_time() - holder["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except (FileNotFoundError, psutil.NoSuchProcess):
        return False


def _renew(lock: Location, holder: bytes, stop: threading.Event) -> None:
    while not stop.wait(_HEARTBEAT_SECONDS):
        with suppress(OSError):  # The lease outlasts several missed beats.
            lock.publish(holder)
