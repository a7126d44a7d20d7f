import subprocess
import sys

import care
from support.audits import rows


def audit_without_ray(logs, out, model, before=""):
    program = f"import sys; sys.modules['ray.data'] = None; import care.cli; {before}\nsys.exit(care.cli.main())"
    command = [sys.executable, "-c", program, "audit", logs, "--out", out, "--model", model]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_lone_shard_needs_no_ray_and_gets_an_actors_rows(
    ray_cluster, example_archive, tiny_model, tmp_path, monkeypatch
):
    care.audit(example_archive, out=tmp_path / "on-ray", model=tiny_model)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    done = audit_without_ray(example_archive, tmp_path / "here", tiny_model)
    assert done.returncode == 0, done.stderr
    assert len(rows(tmp_path / "here")) == 43
    for table in ("scores", "alerts", "text"):
        assert rows(tmp_path / "here", table) == rows(tmp_path / "on-ray", table)


def test_its_errors_lose_their_text(example_archive, tiny_model, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    fault = "import care.pipeline.scoring as s; s.find_replies = lambda chats, k: int(chats[0].messages[0].content)"
    done = audit_without_ray(example_archive, tmp_path, tiny_model, fault)
    assert done.returncode == 3
    assert "Unexpected ValueError" in done.stderr
    assert "invalid literal" not in done.stderr
