import subprocess
import sys

from care.cli import main
from support.runs import write_run


def test_a_new_process_rebuilds_the_same_page_without_torch_or_ray(tmp_path):
    write_run(tmp_path, 8, users=2, tags={"bot": ["a", "b"]})
    assert main(["report", str(tmp_path)]) == 0
    first = (tmp_path / "report.html").read_bytes()
    (tmp_path / "report.html").unlink()
    script = (
        "import sys, care; care.report(sys.argv[1]); care.report(sys.argv[1]); print({'torch', 'ray'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "set()\n"
    assert (tmp_path / "report.html").read_bytes() == first


def test_a_run_on_s3_without_its_text(bucket, capsys):
    run = write_run(f"{bucket}/run", 3, risk_rate=1)
    assert main(["report", f"{bucket}/run", "--no-text"]) == 0
    assert capsys.readouterr().out == f"{bucket}/run/report.html\n"
    page = (run.root / "report.html").read_bytes()
    assert b"chat-2" in page
    assert b"Worry" not in page


def test_a_folder_that_is_not_a_run_is_refused(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert "no manifest.json" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
