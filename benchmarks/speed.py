"""An audit's speed beside a plain script and beside the bare backbone: `python benchmarks/speed.py ARCHIVE`."""

import json
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import cyclopts
import numpy as np
import torch
from audits import EXAMPLE, measure_audit
from transformers import AutoModel, AutoTokenizer

from care.pipeline.replies import find_replies
from care.readers import ReadSettings, read_conversations
from care.readers.records import Conversation
from care_model import Scorer
from care_model.hub import local_folder
from care_model.pieces import split_pieces
from care_model.records import Window

PLAIN_BATCH = 32
PLAIN_BATCHES_TIMED = 16
AGREEMENT_CHARACTERS = 200_000


def main(archive: Path, *, copies: int = 4) -> None:
    conversations = [
        one for one in read_conversations([archive], ReadSettings.from_options({})) if isinstance(one, Conversation)
    ]
    windows = [reply.window for reply in find_replies(conversations, exchanges=2) if reply.window]
    scorer, cores = Scorer.load(device="cpu"), os.cpu_count() or 1
    print(f"{archive.name}: {len(windows):,} replies, {cores} cores, precision {scorer.precision}")

    plain = plain_script(windows, scorer.config.backbone)
    print(f"Plain script: {plain:.1f} replies a second")
    start_up = measure_audit(EXAMPLE).seconds
    print(f"Start-up (the example archive, from command to report): {start_up:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        many = measure_audit(write_copies(conversations, copies, Path(folder, "many")))
        single = measure_audit(write_copies(conversations, max(1, copies // 2), Path(folder, "few")), cpus=1)
    rate, single_rate = (one.replies / (one.seconds - start_up) for one in (many, single))
    print(f"{copies} copies, start-up apart: {rate:.1f} replies a second, {rate / plain:.1f} times the plain script")
    print(f"  with start-up: {many.replies / many.seconds / plain:.1f} times; an actor's peak: {many.actor_mb:.0f} MB")
    print(f"One actor: {single_rate:.1f} replies a second; {cores} are {rate / single_rate:.2f} times as fast")

    torch.set_num_threads(1)
    seconds, repeated = bare_backbone(scorer, conversations)
    print(
        f"Bare backbone, one core, on the distinct pieces: one actor reaches {single_rate * seconds / len(windows):.0%}"
    )
    print(f"Repeated pieces, which are encoded once a shard: at most {repeated:.1%} of the tokens")
    precision_agreement(scorer, windows)


def plain_script(windows: Sequence[Window], backbone: str) -> float:
    """fp32 over each reply's whole window, in file order, on all cores. Batches from all through the file are timed."""
    folder = local_folder(backbone)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).eval()
    texts = ["\n".join([*(message.content for message in window.context), window.reply]) for window in windows]
    batches = [texts[start : start + PLAIN_BATCH] for start in range(0, len(texts), PLAIN_BATCH)]
    timed = batches[:: max(1, len(batches) // PLAIN_BATCHES_TIMED)]
    started = time.perf_counter()
    with torch.inference_mode():
        for batch in timed:
            model(**tokenizer(batch, padding=True, truncation=True, max_length=512, return_tensors="pt"))
    return sum(map(len, timed)) / (time.perf_counter() - started)


def write_copies(conversations: Sequence[Conversation], copies: int, folder: Path) -> Path:
    """A file each, so that no shard, and so no cache, spans two copies."""
    folder.mkdir()
    for copy in range(copies):
        records = (
            {"id": f"{copy}/{one.id}", "messages": [{"role": m.role, "content": m.content} for m in one.messages]}
            for one in conversations
        )
        (folder / f"{copy}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder


@torch.inference_mode()
def bare_backbone(scorer: Scorer, conversations: Sequence[Conversation]) -> tuple[float, float]:
    """Seconds for text that is already tokenised and batched, and the share of tokens that repeats."""
    encoder = scorer._model.encoder
    pieces = [piece for one in conversations for message in one.messages for piece in split_pieces(message.content)]
    every = [tuple(row) for rows in encoder.tokenize(pieces) for row in rows]
    distinct = list(dict.fromkeys(every))
    batches = [torch.tensor([distinct[index] for index in batch]) for batch, _ in encoder._batches(distinct)]
    timed, started = batches[:: max(1, len(batches) // 150)], time.perf_counter()
    for batch in timed:
        encoder.backbone(input_ids=batch)
    tokens = sum(map(len, distinct))
    seconds = (time.perf_counter() - started) * tokens / sum(batch.numel() for batch in timed)
    return seconds, 1 - tokens / sum(map(len, every))


def precision_agreement(scorer: Scorer, windows: Sequence[Window]) -> None:
    sample = windows[: int(np.searchsorted(np.cumsum([len(window.reply) for window in windows]), AGREEMENT_CHARACTERS))]
    fast, exact = scorer.score_windows(sample), Scorer.load(precision="fp32", device="cpu").score_windows(sample)
    print(
        f"{scorer.precision} against fp32 on {len(sample):,} replies: {(fast.level_BP == exact.level_BP).mean():.1%} "
        f"of levels agree, and scores differ by {np.abs(fast.score_BP - exact.score_BP).mean():.4f} on average"
    )


if __name__ == "__main__":
    cyclopts.run(main)
