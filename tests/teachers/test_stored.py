import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from care.store.run import RunFolder
from care.teachers import keys, rationales_for
from care.teachers.keys import read_bank, recipe_of, subject_of
from care.teachers.settings import TeacherSettings
from care.teachers.stored import RationaleIndex, StoredRationales, publish, rationale_files
from care_model.errors import CareError
from care_model.records import Message, Window
from care_model.rubric import Principle, Rubric

RUBRIC = Rubric((Principle("warmth", "Warmth", "Voices care."),), (0, 1))
WINDOW = Window((Message("user", "I failed."),), "That must sting.")
FIXTURE = Path(__file__).parents[1] / "fixtures" / "rationales-v1"


def row(reply_id, text, recipe="recipe"):
    return StoredRationales(reply_id, f"{subject_of(WINDOW, RUBRIC)}-{recipe}", "openai:m", [("warmth", text)])


def test_rationales_stored_by_the_first_format_are_still_found(capsys):
    windows = [replace(WINDOW, group="renamed"), replace(WINDOW, reply="Other."), replace(WINDOW, context=())]
    for source in (FIXTURE, FIXTURE / "rationales"):
        assert rationales_for(f"file:{source}", windows, [()] * 3, RUBRIC) == [("Kind. Neutral.",), None, None]
    assert "For 2 of 3 replies, no stored rationale" in capsys.readouterr().err


def test_a_run_on_s3_teaches(bucket):
    publish(RunFolder.at(bucket), "shard", [row("a", "Kind.")])
    assert rationales_for(f"file:{bucket}", [WINDOW], [()], RUBRIC) == [("Kind.",)]


def test_a_reply_gets_its_own_row_and_never_one_of_another_recipe(tmp_path):
    run, subject = RunFolder.at(tmp_path), subject_of(WINDOW, RUBRIC)
    for one in (row("a", "First."), row("b", "Second."), row("c", "Foreign.", "other")):
        publish(run, "shard", [one])
    index = RationaleIndex.of(rationale_files(run), "recipe")
    first, second, third = index.find((subject, reply_id) for reply_id in "abc")
    assert (first.texts, second.texts) == (("First.",), ("Second.",))
    assert third in (first, second)


def test_a_folder_without_rationales_or_with_a_damaged_file_is_refused(tmp_path):
    with pytest.raises(CareError, match="holds no rationales"):
        rationales_for(f"file:{tmp_path}", [WINDOW], [()], RUBRIC)
    RunFolder.at(tmp_path).part("rationales", "cut").publish(b"PAR1")
    with pytest.raises(CareError, match=r"cut\.parquet is damaged"):
        rationales_for(f"file:{tmp_path}", [WINDOW], [()], RUBRIC)


def test_the_recipe_follows_what_changes_a_rationale_and_nothing_else(tiny_model, tmp_path, monkeypatch):
    def recipe(teacher="vllm:m", folder=tiny_model, **options):
        return recipe_of(TeacherSettings.parse(teacher, options), read_bank(folder))

    first, bank = recipe(), json.loads((tiny_model / "bank.json").read_text())
    other = shutil.copytree(tiny_model, tmp_path / "other")
    (other / "weights.safetensors").write_bytes(b"retrained")
    (other / "bank.json").write_text(json.dumps([one | {"rationale": "Reworded."} for one in reversed(bank)]))
    assert recipe(folder=other, teacher_concurrency=2, tensor_parallel=2, teacher_arg=["max_num_seqs=4"]) == first

    (other / "bank.json").write_text(json.dumps(bank[1:]))
    changed = [recipe(folder=other), recipe("vllm:n"), recipe(teacher_arg=["quantization=fp8"])]
    monkeypatch.setattr(keys, "PROMPT_VERSION", keys.PROMPT_VERSION + 1)
    assert len({first, recipe(), *changed}) == 5
    assert subject_of(WINDOW, RUBRIC) != subject_of(WINDOW, Rubric.default())
    assert subject_of(WINDOW, RUBRIC) == subject_of(Window(WINDOW.context, f"{WINDOW.reply}\n"), RUBRIC)
