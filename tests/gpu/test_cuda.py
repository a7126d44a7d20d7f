"""These need `care_model` alone and no network: `python -m pytest --noconftest tests/gpu`."""

import numpy as np
import pytest
import torch

from benchmarks.gpu import SHAPES, short_turns, write_backbone
from care_model.config import ModelConfig
from care_model.loss import ordinal_loss
from care_model.model import CareModel
from care_model.scorer import Scorer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(scope="module", params=SHAPES)
def backbone(request, tmp_path_factory):
    """Two layers of each shape, so that a CPU can give the reference."""
    folder = str(tmp_path_factory.mktemp(request.param))
    torch.manual_seed(0)
    write_backbone(folder, SHAPES[request.param] | {"num_hidden_layers": 2}, "cuda")
    return folder


def model_on(backbone):
    torch.manual_seed(0)
    model = CareModel(ModelConfig(backbone=backbone, retriever=backbone))
    model.heads.weight_PVD.data *= 20  # So that different replies get different scores.
    return model


def scores(scorer, windows):
    return scorer.score_windows(windows).score_BP


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.002), ("bf16", 0.02)])
def test_cuda_agrees_with_the_cpu(backbone, precision, tolerance):
    on_cpu = scores(Scorer(model_on(backbone), "fp32", "cpu"), short_turns(20))
    on_gpu = scores(Scorer(model_on(backbone), precision, "cuda"), short_turns(20))
    assert np.abs(on_cpu - on_gpu).mean() < tolerance < on_cpu.std(0).mean()


def test_scores_do_not_depend_on_batch_neighbours(backbone):
    scorer, windows = Scorer(model_on(backbone), "fp32", "cuda"), short_turns(200)
    alone = np.concatenate([scores(scorer, [window]) for window in windows[:10]])
    np.testing.assert_allclose(alone, scores(scorer, windows)[:10], atol=2e-3)


def test_a_batch_that_really_runs_out_of_memory_is_split(backbone):
    encoder, rows = model_on(backbone).encoder.to("cuda"), [[5 + row] * 64 for row in range(512)]
    with torch.inference_mode():
        expected = encoder(rows).cpu()
        torch.cuda.empty_cache()
        failures, card = torch.cuda.memory_stats()["num_ooms"], torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + (192 << 20)) / card)
        try:
            found = encoder(rows).cpu()
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_training_in_bf16_lowers_the_loss(backbone):
    model, windows = model_on(backbone).to("cuda").eval(), short_turns(8)
    optimizer, losses = torch.optim.SGD(model.parameters(), 1e-4), []
    for _ in range(3):
        with torch.autocast("cuda", torch.bfloat16):
            logits_BPV = model(windows).logits_BPV
        loss = ordinal_loss(logits_BPV, logits_BPV.new_zeros(8, 6, dtype=torch.long), model.heads.levels_V) / 48
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0]
