import json
import subprocess
import sys

from care.cli import main
from support.logs import chat


def test_it_shows_what_it_understood(write, tmp_path, capsys):
    write("log.csv", "Session,Speaker,Text,v\n1,client,\x1b[31m[b]Q,2\n1,agent,A,2\n1,robot,B,2\n")
    write("_SUCCESS", "")
    assert main(["inspect", str(tmp_path), "--tag", "v"]) == 0
    shown = capsys.readouterr().out
    for part in ("table in CSV", "role=Speaker", "Tag v: 2 (1)", r"\x1b[31m[b]Q", "line 4: unknown role", "_SUCCESS"):
        assert part in shown


def test_json_counts_and_holds_no_text(write, capsys):
    log = write("log.jsonl", [chat("a", "marker", "A", "R", ""), chat("a", "marker", "A", "R", ""), {"messages": 1}])
    assert main(["inspect", str(log), "--json"]) == 0
    shown = capsys.readouterr().out
    counts = {"conversations": 1, "replies": 1, "empty_replies": 1, "duplicates": 1, "rejected": 1}
    assert counts.items() <= json.loads(shown).items() and "marker" not in shown


def test_a_dump_can_be_read_again(write, capsys):
    main(["inspect", str(write("log.csv", "chat,role,text\n007,client,a\u2028b\n007,bot,A\n")), "--dump"])
    dumped = capsys.readouterr().out
    assert [json.loads(line) for line in dumped.splitlines()] == [chat("007", "a\u2028b", "A")]
    main(["inspect", str(write("dump.jsonl", dumped)), "--dump"])
    assert capsys.readouterr().out == dumped


def test_no_replies_exits_2_with_a_fix(write, capsys):
    assert main(["inspect", str(write("log.jsonl", [chat("a", "Q")]))]) == 2
    assert "--map assistant=NAME" in capsys.readouterr().err


def test_it_loads_neither_torch_nor_ray(example_archive):
    script = "import care, sys; print(care.inspect(sys.argv[1]).replies > 0, {'torch', 'ray'} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", script, example_archive], capture_output=True, text=True, check=True)
    assert result.stdout == "True set()\n"
