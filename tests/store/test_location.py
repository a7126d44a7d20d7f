import json
import socket
import subprocess
import sys

import boto3
import pytest

from care import CareError
from care.store import lock
from care.store.location import Location


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return Location.of(tmp_path / "run" if request.param == "disk" else request.getfixturevalue("bucket") + "/run")


def test_publishing_without_overwrite_has_one_winner(folder):
    assert [(folder / "a").publish(content, overwrite=False) for content in (b"1", b"2")] == [True, False]
    assert (folder / "a").read_bytes() == b"1"
    assert [entry.location.name for entry in folder.objects()] == ["a"]


def test_a_folder_does_not_list_its_neighbours(folder):
    Location(folder.uri + "2/a").publish(b"")
    assert list(folder.objects()) == []
    assert folder.stat() is None


def test_listing_is_paged(bucket):
    client = boto3.client("s3")
    for number in range(1005):
        client.put_object(Bucket=Location(bucket).name, Key=str(number))
    assert len(list(Location(bucket).objects())) == 1005


def test_a_missing_bucket_is_named(s3_server):
    with pytest.raises(CareError, match="'no-such-bucket' does not exist"):
        list(Location("s3://no-such-bucket/logs").objects())


def test_a_second_job_is_refused_until_the_first_ends(folder):
    with lock.exclusive(folder), pytest.raises(CareError, match="Another job"), lock.exclusive(folder):
        pass
    with lock.exclusive(folder):
        assert len(list(folder.objects())) == 1


def test_a_dead_jobs_lock_is_taken_over(folder):
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    (folder / "locks/1").publish(json.dumps({"host": socket.gethostname(), "pid": dead.pid, "started": 0}).encode())
    with lock.exclusive(folder):
        assert [entry.location.name for entry in folder.objects()] == ["2"]


def test_another_machines_lock_holds_until_its_lease_ends(folder, monkeypatch):
    (folder / "locks/1").publish(json.dumps({"host": "elsewhere", "pid": 1, "started": 0}).encode())
    with pytest.raises(CareError, match="Another job"), lock.exclusive(folder):
        pass
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0)
    with lock.exclusive(folder):
        assert [entry.location.name for entry in folder.objects()] == ["2"]
