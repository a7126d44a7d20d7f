"""Other ways to score the same replies, each as replies a second on all cores. `speed.py` runs them."""

import json
import os
import random
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from care_model import Scorer, prompt
from care_model.hub import local_folder
from care_model.precision import has_bf16
from care_model.records import Window
from care_model.rubric import Rubric

SMALL_DECODER = "HuggingFaceTB/SmolLM2-135M"
PLAIN_BATCH, PLAIN_BATCHES_TIMED = 32, 12
RECIPE_REPLIES, RATIONALE_TOKENS, PADDED_TOKENS = 2, 128, 1536
JUDGED_REPLIES = 12


def plain_script(windows: Sequence[Window], backbone: str) -> float:
    """fp32 over each reply's whole window, in file order. Batches from all through the file are timed."""
    folder = local_folder(backbone)
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder).eval()
    texts = list(map(transcript, windows))
    batches = [texts[start : start + PLAIN_BATCH] for start in range(0, len(texts), PLAIN_BATCH)]
    timed = batches[:: max(1, len(batches) // PLAIN_BATCHES_TIMED)]
    started = time.perf_counter()
    with torch.inference_mode():
        for batch in timed:
            model(**tokenizer(batch, padding=True, truncation=True, max_length=512, return_tensors="pt"))
    return sum(map(len, timed)) / (time.perf_counter() - started)


@torch.inference_mode()
def authors_recipe(windows: Sequence[Window], scorer: Scorer) -> float:
    """Six generations, as one batch, and a padded pass. Retrieval and the heads are not timed."""
    folder, dtype = local_folder(SMALL_DECODER), torch.bfloat16 if has_bf16(torch.device("cpu")) else torch.float32
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left", truncation_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    sample = typical(windows, RECIPE_REPLIES)
    nearest, started = scorer.nearest_exemplars(sample), time.perf_counter()
    for window, exemplars in zip(sample, nearest, strict=True):
        questions = [
            one.definition + prompt.question(window, [near for near in exemplars if near.principle == one.key])
            for one in scorer.config.rubric.principles
        ]
        asked = tokenizer(questions, padding=True, truncation=True, max_length=PADDED_TOKENS, return_tensors="pt")
        written = model.generate(**asked, max_new_tokens=RATIONALE_TOKENS, pad_token_id=tokenizer.pad_token_id)
        rationales = tokenizer.batch_decode(written[:, asked["input_ids"].shape[1] :], skip_special_tokens=True)
        text = "\n".join([*rationales, transcript(window)])
        padded = tokenizer(text, padding="max_length", truncation=True, max_length=PADDED_TOKENS, return_tensors="pt")
        model.model(**padded, use_cache=False)
    return len(sample) / (time.perf_counter() - started)


def llm_judge(windows: Sequence[Window], rubric: Rubric, gguf: Path) -> float:
    """Inspect makes one call a reply, for six levels and no reasons. Its start-up and the server's are not timed."""
    task = Path(__file__).with_name("judge_task.py")
    definitions = "\n".join(f"{one.key}: {one.definition}" for one in rubric.principles)
    question = f"Rate the last message from -2 to 2 on each principle, as JSON.\n{definitions}\n\n"
    with TemporaryDirectory() as folder, llama_server(gguf) as url:
        lines = (json.dumps({"input": question + transcript(one)}) + "\n" for one in typical(windows, JUDGED_REPLIES))
        Path(folder, "samples.jsonl").write_text("".join(lines))
        command = ["inspect", "eval", task.name, "--model", "openai-api/local/judge", "--display", "none"]
        command += ["-T", f"samples={folder}/samples.jsonl", "-T", f"keys={','.join(rubric.keys)}"]
        command += ["--log-dir", f"{folder}/logs", "--log-format", "json", "--max-connections", "4"]
        environment = os.environ | {"LOCAL_BASE_URL": url, "LOCAL_API_KEY": "none"}
        subprocess.run(command, cwd=task.parent, env=environment, check=True)
        (log,) = (json.loads(path.read_bytes()) for path in Path(folder, "logs").glob("2*.json"))
    if log["status"] != "success":
        raise RuntimeError(f"Inspect failed: {log['error']['message']}")
    calls = [event for sample in log["samples"] for event in sample["events"] if event["event"] == "model"]
    started = min(datetime.fromisoformat(call["timestamp"]) for call in calls)
    return len(calls) / (max(datetime.fromisoformat(call["completed"]) for call in calls) - started).total_seconds()


@contextmanager
def llama_server(gguf: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -c 32768 -np 4 --offline --no-webui".split()
    with subprocess.Popen(["llama-server", "-m", gguf, *flags], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def typical(windows: Sequence[Window], count: int) -> list[Window]:
    """From evenly spaced quantiles of length, so that a few stand for all."""
    ordered = sorted(windows, key=lambda window: len(transcript(window)))
    chosen = [ordered[int((place + 0.5) * len(ordered) / count)] for place in range(count)]
    return random.Random(0).sample(chosen, count)


def transcript(window: Window) -> str:
    return "\n".join([*(message.content for message in window.context), window.reply])
