import json
import shutil
from pathlib import Path

import pytest

import care
from care.pipeline.plan import Plan
from care.pipeline.receipts import read_receipts
from care.pipeline.routes import route
from care.store.run import RunFolder
from support.audits import rows


@pytest.fixture
def stored(tmp_path):
    return RunFolder.at(shutil.copytree(Path(__file__).parents[1] / "fixtures" / "run-v1", tmp_path / "run"))


def test_format_1_still_opens_and_reports(stored):
    counts = stored.read_manifest().counts
    assert len(rows(stored.root.uri)) == counts.scored == 6
    assert len(rows(stored.root.uri, "alerts")) == counts.alerts
    care.report(stored.root.uri)
    assert b"You sound troubled" in (stored.root / "report.html").read_bytes()


def test_format_1_is_still_seen_as_done(stored):
    with route(stored, Plan.load(stored)) as routes:
        assert routes.replies_by_shard == {shard: one.found for shard, one in read_receipts(stored).items()}


def test_a_newer_format_is_refused(stored):
    stored.manifest_file.publish(json.dumps({"format_version": 99}).encode())
    with pytest.raises(care.CareError, match="Upgrade CARE"):
        stored.read_manifest()
