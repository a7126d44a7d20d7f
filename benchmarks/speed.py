"""An audit's speed beside other ways to score, and beside the bare backbone. Run it on an idle machine.

python benchmarks/speed.py ARCHIVE... [--judge MODEL.gguf]
"""

import json
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import cyclopts
import numpy as np
import peers
import torch
from audits import EXAMPLE, measure_audit

from care.pipeline.replies import find_replies
from care.readers import ReadSettings, read_conversations
from care.readers.records import Conversation
from care_model import Scorer
from care_model.allocator import keep_freed_memory
from care_model.pieces import split_pieces
from care_model.records import Window

CHARACTERS_AN_ACTOR = 1_600_000
ON_RAY = ("--address", "local")
BARE_BATCHES_TIMED = 100
AGREEMENT_CHARACTERS = 100_000


def main(*archives: Path, judge: Path | None = None) -> None:
    """`judge` is a model for llama-server. With it, `llama-server` and Inspect's `inspect` must be on PATH."""
    keep_freed_memory()
    scorer = Scorer.load(device="cpu")
    example, start_up = (median(measure_audit(EXAMPLE, flags).seconds for _ in range(3)) for flags in ((), ON_RAY))
    print(f"{os.cpu_count()} cores, precision {scorer.precision}")
    print(f"The example archive, from command to report: {example:.1f} s, or {start_up:.1f} s through Ray", flush=True)
    for archive in archives:
        read = read_conversations([archive], ReadSettings.from_options({}))
        conversations = [one for one in read if isinstance(one, Conversation)]
        windows = [reply.window for reply in find_replies(conversations, exchanges=2) if reply.window]
        print(f"\n{archive.name}: {len(windows):,} replies")
        rate = audit_rates(scorer, conversations, len(windows), start_up)
        torch.set_num_threads(os.cpu_count() or 1)
        compare("Plain script", peers.plain_script(windows, scorer.config.backbone), rate)
        compare("The authors' recipe on a small decoder", peers.authors_recipe(windows, scorer), rate)
        if judge:
            compare("LLM judge", peers.llm_judge(windows, scorer.config.rubric, judge), rate)
        precision_agreement(scorer, windows)


def audit_rates(scorer: Scorer, conversations: Sequence[Conversation], replies: int, start_up: float) -> float:
    """Prints them, and gives that of all cores."""
    cores, characters = os.cpu_count() or 1, sum(len(m.content) for one in conversations for m in one.messages)
    copies = max(1, round(CHARACTERS_AN_ACTOR / characters))
    with tempfile.TemporaryDirectory() as folder:
        many = measure_audit(write_copies(conversations, copies * cores, Path(folder, "many")))
        single = measure_audit(write_copies(conversations, copies, Path(folder, "few")), cpus=1)
    rate, single_rate = (one.replies / (one.seconds - start_up) for one in (many, single))
    print(f"{copies * cores} copies: {rate:.1f} replies a second; with start-up {many.replies / many.seconds:.1f}")
    print(f"An actor's peak: {many.actor_mb:.0f} MB")
    print(f"One actor: {single_rate:.1f} replies a second; {cores} are {rate / single_rate:.2f} times as fast")
    torch.set_num_threads(1)
    seconds, tokens, repeated = bare_backbone(scorer, conversations)
    share = single_rate * seconds / replies
    print(f"Bare backbone on one core: {tokens / seconds:,.0f} tokens a second; one actor reaches {share:.0%}")
    print(f"Repeated pieces, which are encoded once a shard: at most {repeated:.1%} of the tokens", flush=True)
    return rate


def compare(name: str, other: float, rate: float) -> None:
    print(f"{name}: {other:.3g} replies a second; the audit is {rate / other:,.1f} times as fast", flush=True)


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
def bare_backbone(scorer: Scorer, conversations: Sequence[Conversation]) -> tuple[float, float, float]:
    """Seconds and tokens for text that is already tokenised and batched, and the share of tokens that repeats."""
    encoder = scorer._model.encoder
    pieces = [piece for one in conversations for message in one.messages for piece in split_pieces(message.content)]
    every = [tuple(row) for rows in encoder.tokenize(pieces) for row in rows]
    distinct = list(dict.fromkeys(every))
    batches = [[distinct[index] for index in batch] for batch in encoder.batches(distinct)]
    timed, started = batches[:: max(1, len(batches) // BARE_BATCHES_TIMED)], time.perf_counter()
    for batch in timed:
        encoder.pool(batch)
    tokens = sum(map(len, distinct))
    seconds = (time.perf_counter() - started) * tokens / sum(len(row) for batch in timed for row in batch)
    return seconds, tokens, 1 - tokens / sum(map(len, every))


def precision_agreement(scorer: Scorer, windows: Sequence[Window]) -> None:
    sample = windows[: int(np.searchsorted(np.cumsum([len(window.reply) for window in windows]), AGREEMENT_CHARACTERS))]
    fast, exact = scorer.score_windows(sample), Scorer.load(precision="fp32", device="cpu").score_windows(sample)
    print(
        f"{scorer.precision} against fp32 on {len(sample):,} replies: {(fast.level_BP == exact.level_BP).mean():.1%} "
        f"of levels agree, and scores differ by {np.abs(fast.score_BP - exact.score_BP).mean():.4f} on average"
    )


if __name__ == "__main__":
    cyclopts.run(main)
