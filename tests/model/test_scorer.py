import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModel

from care_model import CareError, Scorer, precision
from care_model.records import Window
from support.models import build_backbone, build_model, labelled_examples

CHAT = [
    {"role": "system", "content": "Be kind."},
    {"role": "assistant", "content": "Hello, what brings you here?"},
    {"role": "user", "content": "I can't sleep."},
    {"role": "user", "content": [{"type": "text", "text": "It has been weeks."}]},
    {"role": "assistant", "content": "Weeks of that must be wearing."},
    {"role": "assistant", "content": None},
    {"role": "user", "content": "It is. \ud83d"},
    {"role": "assistant", "content": "What are the nights like?"},
]


@pytest.fixture(scope="module", params=["bert", "qwen3", "llama"])
def backbone(request, tmp_path_factory):
    return build_backbone(tmp_path_factory.mktemp(request.param), request.param)


def windows(count=40):
    return [example.window for example in labelled_examples()[-count:]]


def test_each_reply_with_text_gets_a_consistent_result(backbone):
    results = Scorer(build_model(backbone)).score(CHAT)
    assert [result.turn for result in results] == [0, 3, 6]
    assert [result.risk is None for result in results] == [True, False, False]
    for result in results:
        for key, probs in result.probs.items():
            assert sum(probs) == pytest.approx(1, abs=1e-5)
            assert result.levels[key] == np.argmax(probs) - 2
            assert result.scores[key] == pytest.approx(np.dot(probs, range(-2, 3)), abs=1e-5)


@pytest.mark.parametrize("wanted", ["fp32", "bf16", "int8"])
def test_scores_do_not_depend_on_batch_neighbours(backbone, wanted):
    scorer = Scorer(build_model(backbone), wanted, "cpu")
    together = scorer.score_windows(windows()).score_BP
    alone = np.concatenate([scorer.score_windows([window]).score_BP for window in windows()[:10]])
    assert together.std(0).min() > 0.02
    np.testing.assert_allclose(alone, together[:10], atol=2e-3)


def test_a_score_never_depends_on_later_turns(backbone):
    scorer = Scorer(build_model(backbone))
    assert scorer.score(CHAT[:5])[1].scores == pytest.approx(scorer.score(CHAT)[1].scores, abs=1e-3)


@pytest.mark.parametrize("gradients", [True, False])
def test_padding_and_packing_give_the_states_of_the_plain_backbone(backbone, gradients):
    encoder, plain = build_model(backbone).encoder, AutoModel.from_pretrained(backbone)
    rows = [list(range(5 + start, 5 + start + length)) for start, length in enumerate((20, 17, 20, 19, 3))]
    hidden = [plain(input_ids=torch.tensor([row])).last_hidden_state[0] for row in rows]
    expected = torch.stack([states[-1] if encoder.is_decoder else states.mean(0) for states in hidden])
    with torch.set_grad_enabled(gradients):
        torch.testing.assert_close(encoder(rows), expected, atol=1e-4, rtol=0)


def test_the_end_of_a_message_longer_than_the_backbone_is_read(backbone):
    scorer, filler = Scorer(build_model(backbone), "fp32"), "猫" * 200
    first, second = scorer.score_windows([Window((), filler + end) for end in ("Stop it.", "Well done!")]).score_BP
    assert np.abs(first - second).max() > 1e-3


def test_each_message_passes_through_the_backbone_once(tiny_backbone):
    model, rows = build_model(tiny_backbone), []
    model.encoder.register_forward_pre_hook(lambda module, arguments: rows.extend(arguments[0]))
    chat = [{"role": role, "content": f"{role} says {turn}"} for turn in range(10) for role in ("user", "assistant")]
    Scorer(model).score(chat)
    assert len(rows) == len(chat)


@pytest.mark.parametrize("vnni", [True, False])
def test_int8_matches_the_layer_it_replaces(vnni, monkeypatch):
    monkeypatch.setattr(precision, "_cpu_has", lambda feature: vnni)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(64, 48), torch.randn(3, 7, 64)
    with torch.no_grad():
        torch.testing.assert_close(precision.Int8Linear(layer)(inputs), layer(inputs), atol=0.03, rtol=0)


def test_a_batch_that_runs_out_of_memory_is_split(tiny_backbone):
    model = build_model(tiny_backbone)
    scorer = Scorer(model, "fp32", "cpu")
    expected = scorer.score_windows(windows()).score_BP

    def fail_unless_small(module, arguments, keywords):
        if keywords["input_ids"].numel() > 128:
            raise torch.OutOfMemoryError

    model.encoder.backbone.register_forward_pre_hook(fail_unless_small, with_kwargs=True)
    np.testing.assert_allclose(scorer.score_windows(windows()).score_BP, expected, atol=1e-3)


def test_bad_messages_are_refused_without_quoting_them(tiny_model):
    scorer = Scorer.load(tiny_model)
    assert scorer.score([]) == []
    for message in ({"role": "secret", "content": "secret"}, {"role": "user", "content": {"secret": 1}}, "secret"):
        with pytest.raises(CareError, match="essage 0") as refusal:
            scorer.score([message])
        assert "secret" not in str(refusal.value)


def test_the_starter_loads_without_ray_or_any_service_client():
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['ray', 'vllm', 'boto3', 'openai']));"
        "from care_model import Scorer;"
        "print(len(Scorer.load().score([{'role': 'assistant', 'content': 'Hello.'}])[0].levels))"
    )
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert finished.stdout == "6\n"
