"""Scoring speed on one GPU, for the starter's shape and for Qwen3-4B's, with random weights.

PYTHONPATH=. python benchmarks/gpu.py

It needs only what `care_model` needs, and no network. The text is the short turns of the starter's corpus.
"""

import argparse
import json
import multiprocessing
import time
from collections.abc import Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from care_model.config import BANK_FILE, STARTER, ModelConfig
from care_model.model import CareModel
from care_model.records import Exemplar, Message, Window
from care_model.scorer import Scorer
from care_model.windows import reply_windows

SHAPES: dict[str, dict[str, Any]] = {
    "starter": {
        "model_type": "bert",
        "hidden_size": 384,
        "intermediate_size": 1536,
        "num_hidden_layers": 6,
        "num_attention_heads": 12,
    },
    "qwen3-4b": {
        "model_type": "qwen3",
        "hidden_size": 2560,
        "intermediate_size": 9728,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
    },
}
MESSAGES_A_CONVERSATION = 20
PASSES = 3


@dataclass(frozen=True)
class Timing:
    started: float
    ended: float
    replies: int
    tokens: int
    operations: float
    """Multiplications and additions of the backbone's matrices on real tokens. Padding and attention earn nothing."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, action="append", help="by default, both")
    parser.add_argument("--processes", type=int, help="that share the card; by default as many as in an audit")
    parser.add_argument("--replies", type=int, default=5000, help="in one call; about a shard's worth")
    parser.add_argument("--compile", action="store_true", help="with torch.compile, to see whether it pays")
    parser.add_argument("--peak", type=float, default=989, help="dense bf16 TFLOPS; by default an H100 SXM's")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--layers", type=int, help="fewer, to try the benchmark on a small machine")
    options = parser.parse_args()
    print(torch.cuda.get_device_name() if options.device == "cuda" else options.device, "torch", torch.__version__)
    for name in options.shape or SHAPES:
        timings = measure(name, options)
        seconds = max(one.ended for one in timings) - min(one.started for one in timings)
        replies, tokens, operations = (
            sum(getattr(one, key) for one in timings) / seconds for key in ("replies", "tokens", "operations")
        )
        share = operations / options.peak / 1e12
        print(f"{name}: {replies:,.0f} replies and {tokens:,.0f} tokens a second; {share:.1%} of the peak")


def measure(name: str, options: argparse.Namespace) -> list[Timing]:
    shape = SHAPES[name] | ({"num_hidden_layers": options.layers} if options.layers else {})
    context, processes = multiprocessing.get_context("spawn"), options.processes or (2 if name == "starter" else 1)
    with TemporaryDirectory() as folder, context.Manager() as manager, context.Pool(processes) as pool:
        write_backbone(folder, shape, options.device)
        ready = manager.Barrier(processes)
        return pool.starmap(time_scoring, [(folder, options, ready)] * processes, chunksize=1)


def time_scoring(backbone: str, options: argparse.Namespace, ready: Any) -> Timing:
    torch.set_num_threads(1)
    windows, lengths = short_turns(options.replies), list[int]()
    try:
        model = CareModel(ModelConfig(backbone=backbone, retriever=backbone, risk_threshold=0.5))
        scorer = Scorer(model, "bf16", options.device)
        exemplars = [Exemplar(**fields) for fields in json.loads((STARTER / BANK_FILE).read_bytes())]
        model.fill_bank(exemplars[: options.replies])
        if options.compile:
            model.encoder.backbone.compile(dynamic=True)
        scorer.score_windows(windows)
    except BaseException:
        ready.abort()  # Or the others would wait for this one for ever.
        raise
    model.encoder.register_forward_pre_hook(lambda module, arguments: lengths.extend(map(len, arguments[0])))
    ready.wait()
    started = time.time()
    for _ in range(PASSES):
        scorer.score_windows(windows)  # It ends by copying to the CPU, so the card has finished.
    matrices = (one.weight for one in model.encoder.backbone.modules() if isinstance(one, torch.nn.Linear))
    operations = 2.0 * sum(lengths) * sum(matrix.numel() for matrix in matrices)
    return Timing(started, time.time(), PASSES * len(windows), sum(lengths), operations)


def corpus_texts() -> list[str]:
    lines = (line for path in sorted(STARTER.glob("corpus/scenes/*.jsonl")) for line in path.read_bytes().splitlines())
    replies = (reply["text"] for line in lines for reply in json.loads(line)["replies"])
    return list(dict.fromkeys(text for text in replies if len(text) < 240))


def short_turns(count: int) -> list[Window]:
    """No message repeats, so the cache saves nothing."""
    messages = [Message("assistant" if turn % 2 else "user", text) for turn, text in enumerate(corpus_texts())]
    chats: Sequence[list[Message]] = [
        messages[start : start + MESSAGES_A_CONVERSATION] for start in range(0, len(messages), MESSAGES_A_CONVERSATION)
    ]
    return [window for chat in chats for _, window in reply_windows(chat, exchanges=2)][:count]


def write_backbone(folder: str, shape: dict[str, Any], device: str) -> None:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    trainer = trainers.WordPieceTrainer(vocab_size=8000, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(corpus_texts(), trainer)
    if shape["model_type"] == "bert":
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", eos_token="[SEP]").save_pretrained(folder)
    with torch.device(device):
        config = AutoConfig.for_model(vocab_size=8000, **shape)
        AutoModel.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


if __name__ == "__main__":
    main()
