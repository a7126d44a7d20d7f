"""Jobs on a real head and real workers."""

import json
import shutil
import signal
from pathlib import Path

import pytest
import requests

import care
from care.store.location import Location
from care.store.run import RunFolder
from support.audits import chat, parts, rows, write_chats
from support.labels import easy_records, write_records
from support.waiting import wait_until

pytestmark = pytest.mark.nodes

DRIVERS = Path(__file__).with_name("drivers.py")


def submitting(cluster, *command, flags=()):
    return "-m", "care", "submit", "--address", cluster.url, *flags, "--", *command


def jobs_api(cluster, path=""):
    headers = {"Authorization": f"Bearer {cluster.environment['RAY_AUTH_TOKEN']}"}
    return requests.get(f"{cluster.url}/api/jobs/{path}", headers=headers, timeout=60).json()


def job_id(stderr):
    return stderr.partition("Submitted ")[2].partition(".")[0]


def findings(cluster, driver):
    done = cluster.finish(driver)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.partition("\nfound ")[2].splitlines()[0])


def test_a_submitted_audit_waits_for_a_node_outlives_it_and_gives_an_undisturbed_runs_rows(
    cluster, bucket, tiny_model, tmp_path
):
    logs, out = f"{bucket}/logs.jsonl", f"{bucket}/run"
    write_chats(logs, (chat(number, topic="work and sleep " * 8) for number in range(600)))
    (tmp_path / "patients.csv").write_text("stays here")
    flags = "--model", tiny_model, "--precision", "fp32"
    command = submitting(cluster, "audit", logs, "--out", out, *flags)
    secret = "sk-" + "x" * 30
    client = cluster.start(*command, cwd=tmp_path, OPENAI_API_KEY=secret, RAY_ADDRESS="127.0.0.1:9")
    progress = cluster.read_until(client, "Waiting up to 900 seconds for a free CPU")
    # Now, because Ray deletes a job's code when it ends.
    shipped = Path(cluster.environment["RAY_TMPDIR"], "ray/session_latest/runtime_resources/py_modules_files")
    assert {path.name for path in shipped.glob("*/*")} == {"care", "care_model"}
    assert not list(shipped.rglob("patients.csv"))

    first = cluster.add_node()
    wait_until(lambda: parts(out) or client.poll() is not None)
    cluster.kill_node(first)
    before = parts(out)
    cluster.add_node()
    done = cluster.finish(client)

    assert done.returncode == 0, done.stderr
    assert f"{out}/report.html" in done.stdout and "Scoring" in done.stderr and "Scoring" not in done.stdout
    assert 0 < len(before) < len(parts(out))
    calm = cluster.run("-m", "care", "audit", logs, "--out", f"{bucket}/calm", *flags, "--address", cluster.address)
    assert calm.returncode == 0, calm.stderr
    for table in ("scores", "alerts"):
        assert rows(out, table) == rows(f"{bucket}/calm", table)
    assert RunFolder.at(out).read_manifest().counts.scored == 1800

    job = jobs_api(cluster, job_id(progress))
    assert secret not in json.dumps(job) and cluster.environment["RAY_AUTH_TOKEN"] not in json.dumps(job)
    assert not job["runtime_env"].get("working_dir")


def test_ctrl_c_stops_the_job(cluster, bucket, tiny_model, example_archive):
    client = cluster.start(*submitting(cluster, "audit", example_archive, "--out", bucket, "--model", tiny_model))
    job = job_id(cluster.read_until(client, "Running entrypoint"))
    client.send_signal(signal.SIGINT)
    assert cluster.finish(client).returncode == 130
    wait_until(lambda: jobs_api(cluster, job)["status"] == "STOPPED")


def test_a_detached_job_gives_its_id_and_runs_on(cluster, bucket):
    done = cluster.run(
        *submitting(cluster, "train", f"{bucket}/none.csv", "--out", bucket, "--workers", "0", flags=["--detach"])
    )
    assert done.returncode == 0, done.stderr
    job = done.stdout.strip()
    wait_until(lambda: jobs_api(cluster, job)["status"] == "FAILED")
    assert "--workers must be 1 or more" in jobs_api(cluster, f"{job}/logs")["logs"]


def test_a_job_that_gets_no_cpu_gives_up_with_its_own_exit_code(cluster, bucket, tiny_model, example_archive):
    command = submitting(cluster, "audit", example_archive.name, "--out", bucket, "--model", tiny_model)
    done = cluster.run(*command, cwd=example_archive.parent, CARE_WAIT_SECONDS="4")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Gave up after 4 seconds of waiting for a free CPU. The cluster has 0 CPUs" in done.stderr


def test_submit_names_a_path_that_the_cluster_cannot_see(cluster, bucket, tmp_path):
    write_chats(tmp_path / "laptop/logs.jsonl", [chat(1)])
    command = submitting(cluster, "audit", tmp_path / "laptop/logs.jsonl", "--out", bucket)
    done = cluster.run(*command, hiding=tmp_path / "laptop")
    assert done.returncode == 2 and f"The cluster cannot see {tmp_path}/laptop/logs.jsonl" in done.stderr


def test_a_wrong_token_is_refused_by_either_door(cluster, bucket, tiny_model, example_archive):
    audit = "audit", example_archive, "--out", bucket, "--model", tiny_model
    for command in (submitting(cluster, *audit), ("-m", "care", *audit, "--address", cluster.address)):
        done = cluster.run(*command, RAY_AUTH_TOKEN="wrong")
        assert done.returncode == 2 and "token" in done.stderr, done.stderr


def test_another_ray_version_is_named(cluster, bucket, tiny_model, example_archive):
    older = "import sys, ray, care.cli; ray.__version__ = '2.0.0'; sys.exit(care.cli.main())"
    audit = "audit", example_archive, "--out", bucket, "--model", tiny_model
    done = cluster.run("-c", older, *audit, "--address", cluster.address)
    assert done.returncode == 2 and "Version mismatch" in done.stderr and "Ray: 2.0.0" in done.stderr, done.stderr


def test_nodes_must_see_the_drivers_files_and_have_its_code(cluster, bucket, tiny_model, tmp_path):
    cluster.add_node()
    hidden, shared = tmp_path / "hidden", tmp_path / "shared"
    for folder in (hidden, shared):
        write_chats(folder / "logs.jsonl", [chat(1)])
    audit, flags = ("-m", "care", "audit"), ("--model", tiny_model, "--address", cluster.address)
    done = cluster.run(*audit, hidden, "--out", f"{bucket}/run", *flags, hiding=hidden)
    assert done.returncode == 2 and f"cannot see {hidden}/logs.jsonl." in done.stderr, done.stderr

    newer = shutil.copytree(care.__path__[0], tmp_path / "newer/care")
    (newer / "feature.py").write_text("NEW = True\n")
    command = "-m", "care", "audit", shared, "--out", bucket, "--model", tiny_model, "--address", cluster.address
    done = cluster.run(*command, cwd=shared, PYTHONPATH=str(newer.parent))
    assert done.returncode == 2 and "has another version of CARE" in done.stderr, done.stderr


def test_training_needs_a_shared_folder_and_its_gpus(cluster, tiny_model, tmp_path):
    cluster.add_node()
    labels, hidden = write_records(tmp_path / "labels.jsonl", easy_records()), tmp_path / "hidden"
    hidden.mkdir()
    train = "-m", "care", "train", labels, "--model", tiny_model, "--address", cluster.address, "--out", hidden
    done = cluster.run(*train, "--workers", "2", "--set", "train.device=gpu")
    assert done.returncode == 2 and "2 workers need a GPU each" in done.stderr, done.stderr
    done = cluster.run(*train, hiding=hidden)
    assert done.returncode == 2 and f"cannot see {hidden}." in done.stderr, done.stderr


def test_a_submitted_training_on_two_nodes_resumes_after_its_driver_is_stopped(cluster, bucket, tiny_model, tmp_path):
    for _ in range(2):
        cluster.add_node()
    labels, out = write_records(tmp_path / "labels.jsonl", easy_records(10)), f"{bucket}/model"
    flags = "--workers", "2", "--set", "train.epochs=8", "--set", "train.checkpoint_steps=1"
    command = submitting(cluster, "train", labels, "--model", tiny_model, "--out", out, *flags)
    client = cluster.start(*command)
    job = job_id(cluster.read_until(client, "Epoch 1"))
    client.send_signal(signal.SIGINT)
    wait_until(lambda: jobs_api(cluster, job)["status"] == "STOPPED")
    done = cluster.run(*command)
    assert done.returncode == 0 and "Resuming after update" in done.stderr, done.stderr
    record = json.loads(Location.of(f"{out}/training.json").read_bytes())
    assert (record["workers"], len(record["history"])) == (2, 8)


def test_actors_and_readers_follow_a_growing_cluster(cluster):
    first = cluster.add_node()
    driver = cluster.start(DRIVERS, "growth", RAY_ADDRESS=cluster.address)
    cluster.read_until(driver, "working")
    second = cluster.add_node()
    assert findings(cluster, driver) == {"nodes": sorted([first, second]), "overlapped_early": False}


def test_teachers_scorers_and_trainers_are_placed_on_the_gpu(cluster, tmp_path):
    cluster.add_node(cpus=2)
    gpu_node = cluster.add_node(cpus=2, gpus=1)
    found = findings(cluster, cluster.start(DRIVERS, "placements", cwd=tmp_path, RAY_ADDRESS=cluster.address))
    assert found.pop("int8_scorer")["gpus"] == 0
    shares = {"scorer": 0.5, "retriever": 0.1, "teacher": 0.8, "taught_scorer": 0.1, "trainer": 1}
    assert found == {name: {"node": gpu_node, "gpus": pytest.approx(share)} for name, share in shares.items()}
